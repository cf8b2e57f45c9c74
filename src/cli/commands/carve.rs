use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::carve::{self, Confidence, Destination, Format, Kind, Options, Summary};
use crate::cli::Status;
use crate::cli::args::{ReadArgs, SourceArg};
use crate::cli::bars::Bars;
use crate::error::Result;
use crate::words::size_text;

/// Find deleted, superseded and uncommitted records, and say where each one lies
///
/// Free space, freed pages and the logs are searched; copies of live rows are left out. A value that cannot be known
/// is marked as unknown, never guessed.
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue carve state.db --table messages
  sqlite-rescue carve state.db --format sqlite --output deleted.db

Exit status: 0 done, whether or not anything was found, 1 failed")]
pub struct Carve {
    #[command(flatten)]
    source: SourceArg,
    /// Only records that are or could be from this table, live or dropped; repeatable
    #[arg(long = "table", value_name = "NAME")]
    tables: Vec<String>,
    /// Leave out records with less confidence
    #[arg(long, value_name = "LEVEL", default_value = "medium")]
    min_confidence: Level,
    /// Only records of this kind; repeatable [default: rows, and with --min-confidence low and no --table, all]
    #[arg(long = "kind", value_name = "KIND")]
    kinds: Vec<KindArg>,
    /// Also write each blob as a file, into this new or empty folder
    #[arg(long, value_name = "DIR")]
    blobs: Option<PathBuf>,
    /// Add to a CSV the columns for kind, deleting commit, all places and the source's hashes
    #[arg(long)]
    details: bool,
    /// How the records are written
    #[arg(long, default_value = "text")]
    format: FormatArg,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "PATH", required_if_eq("format", "sqlite"))]
    output: Option<PathBuf>,
    /// Replace an existing output; a source is never replaced
    #[arg(long, requires = "output")]
    overwrite: bool,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    /// Also the best of several readings, whose values may be wrong
    Low,
    /// Also cells that lost their start or end, and have only one reading
    Medium,
    /// Only untouched cells
    High,
}

#[derive(Clone, Copy, ValueEnum)]
enum KindArg {
    /// Rows of tables
    Row,
    /// Index entries whose row is gone
    #[value(alias = "index_entry")]
    IndexEntry,
    /// The words of deleted texts that a full-text index still has
    #[value(alias = "search_words")]
    SearchWords,
    /// Freed overflow pages whose cell is gone
    Overflow,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatArg {
    /// For people; long values are shortened
    Text,
    /// One JSON object on each line
    Jsonl,
    /// Safe to open in a spreadsheet
    Csv,
    /// A database with a table for each source table; needs --output
    Sqlite,
}

impl Carve {
    pub(super) fn run(self) -> Result<Status> {
        let min_confidence = match self.min_confidence {
            Level::Low => Confidence::Low,
            Level::Medium => Confidence::Medium,
            Level::High => Confidence::High,
        };
        let format = match if self.json { FormatArg::Jsonl } else { self.format } {
            FormatArg::Text => Format::Text,
            FormatArg::Jsonl => Format::Jsonl,
            FormatArg::Csv => Format::Csv,
            FormatArg::Sqlite => Format::Sqlite,
        };
        let kinds = self.kinds.iter().map(|kind| match kind {
            KindArg::Row => Kind::Row,
            KindArg::IndexEntry => Kind::IndexEntry,
            KindArg::SearchWords => Kind::SearchWords,
            KindArg::Overflow => Kind::Overflow,
        });
        let (read, kinds) = (self.read.options(), kinds.collect());
        let options =
            Options { read, tables: self.tables, min_confidence, kinds, blobs: self.blobs, details: self.details };
        let mut stdout = io::stdout().lock();
        // A bar would be drawn among records that go to the terminal.
        let bars = Bars::shown_if(self.output.is_some() || !io::IsTerminal::is_terminal(&stdout));
        let destination = match &self.output {
            Some(path) if self.overwrite => Destination::Overwrite(path),
            Some(path) => Destination::NewFile(path),
            None => Destination::Stream(&mut stdout),
        };
        let summary = carve::export(&self.source.path(), &options, format, destination, &bars)?;
        drop(bars);
        let _ = writeln!(io::stderr(), "{}", conclusion(summary, format == Format::Text).join("\n"));
        Ok(Status::Done)
    }
}

/// `is_text` says that the records, if there are any, were followed by the source's hashes already.
fn conclusion(summary: Summary, is_text: bool) -> Vec<String> {
    let mut lines = vec![format!("Records found: {}.", summary.records)];
    if summary.live_copies > 0 {
        lines.push(format!("Stale copies of live rows left out: {}.", summary.live_copies));
    }
    if summary.index_workings > 0 {
        let count = summary.index_workings;
        lines.push(format!("Cells of a search index's workings left out: {count}. To see them, name their --table."));
    }
    if summary.below_confidence > 0 {
        let count = summary.below_confidence;
        lines.push(format!("Less certain records left out: {count}. To see them, use --min-confidence low."));
    }
    if summary.other_traces > 0 {
        let count = summary.other_traces;
        lines.push(format!("Other traces left out: {count}. To see them, use --kind index-entry --kind overflow."));
    }
    if summary.has_unread_words {
        lines.push("A full-text index may still have deleted words. To see them, use --kind search-words.".to_owned());
    }
    let [bytes, zeros, unexplained] =
        [summary.free_space.bytes, summary.free_space.zeros, summary.free_space.unexplained].map(size_text);
    lines.push(format!("Free space searched: {bytes}. Zeros: {zeros}. Unexplained: {unexplained}."));
    if summary.wiped {
        lines.push("Nearly all freed space is zeroed: secure_delete seems to have been on.".to_owned());
    }
    if !is_text || summary.records == 0 {
        lines.extend(summary.origin_lines());
    }
    lines.extend(summary.warnings);
    lines
}
