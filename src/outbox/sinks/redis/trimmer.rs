//! Trims the entries that are older than `max_age` and that every consumer group has acknowledged.
//!
//! Entry ids are sequences, not times, and the stream can be older than the log. So an entry's age
//! is read from its event.

use std::{collections::HashMap, time::Duration};

use redis::{RedisResult, aio::MultiplexedConnection, from_redis_value_ref};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::errors::{flatten_error, is_command_unavailable};
use crate::{domain::Timestamp, outbox::Sequence};

const MIN_TRIM_INTERVAL: Duration = Duration::from_millis(100);
const MAX_TRIM_INTERVAL: Duration = Duration::from_secs(5);

pub struct Trimmer {
    stream: String,
    max_age: Duration,
    started_at: Instant,
    started_at_wall_time: Timestamp,
    next_trim_at: Instant,
    /// Whether the warning about an unavailable command has been logged.
    is_denied: bool,
}

/// The part of the sink's cursor file that lets trimming survive the loss of the stream.
#[derive(Default, Serialize, Deserialize)]
pub struct TrimState {
    /// The last entry trimmed. An empty stream is refilled from after it.
    pub trimmed_through: Sequence,
    /// The sequence up to which every consumer group had acknowledged at the last trim, if any
    /// group existed.
    acknowledged_through: Option<Sequence>,
    lost_groups: Option<LostGroups>,
}

/// Represents the consumer groups that were lost with the stream, until they can be created again.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct LostGroups {
    acknowledged_through: Sequence,
    lost_at: Timestamp,
}

#[derive(Deserialize)]
struct EventHeader {
    sequence: Sequence,
    time: Timestamp,
}

impl Trimmer {
    pub fn new(stream: String, max_age: Duration) -> Trimmer {
        Trimmer {
            stream,
            max_age,
            started_at: Instant::now(),
            started_at_wall_time: jiff::Timestamp::now().into(),
            next_trim_at: Instant::now(),
            is_denied: false,
        }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_trim_at
    }

    /// Makes the next trim due immediately.
    pub fn schedule_now(&mut self) {
        self.next_trim_at = Instant::now();
    }

    /// Updates `state` after the stream has lost entries, so that the entries that its consumer
    /// groups had not acknowledged are retained for another `max_age`.
    pub fn record_loss(&self, state: &mut TrimState) {
        let previous = state.lost_groups.map(|groups| groups.acknowledged_through);
        let lowest = previous.into_iter().chain(state.acknowledged_through).min();
        let lost_at = self.get_expiry_time();
        state.lost_groups =
            lowest.map(|acknowledged_through| LostGroups { acknowledged_through, lost_at });
    }

    /// Trims the stream, whose last entry is `stream_end`. Only logs a warning if the Redis user
    /// may not trim, so that appends continue.
    pub async fn trim_stream(
        &mut self,
        connection: &mut MultiplexedConnection,
        stream_end: Sequence,
        state: &mut TrimState,
    ) -> anyhow::Result<()> {
        match self.trim_expired_entries(connection, stream_end, state).await {
            Ok(()) => {}
            Err(error) if is_command_unavailable(&error) => {
                if !std::mem::replace(&mut self.is_denied, true) {
                    tracing::warn!(stream = self.stream, %error, "cannot trim a stream to max_age");
                }
            }
            Err(error) => return Err(flatten_error(error)),
        }
        let interval = (self.max_age / 10).clamp(MIN_TRIM_INTERVAL, MAX_TRIM_INTERVAL);
        self.next_trim_at = Instant::now() + interval;
        Ok(())
    }

    /// Wall time, capped by the monotonic clock so that a forward jump expires nothing.
    fn get_expiry_time(&self) -> Timestamp {
        let wall_time = Timestamp::from(jiff::Timestamp::now());
        wall_time.min(self.started_at_wall_time + self.started_at.elapsed())
    }

