//! The scenario that generates the current version's fixture.

use std::{fs, path::Path, time::Duration};

use docket::{
    backup::update_backup,
    domain::{
        DAY, LocalDate, Role,
        store::{NumberFloor, StoreEvent},
    },
    storage::{ParkedEvent, RecordPayload, SinkAction, SinkCommand, codec::RECORD_VERSION},
};
use indicatif::ProgressBar;

use super::{
    FixtureParts, assert_same_results, description::assert_every_variant, get_fixture_directory,
    is_updating, open_fixture, read_calls,
};
use crate::harness::*;

struct Scenario {
    engine: TestEngine,
    /// The calls to repeat whenever the fixture is opened.
    calls: Vec<Value>,
}

impl Scenario {
    /// Calls `method` with a new idempotency key, and adds the call to `calls`.
    fn call_with_key(&mut self, method: &str, params: Value) -> Value {
        let key = format!("key-{}", self.calls.len());
        let params = with_fields(params, json!({"idempotency_key": key}));
        self.add_call(method, params.clone());
        self.engine.call_ok(method, params)
    }

    fn add_call(&mut self, method: &str, params: Value) {
        self.calls.push(json!({"method": method, "params": params}));
    }

    /// Places an order with `fields`, and sends it each of the space-separated `methods`.
    fn place_order(&mut self, fields: Value, methods: &str) -> Value {
        let result =
            self.call_with_key("order.place", with_fields(build_order(&[("coffee", 2)]), fields));
        let order = json!({"order_id": result["order_id"]});
        for method in methods.split_whitespace() {
            self.call_with_key(method, self.engine.build_params(&order, method));
        }
        self.add_call("order.get", order.clone());
        order
    }

    fn expire_cart(&mut self) {
        self.engine.settings.guest_cart_ttl = Duration::from_hours(1);
        self.engine.crash_and_restart();
        self.engine.add_to_cart(GUEST_CART, "bread", 1);
        for duration in [Duration::from_hours(1), DAY] {
            self.engine.advance_time(duration);
            self.engine.get_cart(GUEST_CART);
        }
    }

    fn configure_stores(&mut self) {
        self.call_with_key("menu.put", build_menu());
        let delivery = json!({"minimum_order": 1, "fees": [{"name": "Delivery", "amount": 300}]});
        let settings = json!({
            "tax": {"rate_bp": 887.5, "included": false, "rounding": "down", "scope": "line"},
            "fulfillments": {"pickup": {"auto_complete": true}, "delivery": delivery},
            "customer_channels": ["app"],
            "business_day_starts": "23:00",
            "breaker": {"threshold": 1, "pause": "1s"},
        });
        self.call_with_key("store.put", with_fields(build_store(), settings));
        self.call_with_key(
            "store.put",
            with_fields(build_store(), json!({"store_id": "t", "require_terminal": true})),
        );
        for (method, params) in [
            ("stock.set", json!({"sku": "coffee", "count": 90})),
            ("stock.adjust", json!({"sku": "coffee", "delta": 9})),
            ("item.suspend", json!({"option_id": "jam"})),
            ("item.resume", json!({"sku": "bread"})),
            ("store.pause", json!({"reason": "Cleaning"})),
            ("store.resume", json!({})),
        ] {
            self.call_with_key(method, with_fields(params, json!({"store_id": "s"})));
        }
        self.call_with_key(
            "token.create",
            json!({"name": "till", "role": "terminal", "store_id": "s"}),
        );
        self.add_call("stock.get", json!({"store_id": "s"}));
        self.add_call("token.list", json!({}));
    }

