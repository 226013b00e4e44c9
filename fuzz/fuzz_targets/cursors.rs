//! Fuzzes the parsers of list cursors and feed sequences. Parsing must not panic, and an accepted
//! value must survive a serialization round trip.

#![no_main]

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use docket::{
    domain::{cursor::Cursor, order::ledger::LedgerPosition},
    outbox::Sequence,
};
use docket_fuzz::Mutation;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{from_value, json};

static SAMPLES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let order_cursor = "[7380000000000000]";
    let ledger_cursor = r#"[["2027-02-06T03:00:00.000Z","gangnam",7380000000000000]]"#;
    let sequence = "00000000000000077999";
    [order_cursor, ledger_cursor, sequence].map(Vec::from)
});

libfuzzer_sys::fuzz_target!(|mutation: Mutation<'_>| {
    let bytes = mutation.apply(&*SAMPLES);
    for text in [&*BASE64.encode(&bytes), &String::from_utf8_lossy(&bytes)] {
        check_round_trip::<Cursor<i64>>(text);
        check_round_trip::<Cursor<LedgerPosition>>(text);
        if let Some(sequence) = check_round_trip::<Sequence>(text) {
            assert!(sequence.get_last_complete_lsn() <= sequence.lsn());
        }
    }
});

/// Parses `text` as a `T`. If it is valid, asserts that it round-trips and returns it.
fn check_round_trip<T: Serialize + DeserializeOwned>(text: &str) -> Option<T> {
    let value = from_value::<T>(text.into()).ok()?;
    assert_eq!(json!(from_value::<T>(json!(value)).unwrap()), json!(value));
    Some(value)
}
