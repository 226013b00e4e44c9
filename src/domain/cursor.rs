//! Opaque pagination cursors.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, ser::Error};

use super::validation::deserialize_parsed;

/// A position in a list, serialized as the URL-safe base64 of the JSON array `[position]`.
#[derive(Debug)]
pub struct Cursor<T>(pub T);

impl<T: Serialize> Serialize for Cursor<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = serde_json::to_vec(&[&self.0]).map_err(S::Error::custom)?;
        serializer.serialize_str(&BASE64.encode(json))
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Cursor<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, "a next_cursor from this command", |text| {
            let json = BASE64.decode(text).ok()?;
            let [position]: [T; 1] = serde_json::from_slice(&json).ok()?;
            Some(Cursor(position))
        })
    }
}

impl<T> JsonSchema for Cursor<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Cursor".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
