//! `docket wal timeline`: builds the history of an order or a cart.

mod render;

use anyhow::bail;
use docket_wal::Lsn;
use foldhash::{HashMap, HashSet};

use super::{
    carts::{CartReplay, read_cart_records},
    description::RecordDescription,
    format::format_duration,
    orders::OrderHistory,
    subject::Subject,
    warnings::Warnings,
};
use crate::{
    domain::{
        OrderId, StoreId, Zone,
        cart::{Cart, CartId},
        order::Order,
        store::StoreEvent,
    },
    storage::{
        RecordPayload,
        offline::{DataDirectoryReader, LsnOrTime, ScanItem},
    },
};

/// A target that is after every record.
const END_OF_LOG: LsnOrTime = LsnOrTime::Lsn(Lsn(u64::MAX));

/// The history of one order or cart, oldest item first.
pub struct Timeline {
    subject: Subject,
    /// The final state, if the subject is an order that can be reconstructed.
    order: Option<Order>,
    /// The time zone for text output.
    zone: Zone,
    /// Explains which records are missing, if any are.
    caveat: Option<String>,
    items: Vec<TimelineItem>,
}

struct TimelineItem {
    description: RecordDescription,
    /// For a merge, both carts before it. Otherwise empty.
    carts_before: Vec<PreviousCart>,
}

/// A cart's state before a record.
#[derive(Clone)]
struct PreviousCart {
    cart_id: CartId,
    /// `None` if the state is unknown because earlier records are missing.
    cart: Option<Cart>,
}

/// Builds the timeline of `subject` from the log and the archive of `directory`.
pub fn build_timeline(
    directory: &mut DataDirectoryReader,
    subject: Subject,
    warnings: &mut Warnings,
) -> anyhow::Result<Timeline> {
    let mut timeline = Timeline {
        subject: subject.clone(),
        order: None,
        zone: Zone::UTC,
        caveat: None,
        items: Vec::new(),
    };
    match subject {
        Subject::Order(order_id) => timeline.load_order_items(directory, order_id, warnings)?,
        Subject::Cart(cart_id) => timeline.load_cart_items(directory, &cart_id, warnings)?,
    }
    let item_store_id = timeline.items.iter().find_map(|item| item.description.store_id.as_ref());
    let order_store_id = timeline.order.as_ref().map(|order| &order.details.store_id);
    if let Some(store_id) = item_store_id.or(order_store_id) {
        timeline.zone = find_time_zone(directory, store_id, warnings)?;
    }
    Ok(timeline)
}

impl Timeline {
    fn load_order_items(
        &mut self,
        directory: &mut DataDirectoryReader,
        order_id: OrderId,
        warnings: &mut Warnings,
    ) -> anyhow::Result<()> {
        let history = OrderHistory::load(directory, order_id, warnings)?;
        let mut descriptions = Vec::new();
        let mut archived_lsn = None;
        if !history.is_complete() {
            let mut caveat = format!(
                "{}, ends at {}, and lacks some of this order's records.",
                describe_log_start(directory),
                directory.last_lsn
            );
            if let Some(archived) = &history.archived {
                caveat += " Steps without a record number are from the archive, which stores fewer \
                           details.";
                descriptions = describe_archived_order(&archived.order);
                archived_lsn = Some(archived.last_lsn);
            }
            self.caveat = Some(caveat);
        }
        descriptions.extend(
            history
                .records
                .iter()
                .filter(|decoded| archived_lsn.is_none_or(|lsn| decoded.lsn > lsn))
                .flat_map(|decoded| RecordDescription::from_record(decoded, |_| None))
                .filter(|description| description.order_id == Some(order_id)),
        );
        annotate_failed_commands(&mut descriptions);
        for description in descriptions {
            self.items.push(TimelineItem { description, carts_before: Vec::new() });
        }
        self.order = history.reconstruct_state(directory, END_OF_LOG).ok().map(|state| state.order);
        Ok(())
    }

