//! A salvage from start to finish: plan, write, verify, report.

use std::path::Path;
use std::sync::Arc;

use super::destination::Destination;
use super::sqlite::{Application, Db, Failure, Outcome, Target, TimeSpent};
use super::verify::Verification;
use super::writer::{self, WriteOptions, Written, while_syncing};
use super::{SalvageOptions, after, fillers};
use crate::assess::{assessment_with, describe};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding, Severity};
use crate::plan::{Contents, Edited, Edits, NoteKind, Plan, RecoveryOptions};
use crate::platform::{PendingFile, folder_of, require_space, sync_file};
use crate::progress::Progress;
use crate::report::{Assessment, Evidence, REPORT_VERSION, Report, SkippedRange, TableStatus};
use crate::schema::{Role, Schema};
use crate::source::{Source, with_threads};
use crate::thresholds::MOST_ROUNDS;

/// Writes the surviving rows of `source` to a new database, verifies it and writes the report.
///
/// Without [`SalvageOptions::allow_partial`], a result that is not complete leaves only the report.
///
/// Do not call it on a [file that your process has open](crate#files-that-your-process-has-open) in SQLite.
pub fn salvage(source: &Path, options: &SalvageOptions, progress: &dyn Progress) -> Result<Report> {
    salvage_edited(source, options, progress, |_, _| Ok(Edits::default()))
}

/// As [`salvage`], with the changes that `edit` makes to the plan. It is given the options that the plan was made with.
pub fn salvage_edited(
    source: &Path,
    options: &SalvageOptions,
    progress: &dyn Progress,
    edit: impl FnOnce(&Plan, &RecoveryOptions) -> Result<Edits> + Send,
) -> Result<Report> {
    let destination = Destination::new(source, options)?;
    let mut recovery = options.recovery.clone();
    recovery.read.work_dir = Some(destination.work_dir.clone());
    if let Some(script) = &options.after {
        std::fs::File::open(script).map_err(|error| Error::io(script, "read", error))?;
    }
    // Before any work is done, in case an extension does not load.
    on_scratch(&destination, options, |target| Db::scratch(target).map(drop))?;
    with_threads(&recovery.read, || {
        let source = Arc::new(Source::open(source, &recovery.read)?);
        destination.check([&*source], options)?;
        let mut plan = Plan::build(source.clone(), &recovery, progress)?;
        on_scratch(&destination, options, |target| fillers::meet_constraints(&mut plan, target))?;
        let mut edited = Edited::new(&plan, edit(&plan, &recovery)?);
        destination.check(edited.sources(), options)?;

        let is_wanted =
            options.allow_partial || plan.findings.worst().max(edited.findings.worst()) < Some(Severity::Loss);
        let produce = || is_wanted.then(|| Output::produce(&edited, &destination, options, progress)).transpose();
        let (output, files) = rayon::join(produce, || describe(edited.sources().flat_map(Source::files)));
        let output = output.and_then(|output| {
            output.map(|it| it.without_refused_changes(&mut edited, &destination, options, progress)).transpose()
        });
        // Rows that were planned can vanish with the source. That is for the report to say.
        let is_steady = plan.sources().all(Source::unchanged) && plan.has_read_everything();
        let mut output = output
            .or_else(|error| if is_steady || error.kind() != ErrorKind::Output { Err(error) } else { Ok(None) })?;

        let mut findings = plan.findings.clone();
        let changed = edited.sources().skip(plan.sources().count()).filter(|other| !other.unchanged());
        findings.extend(changed.map(|other| {
            Finding::new(
                Code::SourceChanged,
                format!("{} changed while it was being read.", other.main.path().display()),
            )
        }));
        output.iter_mut().for_each(|output| findings.merge(std::mem::take(&mut output.written.findings)));
        let mut report = Report {
            report_version: REPORT_VERSION,
            tool_version: env!("CARGO_PKG_VERSION").to_owned(),
            warnings: edited.warnings.clone(),
            merged: edited.merged.clone(),
            assessment: assessment_with(&plan, &findings, &edited.findings, files),
            ..Report::default()
        };
        edited.adjust(&mut report.assessment.tables);
        report.warnings.extend(crate::layout::wal2_warning(&source).map(str::to_owned));
        if findings.count(Code::LogIgnored) > 0 {
            report
                .warnings
                .push("A log was left out on request. Commits that only it holds are not in the output.".to_owned());
        }
        output.iter().for_each(|output| output.describe(edited.schema(), &mut report));
        let (file, script_error) = output.map_or((None, None), |output| (Some(output.file), output.script_error));
        let file = file.filter(|_| report.complete || options.allow_partial);
        if file.is_none() {
            if destination.output.exists() {
                let output = destination.output.display();
                report
                    .warnings
                    .push(format!("{output} is from an earlier run. It was kept, but this report replaces its own."));
            }
            (report.output, report.notes_table, report.lost_and_found_table) = (None, None, None);
        }
        destination.publish(&report, file, source.main.path())?;
        script_error.map_or(Ok(report), Err)
    })
}

