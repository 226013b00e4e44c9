//! Cart ids and cart line ids.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::domain::{
    CustomerId, Label,
    validation::{bounded_integer, deserialize_parsed, schema},
};

/// Identifies a cart by its owner. Serialized as `guest:<uuid>`, `user:<id>` or `group:<id>`, in
/// both JSON and the log.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CartId {
    Guest(Uuid),
    User(CustomerId),
    Group(Label),
}

const EXPECTED_CART_ID: &str =
    "guest:<uuid>, user:<id> or group:<id>, with an id of 1 to 128 bytes";

impl CartId {
    /// Parses `text`, or returns `None` if it is not a valid cart id.
    pub fn parse(text: &str) -> Option<CartId> {
        match text.split_once(':').filter(|(_, id)| (1..=128).contains(&id.len()))? {
            ("guest", id) => Uuid::try_parse(id).ok().map(CartId::Guest),
            ("user", id) => Some(CartId::User(id.into())),
            ("group", id) => Some(CartId::Group(id.into())),
            _ => None,
        }
    }

    pub fn get_guest_id(&self) -> Option<Uuid> {
        if let CartId::Guest(guest_id) = self { Some(*guest_id) } else { None }
    }

    pub fn is_guest(&self) -> bool {
        matches!(self, CartId::Guest(_))
    }
}

impl fmt::Display for CartId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            CartId::Guest(id) => write!(formatter, "guest:{id}"),
            CartId::User(id) => write!(formatter, "user:{id}"),
            CartId::Group(id) => write!(formatter, "group:{id}"),
        }
    }
}

impl Serialize for CartId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for CartId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, EXPECTED_CART_ID, CartId::parse)
    }
}

/// The `cart_id` parameter of a request. `None` is written `me`, and means the caller's own cart.
pub struct CartSelector(pub Option<CartId>);

impl<'de> Deserialize<'de> for CartSelector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, EXPECTED_CART_ID, |text| match text {
            "me" => Some(CartSelector(None)),
            _ => Some(CartSelector(Some(CartId::parse(text)?))),
        })
    }
}

bounded_integer!(
    /// Identifies a line within its cart. Ids increase, and a line keeps its id when it moves
    /// between lists.
    CartLineId(u32),
    "a line id",
    1,
    u32::MAX as i64
);
schema!(CartId, {"type": "string", "pattern": "^(guest|user|group):"});
schema!(CartSelector, {"type": "string", "pattern": "^(me$|(guest|user|group):)"});
