//! `docket wal dump`: writes records as text, JSON Lines or CSV, in constant memory.

use std::io::{self, Write};

use docket_wal::Lsn;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    description::RecordDescription,
    format::{escape_csv_formula, format_optional},
    orders::involves_order,
    warnings::Warnings,
};
use crate::{
    domain::{OrderId, StoreId, cart::CartId},
    outbox::events,
    storage::offline::{DataDirectoryReader, DecodedRecord, LsnOrTime, RecordScanner},
};

/// A record must match every field that is `Some`. `since` and `until` are inclusive.
pub struct DumpFilter {
    pub order: Option<OrderId>,
    pub cart: Option<CartId>,
    pub store: Option<StoreId>,
    pub since: Option<LsnOrTime>,
    pub until: Option<LsnOrTime>,
}

#[derive(Clone, Copy)]
pub enum DumpFormat {
    Text,
    Json,
    Csv,
}

const CSV_COLUMNS: [&str; 16] = [
    "lsn",
    "at",
    "actor",
    "role",
    "command",
    "order_id",
    "cart_id",
    "store_id",
    "from",
    "to",
    "refused",
    "amount",
    "currency",
    "reason",
    "idempotency_key",
    "details",
];

/// A dump in progress.
pub struct Dump {
    scanner: RecordScanner,
    filter: DumpFilter,
    format: DumpFormat,
}

impl Dump {
    /// Starts a dump of `directory`, and writes the header of `format`, if any, to `output`. With
    /// `follow`, the dump also includes records that a server writes later.
    pub fn start(
        directory: &DataDirectoryReader,
        filter: DumpFilter,
        format: DumpFormat,
        follow: bool,
        output: &mut impl Write,
    ) -> anyhow::Result<Dump> {
        let after_lsn = filter.since.map_or(Lsn(0), |since| directory.find_scan_start(since));
        let last_lsn =
            filter.until.map_or(directory.last_lsn, |until| directory.find_scan_end(until));
        let mut scanner = directory.scan_records(after_lsn, last_lsn)?;
        if let Some(order_id) = filter.order {
            scanner = scanner.with_byte_filter(order_id.0.as_bytes());
        } else if let Some(cart_id) = &filter.cart {
            scanner = scanner.with_byte_filter(cart_id.to_string().as_bytes());
        }
        if follow {
            scanner = scanner.without_end();
        }
        if let DumpFormat::Csv = format {
            writeln!(output, "{}", CSV_COLUMNS.join(","))?;
        }
        Ok(Dump { scanner, filter, format })
    }

    /// Writes the matching records up to the current end of the log to `output`, and flushes it.
    pub fn write_available_records(
        &mut self,
        output: &mut impl Write,
        warnings: &mut Warnings,
    ) -> anyhow::Result<()> {
        for item in &mut self.scanner {
            let Some(decoded) = warnings.collect_warning(item?) else { continue };
            if !self.filter.matches_record(&decoded) {
                continue;
            }
            let mut descriptions = RecordDescription::from_record(&decoded, |_| None);
            descriptions.retain(|description| self.filter.matches_description(description));
            match self.format {
                DumpFormat::Text => {
                    for description in &descriptions {
                        writeln!(output, "{}", description.format_line())?;
                    }
                }
                DumpFormat::Csv => write_csv(&descriptions, output)?,
                DumpFormat::Json => {
                    if let Some(description) = descriptions.first() {
                        write_json(description, &decoded, output)?;
                    }
                }
            }
        }
        Ok(output.flush()?)
    }
}

impl DumpFilter {
    fn matches_record(&self, decoded: &DecodedRecord) -> bool {
        let payload = &decoded.record.payload;
        let position = decoded.get_position();
        let involves_cart = |cart_id| payload.list_changed_carts().any(|id| id == cart_id);
        let involves_store = |store_id| payload.list_related_stores().any(|id| id == store_id);
        self.since.is_none_or(|since| since <= position)
            && self.until.is_none_or(|until| until >= position)
            && self.order.is_none_or(|order_id| involves_order(order_id, payload))
            && self.cart.as_ref().is_none_or(involves_cart)
            && self.store.as_ref().is_none_or(involves_store)
    }

    /// Selects among the orders of a checkout, whose record has one description for each order.
    fn matches_description(&self, description: &RecordDescription) -> bool {
        let store_id = &description.store_id;
        self.order.is_none_or(|order_id| description.order_id == Some(order_id))
            && (self.store.is_none() || store_id.is_none() || *store_id == self.store)
    }
}

fn write_csv(descriptions: &[RecordDescription], output: &mut impl Write) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .buffer_capacity(1024)
        .from_writer(Vec::new());
    for description in descriptions {
        let cells: [_; CSV_COLUMNS.len()] = [
            format_optional(description.lsn),
            description.at.to_string(),
            description.actor.to_string(),
            format_optional(description.role),
            description.command.clone(),
            format_optional(description.order_id),
            format_optional(description.cart_id.as_ref()),
            format_optional(description.store_id.as_ref()),
            format_optional(description.from),
            format_optional(description.to),
            format_optional(description.error_code.as_ref()),
            format_optional(description.amount),
            format_optional(description.currency.as_ref().map(|currency| currency.as_str())),
            format_optional(description.reason.as_ref()),
            format_optional(description.idempotency_key.as_ref()),
            description.details.join(". "),
        ];
        writer.write_record(cells.iter().map(|cell| escape_csv_formula(cell)))?;
    }
    output.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}

/// Writes `description` and the events of `decoded` as one line of JSON.
fn write_json(
    description: &RecordDescription,
    decoded: &DecodedRecord,
    output: &mut impl Write,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct RecordJson<'a> {
        #[serde(flatten)]
        description: &'a RecordDescription,
        events: Vec<&'a RawValue>,
    }
    let mut serialized_events = Vec::new();
    events::for_each_event(decoded.lsn, &decoded.record, |event| {
        serialized_events.push(event.to_json());
    });
    let events = serialized_events.iter().map(|json| serde_json::from_slice(json));
    let events = events.collect::<Result<_, _>>()?;
    serde_json::to_writer(&mut *output, &RecordJson { description, events })?;
    writeln!(output)
}
