//! Authorization: every role against every command, and which orders and carts each can access.

use docket::{api::COMMANDS, domain::Role};

use crate::harness::*;

const ROLES: [(Role, char); 9] = [
    (Role::Admin, 'A'),
    (Role::Backend, 'B'),
    (Role::Payments, 'P'),
    (Role::Terminal, 'T'),
    (Role::Kiosk, 'K'),
    (Role::Display, 'D'),
    (Role::Viewer, 'V'),
    (Role::Customer, 'C'),
    (Role::Guest, 'G'),
];

/// Each row has role letters from `ROLES`, then the commands that those roles may send.
/// A command that is missing here fails the test.
const PERMISSIONS: &str = "
    A        order.fail menu.put store.put token.create token.list token.rotate token.revoke
    A        restore.release alert.clear sink.retry sink.discard
    AV       alert.list sink.list stats.get
    ABPTKDVCG caller.get
    ATDV     feed.subscribe
    AT       order.accept order.reject order.start order.ready order.pickup order.no_show
    AT       store.pause store.resume stock.set stock.adjust item.suspend item.resume
    ATV      stock.get ledger.list
    APTK     payment.begin payment.approve payment.decline
    APT      refund.complete refund.fail refund.record
    ABT      refund.request
    ABTKCG   order.place order.cancel
    ABPTKVCG order.get order.subscribe order.list
    AB       cart.merge
    ABCG     cart.add cart.set cart.move cart.clear cart.checkout
    ABVCG    cart.get store.list menu.get
    ABTKVCG  store.get store.menu store.slots";

fn act_with_role(engine: &mut TestEngine, role: Role) {
    engine.act_as(role, if role == Role::Guest { GUEST_CART } else { "u" });
}

#[test]
fn every_command_allows_only_its_listed_roles() {
    let mut engine = TestEngine::with_store();
    engine.set_stock("latte", 99);
    for command in COMMANDS.iter() {
        let row =
            PERMISSIONS.lines().find(|row| row.split_whitespace().any(|name| name == command.name));
        let allowed_letters = row.expect(command.name).split_whitespace().next().unwrap();
        for (role, letter) in ROLES {
            act_with_role(&mut engine, role);
            let example = serde_json::from_str(&command.example.replace("gangnam", "s")).unwrap();
            let code = engine.call(command.name, example).err().map(|error| error["code"].clone());
            assert_eq!(
                code != Some(json!("forbidden")),
                allowed_letters.contains(letter),
                "{role:?} {}",
                command.name
            );
            assert_ne!(code, Some(json!("invalid_request")), "{}", command.example);
        }
    }
}

#[test]
fn store_token_cannot_access_other_store() {
    let mut engine = TestEngine::with_store();
    engine.create_store("gangnam");
    let order = engine.place_order(build_coffee_order(json!({"store_id": "gangnam"})));
    for role in [Role::Terminal, Role::Kiosk, Role::Display] {
        act_with_role(&mut engine, role);
        for command in COMMANDS
            .iter()
            .filter(|command| command.roles.contains(&role) && command.name != "caller.get")
        {
            let example: Value = serde_json::from_str(command.example).unwrap();
            match example.get("order_id") {
                Some(_) => engine.call_expect_error(
                    command.name,
                    with_fields(example, order.clone()),
                    "not_found",
                ),
                None => engine.call_expect_error(command.name, example, "forbidden"),
            };
        }
    }
    engine.crash_and_restart();
    assert_has_fields(
        &engine.get_order(&order),
        json!({"version": 1, "payments": [], "refusals": []}),
    );
}

#[test]
fn order_or_cart_of_another_caller_is_not_found() {
    let mut engine = TestEngine::with_store();
    let other_guest = GUEST_CART.replace("001", "002");
    let owners = [
        (Role::Customer, "u"),
        (Role::Customer, "v"),
        (Role::Guest, GUEST_CART),
        (Role::Guest, &other_guest),
        (Role::Kiosk, "u"),
        (Role::Kiosk, "v"),
    ];
    let orders = owners.map(|(role, name)| {
        engine.act_as(role, name);
        engine.place_coffee_order()
    });
    engine.crash_and_restart();
    for (owner_index, (role, name)) in owners.into_iter().enumerate() {
        engine.act_as(role, name);
        for (_, order) in orders.iter().enumerate().filter(|(index, _)| *index != owner_index) {
            engine.call_expect_error("order.get", order.clone(), "not_found");
            engine.call_expect_error("order.subscribe", order.clone(), "not_found");
            engine.call_expect_error("order.cancel", order.clone(), "not_found");
        }
        assert_has_fields(
            &engine.call_ok("order.cancel", orders[owner_index].clone()),
            json!({"status": "CANCELED"}),
        );
    }
    for (role, own_cart, foreign_cart) in
        [(Role::Customer, MEMBER_CART, GUEST_CART), (Role::Guest, GUEST_CART, MEMBER_CART)]
    {
        act_with_role(&mut engine, role);
        assert_eq!(engine.add_to_cart("me", "coffee", 1), engine.get_cart(own_cart));
        for id in [foreign_cart, "user:v", "group:u", &other_guest] {
            engine.call_expect_error("cart.get", build_cart_params(id), "not_found");
            engine.call_expect_error("cart.checkout", build_cart_params(id), "not_found");
        }
    }
}

