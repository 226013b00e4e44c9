//! A non-blocking socket with its buffers, and one slot for each command that can be in flight.

use std::{
    collections::VecDeque,
    io::{ErrorKind, Read, Write},
    time::Instant,
};

use mio::net::TcpStream;

use super::workload::Job;

const INITIAL_INPUT_BYTES_PER_SLOT: usize = 1024;

/// A client connection of the load generator.
pub struct Connection {
    pub stream: TcpStream,
    pub slots: Vec<Slot>,
    /// The indexes of the slots that have no request in flight.
    pub free_slots: VecDeque<usize>,
    /// One slot index for each request in flight, in the order of sending.
    pub in_flight_slots: VecDeque<usize>,
    pub input: Vec<u8>,
    /// The number of received bytes at the start of `input`.
    pub input_length: usize,
    pub output: Vec<u8>,
}

/// Runs jobs sequentially, with at most one request in flight.
#[derive(Clone)]
pub struct Slot {
    pub job: Job,
    /// The scheduled time of the current request, from which its latency is measured.
    pub scheduled_at: Instant,
}

impl Connection {
    /// Makes `stream` non-blocking, and allocates `slot_count` slots.
    pub fn new(stream: std::net::TcpStream, slot_count: usize) -> Connection {
        stream.set_nodelay(true).unwrap();
        stream.set_nonblocking(true).unwrap();
        Connection {
            stream: TcpStream::from_std(stream),
            slots: vec![Slot { job: Job::default(), scheduled_at: Instant::now() }; slot_count],
            free_slots: (0..slot_count).collect(),
            in_flight_slots: VecDeque::with_capacity(slot_count),
            input: vec![0; INITIAL_INPUT_BYTES_PER_SLOT * slot_count],
            input_length: 0,
            output: Vec::new(),
        }
    }

    /// Reads from the socket once. Returns true if the read filled `input`, so more may be available.
    pub fn read_input(&mut self) -> bool {
        if self.input_length == self.input.len() {
            self.input.resize(2 * self.input_length, 0);
        }
        match self.stream.read(&mut self.input[self.input_length..]) {
            Ok(0) => panic!("the server closed a connection"),
            Ok(byte_count) => self.input_length += byte_count,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::WouldBlock, "socket I/O failed: {error}")
            }
        }
        self.input_length == self.input.len()
    }

    /// Removes the first `byte_count` bytes from `input`.
    pub fn consume_input(&mut self, byte_count: usize) {
        self.input.copy_within(byte_count..self.input_length, 0);
        self.input_length -= byte_count;
    }

    /// Writes `output` until the socket would block. The remainder stays buffered.
    pub fn flush_output(&mut self) {
        while !self.output.is_empty() {
            match self.stream.write(&self.output) {
                Ok(byte_count) => {
                    self.output.drain(..byte_count);
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::WouldBlock, "socket I/O failed: {error}");
                    return;
                }
            }
        }
    }
}
