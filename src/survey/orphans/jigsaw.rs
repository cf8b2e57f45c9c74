//! The last resort among tables of one shape: fitting fragments beside the pages already placed.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::claims::clear_winner;
use super::{Case, Claim, ClaimLists, Evidence, samples};
use crate::format::{Encoding, PageNo, Value};
use crate::schema::{Collation, ObjectId};
use crate::survey::Survey;
use crate::survey::entries::Sample;
use crate::survey::key::{Key, encode_value};
use crate::survey::tree::{Placement, Tree};

const PROFILED_PAGES: usize = 16;
/// How much of a field's worth one table must resemble the fragment more than every other does.
const CLEAR_RESEMBLANCE: f64 = 0.4;

/// The lowest and highest sampled value of each field, in sortable form.
type Profile = Vec<Extremes>;
type Extremes = Option<(Vec<u8>, Vec<u8>)>;

#[derive(Default)]
pub struct Jigsaw {
    lists: ClaimLists,
    /// The first and last key of every run of pieces in each table.
    spans: HashMap<ObjectId, BTreeMap<Key, Key>>,
    profiles: HashMap<ObjectId, Profile>,
    /// Where each tree's first page lies.
    roots: BTreeMap<ObjectId, PageNo>,
}

type Decision = (Case, ObjectId, Option<Placement>);

impl Jigsaw {
    pub fn new(lists: ClaimLists) -> Self {
        Self { lists, ..Self::default() }
    }

    /// Takes the cases that can be settled out of `open`. A placement is given for those that are guesses.
    pub fn solve(mut self, survey: &Survey, open: &mut Vec<Case>) -> Vec<Decision> {
        let mut placed = Vec::new();
        if open.is_empty() {
            return placed;
        }
        self.roots = survey.trees.iter().filter_map(|tree| Some((tree.id, tree.top(&survey.pages)?))).collect();
        self.sweep(survey, open, &mut placed, |jigsaw, case| jigsaw.by_creation_order(survey, case));
        if survey.mixed_ages {
            // Pages of two ages overlap and leave holes, so their keys say less than their values do.
            self.sweep(survey, open, &mut placed, |jigsaw, case| jigsaw.by_resemblance(survey, case));
        }
        open.sort_by_key(|case| survey.pages.summary(case.top).first);
        // Each piece placed is a neighbour for the next, so go up the keys and then down.
        for _ in 0..2 {
            self.sweep(survey, open, &mut placed, |_, case| {
                Some((clear_winner(&case.claims, survey.schema_whole)?, None))
            });
            open.reverse();
        }
        self.sweep(survey, open, &mut placed, |jigsaw, case| jigsaw.by_resemblance(survey, case));
        placed
    }

    fn sweep(
        &mut self,
        survey: &Survey,
        open: &mut Vec<Case>,
        placed: &mut Vec<Decision>,
        mut decide: impl FnMut(&mut Self, &mut Case) -> Option<(ObjectId, Option<Placement>)>,
    ) {
        open.retain_mut(|case| {
            let top = case.top;
            case.claims_mut().iter_mut().for_each(|claim| self.compare_keys(survey, top, claim));
            let decision = decide(self, case);
            self.lists.share(case);
            let Some((winner, placement)) = decision else { return true };
            let span = survey.trees.get(winner).and_then(|tree| tree.page_span(&survey.pages, top));
            if let Some((spans, span)) = self.spans.get_mut(&winner).zip(span) {
                add_span(spans, span);
            }
            self.roots.entry(winner).or_insert(top);
            placed.push((case.clone(), winner, placement));
            false
        });
        open.shrink_to_fit();
    }

    fn compare_keys(&mut self, survey: &Survey, top: PageNo, claim: &mut Claim) {
        let Some(tree) = survey.trees.get(claim.tree).filter(|tree| tree.is_table && tree.is_ordered()) else { return };
        let Some((first, last)) = tree.page_span(&survey.pages, top) else { return };
        let spans = self.spans.entry(tree.id).or_insert_with(|| {
            let mut spans = BTreeMap::new();
            let each = tree.units.iter().filter_map(|unit| tree.span(&survey.pages, unit));
            each.for_each(|span| add_span(&mut spans, span));
            spans
        });
        let before = spans.range(..=&last).next_back().map(|(_, end)| end);
        let after = spans.range(&last..).next().map(|(start, _)| start);
        claim.set(Evidence::Overlaps, before.is_some_and(|end| *end >= first) && !survey.mixed_ages);
        claim.set(
            Evidence::Seamless,
            before.is_some_and(|end| end.abuts(&first)) || after.is_some_and(|start| last.abuts(start)),
        );
    }

