//! Asking indexes about would-be rows, and tables about would-be entries.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Case, Claim, ClaimLists, Evidence};
use crate::btree::PageKind;
use crate::schema::ObjectId;
use crate::survey::entries::{IndexView, Sample, look_up, samples};
use crate::survey::{Fit, IndexValues, Survey};
use crate::thresholds::{COMPARED_RECORDS, MOST_SAMPLES, SAMPLED_RECORDS};

/// Each batch reads the indexes once, and takes memory for each of its cases.
const MOST_BATCHES: usize = 16;
const LEAST_CASES: usize = 1 << 16;

/// Sets [`Evidence::Confirmed`] and [`Evidence::Refuted`] on every claim that an index or a table knows about.
pub fn ask(survey: &Survey, cases: &mut [Case], lists: &mut ClaimLists) {
    for cases in cases.chunks_mut(cases.len().div_ceil(MOST_BATCHES).max(LEAST_CASES)) {
        ask_together(survey, cases);
        cases.iter_mut().for_each(discount_copied_rows);
        cases.iter_mut().for_each(|case| lists.share(case));
    }
}

/// An index lists the rows of a copy of its table too. If the table's own leaf is destroyed, and a like table lacks
/// one, the page is more likely that table's, unless it ends where the destroyed one did. Whichever table wins
/// against a convincing index match, or on that match alone, has the page as a guess.
fn discount_copied_rows(case: &mut Case) {
    let is_replacement = |claim: &&Claim| claim.has(Evidence::Confirmed) && claim.has(Evidence::LeafDestroyed);
    let replacements = || case.claims.iter().filter(is_replacement);
    let is_listed_exactly = replacements().any(|claim| !claim.has(Evidence::MayBeChance));
    let lacks_it = |it: &Claim| {
        let is_rival = it.has(Evidence::Twin) || !is_listed_exactly;
        is_rival && it.fit() == Fit::Good && !it.has(Evidence::LeafDestroyed) && !it.is_refuted()
    };
    if replacements().next().is_none() || !case.claims.iter().any(lacks_it) {
        return;
    }
    for claim in case.claims_mut() {
        if is_replacement(&&*claim) {
            let is_kept = claim.has(Evidence::EndsAtKey) && !claim.has(Evidence::MayBeChance);
            claim.set(Evidence::Confirmed, is_kept);
            claim.set(Evidence::SeveralIndexes, false);
            claim.set(Evidence::MayBeChance, is_kept);
        } else {
            claim.set(Evidence::AnothersIndex, is_listed_exactly && !claim.has(Evidence::Confirmed));
        }
    }
}

