//! Creates a data directory from a backup: an archive with the state at the requested position, and
//! a new log.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, bail, ensure};
use docket_wal::Lsn;
use foldhash::HashMap;
use indicatif::ProgressBar;

use super::{
    directory::{
        RESTORE_MARKER_FILE, copy_secrets, is_empty_directory, lock_directory,
        remove_partial_output,
    },
    log_copy::{MIN_SEGMENT_BYTES, create_log},
    sink_state::restore_sink_state,
};
use crate::{
    domain::{
        Caller, LocalDate, StoreId, Timestamp,
        alert::{AlertChange, AlertKind},
    },
    storage::{
        Record, RecordPayload, StateMachine, codec,
        files::{self, IfExists, write_atomically},
        manifest::Manifest,
        offline::{DataDirectoryReader, LogPosition, LsnOrTime, ScanItem},
        recovery::get_lineage_id,
    },
};

/// 2026-01-01T00:00:00Z, which is before any log was created.
const LSN_EPOCH: Timestamp = Timestamp(1_767_225_600_000);
/// A clock that is at most this many microseconds past [`LSN_EPOCH`] is assumed to be unset.
const MIN_CLOCK_MICROS: u64 = 1 << 40;
/// Each alert produces an event, and a record can have at most 1,000 events.
const MAX_ALERTS_PER_RECORD: usize = 500;

/// Restores the backup in `backup_dir` into `data_dir`, up to `until` or else to the backup's end,
/// and reports to `progress`. Returns the position of the last restored record.
pub fn restore_backup(
    backup_dir: &Path,
    data_dir: &Path,
    until: Option<LsnOrTime>,
    progress: &ProgressBar,
) -> anyhow::Result<LogPosition> {
    let backup_path = backup_dir.display();
    let manifest =
        Manifest::read(backup_dir)?.with_context(|| format!("{backup_path} is not a backup"))?;
    let range =
        manifest.range.with_context(|| format!("no backup to {backup_path} has finished"))?;
    let until = until.unwrap_or(LsnOrTime::Lsn(range.to.lsn));
    ensure!(
        until >= range.from && until <= range.to,
        "cannot restore to {until}: this backup can restore only {range}"
    );
    let mut backup = DataDirectoryReader::open(backup_dir, progress.clone())?;
    ensure!(
        backup.last_lsn >= range.to.lsn,
        "the backup's log is corrupt after record {}; expected it to end at record {}",
        backup.last_lsn,
        range.to.lsn
    );
    // Ignore any records that an interrupted backup run added.
    backup.last_lsn = range.to.lsn;

    let _lock = lock_directory(data_dir)?;
    let marker_path = data_dir.join(RESTORE_MARKER_FILE);
    if marker_path.exists() {
        remove_partial_output(data_dir, RESTORE_MARKER_FILE)?;
    } else if is_empty_directory(data_dir)? {
        write_atomically(&marker_path, b"", IfExists::Fail)?;
    } else {
        bail!(
            "{} is not empty. Specify a new directory, or move the existing one",
            data_dir.display()
        );
    }

    let restored_position = rebuild_data_directory(&mut backup, until, data_dir)?;
    fs::remove_file(marker_path)?;
    files::sync_directory(data_dir)?;
    Ok(restored_position)
}

