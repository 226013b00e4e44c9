//! The loop that runs one sink. Owns its cursor file, its back-off and its published status, and
//! applies operators' commands between batches.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use docket_wal::Lsn;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};

use super::{
    cursor::CursorFile,
    dead_letter::{PrepareRequest, PreparedCommand},
    delivery::Delivery,
    event_reader::EventReader,
    gap::Gap,
    sink::SinkError,
    status::WorkerStatus,
};
use crate::{
    domain::CommandError,
    outbox::Sequence,
    storage::{ParkedEvent, SinkAction, SinkCommand},
};

/// The maximum number of parked events that a command's record lists.
const MAX_LOGGED_EVENTS: usize = 100;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3);
const STATUS_INTERVAL: Duration = Duration::from_millis(50);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Worker {
    delivery: Box<dyn Delivery>,
    reader: EventReader,
    cursor_file: CursorFile,
    status: Arc<Mutex<WorkerStatus>>,
    is_held: Arc<AtomicBool>,
    /// `None` if the last batch succeeded.
    last_failure: Option<Failure>,
    has_save_failed: bool,
    /// The reader's last deleted sequence at the previous check.
    last_deleted: Sequence,
    /// Whether a gap has been recorded since `status` was last updated.
    has_new_gap: bool,
}

/// A formatted [`SinkError`].
struct Failure {
    message: String,
    is_fatal: bool,
}

impl From<SinkError> for Failure {
    fn from(error: SinkError) -> Failure {
        match error {
            SinkError::Retryable(error) => {
                Failure { message: format!("{error:#}"), is_fatal: false }
            }
            SinkError::Fatal(message) => Failure { message, is_fatal: true },
        }
    }
}

impl Worker {
    /// Creates a worker, which delivers nothing while `is_held` is true. Its status is initialized
    /// immediately, because retention reads `done_lsn` from it.
    pub fn new(
        delivery: Box<dyn Delivery>,
        reader: EventReader,
        cursor_file: CursorFile,
        is_held: Arc<AtomicBool>,
    ) -> Worker {
        let mut worker = Worker {
            delivery,
            reader,
            cursor_file,
            status: Arc::default(),
            is_held,
            last_failure: None,
            has_save_failed: false,
            last_deleted: Sequence::ZERO,
            has_new_gap: false,
        };
        worker.update_status();
        worker
    }

    /// Returns the status that the worker keeps updated, for another thread to read.
    pub fn share_status(&self) -> Arc<Mutex<WorkerStatus>> {
        self.status.clone()
    }

    /// Delivers events and runs `commands` until `stop_receiver` resolves, then saves the cursor.
    pub async fn run(
        &mut self,
        mut commands: mpsc::UnboundedReceiver<PrepareRequest>,
        mut stop_receiver: oneshot::Receiver<()>,
    ) {
        let mut next_attempt_at = Instant::now();
        let mut next_status_at = Instant::now();
        let mut next_save_at = Instant::now();
        let mut retry_delay = MIN_RETRY_DELAY;
        loop {
            self.skip_deleted_events();
            let result = tokio::select! {
                biased;
                _ = &mut stop_receiver => return self.save_cursor(),
                result = self.deliver_batch_at(next_attempt_at) => result,
            };
            self.record_result(result);
            let now = Instant::now();
            if self.last_failure.is_some() {
                next_attempt_at = now + retry_delay;
                retry_delay = MAX_RETRY_DELAY.min(retry_delay * 2);
            } else {
                next_attempt_at = now;
                retry_delay = MIN_RETRY_DELAY;
            }
            while let Ok(request) = commands.try_recv() {
                tokio::select! {
                    biased;
                    _ = &mut stop_receiver => return self.save_cursor(),
                    () = self.run_command(request) => {}
                }
            }
            if now >= next_status_at || self.last_failure.is_some() {
                next_status_at = now + STATUS_INTERVAL;
                self.update_status();
            }
            if now >= next_save_at {
                next_save_at = now + SAVE_INTERVAL;
                self.save_cursor();
                self.reader.chain.delete_unneeded_backlogs();
            }
        }
    }

    /// Waits until `attempt_at` and delivers one batch. While the sink is held, only sleeps.
    async fn deliver_batch_at(&mut self, attempt_at: Instant) -> Result<(), SinkError> {
        if self.is_held.load(Relaxed) {
            sleep(STATUS_INTERVAL).await;
            return Ok(());
        }
        if attempt_at > Instant::now() {
            sleep_until(attempt_at).await;
        }
        self.delivery.deliver_batch(&mut self.reader).await
    }

