//! The steps around a salvage: preserve the evidence, choose among the copies, put the result in place.
//!
//! ```no_run
//! use sqlite_rescue::runbook::{self, InstallOptions, SnapshotOptions};
//! use sqlite_rescue::{SalvageOptions, salvage};
//!
//! let live = std::path::Path::new("state.db");
//! let snapshot = runbook::snapshot(live, "snapshots".as_ref(), &SnapshotOptions::default(), &())?;
//! let options = SalvageOptions::default();
//! if salvage(&snapshot.folder, &options, &())?.complete {
//!     runbook::install(&options.output_path(&snapshot.folder), live, &InstallOptions::default(), &())?;
//! }
//! # Ok::<(), sqlite_rescue::Error>(())
//! ```

mod files;
mod health;
mod install;
mod json_path;
mod rank;
mod snapshot;

pub use health::{Health, TableHealth};
pub use install::{GivenUp, INSTALL_VERSION, InstallOptions, InstallStep, Installation, install};
pub use rank::{
    Age, AgeOrigin, Candidate, MergeAdvice, RANK_VERSION, RankOptions, Ranking, Recommendation, Verdict, rank,
};
pub use snapshot::{
    CheckStatus, CopyStatus, FileCheck, Manifest, SNAPSHOT_VERSION, Snapshot, SnapshotCheck, SnapshotFile,
    SnapshotOptions, snapshot, verify_snapshot,
};
