//! How far the pointers and links bear out the numbers that a grid gives the pages.

use super::{Look, Summary};
use crate::btree::{BtreePage, PageKind, header_offset};
use crate::format::PageNo;
use crate::pager::Pager;

/// How well a grid explains the file: its sound pages, the overflow pages that link to a neighbour, and the pointers that
/// lead to the right leaf.
pub fn coherence(pager: &Pager, summaries: &[Summary]) -> usize {
    let sound = summaries.iter().filter(|it| matches!(it.look, Look::Sound(_))).count();
    sound + neighbour_links(summaries).count() + pointer_fit(pager, summaries).right
}

/// The last page whose number a pointer or a link bears out.
pub fn last_confirmed_page(pager: &Pager, summaries: &[Summary]) -> Option<PageNo> {
    neighbour_links(summaries).next_back().max(pointer_fit(pager, summaries).last_right)
}

/// The overflow pages that link to the page just after or before them.
fn neighbour_links(summaries: &[Summary]) -> impl DoubleEndedIterator<Item = PageNo> {
    let links_to_neighbour = |&(index, it): &(usize, &Summary)| {
        it.look == Look::Other && it.link > 1 && (it.link as usize).abs_diff(index + 1) == 1
    };
    summaries.iter().enumerate().filter(links_to_neighbour).map(|(index, _)| PageNo::from_index(index))
}

/// The pointers that lead to a damaged b-tree page. The header of one may be all that shows a shift near a cut.
pub fn pointers_to_damaged(pager: &Pager, summaries: &[Summary]) -> usize {
    let is_damaged = |child: &u32| {
        let summary = PageNo::new(*child).and_then(|child| summaries.get(child.index()));
        summary.is_some_and(|it| matches!(it.look, Look::Damaged(_)))
    };
    let count = |(index, _): (usize, &Summary)| {
        let page = PageNo::from_index(index);
        let image = pager.page(page)?;
        Some(
            BtreePage::parse(&image.bytes, header_offset(page), &pager.geometry)?.children().filter(is_damaged).count(),
        )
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
    /// The last page to which a right one leads.
    last_right: Option<PageNo>,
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
            fit.last_right = fit.last_right.max(cell.left_child.and_then(PageNo::new).filter(|_| fits));
            low = cell.rowid;
        }
    }
    fit
}
