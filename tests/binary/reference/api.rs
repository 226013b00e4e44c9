//! Tables of commands, results and errors, generated from the server's OpenAPI document.

use docket::api::{COMMANDS, Command};

use super::{
    check_generated_section, format_annotated_table, format_code, format_table, schema_notation::*,
};
use crate::harness::*;

fn fetch_document() -> Value {
    TestServer::start(create_temp_directory(), Vec::new())
        .request_http("GET /openapi.json", &[], "")
        .body
}

fn get_operation<'a>(document: &'a Value, command: &Command) -> &'a Value {
    &document["paths"][command.path][command.http_method.to_lowercase()]
}

fn get_result_type(operation: &Value) -> &str {
    let (_, success) = operation["responses"].as_object().unwrap().iter().next().unwrap();
    let (_, content) = success["content"].as_object().unwrap().iter().next().unwrap();
    expect_str(&content.get("x-snapshot").unwrap_or(&content["schema"])["$ref"])
        .rsplit('/')
        .next()
        .unwrap()
}

fn build_command_row(operation: &Value, command: &Command) -> Vec<String> {
    let (headers, url_parameters): (Vec<_>, Vec<_>) =
        iter_array(&operation["parameters"]).partition(|parameter| parameter["in"] == "header");
    let url_parameters = url_parameters.iter().map(|parameter| {
        format_field(
            expect_str(&parameter["name"]),
            parameter["required"] == true,
            &parameter["schema"],
            INLINE,
        )
    });
    let body_fields =
        format_fields(&operation["requestBody"]["content"]["application/json"]["schema"], INLINE);
    let key_marker =
        if headers.iter().any(|parameter| parameter["required"] == true) { " \\*" } else { "" };
    let roles = Vec::from_iter(command.roles.iter().map(ToString::to_string));
    let result = get_result_type(operation);
    vec![
        format!(
            "`{}`{key_marker}<br>`{} {}`<br>{}",
            command.name, command.http_method, command.path, command.summary
        ),
        format_code(Vec::from_iter(url_parameters.chain(body_fields)).join(", ")),
        format!("[{result}](#type-{})", result.to_lowercase()),
        if roles.is_empty() { "admin only".into() } else { roles.join(", ") },
    ]
}

/// The document's schemas. A type is inlined, unless it is a result or an object with several uses.
struct TypeCatalog<'a> {
    schemas: &'a Value,
    named_types: Vec<&'a str>,
}

impl<'a> TypeCatalog<'a> {
    fn from_document(document: &'a Value) -> TypeCatalog<'a> {
        let schemas = &document["components"]["schemas"];
        let schemas_json = schemas.to_string();
        let is_named = |name: &&str| {
            let is_shared = schemas_json.matches(&format!("/schemas/{name}\"")).count() > 1;
            is_shared && schemas[name]["properties"].is_object()
                || COMMANDS
                    .iter()
                    .any(|command| get_result_type(get_operation(document, command)) == *name)
        };
        let names = schemas.as_object().unwrap().keys().map(String::as_str);
        TypeCatalog { schemas, named_types: names.filter(is_named).collect() }
    }

    fn format_reference(&self, name: &str) -> String {
        if self.named_types.contains(&name) { name.into() } else { self.format_definition(name) }
    }

    fn format_definition(&self, name: &str) -> String {
        format_schema(&self.schemas[name], &|name| self.format_reference(name))
    }
}

#[test]
fn command_and_result_tables_are_up_to_date() {
    let document = fetch_document();
    check_generated_section("reference/commands.md", "commands", |_| {
        let mut groups = indexmap::IndexMap::<_, Vec<_>>::new();
        for command in COMMANDS.iter() {
            let operation = get_operation(&document, command);
            groups
                .entry(expect_str(&operation["tags"][0]))
                .or_default()
                .push(build_command_row(operation, command));
        }
        // Groups with fewer than four commands share one table.
        let other_rows = Vec::from_iter(
            groups.extract_if(.., |_, rows| rows.len() < 4).flat_map(|(_, rows)| rows),
        );
        groups.insert("other commands", other_rows);
        String::from_iter(groups.into_iter().map(|(tag, mut rows)| {
            rows.sort();
            let title = tag[..1].to_uppercase() + &tag[1..];
            format!(
                "## {title}\n\n{}\n",
                format_table(&["Command", "Parameters", "Result", "Roles"], rows)
            )
        }))
    });
    check_generated_section("reference/commands.md", "results", |_| {
        let types = TypeCatalog::from_document(&document);
        let build_row = |name: &&str| {
            vec![
                format!("<a id=\"type-{}\"></a>{name}", name.to_lowercase()),
                format_code(types.format_definition(name)),
            ]
        };
        format_table(&["Type", "Fields"], types.named_types.iter().map(build_row))
    });
}

#[test]
fn error_table_is_up_to_date() {
    let document = fetch_document();
    let types = TypeCatalog::from_document(&document);
    let build_row = |error_schema: &Value| {
        let details = format_fields(error_schema, &|name| types.format_reference(name));
        vec![
            format_code(expect_str(&error_schema["properties"]["code"]["const"])),
            format_code(details[1..].join(", ")),
        ]
    };
    let rows = iter_array(&types.schemas["Problem"]["oneOf"]).map(build_row);
    check_generated_section("reference/api.md", "errors", |old_table| {
        format_annotated_table(
            old_table,
            &["`code`", "Details", "HTTP status", "Description"],
            rows,
        )
    });
}
