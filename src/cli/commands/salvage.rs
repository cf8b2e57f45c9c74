use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use clap::Args;

use super::inspect;
use crate::assess::modes;
use crate::cli::args::{RecoveryArgs, SourceArg};
use crate::cli::bars::Bars;
use crate::cli::console::{self, Text};
use crate::cli::shell::Invocation;
use crate::cli::{Status, show};
use crate::error::Result;
use crate::report::Report;
use crate::salvage::SalvageOptions;
use crate::source::SnapshotFolder;
use crate::terminal::{BAD, DOUBTFUL, GOOD};

/// Write the surviving rows to a new database, verify it and write a report
///
/// The source and its sidecars are only read, and never by SQLite. Unless --allow-partial is given, the new
/// database is written only if the evidence shows that nothing was lost.
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue salvage state.db
  sqlite-rescue salvage state.db --output recovered.db --backup state.db.bak --allow-partial

Exit status: 0 complete, 3 written but not complete, 4 not complete and only the report written, 1 failed")]
pub struct Salvage {
    #[command(flatten)]
    source: SourceArg,
    /// The new database [default: <source's name>.recovered.db in the current folder]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The JSON report [default: OUTPUT.recovery.json]
    #[arg(long, value_name = "PATH")]
    report: Option<PathBuf>,
    /// Write the output even if rows are lost
    #[arg(long)]
    allow_partial: bool,
    /// Replace an existing output and report; a source is never replaced
    #[arg(long)]
    overwrite: bool,
    /// Do what `inspect` does; nothing is written, except to a --report that is named
    #[arg(long)]
    inspect_only: bool,
    /// Rows for each commit [default: all in one]
    #[arg(long, value_name = "N")]
    chunk_size: Option<NonZeroU64>,
    /// SQL to run on the output before it is verified
    #[arg(long, value_name = "FILE.sql")]
    after: Option<PathBuf>,
    /// Load your own SQLite extension, for the output's collations, functions, tokenizers and modules; repeatable
    #[arg(long, value_name = "PATH")]
    load_extension: Vec<PathBuf>,
    /// Print the report as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    recovery: RecoveryArgs,
}

impl Salvage {
    pub(super) fn run(self) -> Result<Status> {
        let source = self.source.path();
        let options = SalvageOptions {
            recovery: self.recovery.options(),
            output: self.output,
            report: self.report,
            allow_partial: self.allow_partial,
            overwrite: self.overwrite,
            chunk_size: self.chunk_size.map(NonZeroU64::get),
            after: self.after,
            extensions: self.load_extension,
        };
        if self.inspect_only {
            let inspection = crate::inspect(&source, &options.recovery, &Bars::new())?;
            if let Some(path) = &options.report {
                modes::save(&source, &options.recovery, &inspection, path, options.overwrite)?;
            }
            return inspect::present(&source, &options.recovery, &inspection, self.json);
        }
        let report = crate::salvage(&source, &options, &Bars::new())?;
        if self.json { console::print_json(&report) } else { describe(&source, &options, &report).print() }?;
        Ok(if !report.complete && report.output.is_none() {
            Status::Withheld
        } else {
            Status::done_if(report.complete)
        })
    }
}

fn describe(source: &Path, options: &SalvageOptions, report: &Report) -> Text {
    let (mut text, found) = (Text::default(), &report.assessment);
    show::damage(&mut text, found);
    show::tables(&mut text, found);
    show::list(&mut text, "Checks that failed", report.integrity_check.iter().filter(|line| *line != "ok"));
    show::violations(&mut text, &report.foreign_key_check);
    show::list(&mut text, "Not checked here", &report.unchecked);
    show::list(&mut text, "Warnings", &report.warnings);
    show::statements(&mut text, "For the application's own SQLite to run, before it uses the file", &report.reindex);
    show::holders(&mut text, &found.holders, found.holders_checked);
    verdict(&mut text, &options.output_path(source), report);
    if report.output.is_some() {
        let extra = [
            (&report.notes_table, "the rows that may be inexact"),
            (&report.lost_and_found_table, "the records set aside"),
        ];
        for (table, content) in extra {
            table.iter().for_each(|table| text.line(format!("Its table {table} lists {content}.")));
        }
    }
    text.line(format!("Report: {}", options.report_path(source).display()));
    let log_in_danger = !matches!(options.recovery.read.wal, crate::Sidecar::Path(_))
        && show::save_deleted_log(&mut text, source, &found.holders, show::is_sound_on_disk(found));
    if !log_in_danger {
        text.gap();
        next_step(&mut text, source, options, report);
    }
    text
}

