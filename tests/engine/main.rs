//! The whole engine behind the command table, on a fake clock and a simulated disk.

mod alerts;
mod breaker;
mod carts;
mod checkouts;
mod durability;
mod events;
mod feeds;
mod format;
mod hours;
mod idempotency;
mod input;
mod merges;
mod payments;
mod pricing;
mod properties;
mod refunds;
mod roles;
mod scheduling;
mod shop;
mod stock;
mod stores;
mod timeouts;
mod tokens;
mod transitions;
