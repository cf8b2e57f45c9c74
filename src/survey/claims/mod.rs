//! Returning cut-off pieces of tree to their owners, by weighing the claims on each.

mod case;
mod copies;
mod evidence;
mod foreign_keys;
mod fragment;
mod indexes;
mod openings;
mod order;
mod page_breaks;
mod place;
mod tie_break;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

pub use copies::{find_copies, misdirected_copies};
pub use fragment::{Fragment, tops};

use self::case::{Case, ClaimLists, Decision};
use self::evidence::{Claim, Evidence, clear_winner};
use self::openings::Openings;
use self::page_breaks::{End, PageBreaks, has_rows_of_one_size, may_lack_leaves};
use self::place::place;
use super::{ExpectedShape, Survey};
use crate::format::{PageNo, limits};
use crate::schema::ObjectId;

/// Fragments that are looked at together.
const BATCH: usize = 1 << 14;
/// Pages whose claims are kept to be shown, and claims that are kept for each.
const SHOWN_PAGES: usize = 50_000;
const SHOWN_CLAIMS: usize = 8;

/// What was in question while the pages were given out.
#[derive(Default)]
pub struct Weighings {
    /// The claims on each page that was weighed, the winner's first.
    pub claims: HashMap<PageNo, Vec<Claim>>,
    /// Cut-off pages that repeat another page, and that page.
    pub copies: HashMap<PageNo, PageNo>,
    /// The tops of the fragments that tables tied for.
    pub tied: HashSet<PageNo>,
    /// Pages that two fitting pointers wanted, and that the first of them got.
    pub contested: HashSet<PageNo>,
    /// Cut-off pages that went to a tree whose pointer, or whose damaged page, names them.
    pub named: HashSet<PageNo>,
    /// Pages that a pointer has won although their records do not fit its table.
    pub unfitting_pages: Vec<PageNo>,
    /// Tables that may own a page with rowids above their AUTOINCREMENT counter.
    pub past_counter: HashSet<ObjectId>,
    /// Tables that may have had text in their columns for blobs, and what their records would then look like.
    pub may_hold_text: HashMap<ObjectId, ExpectedShape>,
}

impl Weighings {
    /// The copies and the pages that they repeat.
    pub fn repeated(&self) -> HashSet<PageNo> {
        self.copies.iter().flat_map(|(&copy, &original)| [copy, original]).collect()
    }

    fn record(&mut self, case: &Case, winner: Option<ObjectId>) {
        let past_counter = case.claims.iter().filter(|claim| claim.has(Evidence::PastCounter) && !claim.is_refuted());
        self.past_counter.extend(past_counter.map(|claim| claim.tree));
        if self.claims.len() < SHOWN_PAGES {
            let mut claims = case.claims.to_vec();
            claims.sort_by_key(|claim| (Some(claim.tree) != winner, -claim.score()));
            claims.truncate(SHOWN_CLAIMS);
            self.claims.insert(case.top, claims);
        }
    }
}

/// Weighs the pages of `pool`, parents first.
pub fn weigh(survey: &mut Survey, mut pool: Vec<PageNo>) {
    for _ in 0..limits::TREE_DEPTH {
        pool.retain(|&page| !survey.pages.ownership(page).is_live());
        if pool.is_empty() {
            break;
        }
        let tops = tops(&survey.pages, &pool);
        pool.retain(|page| tops.binary_search(page).is_err());
        pool.shrink_to_fit();
        weigh_tops(survey, tops);
    }
}

