//! Tax rates in version 1.

use serde::Deserialize;

use crate::{domain, storage::format::upgrade::Upgrade};

/// A tax rate in whole basis points.
#[derive(Deserialize)]
pub struct Rate(u16);

impl Upgrade<domain::Rate> for Rate {
    fn upgrade(self) -> domain::Rate {
        domain::Rate(u32::from(self.0) * domain::Rate::PER_BASIS_POINT)
    }
}
