//! The user's side of a merge. The user's cart waits until the guest's cart is locked, and then
//! appends one record for both.

use actix::Context;
use uuid::Uuid;

use super::{
    cart::{CartActor, CartDependencies, ReceiptResult},
    messages::{Claim, MergeRequest},
    registry::VirtualActor,
};
use crate::{
    domain::cart::CartId,
    engine::RequestContext,
    protocol::WriteResult,
    storage::{CartReceipt, MergedGuest, RecordPayload},
};

impl CartActor {
    pub(super) fn handle_merge(&mut self, request: MergeRequest, context: &mut Context<Self>) {
        let MergeRequest {
            context: request_context,
            guest_cart_id,
            guest_lock,
            returns,
            request_id,
        } = request;
        let (CartId::Guest(guest_id), CartId::User(user_id)) =
            (guest_cart_id, self.get_id().clone())
        else {
            unreachable!("MergeCart::validate allows only a guest's cart and a user's")
        };
        self.lock_until(context, guest_lock, move |actor, guest_lock| {
            // The sender is dropped only if the engine has stopped.
            let Ok(_guest_lock) = guest_lock else { return };
            let claimer = &actor.dependencies.claimer;
            let identity = request_context.identity.clone();
            let may_have_orders = claimer.may_have_orders(guest_id);
            let receipt = actor.merge_guest_cart(request_context, guest_id, may_have_orders);
            let last_order_row = match &receipt {
                Ok(WriteResult { replayed: false, .. }) => Some(claimer.get_last_order_row()),
                Ok(_) => {
                    actor.get_cart().find_merged_guest(guest_id).map(|guest| guest.last_order_row)
                }
                Err(_) => None,
            };
            let result = returns.wrap(receipt.map(|receipt| actor.build_cart_output(receipt)));
            if may_have_orders && let Some(last_order_row) = last_order_row {
                let claim = Claim { identity, guest_id, user_id, last_order_row };
                actix::spawn(claimer.clone().claim_and_respond(claim, request_id, result));
            } else {
                actor.respond(request_id, result);
            }
        });
    }

    /// Merges the locked cart of the guest with `guest_id` into this cart.
    fn merge_guest_cart(
        &self,
        request_context: RequestContext,
        guest_id: Uuid,
        may_have_orders: bool,
    ) -> ReceiptResult {
        let CartDependencies { clock, writer, claimer, settings, .. } = &*self.dependencies;
        let guest_cart_id = CartId::Guest(guest_id);
        let state = self.dependencies.state.borrow();
        let guest = &state.carts[&guest_cart_id];
        let user = &state.carts[self.get_id()];
        self.dependency_lsn.set(guest.last_lsn);
        if let Some(cached_receipt) = self.check_preconditions(&request_context)? {
            return Ok(cached_receipt);
        }
        let now = clock.now();
        let is_keyed = request_context.key.is_some();
        let merged_guest = MergedGuest {
            guest_id,
            merged_at: now,
            last_order_row: claimer.get_last_order_row(),
            keys: guest.copy_newest_keys(),
        };
        let has_history = may_have_orders || !merged_guest.keys.is_empty();
        let must_record_guest = has_history && (is_keyed || !user.has_merged(&merged_guest));
        let mut merge = user.cart.decide_merge(&guest.cart, settings.merge_strategy);
        merge.guest.expires_at = guest.cart.expires_at;
        merge.guest.from_version = guest.cart.version;
        merge.member.from_version = user.cart.version;
        drop(state);

        let receipt = CartReceipt::Merged(merge.adjustments.clone());
        if !merge.guest.is_empty() || must_record_guest || is_keyed {
            let payload = RecordPayload::Merged {
                cart_id: self.get_id().clone(),
                guest_cart_id,
                merged: Box::new(merge),
                guest: must_record_guest.then_some(merged_guest),
            };
            writer.append_and_apply(&mut request_context.into_record(now, payload))?;
        }
        Ok(WriteResult::new(receipt))
    }
}
