//! The description of a type of event, and the macro that declares a table of them.

use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::json;

/// The name and schema of a type of event.
pub struct EventType {
    pub name: &'static str,
    pub(super) build_envelope_schema: fn(&str) -> Schema,
}

impl EventType {
    /// Builds the JSON Schema of an event of this type, including its envelope.
    pub fn build_schema(&self) -> Schema {
        let mut schema = (self.build_envelope_schema)(self.name);
        schema.ensure_object()["properties"]["type"] = json!({"const": self.name});
        schema
    }
}

/// The body of an event that has no fields of its own.
#[derive(Serialize, JsonSchema)]
pub struct EmptyData {}

/// Defines the enum `$data` and the function `$list` from rows of `"type name" Variant(data type);`.
/// An optional `includes Variant(type);` nests another such enum.
macro_rules! define_event_types {
    (
        enum $data:ident; fn $list:ident; $(includes $nested_variant:ident($nested:ty);)?
        $($name:literal $variant:ident($body:ty);)*
    ) => {
        #[derive(serde::Serialize)]
        #[serde(untagged)]
        #[allow(clippy::large_enum_variant, reason = "an event is built on the stack, and not kept")]
        pub enum $data<'a> {
            $($nested_variant($nested),)?
            $($variant($body),)*
        }

        impl $data<'_> {
            pub fn get_type_name(&self) -> &'static str {
                match self {
                    $($data::$nested_variant(nested) => nested.get_type_name(),)?
                    $($data::$variant(_) => $name,)*
                }
            }
        }

        pub(super) const fn $list<'a>() -> &'a [EventType] {
            use super::envelope::build_envelope_schema;
            &[$(EventType { name: $name, build_envelope_schema: build_envelope_schema::<$body> },)*]
        }
    };
}

pub(super) use define_event_types;
