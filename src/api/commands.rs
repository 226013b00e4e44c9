//! The command table. The TCP methods, the HTTP routes, the OpenAPI document and the role checks all
//! come from it.

use std::sync::{Arc, LazyLock};

use super::{
    command::{Command, EmptyParams},
    command_builder::define_command,
};
use crate::{
    domain::{
        Role::{self, *},
        alert::{AlertId, AlertKind, ClearAlert},
        cart::CartEdit,
        order::{Cause, OrderCommand},
        token::TokenCommand,
    },
    engine::{CartRequest, OrderRequest, Request, StoreRequest},
    outbox::sinks::DeadLetterCommand,
};

/// The most frequent commands come first, because [`Command::find_by_name`] is a linear search.
pub static COMMANDS: LazyLock<Vec<Command>> = LazyLock::new(|| {
    let groups = [
        list_order_commands(),
        list_cart_commands(),
        list_store_commands(),
        list_feed_commands(),
        list_operator_commands(),
        list_token_commands(),
    ];
    groups.into_iter().flatten().collect()
});

impl Command {
    pub fn find_by_name(name: &str) -> Option<&'static Command> {
        COMMANDS.iter().find(|command| command.name == name)
    }
}

const ADMIN_ONLY: &[Role] = &[];
const STAFF_ROLES: &[Role] = &[Terminal];
const ORDERING_ROLES: &[Role] = &[Backend, Terminal, Kiosk, Customer, Guest];
const PAYMENT_ROLES: &[Role] = &[Payments, Terminal, Kiosk];
const REFUND_REPORTING_ROLES: &[Role] = &[Payments, Terminal];
const ORDER_READ_ROLES: &[Role] = &[Backend, Payments, Terminal, Kiosk, Viewer, Customer, Guest];
const CART_WRITE_ROLES: &[Role] = &[Backend, Customer, Guest];
const CHAIN_READ_ROLES: &[Role] = &[Backend, Viewer, Customer, Guest];
const STORE_READ_ROLES: &[Role] = &[Backend, Viewer, Customer, Guest, Terminal, Kiosk];

