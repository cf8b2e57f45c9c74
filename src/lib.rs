//! Gets the surviving rows out of a damaged SQLite file, into a fresh, verified database.
//!
//! The source and its WAL or journal are parsed by this crate and only read; SQLite sees nothing but the output.
//!
//! # Salvaging from an application
//!
//! Close your connections first (see [below](#files-that-your-process-has-open)). Then call
//! [`salvage()`] and act on its [`Report`]. Here a file loses its header and a table's root page, and no rows:
//!
//! ```
//! use sqlite_rescue::{SalvageOptions, salvage};
//!
//! let folder = tempfile::tempdir()?;
//! let (source, output) = (folder.path().join("app.db"), folder.path().join("recovered.db"));
//! let count = |path| {
//!     rusqlite::Connection::open(path)?.query_row("SELECT count(*) FROM notes", [], |row| row.get::<_, i64>(0))
//! };
//!
//! rusqlite::Connection::open(&source)?.execute_batch(
//!     "CREATE TABLE notes(id INTEGER PRIMARY KEY, body TEXT);
//!      WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
//!      INSERT INTO notes SELECT i, 'note number ' || i FROM n;",
//! )?;
//! let mut bytes = std::fs::read(&source)?;
//! bytes[..16].fill(0);
//! bytes[4096..8192].fill(0);
//! std::fs::write(&source, bytes)?;
//! assert!(count(&source).is_err());
//!
//! let mut options = SalvageOptions::default();
//! options.output = Some(output.clone());
//! let report = salvage(&source, &options, &())?;
//!
//! assert!(report.complete);
//! assert_eq!(report.assessment.tables["notes"].rows, 1000);
//! assert_eq!(count(&output)?, 1000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Loss is not an [`Error`]: `Ok` means that there is a report. If [`Report::complete`] is false, the output is
//! written only with [`SalvageOptions::allow_partial`], and [`TableReport::skipped_ranges`] says what is missing.
//!
//! Every call blocks until it is done, and works on several threads ([`ReadOptions::threads`]). Its last argument
//! receives [`Progress`]; `&()` ignores it. Options and results are `#[non_exhaustive]`, so start from `default()`.
//!
//! # Files that your process has open
//!
//! **Never pass this crate a database that your own process has open in SQLite,** not even to [`inspect`]. On Unix,
//! closing any descriptor of a file drops all the POSIX locks that the process holds on it. Every call here opens and
//! closes its files, so SQLite would lose its locks without knowing, and another process could then corrupt the
//! database. Close every connection first, or run the `sqlite-rescue` command, which has locks of its own.
//!
//! Other processes may have the file open, but a source that changes while it is read never gives a verified result.
//!
//! # The other jobs
//!
//! | Call | Job |
//! |---|---|
//! | [`inspect`] | Say what is damaged and what a salvage would return |
//! | [`runbook::snapshot()`], [`runbook::rank()`], [`runbook::install()`] | Preserve, choose among and replace copies |
//! | [`carve::records`] | Find deleted and superseded records |
//! | [`undo::history()`], [`undo::undo()`] | List the commits in the log, and take back a mistake |
//! | [`merge()`] | Join two copies that each have rows of their own |
//! | [`dump()`] | Show the header, pages, trees and logs |
//! | [`postmortem()`] | Write one HTML page about the damage |
//!
//! # Features
//!
//! `cli`, on by default, builds the `sqlite-rescue` command. With `default-features = false` the library builds
//! without the command's dependencies. Any other feature serves the project's own tests and is no part of the API.

#![warn(missing_docs)]

mod assess;
mod audit;
mod btree;
pub mod carve;
mod codec;
mod diagnosis;
mod dump;
mod error;
mod finding;
mod format;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod history;
mod layout;
mod merge;
mod named;
mod pager;
mod plan;
mod platform;
mod postmortem;
mod progress;
mod report;
mod resolve;
mod rows;
pub mod runbook;
mod salvage;
mod schema;
mod source;
mod survey;
mod terminal;
mod text_mode;
mod thresholds;
pub mod undo;
mod wal;
mod words;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "workloads")]
#[doc(hidden)]
pub mod workloads;

pub use assess::inspect;
pub use codec::{CipherSettings, Key};
pub use dump::{DUMP_VERSION, DumpFormat, DumpLine, DumpOptions, PageImage, View, dump};
pub use error::{Error, ErrorKind, Result};
pub use finding::{Code, Finding, Severity};
pub use merge::{Link, MergeOptions, merge};
pub use plan::RecoveryOptions;
pub use platform::clean_up_on_signals;
pub use postmortem::{PostmortemOptions, postmortem};
pub use progress::{Progress, Stage};
pub use report::{
    Assessment, BackupUse, CellCounts, CheckMethod, Encryption, Evidence, FileRole, ForeignKeyViolation, Holder,
    Incident, InputArchive, InputFile, Inspection, KeyRun, MergedTable, Origin, OutputFile, PageChecks, REPORT_VERSION,
    Report, SkippedRange, SourceReport, TableReport, TableStatus,
};
pub use salvage::{SalvageOptions, salvage};
pub use source::{ReadOptions, Sidecar};
