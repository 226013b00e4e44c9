//! The `auth.jwt.audience` setting: one string, or a list of them.

use std::str::FromStr;

use serde::Deserialize;

/// A JWT's `aud` must contain one of these values.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings for auth.jwt.audience")]
pub enum Audience {
    One(String),
    List(Vec<String>),
}

impl Audience {
    pub(super) fn as_slice(&self) -> &[String] {
        match self {
            Audience::One(value) => std::slice::from_ref(value),
            Audience::List(values) => values,
        }
    }
}

/// Parses a flag or a variable. A list is written as a TOML array, because one audience may
/// contain commas or spaces, as a distinguished name does.
impl FromStr for Audience {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Audience, Self::Err> {
        let elements = text.trim().strip_prefix('[').unwrap_or_default();
        if !elements.trim_start().starts_with(['"', '\'', ']']) {
            return Ok(Audience::One(text.into()));
        }
        let list = toml::de::ValueDeserializer::parse(text.trim()).and_then(Vec::deserialize);
        list.map(Audience::List).or(Err(r#"expected a list of strings, such as ["web", "app"]"#))
    }
}
