//! Scheduled orders, reminders and shortcuts.

use docket::{
    domain::{Timestamp, order::OrderEvent},
    storage::RecordPayload,
};

use crate::harness::*;

/// Returns each due or reminder record in the log, with its seconds since the start time.
fn read_reminders(engine: &TestEngine) -> Vec<(&'static str, u64)> {
    // The response to a later write proves that every earlier record is committed.
    engine.call_ok(
        "token.create",
        json!({"name": engine.read_log_records().len().to_string(), "role": "viewer"}),
    );
    let parse_reminder = |record: docket::storage::Record| {
        let RecordPayload::Order { change, .. } = record.payload else { return None };
        let name = match change.events[..] {
            [OrderEvent::Due] => "due",
            [OrderEvent::Reminded] => "reminder",
            _ => return None,
        };
        Some((name, record.at.duration_since(get_start_time()).as_secs()))
    };
    engine.read_log_records().into_iter().filter_map(parse_reminder).collect()
}

fn advance_minutes(engine: &TestEngine, minutes: u64) {
    for _ in 0..minutes * 2 {
        engine.advance_time(seconds(30));
    }
}

fn place_order_for_next_hour(engine: &TestEngine) -> Value {
    engine.place_order(build_coffee_order(json!({"pickup_at": get_start_time() + seconds(3600)})))
}

#[test]
fn unaccepted_order_gets_reminder_every_30_seconds_without_version_change() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    // After this jump, a reminder must not recompute the deadline from the wall clock.
    engine.clock.now.update(|now| Timestamp(now.0 + 3_600_000));
    advance_minutes(&engine, 2);
    assert_has_fields(
        &engine.get_order(&order),
        json!({"status": "PENDING_STORE_ACCEPT", "version": 2}),
    );
    advance_minutes(&engine, 2);
    assert_eq!(
        read_reminders(&engine),
        [30, 60, 90, 120, 150].map(|delay_seconds| ("reminder", 3600 + delay_seconds))
    );
    assert_eq!(engine.get_status(&order), "REFUND_IN_PROGRESS");
}

#[test]
fn accept_timeout_and_reminders_start_when_scheduled_order_is_due() {
    let mut engine = TestEngine::with_store();
    let order = place_order_for_next_hour(&engine);
    engine.run_commands(&order, "payment.approve");
    assert_eq!(engine.get_order(&order)["deadline"], json!(get_start_time() + seconds(3000 + 180)));
    engine.crash_and_restart();
    advance_minutes(&engine, 51);
    engine.run_commands(&order, "order.accept");
    engine.crash_and_restart();
    advance_minutes(&engine, 5);
    assert_eq!(read_reminders(&engine), [("due", 3000), ("reminder", 3030), ("reminder", 3060)]);
}

#[test]
fn pickup_timeout_of_early_order_starts_at_pickup_time() {
    let engine = TestEngine::with_store();
    let order = place_order_for_next_hour(&engine);
    engine.run_commands(&order, COMMANDS_TO_READY);
    engine.advance_time(seconds(3600 + 1199));
    assert_eq!(engine.get_status(&order), "READY_FOR_PICKUP");
    engine.advance_time(seconds(1));
    assert_eq!(engine.get_status(&order), "NO_SHOW");
}

#[test]
fn scheduled_order_uses_pickup_number_of_its_business_day() {
    let engine = TestEngine::with_store();
    engine.place_coffee_order();
    let scheduled_params =
        build_coffee_order(json!({"pickup_at": get_start_time() + seconds(86_400)}));
    assert_has_fields(
        &engine.get_order(&engine.place_order(scheduled_params)),
        json!({"pickup_number": 1, "business_day": "2027-02-02"}),
    );
    engine.advance_time(seconds(86_400));
    assert_eq!(engine.get_order(&engine.place_coffee_order())["pickup_number"], 2);
}

#[test]
fn shortcuts_record_every_intermediate_status() {
    let engine = TestEngine::with_store();
    engine.configure_store(
        json!({"shortcuts": {"auto_accept": ["kiosk"], "skip_start": true, "late_pickup": true}}),
    );
    let [kiosk_order, app_order] = ["kiosk", "app"]
        .map(|channel| engine.place_order(build_coffee_order(json!({"channel": channel}))));
    engine.run_commands(&app_order, "payment.approve");
    assert_eq!(engine.get_status(&app_order), "PENDING_STORE_ACCEPT");
    engine.run_commands(&kiosk_order, "payment.approve order.ready order.no_show order.pickup");
    let expected_statuses = [
        "PENDING_PAYMENT",
        "PENDING_STORE_ACCEPT",
        "ACCEPTED",
        "IN_PREPARATION",
        "READY_FOR_PICKUP",
        "NO_SHOW",
        "COMPLETED",
    ];
    assert_eq!(
        collect_field(&engine.get_order(&kiosk_order)["timeline"], "to"),
        json!(expected_statuses)
    );
}
