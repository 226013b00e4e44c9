//! An order in memory, either deserialized or serialized into a third of the space.

use std::sync::Arc;

use docket_wal::Lsn;

use super::{OrderState, codec};

/// An order with more timeline entries and keys than this stays deserialized, because each
/// conversion takes time proportional to their number.
const MAX_ENCODED_ENTRIES: usize = 64;

#[derive(Debug)]
pub enum CachedOrder {
    Decoded(Box<OrderState>),
    /// `bytes` is the output of [`OrderState::encode`].
    Encoded {
        bytes: Arc<[u8]>,
        last_lsn: Lsn,
        is_closed: bool,
    },
}

impl CachedOrder {
    /// Serializes the order, unless it is too long.
    pub fn encode_in_place(&mut self) {
        if let CachedOrder::Decoded(state) = self
            && state.order.timeline.len() + state.keys.key_count() <= MAX_ENCODED_ENTRIES
        {
            *self = CachedOrder::Encoded {
                bytes: state.encode(),
                last_lsn: state.last_lsn,
                is_closed: state.order.is_closed(),
            };
        }
    }

    /// Deserializes the order if necessary, and returns it.
    pub fn decode_in_place(&mut self) -> &mut OrderState {
        match self {
            CachedOrder::Decoded(state) => state,
            CachedOrder::Encoded { bytes, .. } => {
                *self = CachedOrder::Decoded(codec::decode_trusted_snapshot(bytes));
                self.decode_in_place()
            }
        }
    }

    pub fn as_decoded(&self) -> Option<&OrderState> {
        match self {
            CachedOrder::Decoded(state) => Some(state),
            CachedOrder::Encoded { .. } => None,
        }
    }

    /// Returns the output of [`OrderState::encode`], without changing the cached form.
    pub fn to_bytes(&self) -> Arc<[u8]> {
        match self {
            CachedOrder::Decoded(state) => state.encode(),
            CachedOrder::Encoded { bytes, .. } => bytes.clone(),
        }
    }

    pub fn get_last_lsn(&self) -> Lsn {
        match self {
            CachedOrder::Decoded(state) => state.last_lsn,
            CachedOrder::Encoded { last_lsn, .. } => *last_lsn,
        }
    }

    pub fn is_closed(&self) -> bool {
        match self {
            CachedOrder::Decoded(state) => state.order.is_closed(),
            CachedOrder::Encoded { is_closed, .. } => *is_closed,
        }
    }
}
