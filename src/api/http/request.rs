//! An incoming request: its head, and a body that is read under size, memory and time limits.

use std::{net::IpAddr, time::Duration};

use http_body_util::BodyExt;
use hyper::{
    body::{Body, Bytes, Incoming},
    header::AsHeaderName,
    http::request::Parts,
};
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use crate::domain::CommandError;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// An unread body up to this size is discarded, so that its connection can be reused.
const MAX_DISCARDED_BYTES: u64 = 4 << 10;
/// How long a response is delayed to discard the request's body.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);

/// The properties of the connection that a request arrived on.
#[derive(Clone, Copy)]
pub struct ConnectionInfo {
    pub peer_address: IpAddr,
    /// True if the connection exceeds the connection limit, so commands must fail as `overloaded`.
    pub is_over_limit: bool,
}

/// A request without its body.
pub struct RequestHead {
    pub parts: Parts,
    pub connection: ConnectionInfo,
}

impl RequestHead {
    /// Returns the first value of the header `name`, or `None` if it is absent or not ASCII.
    pub fn get_header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.parts.headers.get(name)?.to_str().ok()
    }

    pub fn has_header(&self, name: impl AsHeaderName) -> bool {
        self.parts.headers.contains_key(name)
    }

    /// Returns the decoded names and values of the query string.
    pub fn parse_query(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.parts.uri.query().unwrap_or_default().as_bytes())
    }
}

pub struct RequestBody {
    incoming: Incoming,
    /// True once the end of the body has been read.
    is_complete: bool,
}

impl RequestBody {
    pub fn new(incoming: Incoming) -> RequestBody {
        RequestBody { is_complete: incoming.is_end_stream(), incoming }
    }

    /// Reads the whole body, which may have at most `limit_bytes`.
    ///
    /// Adds one permit per byte to `budget_permit`, or fails with `Overloaded`. Permits are acquired
    /// as bytes arrive, so a large `Content-Length` alone takes no budget from other requests.
    pub async fn read_to_end(
        &mut self,
        limit_bytes: usize,
        budget_permit: &mut OwnedSemaphorePermit,
    ) -> Result<Vec<u8>, CommandError> {
        let too_large = CommandError::TooLarge { subject: "body", limit_bytes };
        if self.incoming.size_hint().lower() > limit_bytes as u64 {
            return Err(too_large);
        }
        let read_chunks = async {
            let mut bytes = Vec::new();
            while let Some(chunk) = self.read_chunk().await? {
                if bytes.len() + chunk.len() > limit_bytes {
                    return Err(too_large);
                }
                let budget = budget_permit.semaphore().clone();
                let chunk_permit = budget.try_acquire_many_owned(chunk.len() as u32);
                budget_permit.merge(chunk_permit.map_err(|_| CommandError::Overloaded)?);
                bytes.extend_from_slice(&chunk);
            }
            Ok(bytes)
        };
        timeout(BODY_TIMEOUT, read_chunks).await.map_err(|_| {
            let message = format!("the body was not received within {BODY_TIMEOUT:?}");
            CommandError::invalid_request("", message)
        })?
    }

    /// Discards the unread part of the body if that is known to be small. Returns true if the whole
    /// body has now been read, which is required before the connection can serve another request.
    pub async fn discard_remainder(&mut self) -> bool {
        let remaining_bytes = self.incoming.size_hint().exact();
        if !self.is_complete && remaining_bytes.is_some_and(|bytes| bytes <= MAX_DISCARDED_BYTES) {
            let discard_chunks = async { while let Ok(Some(_)) = self.read_chunk().await {} };
            let _ = timeout(DISCARD_TIMEOUT, discard_chunks).await;
        }
        self.is_complete
    }

    /// Returns the next chunk of data, or `None` at the end of the body. Ignores trailers.
    async fn read_chunk(&mut self) -> Result<Option<Bytes>, CommandError> {
        while let Some(result) = self.incoming.frame().await {
            let frame = result.map_err(|_| {
                CommandError::invalid_request("", "the body is truncated or has invalid chunks")
            })?;
            if let Ok(chunk) = frame.into_data() {
                return Ok(Some(chunk));
            }
        }
        self.is_complete = true;
        Ok(None)
    }
}