/// Builds the JSON of example parameters: the id of an order, a cart or a store, then any `$fields`.
macro_rules! example {
    (order $($fields:literal)?) => { example!(r#""order_id": "01945f6e-3c00-7000-8000-000000000000""# $(, $fields)?) };
    (cart $($fields:literal)?) => { example!(r#""cart_id": "user:1042""# $(, $fields)?) };
    (store $($fields:literal)?) => { example!(r#""store_id": "gangnam""# $(, $fields)?) };
    ($target:literal $(, $fields:literal)?) => { concat!("{", $target, $(", ", $fields,)? "}") };
}

#[rustfmt::skip]
fn list_order_commands() -> Vec<Command> {
    let transition_by = |cause: Cause| move |params| OrderCommand::Transition(cause, params);
    vec![
        define_command("order.place", "POST /v1/orders", ORDERING_ROLES)
            .for_store(|order, returns| StoreRequest::PlaceOrder(Box::new(order), returns))
            .with_required_key()
            .with_docs("Place an order", example!(store r#""lines": [{"sku": "latte", "quantity": 2, "options": ["iced"]}]"#)),
        define_command("payment.approve", "POST /v1/orders/{order_id}/payments", PAYMENT_ROLES)
            .for_order(OrderCommand::ApprovePayment)
            .with_invalid_report_alert(AlertKind::ApprovalRefused)
            .with_docs("Report a charge", example!(order r#""payment_id": "pay-1", "amount": 10000, "method": "card""#)),
        define_command("order.accept", "POST /v1/orders/{order_id}/accept", STAFF_ROLES)
            .for_order(transition_by(Cause::Accept))
            .with_docs("Accept a paid order", example!(order)),
        define_command("order.start", "POST /v1/orders/{order_id}/start", STAFF_ROLES)
            .for_order(transition_by(Cause::Start))
            .with_docs("Start preparing an order", example!(order)),
        define_command("order.ready", "POST /v1/orders/{order_id}/ready", STAFF_ROLES)
            .for_order(transition_by(Cause::Ready))
            .with_docs("Mark an order as ready", example!(order)),
        define_command("order.pickup", "POST /v1/orders/{order_id}/pickup", STAFF_ROLES)
            .for_order(transition_by(Cause::Pickup))
            .with_docs("Mark an order as picked up", example!(order)),
        define_command("order.get", "GET /v1/orders/{order_id}", ORDER_READ_ROLES)
            .for_target("order_id", |order_id, EmptyParams {}, returns| Request::Order(order_id, OrderRequest::Get(returns)))
            .with_docs("Read an order, with its timeline", example!(order)),
        define_command("order.reject", "POST /v1/orders/{order_id}/reject", STAFF_ROLES)
            .for_order(OrderCommand::Reject)
            .with_docs("Reject a paid order", example!(order r#""reason": "Out of milk", "sold_out": ["latte"]"#)),
        define_command("order.no_show", "POST /v1/orders/{order_id}/no_show", STAFF_ROLES)
            .for_order(transition_by(Cause::NoShow))
            .with_docs("Mark an order as not picked up", example!(order)),
        define_command("order.cancel", "POST /v1/orders/{order_id}/cancel", ORDERING_ROLES)
            .for_order(transition_by(Cause::Cancel))
            .with_docs("Cancel an order", example!(order)),
        define_command("order.fail", "POST /v1/orders/{order_id}/fail", ADMIN_ONLY)
            .for_order(transition_by(Cause::Fail))
            .with_docs("Mark a paid order as failed", example!(order)),
        define_command("payment.begin", "POST /v1/orders/{order_id}/payments/begin", PAYMENT_ROLES)
            .for_order(OrderCommand::BeginPayment)
            .with_docs("Report that the customer is paying in the provider's app", example!(order r#""payment_id": "pay-1""#)),
        define_command("payment.decline", "POST /v1/orders/{order_id}/payments/decline", PAYMENT_ROLES)
            .for_order(transition_by(Cause::DeclinePayment))
            .with_docs("Report a declined payment", example!(order)),
        define_command("refund.request", "POST /v1/orders/{order_id}/refunds", &[Backend, Terminal])
            .for_order(OrderCommand::RequestRefund)
            .with_required_key()
            .with_docs("Request a refund", example!(order r#""lines": [{"line_id": 1, "quantity": 1}]"#)),
        define_command("refund.complete", "POST /v1/orders/{order_id}/refunds/{refund_id}/complete", REFUND_REPORTING_ROLES)
            .for_order(OrderCommand::CompleteRefund)
            .with_docs("Report that a refund succeeded", example!(order r#""refund_id": "01945f6e-4d00-7000-8000-000000000000""#)),
        define_command("refund.fail", "POST /v1/orders/{order_id}/refunds/{refund_id}/fail", REFUND_REPORTING_ROLES)
            .for_order(OrderCommand::FailRefund)
            .with_docs("Report that a refund failed", example!(order r#""refund_id": "01945f6e-4d00-7000-8000-000000000000", "permanent": true"#)),
        define_command("refund.record", "POST /v1/orders/{order_id}/refunds/record", REFUND_REPORTING_ROLES)
            .for_order(OrderCommand::RecordRefund)
            .with_invalid_report_alert(AlertKind::RefundUnknown)
            .with_docs("Record a refund that was made outside Docket", example!(order r#""payment_id": "pay-1", "amount": 3000, "external_refund_id": "re-1""#)),
        define_command("order.list", "GET /v1/orders", ORDER_READ_ROLES)
            .without_target(|query, returns| Request::ListOrders(Box::new(query), returns))
            .with_docs("List orders, open or closed, newest first", example!(store)),
        define_command("ledger.list", "GET /v1/ledger", &[Terminal, Viewer])
            .without_target(Request::ListLedger)
            .with_docs("List a business day's payments and refunds, with totals", example!(store)),
    ]
}

#[rustfmt::skip]
fn list_cart_commands() -> Vec<Command> {
    let build_edit = |cart_id, edit, returns| Request::Cart(cart_id, CartRequest::Edit(edit, returns));
    vec![
        define_command("cart.add", "POST /v1/carts/{cart_id}/lines", CART_WRITE_ROLES)
            .for_cart(move |cart_id, params, returns| build_edit(cart_id, CartEdit::Add(Box::new(params)), returns))
            .with_required_key()
            .with_docs("Add a line, or increase the quantity of an equal line", example!(cart r#""store_id": "gangnam", "sku": "latte", "quantity": 1, "options": ["iced"]"#)),
        define_command("cart.get", "GET /v1/carts/{cart_id}", CHAIN_READ_ROLES)
            .for_cart(|cart_id, EmptyParams {}, returns| Request::Cart(cart_id, CartRequest::Get(returns)))
            .with_docs("Read a cart at current prices. Reading `me` with no credentials creates a guest", example!(cart)),
        define_command("cart.set", "PATCH /v1/carts/{cart_id}/lines/{line_id}", CART_WRITE_ROLES)
            .for_cart(move |cart_id, params, returns| build_edit(cart_id, CartEdit::Set(params), returns))
            .with_docs("Change a line's quantity, or remove the line", example!(cart r#""line_id": 1, "quantity": 2"#)),
        define_command("cart.move", "POST /v1/carts/{cart_id}/lines/{line_id}/move", CART_WRITE_ROLES)
            .for_cart(move |cart_id, params, returns| build_edit(cart_id, CartEdit::Move(params), returns))
            .with_docs("Move a line to another list", example!(cart r#""line_id": 1, "to": "saved""#)),
        define_command("cart.clear", "DELETE /v1/carts/{cart_id}", CART_WRITE_ROLES)
            .for_cart(move |cart_id, EmptyParams {}, returns| build_edit(cart_id, CartEdit::Clear, returns))
            .with_docs("Empty a cart, except its saved list and wishlist", example!(cart)),
        define_command("cart.merge", "POST /v1/carts/{cart_id}/merge", &[Backend])
            .for_cart(Request::MergeCart)
            .with_docs("Merge a guest's cart into a user's", example!(cart r#""from": "guest:5b1d3a52-7c0e-4f6b-9a44-0d2c8e1f7a63""#)),
        define_command("cart.checkout", "POST /v1/carts/{cart_id}/checkout", CART_WRITE_ROLES)
            .for_cart(|cart_id, params, returns| Request::Cart(cart_id, CartRequest::CheckOut(Box::new(params), returns)))
            .with_required_key()
            .with_docs("Place an order at each store in the cart, atomically", example!(cart r#""expected_total": 10000, "channel": "app""#)),
    ]
}

#[rustfmt::skip]
fn list_store_commands() -> Vec<Command> {
    vec![
        define_command("store.menu", "GET /v1/stores/{store_id}/menu", STORE_READ_ROLES)
            .for_store(|EmptyParams {}, returns| StoreRequest::GetMenu(returns))
            .with_docs("Read the menu at this store's prices", example!(store)),
        define_command("store.slots", "GET /v1/stores/{store_id}/slots", STORE_READ_ROLES)
            .for_store(StoreRequest::ListSlots)
            .with_docs("List the available pickup times", example!(store)),
        define_command("store.get", "GET /v1/stores/{store_id}", STORE_READ_ROLES)
            .for_store(|EmptyParams {}, returns| StoreRequest::Get(returns))
            .with_docs("Read a store's settings and status", example!(store)),
        define_command("store.list", "GET /v1/stores", CHAIN_READ_ROLES)
            .without_target(|EmptyParams {}, returns| Request::ListStores(returns))
            .with_docs("List every store's settings", "{}"),
        define_command("store.put", "PUT /v1/stores/{store_id}", ADMIN_ONLY)
            .for_store(|config, returns| StoreRequest::Put(Arc::new(config), returns))
            .with_added_defaults(&[r#","rounding":"half_up""#, r#","scope":"order""#, r#","fulfillments":null"#, r#","customer_channels":["app","web"]"#])
            .with_docs("Create a store, or replace its settings", example!(store r#""name": "Gangnam", "currency": "KRW", "time_zone": "Asia/Seoul", "menu_id": "cafe""#)),
        define_command("store.pause", "POST /v1/stores/{store_id}/pause", STAFF_ROLES)
            .for_store(StoreRequest::Pause)
            .with_docs("Stop taking orders", example!(store r#""reason": "The grinder is broken""#)),
        define_command("store.resume", "POST /v1/stores/{store_id}/resume", STAFF_ROLES)
            .for_store(|EmptyParams {}, returns| StoreRequest::EndPause(returns))
            .with_docs("End a pause, and close the circuit breaker", example!(store)),
        define_command("stock.get", "GET /v1/stores/{store_id}/stock", &[Terminal, Viewer])
            .for_store(|EmptyParams {}, returns| StoreRequest::GetStock(returns))
            .with_docs("Read every stock count", example!(store)),
        define_command("stock.set", "PUT /v1/stores/{store_id}/stock/{sku}", STAFF_ROLES)
            .for_store(StoreRequest::SetStock)
            .with_docs("Set an item's stock count, or stop tracking its stock", example!(store r#""sku": "latte", "count": 40"#)),
        define_command("stock.adjust", "POST /v1/stores/{store_id}/stock/{sku}/adjust", STAFF_ROLES)
            .for_store(StoreRequest::AdjustStock)
            .with_required_key()
            .with_docs("Increase or decrease an item's stock count", example!(store r#""sku": "latte", "delta": -2"#)),
        define_command("item.suspend", "POST /v1/stores/{store_id}/items/suspend", STAFF_ROLES)
            .for_store(StoreRequest::Suspend)
            .with_docs("Stop selling an item or an option", example!(store r#""option_id": "iced""#)),
        define_command("item.resume", "POST /v1/stores/{store_id}/items/resume", STAFF_ROLES)
            .for_store(StoreRequest::Resume)
            .with_docs("Resume selling an item or an option", example!(store r#""option_id": "iced""#)),
        define_command("menu.put", "PUT /v1/menus/{menu_id}", ADMIN_ONLY)
            .for_target("menu_id", |menu_id, menu, returns| Request::PutMenu(menu_id, Arc::new(menu), returns))
            .with_docs("Create or replace a menu", r#"{"menu_id": "cafe", "items": [{"sku": "latte", "name": "Latte", "price": 5000, "option_groups": [
                {"id": "ice", "name": "Ice", "min": 0, "max": 1, "options": [{"id": "iced", "name": "Iced", "price": 0}]}]}]}"#),
        define_command("menu.get", "GET /v1/menus/{menu_id}", CHAIN_READ_ROLES)
            .for_target("menu_id", |menu_id, EmptyParams {}, returns| Request::GetMenu(menu_id, returns))
            .with_docs("Read a menu, as `menu.put` set it", r#"{"menu_id": "cafe"}"#),
    ]
}

#[rustfmt::skip]
fn list_feed_commands() -> Vec<Command> {
    vec![
        define_command("feed.subscribe", "GET /v1/stores/{store_id}/events", &[Terminal, Display, Viewer])
            .for_store(StoreRequest::Subscribe)
            .with_event_stream()
            .with_docs("Subscribe to a store's paid orders and pauses", example!(store)),
        define_command("order.subscribe", "GET /v1/orders/{order_id}/events", ORDER_READ_ROLES)
            .for_target("order_id", |order_id, params, returns| Request::Order(order_id, OrderRequest::Subscribe(params, returns)))
            .with_event_stream()
            .with_docs("Subscribe to one order", example!(order)),
    ]
}

#[rustfmt::skip]
fn list_operator_commands() -> Vec<Command> {
    let build_release_request = |EmptyParams {}, returns| {
        let AlertId { kind, subject } = AlertKind::Restored.to_server_alert_id();
        Request::ClearAlert(ClearAlert { kind, subject, raised_at: None }, returns)
    };
    vec![
        define_command("stats.get", "GET /v1/stats", &[Viewer])
            .without_target(Request::GetStats)
            .with_docs("Read the statistics of the chain, its stores and the server", "{}"),
        define_command("alert.list", "GET /v1/alerts", &[Viewer])
            .without_target(|EmptyParams {}, returns| Request::ListAlerts(returns))
            .with_docs("List the active alerts", "{}"),
        define_command("alert.clear", "POST /v1/alerts/clear", ADMIN_ONLY)
            .without_target(Request::ClearAlert)
            .with_docs("Clear an alert that has been resolved", r#"{"kind": "clock_jump", "subject": "server"}"#),
        define_command("restore.release", "POST /v1/restore/release", ADMIN_ONLY)
            .without_target(build_release_request)
            .with_docs("Resume refunds and sinks after a restore", "{}"),
        define_command("sink.list", "GET /v1/sinks", &[Viewer])
            .without_target(|EmptyParams {}, returns| Request::ListSinks(returns))
            .with_docs("List each sink's cursor, lag and parked events", "{}"),
        define_command("sink.retry", "POST /v1/sinks/{name}/retry", ADMIN_ONLY)
            .for_target("name", |name, params, returns| Request::ResolveDeadLetters(name, DeadLetterCommand::Retry(params), returns))
            .with_docs("Retry parked events", r#"{"name": "payments"}"#),
        define_command("sink.discard", "POST /v1/sinks/{name}/discard", ADMIN_ONLY)
            .for_target("name", |name, params, returns| Request::ResolveDeadLetters(name, DeadLetterCommand::Discard(params), returns))
            .with_docs("Discard a parked event, and deliver the events behind it", r#"{"name": "payments", "sequence": "00000000000000042000"}"#),
    ]
}

#[rustfmt::skip]
fn list_token_commands() -> Vec<Command> {
    let token_example = r#"{"token_id": "01945f6e-5e00-7000-8000-000000000000"}"#;
    vec![
        define_command("caller.get", "GET /v1/caller", &[Backend, Payments, Terminal, Kiosk, Display, Viewer, Customer, Guest])
            .without_target(|EmptyParams {}, returns| Request::GetCaller(returns))
            .with_docs("Read the caller's identity and the server's time", "{}"),
        define_command("token.create", "POST /v1/tokens", ADMIN_ONLY)
            .without_target(|params, returns| Request::WriteToken(TokenCommand::Create(params), returns))
            .with_docs("Create a token. Its secret is shown once", r#"{"name": "till-1", "role": "terminal", "store_id": "gangnam"}"#),
        define_command("token.list", "GET /v1/tokens", ADMIN_ONLY)
            .without_target(|EmptyParams {}, returns| Request::ListTokens(returns))
            .with_docs("List the valid tokens", "{}"),
        define_command("token.rotate", "POST /v1/tokens/{token_id}/rotate", ADMIN_ONLY)
            .without_target(|params, returns| Request::WriteToken(TokenCommand::Rotate(params), returns))
            .with_docs("Replace a token's secret, keeping its name", token_example),
        define_command("token.revoke", "DELETE /v1/tokens/{token_id}", ADMIN_ONLY)
            .without_target(|params, returns| Request::WriteToken(TokenCommand::Revoke(params), returns))
            .with_docs("Revoke a token, and close its connections", token_example),
    ]
}
