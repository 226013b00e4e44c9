//! The interface between the state machine and each kind of aggregate.

use docket_wal::Lsn;

use crate::storage::{Record, Snapshot};

/// State that is changed by records, and saved as one snapshot.
///
/// An aggregate applies its own share of a record and reads no other aggregate. Aggregates can
/// therefore be saved at different LSNs, and replay still brings each one to the same state.
pub trait Aggregate {
    /// `()` if there is only one aggregate of the kind.
    type Id;
    /// The aggregate's share of a record, from [`Record::iter_participants`].
    type Update<'a>;

    /// Returns the LSN of the last record applied.
    fn get_last_lsn(&self) -> Lsn;

    /// Applies `update`, which is part of the `record` at `lsn`. It checks no business rule, so that
    /// old records replay under new rules.
    fn apply(&mut self, update: Self::Update<'_>, lsn: Lsn, record: &Record);

    /// Serializes the aggregate for a checkpoint.
    fn build_snapshot(&mut self, id: &Self::Id) -> Snapshot;

    /// Calls [`Aggregate::apply`], unless the aggregate was loaded from a snapshot that already
    /// includes `lsn`.
    fn apply_once(&mut self, update: Self::Update<'_>, lsn: Lsn, record: &Record) {
        if lsn > self.get_last_lsn() {
            self.apply(update, lsn, record);
        }
    }
}
