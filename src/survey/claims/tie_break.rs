//! The last resort among tables of one shape: fitting fragments beside the pages already placed.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::page_breaks::{End, PageBreaks, has_rows_of_one_size, may_lack_leaves};
use super::{Case, Claim, ClaimLists, Decision, Evidence, clear_winner, foreign_keys};
use crate::btree::{Certainty, PageKind};
use crate::format::{Encoding, PageNo, Value};
use crate::schema::{Collation, ObjectId};
use crate::survey::key::encode_value;
use crate::survey::leaf_samples::{sample_leaves, spread_leaves};
use crate::survey::{Key, Look, Placement, Sample, Survey, Tree, samples};
use crate::thresholds::{
    CLEAR_RESEMBLANCE, COMPARED_RECORDS, ROWS_THAT_MEET_BY_CHANCE, SAMPLED_PAGES, USUAL_VALUES, WINNING_LEAD,
};

/// Bytes of a value by which it is compared.
const COMPARED_BYTES: usize = 32;

/// The lowest and highest sampled value of each field, in sortable form.
type Profile = Vec<Extremes>;
type Extremes = Option<(Vec<u8>, Vec<u8>)>;

/// A winner, and whether that is a guess.
type Choice = Option<(ObjectId, bool)>;

struct TieBreak<'a> {
    survey: &'a Survey,
    lists: &'a mut ClaimLists,
    /// The first and last key of every run of pieces in each table.
    spans: HashMap<ObjectId, BTreeMap<Key, Key>>,
    profiles: HashMap<ObjectId, Profile>,
    /// Where each tree's first page lies.
    roots: BTreeMap<ObjectId, PageNo>,
    /// The trees that have a page by a guess. Whatever is fitted beside their pages is a guess too.
    guessed: HashSet<ObjectId>,
    breaks: PageBreaks<'a>,
    may_lack_leaves: bool,
    decided: Vec<Decision>,
}

/// Takes those interior pages out of `open` whose keys leave no doubt. Their gaps then speak for the leaves.
pub fn decide_parents(survey: &Survey, open: &mut Vec<Case>, lists: &mut ClaimLists) -> Vec<Decision> {
    let is_parent = |case: &mut Case| survey.pages.kind(case.top) == Some(PageKind::TableInterior);
    let (mut parents, mut state) = (open.extract_if(.., is_parent).collect(), TieBreak::new(survey, &[], lists));
    state.sweep(&mut parents, TieBreak::by_clear_lead);
    if !parents.is_empty() {
        open.append(&mut parents);
        open.sort_by_key(|case| case.top);
    }
    state.decided
}

/// Takes the cases that can be settled out of `open`.
pub fn decide(survey: &Survey, open: &mut Vec<Case>, lists: &mut ClaimLists) -> Vec<Decision> {
    let mut state = TieBreak::new(survey, open, lists);
    state.sweep(open, TieBreak::by_creation_order);
    if survey.pins.mixes_moments() {
        // Pages of two moments overlap and leave holes, so their keys say less than their values do.
        state.sweep(open, TieBreak::by_resemblance);
    }
    open.sort_by_key(|case| survey.pages.summary(case.top).first);
    // Overlaps are surer than continued rowids, so they decide first.
    state.sweep(open, TieBreak::by_overlaps);
    state.fit_beside_neighbours(open);
    state.sweep(open, TieBreak::by_resemblance);
    state.decided.extend(by_file_order(survey, open));
    let linked = foreign_keys::linked(survey, open);
    if !linked.is_empty() {
        state.sweep(open, |_, case| by_foreign_key(case, &linked));
        state.fit_beside_neighbours(open);
    }
    state.decided
}

impl<'a> TieBreak<'a> {
    fn new(survey: &'a Survey, open: &[Case], lists: &'a mut ClaimLists) -> Self {
        let has_guess = |tree: &&Tree| tree.units.iter().any(|unit| unit.placement == Placement::Guessed);
        Self {
            survey,
            lists,
            spans: HashMap::default(),
            profiles: HashMap::default(),
            roots: survey.trees.iter().filter_map(|tree| Some((tree.id, tree.top(&survey.pages)?))).collect(),
            guessed: survey.trees.iter().filter(has_guess).map(|tree| tree.id).collect(),
            breaks: PageBreaks::new(&survey.pages, open),
            may_lack_leaves: may_lack_leaves(survey),
            decided: Vec::new(),
        }
    }

