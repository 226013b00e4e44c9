//! The commands with which the simulated payment service and terminals respond to an event.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    cafes::{Cafe, Chain},
    order::{Order, POLL_INTERVAL},
    retrying_client::{RetryingClient, ignore_error_codes},
    scenario::Scenario,
};
use crate::{
    cli::client::CallError,
    domain::{OrderId, order::Status},
};

/// After the rush, each step takes this many times longer, so that a user can follow it.
const OFF_PEAK_SLOWDOWN: u32 = 120;

/// Sends the commands that follow `event` in its order's scenario.
pub async fn handle_event(chain: &Chain, event: &Value) -> anyhow::Result<()> {
    let data = &event["data"];
    let order_id = OrderId::deserialize(&data["order_id"])?;
    // The user can create other stores, which the demo ignores.
    let Some(cafe) = chain.cafes.iter().find(|cafe| data["store_id"] == cafe.id) else {
        return Ok(());
    };
    let task = OrderTask { chain, cafe, order_id, scenario: Scenario::from_event_data(data) };
    task.simulate_work().await;
    match event["type"].as_str().unwrap_or_default() {
        "order.placed" => task.charge_card(&event["id"], &data["total"]).await?,
        "order.paid" => task.prepare_order().await?,
        "refund.requested" => {
            let params = json!({"refund_id": data["refund_id"]});
            task.send_command(&chain.payments, "refund.complete", params).await?;
        }
        _ => {}
    }
    Ok(())
}

/// The order on which a task acts.
struct OrderTask<'a> {
    chain: &'a Chain,
    cafe: &'a Cafe,
    order_id: OrderId,
    scenario: Scenario,
}

impl OrderTask<'_> {
    async fn charge_card(&self, payment_id: &Value, amount: &Value) -> Result<(), CallError> {
        let payments = &self.chain.payments;
        match self.scenario {
            Scenario::NeverPaid => return Ok(()),
            Scenario::CardDeclined => {
                let params = json!({"reason": "insufficient funds"});
                return self.send_command(payments, "payment.decline", params).await;
            }
            Scenario::PaidLate => self.wait_for_timeout(payments, Status::PendingPayment).await?,
            _ => {}
        }
        let params = json!({"payment_id": payment_id, "amount": amount, "method": "card"});
        let approve = self.send_command(payments, "payment.approve", params);
        self.chain.start_deadline(self.cafe, self.scenario == Scenario::AcceptedLate, approve).await
    }

    async fn prepare_order(&self) -> Result<(), CallError> {
        let terminal = &self.cafe.terminal;
        let send_step = |method| self.send_command(terminal, method, json!({}));
        match self.scenario {
            Scenario::Rejected => {
                let params = json!({"reason": "too busy"});
                return self.send_command(terminal, "order.reject", params).await;
            }
            Scenario::AcceptedLate => {
                self.wait_for_timeout(terminal, Status::PendingStoreAccept).await?;
                return send_step("order.accept").await;
            }
            // The customer cancels the order after it is accepted.
            Scenario::Canceled => return send_step("order.accept").await,
            _ => {}
        }
        for method in ["order.accept", "order.start"] {
            send_step(method).await?;
            self.simulate_work().await;
        }
        let is_no_show = self.scenario == Scenario::NoShow;
        self.chain.start_deadline(self.cafe, is_no_show, send_step("order.ready")).await?;
        if !is_no_show {
            self.simulate_work().await;
            send_step("order.pickup").await?;
        }
        if self.scenario == Scenario::ItemRefunded {
            let params = json!({"lines": [{"line_id": 1, "quantity": 1}], "reason": "spilt"});
            self.send_command(terminal, "refund.request", params).await?;
        }
        Ok(())
    }

    async fn simulate_work(&self) {
        let slowdown = if self.chain.is_rush.get() { 1 } else { OFF_PEAK_SLOWDOWN };
        sleep(Duration::from_millis(rand::random_range(30..300)) * slowdown).await;
    }

    /// Polls through `client` until a timeout has moved the order out of `status`.
    async fn wait_for_timeout(
        &self,
        client: &RetryingClient,
        status: Status,
    ) -> Result<(), CallError> {
        while Order::fetch(client, self.order_id).await?.receipt.status == status {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Sends `method` for this order. Ignores the errors that occur if a timeout or a console user
    /// changed the order first.
    async fn send_command(
        &self,
        client: &RetryingClient,
        method: &str,
        mut params: Value,
    ) -> Result<(), CallError> {
        params["order_id"] = json!(self.order_id);
        let result = client.send_write(method, params).await;
        ignore_error_codes(&["invalid_transition", "refund_exceeds_payment"], result).map(drop)
    }
}
