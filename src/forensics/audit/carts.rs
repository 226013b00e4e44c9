//! Replays each cart whose first record is in the log, and compares it with its archived state.

use std::collections::hash_map::Entry;

use docket_wal::Lsn;
use foldhash::HashMap;

use super::{
    archive_snapshot::ArchiveSnapshot,
    report::{ArchiveMismatch, AuditReport},
};
use crate::{
    domain::cart::{Cart, CartId},
    forensics::carts::CartReplay,
    storage::{archive::ArchiveError, offline::DecodedRecord},
};

pub struct CartAuditor<'a> {
    snapshot: Option<&'a ArchiveSnapshot>,
    /// The carts that have not yet been compared.
    pending: HashMap<CartId, Box<ReplayedCart>>,
}

struct ReplayedCart {
    replay: CartReplay,
    archived: Option<ArchivedCart>,
}

struct ArchivedCart {
    cart: Cart,
    last_lsn: Lsn,
}

impl<'a> CartAuditor<'a> {
    pub fn new(snapshot: Option<&'a ArchiveSnapshot>) -> CartAuditor<'a> {
        CartAuditor { snapshot, pending: HashMap::default() }
    }

    /// Applies `decoded` to its carts, and compares each that has reached its archived LSN.
    pub fn check_record(
        &mut self,
        decoded: &DecodedRecord,
        report: &mut AuditReport,
    ) -> Result<(), ArchiveError> {
        let Some(ArchiveSnapshot { archive, metadata }) = self.snapshot else { return Ok(()) };
        let lsn = decoded.lsn;
        if lsn > metadata.max_snapshot_lsn {
            return Ok(());
        }
        let is_checkpointed = lsn <= metadata.checkpoint_lsn;
        for cart_id in decoded.record.payload.list_changed_carts() {
            let mut entry = match self.pending.entry(cart_id.clone()) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => {
                    let archived = archive.find_cart_row(cart_id, metadata)?.map(|(_, state)| {
                        ArchivedCart { cart: state.cart, last_lsn: state.last_lsn }
                    });
                    let replay = CartReplay::default();
                    entry.insert_entry(Box::new(ReplayedCart { replay, archived }))
                }
            };
            let ReplayedCart { replay, archived } = &mut **entry.get_mut();
            replay.apply_record(cart_id, decoded);
            let replayed = replay.state.as_ref().map(|state| &state.cart);
            match archived {
                Some(archived) if archived.last_lsn > lsn => continue,
                Some(archived) if archived.last_lsn == lsn => {
                    report.compared.carts += u64::from(replayed.is_some());
                    if replayed.is_some_and(|replayed| *replayed != archived.cart) {
                        report.add_mismatch(cart_id, ArchiveMismatch::DifferentState(lsn));
                    }
                }
                Some(_) if is_checkpointed => {
                    report.add_mismatch(cart_id, ArchiveMismatch::MissingRecord(lsn));
                }
                // A later record may expire the cart, which would explain its absence.
                None if is_checkpointed && replayed != Some(&Cart::default()) => continue,
                Some(_) | None => {}
            }
            entry.remove();
        }
        Ok(())
    }

    /// Reports the carts that are still pending at the end of the log.
    pub fn finish_checks(self, report: &mut AuditReport) {
        for (cart_id, cart) in self.pending {
            if let Some(archived) = &cart.archived {
                report.add_mismatch(cart_id, ArchiveMismatch::UnrelatedLsn(archived.last_lsn));
            } else if cart.replay.state.is_some() {
                report.add_mismatch(cart_id, ArchiveMismatch::NotArchived);
            }
        }
    }
}
