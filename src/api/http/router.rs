//! Applies CORS to a request, and dispatches the request by its path.

use std::{convert::Infallible, sync::Arc};

use hyper::{Method, Request, StatusCode, body::Incoming, header};
use tower::{Layer, Service, service_fn};

use super::{
    metrics, openapi, problem,
    request::{ConnectionInfo, RequestBody, RequestHead},
    response::{self, HttpResponse, JSON_MEDIA_TYPE, build_full_body, build_public_response},
    rest, schemas,
    state::HttpState,
};
use crate::console;

/// A read-only endpoint that is not in the command table.
enum Endpoint<'a> {
    Liveness,
    Readiness,
    OpenApiDocument,
    Metrics,
    SchemaIndex,
    Schema { name: &'a str },
    Console { route: console::Route<'a> },
}

impl Endpoint<'_> {
    fn from_path(path: &str) -> Option<Endpoint<'_>> {
        match path {
            "/healthz" => Some(Endpoint::Liveness),
            "/readyz" => Some(Endpoint::Readiness),
            "/openapi.json" => Some(Endpoint::OpenApiDocument),
            "/metrics" => Some(Endpoint::Metrics),
            "/schemas" => Some(Endpoint::SchemaIndex),
            _ if let Some(file_name) = path.strip_prefix("/schemas/") => {
                Some(Endpoint::Schema { name: file_name.strip_suffix(".json")? })
            }
            _ => Some(Endpoint::Console { route: console::Route::from_path(path)? }),
        }
    }
}

/// Returns the response to `request`, which arrived on `connection`.
pub async fn handle_request(
    state: Arc<HttpState>,
    connection: ConnectionInfo,
    request: Request<Incoming>,
) -> HttpResponse {
    // `CorsLayer` would respond to every OPTIONS request as a preflight request.
    let is_plain_options = request.method() == Method::OPTIONS
        && !request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    let Some(cors_layer) = state.cors_layer.as_ref().filter(|_| !is_plain_options) else {
        return route_request(&state, connection, request).await;
    };
    let inner_service = service_fn(|request| {
        let state = state.clone();
        // Boxed, so that the enclosing future does not contain `route_request` twice.
        Box::pin(
            async move { Ok::<_, Infallible>(route_request(&state, connection, request).await) },
        )
    });
    // A `service_fn` is always ready, so `poll_ready` is not needed.
    let response_future = cors_layer.layer(inner_service).call(request);
    let Ok(response) = response_future.await;
    response
}

async fn route_request(
    state: &HttpState,
    connection: ConnectionInfo,
    request: Request<Incoming>,
) -> HttpResponse {
    let (parts, incoming) = request.into_parts();
    let head = RequestHead { parts, connection };
    let mut body = RequestBody::new(incoming);
    let mut response = match Endpoint::from_path(head.parts.uri.path()) {
        Some(endpoint) => serve_endpoint(state, &head, endpoint).await,
        None => rest::handle_command(state, &head, &mut body).await,
    };
    if !body.discard_remainder().await {
        response::disable_keep_alive(&mut response);
    }
    response
}

async fn serve_endpoint(
    state: &HttpState,
    head: &RequestHead,
    endpoint: Endpoint<'_>,
) -> HttpResponse {
    if !matches!(head.parts.method, Method::GET | Method::HEAD) {
        return problem::build_method_not_allowed(&["GET", "HEAD"]);
    }
    match endpoint {
        Endpoint::Liveness => build_probe_response(StatusCode::OK, "ok\n"),
        Endpoint::Readiness if state.is_ready() => build_probe_response(StatusCode::OK, "ready\n"),
        Endpoint::Readiness => build_probe_response(StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        Endpoint::OpenApiDocument => {
            let body = build_full_body(openapi::DOCUMENT.as_str());
            build_public_response(StatusCode::OK, JSON_MEDIA_TYPE, body)
        }
        Endpoint::Metrics => metrics::serve_metrics(state, head).await,
        Endpoint::SchemaIndex => schemas::serve_index(),
        Endpoint::Schema { name } => schemas::serve_schema(name),
        Endpoint::Console { route } => route.build_response().map(build_full_body),
    }
}

fn build_probe_response(status: StatusCode, text: &'static str) -> HttpResponse {
    build_public_response(status, "text/plain; charset=utf-8", build_full_body(text))
}
