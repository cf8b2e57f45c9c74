//! What the copies' own rows say of their order, and of each other.

use std::path::Path;
use std::sync::Arc;

use super::MergeAdvice;
use super::judge::Probed;
use crate::error::Result;
use crate::plan::{Difference, Plan, RecoveryOptions};
use crate::source::{ReadOptions, Source, with_threads};

/// Pairs of copies that are compared row by row, for their order and again for a merge. Each takes a reading of both.
const COMPARED_PAIRS: usize = 8;

pub fn with_plan<T: Send>(path: &Path, options: &RecoveryOptions, read: impl FnOnce(&Plan) -> T + Send) -> Result<T> {
    with_threads(&options.read, || Ok(read(&Plan::build(Arc::new(Source::open(path, &options.read)?), options, &())?)))
}

fn differences([a, b]: [&Probed; 2], read: &ReadOptions) -> Option<Vec<Difference>> {
    let [ours, theirs] = [a, b].map(|copy| copy.options(read));
    with_plan(&a.found.path, &ours, |plan| with_plan(&b.found.path, &theirs, |other| plan.differences(other)))
        .ok()?
        .ok()
}

/// Whether a row that both copies have differs between them.
pub fn has_changed_rows(copies: [&Probed; 2], read: &ReadOptions) -> bool {
    differences(copies, read).is_some_and(|tables| tables.iter().any(|table| table.changed > 0))
}

/// Dates a copy before each one that descends from it, whatever its file's time says.
pub fn order(copies: &mut [Probed], related: &[bool], read: &ReadOptions) {
    let mut ahead_first: Vec<_> = (0..copies.len()).filter(|&at| related[at]).collect();
    let followers = |at: usize| copies.iter().filter(|other| other.marks.is_ahead_of(&copies[at].marks)).count();
    ahead_first.sort_by_cached_key(|&at| followers(at));
    let mut comparisons = 0..COMPARED_PAIRS;
    for &at in &ahead_first {
        let is_later = |&later: &usize| {
            copies[later].marks.is_ahead_of(&copies[at].marks) && copies[later].moment <= copies[at].moment
        };
        let Some(later) = ahead_first.iter().copied().filter(is_later).min_by_key(|&later| copies[later].moment) else {
            continue;
        };
        // An application that started afresh has low numbers too, but with rows of its own.
        let found = comparisons.next().map(|_| differences([&copies[at], &copies[later]], read));
        if found.is_none_or(|found| found.is_some_and(|tables| !tables.iter().any(|table| table.has_parted))) {
            copies[at].moment = copies[later].moment.map(super::age::Moment::just_before);
        }
    }
}

/// The first of `others` that has rows which `best` lacks, and lacks some of its own. One that went its own way goes first.
pub fn merge_advice(best: &Probed, others: &[&Probed], read: &ReadOptions) -> Option<MergeAdvice> {
    let mut fallback = None;
    for &other in others.iter().filter(|other| other.found.path != best.found.path).take(COMPARED_PAIRS / 2) {
        // The application runs on the one that is not damaged, or else on the newer.
        let in_use = |copy: &Probed| (!copy.health.damaged, copy.moment);
        let [current, other] = if in_use(other) > in_use(best) { [other, best] } else { [best, other] };
        let Some(tables) = differences([current, other], read) else { continue };
        let [only_current, only_other] = [0, 1].map(|side| tables.iter().map(|table| table.only[side]).sum());
        let parted =
            tables.iter().any(|table| table.has_parted) || current.marks.counter_leads(&other.marks) == [true; 2];
        let (current, other) = (current.found.path.clone(), other.found.path.clone());
        let advice = Some(MergeAdvice { current, other, only_current, only_other, parted });
        match advice.filter(|_| only_current > 0 && only_other > 0) {
            Some(advice) if parted => return Some(advice),
            advice => fallback = fallback.or(advice),
        }
    }
    fallback
}
