//! Searching one damaged page for cells.

use super::reused::is_reused;
use crate::btree::{BtreePage, Cell, Certainty, Field, FoundCells, PageKind, find_cells, header_offset};
use crate::format::{HEADER_LEN, Header, PageNo};
use crate::layout::has_piece_of_a_log;
use crate::survey::{Look, Pages};
use crate::thresholds::LIVE_CELL_WORTH;

/// The cells that `accept` likes, of whichever kind of page gives the most and the surest.
pub fn read_page(
    pages: &Pages,
    page: PageNo,
    kinds: &[PageKind],
    accept: impl Fn(&Cell, &[Field]) -> bool,
) -> Option<FoundCells> {
    let image = pages.pager.page(page).filter(|_| pages.summary(page).look != Look::Zeroed)?;
    let geometry = &pages.pager.geometry;
    let tiles_from = |at| BtreePage::parse(&image.bytes, at, geometry).is_some_and(|it| it.tiles(|_| ()));
    // Page 1 in another's place has definitions, which a wide table would take for its rows.
    if page != PageNo::FIRST && Header::new(&image.bytes).has_sound_layout() && tiles_from(HEADER_LEN) {
        return None;
    }
    // A later page in the place of page 1 has left no room for the file's header.
    let header_at = if page == PageNo::FIRST && tiles_from(0) { 0 } else { header_offset(page) };
    let found = kinds.iter().map(|&kind| find_cells(&image, header_at, kind, geometry, &accept));
    let worth = |found: &FoundCells| {
        found.cells.iter().map(|it| if it.certainty == Certainty::Loose { 1 } else { LIVE_CELL_WORTH }).sum::<usize>()
    };
    let mut found = found.filter(|found| !found.cells.is_empty()).max_by_key(worth)?;
    if is_reused(pages, page) || has_piece_of_a_log(&pages.pager, page) {
        found.cells.iter_mut().for_each(|it| it.certainty = Certainty::Loose);
    }
    Some(found)
}
