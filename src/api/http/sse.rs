//! Feeds as server-sent events, compatible with a browser's built-in `EventSource`.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use hyper::{Method, StatusCode, body::Bytes, header::HeaderValue};
use tokio::time::timeout;

use super::{
    problem,
    request::RequestHead,
    response::{self, HttpResponse, ResponseBody},
};
use crate::{
    domain::CommandError,
    outbox::feeds::{SerializedEvent, Subscription},
};

pub const MEDIA_TYPE: &str = "text/event-stream";
/// `EventSource` cannot set headers, so streaming routes also accept a token in this parameter.
pub const TOKEN_QUERY_PARAMETER: &str = "access_token";
pub const LAST_EVENT_ID_HEADER: &str = "Last-Event-ID";
/// Proxies close an idle response, and only a write detects that the client has disconnected.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);
/// An empty SSE comment.
const HEARTBEAT: &[u8] = b":\n\n";

/// Returns the response to `head`, which streams the events of `subscription` until `stop` resolves.
pub fn build_event_stream(
    subscription: Box<Subscription>,
    head: &RequestHead,
    stop: impl Future<Output = ()> + Send + 'static,
) -> HttpResponse {
    if head.parts.method == Method::HEAD {
        return build_sse_response(ResponseBody::default());
    }
    let preamble = format_preamble(&subscription);
    let event_chunks = stream::unfold(subscription, |mut subscription| async move {
        let chunk = match timeout(HEARTBEAT_INTERVAL, subscription.receive_events()).await {
            Ok(events) => format_events(&events?),
            Err(_elapsed) => Bytes::from_static(HEARTBEAT),
        };
        Some((chunk, subscription))
    });
    let chunks = stream::iter([preamble]).chain(event_chunks.take_until(stop));
    let mut response = build_sse_response(response::build_stream_body(chunks.map(Ok)));
    response::disable_keep_alive(&mut response);
    response
}

/// Returns the response for `error` on a streaming route.
///
/// `EventSource` stops reconnecting after any status but 200. So a transient error is sent as a
/// stream that has only a reconnection delay.
pub fn build_error_response(error: &CommandError) -> HttpResponse {
    let retry_seconds = match error {
        CommandError::Overloaded => problem::OVERLOADED_RETRY_SECONDS,
        CommandError::RateLimited { retry_after_seconds, .. } => *retry_after_seconds,
        _ => return problem::build_error_response(error),
    };
    let text = format!(": {}\nretry: {}\n\n", error.code(), retry_seconds * 1000);
    build_sse_response(response::build_full_body(text))
}

fn build_sse_response(body: ResponseBody) -> HttpResponse {
    let mut response = response::build_private_response(StatusCode::OK, MEDIA_TYPE, body);
    // Otherwise nginx buffers events until its buffer is full.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// Returns the reconnection delay, followed by a snapshot unless `subscription` was resumed.
fn format_preamble(subscription: &Subscription) -> Bytes {
    let mut text = String::from("retry: 1000\n\n");
    let snapshot = subscription.build_response();
    if snapshot.orders.is_some() {
        let json = serde_json::to_string(&snapshot).expect("a snapshot serializes to JSON");
        text += &format!("event: snapshot\nid: {}\ndata: {json}\n\n", snapshot.sequence);
    }
    text.into()
}

/// The messages have no `event` field, so that `onmessage` receives every event type.
fn format_events(events: &[SerializedEvent]) -> Bytes {
    let mut output = Vec::new();
    for SerializedEvent { sequence, json } in events {
        output.extend_from_slice(format!("id: {sequence}\ndata: ").as_bytes());
        output.extend_from_slice(json);
        output.extend_from_slice(b"\n\n");
    }
    output.into()
}
