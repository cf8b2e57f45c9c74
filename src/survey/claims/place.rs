//! Adding each fragment to the tree that won it, with how sure that is.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::case::Decision;
use super::evidence::{Claim, Evidence};
use super::openings::Openings;
use super::page_breaks::may_lack_leaves;
use crate::btree::PageKind;
use crate::format::PageNo;
use crate::schema::ObjectId;
use crate::survey::walk::Walker;
use crate::survey::{Gap, Key, KeyRanges, Pages, Placement, Survey, Tree, Use};
use crate::thresholds::CHILDREN_OF_A_FREED_PAGE;

/// Also removes the gaps whose own page has come back.
pub fn place(survey: &mut Survey, mut decisions: Vec<Decision>, openings: &Openings) {
    let is_root =
        |it: &Decision| survey.trees.get(it.winner).is_some_and(|tree| tree.borrowed && tree.root == Some(it.case.top));
    decisions.sort_by_key(|decision| !is_root(decision));
    let (mut grown, mut closed) = (HashSet::default(), HashMap::default());
    let mut walker = Walker { questioned: survey.pins.questioned.clone(), ..Walker::default() };
    let may_lack_leaves = may_lack_leaves(survey);
    let filled = filled_gaps(survey, &decisions, openings);
    for Decision { case, winner, is_guess } in decisions {
        let (top, pages) = (case.top, &survey.pages);
        let claim = case.claims.iter().find(|claim| claim.tree == winner).filter(|_| !pages.ownership(top).is_live());
        let Some((claim, tree)) = claim.zip(survey.trees.get(winner)) else { continue };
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
        // A leaf that cannot be the table's may have replaced a root whose children still need that gap.
        let replaces_root = claim.has(Evidence::Misfit) && tree.root == Some(top) && pages.children(top).is_empty();
        let gap = openings.own_gap(pages, tree, top).filter(|_| claim.has(Evidence::InGap) && !replaces_root);
        let win = Win { survey, tree, top, claim, claims: &case.claims, gap };
        let is_guess = is_guess
            || replaces_root
            || filled.get(&winner).is_some_and(|filled| win.lies_in(filled))
            || (may_lack_leaves && claim.wins_by_its_last_rowid(&case.claims));
        let placement = if is_guess { Placement::Guessed } else { win.placement() };
        let bounds = gap.map_or_else(|| openings.bounds(pages, tree, top), |gap| gap.bounds.clone());

        let (pages, Some(tree)) = (&mut survey.pages, survey.trees.get_mut(winner)) else { continue };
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
        survey.weighings.named.extend(claim.has(Evidence::Pointer).then_some(top));
        survey.weighings.record(&case, Some(winner));
    }
    let trees: Vec<_> = survey.trees.iter_mut().filter(|tree| grown.contains(&tree.id)).collect();
    trees.into_par_iter().for_each(|tree| {
        tree.gaps.retain(|gap| closed.get(&(tree.id, gap.target, gap.parent)) != Some(&&gap.bounds));
        tree.sort_units(&survey.pages);
    });
}

/// A fragment, and the claim that won it.
struct Win<'a> {
    survey: &'a Survey,
    tree: &'a Tree,
    top: PageNo,
    claim: &'a Claim,
    claims: &'a [Claim],
    /// The gap whose pointer names it.
    gap: Option<&'a Gap>,
}

impl Win<'_> {
    fn placement(&self) -> Placement {
        let Self { survey, tree, top, claim, gap, .. } = *self;
        let pages = &survey.pages;
        match () {
            () if self.is_doubtful() => Placement::Guessed,
            () if gap.is_some() && !claim.is_refuted() => Placement::Attached,
            () if self.needs_a_pointer() => Placement::Guessed,
            () if pages.usage(top) == Use::Free => Placement::Freed,
            () if tree.is_table && !survey.pins.mixes_moments() && is_freed_parent(pages, top) => Placement::Guessed,
            () if pages.ownership(top).listed_free => Placement::Displaced,
            () if claim.has(Evidence::InGap) || claim.has(Evidence::Pointer) => Placement::Adopted,
            () => Placement::Displaced,
        }
    }

    /// Whether it has no pointer or key of its own, and its rows are within these ranges.
    fn lies_in(&self, ranges: &KeyRanges) -> bool {
        let is_loose = self.gap.is_none() && !self.claim.has(Evidence::EndsAtKey);
        let span = self.tree.page_span(&self.survey.pages, self.top).filter(|_| is_loose);
        span.is_some_and(|(first, last)| ranges.contains(&first) && ranges.contains(&last))
    }

    /// Whether it is a guess even if a pointer names it.
    fn is_doubtful(&self) -> bool {
        let Self { survey, tree, top, claim, claims, gap } = *self;
        let is_free_root = tree.root == Some(top) && survey.pages.ownership(top).listed_free;
        claim.is_outweighed()
            || gap.is_some_and(|gap| gap.is_guessed)
            // Only a misdirected write puts rows there, and a gap that it fits need not be where it was meant for.
            || (top == PageNo::FIRST && claim.may_be_anothers())
            || claim.wins_by_a_declared_blob(claims)
            || (is_free_root && survey.pins.questioned.contains(&top))
    }

    /// Whether it is a guess unless a pointer names it.
    fn needs_a_pointer(&self) -> bool {
        let Self { survey, tree, claim, claims, .. } = *self;
        let may_be_misdefined = tree.borrowed || survey.schema.object(tree.id).entry.damaged;
        let may_be_anothers = survey.catalog.lacks_definitions || (may_be_misdefined && claim.has(Evidence::OddTypes));
        (!tree.borrowed && claim.overrules_a_pointer(claims))
            || (tree.is_table && may_be_anothers && claim.is_unsupported())
            || (!survey.catalog.is_whole && claim.replaces_a_destroyed_leaf())
    }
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
