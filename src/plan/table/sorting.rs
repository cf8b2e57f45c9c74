//! Which of a table's units can be taken on trust.

use foldhash::HashSet;

use crate::survey::{Key, Placement, Survey, Tree, Unit};

/// The tree with its units in order, and whether that order is a guess.
///
/// Under a collation that only the application has, pages that were cut off have no known place. If the attached
/// pages happen to be in the order of their bytes, the others are put in that order too.
pub fn in_order(survey: &Survey, tree: &Tree) -> (Tree, bool) {
    let mut tree = tree.clone();
    let is_placed =
        |unit: &Unit| unit.placement == Placement::Attached && !survey.pages.damaged.contains_key(&unit.page);
    let in_one_piece = tree.gaps.len() == 1 && tree.borrowed && tree.is_whole();
    if tree.is_ordered() || in_one_piece || tree.units.iter().all(is_placed) {
        return (tree, false);
    }
    let spans = tree.units.iter().filter(|unit| is_placed(unit)).filter_map(|unit| tree.span(&survey.pages, unit));
    if spans.flat_map(|(first, last)| [first, last]).is_sorted() {
        tree.order.iter_mut().for_each(|order| order.known = true);
        tree.sort_units(&survey.pages);
    }
    (tree, true)
}

/// Positions of the units whose keys run into another's.
pub fn overlapping(survey: &Survey, tree: &Tree) -> HashSet<usize> {
    let mut found = HashSet::default();
    // A gap that was closed again is gone, but pages may have been returned to it meanwhile.
    let is_as_walked = tree.gaps.is_empty() && tree.units.iter().all(|unit| unit.placement == Placement::Attached);
    if !tree.is_ordered() || (is_as_walked && !survey.mixed_ages && !survey.unnamed.contains_key(&tree.id)) {
        return found;
    }
    let mut furthest: Option<(Key, usize)> = None;
    for (at, unit) in tree.units.iter().enumerate() {
        let Some((first, last)) = tree.span(&survey.pages, unit) else { continue };
        // A sifted interior page reaches across its children without any clash.
        if survey.pages.damaged.get(&unit.page).is_some_and(|sifted| !sifted.kind.is_leaf()) {
            continue;
        }
        if let Some((_, other)) = furthest.as_ref().filter(|(reached, _)| first <= *reached) {
            found.extend([at, *other]);
        }
        if furthest.as_ref().is_none_or(|(reached, _)| last > *reached) {
            furthest = Some((last, at));
        }
    }
    found
}

/// Whether a unit's rowids meet those of both its neighbours exactly. A freed leaf is cut along the lines of an older
/// tree, so it seldom does, unless its neighbours were freed with it.
pub fn is_seamless(survey: &Survey, tree: &Tree, at: usize) -> bool {
    let span = |at: usize| tree.span(&survey.pages, tree.units.get(at)?);
    let Some((first, last)) = span(at) else { return false };
    at.checked_sub(1).and_then(span).is_none_or(|(_, end)| end.abuts(&first))
        && span(at + 1).is_none_or(|(start, _)| last.abuts(&start))
}

/// Positions of the units that may be freed pages, or another table's.
pub fn insecure<'a>(survey: &'a Survey, tree: &'a Tree, is_vouched: bool) -> impl Iterator<Item = usize> + 'a {
    let pages = &survey.pages;
    // The last child's keys have no upper bound, so whatever was written there since would fit.
    let is_last_child = |unit: &Unit| {
        let parent = pages.ownership(unit.page).parent.filter(|_| unit.cell().is_none());
        parent.is_some_and(|parent| pages.with_btree(parent, |page| page.header.right_child) == Some(unit.page.get()))
    };
    // A piece that lies among attached pages, and not beyond them, may have been freed whole.
    let is_attached = |unit: &Unit| unit.placement == Placement::Attached;
    let among_attached =
        tree.units.iter().position(is_attached).unwrap_or(0)..tree.units.iter().rposition(is_attached).unwrap_or(0);
    tree.units.iter().enumerate().filter_map(move |(at, unit)| {
        let has_parent = pages.ownership(unit.page).parent.is_some() || unit.cell().is_some();
        let insecure = match unit.placement {
            Placement::Guessed => true,
            Placement::Freed if survey.mixed_ages => true,
            Placement::Attached if survey.mixed_ages => is_last_child(unit),
            Placement::Displaced if survey.mixed_ages && among_attached.contains(&at) => true,
            _ if survey.mixed_ages => !has_parent || is_last_child(unit),
            Placement::Attached | Placement::Grafted => false,
            _ if is_vouched => false,
            Placement::Adopted => !survey.freelist.whole,
            Placement::Displaced | Placement::Freed => !has_parent,
        };
        insecure.then_some(at)
    })
}