/// Gives `work` what it needs to open a scratch database with the user's extensions.
fn on_scratch(
    destination: &Destination,
    options: &SalvageOptions,
    work: impl FnOnce(Target<'_>) -> Outcome<()>,
) -> Result<()> {
    let application = Application { extensions: options.extensions.clone(), ..Application::default() };
    let time_spent = TimeSpent::default();
    let target = Target::new(Path::new(""), &destination.output, &destination.work_dir, &time_spent);
    work(target.for_application(&application)).map_err(Failure::into_error)
}

/// A database that is written and checked, but not yet in its place.
struct Output {
    file: PendingFile,
    written: Written,
    verification: Verification,
    /// A line for each statement of the user's script that ran.
    script_log: Vec<String>,
    script_error: Option<Error>,
}

impl Output {
    fn produce(
        edited: &Edited<'_>,
        destination: &Destination,
        options: &SalvageOptions,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let plan = edited.plan;
        require_space(folder_of(&destination.output), plan.least_output_bytes())?;
        let file = PendingFile::create(&destination.output, Some(plan.survey.pages.pager.source.main.path()))?;
        let (shown_as, threads) = (&destination.output, rayon::current_num_threads());
        let write_options = WriteOptions {
            shown_as,
            chunk_size: options.chunk_size,
            work_dir: &destination.work_dir,
            threads,
            extensions: &options.extensions,
            orphans_aside: options.orphans_aside,
        };
        let (written, synced) =
            while_syncing(file.path(), || writer::write(edited, file.path(), &write_options, progress));
        let written = written?;
        synced.map_err(|error| Error::io(shown_as, "write", error))?;
        let (script_log, script_error) =
            match options.after.as_ref().map(|script| after::run(file.path(), script, &written)) {
                Some(Err(error)) if error.kind() == ErrorKind::Usage => (
                    Vec::new(),
                    Some(Error::new(
                        ErrorKind::Output,
                        error.path(),
                        error.cause(),
                        "The salvage was kept without it; mend the script and run again with --overwrite.",
                    )),
                ),
                other => (other.transpose()?.unwrap_or_default(), None),
            };
        let verification = written.verify(file.path(), edited.schema(), threads, progress)?;
        sync_file(file.path()).map_err(|error| Error::io(shown_as, "write", error))?;
        Ok(Self { file, written, verification, script_log, script_error })
    }

    /// Only SQLite can tell that a partial index, or one on an expression, refuses a row's earlier version. The row must
    /// then stay as it is, which takes another write, and may in turn leave no room for another row's earlier version.
    fn without_refused_changes(
        mut self,
        edited: &mut Edited<'_>,
        destination: &Destination,
        options: &SalvageOptions,
        progress: &dyn Progress,
    ) -> Result<Self> {
        for round in 1.. {
            let refused = self.written.rejected.iter().filter_map(|row| Some((row.table, row.key.as_ref()?)));
            if !edited.keep_source_rows(refused, round >= MOST_ROUNDS) {
                break;
            }
            drop(self);
            self = Self::produce(edited, destination, options, progress)?;
        }
        Ok(self)
    }

    fn describe(&self, schema: &Schema, report: &mut Report) {
        let Verification { opens_cleanly, passed, integrity_check, foreign_key_check, unchecked, rows, file } =
            self.verification.clone();
        self.count_rejections(schema, &mut report.assessment);
        let is_dropped =
            |name: &String| !rows.contains_key(name) && schema.find(name).is_some_and(|id| schema.table(id).is_some());
        report.assessment.tables.retain(|name, _| self.script_log.is_empty() || !is_dropped(name));
        let is_left_to_application = |name: &str| {
            let role = schema.find(name).and_then(|id| schema.table(id)).map(|table| table.role);
            matches!(role, Some(Role::Derived(owner)) if self.written.unproven_indexes.contains(&owner))
        };
        for (name, table) in &mut report.assessment.tables {
            table.rows = rows.get(name).copied().unwrap_or(table.rows);
            // A search index that is made again can have other rows than it had.
            let may_be_made_again = table.derived || (table.internal && table.status == TableStatus::Complete);
            table.expected_rows.take_if(|expected| may_be_made_again && *expected != table.rows);
            if is_left_to_application(name) {
                table.withdraw_proof();
            } else if table.derived && !table.excluded && passed && table.internal {
                (table.status, table.expected_rows, table.skipped_ranges) = (TableStatus::Complete, None, Vec::new());
                if table.evidence.is_empty() {
                    table.evidence.push(Evidence::OtherTables);
                }
            }
        }
        self.withdraw_proofs(schema, &mut report.assessment);
        for (&id, &entries) in &self.written.partial_entries {
            if let Some(table) = report.assessment.tables.get_mut(schema.name(id)) {
                (table.noted_rows, table.partial_rows) = (entries, entries);
            }
        }
        let cells = report.assessment.cells;
        let all_counted =
            cells.seen == cells.written + cells.noted + cells.lost_and_found + cells.stale + cells.skipped;
        report.warnings.extend(self.written.warnings.iter().cloned());
        report.warnings.extend(self.script_log.iter().map(|line| format!("--after {line}")));
        report.warnings.extend(self.script_error.iter().map(|error| format!("--after was undone: {}.", error.cause())));
        report.warnings.extend(
            (!all_counted).then(|| "Not every cell that was seen is accounted for. Please report this.".to_owned()),
        );
        report.verified = passed && all_counted && report.assessment.source.unchanged;
        report.complete = report.verified && !report.assessment.loss_detected;
        (report.opens_cleanly, report.integrity_check) = (opens_cleanly, integrity_check);
        (report.foreign_key_check, report.unchecked) = (foreign_key_check, unchecked);
        report.output = Some(file);
        report.reindex = self.written.reindex.clone();
        report.notes_table = self.written.notes_table.clone();
        report.lost_and_found_table = self.written.lost_and_found_table.clone();
    }

    /// Only SQLite can hold an index on an expression or a search table against its rows, so such losses show no sooner.
    fn withdraw_proofs(&self, schema: &Schema, assessment: &mut Assessment) {
        let losses = assessment.findings.iter().filter(|it| it.severity == Severity::Loss);
        let losses = losses.filter_map(|it| Some((it.code, schema.find(it.owner.as_ref()?)?)));
        let disputed = losses.clone().filter(|&(code, _)| code == Code::IndexDisagrees);
        for index in disputed.filter_map(|(_, id)| schema.index(id)) {
            assessment.tables.get_mut(schema.name(index.table)).into_iter().for_each(|table| table.withdraw_proof());
        }
        let searches = losses.map(|(_, id)| id).filter(|&id| schema.virtual_table(id).is_some());
        for id in self.written.unproven.iter().copied().chain(searches) {
            if let Some(table) = assessment.tables.get_mut(schema.name(id)) {
                table.expected_rows = None;
                table.withdraw_proof();
            }
        }
    }

    /// Moves the rows that a constraint refused from their tables' figures to those of `lost_and_found`.
    fn count_rejections(&self, schema: &Schema, assessment: &mut Assessment) {
        for rejected in &self.written.rejected {
            let Some(table) = assessment.tables.get_mut(schema.name(rejected.table)) else { continue };
            table.rows = table.rows.saturating_sub(1);
            table.rejected_rows += 1;
            table.noted_rows = table.noted_rows.saturating_sub(rejected.note.is_some().into());
            table.partial_rows = table.partial_rows.saturating_sub((rejected.note == Some(NoteKind::Partial)).into());
            table.origins.entry(rejected.origin).and_modify(|count| *count = count.saturating_sub(1));
            table.origins.retain(|_, count| *count > 0);
            table.withdraw_proof();
            match table.skipped_ranges.last_mut().filter(|last| last.reason == Code::RowsRejected) {
                Some(last)
                    if last.last.and_then(|rowid| rowid.checked_add(1)) == rejected.rowid
                        && last.last_key.is_none() =>
                {
                    last.last = rejected.rowid
                }
                _ => table.skipped_ranges.push(SkippedRange::of_row(rejected.rowid, Code::RowsRejected)),
            }
            if rejected.origin == crate::report::Origin::Table {
                let cells = &mut assessment.cells;
                let from = if rejected.note.is_some() { &mut cells.noted } else { &mut cells.written };
                cells.lost_and_found += u64::from(*from > 0);
                *from = from.saturating_sub(1);
            }
            assessment.loss_detected = true;
        }
        assessment.tables.values_mut().for_each(|table| table.merge_ranges());
    }
}
