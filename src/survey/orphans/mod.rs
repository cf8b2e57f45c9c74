//! Returning cut-off pieces of tree to their owners, by weighing the claims on each.

mod case;
mod claims;
mod copies;
mod fragment;
mod jigsaw;
mod witnesses;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

pub use claims::{Claim, Evidence};
pub use copies::find_copies;
pub use fragment::{Fragment, samples};

use self::case::{Case, ClaimLists};
use self::claims::Openings;
use self::jigsaw::Jigsaw;
use super::Survey;
use super::key::Bounds;
use super::pages::{Pages, Use};
use super::tree::{Placement, Tree};
use super::walk::Walker;
use crate::format::{PageNo, limits};
use crate::schema::{ObjectId, Role};

/// Fragments that are looked at together.
const BATCH: usize = 1 << 14;
/// Weighings that are kept to be shown.
const KEPT_WEIGHINGS: usize = 50_000;

/// Where an orphan may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Only where its tree has a gap for its keys.
    Gaps,
    /// To any tree that it suits, because the file mixes ages and the gaps cannot be trusted.
    Anywhere,
}

/// The pages that are no other such page's child.
pub fn tops(pages: &Pages, pool: &[PageNo]) -> Vec<PageNo> {
    let mut is_child = vec![false; pages.count() as usize];
    for child in pool.iter().flat_map(|&page| pages.children(page)) {
        if let Some(is_child) = is_child.get_mut(child.index()) {
            *is_child = true;
        }
    }
    let tops: Vec<_> = pool.iter().copied().filter(|page| !is_child[page.index()]).collect();
    // Only a loop of pointers has no top.
    if tops.is_empty() { pool.to_vec() } else { tops }
}

impl Survey {
    /// The b-tree pages with cells that nothing owns.
    pub(super) fn orphans(&self) -> Vec<PageNo> {
        let has_cells = |page| self.pages.summary(page).cells > 0 || self.pages.damaged.contains_key(&page);
        self.pages.all().filter(|&page| self.pages.usage(page) == Use::Unowned && has_cells(page)).collect()
    }

    /// Weighs the pages of `pool`, parents first. Returns the tops of the fragments that tables tied for.
    pub(super) fn adopt(&mut self, mut pool: Vec<PageNo>, reach: Reach) -> HashSet<PageNo> {
        let mut tied = HashSet::default();
        for _ in 0..limits::TREE_DEPTH {
            pool.retain(|&page| !self.pages.ownership(page).is_live());
            if pool.is_empty() {
                break;
            }
            let tops = tops(&self.pages, &pool);
            pool.retain(|page| tops.binary_search(page).is_err());
            pool.shrink_to_fit();
            tied.extend(self.weigh(tops, reach));
        }
        tied
    }

    fn weigh(&mut self, tops: Vec<PageNo>, reach: Reach) -> Vec<PageNo> {
        let (mut openings, mut lists) = (Openings::new(self, reach), ClaimLists::default());
        let (mut open, mut grown, mut tied) = (Vec::new(), HashSet::default(), Vec::new());
        for batch in tops.chunks(BATCH) {
            let fragments: Vec<_> = batch.par_iter().filter_map(|&top| Fragment::at(&self.pages, top)).collect();
            fragments.iter().for_each(|fragment| openings.learn(self, &fragment.shape));
            let case = |fragment: Fragment| Case::new(fragment.top, openings.claims(self, &fragment));
            for mut case in fragments.into_par_iter().map(case).collect::<Vec<_>>() {
                // Where definitions are missing, the only claimant may still be the wrong one.
                match case.claims[..] {
                    [] => {}
                    [only] if only.has(Evidence::Crowded) => tied.push(case.top),
                    [only] if self.schema_whole && reach == Reach::Gaps && !only.may_be_anothers() => {
                        self.place(&case, only.tree, None, &openings, &mut grown)
                    }
                    _ => {
                        lists.share(&mut case);
                        open.push(case);
                    }
                }
            }
        }
        drop(tops);

        // Indexes vouch for tables, and tables for indexes, so each side is heard again once the other has grown.
        for _ in 0..2 {
            self.sort(&mut grown);
            witnesses::hear(self, &mut open, &mut lists);
            open.retain(|case| {
                let winner = claims::clear_winner(&case.claims, self.schema_whole);
                winner.map(|winner| self.place(case, winner, None, &openings, &mut grown)).is_none()
            });
            open.shrink_to_fit();
        }
        self.sort(&mut grown);

        for (case, winner, placement) in Jigsaw::new(lists).solve(self, &mut open) {
            self.place(&case, winner, placement, &openings, &mut grown);
        }
        self.sort(&mut grown);
        open.iter().for_each(|case| self.record(case, None));
        let wanted_by_table = |case: &&Case| {
            case.claims
                .iter()
                .any(|claim| !claim.is_refuted() && !claim.has(Evidence::Copy) && self.holds_data(claim.tree))
        };
        tied.extend(open.iter().filter(wanted_by_table).map(|case| case.top));
        tied
    }

