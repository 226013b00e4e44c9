//! Reads a sink's events from the log, sequentially or by sequence.

use std::time::Duration;

use anyhow::Context;
use docket_wal::{LogReader, Tail};
use tokio::sync::watch;

use super::{cursor::StoredCursor, log_chain::LogChain, pending_refunds::PendingRefunds};
use crate::{
    domain::{Label, Timestamp},
    outbox::{
        Sequence,
        events::{self, Event},
    },
    storage::{RecordReader, recovery::get_lineage_id},
};

/// The approximate limit on the records that one read scans, even if no event passes the filter.
const MAX_RECORDS_PER_READ: u64 = 4096;
/// The delay after a commit notification, so that one read covers several commits of a busy log.
const BATCHING_DELAY: Duration = Duration::from_millis(2);

/// One sink's position in the log, with its event type filter.
pub struct EventReader {
    pub sink_name: Label,
    pub chain: LogChain,
    pub pending_refunds: PendingRefunds,
    commits: watch::Receiver<()>,
    event_types: Vec<&'static str>,
    /// The position at which the sink first started.
    start: Sequence,
    position: Sequence,
    tail: Option<Tail>,
    finder: EventFinder,
}

impl EventReader {
    /// Creates a reader of `event_types` at the position in `cursor`. `commits` is notified
    /// whenever the live log of `chain` commits.
    pub(super) fn new(
        sink_name: Label,
        chain: LogChain,
        pending_refunds: PendingRefunds,
        commits: watch::Receiver<()>,
        event_types: Vec<&'static str>,
        cursor: &StoredCursor,
    ) -> EventReader {
        EventReader {
            sink_name,
            finder: EventFinder::new(chain.clone()),
            chain,
            pending_refunds,
            commits,
            event_types,
            start: cursor.start,
            position: cursor.position,
            tail: None,
        }
    }

    /// Returns an id for this log and sink, which a restore does not change.
    pub fn format_sink_id(&self) -> String {
        format!("{:016x} {}", get_lineage_id(self.chain.live.log_id()), self.sink_name)
    }

    /// Returns the sequence up to which all events have been deleted from the log.
    pub fn get_last_deleted_sequence(&self) -> Sequence {
        Sequence::from_record_end(self.chain.get_last_deleted_lsn())
    }

    /// Returns the end of the last committed record.
    pub fn get_last_committed_sequence(&self) -> Sequence {
        Sequence::from_record_end(self.chain.live.committed_lsn())
    }

    /// Moves past the deleted events, and closes open segments so that their disk space is freed.
    pub fn skip_deleted_events(&mut self) {
        self.finder = EventFinder::new(self.chain.clone());
        self.seek(self.position.max(self.get_last_deleted_sequence()));
    }

    /// The sequence after which the next read starts.
    pub fn position(&self) -> Sequence {
        self.position
    }

    /// Moves to `position`, but not before the position at which the sink first started.
    pub fn seek(&mut self, position: Sequence) {
        self.position = position.max(self.start);
        self.tail = None;
    }

    /// Calls `visit` for each of the next events. Reads whole log batches, so the number of events
    /// may exceed `target_count`. It may also be zero.
    pub fn read_events(
        &mut self,
        target_count: usize,
        mut visit: impl FnMut(&Event<'_>),
    ) -> anyhow::Result<()> {
        let location = self.chain.locate_next(self.position.get_last_complete_lsn());
        let after_lsn = location.after;
        let mut event_count = 0;
        let mut decode_error = None;
        // At the end of a backlog, `after_lsn` jumps to the next log, which needs a new tail.
        let open_tail = self.tail.take().filter(|tail| tail.cursor() == after_lsn);
        let mut tail = open_tail.map_or_else(|| location.log.open_tail(after_lsn), Ok)?;
        while event_count < target_count && tail.cursor().0 < after_lsn.0 + MAX_RECORDS_PER_READ {
            let has_batch = tail.read_next_batch(|entry| {
                match RecordReader::decode_record(entry.lsn, entry.bytes) {
                    _ if decode_error.is_some() => {}
                    Err(error) => decode_error = Some(error),
                    Ok(record) => {
                        events::for_each_event(entry.lsn, &record, |event| {
                            if event.sequence > self.position
                                && self.event_types.contains(&event.get_type_name())
                                && location.is_deliverable(event)
                            {
                                event_count += 1;
                                visit(event);
                            }
                        });
                        self.position = Sequence::from_record_end(entry.lsn);
                    }
                }
            })?;
            if let Some(error) = decode_error {
                return Err(error);
            }
            if !has_batch {
                break;
            }
        }
        self.tail = Some(tail);
        Ok(())
    }

    /// Resolves when there is a committed record after the reader's position.
    pub async fn wait_for_records(&mut self) {
        let last_read_lsn = self.position.get_last_complete_lsn();
        let has_records = || last_read_lsn < self.chain.live.committed_lsn();
        if has_records() {
            return tokio::task::yield_now().await;
        }
        if self.commits.wait_for(|()| has_records()).await.is_err() {
            // The log has closed, so no record will follow.
            std::future::pending::<()>().await;
        }
        tokio::time::sleep(BATCHING_DELAY).await;
    }

    /// Returns the result of `convert` for the event at `sequence`, which must exist.
    pub fn read_event<T>(
        &mut self,
        sequence: Sequence,
        convert: impl Fn(&Event<'_>) -> T,
    ) -> anyhow::Result<T> {
        let result = self.finder.find_event(sequence, convert)?;
        result.with_context(|| format!("the log has no event with sequence {sequence}"))
    }

    /// Returns the time of the first record that may have an event after `cursor`.
    pub fn find_next_record_time(&mut self, cursor: Sequence) -> Option<Timestamp> {
        let location = self.chain.locate_next(cursor.get_last_complete_lsn());
        self.finder.select_reader(&location.log).read_record_time(location.after.next())
    }
}

/// Reads events by sequence.
pub struct EventFinder {
    chain: LogChain,
    /// The id of the log that `record_reader` reads.
    log_id: u128,
    record_reader: RecordReader,
}

impl EventFinder {
    pub fn new(chain: LogChain) -> EventFinder {
        let log_id = chain.live.log_id();
        let record_reader = RecordReader::new(&chain.live);
        EventFinder { chain, log_id, record_reader }
    }

    /// Returns the result of `convert` for the event at `sequence`, if it exists and is deliverable.
    pub fn find_event<T>(
        &mut self,
        sequence: Sequence,
        convert: impl Fn(&Event<'_>) -> T,
    ) -> anyhow::Result<Option<T>> {
        let lsn = sequence.lsn();
        let location = self.chain.locate_next(lsn.previous());
        let record = self.select_reader(&location.log).read_record(lsn)?;
        let mut result = None;
        events::for_each_event(lsn, &record, |event| {
            if event.sequence == sequence && location.is_deliverable(event) {
                result = Some(convert(event));
            }
        });
        Ok(result)
    }

    /// Returns a reader for `log`, reusing the previous reader if the log is the same.
    fn select_reader(&mut self, log: &LogReader) -> &mut RecordReader {
        if self.log_id != log.log_id() {
            self.log_id = log.log_id();
            self.record_reader = RecordReader::new(log);
        }
        &mut self.record_reader
    }
}
