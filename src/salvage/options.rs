use std::path::{Path, PathBuf};

use crate::plan::RecoveryOptions;
use crate::platform::with_suffix;

/// What a salvage writes, and where. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SalvageOptions {
    /// Which rows are wanted, and what may supply them.
    pub recovery: RecoveryOptions,
    /// The new database; by default `<source's name>.recovered.db` in the current folder.
    pub output: Option<PathBuf>,
    /// The report; by default `<output>.recovery.json`.
    pub report: Option<PathBuf>,
    /// Write the output even if it is not complete.
    pub allow_partial: bool,
    /// Replace an existing output and report. A source is never replaced.
    pub overwrite: bool,
    /// Rows for each commit; by default one commit holds them all.
    pub chunk_size: Option<u64>,
    /// SQL to run on the output before it is verified.
    pub after: Option<PathBuf>,
    /// SQLite extensions of your own that supply the output's collations, functions, tokenizers and modules.
    /// Their code runs in this process, and the SQL in the source can call what they define.
    pub extensions: Vec<PathBuf>,
    /// Move each row whose parent is missing to `lost_and_found`, and then its own children.
    pub orphans_aside: bool,
}

impl SalvageOptions {
    /// Where the output of salvaging `source` goes.
    pub fn output_path(&self, source: &Path) -> PathBuf {
        let default = || with_suffix(Path::new(source.file_name().unwrap_or("source".as_ref())), ".recovered.db");
        self.output.clone().unwrap_or_else(default)
    }

    /// Where the report of salvaging `source` goes.
    pub fn report_path(&self, source: &Path) -> PathBuf {
        self.report.clone().unwrap_or_else(|| with_suffix(&self.output_path(source), ".recovery.json"))
    }
}
