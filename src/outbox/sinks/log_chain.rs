//! The records that sinks read: those of the backlogs, then those of the live log.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use docket_wal::{LogReader, Lsn};
use parking_lot::Mutex;

use super::{backlog::Backlog, cursor};
use crate::outbox::events::Event;

/// The backlogs and the live log, read as one sequence. Clones share the list of backlogs.
#[derive(Clone)]
pub struct LogChain {
    pub live: LogReader,
    state: Arc<Mutex<State>>,
}

struct State {
    backlogs: Vec<Backlog>,
    /// The `done` LSN of each cursor file, by sink name. Includes sinks that are not configured,
    /// so that a startup without them deletes no backlog that they need.
    done_lsns: BTreeMap<String, Lsn>,
}

/// Where reading continues after some LSN.
pub struct Location {
    pub log: LogReader,
    /// Reading continues after this LSN of `log`.
    pub after: Lsn,
    pub is_backlog: bool,
}

impl LogChain {
    /// Opens the backlogs in `data_dir`, whose log is `live`.
    pub fn open(data_dir: &Path, live: &LogReader) -> anyhow::Result<LogChain> {
        Backlog::delete_temporary(data_dir)?;
        let backlogs = Backlog::open_all(data_dir)?;
        let mut done_lsns = BTreeMap::new();
        if !backlogs.is_empty() {
            for path in cursor::list_cursor_paths(data_dir)? {
                // An unusable cursor is reported when its sink starts.
                if let Ok(progress) = cursor::read_progress(&path, live.log_id()) {
                    done_lsns.insert(cursor::get_sink_name(&path), progress.done_lsn);
                }
            }
        }
        let state = Arc::new(Mutex::new(State { backlogs, done_lsns }));
        Ok(LogChain { live: live.clone(), state })
    }

    /// Returns the backlogs that are contiguous with the live log. There are none once retention
    /// has deleted the live log's first record.
    fn select_readable<'a>(&self, state: &'a State) -> &'a [Backlog] {
        Backlog::select_contiguous(&state.backlogs, self.live.last_deleted_lsn())
    }

    /// Returns the LSN after which no record is missing.
    pub fn get_last_deleted_lsn(&self) -> Lsn {
        let state = self.state.lock();
        let oldest = self.select_readable(&state).first();
        oldest.map_or(&self.live, |backlog| &backlog.log).last_deleted_lsn()
    }

    /// Returns the location of the first record after `after`.
    pub fn locate_next(&self, mut after: Lsn) -> Location {
        for backlog in self.select_readable(&self.state.lock()) {
            if after < backlog.log.committed_lsn() {
                return Location { log: backlog.log.clone(), after, is_backlog: true };
            }
            after = after.max(backlog.resumes_after);
        }
        Location { log: self.live.clone(), after, is_backlog: false }
    }

    /// Counts the committed records after `after`, in the backlogs and the live log.
    pub fn count_records_after(&self, after: Lsn) -> u64 {
        let state = self.state.lock();
        let backlog_logs = self.select_readable(&state).iter().map(|backlog| &backlog.log);
        let count_records = |log: &LogReader| {
            log.committed_lsn().0.saturating_sub(after.max(log.last_deleted_lsn()).0)
        };
        backlog_logs.chain([&self.live]).map(count_records).sum()
    }

    /// Records that the cursor file of `sink_name` is done with every record up to `done_lsn`.
    pub fn record_progress(&self, sink_name: &str, done_lsn: Lsn) {
        self.state.lock().done_lsns.insert(sink_name.into(), done_lsn);
    }

    /// Deletes each backlog that is no longer readable, or that every sink has passed. A sink must
    /// be done with a record of the next log: until then, a Redis sink may not have connected, and
    /// may yet find that its stream needs refilling.
    pub fn delete_unneeded_backlogs(&self) {
        let mut state = self.state.lock();
        let min_done_lsn = state.done_lsns.values().min().copied();
        let is_needed =
            |backlog: &&Backlog| min_done_lsn.is_some_and(|lsn| lsn <= backlog.resumes_after);
        let needed_count = self.select_readable(&state).iter().filter(is_needed).count();
        let unneeded_count = state.backlogs.len() - needed_count;
        let unneeded = Vec::from_iter(state.backlogs.drain(..unneeded_count));
        // The engine's thread takes the lock too, so release it before the I/O.
        drop(state);
        unneeded.into_iter().for_each(Backlog::delete);
    }
}

impl Location {
    /// Returns false for a `refund.requested` from before a restore. Its refund may have been
    /// settled since, so the receiver could pay it twice. A pending refund is requested again.
    pub fn is_deliverable(&self, event: &Event<'_>) -> bool {
        !(self.is_backlog && event.get_requested_refund_id().is_some())
    }
}
