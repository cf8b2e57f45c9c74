//! Putting together the page in which, or at whose end, bytes were inserted or removed.

use memchr::memchr_iter;

use super::page_ends::{has_possible_cells, leading_cells};
use crate::btree::{BtreePage, header_offset, probe_cell};
use crate::format::{ByteSource, Geometry, PageNo};
use crate::pager::Patch;

/// Places at which a single lost CR is tried, and drifts that are tried for a cell. Each try reads the page or cell.
const TRIES: usize = 256;

pub struct Spliced {
    pub patch: Patch,
    pub restored_line_ends: bool,
    /// Its last cells were found behind the shift, so no other page is touched by it.
    pub ends_after_shift: bool,
}

/// The page at `offset`, after which the file is `drift` bytes longer than it was.
pub fn splice(file: &dyn ByteSource, geometry: &Geometry, page: PageNo, offset: u64, drift: i64) -> Spliced {
    let size = geometry.page_size.bytes();
    let mut bytes = file.read(offset, size).into_owned();
    bytes.resize(size, 0);
    let splicer = Splicer { file, geometry, offset, header_at: header_offset(page) };
    let by_cells = splicer.by_cells(&bytes, drift);
    if let Some(mut patch) = usize::try_from(-drift).ok().and_then(|lost| splicer.with_carriage_returns(&bytes, lost)) {
        // Other bytes may have been lost instead, anywhere between the cells that lie where they should.
        let doubt = by_cells.map_or(0..size, |(patch, _)| patch.doubt);
        patch.doubt = patch.doubt.start.min(doubt.start)..patch.doubt.end.max(doubt.end);
        // A page that tiles either way does not show that the shift is its own.
        let ends_after_shift = splicer.tiles(&patch.bytes) && !splicer.tiles(&bytes);
        return Spliced { patch, restored_line_ends: true, ends_after_shift };
    }
    if let Some(patch) = splicer.interior_across_gap(&bytes, drift) {
        return Spliced { patch, restored_line_ends: false, ends_after_shift: true };
    }
    let (patch, ends_after_shift) = by_cells.unwrap_or((Patch { bytes, doubt: 0..size }, false));
    Spliced { patch, restored_line_ends: false, ends_after_shift }
}

struct Splicer<'a> {
    file: &'a dyn ByteSource,
    geometry: &'a Geometry,
    offset: u64,
    header_at: usize,
}

/// `raw` with a CR before each LF.
fn with_every_cr(raw: &[u8]) -> Vec<u8> {
    raw.iter().flat_map(|&byte| (byte == b'\n').then_some(b'\r').into_iter().chain([byte])).collect()
}

