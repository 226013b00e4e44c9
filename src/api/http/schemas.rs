//! `/schemas`: the JSON Schema of each event type.

use hyper::StatusCode;

use super::{
    problem,
    response::{HttpResponse, JSON_MEDIA_TYPE, build_full_body, build_public_response},
};
use crate::{
    api::json,
    domain::CommandError,
    outbox::events::{EVENT_TYPES, build_display_schema},
};

const SCHEMA_MEDIA_TYPE: &str = "application/schema+json";
/// The schema of the reduced events that the display role receives.
const DISPLAY_SCHEMA_NAME: &str = "display";

/// Returns an object that maps each schema's name to its path.
pub fn serve_index() -> HttpResponse {
    let names = EVENT_TYPES.iter().map(|event_type| event_type.name).chain([DISPLAY_SCHEMA_NAME]);
    let index =
        serde_json::Value::from_iter(names.map(|name| (name, format!("/schemas/{name}.json"))));
    build_public_response(StatusCode::OK, JSON_MEDIA_TYPE, build_full_body(index.to_string()))
}

/// Returns the schema `name`, or a 404 response.
pub fn serve_schema(name: &str) -> HttpResponse {
    let schema = match EVENT_TYPES.iter().find(|event_type| event_type.name == name) {
        Some(event_type) => event_type.build_schema(),
        None if name == DISPLAY_SCHEMA_NAME => build_display_schema(),
        None => {
            let error = CommandError::not_found("event type", json::truncate_middle(name));
            return problem::build_error_response(&error);
        }
    };
    let body = build_full_body(format!("{:#}\n", schema.as_value()));
    build_public_response(StatusCode::OK, SCHEMA_MEDIA_TYPE, body)
}
