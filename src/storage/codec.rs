//! The encoding of records and snapshots: a version byte, then bincode with variable-length
//! integers. Only the current version is written. `format` converts earlier versions when they are
//! read.

use bincode::{
    config::{self, Config},
    enc::write::Writer,
    error::EncodeError,
};
use docket_wal::MAX_RECORD_BYTES;
use serde::{Serialize, de::DeserializeOwned};

use super::Record;

/// The first byte of each record that this build writes.
pub const RECORD_VERSION: u8 = 2;
/// The first byte of each snapshot that this build writes.
pub const SNAPSHOT_VERSION: u8 = 2;

/// bincode's limit counts decoded bytes, and an integer stored in one byte decodes to up to eight.
const MAX_DECODED_BYTES: usize = 8 * MAX_RECORD_BYTES;
const INITIAL_SNAPSHOT_CAPACITY: usize = 1024;

/// Appends the encoding of `record` to `output`.
pub fn encode_record(record: &Record, output: &mut Vec<u8>) {
    encode_with_version(RECORD_VERSION, record, output);
}

/// Encodes `value` as a snapshot.
pub fn encode_snapshot(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(INITIAL_SNAPSHOT_CAPACITY);
    encode_with_version(SNAPSHOT_VERSION, value, &mut bytes);
    bytes
}

/// Decodes `bytes`, a snapshot that this process encoded and kept in memory. Trailing bytes are
/// ignored, so `T` may consist of only the snapshot's first fields.
pub(super) fn decode_trusted_snapshot<T: DeserializeOwned>(bytes: &[u8]) -> T {
    let result = bincode::serde::borrow_decode_from_slice(&bytes[1..], config::standard());
    let (value, _) = result.expect("cannot decode a snapshot that this process encoded");
    value
}

fn encode_with_version(version: u8, value: &impl Serialize, output: &mut Vec<u8>) {
    output.push(version);
    bincode::serde::encode_into_writer(value, VecWriter(output), config::standard())
        .expect("encoding a stored type into a Vec cannot fail");
}

/// A bincode writer that can be inlined, so that the compiler specializes the frequent one-byte
/// writes.
struct VecWriter<'a>(&'a mut Vec<u8>);

impl Writer for VecWriter<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Decodes `body` under an allocation limit, because a corrupt length could request any amount of
/// memory. A snapshot may be larger than any record. It is then decoded without a limit, and only
/// its checksum protects its lengths.
pub(super) fn decode_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    if body.len() < MAX_RECORD_BYTES {
        decode_with_config(body, config::standard().with_limit::<MAX_DECODED_BYTES>())
    } else {
        decode_with_config(body, config::standard())
    }
}

fn decode_with_config<T: DeserializeOwned>(body: &[u8], config: impl Config) -> Result<T, String> {
    match bincode::serde::borrow_decode_from_slice(body, config) {
        Ok((value, read_bytes)) if read_bytes == body.len() => Ok(value),
        Ok((_, read_bytes)) => Err(format!("{} trailing bytes", body.len() - read_bytes)),
        Err(error) => Err(format!("invalid encoding: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn string_length_of_terabytes_is_rejected() {
        let length_prefix = encode_snapshot(&(1_u64 << 42));
        assert!(decode_body::<String>(&length_prefix[1..]).is_err());
    }

    #[test]
    fn snapshot_larger_than_the_decode_limit_is_decoded() {
        let large_text = "x".repeat(MAX_DECODED_BYTES + 1);
        assert!(decode_body(&encode_snapshot(&large_text)[1..]) == Ok(large_text));
    }
}
