//! The response type, and constructors for its common headers and kinds of body.

use std::{io, sync::Arc};

use futures_util::{Stream, TryStreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    StatusCode,
    body::{Bytes, Frame},
    header::{self, HeaderValue},
};

use crate::api::buffer_limit::BufferLimiter;

pub const JSON_MEDIA_TYPE: &str = "application/json";
/// A larger JSON body is owned by a `BufferLimiter`, and copied to its connection in chunks.
const CHUNK_BYTES: usize = 32 << 10;

pub type HttpResponse = hyper::Response<ResponseBody>;
/// An error from the body closes the connection.
pub type ResponseBody = UnsyncBoxBody<Bytes, io::Error>;

/// Returns a body of known length that contains `bytes`.
pub fn build_full_body(bytes: impl Into<Bytes>) -> ResponseBody {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// Returns a body of unknown length that polls `chunks` as the client reads.
pub fn build_stream_body(
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> ResponseBody {
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}

/// Returns a response for content that is the same for all callers.
pub fn build_public_response(
    status: StatusCode,
    media_type: &'static str,
    body: ResponseBody,
) -> HttpResponse {
    let mut response = HttpResponse::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// Returns a response that may contain a customer's data or user input, so must not be cached or
/// content-sniffed.
pub fn build_private_response(
    status: StatusCode,
    media_type: &'static str,
    body: ResponseBody,
) -> HttpResponse {
    let mut response = build_public_response(status, media_type, body);
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Returns a private 200 response with the body `json`.
///
/// A large body is moved into `limiter`. If it is evicted before the client has read it, its memory
/// is freed immediately, and the connection is closed when the next chunk is due.
pub fn build_json_response(json: Vec<u8>, limiter: &Arc<BufferLimiter<Vec<u8>>>) -> HttpResponse {
    let body_bytes = json.len();
    if body_bytes <= CHUNK_BYTES {
        return build_private_response(StatusCode::OK, JSON_MEDIA_TYPE, build_full_body(json));
    }
    let reservation = limiter.reserve_bytes(body_bytes, json, drop);
    let chunks = (0..body_bytes).step_by(CHUNK_BYTES).map(move |chunk_start| {
        let chunk_end = body_bytes.min(chunk_start + CHUNK_BYTES);
        reservation
            .with_value(|json| Bytes::copy_from_slice(&json[chunk_start..chunk_end]))
            .ok_or_else(|| io::Error::other("the unread response body was evicted"))
    });
    let body = build_stream_body(stream::iter(chunks));
    let mut response = build_private_response(StatusCode::OK, JSON_MEDIA_TYPE, body);
    response.headers_mut().insert(header::CONTENT_LENGTH, body_bytes.into());
    response
}

/// Makes the connection close after `response`.
pub fn disable_keep_alive(response: &mut HttpResponse) {
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
}
