//! Telling, on a page without a header, which cells are left from earlier by the pages that they name.

use crate::btree::Cell;
use crate::format::PageNo;
use crate::survey::{Survey, Tree, Unit};

/// Whether a cell on `page` names a page that it could not have if it were live.
pub fn is_old(survey: &Survey, tree: &Tree, page: PageNo, cell: &Cell) -> bool {
    let pages = &survey.pages;
    // Zeros over a page number leave the record whole.
    let [child, overflow] = [cell.left_child, cell.overflow].map(|number| number.and_then(PageNo::new));
    if child.is_some_and(|child| child == PageNo::FIRST || child == page || child.get() > pages.horizon()) {
        return true;
    }
    let is_free = |page: PageNo| pages.ownership(page).listed_free;
    let knows_live_pages = survey.freelist.whole && !survey.pins.mixes_moments();
    knows_live_pages
        && (child.into_iter().chain(overflow).any(is_free)
            || child.is_some_and(|child| belongs_elsewhere(survey, tree, page, cell, child)))
}

/// Whether a child is in use, and is not the top of the piece whose keys come just before the cell's.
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
    let is_sorted = tree.is_table && tree.is_ordered();
    owned.is_live()
        && match owned.owner() == Some(tree.id) {
            true => owned.parent.is_some() || (is_sorted && is_out_of_turn() == Some(true)),
            // A piece that was cut off may have gone to a like tree by mistake.
            false => owned.parent.is_some(),
        }
}
