//! The engine's side of the write-ahead log: appending, flushing and waiting for commit.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use docket_wal::{Log, LogReader, Lsn, MAX_RECORD_BYTES};
use tokio::sync::Notify;

use crate::{
    domain::CommandError,
    storage::{Record, codec},
};

/// Waking a sleeping thread would add a significant fraction to a sync that is shorter than this.
const FAST_SYNC_DURATION: Duration = Duration::from_micros(200);

pub struct LogAppender {
    log: RefCell<Log>,
    has_unflushed_records: Cell<bool>,
    append_signal: Notify,
    flush_signal: Notify,
    commit_signal: Notify,
    sync_signal: Arc<SyncSignal>,
}

/// The notification from the log's writer thread to the engine thread.
#[derive(Default)]
pub struct SyncSignal {
    notify: Notify,
    was_last_sync_fast: AtomicBool,
}

impl SyncSignal {
    /// Reports a sync that took `sync_duration`, or with `None` that the writer has stopped.
    pub fn notify(&self, sync_duration: Option<Duration>) {
        let is_fast = sync_duration.is_some_and(|duration| duration < FAST_SYNC_DURATION);
        self.was_last_sync_fast.store(is_fast, Relaxed);
        self.notify.notify_one();
    }
}

impl LogAppender {
    /// `log` must notify `sync_signal` after each sync.
    pub fn new(log: Log, sync_signal: Arc<SyncSignal>) -> LogAppender {
        LogAppender {
            log: RefCell::new(log),
            has_unflushed_records: Cell::new(false),
            append_signal: Notify::new(),
            flush_signal: Notify::new(),
            commit_signal: Notify::new(),
            sync_signal,
        }
    }

    /// Buffers `record`, and returns its LSN and its size in bytes. Only the record writer calls
    /// this, because every appended record must also be applied.
    pub fn append(&self, record: &Record) -> Result<(Lsn, usize), CommandError> {
        let mut size_bytes = 0;
        let result = self.log.borrow_mut().append(|buffer| {
            let start_offset = buffer.len();
            codec::encode_record(record, buffer);
            size_bytes = buffer.len() - start_offset;
        });
        if !self.has_unflushed_records.replace(true) {
            self.append_signal.notify_one();
        }
        result.map(|lsn| (lsn, size_bytes)).map_err(|_| CommandError::TooLarge {
            subject: "log record",
            limit_bytes: MAX_RECORD_BYTES,
        })
    }

    /// Returns the LSN of the last record appended.
    pub fn get_last_lsn(&self) -> Lsn {
        self.log.borrow().last_appended_lsn()
    }

    pub fn get_committed_lsn(&self) -> Lsn {
        self.log.borrow().committed_lsn()
    }

    pub fn get_reader(&self) -> LogReader {
        self.log.borrow().reader().clone()
    }

    /// Returns whether free disk space is below `log.reserve`.
    pub fn is_low_on_space(&self) -> bool {
        self.log.borrow().is_low_on_space()
    }

    pub fn is_committed(&self, lsn: Lsn) -> bool {
        lsn <= self.get_committed_lsn()
    }

    /// Completes when `lsn` is committed. It never completes if the log fails first.
    pub async fn wait_for_commit(&self, lsn: Lsn) {
        while !self.is_committed(lsn) {
            self.commit_signal.notified().await;
        }
    }

    /// Passes buffered records to the writer thread. The first append schedules this task behind
    /// every task that is already runnable, so their records share one flush.
    pub async fn run_flush_loop(self: Rc<Self>) {
        loop {
            self.append_signal.notified().await;
            self.has_unflushed_records.set(false);
            self.log.borrow_mut().flush();
            self.flush_signal.notify_one();
        }
    }

    /// Keeps the engine thread from sleeping during a sync that is expected to be fast. It does
    /// nothing on a single core, which the writer thread needs.
    pub async fn run_busy_poll(self: Rc<Self>) {
        let is_multicore = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        loop {
            self.flush_signal.notified().await;
            let start_time = Instant::now();
            while is_multicore
                && self.sync_signal.was_last_sync_fast.load(Relaxed)
                && !self.is_committed(self.get_last_lsn())
                && start_time.elapsed() < FAST_SYNC_DURATION
            {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Calls `on_commit` with the commit watermark after each sync. Returns when the writer thread
    /// has stopped.
    pub async fn run_commit_loop(&self, on_commit: impl Fn(Lsn)) {
        while !self.log.borrow().has_stopped() {
            self.sync_signal.notify.notified().await;
            on_commit(self.get_committed_lsn());
            self.commit_signal.notify_waiters();
        }
    }

    /// Syncs the buffered records, and closes the log.
    pub fn close(&self) -> Result<(), docket_wal::Error> {
        self.log.borrow_mut().close()
    }
}
