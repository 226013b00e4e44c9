//! The append handle of a log, which buffers records and owns the writer thread.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::{
    disk::{Disk, map_directory_error},
    error::{Error, RecordTooLarge},
    format::{MAX_RECORD_BYTES, RECORD_PREFIX_BYTES},
    log_reader::LogReader,
    metadata::LogMetadata,
    options::Options,
    preallocator::{SegmentPreallocator, SpaceStatus},
    record::Lsn,
    recovery::{RecoveredLog, recover_log},
    segment::Segment,
    writer::{Chunk, Writer},
};

/// [`Log::append`] flushes at this buffer size, so that disk I/O overlaps with the caller's work.
const FLUSH_THRESHOLD_BYTES: usize = 32 << 10;
const MIN_SEGMENT_BYTES: u64 = 512;

/// An open log. Appending never blocks, so the caller must limit its uncommitted records.
///
/// Dropping the log calls [`Log::close`].
pub struct Log {
    /// Length-prefixed records that have not been sent to the writer.
    buffer: Vec<u8>,
    last_appended_lsn: Lsn,
    /// `None` after [`Log::close`].
    writer: Option<WriterHandle>,
    reader: LogReader,
    space_status: Arc<SpaceStatus>,
    has_stopped: Arc<AtomicBool>,
}

struct WriterHandle {
    /// Dropping the sender stops the thread once it has written all queued chunks.
    chunk_sender: Sender<Chunk>,
    thread: JoinHandle<Result<(), Error>>,
}

impl Log {
    /// Creates an empty log with the id `log_id` on the empty `disk`. Its first record will have
    /// `first_lsn`. For a log that starts at LSN 1 with a random id, [`Log::open`] is sufficient.
    pub fn create(
        disk: &dyn Disk,
        log_id: u128,
        first_lsn: Lsn,
        options: Options,
    ) -> Result<(), Error> {
        let metadata = LogMetadata::new(log_id, first_lsn);
        Segment::preallocate(disk, log_id, metadata.first_index, options.segment_bytes)?;
        metadata.write_atomically(disk)
    }

    /// Locks `disk`, recovers or creates the log on it, and starts the writer thread.
    ///
    /// The writer thread calls `on_progress` with the duration of the write and sync each time
    /// [`Log::committed_lsn`] advances. When the thread exits, it calls `on_progress` with `None`,
    /// and [`Log::has_stopped`] is already true.
    pub fn open(
        disk: Arc<dyn Disk>,
        mut options: Options,
        on_progress: impl Fn(Option<Duration>) + Send + 'static,
    ) -> Result<Log, Error> {
        options.segment_bytes = options.segment_bytes.max(MIN_SEGMENT_BYTES);
        let Some(directory_lock) = disk.lock().map_err(map_directory_error(&*disk, "lock"))? else {
            return Err(Error::Locked { path: disk.path().into() });
        };
        let RecoveredLog { metadata, append_position, next_segment } =
            recover_log(&*disk, &options)?;

        let last_lsn = append_position.next_lsn.previous();
        let active_header = append_position.segment.header;
        let preallocator =
            SegmentPreallocator::start(disk.clone(), options, active_header, next_segment);
        let space_status = preallocator.space_status().clone();
        let reader = LogReader::new(disk, metadata, last_lsn, append_position.to_position());
        let has_stopped = Arc::new(AtomicBool::new(false));
        let (chunk_sender, chunk_receiver) = mpsc::channel();
        let run_writer = {
            let writer = Writer::new(append_position, preallocator);
            let reader = reader.clone();
            let has_stopped = has_stopped.clone();
            move || {
                let result = writer.run(&chunk_receiver, |lsn, end_position, duration| {
                    reader.advance_commit_watermark(lsn, end_position);
                    on_progress(Some(duration));
                });
                drop(directory_lock);
                has_stopped.store(true, Ordering::Release);
                on_progress(None);
                result
            }
        };
        let thread = thread::Builder::new()
            .name("log-writer".into())
            .spawn(run_writer)
            .expect("cannot spawn the log writer thread");
        Ok(Log {
            buffer: Vec::new(),
            last_appended_lsn: last_lsn,
            writer: Some(WriterHandle { chunk_sender, thread }),
            reader,
            space_status,
            has_stopped,
        })
    }

    /// Appends one record and returns its LSN. `encode` must append the payload to its argument.
    pub fn append(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> Result<Lsn, RecordTooLarge> {
        let record_start = self.buffer.len();
        self.buffer.extend([0; RECORD_PREFIX_BYTES]);
        encode(&mut self.buffer);
        let payload_bytes = self.buffer.len() - record_start - RECORD_PREFIX_BYTES;
        if payload_bytes > MAX_RECORD_BYTES {
            self.buffer.truncate(record_start);
            return Err(RecordTooLarge { bytes: payload_bytes });
        }
        self.buffer[record_start..][..RECORD_PREFIX_BYTES]
            .copy_from_slice(&(payload_bytes as u32).to_le_bytes());
        self.last_appended_lsn = self.last_appended_lsn.next();
        if self.buffer.len() >= FLUSH_THRESHOLD_BYTES {
            self.flush();
        }
        Ok(self.last_appended_lsn)
    }

    /// Sends the buffered records to the writer thread, without waiting for their sync. A record
    /// is not committed until it has been flushed.
    pub fn flush(&mut self) {
        if self.buffer.is_empty() {
            return;
        }
        // Copying is faster than encoding into a recycled buffer that the writer's core has cached.
        let records = self.buffer.clone();
        self.buffer.clear();
        self.buffer.shrink_to(2 * FLUSH_THRESHOLD_BYTES);
        if let Some(writer) = &self.writer {
            // The send fails only if the writer has stopped. These records are then never
            // committed, so they are never acknowledged.
            let _ = writer.chunk_sender.send(Chunk { records, last_lsn: self.last_appended_lsn });
        }
    }

    /// Returns the LSN of the last appended record, which may not be committed yet.
    pub fn last_appended_lsn(&self) -> Lsn {
        self.last_appended_lsn
    }

    /// Returns the commit watermark. This record and all earlier records survive any crash.
    pub fn committed_lsn(&self) -> Lsn {
        self.reader.committed_lsn()
    }

    /// Returns true if the writer thread has exited. [`Log::close`] then returns its error, if any.
    pub fn has_stopped(&self) -> bool {
        self.has_stopped.load(Ordering::Acquire)
    }

    /// Returns true if the caller should reject new work, to leave the remaining disk space for
    /// work in progress.
    pub fn is_low_on_space(&self) -> bool {
        self.space_status.is_low()
    }

    /// Returns the handle for reading committed records.
    pub fn reader(&self) -> &LogReader {
        &self.reader
    }

    /// Commits all appended records, writes a sync marker and unlocks the directory.
    pub fn close(&mut self) -> Result<(), Error> {
        self.flush();
        let Some(WriterHandle { chunk_sender, thread }) = self.writer.take() else { return Ok(()) };
        drop(chunk_sender);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "the log did not close cleanly");
        }
    }
}
