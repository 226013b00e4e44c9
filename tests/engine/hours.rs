//! Hours, pauses, slots and the minimum order.

use crate::harness::*;

fn build_immediate_order() -> Value {
    build_order(&[("coffee", 1)])
}

fn build_scheduled_order(pickup_at: &str) -> Value {
    with_fields(build_immediate_order(), json!({"pickup_at": pickup_at}))
}

fn list_slot_times(engine: &TestEngine, from: &str, to: &str) -> Vec<Value> {
    let result = engine.call_ok("store.slots", json!({"store_id": "s", "from": from, "to": to}));
    collect_field(&result["slots"], "at").as_array().unwrap().clone()
}

fn build_daily_hours(periods: Value) -> Value {
    ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
        .into_iter()
        .map(|day| (day, periods.clone()))
        .collect()
}

#[test]
fn overnight_hours_extend_into_next_day_only() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"hours": {"fri": [["18:00", "02:00"]]}}));
    engine.clock.now.set(parse_time("2027-02-05T01:30:00+09:00"));
    assert_eq!(
        engine.call_expect_error("order.place", build_immediate_order(), "store_closed")["next_open"],
        json!(parse_time("2027-02-05T18:00:00+09:00"))
    );
    engine.place_order(build_scheduled_order("2027-02-06T01:30:00+09:00"));
    engine.clock.now.set(parse_time("2027-02-06T01:30:00+09:00"));
    engine.place_order(build_immediate_order());
    assert_eq!(
        list_slot_times(&engine, "2027-02-06T00:00:00+09:00", "2027-02-07T00:00:00+09:00"),
        [json!(parse_time("2027-02-06T01:45:00+09:00"))]
    );
}

#[test]
fn order_must_be_ready_by_closing_time() {
    let engine = TestEngine::with_store();
    engine.configure_store(
        json!({"hours": build_daily_hours(json!([["09:00", "23:00"]])), "prep_time": "30m"}),
    );
    engine.clock.now.set(parse_time("2027-02-01T22:30:00+09:00"));
    engine.place_order(build_immediate_order());
    engine.clock.now.set(parse_time("2027-02-01T22:37:00+09:00"));
    let next_open = json!(parse_time("2027-02-02T09:00:00+09:00"));
    assert_eq!(
        engine.call_expect_error("order.place", build_immediate_order(), "store_closed")["next_open"],
        next_open
    );
    engine.call_expect_error(
        "order.place",
        build_scheduled_order("2027-02-01T22:50:00+09:00"),
        "store_closed",
    );
    assert_has_fields(
        &engine.call_ok("store.get", json!({"store_id": "s"}))["state"],
        json!({"open": false, "next_open": next_open}),
    );
    // Acceptance and preparation cannot start before the store opens.
    let early_order =
        engine.get_order(&engine.place_order(build_scheduled_order("2027-02-02T09:10:00+09:00")));
    assert_has_fields(
        &early_order,
        json!({"due_at": next_open, "promised_at": parse_time("2027-02-02T09:30:00+09:00")}),
    );
}

#[test]
fn adjacent_opening_periods_are_merged() {
    let engine = TestEngine::with_store();
    let hours =
        json!({"mon": [["13:00", "24:00"], ["09:00", "13:00"]], "tue": [["00:00", "00:00"]]});
    engine.configure_store(json!({"hours": hours}));
    for now in
        ["2027-02-01T12:55:00+09:00", "2027-02-01T23:55:00+09:00", "2027-02-02T23:50:00+09:00"]
    {
        engine.clock.now.set(parse_time(now));
        engine.place_order(build_immediate_order());
    }
    engine.advance_time(seconds(1));
    engine.call_expect_error("order.place", build_immediate_order(), "store_closed");
}

#[test]
fn special_hours_override_weekly_hours() {
    for hours in [json!(null), build_daily_hours(json!([["09:00", "21:00"]]))] {
        let engine = TestEngine::with_store();
        let special_hours = json!({"2027-02-01": [], "2027-02-02": [["15:00", "16:00"]]});
        engine.configure_store(json!({"hours": hours, "special_hours": special_hours}));
        assert_eq!(
            engine.call_expect_error("order.place", build_immediate_order(), "store_closed")["next_open"],
            json!(parse_time("2027-02-02T15:00:00+09:00"))
        );
        engine.call_expect_error(
            "order.place",
            build_scheduled_order("2027-02-02T12:00:00+09:00"),
            "store_closed",
        );
        engine.place_order(build_scheduled_order("2027-02-03T12:00:00+09:00"));
    }
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"hours": {}}));
    assert_eq!(
        engine.call_expect_error("order.place", build_immediate_order(), "store_closed")["next_open"],
        Value::Null
    );
}

