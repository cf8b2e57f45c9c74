//! Checks an output on fresh connections, which cannot change it.

mod counts;
mod exceptions;
mod integrity;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::SystemTime;

pub use exceptions::{Exceptions, IndexException};

use super::search::{self, CheckResult};
use super::sqlite::{Db, Dialect, Failure, Outcome, Target, header, lossy_text};
use crate::error::{Error, Result};
use crate::format::Header;
use crate::progress::{Progress, Stage};
use crate::report::{FileRole, ForeignKeyViolation, OutputFile};
use crate::schema::{Entry, ObjectId, Schema};
use crate::source::{ReadOptions, SourceFile};

/// The work allowed to statements that evaluate the file's expressions row by row, for each byte of the file.
pub const ROW_STEPS_PER_BYTE: u64 = 1000;
/// The virtual tables are checked in this many groups: enough to share among threads, yet each has to read the schema.
const SEARCH_JOBS: usize = 8;
/// Complaints that are kept, which is as many as `integrity_check` gives by default.
const MAX_COMPLAINTS: usize = 100;

/// What the checks say of an output.
#[derive(Clone, Debug)]
pub struct Verification {
    pub opens_cleanly: bool,
    /// It opens, every check that could run passed, and each table had the rows that were written to it.
    pub passed: bool,
    /// `ok`, or the complaints.
    pub integrity_check: Vec<String>,
    pub foreign_key_check: Vec<ForeignKeyViolation>,
    pub unchecked: Vec<String>,
    /// The rows of every table that can be counted, virtual ones too.
    pub rows: BTreeMap<String, u64>,
    /// The size and hash of the file that was checked.
    pub file: OutputFile,
}

/// The results of some or all checks.
#[derive(Clone, Debug, Default)]
pub struct Checks {
    /// The state of the file that they hold for; `None` if they have not run.
    stamp: Option<Stamp>,
    opens_cleanly: bool,
    complaints: Vec<String>,
    violations: Vec<ForeignKeyViolation>,
    unchecked: Vec<String>,
    rows: BTreeMap<String, u64>,
    file: Option<OutputFile>,
    /// Tables whose rows may break a constraint.
    pub suspects: BTreeSet<String>,
    /// Indexes that do not match their tables.
    pub disagreeing: BTreeSet<String>,
    /// So many entries of an index on an expression differed that the rest of the file was not checked.
    pub is_cut_short: bool,
    /// A CHECK asks for the time in a way that only old versions allowed.
    pub check_uses_clock: bool,
    /// Virtual tables that failed their check.
    pub drifted: BTreeSet<String>,
    /// Those of them whose own data is at fault.
    pub altered: BTreeSet<String>,
}

impl Checks {
    fn complain(&mut self, complaint: String) {
        if self.complaints.len() < MAX_COMPLAINTS {
            self.complaints.push(complaint);
        }
    }

    fn merge(&mut self, other: Self) {
        other.complaints.into_iter().for_each(|complaint| self.complain(complaint));
        self.violations.extend(other.violations);
        self.unchecked.extend(other.unchecked);
        self.rows.extend(other.rows);
        self.file = self.file.take().or(other.file);
        self.suspects.extend(other.suspects);
        self.disagreeing.extend(other.disagreeing);
        self.is_cut_short |= other.is_cut_short;
        self.check_uses_clock |= other.check_uses_clock;
        self.drifted.extend(other.drifted);
        self.altered.extend(other.altered);
    }
}

type Stamp = (Header, u64, Option<SystemTime>);

fn stamp(target: Target<'_>) -> Result<Stamp> {
    let read = || {
        let metadata = target.path.metadata()?;
        Ok((header::read(target)?, metadata.len(), metadata.modified().ok()))
    };
    read().map_err(|error| Error::io(target.shown_as, "read", error))
}

/// Gives the verdict on an output to whose tables so many `rows` were written. The writer has made the `last` checks on
/// the file as it left it, so they run again only if the file has changed since.
pub fn verify<'a>(
    target: Target<'_>,
    last: &Checks,
    exceptions: &Exceptions,
    rows: impl Iterator<Item = (&'a str, u64)>,
    threads: usize,
    progress: &dyn Progress,
) -> Result<Verification> {
    let mut checks = if last.stamp == Some(stamp(target)?) {
        last.clone()
    } else {
        run_checks(target, exceptions, threads, progress).map_err(Failure::into_error)?
    };

    // The user's own SQL may add and remove rows, so the counts that must match are those from before it.
    let counted = if last.stamp.is_some() { last.rows.clone() } else { checks.rows.clone() };
    for (name, expected) in rows {
        if let Some(found) = counted.get(name).filter(|&&found| found != expected) {
            checks.complain(format!("{name} holds {found} rows, but {expected} were written"));
        }
    }
    let passed = checks.opens_cleanly && checks.complaints.is_empty();
    Ok(Verification {
        opens_cleanly: checks.opens_cleanly,
        passed,
        integrity_check: if passed { vec!["ok".to_owned()] } else { checks.complaints },
        foreign_key_check: checks.violations,
        unchecked: checks.unchecked,
        rows: checks.rows,
        file: checks.file.map_or_else(|| hash(target), Ok)?,
    })
}

fn hash(target: Target<'_>) -> Result<OutputFile> {
    let hashed = SourceFile::open_packed(target.path, FileRole::Main, &ReadOptions::default())?.describe();
    let path = target.shown_as.to_string_lossy().into_owned();
    Ok(OutputFile { path, bytes: hashed.bytes, sha256: hashed.sha256, encrypted: target.is_encrypted() })
}

