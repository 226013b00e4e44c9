//! The event loop of the load generator, and its measurements.

use std::{
    io::ErrorKind,
    time::{Duration, Instant},
};

use hdrhistogram::Histogram;
use mio::{Events, Interest, Poll, Token};
use rustix::time::{ClockId, clock_gettime};

use super::{
    connection::{Connection, Slot},
    protocol::Protocol,
};
use crate::harness::TEST_TIMEOUT;

/// The sleep between sends of a fixed-rate load. An `epoll` timeout cannot be less than 1 ms.
const SEND_INTERVAL: Duration = Duration::from_micros(100);
const MAX_WARM_UP: Duration = Duration::from_secs(1);

/// The concurrency, length and rate of a run.
#[derive(Clone, Copy)]
pub struct Load {
    pub connection_count: usize,
    /// The maximum number of commands in flight on each connection.
    pub pipeline_depth: usize,
    pub length: RunLength,
    /// Commands per second, with latency measured from each command's scheduled time. `None` is a
    /// closed loop, in which each response triggers the next request.
    pub fixed_rate: Option<f64>,
}

/// When a run ends.
#[derive(Clone, Copy)]
pub enum RunLength {
    /// The measured duration. A warm-up of a quarter of it, at most one second, comes first.
    Duration(Duration),
    JobCount(u64),
}

/// The measurements of one run.
pub struct Report {
    /// The throughput after the warm-up.
    pub commands_per_second: f64,
    /// The number of started jobs, including the warm-up.
    pub job_count: u64,
    /// The number of acknowledged commands, including the warm-up.
    pub command_count: u64,
    /// The time from the first request to the last response.
    pub elapsed: Duration,
    /// The CPU time of the load generator for each command.
    pub driver_micros_per_command: f64,
    latency_nanos: Histogram<u64>,
}

impl Report {
    /// Returns the latency at `quantile`, which is between 0 and 1.
    pub fn get_latency_millis(&self, quantile: f64) -> f64 {
        self.latency_nanos.value_at_quantile(quantile) as f64 / 1e6
    }
}

impl Load {
    /// Returns a closed-loop load.
    pub fn new(connection_count: usize, pipeline_depth: usize, length: RunLength) -> Load {
        Load { connection_count, pipeline_depth, length, fixed_rate: None }
    }

    /// Returns the standard closed-loop load: 16 connections with 64 commands in flight on each.
    pub fn new_pipelined(length: RunLength) -> Load {
        Load::new(16, 64, length)
    }

    /// Returns this load at a fixed rate of `commands_per_second`.
    pub fn with_fixed_rate(self, commands_per_second: f64) -> Load {
        Load { fixed_rate: Some(commands_per_second), ..self }
    }

    /// Sends this load through `protocol`. Panics on the first response that is not a success.
    pub fn run(self, protocol: impl Protocol) -> Report {
        let mut poll = Poll::new().unwrap();
        let mut connections = Vec::from_iter((0..self.connection_count).map(|index| {
            let mut connection = Connection::new(protocol.connect(), self.pipeline_depth);
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut connection.stream, Token(index), interest).unwrap();
            connection
        }));
        let mut state = RunState::new(self, protocol);
        let mut events = Events::with_capacity(256);
        let mut connection_index = 0;
        let is_fixed_rate = self.fixed_rate.is_some();
        let poll_timeout = if is_fixed_rate { Duration::ZERO } else { TEST_TIMEOUT };
        if !is_fixed_rate {
            for connection in &mut connections {
                state.send_due_requests(connection);
            }
        }
        while state.request_count > state.response_count
            || (is_fixed_rate && !state.is_finished(Instant::now()))
        {
            if is_fixed_rate {
                std::thread::sleep(SEND_INTERVAL);
                connection_index = (connection_index + 1) % connections.len();
                state.send_due_requests(&mut connections[connection_index]);
            }
            if let Err(error) = poll.poll(&mut events, Some(poll_timeout)) {
                assert_eq!(error.kind(), ErrorKind::Interrupted);
            }
            for event in &events {
                let connection = &mut connections[event.token().0];
                if event.is_readable() {
                    state.receive_responses(connection);
                }
                state.send_due_requests(connection);
            }
            let idle_time = state.last_response_at.elapsed();
            assert!(idle_time < TEST_TIMEOUT, "no response from the server for {idle_time:?}");
        }
        state.into_report()
    }
}

struct RunState<P> {
    load: Load,
    protocol: P,
    started_at: Instant,
    measurement_start: Instant,
    /// `None` if the run ends after a number of jobs.
    measurement_end: Option<Instant>,
    last_response_at: Instant,
    initial_cpu_time: Duration,
    job_count: u64,
    request_count: u64,
    /// Steps that the protocol skipped. They count toward the offered rate of a fixed-rate load.
    skipped_step_count: u64,
    response_count: u64,
    /// Responses between `measurement_start` and `measurement_end`.
    measured_response_count: u64,
    latency_nanos: Histogram<u64>,
}

