//! Turns an order command into a record, and a receipt into a result. These functions only read the
//! state machine.

use super::messages::OrderTransaction;
use crate::{
    domain::{
        CommandError, RefundId, Timestamp,
        alert::{AlertChange, AlertKind},
        order::{Approval, Cause, DecisionContext, Order, OrderChange, OrderCommand, Outcome},
    },
    engine::{RequestContext, id_generator::IdGenerator},
    protocol::{WriteResult, outputs::OrderWriteOutput},
    storage::{
        AlertsState, OrderEventContext, OrderReceipt, OrderState, Record, RecordPayload,
        StateMachine,
    },
};

/// What a valid command requires.
#[expect(clippy::large_enum_variant, reason = "boxing `Append` would allocate for most commands")]
pub enum Decision {
    /// The command is a retry, or changes nothing.
    Respond(WriteResult<OrderWriteOutput>),
    /// The command changes only the order.
    Append(Record, Outcome),
    /// The command also changes a store, and possibly a cart.
    Forward(Box<OrderTransaction>, Outcome),
}

/// Fails as if `order` did not exist, unless the caller in `context` may access it.
pub fn check_access(order: &Order, context: &RequestContext) -> Result<(), CommandError> {
    let build_error = || CommandError::not_found("order", order.details.order_id);
    context.identity.can_access_order(order).ok_or_else(build_error)
}

/// Decides `command` for `order_state` at time `now`. A record takes the key out of `context`.
pub fn decide_command(
    state: &StateMachine,
    order_state: &OrderState,
    command: &OrderCommand,
    context: &mut RequestContext,
    ids: &IdGenerator,
    now: Timestamp,
) -> Result<Decision, CommandError> {
    let order = &order_state.order;
    if command.get_cause() != Cause::Claim {
        check_access(order, context)?;
    }
    if let Some(&receipt) = context.find_cached_result(&order_state.keys)? {
        let output = build_output(order, receipt, command.get_approval());
        return Ok(Decision::Respond(WriteResult::new_replayed(output)));
    }
    let caller = &context.identity.caller;
    let store = &state.get_store(&order.details.store_id)?.store;
    let refunds_held = state.alerts.is_restore_hold_active();
    let new_refund_id = &|| RefundId(ids.generate_uuid(now));
    let decision_context =
        DecisionContext { now, role: caller.role, store, refunds_held, new_refund_id };
    let change = order.decide(command, context.expected_version, &decision_context)?;
    let outcome = change.outcome;
    let resolved_alerts = list_resolved_alerts(&state.alerts, order, command, &change);
    if change.events.is_empty() && context.key.is_none() && resolved_alerts.is_empty() {
        let output = build_output(order, OrderReceipt::from_order(order, outcome), None);
        return Ok(Decision::Respond(WriteResult::new(output)));
    }

    let side_effects = order.get_side_effects(command, &change, store);
    let (mut event_context, mut alerts) = OrderEventContext::build_for_change(
        order,
        order_state.last_change_lsn,
        &change,
        caller,
        now,
    );
    event_context.refunds_held = refunds_held;
    alerts.extend(resolved_alerts);
    let payload = RecordPayload::Order {
        order_id: order.details.order_id,
        change,
        event_context,
        store_events: None,
        cart_change: None,
    };
    let keyed_request = context.key.take();
    let record = Record { at: now, caller: caller.clone(), keyed_request, payload, alerts };
    Ok(match side_effects {
        Some(side_effects) => {
            Decision::Forward(Box::new(OrderTransaction { record, side_effects }), outcome)
        }
        None => Decision::Append(record, outcome),
    })
}

/// Returns the changes that clear the active alerts which `command` resolves with `change`.
fn list_resolved_alerts(
    alerts: &AlertsState,
    order: &Order,
    command: &OrderCommand,
    change: &OrderChange,
) -> Vec<AlertChange> {
    let mut resolved_alerts = Vec::new();
    let order_id = order.details.order_id;
    if alerts.is_timeout_held(order_id) {
        let new_status = OrderReceipt::from_order(order, change.outcome).with_change(change).status;
        if change.cause.is_store_transition() || !new_status.is_active() {
            resolved_alerts.push(AlertKind::TimeoutHeld.build_change(&order_id.to_string(), None));
        }
    }
    if let OrderCommand::RecordRefund(report) = command
        && let Some(refund_id) = report.refund_id
    {
        resolved_alerts.push(AlertKind::RefundUnknown.build_change(&refund_id.to_string(), None));
    }
    resolved_alerts.retain(|change| alerts.alerts.changes_state(change));
    resolved_alerts
}

/// Returns the result of the command that gave `receipt`. `approval` is the payment that the command
/// reported, if any.
pub fn build_output(
    order: &Order,
    receipt: OrderReceipt,
    approval: Option<&Approval>,
) -> OrderWriteOutput {
    let refund = match receipt.outcome {
        Outcome::Refund { refund_index } | Outcome::DuplicateRefund { refund_index } => {
            Some(order.get_reported_refund(refund_index))
        }
        Outcome::Payment { accepted: false, duplicate: false } => {
            approval.and_then(|approval| order.find_first_refund(&approval.payment_id)).cloned()
        }
        _ => None,
    };
    OrderWriteOutput { details: order.details.clone(), receipt, refund: refund.map(Box::new) }
}