#[derive(Clone, Copy)]
enum Job<'a> {
    Integrity,
    Index(ObjectId, Dialect),
    Searches(&'a [ObjectId]),
    Hash,
    Counts,
}

/// Runs every check, side by side. The results do not depend on `threads`.
pub fn run_checks(
    target: Target<'_>,
    exceptions: &Exceptions,
    threads: usize,
    progress: &dyn Progress,
) -> Outcome<Checks> {
    let mut checks = Checks { stamp: Some(stamp(target)?), ..Checks::default() };
    let mut schema = match read_schema(target) {
        Ok(entries) => {
            Schema::build(entries, checks.stamp.and_then(|(header, ..)| header.encoding()).unwrap_or_default()).0
        }
        Err(failure) => {
            checks.complain(failure.survive()?.message);
            return Ok(checks);
        }
    };
    checks.opens_cleanly = true;

    if target.application.overrides_nocase {
        schema.override_nocase();
    }

    let mut apart = if threads > 1 { integrity::large_indexes(target, &schema)? } else { Vec::new() };
    apart.retain(|&id| !exceptions.indexes.contains_key(schema.name(id)));
    let mut index_jobs: Vec<_> = apart.iter().map(|&id| Job::Index(id, Dialect::default())).collect();
    for (name, exception) in &exceptions.indexes {
        let Some(id) = schema.find(name).filter(|&id| schema.index(id).is_some()) else { continue };
        apart.push(id);
        match *exception {
            IndexException::Dialect(dialect) => index_jobs.push(Job::Index(id, dialect)),
            IndexException::Kept => checks.unchecked.push(format!(
                "entries of index {name}: the application's SQLite computes some of them a little differently"
            )),
        }
    }
    let searches: Vec<_> =
        schema.objects().map(|(id, _)| id).filter(|&id| schema.virtual_table(id).is_some()).collect();
    let searches = searches.chunks(searches.len().div_ceil(SEARCH_JOBS).max(1)).map(Job::Searches);
    let jobs: Vec<_> =
        index_jobs.into_iter().chain([Job::Integrity]).chain(searches).chain([Job::Hash, Job::Counts]).collect();
    progress.begin(Stage::Verify, jobs.len() as u64);
    let run = |job| {
        let result = match job {
            Job::Integrity => integrity::check(target, &schema, &apart, exceptions),
            Job::Index(id, dialect) => integrity::check_index(target.in_dialect(dialect), &schema, id),
            Job::Searches(ids) => check_searches(target, &schema, ids),
            Job::Hash => Ok(Checks { file: Some(hash(target)?), ..Checks::default() }),
            Job::Counts => counts::check(target, &schema),
        };
        progress.advance(1);
        result
    };
    for result in side_by_side(&jobs, threads, run) {
        checks.merge(result?);
    }
    Ok(checks)
}

/// Jobs are few and long, so each thread takes the next one in order.
fn side_by_side<'a, T: Send>(jobs: &[Job<'a>], threads: usize, run: impl Fn(Job<'a>) -> T + Sync) -> Vec<T> {
    let queue = Mutex::new(jobs.iter().enumerate());
    let next = || queue.lock().ok()?.next();
    let work = || std::iter::from_fn(next).map(|(at, &job)| (at, run(job))).collect::<Vec<_>>();
    let mut results = std::thread::scope(|scope| {
        // If a thread cannot start, the others do its share.
        let helpers: Vec<_> =
            (1..threads.min(jobs.len())).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, work)).collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(at, _)| at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The output's own schema rows, which SQLite must load before it will show them.
fn read_schema(target: Target<'_>) -> Outcome<Vec<Entry>> {
    let mut entries = Vec::new();
    Db::draft(target)?.each("SELECT type, name, tbl_name, sql FROM sqlite_schema", |row| {
        let text = |column| lossy_text(row, column).map(Option::unwrap_or_default);
        entries.push(Entry::new(&text(0)?, &text(1)?, &text(2)?, lossy_text(row, 3)?));
        Ok(())
    })?;
    Ok(entries)
}

/// A connection has to read the whole schema, so it serves until a check leaves a trace in it.
fn check_searches(target: Target<'_>, schema: &Schema, ids: &[ObjectId]) -> Outcome<Checks> {
    let (mut checks, mut spare) = (Checks::default(), None);
    for &id in ids {
        let db = spare.take().map_or_else(|| Db::draft(target), Ok)?;
        let version = db.count("PRAGMA schema_version")?;
        let result = search::check(&db, target, schema, id)?;
        spare = (matches!(result, CheckResult::Sound) && db.is_as_new(version)).then_some(db);
        checks.merge(of_search(schema.name(id), result));
    }
    Ok(checks)
}

fn of_search(name: &str, result: CheckResult) -> Checks {
    let mut checks = Checks::default();
    checks.altered.extend(matches!(result, CheckResult::Altered(_)).then(|| name.to_owned()));
    match result {
        CheckResult::Sound => {}
        CheckResult::Unchecked(reason) => checks.unchecked.push(format!("virtual table {name}: {reason}")),
        CheckResult::Unsound(reason) | CheckResult::Altered(reason) => {
            checks.complain(format!("virtual table {name}: {reason}"));
            checks.drifted.insert(name.to_owned());
        }
    }
    checks
}
