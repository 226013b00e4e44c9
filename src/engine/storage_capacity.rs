//! Whether the log and the archive can take new orders, cart lines and menus. Commands to existing
//! orders are always accepted, so that those orders can finish.

use std::rc::Rc;

use super::{Shared, checkpoint_status::CheckpointStatus, log_appender::LogAppender};
use crate::{domain::CommandError, storage::StateMachine};

/// The dirty set's size, in checkpoints, at which new work waits for the next checkpoint.
const MAX_BACKLOG_CHECKPOINTS: usize = 4;

pub struct StorageCapacity {
    pub state: Shared<StateMachine>,
    pub log: Rc<LogAppender>,
    pub checkpoints: Rc<CheckpointStatus>,
}

impl StorageCapacity {
    /// Fails if free disk space is below the reserve, or if the backlog is full and cannot be saved.
    pub fn check_capacity(&self) -> Result<(), CommandError> {
        let is_blocked = self.is_backlog_full() && self.checkpoints.get_failure().is_some();
        if is_blocked || self.log.is_low_on_space() {
            return Err(CommandError::StorageFull);
        }
        Ok(())
    }

    /// Returns whether new work must wait for the next checkpoint to begin.
    pub fn must_wait_for_checkpoint(&self) -> bool {
        self.is_backlog_full() && self.check_capacity().is_ok()
    }

    fn is_backlog_full(&self) -> bool {
        self.state.borrow().dirty_set.get_backlog_in_checkpoints() >= MAX_BACKLOG_CHECKPOINTS
    }
}
