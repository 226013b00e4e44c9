//! Starts and stops the sinks' worker threads, and is the engine's interface to them.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use anyhow::Context;
use docket_wal::{LogReader, Lsn};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};

use super::{
    config::ConfiguredSink,
    cursor::CursorFile,
    dead_letter::{DeadLetterCommand, PrepareRequest, PreparedCommand},
    event_reader::EventReader,
    log_chain::LogChain,
    pending_refunds::PendingRefunds,
    settings::StartPosition,
    status::{SinkList, WorkerStatus},
    worker::Worker,
};
use crate::{
    domain::{
        CommandError, Label, Timestamp,
        alert::{AlertChange, AlertKind},
    },
    outbox::Sequence,
    storage::{CachedOrder, StateMachine},
};

/// The running sinks. Dropping it stops every worker, and waits until their cursors are saved.
#[derive(Default)]
pub struct Shipper {
    pub pending_refunds: PendingRefunds,
    workers: Vec<WorkerHandle>,
    is_held: Arc<AtomicBool>,
}

struct WorkerHandle {
    name: Label,
    kind: &'static str,
    chain: LogChain,
    status: Arc<Mutex<WorkerStatus>>,
    command_sender: mpsc::UnboundedSender<PrepareRequest>,
    /// Dropping it stops the worker.
    stop_sender: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Shipper {
    /// Starts a worker for each of `sinks`. `commits` is notified whenever `log` commits, and
    /// `recovered` is the state recovered from `log`. Fails if a cursor file in `data_dir` belongs
    /// to another log.
    pub fn start(
        sinks: Vec<ConfiguredSink>,
        data_dir: &Path,
        log: &LogReader,
        commits: &watch::Receiver<()>,
        recovered: &StateMachine,
    ) -> anyhow::Result<Shipper> {
        let mut shipper = Shipper::default();
        let restored_alert_id = AlertKind::Restored.to_server_alert_id();
        shipper.set_held(recovered.alerts.alerts.get(&restored_alert_id).is_some());
        for order in recovered.orders.values() {
            if let CachedOrder::Decoded(state) = order {
                shipper.pending_refunds.track_order(&state.order);
            }
        }
        let chain = LogChain::open(data_dir, log)?;
        chain.delete_unneeded_backlogs();
        for ConfiguredSink { name, kind, event_types, start, mut delivery } in sinks {
            // The cursor file is written before the engine starts. So a sink that starts at `now`
            // misses no event of this run, even after a crash.
            let start = Sequence::from_record_end(match start {
                StartPosition::Beginning => log.last_deleted_lsn(),
                StartPosition::Now => log.committed_lsn(),
            });
            let cursor_file = CursorFile::open(data_dir, &name, kind, log, start, |state| {
                delivery.restore_state(state)
            })?;
            let reader = EventReader::new(
                name.clone(),
                chain.clone(),
                shipper.pending_refunds.clone(),
                commits.clone(),
                event_types,
                cursor_file.get_stored(),
            );
            let mut worker = Worker::new(delivery, reader, cursor_file, shipper.is_held.clone());
            // After a crash, the cursor file may not include the last logged command.
            if let Some(sink_state) = recovered.alerts.sinks.get(&name)
                && let Some((lsn, action)) = &sink_state.last_command
            {
                worker.apply_command(*lsn, action);
            }
            shipper.workers.push(WorkerHandle::spawn(worker, name, kind, chain.clone())?);
        }
        Ok(shipper)
    }

    /// Pauses or resumes every sink. Sinks are held from a restore until `restore.release`.
    pub fn set_held(&self, is_held: bool) {
        self.is_held.store(is_held, Relaxed);
    }

    /// Returns the highest LSN up to which no sink needs a record, or `None` if there is no sink.
    pub fn get_min_done_lsn(&self) -> Option<Lsn> {
        self.workers.iter().map(|worker| worker.status.lock().done_lsn).min()
    }

    /// Returns an alert for each sink that has recorded a gap since the previous call.
    pub fn take_gap_alerts(&self) -> Vec<AlertChange> {
        let workers = self.workers.iter();
        workers.filter_map(|worker| worker.status.lock().take_gap_alert(&worker.name)).collect()
    }

    /// Returns the result of `sink.list`, with each sink's lag measured at `now`.
    pub fn list_sinks(&self, now: Timestamp) -> SinkList {
        let statuses = self.workers.iter().map(|worker| {
            worker.status.lock().build_sink_status(&worker.name, worker.kind, &worker.chain, now)
        });
        SinkList { sinks: statuses.collect() }
    }

    /// Resolves when the sink called `name` has paused for `command`.
    pub fn prepare_command(
        &self,
        name: Label,
        command: DeadLetterCommand,
    ) -> impl Future<Output = Result<PreparedCommand, CommandError>> + use<> {
        let (prepared_sender, prepared_receiver) = oneshot::channel();
        let worker = self.workers.iter().find(|worker| worker.name == name);
        let sink_exists = worker.is_some();
        if let Some(worker) = worker {
            // If the worker has stopped, the request is dropped and `prepared_receiver` fails.
            let request = PrepareRequest { action: command.into(), prepared_sender };
            let _ = worker.command_sender.send(request);
        }
        async move {
            if !sink_exists {
                return Err(CommandError::not_found("sink", name));
            }
            prepared_receiver.await.map_err(|_| CommandError::Overloaded)?
        }
    }
}

impl Drop for Shipper {
    fn drop(&mut self) {
        // Signal every worker before joining any, so that they save their cursors in parallel.
        let mut threads = Vec::new();
        for worker in self.workers.drain(..) {
            drop(worker.stop_sender);
            threads.push(worker.thread);
        }
        for thread in threads {
            let _ = thread.join();
        }
    }
}

impl WorkerHandle {
    /// Runs `worker` on a new thread with its own runtime.
    fn spawn(
        mut worker: Worker,
        name: Label,
        kind: &'static str,
        chain: LogChain,
    ) -> anyhow::Result<WorkerHandle> {
        let status = worker.share_status();
        let (command_sender, command_receiver) = mpsc::unbounded_channel();
        let (stop_sender, stop_receiver) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = thread::Builder::new()
            .name(format!("sink-{name}"))
            .spawn(move || {
                runtime.block_on(worker.run(command_receiver, stop_receiver));
                // Do not wait for a DNS lookup that is blocking one of the runtime's threads.
                runtime.shutdown_background();
            })
            .with_context(|| format!("cannot start the thread of sink {name}"))?;
        Ok(WorkerHandle { name, kind, chain, status, command_sender, stop_sender, thread })
    }
}
