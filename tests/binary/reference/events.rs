//! The table of event types and their `data` fields, generated from the event schemas.

use docket::outbox::events::EVENT_TYPES;

use super::{
    check_generated_section, format_annotated_table, format_code, format_table, schema_notation::*,
};

fn list_data_fields(name: &str) -> Vec<String> {
    let schema =
        EVENT_TYPES.iter().find(|event_type| event_type.name == name).unwrap().build_schema();
    format_fields(&schema.as_value()["properties"]["data"], INLINE)
}

#[test]
fn event_table_is_up_to_date() {
    let header_fields = list_data_fields("order.accepted");
    let mut content_fields = list_data_fields("order.placed");
    content_fields.retain(|field| !header_fields.contains(field));
    let field_groups = [("Order header", header_fields), ("Order contents", content_fields)];
    let build_row = |name: &str| {
        let mut remaining_fields = list_data_fields(name);
        let mut cells = Vec::new();
        for (group_name, fields) in &field_groups {
            if fields.iter().all(|field| remaining_fields.contains(field)) {
                remaining_fields.retain(|field| !fields.contains(field));
                cells.push(group_name.to_string());
            }
        }
        cells.extend(
            (!remaining_fields.is_empty()).then(|| format_code(remaining_fields.join(", "))),
        );
        vec![format_code(name), cells.join(", ")]
    };
    check_generated_section("reference/events.md", "types", |old_table| {
        let types = format_annotated_table(
            old_table,
            &["Type", "`data`", "Description"],
            EVENT_TYPES.iter().map(|event_type| build_row(event_type.name)),
        );
        let field_groups = field_groups.iter().map(|(group_name, fields)| {
            vec![group_name.to_string(), format_code(fields.join(", "))]
        });
        format!("{types}\n{}", format_table(&["Field group", "Fields"], field_groups))
    });
}
