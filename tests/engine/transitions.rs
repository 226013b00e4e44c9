//! Every status against every command.

use docket::{api::COMMANDS, domain::Role};

use crate::harness::*;

const METHODS: [&str; 16] = [
    "payment.begin",
    "payment.approve",
    "payment.decline",
    "order.accept",
    "order.reject",
    "order.start",
    "order.ready",
    "order.pickup",
    "order.no_show",
    "order.cancel",
    "order.fail",
    "refund.request",
    "refund.complete",
    "refund.fail",
    "timeout",
    "refund.record",
];

/// Each status: its abbreviation in `TRANSITION_TABLE`, its name, and the commands that reach it.
#[rustfmt::skip]
const STATUSES: [(&str, &str, &str); 12] = [
    ("pay",  "PENDING_PAYMENT",      ""),
    ("wait", "PENDING_STORE_ACCEPT", "payment.approve"),
    ("acc",  "ACCEPTED",             "payment.approve order.accept"),
    ("prep", "IN_PREPARATION",       "payment.approve order.accept order.start"),
    ("rdy",  "READY_FOR_PICKUP",     COMMANDS_TO_READY),
    ("done", "COMPLETED",            COMMANDS_TO_PICKUP),
    ("unpd", "PAYMENT_FAILED",       "payment.decline"),
    ("canc", "CANCELED",             "order.cancel"),
    ("nosh", "NO_SHOW",              "payment.approve order.accept order.start order.ready order.no_show"),
    ("back", "REFUND_IN_PROGRESS",   "payment.approve order.reject"),
    ("refd", "REFUNDED",             "payment.approve order.reject refund.complete"),
    ("fail", "FAILED",               "payment.approve order.reject refund.fail"),
];

/// A row is a status, a column is one of `METHODS`, and a cell is the next status or a symbol.
/// `.` is `invalid_transition`, `?` is `not_found` and `$` is `refund_exceeds_payment`. `=` succeeds
/// and changes nothing; `+` adds a timeline entry and leaves the status alone.
const TRANSITION_TABLE: &str = "
    begin approve decline accept reject start ready pickup no_show cancel fail refund complete r.fail timeout record
pay   +   wait    unpd    .      .      .     .     .      .       canc   .    .      ?        ?      unpd    ?
wait  .   =       =       acc    back   .     .     .      .       back   fail +      ?        ?      back    +
acc   .   =       =       .      .      prep  .     .      .       back   fail +      ?        ?      =       +
prep  .   =       =       .      .      .     rdy   .      .       back   fail +      ?        ?      =       +
rdy   .   =       =       .      .      .     .     done   nosh    back   fail +      ?        ?      nosh    +
done  .   =       =       .      .      .     .     .      .       .      .    +      ?        ?      =       +
unpd  .   +       =       .      .      .     .     .      .       .      .    .      ?        ?      =       ?
canc  .   +       =       .      .      .     .     .      .       .      .    .      ?        ?      =       ?
nosh  .   =       =       .      .      .     .     .      .       .      .    back   ?        ?      =       +
back  .   =       =       .      .      .     .     .      .       .      .    $      refd     fail   =       +
refd  .   =       =       .      .      .     .     .      .       .      .    $      =        =      =       +
fail  .   =       =       .      .      .     .     .      .       .      .    back   +        =      =       +";

fn find_status_name(abbreviation: &str) -> &'static str {
    let (_, name, _) = STATUSES.iter().find(|(candidate, ..)| *candidate == abbreviation).unwrap();
    name
}

#[test]
fn every_status_and_command_matches_transition_table() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"breaker": {"enabled": false}}));
    let rows: Vec<Vec<_>> =
        TRANSITION_TABLE.lines().skip(2).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), STATUSES.len());
    for (row, (abbreviation, status, methods)) in rows.iter().zip(STATUSES) {
        assert_eq!(row[0], abbreviation);
        assert_eq!(row.len(), METHODS.len() + 1);
        for (method, &cell) in METHODS.into_iter().zip(&row[1..]) {
            let order = engine.place_coffee_order();
            engine.run_commands(&order, methods);
            let before = engine.get_order(&order);
            assert_eq!(before["status"], status);
            let error = if method == "timeout" {
                engine.advance_time(seconds(3600));
                None
            } else {
                engine.call(method, engine.build_params(&order, method)).err()
            };
            let (code, next_status, new_entry_count) = match cell {
                "." => (Some("invalid_transition"), status, 0),
                "?" => (Some("not_found"), status, 0),
                "$" => (Some("refund_exceeds_payment"), status, 0),
                "=" => (None, status, 0),
                "+" => (None, status, 1),
                _ => (None, find_status_name(cell), 1),
            };
            let after = engine.get_order(&order);
            assert_eq!(
                json!([
                    error.as_ref().map(|error| &error["code"]),
                    after["status"],
                    after["version"]
                ]),
                json!([code, next_status, before["version"].as_u64().unwrap() + new_entry_count]),
                "{method} on {status}"
            );
            if cell == "." {
                assert_eq!(error.unwrap()["order_status"], status);
            }
        }
    }
}

