//! The JSON-RPC 2.0 envelope: parses calls, and serializes responses and event notifications.

use std::{borrow::Cow, marker::PhantomData, sync::Arc};

use compact_str::CompactString;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{
    api::json,
    domain::{CommandError, Identity, validation::Object},
    protocol::Response,
};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
/// The code of every other `CommandError`.
const APPLICATION_ERROR: i32 = -32000;
/// 128 bytes, plus two quotes.
const MAX_ID_BYTES: usize = 130;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A call's id, as the JSON text that the client sent.
#[derive(PartialEq)]
pub struct CallId(CompactString);

impl CallId {
    /// The id of the response to a line that has no valid id.
    pub const NULL: CallId = CallId(CompactString::const_new("null"));

    /// Returns `None` unless the JSON value `json` is a number or a string within `MAX_ID_BYTES`.
    pub fn from_json(json: &str) -> Option<CallId> {
        let is_string_or_number = matches!(json.as_bytes()[0], b'"' | b'-' | b'0'..=b'9');
        (is_string_or_number && json.len() <= MAX_ID_BYTES).then(|| CallId(json.into()))
    }
}

/// A call whose envelope is valid.
pub struct Call<'a> {
    pub method: Cow<'a, str>,
    /// Unparsed JSON.
    pub params: &'a str,
}

pub type RpcResult = Result<RpcSuccess, RpcError>;

/// The `result` member of a response.
pub enum RpcSuccess {
    Command(Response),
    Hello(Arc<Identity>),
    Serialized(Box<RawValue>),
    /// Serialized as `{}`.
    Empty,
}

/// The `error` member of a response.
pub struct RpcError {
    code: i32,
    data: CommandError,
}

impl RpcError {
    /// Returns the error for a `method` that is not in the command table.
    pub fn method_not_found(method: &str) -> RpcError {
        let message = json::truncate_middle(&format!("unknown command {method:?}"));
        RpcError { code: METHOD_NOT_FOUND, data: CommandError::invalid_request("method", message) }
    }

    fn invalid_envelope(path: &str, message: &str) -> RpcError {
        RpcError { code: INVALID_REQUEST, data: CommandError::invalid_request(path, message) }
    }
}

impl From<CommandError> for RpcError {
    fn from(error: CommandError) -> RpcError {
        let code = match error {
            CommandError::InvalidRequest { .. } => INVALID_PARAMS,
            _ => APPLICATION_ERROR,
        };
        RpcError { code, data: error }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Cow<'a, str>,
    params: Option<&'a RawValue>,
}

/// Extracts the id from an envelope that is otherwise invalid.
#[derive(Deserialize)]
struct IdField<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
}

/// Parses the envelope in `line`. Returns the id for the response, which is the client's id even
/// for an invalid call, or `CallId::NULL` if the line has no valid id.
pub fn parse_call(line: &[u8]) -> (CallId, Result<Call<'_>, RpcError>) {
    let Ok(text) = str::from_utf8(line) else {
        let data = CommandError::invalid_request("", "the line is not valid UTF-8");
        return (CallId::NULL, Err(RpcError { code: PARSE_ERROR, data }));
    };
    // Some libraries start every text stream with a byte order mark.
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    let envelope: Envelope<'_> = match json::parse_json(PhantomData, text) {
        Ok(Object(envelope)) => envelope,
        Err(error) => {
            let id = serde_json::from_str(text)
                .ok()
                .and_then(|Object(IdField { id })| CallId::from_json(id.get()));
            let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
            let code = if is_json { INVALID_REQUEST } else { PARSE_ERROR };
            return (id.unwrap_or(CallId::NULL), Err(RpcError { code, data: error }));
        }
    };
    let Some(id) = envelope.id.map(RawValue::get).and_then(CallId::from_json) else {
        let message = "expected a number or a string of at most 128 bytes; \
                       a call without a valid id is not executed";
        return (CallId::NULL, Err(RpcError::invalid_envelope("id", message)));
    };
    let params = envelope.params.map_or("{}", RawValue::get);
    let call = if envelope.jsonrpc != "2.0" {
        Err(RpcError::invalid_envelope("jsonrpc", "expected \"2.0\""))
    } else if !params.starts_with('{') {
        let message = "expected an object; positional parameters are not supported";
        Err(CommandError::invalid_request("params", message).into())
    } else {
        Ok(Call { method: envelope.method, params })
    };
    (id, call)
}

/// Appends the response to the call `id` to `output`, as one line.
pub fn write_response(output: &mut Vec<u8>, id: &CallId, result: &RpcResult) {
    output.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
    output.extend_from_slice(id.0.as_bytes());
    match result {
        Ok(success) => {
            output.extend_from_slice(br#","result":"#);
            write_success(output, success);
        }
        Err(error) => {
            output.extend_from_slice(br#","error":"#);
            write_error(output, error);
        }
    }
    output.extend_from_slice(b"}\n");
}

fn write_success(output: &mut Vec<u8>, success: &RpcSuccess) {
    match success {
        RpcSuccess::Command(response) => response.write_json(output),
        RpcSuccess::Hello(identity) => {
            let hello_result = serde_json::json!({
                "name": identity.caller.name,
                "role": identity.caller.role,
                "store_id": identity.store_id,
                "server_version": env!("CARGO_PKG_VERSION"),
            });
            serde_json::to_writer(output, &hello_result).expect("a JSON value serializes");
        }
        RpcSuccess::Serialized(json) => output.extend_from_slice(json.get().as_bytes()),
        RpcSuccess::Empty => output.extend_from_slice(b"{}"),
    }
}

fn write_error(output: &mut Vec<u8>, error: &RpcError) {
    #[derive(Serialize)]
    struct ErrorObject<'a> {
        code: i32,
        message: String,
        data: &'a CommandError,
    }
    let object =
        ErrorObject { code: error.code, message: error.data.to_string(), data: &error.data };
    serde_json::to_writer(output, &object).expect("a command error serializes to JSON");
}

/// Appends an `event` notification with the parameters `event_json` to `output`, as one line.
pub fn write_event(output: &mut Vec<u8>, event_json: &[u8]) {
    const PREFIX: &[u8] = br#"{"jsonrpc":"2.0","method":"event","params":"#;
    const SUFFIX: &[u8] = b"}\n";
    output.reserve(PREFIX.len() + event_json.len() + SUFFIX.len());
    output.extend_from_slice(PREFIX);
    output.extend_from_slice(event_json);
    output.extend_from_slice(SUFFIX);
}
