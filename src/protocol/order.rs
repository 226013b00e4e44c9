//! The JSON of orders: summaries, write results, event headers and full views.

use schemars::JsonSchema;
use serde::Serialize;
use serde_with::skip_serializing_none;
use uuid::fmt::Hyphenated;

use crate::{
    domain::{
        CallerName, Currency, CustomerId, Label, LocalDate, Member, Metadata, Money, Name, Note,
        OptionId, OrderId, PaymentId, Quantity, Rate, RefundId, Sku, StoreId, Timestamp,
        cart::CartId,
        cursor::Cursor,
        order::{
            self, Approval, Cause, ChosenOption, Fee, Fulfillment, LineId, Order, OrderDetails,
            Outcome, RefundStatus, RefundTotals, RefundedLine, Status,
        },
    },
    storage::{OrderEventContext, OrderReceipt, PlacedReceipt, archive::OrderPage},
};

/// An order's identifiers and current status.
#[derive(Serialize, JsonSchema)]
pub struct OrderSummary<'a> {
    order_id: OrderId,
    store_id: &'a StoreId,
    status: Status,
    version: u32,
    pickup_number: u32,
    total: Money,
    /// When the current status times out. Null if it has no timeout.
    deadline: Option<Timestamp>,
}

/// Appends `prefix`, which holds the separator and the field's name, and then `value` as JSON.
fn write_field(output: &mut Vec<u8>, prefix: &str, value: impl Serialize) {
    output.extend_from_slice(prefix.as_bytes());
    serde_json::to_writer(output, &value).expect("an order field serializes to JSON");
}

