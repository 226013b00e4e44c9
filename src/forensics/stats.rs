//! `docket wal stats`: counts the contents of the log and the archive.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use docket_wal::Lsn;
use foldhash::HashMap;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use super::{
    description::get_command_name,
    format::{escape_control_chars, format_archive_counts, format_count},
    warnings::Warnings,
};
use crate::{
    domain::{StoreId, Timestamp},
    storage::{
        RecordPayload,
        archive::ArchiveCounts,
        offline::{DataDirectoryReader, DecodedRecord, LogPosition},
        recovery::format_log_id,
    },
};

const MAX_BUSIEST_STORES: usize = 5;
const MILLIS_PER_SECOND: i64 = 1000;

/// The output of the command. Field names are its JSON keys.
#[derive(Default, Serialize)]
pub struct Stats {
    log_id: String,
    segments: usize,
    records: u64,
    /// Each batch was written with one sync.
    batches: u64,
    /// Excludes the preallocated space at the end of each segment.
    bytes: u64,
    first: Option<LogPosition>,
    last: Option<LogPosition>,
    #[serde(rename = "refusals")]
    failed_commands: u64,
    commands: BTreeMap<String, CommandStats>,
    busiest_second: Option<SecondStats>,
    busiest_stores: Vec<StoreStats>,
    archive: Option<ArchiveStats>,
}

#[derive(Default, Serialize)]
struct CommandStats {
    records: u64,
    bytes: u64,
}

/// The number of records in the second that starts at `at`.
#[derive(Clone, Copy, Serialize)]
struct SecondStats {
    at: Timestamp,
    records: u64,
}

#[derive(Serialize)]
struct StoreStats {
    store_id: StoreId,
    records: u64,
}

#[derive(Serialize)]
struct ArchiveStats {
    checkpoint: Lsn,
    #[serde(flatten)]
    counts: ArchiveCounts,
}

/// Scans the whole log of `directory`, adding any corruption to `warnings`.
pub fn compute_stats(
    directory: &mut DataDirectoryReader,
    warnings: &mut Warnings,
) -> anyhow::Result<Stats> {
    let archive = warnings.read_archive(directory, |_, metadata| {
        Ok(ArchiveStats { checkpoint: metadata.checkpoint_lsn, counts: metadata.get_counts() })
    })?;
    let mut stats = Stats {
        log_id: format_log_id(directory.log_id),
        segments: directory.segment_count(),
        archive,
        ..Stats::default()
    };
    let mut scanner = directory.scan_records(Lsn(0), directory.last_lsn)?;
    let mut records_by_store = HashMap::<StoreId, u64>::default();
    let mut current_second = SecondStats { at: Timestamp(0), records: 0 };
    for item in &mut scanner {
        let Some(decoded) = warnings.collect_warning(item?) else { continue };
        stats.count_record(&decoded);
        for store_id in decoded.record.payload.list_related_stores() {
            *records_by_store.entry(store_id.clone()).or_default() += 1;
        }
        current_second.count_record(decoded.record.at);
        if stats.busiest_second.is_none_or(|busiest| current_second.records > busiest.records) {
            stats.busiest_second = Some(current_second);
        }
    }
    stats.batches = scanner.batch_count;
    stats.bytes = scanner.scanned_bytes;
    let stores =
        records_by_store.into_iter().map(|(store_id, records)| StoreStats { store_id, records });
    stats.busiest_stores = stores.collect();
    stats.busiest_stores.sort_by_key(|store| (Reverse(store.records), store.store_id.clone()));
    stats.busiest_stores.truncate(MAX_BUSIEST_STORES);
    Ok(stats)
}

impl Stats {
    fn count_record(&mut self, decoded: &DecodedRecord) {
        let payload = &decoded.record.payload;
        let command_stats = self.commands.entry(get_command_name(payload)).or_default();
        command_stats.records += 1;
        command_stats.bytes += decoded.size_bytes as u64;
        self.records += 1;
        self.failed_commands += u64::from(matches!(payload, RecordPayload::CommandFailed { .. }));
        self.first.get_or_insert(decoded.get_position());
        self.last = Some(decoded.get_position());
    }
}

impl SecondStats {
    /// Counts a record written at `time`, first resetting the count if that is in another second.
    fn count_record(&mut self, time: Timestamp) {
        let second_start = time.0.div_euclid(MILLIS_PER_SECOND) * MILLIS_PER_SECOND;
        // A record that waited for another actor may have an earlier time than its predecessor, so
        // a record in the previous second counts toward this one.
        if !(self.at.0 - MILLIS_PER_SECOND..=self.at.0).contains(&second_start) {
            *self = SecondStats { at: Timestamp(second_start), records: 0 };
        }
        self.records += 1;
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = HumanBytes(self.bytes);
        let segments = format_count(self.segments as u64, "segment");
        writeln!(formatter, "Log        {}, {size} in {segments}", self.log_id)?;
        let records = HumanCount(self.records);
        let syncs = format_count(self.batches, "sync");
        let failed_commands = format_count(self.failed_commands, "failed command");
        writeln!(formatter, "Records    {records} in {syncs}, with {failed_commands}")?;
        if let (Some(first), Some(last), Some(peak)) = (self.first, self.last, self.busiest_second)
        {
            let records = HumanCount(peak.records);
            writeln!(formatter, "From       {first}\nTo         {last}")?;
            writeln!(formatter, "Peak       {records} records in the second from {}", peak.at)?;
        }
        if let Some(ArchiveStats { checkpoint, counts }) = &self.archive {
            writeln!(
                formatter,
                "Archive    {}, as of record {checkpoint}; {} open",
                format_archive_counts(counts),
                format_count(counts.open_orders as u64, "order")
            )?;
        }
        for store in &self.busiest_stores {
            let store_id = escape_control_chars(&store.store_id);
            writeln!(formatter, "Busy store {store_id}: {} records", HumanCount(store.records))?;
        }
        write!(formatter, "\n{:<18}{:>14}{:>14}", "Command", "Records", "Bytes each")?;
        let mut commands = Vec::from_iter(&self.commands);
        commands.sort_by_key(|(_, command_stats)| Reverse(command_stats.records));
        for (command, command_stats) in commands {
            let records = HumanCount(command_stats.records).to_string();
            let mean_bytes = command_stats.bytes / command_stats.records;
            write!(formatter, "\n{command:<18}{records:>14}{mean_bytes:>14}")?;
        }
        Ok(())
    }
}
