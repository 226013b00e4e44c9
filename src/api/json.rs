//! Deserializes request JSON, and converts a failure to an error that names the invalid field.

use serde::de::DeserializeSeed;
use serde_json::{Deserializer, error::Category};
use serde_path_to_error::{Path, Segment, Track};

use crate::domain::CommandError;

/// Serde's messages quote the invalid value, which may be almost as large as the request.
const MAX_MESSAGE_BYTES: usize = 600;

/// The prefixes of serde messages that end with a field name, each with its replacement message.
const FIELD_ERROR_MESSAGES: [(&str, &str); 2] =
    [("missing field `", "missing required field"), ("duplicate field `", "duplicate field")];

/// Deserializes all of `json` with `seed`.
pub fn parse_json<'de, S: DeserializeSeed<'de> + Clone>(
    seed: S,
    json: &'de str,
) -> Result<S::Value, CommandError> {
    let mut deserializer = Deserializer::from_str(json);
    seed.clone()
        .deserialize(&mut deserializer)
        .and_then(|value| deserializer.end().map(|()| value))
        .map_err(|error| build_command_error(&find_error_path(seed, json), &error))
}

/// Repeats a failed deserialization with path tracking, which is too slow for the first pass.
fn find_error_path<'de>(seed: impl DeserializeSeed<'de>, json: &'de str) -> Path {
    let mut deserializer = Deserializer::from_str(json);
    let mut track = Track::new();
    let _ = seed.deserialize(serde_path_to_error::Deserializer::new(&mut deserializer, &mut track));
    track.path()
}

fn build_command_error(path: &Path, error: &serde_json::Error) -> CommandError {
    let has_path = path.iter().any(|segment| !matches!(segment, Segment::Unknown));
    let mut field_path = if has_path { path.to_string() } else { String::new() };
    let error_text = error.to_string();
    if error.classify() != Category::Data {
        return CommandError::invalid_request(
            truncate_middle(&field_path),
            format_args!("malformed JSON: {error_text}"),
        );
    }
    let message = error_text.rsplit_once(" at line ").map_or(&*error_text, |(message, _)| message);
    for (prefix, replacement) in FIELD_ERROR_MESSAGES {
        if let Some(field_name) = message.strip_prefix(prefix) {
            if has_path {
                field_path.push('.');
            }
            field_path.push_str(field_name.trim_end_matches('`'));
            return CommandError::invalid_request(field_path, replacement);
        }
    }
    CommandError::invalid_request(truncate_middle(&field_path), truncate_middle(message))
}

/// Shortens `text` to about `MAX_MESSAGE_BYTES`. Keeps both ends, because a serde message starts
/// with the actual value and ends with the expected type.
pub fn truncate_middle(text: &str) -> String {
    if text.len() <= MAX_MESSAGE_BYTES {
        return text.into();
    }
    let prefix_end = text.floor_char_boundary(MAX_MESSAGE_BYTES / 3);
    let suffix_start = text.ceil_char_boundary(text.len() - MAX_MESSAGE_BYTES * 2 / 3);
    format!("{}…{}", &text[..prefix_end], &text[suffix_start..])
}
