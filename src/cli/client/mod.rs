//! The TCP and HTTP clients that `docket call`, `bench` and `demo` use.

mod error;
mod http;
mod tcp;

pub use self::{error::CallError, http::HttpClient, tcp::TcpClient};
