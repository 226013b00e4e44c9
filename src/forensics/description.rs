//! Human-readable descriptions of records, which are the rows of dumps and timelines.

use std::fmt;

use docket_wal::Lsn;
use serde::Serialize;

use super::format::{
    escape_control_chars, format_cart_line, format_count, format_duration, format_optional,
    format_order_line, format_quoted, format_wire_name, format_with_prefix, join_items,
};
use crate::{
    domain::{
        CallerName, Currency, IdempotencyKey, Label, Money, Note, OrderId, Role, StoreId,
        Timestamp,
        cart::{Cart, CartChange, CartId},
        order::{Approval, Cause, OrderChange, OrderEvent, Outcome, Status, TimelineEntry},
        store::{StoreEvent, SuspensionTarget},
    },
    outbox::Sequence,
    storage::{
        OrderEventContext, OrderReceipt, ParkedEvent, PlacedOrder, Record, RecordPayload,
        RefundEventContext, SinkAction, offline::DecodedRecord,
    },
};

/// Describes one command. A checkout has one description for each order that it placed.
#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize)]
pub struct RecordDescription {
    /// `None` if the description is from the archive, as are `role` and `idempotency_key`.
    pub lsn: Option<Lsn>,
    pub at: Timestamp,
    pub actor: CallerName,
    pub role: Option<Role>,
    pub command: String,
    pub order_id: Option<OrderId>,
    pub cart_id: Option<CartId>,
    pub store_id: Option<StoreId>,
    pub from: Option<Status>,
    pub to: Option<Status>,
    /// `Some` if the command failed.
    #[serde(rename = "refused")]
    pub error_code: Option<Label>,
    /// In minor units: the total of the placed order, otherwise of the payment or the refunds.
    pub amount: Option<u128>,
    pub currency: Option<Currency>,
    pub reason: Option<Note>,
    pub idempotency_key: Option<IdempotencyKey>,
    pub details: Vec<String>,
}

/// Returns the `command` field for a record with `payload`.
pub fn get_command_name(payload: &RecordPayload) -> String {
    let name = match payload {
        RecordPayload::Placed(PlacedOrder { change, .. }) | RecordPayload::Order { change, .. } => {
            return change.cause.to_string();
        }
        RecordPayload::CommandFailed { failed_command, .. } => {
            return failed_command.cause.to_string();
        }
        RecordPayload::Menu { .. } => "menu.put",
        RecordPayload::Store { event, .. } => match event {
            StoreEvent::StockSet { .. } => "stock.set",
            StoreEvent::StockAdjusted { .. } => "stock.adjust",
            StoreEvent::Suspended { .. } => "item.suspend",
            StoreEvent::Resumed { .. } => "item.resume",
            StoreEvent::Paused(Some(_)) => "store.pause",
            StoreEvent::Paused(None) => "store.resume",
            StoreEvent::Configured { .. } => "store.put",
            // The engine generates these events; no command corresponds to them.
            StoreEvent::StockReturned { .. }
            | StoreEvent::SlotFreed(_)
            | StoreEvent::BreakerChanged(_)
            | StoreEvent::TerminalAwaited { .. }
            | StoreEvent::PickupNumbersSkipped { .. }
            | StoreEvent::NumberFloorRaised(_)
            | StoreEvent::BreakerPaused(_) => "store",
        },
        RecordPayload::Cart { .. } => "cart.edit",
        RecordPayload::CartExpired { .. } => "cart.expire",
        RecordPayload::CartDeleted { .. } => "cart.forget",
        RecordPayload::Merged { .. } => "cart.merge",
        RecordPayload::CheckedOut { .. } => "cart.checkout",
        RecordPayload::Token(token) if token.digest.is_some() => "token.issue",
        RecordPayload::Token(_) => "token.revoke",
        RecordPayload::Alerts | RecordPayload::ClockReset { .. } => "alert",
        RecordPayload::Sink(command) => match command.action {
            SinkAction::Retry { .. } => "sink.retry",
            SinkAction::Discard { .. } => "sink.discard",
        },
    };
    name.into()
}

