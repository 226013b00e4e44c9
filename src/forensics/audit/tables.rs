//! Checks that recovery from the archive produces the same stores, menus, tokens and alerts as a
//! replay from record 1.

use std::{collections::BTreeSet, fmt};

use docket_wal::{Corruption, Lsn};

use super::{
    archive_snapshot::ArchiveSnapshot,
    report::{AuditReport, Check},
};
use crate::storage::{
    StateMachine,
    archive::ArchiveError,
    codec::encode_snapshot,
    offline::{DataDirectoryReader, DecodedRecord},
};

pub struct TableAuditor {
    checkpoint_lsn: Lsn,
    /// The archived state plus the records after the checkpoint. `None` if either is missing.
    recovered: Option<StateMachine>,
    /// The state replayed from record 1. `None` if any record is missing.
    replayed: Option<StateMachine>,
}

impl TableAuditor {
    pub fn new(
        directory: &DataDirectoryReader,
        snapshot: Option<&ArchiveSnapshot>,
    ) -> Result<TableAuditor, ArchiveError> {
        let Some(ArchiveSnapshot { archive, metadata }) = snapshot else {
            return Ok(TableAuditor {
                checkpoint_lsn: Lsn::default(),
                recovered: None,
                replayed: None,
            });
        };
        Ok(TableAuditor {
            checkpoint_lsn: metadata.checkpoint_lsn,
            recovered: Some(StateMachine::load_resident_state(archive)?),
            replayed: directory.has_full_history().then(StateMachine::default),
        })
    }

    pub fn apply_record(&mut self, mut decoded: DecodedRecord) -> Result<(), ArchiveError> {
        // Idempotency keys are not compared, and would accumulate in memory.
        decoded.record.keyed_request = None;
        let recovered = self.recovered.iter_mut().filter(|_| decoded.lsn > self.checkpoint_lsn);
        for state in recovered.chain(&mut self.replayed) {
            state.apply_to_resident_state(decoded.lsn, &decoded.record)?;
        }
        Ok(())
    }

    /// Discards each state that needs a record that `corruption` has made unreadable.
    pub fn handle_corruption(&mut self, corruption: &Corruption) {
        self.replayed = None;
        if corruption.loses_records_after(self.checkpoint_lsn) {
            self.recovered = None;
        }
    }

    /// Compares the two states if both exist, and returns the state that startup would recover.
    pub fn finish_checks(self, report: &mut AuditReport) -> Option<StateMachine> {
        let recovered = self.recovered?;
        if let Some(replayed) = &self.replayed {
            compare_states(&recovered, replayed, report);
        }
        Some(recovered)
    }
}

fn compare_states(recovered: &StateMachine, replayed: &StateMachine, report: &mut AuditReport) {
    let mut check_equal = |subject: &dyn fmt::Display, is_equal: bool| {
        if !is_equal {
            let message =
                format_args!("archived state of {subject} differs from the replayed state");
            report.add_finding(Check::Checkpoint, subject, message);
        }
    };
    let states = [recovered, replayed];
    for store_id in BTreeSet::from_iter(recovered.stores.keys().chain(replayed.stores.keys())) {
        let [actual, expected] = states.map(|state| {
            let store = state.stores.get(store_id).map(|store_state| &store_state.store);
            let feed_lsn = state.feed_heads.get(store_id).copied().unwrap_or_default();
            (store, feed_lsn)
        });
        check_equal(&format_args!("store {store_id}"), actual == expected);
    }
    for menu_id in BTreeSet::from_iter(recovered.menus.keys().chain(replayed.menus.keys())) {
        let [actual, expected] = states.map(|state| {
            state.menus.get(menu_id).map(|menu_state| encode_snapshot(&menu_state.menu))
        });
        check_equal(&format_args!("menu {menu_id}"), actual == expected);
    }
    let [actual, expected] = states.map(|state| encode_snapshot(&state.tokens.tokens.by_id));
    check_equal(&"tokens", actual == expected);
    let [actual, expected] = states.map(|state| encode_snapshot(&state.alerts.alerts));
    check_equal(&"alerts", actual == expected);
    report.compared.tables = true;
}
