//! The id argument of `docket wal timeline` and `docket wal state`.

use std::str::FromStr;

use crate::domain::{OrderId, cart::CartId};

/// The order or cart to inspect.
#[derive(Clone)]
pub enum Subject {
    Order(OrderId),
    Cart(CartId),
}

impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Subject, &'static str> {
        if let Ok(uuid) = uuid::Uuid::try_parse(text.trim()) {
            return Ok(Subject::Order(OrderId(uuid)));
        }
        CartId::parse(text).map(Subject::Cart).ok_or(
            "expected an order's id, which is a UUID, or guest:<uuid>, user:<id> or group:<id>",
        )
    }
}
