//! A single-threaded load generator for Docket, Redis and PostgreSQL. It shares the CPU cores with
//! the server, so it neither allocates nor parses JSON for each command.

mod bytes;
mod connection;
pub mod docket;
mod load;
pub mod postgres;
mod protocol;
pub mod redis;
pub mod workload;

pub use load::{Load, Report, RunLength};
