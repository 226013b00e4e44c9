//! Loads everything that the log and the archive contain about one order, and replays it.

use anyhow::{anyhow, bail};
use docket_wal::Lsn;

use super::warnings::Warnings;
use crate::{
    domain::{OrderId, Timestamp},
    storage::{
        OrderState, PlacedOrder, RecordPayload,
        offline::{DataDirectoryReader, DecodedRecord, LogPosition, LsnOrTime},
    },
};

/// An order's records and its archived state. At least one of the two is present.
pub struct OrderHistory {
    order_id: OrderId,
    /// In LSN order. If the order was never placed, these are all failed commands.
    pub records: Vec<DecodedRecord>,
    pub archived: Option<OrderState>,
}

impl OrderHistory {
    /// Loads the history of `order_id`. The id encodes the placement time, and the archive has the
    /// LSN of the last change. So only two ranges of the log are read: between those two points,
    /// and after the checkpoint.
    pub fn load(
        directory: &mut DataDirectoryReader,
        order_id: OrderId,
        warnings: &mut Warnings,
    ) -> anyhow::Result<OrderHistory> {
        let lookup = warnings.read_archive(directory, |archive, metadata| {
            Ok((archive.find_order(order_id)?.map(|state| *state), metadata.checkpoint_lsn))
        })?;
        let (archived, checkpoint_lsn) = lookup.unwrap_or_default();
        let mut read_range = |after_lsn, last_lsn| {
            let scanner = directory
                .scan_records(after_lsn, last_lsn)?
                .with_byte_filter(order_id.0.as_bytes());
            warnings.collect_records(scanner, |decoded| {
                involves_order(order_id, &decoded.record.payload)
            })
        };
        let placed_at = match &archived {
            Some(state) => state.order.details.placed_at,
            None => order_id.get_row(0).get_time(),
        };
        let start_lsn = directory.find_scan_start(LsnOrTime::Time(placed_at));
        let archived_lsn = archived.as_ref().map(|state| state.last_lsn);
        let mut records = match archived_lsn.filter(|lsn| *lsn < checkpoint_lsn) {
            Some(lsn) if lsn <= directory.last_deleted_lsn => {
                read_range(checkpoint_lsn, directory.last_lsn)?
            }
            Some(lsn) => {
                let mut records = read_range(start_lsn, lsn)?;
                records.extend(read_range(checkpoint_lsn, directory.last_lsn)?);
                records
            }
            None => read_range(start_lsn, directory.last_lsn)?,
        };
        // If the clock was set back, the placement may be before `start_lsn`.
        let has_placement = records
            .iter()
            .any(|decoded| find_placement(order_id, &decoded.record.payload).is_some());
        if !has_placement && start_lsn > directory.last_deleted_lsn {
            records = read_range(directory.last_deleted_lsn, directory.last_lsn)?;
        }
        if records.is_empty() && archived.is_none() {
            let message = format!("there is no order {order_id} in the archive or the log");
            let predates_log = start_lsn > Lsn(0) && start_lsn == directory.last_deleted_lsn;
            if predates_log {
                return Err(directory.build_missing_history_error(message));
            }
            bail!(message);
        }
        Ok(OrderHistory { order_id, records, archived })
    }

    /// Returns true if `records` contains the placement and every later change.
    pub fn is_complete(&self) -> bool {
        let mut last_change_lsn = None;
        for decoded in &self.records {
            let previous_lsn = match &decoded.record.payload {
                RecordPayload::CommandFailed { .. } => continue,
                payload => get_previous_order_lsn(payload),
            };
            if previous_lsn != last_change_lsn {
                return false;
            }
            last_change_lsn = Some(decoded.lsn);
        }
        let last_change_lsn = last_change_lsn.unwrap_or_default();
        self.archived.as_ref().is_none_or(|state| state.last_change_lsn <= last_change_lsn)
    }

