//! The forensic commands reconstruct the state that the engine reported at the time.

use docket::{
    domain::Role,
    forensics::{Warnings, state::reconstruct_state, timeline::build_timeline},
    storage::offline::{DataDirectoryReader, LsnOrTime},
};
use docket_wal::Lsn;

use crate::harness::*;

/// Returns the reconstructed order or cart `id` at `position`, without its `priced_at` field.
fn reconstruct_json(
    reader: &mut DataDirectoryReader,
    id: &Value,
    position: LsnOrTime,
) -> Result<Value, String> {
    let mut warnings = Warnings::default();
    let state = reconstruct_state(
        reader,
        &id.as_str().unwrap().parse().unwrap(),
        Some(position),
        &mut warnings,
    );
    assert_eq!(warnings.0, [""; 0]);
    let text = state.map_err(|error| error.to_string())?.to_json().unwrap();
    let mut state: Value = serde_json::from_str(&text).unwrap();
    state.as_object_mut().unwrap().remove("priced_at");
    Ok(state)
}

/// Returns the timeline of the order or cart `id`, as JSON and as text.
fn render_timeline(engine: &TestEngine, id: &Value) -> (Value, String) {
    let timeline = build_timeline(
        &mut engine.open_offline_reader(),
        id.as_str().unwrap().parse().unwrap(),
        &mut Warnings::default(),
    )
    .unwrap();
    (serde_json::from_str(&timeline.to_json().unwrap()).unwrap(), timeline.to_text())
}

fn get_last_lsn(engine: &TestEngine) -> Lsn {
    Lsn(engine.call_ok("stats.get", json!({}))["last_record"].as_u64().unwrap())
}

/// Fills several segments, and waits until retention has deleted every earlier record.
fn trim_log(engine: &mut TestEngine) {
    let last_lsn = get_last_lsn(engine);
    engine.settings.retention.log = Some(seconds(0));
    engine.crash_and_restart();
    for count in 0..600 {
        engine.set_stock("water", count);
    }
    engine.checkpoint_and_evict();
    engine.advance_time(seconds(1));
    engine.wait_until(|| engine.open_offline_reader().last_deleted_lsn >= last_lsn);
    engine.settings.retention.log = None;
    engine.crash_and_restart();
}

#[test]
fn reconstructed_state_equals_live_read_at_every_lsn_and_time() {
    let engine = TestEngine::with_store();
    let order = engine.place_order(build_order(&[("coffee", 2)]));
    let mut observations = Vec::new();
    let steps: [&dyn Fn(); 14] = [
        &|| drop(engine.add_to_cart(GUEST_CART, "bread", 60)),
        &|| drop(engine.call_expect_error("order.accept", order.clone(), "invalid_transition")),
        &|| drop(engine.add_to_cart(MEMBER_CART, "bread", 60)),
        &|| engine.run_commands(&order, "payment.approve"),
        &|| engine.configure_store(json!({"price_overrides": {"bread": 100}})),
        &|| drop(engine.call_ok("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}))),
        &|| engine.set_stock("bread", 100),
        &|| engine.checkpoint_and_evict(),
        &|| drop(engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART))),
        &|| engine.advance_time(seconds(200)),
        &|| engine.run_commands(&order, "refund.complete"),
        &|| engine.checkpoint_and_evict(),
        &|| drop(engine.add_to_cart(GUEST_CART, "coffee", 1)),
        &|| engine.advance_time(seconds(8 * 86_400)),
    ];
    for step in steps {
        engine.advance_time(seconds(1));
        step();
        let reads = [
            (order["order_id"].clone(), engine.get_order(&order)),
            (json!(GUEST_CART), engine.get_cart(GUEST_CART)),
            (json!(MEMBER_CART), engine.get_cart(MEMBER_CART)),
        ];
        observations.push((
            [LsnOrTime::Lsn(get_last_lsn(&engine)), LsnOrTime::Time(engine.clock.now.get())],
            reads,
        ));
    }
    let mut reader = engine.open_offline_reader();
    for (positions, reads) in &observations {
        for position in positions {
            for (id, expected) in reads {
                assert_eq!(
                    reconstruct_json(&mut reader, id, *position).as_ref(),
                    Ok(expected),
                    "{id} at {position}"
                );
            }
        }
    }
    let get_error = |reader: &mut _, lsn| {
        reconstruct_json(reader, &order["order_id"], LsnOrTime::Lsn(Lsn(lsn))).unwrap_err()
    };
    assert!(get_error(&mut reader, 2).contains("had not been placed"));
    assert!(get_error(&mut reader, 9999).contains("the log ends at record"));
}

