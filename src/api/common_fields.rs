//! Extracts the fields that commands have in common (target id, idempotency key and version) from
//! a JSON object, in the same pass that deserializes the other fields into the command's body type.
//! `#[serde(flatten)]` would buffer the object and lose error paths.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IntoDeserializer, MapAccess, Visitor},
};

use crate::domain::{IdempotencyKey, validation::bounded_integer};

bounded_integer!(Version(u64), "a version", 0, u32::MAX as i64);

/// The JSON names of a command's target id, idempotency key and version, in that order. An element
/// is `None` if the command does not accept that field.
pub type CommonFieldNames = [Option<&'static str>; 3];

/// The values of the common fields. `None` means absent, and `Some(None)` means `null`.
pub struct CommonFields<I> {
    pub id: Option<I>,
    pub key: Option<Option<IdempotencyKey>>,
    pub version: Option<Option<Version>>,
}

/// Deserializes an object into its common fields, with an id of type `I`, and a body of type `B`.
pub struct CommonFieldsSeed<I, B>(CommonFieldNames, PhantomData<(I, B)>);

impl<I, B> CommonFieldsSeed<I, B> {
    pub fn new(names: CommonFieldNames) -> Self {
        CommonFieldsSeed(names, PhantomData)
    }
}

impl<I, B> Clone for CommonFieldsSeed<I, B> {
    fn clone(&self) -> Self {
        CommonFieldsSeed::new(self.0)
    }
}

impl<'de, I: Deserialize<'de>, B: Deserialize<'de>> DeserializeSeed<'de>
    for CommonFieldsSeed<I, B>
{
    type Value = (CommonFields<I>, B);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, I: Deserialize<'de>, B: Deserialize<'de>> Visitor<'de> for CommonFieldsSeed<I, B> {
    type Value = (CommonFields<I>, B);

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let mut deserializer = BodyDeserializer {
            map,
            common_fields: CommonFields { id: None, key: None, version: None },
            name_seed: FieldNameSeed { common_names: self.0, body_names: &[] },
        };
        let body = B::deserialize(&mut deserializer)?;
        Ok((deserializer.common_fields, body))
    }
}

/// Yields the entries of `map`, except the common fields, which it stores in `common_fields`.
struct BodyDeserializer<A, I> {
    map: A,
    common_fields: CommonFields<I>,
    name_seed: FieldNameSeed,
}

impl<'de, A: MapAccess<'de>, I: Deserialize<'de>> Deserializer<'de>
    for &mut BodyDeserializer<A, I>
{
    type Error = A::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.name_seed.body_names = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, A: MapAccess<'de>, I: Deserialize<'de>> MapAccess<'de> for BodyDeserializer<A, I> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(name) = self.map.next_key_seed(self.name_seed)? {
            let [id_name, key_name, version_name] = self.name_seed.common_names;
            let fields = &mut self.common_fields;
            let is_duplicate = if Some(name) == id_name {
                fields.id.replace(self.map.next_value()?).is_some()
            } else if Some(name) == key_name {
                fields.key.replace(self.map.next_value()?).is_some()
            } else if Some(name) == version_name {
                fields.version.replace(self.map.next_value()?).is_some()
            } else {
                return seed.deserialize(name.into_deserializer()).map(Some);
            };
            if is_duplicate {
                return Err(de::Error::duplicate_field(name));
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

/// Deserializes an object key to the matching field name, and rejects an unknown key.
#[derive(Clone, Copy)]
struct FieldNameSeed {
    common_names: CommonFieldNames,
    body_names: &'static [&'static str],
}

impl FieldNameSeed {
    fn list_names(self) -> impl Iterator<Item = &'static str> {
        self.common_names.into_iter().flatten().chain(self.body_names.iter().copied())
    }
}

impl<'de> DeserializeSeed<'de> for FieldNameSeed {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<&'static str, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

impl Visitor<'_> for FieldNameSeed {
    type Value = &'static str;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a field name")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<&'static str, E> {
        let common_name = self.common_names.iter().flatten().find(|name| **name == key);
        if let Some(name) =
            common_name.or_else(|| self.body_names.iter().find(|name| **name == key))
        {
            return Ok(name);
        }
        let names = Vec::from_iter(self.list_names());
        let accepted_names = if names.is_empty() { "none".into() } else { names.join(", ") };
        Err(E::custom(format_args!("unknown field; this command takes {accepted_names}")))
    }
}