/// Writes the state of `source` at `until`, and a new log, to the empty directory `data_dir`.
/// Returns the position of the last restored record.
pub fn rebuild_data_directory(
    source: &mut DataDirectoryReader,
    until: LsnOrTime,
    data_dir: &Path,
) -> anyhow::Result<LogPosition> {
    let now = Timestamp::from(jiff::Timestamp::now());
    let base_lsn = choose_base_lsn(source.last_lsn, now)?;
    let (mut archive, restored_position) = source.rebuild_archive(until, data_dir)?;
    let mut state_machine = StateMachine::load(&archive)?;
    let log_id =
        u128::from(get_lineage_id(source.log_id)) << 64 | u128::from(rand::random::<u64>());
    archive.set_log_id(log_id, base_lsn, now)?;
    drop(archive);
    copy_secrets(&source.directory, data_dir)?;
    let mut log = create_log(data_dir, log_id, base_lsn, MIN_SEGMENT_BYTES)?;

    let detail = format!(
        "restored to {restored_position}; refunds and sinks are held until restore.release"
    );
    let mut alerts =
        vec![AlertChange { alert: AlertKind::Restored.to_server_alert_id(), detail: Some(detail) }];
    alerts.extend(restore_sink_state(source, restored_position.lsn, data_dir, log.reader())?);
    alerts.extend(build_timeout_hold_alerts(&mut state_machine));

    // These changes are log records, so each takes effect once, however often the server starts.
    let mut append_record = |payload, alerts| {
        let record =
            Record { at: now, caller: Caller::system(), keyed_request: None, payload, alerts };
        log.append(|output| codec::encode_record(&record, output))
    };
    let mut alerts = alerts.into_iter().peekable();
    while alerts.peek().is_some() {
        let batch = alerts.by_ref().take(MAX_ALERTS_PER_RECORD).collect();
        append_record(RecordPayload::Alerts, batch)?;
    }
    let mut lost_numbers = find_lost_pickup_numbers(source, restored_position.lsn)?;
    for (store_id, state) in &state_machine.stores {
        let numbers_by_day = lost_numbers.remove(store_id).unwrap_or_default();
        for event in state.store.build_number_skips(&numbers_by_day, now) {
            let payload =
                RecordPayload::Store { store_id: store_id.clone(), event, previous_feed_lsn: None };
            append_record(payload, Vec::new())?;
        }
    }
    log.close()?;
    Ok(restored_position)
}

/// Returns the LSN after which a log restored at `now` starts. `source_last_lsn` is the last record
/// of the source.
///
/// No log grows by a million records per second. So the number of microseconds since [`LSN_EPOCH`]
/// exceeds every LSN that was assigned after the backup, or after an earlier restore from it.
fn choose_base_lsn(source_last_lsn: Lsn, now: Timestamp) -> anyhow::Result<Lsn> {
    let elapsed_micros = now.duration_since(LSN_EPOCH).as_micros() as u64;
    ensure!(
        elapsed_micros > MIN_CLOCK_MICROS,
        "the system clock reads {now}, which is in the past; set the clock before restoring"
    );
    if elapsed_micros > source_last_lsn.0 {
        Ok(Lsn(elapsed_micros))
    } else {
        // An earlier restore ran while the clock was ahead.
        Ok(Lsn(source_last_lsn.0 + elapsed_micros))
    }
}

/// Returns a `timeout_held` alert for each order in `state_machine` that has a deadline. Such an
/// order may have been paid for, prepared and picked up after the restored position.
fn build_timeout_hold_alerts(
    state_machine: &mut StateMachine,
) -> impl Iterator<Item = AlertChange> {
    state_machine.orders.iter_mut().filter_map(|(order_id, cached_order)| {
        let order = &cached_order.decode_in_place().order;
        order.deadline.is_some().then(|| {
            let detail = format!(
                "number {} at {} was {} at the restore point, and its status may have changed \
                 since",
                order.details.pickup_number, order.details.store_id, order.status
            );
            AlertKind::TimeoutHeld.build_change(&order_id.to_string(), Some(detail))
        })
    })
}

/// Returns the highest pickup number of each store and business day, among the readable records of
/// `source` after `restored_lsn`.
fn find_lost_pickup_numbers(
    source: &DataDirectoryReader,
    restored_lsn: Lsn,
) -> anyhow::Result<HashMap<StoreId, BTreeMap<LocalDate, u32>>> {
    let mut numbers_by_store = HashMap::<_, BTreeMap<_, _>>::default();
    for item in source.scan_records(restored_lsn, source.last_lsn)? {
        let ScanItem::Record(decoded) = item? else { continue };
        for placed_order in decoded.record.payload.get_placed_orders() {
            let details = &placed_order.details;
            let numbers_by_day = numbers_by_store.entry(details.store_id.clone()).or_default();
            numbers_by_day.insert(details.business_day, details.pickup_number);
        }
    }
    Ok(numbers_by_store)
}