    fn sweep(&mut self, open: &mut Vec<Case>, mut choose: impl FnMut(&mut Self, &mut Case) -> Choice) {
        open.retain_mut(|case| {
            let top = case.top;
            let is_unmet = [End::First, End::Last].map(|end| !self.breaks.has_neighbour(case, end));
            case.claims_mut().iter_mut().for_each(|claim| self.compare_keys(top, is_unmet, claim));
            let choice = choose(self, case);
            self.lists.share(case);
            let Some((winner, is_guess)) = choice else { return true };
            let is_guess =
                is_guess || self.rests_on_a_guess(case, winner) || self.rests_on_a_common_break(case, winner);
            self.breaks.remove(top);
            self.guessed.extend(is_guess.then_some(winner));
            // The keys of an interior page reach across its gaps, so a few of its leaves stand for it.
            if let Some((spans, tree)) = self.spans.get_mut(&winner).zip(self.survey.trees.get(winner)) {
                let leaves = sample_leaves(&self.survey.pages, top).into_iter();
                leaves
                    .filter_map(|leaf| tree.page_span(&self.survey.pages, leaf))
                    .for_each(|span| add_span(spans, span));
            }
            self.roots.entry(winner).or_insert(top);
            self.decided.push(Decision { case: case.clone(), winner, is_guess });
            false
        });
        open.shrink_to_fit();
    }

    /// Each piece placed is a neighbour for the next, so this goes up the keys and then down.
    fn fit_beside_neighbours(&mut self, open: &mut Vec<Case>) {
        for _ in 0..2 {
            self.sweep(open, Self::by_clear_lead);
            open.reverse();
        }
    }

    /// Whether a claim wins only by how its keys meet those of other pages, of which some are guesses.
    fn rests_on_a_guess(&self, case: &Case, winner: ObjectId) -> bool {
        let own = case.claims.iter().find(|claim| claim.tree == winner).map_or(0, Claim::score_without_neighbours);
        let mut rivals = case.claims.iter().filter(|it| it.tree != winner && it.score_without_neighbours() >= own);
        rivals.any(|rival| self.guessed.contains(&rival.tree) || self.guessed.contains(&winner))
    }

    /// Whether a claim wins only by continuing the table, where a like table's leaf would do so too.
    fn rests_on_a_common_break(&self, case: &Case, winner: ObjectId) -> bool {
        let score =
            |claim: &Claim| claim.score() - if claim.has(Evidence::Seamless) { Evidence::Seamless.weight() } else { 0 };
        let own = case.claims.iter().find(|claim| claim.tree == winner).map_or(0, score);
        let has_rival = case.claims.iter().any(|it| it.tree != winner && score(it) >= own);
        has_rival && self.may_lack_leaves && has_rows_of_one_size(&self.survey.pages, case.top)
    }

    /// `is_unmet` says of each end that no open leaf meets it.
    fn compare_keys(&mut self, top: PageNo, is_unmet: [bool; 2], claim: &mut Claim) {
        let (survey, pages) = (self.survey, &self.survey.pages);
        let Some(tree) = survey.trees.get(claim.tree).filter(|tree| tree.is_table && tree.is_ordered()) else { return };
        let Some((first, last)) = tree.page_span(pages, top) else { return };
        let spans = self.spans.entry(tree.id).or_insert_with(|| {
            let mut spans = BTreeMap::new();
            // A root keeps the rows of its time as a leaf, whose keys its children have too.
            let has_only_old_rows = |page| {
                let found = pages.damaged.get(&page).filter(|_| tree.root == Some(page));
                found.is_some_and(|found| found.cells.iter().all(|it| it.certainty == Certainty::Loose))
            };
            let units = tree.units.iter().filter(|unit| !has_only_old_rows(unit.page));
            units.filter_map(|unit| tree.span(pages, unit)).for_each(|span| add_span(&mut spans, span));
            spans
        });
        let end_before = |last: &Key| spans.range(..=last).next_back().map(|(_, end)| end);
        let overlaps = |first: &Key, last: &Key| end_before(last).is_some_and(|end| end >= first);
        // The keys of an interior page reach across its gaps, whose pages the table may already have got back.
        let leaves_overlap = || {
            let mut leaves = spread_leaves(pages, top).into_iter().filter_map(|leaf| tree.page_span(pages, leaf));
            leaves.any(|(first, last)| overlaps(&first, &last))
        };
        let is_leaf = pages.kind(top).is_none_or(|kind| kind.is_leaf());
        let clashes = !survey.pins.mixes_moments() && overlaps(&first, &last) && (is_leaf || leaves_overlap());
        claim.set(Evidence::Overlaps, clashes);
        let (before, after) = (end_before(&last), spans.range(&last..).next().map(|(start, _)| start));
        let is_telling = |end: End| is_unmet[end as usize] && !self.breaks.is_shared(top, end, tree.id);
        let follows = before.is_some_and(|end| end.abuts(&first)) && is_telling(End::First);
        let precedes = after.is_some_and(|start| last.abuts(start)) && is_telling(End::Last);
        let may_be_chance = claim.has(Evidence::OddTypes) && pages.summary(top).cells <= ROWS_THAT_MEET_BY_CHANCE;
        claim.set(Evidence::Seamless, (follows || precedes) && !may_be_chance);
    }

