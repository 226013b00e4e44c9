//! Fuzzes the TCP listener's parsers. Line splitting must not depend on read boundaries, parsing
//! must not panic, and the fast-path envelope scanner must agree with the full parser.

#![no_main]

use std::sync::{Arc, LazyLock};

use arbitrary::Arbitrary;
use docket::{
    api::{
        COMMANDS, Command,
        tcp::{Line, LineSplitter, parse_call, scan_envelope},
    },
    domain::Caller,
};
use docket_fuzz::Mutation;
use futures_util::FutureExt;

const MAX_LINE_BYTES: usize = 1000;

/// The example request of each command.
static SAMPLES: LazyLock<Vec<Vec<u8>>> =
    LazyLock::new(|| COMMANDS.iter().map(format_example_request).collect());

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    /// Each simulated socket read returns at most this many bytes, plus 1.
    read_size: u8,
    mutation: Mutation<'a>,
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let bytes = input.mutation.apply(&SAMPLES);
    let lines = split_lines(&bytes, usize::from(input.read_size) + 1);
    assert_eq!(lines, split_lines(&bytes, usize::MAX));
    for line in lines.iter().flatten() {
        assert_parsers_agree(line);
    }
});

fn format_example_request(command: &Command) -> Vec<u8> {
    let method = command.name;
    let params = command.example.replace('\n', " ");
    let request = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
    (request + "\r\n").into()
}

/// Asserts that if the scanner finds a valid command in `line`, the full parser finds the same.
fn assert_parsers_agree(line: &[u8]) {
    let (id, result) = parse_call(line);
    let valid_call = result.ok().filter(|call| is_valid_command(&call.method, call.params));
    if let Some((scanned_id, scanned_call)) = scan_envelope(line)
        && is_valid_command(&scanned_call.method, scanned_call.params)
    {
        let call = valid_call.expect("the full parser rejected a call that the scanner accepted");
        assert!(id == scanned_id, "the parsers returned different request ids");
        assert_eq!(call.method, scanned_call.method);
        assert_eq!(call.params, scanned_call.params.trim());
    }
}

fn is_valid_command(method: &str, params: &str) -> bool {
    let admin = Arc::new(Caller::admin().into());
    Command::find_by_name(method).is_some_and(|command| command.parse(params, admin).is_ok())
}

/// Splits `bytes` into lines, in reads of at most `max_read_bytes`. A line that is too long is
/// returned as `None`.
fn split_lines(bytes: &[u8], max_read_bytes: usize) -> Vec<Option<Vec<u8>>> {
    let mut splitter = LineSplitter::default();
    let mut lines = Vec::new();
    let mut remaining = bytes;
    let mut is_open = true;
    while is_open {
        let mut chunk = &remaining[..max_read_bytes.min(remaining.len())];
        let chunk_length = chunk.len();
        is_open = splitter.read_from(&mut chunk).now_or_never().unwrap().unwrap();
        remaining = &remaining[chunk_length - chunk.len()..];
        while let Some(line) = splitter.next_line(MAX_LINE_BYTES) {
            lines.push(match line {
                Line::Complete(line) => Some(line.to_vec()),
                Line::TooLong => None,
            });
        }
    }
    lines
}
