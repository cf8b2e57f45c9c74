//! Asking indexes about would-be rows, and tables about would-be entries.

use std::collections::BTreeMap;

use foldhash::HashSet;
use rayon::prelude::*;

use super::{Case, ClaimLists, Evidence, samples};
use crate::schema::ObjectId;
use crate::survey::Survey;
use crate::survey::entries::{IndexView, look_up};

const SAMPLES_PER_PAGE: usize = 3;
/// Each hearing reads the indexes once, and takes memory for each of its cases.
const MOST_HEARINGS: usize = 16;
const LEAST_CASES: usize = 1 << 16;

/// Sets [`Evidence::Confirmed`] and [`Evidence::Refuted`] on every claim that a witness knows about.
pub fn hear(survey: &Survey, cases: &mut [Case], lists: &mut ClaimLists) {
    for cases in cases.chunks_mut(cases.len().div_ceil(MOST_HEARINGS).max(LEAST_CASES)) {
        hear_together(survey, cases);
        cases.iter_mut().for_each(|case| lists.share(case));
    }
}

fn hear_together(survey: &Survey, cases: &mut [Case]) {
    let mut by_tree: BTreeMap<ObjectId, Vec<(usize, usize)>> = BTreeMap::new();
    for (at, case) in cases.iter().enumerate() {
        case.claims
            .iter()
            .enumerate()
            .for_each(|(rank, claim)| by_tree.entry(claim.tree).or_default().push((at, rank)));
    }
    for (tree, claims) in by_tree {
        let heard = match IndexView::new(&survey.schema, tree) {
            Some(view) => ask_table(survey, &view, cases, &claims),
            None => ask_indexes(survey, tree, cases, &claims),
        };
        for (&(at, rank), heard) in claims.iter().zip(heard) {
            let shares_rows = survey.mixed_ages
                && survey.trees.get(tree).is_some_and(|tree| survey.repeats_rows(tree, cases[at].top));
            let claim = &mut cases[at].claims_mut()[rank];
            claim.set(Evidence::SharesRows, shares_rows);
            claim.set(Evidence::Confirmed, heard.for_it > 0);
            claim.set(Evidence::SeveralIndexes, heard.for_it > 1);
            claim.set(Evidence::Refuted, heard.for_it == 0 && heard.against && !survey.mixed_ages);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Heard {
    for_it: usize,
    against: bool,
}

fn ask_table(survey: &Survey, view: &IndexView, cases: &[Case], claims: &[(usize, usize)]) -> Vec<Heard> {
    let (Some(table), Some(tree)) = (survey.schema.table(view.table), survey.trees.get(view.table)) else {
        return Vec::new();
    };
    let hear = |&(at, _): &(usize, usize)| {
        let tally = look_up(&survey.pages, view, table, tree, &samples(&survey.pages, cases[at].top, SAMPLES_PER_PAGE));
        let against = tally.different + if tree.is_whole() { tally.absent } else { 0 };
        Heard {
            for_it: usize::from(tally.confirmed > against && view.repeats_a_column()),
            against: against > tally.confirmed,
        }
    };
    claims.par_iter().map(hear).collect()
}

fn ask_indexes(survey: &Survey, table_id: ObjectId, cases: &[Case], claims: &[(usize, usize)]) -> Vec<Heard> {
    let mut heard = vec![Heard::default(); claims.len()];
    let Some(table) = survey.schema.table(table_id) else { return heard };
    for view in IndexView::of_table(&survey.schema, table_id) {
        let Some(index) = survey.trees.get(view.id) else { continue };
        let prints = |&(at, _): &(usize, usize)| -> Vec<u64> {
            let samples = samples(&survey.pages, cases[at].top, SAMPLES_PER_PAGE);
            samples.iter().filter_map(|sample| sample.row_print(&view, table)).collect()
        };
        let prints: Vec<_> = claims.par_iter().map(prints).collect();
        let listed =
            view.listed(&survey.pages, &index.units, &prints.iter().flatten().copied().collect::<HashSet<_>>());
        let knows_every_row = view.is_total && index.is_whole();
        for (heard, prints) in heard.iter_mut().zip(&prints) {
            let hits = prints.iter().filter(|print| listed.contains(print)).count();
            // One match among several can be chance, in a column with few values.
            let mostly = if knows_every_row { 2 * hits > prints.len() } else { hits > 0 };
            heard.for_it += usize::from(mostly && view.repeats_a_column());
            heard.against |= knows_every_row && hits == 0 && !prints.is_empty();
        }
    }
    heard
}