    fn by_overlaps(&mut self, case: &mut Case) -> Choice {
        let is_ruled_out = |claim: &&Claim| claim.has(Evidence::Overlaps) || claim.is_refuted();
        let left = case.claims.len() - case.claims.iter().filter(is_ruled_out).count();
        self.by_clear_lead(case).filter(|_| left == 1)
    }

    fn by_clear_lead(&mut self, case: &mut Case) -> Choice {
        Some((clear_winner(&case.claims, self.survey.catalog.is_whole)?, false))
    }

    /// Definitions without root numbers: SQLite hands out roots in the order of creation.
    fn by_creation_order(&mut self, case: &mut Case) -> Choice {
        let (top, tree) = (case.top, |id| self.survey.trees.get(id));
        let is_waiting = |id| tree(id).is_some_and(|tree| tree.root.is_none()) && !self.roots.contains_key(&id);
        let in_order = |id: ObjectId| {
            let is_table = |id| tree(id).map(|it| it.is_table);
            let peer = |(other, _): &(&ObjectId, &PageNo)| is_table(**other) == is_table(id);
            let (before, after) = (self.roots.range(..id).rev().find(peer), self.roots.range(id..).find(peer));
            before.is_none_or(|(_, root)| *root < top) && after.is_none_or(|(_, root)| top < *root)
        };
        case.claims.iter().find(|claim| is_waiting(claim.tree))?;
        // A leaf with a neighbour is no root.
        let is_inner_leaf = self.survey.pages.kind(top) == Some(PageKind::TableLeaf)
            && [End::First, End::Last].into_iter().any(|end| self.breaks.has_neighbour(case, end));
        let follows_a_guess = case.claims.iter().any(|claim| self.guessed.contains(&claim.tree));
        let lead = case.claims.iter().map(Claim::score).max()?;
        let mut rivals = case.claims_mut().iter_mut().filter(|claim| claim.score() == lead && !claim.is_refuted());
        let claim = rivals.find(|claim| is_waiting(claim.tree) && in_order(claim.tree))?;
        claim.set(Evidence::CreationOrder, true);
        // A root that is destroyed moves each later one up in that order.
        let previous = self.roots.values().filter(|&&root| root < top).max().unwrap_or(&PageNo::FIRST);
        let mut between = (previous.index() + 1..top.index()).map(PageNo::from_index);
        let pages = &self.survey.pages;
        let is_destroyed = |page| {
            matches!(pages.summary(page).look, Look::Missing | Look::Zeroed) && !pages.ownership(page).listed_free
        };
        let is_open = rivals.any(|it| is_waiting(it.tree)) && (is_inner_leaf || between.any(is_destroyed));
        Some((claim.tree, is_open || follows_a_guess))
    }