fn verdict(text: &mut Text, output: &Path, report: &Report) {
    let found = &report.assessment;
    let (output, rows, shortfall) = (output.display(), show::rows_back(found), show::shortfall(found));
    let written = report.output.is_some();
    let outcome = if written { "must not be installed" } else { "was not written" };
    let has_excluded = found.tables.values().any(|table| table.excluded && !table.derived);
    let (style, sentence) = if report.complete && has_excluded {
        (GOOD, format!("Complete: {output} is verified and holds {rows}; the tables that you left out are empty."))
    } else if report.complete {
        (GOOD, format!("Complete: {output} is verified and holds {rows}, with nothing lost."))
    } else if !found.source.unchanged {
        (BAD, format!("Not verified: the source changed while it was being read, so {output} {outcome}."))
    } else if !report.verified && (written || !found.loss_detected) {
        (BAD, format!("Not verified: {output} failed its checks, and {outcome}."))
    } else if written {
        (DOUBTFUL, format!("Partial: {output} is verified and holds {rows}, with {shortfall}."))
    } else {
        (DOUBTFUL, format!("Not complete, so {output} was not written: {rows} can come back, with {shortfall}."))
    };
    text.heading(style, sentence);
}

fn next_step(text: &mut Text, source: &Path, options: &SalvageOptions, report: &Report) {
    let found = &report.assessment;
    if !found.source.unchanged {
        text.line("Stop the processes that write to the source, then run this again.");
    } else if report.output.is_none() {
        text.command("To write what survives:", &Invocation::again_with("--allow-partial"));
        if options.recovery.backups.is_empty() {
            text.line("If you have an older copy, add --backup FILE to fill the gaps from it.");
        }
    } else if report.verified {
        let target = likely_target(source, report);
        let install = Invocation::ours("install")
            .path(options.output_path(source))
            .option("--over", [target.as_deref().unwrap_or("PATH/TO/THE/LIVE.db".as_ref())])
            .option("--report", &options.report)
            .flag_if(
                !report.complete
                    || !report.foreign_key_check.is_empty()
                    || found.tables.values().any(|table| table.excluded),
                "--allow-partial",
            );
        text.command("With the application stopped, put it in place of the file that the application uses:", &install);
    } else {
        text.line("Keep the source. The output can be read to copy rows from, and the report says what failed.");
    }
}

/// The live file, unless the source seems to be only a copy of it.
fn likely_target(source: &Path, report: &Report) -> Option<PathBuf> {
    let main = match SnapshotFolder::read(source) {
        Some(snapshot) => snapshot.source?,
        None => report.assessment.source.files.first()?.path.clone(),
    };
    (!looks_like_copy(&main)).then(|| main.into())
}

fn looks_like_copy(path: &str) -> bool {
    let marks = ["bak", "backup", "backups", "copy", "corrupt", "snapshot", "snapshots", "old", "gz", "zst"];
    let is_special = path.starts_with("/proc/") || path.starts_with("/dev/") || path.contains('\u{fffd}');
    is_special || path.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| marks.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_mark_a_copy() {
        let paths = ["/srv/bakery/gold.db", "state.db.bak2", "/var/Backups/state.db", "/proc/7/fd/3"];
        assert_eq!(paths.map(looks_like_copy), [false, true, true, true]);
    }
}
