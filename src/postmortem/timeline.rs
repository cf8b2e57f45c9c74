//! The WAL's transactions, in the order in which they were written.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::budget;
use crate::dump::{Outcome, PageFacts, Transaction, transactions};
use crate::words::{counted, listed, number, span};

/// Beyond this many, neighbouring transactions share a bar.
const BARS: usize = 240;
/// The newest bars, which are spelled out in a table.
const ROWS: usize = 12;

pub struct Bar {
    pub transactions: String,
    pub frames: String,
    pub frame_count: usize,
    /// A class of the stylesheet.
    pub outcome: &'static str,
    pub outcome_text: &'static str,
    pub damaged_frames: usize,
    pub tables: String,
}

pub struct Timeline {
    pub summary: String,
    /// The oldest first.
    pub bars: Vec<Bar>,
}

impl Timeline {
    pub fn of(facts: &PageFacts<'_>) -> Option<Self> {
        let mut all: Vec<_> = transactions(facts).collect();
        all.sort_by_key(|it| Reverse(it.generation));
        let per_bar = all.len().div_ceil(BARS).max(1);
        let alike = all.chunk_by(|a, b| a.outcome == b.outcome);
        let bars: Vec<_> = alike.flat_map(|run| run.chunks(per_bar)).filter_map(bar).take(2 * BARS).collect();
        let outcomes = [Outcome::Applied, Outcome::Uncommitted, Outcome::SetAside, Outcome::Earlier];
        let parts = outcomes.into_iter().filter_map(|outcome| {
            let count = all.iter().filter(|it| it.outcome == outcome).count() as u64;
            (count > 0).then(|| format!("{} {}", number(count), outcome_text(outcome)))
        });
        let frames = counted(all.iter().map(|it| it.frames.len() as u64).sum(), "frame");
        let summary = format!("{} in {frames}: {}.", counted(all.len() as u64, "transaction"), listed(parts));
        (!bars.is_empty()).then_some(Self { summary, bars })
    }

    /// The damaged bars and the newest.
    pub fn rows(&self) -> impl Iterator<Item = &Bar> {
        let newest = self.bars.len().saturating_sub(ROWS);
        self.bars
            .iter()
            .enumerate()
            .filter(move |(at, bar)| *at >= newest || bar.damaged_frames > 0)
            .map(|(_, bar)| bar)
    }
}

fn outcome_text(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Applied => "applied",
        Outcome::Uncommitted => "never committed",
        Outcome::Earlier => "from an earlier generation",
        Outcome::SetAside => "set aside",
    }
}

fn bar(run: &[Transaction<'_>]) -> Option<Bar> {
    let (first, last) = (run.first()?, run.last()?);
    let frames = || run.iter().flat_map(|it| it.frames.iter().map(move |frame| (it, frame)));
    let numbers = || frames().map(|(_, frame)| frame.number);
    let tables: BTreeSet<_> = run.iter().flat_map(|it| &it.tables).collect();
    Some(Bar {
        transactions: span(&(first.number..=last.number)),
        frames: span(&(numbers().min()?..=numbers().max()?)),
        frame_count: frames().count(),
        outcome: first.outcome.name(),
        outcome_text: outcome_text(first.outcome),
        damaged_frames: frames().filter(|(it, frame)| it.is_damaged(frame)).count(),
        tables: budget::clip(&listed(tables), 240),
    })
}