#[test]
fn timeline_shows_delay_of_command_after_timeout() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    engine.advance_time(seconds(180));
    engine.advance_time(std::time::Duration::from_millis(40));
    engine.act_as(Role::Terminal, "till-1");
    engine.call_expect_error(
        "order.accept",
        with_fields(order.clone(), json!({"reason": "a\n\u{1b}[2Jb"})),
        "invalid_transition",
    );
    engine.act_as_admin();
    let (timeline, text) = render_timeline(&engine, &order["order_id"]);
    assert_eq!(
        collect_field(&timeline["steps"], "command"),
        json!(["order.place", "payment.approve", "timeout", "order.accept"])
    );
    assert_has_fields(
        &timeline["steps"][3],
        json!({
            "after_ms": 40,
            "actor": "till-1",
            "role": "terminal",
            "refused": "invalid_transition",
        }),
    );
    assert_has_fields(&timeline["steps"][2], json!({"amount": 4500, "currency": "KRW"}));
    assert_eq!(timeline["order"], engine.get_order(&order));
    for expected_text in [
        "12:03:00.040",
        "Asia/Seoul",
        "REFUND_IN_PROGRESS for 40 ms, since the timeout",
        "KRW 4,500",
        "아메리카노",
        r"a\n\u{1b}[2Jb",
    ] {
        assert!(text.contains(expected_text), "{expected_text}: {text}");
    }
}

#[test]
fn merge_in_either_cart_timeline_shows_both_previous_carts() {
    let engine = TestEngine::with_store();
    engine.add_to_cart(MEMBER_CART, "bread", 1);
    engine.add_to_cart("user:u2", "water", 9);
    engine.add_to_cart(GUEST_CART, "bread", 2);
    engine.add_to_cart(GUEST_CART, "coffee", 1);
    engine.call_ok("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}));
    for (id, step_count) in [(MEMBER_CART, 2), (GUEST_CART, 3)] {
        let (timeline, text) = render_timeline(&engine, &json!(id));
        let before = &timeline["steps"][step_count - 1]["before"];
        assert_eq!(collect_field(before, "cart_id"), json!([GUEST_CART, MEMBER_CART]));
        assert_eq!(
            [format_lines(&before[0]["lines"]), format_lines(&before[1]["lines"])],
            ["bread×2 coffee×1", "bread×1"]
        );
        assert!(text.contains("user:u contained 1 × bread") && !text.contains("water"), "{text}");
    }
}

#[test]
fn deleted_log_records_fall_back_to_archive_or_fail() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let placement_lsn = LsnOrTime::Lsn(get_last_lsn(&engine));
    engine.add_to_cart(MEMBER_CART, "bread", 1);
    engine.advance_time(seconds(1));
    engine.run_commands(&order, COMMANDS_TO_PICKUP);
    trim_log(&mut engine);
    let closed_order = engine.get_order(&order);
    let cart_after_trim = engine.get_cart(MEMBER_CART);
    let trim_lsn = LsnOrTime::Lsn(get_last_lsn(&engine));
    engine.run_commands(&order, "refund.request");
    engine.add_to_cart(MEMBER_CART, "bread", 1);

    let id = &order["order_id"];
    let mut reader = engine.open_offline_reader();
    assert_eq!(reconstruct_json(&mut reader, id, trim_lsn), Ok(closed_order));
    assert_eq!(reconstruct_json(&mut reader, &json!(MEMBER_CART), trim_lsn), Ok(cart_after_trim));
    for id in [id, &json!(MEMBER_CART)] {
        assert!(
            reconstruct_json(&mut reader, id, placement_lsn)
                .unwrap_err()
                .contains("the log begins at record")
        );
    }
    let (timeline, _) = render_timeline(&engine, id);
    assert_eq!(
        Vec::from_iter(
            timeline["steps"].as_array().unwrap().iter().map(|step| step["lsn"].is_null())
        ),
        [true, true, true, true, true, true, false]
    );
    assert!(timeline["caveat"].as_str().unwrap().contains("from the archive"));

    // After another checkpoint, the archive no longer has the earlier states either.
    engine.checkpoint_and_evict();
    for id in [id, &json!(MEMBER_CART)] {
        assert!(
            reconstruct_json(&mut engine.open_offline_reader(), id, trim_lsn)
                .unwrap_err()
                .contains("the log begins at record")
        );
    }
    assert!(
        render_timeline(&engine, &json!(MEMBER_CART)).0["caveat"]
            .as_str()
            .unwrap()
            .contains("lacks this cart's first records")
    );
}

#[test]
fn timeline_finds_order_after_clock_is_set_back() {
    let engine = TestEngine::with_store();
    engine.clock.now.update(|now| now + seconds(3600));
    engine.place_coffee_order();
    engine.clock.now.update(|now| now - seconds(3600));
    let order = engine.place_coffee_order();
    for count in 0..600 {
        engine.set_stock("water", count);
    }
    assert_eq!(render_timeline(&engine, &order["order_id"]).0["order"], engine.get_order(&order));
}
