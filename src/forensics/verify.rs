//! `docket wal verify`: checks every checksum, and that the files are consistent with each other.

use std::fmt;

use docket_wal::{Corruption, Lsn};
use indicatif::HumanBytes;
use serde::Serialize;

use super::{
    format::{escape_control_chars, format_archive_counts, format_count},
    warnings::{describe_archive_error, describe_corruption},
};
use crate::{
    outbox::sinks::{Backlog, cursor},
    storage::{
        archive::{ArchiveCounts, ArchiveError, ArchiveMetadata},
        manifest::Manifest,
        offline::{DataDirectoryReader, ScanItem},
    },
};

/// The result of a verification, with the details that `repair` needs.
pub struct Verification {
    pub corruptions: Vec<Corruption>,
    pub archive: Result<ArchiveMetadata, ArchiveError>,
    pub sinks: Vec<SinkProgress>,
    /// The findings about cursors, backlogs and the manifest, which `repair` cannot fix.
    pub other_findings: Vec<String>,
    pub report: VerificationReport,
}

pub struct SinkProgress {
    pub name: String,
    /// The LSN up to which the sink needs no record.
    pub done_lsn: Lsn,
}

/// The output of the command. Field names are its JSON keys.
#[derive(Serialize)]
pub struct VerificationReport {
    pub findings: Vec<String>,
    records: u64,
    last: Lsn,
    bytes: u64,
    /// The size of a torn write that was never acknowledged, which is not corruption.
    unfinished_bytes: u64,
    archive: Option<ArchiveCounts>,
}

/// Verifies every file in `directory`. Corruption is a finding, not an error.
pub fn verify_directory(directory: &mut DataDirectoryReader) -> anyhow::Result<Verification> {
    let mut other_findings = Vec::new();
    let mut sinks = Vec::new();
    let mut max_cursor_lsn = Lsn::default();
    for path in cursor::list_cursor_paths(&directory.directory)? {
        match cursor::read_progress(&path, directory.log_id) {
            Ok(progress) => {
                max_cursor_lsn = max_cursor_lsn.max(progress.read_lsn);
                let name = cursor::get_sink_name(&path);
                sinks.push(SinkProgress { name, done_lsn: progress.done_lsn });
            }
            Err(error) => other_findings.push(format!(
                "cannot use {}: {error:#}. Delete it to reset the sink",
                path.display()
            )),
        }
    }
    if let Err(error) = Backlog::open_all(&directory.directory)
        .and_then(|backlogs| backlogs.iter().try_for_each(Backlog::verify_checksums))
    {
        other_findings.push(format!("{error:#}"));
    }
    match Manifest::read(&directory.directory) {
        Ok(None) => {}
        // A backup's cursors are copied after its log, so they may be past the end of that log.
        Ok(Some(Manifest { range: Some(_), .. })) => max_cursor_lsn = Lsn::default(),
        Ok(Some(_)) => other_findings.push("no backup to this directory has finished".into()),
        Err(error) => other_findings.push(format!("{error:#}")),
    }
    directory.require_lsn(max_cursor_lsn)?;
    let archive = directory.open_archive()?.map(|(_, metadata)| metadata);

    let checkpoint_lsn =
        archive.as_ref().map(|metadata| metadata.checkpoint_lsn).unwrap_or_default();
    let mut corruptions = Vec::new();
    let mut scanner = directory
        .scan_records(Lsn(0), directory.last_lsn)?
        .without_decoding_through(checkpoint_lsn);
    directory.progress.set_message("Checking the log and the archive");
    let archive = std::thread::scope(|scope| {
        let archive_thread = scope.spawn(|| {
            let metadata = archive?;
            directory.archive_file.check_integrity(&directory.progress).map(|()| metadata)
        });
        for item in &mut scanner {
            if let ScanItem::Corruption(corruption) = item? {
                corruptions.push(corruption);
            }
        }
        anyhow::Ok(archive_thread.join().expect("a panic aborts the process"))
    })?;

    let mut findings = Vec::from_iter(corruptions.iter().map(describe_corruption));
    if let Err(error) = &archive {
        findings.push(describe_archive_error(directory, error));
    }
    findings.extend_from_slice(&other_findings);
    let report = VerificationReport {
        findings,
        records: scanner.record_count,
        last: directory.last_lsn,
        bytes: scanner.scanned_bytes,
        unfinished_bytes: scanner.torn_tail_bytes,
        archive: archive.as_ref().ok().map(ArchiveMetadata::get_counts),
    };
    Ok(Verification { corruptions, archive, sinks, other_findings, report })
}

impl fmt::Display for VerificationReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(formatter, "{}.", escape_control_chars(finding))?;
        }
        let records = format_count(self.records, "intact record");
        let size = HumanBytes(self.bytes);
        write!(formatter, "Read {records} of the log: {size}, up to record {}.", self.last)?;
        if self.unfinished_bytes > 0 && self.findings.is_empty() {
            write!(
                formatter,
                "\nThe log ends with {} bytes of a write that was not acknowledged. Startup would \
                 truncate them.",
                self.unfinished_bytes
            )?;
        }
        if let Some(counts) = &self.archive {
            let counts = format_archive_counts(counts);
            write!(formatter, "\nThe archive and its indexes are intact: {counts}.")?;
        }
        Ok(())
    }
}
