//! Shorthands for store, stock and alert commands.

use super::{TestEngine, Value, build_store, json, with_fields};

impl TestEngine {
    /// Creates store `store_id` with the same settings as the default store `s`.
    pub fn create_store(&self, store_id: &str) {
        self.configure_store(json!({"store_id": store_id}));
    }

    /// Replaces the configuration of store `s` with the default plus `settings`.
    pub fn configure_store(&self, settings: Value) {
        self.call_ok("store.put", with_fields(build_store(), settings));
    }

    /// Sets the stock of `sku` at store `s`. A null `count` stops tracking it.
    pub fn set_stock(&self, sku: &str, count: impl Into<Value>) {
        self.call_ok("stock.set", json!({"store_id": "s", "sku": sku, "count": count.into()}));
    }

    /// Returns the count of each tracked SKU at store `s`.
    pub fn get_stock(&self) -> Value {
        self.call_ok("stock.get", json!({"store_id": "s"}))["stock"].take()
    }

    /// Returns the active alerts of `kind`.
    pub fn list_alerts(&self, kind: &str) -> Value {
        let alerts = self.call_ok("alert.list", json!({}))["alerts"].take();
        alerts.as_array().unwrap().iter().filter(|alert| alert["kind"] == kind).cloned().collect()
    }
}
