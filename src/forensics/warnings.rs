//! Describes corruption, and collects it as warnings so that a command can continue past it.

use docket_wal::Corruption;

use crate::storage::{
    archive::{Archive, ArchiveError, ArchiveMetadata},
    offline::{DataDirectoryReader, DecodedRecord, RecordScanner, ScanItem},
};

/// The corruption that a command skipped. If there is any, the command's output may be incomplete.
#[derive(Default)]
pub struct Warnings(pub Vec<String>);

impl Warnings {
    fn add_warning(&mut self, warning: String) {
        if !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    /// Returns the record in `item`, or adds a warning if `item` is corruption.
    pub(super) fn collect_warning(&mut self, item: ScanItem) -> Option<DecodedRecord> {
        match item {
            ScanItem::Record(decoded) => Some(decoded),
            ScanItem::Corruption(corruption) => {
                self.add_warning(describe_corruption(&corruption));
                None
            }
        }
    }

    /// Returns the records of `scanner` that satisfy `predicate`, and adds a warning for each
    /// corruption.
    pub(super) fn collect_records(
        &mut self,
        scanner: RecordScanner,
        predicate: impl Fn(&DecodedRecord) -> bool,
    ) -> anyhow::Result<Vec<DecodedRecord>> {
        let mut records = Vec::new();
        for item in scanner {
            records.extend(self.collect_warning(item?).filter(&predicate));
        }
        Ok(records)
    }

    /// Calls `read` on the archive of `directory`. Returns `None` if the archive is missing or
    /// unusable. A missing archive adds no warning, because the log alone may be sufficient.
    pub(super) fn read_archive<T>(
        &mut self,
        directory: &mut DataDirectoryReader,
        read: impl FnOnce(&Archive, ArchiveMetadata) -> Result<T, ArchiveError>,
    ) -> anyhow::Result<Option<T>> {
        match directory.open_archive()?.and_then(|(archive, metadata)| read(&archive, metadata)) {
            Ok(value) => return Ok(Some(value)),
            Err(ArchiveError::Missing) => {}
            Err(error) => self.add_warning(describe_archive_error(directory, &error)),
        }
        Ok(None)
    }
}

pub fn describe_archive_error(directory: &DataDirectoryReader, error: &ArchiveError) -> String {
    format!("cannot use {}: {error}", directory.archive_file.path().display())
}

/// Describes the cause of `corruption` and the range of records that it makes unreadable.
pub fn describe_corruption(corruption: &Corruption) -> String {
    let last_intact_lsn = corruption.last_intact_lsn;
    let first_lost_lsn = last_intact_lsn.next();
    let loss = match corruption.resume_lsn.map(|lsn| lsn.previous()) {
        Some(last_lost_lsn) if last_lost_lsn == last_intact_lsn => "No record is lost".into(),
        Some(last_lost_lsn) if last_lost_lsn == first_lost_lsn => {
            format!("Record {first_lost_lsn} is lost")
        }
        Some(last_lost_lsn) => format!("Records {first_lost_lsn} to {last_lost_lsn} are lost"),
        None => format!("Every record after record {last_intact_lsn} is lost"),
    };
    format!("{}. {loss}", corruption.error.format_summary())
}
