//! Ranges of events that were deleted from the log before a sink delivered them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    domain::alert::{AlertChange, AlertKind},
    outbox::Sequence,
};

const MAX_GAPS: usize = 100;

/// A range of events that were deleted from the log before the sink delivered them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub after: Sequence,
    pub through: Sequence,
}

impl Gap {
    /// Appends this gap to `gaps`, merging overlapping ranges and keeping the newest `MAX_GAPS`.
    pub fn append_to(mut self, gaps: &mut Vec<Gap>) {
        while let Some(overlapping) = gaps.pop_if(|gap| gap.through >= self.after) {
            self.after = self.after.min(overlapping.after);
        }
        gaps.drain(..gaps.len().saturating_sub(MAX_GAPS - 1));
        gaps.push(self);
    }

    /// Builds the `sink_detached` alert for the sink called `sink_name`.
    pub fn build_alert(&self, sink_name: &str) -> AlertChange {
        let Gap { after, through } = self;
        let detail = format!("the sink missed the events after {after}, up to {through}");
        AlertKind::SinkDetached.build_change(sink_name, Some(detail))
    }
}