impl RecordDescription {
    fn new(at: Timestamp, actor: &CallerName, command: String) -> RecordDescription {
        RecordDescription {
            lsn: None,
            at,
            actor: actor.clone(),
            role: None,
            command,
            order_id: None,
            cart_id: None,
            store_id: None,
            from: None,
            to: None,
            error_code: None,
            amount: None,
            currency: None,
            reason: None,
            idempotency_key: None,
            details: Vec::new(),
        }
    }

    /// Describes `entry` of an archived order. `error_code` is `Some` for a failed command.
    pub fn from_entry(entry: &TimelineEntry, error_code: Option<&Label>) -> RecordDescription {
        RecordDescription {
            from: Some(entry.from),
            to: error_code.is_none().then_some(entry.to),
            error_code: error_code.cloned(),
            reason: entry.reason.clone(),
            ..RecordDescription::new(entry.at, &entry.actor, entry.cause.to_string())
        }
    }

    /// Describes `decoded`. `get_previous_cart` returns a cart's state before the record, if known,
    /// so that removed lines and previous quantities can be shown.
    pub fn from_record<'a>(
        decoded: &DecodedRecord,
        get_previous_cart: impl Fn(&CartId) -> Option<&'a Cart>,
    ) -> Vec<RecordDescription> {
        let Record { at, caller, keyed_request, payload, alerts } = &*decoded.record;
        let mut description = RecordDescription {
            lsn: Some(decoded.lsn),
            role: Some(caller.role),
            cart_id: payload.list_changed_carts().next().cloned(),
            order_id: payload.get_order_id(),
            idempotency_key: keyed_request.as_ref().map(|request| request.key.clone()),
            ..RecordDescription::new(*at, &caller.name, get_command_name(payload))
        };
        description.describe_payload(payload, get_previous_cart);
        let store_events = payload.get_store_events().iter();
        description.details.extend(store_events.filter_map(describe_store_event));
        for change in alerts {
            let alert = format!("alert {} for {}", change.alert.kind, change.alert.subject);
            match &change.detail {
                Some(detail) => description.add_detail(format_args!("{alert}: {detail}")),
                None => description.add_detail(format_args!("{alert} is cleared")),
            }
        }
        match payload.get_placed_orders() {
            [] => vec![description],
            orders => {
                orders.iter().map(|order| description.clone().with_placement(order)).collect()
            }
        }
    }

    fn add_detail(&mut self, detail: impl fmt::Display) {
        self.details.push(detail.to_string());
    }

    /// Describes everything in `payload` except its store events and placed orders.
    fn describe_payload<'a>(
        &mut self,
        payload: &RecordPayload,
        get_previous_cart: impl Fn(&CartId) -> Option<&'a Cart>,
    ) {
        match payload {
            RecordPayload::Menu { menu_id, menu } => {
                self.add_detail(format_args!("menu {menu_id} has {} items", menu.items.len()));
            }
            RecordPayload::Store { store_id, .. } => self.store_id = Some(store_id.clone()),
            RecordPayload::Order { change, event_context, cart_change, .. } => {
                self.describe_order_change(change, event_context);
                if let Some((cart_id, _)) = cart_change.as_deref() {
                    self.add_detail(format_args!("the order's lines are returned to {cart_id}"));
                }
            }
            RecordPayload::CommandFailed { store_id, failed_command, .. } => {
                self.store_id = store_id.clone();
                self.error_code = Some(failed_command.code.clone());
                self.reason = failed_command.reason.clone();
                if let Some(Approval { payment_id, amount, .. }) = &failed_command.approval {
                    self.amount = Some(amount.to_u128());
                    self.add_detail(format_args!(
                        "payment {payment_id} of {amount} minor units is not recorded"
                    ));
                }
            }
            RecordPayload::Cart { cart_id, change } => {
                self.describe_cart_change(change, get_previous_cart(cart_id));
            }
            RecordPayload::Merged { cart_id, guest_cart_id, merged, .. } => {
                let lines = format_count(merged.guest.removed.len() as u64, "line");
                self.add_detail(format_args!("{cart_id} takes {lines} from {guest_cart_id}"));
                self.describe_cart_change(&merged.member, get_previous_cart(cart_id));
                for adjustment in &merged.adjustments {
                    self.add_detail(format_args!(
                        "{}: the guest had {} × {} and the member {}",
                        format_wire_name(adjustment.kind),
                        adjustment.guest_quantity,
                        adjustment.sku,
                        adjustment.member_quantity.map_or(0, |quantity| quantity.0)
                    ));
                }
            }
            RecordPayload::Token(token) => self.add_detail(format_args!(
                "{} ({}), with id {}",
                token.name, token.role, token.token_id
            )),
            RecordPayload::Sink(command) => {
                let events = format_count(command.event_count as u64, "event");
                self.add_detail(format_args!("{events} of sink {}", command.name));
                for ParkedEvent { sequence, event_type, subject } in &command.events {
                    let sequence = Sequence(*sequence);
                    self.add_detail(format_args!(
                        "{event_type} of {subject}, with sequence {sequence}"
                    ));
                }
            }
            RecordPayload::Placed(_)
            | RecordPayload::CheckedOut { .. }
            | RecordPayload::CartExpired { .. }
            | RecordPayload::CartDeleted { .. }
            | RecordPayload::Alerts
            | RecordPayload::ClockReset { .. } => {}
        }
    }

    fn with_placement(mut self, placed: &PlacedOrder) -> RecordDescription {
        let details = &placed.details;
        let total = details.charges.total.to_u128();
        self.add_detail(format_args!(
            "number {}, for {}: {}",
            details.pickup_number,
            details.currency.format_amount(total),
            join_items(details.lines.iter().map(format_order_line), ", ")
        ));
        if let Some(schedule) = &details.schedule {
            self.add_detail(format_args!("for pickup at {}", schedule.pickup_at));
        }
        let context = OrderEventContext::from_details(details, OrderReceipt::DRAFT);
        self.describe_order_change(&placed.change, &context);
        RecordDescription {
            order_id: Some(details.order_id),
            amount: Some(total),
            currency: Some(details.currency),
            ..self
        }
    }

    fn describe_order_change(&mut self, change: &OrderChange, context: &OrderEventContext) {
        let before = context.previous_receipt;
        let after = before.with_change(change);
        self.from = Some(before.status);
        self.to = Some(after.status);
        self.store_id = Some(context.store_id.clone());
        self.reason = change.reason.clone();
        self.describe_order_events(&change.events, context);
        let intermediate_statuses =
            Vec::from_iter(change.events.iter().filter_map(|event| match event {
                OrderEvent::StatusEntered { status, .. } if *status != after.status => Some(status),
                _ => None,
            }));
        if !intermediate_statuses.is_empty() {
            self.add_detail(format_args!("via {}", join_items(intermediate_statuses, " and ")));
        }
        if let Outcome::Payment { duplicate: true, .. } = change.outcome {
            self.add_detail("duplicate payment; the order is unchanged");
        } else if change.events.is_empty() {
            self.add_detail("the order is unchanged");
        }
        if let Some(deadline) = before.deadline
            && (change.cause == Cause::Timeout || deadline < self.at)
        {
            let timeout_name = match before.status {
                Status::PendingPayment => "payment",
                Status::PendingStoreAccept => "accept",
                _ => "pickup",
            };
            let elapsed = format_duration(self.at.duration_since(deadline));
            self.add_detail(format_args!("the {timeout_name} timeout expired {elapsed} earlier"));
        }
        if let Some(deadline) = after.deadline
            && after.deadline != before.deadline
        {
            let remaining = format_duration(deadline.duration_since(self.at));
            self.add_detail(format_args!("the order times out in {remaining}"));
        }
    }

    /// Adds a detail for each of `events` that has one, and sets `amount` and `currency`.
    fn describe_order_events(&mut self, events: &[OrderEvent], context: &OrderEventContext) {
        let format_money = |amount: Money| context.currency.format_amount(amount.to_u128());
        let mut refunds = context.refunds.iter();
        let mut paid_amount = None;
        let mut refund_total = None;
        let mut describe_refund = |outcome: &str| {
            let RefundEventContext { refund_id, amount, payment, .. } = refunds.next()?;
            *refund_total.get_or_insert(0) += amount.to_u128();
            let amount = format_money(*amount);
            let payment_id = &payment.payment_id;
            Some(format!("refund {refund_id} of {amount} from payment {payment_id} {outcome}"))
        };
        for event in events {
            self.details.extend(match event {
                OrderEvent::StatusEntered { .. } | OrderEvent::StockReleased { .. } => None,
                OrderEvent::PaymentBegun { payment_id } => {
                    Some(format!("payment {payment_id} is in progress"))
                }
                OrderEvent::PaymentRecorded { approval, accepted, .. } => {
                    paid_amount = Some(approval.amount.to_u128());
                    let amount = format_money(approval.amount);
                    let method = format_with_prefix(" by ", approval.method.as_ref());
                    let outcome =
                        if *accepted { "is accepted" } else { "is recorded, but not accepted" };
                    Some(format!("payment {} of {amount}{method} {outcome}", approval.payment_id))
                }
                OrderEvent::RefundRequested { .. } if context.refunds_held => {
                    describe_refund("is owed, and held after a restore")
                }
                OrderEvent::RefundRequested { .. } => describe_refund("is requested"),
                OrderEvent::RefundRetried { .. } => describe_refund("is requested again"),
                OrderEvent::RefundCompleted { .. } => describe_refund("is completed"),
                OrderEvent::RefundFailed { permanent: true, .. } => {
                    describe_refund("has failed permanently")
                }
                OrderEvent::RefundFailed { .. } => describe_refund("has failed, and stays pending"),
                OrderEvent::RefundRecorded { external_refund_id, .. } => {
                    describe_refund(&format!("was paid outside Docket, as {external_refund_id}"))
                }
                OrderEvent::RefundLinked { external_refund_id, duplicate_index, .. } => {
                    let suffix =
                        if duplicate_index.is_some() { ", which was recorded before" } else { "" };
                    Some(format!("the refund's external id is {external_refund_id}{suffix}"))
                }
                OrderEvent::Claimed(customer) => customer
                    .customer_id
                    .as_ref()
                    .map(|customer_id| format!("the order now belongs to customer {customer_id}")),
                OrderEvent::Due => Some("the order is due for preparation".into()),
                OrderEvent::Reminded => Some("the store is reminded".into()),
                OrderEvent::CourierExpected(time) => {
                    Some(format!("the courier is expected by {time}"))
                }
                OrderEvent::Late => Some("the order is late".into()),
            });
        }
        self.amount = paid_amount.or(refund_total);
        self.currency = self.amount.map(|_| context.currency);
    }

    fn describe_cart_change(&mut self, change: &CartChange, previous_cart: Option<&Cart>) {
        let get_previous_line = |line_id| previous_cart?.get_line(line_id).ok();
        for line in &change.upserted {
            let previous_quantity = get_previous_line(line.line_id)
                .map(|previous_line| previous_line.quantity)
                .filter(|quantity| *quantity != line.quantity);
            self.add_detail(format_args!(
                "line {} is {}{}",
                line.line_id,
                format_cart_line(line),
                format_with_prefix(", from ", previous_quantity)
            ));
        }
        for line_id in &change.removed {
            let line = format_with_prefix(": ", get_previous_line(*line_id).map(format_cart_line));
            self.add_detail(format_args!("line {line_id} is removed{line}"));
        }
    }

    /// Formats the caller's name, followed by its role unless the name already implies the role.
    pub fn format_actor(&self) -> String {
        match self.role {
            Some(role) if !role.is_shopper() && role.to_string() != *self.actor => {
                format!("{} ({role})", self.actor)
            }
            _ => self.actor.to_string(),
        }
    }

    /// Formats the command, its error code or new status, and its reason.
    pub fn format_action(&self) -> String {
        let outcome = match (&self.error_code, self.to) {
            (Some(code), _) => format!(" REFUSED: {code}"),
            (None, Some(status)) if self.to != self.from => format!(" → {status}"),
            (None, _) => String::new(),
        };
        format!("{}{outcome}{}", self.command, format_quoted(self.reason.as_ref()))
    }

    /// Formats the description as one line of a text dump, with control characters escaped.
    pub fn format_line(&self) -> String {
        let subject = match self.order_id {
            Some(order_id) => order_id.to_string(),
            None => format_optional(self.cart_id.as_ref()),
        };
        let columns = [
            format_optional(self.lsn),
            self.at.to_string(),
            self.format_actor(),
            format_optional(self.store_id.as_ref()),
            subject,
            self.format_action(),
            self.details.join("; "),
        ];
        let line = join_items(columns.iter().filter(|column| !column.is_empty()), "  ");
        escape_control_chars(&line).into_owned()
    }
}

