//! What stays in doubt in a file that has lost its start, or is shorter than its header says.

use foldhash::HashSet;

use super::anchors::{could_start_page, starts_with_later_page};
use super::grid_fit::{confirms_a_number, with_btree};
use super::page_ends::leading_cells;
use super::placement::Likeness;
use super::{Look, Summary};
use crate::btree::PageKind;
use crate::format::{ByteSource, HEADER_LEN, Header, PageNo};
use crate::pager::{Grid, Pager};

/// A page, and the offset from which its bytes may be another's.
type Doubt = (PageNo, usize);

pub fn with_doubts(pager: Pager, summaries: &[Summary]) -> Pager {
    let file = pager.main();
    if Header::new(&file.read(0, HEADER_LEN)).byte_count().is_some_and(|stated| file.size() < stated) {
        let doubts = [before_missing_leaves(&pager, summaries), behind_last_header(&pager, summaries)].concat();
        pager.regridded(pager.grid.doubting(doubts))
    } else if has_lost_its_start(&pager, summaries) && !confirms_a_number(&pager, summaries) {
        let every_page = PageNo::FIRST..PageNo::from_index(summaries.len());
        pager.regridded(Grid::clone(&pager.grid).with_unsure(std::iter::once(every_page)))
    } else {
        pager
    }
}

/// Whether the file starts with some later page, or inside one.
fn has_lost_its_start(pager: &Pager, summaries: &[Summary]) -> bool {
    let starts_with_link = Likeness::of_link(&pager.main().read(0, 2 * size_of::<u32>()), 0, summaries.len() as i64);
    pager.grid.offset(PageNo::FIRST).is_none()
        || starts_with_later_page(pager.main(), &pager.geometry)
        || (starts_with_link > Likeness::None && summaries.first().is_some_and(|it| it.look == Look::Other))
}

/// Without a pointer, only the rowids show that a leaf is gone from between two others. The first can then end with
/// its bytes, and only its last cell would not show that.
fn before_missing_leaves(pager: &Pager, summaries: &[Summary]) -> Vec<Doubt> {
    if summaries.iter().any(|it| it.look == Look::Sound(PageKind::TableInterior)) {
        return Vec::new();
    }
    let mut summaries = summaries.to_vec();
    let last = PageNo::from_index(summaries.len().saturating_sub(1));
    if let Some(summary) = summaries.last_mut().filter(|it| it.look == Look::Damaged(PageKind::TableLeaf)) {
        *summary = before_cut(pager, last).unwrap_or(*summary);
    }
    let starts: HashSet<_> = summaries.iter().filter(|it| it.has_rowids()).map(|it| it.first).collect();
    let has_most_rowids = |it: &Summary| it.has_rowids() && it.first.abs_diff(it.last) / 2 < it.cells.into();
    let lacks_one_leaf = |(_, pair): &(usize, &[Summary])| {
        let [before, after] = pair else { return false };
        let missing = 1..=i64::from(before.cells) + i64::from(after.cells);
        pair.iter().all(has_most_rowids)
            && missing.contains(&after.first.saturating_sub(before.last).saturating_sub(1))
            && !starts.contains(&(before.last + 1))
    };
    let pages = summaries.windows(2).enumerate().filter(lacks_one_leaf).map(|(at, _)| PageNo::from_index(at));
    pages.filter_map(|page| Some((page, last_cell(pager, page)?))).collect()
}

/// The summary that a leaf had before its end was cut off, if the rowids that it lost were consecutive.
fn before_cut(pager: &Pager, page: PageNo) -> Option<Summary> {
    with_btree(pager, page, |leaf| {
        let cell = leading_cells(leaf, pager.main(), &pager.geometry).into_iter().next()?;
        let slot = leaf.pointers().position(|pointer| pointer == cell.start)?;
        let (first, cells) = (cell.rowid?.checked_sub(slot as i64)?, u16::try_from(leaf.header.cell_count).ok()?);
        let last = first.checked_add(i64::from(cells) - 1)?;
        Some(Summary { first, last, cells, look: Look::Sound(leaf.kind), ..Summary::default() })
    })
}

/// A file that ends inside a page may have lost its end, or as many bytes from anywhere behind the last header that is
/// plainly in its place. Unlike a b-tree page, an overflow page does not show whether bytes were removed from it.
fn behind_last_header(pager: &Pager, summaries: &[Summary]) -> Vec<Doubt> {
    let (file, size) = (pager.main(), u64::from(pager.geometry.page_size.get()));
    let last = pager.grid.offset(PageNo::from_index(summaries.len().saturating_sub(1)));
    let lacking = last.map_or(0, |last| (last + size).saturating_sub(file.size()));
    if lacking == 0 {
        return Vec::new();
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
                let has_no_header = summaries.get(index + 1).is_some_and(Summary::is_opaque);
                doubted.extend(
                    last_cell(pager, page).filter(|_| is_next_lost && has_no_header).map(|start| (page, start)),
                );
                true
            }
            Look::PointerMap => true,
            Look::Damaged(_) => with_btree(pager, page, |it| could_start_page(it).then_some(())).is_some(),
            Look::Other => {
                doubted.push((page, 0));
                // One byte further on, the end of a chain seems to link to the page that its first byte of data names.
                let is_end_of_chain = |at: u64| {
                    likeness(at) == Likeness::NearbyLink && likeness(at.saturating_sub(1)) == Likeness::EndOfChain
                };
                let is_its_start = |at| starts_at(at) && !starts_at(at.saturating_sub(lacking)) && !is_end_of_chain(at);
                pager.grid.offset(page).is_some_and(is_its_start)
            }
            _ => false,
        };
        if is_in_place {
            break;
        }
    }
    doubted
}

/// Where the cell starts that lies last in a page with records.
fn last_cell(pager: &Pager, page: PageNo) -> Option<usize> {
    with_btree(pager, page, |it| it.pointers().max().filter(|_| it.kind.has_records()))
}
