use std::path::PathBuf;

use clap::Args;

use crate::cli::Status;
use crate::cli::args::{FillArgs, ReadArgs};
use crate::cli::bars::Bars;
use crate::cli::console::Column::{Left, Right};
use crate::cli::console::Text;
use crate::cli::output::OutputArgs;
use crate::error::Result;
use crate::merge::{Link, MergeOptions, merge};
use crate::plan::RecoveryOptions;
use crate::report::{MergedTable, Report};
use crate::terminal::PLAIN;
use crate::words::number;

/// Write a database with all of CURRENT, and the rows that only OTHER has
///
/// Use it when the application has started again, on an empty file or a backup, and has new rows. CURRENT keeps
/// every row and key. A row of OTHER whose number is taken gets a new one, and its children follow. Either file
/// may be damaged, and both are only read. The flags for reading a source apply to CURRENT.
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue merge state.db state.db.corrupt --output merged.db
  sqlite-rescue merge state.db old.db --base backup.db --link notes.author=users

Exit status: 0 complete, 3 written but not complete, 4 not complete and only the report written, 1 failed")]
pub struct Merge {
    /// The file that the application uses now
    current: PathBuf,
    /// The file that has the missing rows
    other: PathBuf,
    /// A copy from before the two parted, so that deletions and one-sided updates are respected
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// A relation that the schema does not declare; repeatable
    #[arg(long = "link", value_name = "CHILD.COLUMN=PARENT")]
    links: Vec<Link>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    fill: FillArgs,
    #[command(flatten)]
    read: ReadArgs,
}

impl Merge {
    pub(super) fn run(self) -> Result<Status> {
        let recovery = RecoveryOptions { read: self.read.options(), fillers: self.fill.fillers, ..Default::default() };
        let options = MergeOptions { salvage: self.output.options(recovery), base: self.base, links: self.links };
        let report = merge(&self.current, &self.other, &options, &Bars::new())?;
        self.output.present(&self.current, &options.salvage, &report, details(&report))
    }
}

fn details(report: &Report) -> Text {
    let row = |(name, it): (&String, &MergedTable)| {
        let counts =
            [it.shared, it.added, it.renumbered, it.updated, it.outdated, it.deleted, it.set_aside, it.removed];
        let cells = counts.map(|count| if count == 0 { String::new() } else { number(count) });
        counts.iter().any(|&count| count > 0).then(|| (PLAIN, [name.clone()].into_iter().chain(cells).collect()))
    };
    let rows: Vec<_> = report.merged.iter().filter_map(row).collect();
    let titles = ["in both", "added", "with a new key", "updated", "outdated", "deleted here", "set aside", "removed"];
    let mut text = Text::default();
    if !rows.is_empty() {
        text.heading(PLAIN, "The other file's rows");
        text.table(&Vec::from_iter([Left("table")].into_iter().chain(titles.map(Right))), &rows);
    }
    text
}
