//! The key ranges in which rows are or may be missing.

use std::ops::Bound;

use foldhash::HashSet;

use super::{TableRows, Taken};
use crate::audit::JudgedGap;
use crate::finding::Code;
use crate::format::{PageNo, limits};
use crate::report::Origin;
use crate::rows::SingleRow;
use crate::survey::{Bounds, Key, KeyRanges, Placement, Survey, Tree, Unit};

/// Pages that are named for one hole.
const NAMED_PAGES: usize = 32;

/// Keys for which nothing answers, unless a page that came back does.
pub struct DoubtfulKeys {
    pub bounds: Bounds,
    pub page: Option<PageNo>,
    pub reason: Code,
    /// Even a whole index may lack the rows that are missing here.
    pub is_unindexed: bool,
}

impl DoubtfulKeys {
    pub fn new(bounds: Bounds, page: Option<PageNo>, reason: Code) -> Self {
        Self { bounds, page, reason, is_unindexed: false }
    }

    pub fn of_gap(gap: &JudgedGap) -> Self {
        Self::new(gap.gap.bounds.clone(), gap.page(), gap.reason)
    }
}

/// Keys that no sound page accounts for: those between `after` and `before`, both left out. `None` is an open end.
#[derive(Clone, Debug)]
pub struct Hole {
    pub after: Option<Key>,
    pub before: Option<Key>,
    pub pages: Vec<PageNo>,
    pub reason: Code,
    /// As in [`DoubtfulKeys`].
    pub is_unindexed: bool,
}

impl Hole {
    pub fn everything(reason: Code) -> Self {
        Self { after: None, before: None, pages: Vec::new(), reason, is_unindexed: false }
    }

    /// The place of one row.
    pub fn of_key(key: Key, reason: Code) -> Self {
        let after = (key != Key::Rowid(i64::MIN)).then(|| key.clone().just_below());
        Self { after, before: key.just_above(), ..Self::everything(reason) }
    }

    /// The keys in it, for looking them up in a map.
    pub fn range(&self) -> (Bound<&Key>, Bound<&Key>) {
        let (after, before) = (self.after.as_ref(), self.before.as_ref());
        (after.map_or(Bound::Unbounded, Bound::Excluded), before.map_or(Bound::Unbounded, Bound::Excluded))
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.after.as_ref().is_none_or(|after| after < key) && self.before.as_ref().is_none_or(|before| key < before)
    }

    pub fn is_empty(&self) -> bool {
        match (&self.after, &self.before) {
            (Some(after), Some(before)) => after >= before || after.abuts(before),
            (Some(Key::Rowid(i64::MAX)), None) | (None, Some(Key::Rowid(i64::MIN))) => true,
            _ => false,
        }
    }

    /// The hole of a sorted list that a key lies in.
    pub fn around<'a>(holes: &'a [Self], key: &Key) -> Option<&'a Self> {
        holes
            .get(holes.partition_point(|hole| hole.before.as_ref().is_some_and(|before| before <= key)))
            .filter(|hole| hole.contains(key))
    }

    /// What is left of it on both sides of each span.
    fn without(&self, spans: impl Iterator<Item = (Key, Key)>) -> Vec<Self> {
        let (mut left, mut after) = (Vec::new(), self.after.clone());
        for (first, last) in spans {
            let before = self.before.clone().map_or(first.clone(), |before| before.min(first));
            left.push(Self { after: after.clone(), before: Some(before), ..self.clone() });
            after = after.max(Some(last));
        }
        left.push(Self { after, ..self.clone() });
        left.retain(|hole| !hole.is_empty());
        left
    }
}

