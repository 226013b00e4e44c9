//! The second half of a merge: the guest's orders become the user's.
//!
//! It runs after both carts are unlocked, because an order may wait for a cart. Each order is claimed
//! by its own record, and the merge gets its response after the last one. A merge that a crash
//! interrupts was never acknowledged, and its retry claims the remaining orders.

use std::rc::Rc;

use tokio::sync::mpsc;
use uuid::Uuid;

use super::messages::{CartRegistry, Claim, OrderMessage, OrderRegistry};
use crate::{
    domain::{OrderRow, cart::CartId},
    engine::{
        RequestContext, Shared,
        archive_pool::ArchivePool,
        id_generator::IdGenerator,
        log_appender::LogAppender,
        pending_responses::{PendingResponses, RequestId},
    },
    protocol::{CommandResult, Returns, stats::CommandKind},
    storage::StateMachine,
};

pub struct OrderClaimer {
    pub state: Shared<StateMachine>,
    pub log: Rc<LogAppender>,
    pub responses: Rc<PendingResponses>,
    pub archive: Rc<ArchivePool>,
    pub ids: Rc<IdGenerator>,
    pub orders: Rc<OrderRegistry>,
    pub carts: Rc<CartRegistry>,
}

impl OrderClaimer {
    /// Returns false only if the guest with `guest_id` has no order.
    pub(super) fn may_have_orders(&self, guest_id: Uuid) -> bool {
        !self.state.borrow().guest_orders.list_orders(guest_id).is_empty()
            || self.archive.bloom_filters.may_have_guest_orders(guest_id)
    }

    /// Returns the last row that a merge would claim now.
    pub(super) fn get_last_order_row(&self) -> OrderRow {
        self.ids.get_last_order_row()
    }

    /// Sends `claim` to each of the guest's orders, then responds with the merge's `result`.
    pub(super) async fn claim_and_respond(
        self: Rc<Self>,
        claim: Claim,
        request_id: RequestId,
        result: CommandResult,
    ) {
        let guest_id = claim.guest_id;
        // Memory is read first: an order leaves `guest_orders` only after the archive has it.
        let mut order_ids = self.state.borrow().guest_orders.list_orders(guest_id);
        if self.archive.bloom_filters.may_have_guest_orders(guest_id) {
            let read =
                self.archive.run_point_read(move |archive| archive.list_guest_orders(guest_id));
            order_ids.extend(read.await);
        }
        let (sender, mut restored_lines_receiver) = mpsc::unbounded_channel();
        for order_id in order_ids {
            self.orders.send(&order_id, OrderMessage::Claim(claim.clone().into(), sender.clone()));
        }
        drop(sender);
        let mut has_restored_lines = false;
        while restored_lines_receiver.recv().await.is_some() {
            has_restored_lines = true;
        }
        if has_restored_lines {
            // An order may have returned its lines to the guest's cart after the merge.
            self.carts.send_merge(
                CartId::Guest(guest_id),
                &CartId::User(claim.user_id),
                RequestContext::new(claim.identity),
                Returns::default(),
                self.responses.register_request(CommandKind::Cart, Box::new(drop)),
            );
        }
        self.responses.respond_after_commit(self.log.get_last_lsn(), request_id, result);
    }
}
