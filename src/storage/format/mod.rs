//! The versions of the stored format.
//!
//! The current version is the serde layout of [`Record`] and of each [`SnapshotType`].
//! `tests/engine/format` pins that layout. Each earlier released version has a submodule of frozen
//! types, which are only decoded and converted. `docs/internals/format.md` lists the steps for
//! changing a stored type.

mod upgrade;
pub(super) mod v1;

use docket_wal::Lsn;
use foldhash::HashMap;
use serde::{Serialize, de::DeserializeOwned};
pub use upgrade::Upgrade;

use super::{
    AlertsState, CartState, MenuState, OrderState, Record, StoreKeyEntry, StoreState, TokensState,
    archive::ArchiveMetadata,
    codec::{RECORD_VERSION, SNAPSHOT_VERSION, decode_body},
};
use crate::domain::{MenuId, StoreId, cart::CartId, order::ledger::Totals};

/// Decodes a record of any supported version. The error is the reason why `bytes` is invalid.
pub fn decode_record(bytes: &[u8]) -> Result<Record, String> {
    match bytes {
        [RECORD_VERSION, body @ ..] => decode_body(body),
        [1, body @ ..] => decode_body(body).map(v1::Record::upgrade),
        _ => Err(describe_unknown_version(bytes, RECORD_VERSION)),
    }
}

/// Decodes a snapshot of any supported version. The error is the reason why `bytes` is invalid.
pub fn decode_snapshot<T: SnapshotType>(bytes: &[u8]) -> Result<T, String> {
    match bytes {
        [SNAPSHOT_VERSION, body @ ..] => decode_body(body),
        [1, body @ ..] => decode_body(body).map(T::V1::upgrade),
        _ => Err(describe_unknown_version(bytes, SNAPSHOT_VERSION)),
    }
}

fn describe_unknown_version(bytes: &[u8], current_version: u8) -> String {
    let Some(version) = bytes.first() else { return "the data is empty".into() };
    format!(
        "unsupported format version {version}; this build reads versions 1 to {current_version}"
    )
}

/// A type that is stored in a row of the archive.
pub trait SnapshotType: Serialize + DeserializeOwned {
    /// The type's layout in format version 1.
    type V1: DeserializeOwned + Upgrade<Self>;
}

impl<T: SnapshotType> SnapshotType for Box<T> {
    type V1 = Box<T::V1>;
}

macro_rules! impl_snapshot_types {
    ($($current:ty => $v1:ty;)*) => {$(
        impl SnapshotType for $current {
            type V1 = $v1;
        }
    )*};
}

impl_snapshot_types! {
    ArchiveMetadata => v1::ArchiveMetadata;
    (MenuId, MenuState) => (MenuId, v1::MenuState);
    StoreState => v1::StoreState;
    TokensState => v1::TokensState;
    AlertsState => v1::AlertsState;
    HashMap<StoreId, Lsn> => Vec<(StoreId, Lsn)>;
    OrderState => v1::OrderState;
    (CartId, CartState) => (CartId, v1::CartState);
    Vec<StoreKeyEntry> => Vec<v1::StoreKeyEntry>;
    Totals => v1::Totals;
}
