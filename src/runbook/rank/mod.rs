//! Choosing which of several copies to recover from.

mod age;
mod content;
mod copies;
mod discover;
mod judge;
mod marks;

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

use self::content::with_plan;
use self::discover::Found;
use self::judge::{Probed, Wanted};
use self::marks::Marks;
use super::{Health, json_path};
use crate::assess::assessment;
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
    /// Two copies that each have rows which the other lacks; null if none were found.
    #[serde(default)]
    pub merge: Option<MergeAdvice>,
}

/// A merge to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MergeAdvice {
    /// The copy that the application is likelier to be using: the undamaged one, or else the newer.
    #[serde(serialize_with = "json_path::one")]
    pub current: PathBuf,
    /// The other one.
    #[serde(serialize_with = "json_path::one")]
    pub other: PathBuf,
    /// Rows that only `current` has.
    pub only_current: u64,
    /// Rows that only `other` has.
    pub only_other: u64,
    /// Each was written to after they parted. Otherwise the other one's rows may simply have been deleted since.
    pub parted: bool,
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
    /// The copy that supplies its lost definitions, as `--schema`; null if it needs none.
    #[serde(default, serialize_with = "json_path::optional")]
    pub schema: Option<PathBuf>,
    /// What a salvage of it would return, without a backup.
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
    /// A copy that supplies its lost definitions.
    #[serde(default, serialize_with = "json_path::optional")]
    pub schema: Option<PathBuf>,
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
    let (mut copies, wanted, now) =
        (probe_all(found, &options.read, progress), Wanted(&options.require), Timestamp::now());
    supply_definitions(&mut copies, &options.read);
    let related = judge::family(&copies, wanted);
    content::order(&mut copies, &related, &options.read);
    let verdicts = judge::judge(&copies, wanted);
    let mut judged: Vec<_> = copies.into_iter().zip(verdicts).collect();
    judged.sort_by_key(|(copy, (verdict, _))| (*verdict, Reverse((copy.moment, wanted.rows(&copy.health)))));

    let having = |it| judged.iter().filter(move |(_, (verdict, _))| *verdict == it).map(|(copy, _)| copy);
    let choice = having(Verdict::Whole).next();
    let recommendation = recommend(choice, &having(Verdict::Partial).collect::<Vec<_>>(), options);
    let mut usable: Vec<_> = [Verdict::Whole, Verdict::Partial, Verdict::Empty].into_iter().flat_map(having).collect();
    usable.sort_by_key(|copy| Reverse(copy.moment));
    let best = recommendation.as_ref().and_then(|it| usable.iter().find(|copy| copy.found.path == it.source));
    let merge = best.and_then(|best| content::merge_advice(best, &usable, &options.read));
    let choice = choice.map(|copy| copy.found.path.clone());
    let candidate = |(copy, (verdict, reason)): (Probed, _)| Candidate {
        path: copy.found.path,
        whole: verdict == Verdict::Whole,
        verdict,
        reason,
        age: copy.moment.map(|moment| moment.age(now)),
        rows: wanted.rows(&copy.health),
        schema: copy.schema,
        health: copy.health,
    };
    let candidates = judged.into_iter().map(candidate).collect();
    Ok(Ranking { rank_version: RANK_VERSION, choice, recommendation, candidates, merge })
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
        let probed = std::iter::from_fn(next).map(|(at, found)| {
            (
                at,
                copies::probe_copies(found, &read, |path| {
                    probe(path, &RecoveryOptions { read: read.clone(), ..Default::default() })
                }),
            )
        });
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

fn probe(path: &Path, options: &RecoveryOptions) -> (Health, Marks) {
    match with_plan(path, options, |plan| (assessment(plan, &plan.findings, Vec::new()), Marks::of(plan))) {
        Ok((found, marks)) => (Health::new(Ok(found)), marks),
        Err(error) => (Health::new(Err(error)), Marks::default()),
    }
}

/// Reads each copy that has lost definitions again, with those of the newest copy that gives its rows a table.
fn supply_definitions(copies: &mut [Probed], read: &ReadOptions) {
    let is_nameless =
        |name: &String| name.strip_prefix("recovered_").is_some_and(|number| number.parse::<u32>().is_ok());
    let nameless_rows =
        |health: &Health| health.tables.iter().filter(|it| is_nameless(it.0)).map(|it| it.1.rows).sum::<u64>();
    let mut donors: Vec<_> =
        copies.iter().filter(|it| !it.health.tables.is_empty() && nameless_rows(&it.health) == 0).collect();
    donors.sort_by_key(|copy| Reverse((copy.found.named, copy.moment)));
    let donors: Vec<_> = donors.into_iter().take(COMBINATIONS).map(|copy| copy.found.path.clone()).collect();
    for copy in copies.iter_mut().filter(|copy| read.schema.is_none() && copy.health.loss_detected) {
        for donor in donors.iter().filter(|donor| **donor != copy.found.path) {
            let before = nameless_rows(&copy.health);
            let read = ReadOptions { schema: Some(donor.clone()), ..read.clone() };
            let found = (before > 0).then(|| probe(&copy.found.path, &RecoveryOptions { read, ..Default::default() }));
            if let Some(found) = found.filter(|(health, _)| health.error.is_none() && nameless_rows(health) < before) {
                ((copy.health, copy.marks), copy.schema) = (found, Some(donor.clone()));
            }
        }
    }
}

/// The `choice`, unless a newer one of the `partial` copies (newest first) gives more, alone or with an older copy.
fn recommend(choice: Option<&Probed>, partial: &[&Probed], options: &RankOptions) -> Option<Recommendation> {
    let wanted = Wanted(&options.require);
    let plan = |source: &Probed, backup: Option<&Probed>, health: &Health, has_updates: bool| {
        let (schema, backup) = (source.schema.clone(), backup.map(|backup| backup.found.path.clone()));
        let source = source.found.path.clone();
        let plan =
            Recommendation { source, backup, schema, allow_partial: health.loss_detected, rows: wanted.rows(health) };
        (plan, wanted.partial_rows(health), has_updates)
    };
    let mut plans: Vec<_> = choice.map(|choice| plan(choice, None, &choice.health, false)).into_iter().collect();
    let newer = partial.iter().take_while(|copy| choice.is_none_or(|choice| copy.moment >= choice.moment));
    for (at, copy) in newer.enumerate().take(COMBINATIONS) {
        let has_updates = choice.is_some_and(|choice| content::has_changed_rows([copy, choice], &options.read));
        plans.push(plan(copy, None, &copy.health, has_updates));
        if let Some(older) = choice.or(partial.get(at + 1).copied()) {
            let filled = RecoveryOptions { backups: vec![older.found.path.clone()], ..copy.options(&options.read) };
            plans.push(plan(copy, Some(older), &probe(&copy.found.path, &filled).0, has_updates));
        }
    }
    // Of equals the first wins: a whole copy before a damaged one that is no different, and one file before two.
    let best =
        plans.into_iter().min_by_key(|(plan, partial, has_updates)| (Reverse(plan.rows), *partial, !has_updates));
    best.map(|(plan, ..)| plan)
}