fn get_thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

impl<P: Protocol> RunState<P> {
    fn new(load: Load, protocol: P) -> RunState<P> {
        let started_at = Instant::now();
        let duration = match load.length {
            RunLength::Duration(duration) => Some(duration),
            RunLength::JobCount(_) => None,
        };
        let warm_up = duration.map_or(Duration::ZERO, |duration| MAX_WARM_UP.min(duration / 4));
        let measurement_start = started_at + warm_up;
        RunState {
            load,
            protocol,
            started_at,
            measurement_start,
            measurement_end: duration.map(|duration| measurement_start + duration),
            last_response_at: started_at,
            initial_cpu_time: get_thread_cpu_time(),
            job_count: 0,
            request_count: 0,
            skipped_step_count: 0,
            response_count: 0,
            measured_response_count: 0,
            latency_nanos: Histogram::new(3).unwrap(),
        }
    }

    /// Returns the scheduled time of the next request, which is `now` in a closed loop. A
    /// fixed-rate load that falls behind keeps its schedule, to avoid coordinated omission.
    fn get_next_scheduled_time(&self, now: Instant) -> Instant {
        let Some(rate) = self.load.fixed_rate else { return now };
        let offered_count = (self.request_count + self.skipped_step_count) as f64;
        self.started_at + Duration::from_secs_f64(offered_count / rate)
    }

    fn is_finished(&self, now: Instant) -> bool {
        self.measurement_end.is_some_and(|end| self.get_next_scheduled_time(now) >= end)
    }

    /// Sends requests on `connection` while it has a free slot and the next request is due.
    fn send_due_requests(&mut self, connection: &mut Connection) {
        let now = Instant::now();
        while self.get_next_scheduled_time(now) <= now
            && !self.is_finished(now)
            && let Some(slot_index) = connection.free_slots.pop_front()
        {
            let Slot { job, scheduled_at } = &mut connection.slots[slot_index];
            if job.step_index == 0 {
                if matches!(self.load.length, RunLength::JobCount(limit) if self.job_count == limit)
                {
                    continue;
                }
                job.number = self.job_count;
                self.job_count += 1;
            }
            *scheduled_at = self.get_next_scheduled_time(now);
            self.request_count += 1;
            self.protocol.write_request(job, slot_index, &mut connection.output);
            connection.in_flight_slots.push_back(slot_index);
        }
        connection.flush_output();
    }

    /// Reads and handles all responses that are available on `connection`.
    fn receive_responses(&mut self, connection: &mut Connection) {
        loop {
            let may_have_more = connection.read_input();
            let now = Instant::now();
            let is_warmed_up = now >= self.measurement_start;
            let is_measuring = is_warmed_up && self.measurement_end.is_none_or(|end| now < end);
            let mut offset = 0;
            while let Some(length) = self
                .protocol
                .find_response_length(&connection.input[offset..connection.input_length])
            {
                let response = &connection.input[offset..offset + length];
                let oldest_slot_index = connection
                    .in_flight_slots
                    .pop_front()
                    .expect("received a response with no request in flight");
                let slot_index =
                    self.protocol.parse_slot_index(response).unwrap_or(oldest_slot_index);
                let Slot { job, scheduled_at } = &mut connection.slots[slot_index];
                let step_index = job.step_index;
                let is_success = self.protocol.handle_response(response, job);
                assert!(is_success, "unexpected response: {}", String::from_utf8_lossy(response));
                self.skipped_step_count += (job.step_index - step_index) as u64;
                job.step_index = (job.step_index + 1) % self.protocol.step_count();
                if is_warmed_up {
                    self.latency_nanos.record((now - *scheduled_at).as_nanos() as u64).unwrap();
                }
                connection.free_slots.push_back(slot_index);
                self.response_count += 1;
                self.measured_response_count += u64::from(is_measuring);
                self.last_response_at = now;
                offset += length;
            }
            connection.consume_input(offset);
            if !may_have_more {
                return;
            }
        }
    }

    fn into_report(self) -> Report {
        let measurement_end = self.measurement_end.unwrap_or(self.last_response_at);
        let measured_seconds = (measurement_end - self.measurement_start).as_secs_f64();
        let cpu_time = get_thread_cpu_time() - self.initial_cpu_time;
        Report {
            commands_per_second: self.measured_response_count as f64 / measured_seconds,
            job_count: self.job_count,
            command_count: self.response_count,
            elapsed: self.last_response_at - self.started_at,
            driver_micros_per_command: cpu_time.as_secs_f64() * 1e6 / self.response_count as f64,
            latency_nanos: self.latency_nanos,
        }
    }
}
