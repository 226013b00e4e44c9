//! The byte layout of a segment: a header, then batches, then zeros. Integers are little-endian.
//! `docs/internals/log.md` lists the offset of each field.

use std::ops::Range;

use crate::record::{Entry, Lsn};

/// The version of the segment format that this build reads and writes.
pub const FORMAT_VERSION: u32 = 1;
/// The maximum size of a record's payload.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

pub const SEGMENT_HEADER_BYTES: usize = 56;
pub const BATCH_HEADER_BYTES: usize = 40;
/// Batches start at multiples of this, so a search for the next header skips all other offsets.
pub const ALIGNMENT: usize = 8;
/// The size of the length prefix before each record.
pub const RECORD_PREFIX_BYTES: usize = 4;
/// The valid LSNs and segment indexes. The upper bound ensures that increments cannot overflow.
pub const VALID_NUMBER_RANGE: Range<u64> = 1..1 << 63;
const MAGIC: &[u8; 8] = b"DOCKETWL";

fn read_field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    bytes[offset..offset + N].try_into().expect("the slice is N bytes long")
}

/// The header at offset 0 of a segment file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentHeader {
    /// A random nonzero value that starts each batch and seeds its checksum, so that neither a
    /// record's payload nor another segment's bytes can be mistaken for a batch of this segment.
    pub salt: u32,
    pub log_id: u128,
    pub index: u64,
    /// The size of the file when it was created. A smaller file has been truncated.
    pub preallocated_bytes: u64,
}

/// The reason that a segment header cannot be decoded.
pub enum HeaderError {
    /// The magic number or the checksum is wrong.
    Corrupt,
    UnsupportedVersion(u32),
}

impl SegmentHeader {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [
            MAGIC.as_slice(),
            &FORMAT_VERSION.to_le_bytes(),
            &self.salt.to_le_bytes(),
            &self.log_id.to_le_bytes(),
            &self.index.to_le_bytes(),
            &self.preallocated_bytes.to_le_bytes(),
            &[0; 4],
        ]
        .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8; SEGMENT_HEADER_BYTES]) -> Result<SegmentHeader, HeaderError> {
        let checksum = u32::from_le_bytes(read_field(bytes, 52));
        if !bytes.starts_with(MAGIC) || checksum != crc32fast::hash(&bytes[..52]) {
            return Err(HeaderError::Corrupt);
        }
        match u32::from_le_bytes(read_field(bytes, 8)) {
            FORMAT_VERSION => Ok(SegmentHeader {
                salt: u32::from_le_bytes(read_field(bytes, 12)),
                log_id: u128::from_le_bytes(read_field(bytes, 16)),
                index: u64::from_le_bytes(read_field(bytes, 32)),
                preallocated_bytes: u64::from_le_bytes(read_field(bytes, 40)),
            }),
            version => Err(HeaderError::UnsupportedVersion(version)),
        }
    }
}

/// The type of a batch. The discriminant is the stored value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchKind {
    Records = 1,
    /// An empty batch whose presence proves that the preceding batch was synced.
    SyncMarker = 2,
    /// An empty batch that ends a segment. It is written only after the next segment exists.
    Seal = 3,
}

/// The decoded header of a batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchHeader {
    pub kind: BatchKind,
    /// The LSN of the first record. In an empty batch, the LSN of the next record to be appended.
    pub first_lsn: Lsn,
    pub term: u64,
    /// The segment was synced up to this offset before the batch was written.
    pub synced_offset: u64,
}

impl BatchHeader {
    /// Writes this header and the checksum into `frame`, then pads `frame` to [`ALIGNMENT`].
    /// `frame` must hold [`BATCH_HEADER_BYTES`] reserved bytes followed by the records.
    pub fn encode_into(&self, salt: u32, frame: &mut Vec<u8>) {
        let length = u32::try_from(frame.len()).expect("the writer limits the size of a batch");
        frame[0..4].copy_from_slice(&salt.to_le_bytes());
        frame[8..12].copy_from_slice(&length.to_le_bytes());
        frame[12..16].copy_from_slice(&(self.kind as u32).to_le_bytes());
        frame[16..24].copy_from_slice(&self.first_lsn.0.to_le_bytes());
        frame[24..32].copy_from_slice(&self.term.to_le_bytes());
        frame[32..40].copy_from_slice(&self.synced_offset.to_le_bytes());
        let checksum = compute_checksum(salt, frame);
        frame[4..8].copy_from_slice(&checksum.to_le_bytes());
        frame.resize(frame.len().next_multiple_of(ALIGNMENT), 0);
    }

    /// Returns the unverified length field of `header`, or `None` if `header` does not start with
    /// `salt` or the length is too small for a batch.
    pub fn peek_length(salt: u32, header: &[u8]) -> Option<usize> {
        let length = u32::from_le_bytes(read_field(header, 8)) as usize;
        let has_salt = read_field(header, 0) == salt.to_le_bytes();
        (has_salt && length >= BATCH_HEADER_BYTES).then_some(length)
    }

    /// Returns the unverified first LSN of `header`, which was read at `offset`. A real header is
    /// recognized by containing both `salt` and its own offset. Returns `None` for other bytes.
    pub fn peek_first_lsn(salt: u32, offset: u64, header: &[u8]) -> Option<Lsn> {
        let is_header = read_field(header, 0) == salt.to_le_bytes()
            && read_field(header, 32) == offset.to_le_bytes();
        is_header.then(|| Lsn(u64::from_le_bytes(read_field(header, 16))))
    }

    /// Decodes the header of `frame`. Returns `None` if a field or the checksum is invalid.
    pub fn verify_and_decode(salt: u32, frame: &[u8]) -> Option<BatchHeader> {
        let kind_code = u32::from_le_bytes(read_field(frame, 12));
        let kind = [BatchKind::Records, BatchKind::SyncMarker, BatchKind::Seal]
            .into_iter()
            .find(|kind| *kind as u32 == kind_code)?;
        let first_lsn = u64::from_le_bytes(read_field(frame, 16));
        let checksum = u32::from_le_bytes(read_field(frame, 4));
        if !VALID_NUMBER_RANGE.contains(&first_lsn) || checksum != compute_checksum(salt, frame) {
            return None;
        }
        Some(BatchHeader {
            kind,
            first_lsn: Lsn(first_lsn),
            term: u64::from_le_bytes(read_field(frame, 24)),
            synced_offset: u64::from_le_bytes(read_field(frame, 32)),
        })
    }
}

/// Returns the CRC-32, seeded with `salt`, of the part of `frame` after its checksum field.
fn compute_checksum(salt: u32, frame: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(&frame[8..]);
    hasher.finalize()
}

/// A batch whose checksum has been verified.
pub struct Batch<'a> {
    pub header: BatchHeader,
    /// The encoded header and records, without padding.
    pub frame: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Returns the size of the batch including padding, which is the distance to the next batch.
    pub fn padded_len(&self) -> u64 {
        self.frame.len().next_multiple_of(ALIGNMENT) as u64
    }

    /// Iterates over the records in LSN order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let BatchHeader { first_lsn, term, .. } = self.header;
        let mut remaining = &self.frame[BATCH_HEADER_BYTES..];
        (first_lsn.0..=u64::MAX).map_while(move |lsn| {
            let (prefix, after_prefix) = remaining.split_first_chunk::<RECORD_PREFIX_BYTES>()?;
            let length = u32::from_le_bytes(*prefix) as usize;
            let (bytes, after_record) = after_prefix.split_at_checked(length)?;
            remaining = after_record;
            Some(Entry { lsn: Lsn(lsn), term, bytes })
        })
    }
}
