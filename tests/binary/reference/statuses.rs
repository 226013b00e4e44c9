//! The order status diagram, generated from the transition table.

use docket::domain::order::{Cause, Status};
use schemars::{JsonSchema, schema_for};
use serde::de::DeserializeOwned;

use super::{check_generated_section, schema_notation::list_enum_values};

fn list_variants<T: JsonSchema + DeserializeOwned>() -> Vec<T> {
    let schema = schema_for!(T).to_value();
    list_enum_values(&schema)
        .into_iter()
        .map(|value| serde_json::from_value(value.into()).unwrap())
        .collect()
}

#[test]
fn status_diagram_is_up_to_date() {
    let statuses = list_variants::<Status>();
    let causes = list_variants::<Cause>();
    // A transition that all of these statuses share is drawn once, from their subgraph.
    let grouped_statuses =
        Vec::from_iter(statuses.iter().filter(|status| status.get_next(Cause::Fail).is_some()));
    let mut edges = indexmap::IndexMap::<_, indexmap::IndexSet<_>>::new();
    for from in &statuses {
        for &cause in &causes {
            let Some(to) = from.get_next(cause) else { continue };
            let is_shared = grouped_statuses.contains(&from)
                && grouped_statuses.iter().all(|status| status.get_next(cause) == Some(to));
            let from = if is_shared { "fulfillment".into() } else { from.to_string() };
            edges.entry((from, to.to_string())).or_default().insert(cause.to_string());
        }
    }
    let subgraph_lines =
        String::from_iter(grouped_statuses.iter().map(|status| format!("    {status}\n")));
    let mut edge_lines = String::new();
    for ((from, to), causes) in edges {
        edge_lines += &format!("  {from} -->|{}| {to}\n", Vec::from_iter(causes).join(", "));
    }
    check_generated_section("reference/orders.md", "statuses", |_| {
        format!(
            "```mermaid\nflowchart TD\n  subgraph fulfillment [In fulfillment]\n{subgraph_lines}  end\n{edge_lines}```"
        )
    });
}