impl OrderSummary<'_> {
    /// Appends the same JSON as the derived `Serialize` to `output`.
    ///
    /// Every order write returns a summary, and it is serialized on the engine thread. This
    /// hand-written serializer was measured at a third of the time of the derived one.
    pub fn write_json(&self, output: &mut Vec<u8>) {
        self.write_json_fields(output);
        output.push(b'}');
    }

    /// Appends the JSON object without its closing brace.
    fn write_json_fields(&self, output: &mut Vec<u8>) {
        let OrderSummary { order_id, store_id, status, version, pickup_number, total, deadline } =
            self;
        output.extend_from_slice(br#"{"order_id":""#);
        output.extend_from_slice(
            order_id.0.hyphenated().encode_lower(&mut [0; Hyphenated::LENGTH]).as_bytes(),
        );
        write_field(output, r#"","store_id":"#, store_id);
        write_field(output, r#","status":"#, status);
        write_field(output, r#","version":"#, version);
        write_field(output, r#","pickup_number":"#, pickup_number);
        write_field(output, r#","total":"#, total);
        let Some(deadline) = deadline else {
            output.extend_from_slice(br#","deadline":null"#);
            return;
        };
        output.extend_from_slice(br#","deadline":""#);
        deadline.write_rfc3339(&mut *output).expect("writing to a Vec cannot fail");
        output.push(b'"');
    }
}

/// Returns the summary of the order that was placed at `store_id` with `receipt`.
pub fn build_placed_summary<'a>(
    store_id: &'a StoreId,
    receipt: &PlacedReceipt,
) -> OrderSummary<'a> {
    let PlacedReceipt { order_id, pickup_number, total, order } = *receipt;
    let OrderReceipt { status, version, deadline, .. } = order;
    OrderSummary { order_id, store_id, status, version, pickup_number, total, deadline }
}

/// Returns the summary of the order with `details`, in the state that `receipt` records.
pub fn build_summary(details: &OrderDetails, receipt: OrderReceipt) -> OrderSummary<'_> {
    let OrderDetails { order_id, pickup_number, charges, .. } = *details;
    let placed_receipt =
        PlacedReceipt { order_id, pickup_number, total: charges.total, order: receipt };
    build_placed_summary(&details.store_id, &placed_receipt)
}

/// The result of a command that writes to an order.
#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "OrderWrite")]
pub struct OrderWriteResult<'a> {
    #[serde(flatten)]
    summary: OrderSummary<'a>,
    outcome: Option<&'static str>,
    /// The refund that the command created or reported on, if any.
    first_outcome: Option<&'static str>,
    /// The amount of the refund.
    refund_id: Option<RefundId>,
    amount: Option<Money>,
}

impl OrderWriteResult<'_> {
    /// Appends the same JSON as the derived `Serialize` to `output`. It is hand-written for the
    /// reason given at [`OrderSummary::write_json`].
    pub fn write_json(&self, output: &mut Vec<u8>) {
        let OrderWriteResult { summary, outcome, first_outcome, refund_id, amount } = self;
        summary.write_json_fields(output);
        if let Some(outcome) = outcome {
            write_field(output, r#","outcome":"#, outcome);
        }
        if let Some(first_outcome) = first_outcome {
            write_field(output, r#","first_outcome":"#, first_outcome);
        }
        if let Some(refund_id) = refund_id {
            write_field(output, r#","refund_id":"#, refund_id);
        }
        if let Some(amount) = amount {
            write_field(output, r#","amount":"#, amount);
        }
        output.push(b'}');
    }
}

/// Returns the result of the write that produced `receipt`, for the order with `details`. `refund`
/// is the refund that the receipt's outcome refers to.
pub fn build_write_result<'a>(
    details: &'a OrderDetails,
    receipt: &OrderReceipt,
    refund: Option<&order::Refund>,
) -> OrderWriteResult<'a> {
    let format_payment_outcome = |accepted| Some(if accepted { "accepted" } else { "refunding" });
    let (outcome, first_outcome) = match receipt.outcome {
        Outcome::Plain | Outcome::Refund { .. } => (None, None),
        Outcome::Payment { accepted, duplicate: false } => (format_payment_outcome(accepted), None),
        Outcome::Payment { accepted, duplicate: true } => {
            (Some("duplicate"), format_payment_outcome(accepted))
        }
        Outcome::DuplicateRefund { .. } => (Some("duplicate"), None),
        Outcome::Ignored => (Some("ignored"), None),
        Outcome::NothingOwed => (Some("nothing_owed"), None),
    };
    OrderWriteResult {
        summary: build_summary(details, *receipt),
        outcome,
        first_outcome,
        refund_id: refund.map(|refund| refund.refund_id),
        amount: refund.map(|refund| refund.amount),
    }
}

/// An order with its payments, refunds and history.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Order")]
pub struct FullOrderView<'a> {
    #[serde(flatten)]
    order: OrderView<'a>,
    payments: Vec<Payment<'a>>,
    refunds: Vec<Refund<'a>>,
    timeline: Vec<TimelineEntry<'a>>,
    /// The first 20 commands that failed because of the order's state.
    refusals: Vec<CommandErrorEntry<'a>>,
}

/// Returns the result of `order.get`.
pub fn build_full_view(order: &Order) -> FullOrderView<'_> {
    FullOrderView {
        order: build_current_view(order),
        payments: order.payments.iter().map(build_payment).collect(),
        refunds: order.list_refunds().map(|refund| build_refund(refund, order)).collect(),
        timeline: order.timeline.iter().map(build_timeline_entry).collect(),
        refusals: order.command_errors.iter().map(build_command_error_entry).collect(),
    }
}

/// One page of orders.
#[derive(Serialize, JsonSchema)]
pub struct OrderList<'a> {
    orders: Vec<OrderView<'a>>,
    /// Null on the last page. An earlier page may have fewer orders than `limit`, or none.
    next_cursor: Option<Cursor<i64>>,
}

fn build_current_view(order: &Order) -> OrderView<'_> {
    let receipt = OrderReceipt::from_order(order, Outcome::Plain);
    build_view(&order.details, receipt, &order.get_refund_totals())
}

/// Returns the result of `order.list`.
pub fn build_list(page: &OrderPage) -> OrderList<'_> {
    OrderList {
        orders: page.orders.iter().map(build_current_view).collect(),
        next_cursor: page.next_cursor.map(Cursor),
    }
}

