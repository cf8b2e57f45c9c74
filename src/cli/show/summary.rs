//! What a command that writes a database prints: the details first, then the verdict and the next command.

use std::path::{Path, PathBuf};

use crate::cli::console::Text;
use crate::cli::shell::{Invocation, free_output_name};
use crate::cli::show;
use crate::report::Report;
use crate::salvage::SalvageOptions;
use crate::source::{SnapshotFolder, file_around};
use crate::terminal::{BAD, DOUBTFUL, GOOD};

pub fn summary(source: &Path, options: &SalvageOptions, report: &Report, details: Text) -> Text {
    let (mut text, found) = (Text::default(), &report.assessment);
    show::damage(&mut text, found);
    show::tables(&mut text, found);
    text.append(details);
    show::list(&mut text, "Checks that failed", report.integrity_check.iter().filter(|line| *line != "ok"));
    show::violations(&mut text, &report.foreign_key_check);
    show::list(&mut text, "Not checked here", &report.unchecked);
    show::list(&mut text, "Warnings", &report.warnings);
    show::statements(&mut text, "For the application's own SQLite to run, before it uses the file", &report.reindex);
    show::holders(&mut text, &found.holders, found.holders_checked);
    text.gap();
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
    verdict(&mut text, &options.output_path(source), report);
    let log_in_danger = !matches!(options.recovery.read.wal, crate::Sidecar::Path(_))
        && show::save_deleted_log(&mut text, source, &found.holders, show::is_sound_on_disk(found));
    if !log_in_danger {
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
    } else if !show::has_named_rows(found)
        && found.tables.values().all(|table| !table.excluded)
        && (found.damaged || found.tables.is_empty())
    {
        without_rows(text, source, options, report);
    } else if let Some(backup) =
        found.backups.iter().find(|it| it.rows_left > Some(0) && report.complete && report.merged.is_empty())
    {
        let merge = Invocation::ours("merge")
            .path(source)
            .path(&backup.path)
            .key(&options.recovery.read)
            .option("--output", [free_output_name()]);
        text.command(
            "The backup has rows that this result lacks. Unless they were deleted on purpose, keep those of both:",
            &merge,
        );
        advise_install(text, "Or else, with the application stopped, install this result:", source, options, report);
    } else if report.output.is_none() {
        text.command("To write what survives:", &Invocation::again_with("--allow-partial"));
        if options.recovery.backups.is_empty() && report.merged.is_empty() {
            text.line("If you have an older copy, add --backup FILE to fill the gaps from it.");
        }
    } else if report.verified {
        let purpose = "With the application stopped, put it in place of the file that the application uses:";
        advise_install(text, purpose, source, options, report);
    } else {
        text.line("Keep the source. The output can be read to copy rows from, and the report says what failed.");
    }
}

fn advise_install(text: &mut Text, purpose: &str, source: &Path, options: &SalvageOptions, report: &Report) {
    let has_excluded = report.assessment.tables.values().any(|table| table.excluded);
    let install = Invocation::ours("install")
        .path(options.output_path(source))
        .option("--over", [likely_target(source, report).unwrap_or_else(|| "PATH/TO/THE/LIVE.db".into())])
        .option("--report", &options.report)
        .key(&options.recovery.read)
        .flag_if(!report.complete || !report.foreign_key_check.is_empty() || has_excluded, "--allow-partial");
    text.command(purpose, &install);
}

/// The next thing to try when no row has come back to a table of the application's.
fn without_rows(text: &mut Text, source: &Path, options: &SalvageOptions, report: &Report) {
    let found = &report.assessment;
    let has_records =
        found.cells.lost_and_found > 0 || found.tables.values().any(|table| !table.sample_rows.is_empty());
    if has_records {
        let again =
            Invocation::ours("salvage").path(source).recovery(&options.recovery).option("--schema", ["FRESH.db"]);
        text.line("Do not install this: rows survive, but their tables' definitions are lost.");
        let purpose = "Let the application make an empty database somewhere else, and give that as the schema:";
        text.command(purpose, &again.option("--output", [free_output_name()]).flag_if(true, "--allow-partial"));
    } else {
        text.line("Do not install this: it has no rows.");
        text.command(
            "Look for a better copy among your backups:",
            &Invocation::ours("rank").path(source).path("BACKUPS").key(&options.recovery.read),
        );
        text.command(
            "Or search this file's free space:",
            &Invocation::ours("carve").path(source).key(&options.recovery.read),
        );
    }
}

/// The live file, unless the source seems to be only a copy of it.
fn likely_target(source: &Path, report: &Report) -> Option<PathBuf> {
    let main = match SnapshotFolder::read(source) {
        Some(snapshot) => snapshot.source?,
        None => report.assessment.source.files.first()?.path.clone(),
    };
    (!looks_like_copy(&main) && file_around(main.as_ref()).is_none()).then(|| main.into())
}

fn looks_like_copy(path: &str) -> bool {
    let marks =
        ["bak", "backup", "backups", "copy", "corrupt", "snapshot", "snapshots", "old", "gz", "zst", "xz", "bz"];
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
