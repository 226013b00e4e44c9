//! Helpers that build, inspect and compare JSON values.

use serde_json::{Value, json};

/// Returns the object `base` with each field of `fields` added or replaced.
pub fn with_fields(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

/// Returns `params` with `key` as the idempotency key.
pub fn with_key(params: Value, key: &str) -> Value {
    with_fields(params, json!({"idempotency_key": key}))
}

/// Returns the result that a retry gets if the first call got `first_result`.
pub fn as_replayed(first_result: &Value) -> Value {
    with_fields(first_result.clone(), json!({"replayed": true}))
}

/// Returns an array of the value of `field` in each element of `array`.
pub fn collect_field(array: &Value, field: &str) -> Value {
    array.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}

/// Formats each of `lines` as `sku×quantity`, separated by spaces.
pub fn format_lines(lines: &Value) -> String {
    let format_line =
        |line: &Value| format!("{}×{}", line["sku"].as_str().unwrap(), line["quantity"]);
    Vec::from_iter(lines.as_array().unwrap().iter().map(format_line)).join(" ")
}

/// Returns the `type` of each of `events`, separated by spaces.
pub fn format_event_types(events: &Value) -> String {
    let types = events.as_array().unwrap().iter().map(|event| event["type"].as_str().unwrap());
    Vec::from_iter(types).join(" ")
}

/// Asserts that `actual` has every field of `expected`, with the same value.
#[track_caller]
pub fn assert_has_fields(actual: &Value, expected: Value) {
    assert_eq!(*actual, with_fields(actual.clone(), expected));
}
