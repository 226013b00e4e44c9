//! The state of all API tokens.

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::{
    domain::token::{Token, Tokens},
    storage::{IdempotencyTable, Record, Snapshot, SnapshotKind, codec},
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TokensState {
    pub tokens: Tokens,
    /// The token that each keyed command returned. Its secret is never stored.
    pub keys: IdempotencyTable<Box<Token>>,
    pub last_lsn: Lsn,
}

impl Aggregate for TokensState {
    type Id = ();
    type Update<'a> = &'a Token;

    fn get_last_lsn(&self) -> Lsn {
        self.last_lsn
    }

    fn apply(&mut self, token: &Token, lsn: Lsn, record: &Record) {
        self.tokens.apply(token);
        record.store_result(&mut self.keys, || Box::new(token.clone()));
        self.last_lsn = lsn;
    }

    fn build_snapshot(&mut self, (): &()) -> Snapshot {
        Snapshot::Other(SnapshotKind::Tokens, String::new(), codec::encode_snapshot(self))
    }
}
