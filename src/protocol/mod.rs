//! The JSON representations of orders, carts, stores, tokens, alerts and statistics, shared by
//! responses and events.
//!
//! Field names are a contract with clients. Doc comments on types that derive `JsonSchema` become
//! descriptions in the OpenAPI document.

pub mod alert;
pub mod cart;
pub mod order;
pub mod outputs;
mod response;
pub mod stats;
pub mod store;
pub mod token;

pub use response::{CommandOutput, CommandResult, Response, Returns, WriteResult};