#[test]
fn customer_can_read_backend_placed_and_claimed_orders() {
    let mut engine = TestEngine::with_store();
    act_with_role(&mut engine, Role::Backend);
    engine.add_to_cart(GUEST_CART, "coffee", 1);
    let guest_order = engine.check_out(GUEST_CART);
    let member_order = engine.place_order(build_coffee_order(json!({"customer_id": "u"})));
    act_with_role(&mut engine, Role::Customer);
    engine.get_order(&member_order);
    engine.call_expect_error("order.get", guest_order.clone(), "not_found");
    act_with_role(&mut engine, Role::Backend);
    engine.call_ok("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}));
    act_with_role(&mut engine, Role::Customer);
    engine.get_order(&guest_order);
}

#[test]
fn shoppers_cannot_set_staff_fields_or_read_stock_counts_and_pause_reasons() {
    let mut engine = TestEngine::with_store();
    engine.set_stock("bread", 1);
    engine.create_store("t");
    engine.call_ok("store.pause", json!({"store_id": "t", "reason": "Inspection"}));
    for role in [Role::Customer, Role::Guest] {
        act_with_role(&mut engine, role);
        engine.add_to_cart("me", "coffee", 1);
        for fields in [
            json!({"discount": 1}),
            json!({"fees": [{"name": "Bag", "amount": 1}]}),
            json!({"customer_id": "v"}),
        ] {
            engine.call_expect_error(
                "order.place",
                build_coffee_order(fields.clone()),
                "forbidden",
            );
            engine.call_expect_error(
                "cart.checkout",
                with_fields(build_cart_params("me"), fields),
                "forbidden",
            );
        }
        let error =
            engine.call_expect_error("order.place", build_order(&[("bread", 2)]), "out_of_stock");
        assert!(!error.to_string().contains('1'), "{error}");
        assert_has_fields(
            &engine.call_ok("store.get", json!({"store_id": "t"}))["state"],
            json!({"paused": true, "pause_reason": null}),
        );
    }
    act_with_role(&mut engine, Role::Kiosk);
    engine.place_order(build_coffee_order(json!({"discount": 1})));
}

#[test]
fn shopper_is_limited_to_five_unpaid_orders() {
    for role in [Role::Customer, Role::Guest] {
        let mut engine = TestEngine::with_store();
        act_with_role(&mut engine, role);
        let results = engine
            .call_concurrently((0..7).map(|_| ("order.place", build_order(&[("coffee", 1)]))));
        assert_eq!(results.iter().flatten().count(), 5);
        engine.crash_and_restart();
        act_with_role(&mut engine, role);
        engine.add_to_cart("me", "coffee", 1);
        engine.call_expect_error("cart.checkout", build_cart_params("me"), "rate_limited");
        engine
            .call_ok("order.cancel", json!({"order_id": results[0].as_ref().unwrap()["order_id"]}));
        engine.call_ok("cart.checkout", build_cart_params("me"));
        engine.call_expect_error("order.place", build_order(&[("coffee", 1)]), "rate_limited");
        engine.advance_time(seconds(60));
        engine.place_coffee_order();
    }
}

#[test]
fn terminal_completes_refunds_only_for_its_own_payments() {
    let mut engine = TestEngine::with_store();
    let [online_order, counter_order] = [(); 2].map(|()| engine.place_coffee_order());
    engine.run_commands(&online_order, "payment.approve order.reject");
    act_with_role(&mut engine, Role::Terminal);
    engine.call_expect_error(
        "refund.complete",
        engine.build_params(&online_order, "refund.complete"),
        "forbidden",
    );
    engine.run_commands(&counter_order, "payment.approve order.reject refund.complete");
}
