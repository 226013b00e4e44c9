//! Inspects the archive, and counts the orders and carts that are in memory.

use std::path::PathBuf;

use rusqlite::Connection;

use super::{TestEngine, json};

/// The numbers of orders and carts in memory.
#[derive(Debug, PartialEq)]
pub struct InMemoryCounts {
    pub orders: u64,
    pub carts: u64,
}

impl TestEngine {
    pub fn count_in_memory(&self) -> InMemoryCounts {
        let stats = self.call_ok("stats.get", json!({}));
        let get_count = |field: &str| stats[field]["in_memory"].as_u64().unwrap();
        InMemoryCounts { orders: get_count("order_lookups"), carts: get_count("cart_lookups") }
    }

    pub fn get_archive_path(&self) -> PathBuf {
        self.data_directory.path().join("archive.db")
    }

    pub fn open_archive(&self) -> Connection {
        Connection::open(self.get_archive_path()).unwrap()
    }

    pub fn count_archive_rows(&self, table: &str) -> i64 {
        let query = format!("SELECT count(*) FROM {table}");
        self.open_archive().query_row(query, [], |row| row.get(0)).unwrap()
    }
}
