//! The commits in a source's log, for people and scripts. These types are also the JSON format.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::carve::{self, Value};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::Code;
use crate::format::{self, Encoding, Header};
use crate::history::{self, Definition, StoredRow, TableChanges};
use crate::named::named;
use crate::progress::{Progress, Stage};
use crate::resolve::Resolved;
use crate::schema::{Affinity, Entry, Role, Schema};
use crate::source::{ReadOptions, Source, with_threads};
use crate::words::{counted, sentence};

/// The version of [`Commit`] and [`RowChange`] as JSON.
pub const HISTORY_VERSION: u32 = 1;

/// The commits that a source's log still holds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct History {
    /// The oldest first.
    pub commits: Vec<Commit>,
    /// Sentences on what limits the list.
    pub warnings: Vec<String>,
}

/// What one commit did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Commit {
    /// [`HISTORY_VERSION`].
    pub version: u32,
    /// From 1. It holds only for these files: SQLite starts the log afresh from time to time.
    pub commit: u32,
    /// The user's tables in which it changed rows, or may have.
    pub tables: BTreeMap<String, RowCounts>,
    /// The same for SQLite's own tables, and those that serve a search table.
    pub internal_tables: BTreeMap<String, RowCounts>,
    /// The objects that it created, altered, renamed or dropped.
    pub schema: Vec<SchemaChange>,
    /// `user_version` and `application_id`, if it changed them: the values before and after.
    pub settings: BTreeMap<String, Vec<i32>>,
    /// It wrote the whole file anew.
    pub vacuum: bool,
    /// How many pages it wrote.
    pub pages: u64,
    /// It did nothing but what is listed.
    pub complete: bool,
    /// Why it may have done more.
    pub doubt: Option<String>,
}

/// How many rows of a table a commit changed. A row whose key changed counts as deleted and inserted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RowCounts {
    /// Rows that only the state after it has.
    pub inserted: u64,
    /// Rows that both states have, with other values.
    pub updated: u64,
    /// Rows that only the state before it has.
    pub deleted: u64,
    /// Present, and true, if pages of the table are overwritten or damaged, so that more rows may have changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub at_least: bool,
}

/// A change to one object of the schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SchemaChange {
    /// What became of it.
    pub change: SchemaAction,
    /// `table`, `index`, `view` or `trigger`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Its name after the commit, or before it if it was dropped.
    pub name: String,
    /// Its earlier name, if it was renamed.
    pub old_name: Option<String>,
    /// It is one of SQLite's own tables, or serves a search table.
    pub internal: bool,
    /// Its SQL before the commit.
    pub before: Option<String>,
    /// Its SQL after the commit.
    pub after: Option<String>,
}

named! {
    /// What a commit did to an object of the schema.
    SchemaAction {
        /// It is new.
        Created = "created",
        /// Its SQL changed.
        Altered = "altered",
        /// A table got another name.
        Renamed = "renamed",
        /// It is gone.
        Dropped = "dropped",
    }
}

/// One row before and after a commit.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RowChange {
    /// [`HISTORY_VERSION`].
    pub version: u32,
    /// The commit's number.
    pub commit: u32,
    /// The table's name after the commit, or before it if it was dropped.
    pub table: String,
    /// Null in a WITHOUT ROWID table.
    pub rowid: Option<i64>,
    /// Null if the row was inserted.
    pub before: Option<RowVersion>,
    /// Null if the row was deleted.
    pub after: Option<RowVersion>,
}

/// A row at one time.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RowVersion {
    /// The table's columns at that time, in declared order and without virtual ones.
    pub columns: Vec<String>,
    /// One for each column. All are unknown if a page of the row is lost.
    pub values: Vec<Value>,
}

/// Lists the commits in the WAL of `source`, or the last one if a persistent journal still holds it.
///
/// Do not call it on a [file that your process has open](crate#files-that-your-process-has-open) in SQLite.
pub fn history(source: &Path, options: &ReadOptions, progress: &dyn Progress) -> Result<History> {
    list(&open(source, options, progress)?, progress, |_, _, _| ControlFlow::Continue(()))
}

