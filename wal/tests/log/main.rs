//! Tests of the log, on the simulated disk and on a real directory.

mod concurrent_access;
mod copying;
mod corruption;
mod crash_recovery;
mod harness;
mod invalid_fields;
mod scanning;
mod segment_deletion;
mod writing;
