//! Keeps the sink from making Redis evict keys.
//!
//! Memory is checked before a batch is sent, not in the script: Redis counts a request's buffers as
//! used memory, and evicts before it runs the command.

use std::time::Duration;

use redis::{InfoDict, aio::MultiplexedConnection};
use tokio::time::Instant;

use super::errors::{flatten_error, is_command_unavailable};
use crate::outbox::{events::SerializedEvent, sinks::sink::SinkError};

/// The share of `maxmemory` that the sink may fill. The rest is for other clients and consumer groups.
const LIMIT_PERCENT: u64 = 90;
/// The share below which a waiting sink resumes. It is lower so that the alert does not flap.
const RESUME_PERCENT: u64 = 85;
/// Peak memory for each byte sent: the query buffer, which grows by doubling, the parsed arguments,
/// their copy in Lua and the stream entry, each rounded up by the allocator.
const PEAK_BYTES_PER_BYTE: u64 = 6;
/// Without `INFO`, a second loss of the stream within this interval is treated as eviction.
const REPEATED_LOSS_INTERVAL: Duration = Duration::from_hours(1);

/// Limits batches to the memory that Redis has available.
#[derive(Default)]
pub struct EvictionGuard {
    /// Whether the last check found no room for an event.
    is_waiting: bool,
    is_info_unavailable: bool,
    last_loss_at: Option<Instant>,
    has_repeated_loss: bool,
}

/// The memory of a server that has a `maxmemory`.
struct MemoryUsage {
    used_bytes: u64,
    max_bytes: u64,
    policy: String,
}

impl EvictionGuard {
    /// Returns the length of the longest prefix of `events` that fits in Redis. Fails with
    /// [`SinkError::Fatal`] if no event fits. The message has no varying figure, because each
    /// change of an alert is logged.
    pub async fn count_fitting_events(
        &mut self,
        connection: &mut MultiplexedConnection,
        events: &[SerializedEvent],
    ) -> Result<usize, SinkError> {
        if events.is_empty() {
            return Ok(0);
        }
        let usage = self.fetch_memory_usage(connection).await?;
        if self.has_repeated_loss {
            return Err(SinkError::Fatal(
                "the stream was deleted twice within an hour, probably by eviction, and the Redis \
                 user may not run INFO to check maxmemory. Allow INFO"
                    .into(),
            ));
        }
        let Some(MemoryUsage { used_bytes, max_bytes, policy }) = usage else {
            self.is_waiting = false;
            return Ok(events.len());
        };
        let percent = if self.is_waiting { RESUME_PERCENT } else { LIMIT_PERCENT };
        let mut peak_bytes = used_bytes;
        let fitting_events = events.iter().take_while(|event| {
            peak_bytes += event.json.len() as u64 * PEAK_BYTES_PER_BYTE;
            peak_bytes <= max_bytes / 100 * percent
        });
        let event_count = fitting_events.count();
        // A server that never evicts rejects the write itself. It still gets a small batch, because
        // the buffers of a large one could exceed `maxmemory` at every attempt.
        self.is_waiting = event_count == 0 && policy != "noeviction";
        if self.is_waiting {
            return Err(SinkError::Fatal(format!(
                "Redis is near its maxmemory of {max_bytes} bytes, where policy {policy} evicts \
                 keys. The sink resumes below {RESUME_PERCENT}%. Raise maxmemory, lower max_age, \
                 or check for a consumer group that does not acknowledge"
            )));
        }
        Ok(event_count.max(1))
    }

    /// Records that the stream lost entries while the connection stayed open, so not by a restart.
    pub fn record_loss(&mut self) {
        if self.is_info_unavailable {
            let previous_loss_at = self.last_loss_at.replace(Instant::now());
            self.has_repeated_loss =
                previous_loss_at.is_some_and(|time| time.elapsed() < REPEATED_LOSS_INTERVAL);
        }
    }

    /// Returns `None` if the server has no `maxmemory`, or does not report it.
    async fn fetch_memory_usage(
        &mut self,
        connection: &mut MultiplexedConnection,
    ) -> anyhow::Result<Option<MemoryUsage>> {
        match redis::cmd("INFO").arg("memory").query_async(connection).await {
            Ok(info) => {
                self.is_info_unavailable = false;
                self.has_repeated_loss = false;
                Ok(MemoryUsage::from_info(&info))
            }
            Err(error) if is_command_unavailable(&error) => {
                if !std::mem::replace(&mut self.is_info_unavailable, true) {
                    tracing::warn!(%error, "a Redis sink cannot run INFO to check maxmemory");
                }
                Ok(None)
            }
            Err(error) => Err(flatten_error(error)),
        }
    }
}

impl MemoryUsage {
    fn from_info(info: &InfoDict) -> Option<MemoryUsage> {
        let max_bytes: u64 = info.get("maxmemory")?;
        let policy: String = info.get("maxmemory_policy")?;
        let exempt_bytes = info.get("mem_not_counted_for_evict").unwrap_or(0);
        let used_bytes = info.get::<u64>("used_memory")?.saturating_sub(exempt_bytes);
        (max_bytes > 0).then_some(MemoryUsage { used_bytes, max_bytes, policy })
    }
}
