//! Serde helpers that validate the structure and ranges of input during deserialization.
//!
//! Validation applies only to human-readable formats (requests and configuration). Stored records
//! are decoded without it, so that tightening a limit cannot make old records unreadable.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};

/// A `T` that must be a JSON object. Serde's derive would also accept an array of its fields.
pub struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
            type Value = T;
            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an object")
            }
            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }
        if deserializer.is_human_readable() {
            deserializer.deserialize_map(ObjectVisitor(PhantomData)).map(Object)
        } else {
            T::deserialize(deserializer).map(Object)
        }
    }
}

/// For `deserialize_with`, on a field that is an object.
pub fn deserialize_object<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Object::deserialize(deserializer).map(|object| object.0)
}

/// For `deserialize_with`, on a field that is an object or null.
pub fn deserialize_optional_object<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(Option::<Object<T>>::deserialize(deserializer)?.map(|object| object.0))
}

/// For `deserialize_with`, on a field that is a list of objects.
pub fn deserialize_object_list<'de, D, T, const MIN: usize, const MAX: usize>(
    deserializer: D,
) -> Result<List<T, MIN, MAX>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let list = List::<Object<T>, MIN, MAX>::deserialize(deserializer)?;
    Ok(List(list.0.into_iter().map(|object| object.0).collect()))
}

/// For `deserialize_with`, on a field that is a unit enum variant given as a string, or null if the
/// field is an `Option`. Serde's derive would also accept `{"variant": null}`.
pub fn deserialize_unit_variant<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    if !deserializer.is_human_readable() {
        return T::deserialize(deserializer);
    }
    let variant_name = serde_json::Value::from(Option::<String>::deserialize(deserializer)?);
    T::deserialize(variant_name).map_err(de::Error::custom)
}

/// A list of `MIN` to `MAX` values. Null deserializes as an empty list.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct List<T, const MIN: usize, const MAX: usize>(pub Vec<T>);

impl<T, const MAX: usize> Default for List<T, 0, MAX> {
    fn default() -> Self {
        List(Vec::new())
    }
}

impl<T, const MIN: usize, const MAX: usize> Deref for List<T, MIN, MAX> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: JsonSchema, const MIN: usize, const MAX: usize> JsonSchema for List<T, MIN, MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("ListOf{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let items = generator.subschema_for::<T>();
        json_schema!({"type": "array", "items": items, "minItems": MIN, "maxItems": MAX})
    }
}

impl<'de, T: Deserialize<'de>, const MIN: usize, const MAX: usize> Deserialize<'de>
    for List<T, MIN, MAX>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListVisitor<T, const MIN: usize, const MAX: usize>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>, const MIN: usize, const MAX: usize> Visitor<'de>
            for ListVisitor<T, MIN, MAX>
        {
            type Value = Vec<T>;
            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "a list of {MIN} to {MAX} entries")
            }
            fn visit_none<E: de::Error>(self) -> Result<Vec<T>, E> {
                if MIN == 0 { Ok(Vec::new()) } else { Err(E::invalid_length(0, &self)) }
            }
            fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<T>, D::Error> {
                deserializer.deserialize_seq(self)
            }
            fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Vec<T>, A::Error> {
                let mut values = Vec::new();
                while let Some(value) = sequence.next_element()? {
                    if values.len() == MAX {
                        return Err(de::Error::custom(format_args!("more than {MAX} entries")));
                    }
                    values.push(value);
                }
                if values.len() < MIN {
                    return Err(de::Error::invalid_length(values.len(), &self));
                }
                Ok(values)
            }
        }
        if deserializer.is_human_readable() {
            deserializer.deserialize_option(ListVisitor::<T, MIN, MAX>(PhantomData)).map(List)
        } else {
            Vec::deserialize(deserializer).map(List)
        }
    }
}

/// Deserializes an integer in `min..=max`.
pub struct BoundedIntegerVisitor {
    /// Names the value in error messages, such as "a quantity".
    pub description: &'static str,
    pub min: i64,
    pub max: i64,
}

impl Visitor<'_> for BoundedIntegerVisitor {
    type Value = i64;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} from {} to {}", self.description, self.min, self.max)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<i64, E> {
        let is_in_range = (self.min..=self.max).contains(&value);
        if is_in_range {
            Ok(value)
        } else {
            Err(E::invalid_value(de::Unexpected::Signed(value), &self))
        }
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<i64, E> {
        match i64::try_from(value) {
            Ok(value) => self.visit_i64(value),
            Err(_) => Err(E::invalid_value(de::Unexpected::Unsigned(value), &self)),
        }
    }
}

/// Implements `JsonSchema` as the inline `$schema`, for a type with hand-written serde impls.
macro_rules! schema {
    ($name:ty, $schema:tt) => {
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use schema;

/// Defines an integer newtype whose input must be in `$min..=$max`. `$description` names the value
/// in error messages.
macro_rules! bounded_integer {
    ($(#[$doc:meta])* $name:ident($inner:ty), $description:literal, $min:expr, $max:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub struct $name(pub $inner);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if !deserializer.is_human_readable() {
                    return <$inner>::deserialize(deserializer).map($name);
                }
                let visitor = $crate::domain::validation::BoundedIntegerVisitor {
                    description: $description,
                    min: $min,
                    max: $max,
                };
                deserializer.deserialize_i64(visitor).map(|value| $name(value as $inner))
            }
        }

        $crate::domain::validation::schema!(
            $name,
            {"type": "integer", "minimum": $min, "maximum": $max}
        );

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}
pub(crate) use bounded_integer;

/// Deserializes a string and converts it with `parse`. If `parse` returns `None`, the error
/// describes the valid input with `expected`.
pub fn deserialize_parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    struct ParsingVisitor<F> {
        expected: &'static str,
        parse: F,
    }
    impl<'de, T, F: FnOnce(&str) -> Option<T>> Visitor<'de> for ParsingVisitor<F> {
        type Value = T;
        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str(self.expected)
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            (self.parse)(text)
                .ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self.expected))
        }
        fn visit_newtype_struct<D: Deserializer<'de>>(
            self,
            deserializer: D,
        ) -> Result<T, D::Error> {
            deserializer.deserialize_str(self)
        }
    }
    if deserializer.is_human_readable() {
        return deserializer.deserialize_str(ParsingVisitor { expected, parse });
    }
    // A newtype wrapper adds no bytes, and names the type in the traced description of the stored
    // format.
    let path = std::any::type_name::<T>();
    let name = path.rsplit_once("::").map_or(path, |(_, name)| name);
    deserializer.deserialize_newtype_struct(name, ParsingVisitor { expected, parse })
}

/// Implements `Display` for unit enums with their serde names, so that each has one spelling.
macro_rules! display_by_wire_name {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )*};
}
pub(crate) use display_by_wire_name;