/// Returns the detail for `event`, or `None` if it is not shown.
fn describe_store_event(event: &StoreEvent) -> Option<String> {
    let format_until = |until: Option<Timestamp>| format_with_prefix(" until ", until);
    let format_target = |target: &SuspensionTarget| match target {
        SuspensionTarget::Sku(sku) => sku.to_string(),
        SuspensionTarget::OptionId(option_id) => format!("option {option_id}"),
    };
    Some(match event {
        StoreEvent::TerminalAwaited { is_awaited: true, .. } => {
            "the store is paused until a terminal connects".into()
        }
        StoreEvent::TerminalAwaited { .. } => "the store no longer waits for a terminal".into(),
        StoreEvent::PickupNumbersSkipped { day, last_number } => {
            format!("pickup numbers of {} continue after {last_number}", day.0)
        }
        StoreEvent::NumberFloorRaised(floor) => format!(
            "pickup numbers of other days through {} continue after {}",
            floor.through.0, floor.last_number
        ),
        StoreEvent::Configured { config, .. } => format!(
            "{}, with menu {}; {} to pay, {} to accept, {} to pick up",
            config.name,
            config.menu_id,
            format_duration(config.timeouts.payment.to_duration()),
            format_duration(config.timeouts.accept.to_duration()),
            format_duration(config.timeouts.pickup.to_duration())
        ),
        StoreEvent::StockSet { sku, count: None } => format!("{sku} is no longer counted"),
        StoreEvent::StockSet { sku, count: Some(count) }
        | StoreEvent::StockAdjusted { sku, to: count } => format!("{count} × {sku} in stock"),
        StoreEvent::StockReturned { sku, quantity } => format!("{quantity} × {sku} back in stock"),
        StoreEvent::Suspended { target, suspension } => {
            format!("{} is suspended{}", format_target(target), format_until(suspension.until))
        }
        StoreEvent::Resumed { target } => {
            format!("{} is no longer suspended", format_target(target))
        }
        StoreEvent::Paused(Some(pause)) => {
            let reason = format_quoted(pause.reason.as_ref());
            format!("the store is paused{}{reason}", format_until(pause.until))
        }
        StoreEvent::BreakerPaused(Some(until)) => {
            format!("the breaker pauses the store until {until}")
        }
        StoreEvent::BreakerPaused(None) => "the breaker's pause ends".into(),
        StoreEvent::Paused(None) | StoreEvent::SlotFreed(_) | StoreEvent::BreakerChanged(_) => {
            return None;
        }
    })
}
