//! Zeros that start inside a value, and run on into a destroyed page. The page of that value still looks sound.

use foldhash::HashSet;

use super::chains::holder_of;
use super::pages::{Chain, Pages, Use};
use crate::btree::PageKind;
use crate::format::PageNo;
use crate::layout::Look;
use crate::pager::Place;
use crate::thresholds::JUNK_STRETCH;

/// Puts the values in doubt that end in such zeros. Every page must have its use by now.
pub fn doubt_their_start(pages: &mut Pages) {
    let last = pages.stated_count.unwrap_or(u32::MAX).min(pages.end());
    let faults: HashSet<_> = pages.chains.values().filter_map(|chain| chain.fault_at).collect();
    let (mut leads_to_destroyed, mut leaves) = (false, Vec::new());
    for page in PageNo::up_to(last).rev() {
        let (summary, owned) = (pages.summary(page), pages.ownership(page));
        let is_zeroed = summary.look == Look::Zeroed;
        if !(leads_to_destroyed || is_zeroed) || pages.pager.place(page) != Place::Main {
            leads_to_destroyed = false;
            continue;
        }
        if leads_to_destroyed && owned.usage == Use::Overflow && summary.link == 0 {
            doubt_chain(pages, page);
        } else if owned.usage == Use::Tree && summary.look == Look::Sound(PageKind::TableLeaf) {
            let in_last_cell = |start: &usize| {
                let ends_late = |end: usize| start + JUNK_STRETCH <= end;
                pages.with_btree(page, |leaf| leaf.cells().map(|cell| cell.end).max()).is_some_and(ends_late)
            };
            leaves.extend(start_of_zeros(pages, page).filter(in_last_cell).map(|start| (page, start)));
        }
        let is_destroyed =
            (matches!(owned.usage, Use::Unowned | Use::Lost) || faults.contains(&page)) && !owned.listed_free;
        leads_to_destroyed = is_zeroed && (leads_to_destroyed || is_destroyed);
    }
    if !leaves.is_empty() {
        pages.pager = pages.pager.regridded(pages.pager.grid.doubting(leaves));
    }
}

/// From where on a page has only zeros.
fn start_of_zeros(pages: &Pages, page: PageNo) -> Option<usize> {
    let image = pages.pager.page(page)?;
    Some(image.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1))
}

fn doubt_chain(pages: &mut Pages, last: PageNo) -> Option<()> {
    let (holder, cell) = holder_of(pages, last)?;
    let capacity = pages.pager.geometry.overflow_capacity();
    let end = size_of::<u32>() + (cell.payload_len - cell.local_len - 1) % capacity + 1;
    start_of_zeros(pages, last).filter(|&start| start == 0 || start + JUNK_STRETCH <= end)?;
    let chain = Chain {
        pages: pages.links(&cell).map(Some).collect(),
        doubt: Some("its last value ends in zeros that run on into a destroyed page"),
        fault_at: Some(last),
        ..Chain::default()
    };
    pages.chains.entry((holder, cell.start)).or_insert(chain);
    Some(())
}
