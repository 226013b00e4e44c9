//! The state of one cart.

use std::cmp::Reverse;

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Aggregate;
use crate::{
    domain::{
        Timestamp,
        cart::{Adjustment, Cart, CartId},
    },
    storage::{
        CartReceipt, CartSnapshot, CartUpdate, GuestKey, IdempotencyTable, MergedGuest,
        PlacedOrder, Record, RetentionCutoff, Snapshot, codec,
    },
};

/// The number of merged guests that a user's cart keeps.
const MAX_MERGED_GUESTS: usize = 4;
/// The number of idempotency keys that a user's cart keeps for each merged guest.
const MAX_GUEST_KEYS: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CartState {
    pub cart: Cart,
    /// The adjustments of the last merge that had any, until another command changes the cart. Any
    /// request can trigger the merge at login, so that request's response may never show them.
    pub adjustments: Option<Box<[Adjustment]>>,
    /// Each result is stored with the time of its record, for expiry.
    pub keys: IdempotencyTable<(Timestamp, CartReceipt)>,
    /// Newest first.
    pub merged_guests: Vec<MergedGuest>,
    /// Set while an expired cart is kept for its idempotency keys.
    pub delete_at: Option<Timestamp>,
    pub last_lsn: Lsn,
}

impl CartState {
    /// Returns whether the state equals that of a cart that was never used, so needs no storage.
    pub fn is_unused(&self) -> bool {
        self.cart == Cart::default() && self.keys.key_count() == 0 && self.merged_guests.is_empty()
    }

    /// Applies the share of `cart_id` in the `record` at `lsn`, for a tool that replays only this cart.
    pub fn apply_record(&mut self, cart_id: &CartId, lsn: Lsn, record: &Record) {
        if let Some(update) = record.payload.find_cart_update(cart_id) {
            self.apply(update, lsn, record);
        }
    }

    /// Returns the keys that a merge copies from this guest's cart to a user's.
    pub fn copy_newest_keys(&self) -> Box<[GuestKey]> {
        let mut entries = Vec::from_iter(&self.keys.0);
        entries.sort_unstable_by_key(|(key, (_, (time, _)))| (Reverse(*time), **key));
        entries.truncate(MAX_GUEST_KEYS);
        let keys = entries.into_iter().map(|(&scoped_key, &(fingerprint, (_, ref receipt)))| {
            GuestKey { scoped_key, fingerprint, receipt: receipt.clone() }
        });
        keys.collect()
    }

    /// Returns whether `merged_guests` already has `guest`, with all of its keys.
    pub fn has_merged(&self, guest: &MergedGuest) -> bool {
        let Some(stored_guest) = self.find_merged_guest(guest.guest_id) else { return false };
        guest.keys.iter().all(|key| {
            stored_guest.keys.iter().any(|stored_key| stored_key.scoped_key == key.scoped_key)
        })
    }

    pub fn find_merged_guest(&self, guest_id: Uuid) -> Option<&MergedGuest> {
        self.merged_guests.iter().find(|guest| guest.guest_id == guest_id)
    }

    /// Deletes the keys and merged guests that are older than `cutoff`. It scans every key, so call
    /// it only when the cart is saved or loaded.
    pub fn delete_expired_keys(&mut self, cutoff: RetentionCutoff) {
        self.keys.retain(|(time, _)| !cutoff.is_expired(*time));
        self.merged_guests.retain(|guest| !cutoff.is_expired(guest.merged_at));
    }

    /// Returns when the cart expires or, if it has expired, when it is deleted.
    pub fn get_deadline(&self) -> Option<Timestamp> {
        self.cart.expires_at.or(self.delete_at)
    }

    fn insert_merged_guest(&mut self, guest: &MergedGuest) {
        self.merged_guests.retain(|stored_guest| stored_guest.guest_id != guest.guest_id);
        self.merged_guests.truncate(MAX_MERGED_GUESTS - 1);
        self.merged_guests.reserve_exact(1);
        self.merged_guests.insert(0, guest.clone());
    }
}

impl CartReceipt {
    /// Returns the result of a checkout that placed `orders`.
    pub fn from_orders(orders: &[PlacedOrder]) -> CartReceipt {
        let receipts =
            orders.iter().map(|placed| (placed.details.store_id.clone(), placed.to_receipt()));
        CartReceipt::CheckedOut(receipts.collect())
    }
}

impl Aggregate for CartState {
    type Id = CartId;
    type Update<'a> = CartUpdate<'a>;

    fn get_last_lsn(&self) -> Lsn {
        self.last_lsn
    }

    fn apply(&mut self, update: CartUpdate<'_>, lsn: Lsn, record: &Record) {
        if let Some(change) = update.get_change() {
            self.cart.apply(change);
        }
        match update {
            CartUpdate::MergeTarget(merge, _) | CartUpdate::MergeSource(merge)
                if merge.adjustments.is_empty() => {}
            CartUpdate::MergeTarget(merge, _) => self.adjustments = Some(merge.adjustments.clone()),
            _ => self.adjustments = None,
        }
        match update {
            CartUpdate::Edited(_) => {
                record.store_result(&mut self.keys, || (record.at, CartReceipt::Edited));
            }
            CartUpdate::CheckedOut(_, orders) => {
                record
                    .store_result(&mut self.keys, || (record.at, CartReceipt::from_orders(orders)));
            }
            CartUpdate::MergeTarget(merge, guest) => {
                let build_result = || (record.at, CartReceipt::Merged(merge.adjustments.clone()));
                record.store_result(&mut self.keys, build_result);
                if let Some(guest) = guest {
                    self.insert_merged_guest(guest);
                }
            }
            CartUpdate::MergeSource(_) | CartUpdate::LinesRestored(_) => {}
            CartUpdate::Expired { keep_keys_until: None } | CartUpdate::Deleted => {
                *self = CartState::default();
            }
            CartUpdate::Expired { keep_keys_until } => {
                self.cart.apply(&self.cart.build_expiry_change());
                self.delete_at = keep_keys_until;
            }
        }
        self.last_lsn = lsn;
    }

    fn build_snapshot(&mut self, id: &CartId) -> Snapshot {
        let bytes = (!self.is_unused()).then(|| codec::encode_snapshot(&(id, &*self))[..].into());
        Snapshot::Cart(CartSnapshot { id: id.clone(), deadline: self.get_deadline(), bytes })
    }
}
