//! Running and stopping the engine.

use std::{cell::RefCell, rc::Rc};

use anyhow::{Context, bail};
use futures_util::future::LocalBoxFuture;
use tokio::task::JoinSet;

use super::{
    EngineHandle, Shared, actors::Registries, archive_pool::ArchivePool,
    checkpoint_status::CheckpointStatus, log_appender::LogAppender,
    pending_responses::PendingResponses, tasks::MetricsBackfill,
};
use crate::{
    domain::CommandError,
    outbox::{feeds::Feeds, sinks::Shipper},
    storage::archive::ArchiveError,
};

/// Runs, checkpoints and closes a started engine. It stays on the engine thread; listeners get an
/// [`EngineHandle`].
#[derive(Clone)]
pub struct Engine {
    pub(super) handle: EngineHandle,
    pub(super) log: Rc<LogAppender>,
    pub(super) responses: Rc<PendingResponses>,
    pub(super) archive: Rc<ArchivePool>,
    pub(super) checkpoints: Rc<CheckpointStatus>,
    pub(super) feeds: Shared<Feeds>,
    pub(super) shipper: Shared<Shipper>,
    pub(super) registries: Registries,
    pub(super) metrics_backfill: Rc<MetricsBackfill>,
    /// The tasks that [`Engine::run`] spawns.
    pub(super) tasks: Rc<RefCell<Vec<LocalBoxFuture<'static, ()>>>>,
}

impl Engine {
    /// Returns a handle for a listener.
    pub fn get_handle(&self) -> EngineHandle {
        self.handle.clone()
    }

    /// Handles requests and runs the background tasks. Must be called once. Returns only if the log or
    /// the archive has failed, and [`Engine::close`] then returns the error.
    pub async fn run(&self) {
        let mut running_tasks = JoinSet::new();
        for task in self.tasks.take() {
            running_tasks.spawn_local(task);
        }
        let commit_loop = self.log.run_commit_loop(|committed_lsn| {
            self.responses.send_committed(committed_lsn);
            self.feeds.borrow_mut().deliver_committed_events(committed_lsn);
        });
        tokio::select! {
            biased;
            () = commit_loop => {}
            () = self.archive.wait_for_failure() => {}
        }
    }

    /// Saves every record appended so far to the archive, so that the next startup replays none.
    pub async fn save_checkpoint(&self) -> Result<(), CommandError> {
        self.checkpoints.request_checkpoint();
        self.checkpoints.save_through(self.log.get_last_lsn()).await
    }

    /// Adds the hour before startup to the statistics.
    pub async fn backfill_metrics(self) {
        self.metrics_backfill.run().await
    }

    /// Syncs and closes the log. A request that has not appended its record gets no response.
    pub fn close(&self) -> anyhow::Result<()> {
        self.registries.close();
        // The log's file lock also protects the archive and the sinks' files, so the log is closed last.
        self.archive.close();
        self.shipper.take();
        let archive_error = self.archive.get_failure();
        if let Some(ArchiveError::Corrupt(reason)) = archive_error {
            let _ = self.archive.file.mark_corrupt(reason);
        }
        let log_result = self.log.close();
        self.responses.close();
        log_result.context("the log failed, so the server has stopped")?;
        let Some(archive_error) = archive_error else { return Ok(()) };
        bail!(
            "cannot use {}: {archive_error}. The server has stopped. Restart the server. Startup \
             rebuilds a corrupt archive from the log if possible, and otherwise prints restore \
             instructions",
            self.archive.file.path().display()
        )
    }
}
