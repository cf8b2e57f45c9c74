//! How far the pointers and links bear out the numbers that a grid gives the pages.

use super::anchors::{could_start_page, usable_at};
use super::{Look, Summary};
use crate::btree::{BtreePage, PageKind, header_offset};
use crate::format::PageNo;
use crate::pager::{Pager, starts_like_pointer_map};

/// How well a grid explains the file: its sound pages, the overflow pages that link to the next, and the pointers that
/// lead to the right leaf.
pub fn coherence(pager: &Pager, summaries: &[Summary]) -> usize {
    let sound = summaries.iter().filter(|it| matches!(it.look, Look::Sound(_))).count();
    sound + next_links(pager, summaries) + pointer_fit(pager, summaries).right
}

/// Whether a link, a pointer or a pointer map bears out the number of any page.
pub fn confirms_a_number(pager: &Pager, summaries: &[Summary]) -> bool {
    next_links(pager, summaries) > 0
        || pager.page(PageNo::from_index(1)).is_some_and(|image| starts_like_pointer_map(&image.bytes))
        || pointer_fit(pager, summaries).right > 0
}

/// The overflow pages that link to the very next page.
pub fn next_links(pager: &Pager, summaries: &[Summary]) -> usize {
    // Without its first byte, a b-tree page seems to link to the page whose number is its count of cells.
    let is_moved_btree_page = |index: usize| {
        let start = pager.grid.offset(PageNo::from_index(index)).and_then(|offset| offset.checked_sub(1));
        let bytes = start.map(|start| usable_at(pager.main(), &pager.geometry, start)).unwrap_or_default();
        BtreePage::parse(&bytes, 0, &pager.geometry).is_some_and(|page| could_start_page(&page))
    };
    let is_next = |&(index, it): &(usize, &Summary)| it.look == Look::Other && it.link as usize == index + 2;
    summaries.iter().enumerate().filter(is_next).filter(|&(index, _)| !is_moved_btree_page(index)).count()
}

/// The pointers that lead to a damaged b-tree page. The header of one may be all that shows a shift near a cut.
pub fn pointers_to_damaged(pager: &Pager, summaries: &[Summary]) -> usize {
    let is_damaged = |child: &u32| {
        let summary = PageNo::new(*child).and_then(|child| summaries.get(child.index()));
        summary.is_some_and(|it| matches!(it.look, Look::Damaged(_)))
    };
    let count = |(index, _): (usize, &Summary)| {
        with_btree(pager, PageNo::from_index(index), |it| Some(it.children().filter(is_damaged).count()))
    };
    let is_interior = |(_, it): &(usize, &Summary)| it.sound_kind().is_some_and(|kind| !kind.is_leaf());
    summaries.iter().enumerate().filter(is_interior).filter_map(count).sum()
}

/// Where the pointers of the tables lead.
#[derive(Default)]
pub struct PointerFit {
    /// To a page that ends at or below their key.
    pub right: usize,
    pub wrong: usize,
    /// Those of the wrong ones that lead to a sound page.
    pub misled: usize,
}

pub fn pointer_fit(pager: &Pager, summaries: &[Summary]) -> PointerFit {
    let mut fit = PointerFit::default();
    for (index, _) in summaries.iter().enumerate().filter(|(_, it)| it.look == Look::Sound(PageKind::TableInterior)) {
        let page = PageNo::from_index(index);
        let Some(image) = pager.page(page) else { continue };
        let mut low = None;
        for cell in
            BtreePage::parse(&image.bytes, header_offset(page), &pager.geometry).iter().flat_map(BtreePage::cells)
        {
            let child = cell.left_child.and_then(PageNo::new).and_then(|child| summaries.get(child.index()));
            let fits = child.is_some_and(|it| it.has_rowids() && Some(it.first) > low && Some(it.last) <= cell.rowid);
            *(if fits { &mut fit.right } else { &mut fit.wrong }) += 1;
            fit.misled += usize::from(!fits && child.is_some_and(|it| it.sound_kind().is_some()));
            low = cell.rowid;
        }
    }
    fit
}

pub fn with_btree<T>(pager: &Pager, page: PageNo, read: impl FnOnce(&BtreePage<'_>) -> Option<T>) -> Option<T> {
    read(&BtreePage::parse(&pager.page(page)?.bytes, header_offset(page), &pager.geometry)?)
}