#[test]
fn hours_follow_local_time_across_dst_changes() {
    for (date, offset, night_hours) in [("2027-03-14", "-04:00", 3), ("2027-11-07", "-05:00", 5)] {
        let engine = TestEngine::with_store();
        let hours = build_daily_hours(json!([["00:00", "04:00"], ["09:00", "17:00"]]));
        engine.configure_store(json!({"time_zone": "America/New_York", "hours": hours}));
        let format_local_time = |time_of_day| format!("{date}T{time_of_day}:00{offset}");
        let mut night_slots =
            list_slot_times(&engine, &format!("{date}T00:00:00Z"), &format_local_time("05:00"));
        night_slots.dedup();
        assert_eq!(night_slots.len(), night_hours * 4 - 1);
        let day_slots =
            list_slot_times(&engine, &format_local_time("05:00"), &format_local_time("23:00"));
        assert_eq!(day_slots.len(), 31);
        assert_eq!(day_slots[0], json!(parse_time(&format_local_time("09:15"))));
        engine.clock.now.set(parse_time(&format_local_time("08:30")));
        engine.call_expect_error("order.place", build_immediate_order(), "store_closed");
        engine.clock.now.set(parse_time(&format_local_time("09:30")));
        engine.place_order(build_immediate_order());
    }
}

#[test]
fn timed_pause_blocks_slots_until_prep_time_after_its_end() {
    let mut engine = TestEngine::with_store();
    let until = parse_time("2027-02-01T12:40:00+09:00");
    engine.call_ok("store.pause", json!({"store_id": "s", "until": until, "reason": "Queue"}));
    engine.configure_store(json!({"name": "Renamed"}));
    engine.crash_and_restart();
    assert_eq!(
        engine.call_expect_error("order.place", build_immediate_order(), "store_paused")["until"],
        json!(until)
    );
    engine.call_expect_error(
        "order.place",
        build_scheduled_order("2027-02-01T12:45:00+09:00"),
        "store_paused",
    );
    engine.place_order(build_scheduled_order("2027-02-01T12:50:00+09:00"));
    assert_eq!(
        list_slot_times(&engine, "2027-02-01T12:00:00+09:00", "2027-02-01T13:10:00+09:00"),
        [json!(parse_time("2027-02-01T13:00:00+09:00"))]
    );
    engine.advance_time(seconds(40 * 60));
    engine.place_order(build_immediate_order());
}

#[test]
fn indefinite_pause_lasts_until_resume() {
    let engine = TestEngine::with_store();
    engine.call_ok("store.pause", json!({"store_id": "s"}));
    engine.call_expect_error(
        "order.place",
        build_scheduled_order("2027-03-01T12:00:00+09:00"),
        "store_paused",
    );
    assert_eq!(engine.call_ok("store.slots", json!({"store_id": "s"}))["slots"], json!([]));
    engine.call_ok("store.resume", json!({"store_id": "s"}));
    engine.place_order(build_immediate_order());
}

#[test]
fn slot_capacity_counts_unpaid_orders_and_releases_declined_orders() {
    let mut engine = TestEngine::with_store();
    engine.configure_store(json!({"slot_capacity": 2}));
    let first_order = engine.place_order(build_immediate_order());
    engine.place_order(build_scheduled_order("2027-02-01T12:14:00+09:00"));
    engine.place_order(build_scheduled_order("2027-02-01T12:15:00+09:00"));
    engine.crash_and_restart();
    assert_eq!(
        engine.call_expect_error("order.place", build_immediate_order(), "slot_full")["slot"],
        json!(get_start_time())
    );
    let result =
        engine.call_ok("store.slots", json!({"store_id": "s", "to": "2027-02-01T12:45:00+09:00"}));
    assert_eq!(collect_field(&result["slots"], "remaining"), json!([1, 2]));
    engine.run_commands(&first_order, "payment.decline");
    engine.run_commands(&engine.place_order(build_immediate_order()), COMMANDS_TO_PICKUP);
    engine.call_expect_error("order.place", build_immediate_order(), "slot_full");
}

#[test]
fn minimum_order_applies_to_subtotal() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"minimum_order": 7000}));
    engine.call_expect_error(
        "order.place",
        with_fields(build_immediate_order(), json!({"tip": 9000})),
        "below_minimum",
    );
    engine.place_order(with_fields(build_order(&[("bread", 2)]), json!({"discount": 1000})));
}

#[test]
fn invalid_hours_and_times_report_field_path() {
    let engine = TestEngine::with_store();
    for (method, params, path) in [
        ("store.put", with_fields(build_store(), json!({"hours": {"monday": []}})), "hours.monday"),
        (
            "store.put",
            with_fields(build_store(), json!({"hours": {"mon": [["09:00", "25:00"]]}})),
            "hours.mon[0][1]",
        ),
        (
            "store.put",
            with_fields(build_store(), json!({"hours": {"mon": [["09:00"]]}})),
            "hours.mon[0]",
        ),
        (
            "store.put",
            with_fields(build_store(), json!({"hours": {"mon": [["09:00", "12:00", "13:00"]]}})),
            "hours.mon[0]",
        ),
        ("order.place", build_scheduled_order("2027-02-01T12:00:00+09:00"), "pickup_at"),
        ("order.place", build_scheduled_order("2027-02-01T13:00:00"), "pickup_at"),
        ("order.place", build_scheduled_order("9999-01-01T00:00:00Z"), "pickup_at"),
        ("store.slots", json!({"store_id": "s", "to": "2028-01-01T00:00:00Z"}), "to"),
        ("store.pause", json!({"store_id": "s", "until": "2020-01-01T00:00:00Z"}), "until"),
    ] {
        assert_eq!(engine.call_expect_error(method, params, "invalid_request")["path"], path);
    }
}
