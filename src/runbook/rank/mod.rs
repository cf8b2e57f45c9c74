//! Choosing which of several copies to recover from.

mod age;
mod copies;
mod discover;
mod judge;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use age::{Age, AgeOrigin};

use self::discover::Found;
use self::judge::{Probed, Wanted};
use super::{Health, json_path};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::RecoveryOptions;
use crate::progress::{Progress, Stage};
use crate::source::{ReadOptions, Sidecar};

/// The version of the ranking's format.
pub const RANK_VERSION: u32 = 1;

/// The newest damaged copies that are tried together with an older one.
const COMBINATIONS: usize = 3;

/// How copies are ranked. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RankOptions {
    /// How each copy is read.
    pub read: ReadOptions,
    /// If not empty, only these tables must come back whole.
    pub require: Vec<String>,
}

/// Copies of a database, compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Ranking {
    /// The version of this format.
    pub rank_version: u32,
    /// The newest whole copy; null if none is whole.
    #[serde(serialize_with = "json_path::optional")]
    pub choice: Option<PathBuf>,
    /// The salvage that returns the most; null if no copy gives anything.
    pub recommendation: Option<Recommendation>,
    /// The best first.
    pub candidates: Vec<Candidate>,
}

/// One copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Candidate {
    /// The file or snapshot folder.
    #[serde(serialize_with = "json_path::one")]
    pub path: PathBuf,
    /// The verdict is `whole`.
    pub whole: bool,
    /// What it is good for.
    pub verdict: Verdict,
    /// Why, for people.
    pub reason: String,
    /// Null if the file is not there.
    pub age: Option<Age>,
    /// The rows that come back of the wanted tables.
    pub rows: u64,
    /// What a salvage of it alone would return.
    #[serde(flatten)]
    pub health: Health,
}

/// What a copy is good for, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every wanted table comes back whole, whether or not the file is damaged.
    Whole,
    /// Rows are or may be lost.
    Partial,
    /// It is sound, but holds nothing or next to nothing of what other copies do.
    Empty,
    /// It lacks the wanted tables.
    Unrelated,
    /// It cannot be read as a database.
    Unreadable,
}

/// A salvage to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Recommendation {
    /// The copy to salvage.
    #[serde(serialize_with = "json_path::one")]
    pub source: PathBuf,
    /// An older copy that fills its gaps.
    #[serde(serialize_with = "json_path::optional")]
    pub backup: Option<PathBuf>,
    /// The result will not be complete.
    pub allow_partial: bool,
    /// The rows that it returns of the wanted tables.
    pub rows: u64,
}

/// Inspects the copies at `paths`, which may be files, snapshots or folders of either, and says which to salvage.
pub fn rank(paths: &[PathBuf], options: &RankOptions, progress: &dyn Progress) -> Result<Ranking> {
    let found = discover::discover(paths)?;
    let first = paths.first().map_or(Path::new("."), PathBuf::as_path);
    if found.is_empty() {
        return Err(Error::new(ErrorKind::Io, first, "there is no file to rank", "Name the copies or their folder."));
    }
    if found.len() > 1 && [&options.read.wal, &options.read.journal].iter().any(|it| matches!(it, Sidecar::Path(_))) {
        let next_step = "Take a snapshot of the database with that log, and rank the snapshot.";
        return Err(Error::new(ErrorKind::Usage, first, "one log cannot belong to several copies", next_step));
    }
    if found.len() > 1 && options.read.as_of.is_some() {
        let next_step = "Salvage that copy with --as-of, and rank the result with the others.";
        return Err(Error::new(ErrorKind::Usage, first, "a commit's number holds for one log only", next_step));
    }
    let (copies, wanted, now) = (probe_all(found, &options.read, progress), Wanted(&options.require), Timestamp::now());
    let verdicts = judge::judge(&copies, wanted);
    let mut judged: Vec<_> = copies.into_iter().zip(verdicts).collect();
    judged.sort_by_key(|(copy, (verdict, _))| (*verdict, Reverse((copy.moment, wanted.rows(&copy.health)))));

    let having = |it| judged.iter().filter(move |(_, (verdict, _))| *verdict == it).map(|(copy, _)| copy);
    let choice = having(Verdict::Whole).next();
    let recommendation = recommend(choice, &having(Verdict::Partial).collect::<Vec<_>>(), options);
    let choice = choice.map(|copy| copy.found.path.clone());
    let candidate = |(copy, (verdict, reason)): (Probed, _)| Candidate {
        path: copy.found.path,
        whole: verdict == Verdict::Whole,
        verdict,
        reason,
        age: copy.moment.map(|moment| moment.age(now)),
        rows: wanted.rows(&copy.health),
        health: copy.health,
    };
    let candidates = judged.into_iter().map(candidate).collect();
    Ok(Ranking { rank_version: RANK_VERSION, choice, recommendation, candidates })
}

/// Threads of our own, not rayon's: one that waits there takes up more work, and each copy may need unpacking.
fn probe_all(found: Vec<Found>, read: &ReadOptions, progress: &dyn Progress) -> Vec<Probed> {
    let threads = read.threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZeroUsize::get)).max(1);
    let workers = threads.min(found.len());
    let read = ReadOptions { threads: Some(threads / workers), ..read.clone() };
    progress.begin(Stage::Verify, found.len() as u64);
    let queue = Mutex::new(found.into_iter().enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        let probed = std::iter::from_fn(next)
            .map(|(at, found)| (at, copies::probe_copies(found, &read, |path| probe(path, None, &read))));
        probed.inspect(|_| progress.advance(1)).collect::<Vec<_>>()
    };
    let mut probed: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    probed.sort_by_key(|(at, _)| *at);
    // A member may have been named beside its archive.
    let mut seen = BTreeSet::new();
    probed.into_iter().flat_map(|(_, copies)| copies).filter(|copy| seen.insert(copy.found.path.clone())).collect()
}

fn probe(path: &Path, backup: Option<&Path>, read: &ReadOptions) -> Health {
    let backups = backup.map(Path::to_owned).into_iter().collect();
    Health::new(crate::inspect(path, &RecoveryOptions { read: read.clone(), backups, ..Default::default() }, &()))
}

/// The `choice`, unless a newer one of the `partial` copies (newest first) gives more, alone or with an older copy.
fn recommend(choice: Option<&Probed>, partial: &[&Probed], options: &RankOptions) -> Option<Recommendation> {
    let wanted = Wanted(&options.require);
    let plan = |source: &Probed, backup: Option<&Probed>, health: &Health| {
        let (source, backup) = (source.found.path.clone(), backup.map(|backup| backup.found.path.clone()));
        let plan = Recommendation { source, backup, allow_partial: health.loss_detected, rows: wanted.rows(health) };
        (plan, wanted.partial_rows(health))
    };
    let mut plans: Vec<_> = choice.map(|choice| plan(choice, None, &choice.health)).into_iter().collect();
    let newer = partial.iter().take_while(|copy| choice.is_none_or(|choice| copy.moment >= choice.moment));
    for (at, copy) in newer.enumerate().take(COMBINATIONS) {
        plans.push(plan(copy, None, &copy.health));
        if let Some(older) = choice.or(partial.get(at + 1).copied()) {
            plans.push(plan(copy, Some(older), &probe(&copy.found.path, Some(&older.found.path), &options.read)));
        }
    }
    // Of equals the first wins: a whole copy before a damaged one, and one file before two.
    plans.into_iter().min_by_key(|(plan, partial_rows)| (Reverse(plan.rows), *partial_rows)).map(|(plan, _)| plan)
}
