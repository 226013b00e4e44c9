//! `docket wal state`: reconstructs an order or a cart as of an LSN or a time, using the same
//! `apply` functions as the engine.

use anyhow::{Context, ensure};
use serde::Serialize;

use super::{
    carts::{CartReplay, read_cart_records},
    format::{
        format_block, format_cart_line, format_order_summary, format_wire_name, format_with_prefix,
    },
    orders::OrderHistory,
    subject::Subject,
    warnings::Warnings,
};
use crate::{
    domain::{
        Timestamp,
        cart::{CartId, PricedCart, StoreLookup},
        order::Order,
    },
    protocol,
    storage::{
        CartState, StateMachine,
        archive::ArchiveMetadata,
        offline::{DataDirectoryReader, LsnOrTime},
    },
};

/// A reconstructed order or cart.
pub enum SubjectState {
    Order(Order),
    Cart {
        state: CartState,
        priced_cart: PricedCart,
        /// The time at which prices and stock were evaluated.
        priced_at: Timestamp,
    },
}

/// Reconstructs `subject` as of `target`, which defaults to the end of the log in `directory`.
pub fn reconstruct_state(
    directory: &mut DataDirectoryReader,
    subject: &Subject,
    target: Option<LsnOrTime>,
    warnings: &mut Warnings,
) -> anyhow::Result<SubjectState> {
    if let Some(target) = target {
        directory.check_not_past_end(target)?;
    }
    // Called after reading the archive, because opening the archive may move the end of the log.
    let resolve_target = |directory: &DataDirectoryReader| {
        target.unwrap_or(LsnOrTime::Lsn(directory.last_lsn.max(directory.min_last_lsn)))
    };
    match subject {
        Subject::Order(order_id) => {
            let history = OrderHistory::load(directory, *order_id, warnings)?;
            let state = history.reconstruct_state(directory, resolve_target(directory))?;
            Ok(SubjectState::Order(state.order))
        }
        Subject::Cart(cart_id) => {
            let archived = warnings.read_archive(directory, |archive, metadata| {
                let cart = archive.find_cart(cart_id)?;
                Ok((cart, (StateMachine::load_resident_state(archive)?, metadata)))
            })?;
            let has_archive = archived.is_some();
            let (archived_cart, checkpoint) = archived.unzip();
            let archived_cart = archived_cart.flatten();
            let target = resolve_target(directory);
            let state =
                reconstruct_cart(directory, cart_id, archived_cart, has_archive, target, warnings)?;
            let needs_prices = !state.cart.lines.is_empty();
            let (stores, priced_at) =
                reconstruct_prices(directory, checkpoint, target, needs_prices)?;
            for line in state.cart.lines.iter() {
                let store_id = &line.key.store_id;
                ensure!(
                    stores.with_store(store_id, |_, _| ()).is_ok(),
                    "cart {cart_id} has a line from store {store_id}, which cannot be read"
                );
            }
            let priced_cart = state.cart.to_priced(cart_id, &stores, priced_at);
            Ok(SubjectState::Cart { state, priced_cart, priced_at })
        }
    }
}

