//! The engine's network interfaces. The command table defines each command's name, parameters,
//! result and permitted roles. The TCP and HTTP listeners are transports over that table.

pub(crate) mod acceptor;
mod access;
pub mod auth;
mod buffer_limit;
mod command;
mod command_builder;
mod commands;
mod common_fields;
pub mod connection_limit;
pub mod http;
mod invalid_report;
mod json;
pub mod tcp;
pub mod tls;

pub use access::redact_result;
pub use command::Command;
pub use commands::COMMANDS;
