//! `cart.merge` moves a guest cart into a member cart atomically and exactly once.

use std::collections::BTreeMap;

use docket::domain::cart::MergeStrategy;
use docket_wal::sim::{Fault, SimDisk};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

use crate::harness::*;

fn build_merge_call() -> (&'static str, Value) {
    ("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}))
}

#[test]
fn concurrent_identical_merges_apply_once() {
    let engine = TestEngine::with_store();
    engine.add_to_cart(MEMBER_CART, "coffee", 1);
    engine.add_to_cart(GUEST_CART, "coffee", 2);
    engine.set_stock("coffee", 1);
    let record_count = engine.read_log_records().len();
    for result in engine.call_concurrently([(); 5].map(|()| build_merge_call())) {
        assert_has_fields(&result.unwrap()["lines"][0], json!({"quantity": 3, "stock": "low"}));
    }
    assert_eq!(engine.get_cart(GUEST_CART)["lines"], json!([]));
    assert_eq!(engine.read_log_records().len(), record_count + 1);
    engine.call_expect_error("cart.checkout", build_cart_params(MEMBER_CART), "out_of_stock");
}

#[test]
fn merge_strategy_affects_only_lines_in_both_carts() {
    for (strategy, lines, adjustment_kinds) in [
        (MergeStrategy::Sum, "coffee×99 bread×3 water×1 bagel×1", json!(["capped"])),
        (
            MergeStrategy::GuestWins,
            "coffee×50 bread×2 water×1 bagel×1",
            json!(["guest_won", "guest_won"]),
        ),
        (
            MergeStrategy::MemberWins,
            "coffee×60 bread×1 water×1 bagel×1",
            json!(["member_won", "member_won"]),
        ),
    ] {
        let mut engine = TestEngine::with_store();
        engine.settings.merge_strategy = strategy;
        engine.crash_and_restart();
        for (cart_id, lines) in [
            (MEMBER_CART, [("coffee", 60), ("bread", 1), ("water", 1)]),
            (GUEST_CART, [("coffee", 50), ("bread", 2), ("bagel", 1)]),
        ] {
            for (sku, quantity) in lines {
                engine.add_to_cart(cart_id, sku, quantity);
            }
        }
        let keyed_params = with_fields(build_merge_call().1, json!({"idempotency_key": "k"}));
        let merged_cart = engine.call_ok("cart.merge", keyed_params.clone());
        assert_eq!(format_lines(&merged_cart["lines"]), lines);
        assert_eq!(collect_field(&merged_cart["adjustments"], "kind"), adjustment_kinds);
        // Replay does not consult the setting.
        engine.settings = DEFAULT_SETTINGS;
        engine.crash_and_restart();
        assert_eq!(engine.get_cart(MEMBER_CART), merged_cart);
        assert_eq!(engine.call_ok("cart.merge", keyed_params), as_replayed(&merged_cart));
    }
}

#[test]
fn overflow_lines_move_to_saved_list_or_stay_in_guest_cart() {
    let engine = TestEngine::with_store();
    for note in 0..1198 {
        engine.add_to_cart_with(MEMBER_CART, "water", 1, json!({"note": note.to_string()}));
        if note < 999 {
            engine.call_ok(
                "cart.move",
                json!({"cart_id": MEMBER_CART, "line_id": note + 1, "to": "saved"}),
            );
        }
    }
    for sku in ["coffee", "bread", "bagel"] {
        engine.add_to_cart(GUEST_CART, sku, 1);
    }
    let merged_cart = engine.call_ok("cart.merge", build_merge_call().1);
    assert_eq!(merged_cart["lines"][199]["sku"], json!("coffee"));
    assert_eq!(merged_cart["saved"][999]["sku"], json!("bread"));
    assert_eq!(
        collect_field(&merged_cart["adjustments"], "kind"),
        json!(["moved_to_saved", "left_behind"])
    );
    assert_eq!(format_lines(&engine.get_cart(GUEST_CART)["lines"]), "bagel×1");
}

#[test]
fn merge_requires_guest_source_and_user_target() {
    let engine = TestEngine::with_store();
    for (target, source) in [
        (MEMBER_CART, "user:v"),
        (MEMBER_CART, MEMBER_CART),
        (GUEST_CART, GUEST_CART),
        ("group:g", GUEST_CART),
        (GUEST_CART, MEMBER_CART),
    ] {
        engine.call_expect_error(
            "cart.merge",
            json!({"cart_id": target, "from": source}),
            "invalid_request",
        );
    }
}

#[test]
fn calls_pipelined_around_merge_keep_their_order_in_both_carts() {
    let engine = TestEngine::with_store();
    let build_add_call = |cart_id, sku| {
        ("cart.add", json!({"cart_id": cart_id, "store_id": "s", "sku": sku, "quantity": 1}))
    };
    let results = engine.call_concurrently([
        build_add_call(GUEST_CART, "coffee"),
        build_merge_call(),
        build_add_call(GUEST_CART, "bread"),
        ("cart.get", build_cart_params(MEMBER_CART)),
    ]);
    let lines = results.into_iter().map(|result| format_lines(&result.unwrap()["lines"]));
    assert_eq!(lines.collect::<Vec<_>>(), ["coffee×1", "coffee×1", "bread×1", "coffee×1"]);
}

/// Returns the total quantity in `cart_ids` of each combination of list, SKU and note.
fn count_units(engine: &TestEngine, cart_ids: &[String]) -> BTreeMap<String, u64> {
    let mut unit_counts = BTreeMap::new();
    for cart in cart_ids.iter().map(|cart_id| engine.get_cart(cart_id)) {
        for list in ["lines", "saved", "wishlist"] {
            for line in cart[list].as_array().unwrap() {
                *unit_counts
                    .entry(format!("{list} {} {}", line["sku"], line["note"]))
                    .or_default() += line["quantity"].as_u64().unwrap();
            }
        }
    }
    unit_counts
}

#[test]
fn concurrent_merges_conserve_lines_at_every_crash_point() {
    for seed in 0..12 {
        let engine = TestEngine::with_store();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let guest_cart_ids =
            (0..3).map(|index| format!("guest:00000000-0000-4000-8000-00000000000{index}"));
        let cart_ids: Vec<_> = guest_cart_ids.chain(["user:a".into(), "user:b".into()]).collect();
        for _ in 0..25 {
            let cart_id = cart_ids.choose(&mut rng).unwrap();
            let sku = ["coffee", "bread"].choose(&mut rng).unwrap();
            let cart = engine.add_to_cart_with(
                cart_id,
                sku,
                rng.random_range(1..4),
                json!({"note": "x".repeat(rng.random_range(0..3) * 400)}),
            );
            let target_list = ["cart", "cart", "saved", "wishlist"].choose(&mut rng);
            engine.call_ok(
                "cart.move",
                json!({
                    "cart_id": cart_id,
                    "line_id": cart["lines"][0]["line_id"],
                    "to": target_list,
                }),
            );
        }
        let counts_before = count_units(&engine, &cart_ids);
        // Every guest is claimed by both members.
        let merges: Vec<_> = (0..6)
            .map(|index| {
                json!({
                    "cart_id": cart_ids[3 + (index + seed as usize) % 2],
                    "from": cart_ids[index % 3],
                })
            })
            .collect();
        let run = |disk: &SimDisk, _| {
            let Ok(engine) = TestEngine::recover_from_log(disk.clone(), get_start_time()) else {
                return 0;
            };
            let pairs = merges.chunks(2).map(|pair| {
                pair.iter()
                    .map(|params| engine.send_request("cart.merge", params.clone()))
                    .collect::<Vec<_>>()
            });
            pairs.flatten().map_while(|pending| engine.try_wait_for_response(pending)).count()
        };
        let check = |disk, operation, acknowledged_count| {
            let engine = TestEngine::recover_from_log(disk, get_start_time()).unwrap();
            let context = format!("seed {seed}, crash at {operation}");
            assert_eq!(count_units(&engine, &cart_ids), counts_before, "{context}");
            assert!(
                count_units(&engine, &cart_ids[..usize::min(acknowledged_count, 3)]).is_empty(),
                "{context}"
            );
            engine.call_concurrently(merges.iter().map(|params| ("cart.merge", params.clone())));
            assert_eq!(count_units(&engine, &cart_ids[3..]), counts_before, "{context}");
        };
        assert!(inject_fault_at_each_operation(&engine.disk, Fault::Crash, run, check) > 4);
    }
}
