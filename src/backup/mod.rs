//! Backup and restore, and the file operations that a repair shares with them.
//!
//! A backup has the layout of a data directory: a copy of the archive, the log from at least the
//! archive's checkpoint on, the secrets, and the sinks' cursors and backlogs. The manifest is
//! written last and states the restorable range, so the partial output of an interrupted run is
//! ignored.

mod directory;
mod log_copy;
mod restore;
mod sink_state;
pub mod swap;
mod update;

pub use directory::check_data_directory_usable;
pub use log_copy::{copy_records, create_log, find_corrupt_range};
pub use restore::{rebuild_data_directory, restore_backup};
pub use update::update_backup;
