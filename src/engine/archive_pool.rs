//! The threads that read and write the archive, so that the engine thread never waits for the disk.
//!
//! A job that finds the archive corrupt never completes. It stops the server instead, because a
//! response without part of the history could be wrong.

use std::{
    cell::RefCell,
    rc::Rc,
    thread::{self, JoinHandle},
};

use foldhash::HashSet;
use tokio::sync::{SetOnce, oneshot};

use crate::{
    domain::OrderId,
    storage::{
        OrderState, RetentionCutoff,
        archive::{Archive, ArchiveError, ArchiveFile, ArchiveWriter, BloomFilters},
    },
};

pub const THREADS_PER_READ_POOL: usize = 2;
/// Responses get priority when cores are scarce. If the writer falls too far behind, new orders wait.
const WRITER_NICENESS: i32 = 10;

pub struct ArchivePool {
    pub bloom_filters: BloomFilters,
    pub file: ArchiveFile,
    writer: WorkerPool<ArchiveWriter>,
    /// Point reads have their own threads, so that no actor waits behind a long scan.
    point_readers: WorkerPool<Archive>,
    scanners: WorkerPool<Archive>,
    /// The orders that [`ArchivePool::delete_orders`] is deleting.
    deleting_orders: RefCell<HashSet<OrderId>>,
    failure: Rc<SetOnce<ArchiveError>>,
}

/// The pool's connections. They are opened at startup, so that a later shortage of file descriptors
/// cannot fail a read.
pub struct ArchiveConnections {
    writer: ArchiveWriter,
    readers: Vec<Archive>,
    file: ArchiveFile,
}

impl ArchiveConnections {
    /// Opens the read connections to `file`, which `writer` has open.
    pub fn open(
        writer: ArchiveWriter,
        file: ArchiveFile,
    ) -> Result<ArchiveConnections, ArchiveError> {
        let mut readers = Vec::new();
        for _ in 0..2 * THREADS_PER_READ_POOL {
            let reader = file.open_reader(writer.get_bloom_filters().clone())?;
            // SQLite opens its journal at the first read.
            reader.read_metadata()?;
            readers.push(reader);
        }
        Ok(ArchiveConnections { writer, readers, file })
    }
}

impl ArchivePool {
    pub fn start(connections: ArchiveConnections) -> ArchivePool {
        let ArchiveConnections { writer, mut readers, file } = connections;
        let pool = ArchivePool {
            bloom_filters: writer.get_bloom_filters().clone(),
            file,
            writer: WorkerPool::start("archive-writer", vec![writer]),
            scanners: WorkerPool::start(
                "archive-scanner",
                readers.split_off(THREADS_PER_READ_POOL),
            ),
            point_readers: WorkerPool::start("archive-reader", readers),
            deleting_orders: RefCell::default(),
            failure: Rc::default(),
        };
        // On Linux, `nice` affects only the calling thread.
        drop(pool.writer.submit_job(|_| rustix::process::nice(WRITER_NICENESS)));
        pool
    }

    /// Runs a short `read` in one transaction.
    pub fn run_point_read<T: Send + 'static, F>(
        &self,
        read: F,
    ) -> impl Future<Output = T> + use<T, F>
    where
        F: FnOnce(&Archive) -> Result<T, ArchiveError> + Send + 'static,
    {
        let job = self.point_readers.submit_job(|archive| archive.in_read_transaction(read));
        self.await_or_shut_down(job)
    }

    /// Runs a long `read` in one transaction.
    pub async fn run_scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Archive) -> Result<T, ArchiveError> + Send + 'static,
    ) -> T {
        let job = self.scanners.submit_job(|archive| archive.in_read_transaction(read));
        self.await_or_shut_down(job).await
    }

    /// Runs `write` on the writer thread. The error is a transient one, such as a full disk.
    pub async fn run_write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut ArchiveWriter) -> Result<T, ArchiveError> + Send + 'static,
    ) -> Result<T, String> {
        let job = self.writer.submit_job(|writer| match write(writer) {
            Err(ArchiveError::Unavailable(message)) => Ok(Err(message)),
            result => result.map(Ok),
        });
        self.await_or_shut_down(job).await
    }

    /// Reads the order with `order_id`. An order that is being deleted is reported as missing:
    /// otherwise it could get another record, and replay would not find it.
    pub fn read_order(
        &self,
        order_id: OrderId,
    ) -> impl Future<Output = Option<Box<OrderState>>> + use<> {
        let is_deleting = self.deleting_orders.borrow().contains(&order_id);
        self.run_point_read(move |archive| {
            Ok(archive.find_order(order_id)?.filter(|_| !is_deleting))
        })
    }

    /// Deletes the orders with `order_ids`, which ended before `cutoff` and are not in memory.
    pub async fn delete_orders(
        &self,
        order_ids: Vec<OrderId>,
        cutoff: RetentionCutoff,
    ) -> Result<(), String> {
        self.deleting_orders.replace(order_ids.iter().copied().collect());
        let result = self.run_write(move |writer| writer.delete_orders(&order_ids, cutoff)).await;
        self.deleting_orders.take();
        result.map(drop)
    }

    /// Returns the result of `job`. It never completes if the job failed or the pool is closed.
    fn await_or_shut_down<T>(
        &self,
        job: oneshot::Receiver<Result<T, ArchiveError>>,
    ) -> impl Future<Output = T> + use<T> {
        let failure = self.failure.clone();
        async move {
            match job.await {
                Ok(Ok(value)) => return value,
                Ok(Err(error)) => drop(failure.set(error)),
                Err(_) => {}
            }
            std::future::pending().await
        }
    }

    /// Completes when a job has failed, and the server must stop.
    pub async fn wait_for_failure(&self) {
        self.failure.wait().await;
    }

    pub fn get_failure(&self) -> Option<&ArchiveError> {
        self.failure.get()
    }

    /// Waits for the submitted jobs, and closes the connections.
    pub fn close(&self) {
        self.point_readers.close();
        self.scanners.close();
        self.writer.close();
    }
}

type Job<C> = Box<dyn FnOnce(&mut C) + Send>;

/// Threads that take jobs from one queue. Each thread owns a connection of type `C`.
struct WorkerPool<C> {
    job_sender: RefCell<Option<flume::Sender<Job<C>>>>,
    threads: RefCell<Vec<JoinHandle<()>>>,
}

impl<C: Send + 'static> WorkerPool<C> {
    fn start(thread_name: &str, connections: Vec<C>) -> WorkerPool<C> {
        let (job_sender, job_receiver) = flume::unbounded::<Job<C>>();
        let threads = connections.into_iter().map(|mut connection| {
            let jobs = job_receiver.clone();
            thread::Builder::new()
                .name(thread_name.into())
                .spawn(move || jobs.into_iter().for_each(|job| job(&mut connection)))
                .unwrap_or_else(|error| panic!("cannot start thread {thread_name}: {error}"))
        });
        WorkerPool { threads: RefCell::new(threads.collect()), job_sender: Some(job_sender).into() }
    }

    fn submit_job<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut C) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (result_sender, result_receiver) = oneshot::channel();
        if let Some(job_sender) = &*self.job_sender.borrow() {
            let _ =
                job_sender.send(Box::new(|connection| drop(result_sender.send(job(connection)))));
        }
        result_receiver
    }

    fn close(&self) {
        self.job_sender.take();
        for thread in self.threads.take() {
            let _ = thread.join();
        }
    }
}
