//! Formats a JSON Schema in the manual's notation: `lines: [{sku, note?}], to: cart|saved`.

use serde_json::Value;

/// The values of a larger enum are omitted. The manual lists them where it explains them.
const MAX_LISTED_VARIANTS: usize = 6;

pub fn iter_array(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

pub fn expect_str(string: &Value) -> &str {
    string.as_str().unwrap()
}

/// Formats a `$ref`, given the name of the schema that it refers to.
pub type ReferenceFormatter<'a> = &'a dyn Fn(&str) -> String;

/// The formatter for a schema that must have no `$ref`.
pub const INLINE: ReferenceFormatter = &|name| panic!("unexpected $ref to {name}");

pub fn format_field(
    name: &str,
    is_required: bool,
    schema: &Value,
    format_reference: ReferenceFormatter,
) -> String {
    let name = if is_required { name.to_string() } else { format!("{name}?") };
    match format_schema(schema, format_reference) {
        notation if notation.is_empty() => name,
        notation => format!("{name}: {notation}"),
    }
}

/// Formats each field of `object`. Required fields come first, in declaration order.
pub fn format_fields(object: &Value, format_reference: ReferenceFormatter) -> Vec<String> {
    let required = Vec::from_iter(iter_array(&object["required"]).map(expect_str));
    let mut properties = Vec::from_iter(object["properties"].as_object().into_iter().flatten());
    properties.sort_by_key(|(name, _)| {
        required.iter().position(|required_name| required_name == name).unwrap_or(usize::MAX)
    });
    let mut fields = Vec::from_iter(properties.iter().map(|(name, schema)| {
        format_field(name, required.contains(&name.as_str()), schema, format_reference)
    }));
    let alternatives = format_alternatives(object, format_reference);
    fields.extend(
        (!fields.is_empty() && !alternatives.is_empty()).then(|| format!("and {alternatives}")),
    );
    fields
}

/// Returns the notation for `schema`, which is empty for a plain string, number or boolean.
pub fn format_schema(schema: &Value, format_reference: ReferenceFormatter) -> String {
    let or_default = |notation: String, default: &str| {
        if notation.is_empty() { default.into() } else { notation }
    };
    if let Some(path) = schema["$ref"].as_str() {
        format_reference(path.rsplit('/').next().unwrap())
    } else if let Some(value) = get_map_value_schema(schema) {
        format!("{{*: {}}}", or_default(format_schema(value, format_reference), "…"))
    } else if schema["properties"].is_object() {
        format!("{{{}}}", format_fields(schema, format_reference).join(", "))
    } else if schema["items"].is_object() {
        format!("[{}]", or_default(format_schema(&schema["items"], format_reference), "…"))
    } else if schema["prefixItems"].is_array() {
        format!("[{}]", Vec::from_iter(iter_array(&schema["prefixItems"]).map(|_| "…")).join(", "))
    } else {
        format_alternatives(schema, format_reference)
    }
}

/// Returns the schema of the values, if `schema` is a map. A map that is keyed by a large enum
/// appears as an object whose fields are all optional and have the same schema.
fn get_map_value_schema(schema: &Value) -> Option<&Value> {
    let Some(fields) = schema["properties"].as_object() else {
        return schema.get("additionalProperties").filter(|schema| schema.is_object());
    };
    let is_map = fields.len() > MAX_LISTED_VARIANTS && schema["required"].is_null();
    fields.values().next().filter(|first| is_map && fields.values().all(|schema| schema == *first))
}

/// Returns the string values that `schema` allows, if it is an enum.
pub fn list_enum_values(schema: &Value) -> Vec<&str> {
    let direct_values =
        iter_array(&schema["enum"]).chain([&schema["const"]]).filter_map(Value::as_str);
    direct_values.chain(iter_array(&schema["oneOf"]).flat_map(list_enum_values)).collect()
}

fn format_alternatives(schema: &Value, format_reference: ReferenceFormatter) -> String {
    let values = list_enum_values(schema);
    if !values.is_empty() {
        return if values.len() > MAX_LISTED_VARIANTS { String::new() } else { values.join("|") };
    }
    let notations = iter_array(&schema["oneOf"])
        .chain(iter_array(&schema["anyOf"]))
        .map(|alternative| format_schema(alternative, format_reference));
    Vec::from_iter(notations.filter(|notation| !notation.is_empty())).join(" or ")
}