impl Splicer<'_> {
    fn tiles(&self, bytes: &[u8]) -> bool {
        let page = BtreePage::parse(bytes, self.header_at, self.geometry);
        page.is_some_and(|page| page.tiles(|_| ()) && has_possible_cells(&page, self.file, self.geometry))
    }

    /// Tries the explanation that a transfer in text mode made `lost` CRLFs into LFs.
    fn with_carriage_returns(&self, bytes: &[u8], lost: usize) -> Option<Patch> {
        let raw = bytes.get(..bytes.len().checked_sub(lost)?)?;
        if memchr::memmem::find(raw, b"\r\n").is_some() {
            return None;
        }
        let is_btree = BtreePage::parse(bytes, self.header_at, self.geometry).is_some();
        let feeds: Vec<_> = memchr_iter(b'\n', raw).collect();
        let with_cr_at = |at: usize| [&raw[..at], b"\r", &raw[at..]].concat();
        let (bytes, first, last) = if feeds.len() == lost {
            (Some(with_every_cr(raw)).filter(|bytes| !is_btree || self.tiles(bytes))?, *feeds.first()?, *feeds.last()?)
        } else if lost == 1 && feeds.len() <= TRIES {
            let fitting: Vec<_> = feeds.into_iter().filter(|&at| self.tiles(&with_cr_at(at))).collect();
            (with_cr_at(*fitting.first()?), *fitting.first()?, *fitting.last()?)
        } else {
            return None;
        };
        let doubt = if is_btree || self.tiles(&bytes) { first..last + lost } else { 0..bytes.len() };
        Some(Patch { bytes, doubt })
    }

    /// Tries the explanation that the shift lies in the unused middle of a table's interior page.
    fn interior_across_gap(&self, bytes: &[u8], drift: i64) -> Option<Patch> {
        let page = BtreePage::parse(bytes, self.header_at, self.geometry).filter(|page| !page.kind.has_records())?;
        let gap = page.pointer_array().end..page.header.content_start;
        let cells = self.file.read(self.offset.checked_add_signed(gap.end as i64 + drift)?, bytes.len() - gap.end);
        let spliced = [&bytes[..gap.start], &vec![0; gap.len()], &cells].concat();
        let has_room = drift >= -(gap.len() as i64) && spliced.len() == bytes.len();
        (has_room && self.tiles(&spliced) && !self.tiles(bytes)).then_some(Patch { bytes: spliced, doubt: gap })
    }

    /// Puts each cell back at its pointer's offset, looking for it from no drift to the whole drift. Also says whether
    /// the last one was found at the whole drift.
    fn by_cells(&self, bytes: &[u8], drift: i64) -> Option<(Patch, bool)> {
        let page = BtreePage::parse(bytes, self.header_at, self.geometry)?;
        let mut starts: Vec<_> = page.pointers().filter(|&start| start < page.bytes.len()).collect();
        starts.sort_unstable();
        starts.dedup();
        let read = |start: usize, len: usize, drift: i64| {
            self.offset.checked_add_signed(start as i64 + drift).map(|at| self.file.read(at, len)).unwrap_or_default()
        };
        let in_place: Vec<_> = leading_cells(&page, self.file, self.geometry).iter().map(|cell| cell.start).collect();
        // Only lost CRs make several shifts in one page, and there are few of those.
        let is_gradual = drift.unsigned_abs() < TRIES as u64;

        // Where each piece starts in the page, and how far it has moved.
        let (mut pieces, mut fields) = (vec![(0, 0)], Vec::new());
        // The cells on both sides of the shift that were found on their own side only.
        let (mut last_before, mut first_after) = (0, None);
        for (at, &start) in starts.iter().enumerate() {
            let room = starts.get(at + 1).unwrap_or(&page.bytes.len()) - start;
            let (previous, so_far) = pieces.last().copied().unwrap_or_default();
            let mut holds_cell = |drift: i64| {
                // It cannot lie before a cell that comes earlier in the page.
                let is_in_order = start as i64 + drift > previous as i64 + so_far;
                let cell = probe_cell(&read(start, room, drift), 0, page.kind, self.geometry, &mut fields);
                let is_snug = |end: usize| page.header.first_freeblock != 0 || room - end <= page.header.fragments;
                is_in_order && cell.is_some_and(|cell| is_snug(cell.end))
            };
            let is_in_place = so_far == 0 && in_place.binary_search(&start).is_ok();
            let found = if is_in_place {
                // It proves nothing if it could be another of the page's cells, moved by the drift.
                let other = (start as i64 - drift).try_into().ok();
                let is_ambiguous = other.is_some_and(|other| starts.binary_search(&other).is_ok());
                last_before = if is_ambiguous { last_before } else { start };
                Some(0)
            } else {
                let between = (1..(drift - so_far).abs()).map(|step| so_far + step * drift.signum());
                let same = Some(so_far).filter(|_| so_far != 0 || is_gradual || drift > 0);
                same.into_iter()
                    .chain([drift])
                    .chain(between.take_while(|_| is_gradual))
                    .find(|&drift| holds_cell(drift))
            };
            first_after = if found == Some(drift) { first_after.or(Some(start)) } else { first_after };
            pieces.extend(found.map(|drift| (start, drift)));
        }
        pieces.push((bytes.len(), drift));

        let mut spliced = vec![0; bytes.len()];
        for pair in pieces.windows(2) {
            let ((start, here), (end, next)) = (pair[0], pair[1]);
            let mut piece = read(start, end - start, here).into_owned();
            if let Some(lost) = usize::try_from(here - next).ok().filter(|&lost| lost > 0) {
                let raw = piece.len().checked_sub(lost).map(|len| &piece[..len]);
                match raw.map(with_every_cr).filter(|mended| mended.len() == end - start) {
                    Some(mended) => piece = mended,
                    // The bytes from the next piece on are not this one's.
                    None if end < bytes.len() => piece.truncate((end - start).saturating_sub(lost)),
                    None => {}
                }
            }
            spliced.iter_mut().skip(start).zip(piece).for_each(|(to, from)| *to = from);
        }
        Some((Patch { bytes: spliced, doubt: last_before..first_after.unwrap_or(bytes.len()) }, first_after.is_some()))
    }
}
