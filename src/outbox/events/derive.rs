//! Maps a log record to its events.
//!
//! An event's index within its record is part of its `sequence` and its `id`. So a new event for a
//! released kind of record must be emitted after all the existing events.

use docket_wal::Lsn;

use super::{
    event::{Audience, DisplayEventData, Event},
    event_type::EmptyData,
    order_events::for_each_order_event,
    types::*,
};
use crate::{
    domain::{
        OrderId, StoreId,
        cart::{CartChange, CartId},
        order::OrderChange,
        store::StoreEvent,
    },
    outbox::Sequence,
    protocol::{
        store::{self, MenuPutResult, StoreChange, WithStoreId},
        token::build_token,
    },
    storage::{OrderEventContext, OrderReceipt, PlacedOrder, Record, RecordPayload},
};

/// Calls `visit` for each event of `record`, whose LSN is `lsn`, in sequence order.
pub fn for_each_event(lsn: Lsn, record: &Record, mut visit: impl FnMut(&Event<'_>)) {
    let mut emitter = EventEmitter { lsn, record, next_index: 0, visit: &mut visit };
    match &record.payload {
        RecordPayload::Menu { menu_id, menu } => {
            let result = MenuPutResult { menu_id, item_count: &menu.items.len() };
            emitter.emit_to_sinks(menu_id, EventData::MenuChanged(result));
        }
        RecordPayload::Store { store_id, event, previous_feed_lsn } => {
            emitter.emit_store_event(store_id, event);
            // A configuration change is in the store's feed only if it ends the breaker's pause.
            if matches!(event, StoreEvent::Configured { .. }) && previous_feed_lsn.is_some() {
                emitter.emit_store_event(store_id, &StoreEvent::BreakerPaused(None));
            }
        }
        RecordPayload::Placed(placed) => emitter.emit_placement_events(placed),
        RecordPayload::Order { order_id, change, event_context, store_events, cart_change } => {
            emitter.emit_order_events(*order_id, change, event_context);
            for event in store_events.iter().flatten() {
                emitter.emit_store_event(&event_context.store_id, event);
            }
            if let Some((cart_id, cart_change)) = cart_change.as_deref() {
                emitter.emit_cart_change(cart_id, cart_change);
            }
        }
        RecordPayload::Cart { cart_id, change } => emitter.emit_cart_change(cart_id, change),
        RecordPayload::CartExpired { cart_id, .. } => {
            emitter.emit_cart_event(cart_id, EventData::CartExpired, EmptyData {});
        }
        RecordPayload::Merged { merged, .. } if merged.guest.is_empty() => {}
        RecordPayload::Merged { cart_id, guest_cart_id, merged, .. } => {
            let body = CartMergeData { from: guest_cart_id, adjustments: &merged.adjustments };
            emitter.emit_cart_event(cart_id, EventData::CartMerged, body);
            emitter.emit_cart_change(guest_cart_id, &merged.guest);
            emitter.emit_cart_change(cart_id, &merged.member);
        }
        RecordPayload::CheckedOut { cart_id, change, orders } => {
            let order_ids = orders.iter().map(|placed| placed.details.order_id).collect();
            emitter.emit_cart_event(cart_id, EventData::CartCheckedOut, CheckoutData { order_ids });
            emitter.emit_cart_change(cart_id, change);
            for placed in orders {
                emitter.emit_placement_events(placed);
            }
        }
        RecordPayload::Token(token) => {
            let view = build_token(token, None);
            let data = match token.digest {
                Some(_) => EventData::TokenIssued(view),
                None => EventData::TokenRevoked(view),
            };
            emitter.emit_to_sinks(&token.token_id.to_string(), data);
        }
        RecordPayload::CommandFailed { .. }
        | RecordPayload::CartDeleted { .. }
        | RecordPayload::Alerts
        | RecordPayload::ClockReset { .. }
        | RecordPayload::Sink(_) => {}
    }
    for change in &record.alerts {
        let alert = &change.alert;
        let data = match change.detail.as_deref() {
            Some(detail) => EventData::AlertRaised(RaisedAlertData { alert, detail }),
            None => EventData::AlertCleared(alert),
        };
        emitter.emit_to_sinks(&alert.subject, data);
    }
}

/// Assigns sequences to one record's events, and passes them to `visit`.
struct EventEmitter<'r> {
    lsn: Lsn,
    record: &'r Record,
    next_index: u64,
    visit: &'r mut dyn FnMut(&Event<'_>),
}

