//! Validates an order command and returns its events. `payments`, `refunds`, `refund_reports` and
//! `reminders` extend [`Decision`] with their commands.

use super::{
    Approval, Cause, Fulfillment, Order, OrderChange, OrderCommand, OrderDetails, OrderEvent,
    Outcome, Reporter, Status,
};
use crate::domain::{
    CommandError, CustomerId, LocalDate, Money, RefundId, Role, Timestamp,
    cart::CartId,
    store::{Store, StoreConfig},
};

/// The inputs to a decision other than the order and the command.
pub struct DecisionContext<'a> {
    pub now: Timestamp,
    pub role: Role,
    pub store: &'a Store,
    /// Whether refund retries are suspended, as they are after a restore until an admin clears the
    /// `restored` alert.
    pub refunds_held: bool,
    pub new_refund_id: &'a dyn Fn() -> RefundId,
}

/// Accumulates the events of one command. `order` is unchanged until they are logged and applied.
pub(super) struct Decision<'a> {
    pub order: &'a Order,
    pub context: &'a DecisionContext<'a>,
    pub cause: Cause,
    pub events: Vec<OrderEvent>,
}

/// The id of the synthetic payment of an order whose total is 0.
const FREE_PAYMENT_ID: &str = "free";

impl Status {
    /// Returns the status that `cause` leads to from this status, or `None` if there is no
    /// transition.
    pub fn get_next(self, cause: Cause) -> Option<Status> {
        use {Cause as C, Status::*};
        Some(match (self, cause) {
            (Draft, C::Place | C::Checkout) => PendingPayment,
            (PendingPayment, C::ApprovePayment) => PendingStoreAccept,
            (PendingPayment, C::DeclinePayment | C::Timeout) => PaymentFailed,
            (PendingPayment, C::Cancel) => Canceled,
            (PendingStoreAccept, C::Accept) => Accepted,
            (PendingStoreAccept, C::Reject | C::Timeout) => RefundInProgress,
            (Accepted, C::Start) => InPreparation,
            (InPreparation, C::Ready) => ReadyForPickup,
            (ReadyForPickup, C::Pickup) => Completed,
            (ReadyForPickup, C::NoShow | C::Timeout) => NoShow,
            (PendingStoreAccept | Accepted | InPreparation | ReadyForPickup, C::Cancel) => {
                RefundInProgress
            }
            (PendingStoreAccept | Accepted | InPreparation | ReadyForPickup, C::Fail) => Failed,
            (NoShow | Failed, C::RequestRefund | C::RecordRefund) => RefundInProgress,
            (RefundInProgress, C::CompleteRefund | C::RecordRefund) => Refunded,
            (RefundInProgress, C::FailRefund) => Failed,
            (
                Draft | PendingPayment | PendingStoreAccept | Accepted | InPreparation
                | ReadyForPickup | Completed | PaymentFailed | Canceled | NoShow | RefundInProgress
                | Refunded | Failed,
                _,
            ) => return None,
        })
    }
}

impl Order {
    /// Validates `command` and any `expected_version`, and returns the change to log and apply.
    pub fn decide(
        &self,
        command: &OrderCommand,
        expected_version: Option<u64>,
        context: &DecisionContext<'_>,
    ) -> Result<OrderChange, CommandError> {
        let version = u64::from(self.get_version());
        let order_status = Some(self.status);
        // The first delivery of an approval incremented the version, so its retry expects a stale
        // version.
        let is_duplicate_approval = command
            .get_approval()
            .is_some_and(|approval| self.get_payment(&approval.payment_id).is_some());
        if let Some(expected_version) = expected_version
            && expected_version != version
            && !is_duplicate_approval
        {
            return Err(CommandError::VersionConflict { expected_version, version, order_status });
        }
        let cause = command.get_cause();
        let mut decision = Decision { order: self, context, cause, events: Vec::new() };
        let outcome = match command {
            OrderCommand::Transition(..)
            | OrderCommand::Reject(_)
            | OrderCommand::TimeOut { .. } => decision.decide_transition(),
            OrderCommand::RecordRefund(request) => decision.record_refund(request),
            OrderCommand::Claim(user_id) => Ok(decision.claim_for(user_id)),
            OrderCommand::BeginPayment(request) => decision.begin_payment(request),
            OrderCommand::ApprovePayment(approval) => decision.approve_payment(approval),
            OrderCommand::RequestRefund(request) => decision.request_refund(request),
            OrderCommand::CompleteRefund(request) => decision.complete_refund(request),
            OrderCommand::FailRefund(request) => decision.fail_refund(request),
            OrderCommand::Remind => Ok(decision.emit_reminder()),
        }?;
        Ok(OrderChange { cause, reason: command.get_reason(), events: decision.events, outcome })
    }
}

impl OrderDetails {
    /// Returns the first change of the order, which a caller with `role` placed at `store`. An
    /// order whose total is 0 is paid immediately.
    pub fn build_initial_change(&self, store: &Store, role: Role, now: Timestamp) -> OrderChange {
        let mut events = vec![self.build_status_event(Status::PendingPayment, &store.config, now)];
        if self.charges.total == Money::ZERO {
            let approval =
                Approval { payment_id: FREE_PAYMENT_ID.into(), amount: Money::ZERO, method: None };
            events.push(OrderEvent::PaymentRecorded {
                approval,
                accepted: true,
                reporter: Reporter::from(role),
                day: store.get_business_day(now),
            });
            events.extend(self.build_paid_events(&store.config, now));
        }
        let cause = if self.customer.cart_id.is_some() { Cause::Checkout } else { Cause::Place };
        OrderChange { cause, reason: None, events, outcome: Outcome::Plain }
    }

