//! A file that ends inside a page may have lost its end, or as many bytes from anywhere before.

use super::placement::Likeness;
use super::{Look, Summary};
use crate::format::{ByteSource, HEADER_LEN, Header, PageNo};
use crate::pager::Pager;

/// Doubts the overflow pages behind the last page that plainly starts in its place. Unlike a b-tree page, they do not
/// show whether bytes were removed from them.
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
        let starts_at = |offset: u64| {
            let start = file.read(offset, 2 * size_of::<u32>());
            Likeness::of_link(&start, index as i64, summaries.len() as i64) >= Likeness::NearbyLink
        };
        let is_in_place = match summary.look {
            Look::Sound(_) | Look::Damaged(_) | Look::PointerMap => true,
            Look::Other => {
                doubted.push(page);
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
