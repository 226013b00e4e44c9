//! The findings and totals of an audit.

use std::fmt;

use docket_wal::Lsn;
use indicatif::HumanCount;
use serde::Serialize;

use crate::{
    domain::validation::display_by_wire_name,
    forensics::format::{escape_control_chars, format_count},
};

const MAX_LISTED_FINDINGS: usize = 1000;

/// The output of `docket wal audit`.
#[derive(Default, Serialize)]
pub struct AuditReport {
    pub finding_count: u64,
    /// The first `MAX_LISTED_FINDINGS` findings.
    findings: Vec<Finding>,
    #[serde(rename = "records")]
    pub(super) record_count: u64,
    #[serde(rename = "orders")]
    pub(super) order_count: u64,
    pub(super) compared: ComparedCounts,
}

/// Counts the items that were replayed from their first record and compared with the archive.
#[derive(Default, Serialize)]
pub(super) struct ComparedCounts {
    pub orders: u64,
    pub carts: u64,
    pub stock_counts: u64,
    /// Whether stores, menus, tokens and alerts were compared, which needs the log from record 1.
    pub tables: bool,
}

#[derive(Serialize)]
struct Finding {
    check: Check,
    subject: String,
    #[serde(rename = "problem")]
    message: String,
}

/// The invariant that a finding violates. The manual lists these names.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Check {
    Storage,
    Path,
    Payment,
    Refund,
    Total,
    PickupNumber,
    Stock,
    Checkpoint,
}

display_by_wire_name!(Check);

/// A way in which an order or a cart in the archive disagrees with the log.
pub(super) enum ArchiveMismatch {
    /// The archived state is not the state after replaying through this record.
    DifferentState(Lsn),
    /// The archived state does not include this record, which the checkpoint covers.
    MissingRecord(Lsn),
    /// The archived state has this last LSN, but that record does not change the subject.
    UnrelatedLsn(Lsn),
    NotArchived,
    NotPlaced,
}

impl fmt::Display for ArchiveMismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DifferentState(lsn) => write!(
                formatter,
                "the archived state differs from the replayed state at record {lsn}"
            ),
            Self::MissingRecord(lsn) => {
                write!(formatter, "the archive lacks the effect of record {lsn}")
            }
            Self::UnrelatedLsn(lsn) => write!(
                formatter,
                "the archived state is as of record {lsn}, which does not belong to this id"
            ),
            Self::NotArchived => write!(formatter, "the archive has no state for this id"),
            Self::NotPlaced => write!(formatter, "the order is archived, but no record placed it"),
        }
    }
}

impl AuditReport {
    /// Records that `subject` violates `check`.
    pub(super) fn add_finding(
        &mut self,
        check: Check,
        subject: impl fmt::Display,
        message: impl fmt::Display,
    ) {
        self.finding_count += 1;
        if self.findings.len() < MAX_LISTED_FINDINGS {
            let subject = subject.to_string();
            self.findings.push(Finding { check, subject, message: message.to_string() });
        }
    }

    /// Records a `checkpoint` finding about `subject`.
    pub(super) fn add_mismatch(&mut self, subject: impl fmt::Display, mismatch: ArchiveMismatch) {
        self.add_finding(Check::Checkpoint, subject, mismatch);
    }
}

impl fmt::Display for AuditReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            let subject = escape_control_chars(&finding.subject);
            let message = escape_control_chars(&finding.message);
            writeln!(formatter, "{}  {subject}  {message}", finding.check)?;
        }
        let unlisted_count = self.finding_count - self.findings.len() as u64;
        if unlisted_count > 0 {
            writeln!(formatter, "… and {} more.", HumanCount(unlisted_count))?;
        }
        writeln!(
            formatter,
            "Checked {} and {}.",
            format_count(self.order_count, "order"),
            format_count(self.record_count, "record")
        )?;
        write!(
            formatter,
            "Replay was compared with the archive for {}, {} and {}{}.",
            format_count(self.compared.orders, "order"),
            format_count(self.compared.carts, "cart"),
            format_count(self.compared.stock_counts, "stock count"),
            if self.compared.tables { ", and every store, menu, token and alert" } else { "" }
        )?;
        if self.finding_count == 0 {
            formatter.write_str("\nEvery rule holds.")?;
        }
        Ok(())
    }
}
