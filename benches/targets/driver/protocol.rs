//! The interface between the load generator and a server's wire protocol.

use std::net::TcpStream;

use super::workload::Job;

/// Encodes the requests of a workload and checks their responses.
pub trait Protocol {
    /// Opens a connection and completes any handshake.
    fn connect(&self) -> TcpStream;

    /// Returns the number of commands in one job.
    fn step_count(&self) -> usize;

    /// Appends the request for the current step of `job` to `output`. `slot_index` identifies the
    /// request on its connection.
    fn write_request(&mut self, job: &Job, slot_index: usize, output: &mut Vec<u8>);

    /// Returns the length of the first response in `input`, or `None` if it is incomplete.
    fn find_response_length(&self, input: &[u8]) -> Option<usize>;

    /// Returns the slot index in `response`, or `None` if responses arrive in request order.
    fn parse_slot_index(&self, _response: &[u8]) -> Option<usize> {
        None
    }

    /// Returns true if `response` is the expected success. Stores in `job` what its next step
    /// needs, and may advance `job.step_index` to skip steps.
    fn handle_response(&self, response: &[u8], job: &mut Job) -> bool;
}
