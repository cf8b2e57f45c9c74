//! Returning cut-off pieces of tree to their owners, by weighing the claims on each.

mod case;
mod copies;
mod evidence;
mod foreign_keys;
mod fragment;
mod indexes;
mod openings;
mod page_breaks;
mod tie_break;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

pub use copies::{find_copies, find_copies_of_replaced};
pub use fragment::{Fragment, tops};

use self::case::{Case, ClaimLists, Decision};
use self::evidence::{Claim, Evidence, clear_winner};
use self::openings::Openings;
use self::page_breaks::{End, PageBreaks, has_rows_of_one_size, may_lack_leaves};
use super::walk::Walker;
use super::{ExpectedShape, Gap, Key, KeyRanges, Pages, Placement, Survey, Use};
use crate::btree::PageKind;
use crate::format::{PageNo, limits};
use crate::schema::ObjectId;
use crate::thresholds::CHILDREN_OF_A_FREED_PAGE;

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

/// Adds each fragment to the tree that won it, and removes the gaps whose own page has come back.
fn place(survey: &mut Survey, mut decisions: Vec<Decision>, openings: &Openings) {
    let is_root =
        |it: &Decision| survey.trees.get(it.winner).is_some_and(|tree| tree.borrowed && tree.root == Some(it.case.top));
    decisions.sort_by_key(|decision| !is_root(decision));
    let (mut grown, mut closed) = (HashSet::default(), HashMap::default());
    let mut walker = Walker { questioned: survey.pins.questioned.clone(), ..Walker::default() };
    let may_lack_leaves = may_lack_leaves(survey);
    let filled = filled_gaps(survey, &decisions, openings);
    for Decision { case, winner, is_guess } in decisions {
        let (top, pages) = (case.top, &mut survey.pages);
        let claim = case.claims.iter().find(|claim| claim.tree == winner).filter(|_| !pages.ownership(top).is_live());
        let Some((claim, tree)) = claim.zip(survey.trees.get_mut(winner)) else { continue };
        // A borrowed table that has its root back, and all below it, has no room for another piece.
        let has_root = || tree.root.is_some_and(|root| pages.ownership(root).owner() == Some(winner));
        let is_closed = |gap: &Gap| closed.contains_key(&(winner, gap.target, gap.parent));
        if tree.borrowed
            && tree.is_table
            && !survey.pins.mixes_moments()
            && has_root()
            && tree.gaps.iter().all(is_closed)
        {
            continue;
        }
        let gap = openings.own_gap(pages, tree, top).filter(|_| claim.has(Evidence::InGap));
        let is_in_filled_gap = |filled: &KeyRanges| {
            let span = tree.page_span(pages, top).filter(|_| gap.is_none() && !claim.has(Evidence::EndsAtKey));
            span.is_some_and(|(first, last)| filled.contains(&first) && filled.contains(&last))
        };
        let placement = match () {
            () if filled.get(&winner).is_some_and(is_in_filled_gap) => Placement::Guessed,
            () if is_guess || claim.is_outweighed() || gap.is_some_and(|gap| gap.is_guessed) => Placement::Guessed,
            // Only a misdirected write puts rows there, and a gap that it fits need not be where it was meant for.
            () if top == PageNo::FIRST && claim.may_be_anothers() => Placement::Guessed,
            () if claim.wins_by_a_declared_blob(&case.claims) => Placement::Guessed,
            () if may_lack_leaves && claim.wins_by_its_last_rowid(&case.claims) => Placement::Guessed,
            () if tree.root == Some(top) && pages.ownership(top).listed_free && walker.questioned.contains(&top) => {
                Placement::Guessed
            }
            () if gap.is_some() && !claim.is_refuted() => Placement::Attached,
            () if !tree.borrowed && claim.overrules_a_pointer(&case.claims) => Placement::Guessed,
            () if survey.catalog.lacks_definitions && tree.is_table && claim.is_unsupported() => Placement::Guessed,
            () if (tree.borrowed || survey.schema.object(winner).entry.damaged)
                && tree.is_table
                && claim.has(Evidence::OddTypes)
                && claim.is_unsupported() =>
            {
                Placement::Guessed
            }
            () if !survey.catalog.is_whole && claim.replaces_a_destroyed_leaf() => Placement::Guessed,
            () if pages.usage(top) == Use::Free => Placement::Freed,
            () if tree.is_table && !survey.pins.mixes_moments() && is_freed_parent(pages, top) => Placement::Guessed,
            () if pages.ownership(top).listed_free => Placement::Displaced,
            () if claim.has(Evidence::InGap) || claim.has(Evidence::Pointer) => Placement::Adopted,
            () => Placement::Displaced,
        };
        let bounds = gap.map_or_else(|| openings.bounds(pages, tree, top), |gap| gap.bounds.clone());
        walker.graft(pages, tree, top, &bounds, placement);
        let is_anothers =
            |page: &PageNo| placement <= Placement::Adopted && pages.ownership(*page).owner() != Some(winner);
        survey.weighings.contested.extend(walker.contested.drain().filter(is_anothers));
        if let Some(gap) = gap {
            pages.edit(top, |it| it.parent = gap.parent);
            closed.insert((winner, Some(top), gap.parent), &gap.bounds);
        }
        grown.insert(winner);
        survey.weighings.unfitting_pages.extend(claim.has(Evidence::Misfit).then_some(top));
        survey.weighings.record(&case, Some(winner));
    }
    let trees: Vec<_> = survey.trees.iter_mut().filter(|tree| grown.contains(&tree.id)).collect();
    trees.into_par_iter().for_each(|tree| {
        tree.gaps.retain(|gap| closed.get(&(tree.id, gap.target, gap.parent)) != Some(&&gap.bounds));
        tree.sort_units(&survey.pages);
    });
}

/// For each tree, the gaps whose own leaf comes back and ends with their key. Another leaf there was most likely freed.
fn filled_gaps(survey: &Survey, decisions: &[Decision], openings: &Openings) -> HashMap<ObjectId, KeyRanges> {
    let mut filled = HashMap::<_, Vec<_>>::default();
    for Decision { case, winner, .. } in decisions.iter().filter(|it| !it.is_guess && !survey.pins.mixes_moments()) {
        let summary = survey.pages.summary(case.top);
        let tree = survey.trees.get(*winner).filter(|_| summary.sound_kind() == Some(PageKind::TableLeaf));
        let gap = tree.and_then(|tree| openings.own_gap(&survey.pages, tree, case.top));
        if let Some(gap) = gap.filter(|gap| gap.was_leaf && gap.bounds.high == Some(Key::Rowid(summary.last))) {
            filled.entry(*winner).or_default().push(gap.bounds.clone());
        }
    }
    filled.into_iter().map(|(tree, bounds)| (tree, KeyRanges::new(bounds))).collect()
}

/// Whether an interior page of a table without rowids looks freed: its children are free too, or have other parents.
/// It has rows of its own, which may be deleted, or those of any like table.
fn is_freed_parent(pages: &Pages, page: PageNo) -> bool {
    let children = if pages.kind(page).is_some_and(|kind| kind.has_records()) { pages.children(page) } else { vec![] };
    let owners = children.iter().map(|&child| pages.ownership(child));
    CHILDREN_OF_A_FREED_PAGE.is_passed(owners.filter(|it| it.is_live() || it.listed_free).count(), children.len())
}
