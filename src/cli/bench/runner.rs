//! Runs a workload on concurrent workers, and records the latency of each command.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use super::{
    args::Args,
    connection::{Connection, MAX_CONCURRENT_CONNECTS, Target},
    pacer::Pacer,
    report::{LatencyRecorder, Report},
    terminals::Terminals,
    workload::{Receipt, Workload},
};

/// The state that all workers share. A worker processes one order or cart at a time, and each
/// connection has `--depth` workers.
struct BenchmarkRun {
    workload: Workload,
    /// `None` in a closed-loop run.
    pacer: Option<Pacer>,
    /// The end of the warmup.
    measurement_start: Instant,
    /// `None` if `max_count` ends the run.
    measurement_end: Option<Instant>,
    /// The number of orders or carts that workers have started.
    started_count: Cell<u64>,
    /// The limit of `started_count`. `None` if `measurement_end` ends the run.
    max_count: Option<u64>,
    recorder: RefCell<LatencyRecorder>,
    terminals: Rc<Terminals>,
}

/// Creates the fixtures on `target`, then runs the workload that `args` describes.
pub async fn run_benchmark(args: &Args, target: &Target) -> anyhow::Result<Report> {
    let workload = Workload::new(args);
    workload.create_fixtures(&target.connect_tcp().await?).await?;
    let connections = open_connections(target, args.connections as usize).await?;
    let (terminals, _subscriber_tasks) =
        Terminals::subscribe(target, &workload.store_ids, args.terminals.into()).await?;

    let start_time = Instant::now();
    let is_time_limited = args.count.is_none();
    let warmup = if is_time_limited { args.warmup.to_duration() } else { Duration::ZERO };
    let measurement_start = start_time + warmup;
    let measurement_end = is_time_limited.then(|| measurement_start + args.duration.to_duration());
    let run = Rc::new(BenchmarkRun {
        recorder: RefCell::new(LatencyRecorder::new(&workload.methods)),
        workload,
        pacer: args.rate.map(|rate| Pacer::start(rate, start_time, measurement_end)),
        measurement_start,
        measurement_end,
        started_count: Cell::new(0),
        max_count: args.count,
        terminals,
    });
    let mut workers = JoinSet::new();
    for connection in (0..args.depth).flat_map(|_| &connections) {
        workers.spawn_local(run.clone().run_worker(connection.clone()));
    }
    while let Some(result) = workers.join_next().await {
        result??;
    }
    let elapsed = measurement_end.unwrap_or_else(Instant::now) - measurement_start;
    run.terminals.wait_for_pending_events().await?;
    let unsent_count = run.pacer.as_ref().map(Pacer::count_unsent);
    let push_latencies = run.terminals.latency_micros.borrow();
    Ok(run.recorder.borrow().build_report(args, elapsed, unsent_count, &push_latencies))
}

async fn open_connections(target: &Target, count: usize) -> anyhow::Result<Vec<Rc<Connection>>> {
    let mut connections = Vec::with_capacity(count);
    while connections.len() < count {
        let batch_size = MAX_CONCURRENT_CONNECTS.min(count - connections.len());
        let batch = try_join_all((0..batch_size).map(|_| Connection::open(target))).await?;
        connections.extend(batch.into_iter().map(Rc::new));
    }
    Ok(connections)
}

impl BenchmarkRun {
    /// Processes orders or carts on `connection` until the run ends.
    ///
    /// An order that is in progress at the end is completed without measurement, so that it does
    /// not time out later.
    async fn run_worker(self: Rc<Self>, connection: Rc<Connection>) -> anyhow::Result<()> {
        while let Some(item_index) = self.take_item_index() {
            let mut receipt: Option<Receipt> = None;
            for step_index in 0..self.workload.methods.len() {
                let send_time = self.wait_for_send_time().await;
                if send_time.is_none() && step_index == 0 {
                    return Ok(());
                }
                if let Some(receipt) = &receipt {
                    let measured_time = send_time.filter(|time| *time >= self.measurement_start);
                    let next_version = step_index + 1;
                    self.terminals.expect_event(receipt.order_id, next_version, measured_time);
                }
                receipt =
                    self.workload.run_step(&connection, item_index, step_index, receipt).await?;
                let now = Instant::now();
                if let Some(send_time) = send_time
                    && now >= self.measurement_start
                {
                    let is_before_end = self.measurement_end.is_none_or(|end| now <= end);
                    let latency = now - send_time;
                    self.recorder.borrow_mut().record_latency(step_index, latency, is_before_end);
                }
            }
        }
        Ok(())
    }

    /// Returns the index of the next order or cart, or `None` once `max_count` have been started.
    fn take_item_index(&self) -> Option<u64> {
        let index = self.started_count.get();
        if self.max_count == Some(index) {
            return None;
        }
        self.started_count.set(index + 1);
        Some(index)
    }

    /// Waits for the next command's scheduled send time, and returns that time. Returns `None` if
    /// the run has ended.
    async fn wait_for_send_time(&self) -> Option<Instant> {
        if let Some(pacer) = &self.pacer {
            return pacer.wait_for_send_time().await;
        }
        let now = Instant::now();
        self.measurement_end.is_none_or(|end| now < end).then_some(now)
    }
}
