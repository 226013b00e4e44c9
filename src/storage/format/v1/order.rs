//! Orders in version 1.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;

use super::rate::Rate;
use crate::{
    domain::{
        self, CallerName, Currency, CustomerId, Label, LocalDate, Member, Metadata, Money, Name,
        Note, OptionId, OrderId, PaymentId, Quantity, RefundId, Sku, StoreId, Timestamp,
        cart::CartId,
        order::{self, LineId, Reporter},
        tax::{Rounding, TaxMethod, TaxScope},
    },
    storage::format::upgrade::{Upgrade, frozen_enums, frozen_structs},
};

frozen_structs! {
    Line => order::Line {
        sku: Sku,
        name: Name,
        quantity: Quantity,
        options: Vec<ChosenOption>,
        note: Option<Note>,
        unit_price: Money,
        discount: Money,
        tax_rate: Rate,
        tax: Money,
        took_stock: bool,
        added_by: Option<Member>,
    } + { line_id: LineId(1) }

    ChosenOption => order::ChosenOption {
        id: OptionId,
        name: Name,
        price: Money,
    } + { group_id: None, group_name: None }

    Fee => order::Fee { name: Name, amount: Money }

    Schedule => order::Schedule { pickup_at: Timestamp, due_at: Timestamp }

    TimelineEntry => order::TimelineEntry {
        from: Status,
        to: Status,
        cause: Cause,
        actor: CallerName,
        at: Timestamp,
        reason: Option<Note>,
    }

    CommandErrorEntry => order::CommandErrorEntry { entry: TimelineEntry, code: Label }

    Approval => order::Approval { payment_id: PaymentId, amount: Money, method: Option<Label> }

    Refund => order::Refund {
        refund_id: RefundId,
        payment_index: u32,
        amount: Money,
        lines: Vec<RefundedLine>,
        at: Timestamp,
        status: RefundStatus,
        attempts: u32,
        last_requested_at: Timestamp,
        ledger_time: (LocalDate, Timestamp),
    } + { external_refund_id: None, replaced_by: None }

    RefundedLine => order::RefundedLine { line_id: LineId, quantity: Quantity, amount: Money }

    OrderChange => order::OrderChange {
        cause: Cause,
        reason: Option<Note>,
        events: Vec<OrderEvent>,
        outcome: Outcome,
    }

    FailedCommand => order::FailedCommand {
        cause: Cause,
        code: Label,
        reason: Option<Note>,
        approval: Option<Approval>,
        is_recorded_on_order: bool,
    }
}

frozen_enums! {
    Role => domain::Role {
        System, Admin, Backend, Payments, Terminal, Kiosk, Display, Viewer, Customer, Guest,
    }

    Status => order::Status {
        Draft, PendingPayment, PendingStoreAccept, Accepted, InPreparation, ReadyForPickup,
        Completed, PaymentFailed, Canceled, NoShow, RefundInProgress, Refunded, Failed,
    }

    Cause => order::Cause {
        Place, BeginPayment, ApprovePayment, DeclinePayment, Accept, Reject, Start, Ready, Pickup,
        NoShow, Cancel, Fail, RequestRefund, CompleteRefund, FailRefund, Timeout, Checkout,
        Reminder,
    }

    Fulfillment => order::Fulfillment { Pickup, DineIn, Delivery }

    RefundStatus => order::RefundStatus { Pending, Completed, Failed }

    Outcome => order::Outcome {
        Plain,
        Payment { accepted: bool, duplicate: bool },
        Ignored,
        Refund { refund_index: u32 },
        NothingOwed,
    }
}

#[derive(Deserialize)]
pub struct OrderDetails {
    order_id: OrderId,
    store_id: StoreId,
    business_day: LocalDate,
    pickup_number: u32,
    placed_at: Timestamp,
    promised_at: Timestamp,
    stock_epoch: u64,
    currency: Currency,
    lines: Vec<Line>,
    subtotal: Money,
    discount: Money,
    tax: Money,
    tax_included: bool,
    total: Money,
    fees: Vec<Fee>,
    tip: Money,
    fulfillment: Fulfillment,
    customer_id: Option<CustomerId>,
    channel: Option<Label>,
    external_id: Option<Label>,
    note: Option<Note>,
    metadata: Option<Metadata>,
    schedule: Option<Box<Schedule>>,
    cart_id: Option<Box<CartId>>,
    is_half_open_probe: bool,
}

impl Upgrade<order::OrderDetails> for OrderDetails {
    fn upgrade(self) -> order::OrderDetails {
        let mut lines: Box<[order::Line]> = self.lines.upgrade();
        for (line, line_id) in lines.iter_mut().zip(1..=u8::MAX) {
            line.line_id = LineId(line_id);
        }
        let OrderDetails { subtotal, tax, tax_included: included, total, .. } = self;
        let tax_method =
            TaxMethod { included, rounding: Rounding::HalfEven, scope: TaxScope::Line };
        order::OrderDetails {
            id_epoch: 0,
            order_id: self.order_id,
            store_id: self.store_id,
            business_day: self.business_day,
            pickup_number: self.pickup_number,
            placed_at: self.placed_at,
            promised_at: self.promised_at,
            stock_epoch: self.stock_epoch,
            currency: self.currency,
            lines,
            charges: order::Charges { subtotal, tax, tax_method, total },
            discounts: order::Discount::list_manual(self.discount),
            fees: self.fees.upgrade(),
            tip: self.tip,
            fulfillment: self.fulfillment.upgrade(),
            customer: order::Customer {
                customer_id: self.customer_id,
                guest_id: self.cart_id.as_deref().and_then(CartId::get_guest_id),
                cart_id: self.cart_id,
            },
            channel: self.channel,
            external_id: self.external_id,
            note: self.note,
            metadata: self.metadata,
            schedule: self.schedule.upgrade(),
            checkout_id: None,
            is_half_open_probe: self.is_half_open_probe,
        }
    }
}