    fn by_resemblance(&mut self, case: &mut Case) -> Choice {
        let survey = self.survey;
        if survey.pins.mixes_moments() {
            case.claims_mut().iter_mut().for_each(|claim| claim.set(Evidence::Seamless, false));
        }
        let leader = *case.claims.iter().max_by_key(|claim| claim.score())?;
        // A small lead counts only against a table that suits the records worse.
        let is_rival = |claim: &Claim| {
            let behind = leader.score() - claim.score();
            !claim.is_refuted() && (behind == 0 || (behind < WINNING_LEAD && claim.fit() >= leader.fit()))
        };
        let (samples, mut rivals) = (samples(&survey.pages, case.top, COMPARED_RECORDS), Vec::new());
        for claim in case.claims_mut().iter_mut().filter(|claim| is_rival(claim)) {
            let tree = survey.trees.get(claim.tree)?;
            let profile = self.profiles.entry(tree.id).or_insert_with(|| profile(survey, tree, &self.decided));
            let resemblance = resemblance(profile, &samples);
            let is_unlike = resemblance < USUAL_VALUES * profile.iter().flatten().count() as f64;
            rivals.extend((!(is_unlike && claim.may_be_anothers_freed_page())).then_some((resemblance, claim)));
        }
        rivals.sort_by(|a, b| b.0.total_cmp(&a.0));
        // A table without pages resembles nothing, and a page of its that an index took would be lost.
        let is_index = |claim: &Claim| survey.schema.index(claim.tree).is_some();
        let best = rivals.first().map(|(_, it)| **it);
        let is_bare = |id| survey.holds_data(id) && self.profiles.get(&id).is_some_and(Vec::is_empty);
        let ties_with = |best: Claim, it: &Claim| is_bare(it.tree) && it.score() >= best.score();
        if best.is_some_and(|best| is_index(&best) && rivals.iter().any(|(_, it)| ties_with(best, it))) {
            return None;
        }
        match &mut rivals[..] {
            [(_, only)] => Some((only.tree, false)),
            [(best, claim), (second, _), ..] if *best >= *second + CLEAR_RESEMBLANCE => {
                claim.set(Evidence::Resembles, true);
                Some((claim.tree, true))
            }
            rivals => {
                let is_ahead = |(_, it): &(f64, &mut Claim)| it.tree == leader.tree || it.score() < leader.score();
                (!rivals.is_empty() && rivals.iter().all(is_ahead)).then_some((leader.tree, true))
            }
        }
    }
}

/// Of the leading claims, the only one that a foreign key speaks for.
fn by_foreign_key(case: &mut Case, linked: &HashSet<(PageNo, ObjectId)>) -> Choice {
    let (top, lead) = (case.top, case.claims.iter().map(Claim::score).max()?);
    let is_linked = |it: &&mut Claim| it.score() == lead && !it.is_refuted() && linked.contains(&(top, it.tree));
    let mut claims = case.claims_mut().iter_mut().filter(is_linked);
    let claim = claims.next().filter(|_| claims.next().is_none())?;
    claim.set(Evidence::Linked, true);
    Some((claim.tree, true))
}

/// Like tables that have no page left to compare with, and whose leaves lie in the file one table after the other, were
/// most likely filled in the order in which they were made.
fn by_file_order(survey: &Survey, open: &mut Vec<Case>) -> Vec<Decision> {
    let mut groups = BTreeMap::<Vec<ObjectId>, Vec<&Case>>::new();
    for case in open.iter().filter(|case| survey.pages.summary(case.top).has_rowids()) {
        let lead = case.claims.iter().map(Claim::score).max();
        let leaders = case.claims.iter().filter(|claim| Some(claim.score()) == lead && !claim.is_refuted());
        groups.entry(leaders.map(|claim| claim.tree).collect()).or_default().push(case);
    }
    let mut decided = Vec::new();
    for (tables, mut cases) in groups {
        cases.sort_by_key(|case| case.top);
        let runs = || cases.chunk_by(|a, b| survey.pages.summary(a.top).last < survey.pages.summary(b.top).first);
        let is_bare = |&id: &ObjectId| survey.trees.get(id).is_some_and(|tree| tree.units.is_empty());
        if runs().count() == tables.len() && tables.iter().all(is_bare) {
            for (run, winner) in runs().zip(tables.iter().copied()) {
                decided.extend(run.iter().map(|&case| Decision { case: case.clone(), winner, is_guess: true }));
            }
        }
    }
    let taken: HashSet<_> = decided.iter().map(|decision| decision.case.top).collect();
    open.retain(|case| !taken.contains(&case.top));
    decided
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
    bytes.truncate(COMPARED_BYTES);
    (!value.is_null()).then_some(bytes)
}

/// From the pages that a table has, and those that it has just won.
fn profile(survey: &Survey, tree: &Tree, decided: &[Decision]) -> Profile {
    let mut profile = Profile::new();
    let won = decided.iter().filter(|it| it.winner == tree.id && !it.is_guess).map(|it| it.case.top);
    let own = tree.units.iter().map(|unit| unit.page).chain(won);
    let spread = own.clone().step_by(own.count().div_ceil(SAMPLED_PAGES).max(1));
    for sample in spread.flat_map(|page| samples(&survey.pages, page, 2 * COMPARED_RECORDS)) {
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
