//! Taking back a mistake: what each commit did, and a database without what some of them did.
//!
//! ```no_run
//! use sqlite_rescue::undo::{UndoOptions, history, undo};
//!
//! let mut options = UndoOptions::default();
//! let found = history("state.db".as_ref(), &options.salvage.recovery.read, &())?;
//! let deleting = found.commits.iter().filter(|it| it.tables.get("messages").is_some_and(|rows| rows.deleted > 1000));
//! options.commits = deleting.map(|it| it.commit).collect();
//! let report = undo("state.db".as_ref(), &options, &())?;
//! assert!(report.complete);
//! # Ok::<(), sqlite_rescue::Error>(())
//! ```
//!
//! To read the database as it was after a commit, set [`ReadOptions::as_of`](crate::ReadOptions::as_of) in any call.

mod children;
mod commit;
mod commit_list;
mod table;

use std::path::Path;

pub use commit_list::{
    Commit, HISTORY_VERSION, History, RowChange, RowCounts, RowVersion, SchemaAction, SchemaChange, history,
    row_history,
};

use crate::error::{Error, ErrorKind, Result};

use crate::progress::Progress;
use crate::report::Report;
use crate::salvage::{SalvageOptions, salvage_edited};

/// What is undone, and where the result goes. Start from the default, and set either `commits` or `tables`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UndoOptions {
    /// How the source is read and the output written.
    pub salvage: SalvageOptions,
    /// The commits to reverse, by their numbers in [`history()`].
    pub commits: Vec<u32>,
    /// The tables whose deleted rows are put back.
    pub tables: Vec<String>,
}

/// Writes the database in `source` without what [`UndoOptions::commits`] did, or with the deleted rows of
/// [`UndoOptions::tables`] put back. It is verified and reported on as a [`salvage`](crate::salvage()) is.
///
/// Do not call it on a [file that your process has open](crate#files-that-your-process-has-open) in SQLite.
pub fn undo(source: &Path, options: &UndoOptions, progress: &dyn Progress) -> Result<Report> {
    if options.commits.is_empty() == options.tables.is_empty() {
        let next_step = "Give --commit for a commit that `history` lists, or else --table.";
        return Err(Error::new(ErrorKind::Usage, source, "an undo takes either commits or tables", next_step));
    }
    salvage_edited(source, &options.salvage, progress, |plan, recovery| {
        if options.commits.is_empty() {
            table::edits(plan, &options.tables, recovery, progress)
        } else {
            commit::edits(plan, &options.commits)
        }
    })
}
