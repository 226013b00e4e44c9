//! Parses and validates the `[[sink]]` tables of the configuration.

use anyhow::{Context, ensure};
use serde::{
    Deserialize,
    de::{Error as _, IntoDeserializer},
};
use toml::{
    Spanned,
    de::{DeValue, Error},
};

use super::{
    delivery::Delivery,
    kinds::{Kind, KindConfig},
    settings::StartPosition,
};
use crate::{domain::Label, outbox::events::EVENT_TYPES};

/// The settings that every kind of sink has.
const COMMON_SETTING_NAMES: [&str; 4] = ["kind", "name", "types", "start"];

/// One parsed `[[sink]]` table.
#[derive(PartialEq)]
pub struct SinkConfig {
    common: CommonSettings,
    kind: KindConfig,
}

#[derive(Deserialize)]
#[serde(expecting = "a table with a name and a kind")]
struct KindTag {
    kind: Kind,
}

#[derive(PartialEq, Deserialize)]
struct CommonSettings {
    name: Label,
    /// Event types, or prefixes followed by `*`. Defaults to every type.
    types: Option<Vec<String>>,
    /// The default depends on the kind.
    start: Option<StartPosition>,
}

/// A sink with validated settings that has not been started.
pub struct ConfiguredSink {
    pub(super) name: Label,
    pub(super) kind: &'static str,
    pub(super) event_types: Vec<&'static str>,
    pub(super) start: StartPosition,
    pub(super) delivery: Box<dyn Delivery>,
}

impl SinkConfig {
    /// Parses `list`, an array of tables. `#[serde(flatten)]` would lose the line numbers of errors.
    pub fn parse_list(list: &Spanned<DeValue<'_>>) -> Result<Vec<SinkConfig>, Error> {
        let tags = Vec::<KindTag>::deserialize(list.clone().into_deserializer())?;
        let tables = list.get_ref().as_array().into_iter().flatten();
        tags.into_iter()
            .zip(tables)
            .map(|(tag, table)| Self::parse_table(tag.kind, table))
            .collect()
    }

    fn parse_table(kind: Kind, table: &Spanned<DeValue<'_>>) -> Result<SinkConfig, Error> {
        let mut kind_table = table.clone();
        let DeValue::Table(settings) = kind_table.get_mut() else {
            return Err(Error::custom("expected a table with a name and a kind"));
        };
        for name in COMMON_SETTING_NAMES {
            settings.remove(name);
        }
        // Parsed first, so that a misspelled `name` is reported as unknown instead of as missing.
        let kind = KindConfig::parse_settings(kind, kind_table.into_deserializer())?;
        let common = CommonSettings::deserialize(table.clone().into_deserializer())?;
        Ok(SinkConfig { common, kind })
    }

    /// Validates `configs` and builds their sinks. Opens no connection.
    pub fn build_sinks(configs: &[SinkConfig]) -> anyhow::Result<Vec<ConfiguredSink>> {
        let mut sinks = Vec::<ConfiguredSink>::new();
        for config in configs {
            let name = &*config.common.name;
            let is_duplicate = sinks.iter().any(|sink| sink.name.eq_ignore_ascii_case(name));
            ensure!(!is_duplicate, "two sinks are named {name:?}");
            sinks.push(config.build_sink().with_context(|| format!("{name:?}"))?);
        }
        Ok(sinks)
    }

    fn build_sink(&self) -> anyhow::Result<ConfiguredSink> {
        let CommonSettings { name, types, start } = &self.common;
        // The name is part of the cursor file's path.
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || matches!(character, '-' | '_');
        ensure!(name.chars().all(is_allowed), "name must contain only A-Z, a-z, 0-9, - and _");
        Ok(ConfiguredSink {
            name: name.clone(),
            kind: (&self.kind).into(),
            event_types: resolve_event_types(types.as_deref().unwrap_or(&["*".into()]))?,
            start: start.unwrap_or(self.kind.get_default_start()),
            delivery: self.kind.build_delivery()?,
        })
    }
}

/// Returns the event types that match `patterns`. Each pattern must match at least one.
fn resolve_event_types(patterns: &[String]) -> anyhow::Result<Vec<&'static str>> {
    ensure!(!patterns.is_empty(), "types is empty; omit it to receive every event");
    let mut type_names = Vec::new();
    for pattern in patterns {
        let is_match = |name: &&str| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        };
        let previous_count = type_names.len();
        type_names.extend(EVENT_TYPES.iter().map(|event_type| event_type.name).filter(is_match));
        ensure!(type_names.len() > previous_count, "types: no event type matches {pattern:?}");
    }
    Ok(type_names)
}
