//! The OpenAPI document, generated from the command table and the JSON Schemas of its types.

use std::sync::LazyLock;

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{
    authentication::can_create_guest,
    guest_cookie::GUEST_COOKIE_NAME,
    params::IDEMPOTENCY_KEY_HEADER,
    problem::{self, Problem},
    response::JSON_MEDIA_TYPE,
    sse,
};
use crate::{
    api::{
        COMMANDS, Command,
        command::{EXPECTED_VERSION_FIELD, KeyRequirement},
        common_fields::Version,
    },
    domain::{IdempotencyKey, Role},
    outbox::Sequence,
};

/// The document as pretty-printed JSON.
pub static DOCUMENT: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", build_document()));

/// The parameters of a command, except for the idempotency key.
struct InputFields {
    schemas: Map<String, Value>,
    required_names: Vec<Value>,
    example: Map<String, Value>,
}

fn build_document() -> Value {
    // A type's input and output schemas may differ, so inputs are inlined and only outputs are named.
    let mut input_generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut output_generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .for_serialize()
        .into_generator();
    let mut paths = json!({});
    for command in COMMANDS.iter() {
        paths[command.path][command.http_method.to_lowercase()] =
            build_operation(command, &mut input_generator, &mut output_generator);
    }
    let problem_schema = output_generator.subschema_for::<Problem>();
    let error_responses = problem::ERROR_STATUSES.map(|(status, description)| {
        let content = json!({problem::MEDIA_TYPE: {"schema": problem_schema}});
        (status.to_string(), json!({"description": description, "content": content}))
    });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Docket",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Amounts are integers in the currency's minor unit. Limits on text are in bytes.",
        },
        "paths": paths,
        "components": {
            "schemas": output_generator.take_definitions(true),
            "responses": Map::from_iter(error_responses),
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "A token, or a customer's JWT"},
                "token_in_query": {"type": "apiKey", "in": "query", "name": sse::TOKEN_QUERY_PARAMETER},
                "guest": {"type": "apiKey", "in": "cookie", "name": GUEST_COOKIE_NAME},
            },
        },
    })
}

fn build_operation(
    command: &Command,
    input_generator: &mut SchemaGenerator,
    output_generator: &mut SchemaGenerator,
) -> Value {
    let has_body = !matches!(command.http_method, "GET" | "DELETE");
    let mut fields = InputFields::from_command(command, input_generator);
    let mut parameters = Vec::new();
    for name in command.list_path_fields() {
        parameters.push(fields.take_url_parameter(name, "path"));
    }
    if !has_body {
        for name in Vec::from_iter(fields.schemas.keys().cloned()) {
            parameters.push(fields.take_url_parameter(&name, "query"));
        }
    }
    parameters.extend(build_header_parameters(command, input_generator));
    let roles = Vec::from_iter([Role::Admin].iter().chain(command.roles).map(Role::to_string));
    let mut operation = json!({
        "operationId": command.name,
        // The path segment after `/v1`.
        "tags": [command.path.split('/').nth(2)],
        "summary": command.summary,
        "description": format!("Permitted roles: {}.", roles.join(", ")),
        "security": build_security_requirements(command),
        "parameters": parameters,
        "responses": build_responses(command, output_generator),
    });
    if has_body {
        operation["requestBody"] = fields.into_request_body();
    }
    operation
}

impl InputFields {
    fn from_command(command: &Command, generator: &mut SchemaGenerator) -> InputFields {
        let body_schema = (command.body_schema)(generator).to_value();
        let mut schemas = body_schema["properties"].as_object().cloned().unwrap_or_default();
        let mut required_names = body_schema["required"].as_array().cloned().unwrap_or_default();
        if let Some((name, build_schema)) = command.target {
            schemas.insert(name.into(), build_schema(generator).into());
            required_names.push(name.into());
        }
        if command.accepts_version {
            schemas.insert(EXPECTED_VERSION_FIELD.into(), Version::json_schema(generator).into());
        }
        let example = serde_json::from_str(command.example).expect("an example is a JSON object");
        InputFields { schemas, required_names, example }
    }

