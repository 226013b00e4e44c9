//! The background thread that preallocates the next segment and monitors free disk space.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::{
    disk::Disk,
    error::{Error, ResourceExhaustion},
    format::SegmentHeader,
    options::Options,
    segment::Segment,
};

/// The interval between checks of free space, and between retries of a failed preallocation.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// While the writer waits for a segment, it checks for resource exhaustion at this interval.
const EXHAUSTION_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The writer's handle to the preallocation thread. Dropping it stops and joins the thread.
pub struct SegmentPreallocator {
    next_segment: Option<Segment>,
    result_receiver: Receiver<Result<Segment, Error>>,
    /// `None` only during `drop`.
    worker: Option<WorkerHandle>,
    space_status: Arc<SpaceStatus>,
}

struct WorkerHandle {
    /// Sends the index of the segment to preallocate. Dropping the sender stops the thread.
    request_sender: Sender<u64>,
    thread: JoinHandle<()>,
}

/// The resource flags that the preallocation thread maintains.
#[derive(Default)]
pub struct SpaceStatus {
    is_below_reserve: AtomicBool,
    /// The last preallocation failed for lack of disk space or file descriptors.
    is_resource_exhausted: AtomicBool,
    /// The last preallocation failed for lack of disk space. A lack of file descriptors does not
    /// count as low space, because the writer can still extend the active segment.
    is_disk_full: AtomicBool,
}

impl SpaceStatus {
    /// Returns true if free space is below the reserve or too small for the next segment.
    pub fn is_low(&self) -> bool {
        self.is_below_reserve.load(Relaxed) || self.is_disk_full.load(Relaxed)
    }
}

impl SegmentPreallocator {
    /// Starts the thread. Unless `next_segment` already exists, the thread first preallocates the
    /// segment that follows `active_header`.
    pub fn start(
        disk: Arc<dyn Disk>,
        options: Options,
        active_header: SegmentHeader,
        next_segment: Option<Segment>,
    ) -> SegmentPreallocator {
        let (request_sender, request_receiver) = mpsc::channel();
        let (result_sender, result_receiver) = mpsc::channel();
        let pending_index = next_segment.is_none().then_some(active_header.index + 1);
        let space_status = Arc::new(SpaceStatus::default());
        let log_id = active_header.log_id;
        let worker = Worker { disk, options, log_id, space_status: space_status.clone() };
        worker.check_reserve();
        let thread = thread::Builder::new()
            .name("log-prealloc".into())
            .spawn(move || worker.run(pending_index, &request_receiver, &result_sender))
            .expect("cannot spawn the segment preallocation thread");
        let worker = Some(WorkerHandle { request_sender, thread });
        SegmentPreallocator { next_segment, result_receiver, worker, space_status }
    }

    pub fn space_status(&self) -> &Arc<SpaceStatus> {
        &self.space_status
    }

    /// Collects a finished preallocation without blocking. Returns its error if it failed.
    pub fn poll_result(&mut self) -> Result<(), Error> {
        if let Ok(result) = self.result_receiver.try_recv() {
            self.next_segment = Some(result?);
        }
        Ok(())
    }

    /// Returns the next segment, waiting for it if necessary, and requests its successor. Returns
    /// `None` while disk space or file descriptors are exhausted.
    pub fn take_segment(&mut self) -> Result<Option<Segment>, Error> {
        while self.next_segment.is_none() && !self.space_status.is_resource_exhausted.load(Relaxed)
        {
            match self.result_receiver.recv_timeout(EXHAUSTION_POLL_INTERVAL) {
                Ok(result) => self.next_segment = Some(result?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        if let Some(segment) = &self.next_segment
            && let Some(worker) = &self.worker
        {
            let _ = worker.request_sender.send(segment.header.index + 1);
        }
        Ok(self.next_segment.take())
    }
}

impl Drop for SegmentPreallocator {
    fn drop(&mut self) {
        if let Some(WorkerHandle { request_sender, thread }) = self.worker.take() {
            drop(request_sender);
            let _ = thread.join();
        }
    }
}

/// The state of the preallocation thread.
struct Worker {
    disk: Arc<dyn Disk>,
    options: Options,
    log_id: u128,
    space_status: Arc<SpaceStatus>,
}

impl Worker {
    /// Preallocates `pending_index` and then each index from `requests`, until that disconnects.
    fn run(
        &self,
        mut pending_index: Option<u64>,
        requests: &Receiver<u64>,
        results: &Sender<Result<Segment, Error>>,
    ) {
        loop {
            if let Some(result) = pending_index.and_then(|index| self.try_preallocate(index)) {
                pending_index = None;
                let _ = results.send(result);
            }
            self.check_reserve();
            match requests.recv_timeout(CHECK_INTERVAL) {
                Ok(index) => pending_index = Some(index),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// Preallocates segment `index`. Returns `None` if a resource is exhausted, to retry later.
    fn try_preallocate(&self, index: u64) -> Option<Result<Segment, Error>> {
        let segment_bytes = self.options.segment_bytes;
        // Without this check, every retry would briefly fill the disk and fail other writers.
        if self.is_free_space_below(segment_bytes) {
            self.set_exhaustion(index, Some(ResourceExhaustion::DiskSpace));
            return None;
        }
        let result = Segment::preallocate(&*self.disk, self.log_id, index, segment_bytes);
        let exhaustion = result.as_ref().err().and_then(Error::to_resource_exhaustion);
        self.set_exhaustion(index, exhaustion);
        exhaustion.is_none().then_some(result)
    }

    /// Publishes the outcome of an attempt at segment `index`. Logs the first failure of a series.
    fn set_exhaustion(&self, index: u64, exhaustion: Option<ResourceExhaustion>) {
        let status = &self.space_status;
        status.is_disk_full.store(exhaustion == Some(ResourceExhaustion::DiskSpace), Relaxed);
        let was_exhausted = status.is_resource_exhausted.swap(exhaustion.is_some(), Relaxed);
        if !was_exhausted && let Some(exhaustion) = exhaustion {
            let reason = match exhaustion {
                ResourceExhaustion::DiskSpace => "not enough disk space",
                ResourceExhaustion::FileDescriptors => "too many open files",
            };
            tracing::warn!(
                "cannot preallocate log segment {index}: {reason}; retrying every {CHECK_INTERVAL:?}"
            );
        }
    }

    /// Updates `is_below_reserve`, and logs each change.
    fn check_reserve(&self) {
        let reserve_bytes = self.options.reserve_bytes;
        let is_below = self.is_free_space_below(reserve_bytes);
        let was_below = self.space_status.is_below_reserve.swap(is_below, Relaxed);
        if is_below && !was_below {
            tracing::warn!(reserve_bytes, "free disk space is below the log's reserve");
        } else if was_below && !is_below {
            tracing::info!(reserve_bytes, "free disk space is above the log's reserve again");
        }
    }

    fn is_free_space_below(&self, threshold_bytes: u64) -> bool {
        self.disk.free_bytes().is_ok_and(|free_bytes| free_bytes < threshold_bytes)
    }
}