/// The order fields that every order event includes.
#[derive(Serialize, JsonSchema)]
pub struct OrderHeader<'a> {
    #[serde(flatten)]
    summary: OrderSummary<'a>,
    currency: Currency,
    customer_id: &'a Option<CustomerId>,
}

/// Returns the header of an event of `order_id`, from its record's `context` and `receipt`.
pub fn build_header(
    order_id: OrderId,
    context: &OrderEventContext,
    receipt: OrderReceipt,
) -> OrderHeader<'_> {
    let &OrderEventContext {
        ref store_id, ref customer_id, pickup_number, total, currency, ..
    } = context;
    let placed_receipt = PlacedReceipt { order_id, pickup_number, total, order: receipt };
    let summary = build_placed_summary(store_id, &placed_receipt);
    OrderHeader { summary, currency, customer_id }
}

/// The order fields that the `display` role receives.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct DisplayOrder {
    order_id: OrderId,
    pickup_number: u32,
    status: Status,
}

impl OrderHeader<'_> {
    /// Returns the subset of this header that the `display` role may see.
    pub fn to_display_order(&self) -> DisplayOrder {
        let OrderSummary { order_id, pickup_number, status, .. } = self.summary;
        DisplayOrder { order_id, pickup_number, status }
    }
}

/// An order's status and contents, without its payments, refunds and history.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Ticket")]
pub struct OrderView<'a> {
    #[serde(flatten)]
    pub header: OrderHeader<'a>,
    #[serde(flatten)]
    contents: OrderContents<'a>,
}

/// Returns the view of the order with `details`, in the state that `receipt` and `refund_totals`
/// record.
pub fn build_view<'a>(
    details: &'a OrderDetails,
    receipt: OrderReceipt,
    refund_totals: &RefundTotals,
) -> OrderView<'a> {
    let header = OrderHeader {
        summary: build_summary(details, receipt),
        currency: details.currency,
        customer_id: &details.customer.customer_id,
    };
    OrderView { header, contents: build_contents(details, refund_totals) }
}

/// An order's lines, charges and times.
#[derive(Serialize, JsonSchema)]
pub struct OrderContents<'a> {
    subtotal: Money,
    discount: Money,
    tax: Money,
    tax_included: bool,
    fees: &'a [Fee],
    tip: Money,
    /// The amount refunded from the accepted payment, including pending refunds.
    refunded_amount: Money,
    placed_at: Timestamp,
    promised_at: Timestamp,
    pickup_at: Option<Timestamp>,
    due_at: Option<Timestamp>,
    cart_id: Option<&'a CartId>,
    business_day: LocalDate,
    fulfillment: Fulfillment,
    channel: &'a Option<Label>,
    external_id: &'a Option<Label>,
    note: &'a Option<Note>,
    metadata: &'a Option<Metadata>,
    lines: Vec<OrderLine<'a>>,
}

/// Returns the contents of the order with `details` and `refund_totals`.
pub fn build_contents<'a>(
    details: &'a OrderDetails,
    refund_totals: &RefundTotals,
) -> OrderContents<'a> {
    OrderContents {
        subtotal: details.charges.subtotal,
        discount: details.get_discount(),
        tax: details.charges.tax,
        tax_included: details.charges.tax_method.included,
        fees: &details.fees,
        tip: details.tip,
        refunded_amount: refund_totals.amount,
        placed_at: details.placed_at,
        promised_at: details.promised_at,
        pickup_at: details.schedule.as_ref().map(|schedule| schedule.pickup_at),
        due_at: details.schedule.as_ref().map(|schedule| schedule.due_at),
        cart_id: details.customer.cart_id.as_deref(),
        business_day: details.business_day,
        fulfillment: details.fulfillment,
        channel: &details.channel,
        external_id: &details.external_id,
        note: &details.note,
        metadata: &details.metadata,
        lines: details.lines.iter().map(|line| build_line(line, refund_totals)).collect(),
    }
}

