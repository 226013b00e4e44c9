//! Creates a log, and copies a range of records to it in bounded memory. Each record keeps its LSN.

use std::{ops::RangeInclusive, path::Path, sync::Arc, time::Duration};

use docket_wal::{Corruption, Log, Lsn, Options, OsDisk, ScanStep};

use crate::{
    domain::Caller,
    storage::{Record, RecordPayload, codec, files, offline::DataDirectoryReader},
};

pub const MIN_SEGMENT_BYTES: u64 = 64 << 10;
const MAX_SEGMENT_BYTES: u64 = 64 << 20;
/// Used only to choose the segment size, so that a short log uses little disk space.
const ESTIMATED_RECORD_BYTES: u64 = 256;
/// The copy waits for a sync after this many bytes, which bounds the log's write buffer.
const MAX_UNSYNCED_BYTES: usize = 8 << 20;
const COMMIT_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Creates and opens an empty log in `data_dir`, with `log_id` and segments of `segment_bytes`. Its
/// first record will follow `after_lsn`.
pub fn create_log(
    data_dir: &Path,
    log_id: u128,
    after_lsn: Lsn,
    segment_bytes: u64,
) -> anyhow::Result<Log> {
    let disk = Arc::new(OsDisk::create(&files::get_log_directory(data_dir))?);
    let options = Options { segment_bytes, reserve_bytes: 0, min_last_lsn: after_lsn };
    Log::create(&*disk, log_id, after_lsn.next(), options)?;
    Ok(Log::open(disk, options, |_| ())?)
}

/// Copies the records of `source` after `after_lsn`, up to and including `through_lsn`, to a new
/// log in `directory`. A corrupt or missing record becomes a placeholder with no effect and no
/// event. Returns the number of placeholders.
pub fn copy_records(
    source: &DataDirectoryReader,
    after_lsn: Lsn,
    through_lsn: Lsn,
    directory: &Path,
) -> anyhow::Result<u64> {
    let record_count = through_lsn.0 - after_lsn.0;
    let segment_bytes =
        (record_count * ESTIMATED_RECORD_BYTES).clamp(MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES);
    let log = create_log(directory, source.log_id, after_lsn, segment_bytes)?;
    let mut writer = RecordWriter { log, unsynced_bytes: 0, placeholder_count: 0 };
    let mut scanner = source.open_scanner(after_lsn)?;
    source.progress.set_message("Writing the log");
    source.progress.inc_length(record_count);
    while writer.log.last_appended_lsn() < through_lsn {
        let step = scanner.scan_next(|entry| {
            if writer.log.last_appended_lsn() < entry.lsn && entry.lsn <= through_lsn {
                writer.append_placeholders(entry.lsn.previous());
                writer.append_record(entry.bytes);
                source.progress.inc(1);
            }
        })?;
        if matches!(step, ScanStep::End { .. }) || scanner.cursor() >= through_lsn {
            writer.append_placeholders(through_lsn);
        }
    }
    writer.log.close()?;
    Ok(writer.placeholder_count)
}

/// Returns the LSNs up to `through_lsn` that `corruption` makes unreadable, if there are any.
pub fn find_corrupt_range(
    corruption: &Corruption,
    through_lsn: Lsn,
) -> Option<RangeInclusive<Lsn>> {
    let last_lsn = corruption
        .resume_lsn
        .map_or(through_lsn, |resume_lsn| resume_lsn.previous().min(through_lsn));
    (corruption.last_intact_lsn < last_lsn).then(|| corruption.last_intact_lsn.next()..=last_lsn)
}

/// Appends to the new log, and limits the bytes that are waiting for a sync.
struct RecordWriter {
    log: Log,
    unsynced_bytes: usize,
    placeholder_count: u64,
}

impl RecordWriter {
    fn append_record(&mut self, bytes: &[u8]) {
        self.log
            .append(|output| output.extend_from_slice(bytes))
            .expect("a copied record is within MAX_RECORD_BYTES");
        self.unsynced_bytes += bytes.len();
        if self.unsynced_bytes >= MAX_UNSYNCED_BYTES {
            self.log.flush();
            while self.log.committed_lsn() < self.log.last_appended_lsn() && !self.log.has_stopped()
            {
                std::thread::sleep(COMMIT_POLL_INTERVAL);
            }
            self.unsynced_bytes = 0;
        }
    }

    /// Appends placeholders until the log's last record is `through_lsn`.
    fn append_placeholders(&mut self, through_lsn: Lsn) {
        while self.log.last_appended_lsn() < through_lsn {
            let placeholder = Record {
                at: jiff::Timestamp::now().into(),
                caller: Caller::system(),
                keyed_request: None,
                payload: RecordPayload::Alerts,
                alerts: Vec::new(),
            };
            let mut bytes = Vec::new();
            codec::encode_record(&placeholder, &mut bytes);
            self.append_record(&bytes);
            self.placeholder_count += 1;
        }
    }
}
