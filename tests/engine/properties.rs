//! Invariants over seeded runs of random commands, timeouts and crashes.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

use crate::harness::*;

const SEED_COUNT: u64 = 24;
const ROUND_COUNT: usize = 60;
const TRACKED_SKUS: [&str; 2] = ["coffee", "bread"];
const INITIAL_STOCK: i64 = 40;

struct Run {
    engine: TestEngine,
    rng: Xoshiro256PlusPlus,
    key_count: u64,
    orders: Vec<Value>,
    /// Every call that succeeded, with its result.
    acknowledged: Vec<(&'static str, Value, Value)>,
    /// The stock count of each SKU, before subtracting orders.
    supplied_stock: BTreeMap<String, i64>,
}

fn as_integer(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

fn as_slice(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

impl Run {
    fn generate_call(&mut self) -> (&'static str, Value) {
        let rng = &mut self.rng;
        let recent_orders = &self.orders[self.orders.len().saturating_sub(5)..];
        let Some(order) = recent_orders.choose(rng).filter(|_| rng.random_ratio(5, 6)) else {
            if rng.random_ratio(1, 6) {
                let sku = TRACKED_SKUS.choose(rng);
                let delta = rng.random_range(-5..10);
                return ("stock.adjust", json!({"store_id": "s", "sku": sku, "delta": delta}));
            }
            let skus = ["coffee", "bread", "bagel", "water"];
            let lines: Vec<_> = (0..rng.random_range(1..4))
                .map(|_| (*skus.choose(rng).unwrap(), rng.random_range(1..4)))
                .collect();
            let fields =
                json!({"discount": rng.random_range(0..3000), "tip": rng.random_range(0..3)});
            return ("order.place", with_fields(build_order(&lines), fields));
        };
        let order_state = self.engine.get_order(order);
        let next_method = match order_state["status"].as_str().unwrap() {
            "PENDING_PAYMENT" => "payment.approve",
            "PENDING_STORE_ACCEPT" => "order.accept",
            "ACCEPTED" => "order.start",
            "IN_PREPARATION" => "order.ready",
            "READY_FOR_PICKUP" => "order.pickup",
            "REFUND_IN_PROGRESS" => "refund.complete",
            _ => "refund.request",
        };
        let all_methods = [
            "payment.begin",
            "payment.approve",
            "payment.decline",
            "order.accept",
            "order.reject",
            "order.no_show",
            "order.cancel",
            "order.fail",
            "refund.request",
            "refund.complete",
            "refund.fail",
        ];
        let method =
            if rng.random_ratio(3, 5) { next_method } else { all_methods.choose(rng).unwrap() };
        // Failed refunds are skipped, because completing one may legitimately exceed the cap.
        let refunds: Vec<_> = as_slice(&order_state["refunds"])
            .iter()
            .filter(|refund| refund["status"] != "failed")
            .collect();
        let refund_id =
            refunds.choose(rng).map_or(&order["order_id"], |refund| &refund["refund_id"]);
        let payment_id = format!("p{}", rng.random_range(0..3));
        let fields = match (method, rng.random_range(0..4)) {
            ("payment.begin", _) => json!({"payment_id": payment_id}),
            ("payment.approve", 0) => {
                json!({"payment_id": payment_id, "amount": rng.random_range(0..9000)})
            }
            ("payment.approve", _) => {
                json!({"payment_id": payment_id, "amount": order_state["total"]})
            }
            ("refund.request", 0) => json!({"payment_id": payment_id}),
            ("refund.request", 1) => json!({"amount": rng.random_range(1..6000)}),
            ("refund.request", _) => {
                json!({"lines": [{"line_id": rng.random_range(1..3), "quantity": 1}]})
            }
            ("refund.complete", _) => json!({"refund_id": refund_id}),
            ("refund.fail", variant) => json!({"refund_id": refund_id, "permanent": variant < 2}),
            _ => json!({}),
        };
        (method, with_fields(order.clone(), fields))
    }

    /// Sends a batch of calls that race with each other and with any due timeouts.
    fn run_round(&mut self) {
        let mut calls: Vec<_> =
            (0..self.rng.random_range(1..6)).map(|_| self.generate_call()).collect();
        calls.sort_by_key(|(method, _)| *method == "refund.fail");
        for (_, params) in &mut calls {
            self.key_count += 1;
            params["idempotency_key"] = json!(self.key_count.to_string());
        }
        self.engine.advance_time_without_running(seconds(
            *[0, 1, 1, 5, 20, 70, 1300].choose(&mut self.rng).unwrap(),
        ));
        for ((method, params), result) in
            calls.clone().into_iter().zip(self.engine.call_concurrently(calls))
        {
            let Ok(result) = result else { continue };
            if method == "order.place" {
                self.orders.push(json!({"order_id": result["order_id"]}));
            } else if method == "stock.adjust" {
                *self.supplied_stock.get_mut(params["sku"].as_str().unwrap()).unwrap() +=
                    as_integer(&params["delta"]);
            }
            self.acknowledged.push((method, params, result));
        }
    }

    /// Returns every order, and the stock counts.
    fn read_state(&self) -> (Vec<Value>, Value) {
        let orders = self
            .engine
            .call_concurrently(self.orders.iter().map(|order| ("order.get", order.clone())));
        (orders.into_iter().map(Result::unwrap).collect(), self.engine.get_stock())
    }

    /// Returns the most units of `line` that were refunded at once before preparation began.
    fn count_released_units(order: &Value, line: &Value, events: &[Value]) -> i64 {
        let early_refunds = events.iter().map(|event| &event["data"]).filter(|data| {
            data["order_id"] == order["order_id"]
                && data["cause"] == "refund.request"
                && (data["status"] == "PENDING_STORE_ACCEPT" || data["status"] == "ACCEPTED")
        });
        let quantities = early_refunds.flat_map(|data| as_slice(&data["refunded_quantities"]));
        let line_quantities = quantities.filter(|quantity| quantity["line_id"] == line["line_id"]);
        line_quantities
            .map(|quantity| as_integer(&quantity["refunded_quantity"]))
            .max()
            .unwrap_or(0)
    }

    /// Checks every invariant, then restarts the engine and checks that no state changed.
    fn check_invariants(&mut self) {
        let events = self.engine.read_events();
        let live_state = self.read_state();
        let (live_orders, live_stock) = &live_state;
        live_orders.iter().for_each(check_order);
        let mut expected_stock = self.supplied_stock.clone();
        for order in live_orders.iter().filter(|order| has_consumed_stock(order)) {
            for line in as_slice(&order["lines"]) {
                let reserved_count =
                    as_integer(&line["quantity"]) - Run::count_released_units(order, line, &events);
                expected_stock
                    .entry(line["sku"].as_str().unwrap().into())
                    .and_modify(|count| *count -= reserved_count);
            }
        }
        assert_eq!(*live_stock, json!(expected_stock), "stock must be conserved");

        for order in live_orders.iter() {
            check_events(order, &events);
        }
        let (snapshot, _) = self.engine.subscribe("feed.subscribe", json!({"store_id": "s"}));
        let open_statuses =
            ["PENDING_STORE_ACCEPT", "ACCEPTED", "IN_PREPARATION", "READY_FOR_PICKUP"];
        let open_orders = Vec::from_iter(
            live_orders
                .iter()
                .filter(|order| open_statuses.iter().any(|status| order["status"] == *status)),
        );
        assert_eq!(as_slice(&snapshot["orders"]).len(), open_orders.len());
        for (snapshot_order, order) in as_slice(&snapshot["orders"]).iter().zip(open_orders) {
            assert_has_fields(order, snapshot_order.clone());
        }
        let alerts = self.engine.call_ok("alert.list", json!({}));

        self.engine.crash_and_restart();
        assert_eq!(self.engine.subscribe("feed.subscribe", json!({"store_id": "s"})).0, snapshot);
        assert_eq!(self.engine.call_ok("alert.list", json!({})), alerts);
        for (method, params, result) in &self.acknowledged {
            assert_eq!(self.engine.call_ok(method, params.clone()), as_replayed(result));
        }
        assert_eq!(
            self.read_state(),
            live_state,
            "the recovered state differs from the live state"
        );
    }
}

fn has_consumed_stock(order: &Value) -> bool {
    let reserving_statuses = ["PENDING_PAYMENT", "PENDING_STORE_ACCEPT", "ACCEPTED"];
    reserving_statuses.contains(&order["status"].as_str().unwrap())
        || as_slice(&order["timeline"]).iter().any(|entry| entry["to"] == "IN_PREPARATION")
}

/// Asserts that the events of `order` are sorted by version, end at its current state, and include
/// each of its refunds.
fn check_events(order: &Value, events: &[Value]) {
    let event_data = events
        .iter()
        .map(|event| &event["data"])
        .filter(|data| data["order_id"] == order["order_id"]);
    assert_has_fields(
        event_data.clone().next_back().unwrap(),
        json!({"status": order["status"], "version": order["version"]}),
    );
    assert!(event_data.clone().map(|data| as_integer(&data["version"])).is_sorted());
    for refund in as_slice(&order["refunds"]) {
        let first_event =
            event_data.clone().find(|data| data["refund_id"] == refund["refund_id"]).unwrap();
        assert_has_fields(
            first_event,
            json!({"amount": refund["amount"], "payment_id": refund["payment_id"], "attempt": 1}),
        );
    }
}

fn check_order(order: &Value) {
    let timeline = as_slice(&order["timeline"]);
    assert_eq!(order["version"], timeline.len());
    assert!(timeline.windows(2).all(|pair| pair[0]["to"] == pair[1]["from"]), "{order}");
    let discount_sum: i64 =
        as_slice(&order["lines"]).iter().map(|line| as_integer(&line["discount"])).sum();
    assert_eq!(order["discount"], discount_sum);
    for payment in as_slice(&order["payments"]) {
        let refunds = as_slice(&order["refunds"])
            .iter()
            .filter(|refund| refund["payment_id"] == payment["payment_id"]);
        let sum_refunds = |includes_failed| -> i64 {
            let included_refunds =
                refunds.clone().filter(|refund| includes_failed || refund["status"] != "failed");
            included_refunds.map(|refund| as_integer(&refund["amount"])).sum()
        };
        let paid_amount = as_integer(&payment["amount"]);
        assert!(sum_refunds(false) <= paid_amount, "refunds exceed a payment: {order}");
        let requires_refund = payment["accepted"] == false
            || timeline.iter().any(|entry| {
                ["order.reject", "order.cancel", "order.fail"]
                    .contains(&entry["cause"].as_str().unwrap())
            });
        assert!(
            !requires_refund || sum_refunds(true) >= paid_amount,
            "a payment was not fully refunded: {order}"
        );
    }
}

#[test]
fn recovery_matches_live_state_refunds_are_capped_and_stock_is_conserved() {
    let mut statuses = std::collections::BTreeSet::new();
    for seed in 0..SEED_COUNT {
        println!("seed {seed}");
        let engine = TestEngine::with_seed(seed);
        engine.configure_store(json!({"tax": {"rate_bp": 825, "included": seed % 2 == 0}}));
        for sku in TRACKED_SKUS {
            engine.set_stock(sku, INITIAL_STOCK);
        }
        let mut run = Run {
            engine,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            key_count: 0,
            orders: Vec::new(),
            acknowledged: Vec::new(),
            supplied_stock: TRACKED_SKUS.map(|sku| (sku.into(), INITIAL_STOCK)).into(),
        };
        for round in 1..=ROUND_COUNT {
            run.run_round();
            if round % 7 == 0 {
                run.engine.checkpoint_and_evict();
            } else if round % 20 == 0 {
                run.check_invariants();
            }
        }
        statuses.extend(run.read_state().0.iter().map(|order| order["status"].to_string()));
    }
    assert_eq!(statuses.len(), 12, "the runs must reach every status: {statuses:?}");
}