    fn load_cart_items(
        &mut self,
        directory: &mut DataDirectoryReader,
        cart_id: &CartId,
        warnings: &mut Warnings,
    ) -> anyhow::Result<()> {
        // A merge shows both carts, so the other cart of each merge is replayed too.
        let mut records = read_cart_records(directory, std::slice::from_ref(cart_id), warnings)?;
        let changed_ids =
            records.iter().flat_map(|decoded| decoded.record.payload.list_changed_carts());
        let other_ids = HashSet::from_iter(changed_ids.filter(|id| *id != cart_id).cloned());
        let other_ids = Vec::from_iter(other_ids);
        records.extend(read_cart_records(directory, &other_ids, warnings)?);
        records.sort_by_key(|decoded| decoded.lsn);
        records.dedup_by_key(|decoded| decoded.lsn);

        let all_ids = Vec::from_iter(other_ids.iter().chain([cart_id]));
        let archived_carts = warnings.read_archive(directory, |archive, _| {
            let mut carts = HashMap::default();
            for &id in &all_ids {
                carts.extend(archive.find_cart(id)?.map(|state| (id, state)));
            }
            Ok(carts)
        })?;
        let mut archived_carts = archived_carts.unwrap_or_default();
        let is_archived = archived_carts.contains_key(cart_id);
        let mut replays = HashMap::from_iter(
            all_ids.iter().map(|&id| (id, CartReplay::new(archived_carts.remove(id)))),
        );

        // `None` until the cart's first record is found.
        let mut starts_at_creation = None;
        for decoded in &records {
            let payload = &decoded.record.payload;
            let mut previous_carts = Vec::new();
            for id in payload.list_changed_carts() {
                let Some(replay) = replays.get_mut(id) else { continue };
                let cart = replay.advance_to_record(id, decoded).cloned();
                previous_carts.push(PreviousCart { cart_id: id.clone(), cart });
                replay.apply_record(id, decoded);
            }
            let find_previous =
                |id: &CartId| previous_carts.iter().find(|previous| previous.cart_id == *id);
            let Some(previous) = find_previous(cart_id) else { continue };
            starts_at_creation
                .get_or_insert(previous.cart.as_ref().is_some_and(|cart| cart.version == 0));
            for mut description in
                RecordDescription::from_record(decoded, |id| find_previous(id)?.cart.as_ref())
            {
                if let Some(order_id) = description.order_id {
                    description.details.insert(0, format!("order {order_id}"));
                }
                let carts_before = match payload {
                    RecordPayload::Merged { .. } => previous_carts.iter().rev().cloned().collect(),
                    _ => Vec::new(),
                };
                self.items.push(TimelineItem { description, carts_before });
            }
        }
        match starts_at_creation {
            Some(true) => {}
            Some(false) => {
                let log_start = describe_log_start(directory);
                self.caveat = Some(format!("{log_start}, and lacks this cart's first records."));
            }
            None if is_archived => {
                return Err(directory.build_missing_history_error(format_args!(
                    "the log has no record of {cart_id}, but docket wal state can show its contents"
                )));
            }
            None if !directory.has_full_history() => {
                return Err(directory
                    .build_missing_history_error(format_args!("there is no record of {cart_id}")));
            }
            None => bail!("there is no record of {cart_id}"),
        }
        Ok(())
    }
}

/// Describes the timeline entries and failed commands stored in `order`, oldest first.
fn describe_archived_order(order: &Order) -> Vec<RecordDescription> {
    let transitions = order.timeline.iter().map(|entry| RecordDescription::from_entry(entry, None));
    let failed_commands = order
        .command_errors
        .iter()
        .map(|error| RecordDescription::from_entry(&error.entry, Some(&error.code)));
    let mut descriptions = Vec::from_iter(transitions.chain(failed_commands));
    descriptions.sort_by_key(|description| description.at);
    descriptions
}

/// Adds to each failed command in `descriptions` the order's status, and its time in that status.
fn annotate_failed_commands(descriptions: &mut [RecordDescription]) {
    let mut last_transition = None;
    for description in descriptions {
        if let Some(status) = description.to
            && description.to != description.from
        {
            last_transition = Some((status, description.at, description.command.clone()));
        } else if description.error_code.is_some()
            && let Some((status, entered_at, command)) = &last_transition
        {
            let elapsed = format_duration(description.at.duration_since(*entered_at));
            let detail = format!("the order had been {status} for {elapsed}, since the {command}");
            description.from = Some(*status);
            description.details.insert(0, detail);
        }
    }
}

/// Returns the time zone of `store_id` from the archive, otherwise from the store's first
/// configuration after the checkpoint, otherwise UTC.
fn find_time_zone(
    directory: &mut DataDirectoryReader,
    store_id: &StoreId,
    warnings: &mut Warnings,
) -> anyhow::Result<Zone> {
    let lookup = warnings.read_archive(directory, |archive, metadata| {
        Ok((archive.read_store(store_id)?, metadata.checkpoint_lsn))
    })?;
    let (archived, checkpoint_lsn) = lookup.unwrap_or_default();
    if let Some(state) = archived {
        return Ok(state.store.config.time_zone.clone());
    }
    let scanner = directory.scan_records(checkpoint_lsn, directory.last_lsn)?;
    for item in scanner.with_byte_filter(store_id.as_bytes()) {
        if let ScanItem::Record(decoded) = item?
            && let RecordPayload::Store { store_id: id, event, .. } = &decoded.record.payload
            && let StoreEvent::Configured { config, .. } = event
            && id == store_id
        {
            return Ok(config.time_zone.clone());
        }
    }
    Ok(Zone::UTC)
}

fn describe_log_start(directory: &DataDirectoryReader) -> String {
    match directory.get_first_position() {
        Some(position) => format!("The log begins at {position}"),
        None => "The log is empty".into(),
    }
}
