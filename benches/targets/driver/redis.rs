//! The Redis protocol (RESP): order commands as calls of two Lua scripts, and a plain `SET`.

use std::net::TcpStream;

use memchr::{memchr, memmem::Finder};

use super::{
    bytes::{WithBytes, append, generate_hex_digits, parse_leading_number},
    protocol::Protocol,
    workload::{Job, OrderWorkload, PLACE_STEP, STEPS, generate_idempotency_key, pick_customer},
};

/// The commands to send to Redis.
pub enum RedisWorkload {
    /// The default order workload, with the SHA-1 digests of `place.lua` and `step.lua`.
    Orders { place_sha: String, step_sha: String },
    /// One `SET` of a new key per job.
    Set,
}

/// Sends a [`RedisWorkload`] to a server on loopback.
pub struct RedisProtocol {
    port: u16,
    workload: RedisWorkload,
    success_finder: Finder<'static>,
}

impl RedisProtocol {
    pub fn new(port: u16, workload: RedisWorkload) -> RedisProtocol {
        RedisProtocol { port, workload, success_finder: Finder::new(r#""ok":true"#) }
    }
}

fn write_bulk_string(output: &mut Vec<u8>, prefix: &str, value: &[u8]) {
    append!(output, "$", (prefix.len() + value.len()) as u64, "\r\n", prefix, value, "\r\n");
}

/// Appends one bulk string for each `value` or `prefix => value`.
macro_rules! append_bulk_strings {
    ($output:expr, $($first:expr $(=> $second:expr)?),+) => {{
        $(append_bulk_strings!(@one $output, $first $(=> $second)?);)+
    }};
    (@one $output:expr, $prefix:expr => $value:expr) => {
        $value.with_bytes(|bytes| write_bulk_string($output, $prefix, bytes))
    };
    (@one $output:expr, $value:expr) => { append_bulk_strings!(@one $output, "" => $value) };
}

/// Appends the four keys that both scripts take: idempotency, order, outbox and deadlines.
fn write_common_keys(job: &Job, output: &mut Vec<u8>) {
    append_bulk_strings!(output, "i:" => generate_idempotency_key(), "o:" => job.number);
    append_bulk_strings!(output, "outbox", "deadlines");
}

/// Appends the three arguments that both scripts take: request hash, time and order id.
fn write_common_arguments(job: &Job, output: &mut Vec<u8>) {
    let now_millis = jiff::Timestamp::now().as_millisecond() as u64;
    append_bulk_strings!(output, generate_hex_digits(), now_millis, job.number);
}

impl Protocol for RedisProtocol {
    fn connect(&self) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.port)).unwrap()
    }

    fn step_count(&self) -> usize {
        match self.workload {
            RedisWorkload::Orders { .. } => STEPS.len(),
            RedisWorkload::Set => 1,
        }
    }

    fn write_request(&mut self, job: &Job, _: usize, output: &mut Vec<u8>) {
        match &self.workload {
            RedisWorkload::Orders { place_sha, .. } if job.step_index == PLACE_STEP => {
                let orders = OrderWorkload::DEFAULT;
                let store_id = orders.pick_store();
                append!(output, "*20\r\n");
                append_bulk_strings!(output, "EVALSHA", place_sha, "5");
                write_common_keys(job, output);
                append_bulk_strings!(output, "s:" => store_id);
                write_common_arguments(job, output);
                append_bulk_strings!(output, store_id, pick_customer(), orders.get_order_total());
                for line_index in 0..orders.line_count {
                    append_bulk_strings!(output, orders.pick_item(line_index), "1");
                }
            }
            RedisWorkload::Orders { step_sha, .. } => {
                append!(output, "*11\r\n");
                append_bulk_strings!(output, "EVALSHA", step_sha, "4");
                write_common_keys(job, output);
                write_common_arguments(job, output);
                append_bulk_strings!(output, STEPS[job.step_index].event);
            }
            RedisWorkload::Set => {
                let value = r#"{"ok":true,"order":123456,"status":"ACCEPTED","version":3}"#;
                append!(output, "*3\r\n");
                append_bulk_strings!(output, "SET", "i:" => generate_idempotency_key(), value);
            }
        }
    }

    fn find_response_length(&self, input: &[u8]) -> Option<usize> {
        let mut length = memchr(b'\n', input)? + 1;
        let is_non_null_bulk_string = input[0] == b'$' && input[1] != b'-';
        if is_non_null_bulk_string {
            length += parse_leading_number(&input[1..]) + "\r\n".len();
        }
        (length <= input.len()).then_some(length)
    }

    fn handle_response(&self, response: &[u8], _: &mut Job) -> bool {
        response == b"+OK\r\n" || self.success_finder.find(response).is_some()
    }
}
