//! A file that ends inside a page may have lost its end, or as many bytes from anywhere before.

use super::{Look, Summary};
use crate::format::{ByteSource, HEADER_LEN, Header, PageNo};
use crate::pager::Pager;
use crate::thresholds::NEARBY_PAGES;

/// Doubts the overflow pages behind the last page that plainly starts in its place. Unlike a b-tree page, they do not
/// show whether bytes were removed from them.
pub fn doubt_last_pages(pager: Pager, summaries: &[Summary]) -> Pager {
    let (file, size) = (pager.main(), pager.geometry.page_size);
    let is_short = Header::new(&file.read(0, HEADER_LEN)).byte_count().is_some_and(|stated| file.size() < stated);
    let last = pager.grid.offset(PageNo::from_index(summaries.len().saturating_sub(1)));
    if !is_short || last.is_none_or(|last| last + u64::from(size.get()) <= file.size()) {
        return pager;
    }
    let mut doubted = Vec::new();
    for (index, summary) in summaries.iter().enumerate().rev() {
        let page = PageNo::from_index(index);
        doubted.extend((summary.look == Look::Other).then_some(page));
        if starts_in_place(&pager, page, summary) {
            break;
        }
    }
    pager.regridded(pager.grid.doubting(doubted))
}

fn starts_in_place(pager: &Pager, page: PageNo, summary: &Summary) -> bool {
    match (summary.look, summary.link) {
        (Look::Sound(_) | Look::Damaged(_) | Look::PointerMap, _) => true,
        // Unused space anywhere starts with zeros, but the end of a chain or of the freelist has data after its link.
        (Look::Other, 0) => pager.page(page).is_some_and(|image| image.bytes[4..8] != [0; 4]),
        (Look::Other, link) => link.abs_diff(page.get()) < NEARBY_PAGES,
        _ => false,
    }
}
