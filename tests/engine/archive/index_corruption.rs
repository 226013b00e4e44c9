//! A bit flip in the primary key of an index block never makes a lookup miss a row silently.

use std::fs;

use docket::{
    domain::cart::CartId,
    storage::archive::{ArchiveFile, BloomFilters},
};
use rusqlite::Connection;

use crate::harness::*;

#[test]
fn lookup_finds_row_or_reports_corruption() {
    let engine = TestEngine::with_store();
    let cart_ids = Vec::from_iter((0..700).map(|index| format!("user:{index}")));
    let build_call = |cart_id| {
        ("cart.add", json!({"cart_id": cart_id, "store_id": "s", "sku": "bread", "quantity": 1}))
    };
    assert!(engine.call_concurrently(cart_ids.iter().map(build_call)).iter().all(Result::is_ok));
    engine.checkpoint_and_evict();
    engine.stop().unwrap();
    let path = engine.get_archive_path();
    let connection = Connection::open(&path).unwrap();
    let query = "SELECT term FROM carts_index ORDER BY term LIMIT 1 OFFSET 1";
    let term: i64 = connection.query_row(query, [], |row| row.get(0)).unwrap();
    drop(connection);

    // SQLite writes the term in big-endian order, once in the table and once in its index.
    let bytes = fs::read(&path).unwrap();
    let offsets = Vec::from_iter(memchr::memmem::find_iter(&bytes, &term.to_be_bytes()));
    assert_eq!(offsets.len(), 2);
    for (offset, bit) in offsets.into_iter().flat_map(|offset| (4..8).map(move |bit| (offset, bit)))
    {
        let directory = create_temp_directory();
        let mut corrupt_bytes = bytes.clone();
        corrupt_bytes[offset] ^= 1 << bit;
        fs::write(directory.path().join("archive.db"), corrupt_bytes).unwrap();
        let archive = ArchiveFile::in_directory(directory.path())
            .open_reader(BloomFilters::default())
            .unwrap();
        let results = Vec::from_iter(
            cart_ids.iter().map(|cart_id| archive.find_cart(&CartId::parse(cart_id).unwrap())),
        );
        assert!(
            !results.iter().any(|result| matches!(result, Ok(None))),
            "flipping bit {bit} at offset {offset} made a lookup miss a cart"
        );
        assert!(results.iter().any(Result::is_err));
    }
}
