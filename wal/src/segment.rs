//! Segment files: naming, listing, atomic creation, validation on open, and deletion.

use std::path::PathBuf;

use crate::{
    disk::{Disk, OpenMode, map_directory_error},
    error::Error,
    format::{HeaderError, SEGMENT_HEADER_BYTES, SegmentHeader},
    named_file::NamedFile,
};

/// The index of the first segment of a new log.
pub const FIRST_SEGMENT_INDEX: u64 = 1;
/// Preallocation syncs after this many bytes, so the writer's syncs never queue behind a large one.
const ZERO_FILL_CHUNK_BYTES: u64 = 1 << 20;

/// An open segment file and its decoded header.
pub struct Segment {
    pub header: SegmentHeader,
    pub file: NamedFile,
}

impl Segment {
    pub fn format_file_name(index: u64) -> String {
        format!("{index:012}.wal")
    }

    /// Returns the path of segment `index` on `disk`, for error messages.
    pub fn build_path(disk: &dyn Disk, index: u64) -> PathBuf {
        disk.path().join(Segment::format_file_name(index))
    }

    /// Returns the indexes of the segment files on `disk`, in ascending order.
    pub fn list_indexes(disk: &dyn Disk) -> Result<Vec<u64>, Error> {
        let parse_index = |file_name: String| {
            let index = file_name.strip_suffix(".wal")?.parse().ok()?;
            (file_name == Segment::format_file_name(index)).then_some(index)
        };
        let file_names = disk.list_files().map_err(map_directory_error(disk, "list"))?;
        let mut indexes: Vec<u64> = file_names.into_iter().filter_map(parse_index).collect();
        indexes.sort_unstable();
        Ok(indexes)
    }

    /// Atomically creates segment `index` of the log `log_id`, zero-filled to `size_bytes`.
    /// Overwriting zeros changes no file metadata, so a sync is about twice as fast as after an
    /// append.
    pub fn preallocate(
        disk: &dyn Disk,
        log_id: u128,
        index: u64,
        size_bytes: u64,
    ) -> Result<Segment, Error> {
        let salt = rand::random_range(1..=u32::MAX);
        let header = SegmentHeader { salt, log_id, index, preallocated_bytes: size_bytes };
        let file = NamedFile::write_atomically(disk, &Segment::format_file_name(index), |file| {
            let zeros = vec![0; ZERO_FILL_CHUNK_BYTES.min(size_bytes) as usize];
            for offset in (0..size_bytes).step_by(zeros.len()) {
                let length = ZERO_FILL_CHUNK_BYTES.min(size_bytes - offset) as usize;
                file.write(&zeros[..length], offset)?;
                file.sync()?;
            }
            file.write(&header.encode(), 0)
        })?;
        Ok(Segment { header, file })
    }

    /// Opens segment `index`. Fails if its header does not match `log_id` and `index`, or if the
    /// file is truncated.
    pub fn open(
        disk: &dyn Disk,
        log_id: u128,
        index: u64,
        mode: OpenMode,
    ) -> Result<Segment, Error> {
        let file = Segment::open_file(disk, index, mode)?;
        let header = read_segment_header(&file, 0)?;
        let file_size = file.read_size()?;
        if header.log_id != log_id {
            Err(Error::LogIdMismatch { path: file.path })
        } else if header.index != index {
            let reason = format!("the header has segment index {}, expected {index}", header.index);
            Err(file.build_corruption_error(0, reason))
        } else if file_size < header.preallocated_bytes {
            let reason = format!(
                "the file is truncated to {file_size} bytes, expected at least {}",
                header.preallocated_bytes
            );
            Err(file.build_corruption_error(file_size, reason))
        } else {
            Ok(Segment { header, file })
        }
    }

    /// Opens the file of segment `index` without validating it.
    pub fn open_file(disk: &dyn Disk, index: u64, mode: OpenMode) -> Result<NamedFile, Error> {
        NamedFile::open(disk, &Segment::format_file_name(index), mode)
    }

    /// Deletes segment `index`, without syncing the directory.
    pub fn delete(disk: &dyn Disk, index: u64) -> Result<(), Error> {
        disk.remove(&Segment::format_file_name(index))
            .map_err(map_directory_error(disk, "delete a segment in"))
    }
}

/// Reads and decodes the header at `offset` of `file`. Bytes past the end of the file read as zero.
pub fn read_segment_header(file: &NamedFile, offset: u64) -> Result<SegmentHeader, Error> {
    let file_size = file.read_size()?;
    let available_bytes = file_size.saturating_sub(offset).min(SEGMENT_HEADER_BYTES as u64);
    let mut bytes = [0; SEGMENT_HEADER_BYTES];
    file.read(&mut bytes[..available_bytes as usize], offset.min(file_size))?;
    SegmentHeader::decode(&bytes).map_err(|error| match error {
        HeaderError::Corrupt => {
            file.build_corruption_error(offset, "checksum mismatch in the header".into())
        }
        HeaderError::UnsupportedVersion(version) => {
            Error::UnsupportedVersion { path: file.path.clone(), version }
        }
    })
}
