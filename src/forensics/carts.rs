//! Finds and replays a cart's records, in a log that may no longer contain the first of them.

use docket_wal::Lsn;

use super::warnings::Warnings;
use crate::{
    domain::cart::{Cart, CartId},
    storage::{
        CartState, RecordPayload,
        offline::{DataDirectoryReader, DecodedRecord},
    },
};

/// The state of one cart during a replay.
#[derive(Default)]
pub struct CartReplay {
    /// `None` while the state is unknown because earlier records are missing.
    pub state: Option<CartState>,
    /// The state in the archive, which becomes usable when the replay reaches its `last_lsn`.
    archived: Option<CartState>,
}

impl CartReplay {
    pub fn new(archived: Option<Box<CartState>>) -> CartReplay {
        CartReplay { state: None, archived: archived.map(|state| *state) }
    }

    /// Records that the replay has passed every record up to `lsn`. Switches to the archived state
    /// if that is now usable and newer than the replayed state.
    pub fn advance_to(&mut self, lsn: Lsn) {
        if let Some(archived) = self.archived.take_if(|archived| archived.last_lsn <= lsn)
            && self.state.as_ref().is_none_or(|state| state.last_lsn < archived.last_lsn)
        {
            self.state = Some(archived);
        }
    }

    /// Advances to just before `decoded`, a record of `cart_id`, and returns the cart if known.
    pub fn advance_to_record(
        &mut self,
        cart_id: &CartId,
        decoded: &DecodedRecord,
    ) -> Option<&Cart> {
        self.advance_to(decoded.lsn.previous());
        if let Some(update) = decoded.record.payload.find_cart_update(cart_id)
            && let Some(change) = update.get_change()
        {
            // A different version means that records are missing. Version 0 is an empty cart.
            let state = self.state.take().filter(|state| state.cart.version == change.from_version);
            self.state = state.or_else(|| (change.from_version == 0).then(CartState::default));
        }
        self.state.as_ref().map(|state| &state.cart)
    }

    /// Applies `decoded`, a record of `cart_id`, if the state before it is known.
    pub fn apply_record(&mut self, cart_id: &CartId, decoded: &DecodedRecord) {
        self.advance_to_record(cart_id, decoded);
        // The state after these records does not depend on the state before them.
        if let RecordPayload::CartExpired { keep_keys_until: None, .. }
        | RecordPayload::CartDeleted { .. } = decoded.record.payload
        {
            self.state.get_or_insert_default();
        }
        if let Some(state) = &mut self.state {
            state.apply_record(cart_id, decoded.lsn, &decoded.record);
        }
    }
}

/// Returns the records in `directory` that change any of `cart_ids`, in LSN order.
pub fn read_cart_records(
    directory: &DataDirectoryReader,
    cart_ids: &[CartId],
    warnings: &mut Warnings,
) -> anyhow::Result<Vec<DecodedRecord>> {
    let id_strings = Vec::from_iter(cart_ids.iter().map(CartId::to_string));
    // Only records that contain the ids' common prefix need to be decoded.
    let Some(prefix) = id_strings.iter().map(String::as_bytes).reduce(get_common_prefix) else {
        return Ok(Vec::new());
    };
    let scanner = directory.scan_records(Lsn(0), directory.last_lsn)?.with_byte_filter(prefix);
    let cart_ids = foldhash::HashSet::from_iter(cart_ids);
    warnings.collect_records(scanner, |decoded| {
        decoded.record.payload.list_changed_carts().any(|cart_id| cart_ids.contains(cart_id))
    })
}

fn get_common_prefix<'a>(left: &'a [u8], right: &'a [u8]) -> &'a [u8] {
    let length = left.iter().zip(right).take_while(|(left, right)| left == right).count();
    &left[..length]
}