/// As [`history()`], and hands `sink` each row that a commit changed in `table`, the oldest commit first.
pub fn row_history(
    source: &Path,
    options: &ReadOptions,
    table: &str,
    progress: &dyn Progress,
    mut sink: impl FnMut(RowChange) -> ControlFlow<()>,
) -> Result<History> {
    let resolved = open(source, options, progress)?;
    let schema = &resolved.survey.schema;
    // A full-text table keeps its rows in another.
    let shadows = schema.find(table).and_then(|id| schema.virtual_table(id)).into_iter().flat_map(|it| &it.shadows);
    let content = shadows.filter(|(suffix, _)| suffix == "content").map(|&(_, id)| schema.name(id)).next();
    let is_wanted = |it: &Arc<Definition>| it.entry.name.eq_ignore_ascii_case(content.unwrap_or(table));
    let mut is_known = schema.find(table).is_some();
    let found = list(&resolved, progress, |history, commit, changes| {
        if !changes.before.iter().chain(&changes.after).any(is_wanted) {
            return ControlFlow::Continue(());
        }
        is_known = true;
        changes.rows.iter().try_for_each(|row| {
            let [before, after] = [(row.before, &changes.before), (row.after, &changes.after)]
                .map(|(stored, table)| row_version(history, row.rowid, stored?, table.as_ref()?, schema.encoding()));
            let table = changes.name().to_owned();
            sink(RowChange { version: HISTORY_VERSION, commit, table, rowid: row.rowid, before, after })
        })
    })?;
    let names_it =
        |it: &SchemaChange| it.old_name.iter().chain([&it.name]).any(|name| name.eq_ignore_ascii_case(table));
    if is_known || found.commits.iter().flat_map(|it| &it.schema).any(names_it) {
        return Ok(found);
    }
    let cause = format!("it has no table named {table}, and had none in any commit");
    Err(Error::new(ErrorKind::Usage, source, cause, "Run `history` without --table to list what changed."))
}

fn open(source: &Path, options: &ReadOptions, progress: &dyn Progress) -> Result<Resolved> {
    with_threads(options, || Resolved::of(&Arc::new(Source::open(source, options)?), options, progress))
}

fn list(
    resolved: &Resolved,
    progress: &dyn Progress,
    mut visit: impl FnMut(&history::History, u32, &TableChanges) -> ControlFlow<()>,
) -> Result<History> {
    let (history, schema) = (history::History::of(&resolved.survey), &resolved.survey.schema);
    let (mut commits, mut internal) = (Vec::new(), internal_names(schema));
    progress.begin(Stage::Plan, history.log().count().into());
    for commit in history.commits() {
        let old_objects = commit.schema.iter().filter_map(|change| change.before.as_ref());
        for search in old_objects.filter(|it| it.entry.kind == "table" && it.table.is_none()) {
            internal.extend(internal_names(&Schema::build(vec![search.entry.clone()], schema.encoding()).0));
        }
        commits.push(summarise(&commit, history.log().pages(commit.number).len()));
        if commit.tables.iter().try_for_each(|table| visit(&history, commit.number, table)).is_break() {
            break;
        }
        progress.advance(1);
    }
    let is_internal = |name: &String| name.starts_with("sqlite_") || internal.contains(name);
    for commit in &mut commits {
        commit.internal_tables = commit.tables.extract_if(.., |name, _| is_internal(name)).collect();
        commit.schema.iter_mut().for_each(|change| change.internal = is_internal(&change.name));
    }
    Ok(History { warnings: warnings(resolved, &history, &commits), commits })
}

fn internal_names(schema: &Schema) -> BTreeSet<String> {
    schema.tables().filter(|(_, table)| table.role != Role::User).map(|(id, _)| schema.name(id).to_owned()).collect()
}