fn weigh_tops(survey: &mut Survey, tops: Vec<PageNo>) {
    let (mut openings, mut lists) = (Openings::new(survey), ClaimLists::default());
    let (mut open, mut unrivalled) = (Vec::new(), Vec::new());
    // Where definitions are missing or gaps are no guide, the only claimant may still be the wrong one.
    let knows_all_claimants = survey.catalog.is_whole && !survey.pins.mixes_moments();
    for batch in tops.chunks(BATCH) {
        let fragments: Vec<_> = batch.par_iter().filter_map(|&top| Fragment::at(&survey.pages, top)).collect();
        fragments.iter().for_each(|fragment| openings.learn(survey, &fragment.shape));
        let case = |fragment: Fragment| Case::new(fragment.top, openings.claims(survey, &fragment));
        for mut case in fragments.into_par_iter().map(case).collect::<Vec<_>>() {
            lists.share(&mut case);
            match case.claims[..] {
                [] => {}
                [only] if only.has(Evidence::Crowded) => _ = survey.weighings.tied.insert(case.top),
                [only] if knows_all_claimants && !only.may_be_anothers() => unrivalled.push(case.won_by(only.tree)),
                _ => open.push(case),
            }
        }
    }
    drop(tops);
    place(survey, unrivalled, &openings);

    order::discount_other_orders(survey, &mut open, &mut lists);
    // Indexes vouch for tables, and tables for indexes, so each side is asked again once the other has grown.
    for _ in 0..2 {
        indexes::ask(survey, &mut open, &mut lists);
        discount_shared_keys(survey, &mut open, &mut lists);
        let winner = |case: &Case| clear_winner(&case.claims, survey.catalog.is_whole);
        let won = open.extract_if(.., |case| winner(case).is_some());
        let won = won.filter_map(|case| winner(&case).map(|tree| case.won_by(tree))).collect();
        open.shrink_to_fit();
        place(survey, won, &openings);
    }
    if !open.is_empty() {
        let decided = tie_break::decide_parents(survey, &mut open, &mut lists);
        place(survey, decided, &openings);
        weigh_new_gaps(survey, &mut open, &mut lists);
        discount_shared_keys(survey, &mut open, &mut lists);
        let decided = tie_break::decide(survey, &mut open, &mut lists);
        drop(lists);
        place(survey, decided, &openings);
    }

    for case in open {
        survey.weighings.record(&case, None);
        let is_a_tables = |it: &Claim| !it.is_refuted() && !it.has(Evidence::Copy) && survey.holds_data(it.tree);
        if case.claims.iter().any(is_a_tables) {
            survey.weighings.tied.insert(case.top);
        }
    }
}

/// The fragments that have been placed have gaps of their own, which say more of a leaf than a lost root does.
fn weigh_new_gaps(survey: &Survey, open: &mut [Case], lists: &mut ClaimLists) {
    let (pages, openings) = (&survey.pages, Openings::new(survey));
    for case in open.iter_mut().filter(|case| pages.kind(case.top).is_some_and(|kind| kind.is_leaf())) {
        let weigh = |&(mut claim): &Claim| {
            if let Some(tree) = survey.trees.get(claim.tree) {
                let ends_at_key = claim.has(Evidence::EndsAtKey) || openings.ends_at_a_key(pages, tree, case.top);
                claim.set(Evidence::EndsAtKey, ends_at_key);
                claim.set(Evidence::LeafDestroyed, openings.has_destroyed_leaf(pages, tree, case.top));
            }
            claim
        };
        let claims: Vec<_> = case.claims.iter().map(weigh).collect();
        if claims != *case.claims {
            case.claims_mut().copy_from_slice(&claims);
            lists.share(case);
        }
    }
}

/// Only one of the leaves that end with a gap's key can be the gap's, and that one may be destroyed.
fn discount_shared_keys(survey: &Survey, open: &mut [Case], lists: &mut ClaimLists) {
    let ends_at_key = |case: &Case| case.claims.iter().any(|claim| claim.has(Evidence::EndsAtKey));
    let breaks =
        PageBreaks::new(&survey.pages, &open.iter().filter(|case| ends_at_key(case)).cloned().collect::<Vec<_>>());
    let may_lack_leaves = may_lack_leaves(survey);
    for case in open.iter_mut().filter(|case| ends_at_key(case)) {
        let (top, is_common) = (case.top, may_lack_leaves && has_rows_of_one_size(&survey.pages, case.top));
        let shared =
            case.claims_mut().iter_mut().filter(|claim| is_common || breaks.is_shared(top, End::Last, claim.tree));
        shared.for_each(|claim| claim.set(Evidence::EndsAtKey, false));
        lists.share(case);
    }
}
