//! How far the header and the cell pointers of a damaged page can be believed.

use std::ops::Range;

use super::{Candidate, covers};
use crate::btree::{BtreePage, PageKind};
use crate::format::{FRAGMENT, Geometry, Image};

/// The page as its header gives it, if the cells bear that out.
pub fn believable_header<'a>(
    image: &'a Image<'_>,
    header_at: usize,
    kind: PageKind,
    geometry: &'a Geometry,
    candidates: &[Candidate],
) -> Option<BtreePage<'a>> {
    // A cell just before the others may be one that a low count leaves out.
    let has_cell_before =
        |start: usize| candidates.iter().any(|it| (it.cell.end..=it.cell.end + FRAGMENT).contains(&start));
    let page = BtreePage::with_content_found(kind, &image.bytes, header_at, geometry);
    let page = page.filter(|page| !has_cell_before(page.header.content_start));
    page.or_else(|| BtreePage::parse_as(kind, &image.bytes, header_at, geometry)).filter(|page| {
        let start = page.header.content_start;
        let lists_a_cell =
            || page.pointers().any(|pointer| pointer >= start && position(candidates, pointer).is_some());
        // On a large page, noise often gives a header that could be, and true pointers follow it.
        let starts_at_a_cell = || (start..=start + FRAGMENT).any(|at| position(candidates, at).is_some());
        match PageKind::from_byte(image.bytes[header_at]) == Some(kind) {
            true => page.header.cell_count > 0,
            false => lists_a_cell() && starts_at_a_cell(),
        }
    })
}

/// The positions of the candidates that pointers lead to. One between two pointers that are junk is most likely junk too.
pub fn listed_candidates(page: &BtreePage<'_>, candidates: &[Candidate], free: &[Range<usize>]) -> Vec<usize> {
    let (content, pointers) = (page.header.content_start..page.bytes.len(), page.pointers().collect::<Vec<_>>());
    let is_junk = |&pointer: &usize| {
        let before = candidates[..candidates.partition_point(|it| it.cell.start < pointer)].last();
        let is_taken = covers(free, pointer) || before.is_some_and(|it| pointer < it.cell.end);
        !content.contains(&pointer) || (is_taken && position(candidates, pointer).is_none())
    };
    let is_amid_junk = |slot: usize| {
        [slot.checked_sub(1), Some(slot + 1)].iter().all(|it| it.and_then(|it| pointers.get(it)).is_some_and(is_junk))
    };
    let credible = pointers.iter().enumerate().filter(|&(slot, it)| content.contains(it) && !is_amid_junk(slot));
    credible.filter_map(|(_, &pointer)| position(candidates, pointer)).collect()
}

fn position(candidates: &[Candidate], start: usize) -> Option<usize> {
    candidates.binary_search_by_key(&start, |it| it.cell.start).ok()
}