impl EventEmitter<'_> {
    fn emit_event(&mut self, subject: &str, audience: Audience<'_>, data: EventData<'_>) {
        let sequence = Sequence::new(self.lsn, self.next_index);
        (self.visit)(&Event { sequence, subject, audience, time: self.record.at, data });
        self.next_index += 1;
    }

    /// Emits an event that is in no feed.
    fn emit_to_sinks(&mut self, subject: &str, data: EventData<'_>) {
        self.emit_event(subject, Audience::default(), data);
    }

    fn emit_cart_event<'a, T>(
        &mut self,
        cart_id: &'a CartId,
        variant: fn(CartEventData<'a, T>) -> EventData<'a>,
        body: T,
    ) {
        self.emit_to_sinks(&cart_id.to_string(), variant(CartEventData { cart_id, body }));
    }

    fn emit_cart_change(&mut self, cart_id: &CartId, change: &CartChange) {
        if change.is_empty() {
            return;
        }
        let lines = change.upserted.iter().map(|line| ChangedCartLine {
            line_id: line.line_id,
            list: line.list,
            store_id: &line.key.store_id,
            sku: &line.key.sku,
            quantity: line.quantity,
        });
        let body = CartChangeData { lines: lines.collect(), removed: &change.removed };
        self.emit_cart_event(cart_id, EventData::CartChanged, body);
    }

    fn emit_store_event(&mut self, store_id: &StoreId, event: &StoreEvent) {
        let Some(change) = store::build_change(event) else { return };
        let mut audience = Audience::default();
        let data = match change {
            StoreChange::Settings(body) => {
                EventData::StoreConfigured(WithStoreId { store_id, body })
            }
            StoreChange::StockCount(body) => {
                EventData::StockChanged(WithStoreId { store_id, body })
            }
            StoreChange::Suspension(body) => {
                let variant =
                    if body.suspended { EventData::ItemSuspended } else { EventData::ItemResumed };
                variant(WithStoreId { store_id, body })
            }
            StoreChange::Pause(body) => {
                audience.store = Some(store_id);
                audience.display_data =
                    Some(DisplayEventData::Pause { paused: body.paused, until: body.until });
                let variant =
                    if body.paused { EventData::StorePaused } else { EventData::StoreResumed };
                variant(WithStoreId { store_id, body })
            }
        };
        self.emit_event(store_id, audience, data);
    }

    fn emit_placement_events(&mut self, placed: &PlacedOrder) {
        let context = OrderEventContext {
            details: Some(placed.details.clone()),
            previous_feed_lsn: placed.previous_feed_lsn,
            ..OrderEventContext::from_details(&placed.details, OrderReceipt::DRAFT)
        };
        self.emit_order_events(placed.details.order_id, &placed.change, &context);
    }

    fn emit_order_events(
        &mut self,
        order_id: OrderId,
        change: &OrderChange,
        context: &OrderEventContext,
    ) {
        let mut subject_buffer = uuid::Uuid::encode_buffer();
        let subject = order_id.0.hyphenated().encode_lower(&mut subject_buffer);
        for_each_order_event(order_id, change, context, &self.record.caller.name, |event| {
            let audience = Audience {
                store: event.is_in_store_feed.then_some(&context.store_id),
                order: Some(order_id),
                display_data: Some(DisplayEventData::Order(event.display_order)),
            };
            self.emit_event(subject, audience, EventData::Order(event.data));
        });
    }
}
