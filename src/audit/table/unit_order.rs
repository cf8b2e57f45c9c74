//! The order of a table's pages under a collation that only the application has, so that its keys say nothing of it.

use foldhash::{HashMap, HashSet};

use crate::format::{PageNo, limits};
use crate::survey::{Pages, Placement, Survey, Tree, Unit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnitOrder {
    /// The keys or the pointers show it.
    Known,
    /// The attached pages happen to be in the order of their bytes, so the others were put in that order too.
    Guessed,
    /// Nothing shows it, so the application may not find every row by its key.
    Unknown,
}

/// The tree with its units in order, as far as that can be told, and without its gaps.
pub fn in_order(survey: &Survey, tree: &Tree) -> (Tree, UnitOrder) {
    let (pages, as_found) = (&survey.pages, Tree { gaps: Vec::new(), ..tree.clone() });
    if tree.is_ordered() {
        return (as_found, UnitOrder::Known);
    }
    let has_placed_page = tree.units.iter().any(|unit| is_placed(pages, unit));
    match (by_pointers(pages, tree), by_bytes(pages, &as_found)) {
        // Lost rows can be filled in only where keys have an order, which they have in `sorted`.
        (Some(units), Some(sorted)) if sorted.units == units => (sorted, UnitOrder::Known),
        (Some(units), _) => (Tree { units, ..as_found }, UnitOrder::Known),
        (None, Some(sorted)) => (sorted, if has_placed_page { UnitOrder::Guessed } else { UnitOrder::Unknown }),
        (None, None) => (as_found, UnitOrder::Unknown),
    }
}

fn is_placed(pages: &Pages, unit: &Unit) -> bool {
    unit.placement == Placement::Attached && !pages.damaged.contains_key(&unit.page)
}

/// The tree with keys that sort by their bytes, if some pages need a place and the others are in that order.
fn by_bytes(pages: &Pages, tree: &Tree) -> Option<Tree> {
    let spans = tree.units.iter().filter(|unit| is_placed(pages, unit)).filter_map(|unit| tree.span(pages, unit));
    if tree.units.iter().all(|unit| is_placed(pages, unit)) || !spans.flat_map(<[_; 2]>::from).is_sorted() {
        return None;
    }
    let mut sorted = tree.clone();
    sorted.order.iter_mut().for_each(|order| order.known = true);
    sorted.sort_units(pages);
    Some(sorted)
}

/// The units as the pointers order them. One piece that was cut off has a place too, if only one pointer lacks its page.
fn by_pointers(pages: &Pages, tree: &Tree) -> Option<Vec<Unit>> {
    // Of two pointers to one page either may be the right one, and the rows of a damaged page have no order of their own.
    let mut named = tree.gaps.iter().filter_map(|gap| gap.target).map(|page| pages.ownership(page));
    let is_named_twice = named.any(|it| it.is_live() && it.owner() == Some(tree.id));
    if is_named_twice || tree.units.iter().any(|unit| pages.damaged.contains_key(&unit.page)) {
        return None;
    }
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
    for (at, child) in children.into_iter().map(PageNo::new).enumerate() {
        match child.filter(|&child| pages.ownership(child).parent == Some(page)) {
            Some(child) if pages.ownership(child).is_live() => descend(pages, child, depth + 1, places),
            _ => places.push(None),
        }
        places.push(Some((page, Some(at))));
    }
}
