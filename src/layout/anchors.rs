//! Finding b-tree pages at any byte offset.

use std::borrow::Cow;
use std::ops::Range;

use super::page_ends::has_possible_cells;
use crate::btree::{BtreePage, PageKind};
use crate::format::{ByteSource, Geometry, HEADER_LEN, Header, PageNo, u16_at};
use crate::pager::{Pager, Place};
use crate::wal::is_logged_page;

/// Bytes that are read at a time.
const WINDOW: usize = 1 << 18;
/// The longest page header, and one cell pointer.
const PEEK: usize = 14;
/// SQLite defragments a page before it has more loose bytes than this.
const MOST_FRAGMENTS: u8 = 60;

/// Calls `visit` with each offset in `range` that could be a b-tree header. It answers with where to go on.
pub fn find_offsets(file: &dyn ByteSource, range: Range<u64>, mut visit: impl FnMut(u64) -> Option<u64>) {
    let (mut from, end) = (range.start, range.end.min(file.size()));
    while from < end {
        let len = (end - from).min(WINDOW as u64) as usize;
        let (start, window) = (from, file.read(from, len + PEEK));
        let mut at = 0;
        while let Some(found) = (at..len).find(|&at| window.get(at..).is_some_and(could_be_header)) {
            let Some(next) = visit(start + found as u64) else { return };
            at = usize::try_from(next - start).unwrap_or(usize::MAX);
        }
        from = start.saturating_add(at.max(len) as u64);
    }
}

#[inline]
fn could_be_header(bytes: &[u8]) -> bool {
    let Some(kind) = bytes.first().copied().and_then(PageKind::from_byte) else { return false };
    let word = |at| u16_at(bytes, at).map_or(0, usize::from);
    let (freeblock, cells, content) = (word(1), word(3), word(5));
    let fragments_fit = bytes.get(7).is_some_and(|&fragments| fragments <= MOST_FRAGMENTS);
    let has_cells = cells > 0 && word(kind.header_len()) >= content;
    // A schema that would fill one page, but not fit beside the file's header, leaves page 1 with a child and no cell.
    (has_cells || (cells == 0 && kind == PageKind::TableInterior))
        && 8 + 2 * cells <= content
        && fragments_fit
        && (freeblock == 0 || freeblock >= content)
}

/// The usable bytes of a page that starts at `offset`, with zeros for those past the file's end.
pub fn usable_at<'a>(file: &'a dyn ByteSource, geometry: &Geometry, offset: u64) -> Cow<'a, [u8]> {
    let mut bytes = file.read(offset, geometry.usable());
    if bytes.len() < geometry.usable() {
        bytes.to_mut().resize(geometry.usable(), 0);
    }
    bytes
}

/// Whether the header and pointers are a real page's, whatever became of the cells.
pub fn could_start_page(page: &BtreePage<'_>) -> bool {
    let content = page.header.content_start..page.bytes.len();
    page.header.cell_count > 0 && page.pointers().all(|pointer| content.contains(&pointer))
}

/// Whether the file starts with a sound page other than page 1, as one does that has lost its first pages.
pub fn starts_with_later_page(file: &dyn ByteSource, geometry: &Geometry) -> bool {
    BtreePage::parse(&file.read(0, geometry.page_size.bytes()), 0, geometry).is_some_and(|page| page.tiles(|_| ()))
}

/// The start of a b-tree page.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    pub offset: u64,
    /// It has room for the file's header.
    pub is_first: bool,
    /// It tiles.
    pub sound: bool,
    /// A cell has overflow pages.
    pub spills: bool,
}

impl Anchor {
    /// Where in the page its b-tree header lies.
    pub fn header_at(&self) -> usize {
        if self.is_first { HEADER_LEN } else { 0 }
    }
}

fn anchor_at(file: &dyn ByteSource, geometry: &Geometry, offset: u64, header_at: usize) -> Option<Anchor> {
    let bytes = usable_at(file, geometry, offset);
    let is_first = header_at != 0 && Header::new(&bytes).has_sound_layout();
    let page = BtreePage::parse(&bytes, header_at, geometry)
        .filter(|page| could_start_page(page) || (is_first && page.header.cell_count == 0))?;
    let mut spills = false;
    let sound = page.tiles(|cell| spills |= cell.overflow.is_some());
    let starts_with_cell = page.pointers().any(|pointer| pointer == page.header.content_start);
    // Read as page 1, an interior page whose end has moved tiles with whatever bytes lie there.
    let is_chance = || header_at != 0 && !is_first && !has_possible_cells(&page, file, geometry);
    ((sound || starts_with_cell) && !is_chance()).then_some(Anchor { offset, is_first: header_at != 0, sound, spills })
}

/// The pages that start in `range`, in order. Those in a piece of a log say nothing of where the file's own pages lie.
pub fn anchors_in(file: &dyn ByteSource, geometry: &Geometry, range: Range<u64>) -> Vec<Anchor> {
    let mut anchors = all_anchors_in(file, geometry, range);
    anchors.retain(|anchor| !is_of_a_stray_log(file, geometry, anchor));
    anchors
}

/// Whether a b-tree page of some WAL or journal lies partly in the place of this page.
pub fn has_piece_of_a_log(pager: &Pager, page: PageNo) -> bool {
    let Some(start) = pager.offset(page).filter(|_| pager.place(page) == Place::Main) else { return false };
    let (file, size) = (pager.main(), u64::from(pager.geometry.page_size.get()));
    let anchors = all_anchors_in(file, &pager.geometry, start.saturating_sub(size - 1)..start + size);
    anchors.iter().any(|anchor| is_of_a_stray_log(file, &pager.geometry, anchor))
}

/// Whether it is a page of a log, and lies within the length that the header gives. A log that follows the database,
/// or is all that the file holds, has replaced nothing and may have the newest rows.
fn is_of_a_stray_log(file: &dyn ByteSource, geometry: &Geometry, anchor: &Anchor) -> bool {
    let is_inside = || {
        let header = Header::new(&file.read(0, HEADER_LEN));
        let count = header.page_count().filter(|_| header.has_sound_layout());
        count.is_some_and(|count| anchor.offset / u64::from(geometry.page_size.get()) < u64::from(count))
    };
    is_logged_page(file, anchor.offset, geometry.page_size) && is_inside()
}

fn all_anchors_in(file: &dyn ByteSource, geometry: &Geometry, range: Range<u64>) -> Vec<Anchor> {
    let (mut anchors, size) = (Vec::new(), u64::from(geometry.page_size.get()));
    find_offsets(file, range.clone(), |offset| {
        let plain = anchor_at(file, geometry, offset, 0);
        let first =
            offset.checked_sub(HEADER_LEN as u64).and_then(|start| anchor_at(file, geometry, start, HEADER_LEN));
        let has_header = |anchor: &Anchor| Header::new(&file.read(anchor.offset, HEADER_LEN)).has_sound_layout();
        let sound = || plain.filter(|it| it.sound).or(first.filter(|it| it.sound));
        let Some(mut anchor) = first.filter(has_header).or_else(sound).or(plain) else { return Some(offset + 1) };
        // Pages usually follow one another, which spares the search through their bytes.
        loop {
            anchors.push(anchor);
            let next = Some(anchor.offset + size).filter(|next| range.contains(next));
            match next.and_then(|next| anchor_at(file, geometry, next, 0)) {
                Some(next) => anchor = next,
                None => return Some(anchor.offset.max(offset) + 1),
            }
        }
    });
    anchors.sort_by_key(|anchor| anchor.offset);
    anchors
}
