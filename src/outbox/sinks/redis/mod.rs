//! The Redis sink, which appends to a stream whose entry ids are the events' sequences.
//!
//! Every append first checks that the stream ends at the last acknowledged event. If Redis has lost
//! entries, or has entries whose acknowledgement was lost, delivery resumes from the stream's actual
//! end. So the stream has no gap and no duplicate.

mod errors;
mod eviction;
mod trimmer;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use redis::{AsyncConnectionConfig, Client, Script, TlsCertificates, aio::MultiplexedConnection};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{
    errors::flatten_error,
    eviction::EvictionGuard,
    trimmer::{TrimState, Trimmer},
};
use super::{
    ordered_delivery::OrderedDelivery,
    settings::{StartPosition, read_ca_file, resolve_timeout},
    sink::{Acknowledgement, Batch, Sink, SinkError},
};
use crate::{
    domain::{ConfigDuration, DAY, RetentionPeriod},
    outbox::Sequence,
};

pub const DEFAULT_START: StartPosition = StartPosition::Beginning;
const DEFAULT_STREAM: &str = "docket:events";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_MAX_AGE: RetentionPeriod = RetentionPeriod(Some(DAY.saturating_mul(7)));

/// Appends entries if the stream belongs to this sink and ends at the expected id.
///
/// `KEYS` are the stream and its owner key. `ARGV` is the sink id, the expected last entry id,
/// `max_len` or an empty string, and then pairs of entry id and event. Returns whether the sink owns
/// the stream, and the last entry id before the append. An evicted owner key is set again if the
/// stream ends at the expected id.
const APPEND_SCRIPT: &str = "
local last = '0-0'
if redis.call('EXISTS', KEYS[1]) == 1 then
  local info = redis.call('XINFO', 'STREAM', KEYS[1])
  for i = 1, #info, 2 do
    if info[i] == 'last-generated-id' then last = info[i + 1] end
  end
end
local owner = redis.call('GET', KEYS[2])
if last ~= '0-0' and owner ~= ARGV[1] then
  if owner or last ~= ARGV[2] then return {0, last} end
  redis.call('SET', KEYS[2], ARGV[1])
end
if last == ARGV[2] then
  if last == '0-0' and #ARGV > 3 then redis.call('SET', KEYS[2], ARGV[1]) end
  for i = 4, #ARGV, 2 do redis.call('XADD', KEYS[1], ARGV[i], 'event', ARGV[i + 1]) end
end
if ARGV[3] ~= '' then redis.call('XTRIM', KEYS[1], 'MAXLEN', '~', ARGV[3]) end
return {1, last}";

/// The settings of a sink with `kind = "redis"`.
#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: String,
    stream: Option<String>,
    max_age: Option<RetentionPeriod>,
    max_len: Option<u64>,
    ca_file: Option<PathBuf>,
    timeout: Option<ConfigDuration>,
}

impl Config {
    /// Validates the settings. Opens no connection.
    pub fn build_delivery(&self) -> anyhow::Result<OrderedDelivery<RedisSink>> {
        let client = match &self.ca_file {
            None => Client::open(&*self.url),
            Some(path) => {
                let root_cert = Some(read_ca_file(path)?);
                Client::build_with_tls(&*self.url, TlsCertificates { client_tls: None, root_cert })
            }
        };
        let timeout = resolve_timeout(self.timeout.as_ref(), DEFAULT_TIMEOUT)?;
        let stream = self.stream.clone().unwrap_or(DEFAULT_STREAM.into());
        ensure!(!stream.is_empty(), "stream is empty");
        ensure!(self.max_len != Some(0), "max_len must be above zero");
        let RetentionPeriod(max_age) = self.max_age.unwrap_or(DEFAULT_MAX_AGE);
        ensure!(max_age != Some(Duration::ZERO), "max_age must be above zero, or \"forever\"");
        Ok(OrderedDelivery::new(RedisSink {
            client: client.context("url: expected redis:// or rediss://, a host and a port")?,
            connection_config: AsyncConnectionConfig::new()
                .set_connection_timeout(Some(timeout))
                .set_response_timeout(Some(timeout)),
            append_script: Script::new(APPEND_SCRIPT),
            owner_key: format!("{stream}:log"),
            max_len: self.max_len,
            trimmer: max_age.map(|max_age| Trimmer::new(stream.clone(), max_age)),
            eviction_guard: EvictionGuard::default(),
            is_new_connection: false,
            state: RedisState::default(),
            stream,
        }))
    }
}

pub struct RedisSink {
    client: Client,
    connection_config: AsyncConnectionConfig,
    append_script: Script,
    stream: String,
    /// The key that stores the id of the sink that writes to `stream`.
    owner_key: String,
    max_len: Option<u64>,
    /// `None` if `max_age` is "forever".
    trimmer: Option<Trimmer>,
    eviction_guard: EvictionGuard,
    /// True from `connect` until the next `send`.
    is_new_connection: bool,
    state: RedisState,
}

/// The sink's fields in the cursor file.
#[derive(Default, Serialize, Deserialize)]
struct RedisState {
    #[serde(default)]
    trim: TrimState,
}

