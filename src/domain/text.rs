//! String types for caller-supplied text, with length limits in bytes.

use std::{fmt, ops::Deref};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::validation::schema;

/// Deserializes a string of `min` to `max` bytes. The length of stored text is not checked.
fn deserialize_bounded_text<'de, D: Deserializer<'de>>(
    deserializer: D,
    min: usize,
    max: usize,
) -> Result<CompactString, D::Error> {
    let is_client_input = deserializer.is_human_readable();
    let text = CompactString::deserialize(deserializer)?;
    if is_client_input && !(min..=max).contains(&text.len()) {
        let length = text.len();
        return Err(de::Error::custom(format_args!(
            "{length} bytes of text, expected {min} to {max}"
        )));
    }
    Ok(text)
}

/// Defines string newtypes, each with the range of byte lengths that input may have.
macro_rules! bounded_strings {
    ($($(#[$doc:meta])* $name:ident($inner:ty): $min:literal..=$max:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name($inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserialize_bounded_text(deserializer, $min, $max).map(|text| $name(text.into()))
            }
        }

        schema!($name, {"type": "string", "minLength": $min, "maxLength": $max});

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                $name(CompactString::from(text).into())
            }
        }

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

bounded_strings! {
    StoreId(CompactString): 1..=128;
    MenuId(CompactString): 1..=128;
    Sku(CompactString): 1..=128;
    GroupId(CompactString): 1..=128;
    OptionId(CompactString): 1..=128;
    PaymentId(CompactString): 1..=128;
    CustomerId(CompactString): 1..=128;
    /// A caller-defined identifier, such as a channel, a payment method or an id in another system.
    Label(CompactString): 1..=128;
    /// A token's name, or a customer's or guest's cart id.
    CallerName(CompactString): 1..=133;
    /// The backend's name for a member of a group cart.
    Member(Box<CompactString>): 1..=128;
    IdempotencyKey(CompactString): 1..=255;
    /// The display name of a store, an item, an option or a fee.
    Name(CompactString): 1..=256;
    /// Free text. Boxed, because most lines and timeline entries have no note.
    Note(Box<CompactString>): 0..=1000;
}

/// An opaque JSON object, stored in compact form with sorted keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Metadata(Box<CompactString>);

impl Metadata {
    /// The size limit of the compact form.
    const MAX_BYTES: usize = 4096;
    /// The size limit before parsing, which costs many times the input's length. It leaves room for
    /// whitespace and escapes.
    const MAX_RAW_BYTES: usize = 16 * Metadata::MAX_BYTES;
}

schema!(Metadata, {"type": "object"});

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        let raw: &serde_json::value::RawValue =
            serde_json::from_str(&self.0).map_err(ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Box::deserialize(deserializer).map(Metadata);
        }
        let build_length_error = |length: usize| {
            let max = Metadata::MAX_BYTES;
            Err(de::Error::custom(format_args!("{length} bytes of JSON, expected at most {max}")))
        };
        let raw = Box::<serde_json::value::RawValue>::deserialize(deserializer)?;
        if raw.get().len() > Metadata::MAX_RAW_BYTES {
            return build_length_error(raw.get().len());
        }
        let fields = serde_json::from_str(raw.get())
            .map_err(|_| de::Error::custom("expected an object, nested less than 128 deep"))?;
        let text = serde_json::Value::Object(fields).to_string();
        if text.len() > Metadata::MAX_BYTES {
            return build_length_error(text.len());
        }
        Ok(Metadata(Box::new(text.into())))
    }
}
