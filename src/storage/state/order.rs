//! The state of one order.

use std::{hint::black_box, sync::Arc};

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::{
    domain::{OrderId, OrderRow, order::Order},
    storage::{
        IdempotencyTable, OrderReceipt, OrderUpdate, PlacedOrder, Record, ScopedKey, Snapshot,
        codec,
    },
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderState {
    pub order: Order,
    pub keys: IdempotencyTable<OrderReceipt>,
    pub last_lsn: Lsn,
    /// Like `last_lsn`, but excludes failed commands, which produce no events.
    pub last_change_lsn: Lsn,
}

impl OrderState {
    /// Creates the order `placed`, which is part of the `record` at `lsn`.
    pub fn from_placed(placed: &PlacedOrder, lsn: Lsn, record: &Record) -> Box<OrderState> {
        let mut order = Order::new_draft(placed.details.clone());
        order.apply(&placed.change, &record.caller, record.at);
        let keys = IdempotencyTable::default();
        Box::new(OrderState { order, keys, last_lsn: lsn, last_change_lsn: lsn })
    }

    /// Applies the order's share of the `record` at `lsn`, for a tool that replays only this order.
    pub fn apply_record(&mut self, lsn: Lsn, record: &Record) {
        if let Some((_, update)) = record.payload.find_order_update() {
            self.apply(update, lsn, record);
        }
    }

    /// Reads from each allocation that a command uses, so that their cache misses overlap. An order
    /// has usually left the CPU's cache between two commands.
    pub fn preload(&self) {
        let Order { details, timeline, status, deadline, refunds, .. } = &self.order;
        black_box((*status, *deadline, refunds.len(), self.last_lsn));
        black_box((details.order_id, details.store_id.len(), details.promised_at));
        black_box((details.charges.total, details.schedule.is_some()));
        black_box((details.pickup_number, details.is_half_open_probe));
        black_box(timeline.last().map(|entry| entry.at));
        black_box(self.keys.0.contains_key(&ScopedKey::default()));
    }

    /// Serializes the state, in the format that the archive stores.
    pub fn encode(&self) -> Arc<[u8]> {
        codec::encode_snapshot(self).into()
    }

    /// Deserializes only the `order` field from the output of [`OrderState::encode`].
    pub fn decode_order(bytes: &[u8]) -> Order {
        codec::decode_trusted_snapshot(bytes)
    }

    /// Deserializes only the order's row from the output of [`OrderState::encode`].
    pub fn decode_row(bytes: &[u8]) -> OrderRow {
        let (id_epoch, order_id): (u8, OrderId) = codec::decode_trusted_snapshot(bytes);
        order_id.get_row(id_epoch)
    }
}

impl Aggregate for OrderState {
    type Id = OrderId;
    type Update<'a> = OrderUpdate<'a>;

    fn get_last_lsn(&self) -> Lsn {
        self.last_lsn
    }

    fn apply(&mut self, update: OrderUpdate<'_>, lsn: Lsn, record: &Record) {
        match update {
            OrderUpdate::Changed { change, .. } => {
                self.order.apply(change, &record.caller, record.at);
                let build_receipt = || OrderReceipt::from_order(&self.order, change.outcome);
                record.store_result(&mut self.keys, build_receipt);
                self.last_change_lsn = lsn;
            }
            OrderUpdate::CommandFailed(command) => {
                self.order.apply_failed_command(command, &record.caller, record.at);
            }
        }
        self.last_lsn = lsn;
    }

    fn build_snapshot(&mut self, _id: &OrderId) -> Snapshot {
        Snapshot::Order(self.encode())
    }
}
