//! How far a page's bytes are shown to be its own, from its start and from its end.

use crate::btree::{BtreePage, Cell, Freeblock, PageKind, probe_cell};
use crate::format::{ByteSource, FRAGMENT, Geometry, HEADER_LEN, Header};

/// Any bytes end in a tiny cell now and then, but not in cells of this many bytes.
const CONVINCING_TAIL: usize = 16;
/// A child can lie this far past the file's end, beside the share that a cut may have taken.
const ABSENT_CHILDREN: u64 = 64;

/// The cells that lie where the page's pointers say, by offset, up to the first that does not.
///
/// Bytes can have gone missing only after the start of the last of them.
pub fn leading_cells(page: &BtreePage<'_>, file: &dyn ByteSource, geometry: &Geometry) -> Vec<Cell> {
    // Any bytes read as a cell of a table's interior page, but few as one that names a page of this file.
    let header = Some(Header::new(&file.read(0, HEADER_LEN))).filter(Header::has_sound_layout);
    let stated = header.and_then(|it| it.page_count()).map_or(0, u64::from);
    let children = 2..=stated.max(2 * (file.size() / u64::from(geometry.page_size.get())) + ABSENT_CHILDREN);
    let mut slots: Vec<_> = page.pointers().zip(0usize..).collect();
    slots.sort_unstable();
    let free: Vec<_> = page.freeblocks().map(|block| block.start).collect();
    let (mut cells, mut fields) = (Vec::<Cell>::new(), Vec::new());
    for (at, &(start, slot)) in slots.iter().enumerate() {
        let cell = match page.kind.has_records() {
            true => probe_cell(page.bytes, start, page.kind, geometry, &mut fields),
            false => page.cell_at(start).filter(|cell| cell.left_child.is_some_and(|it| children.contains(&it.into()))),
        };
        // Another page's cell can lie here by chance, but it will hardly have the right size and rowid too.
        let next = slots.get(at + 1).map_or(page.bytes.len(), |&(next, _)| next);
        let has_size = |cell: &Cell| {
            let next_free = free.get(free.partition_point(|&block| block < cell.end));
            let lacks_freeblocks = page.header.first_freeblock != 0 && next_free.is_none();
            let room = next_free.map_or(next, |&block| block.min(next)).checked_sub(cell.end);
            room.is_some_and(|room| room <= page.header.fragments || lacks_freeblocks)
        };
        let is_in_order = |cell: &Cell| match cells.last().and_then(|before| before.rowid).zip(cell.rowid) {
            Some((before, rowid)) => before.cmp(&rowid) == slots[at - 1].1.cmp(&slot),
            None => true,
        };
        let is_first_or_later = start >= page.header.content_start;
        let Some(cell) = cell.filter(|cell| is_first_or_later && has_size(cell) && is_in_order(cell)) else { break };
        cells.push(cell);
    }
    cells
}

/// The cells of a table's interior page have no sizes to check, so each must name a page of this file.
pub fn has_possible_cells(page: &BtreePage<'_>, file: &dyn ByteSource, geometry: &Geometry) -> bool {
    page.kind.has_records() || leading_cells(page, file, geometry).len() == page.header.cell_count
}

/// Where the unbroken run of cells that ends these usable bytes begins, not before `from`.
///
/// Such a run shows that a page ends here, whatever became of its start.
pub fn trailing_cells_start(usable: &[u8], from: usize, geometry: &Geometry) -> Option<usize> {
    let mut fields = Vec::new();
    let mut start_for = |kind| {
        let (mut leads_to_end, mut start) = (vec![false; usable.len() + 1], None);
        leads_to_end[usable.len()] = true;
        for at in (from..usable.len()).rev() {
            // Loose bytes lie between cells, but not at the page's end.
            let goes_on = |end: usize| {
                leads_to_end[end]
                    || (end + FRAGMENT < usable.len() && leads_to_end[end..=end + FRAGMENT].contains(&true))
            };
            let is_cell = Cell::parse(usable, at, kind, geometry).is_some_and(|cell| goes_on(cell.end))
                && probe_cell(usable, at, kind, geometry, &mut fields).is_some_and(|cell| cell.payload_len > 1);
            // Short records turn up by chance just before a run, so a cell must meet it exactly to begin it.
            if is_cell && Cell::parse(usable, at, kind, geometry).is_some_and(|cell| leads_to_end[cell.end]) {
                start = Some(at);
            }
            leads_to_end[at] = is_cell || Freeblock::parse(usable, at).is_some_and(|block| leads_to_end[block.end]);
        }
        start
    };
    let start = [PageKind::TableLeaf, PageKind::IndexLeaf, PageKind::IndexInterior]
        .into_iter()
        .filter_map(&mut start_for)
        .min();
    start.filter(|start| usable.len() - start >= CONVINCING_TAIL)
}

/// Whether one page's header and first cells are followed by another page's last cells.
pub fn is_two_pages(page: &BtreePage<'_>, file: &dyn ByteSource, geometry: &Geometry) -> bool {
    let leading = leading_cells(page, file, geometry);
    let from = leading.last().map_or(page.pointer_array().end, |cell| cell.local_start);
    leading.len() < page.header.cell_count
        && trailing_cells_start(page.bytes, from, geometry).is_some_and(|start| {
            // Past damage to the page's own cells, the pointers lead to the rest of them.
            let mut later = page.pointers().filter(|&pointer| pointer >= start);
            let leads_to_cell = |pointer| {
                page.cell_at(pointer).is_some_and(|cell| {
                    !page.kind.has_records()
                        || probe_cell(page.bytes, cell.start, page.kind, geometry, &mut Vec::new()).is_some()
                })
            };
            !page.pointers().any(|pointer| pointer == start) && (!page.kind.is_leaf() || !later.all(leads_to_cell))
        })
}
