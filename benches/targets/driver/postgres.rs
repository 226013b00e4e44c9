//! The PostgreSQL wire protocol. Each command is a pipelined call of a stored function through a
//! prepared statement, in its own transaction.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use memchr::memmem::find;

use super::{
    bytes::{WithBytes, append, generate_hex_digits},
    protocol::Protocol,
    workload::{Job, OrderWorkload, PLACE_STEP, STEPS, generate_idempotency_key, pick_customer},
};

const PROTOCOL_VERSION_3: &str = "\0\x03\0\0";
const LENGTH_FIELD_BYTES: usize = 4;

// Message types. The startup message has no type byte.
const STARTUP: &str = "";
const PARSE: &str = "P";
const BIND: &str = "B";
/// The last message of a response. The server sends it after the commit.
const READY_FOR_QUERY: u8 = b'Z';

const SYNC_MESSAGE: &str = "S\0\0\0\x04";
const EXECUTE_MESSAGE: &str = "E\0\0\0\x09\0\0\0\0\0";

/// The name and text of each prepared statement.
const STATEMENTS: [&str; 2] =
    ["p\0select place_order($1,$2,$3,$4,$5,$6,$7,$8)", "s\0select step_order($1,$2,$3,$4)"];
// The start of a Bind message: the unnamed portal, a statement name, no format codes, and the
// number of parameters.
const BIND_PLACE_ORDER: &str = "\0p\0\0\0\0\x08";
const BIND_STEP_ORDER: &str = "\0s\0\0\0\0\x04";

/// Sends the default order workload to the server on the loopback `port`.
pub struct PostgresProtocol {
    pub port: u16,
}

/// Appends a length field, then calls `write_body`. The field's value is the size of the body plus
/// `extra_length`.
fn write_length_prefixed(
    output: &mut Vec<u8>,
    extra_length: usize,
    write_body: impl FnOnce(&mut Vec<u8>),
) {
    output.extend([0; LENGTH_FIELD_BYTES]);
    let body_start = output.len();
    write_body(output);
    let length = (output.len() - body_start + extra_length) as u32;
    output[body_start - LENGTH_FIELD_BYTES..body_start].copy_from_slice(&length.to_be_bytes());
}

/// Appends a message of `message_type`. The length of a message includes its length field.
fn write_message(output: &mut Vec<u8>, message_type: &str, write_body: impl FnOnce(&mut Vec<u8>)) {
    append!(output, message_type);
    write_length_prefixed(output, LENGTH_FIELD_BYTES, write_body);
}

/// Appends each `$value` as a text parameter of a Bind message.
macro_rules! append_parameters {
    ($output:expr, $($value:expr),+) => {{
        $(write_length_prefixed($output, 0, |output| append!(output, $value));)+
    }};
}

impl PostgresProtocol {
    /// Reads and discards one response from the blocking `stream`.
    fn skip_response(&self, stream: &mut TcpStream) {
        let mut input = Vec::new();
        while self.find_response_length(&input).is_none() {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            input.extend(byte);
        }
    }
}

impl Protocol for PostgresProtocol {
    fn connect(&self) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let mut output = Vec::new();
        write_message(&mut output, STARTUP, |output| {
            append!(output, PROTOCOL_VERSION_3, "user\0bench\0database\0postgres\0\0");
        });
        for statement in STATEMENTS {
            write_message(&mut output, PARSE, |output| append!(output, statement, "\0\0\0"));
        }
        append!(output, SYNC_MESSAGE);
        stream.write_all(&output).unwrap();
        // The startup message and the Sync message each have a response.
        self.skip_response(&mut stream);
        self.skip_response(&mut stream);
        stream
    }

    fn step_count(&self) -> usize {
        STEPS.len()
    }

    fn write_request(&mut self, job: &Job, _: usize, output: &mut Vec<u8>) {
        let workload = OrderWorkload::DEFAULT;
        let is_place = job.step_index == PLACE_STEP;
        let request_hash = generate_hex_digits();
        write_message(output, BIND, |output| {
            append!(output, if is_place { BIND_PLACE_ORDER } else { BIND_STEP_ORDER });
            append_parameters!(output, generate_idempotency_key(), request_hash, job.number);
            if is_place {
                let total = workload.get_order_total();
                append_parameters!(output, workload.pick_store(), pick_customer(), total);
                let skus = [0, 1, 2].map(|line_index| workload.pick_item(line_index));
                write_length_prefixed(output, 0, |output| {
                    append!(output, "{", skus[0], ",", skus[1], ",", skus[2], "}");
                });
                append_parameters!(output, "{1,1,1}");
            } else {
                append_parameters!(output, STEPS[job.step_index].event);
            }
            // No result format codes.
            append!(output, "\0\0");
        });
        append!(output, EXECUTE_MESSAGE, SYNC_MESSAGE);
    }

    fn find_response_length(&self, input: &[u8]) -> Option<usize> {
        let mut end = 0;
        loop {
            let (&message_type, after_type) = input.get(end..)?.split_first()?;
            end += 1 + u32::from_be_bytes(*after_type.first_chunk()?) as usize;
            if message_type == READY_FOR_QUERY {
                return (end <= input.len()).then_some(end);
            }
        }
    }

    fn handle_response(&self, response: &[u8], _: &mut Job) -> bool {
        find(response, br#""ok":true"#).is_some()
    }
}
