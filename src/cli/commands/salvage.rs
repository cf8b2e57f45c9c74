use clap::Args;

use super::inspect;
use crate::assess::modes;
use crate::cli::Status;
use crate::cli::args::{RecoveryArgs, SourceArg};
use crate::cli::bars::Bars;
use crate::cli::console::Text;
use crate::cli::output::OutputArgs;
use crate::error::Result;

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
    #[command(flatten)]
    output: OutputArgs,
    /// Do what `inspect` does; nothing is written, except to a --report that is named
    #[arg(long)]
    inspect_only: bool,
    #[command(flatten)]
    recovery: RecoveryArgs,
}

impl Salvage {
    pub(super) fn run(self) -> Result<Status> {
        let source = self.source.path();
        let options = self.output.options(self.recovery.options());
        if self.inspect_only {
            let inspection = crate::inspect(&source, &options.recovery, &Bars::new())?;
            if let Some(path) = &options.report {
                modes::save(&source, &options.recovery, &inspection, path, options.overwrite)?;
            }
            return inspect::present(&source, &options.recovery, &inspection, self.output.json);
        }
        let report = crate::salvage(&source, &options, &Bars::new())?;
        self.output.present(&source, &options, &report, Text::default())
    }
}
