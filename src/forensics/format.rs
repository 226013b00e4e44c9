//! Formats and escapes values for a terminal or a spreadsheet.

use std::{borrow::Cow, fmt::Display, time::Duration};

use indicatif::HumanCount;

use crate::{
    domain::{
        Money,
        cart::{CartLine, CartList},
        order::{ChosenOption, Line, Order},
    },
    storage::archive::ArchiveCounts,
};

/// Escapes the control characters, line separators and bidirectional overrides in `text`, so that a
/// caller's input cannot add a line, move the cursor or reverse the text after it.
pub fn escape_control_chars(text: &str) -> Cow<'_, str> {
    let needs_escape = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Escapes control characters in `text`, and prefixes `'` to anything that a spreadsheet would
/// evaluate as a formula. Spreadsheets ignore leading spaces, and in many locales they start a new
/// cell at each semicolon.
pub fn escape_csv_formula(text: &str) -> String {
    let escape_cell = |cell: &str| {
        let trimmed = cell
            .trim_start_matches(|character: char| character.is_whitespace() || character == '"');
        let is_formula = trimmed.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{cell}", if is_formula { "'" } else { "" })
    };
    escape_control_chars(text).split_inclusive(';').map(escape_cell).collect()
}

/// Formats `duration` to the millisecond if it is under an hour, otherwise in its two largest units.
pub fn format_duration(duration: Duration) -> String {
    let millis = duration.as_millis() as u64;
    let seconds = duration.as_secs();
    let (major, major_unit, minor, minor_unit) = match seconds {
        0 => return format!("{millis} ms"),
        1..60 => return format!("{} s", millis as f64 / 1000.0),
        60..3600 => (seconds / 60, "min", (millis % 60_000) as f64 / 1000.0, "s"),
        3600..86_400 => (seconds / 3600, "h", (seconds / 60 % 60) as f64, "min"),
        _ => (seconds / 86_400, "d", (seconds / 3600 % 24) as f64, "h"),
    };
    if minor == 0.0 {
        format!("{major} {major_unit}")
    } else {
        format!("{major} {major_unit} {minor} {minor_unit}")
    }
}

/// Formats `count` followed by `noun`, which gets a plural `s` unless `count` is 1.
pub fn format_count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn format_archive_counts(counts: &ArchiveCounts) -> String {
    let orders = format_count(counts.orders, "order");
    let carts = format_count(counts.carts, "cart");
    let keys = format_count(counts.keys, "key");
    format!("{orders}, {carts} and {keys}")
}

/// Formats `value`, or returns an empty string if `value` is `None`.
pub fn format_optional(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Formats `value` after `prefix`, or returns an empty string if `value` is `None`.
pub fn format_with_prefix(prefix: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!("{prefix}{value}")).unwrap_or_default()
}

/// Formats `note` in quotes after a space, or returns an empty string if `note` is `None`.
pub fn format_quoted(note: Option<impl Display>) -> String {
    note.map(|note| format!(" “{note}”")).unwrap_or_default()
}

pub fn join_items(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// Returns the string that `value`, a unit enum variant, has in JSON.
pub fn format_wire_name(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// Formats `heading` followed by indented `lines`, with control characters escaped.
pub fn format_block(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let mut text = escape_control_chars(heading).into_owned();
    for line in lines {
        text += "\n  ";
        text += &escape_control_chars(&line);
    }
    text
}

fn format_item(quantity: impl Display, name: &str, options: String, note: Option<&str>) -> String {
    let options = if options.is_empty() { options } else { format!(" ({options})") };
    format!("{quantity} × {name}{options}{}", format_quoted(note))
}

fn format_option(option: &ChosenOption) -> String {
    match &option.group_name {
        Some(group_name) => format!("{group_name}: {}", option.name),
        None => option.name.to_string(),
    }
}

pub fn format_order_line(line: &Line) -> String {
    let options = join_items(line.options.iter().map(format_option), ", ");
    format_item(line.quantity, &line.name, options, line.note.as_deref())
}

pub fn format_cart_line(line: &CartLine) -> String {
    let key = &line.key;
    let options = join_items(&key.options, ", ");
    let item = format_item(line.quantity, &key.sku, options, key.note.as_deref());
    let list_suffix = match line.list {
        CartList::Cart => "",
        CartList::Saved => ", saved for later",
        CartList::Wishlist => ", on the wishlist",
    };
    format!("{item} at {}{list_suffix}", key.store_id)
}

/// Formats the status, lines, payments and refunds of `order` as a block of text.
pub fn format_order_summary(order: &Order) -> String {
    let details = &order.details;
    let format_money = |amount: Money| details.currency.format_amount(amount.to_u128());
    let mut lines = vec![format!(
        "Number {} at {}{}: {}",
        details.pickup_number,
        details.store_id,
        format_with_prefix(", for customer ", details.customer.customer_id.as_ref()),
        format_money(details.charges.total)
    )];
    for line in &details.lines {
        lines.push(format!("  {}, {}", format_order_line(line), format_money(line.get_total())));
    }
    lines.extend(details.note.iter().map(|note| format!("Note: “{note}”")));
    lines.extend(details.customer.cart_id.iter().map(|cart_id| format!("From cart {cart_id}")));
    lines.extend(order.deadline.map(|deadline| format!("Times out at {deadline}")));
    for payment in &order.payments {
        let amount = format_money(payment.approval.amount);
        let outcome = if payment.accepted { "accepted" } else { "not accepted" };
        lines.push(format!("Payment {}: {amount}, {outcome}", payment.approval.payment_id));
    }
    for refund in order.list_refunds() {
        let amount = format_money(refund.amount);
        let status = format_wire_name(refund.status);
        lines.push(format!("Refund {}: {amount}, {status}", refund.refund_id));
    }
    let version = order.get_version();
    let heading = format!("Order {} is {}, at version {version}", details.order_id, order.status);
    format_block(&heading, lines)
}