    fn check_out_and_merge(&mut self) {
        let latte = json!({"store_id": "s", "sku": "latte", "quantity": 1, "options": ["large"]});
        self.call_with_key("cart.add", with_fields(latte, build_cart_params(GUEST_CART)));
        let checkout = self.call_with_key(
            "cart.checkout",
            with_fields(build_cart_params(GUEST_CART), json!({"discount": 100})),
        );
        self.engine.add_to_cart(GUEST_CART, "bread", 1);
        self.call_with_key("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}));
        let order = json!({"order_id": checkout["orders"][0]["order_id"]});
        self.call_with_key("payment.decline", order.clone());
        self.call_with_key("payment.decline", order.clone());
        self.add_call("order.get", order);
    }

    fn refund_orders(&mut self) {
        let order = self.place_order(json!({}), "payment.begin payment.approve payment.approve");
        let line_refund_params =
            with_fields(order.clone(), json!({"lines": [{"line_id": 1, "quantity": 1}]}));
        let refund = self.call_with_key("refund.request", line_refund_params);
        let report =
            json!({"payment_id": "p1", "amount": refund["amount"], "external_refund_id": "re-1"});
        self.call_with_key("refund.record", with_fields(order.clone(), report.clone()));
        self.call_with_key("refund.record", with_fields(order.clone(), report));
        let completion = json!({"refund_id": refund["refund_id"], "external_refund_id": "re-1"});
        self.call_with_key("refund.complete", with_fields(order.clone(), completion));
        self.engine.call_expect_error("order.pickup", order, "invalid_transition");
        self.place_order(json!({}), "payment.approve order.reject refund.fail refund.request");
        let free_order = json!({"lines": [{"sku": "water", "quantity": 1}]});
        self.place_order(free_order, "order.fail refund.request");
    }

    fn fire_timers(&mut self) {
        self.place_order(json!({"fulfillment": "delivery"}), COMMANDS_TO_READY);
        let pickup_at = self.engine.clock.now.get() + seconds(660);
        self.place_order(json!({"pickup_at": pickup_at}), "payment.approve order.accept");
        for _ in 0..50 {
            self.engine.advance_time(seconds(30));
        }
        self.engine.clock.now.update(|now| now - seconds(3600));
        self.engine.advance_time(Duration::ZERO);
        self.call_with_key("alert.clear", json!({"kind": "clock_jump", "subject": "server"}));
        self.engine.act_as(Role::Terminal, "till");
        self.engine.place_coffee_order();
        self.engine.act_as_admin();
    }

    /// Appends the records that need a restore or a sink, which this engine does not have.
    fn append_offline_records(&mut self) {
        self.engine.checkpoint_and_evict();
        let storage = self.engine.cut_power();
        let now = self.engine.clock.now.get();
        let day = LocalDate(jiff::civil::date(2027, 3, 1));
        let event = StoreEvent::PickupNumbersSkipped { day, last_number: 10_000 };
        let floor = StoreEvent::NumberFloorRaised(NumberFloor { through: day, last_number: 1000 });
        let parked_event =
            ParkedEvent { sequence: 1000, event_type: "menu.changed".into(), subject: "m".into() };
        let action = SinkAction::Discard { sequence: parked_event.sequence };
        let discard =
            SinkCommand { name: "hook".into(), action, event_count: 1, events: vec![parked_event] };
        let payloads = [
            RecordPayload::Store { store_id: "s".into(), event, previous_feed_lsn: None },
            RecordPayload::Store { store_id: "s".into(), event: floor, previous_feed_lsn: None },
            RecordPayload::Sink(Box::new(discard)),
        ];
        for payload in payloads {
            storage.append_system_record(now, payload, Vec::new());
        }
        self.engine = TestEngine::start(storage, now, DEFAULT_SETTINGS).unwrap();
    }

    /// Writes a backup to `directory`, and `calls.json` with each call's result on that backup.
    fn save_fixture(mut self, directory: &Path) {
        self.engine.checkpoint_and_evict();
        self.engine.stop().unwrap();
        update_backup(
            &self.engine.open_offline_reader().directory,
            directory,
            &ProgressBar::hidden(),
        )
        .unwrap();
        let copy = open_fixture(directory, FixtureParts::LogAndArchive);
        for call in &mut self.calls {
            call["result"] = copy.call_ok(call["method"].as_str().unwrap(), call["params"].clone());
        }
        let lines = Vec::from_iter(self.calls.iter().map(Value::to_string)).join(",\n");
        fs::write(directory.join("calls.json"), format!("[\n{lines}\n]\n")).unwrap();
    }
}

#[test]
fn scenario_generates_fixture_with_every_record_variant() {
    let mut scenario = Scenario { engine: TestEngine::with_store(), calls: Vec::new() };
    scenario.expire_cart();
    scenario.configure_stores();
    scenario.engine.settings = DEFAULT_SETTINGS;
    scenario.engine.crash_and_restart();
    scenario.check_out_and_merge();
    scenario.refund_orders();
    scenario.fire_timers();
    scenario.append_offline_records();
    assert_every_variant(&scenario.engine.read_log_records());

    let temp_directory = create_temp_directory();
    let mut directory = temp_directory.path().to_owned();
    if is_updating(RECORD_VERSION) {
        directory = get_fixture_directory(RECORD_VERSION);
        let _ = fs::remove_dir_all(&directory);
    }
    scenario.save_fixture(&directory);
    assert_same_results(&open_fixture(&directory, FixtureParts::Log), &read_calls(&directory));
}
