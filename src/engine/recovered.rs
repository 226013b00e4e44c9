//! The blocking half of startup: recovery, which any thread can run.

use std::{path::Path, sync::Arc, time::Duration};

use docket_wal::{Disk, Log, Lsn};
use tokio::sync::watch;

use super::{archive_pool::ArchiveConnections, log_appender::SyncSignal, metrics::SyncMetrics};
use crate::{
    outbox::sinks::{ConfiguredSink, Shipper},
    storage::{
        StateMachine,
        archive::{ArchiveFile, ArchiveMetadata},
        recovery::{Recovery, recover_state},
    },
};

/// An open log and archive, the state recovered from them, and the running sinks.
pub struct Recovered {
    pub(super) log: Log,
    pub(super) sync_signal: Arc<SyncSignal>,
    pub(super) sync_metrics: SyncMetrics,
    pub(super) archive: ArchiveConnections,
    pub(super) archive_metadata: ArchiveMetadata,
    pub(super) shipper: Shipper,
    pub(super) state: StateMachine,
}

impl Recovered {
    /// Recovers from the log on `disk` and the archive in `data_dir`, and starts `sinks`.
    pub fn open(
        disk: Arc<dyn Disk>,
        options: docket_wal::Options,
        data_dir: &Path,
        sinks: Vec<ConfiguredSink>,
    ) -> anyhow::Result<Recovered> {
        let sync_signal = Arc::new(SyncSignal::default());
        let sync_metrics = SyncMetrics::default();
        let (commit_sender, commit_receiver) = watch::channel(());
        let on_commit = {
            let sync_signal = sync_signal.clone();
            let sync_metrics = sync_metrics.clone();
            move |sync_duration: Option<Duration>| {
                sync_signal.notify(sync_duration);
                // Without a sink there is no receiver, and this returns immediately.
                let _ = commit_sender.send(());
                if let Some(sync_duration) = sync_duration {
                    sync_metrics.record_sync(sync_duration);
                }
            }
        };
        let Recovery { log, archive, state_machine: state } =
            recover_state(disk, options, data_dir, on_commit)?;
        let shipper = Shipper::start(sinks, data_dir, log.reader(), &commit_receiver, &state)?;
        let archive_metadata = archive.read_metadata()?;
        let archive = ArchiveConnections::open(archive, ArchiveFile::in_directory(data_dir))?;
        Ok(Recovered { log, sync_signal, sync_metrics, archive, archive_metadata, shipper, state })
    }

    /// Returns the LSN through which the archive includes every record.
    pub fn get_checkpoint_lsn(&self) -> Lsn {
        self.state.checkpoint_lsn
    }

    /// Returns the LSN of the log's last record.
    pub fn get_last_lsn(&self) -> Lsn {
        self.log.committed_lsn()
    }

    /// Returns the number of orders in memory.
    pub fn get_order_count(&self) -> usize {
        self.state.orders.len()
    }
}
