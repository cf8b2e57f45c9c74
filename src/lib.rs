//! Gets the surviving rows out of a damaged SQLite file, into a fresh, verified database.

mod btree;
pub mod carve;
mod diagnosis;
mod dump;
mod error;
mod finding;
mod format;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod pager;
mod plan;
mod platform;
mod postmortem;
mod progress;
mod report;
pub mod runbook;
mod salvage;
mod schema;
mod source;
mod survey;
mod wal;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use dump::{DUMP_VERSION, DumpFormat, DumpOptions, PageImage, View, dump};
pub use error::{Error, ErrorKind, Result};
pub use finding::{Code, Finding, Severity};
pub use plan::RecoveryOptions;
pub use postmortem::{PostmortemOptions, postmortem};
pub use progress::{Progress, Stage};
pub use report::{
    Assessment, CellCounts, FileRole, ForeignKeyViolation, Holder, Incident, InputFile, Inspection, Origin, OutputFile,
    REPORT_VERSION, Report, SkippedRange, SourceReport, TableReport, TableStatus,
};
pub use salvage::{SalvageOptions, inspect, salvage};
pub use source::{ReadOptions, Sidecar};
