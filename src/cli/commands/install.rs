use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;

use crate::cli::bars::Bars;
use crate::cli::console::{self, Text};
use crate::cli::key::KeyArgs;
use crate::cli::shell::swap_back;
use crate::cli::{Status, show};
use crate::error::{Error, ErrorKind, Result};
use crate::platform::with_suffix;
use crate::runbook::{self, GivenUp, InstallOptions, InstallStep, Installation};
use crate::source::ReadOptions;
use crate::terminal::{BAD, GOOD, PLAIN};

/// Put a verified result in place, keeping what it replaces
///
/// It refuses unless the report belongs to that very file and shows it complete, and while any process has the
/// target open. The old file and its sidecars stay as TARGET.corrupt-TIME; nothing is deleted.
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue install recovered.db --over state.db --dry-run
  sqlite-rescue install recovered.db --over state.db

Exit status: 0 installed, 1 refused or failed")]
pub struct Install {
    /// The output of a salvage
    recovered: PathBuf,
    /// The database file that the application uses
    #[arg(long, value_name = "TARGET")]
    over: PathBuf,
    /// The salvage's report [default: RECOVERED.recovery.json]
    #[arg(long, value_name = "PATH")]
    report: Option<PathBuf>,
    /// Accept a verified result that has loss, foreign-key violations or indexes for the application to rebuild
    #[arg(long)]
    allow_partial: bool,
    /// Check everything and show the plan, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    key: KeyArgs,
}

impl Install {
    pub(super) fn run(self) -> Result<Status> {
        let ReadOptions { key, cipher, .. } = self.key.options();
        let options = InstallOptions {
            report: self.report,
            allow_partial: self.allow_partial,
            dry_run: self.dry_run,
            key,
            cipher,
        };
        if !self.dry_run && io::stdin().is_terminal() && io::stderr().is_terminal() {
            let trial = InstallOptions { dry_run: true, ..options.clone() };
            let alarm = runbook::install(&self.recovered, &self.over, &trial, &Bars::new())?.alarm;
            if alarm.is_some_and(|alarm| !console::confirm(&format!("{alarm} Install it anyway?"))) {
                return Err(Error::new(ErrorKind::Refused, &self.over, "nothing was installed", "It is as it was."));
            }
        }
        let done = runbook::install(&self.recovered, &self.over, &options, &Bars::new())?;
        if self.json { console::print_json(&done) } else { describe(&self.recovered, &done).print() }?;
        Ok(Status::Done)
    }
}

fn describe(recovered: &Path, done: &Installation) -> Text {
    let (mut text, recovered, target) = (Text::default(), recovered.display(), done.target.display());
    if done.steps.is_empty() {
        text.heading(GOOD, format!("{target} already is {recovered}; there is nothing to do."));
        return text;
    }
    done.alarm.iter().for_each(|alarm| text.heading(BAD, alarm));
    text.heading(PLAIN, if done.dry_run { "Plan" } else { "Done" });
    for step in &done.steps {
        match step {
            InstallStep::Keep { path, to } => text.line(format!("  - keep {} as {}", path.display(), to.display())),
            InstallStep::Replace => text.line(format!("  - put a copy of {recovered} at {target}")),
            InstallStep::Redirect { .. } | InstallStep::Detach { .. } => {}
        }
    }
    show::list(&mut text, "Accepted with --allow-partial", &done.accepted);
    show::list(&mut text, "Only in the old file", done.given_up.iter().map(given_up));
    if done.given_up.iter().any(|table| table.rows > 0) {
        text.line("  If you need those rows too, `sqlite-rescue merge` joins the two files.");
    }
    show::list(&mut text, "Warnings", done.warnings.iter().filter(|it| Some(*it) != done.alarm.as_ref()));
    show::statements(&mut text, "For the application's own SQLite to run, before it uses the file", &done.reindex);
    if done.dry_run {
        text.heading(GOOD, "Every check passes. Nothing was changed; run this without --dry-run to install.");
        return text;
    }
    let next = if done.reindex.is_empty() { "Start" } else { "Run the statements above, then start" };
    text.heading(GOOD, format!("Installed at {target}. {next} the application."));
    if let Some(kept) = &done.kept {
        text.line("To undo this, stop the application and swap the files back:");
        swap_back(&done.target, kept, &with_suffix(kept, ".undone"))
            .iter()
            .for_each(|line| text.line(format!("  {line}")));
    }
    text
}

fn given_up(table: &GivenUp) -> String {
    let counts = [
        (table.rows, show::counted(table.rows, "row")),
        (table.changed, format!("its version of {}", show::counted(table.changed, "row"))),
    ];
    format!("{}: {}", table.table, crate::words::listed(counts.iter().filter(|it| it.0 > 0).map(|it| &it.1)))
}