    /// Removes the field `name`, and returns it as a parameter in `location`: "path" or "query".
    fn take_url_parameter(&mut self, name: &str, location: &str) -> Value {
        let mut schema = self.schemas.remove(name).expect("a URL parameter is a command's field");
        remove_null(&mut schema);
        let mut parameter =
            json!({"name": name, "in": location, "required": location == "path", "schema": schema});
        if let Some(example) = self.example.remove(name) {
            parameter["example"] = example;
        }
        self.required_names.retain(|required_name| required_name != name);
        parameter
    }

    fn into_request_body(self) -> Value {
        let schema = json!({
            "type": "object",
            "properties": self.schemas,
            "required": self.required_names,
            "additionalProperties": false,
        });
        json!({
            "required": !self.required_names.is_empty(),
            "content": {JSON_MEDIA_TYPE: {"schema": schema, "example": self.example}},
        })
    }
}

fn build_header_parameters(command: &Command, generator: &mut SchemaGenerator) -> Vec<Value> {
    let mut parameters = Vec::new();
    if command.key_requirement != KeyRequirement::NotAllowed {
        parameters.push(json!({
            "name": IDEMPOTENCY_KEY_HEADER,
            "in": "header",
            "required": command.key_requirement == KeyRequirement::Required,
            "schema": IdempotencyKey::json_schema(generator),
        }));
    }
    if command.is_streaming {
        parameters.push(json!({
            "name": sse::LAST_EVENT_ID_HEADER,
            "in": "header",
            "schema": Sequence::json_schema(generator),
        }));
    }
    parameters
}

fn build_responses(command: &Command, generator: &mut SchemaGenerator) -> Map<String, Value> {
    let mut responses = Map::from_iter(problem::ERROR_STATUSES.map(|(status, _)| {
        (status.to_string(), json!({"$ref": format!("#/components/responses/{status}")}))
    }));
    let result_schema = (command.result_schema)(generator);
    let success_response = if command.is_streaming {
        json!({
            "description": "Server-sent events: a `snapshot` unless resumed, then the events listed at /schemas",
            "content": {sse::MEDIA_TYPE: {"schema": {"type": "string"}, "x-snapshot": result_schema}},
        })
    } else {
        json!({
            "description": "The command succeeded, and its result is durable",
            "content": {JSON_MEDIA_TYPE: {"schema": result_schema}},
        })
    };
    let success_status = if command.name == "order.place" { "201" } else { "200" };
    responses.insert(success_status.into(), success_response);
    responses
}

/// Returns the alternative credentials that `command` accepts. An empty object means no credential.
fn build_security_requirements(command: &Command) -> Vec<Value> {
    let mut requirements = vec![json!({"token": []})];
    if command.roles.contains(&Role::Guest) {
        requirements.push(json!({"guest": []}));
    }
    if command.is_streaming {
        requirements.push(json!({"token_in_query": []}));
    }
    if can_create_guest(command) {
        requirements.push(json!({}));
    }
    requirements
}

/// Removes null from each keyword of `schema` that can allow it. In a URL, an optional field is
/// omitted, and is never null.
fn remove_null(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| !(keyword == "default" && value.is_null()));
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only_type] = types.as_slice() {
            keywords["type"] = only_type.clone();
        }
    }
    if let Some(Value::Array(branches)) = keywords.get_mut("anyOf") {
        branches.retain(|branch| branch["type"] != "null");
        if let [Value::Object(only_branch)] = branches.as_mut_slice() {
            // The field's own keywords, such as its description, override those of its type.
            let mut merged_keywords = std::mem::take(only_branch);
            keywords.remove("anyOf");
            merged_keywords.append(keywords);
            *keywords = merged_keywords;
        }
    }
}
