use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::Path;

use clap::Args;
use serde::Serialize;

use crate::carve::literal;
use crate::cli::Status;
use crate::cli::args::{ReadArgs, SourceArg};
use crate::cli::bars::Bars;
use crate::cli::console::Column::{Left, Right};
use crate::cli::console::{self, Text};
use crate::cli::shell::Invocation;
use crate::error::Result;
use crate::format::printable;
use crate::source::ReadOptions;
use crate::terminal::{DOUBTFUL, PLAIN, safe_json};
use crate::undo::{self, Commit, RowChange, RowCounts, RowVersion};
use crate::words::{counted, listed, number, sentence};

/// List the commits in the log, with the rows and definitions that each one changed
///
/// The log is the WAL, or a persistent journal, which holds only the last commit. The numbers are those that
/// `undo --commit` and --as-of take.
#[derive(Args)]
#[command(after_help = "Examples:
  sqlite-rescue history state.db
  sqlite-rescue history state.db --table messages --rowid 7

Exit status: 0 done, even if the log is empty or overwritten in part, 1 failed")]
pub struct History {
    #[command(flatten)]
    source: SourceArg,
    /// Show this table's changed rows, before and after
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Show only this row
    #[arg(long, value_name = "N", requires = "table", allow_negative_numbers = true)]
    rowid: Option<i64>,
    /// Print one JSON object on each line: a commit, or with --table a changed row
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    read: ReadArgs,
}

impl History {
    pub(super) fn run(self) -> Result<Status> {
        let (source, read) = (self.source.path(), self.read.options());
        let mut out = BufWriter::new(io::stdout().lock());
        let (found, mut written) = match &self.table {
            None => (undo::history(&source, &read, &Bars::new())?, Ok(())),
            Some(table) => {
                let (mut written, mut rows) = (Ok(()), 0);
                let mut found = undo::row_history(&source, &read, table, &(), |row| {
                    if self.rowid.is_none_or(|rowid| row.rowid == Some(rowid)) {
                        written = if self.json { json_line(&mut out, &row) } else { show_row(&mut out, &row) };
                        rows += 1;
                    }
                    if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                })?;
                found.warnings.insert(0, rows_conclusion(&found, rows));
                (found, written)
            }
        };
        if self.json && self.table.is_none() {
            written = found.commits.iter().try_for_each(|commit| json_line(&mut out, commit));
        }
        written.and_then(|()| out.flush()).map_err(console::stdout_error)?;
        drop(out);
        if self.json || self.table.is_some() {
            found.warnings.iter().for_each(|warning| drop(writeln!(io::stderr(), "{}", printable(warning))));
        } else {
            describe(&source, &read, &found).print()?;
        }
        Ok(Status::Done)
    }
}

fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", safe_json(serde_json::to_string(value)?))
}

fn rows_conclusion(found: &undo::History, rows: u64) -> String {
    let doubtful: Vec<_> = found.commits.iter().filter(|it| !it.complete).map(|it| it.commit).collect();
    let more = if doubtful.is_empty() { String::new() } else { format!(" There may be more in {}.", listed(doubtful)) };
    format!("{} in {}.{more}", counted(rows, "change"), counted(found.commits.len() as u64, "commit"))
}

fn show_row(out: &mut impl Write, row: &RowChange) -> io::Result<()> {
    let action = match (&row.before, &row.after) {
        (None, _) => "inserted",
        (_, None) => "deleted",
        _ => "updated",
    };
    let rowid = row.rowid.map_or("a row".to_owned(), |rowid| format!("rowid {rowid}"));
    writeln!(out, "commit {} {action} {rowid}", row.commit)?;
    for (label, version) in [("before:", &row.before), ("after: ", &row.after)] {
        let Some(RowVersion { columns, values }) = version else { continue };
        let pairs: Vec<_> = columns.iter().zip(values).map(|(name, it)| format!("{name} = {}", literal(it))).collect();
        writeln!(out, "  {label} {}", printable(&pairs.join(", ")))?;
    }
    Ok(())
}

fn describe(source: &Path, read: &ReadOptions, found: &undo::History) -> Text {
    let mut text = Text::default();
    let columns =
        [Right("commit"), Left("table"), Right("inserted"), Right("updated"), Right("deleted"), Left("other changes")];
    let style = |commit: &Commit| if commit.complete { PLAIN } else { DOUBTFUL };
    let rows: Vec<_> =
        found.commits.iter().flat_map(|it| lines(it).into_iter().map(|line| (style(it), line))).collect();
    if !rows.is_empty() {
        text.table(&columns, &rows);
        text.gap();
    }
    found.warnings.iter().for_each(|warning| text.line(warning));
    let mut doubts: Vec<_> = found.commits.iter().filter_map(|it| Some((it.doubt.as_ref()?, it.commit))).collect();
    doubts.sort_unstable();
    for alike in doubts.chunk_by(|a, b| a.0 == b.0) {
        let numbers = listed(alike.iter().map(|(_, commit)| commit));
        text.line(format!("Commit{} {numbers}: {}", if alike.len() == 1 { "" } else { "s" }, sentence(alike[0].0)));
    }
    text.gap();
    let undo = || Invocation::ours("undo").path(source).logs(read).key(read);
    if found.commits.is_empty() {
        text.line("No log holds a commit. SQLite removes the WAL when the last connection closes.");
    } else {
        text.command("To take back commit N and keep the later ones:", &undo().option("--commit", ["N"]));
        let earlier = Invocation::ours("salvage").path(source).logs(read).key(read).option("--as-of", ["N"]);
        text.command("To get the whole database as it was after commit N:", &earlier);
    }
    if found.commits.is_empty() || !doubts.is_empty() {
        text.command("To put back the deleted rows that lie in free space:", &undo().option("--table", ["NAME"]));
    }
    text
}

/// A line for each table, and for each other change.
fn lines(commit: &Commit) -> Vec<Vec<String>> {
    let objects = commit.schema.iter().filter(|change| !change.internal).map(|change| {
        let old_name = change.old_name.as_ref().map_or(String::new(), |old| format!("{old} to "));
        format!("{} {} {old_name}{}", change.change.name(), change.kind, change.name)
    });
    let settings = commit.settings.iter().map(|(name, values)| format!("{name} {} to {}", values[0], values[1]));
    let mut others: Vec<_> = objects.chain(settings).chain(commit.vacuum.then(|| "VACUUM".to_owned())).collect();
    let tables = if commit.tables.is_empty() && others.is_empty() { &commit.internal_tables } else { &commit.tables };
    if !commit.complete {
        others.push(format!("not known in full; wrote {}", counted(commit.pages, "page")));
    } else if tables.is_empty() && others.is_empty() {
        others.push("no row changed".to_owned());
    }
    let cells = |(name, counts): (&String, &RowCounts)| {
        let cell = |count| match (count, counts.at_least) {
            (0, false) => "-".to_owned(),
            (0, true) => "?".to_owned(),
            (_, at_least) => number(count) + if at_least { "+" } else { "" },
        };
        [name.clone(), cell(counts.inserted), cell(counts.updated), cell(counts.deleted)]
    };
    let (count, mut tables, mut others) =
        (tables.len().max(others.len()), tables.iter().map(cells), others.into_iter());
    let line = |at| {
        let number = if at == 0 { commit.commit.to_string() } else { String::new() };
        [number].into_iter().chain(tables.next().unwrap_or_default()).chain(others.next()).collect()
    };
    (0..count).map(line).collect()
}
