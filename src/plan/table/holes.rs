//! The key ranges in which rows are or may be missing.

use std::ops::Bound;

use super::candidates::OpenPage;
use crate::finding::Code;
use crate::format::PageNo;
use crate::survey::{Bounds, Gap, Key, KeyRanges, Placement, Survey, Tree, Unit};

/// Pages that are named for one hole.
const NAMED_PAGES: usize = 32;

/// Keys that no sound page accounts for: those between `after` and `before`, both left out. `None` is an open end.
#[derive(Clone, Debug)]
pub struct Hole {
    pub after: Option<Key>,
    pub before: Option<Key>,
    pub pages: Vec<PageNo>,
    pub reason: Code,
}

impl Hole {
    pub fn everything(reason: Code) -> Self {
        Self { after: None, before: None, pages: Vec::new(), reason }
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
    pub fn without(&self, spans: impl Iterator<Item = (Key, Key)>) -> Vec<Self> {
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
pub fn unsettled(survey: &Survey, tree: &Tree, gaps: &[Gap], open: &[OpenPage]) -> KeyRanges {
    if !tree.is_ordered() {
        return KeyRanges::default();
    }
    let spans = open.iter().map(|page| match page.span.clone() {
        Some((first, last)) => Bounds { low: Some(first), high: Some(last) },
        None => Bounds::default(),
    });
    let wanted = KeyRanges::new(gaps.iter().map(|gap| gap.bounds.clone()).chain(spans).collect());
    let bounds = |space: Space<'_>| Bounds { low: space.after, high: space.before.map(Key::just_below) };
    KeyRanges::new(
        spaces(survey, tree, &wanted)
            .into_iter()
            .map(bounds)
            .filter(|it| it.high.is_none() || it.low < it.high)
            .collect(),
    )
}

/// The parts of the gaps that neither a settled unit nor a `covered` span accounts for.
pub fn find(survey: &Survey, tree: &Tree, gaps: &[Gap], covered: &[(Key, Key)]) -> Vec<Hole> {
    let hole = |after, before, gaps: &[&Gap]| {
        let pages =
            gaps.iter().filter_map(|gap| gap.target.filter(|_| gap.reason != Code::PointerInvalid).or(gap.parent));
        Some(Hole { after, before, pages: pages.take(NAMED_PAGES).collect(), reason: gaps.last()?.reason })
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
        std::iter::successors(Some(unit.page), |&page| survey.pages.ownership(page).parent).take(64).last()
    };

    let (mut holes, mut next_gap, mut active) = (Vec::new(), 0, Vec::<&Gap>::new());
    for Space { after, before, between } in spaces(survey, tree, &lossy) {
        let started = gaps[next_gap..].iter().take_while(|gap| before.is_none() || gap.bounds.low < before).count();
        active.extend(&gaps[next_gap..next_gap + started]);
        next_gap += started;
        active.retain(|gap| gap.bounds.high.is_none() || gap.bounds.high > after);
        // Inside a piece that hangs together, only its own broken pointers can hide rows.
        let in_one_piece =
            matches!(between, [Some(a), Some(b)] if a.placement == Placement::Grafted && top(a) == top(b));
        let here: Vec<_> = active.iter().copied().filter(|gap| !in_one_piece || gap.bounds.low >= after).collect();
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
