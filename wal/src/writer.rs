//! The writer thread, which implements group commit: it combines the queued chunks into one batch,
//! writes and syncs the batch, and repeats.
//!
//! The thread exits on the first I/O error. A failed sync is never retried, because the retry can
//! report success for dirty pages that the kernel has already discarded.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use crate::{
    error::Error,
    format::{ALIGNMENT, BATCH_HEADER_BYTES, BatchHeader, BatchKind},
    preallocator::SegmentPreallocator,
    record::Lsn,
    segment::Segment,
    segment_reader::{FIRST_BATCH_OFFSET, Position},
    sync_throttle::SyncThrottle,
};

/// No more chunks are added to a batch that has reached this size.
const TARGET_BATCH_BYTES: usize = 1 << 20;
/// A sync marker is written after this long without a new chunk.
const IDLE_TIMEOUT: Duration = Duration::from_millis(50);

/// The state of the writer thread.
pub struct Writer {
    position: AppendPosition,
    preallocator: SegmentPreallocator,
}

/// The length-prefixed records of one flush.
pub struct Chunk {
    pub records: Vec<u8>,
    pub last_lsn: Lsn,
}

/// Where the next batch is written. Everything before this position is synced.
pub struct AppendPosition {
    pub segment: Segment,
    pub offset: u64,
    pub next_lsn: Lsn,
    pub term: u64,
    /// False if the last batch contains records, so that no later batch proves its sync yet.
    pub has_sync_marker: bool,
}

impl AppendPosition {
    pub fn to_position(&self) -> Position {
        Position { segment_index: self.segment.header.index, offset: self.offset }
    }
}

impl Writer {
    /// Returns a writer that appends at `position` and takes new segments from `preallocator`.
    pub fn new(position: AppendPosition, preallocator: SegmentPreallocator) -> Writer {
        Writer { position, preallocator }
    }

    /// Writes batches until `chunks` is disconnected and empty. After each batch of records, calls
    /// `on_commit` with its last LSN, its end position and the duration of its write and sync.
    pub fn run(
        mut self,
        chunks: &Receiver<Chunk>,
        on_commit: impl Fn(Lsn, Position, Duration),
    ) -> Result<(), Error> {
        let mut frame = Vec::new();
        let mut throttle = SyncThrottle::new();
        loop {
            let mut chunk = match chunks.recv_timeout(IDLE_TIMEOUT) {
                Ok(chunk) => chunk,
                Err(RecvTimeoutError::Timeout) => {
                    self.write_sync_marker()?;
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return self.write_sync_marker(),
            };
            throttle.wait_for_next_batch();
            frame.clear();
            frame.resize(BATCH_HEADER_BYTES, 0);
            frame.extend_from_slice(&chunk.records);
            while frame.len() < TARGET_BATCH_BYTES
                && let Ok(next_chunk) = chunks.try_recv()
            {
                chunk = next_chunk;
                frame.extend_from_slice(&chunk.records);
            }
            self.rotate_segment_if_full(frame.len())?;
            let started_at = Instant::now();
            self.write_batch(BatchKind::Records, &mut frame)?;
            let next_lsn = chunk.last_lsn.next();
            throttle.observe_batch(next_lsn.0 - self.position.next_lsn.0);
            self.position.next_lsn = next_lsn;
            on_commit(chunk.last_lsn, self.position.to_position(), started_at.elapsed());
        }
    }

    /// Writes a sync marker if the last batch contains records. Without the marker, recovery would
    /// mistake corruption of that batch for a torn write.
    fn write_sync_marker(&mut self) -> Result<(), Error> {
        self.preallocator.poll_result()?;
        if !self.position.has_sync_marker {
            self.write_empty_batch(BatchKind::SyncMarker)?;
        }
        Ok(())
    }

    /// Seals the segment and switches to the next, unless a batch of `frame_bytes`, a sync marker
    /// and a seal all fit. If the segment is empty or no preallocated segment is available, the
    /// batch extends the current file instead.
    fn rotate_segment_if_full(&mut self, frame_bytes: usize) -> Result<(), Error> {
        self.preallocator.poll_result()?;
        let required_bytes = (frame_bytes + ALIGNMENT + 2 * BATCH_HEADER_BYTES) as u64;
        if self.position.offset > FIRST_BATCH_OFFSET
            && self.position.offset + required_bytes
                > self.position.segment.header.preallocated_bytes
            && let Some(next_segment) = self.preallocator.take_segment()?
        {
            self.write_empty_batch(BatchKind::Seal)?;
            self.position.segment = next_segment;
            self.position.offset = FIRST_BATCH_OFFSET;
        }
        Ok(())
    }

    fn write_empty_batch(&mut self, kind: BatchKind) -> Result<(), Error> {
        self.write_batch(kind, &mut vec![0; BATCH_HEADER_BYTES])
    }

    /// Fills in the header of `frame`, then writes and syncs `frame` at the append position.
    fn write_batch(&mut self, kind: BatchKind, frame: &mut Vec<u8>) -> Result<(), Error> {
        let position = &mut self.position;
        let header = BatchHeader {
            kind,
            first_lsn: position.next_lsn,
            term: position.term,
            synced_offset: position.offset,
        };
        header.encode_into(position.segment.header.salt, frame);
        position.segment.file.write(frame, position.offset)?;
        position.segment.file.sync()?;
        position.offset += frame.len() as u64;
        position.has_sync_marker = kind != BatchKind::Records;
        Ok(())
    }
}