impl TableRows {
    /// Takes the rows that came back out of the holes, and with a full list of rows narrows each to those it lacks.
    pub fn narrow_holes(&mut self) {
        // A row of which only an index's few columns came back is still worth naming, and one in doubt may not be the
        // lost one.
        let fills = |row: &SingleRow| {
            row.doubt.is_none()
                && (row.seen || row.unknown.is_empty() || !matches!(row.origin, Origin::Index | Origin::Search))
        };
        let mut narrowed = Vec::new();
        for hole in std::mem::take(&mut self.holes) {
            let singles = self.singles.range(hole.range()).filter(|(_, row)| fills(row)).map(|(key, _)| key);
            let indexed = self.entries.keys_in(&hole).filter(|key| self.entries.taken_as(key) == Some(Taken::Whole));
            let mut present: Vec<_> = singles.chain(indexed).filter(|_| self.settled.is_ordered()).collect();
            present.sort_unstable();
            for mut hole in hole.without(present.into_iter().map(|key| (key.clone(), key.clone()))) {
                if self.entries.is_exhaustive && !hole.is_unindexed {
                    let mut lost = self.entries.keys_in(&hole).cloned();
                    let Some(first) = lost.next() else { continue };
                    if first.rowid().is_some() {
                        hole.before = lost.next_back().unwrap_or(first.clone()).just_above();
                        hole.after = Hole::of_key(first, hole.reason).after;
                    }
                }
                narrowed.push(hole);
            }
        }
        self.holes = narrowed;
    }

    /// Adds the places of single rows, which come in order.
    pub fn add_holes(&mut self, holes: impl Iterator<Item = Hole>) {
        let known = self.holes.len();
        for hole in holes {
            let key = hole.before.clone().map_or(Key::Rowid(i64::MAX), Key::just_below);
            if Hole::around(&self.holes[..known], &key).is_some() {
                continue;
            }
            let follows = |last: &&mut Hole| last.before.clone().map(Key::just_below) == hole.after;
            match self.holes[known..].last_mut().filter(follows) {
                Some(last) => last.before = hole.before,
                None => self.holes.push(hole),
            }
        }
        self.holes.sort_by(|a, b| a.after.cmp(&b.after));
    }
}

/// The keys between the settled units on both sides of one that is not settled.
pub fn around(survey: &Survey, settled: &Tree, unit: &Unit) -> Bounds {
    let Some((first, _)) = settled.span(&survey.pages, unit).filter(|_| settled.is_ordered()) else {
        return Bounds::default();
    };
    let after = settled.units_up_to(&survey.pages, &first);
    let span = |at: usize| settled.span(&survey.pages, settled.units.get(at)?);
    Bounds { low: after.checked_sub(1).and_then(span).map(|it| it.1), high: span(after).map(|it| it.0) }
}

/// The room between one settled unit and the next.
struct Space<'a> {
    after: Option<Key>,
    before: Option<Key>,
    between: [Option<&'a Unit>; 2],
}

/// The spaces between the settled units that some of `wanted` reach into.
fn spaces<'a>(survey: &Survey, tree: &'a Tree, wanted: &KeyRanges) -> Vec<Space<'a>> {
    let (pages, mut spaces, mut done) = (&survey.pages, Vec::new(), 0);
    for bounds in wanted.as_slice() {
        let from = bounds.low.as_ref().map_or(0, |low| tree.units_up_to(pages, low)).max(done);
        let until = bounds.high.as_ref().map_or(tree.units.len(), |high| tree.units_up_to(pages, high));
        for at in from..=until {
            let between = [at.checked_sub(1).and_then(|at| tree.units.get(at)), tree.units.get(at)];
            let [after, before] = between.map(|unit| tree.span(pages, unit?));
            let (after, before) = (after.map(|(_, last)| last), before.map(|(first, _)| first));
            if !after.as_ref().zip(before.as_ref()).is_some_and(|(after, before)| after.abuts(before)) {
                spaces.push(Space { after, before, between });
            }
        }
        done = done.max(until + 1);
    }
    spaces
}

