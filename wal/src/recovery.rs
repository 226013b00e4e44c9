//! Crash recovery: verifies the last segments of a log and makes its end safe to append to.
//!
//! All checks run before the first modification, so a log that fails to open is left unchanged.

use std::ops::Range;

use crate::{
    disk::{Disk, OpenMode, map_directory_error},
    end_scan::{EndScan, find_last_segment_index},
    error::Error,
    format::BatchKind,
    metadata::LogMetadata,
    named_file::NamedFile,
    options::Options,
    record::Lsn,
    segment::{FIRST_SEGMENT_INDEX, Segment, read_segment_header},
    writer::AppendPosition,
};

const FIRST_TERM: u64 = 1;
const FIRST_LSN: Lsn = Lsn(1);
/// Recovery verifies at least this much of the end of the log. Older data is verified when read.
const MIN_VERIFIED_BYTES: u64 = 256 << 20;

/// The result of [`recover_log`].
pub struct RecoveredLog {
    pub metadata: LogMetadata,
    pub append_position: AppendPosition,
    /// The segment after the active one, if it is already preallocated.
    pub next_segment: Option<Segment>,
}

/// Recovers the log on `disk`, which the caller must have locked. Creates a log if `disk` has none
/// and `options.min_last_lsn` permits an empty log.
pub fn recover_log(disk: &dyn Disk, options: &Options) -> Result<RecoveredLog, Error> {
    let stored_metadata = LogMetadata::read(disk);
    let indexes = Segment::list_indexes(disk)?;
    let is_new_log = matches!(stored_metadata, Err(Error::Missing { .. }))
        && indexes.iter().all(|index| *index == FIRST_SEGMENT_INDEX);
    let metadata = if is_new_log && !indexes.is_empty() {
        // The process crashed after creating the first segment and before writing the metadata.
        let first_file = Segment::open_file(disk, FIRST_SEGMENT_INDEX, OpenMode::Read)?;
        LogMetadata::new(read_segment_header(&first_file, 0)?.log_id, FIRST_LSN)
    } else if is_new_log && options.min_last_lsn < FIRST_LSN {
        let log_id = rand::random();
        Segment::preallocate(disk, log_id, FIRST_SEGMENT_INDEX, options.segment_bytes)?;
        LogMetadata::new(log_id, FIRST_LSN)
    } else {
        stored_metadata?
    };
    let last_index = find_last_segment_index(disk, &metadata)?;
    let mut scan = EndScan::scan_to_end(disk, &metadata, last_index, MIN_VERIFIED_BYTES)?;
    let torn_range = scan.find_torn_tail(disk, last_index)?;
    let last_lsn = scan.next_lsn.previous();
    if last_lsn < options.min_last_lsn {
        let path = disk.path().into();
        return Err(Error::LsnBeyondEnd { path, last_lsn, requested_lsn: options.min_last_lsn });
    }

    // After `kill -9`, directory entries and the last batch may be only in the page cache.
    disk.sync().map_err(map_directory_error(disk, "sync"))?;
    // These segments were being deleted when the process crashed.
    let obsolete_indexes: Vec<u64> =
        indexes.into_iter().filter(|index| *index < metadata.first_index).collect();
    if is_new_log {
        metadata.write_atomically(disk)?;
    } else if !obsolete_indexes.is_empty() {
        metadata.overwrite(disk)?;
    }
    for index in obsolete_indexes {
        Segment::delete(disk, index)?;
    }
    let open_for_writing = |index| Segment::open(disk, metadata.log_id, index, OpenMode::Write);
    if let Some(batch) = &scan.last_batch {
        rewrite_range(&open_for_writing(batch.segment_index)?.file, &batch.unconfirmed_range)?;
    }
    let active_index = scan.reader.segment_index();
    let segment = open_for_writing(active_index)?;
    if let Some(torn_range) = torn_range {
        erase_torn_tail(disk, &segment, &torn_range)?;
    }
    let next_segment =
        (active_index < last_index).then(|| open_for_writing(active_index + 1)).transpose()?;
    let append_position = AppendPosition {
        segment,
        offset: scan.offset,
        next_lsn: scan.next_lsn,
        term: scan.last_batch.as_ref().map_or(FIRST_TERM, |batch| batch.term),
        has_sync_marker: scan.last_batch.is_none_or(|batch| batch.kind != BatchKind::Records),
    };
    Ok(RecoveredLog { metadata, append_position, next_segment })
}

/// Reads the part of `range` that is within `file`.
fn read_range(file: &NamedFile, range: &Range<u64>) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; (range.end.min(file.read_size()?) - range.start) as usize];
    file.read(&mut bytes, range.start)?;
    Ok(bytes)
}

/// Makes `range` of `file` durable by writing the same bytes again and syncing. A sync alone is not
/// sufficient: after a failed sync, Linux keeps the pages in the cache but marks them clean.
fn rewrite_range(file: &NamedFile, range: &Range<u64>) -> Result<(), Error> {
    file.write(&read_range(file, range)?, range.start)?;
    file.sync()
}

/// Saves `torn_range` of `segment` to a `.torn` file, then zeroes the range, so that its stale
/// bytes cannot become part of a batch after a second crash.
fn erase_torn_tail(
    disk: &dyn Disk,
    segment: &Segment,
    torn_range: &Range<u64>,
) -> Result<(), Error> {
    let offset = torn_range.start;
    let mut bytes = read_range(&segment.file, torn_range)?;
    // The name includes the checksum, so a copy of a partly erased tail, made after a crash in this
    // function, cannot overwrite the complete copy.
    let checksum = crc32fast::hash(&bytes);
    let copy_name = format!("{:012}-{offset}-{checksum:08x}.torn", segment.header.index);
    let copy = NamedFile::write_atomically(disk, &copy_name, |file| file.write(&bytes, 0))?;
    bytes.fill(0);
    segment.file.write(&bytes, offset)?;
    segment.file.sync()?;
    tracing::warn!(
        file = %segment.file.path.display(),
        offset,
        bytes = bytes.len(),
        copy = %copy.path.display(),
        "truncated a torn write at the end of the log"
    );
    Ok(())
}
