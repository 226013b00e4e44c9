//! Derives CloudEvents from log records. An event depends on its record alone, so feeds, sinks and
//! forensics all produce the same bytes.

mod derive;
mod envelope;
mod event;
mod event_type;
mod order_events;
mod types;

pub use derive::for_each_event;
pub use event::{Audience, Event, SerializedEvent, build_display_schema};
pub use event_type::EventType;
pub use types::EVENT_TYPES;
