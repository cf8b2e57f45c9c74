//! Leaving out, on a page without a header, the cells that name pages which no live cell could name.

use super::search::read_page;
use crate::btree::{Cell, Field, FoundCells, Freeblock, PageKind};
use crate::format::{FRAGMENT, PageNo};
use crate::survey::{Look, Pages, Survey, Tree, Unit};

/// As [`read_page`], for a page of this tree.
pub fn read_without_old_cells(
    survey: &Survey,
    tree: &Tree,
    page: PageNo,
    kinds: &[PageKind],
    accept: impl Fn(&Cell, &[Field]) -> bool,
) -> Option<FoundCells> {
    let pages = &survey.pages;
    if pages.summary(page).look != Look::Other {
        return read_page(pages, page, kinds, accept);
    }
    let image = pages.pager.page(page)?;
    let usable = &image.bytes[..pages.pager.geometry.usable()];
    let lies_just_before = |cell: &Cell, start: usize| {
        (cell.end..=cell.end + FRAGMENT).contains(&start)
            || Freeblock::parse(usable, cell.end).is_some_and(|block| block.end == start)
    };
    let read = |first_sound: Option<usize>| {
        read_page(pages, page, kinds, |cell, fields| {
            let is_wild = has_impossible_child(pages, page, cell)
                && !first_sound.is_some_and(|start| lies_just_before(cell, start));
            !is_wild && accept(cell, fields) && !is_old(survey, tree, page, cell)
        })
    };
    let found = read(None);
    if found.as_ref().map_or(kinds != [PageKind::IndexInterior], |found| found.kind.is_leaf()) {
        return found;
    }
    // Damage that ends in the child's number leaves the record whole, just before the other cells.
    let first = found.as_ref().and_then(|found| found.cells.first());
    read(Some(first.map_or(usable.len(), |it| it.cell.start))).or(found)
}

/// The end of one old leaf cell and all of the next can pass for a cell of an interior page.
pub fn has_impossible_child(pages: &Pages, page: PageNo, cell: &Cell) -> bool {
    cell.left_child.is_some_and(|child| child < 2 || child == page.get() || child > pages.horizon())
}

fn is_old(survey: &Survey, tree: &Tree, page: PageNo, cell: &Cell) -> bool {
    let [child, overflow] = [cell.left_child, cell.overflow].map(|number| number.and_then(PageNo::new));
    let is_free = |page: PageNo| survey.pages.ownership(page).listed_free;
    let knows_live_pages = survey.freelist.whole && !survey.pins.mixes_moments();
    knows_live_pages
        && (child.into_iter().chain(overflow).any(is_free)
            || child.is_some_and(|child| belongs_elsewhere(survey, tree, page, cell, child)))
}

/// Whether a child has another parent, or is in this table and its keys do not come just before the cell's. A piece in
/// another tree proves nothing, as it may have gone there by mistake.
fn belongs_elsewhere(survey: &Survey, tree: &Tree, page: PageNo, cell: &Cell, child: PageNo) -> bool {
    let (pages, owned) = (&survey.pages, survey.pages.ownership(child));
    let is_out_of_turn = || {
        let key = tree.cell_key(pages, &pages.pager.page(page)?.bytes, cell)?;
        let before = tree.units_up_to(pages, &key).checked_sub(1).and_then(|at| tree.units.get(at));
        let is_just_before = |unit| tree.span(pages, unit).is_some_and(|(_, last)| last < key);
        // If the child has lost its last pages, they may have come back as pieces of their own.
        let may_be_below = |unit: &&Unit| pages.top_above(unit.page) == child || tree.gaps.len() > 1;
        Some(!before.filter(may_be_below).is_some_and(is_just_before))
    };
    let has_a_turn = owned.owner() == Some(tree.id) && tree.is_table && tree.is_ordered();
    owned.is_live() && (owned.parent.is_some() || (has_a_turn && is_out_of_turn() == Some(true)))
}
