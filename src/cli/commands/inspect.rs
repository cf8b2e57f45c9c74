use std::path::Path;

use clap::Args;

use crate::assess::modes;
use crate::cli::args::{RecoveryArgs, SourceArg};
use crate::cli::bars::Bars;
use crate::cli::console::{self, Text};
use crate::cli::shell::Invocation;
use crate::cli::{Status, show};
use crate::error::Result;
use crate::plan::RecoveryOptions;
use crate::report::{Assessment, Inspection};
use crate::terminal::{BAD, DOUBTFUL, GOOD};

/// Say what is damaged and what a salvage would return; writes nothing
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue inspect state.db
  sqlite-rescue inspect state.db --quiet || echo damaged

Exit status: 0 no damage, 3 damage found, 1 the file could not be read as a database")]
pub struct Inspect {
    #[command(flatten)]
    source: SourceArg,
    /// Print nothing if all is well, as a watchdog should
    #[arg(long, short, conflicts_with = "json")]
    quiet: bool,
    /// Print the inspection as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    recovery: RecoveryArgs,
}

impl Inspect {
    pub(super) fn run(self) -> Result<Status> {
        let (source, options) = (self.source.path(), self.recovery.options());
        if self.json {
            let inspection = crate::inspect(&source, &options, &Bars::new())?;
            return present(&source, &options, &inspection, true);
        }
        let found = match self.quiet {
            true => modes::watch(&source, &options)?,
            false => Some(modes::unhashed(&source, &options, &Bars::new())?),
        };
        let Some(found) = found else { return Ok(Status::Done) };
        describe(&source, &options, &found).print()?;
        Ok(Status::done_if(!found.damaged))
    }
}

pub(super) fn present(source: &Path, options: &RecoveryOptions, inspection: &Inspection, json: bool) -> Result<Status> {
    let found = &inspection.assessment;
    if json { console::print_json(inspection) } else { describe(source, options, found).print() }?;
    Ok(Status::done_if(!found.damaged))
}

fn describe(source: &Path, options: &RecoveryOptions, found: &Assessment) -> Text {
    let mut text = Text::default();
    show::damage(&mut text, found);
    show::tables(&mut text, found);
    show::holders(&mut text, &found.holders, found.holders_checked);

    let (name, rows) = (source.display(), show::rows_back(found));
    if !found.source.unchanged {
        text.heading(DOUBTFUL, format!("{name} changed while it was being read, so this may not be its true state."));
    } else if !found.damaged {
        text.heading(GOOD, format!("No damage found in {name}: {rows}."));
    } else if show::is_sound_on_disk(found) {
        text.heading(
            DOUBTFUL,
            format!("No damage found in {name} itself, but its newest commits may be in a deleted log."),
        );
    } else if !found.loss_detected {
        text.heading(DOUBTFUL, format!("{name} is damaged, but a salvage returns everything: {rows}."));
    } else {
        text.heading(BAD, format!("{name} is damaged: a salvage returns {rows}, with {}.", show::shortfall(found)));
    }

    if show::save_deleted_log(&mut text, source, &found.holders, show::is_sound_on_disk(found)) {
        return text;
    }
    if !found.source.unchanged {
        text.line("Stop the processes that write to it, then run this again.");
    } else if found.damaged {
        let salvage = Invocation::ours("salvage").path(source).recovery(options);
        let purpose = if found.holders.is_empty() { "Next:" } else { "Stop the processes above, then:" };
        text.command(purpose, &salvage.flag_if(found.loss_detected, "--allow-partial"));
        if found.loss_detected && options.backups.is_empty() {
            text.line("If you have an older copy, add --backup FILE to fill the gaps from it.");
        }
    }
    text
}
