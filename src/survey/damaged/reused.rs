//! Pages that only look like damaged leaves: trunks and overflow pages that still hold cells from their time as one.
//!
//! A leaf that has lost its first bytes is told from those by the cell pointers, or the zeros, that follow.

use foldhash::HashSet;

use crate::btree::{PageKind, probe_cell};
use crate::format::{PageNo, u16_at};
use crate::pager::MapEntry;
use crate::survey::{Look, Pages, trunk_at};

/// Whether the page starts as a trunk or as the last page of a chain does. Neither clears the cells behind what it needs.
pub fn is_reused(pages: &Pages, page: PageNo) -> bool {
    trunk_at(pages, page).is_some_and(|trunk| !trunk.leaves.is_empty()) || ends_chain(pages, page)
}

/// Those of the `unread` pages that are overflow pages of lost rows. SQLite does not clear the unused end of a chain's
/// last page, so whatever cells lie there were deleted long ago.
pub fn overflow_pages(pages: &Pages, unread: &[PageNo]) -> HashSet<PageNo> {
    let is_other = |page: &PageNo| pages.summary(*page).look == Look::Other;
    let has_pointer = |page: &PageNo| has_no_link(pages, *page) && has_a_cell_pointer(pages, *page);
    let is_mapped = |page: &PageNo| {
        matches!(pages.pager.map_entry(*page), Some(MapEntry::FirstOverflow(_) | MapEntry::LaterOverflow(_)))
    };
    let linked = unread.iter().copied().filter(is_other).filter_map(|page| PageNo::new(pages.summary(page).link));
    // A freed page keeps its link, to whatever the next page has since become.
    let linked = linked.filter(|page| is_other(page) && !has_pointer(page));
    unread.iter().copied().filter(|page| is_mapped(page) || ends_chain(pages, *page)).chain(linked).collect()
}

fn has_no_link(pages: &Pages, page: PageNo) -> bool {
    pages.summary(page).look == Look::Other && pages.summary(page).link == 0
}

/// The last page of a chain is at least an eighth full, so it has data after its link.
fn ends_chain(pages: &Pages, page: PageNo) -> bool {
    let has_data = || pages.pager.page(page).is_some_and(|image| image.bytes[4..12] != [0; 8]);
    has_no_link(pages, page) && has_data() && !has_a_cell_pointer(pages, page)
}

/// Whether one of the first two cell pointers of a page with records would lead to a cell.
fn has_a_cell_pointer(pages: &Pages, page: PageNo) -> bool {
    let (geometry, Some(image)) = (&pages.pager.geometry, pages.pager.page(page)) else { return false };
    let usable = &image.bytes[..geometry.usable()];
    let leads_to_cell = |kind: PageKind, slot: usize| {
        let pointer = u16_at(usable, kind.header_len() + size_of::<u16>() * slot);
        pointer.and_then(|at| probe_cell(usable, at.into(), kind, geometry, &mut Vec::new())).is_some()
    };
    let kinds = [PageKind::TableLeaf, PageKind::IndexLeaf, PageKind::IndexInterior];
    kinds.into_iter().any(|kind| leads_to_cell(kind, 0) || leads_to_cell(kind, 1))
}