/// Sets the guest id in `details` if the order was placed with the guest `role`. Version 1 stores
/// that id only in the caller's `name`.
pub fn set_guest(details: &mut Arc<order::OrderDetails>, role: domain::Role, name: &CallerName) {
    if role == domain::Role::Guest {
        let guest_id = CartId::parse(name).and_then(|cart_id| cart_id.get_guest_id());
        Arc::make_mut(details).customer.guest_id = guest_id;
    }
}

/// Infers which kind of caller reported `approval`, because a version 1 snapshot does not store the
/// role. Unless `is_point_of_sale` is set, the reporter is taken to be the payment service, except
/// for a zero amount or when the caller's `name` is that of the built-in admin.
pub fn infer_reporter(
    approval: &order::Approval,
    is_point_of_sale: bool,
    name: &CallerName,
) -> Reporter {
    if is_point_of_sale {
        Reporter::Store
    } else if &**name == "admin" || approval.amount == Money::ZERO {
        Reporter::Other
    } else {
        Reporter::PaymentService
    }
}

#[derive(Deserialize)]
pub struct Order {
    details: Box<OrderDetails>,
    status: Status,
    deadline: Option<Timestamp>,
    payment_begun: bool,
    placed_by_role: Role,
    notified_at: Timestamp,
    is_due_announced: bool,
    courier_deadline: Option<Timestamp>,
    is_late: bool,
    timeline: Vec<TimelineEntry>,
    payments: Vec<Payment>,
    refunds: Vec<Refund>,
    command_errors: Vec<CommandErrorEntry>,
}

impl Upgrade<order::Order> for Order {
    fn upgrade(self) -> order::Order {
        let mut details = self.details.upgrade();
        let placed_by_role = self.placed_by_role.upgrade();
        if let Some(first_entry) = self.timeline.first() {
            set_guest(&mut details, placed_by_role, &first_entry.actor);
        }
        order::Order {
            details,
            status: self.status.upgrade(),
            deadline: self.deadline,
            payment_begun: self.payment_begun,
            placed_by_role,
            notified_at: self.notified_at,
            is_due_announced: self.is_due_announced,
            courier_deadline: self.courier_deadline,
            is_late: self.is_late,
            released_units: BTreeMap::new(),
            timeline: self.timeline.upgrade(),
            payments: self.payments.upgrade(),
            refunds: self.refunds.upgrade(),
            command_errors: self.command_errors.upgrade(),
        }
    }
}

#[derive(Deserialize)]
pub struct Payment {
    approval: Approval,
    accepted: bool,
    reported_by: CallerName,
    is_point_of_sale: bool,
    at: Timestamp,
    day: LocalDate,
    refunded: Money,
    peak_refunded: Money,
}

impl Upgrade<order::Payment> for Payment {
    fn upgrade(self) -> order::Payment {
        let Payment { accepted, reported_by, at, day, refunded, peak_refunded, .. } = self;
        let approval = self.approval.upgrade();
        let reporter = infer_reporter(&approval, self.is_point_of_sale, &reported_by);
        order::Payment {
            approval,
            accepted,
            reported_by,
            reporter,
            at,
            day,
            refunded,
            peak_refunded,
        }
    }
}

#[derive(Deserialize)]
pub enum OrderEvent {
    StatusEntered {
        status: Status,
        deadline: Option<Timestamp>,
    },
    PaymentBegun {
        payment_id: PaymentId,
    },
    PaymentRecorded {
        approval: Approval,
        accepted: bool,
        day: LocalDate,
    },
    RefundRequested {
        refund_id: RefundId,
        payment_index: u32,
        amount: Money,
        lines: Vec<RefundedLine>,
        day: LocalDate,
    },
    RefundCompleted {
        refund_index: u32,
        day: LocalDate,
    },
    RefundFailed {
        refund_index: u32,
        permanent: bool,
    },
    Due,
    Reminded,
    RefundRetried {
        refund_index: u32,
    },
    CourierExpected(Timestamp),
    Late,
}

impl Upgrade<order::OrderEvent> for OrderEvent {
    /// `reporter` is a placeholder here. The conversion of the record sets it from the caller.
    fn upgrade(self) -> order::OrderEvent {
        use order::OrderEvent as Current;
        match self {
            Self::StatusEntered { status, deadline } => {
                Current::StatusEntered { status: status.upgrade(), deadline }
            }
            Self::PaymentBegun { payment_id } => Current::PaymentBegun { payment_id },
            Self::PaymentRecorded { approval, accepted, day } => {
                let approval = approval.upgrade();
                Current::PaymentRecorded { approval, accepted, reporter: Reporter::Other, day }
            }
            Self::RefundRequested { refund_id, payment_index, amount, lines, day } => {
                Current::RefundRequested {
                    refund_id,
                    payment_index,
                    amount,
                    lines: lines.upgrade(),
                    day,
                }
            }
            Self::RefundCompleted { refund_index, day } => {
                Current::RefundCompleted { refund_index, day }
            }
            Self::RefundFailed { refund_index, permanent } => {
                Current::RefundFailed { refund_index, permanent }
            }
            Self::Due => Current::Due,
            Self::Reminded => Current::Reminded,
            Self::RefundRetried { refund_index } => Current::RefundRetried { refund_index },
            Self::CourierExpected(deadline) => Current::CourierExpected(deadline),
            Self::Late => Current::Late,
        }
    }
}
