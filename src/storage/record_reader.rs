//! Reads and decodes single records from the log, by LSN.

use anyhow::anyhow;
use docket_wal::{LogReader, Lsn, RecordLookup};

use super::{Record, format};
use crate::domain::Timestamp;

/// Random access to a log's records. Reads block on disk I/O, so they must not run on the engine
/// thread.
pub struct RecordReader(RecordLookup);

impl RecordReader {
    pub fn new(log: &LogReader) -> RecordReader {
        RecordReader(log.create_lookup())
    }

    pub fn read_record(&mut self, lsn: Lsn) -> anyhow::Result<Record> {
        RecordReader::decode_record(lsn, self.0.read_record(lsn)?)
    }

    /// Returns the time of the record at `lsn`, or `None` if the record cannot be read.
    pub fn read_record_time(&mut self, lsn: Lsn) -> Option<Timestamp> {
        self.read_record(lsn).ok().map(|record| record.at)
    }

    /// Decodes `bytes`. `lsn` identifies the record in the error message.
    pub fn decode_record(lsn: Lsn, bytes: &[u8]) -> anyhow::Result<Record> {
        format::decode_record(bytes).map_err(|reason| anyhow!("cannot read record {lsn}: {reason}"))
    }
}
