//! Progress reporting for long operations, so that `storage` does not depend on a terminal.

use std::sync::Arc;

use indicatif::ProgressBar;

/// Receives the progress of an operation, as a position out of a length in arbitrary units.
pub trait ProgressReporter: Send + Sync {
    /// Sets the description of the current phase to `message`.
    fn set_message(&self, message: &'static str);
    /// Sets the completed work to `position`, and the total work to `length`.
    fn set_progress(&self, position: u64, length: u64);
    /// Adds `delta` to the total work.
    fn inc_length(&self, delta: u64);
    /// Adds `delta` to the completed work.
    fn inc(&self, delta: u64);
    /// Ends the report and removes its output.
    fn finish_and_clear(&self);
}

impl ProgressReporter for ProgressBar {
    fn set_message(&self, message: &'static str) {
        ProgressBar::set_message(self, message);
    }

    fn set_progress(&self, position: u64, length: u64) {
        self.set_length(length);
        self.set_position(position);
    }

    fn inc_length(&self, delta: u64) {
        ProgressBar::inc_length(self, delta);
    }

    fn inc(&self, delta: u64) {
        ProgressBar::inc(self, delta);
    }

    fn finish_and_clear(&self) {
        ProgressBar::finish_and_clear(self);
    }
}

impl<T: ProgressReporter + ?Sized> ProgressReporter for Arc<T> {
    fn set_message(&self, message: &'static str) {
        T::set_message(self, message);
    }

    fn set_progress(&self, position: u64, length: u64) {
        T::set_progress(self, position, length);
    }

    fn inc_length(&self, delta: u64) {
        T::inc_length(self, delta);
    }

    fn inc(&self, delta: u64) {
        T::inc(self, delta);
    }

    fn finish_and_clear(&self) {
        T::finish_and_clear(self);
    }
}
