//! Merges a command's parameters from the path, query, headers and body into one JSON object.

use std::{borrow::Cow, marker::PhantomData};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use serde_with::{As, Map, Same};

use super::{request::RequestHead, sse};
use crate::{
    api::{
        Command,
        command::{IDEMPOTENCY_KEY_FIELD, KeyRequirement},
        json,
    },
    domain::CommandError,
};

pub const IDEMPOTENCY_KEY_HEADER: &str = "Idempotency-Key";
/// The parameter of a streaming command that `Last-Event-ID` overrides.
const RESUME_FIELD: &str = "after";
/// Only this many head parameters are compared with the body's fields, to avoid quadratic time.
/// A later one that is also in the body fails as a duplicate field when the command is parsed.
const MAX_COMPARED_PARAMS: usize = 8;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The fields of a JSON object in their original order, including duplicates.
#[derive(Default, Serialize, Deserialize)]
struct RawFields<'a>(
    #[serde(borrow, with = "As::<Map<Same, Same>>")] Vec<(Cow<'a, str>, &'a RawValue)>,
);

/// A parameter from the path, the query or a header.
struct HeadParam<'a> {
    name: Cow<'a, str>,
    value: Value,
}

impl<'a> HeadParam<'a> {
    /// Converts `text` to the JSON type of the parameter `name`, which for most names is a string.
    fn new(name: impl Into<Cow<'a, str>>, text: &str) -> HeadParam<'a> {
        let name = name.into();
        let typed_value = match &*name {
            "line_id" | "limit" | "pickup_number" => text.parse::<u64>().ok().map(Value::from),
            "refund_pending" => text.parse::<bool>().ok().map(Value::from),
            _ => None,
        };
        HeadParam { name, value: typed_value.unwrap_or_else(|| text.into()) }
    }
}

/// Returns the parameters of `command` from `path_params`, `head` and `body`, as JSON text.
///
/// The body may repeat a parameter of the head with the same value, so that the parameters of a TCP
/// call are also a valid HTTP body.
pub fn collect_params(
    command: &Command,
    path_params: &matchit::Params<'_, '_>,
    head: &RequestHead,
    body: &[u8],
) -> Result<String, CommandError> {
    let head_params = collect_head_params(command, path_params, head)?;
    let raw_values = Vec::from_iter(head_params.iter().map(|param| {
        serde_json::value::to_raw_value(&param.value).expect("a JSON value serializes")
    }));
    let RawFields(mut fields) = parse_body(body)?;
    let body_field_count = fields.len();
    for (index, (param, raw_value)) in head_params.iter().zip(&raw_values).enumerate() {
        let compared_fields =
            if index < MAX_COMPARED_PARAMS { &fields[..body_field_count] } else { &[] };
        match compared_fields.iter().find(|(name, _)| *name == param.name) {
            None => fields.push((param.name.clone(), raw_value)),
            Some((_, body_value)) if is_same_value(body_value, &param.value) => {}
            Some(_) => {
                let message = "the value in the body differs from the value in the URL or header";
                let path = json::truncate_middle(&param.name);
                return Err(CommandError::invalid_request(path, message));
            }
        }
    }
    Ok(serde_json::to_string(&RawFields(fields)).expect("raw JSON fields serialize"))
}

fn collect_head_params<'a>(
    command: &Command,
    path_params: &'a matchit::Params<'_, '_>,
    head: &'a RequestHead,
) -> Result<Vec<HeadParam<'a>>, CommandError> {
    let invalid_utf8 = |name: &str| CommandError::invalid_request(name, "not valid UTF-8");
    let mut params = Vec::new();
    for (name, encoded_text) in path_params.iter() {
        let text =
            percent_decode_str(encoded_text).decode_utf8().map_err(|_| invalid_utf8(name))?;
        params.push(HeadParam::new(name, &text));
    }
    params.extend(head.parse_query().map(|(name, text)| HeadParam::new(name, &text)));
    if command.is_streaming {
        params.retain(|param| param.name != sse::TOKEN_QUERY_PARAMETER);
        // A browser reconnects with its original URL, so the header is newer than the query.
        if let Some(last_event_id) = head.get_header(sse::LAST_EVENT_ID_HEADER)
            && !last_event_id.is_empty()
        {
            params.retain(|param| param.name != RESUME_FIELD);
            params.push(HeadParam::new(RESUME_FIELD, last_event_id));
        }
    }
    if command.key_requirement != KeyRequirement::NotAllowed {
        for header_value in head.parts.headers.get_all(IDEMPOTENCY_KEY_HEADER) {
            let key = str::from_utf8(header_value.as_bytes())
                .map_err(|_| invalid_utf8(IDEMPOTENCY_KEY_FIELD))?;
            // The header's specification requires quotes, but most clients omit them.
            let key = key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key);
            params.push(HeadParam::new(IDEMPOTENCY_KEY_FIELD, key));
        }
    }
    Ok(params)
}

/// Splits `body` into fields, without parsing their values. An empty body has no fields.
fn parse_body(body: &[u8]) -> Result<RawFields<'_>, CommandError> {
    let text = str::from_utf8(body)
        .map_err(|_| CommandError::invalid_request("", "the body is not valid UTF-8"))?;
    match text.trim_start_matches(BYTE_ORDER_MARK).trim_ascii() {
        "" => Ok(RawFields::default()),
        json_text => json::parse_json(PhantomData, json_text),
    }
}

fn is_same_value(raw_value: &RawValue, expected: &Value) -> bool {
    serde_json::from_str::<Value>(raw_value.get()).is_ok_and(|value| value == *expected)
}