fn summarise(commit: &history::Commit, pages: usize) -> Commit {
    let mut tables: BTreeMap<String, RowCounts> = BTreeMap::new();
    for table in &commit.tables {
        let counts = tables.entry(table.name().to_owned()).or_default();
        counts.at_least |= !table.is_whole;
        for row in &table.rows {
            *match (row.before, row.after) {
                (None, _) => &mut counts.inserted,
                (_, None) => &mut counts.deleted,
                _ => &mut counts.updated,
            } += 1;
        }
    }
    let setting = |name: &str, read: fn(&Header) -> i32| {
        let [before, after] = commit.headers?.each_ref().map(read);
        (before != after).then(|| (name.to_owned(), vec![before, after]))
    };
    let settings = [setting("user_version", Header::user_version), setting("application_id", Header::application_id)];
    Commit {
        version: HISTORY_VERSION,
        commit: commit.number,
        tables,
        internal_tables: BTreeMap::new(),
        schema: commit.schema.iter().filter_map(schema_change).collect(),
        settings: settings.into_iter().flatten().collect(),
        vacuum: commit.is_vacuum,
        pages: pages as u64,
        complete: commit.is_whole(),
        doubt: commit.shortfall().map(str::to_owned),
    }
}

fn schema_change(change: &history::SchemaChange) -> Option<SchemaChange> {
    let Entry { kind, name, .. } = change.object()?.entry.clone();
    let old_name = change.before.as_ref().map(|it| it.entry.name.clone()).filter(|old| *old != name);
    let [before, after] = [&change.before, &change.after].map(|it| it.as_ref()?.entry.sql.clone());
    let change = match (&before, &after) {
        (None, _) => SchemaAction::Created,
        (_, None) => SchemaAction::Dropped,
        _ if old_name.is_some() => SchemaAction::Renamed,
        _ => SchemaAction::Altered,
    };
    Some(SchemaChange { change, kind, name, old_name, internal: false, before, after })
}

fn row_version(
    history: &history::History,
    rowid: Option<i64>,
    stored: StoredRow,
    definition: &Definition,
    encoding: Encoding,
) -> Option<RowVersion> {
    let table = definition.table.as_ref()?;
    let mut values: BTreeMap<_, _> = table.fields.iter().map(|&column| (column, Value::Unknown)).collect();
    for (&column, value) in table.fields.iter().zip(history.values(stored, table).unwrap_or_default()) {
        let value = match value {
            format::Value::Integer(whole) if table.columns[column].affinity == Affinity::Real => {
                Value::Real(whole as f64)
            }
            value => carve::convert(value, encoding),
        };
        values.insert(column, value);
    }
    values.extend(table.rowid_alias.zip(rowid.map(Value::Integer)));
    let columns = values.keys().map(|&column| table.columns[column].name.clone()).collect();
    Some(RowVersion { columns, values: values.into_values().collect() })
}

fn warnings(resolved: &Resolved, history: &history::History, commits: &[Commit]) -> Vec<String> {
    let of_logs = [Code::WalStale, Code::WalForeign, Code::WalUnreadable, Code::WalFrameDamaged, Code::JournalStale];
    let of_files = resolved.survey.pages.pager.source.findings();
    let findings = resolved.findings.iter().filter(|it| of_logs.contains(&it.code));
    let findings = findings.chain(of_files.iter().filter(|it| it.is_loss() || it.code == Code::LogIgnored));
    let mut warnings: Vec<_> = findings.map(|finding| sentence(&finding.message)).collect();
    let (overwritten, doubtful) =
        (history.log().overwritten_in(0).count() as u64, commits.iter().filter(|it| !it.complete).count() as u64);
    if overwritten > 0 {
        warnings.push(format!(
            "A checkpoint seems to have overwritten {} of the main file. What such a page held before its first \
             commit here is gone, so earlier states may not be whole, and {} may have done more than is listed.",
            counted(overwritten, "page"),
            counted(doubtful, "commit"),
        ));
    }
    if history.log().is_of_journal() {
        warnings.push("This is the last transaction of a persistent journal, which keeps no earlier ones.".to_owned());
    }
    warnings
}
