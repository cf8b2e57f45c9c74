//! What the commands that write a database share: their arguments, their summary and their exit status.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::console::{self, Text};
use super::{Status, show};
use crate::error::Result;
use crate::plan::RecoveryOptions;
use crate::report::Report;
use crate::salvage::SalvageOptions;

#[derive(Args)]
pub struct OutputArgs {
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
    /// Rows for each commit [default: all in one]
    #[arg(long, value_name = "N")]
    chunk_size: Option<NonZeroU64>,
    /// SQL to run on the output before it is verified
    #[arg(long, value_name = "FILE.sql")]
    after: Option<PathBuf>,
    /// Load your own SQLite extension, for the output's collations, functions, tokenizers and modules; repeatable
    #[arg(long, value_name = "PATH")]
    load_extension: Vec<PathBuf>,
    /// What becomes of rows whose parent is missing
    #[arg(long, value_name = "HOW", default_value = "keep")]
    orphans: Orphans,
    /// Print the report as one JSON document
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Orphans {
    /// They stay in their table, and the report lists them as violations
    Keep,
    /// They move to lost_and_found, and so do their own children
    Aside,
}

impl OutputArgs {
    pub fn options(&self, recovery: RecoveryOptions) -> SalvageOptions {
        SalvageOptions {
            recovery,
            output: self.output.clone(),
            report: self.report.clone(),
            allow_partial: self.allow_partial,
            overwrite: self.overwrite,
            chunk_size: self.chunk_size.map(NonZeroU64::get),
            after: self.after.clone(),
            extensions: self.load_extension.clone(),
            orphans_aside: self.orphans == Orphans::Aside,
        }
    }

    /// Prints the report, and returns the exit status. `source` is the file whose place the output would take.
    /// `details` is what only this command has to say; it follows the table of rows.
    pub(super) fn present(
        &self,
        source: &Path,
        options: &SalvageOptions,
        report: &Report,
        details: Text,
    ) -> Result<Status> {
        if self.json { console::print_json(report) } else { show::summary(source, options, report, details).print() }?;
        Ok(if !report.complete && report.output.is_none() {
            Status::Withheld
        } else {
            Status::done_if(report.complete)
        })
    }
}