    /// Whether this is a table whose rows exist nowhere else.
    pub fn holds_data(&self, tree: ObjectId) -> bool {
        self.schema.table(tree).is_some_and(|table| !matches!(table.role, Role::Derived(_) | Role::Statistics))
    }

    fn place(
        &mut self,
        case: &Case,
        winner: ObjectId,
        placement: Option<Placement>,
        openings: &Openings,
        grown: &mut HashSet<ObjectId>,
    ) {
        let top = case.top;
        let (Some(claim), Some(tree)) =
            (case.claims.iter().find(|claim| claim.tree == winner), self.trees.get_mut(winner))
        else {
            return;
        };
        if self.pages.ownership(top).is_live() {
            return;
        }
        let (is_free, listed) = (self.pages.usage(top) == Use::Free, self.pages.ownership(top).listed_free);
        let pointed =
            openings.pointer(top, winner).filter(|_| claim.has(Evidence::InGap) && claim.has(Evidence::Pointer));
        let is_gaps_target = pointed
            .and_then(|at| tree.gaps.get(at))
            .filter(|gap| gap.target == Some(top) && !self.pages.damaged.contains_key(&top))
            // Neighbouring gaps count as one, but a pointer is right only for the keys in its own.
            .filter(|gap| {
                tree.page_span(&self.pages, top).is_none_or(|(first, last)| {
                    !tree.is_ordered() || (gap.bounds.contains(&first) && gap.bounds.contains(&last))
                })
            })
            .cloned();
        // Roots that changed places and indexes that changed places look the same.
        let overruled = case
            .claims
            .iter()
            .any(|other| other.has(Evidence::Pointer) && other.is_refuted() && !other.has(Evidence::Misfit));
        let placement = placement.unwrap_or(match () {
            () if claim.has(Evidence::Copy) && !claim.has(Evidence::Confirmed) && !claim.has(Evidence::EndsAtKey) => {
                Placement::Guessed
            }
            () if claim.has(Evidence::LeafDestroyed)
                && claim.has(Evidence::Twin)
                && !claim.has(Evidence::Confirmed) =>
            {
                Placement::Guessed
            }
            () if is_gaps_target.is_some() && !claim.is_refuted() => Placement::Attached,
            () if overruled
                && !claim.has(Evidence::SeveralIndexes)
                && !claim.has(Evidence::PointerMap)
                && !tree.borrowed =>
            {
                Placement::Guessed
            }
            () if is_free => Placement::Freed,
            () if listed => Placement::Displaced,
            () if claim.has(Evidence::InGap) || claim.has(Evidence::Pointer) => Placement::Adopted,
            () => Placement::Displaced,
        });
        let bounds =
            is_gaps_target.as_ref().map_or_else(|| openings.bounds(&self.pages, tree, top), |gap| gap.bounds.clone());
        Walker::default().graft(&mut self.pages, tree, top, &bounds, placement);
        if let Some(gap) = pointed.filter(|_| is_gaps_target.is_some()).and_then(|at| tree.gaps.get_mut(at)) {
            gap.lossy = false;
            self.pages.edit(top, |it| it.parent = gap.parent);
        }
        grown.insert(winner);
        self.record(case, Some(winner));
    }

    fn record(&mut self, case: &Case, winner: Option<ObjectId>) {
        if self.weighings.len() < KEPT_WEIGHINGS {
            let mut claims = case.claims.to_vec();
            claims.sort_by_key(|claim| (Some(claim.tree) != winner, -claim.score()));
            claims.truncate(8);
            self.weighings.insert(case.top, claims);
        }
    }

    fn sort(&mut self, grown: &mut HashSet<ObjectId>) {
        let pages = &self.pages;
        let trees: Vec<&mut Tree> = self.trees.iter_mut().filter(|tree| grown.contains(&tree.id)).collect();
        trees.into_par_iter().for_each(|tree| tree.sort_units(pages));
        grown.clear();
    }
}

/// The claims on each page that was weighed, the winner's first.
pub type Weighings = HashMap<PageNo, Vec<Claim>>;

impl Openings {
    /// The keys that a fragment's pointers may cover in this tree.
    fn bounds(&self, pages: &Pages, tree: &Tree, top: PageNo) -> Bounds {
        let is_leaf = pages.kind(top).is_none_or(|kind| kind.is_leaf());
        let span = (!is_leaf && self.reach == Reach::Gaps).then(|| tree.page_span(pages, top)).flatten();
        span.and_then(|(first, last)| self.gap_around(tree.id, &first, &last).cloned()).unwrap_or_default()
    }
}