/// Reconstructs `cart_id` as of `target` from the log and `archived`, its state in the archive.
fn reconstruct_cart(
    directory: &DataDirectoryReader,
    cart_id: &CartId,
    archived: Option<Box<CartState>>,
    has_archive: bool,
    target: LsnOrTime,
    warnings: &mut Warnings,
) -> anyhow::Result<CartState> {
    let build_error = || {
        directory.build_missing_history_error(format_args!(
            "the state of cart {cart_id} at {target} cannot be reconstructed"
        ))
    };
    let has_full_history = directory.has_full_history();
    if !has_full_history && directory.get_first_position().is_some_and(|first| target < first) {
        return Err(build_error());
    }
    let has_no_earlier_state = has_full_history || (has_archive && archived.is_none());
    let records = read_cart_records(directory, std::slice::from_ref(cart_id), warnings)?;
    let mut replay = CartReplay::new(archived);
    replay.advance_to(directory.last_deleted_lsn);
    let applied_count =
        records.iter().take_while(|decoded| target >= decoded.get_position()).count();
    for decoded in &records[..applied_count] {
        replay.apply_record(cart_id, decoded);
        replay.advance_to(decoded.lsn);
    }
    if let LsnOrTime::Lsn(lsn) = target {
        replay.advance_to(lsn);
    }
    // If the first record is after `target`, its version shows whether the cart was still empty.
    if applied_count == 0
        && let Some(first_record) = records.first()
    {
        replay.advance_to_record(cart_id, first_record);
    }
    let was_never_used = records.is_empty() && has_no_earlier_state;
    replay.state.or_else(|| was_never_used.then(CartState::default)).ok_or_else(build_error)
}

/// Reconstructs the stores and menus as of `target`, and returns the time that they reflect. If the
/// log does not start at record 1, that time is no earlier than `checkpoint`, the archived state.
/// Skips the replay unless `needs_prices` is true.
fn reconstruct_prices(
    directory: &DataDirectoryReader,
    checkpoint: Option<(StateMachine, ArchiveMetadata)>,
    target: LsnOrTime,
    needs_prices: bool,
) -> anyhow::Result<(StateMachine, Timestamp)> {
    let has_full_history = directory.has_full_history();
    let (mut stores, metadata) = checkpoint
        .filter(|(_, metadata)| {
            !has_full_history || target >= directory.get_archive_position(metadata)
        })
        .or_else(|| has_full_history.then(Default::default))
        .context("prices cannot be read without the archive")?;
    let target_time = match target {
        LsnOrTime::Time(time) => time,
        LsnOrTime::Lsn(lsn) => {
            directory.read_record_time(lsn).or(metadata.checkpoint_time).unwrap_or(Timestamp(0))
        }
    };
    if !needs_prices {
        return Ok((stores, target_time));
    }
    let last_position = directory.replay_records(&metadata, target, |mut decoded| {
        // Idempotency keys are not needed, and would accumulate in memory.
        decoded.record.keyed_request = None;
        Ok(stores.apply_to_resident_state(decoded.lsn, &decoded.record)?)
    })?;
    Ok((stores, target_time.max(last_position.time)))
}

impl SubjectState {
    /// Returns the result of `order.get`, or that of `cart.get` with an added `priced_at`.
    pub fn to_json(&self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct CartJson<T> {
            #[serde(flatten)]
            cart: T,
            priced_at: Timestamp,
        }
        match self {
            SubjectState::Order(order) => {
                serde_json::to_string(&protocol::order::build_full_view(order))
            }
            SubjectState::Cart { state, priced_cart, priced_at } => {
                let cart =
                    protocol::cart::build_cart(priced_cart, state.adjustments.as_deref(), false);
                serde_json::to_string(&CartJson { cart, priced_at: *priced_at })
            }
        }
    }

    pub fn to_text(&self) -> String {
        match self {
            SubjectState::Order(order) => format_order_summary(order),
            SubjectState::Cart { priced_cart, priced_at, .. } => {
                format_cart_summary(priced_cart, *priced_at)
            }
        }
    }
}

fn format_cart_summary(cart: &PricedCart, priced_at: Timestamp) -> String {
    let total = cart.currency.zip(cart.total);
    let total = total.map(|(currency, total)| currency.format_amount(total.to_u128()));
    let heading = format!(
        "Cart {}, version {}{}, at the prices of {priced_at}",
        cart.cart_id,
        cart.version,
        format_with_prefix(", ", total)
    );
    let lines = cart.iter_lines().map(|(line, price)| {
        let unit_price = price.currency.format_amount(price.unit_price.to_u128());
        format!("{}, {unit_price} each, {}", format_cart_line(line), format_wire_name(price.stock))
    });
    format_block(&heading, lines)
}
