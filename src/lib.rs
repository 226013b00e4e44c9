//! Docket, an order engine for food-and-drink chains.
//!
//! Imports point one way: `cli` → `api` → `engine` → `outbox` → `protocol` → `storage` → `domain`.
//! Beside that, `cli` → `forensics` → `backup` → `outbox`, and `api` → `console`.
//! `docs/architecture.md` says what each owns. The supported interfaces are the binary's; this
//! crate's may change freely.

pub mod api;
pub mod backup;
pub mod cli;
mod console;
pub mod domain;
pub mod engine;
pub mod forensics;
pub mod outbox;
pub mod progress;
pub mod protocol;
pub mod storage;
mod tzdb;