fn ask_together(survey: &Survey, cases: &mut [Case]) {
    let mut by_tree: BTreeMap<ObjectId, Vec<(usize, usize)>> = BTreeMap::new();
    for (at, case) in cases.iter().enumerate() {
        case.claims
            .iter()
            .enumerate()
            .for_each(|(rank, claim)| by_tree.entry(claim.tree).or_default().push((at, rank)));
    }
    for (tree, claims) in by_tree {
        let answer = match IndexView::new(&survey.schema, tree) {
            Some(view) => ask_table(survey, &view, cases, &claims),
            None => ask_indexes(survey, tree, cases, &claims),
        };
        for (&(at, rank), answer) in claims.iter().zip(answer) {
            let shares_rows = survey.pins.mixes_moments()
                && survey.trees.get(tree).is_some_and(|tree| tree.repeats_rows(&survey.pages, cases[at].top));
            // One row on a page in use, for which only one table has room, more likely has a damaged value or entry.
            let (top, is_unrivalled) = (cases[at].top, cases[at].claims.len() == 1);
            let is_lone_row =
                survey.pages.summary(top).cells == 1 && survey.pages.kind(top) == Some(PageKind::TableLeaf);
            let may_be_damaged = is_unrivalled && is_lone_row && survey.catalog.is_whole && survey.should_be_live(top);
            let claim = &mut cases[at].claims_mut()[rank];
            claim.set(Evidence::SharesRows, shares_rows);
            claim.set(Evidence::Confirmed, answer.for_it > 0);
            claim.set(Evidence::SeveralIndexes, answer.for_it > 1);
            claim.set(Evidence::MayBeChance, answer.for_it > 0 && !answer.is_telling);
            claim.set(Evidence::PartlyListed, answer.for_it > 0 && answer.differs && !answer.is_telling);
            let is_refuted = answer.for_it == 0 && answer.against && !may_be_damaged;
            claim.set(Evidence::Refuted, is_refuted && !survey.pins.mixes_moments());
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Answer {
    for_it: usize,
    against: bool,
    /// At least one index lists the rows, and a like table's rows would hardly match it.
    is_telling: bool,
    /// An index with few distinct values disagrees with some of the rows.
    differs: bool,
}

fn ask_table(survey: &Survey, view: &IndexView, cases: &[Case], claims: &[(usize, usize)]) -> Vec<Answer> {
    let (Some(table), Some(tree)) = (survey.schema.table(view.table), survey.trees.get(view.table)) else {
        return Vec::new();
    };
    let ask = |&(at, _): &(usize, usize)| {
        let entries =
            samples(&survey.pages, cases[at].top, if tree.is_whole() { SAMPLED_RECORDS } else { COMPARED_RECORDS });
        let tally = look_up(&survey.pages, view, table, tree, &entries);
        let is_telling = tally.confirmed > tally.by_nulls;
        let counts = is_telling || entries.iter().all(|entry| view.has_only_nulls(entry));
        let against = tally.different + tally.absent;
        Answer {
            for_it: usize::from(tally.confirmed > against && counts && view.repeats_a_column()),
            against: against > tally.confirmed,
            is_telling,
            differs: false,
        }
    };
    claims.par_iter().map(ask).collect()
}

/// The rows of one fragment, as an index would list them.
struct Asked {
    /// Each with its hash. A row that a hole has spoilt differs from its own entry, so its rowid is not looked up.
    rows: Vec<(Option<i64>, u64)>,
    /// Their values are rare enough in the index that a like table's rows would hardly all match.
    are_telling: bool,
}

fn ask_indexes(survey: &Survey, table_id: ObjectId, cases: &[Case], claims: &[(usize, usize)]) -> Vec<Answer> {
    let (pages, mut answer) = (&survey.pages, vec![Answer::default(); claims.len()]);
    let Some(table) = survey.schema.table(table_id) else { return answer };
    for view in IndexView::of_table(&survey.schema, table_id) {
        let Some(index) = survey.trees.get(view.id) else { continue };
        let values = Some(IndexValues::sample(pages, &view, index));
        let few_values = values.filter(|it| view.repeats_a_column() && it.has_usual_value());
        let ask = |&(at, _): &(usize, usize)| {
            let samples =
                samples(pages, cases[at].top, if few_values.is_some() { COMPARED_RECORDS } else { SAMPLED_RECORDS });
            let rowid = |sample: &Sample| sample.rowid.filter(|_| !sample.shows_a_hole(survey.schema.encoding()));
            Asked {
                rows: samples.iter().filter_map(|it| Some((rowid(it), it.row_hash(&view, table)?))).collect(),
                are_telling: few_values.iter().all(|it| it.is_unlikely(&view, &samples)),
            }
        };
        let asked: Vec<_> = claims.par_iter().map(ask).collect();
        let listed = view.listed(pages, &index.units, &asked.iter().flat_map(|it| &it.rows).map(|it| it.1).collect());
        let hits = |asked: &Asked| asked.rows.iter().filter(|(_, hash)| listed.contains(hash)).count();
        let knows_every_row = view.is_total && index.is_whole();
        // An index that has lost pages still speaks against a live page if it has other values for its rowids.
        let is_live_and_unlisted = |asked: &Asked| survey.freelist.whole && hits(asked) == 0;
        let is_wanted = |asked: &Asked| few_values.is_some() || hits(asked) > 0 || is_live_and_unlisted(asked);
        let unlisted = asked.iter().filter(|it| !knows_every_row && is_wanted(it));
        let rowids = unlisted.flat_map(|it| &it.rows).filter(|it| !listed.contains(&it.1)).filter_map(|it| it.0);
        let others = view.listed_rowids(pages, &index.units, &rowids.collect());
        for (answer, asked) in answer.iter_mut().zip(&asked) {
            let (hits, rows) = (hits(asked), asked.rows.len());
            let differs = |(rowid, hash): &&(Option<i64>, u64)| {
                !listed.contains(hash) && (knows_every_row || rowid.is_some_and(|it| others.contains(&it)))
            };
            let differing = asked.rows.iter().filter(differs).count();
            // Small numbers match now and then by chance.
            let is_beyond_chance = hits > 0 && (few_values.is_some() || hits >= differing);
            let mostly = if knows_every_row { MOST_SAMPLES.is_passed(hits, rows) } else { is_beyond_chance };
            let (is_listed, differs) = (mostly && view.repeats_a_column(), few_values.is_some() && differing > 0);
            answer.for_it += usize::from(is_listed);
            answer.is_telling |= is_listed && asked.are_telling && !differs;
            answer.differs |= differs;
            answer.against |= hits == 0 && differing > 0 && (knows_every_row || survey.freelist.whole);
        }
    }
    answer
}
