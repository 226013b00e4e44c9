//! Deletes the log's segments once they are older than `log.retain`, and nothing needs them.

use std::{rc::Rc, time::Duration};

use docket_wal::{LogReader, Lsn};

use crate::{
    domain::Timestamp,
    engine::{
        Shared, archive_pool::ArchivePool, log_appender::LogAppender,
        retention_clock::RetentionClock,
    },
    outbox::sinks::Shipper,
    storage::{RecordReader, RetentionCutoff, StateMachine},
};

pub struct LogRetention {
    pub state: Shared<StateMachine>,
    pub log: Rc<LogAppender>,
    pub archive: Rc<ArchivePool>,
    pub retention_clock: Rc<RetentionClock>,
    pub shipper: Shared<Shipper>,
    /// `None` keeps the log forever.
    pub retention_period: Option<Duration>,
    /// The end of the oldest segment, if the last attempt found it too recent. It saves reading the
    /// log in every round.
    pub unexpired_segment_end: Option<SegmentEnd>,
    /// Whether the last attempt failed, so that a lasting error is logged once.
    pub has_failed: bool,
}

/// The last record of a segment.
#[derive(Clone, Copy)]
pub struct SegmentEnd {
    lsn: Lsn,
    time: Timestamp,
}

impl SegmentEnd {
    fn is_expired(self, cutoff: RetentionCutoff) -> bool {
        self.time < cutoff.before || self.lsn <= cutoff.get_expired_lsn()
    }
}

impl LogRetention {
    /// Deletes the oldest segment if it has expired, and returns whether it did.
    pub async fn delete_oldest_segment(&mut self) -> bool {
        let cutoff =
            self.retention_period.and_then(|period| self.retention_clock.get_cutoff(period));
        let Some(cutoff) = cutoff else { return false };
        if self.unexpired_segment_end.is_some_and(|end| !end.is_expired(cutoff)) {
            return false;
        }
        let reader = self.log.get_reader();
        let max_lsn = self.get_max_deletable_lsn();
        // The archive's writer thread does the file I/O.
        let deletion =
            self.archive.run_write(move |_| Ok(delete_segment(&reader, max_lsn, cutoff)));
        let Ok((result, unexpired_end)) = deletion.await else { return false };
        self.unexpired_segment_end = unexpired_end;
        if let Err(error) = &result
            && !self.has_failed
        {
            tracing::warn!(%error, "cannot delete the log's oldest segment");
        }
        self.has_failed = result.is_err();
        result.unwrap_or(false)
    }

    /// Returns the last record that neither recovery nor a sink needs. When disk space is low, the
    /// sinks are ignored.
    fn get_max_deletable_lsn(&self) -> Lsn {
        let checkpoint_lsn = self.state.borrow().checkpoint_lsn;
        match self.shipper.borrow().get_min_done_lsn() {
            Some(sink_lsn) if !self.log.is_low_on_space() => sink_lsn.min(checkpoint_lsn),
            _ => checkpoint_lsn,
        }
    }
}

/// Deletes the oldest segment of `log` if it ends by `max_lsn` and before `cutoff`. Returns whether it
/// did, and the segment's end if it was too recent.
fn delete_segment(
    log: &LogReader,
    max_lsn: Lsn,
    cutoff: RetentionCutoff,
) -> (Result<bool, docket_wal::Error>, Option<SegmentEnd>) {
    let mut records = RecordReader::new(log);
    let mut segment_end = None;
    let result = log.delete_oldest_segment(|lsn| {
        if lsn > max_lsn {
            return false;
        }
        let is_empty = lsn == log.last_deleted_lsn();
        if is_empty {
            return true;
        }
        // If the segment is corrupt, the next record gives an upper bound for its time.
        let time = records.read_record_time(lsn).or_else(|| records.read_record_time(lsn.next()));
        segment_end = time.map(|time| SegmentEnd { lsn, time });
        segment_end.is_some_and(|end| end.is_expired(cutoff))
    });
    (result, segment_end.filter(|end| !end.is_expired(cutoff)))
}