/// The keys about which the indexes are asked: those between settled units where a gap or an open page lies.
pub fn unsettled<'a>(
    survey: &Survey,
    tree: &Tree,
    gaps: &[DoubtfulKeys],
    open: impl Iterator<Item = &'a Unit>,
) -> KeyRanges {
    if !tree.is_ordered() {
        return KeyRanges::default();
    }
    let spans = open.map(|unit| match tree.span(&survey.pages, unit) {
        Some((first, last)) => Bounds { low: Some(first), high: Some(last) },
        None => Bounds::default(),
    });
    let wanted = KeyRanges::new(gaps.iter().map(|gap| gap.bounds.clone()).chain(spans).collect());
    let bounds = |space: Space<'_>| Bounds { low: space.after, high: space.before.map(Key::just_below) };
    KeyRanges::new(
        spaces(survey, tree, &wanted)
            .into_iter()
            .filter(|space| space.before != Some(Key::Rowid(i64::MIN)))
            .map(bounds)
            .filter(|it| it.high.is_none() || it.low < it.high)
            .collect(),
    )
}

/// The parts of the gaps that neither a settled unit nor a `covered` span accounts for.
pub fn find_holes(survey: &Survey, tree: &Tree, gaps: &[DoubtfulKeys], covered: &[(Key, Key)]) -> Vec<Hole> {
    let hole = |after, before, gaps: &[&DoubtfulKeys]| {
        let mut named = HashSet::default();
        let pages =
            gaps.iter().filter_map(|gap| gap.page.filter(|&page| named.insert(page))).take(NAMED_PAGES).collect();
        let reason = gaps.iter().rfind(|gap| !gap.is_unindexed).or(gaps.last())?.reason;
        Some(Hole { after, before, pages, reason, is_unindexed: gaps.iter().any(|gap| gap.is_unindexed) })
    };
    let mut gaps: Vec<_> = gaps.iter().collect();
    if !tree.is_ordered() {
        return hole(None, None, &gaps).into_iter().collect();
    }
    gaps.sort_by(|a, b| a.bounds.low.cmp(&b.bounds.low));
    let mut covered = covered.to_vec();
    covered.sort_unstable();
    let lossy = KeyRanges::new(gaps.iter().map(|gap| gap.bounds.clone()).collect());
    let top = |unit: &Unit| {
        std::iter::successors(Some(unit.page), |&page| survey.pages.ownership(page).parent)
            .take(limits::TREE_DEPTH + 1)
            .last()
    };

    let (mut holes, mut next_gap, mut active) = (Vec::new(), 0, Vec::<&DoubtfulKeys>::new());
    for Space { after, before, between } in spaces(survey, tree, &lossy) {
        let started = gaps[next_gap..].iter().take_while(|gap| before.is_none() || gap.bounds.low < before).count();
        active.extend(&gaps[next_gap..next_gap + started]);
        next_gap += started;
        active.retain(|gap| gap.bounds.high.is_none() || gap.bounds.high > after);
        // Inside a piece that hangs together, only its own broken pointers can hide rows.
        let in_one_piece =
            matches!(between, [Some(a), Some(b)] if a.placement == Placement::Grafted && top(a) == top(b));
        let here: Vec<_> =
            active.iter().copied().filter(|gap| !in_one_piece || gap.is_unindexed || gap.bounds.low >= after).collect();
        for bounds in KeyRanges::new(here.iter().map(|gap| gap.bounds.clone()).collect()).as_slice() {
            let end = bounds.high.clone().and_then(Key::just_above);
            let (after, before) =
                (after.clone().max(bounds.low.clone()), [before.clone(), end].into_iter().flatten().min());
            let from = here.partition_point(|gap| gap.bounds.low < bounds.low);
            let within =
                here[from..].iter().take_while(|gap| bounds.high.is_none() || gap.bounds.low < bounds.high).count();
            let Some(hole) = hole(after, before, &here[from..from + within]) else { continue };
            let first = covered.partition_point(|(first, _)| Some(first) <= hole.after.as_ref()).saturating_sub(1);
            let inside = covered[first..]
                .iter()
                .take_while(|(first, _)| hole.before.as_ref().is_none_or(|before| first < before));
            holes.extend(hole.without(inside.cloned()));
        }
    }
    holes
}
