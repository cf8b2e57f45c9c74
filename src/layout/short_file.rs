//! A file that ends inside a page may have lost its end, or as many bytes from anywhere before.

use super::anchors::could_start_page;
use super::placement::Likeness;
use super::{Look, Summary};
use crate::btree::{BtreePage, header_offset};
use crate::format::{ByteSource, HEADER_LEN, Header, PageNo};
use crate::pager::Pager;

/// Doubts the bytes behind the last header that is plainly in its place, be it a page's or a cell's. Unlike a b-tree
/// page, an overflow page does not show whether bytes were removed from it.
pub fn doubt_last_pages(pager: Pager, summaries: &[Summary]) -> Pager {
    let (file, size) = (pager.main(), u64::from(pager.geometry.page_size.get()));
    let is_short = Header::new(&file.read(0, HEADER_LEN)).byte_count().is_some_and(|stated| file.size() < stated);
    let last = pager.grid.offset(PageNo::from_index(summaries.len().saturating_sub(1)));
    let lacking = last.map_or(0, |last| (last + size).saturating_sub(file.size()));
    if !is_short || lacking == 0 {
        return pager;
    }
    let mut doubted = Vec::new();
    for (index, summary) in summaries.iter().enumerate().rev() {
        let page = PageNo::from_index(index);
        let likeness =
            |offset| Likeness::of_link(&file.read(offset, 2 * size_of::<u32>()), index as i64, summaries.len() as i64);
        let starts_at = |offset| likeness(offset) >= Likeness::NearbyLink;
        let is_in_place = match summary.look {
            Look::Sound(_) => {
                let is_next_lost = pager.grid.offset(page).is_some_and(|at| likeness(at + size) == Likeness::None);
                let last_cell = with_btree(&pager, page, |it| it.pointers().max().filter(|_| it.kind.has_records()));
                let has_no_header = summaries.get(index + 1).is_some_and(Summary::is_opaque);
                doubted.extend(last_cell.filter(|_| is_next_lost && has_no_header).map(|start| (page, start)));
                true
            }
            Look::PointerMap => true,
            Look::Damaged(_) => with_btree(&pager, page, |it| could_start_page(it).then_some(())).is_some(),
            Look::Other => {
                doubted.push((page, 0));
                pager.grid.offset(page).is_some_and(|at| starts_at(at) && !starts_at(at.saturating_sub(lacking)))
            }
            _ => false,
        };
        if is_in_place {
            break;
        }
    }
    pager.regridded(pager.grid.doubting(doubted))
}

fn with_btree<T>(pager: &Pager, page: PageNo, read: impl FnOnce(&BtreePage<'_>) -> Option<T>) -> Option<T> {
    read(&BtreePage::parse(&pager.page(page)?.bytes, header_offset(page), &pager.geometry)?)
}
