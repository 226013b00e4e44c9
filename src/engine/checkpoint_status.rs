//! The interface between the checkpoint task and the components that request or wait for a
//! checkpoint.

use docket_wal::Lsn;
use tokio::sync::{Notify, watch};

use crate::{domain::CommandError, storage::archive::ArchiveMetadata};

pub struct CheckpointStatus {
    request_signal: Notify,
    backlog_signal: Notify,
    progress: watch::Sender<CheckpointProgress>,
}

/// The outcome of the last attempt to save a checkpoint.
pub struct CheckpointProgress {
    checkpoint_lsn: Lsn,
    stored_cart_count: u64,
    failure: Option<String>,
}

impl CheckpointProgress {
    pub fn from_metadata(metadata: &ArchiveMetadata) -> CheckpointProgress {
        CheckpointProgress {
            checkpoint_lsn: metadata.checkpoint_lsn,
            stored_cart_count: metadata.get_counts().carts,
            failure: None,
        }
    }
}

impl CheckpointStatus {
    /// `metadata` describes the archive at startup.
    pub fn new(metadata: &ArchiveMetadata) -> CheckpointStatus {
        CheckpointStatus {
            request_signal: Notify::new(),
            backlog_signal: Notify::new(),
            progress: watch::Sender::new(CheckpointProgress::from_metadata(metadata)),
        }
    }

    /// Starts a checkpoint now, or after the one in progress.
    pub fn request_checkpoint(&self) {
        self.request_signal.notify_one();
    }

    /// Waits until the archive includes the record at `lsn`. Fails if the archive is not writable.
    pub async fn save_through(&self, lsn: Lsn) -> Result<(), CommandError> {
        let is_saved = |progress: &CheckpointProgress| progress.checkpoint_lsn >= lsn;
        if !is_saved(&self.progress.borrow()) {
            self.request_checkpoint();
        }
        let mut receiver = self.progress.subscribe();
        let _ =
            receiver.wait_for(|progress| is_saved(progress) || progress.failure.is_some()).await;
        is_saved(&self.progress.borrow()).ok_or(CommandError::StorageFull)
    }

    /// Returns the number of carts in the archive.
    pub fn get_stored_cart_count(&self) -> u64 {
        self.progress.borrow().stored_cart_count
    }

    /// Returns the error message of the last attempt, if it failed.
    pub fn get_failure(&self) -> Option<String> {
        self.progress.borrow().failure.clone()
    }

    /// Completes when a checkpoint has emptied the dirty set or has failed. In both cases, requests
    /// no longer wait for the backlog. Only the dispatcher calls this.
    pub async fn wait_for_backlog_change(&self) {
        self.backlog_signal.notified().await
    }

    /// Completes when a checkpoint is requested. Only the checkpoint task calls this.
    pub async fn wait_for_request(&self) {
        self.request_signal.notified().await
    }

    pub fn report_start(&self) {
        self.backlog_signal.notify_one();
    }

    pub fn report_failure(&self, message: String) {
        self.progress.send_modify(|progress| progress.failure = Some(message));
        self.backlog_signal.notify_one();
    }

    pub fn report_success(&self, progress: CheckpointProgress) {
        self.progress.send_replace(progress);
    }
}