/// A line of an order.
#[derive(Serialize, JsonSchema)]
struct OrderLine<'a> {
    line_id: LineId,
    sku: &'a Sku,
    name: &'a Name,
    quantity: Quantity,
    /// The number of units that were refunded by line, including pending refunds.
    refunded_quantity: u8,
    options: Vec<&'a OptionId>,
    option_details: &'a [ChosenOption],
    note: &'a Option<Note>,
    added_by: &'a Option<Member>,
    unit_price: Money,
    total: Money,
    discount: Money,
    tax_rate_bp: Rate,
    tax: Money,
}

fn build_line<'a>(line: &'a order::Line, refund_totals: &RefundTotals) -> OrderLine<'a> {
    OrderLine {
        line_id: line.line_id,
        refunded_quantity: refund_totals.get_quantity(line.line_id),
        sku: &line.sku,
        name: &line.name,
        quantity: line.quantity,
        options: line.options.iter().map(|option| &option.id).collect(),
        option_details: &line.options,
        note: &line.note,
        added_by: &line.added_by,
        unit_price: line.unit_price,
        total: line.get_total(),
        discount: line.discount,
        tax_rate_bp: line.tax_rate,
        tax: line.tax,
    }
}

/// A payment that was reported for an order.
#[derive(Serialize, JsonSchema)]
struct Payment<'a> {
    #[serde(flatten)]
    approval: &'a Approval,
    /// Whether the payment counts toward the order's total. Any other payment is refunded.
    accepted: bool,
    reported_by: &'a CallerName,
    at: Timestamp,
}

fn build_payment(payment: &order::Payment) -> Payment<'_> {
    let &order::Payment { ref approval, accepted, ref reported_by, at, .. } = payment;
    Payment { approval, accepted, reported_by, at }
}

/// A full or partial refund of one payment.
#[derive(Serialize, JsonSchema)]
struct Refund<'a> {
    refund_id: RefundId,
    payment_id: &'a PaymentId,
    amount: Money,
    lines: &'a [RefundedLine],
    at: Timestamp,
    status: RefundStatus,
    external_refund_id: &'a Option<Label>,
}

fn build_refund<'a>(refund: &'a order::Refund, order: &'a Order) -> Refund<'a> {
    let &order::Refund { refund_id, payment_index, amount, ref lines, at, status, .. } = refund;
    let payment_id = &order.payments[payment_index as usize].approval.payment_id;
    Refund {
        refund_id,
        payment_id,
        amount,
        lines,
        at,
        status,
        external_refund_id: &refund.external_refund_id,
    }
}

/// One step in an order's history. `from` equals `to` if the status did not change.
#[derive(Serialize, JsonSchema)]
struct TimelineEntry<'a> {
    from: Status,
    to: Status,
    #[serde(flatten)]
    command: CommandInfo<'a>,
}

/// A command that failed with the error `code`.
#[derive(Serialize, JsonSchema)]
struct CommandErrorEntry<'a> {
    code: &'a Label,
    order_status: Status,
    #[serde(flatten)]
    command: CommandInfo<'a>,
}

/// A command, its caller and its time.
#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct CommandInfo<'a> {
    cause: Cause,
    actor: &'a CallerName,
    at: Timestamp,
    reason: Option<&'a Note>,
}

fn build_command_info(entry: &order::TimelineEntry) -> CommandInfo<'_> {
    CommandInfo {
        cause: entry.cause,
        actor: &entry.actor,
        at: entry.at,
        reason: entry.reason.as_ref(),
    }
}

fn build_timeline_entry(entry: &order::TimelineEntry) -> TimelineEntry<'_> {
    TimelineEntry { from: entry.from, to: entry.to, command: build_command_info(entry) }
}

fn build_command_error_entry(error: &order::CommandErrorEntry) -> CommandErrorEntry<'_> {
    let order::CommandErrorEntry { entry, code } = error;
    CommandErrorEntry { code, order_status: entry.from, command: build_command_info(entry) }
}
