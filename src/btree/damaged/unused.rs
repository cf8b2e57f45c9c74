//! Finding the whole cells in the unused space of a sound page.

use super::{best_tiling, candidates, probe_cell};
use crate::btree::{BtreePage, Cell, Field, Freeblock, PageKind};
use crate::format::{FRAGMENT, Geometry};

/// The cells of `kind` that `accept` likes, and whose end nothing seems to have been written over.
pub fn find_old_cells(
    page: &BtreePage<'_>,
    kind: PageKind,
    geometry: &Geometry,
    accept: impl Fn(&Cell, &[Field]) -> bool,
) -> Vec<Cell> {
    let gap = page.pointer_array().end..page.header.content_start;
    let mut found = Vec::new();
    for space in [gap].into_iter().chain(page.freeblocks().map(|block| block.start..block.end)) {
        let fits = |cell: &Cell, fields: &[Field]| cell.end <= space.end && accept(cell, fields);
        let mut candidates = candidates(page.bytes, space.clone(), kind, geometry, fits);
        candidates.retain(|it| !it.is_overwritten);
        let cells = best_tiling(&candidates, space.end).into_iter().map(|it| it.cell);
        found.extend(cells.filter(|cell| has_its_end(page, kind, geometry, cell, space.end)));
    }
    found
}

/// A cell was followed by another or by a freeblock. A shorter one can have taken its end, and been freed in turn.
fn has_its_end(page: &BtreePage<'_>, kind: PageKind, geometry: &Geometry, cell: &Cell, limit: usize) -> bool {
    let freeblock = |at| Freeblock::parse(page.bytes, at);
    let starts_something = |at| {
        at == limit || freeblock(at).is_some() || probe_cell(page.bytes, at, kind, geometry, &mut Vec::new()).is_some()
    };
    (cell.end..=cell.end + FRAGMENT).any(starts_something)
        && !cell.span().skip(1).filter_map(freeblock).any(|block| block.end == cell.end)
}
