//! `docket wal repair`: makes a corrupt data directory usable, with the minimum loss of data.
//!
//! Corruption before the archive's checkpoint loses only history. Corruption after the checkpoint
//! loses every later change, because a record cannot be applied without its predecessors.

use std::{
    collections::BTreeMap,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use docket_wal::{Disk, Error, Lsn, OsDisk};
use indicatif::ProgressBar;

use super::{
    description::RecordDescription,
    format::{escape_control_chars, format_count},
    verify::{Verification, verify_directory},
    warnings::{describe_archive_error, describe_corruption},
};
use crate::{
    backup::{self, swap},
    domain::order::OrderEvent,
    storage::{
        RecordPayload,
        archive::ArchiveError,
        files,
        offline::{DataDirectoryReader, LsnOrTime, ScanItem},
    },
};

/// The maximum number of discarded records that a plan lists.
const MAX_LISTED_RECORDS: usize = 200;

pub enum Diagnosis {
    Healthy,
    /// An interrupted repair has now been completed. The path contains the original files.
    Finished(PathBuf),
    Planned(Box<Repair>),
}

/// A repair that awaits confirmation. It holds the lock on the data directory.
pub struct Repair {
    directory: DataDirectoryReader,
    action: RepairAction,
    /// Lines of text that describe the corruption and the data that would be lost.
    pub plan: Vec<String>,
    _lock: Box<dyn Send>,
}

enum RepairAction {
    /// The current state is recoverable.
    Rewrite {
        /// If `Some`, the log is rewritten with only the records after this LSN.
        log_after: Option<Lsn>,
        rebuild_archive: bool,
    },
    /// The state is rolled back to this record, as in a restore.
    RollBack(Lsn),
}

/// Verifies `data_dir` and plans its repair. Locks the directory, so that no server can start
/// between the plan and its execution.
pub fn diagnose_directory(data_dir: &Path, progress: ProgressBar) -> anyhow::Result<Diagnosis> {
    if swap::is_unfinished(data_dir) {
        let originals_path = swap::finish_swap(data_dir).context("cannot finish the repair")?;
        return Ok(Diagnosis::Finished(originals_path));
    }
    backup::check_data_directory_usable(data_dir)?;
    let mut directory = DataDirectoryReader::open(data_dir, progress)?;
    let lock = OsDisk::open_existing(&files::get_log_directory(data_dir))?
        .lock()?
        .with_context(|| format!("a server is using {}. Stop it first", data_dir.display()))?;
    directory.refresh_bounds()?;
    let verification = verify_directory(&mut directory)?;
    ensure!(
        verification.other_findings.is_empty(),
        "{}. Then run this again",
        verification.other_findings.join("; ")
    );
    let Some(action) = choose_action(&directory, &verification)? else {
        return Ok(Diagnosis::Healthy);
    };
    let mut plan =
        Vec::from_iter(verification.report.findings.iter().map(|finding| format!("{finding}.")));
    plan.push(String::new());
    match action {
        RepairAction::Rewrite { log_after, rebuild_archive } => {
            plan.push("No order, cart, payment or setting would be lost.".into());
            if rebuild_archive {
                plan.push("The archive would be rebuilt from the log.".into());
            }
            if let Some(after_lsn) = log_after {
                describe_log_rewrite(&directory, &verification, after_lsn, &mut plan);
            }
        }
        RepairAction::RollBack(lsn) => {
            describe_rollback(&directory, &verification, lsn, &mut plan)?
        }
    }
    let originals_path = swap::find_next_originals_directory(data_dir);
    plan.push(format!("The replaced files would be kept in {}.", originals_path.display()));
    let plan = plan.iter().map(|line| escape_control_chars(line).into_owned()).collect();
    Ok(Diagnosis::Planned(Box::new(Repair { directory, action, plan, _lock: lock })))
}

/// Returns the action that loses the least data, or `None` if `verification` found no corruption.
fn choose_action(
    directory: &DataDirectoryReader,
    verification: &Verification,
) -> anyhow::Result<Option<RepairAction>> {
    let corruptions = &verification.corruptions;
    for corruption in corruptions {
        ensure!(
            !matches!(corruption.error, Error::UndecodableRecord { .. }),
            "{}",
            corruption.error
        );
    }
    let find_first_loss =
        |after_lsn| corruptions.iter().find(|corruption| corruption.loses_records_after(after_lsn));
    let build_unrepairable_error = |reason| {
        anyhow!(
            "{reason}. The log does not start at record 1, so the state cannot be rebuilt. Restore \
             from a backup"
        )
    };
    let has_full_history = directory.has_full_history();
    let metadata = match &verification.archive {
        Ok(metadata) => Some(metadata),
        Err(ArchiveError::Corrupt(_) | ArchiveError::Missing) if has_full_history => None,
        Err(error @ (ArchiveError::Corrupt(_) | ArchiveError::Missing)) => {
            return Err(build_unrepairable_error(describe_archive_error(directory, error)));
        }
        Err(error) => bail!(describe_archive_error(directory, error)),
    };
    let checkpoint_lsn = metadata.map(|metadata| metadata.checkpoint_lsn).unwrap_or_default();
    let max_snapshot_lsn = metadata.map(|metadata| metadata.max_snapshot_lsn).unwrap_or_default();
    Ok(match find_first_loss(checkpoint_lsn) {
        None if corruptions.is_empty() && metadata.is_some() => None,
        None => {
            let last_loss =
                corruptions.iter().rfind(|corruption| corruption.loses_records_after(Lsn(0)));
            let resume_lsn = last_loss.and_then(|corruption| corruption.resume_lsn);
            let log_after = resume_lsn.map_or(directory.last_deleted_lsn, Lsn::previous);
            Some(RepairAction::Rewrite {
                log_after: (!corruptions.is_empty()).then_some(log_after),
                rebuild_archive: metadata.is_none(),
            })
        }
        Some(loss) if loss.last_intact_lsn.max(checkpoint_lsn) >= max_snapshot_lsn => {
            Some(RepairAction::RollBack(loss.last_intact_lsn.max(checkpoint_lsn)))
        }
        // Only some of the archive's snapshots include the lost records, so the archive is unusable.
        Some(_) if has_full_history => {
            find_first_loss(Lsn(0)).map(|loss| RepairAction::RollBack(loss.last_intact_lsn))
        }
        Some(loss) => {
            return Err(build_unrepairable_error(format!(
                "{}, and the archive includes only some of the lost changes",
                describe_corruption(loss)
            )));
        }
    })
}

/// Adds a line to `plan` for each sink that needs a record in `lost_range`.
fn describe_sink_gaps(
    verification: &Verification,
    lost_range: RangeInclusive<Lsn>,
    plan: &mut Vec<String>,
) {
    let last_lsn = *lost_range.end();
    for sink in verification.sinks.iter().filter(|sink| sink.done_lsn < last_lsn) {
        let first_lsn = sink.done_lsn.next().max(*lost_range.start());
        plan.push(format!(
            "Sink {} would miss the events of records {first_lsn} to {last_lsn}, and report the gap.",
            sink.name
        ));
    }
}

/// Adds to `plan` the effects of keeping only the records after `after_lsn`.
fn describe_log_rewrite(
    directory: &DataDirectoryReader,
    verification: &Verification,
    after_lsn: Lsn,
    plan: &mut Vec<String>,
) {
    plan.push(
        "The log would be rewritten, which needs free disk space equal to its size. Later backups \
         must use a new directory."
            .into(),
    );
    if after_lsn > directory.last_deleted_lsn {
        plan.push(format!(
            "The log would lose records {} to {after_lsn}, whose effects are in the archive.",
            directory.last_deleted_lsn.next()
        ));
        describe_sink_gaps(verification, Lsn(1)..=after_lsn, plan);
    }
}

/// Adds to `plan` the effects of rolling back to `target_lsn`.
fn describe_rollback(
    directory: &DataDirectoryReader,
    verification: &Verification,
    target_lsn: Lsn,
    plan: &mut Vec<String>,
) -> anyhow::Result<()> {
    let time = directory.read_record_time(target_lsn).map(|time| format!(" ({time})"));
    plan.push(format!(
        "The state would be rolled back to record {target_lsn}{}. The unreadable records after it \
         are lost.",
        time.unwrap_or_default()
    ));
    describe_discarded_records(directory, target_lsn, plan)?;
    for corruption in &verification.corruptions {
        if let Some(range) = backup::find_corrupt_range(corruption, target_lsn) {
            describe_sink_gaps(verification, range, plan);
        }
    }
    plan.push(
        "As after a restore, a new log would begin, and refunds and sinks would be held until \
         restore.release."
            .into(),
    );
    Ok(())
}

/// Adds to `plan` a summary and a list of the readable records after `target_lsn`.
fn describe_discarded_records(
    directory: &DataDirectoryReader,
    target_lsn: Lsn,
    plan: &mut Vec<String>,
) -> anyhow::Result<()> {
    let mut record_lines = Vec::new();
    let mut record_count = 0;
    let mut order_count = 0;
    let mut payments_by_currency = BTreeMap::<_, u128>::new();
    for item in directory.scan_records(target_lsn, directory.last_lsn)? {
        let ScanItem::Record(decoded) = item? else { continue };
        record_count += 1;
        order_count += decoded.record.payload.get_placed_orders().len();
        if let RecordPayload::Order { change, event_context, .. } = &decoded.record.payload {
            for event in &change.events {
                if let OrderEvent::PaymentRecorded { approval, .. } = event {
                    *payments_by_currency.entry(event_context.currency).or_default() +=
                        approval.amount.to_u128();
                }
            }
        }
        if record_count <= MAX_LISTED_RECORDS {
            for description in RecordDescription::from_record(&decoded, |_| None) {
                record_lines.push(format!("  {}", description.format_line()));
            }
        }
    }
    if record_count > 0 {
        let payments =
            String::from_iter(payments_by_currency.into_iter().map(|(currency, total)| {
                format!(" and payments of {}", currency.format_amount(total))
            }));
        plan.push(format!(
            "The readable records after it would be discarded: {}, with {}{payments}.",
            format_count(record_count as u64, "record"),
            format_count(order_count as u64, "new order")
        ));
        plan.extend(record_lines);
    }
    if record_count > MAX_LISTED_RECORDS {
        plan.push(format!(
            "  … To list them all: docket wal dump --data-dir {} --since {}",
            directory.directory.display(),
            target_lsn.next()
        ));
    }
    Ok(())
}

impl Repair {
    /// Repairs the data directory. Returns the path of the directory with the original files.
    pub fn execute_plan(mut self) -> anyhow::Result<PathBuf> {
        let source = &mut self.directory;
        swap::swap_files(&source.directory.clone(), |output_directory| match self.action {
            RepairAction::RollBack(lsn) => {
                backup::rebuild_data_directory(source, LsnOrTime::Lsn(lsn), output_directory)
                    .map(drop)
            }
            RepairAction::Rewrite { log_after, rebuild_archive } => {
                if rebuild_archive {
                    source.rebuild_archive(LsnOrTime::Lsn(source.last_lsn), output_directory)?;
                }
                if let Some(after_lsn) = log_after {
                    rewrite_log(source, after_lsn, output_directory)?;
                }
                Ok(())
            }
        })
    }
}

/// Copies the records of `source` after `after_lsn` to `output_directory`, preserving their LSNs.
fn rewrite_log(
    source: &DataDirectoryReader,
    after_lsn: Lsn,
    output_directory: &Path,
) -> anyhow::Result<()> {
    let unreadable_count =
        backup::copy_records(source, after_lsn, source.last_lsn, output_directory)?;
    ensure!(
        unreadable_count == 0,
        "the log changed during the repair: {unreadable_count} records after record {after_lsn} \
         are now unreadable"
    );
    Ok(())
}
