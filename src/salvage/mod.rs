//! From a plan to a verified database and its report. The only module that uses SQLite.

mod after;
mod expressions;
mod options;
mod search;
mod sqlite;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

use std::path::Path;

pub use options::SalvageOptions;

use crate::error::{Error, ErrorKind, Result};
use crate::plan::RecoveryOptions;
use crate::progress::Progress;
use crate::report::{Inspection, Report};

/// Writes the surviving rows of `source` to a new database, verifies it and writes the report.
///
/// Without [`SalvageOptions::allow_partial`], a result that is not complete leaves only the report.
pub fn salvage(source: &Path, _options: &SalvageOptions, _progress: &dyn Progress) -> Result<Report> {
    Err(Error::new(ErrorKind::Usage, source, "this build cannot read pages", "Use a later one."))
}

/// Says what is damaged in `source` and what a salvage would return. Writes nothing.
pub fn inspect(source: &Path, _options: &RecoveryOptions, _progress: &dyn Progress) -> Result<Inspection> {
    Err(Error::new(ErrorKind::Usage, source, "this build cannot read pages", "Use a later one."))
}
