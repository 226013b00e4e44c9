//! The CloudEvents envelope and its JSON Schema.

use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::Serialize;
use uuid::Uuid;

use crate::{domain::Timestamp, outbox::Sequence};

#[derive(Serialize, JsonSchema)]
pub struct Envelope<'a, D> {
    pub specversion: &'static str,
    /// Identical in every delivery of the event.
    pub id: Uuid,
    pub source: &'static str,
    pub r#type: &'static str,
    pub subject: &'a str,
    pub time: Timestamp,
    pub sequence: Sequence,
    pub data: D,
}

/// Builds the schema, named `title`, of an envelope whose `data` has type `D`.
pub fn build_envelope_schema<D: JsonSchema>(title: &str) -> Schema {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<Envelope<D>>();
    schema.insert("title".into(), title.into());
    schema
}
