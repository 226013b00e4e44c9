//! The HTTP listener: the command table as REST, its OpenAPI document, probes, metrics and the console.
//!
//! Worker threads parse, authenticate and serialize. Only a parsed request is sent to the engine's
//! thread. The protocol is HTTP/1.1, because the limits assume one request at a time per connection.

mod authentication;
mod connection;
mod cors;
mod forwarding;
mod guest_cookie;
mod head_timeout;
mod metrics;
mod openapi;
mod params;
mod problem;
mod request;
mod response;
mod rest;
mod router;
mod schemas;
mod server;
mod sse;
mod state;
mod trusted_proxies;

pub use cors::CorsConfig;
pub use server::Server;
pub use state::Settings;
pub use trusted_proxies::TrustedProxies;
