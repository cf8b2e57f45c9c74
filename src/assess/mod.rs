//! What is wrong with a source and what comes back from it: the part that a report and an inspection share.

mod checks;
#[cfg(feature = "cli")]
pub mod modes;

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use crate::diagnosis;
use crate::error::Result;
use crate::finding::{Code, Finding, Findings, Severity};
use crate::plan::{Plan, RecoveryOptions};
use crate::platform::same_file;
use crate::progress::Progress;
use crate::report::{Assessment, Holder, InputFile, Inspection, REPORT_VERSION, SourceReport};
use crate::source::{Source, SourceFile, with_threads};

/// Says what is damaged in `source` and what a salvage would return. Writes nothing.
///
/// Do not call it on a [file that your process has open](crate#files-that-your-process-has-open) in SQLite.
pub fn inspect(source: &Path, options: &RecoveryOptions, progress: &dyn Progress) -> Result<Inspection> {
    with_threads(&options.read, || {
        let source = Arc::new(Source::open(source, &options.read)?);
        let (files, plan) = rayon::join(|| describe(source.files()), || Plan::build(source.clone(), options, progress));
        let plan = plan?;
        let assessment = assessment(&plan, &plan.findings, with_backups(files, &plan));
        Ok(Inspection {
            report_version: REPORT_VERSION,
            tool_version: env!("CARGO_PKG_VERSION").to_owned(),
            assessment,
        })
    })
}

/// What a plan says of its source.
pub fn assess(plan: &Plan) -> Assessment {
    assessment(plan, &plan.findings, describe(plan.files()))
}

/// Hashes files, side by side.
pub fn describe<'a>(files: impl Iterator<Item = &'a SourceFile>) -> Vec<InputFile> {
    files.collect::<Vec<_>>().into_par_iter().map(SourceFile::describe).collect()
}

fn with_backups(mut files: Vec<InputFile>, plan: &Plan) -> Vec<InputFile> {
    files.extend(describe(plan.files().skip(files.len())));
    files
}

pub fn assessment(plan: &Plan, findings: &Findings, files: Vec<InputFile>) -> Assessment {
    assessment_with(plan, findings, &Findings::default(), files)
}

/// `of_edits` are the findings of an undo or a merge. They can mean loss, but not that the source is damaged.
pub fn assessment_with(plan: &Plan, findings: &Findings, of_edits: &Findings, files: Vec<InputFile>) -> Assessment {
    let (source, mut findings) = (&plan.survey.pages.pager.source, findings.clone());
    let unchanged = plan.sources().all(Source::unchanged) && plan.has_read_everything();
    if !unchanged && findings.count(Code::SourceChanged) == 0 {
        findings.push(Finding::new(
            Code::SourceChanged,
            "a file changed, or stopped being readable, while it was being read",
        ));
    }
    let (holders, holders_checked) = source.holders();
    let is_deleted_log = |holder: &&Holder| {
        holder.deleted && ["-wal", "-wal2"].iter().any(|log| holder.path.trim_end_matches(" (deleted)").ends_with(log))
    };
    let was_read = |holder: &Holder| {
        let is_read =
            |held: &String| source.wal.iter().chain(&source.wal2).any(|wal| same_file(Path::new(held), wal.path()));
        holder.descriptor.as_ref().is_some_and(is_read)
    };
    if let Some(holder) = holders.iter().filter(is_deleted_log).find(|holder| !was_read(holder)) {
        let message = format!(
            "process {} holds a deleted WAL; its commits are lost when it exits, unless a snapshot saves them first",
            holder.pid
        );
        findings.push(Finding::new(Code::WalDeleted, message));
    }
    let backups = plan.backup_uses();
    findings.extend(backups.iter().filter_map(|backup| backup.finding()));
    let (pager, mut tables) = (&plan.survey.pages.pager, plan.table_reports());
    checks::withhold_values(pager, &mut tables);
    // These can show after the audit, and no table is safe from them.
    if findings.count(Code::SourceChanged) + findings.count(Code::WalDeleted) > 0 {
        for table in tables.values_mut() {
            table.withdraw_proof();
            table.expected_rows = None;
        }
    }
    let (damaged, incidents) =
        (findings.worst() >= Some(Severity::Damage), diagnosis::incidents(&plan.survey, &findings));
    findings.merge(of_edits.clone());
    Assessment {
        damaged,
        loss_detected: findings.worst() == Some(Severity::Loss),
        source: SourceReport {
            files,
            unchanged,
            page_checks: checks::page_checks(pager, &findings),
            encryption: checks::encryption(pager),
        },
        tables,
        cells: plan.cell_counts(),
        incidents,
        findings: findings.sorted(),
        findings_omitted: findings.omitted(),
        holders,
        holders_checked,
        backups,
    }
}
