//! Fetches every order, and checks it against the acknowledged responses and its payments.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::HumanCount;

use super::{
    acknowledged_state::{AcknowledgedState, Receipt},
    order::Order,
    retrying_client::RetryingClient,
};
use crate::{
    cli::print_line,
    domain::{OrderId, order::Status},
};

const MAX_CONCURRENT_READS: usize = 200;

/// Checks all acknowledged orders through `client`, and prints a summary.
///
/// Returns the id of an order with an instructive timeline: if possible, an order that its café
/// tried to accept after the timeout.
pub async fn audit_orders(client: &RetryingClient) -> anyhow::Result<Option<OrderId>> {
    let receipts = client.context.acknowledged.borrow().list_receipts();
    let orders = verify_acknowledged_orders(client, receipts).await?;
    orders.iter().try_for_each(check_balance)?;
    check_pickup_numbers(&orders)?;
    print_summary(&orders, &client.context.acknowledged.borrow())?;
    let sample_order = orders
        .iter()
        .max_by_key(|order| (order.has_timeout_and_failed_command(), order.timeline.len()));
    Ok(sample_order.map(|order| order.receipt.order_id))
}

/// Fetches the order of each of `receipts`. Fails if an order is missing or does not match.
pub async fn verify_acknowledged_orders(
    client: &RetryingClient,
    receipts: Vec<Receipt>,
) -> anyhow::Result<Vec<Order>> {
    stream::iter(receipts)
        .map(|receipt| verify_receipt(client, receipt))
        .buffer_unordered(MAX_CONCURRENT_READS)
        .try_collect()
        .await
}

async fn verify_receipt(client: &RetryingClient, receipt: Receipt) -> anyhow::Result<Order> {
    let Receipt { order_id, status, version, total } = receipt;
    let order = Order::fetch(client, order_id)
        .await
        .with_context(|| format!("cannot fetch acknowledged order {order_id}"))?;
    ensure!(
        order.timeline.get(version - 1).is_some_and(|entry| entry.to == status),
        "the timeline of order {order_id} lacks the acknowledged status {status} at version {version}"
    );
    ensure!(
        order.receipt.total == total,
        "order {order_id} has total {}; expected the acknowledged total {}",
        order.receipt.total.0,
        total.0
    );
    Ok(order)
}

/// Checks that `order` is paid in full if it was prepared, and otherwise refunded in full.
fn check_balance(order: &Order) -> anyhow::Result<()> {
    let Receipt { order_id, status, total, .. } = order.receipt;
    let paid_amount = order.sum_payments();
    let refunded_amount = order.sum_completed_refunds();
    let is_balanced = match status {
        Status::Completed | Status::NoShow => paid_amount == total.0 && refunded_amount <= total.0,
        _ => paid_amount == refunded_amount,
    };
    ensure!(
        is_balanced,
        "order {order_id} is unbalanced: status {status}, total {}, paid {paid_amount}, \
         refunded {refunded_amount}",
        total.0
    );
    Ok(())
}

/// Checks that each store's pickup numbers are consecutive. A retry that placed a duplicate order
/// would leave a gap, because the duplicate is not in `orders`.
fn check_pickup_numbers(orders: &[Order]) -> anyhow::Result<()> {
    let mut numbers_by_store_and_day = BTreeMap::<_, Vec<_>>::new();
    for order in orders {
        let key = (&order.store_id, &order.business_day);
        numbers_by_store_and_day.entry(key).or_default().push(order.pickup_number);
    }
    for ((store_id, business_day), mut numbers) in numbers_by_store_and_day {
        numbers.sort_unstable();
        ensure!(
            numbers.iter().copied().eq(1..=numbers.len()),
            "the pickup numbers of store {store_id} on {business_day} have a gap or a duplicate"
        );
    }
    Ok(())
}

fn print_summary(orders: &[Order], acknowledged: &AcknowledgedState) -> std::io::Result<()> {
    let AcknowledgedState {
        write_count, retried_write_count, out_of_stock_count, login_count, ..
    } = acknowledged;
    print_line(format_args!("\n{:>8}  orders, in {write_count} durable commands", orders.len()))?;
    for (outcome, count) in count_outcomes(orders) {
        print_line(format_args!("{count:>8}    {outcome}"))?;
    }
    let paid_amount = HumanCount(orders.iter().map(Order::sum_payments).sum());
    let refunded_amount = HumanCount(orders.iter().map(Order::sum_completed_refunds).sum());
    print_line(format_args!(
        "{out_of_stock_count:>8}  turned away, because the salt bread was out of stock\n\
         {login_count:>8}  guests logged in, and their carts were merged\n\
         {retried_write_count:>8}  commands retried during the outage, with the same idempotency keys\n\n\
         ₩{paid_amount} was paid, and ₩{refunded_amount} refunded.\n\
         No acknowledged order is missing or duplicated, and the money adds up."
    ))
}

/// Returns each outcome and its number of `orders`, most frequent first.
fn count_outcomes(orders: &[Order]) -> Vec<(&'static str, usize)> {
    let mut counts = BTreeMap::new();
    for order in orders {
        *counts.entry(order.describe_outcome()).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}
