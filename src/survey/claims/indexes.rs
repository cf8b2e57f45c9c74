//! Asking indexes about would-be rows, and tables about would-be entries.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Case, ClaimLists, Evidence};
use crate::btree::PageKind;
use crate::schema::ObjectId;
use crate::survey::Survey;
use crate::survey::entries::{IndexView, Sample, look_up, samples};
use crate::thresholds::{MOST_SAMPLES, SAMPLED_RECORDS};

/// Each batch reads the indexes once, and takes memory for each of its cases.
const MOST_BATCHES: usize = 16;
const LEAST_CASES: usize = 1 << 16;

/// Sets [`Evidence::Confirmed`] and [`Evidence::Refuted`] on every claim that an index or a table knows about.
pub fn ask(survey: &Survey, cases: &mut [Case], lists: &mut ClaimLists) {
    for cases in cases.chunks_mut(cases.len().div_ceil(MOST_BATCHES).max(LEAST_CASES)) {
        ask_together(survey, cases);
        cases.iter_mut().for_each(|case| lists.share(case));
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
            let is_refuted = answer.for_it == 0 && answer.against && !may_be_damaged;
            claim.set(Evidence::Refuted, is_refuted && !survey.pins.mixes_moments());
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Answer {
    for_it: usize,
    against: bool,
}

fn ask_table(survey: &Survey, view: &IndexView, cases: &[Case], claims: &[(usize, usize)]) -> Vec<Answer> {
    let (Some(table), Some(tree)) = (survey.schema.table(view.table), survey.trees.get(view.table)) else {
        return Vec::new();
    };
    let ask = |&(at, _): &(usize, usize)| {
        let tally = look_up(&survey.pages, view, table, tree, &samples(&survey.pages, cases[at].top, SAMPLED_RECORDS));
        let against = tally.different + if tree.is_whole() { tally.absent } else { 0 };
        Answer {
            for_it: usize::from(tally.confirmed > against && view.repeats_a_column()),
            against: against > tally.confirmed,
        }
    };
    claims.par_iter().map(ask).collect()
}

fn ask_indexes(survey: &Survey, table_id: ObjectId, cases: &[Case], claims: &[(usize, usize)]) -> Vec<Answer> {
    let mut answer = vec![Answer::default(); claims.len()];
    let Some(table) = survey.schema.table(table_id) else { return answer };
    for view in IndexView::of_table(&survey.schema, table_id) {
        let Some(index) = survey.trees.get(view.id) else { continue };
        let rows = |&(at, _): &(usize, usize)| -> Vec<(Option<i64>, u64)> {
            let samples = samples(&survey.pages, cases[at].top, SAMPLED_RECORDS);
            // A row that a hole has spoilt differs from its own entry, so its rowid is not looked up.
            let rowid = |sample: &Sample| sample.rowid.filter(|_| !sample.shows_a_hole(survey.schema.encoding()));
            samples.iter().filter_map(|sample| Some((rowid(sample), sample.row_hash(&view, table)?))).collect()
        };
        let rows: Vec<_> = claims.par_iter().map(rows).collect();
        let listed = view.listed(&survey.pages, &index.units, &rows.iter().flatten().map(|&(_, hash)| hash).collect());
        let hits = |rows: &[(Option<i64>, u64)]| rows.iter().filter(|(_, hash)| listed.contains(hash)).count();
        let knows_every_row = view.is_total && index.is_whole();
        // An index that has lost pages still speaks against a live page if it has other values for its rowids.
        let unlisted = rows.iter().filter(|rows| !knows_every_row && survey.freelist.whole && hits(rows) == 0);
        let rowids = unlisted.flatten().filter_map(|&(rowid, _)| rowid).collect();
        let others = view.listed_rowids(&survey.pages, &index.units, &rowids);
        let is_telling = view.tells_rows_apart(&survey.pages, index);
        for (answer, rows) in answer.iter_mut().zip(&rows) {
            let (hits, has_other) =
                (hits(rows), rows.iter().any(|(rowid, _)| rowid.is_some_and(|it| others.contains(&it))));
            let mostly = if knows_every_row { MOST_SAMPLES.is_passed(hits, rows.len()) } else { hits > 0 };
            answer.for_it += usize::from(mostly && is_telling);
            answer.against |= hits == 0 && ((knows_every_row && !rows.is_empty()) || has_other);
        }
    }
    answer
}
