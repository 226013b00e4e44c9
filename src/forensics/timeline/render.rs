//! Renders a timeline as JSON or as a text table.

use std::time::Duration;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{PreviousCart, Timeline, TimelineItem};
use crate::{
    domain::{
        Money, OrderId, Quantity,
        cart::{CartId, CartLine, CartLineId, CartList, LineKey},
    },
    forensics::{
        description::RecordDescription,
        format::{
            escape_control_chars, format_cart_line, format_duration, format_optional,
            format_order_summary, join_items,
        },
        subject::Subject,
    },
    protocol,
};

const COLUMN_COUNT: usize = 5;
const HEADINGS: [&str; COLUMN_COUNT] = ["Record", "Time", "Elapsed", "Actor", "Action"];
const COLUMN_SPACING: usize = 2;

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct TimelineJson<'a, O> {
    order_id: Option<OrderId>,
    cart_id: Option<&'a CartId>,
    caveat: Option<&'a str>,
    steps: Vec<TimelineItemJson<'a>>,
    order: Option<O>,
}

#[derive(Serialize)]
struct TimelineItemJson<'a> {
    #[serde(flatten)]
    description: &'a RecordDescription,
    /// The time since the previous item.
    after_ms: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    before: Vec<PreviousCartJson<'a>>,
}

#[derive(Serialize)]
struct PreviousCartJson<'a> {
    cart_id: &'a CartId,
    lines: Option<Vec<CartLineJson<'a>>>,
}

#[derive(Serialize)]
struct CartLineJson<'a> {
    line_id: CartLineId,
    list: CartList,
    #[serde(flatten)]
    key: &'a LineKey,
    quantity: Quantity,
    price_at_add: Money,
}

impl<'a> From<&'a CartLine> for CartLineJson<'a> {
    fn from(line: &'a CartLine) -> CartLineJson<'a> {
        CartLineJson {
            line_id: line.line_id,
            list: line.list,
            key: &line.key,
            quantity: line.quantity,
            price_at_add: line.price_at_add,
        }
    }
}

impl PreviousCart {
    fn to_json(&self) -> PreviousCartJson<'_> {
        let lines = self.cart.as_ref().map(|cart| cart.lines.iter().map(Into::into).collect());
        PreviousCartJson { cart_id: &self.cart_id, lines }
    }

    fn to_text(&self) -> String {
        let cart_id = &self.cart_id;
        match &self.cart {
            Some(cart) if cart.lines.is_empty() => format!("{cart_id} was empty"),
            Some(cart) => {
                let lines = join_items(cart.lines.iter().map(format_cart_line), "; ");
                format!("{cart_id} contained {lines}")
            }
            None => format!("the contents of {cart_id} predate the log"),
        }
    }
}

/// A row of the text table.
struct Row {
    /// The date and time zone, which are printed above the first row of each day.
    day_heading: Option<String>,
    cells: [String; COLUMN_COUNT],
}

impl Row {
    fn new(day_heading: Option<String>, cells: [&str; COLUMN_COUNT]) -> Row {
        Row { day_heading, cells: cells.map(|cell| escape_control_chars(cell).into_owned()) }
    }
}

impl Timeline {
    pub fn to_json(&self) -> serde_json::Result<String> {
        let steps = self.iter_with_elapsed_ms().map(|(item, elapsed_ms)| TimelineItemJson {
            description: &item.description,
            after_ms: elapsed_ms,
            before: item.carts_before.iter().map(PreviousCart::to_json).collect(),
        });
        let (order_id, cart_id) = match &self.subject {
            Subject::Order(order_id) => (Some(*order_id), None),
            Subject::Cart(cart_id) => (None, Some(cart_id)),
        };
        serde_json::to_string(&TimelineJson {
            order_id,
            cart_id,
            caveat: self.caveat.as_deref(),
            steps: steps.collect(),
            order: self.order.as_ref().map(protocol::order::build_full_view),
        })
    }

    pub fn to_text(&self) -> String {
        let mut text = match (&self.order, &self.subject) {
            (Some(order), _) => format_order_summary(order),
            (None, Subject::Order(order_id)) => {
                format!("Order {order_id} cannot be reconstructed. These records refer to it.")
            }
            (None, Subject::Cart(cart_id)) => {
                format!("Cart {}", escape_control_chars(&cart_id.to_string()))
            }
        };
        if let Some(caveat) = &self.caveat {
            text.push('\n');
            text += caveat;
        }
        text + &format_table(&self.build_rows())
    }

    /// Yields each item with the milliseconds since the previous item.
    fn iter_with_elapsed_ms(&self) -> impl Iterator<Item = (&TimelineItem, Option<i64>)> {
        self.items.iter().enumerate().map(|(index, item)| {
            let previous = self.items[..index].last();
            (item, previous.map(|previous| item.description.at.0 - previous.description.at.0))
        })
    }

    /// Builds the heading row, a row for each item, and an indented row for each of its details.
    fn build_rows(&self) -> Vec<Row> {
        let mut rows = vec![Row::new(None, HEADINGS)];
        let mut previous_day = None;
        for (item, elapsed_ms) in self.iter_with_elapsed_ms() {
            let description = &item.description;
            let (local_time, zone_label) = self.zone.get_local_time_and_label(description.at);
            let day = format!("{}, {zone_label}", local_time.strftime("%A %Y-%m-%d"));
            let mut day_heading = None;
            match previous_day.replace(day.clone()) {
                // The first day is printed above the column headings.
                None => rows[0].day_heading = Some(day),
                Some(previous_day) if previous_day != day => day_heading = Some(day),
                Some(_) => {}
            }
            rows.push(Row::new(
                day_heading,
                [
                    &format_optional(description.lsn),
                    &local_time.strftime("%H:%M:%S%.3f").to_string(),
                    &elapsed_ms.map(format_elapsed).unwrap_or_default(),
                    &description.format_actor(),
                    &description.format_action(),
                ],
            ));
            let cart_details = item.carts_before.iter().map(PreviousCart::to_text);
            for detail in cart_details.chain(description.details.iter().cloned()) {
                rows.push(Row::new(None, ["", "", "", "", &format!("  {detail}")]));
            }
        }
        rows
    }
}

fn format_elapsed(elapsed_ms: i64) -> String {
    let sign = if elapsed_ms < 0 { '-' } else { '+' };
    format!("{sign}{}", format_duration(Duration::from_millis(elapsed_ms.unsigned_abs())))
}

/// Formats `rows`, each after a newline, padding every column but the last to its display width.
fn format_table(rows: &[Row]) -> String {
    let widths: [usize; COLUMN_COUNT - 1] = std::array::from_fn(|column| {
        rows.iter().map(|row| row.cells[column].width()).max().unwrap_or(0)
    });
    let mut text = String::new();
    for row in rows {
        if let Some(day_heading) = &row.day_heading {
            text += "\n\n";
            text += day_heading;
        }
        text.push('\n');
        let [padded_cells @ .., last_cell] = &row.cells;
        for (cell, width) in padded_cells.iter().zip(widths) {
            text += cell;
            text += &" ".repeat(width - cell.width() + COLUMN_SPACING);
        }
        text += last_cell;
    }
    text
}