    /// Definitions without root numbers: SQLite hands out roots in the order of creation.
    fn by_creation_order(&self, survey: &Survey, case: &mut Case) -> Option<(ObjectId, Option<Placement>)> {
        let top = case.top;
        let tree = |id| survey.trees.get(id);
        let is_waiting = |claim: &Claim| {
            tree(claim.tree).is_some_and(|tree| tree.root.is_none()) && !self.roots.contains_key(&claim.tree)
        };
        let in_order = |id: ObjectId| {
            let peer = |(other, _): &(&ObjectId, &PageNo)| {
                tree(**other).map(|it| it.is_table) == tree(id).map(|it| it.is_table)
            };
            let (before, after) = (self.roots.range(..id).rev().find(peer), self.roots.range(id..).find(peer));
            before.is_none_or(|(_, root)| *root < top) && after.is_none_or(|(_, root)| top < *root)
        };
        let lead = case.claims.iter().map(Claim::score).max()?;
        let rivals = case.claims_mut().iter_mut().filter(|claim| claim.score() == lead && !claim.is_refuted());
        let claim = rivals.filter(|claim| is_waiting(claim)).find(|claim| in_order(claim.tree))?;
        claim.set(Evidence::CreationOrder, true);
        Some((claim.tree, None))
    }

    fn by_resemblance(&mut self, survey: &Survey, case: &mut Case) -> Option<(ObjectId, Option<Placement>)> {
        if survey.mixed_ages {
            case.claims_mut().iter_mut().for_each(|claim| claim.set(Evidence::Seamless, false));
        }
        let lead = case.claims.iter().map(Claim::score).max()?;
        let samples = samples(&survey.pages, case.top, 8);
        let mut rivals = Vec::new();
        for claim in case.claims_mut().iter_mut().filter(|claim| claim.score() == lead && !claim.is_refuted()) {
            let tree = survey.trees.get(claim.tree)?;
            let profile = self.profiles.entry(tree.id).or_insert_with(|| profile(survey, tree));
            rivals.push((resemblance(profile, &samples), claim));
        }
        rivals.sort_by(|a, b| b.0.total_cmp(&a.0));
        match &mut rivals[..] {
            // It alone suits the records as they are; the others would need odd types or added columns.
            [(_, only)] => Some((only.tree, None)),
            [(best, claim), (second, _), ..] if *best >= *second + CLEAR_RESEMBLANCE => {
                claim.set(Evidence::Resembles, true);
                Some((claim.tree, Some(Placement::Guessed)))
            }
            _ => None,
        }
    }
}

/// Joins a span to the one that it continues, so that a table without holes takes one entry.
fn add_span(spans: &mut BTreeMap<Key, Key>, (first, last): (Key, Key)) {
    match spans.range_mut(..=&last).next_back() {
        Some((_, end)) if end.abuts(&first) => *end = last,
        _ => _ = spans.insert(first, last),
    }
}

fn sortable(value: &Value<'_>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_value(value, &Collation::Binary, Encoding::Utf8, &mut bytes);
    bytes.truncate(32);
    (!value.is_null()).then_some(bytes)
}

fn profile(survey: &Survey, tree: &Tree) -> Profile {
    let mut profile = Profile::new();
    let units = tree.units.iter().step_by(tree.units.len().div_ceil(PROFILED_PAGES).max(1));
    for sample in units.flat_map(|unit| Sample::spread(&survey.pages, unit.page, 16)) {
        profile.resize(profile.len().max(sample.values.len()), None);
        for (range, value) in profile.iter_mut().zip(&sample.values) {
            let Some(value) = sortable(value) else { continue };
            let (low, high) = range.take().unwrap_or((value.clone(), value.clone()));
            *range = Some((low.min(value.clone()), high.max(value)));
        }
    }
    profile
}

/// How many of a sample's values, on average, lie within the profile's ranges.
fn resemblance(profile: &Profile, samples: &[Sample]) -> f64 {
    let within = |(range, value): &(&Extremes, &Value<'_>)| {
        range.as_ref().zip(sortable(value)).is_some_and(|((low, high), value)| (low..=high).contains(&&value))
    };
    let hits: usize = samples.iter().map(|sample| profile.iter().zip(&sample.values).filter(within).count()).sum();
    hits as f64 / samples.len().max(1) as f64
}