    /// Stores the failure in `result`, if any, and logs when the sink starts or stops failing.
    fn record_result(&mut self, result: Result<(), SinkError>) {
        let failure = result.err().map(Failure::from);
        let sink = &*self.reader.sink_name;
        match (&self.last_failure, &failure) {
            (None, Some(failure)) => {
                tracing::warn!(sink, error = failure.message, "a sink is failing");
            }
            (Some(_), None) => tracing::info!(sink, "a sink is working again"),
            (None, None) | (Some(_), Some(_)) => {}
        }
        self.last_failure = failure;
    }

    /// Skips the events that retention has deleted, and records a gap if any was undelivered.
    fn skip_deleted_events(&mut self) {
        let last_deleted = self.reader.get_last_deleted_sequence();
        if last_deleted == self.last_deleted && self.reader.position() >= last_deleted {
            return;
        }
        self.last_deleted = last_deleted;
        let first_undelivered = self.delivery.get_first_undelivered_sequence();
        let after = self.get_position_before(first_undelivered);
        if after < last_deleted {
            Gap { after, through: last_deleted }.append_to(&mut self.cursor_file.gaps);
            self.has_new_gap = true;
        }
        if first_undelivered.is_some_and(|sequence| sequence <= last_deleted) {
            self.delivery.discard_through(last_deleted);
        }
        self.reader.skip_deleted_events();
    }

    /// Returns the reader's position, capped to just before `sequence` if that is `Some`.
    fn get_position_before(&self, sequence: Option<Sequence>) -> Sequence {
        let position = self.reader.position();
        sequence.map_or(position, |sequence| position.min(sequence.previous()))
    }

    fn update_status(&mut self) {
        let mut report = self.delivery.build_report();
        if let Some(failure) = &self.last_failure {
            report.error = Some(failure.message.clone());
        }
        let cursor = self.get_position_before(report.first_pending);
        let next_record_time = self.reader.find_next_record_time(cursor);
        let mut status = self.status.lock();
        *status = WorkerStatus {
            cursor,
            next_record_time,
            is_stopped: self.last_failure.as_ref().is_some_and(|failure| failure.is_fatal),
            is_held: self.is_held.load(Relaxed),
            done_lsn: self.cursor_file.get_stored().get_done_lsn(),
            gaps: self.cursor_file.gaps.clone(),
            has_new_gap: std::mem::take(&mut self.has_new_gap) || status.has_new_gap,
            report,
        };
    }

    /// Saves the cursor file, and logs the first of consecutive failures.
    fn save_cursor(&mut self) {
        let done = self.get_position_before(self.delivery.get_first_undelivered_sequence());
        let state = self.delivery.serialize_state();
        let result = self.cursor_file.save_progress(self.reader.position(), done, state);
        let sink = &*self.reader.sink_name;
        self.reader.chain.record_progress(sink, self.cursor_file.get_stored().get_done_lsn());
        if let Err(error) = &result
            && !self.has_save_failed
        {
            tracing::warn!(sink, "{error:#}");
        }
        self.has_save_failed = result.is_err();
    }

    /// Prepares a command, pauses until the engine has logged or aborted it, and applies it.
    async fn run_command(&mut self, request: PrepareRequest) {
        let PrepareRequest { action, prepared_sender } = request;
        // After a crash, only the last logged command is applied again. So the cursor file must
        // include every earlier command, and the state that this command applies to.
        self.save_cursor();
        if self.has_save_failed {
            let _ = prepared_sender.send(Err(CommandError::StorageFull));
            return;
        }
        let (commit_sender, commit_receiver) = oneshot::channel();
        let (applied_sender, applied_receiver) = oneshot::channel();
        let command = self.build_command(action.clone());
        let _ =
            prepared_sender.send(Ok(PreparedCommand { command, commit_sender, applied_receiver }));
        if let Ok(lsn) = commit_receiver.await {
            self.apply_command(lsn, &action);
            let _ = applied_sender.send(());
        }
    }

    fn build_command(&self, action: SinkAction) -> SinkCommand {
        let subjects = self.delivery.select_parked(&action);
        let event_count = match action {
            SinkAction::Retry { .. } => subjects.iter().map(|parked| parked.event_count).sum(),
            SinkAction::Discard { .. } => subjects.len(),
        };
        let events = subjects.into_iter().take(MAX_LOGGED_EVENTS).map(|parked| ParkedEvent {
            sequence: parked.sequence.0,
            event_type: parked.event_type,
            subject: parked.subject,
        });
        let name = self.reader.sink_name.clone();
        SinkCommand { name, action, event_count, events: events.collect() }
    }

    /// Applies `action`, whose record is at `lsn`, unless the cursor already includes it.
    pub fn apply_command(&mut self, lsn: Lsn, action: &SinkAction) {
        if lsn > self.cursor_file.last_command_lsn {
            self.delivery.apply_command(action);
            self.cursor_file.last_command_lsn = lsn;
            self.save_cursor();
            self.update_status();
        }
    }
}