    /// Reconstructs the order as of `target`. Starts from the archived state if that is not after
    /// `target`, otherwise from the placement, and applies each later record.
    pub fn reconstruct_state(
        mut self,
        directory: &DataDirectoryReader,
        target: LsnOrTime,
    ) -> anyhow::Result<OrderState> {
        let order_id = self.order_id;
        let record_count =
            self.records.iter().take_while(|decoded| target >= decoded.get_position()).count();
        self.records.truncate(record_count);
        let archived = self.archived.take_if(|state| target >= get_state_position(state));
        let Some(mut state) = archived.or_else(|| self.build_placed_state()) else {
            return Err(self.build_missing_placement_error(directory, target));
        };
        for decoded in &self.records {
            if is_next_record(&state, decoded) {
                state.apply_record(decoded.lsn, &decoded.record);
            } else if decoded.lsn > state.last_lsn {
                bail!(
                    "a change to order {order_id} between records {} and {} is lost",
                    state.last_lsn,
                    decoded.lsn
                );
            }
        }
        Ok(state)
    }

    /// Returns the order's state after its placement, if `records` contains that.
    fn build_placed_state(&self) -> Option<OrderState> {
        self.records.iter().find_map(|decoded| {
            let placed = find_placement(self.order_id, &decoded.record.payload)?;
            Some(*OrderState::from_placed(placed, decoded.lsn, &decoded.record))
        })
    }

    /// Explains why `records`, which end at `target`, do not contain the placement.
    fn build_missing_placement_error(
        &self,
        directory: &DataDirectoryReader,
        target: LsnOrTime,
    ) -> anyhow::Error {
        let order_id = self.order_id;
        let placed_at = self.archived.as_ref().map(|state| state.order.details.placed_at);
        let is_before_placement = match (target, placed_at) {
            (LsnOrTime::Time(time), Some(placed_at)) => time < placed_at,
            _ => false,
        };
        let has_changes = self
            .records
            .iter()
            .any(|decoded| matches!(decoded.record.payload, RecordPayload::Order { .. }));
        let log_covers_placement = directory.has_full_history()
            || directory
                .get_first_position()
                .is_some_and(|first| placed_at.is_none_or(|placed_at| first.time < placed_at));
        if is_before_placement || (log_covers_placement && !has_changes) {
            return anyhow!("order {order_id} had not been placed by {target}");
        }
        let archive_hint = self.archived.as_ref().map(|state| {
            format!("; the archive has its state as of {}", get_state_position(state))
        });
        directory.build_missing_history_error(format_args!(
            "the record that placed order {order_id} cannot be read{}",
            archive_hint.unwrap_or_default()
        ))
    }
}

/// Returns the LSN of the last record applied to `state`, with the time of its latest entry.
fn get_state_position(state: &OrderState) -> LogPosition {
    let error_entries = state.order.command_errors.iter().map(|error| &error.entry);
    let latest_time = state.order.timeline.iter().chain(error_entries).map(|entry| entry.at).max();
    LogPosition { lsn: state.last_lsn, time: latest_time.unwrap_or(Timestamp(0)) }
}

/// Returns true if `payload` places or changes `order_id`, or is a failed command to that order.
pub fn involves_order(order_id: OrderId, payload: &RecordPayload) -> bool {
    payload.get_order_id() == Some(order_id) || find_placement(order_id, payload).is_some()
}

pub fn find_placement(order_id: OrderId, payload: &RecordPayload) -> Option<&PlacedOrder> {
    payload.get_placed_orders().iter().find(|placed| placed.details.order_id == order_id)
}

/// Returns the LSN of the order's previous change, if `payload` changes an existing order.
pub fn get_previous_order_lsn(payload: &RecordPayload) -> Option<Lsn> {
    match payload {
        RecordPayload::Order { event_context, .. } => Some(event_context.previous_order_lsn),
        _ => None,
    }
}

/// Returns true if `decoded` is newer than `state`, and no change between the two is missing.
pub fn is_next_record(state: &OrderState, decoded: &DecodedRecord) -> bool {
    decoded.lsn > state.last_lsn
        && get_previous_order_lsn(&decoded.record.payload)
            .is_none_or(|previous_lsn| previous_lsn == state.last_change_lsn)
}
