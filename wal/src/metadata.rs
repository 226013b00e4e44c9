//! The `identity` file, which stores a log's id and its first segment and LSN. Recovery needs it to
//! distinguish a lost oldest segment from a segment that retention deleted.
//!
//! The file has two slots in separate sectors, and updates alternate between them, so a torn write
//! leaves the previous value intact. A slot is encoded as a segment header whose size field holds
//! the first LSN.

use crate::{
    disk::{Disk, OpenMode},
    error::Error,
    format::{SegmentHeader, VALID_NUMBER_RANGE},
    named_file::NamedFile,
    record::Lsn,
    segment::{FIRST_SEGMENT_INDEX, Segment, read_segment_header},
    segment_reader::{BatchLocation, Position},
};

const FILE_NAME: &str = "identity";
const SLOT_OFFSETS: [u64; 2] = [0, 512];

/// The contents of the `identity` file.
#[derive(Clone, Copy)]
pub struct LogMetadata {
    pub log_id: u128,
    /// The index of the oldest retained segment.
    pub first_index: u64,
    /// The LSN of the first record in that segment.
    pub first_lsn: Lsn,
}

impl LogMetadata {
    /// Returns the metadata of a new log whose first record will have `first_lsn`.
    pub fn new(log_id: u128, first_lsn: Lsn) -> LogMetadata {
        LogMetadata { log_id, first_index: FIRST_SEGMENT_INDEX, first_lsn }
    }

    /// Returns the location of the oldest retained batch.
    pub fn get_first_batch_location(&self) -> BatchLocation {
        let position = Position::at_segment_start(self.first_index);
        BatchLocation { first_lsn: self.first_lsn, position }
    }

    /// Reads the valid slot with the higher segment index from `disk`.
    pub fn read(disk: &dyn Disk) -> Result<LogMetadata, Error> {
        let file = NamedFile::open(disk, FILE_NAME, OpenMode::Read)?;
        let slot = match SLOT_OFFSETS.map(|offset| read_segment_header(&file, offset)) {
            [Ok(first), Ok(second)] => std::cmp::max_by_key(first, second, |slot| slot.index),
            // After a torn update, the segment that the valid slot names still exists. If that
            // segment is deleted, the update had completed and the newer slot is corrupt.
            [Ok(valid_slot), Err(Error::Corrupt { .. })]
            | [Err(Error::Corrupt { .. }), Ok(valid_slot)]
                if Segment::list_indexes(disk)?.contains(&valid_slot.index) =>
            {
                valid_slot
            }
            [Err(error), _] | [_, Err(error)] => return Err(error),
        };
        let SegmentHeader { log_id, index: first_index, preallocated_bytes: first_lsn, .. } = slot;
        if !VALID_NUMBER_RANGE.contains(&first_index) || !VALID_NUMBER_RANGE.contains(&first_lsn) {
            let reason = format!(
                "invalid log metadata: first_index={first_index} or first_lsn={first_lsn} is out \
                 of range"
            );
            return Err(file.build_corruption_error(0, reason));
        }
        Ok(LogMetadata { log_id, first_index, first_lsn: Lsn(first_lsn) })
    }

    /// Creates the file on `disk`, with this value in both slots.
    pub fn write_atomically(&self, disk: &dyn Disk) -> Result<(), Error> {
        NamedFile::write_atomically(disk, FILE_NAME, |file| {
            SLOT_OFFSETS.into_iter().try_for_each(|offset| file.write(&self.encode(), offset))
        })?;
        Ok(())
    }

    /// Updates one slot in place and syncs it. This needs no free space, so a segment can be
    /// deleted when `disk` is full.
    pub fn overwrite(&self, disk: &dyn Disk) -> Result<(), Error> {
        let file = NamedFile::open(disk, FILE_NAME, OpenMode::Write)?;
        let slot_offset = SLOT_OFFSETS[self.first_index as usize % SLOT_OFFSETS.len()];
        file.write(&self.encode(), slot_offset)?;
        file.sync()
    }

    fn encode(&self) -> Vec<u8> {
        let slot = SegmentHeader {
            salt: 0,
            log_id: self.log_id,
            index: self.first_index,
            preallocated_bytes: self.first_lsn.0,
        };
        slot.encode()
    }
}
