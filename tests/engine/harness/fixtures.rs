//! The settings, ids and request parameters that the tests share.

use std::time::Duration;

use docket::{
    domain::cart::MergeStrategy,
    engine::{Retention, Settings},
};
use docket_wal::{Lsn, Options};
use serde_json::{Value, json};

use super::json::with_fields;

pub const RESTART_GRACE: Duration = Duration::from_secs(15);
/// Segments are small, so that short tests fill several.
pub const LOG_OPTIONS: Options =
    Options { segment_bytes: 8 << 10, reserve_bytes: 1 << 20, min_last_lsn: Lsn(0) };
pub const DEFAULT_SETTINGS: Settings = Settings {
    restart_grace: RESTART_GRACE,
    guest_cart_ttl: Duration::from_hours(7 * 24),
    cart_cache_ttl: Duration::ZERO,
    merge_strategy: MergeStrategy::Sum,
    retention: Retention { log: None, orders: None, keys: Duration::from_hours(24) },
    read_only: false,
};
pub const GUEST_CART: &str = "guest:00000000-0000-4000-8000-000000000001";
pub const MEMBER_CART: &str = "user:u";
/// The commands that take a new order to `READY_FOR_PICKUP`.
pub const COMMANDS_TO_READY: &str = "payment.approve order.accept order.start order.ready";
/// The commands that take a new order to `COMPLETED`.
pub const COMMANDS_TO_PICKUP: &str =
    "payment.approve order.accept order.start order.ready order.pickup";

/// Returns the `menu.put` parameters of menu `m`.
pub fn build_menu() -> Value {
    let build_option = |id, price| json!({"id": id, "name": id, "price": price});
    json!({"menu_id": "m", "items": [
        {"sku": "coffee", "name": "아메리카노", "price": 4500},
        {"sku": "bread", "name": "Salt bread", "price": 3500},
        {"sku": "water", "name": "Water", "price": 0},
        {"sku": "latte", "name": "Latte", "price": 5000, "option_groups": [
            {"id": "size", "name": "Size", "min": 1, "max": 1,
             "options": [build_option("small", 0), build_option("large", 500)]},
            {"id": "shots", "name": "Shots", "min": 0, "max": 2,
             "options": [build_option("shot", 600)]},
        ]},
        {"sku": "bagel", "name": "Bagel", "price": 3000, "tax_rate_bp": 0, "option_groups": [
            {"id": "spread", "name": "Spread", "min": 0, "max": 1,
             "options": [build_option("jam", 800)]},
        ]},
    ]})
}

/// Returns the `store.put` parameters of store `s`.
pub fn build_store() -> Value {
    json!({
        "store_id": "s",
        "name": "S",
        "currency": "KRW",
        "time_zone": "Asia/Seoul",
        "menu_id": "m",
    })
}

/// Returns `order.place` parameters for store `s`. Each of `lines` is a SKU and a quantity.
pub fn build_order(lines: &[(&str, u8)]) -> Value {
    let lines: Vec<_> =
        lines.iter().map(|(sku, quantity)| json!({"sku": sku, "quantity": quantity})).collect();
    json!({"store_id": "s", "lines": lines})
}

/// Returns `order.place` parameters for one coffee at store `s`, with `fields` added.
pub fn build_coffee_order(fields: Value) -> Value {
    with_fields(build_order(&[("coffee", 1)]), fields)
}

pub fn build_cart_params(cart_id: &str) -> Value {
    json!({"cart_id": cart_id})
}