#[test]
fn transition_table_covers_every_order_write() {
    let is_order_command = |name: &&str| {
        ["order.", "payment.", "refund."].iter().any(|prefix| name.starts_with(prefix))
    };
    let names = COMMANDS.iter().map(|command| command.name).filter(is_order_command);
    let missing_names: Vec<_> = names.filter(|name| !METHODS.contains(name)).collect();
    assert_eq!(missing_names, ["order.place", "order.get", "order.list", "order.subscribe"]);
}

#[test]
fn timeline_starts_at_draft_and_records_actor_time_and_reason() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    engine.advance_time(seconds(5));
    engine.act_as(Role::Terminal, "till");
    engine.call_ok("order.reject", with_fields(order.clone(), json!({"reason": "<b>busy</b>"})));
    let start_time = "2027-02-01T03:00:00.000Z";
    let rejection_time = "2027-02-01T03:00:05.000Z";
    let timeline = json!([
        {"from": "DRAFT", "to": "PENDING_PAYMENT", "cause": "order.place", "actor": "admin", "at": start_time},
        {"from": "PENDING_PAYMENT", "to": "PENDING_STORE_ACCEPT", "cause": "payment.approve",
         "actor": "admin", "at": start_time},
        {"from": "PENDING_STORE_ACCEPT", "to": "REFUND_IN_PROGRESS", "cause": "order.reject",
         "actor": "till", "at": rejection_time, "reason": "<b>busy</b>"},
    ]);
    assert_has_fields(&engine.get_order(&order), json!({"version": 3, "timeline": timeline}));
}

#[test]
fn first_twenty_failed_commands_are_recorded_without_version_change() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    for index in 0..25 {
        let params = with_fields(order.clone(), json!({"reason": index.to_string()}));
        engine.call_expect_error("order.ready", params, "invalid_transition");
    }
    engine.crash_and_restart();
    let order_state = engine.get_order(&order);
    assert_eq!(order_state["version"], 1);
    assert_eq!(
        collect_field(&order_state["refusals"], "reason"),
        (0..20).map(|index| index.to_string()).collect::<Value>()
    );
    assert_has_fields(
        &order_state["refusals"][0],
        json!({"cause": "order.ready", "code": "invalid_transition"}),
    );
}

#[test]
fn one_of_two_writes_with_same_expected_version_succeeds() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    let params = with_fields(order.clone(), json!({"expected_version": 2}));
    let results =
        engine.call_concurrently([("order.accept", params.clone()), ("order.cancel", params)]);
    assert_has_fields(results[0].as_ref().unwrap(), json!({"status": "ACCEPTED", "version": 3}));
    assert_has_fields(
        results[1].as_ref().unwrap_err(),
        json!({"code": "version_conflict", "version": 3}),
    );
}

#[test]
fn cancel_limit_applies_to_customers_and_backends_only() {
    let mut engine = TestEngine::with_store();
    let [preparing_order, ready_order, accepted_order] =
        [(); 3].map(|()| engine.place_order(build_coffee_order(json!({"customer_id": "c"}))));
    engine.run_commands(&preparing_order, "payment.approve order.accept order.start");
    engine.run_commands(&ready_order, COMMANDS_TO_READY);
    engine.run_commands(&accepted_order, "payment.approve order.accept");
    engine.act_as(Role::Customer, "c");
    engine.call_ok("order.cancel", preparing_order);
    engine.call_expect_error("order.cancel", ready_order.clone(), "cancel_not_allowed");
    engine.act_as_admin();
    engine.configure_store(json!({"customer_cancel_until": "PENDING_STORE_ACCEPT"}));
    engine.act_as(Role::Backend, "app");
    engine.call_expect_error("order.cancel", accepted_order, "cancel_not_allowed");
    engine.act_as(Role::Terminal, "till");
    assert_eq!(engine.call_ok("order.cancel", ready_order)["status"], "REFUND_IN_PROGRESS");
}
