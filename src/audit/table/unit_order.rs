//! The order of a table's pages under a collation that only the application has, so that its keys say nothing of it.

use foldhash::{HashMap, HashSet};

use crate::format::{PageNo, limits};
use crate::survey::{Pages, Placement, Survey, Tree, Unit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnitOrder {
    Known,
    /// The attached pages happen to be in the order of their bytes, so the others were put in that order too.
    Guessed,
    /// The application would not find all rows by their keys.
    Unknown,
}

/// The tree with its units in order, as far as that can be told, and without its gaps.
pub fn in_order(survey: &Survey, tree: &Tree) -> (Tree, UnitOrder) {
    let (pages, tree) = (&survey.pages, Tree { gaps: Vec::new(), ..tree.clone() });
    if tree.is_ordered() {
        return (tree, UnitOrder::Known);
    }
    // Keys that have an order let lost rows be filled in, so the order of the bytes is preferred where both agree.
    match (by_pointers(pages, &tree), by_bytes(pages, &tree)) {
        (Some(units), Some(sorted)) if sorted.units == units => (sorted, UnitOrder::Known),
        (Some(units), _) => (Tree { units, ..tree }, UnitOrder::Known),
        (None, Some(sorted)) => (sorted, UnitOrder::Guessed),
        (None, None) => (tree, UnitOrder::Unknown),
    }
}

/// The tree in the order of its keys' bytes, if some pages need a place and the others are in that order.
fn by_bytes(pages: &Pages, tree: &Tree) -> Option<Tree> {
    let is_placed = |unit: &Unit| unit.placement == Placement::Attached && !pages.damaged.contains_key(&unit.page);
    let spans = tree.units.iter().filter(|unit| is_placed(unit)).filter_map(|unit| tree.span(pages, unit));
    if tree.units.iter().all(is_placed) || !spans.flat_map(|(first, last)| [first, last]).is_sorted() {
        return None;
    }
    let mut sorted = tree.clone();
    sorted.order.iter_mut().for_each(|order| order.known = true);
    sorted.sort_units(pages);
    Some(sorted)
}

/// The units as the pointers order them. One piece that was cut off has a place too, if only one pointer lacks its page.
fn by_pointers(pages: &Pages, tree: &Tree) -> Option<Vec<Unit>> {
    let tops: HashSet<_> = tree.units.iter().map(|unit| pages.top_above(unit.page)).collect();
    let piece = |top| {
        let mut places = Vec::new();
        descend(pages, top, 0, &mut places);
        places
    };
    let cut_off: Vec<_> = tops.iter().copied().filter(|&top| Some(top) != tree.root).collect();
    let mut places = tree.root.filter(|root| tops.contains(root)).map_or(vec![None], piece);
    let lacking: Vec<_> = (0..places.len()).filter(|&at| places[at].is_none()).collect();
    match (&cut_off[..], &lacking[..]) {
        ([], _) => {}
        (&[top], &[at]) => _ = places.splice(at..=at, piece(top)),
        _ => return None,
    }
    let mut units: HashMap<_, _> = tree.units.iter().map(|unit| ((unit.page, unit.cell()), *unit)).collect();
    let ordered = places.into_iter().filter_map(|place| units.remove(&place?)).collect();
    units.is_empty().then_some(ordered)
}

/// Adds each leaf and each row of an interior page in order, and `None` for each pointer that lacks its page.
fn descend(pages: &Pages, page: PageNo, depth: usize, places: &mut Vec<Option<(PageNo, Option<usize>)>>) {
    let is_interior = pages.summary(page).sound_kind().is_some_and(|kind| !kind.is_leaf());
    let children = pages.with_btree(page, |btree| is_interior.then(|| btree.children().collect::<Vec<_>>()));
    let Some(children) = children.filter(|_| depth < limits::TREE_DEPTH) else {
        return places.push(Some((page, None)));
    };
    let mut seen = HashSet::default();
    for (at, child) in children.into_iter().map(PageNo::new).enumerate() {
        match child.filter(|&child| pages.ownership(child).parent == Some(page) && seen.insert(child)) {
            Some(child) if pages.ownership(child).is_live() => descend(pages, child, depth + 1, places),
            _ => places.push(None),
        }
        places.push(Some((page, Some(at))));
    }
}
