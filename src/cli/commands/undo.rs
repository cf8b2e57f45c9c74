use std::path::PathBuf;

use clap::{ArgGroup, Args};

use crate::cli::Status;
use crate::cli::args::{ReadArgs, SourceArg};
use crate::cli::bars::Bars;
use crate::cli::console::Text;
use crate::cli::output::OutputArgs;
use crate::error::Result;
use crate::finding::Code;
use crate::plan::RecoveryOptions;
use crate::report::Report;
use crate::terminal::PLAIN;
use crate::undo::{self, UndoOptions};
use crate::words::sentence;

/// Write today's database without what a commit did, or with a table's deleted rows put back
///
/// Later commits are kept. A row that was changed again since, or whose key is now taken, is a conflict: today's row
/// stays and is noted, the old one goes to lost_and_found, and the result is not complete. The source is only read.
#[derive(Args)]
#[command(group(ArgGroup::new("mistake").required(true)))]
#[command(after_help = "Examples:
  sqlite-rescue undo state.db --commit 4 --output undone.db
  sqlite-rescue undo state.db --table messages --allow-partial

Exit status: 0 complete, 3 written but not complete, 4 not complete and only the report written, 1 failed")]
pub struct Undo {
    #[command(flatten)]
    source: SourceArg,
    /// Reverse this commit, as `history` numbers it; repeatable
    #[arg(long = "commit", value_name = "N", group = "mistake", value_delimiter = ',')]
    commits: Vec<u32>,
    /// Put back this table's deleted rows, and the table if it was dropped; repeatable
    #[arg(long = "table", value_name = "NAME", group = "mistake")]
    tables: Vec<String>,
    /// An older copy that supplies rows which the source no longer has; repeat it, newest first
    #[arg(long = "backup", value_name = "FILE")]
    backups: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    read: ReadArgs,
}

impl Undo {
    pub(super) fn run(self) -> Result<Status> {
        let source = self.source.path();
        let recovery = RecoveryOptions { read: self.read.options(), backups: self.backups, ..Default::default() };
        let options =
            UndoOptions { salvage: self.output.options(recovery), commits: self.commits, tables: self.tables };
        let report = undo::undo(&source, &options, &Bars::new())?;
        self.output.present(&source, &options.salvage, &report, details(&report))
    }
}

fn details(report: &Report) -> Text {
    let mut text = Text::default();
    let told = [Code::CommitUndone, Code::RowsUndeleted, Code::RowsLeftOut];
    let mut undone =
        told.iter().flat_map(|&code| report.assessment.findings.iter().filter(move |it| it.code == code)).peekable();
    if undone.peek().is_some() {
        text.heading(PLAIN, "Undone");
    }
    undone.for_each(|finding| text.line(format!("  {}", sentence(&finding.message))));
    text
}
