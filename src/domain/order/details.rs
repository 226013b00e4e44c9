//! The contents and prices of an order, which are fixed at placement.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::{
    Currency, CustomerId, GroupId, Label, LocalDate, Member, Metadata, Money, Name, Note, OptionId,
    OrderId, OrderRow, Quantity, Rate, Sku, StoreId, Timestamp,
    cart::CartId,
    tax::TaxMethod,
    validation::{bounded_integer, display_by_wire_name},
};

/// The fields of an order that are fixed at placement. Only `customer` changes, when a cart merge
/// claims the order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderDetails {
    /// With `order_id`, determines the order's row. These two fields come first, so that the row
    /// can be read from a snapshot without decoding the rest.
    pub id_epoch: u8,
    pub order_id: OrderId,
    pub store_id: StoreId,
    pub business_day: LocalDate,
    pub pickup_number: u32,
    pub placed_at: Timestamp,
    /// When the order is expected to be ready.
    pub promised_at: Timestamp,
    /// The inventory's epoch at placement. Stock is not returned to a count that was set later.
    pub stock_epoch: u64,
    pub currency: Currency,
    pub lines: Box<[Line]>,
    pub charges: Charges,
    pub discounts: Box<[Discount]>,
    pub fees: Box<[Fee]>,
    pub tip: Money,
    pub fulfillment: Fulfillment,
    pub customer: Customer,
    pub channel: Option<Label>,
    pub external_id: Option<Label>,
    pub note: Option<Note>,
    pub metadata: Option<Metadata>,
    /// Set if the request had a `pickup_at`.
    pub schedule: Option<Box<Schedule>>,
    /// The id of the first order of the same checkout. Format version 1 did not record it.
    pub checkout_id: Option<OrderId>,
    /// Whether this is the order that tests a store whose breaker is half-open.
    pub is_half_open_probe: bool,
}

/// The owner of an order. A shopper's access to the order depends only on these fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Customer {
    pub customer_id: Option<CustomerId>,
    /// The guest who may access the order, until a merge claims it.
    pub guest_id: Option<Uuid>,
    /// The cart to which the order's lines are restored if it ends unpaid.
    pub cart_id: Option<Box<CartId>>,
}

/// One component of an order's discount. Each line holds its share of the sum of the components.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discount {
    pub source: DiscountSource,
    pub amount: Money,
}

/// Where a discount came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DiscountSource {
    /// The `discount` parameter of the request.
    Manual,
}

/// The times of a scheduled order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub pickup_at: Timestamp,
    /// When preparation should start.
    pub due_at: Timestamp,
}

/// A line of an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub line_id: LineId,
    pub sku: Sku,
    pub name: Name,
    pub quantity: Quantity,
    pub options: Box<[ChosenOption]>,
    pub note: Option<Note>,
    /// The price of one unit, including its options.
    pub unit_price: Money,
    /// This line's share of the order's discount.
    pub discount: Money,
    pub tax_rate: Rate,
    pub tax: Money,
    /// Whether placement subtracted these units from a stock count.
    pub took_stock: bool,
    pub added_by: Option<Member>,
}

/// An option that an order line selected, with its name and price at placement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChosenOption {
    pub id: OptionId,
    pub name: Name,
    pub price: Money,
    /// Null, as is `group_name`, on an order that was placed by release 0.1.0.
    pub group_id: Option<GroupId>,
    pub group_name: Option<Name>,
}

bounded_integer!(
    /// Identifies a line within its order. Ids start at 1, and never change.
    LineId(u8),
    "a line id",
    1,
    MAX_LINES as i64
);

/// The maximum number of lines in an order.
pub const MAX_LINES: usize = 200;

/// The totals of an order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charges {
    /// The sum of the lines' totals, before any discount.
    pub subtotal: Money,
    pub tax: Money,
    pub tax_method: TaxMethod,
    /// The amount to pay: `subtotal` minus discounts, plus fees, tip and any tax that is not
    /// included.
    pub total: Money,
}

/// An untaxed charge that is added to an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fee {
    pub name: Name,
    pub amount: Money,
}

impl Fee {
    /// Returns the sum of `fees`, which may exceed the range of [`Money`].
    pub fn sum_amounts(fees: &[Fee]) -> u128 {
        fees.iter().map(|fee| fee.amount.to_u128()).sum()
    }
}

/// How the customer receives an order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fulfillment {
    #[default]
    Pickup,
    DineIn,
    Delivery,
}

display_by_wire_name!(Fulfillment);

impl OrderDetails {
    /// Returns the order's sort key, which is its row number in the archive.
    pub fn get_row(&self) -> OrderRow {
        self.order_id.get_row(self.id_epoch)
    }

    /// Returns the sum of the order's discounts.
    pub fn get_discount(&self) -> Money {
        Money(self.discounts.iter().map(|discount| discount.amount.0).sum())
    }

    /// Returns the index in `lines` of the line with `line_id`.
    pub fn find_line_index(&self, line_id: LineId) -> Option<usize> {
        self.lines.binary_search_by_key(&line_id, |line| line.line_id).ok()
    }

    /// Returns whether one checkout placed both orders, so that one charge may pay for both.
    pub fn is_same_checkout(&self, other: &OrderDetails) -> bool {
        match (self.checkout_id, other.checkout_id) {
            // Format version 1 has no `checkout_id`, so its orders are compared by cart and
            // placement time.
            (None, None) => {
                self.customer.cart_id.is_some()
                    && self.customer.cart_id == other.customer.cart_id
                    && self.placed_at == other.placed_at
            }
            (checkout_id, other_checkout_id) => checkout_id == other_checkout_id,
        }
    }
}

impl Customer {
    /// Returns whether the order belongs to the user or guest who owns `cart_id`.
    pub fn is_owner_of(&self, cart_id: &CartId) -> bool {
        match cart_id {
            CartId::User(user_id) => self.customer_id.as_ref() == Some(user_id),
            CartId::Guest(guest_id) => self.guest_id == Some(*guest_id),
            CartId::Group(_) => false,
        }
    }
}

impl Discount {
    /// Returns the `discounts` of an order whose request had a `discount` of `amount`.
    pub fn list_manual(amount: Money) -> Box<[Discount]> {
        let discount = Discount { source: DiscountSource::Manual, amount };
        (amount > Money::ZERO).then_some(discount).into_iter().collect()
    }
}

impl Line {
    /// Returns `unit_price` times `quantity`.
    pub fn get_total(&self) -> Money {
        Money(self.unit_price.0 * u64::from(self.quantity.0))
    }

    /// Returns the amount that the customer pays for this line, after discount and with tax.
    /// `charges` are those of the line's order.
    pub fn get_cost(&self, charges: &Charges) -> Money {
        let added_tax = if charges.tax_method.included { 0 } else { self.tax.0 };
        Money(self.get_total().0 - self.discount.0 + added_tax)
    }
}
