//! Fuzzes the snapshot decoder. Decoding must not panic, and a decoded value must be encodable and
//! decodable again.

#![no_main]

use std::sync::LazyLock;

use docket::{
    domain::{MenuId, StoreId, cart::CartId, order::ledger::Totals},
    storage::{
        AlertsState, CartState, MenuState, OrderState, StoreReceipt, StoreState, TokensState,
        archive::ArchiveMetadata, codec, codec::SNAPSHOT_VERSION, format, format::SnapshotType,
    },
};
use docket_fuzz::{Mutation, get_fixture_path};

const CHECKSUM_BYTES: usize = 4;

static SAMPLES: LazyLock<Vec<Vec<u8>>> =
    LazyLock::new(|| (1..=SNAPSHOT_VERSION).flat_map(read_fixture_snapshots).collect());

libfuzzer_sys::fuzz_target!(|mutation: Mutation<'_>| {
    let bytes = &mutation.apply(&SAMPLES);
    check_round_trip::<OrderState>(bytes);
    check_round_trip::<(CartId, CartState)>(bytes);
    check_round_trip::<StoreState>(bytes);
    check_round_trip::<(MenuId, MenuState)>(bytes);
    check_round_trip::<TokensState>(bytes);
    check_round_trip::<AlertsState>(bytes);
    check_round_trip::<ArchiveMetadata>(bytes);
    check_round_trip::<Totals>(bytes);
    check_round_trip::<Vec<(StoreId, [u64; 2], (u64, StoreReceipt))>>(bytes);
});

/// Returns the snapshots in the fixture of format `version`, without their checksums.
fn read_fixture_snapshots(version: u8) -> Vec<Vec<u8>> {
    let uri = format!("file:{}?immutable=1", get_fixture_path(version, "archive.db").display());
    let archive = rusqlite::Connection::open(uri).unwrap();
    let tables = ["state", "orders", "carts", "keys", "totals"];
    let query = tables.map(|table| format!("SELECT image FROM {table}")).join(" UNION ");
    let mut statement = archive.prepare(query).unwrap();
    let blobs = statement.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
    blobs.map(Result::unwrap).map(|blob| blob[..blob.len() - CHECKSUM_BYTES].to_vec()).collect()
}

/// If `bytes` decode as a `T`, asserts that the encoding of that value decodes too.
fn check_round_trip<T: SnapshotType>(bytes: &[u8]) {
    if let Ok(value) = format::decode_snapshot::<T>(bytes) {
        format::decode_snapshot::<T>(&codec::encode_snapshot(&value)).unwrap();
    }
}