    /// Returns the status events that follow an accepted payment.
    pub(super) fn build_paid_events(
        &self,
        config: &StoreConfig,
        now: Timestamp,
    ) -> impl Iterator<Item = OrderEvent> {
        let auto_accept_status =
            config.auto_accepts(self.channel.as_ref()).then_some(Status::Accepted);
        let statuses = [Status::PendingStoreAccept].into_iter().chain(auto_accept_status);
        statuses.map(move |status| self.build_status_event(status, config, now))
    }

    /// Returns the event that enters `status` at `now`, with the deadline of that status.
    fn build_status_event(
        &self,
        status: Status,
        config: &StoreConfig,
        now: Timestamp,
    ) -> OrderEvent {
        let timeouts = &config.timeouts;
        let due_at = self.schedule.as_ref().map_or(now, |schedule| schedule.due_at);
        let deadline = match status {
            Status::PendingPayment => Some(now + timeouts.payment.to_duration()),
            Status::PendingStoreAccept => Some(now.max(due_at) + timeouts.accept.to_duration()),
            // A late courier is not a no-show, so an order that waits for a courier has no
            // deadline.
            Status::ReadyForPickup if !self.waits_for_courier(config) => {
                Some(self.get_pickup_deadline(config, now))
            }
            _ => None,
        };
        OrderEvent::StatusEntered { status, deadline }
    }

    /// Returns whether the order stays ready past its pickup timeout.
    fn waits_for_courier(&self, config: &StoreConfig) -> bool {
        self.fulfillment == Fulfillment::Delivery && !config.auto_completes(self.fulfillment)
    }

    /// Returns when an order that became ready at `ready_at` reaches its pickup timeout.
    fn get_pickup_deadline(&self, config: &StoreConfig, ready_at: Timestamp) -> Timestamp {
        let pickup_at = self.schedule.as_ref().map_or(ready_at, |schedule| schedule.pickup_at);
        ready_at.max(pickup_at) + config.timeouts.pickup.to_duration()
    }
}

impl Decision<'_> {
    /// Returns the status that the transition table gives for this command, if any.
    pub fn get_next_status(&self) -> Option<Status> {
        self.order.status.get_next(self.cause)
    }

    /// Returns the store's current business day.
    pub fn get_business_day(&self) -> LocalDate {
        self.context.store.get_business_day(self.context.now)
    }

    /// Returns the error for a command that is invalid in the order's status.
    pub fn build_transition_error(&self) -> CommandError {
        CommandError::InvalidTransition { cause: self.cause, order_status: self.order.status }
    }

    /// Emits a timeline entry that enters `status`. With `None`, the entry keeps the current status
    /// and deadline.
    pub fn enter_status(&mut self, status: Option<Status>) {
        let Order { details, deadline, .. } = self.order;
        self.events.push(match status {
            Some(status) => {
                details.build_status_event(status, &self.context.store.config, self.context.now)
            }
            None => OrderEvent::StatusEntered { status: self.order.status, deadline: *deadline },
        });
    }

    /// Transfers a guest's order to `user_id`. An existing `customer_id`, which a backend set, is
    /// kept.
    fn claim_for(&mut self, user_id: &CustomerId) -> Outcome {
        let mut customer = Box::new(self.order.details.customer.clone());
        if customer.guest_id.take().is_some() {
            customer.customer_id.get_or_insert_with(|| user_id.clone());
            if let Some(cart_id) = &mut customer.cart_id {
                **cart_id = CartId::User(user_id.clone());
            }
            self.events.push(OrderEvent::Claimed(customer));
        }
        Outcome::Plain
    }

    /// Decides a command that only changes the status, applying the store's shortcuts.
    fn decide_transition(&mut self) -> Result<Outcome, CommandError> {
        let config = &*self.context.store.config;
        let details = &self.order.details;
        let shortcuts = &config.shortcuts;
        let next_status = match (self.order.status, self.cause) {
            (Status::Accepted, Cause::Ready) if shortcuts.skip_start => {
                self.enter_status(Some(Status::InPreparation));
                Some(Status::ReadyForPickup)
            }
            (Status::NoShow, Cause::Pickup) if shortcuts.late_pickup => Some(Status::Completed),
            // A delivery has a deadline only if `auto_complete` was on when it became ready.
            (Status::ReadyForPickup, Cause::Timeout)
                if config.auto_completes(details.fulfillment)
                    || details.fulfillment == Fulfillment::Delivery =>
            {
                Some(Status::Completed)
            }
            _ => self.get_next_status(),
        };
        let Some(new_status) = next_status else {
            let is_late_decline = self.cause == Cause::DeclinePayment;
            return if is_late_decline {
                Ok(Outcome::Ignored)
            } else {
                Err(self.build_transition_error())
            };
        };
        let order_status = self.order.status;
        let customer_cancel_until = config.customer_cancel_until;
        if self.cause == Cause::Cancel
            && self.context.role.cancels_as_customer()
            && customer_cancel_until.is_before(order_status)
        {
            return Err(CommandError::CancelNotAllowed { order_status, customer_cancel_until });
        }
        self.enter_status(Some(new_status));
        if new_status == Status::ReadyForPickup && details.waits_for_courier(config) {
            let courier_deadline = details.get_pickup_deadline(config, self.context.now);
            self.events.push(OrderEvent::CourierExpected(courier_deadline));
        }
        if matches!(new_status, Status::RefundInProgress | Status::Failed) {
            self.refund_remaining_balance();
        }
        if new_status == Status::RefundInProgress && !self.order.has_unrefunded_balance() {
            self.enter_status(Some(Status::Refunded));
        }
        Ok(Outcome::Plain)
    }
}
