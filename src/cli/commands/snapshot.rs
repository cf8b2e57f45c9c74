use std::path::{Path, PathBuf};

use clap::Args;

use crate::cli::args::ReadArgs;
use crate::cli::bars::Bars;
use crate::cli::console::Column::{Left, Right};
use crate::cli::console::{self, Text};
use crate::cli::shell::{Invocation, free_output_name};
use crate::cli::{Status, show};
use crate::error::Result;
use crate::runbook::{self, CheckStatus, CopyStatus, FileCheck, SnapshotCheck, SnapshotFile, SnapshotOptions};
use crate::source::Sidecar;
use crate::terminal::{BAD, DOUBTFUL, GOOD, PLAIN};
use crate::words::size_text;

/// Preserve a database and its sidecars in a new, dated folder, or check such a folder
///
/// The folder gets a manifest.json and a SHA256SUMS.txt, and is accepted wherever a source is. Ranges that cannot
/// be read are filled with zeros and recorded.
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue snapshot state.db --dest snapshots
  sqlite-rescue snapshot --verify snapshots/state.db-20260901T075905Z

Exit status: 0 exact, 3 the source changed or had unreadable ranges, or --verify found a mismatch, 1 failed")]
pub struct Snapshot {
    /// The database
    #[arg(required_unless_present = "verify")]
    source: Option<PathBuf>,
    /// Where the dated folder is made
    #[arg(long, value_name = "DIR", required_unless_present = "verify")]
    dest: Option<PathBuf>,
    /// Check that this snapshot is still what was taken
    #[arg(long, value_name = "DIR", conflicts_with_all = ["source", "dest"])]
    verify: Option<PathBuf>,
    /// Print the result as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    read: ReadArgs,
}

impl Snapshot {
    pub(super) fn run(self) -> Result<Status> {
        if let Some(folder) = self.verify {
            let check = runbook::verify_snapshot(&folder, &Bars::new())?;
            if self.json { console::print_json(&check) } else { describe_check(&folder, &check).print() }?;
            return Ok(Status::done_if(check.intact));
        }
        let (source, dest) = (self.source.unwrap_or_default(), self.dest.unwrap_or_default());
        let options = SnapshotOptions { read: self.read.options() };
        let snapshot = runbook::snapshot(&source, &dest, &options, &Bars::new())?;
        if self.json { console::print_json(&snapshot) } else { describe(&source, &options, &snapshot).print() }?;
        Ok(Status::done_if(snapshot.manifest.is_exact()))
    }
}

fn describe(source: &Path, options: &SnapshotOptions, snapshot: &runbook::Snapshot) -> Text {
    let (mut text, manifest, folder) = (Text::default(), &snapshot.manifest, snapshot.folder.display());
    text.table(&[Left("file"), Right("size"), Left("status")], &manifest.files.iter().map(row).collect::<Vec<_>>());
    show::holders(&mut text, &manifest.holders, manifest.holders_checked);
    if !manifest.unchanged {
        text.heading(BAD, format!("Saved in {folder}, but the source changed meanwhile, so the copy may be torn."));
        text.line("Keep it, stop the processes that write to the source, and take another.");
    } else if !manifest.is_exact() {
        text.heading(DOUBTFUL, format!("Saved in {folder}, with zeros where the disk could not be read."));
    } else {
        text.heading(GOOD, format!("Saved in {folder}"));
    }
    let Some(health) = &manifest.health else { return text };
    text.line(match (&health.error, health.damaged, health.loss_detected) {
        (Some(error), ..) => format!("It cannot be read as a database: {error}."),
        (_, false, _) => "The database in it has no damage.".into(),
        (_, _, false) => "The database in it is damaged, but a salvage returns everything.".into(),
        _ => "The database in it is damaged, and rows are or may be lost.".into(),
    });
    let is_deleted = |file: &&SnapshotFile| {
        manifest.holders.iter().any(|it| it.deleted && it.descriptor.as_ref() == Some(&file.source))
    };
    let deleted_log = manifest.files.iter().find(is_deleted).map(|file| snapshot.folder.join(&file.name));
    if let Some(log) = &deleted_log {
        text.line(format!("A process is still using a deleted WAL. That log is saved too, as {}", log.display()));
    }
    let has_saved_log = deleted_log.is_some() || matches!(options.read.wal, Sidecar::Path(_));
    let log_in_danger = !has_saved_log && show::save_deleted_log(&mut text, source, &manifest.holders, !health.damaged);
    let as_of = options.read.as_of.map(|commit| commit.to_string());
    if as_of.is_some() {
        text.line("A snapshot keeps every commit. Give --as-of to the command that reads it.");
    }
    let needs_salvage = health.damaged || has_saved_log || as_of.is_some();
    if needs_salvage && health.error.is_none() && manifest.unchanged && !log_in_danger {
        let salvage = Invocation::ours("salvage").path(&snapshot.folder).key(&options.read).option("--as-of", as_of);
        let salvage = salvage.option("--wal", deleted_log.filter(|log| log.extension() == Some("deleted".as_ref())));
        let salvage = salvage.option("--output", [free_output_name()]);
        text.command("Next:", &salvage.flag_if(health.loss_detected, "--allow-partial"));
    }
    text
}

fn row(file: &SnapshotFile) -> (anstyle::Style, Vec<String>) {
    let unreadable = file.unreadable.iter().map(|range| range.end - range.start).sum();
    let (style, status) = match file.status {
        CopyStatus::Copied => (PLAIN, "copied".into()),
        CopyStatus::ZeroFilled => (BAD, format!("{} unreadable", size_text(unreadable))),
        CopyStatus::Changed => (DOUBTFUL, "changed meanwhile".into()),
        CopyStatus::Missing => (DOUBTFUL, "missing".into()),
    };
    (style, vec![file.name.clone(), size_text(file.bytes), status])
}

fn describe_check(folder: &Path, check: &SnapshotCheck) -> Text {
    let row = |file: &FileCheck| {
        let (style, status) = match file.status {
            CheckStatus::Intact => (PLAIN, "intact"),
            CheckStatus::Changed => (BAD, "changed"),
            CheckStatus::Missing => (BAD, "missing"),
            CheckStatus::Unreadable => (BAD, "unreadable"),
            CheckStatus::Unexpected => (BAD, "added since"),
        };
        (style, vec![file.name.clone(), status.into()])
    };
    let mut text = Text::default();
    text.table(&[Left("file"), Left("status")], &check.files.iter().map(row).collect::<Vec<_>>());
    let failed = check.files.iter().filter(|file| file.status != CheckStatus::Intact);
    let failed: Vec<_> = failed.map(|file| file.name.as_str()).collect();
    if check.intact {
        text.heading(GOOD, format!("{} is as it was taken.", folder.display()));
    } else {
        text.heading(BAD, format!("{} is not as it was taken: {}.", folder.display(), failed.join(", ")));
    }
    text
}
