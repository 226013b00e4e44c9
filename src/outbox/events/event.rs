//! An event that borrows from its record, and its serialized form.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;
use uuid::Uuid;

use super::{
    envelope::{Envelope, build_envelope_schema},
    order_events::OrderData,
    types::EventData,
};
use crate::{
    domain::{OrderId, RefundId, Role, StoreId, Timestamp},
    outbox::Sequence,
    protocol::order::DisplayOrder,
};

const INITIAL_JSON_CAPACITY: usize = 640;

pub struct Event<'a> {
    pub sequence: Sequence,
    /// The id of the order, cart, store, menu or token, or the subject of the alert.
    pub subject: &'a str,
    pub audience: Audience<'a>,
    pub time: Timestamp,
    pub(super) data: EventData<'a>,
}

/// The feeds that contain an event. Sinks receive events regardless of their audience.
#[derive(Clone, Copy, Default)]
pub struct Audience<'a> {
    pub store: Option<&'a StoreId>,
    pub order: Option<OrderId>,
    pub(super) display_data: Option<DisplayEventData>,
}

/// The `data` that the `display` role receives.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum DisplayEventData {
    Order(DisplayOrder),
    Pause { paused: bool, until: Option<Timestamp> },
}

impl Event<'_> {
    /// Returns a UUIDv7 whose random bits are a hash of `subject` and `sequence`. Unlike `sequence`,
    /// the id differs between logs.
    pub fn compute_id(&self) -> Uuid {
        let hash = xxhash_rust::xxh3::xxh3_128_with_seed(self.subject.as_bytes(), self.sequence.0);
        let hash_bytes = hash.to_le_bytes();
        let random_bytes = hash_bytes.first_chunk().expect("a 16-byte hash has a 10-byte prefix");
        uuid::Builder::from_unix_timestamp_millis(self.time.0 as u64, random_bytes).into_uuid()
    }

    /// Returns the CloudEvents `type`, such as `order.placed`.
    pub fn get_type_name(&self) -> &'static str {
        self.data.get_type_name()
    }

    /// Returns the `refund_id` of a `refund.requested`.
    pub fn get_requested_refund_id(&self) -> Option<RefundId> {
        match &self.data {
            EventData::Order(OrderData::RefundRequested(data)) => Some(data.body.refund_id),
            _ => None,
        }
    }

    /// Serializes the event as one line of JSON.
    pub fn to_json(&self) -> Bytes {
        self.serialize_envelope(&self.data)
    }

    /// Serializes the event with only the data that the `display` role may see.
    pub fn to_display_json(&self) -> Bytes {
        self.serialize_envelope(self.audience.display_data)
    }

    fn serialize_envelope(&self, data: impl Serialize) -> Bytes {
        let envelope = Envelope {
            specversion: "1.0",
            id: self.compute_id(),
            source: "/docket",
            r#type: self.get_type_name(),
            subject: self.subject,
            time: self.time,
            sequence: self.sequence,
            data,
        };
        let mut json = Vec::with_capacity(INITIAL_JSON_CAPACITY);
        serde_json::to_writer(&mut json, &envelope).expect("event data is serializable as JSON");
        json.into()
    }
}

/// An event's sequence and JSON. Clones share the bytes.
#[derive(Clone, Debug)]
pub struct SerializedEvent {
    pub sequence: Sequence,
    pub json: Bytes,
}

impl SerializedEvent {
    /// Serializes `event` with all of its data.
    pub fn from_event(event: &Event<'_>) -> SerializedEvent {
        SerializedEvent { sequence: event.sequence, json: event.to_json() }
    }

    /// Serializes `event` with the data that `role` may see.
    pub fn from_event_for_role(event: &Event<'_>, role: Role) -> SerializedEvent {
        let json = if role == Role::Display { event.to_display_json() } else { event.to_json() };
        SerializedEvent { sequence: event.sequence, json }
    }
}

/// Builds the JSON Schema of the events that the `display` role receives.
pub fn build_display_schema() -> schemars::Schema {
    build_envelope_schema::<DisplayEventData>("display")
}
