//! Restores the sinks' state: their cursors, and a backlog of the records that they may still read.

use std::{ops::RangeInclusive, path::Path};

use anyhow::Context;
use docket_wal::{LogReader, Lsn};

use super::log_copy::{copy_records, find_corrupt_range};
use crate::{
    domain::alert::AlertChange,
    outbox::sinks::{Backlog, LogChain, RestoredCursor, cursor},
    storage::offline::{DataDirectoryReader, ScanItem},
};

/// Copies the sinks' state from `source`, as of `restored_lsn`, into `data_dir`, whose log is
/// `new_log`. Returns an alert for each sink that needs a record which `source` lacks.
pub fn restore_sink_state(
    source: &DataDirectoryReader,
    restored_lsn: Lsn,
    data_dir: &Path,
    new_log: &LogReader,
) -> anyhow::Result<Vec<AlertChange>> {
    let mut cursors = Vec::new();
    for path in cursor::list_cursor_paths(&source.directory)? {
        let cursor = RestoredCursor::read(&path, restored_lsn);
        cursors.push(cursor.with_context(|| format!("cannot read {}", path.display()))?);
    }
    let Some(min_done_lsn) = cursors.iter().map(RestoredCursor::get_done_lsn).min() else {
        return Ok(Vec::new());
    };
    let earliest_read_lsns = cursors.iter().map(RestoredCursor::get_earliest_read_lsn);
    let mut backlog_after_lsn = earliest_read_lsns.fold(min_done_lsn, Lsn::min);
    let corrupt_ranges = list_corrupt_ranges(source, backlog_after_lsn, restored_lsn)?;
    // Every cursor has already passed these ranges, so none records them as a gap. The backlog
    // starts after them, and a Redis sink that needs older records reports the gap itself.
    for range in corrupt_ranges.iter().filter(|range| *range.end() <= min_done_lsn) {
        backlog_after_lsn = backlog_after_lsn.max(*range.end());
    }

    if backlog_after_lsn < source.last_deleted_lsn {
        let backlogs = Backlog::open_all(&source.directory)?;
        for backlog in Backlog::select_contiguous(&backlogs, source.last_deleted_lsn) {
            if backlog_after_lsn < backlog.resumes_after {
                backlog.copy_to(data_dir)?;
            }
        }
    }
    let backlog_path = Backlog::build_path(data_dir, restored_lsn, new_log.last_deleted_lsn());
    copy_records(
        source,
        backlog_after_lsn.max(source.last_deleted_lsn),
        restored_lsn,
        &backlog_path,
    )?;

    let chain = LogChain::open(data_dir, new_log)?;
    let mut alerts = Vec::new();
    for cursor in cursors {
        alerts.extend(cursor.write(data_dir, &chain, &corrupt_ranges)?);
    }
    Ok(alerts)
}

/// Returns the ranges of unreadable records in `source` that overlap the records after `after_lsn`,
/// up to and including `through_lsn`.
fn list_corrupt_ranges(
    source: &DataDirectoryReader,
    after_lsn: Lsn,
    through_lsn: Lsn,
) -> anyhow::Result<Vec<RangeInclusive<Lsn>>> {
    let mut ranges = Vec::new();
    for item in source.scan_records(after_lsn, through_lsn)?.without_decoding_through(through_lsn) {
        if let ScanItem::Corruption(corruption) = item? {
            ranges.extend(find_corrupt_range(&corruption, through_lsn));
        }
    }
    Ok(ranges)
}
