//! Moves a sink's cursor from a backup to a restored directory.

use std::{fs, ops::RangeInclusive, path::Path};

use docket_wal::Lsn;

use super::{
    cursor::{self, StoredCursor},
    event_reader::EventFinder,
    gap::Gap,
    log_chain::LogChain,
    redis, webhook,
};
use crate::{domain::alert::AlertChange, outbox::Sequence, storage::recovery::format_log_id};

/// A cursor from a backup, capped at the last restored record.
pub struct RestoredCursor {
    sink_name: String,
    cursor: StoredCursor,
}

impl RestoredCursor {
    /// Reads the cursor at `path`, for a restore whose last record is `restored_lsn`.
    pub fn read(path: &Path, restored_lsn: Lsn) -> anyhow::Result<RestoredCursor> {
        let mut cursor = StoredCursor::parse(&fs::read(path)?)?;
        let last_restored = Sequence::from_record_end(restored_lsn);
        cursor.position = cursor.position.min(last_restored);
        cursor.done = cursor.done.min(last_restored);
        Ok(RestoredCursor { sink_name: cursor::get_sink_name(path), cursor })
    }

    /// Returns the LSN up to which the sink has delivered or discarded every event.
    pub fn get_done_lsn(&self) -> Lsn {
        self.cursor.get_done_lsn()
    }

    /// Returns the LSN after which the sink may read. A Redis stream may have been lost together
    /// with the data directory, and is then refilled with events that were delivered before.
    pub fn get_earliest_read_lsn(&self) -> Lsn {
        let StoredCursor { kind, start, state, done, .. } = &self.cursor;
        let earliest_position = match kind.as_str() {
            "redis" => redis::get_refill_position(state).max(*start).min(*done),
            _ => *done,
        };
        earliest_position.get_last_complete_lsn()
    }

    /// Writes the cursor into `data_dir`, whose records are `chain`. The records in
    /// `corrupt_ranges` could not be copied there. Returns the alert for a gap, if the sink needs a
    /// missing record.
    pub fn write(
        mut self,
        data_dir: &Path,
        chain: &LogChain,
        corrupt_ranges: &[RangeInclusive<Lsn>],
    ) -> anyhow::Result<Option<AlertChange>> {
        let cursor = &mut self.cursor;
        let last_deleted_lsn = chain.get_last_deleted_lsn();
        let mut alert = None;
        for range in [Lsn(1)..=last_deleted_lsn].iter().chain(corrupt_ranges) {
            let after = cursor.done.max(Sequence::from_record_end(range.start().previous()));
            let gap = Gap { after, through: Sequence::from_record_end(*range.end()) };
            if gap.after < gap.through {
                gap.append_to(&mut cursor.gaps);
                alert = Some(gap.build_alert(&self.sink_name));
            }
        }
        cursor.position = cursor.position.max(Sequence::from_record_end(last_deleted_lsn));
        cursor.done = cursor.done.max(Sequence::from_record_end(last_deleted_lsn));
        cursor.log_id = format_log_id(chain.live.log_id());
        if cursor.kind == "webhook" && !cursor.state.is_null() {
            let mut finder = EventFinder::new(chain.clone());
            let readable_lsns = last_deleted_lsn.next()..=cursor.position.lsn();
            cursor.state = webhook::filter_queued_events(&cursor.state, |sequence| {
                Ok(readable_lsns.contains(&sequence.lsn())
                    && finder.find_event(sequence, |_| ())?.is_some())
            })?;
        }
        cursor.write_to(&cursor::build_path(data_dir, &self.sink_name))?;
        Ok(alert)
    }
}