    async fn trim_expired_entries(
        &self,
        connection: &mut MultiplexedConnection,
        stream_end: Sequence,
        state: &mut TrimState,
    ) -> RedisResult<()> {
        let Some(first) = self.fetch_first_event(connection, Sequence::ZERO, stream_end).await?
        else {
            return Ok(());
        };
        let now = self.get_expiry_time();
        let cutoff = now - self.max_age;
        state.acknowledged_through = self.fetch_acknowledged_through(connection).await?;
        state.lost_groups.take_if(|groups| groups.lost_at < cutoff);
        // An event dated in the future was written under a wrong clock. Later ones may have expired.
        if (cutoff..=now).contains(&first.time) {
            return Ok(());
        }
        let lost_limit = state.lost_groups.map(|groups| groups.acknowledged_through);
        let limits = state.acknowledged_through.into_iter().chain(lost_limit);
        let limit = limits.fold(stream_end, Sequence::min);
        let Some(expired) =
            self.find_last_expired(connection, first.sequence, limit, cutoff).await?
        else {
            return Ok(());
        };
        // The approximate form deletes a bounded number of entries, so it never blocks Redis for
        // long. The exact form then deletes the few that are left.
        let min_id = expired.0 + 1;
        let mut deleted_count = self.run_xtrim(connection, "~", min_id).await?;
        // Set before the remaining commands, in case Redis is lost during them.
        state.trimmed_through = state.trimmed_through.max(expired);
        while deleted_count > 0 {
            deleted_count = self.run_xtrim(connection, "~", min_id).await?;
        }
        self.run_xtrim(connection, "=", min_id).await?;
        Ok(())
    }

    /// Binary search of `low..=high` for the last event whose time is before `cutoff`.
    async fn find_last_expired(
        &self,
        connection: &mut MultiplexedConnection,
        mut low: Sequence,
        mut high: Sequence,
        cutoff: Timestamp,
    ) -> RedisResult<Option<Sequence>> {
        let mut last_expired = None;
        while low <= high {
            let middle = Sequence(low.0.midpoint(high.0));
            match self.fetch_first_event(connection, middle, high).await? {
                Some(event) if event.time < cutoff => {
                    last_expired = Some(event.sequence);
                    low = event.sequence.next();
                }
                _ => high = middle.previous(),
            }
        }
        Ok(last_expired)
    }

    /// Returns the first event in `low..=high`.
    async fn fetch_first_event(
        &self,
        connection: &mut MultiplexedConnection,
        low: Sequence,
        high: Sequence,
    ) -> RedisResult<Option<EventHeader>> {
        let mut command = redis::cmd("XRANGE");
        command.arg(&self.stream).arg(low.0).arg(high.0).arg("COUNT").arg(1);
        let entries: Vec<(String, HashMap<String, String>)> =
            command.query_async(connection).await?;
        let json = entries.first().and_then(|(_, fields)| fields.get("event"));
        Ok(json.and_then(|json| serde_json::from_str(json).ok()))
    }

    /// Returns the highest sequence up to which no consumer group has an undelivered or pending
    /// entry, or `None` if there is no group. Pending entries are read second, so an entry that is
    /// delivered between the two commands is still counted.
    async fn fetch_acknowledged_through(
        &self,
        connection: &mut MultiplexedConnection,
    ) -> RedisResult<Option<Sequence>> {
        let groups: Vec<HashMap<String, redis::Value>> =
            redis::cmd("XINFO").arg("GROUPS").arg(&self.stream).query_async(connection).await?;
        let mut limits = Vec::new();
        for group in &groups {
            let get_field = |name| group.get(name).unwrap_or(&redis::Value::Nil);
            let name: Vec<u8> = from_redis_value_ref(get_field("name"))?;
            let last_delivered_id: String = from_redis_value_ref(get_field("last-delivered-id"))?;
            let (_, first_pending_id, _, _): (u64, Option<String>, redis::Value, redis::Value) =
                redis::cmd("XPENDING").arg(&self.stream).arg(name).query_async(connection).await?;
            limits.push(parse_id_prefix(&last_delivered_id));
            limits.extend(first_pending_id.map(|id| parse_id_prefix(&id).saturating_sub(1)));
        }
        Ok(limits.into_iter().min().map(Sequence))
    }

    /// Returns the number of entries deleted.
    async fn run_xtrim(
        &self,
        connection: &mut MultiplexedConnection,
        operator: &str,
        min_id: u64,
    ) -> RedisResult<u64> {
        let mut command = redis::cmd("XTRIM");
        command.arg(&self.stream).arg("MINID").arg(operator).arg(min_id);
        command.query_async(connection).await
    }
}

/// Returns the number before the hyphen of `entry_id`, or 0, which lets nothing be trimmed.
fn parse_id_prefix(entry_id: &str) -> u64 {
    entry_id.split_once('-').and_then(|(prefix, _)| prefix.parse().ok()).unwrap_or(0)
}
