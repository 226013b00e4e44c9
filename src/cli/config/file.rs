//! Parses TOML settings. Errors never quote a value, because any value may be a secret. That is
//! why `confique`'s own file loader, which quotes the source line, is not used.

use std::path::Path;

use serde::{Deserialize, de::IntoDeserializer};
use toml::de::{DeTable, DeValue};

use super::ConfigLayer;
use crate::{
    cli::{UsageError, read_text_file},
    outbox::sinks::SinkConfig,
};

/// The serde messages that continue with the offending value.
const VALUE_QUOTING_PREFIXES: [&str; 3] = ["invalid type: ", "invalid value: ", "unknown variant "];

/// Reads the settings file at `path`. A parse error names the line.
pub fn read_layer(path: &Path) -> anyhow::Result<ConfigLayer> {
    let text = read_text_file(path)?;
    parse_layer(&text).map_err(|error| {
        let error_offset = error.span().map_or(0, |span| span.start);
        let line_number = 1 + text.bytes().take(error_offset).filter(|byte| *byte == b'\n').count();
        let message = redact_toml_error(&error);
        UsageError(format!("{}, line {line_number}: {message}", path.display())).into()
    })
}

/// Parses `text`, the value of `--sink`, as a TOML array of tables.
pub fn parse_sink_flag(text: &str) -> Result<Vec<SinkConfig>, UsageError> {
    DeValue::parse(text.trim())
        .and_then(|list| SinkConfig::parse_list(&list))
        .map_err(|error| UsageError(format!("--sink: {}", redact_toml_error(&error))))
}

fn parse_layer(text: &str) -> Result<ConfigLayer, toml::de::Error> {
    let table = DeTable::parse(text)?;
    let sink = table.get_ref().get("sink").map(SinkConfig::parse_list).transpose()?;
    Ok(ConfigLayer { sink, ..ConfigLayer::deserialize(table.into_deserializer())? })
}

/// Returns the message of `error` without the offending value.
fn redact_toml_error(error: &toml::de::Error) -> String {
    let message = error.message();
    let quotes_value = VALUE_QUOTING_PREFIXES.iter().any(|prefix| message.starts_with(prefix));
    match message.rsplit_once(", expected ") {
        Some((_, expected)) if quotes_value => format!("expected {expected}"),
        _ => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::config::Config;

    #[test]
    fn sample_file_contains_the_default_values() {
        let sample = parse_layer(include_str!("../../../config/docket.toml")).unwrap();
        assert!(Config::from_overrides(sample) == Config::default());
    }
}