impl Sink for RedisSink {
    type Connection = MultiplexedConnection;

    /// Redis serves no other client while a script runs.
    const MAX_BATCH_EVENTS: usize = 500;

    async fn connect(&mut self) -> Result<MultiplexedConnection, SinkError> {
        self.is_new_connection = true;
        // If the last append failed for lack of memory, trimming may free enough.
        if let Some(trimmer) = &mut self.trimmer {
            trimmer.schedule_now();
        }
        let connection =
            self.client.get_multiplexed_async_connection_with_config(&self.connection_config).await;
        Ok(connection.map_err(flatten_error)?)
    }

    async fn send(
        &mut self,
        connection: &mut MultiplexedConnection,
        mut batch: Batch<'_>,
    ) -> Result<Acknowledgement, SinkError> {
        let is_new_connection = std::mem::take(&mut self.is_new_connection);
        batch.events = &batch.events[..self.reserve_memory(connection, batch).await?];
        let stream_end = self.append_events(connection, batch).await?;
        if stream_end == batch.last_acknowledged {
            let last_sequence = batch.events.last().map_or(stream_end, |event| event.sequence);
            return Ok(Acknowledgement::Through(last_sequence));
        }

        tracing::info!(
            stream = self.stream,
            last = format_entry_id(stream_end),
            "resuming delivery from the last entry of the stream"
        );
        if stream_end < batch.last_acknowledged {
            if let Some(trimmer) = &self.trimmer {
                trimmer.record_loss(&mut self.state.trim);
            }
            // Entries lost between two connections are explained by a restart or a failover.
            if !is_new_connection {
                self.eviction_guard.record_loss();
            }
        }
        let is_new_stream = stream_end == Sequence::ZERO;
        let resume_after = if is_new_stream { self.state.trim.trimmed_through } else { stream_end };
        Ok(Acknowledgement::Diverged { last_sequence: stream_end, resume_after })
    }

    async fn run_maintenance(
        &mut self,
        connection: &mut MultiplexedConnection,
        last_acknowledged: Sequence,
    ) -> Result<(), SinkError> {
        if self.trimmer.as_ref().is_some_and(Trimmer::is_due) {
            self.trim_stream(connection, last_acknowledged).await?;
        }
        Ok(())
    }

    fn serialize_state(&self) -> Value {
        json!(self.state)
    }

    fn restore_state(&mut self, state: &Value) -> serde_json::Result<()> {
        self.state = RedisState::deserialize(state)?;
        Ok(())
    }
}

impl RedisSink {
    /// Returns how many events of `batch` fit in Redis. If none does, trims and checks again.
    async fn reserve_memory(
        &mut self,
        connection: &mut MultiplexedConnection,
        batch: Batch<'_>,
    ) -> Result<usize, SinkError> {
        match self.eviction_guard.count_fitting_events(connection, batch.events).await {
            Err(SinkError::Fatal(_)) => {
                self.trim_stream(connection, batch.last_acknowledged).await?;
            }
            result => return result,
        }
        self.eviction_guard.count_fitting_events(connection, batch.events).await
    }

    async fn trim_stream(
        &mut self,
        connection: &mut MultiplexedConnection,
        stream_end: Sequence,
    ) -> anyhow::Result<()> {
        let Some(trimmer) = &mut self.trimmer else { return Ok(()) };
        trimmer.trim_stream(connection, stream_end, &mut self.state.trim).await
    }

    /// Appends `batch` if the stream ends at `batch.last_acknowledged`. Returns the sequence at
    /// which the stream ended before the call.
    async fn append_events(
        &self,
        connection: &mut MultiplexedConnection,
        batch: Batch<'_>,
    ) -> Result<Sequence, SinkError> {
        let mut invocation = self.append_script.key(&self.stream);
        invocation
            .key(&self.owner_key)
            .arg(batch.sink_id)
            .arg(format_entry_id(batch.last_acknowledged))
            .arg(self.max_len.map(|max_len| max_len.to_string()).unwrap_or_default());
        for event in batch.events {
            invocation.arg(format_entry_id(event.sequence)).arg(&event.json[..]);
        }
        let (is_owner, last_entry_id): (bool, String) =
            invocation.invoke_async(connection).await.map_err(flatten_error)?;
        let reason = match parse_entry_id(&last_entry_id) {
            _ if !is_owner => "contains entries that are not from this sink of this log",
            Some(stream_end) if stream_end <= batch.last_committed => return Ok(stream_end),
            _ => "ends with an entry that is not in this log",
        };
        Err(SinkError::Fatal(format!(
            "stream {:?} {reason}. Delete the stream, or configure another",
            self.stream
        )))
    }
}

fn format_entry_id(sequence: Sequence) -> String {
    format!("{}-0", sequence.0)
}

fn parse_entry_id(entry_id: &str) -> Option<Sequence> {
    entry_id.strip_suffix("-0")?.parse().ok().map(Sequence)
}

/// Returns the position after which a lost stream is refilled, given the sink's saved `state`.
pub fn get_refill_position(state: &Value) -> Sequence {
    RedisState::deserialize(state).unwrap_or_default().trim.trimmed_through
}
