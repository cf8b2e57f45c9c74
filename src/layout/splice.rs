//! Putting together the page in which, or at whose end, bytes were inserted or removed.

use std::ops::Range;

use memchr::memchr_iter;

use crate::btree::{BtreePage, header_offset, probe_cell};
use crate::format::{ByteSource, Geometry, PageNo};
use crate::pager::Patch;

/// Places at which a single lost CR is tried, and drifts that are tried for a cell.
const TRIES: usize = 256;

pub struct Spliced {
    pub patch: Patch,
    pub restored_line_ends: bool,
}

/// The page at `offset`, after which the file is `drift` bytes longer than it was.
pub fn splice(file: &dyn ByteSource, geometry: &Geometry, page: PageNo, offset: u64, drift: i64) -> Spliced {
    let size = geometry.page_size.bytes();
    let mut bytes = file.read(offset, size).into_owned();
    bytes.resize(size, 0);
    let splicer = Splicer { file, geometry, offset, header_at: header_offset(page) };
    if let Some(patch) = usize::try_from(-drift).ok().and_then(|lost| splicer.with_carriage_returns(&bytes, lost)) {
        return Spliced { patch, restored_line_ends: true };
    }
    let patch = splicer.by_cells(&bytes, drift).unwrap_or(Patch { bytes, doubt: 0..size });
    Spliced { patch, restored_line_ends: false }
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
        BtreePage::parse(bytes, self.header_at, self.geometry).is_some_and(|page| page.tiles(|_| ()))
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
        // Other bytes may have been lost instead, so what was mended stays in doubt.
        let doubt = if is_btree || self.tiles(&bytes) { first..last + lost } else { 0..bytes.len() };
        Some(Patch { bytes, doubt })
    }

    /// Puts each cell back at its pointer's offset, looking for it from no drift to the whole drift.
    fn by_cells(&self, bytes: &[u8], drift: i64) -> Option<Patch> {
        let page = BtreePage::parse(bytes, self.header_at, self.geometry)?;
        let mut starts: Vec<_> = page.pointers().filter(|&start| start < page.bytes.len()).collect();
        starts.sort_unstable();
        starts.dedup();
        let read = |start: usize, len: usize, drift: i64| {
            self.offset.checked_add_signed(start as i64 + drift).map(|at| self.file.read(at, len)).unwrap_or_default()
        };

        let (mut found, mut fields) = (vec![(0, 0)], Vec::new());
        for (at, &start) in starts.iter().enumerate() {
            let room = starts.get(at + 1).unwrap_or(&page.bytes.len()) - start;
            let so_far = found.last().map_or(0, |&(_, drift)| drift);
            let between = (1..(drift - so_far).abs().min(TRIES as i64)).map(|step| so_far + step * drift.signum());
            let holds_cell = |&drift: &i64| {
                probe_cell(&read(start, room, drift), 0, page.kind, self.geometry, &mut fields).is_some()
            };
            found.extend([so_far, drift].into_iter().chain(between).find(holds_cell).map(|drift| (start, drift)));
        }
        found.push((bytes.len(), drift));

        let (mut spliced, mut doubt) = (vec![0; bytes.len()], None::<Range<usize>>);
        for pair in found.windows(2) {
            let ((start, here), (end, next)) = (pair[0], pair[1]);
            let mut piece = read(start, end - start, here).into_owned();
            if here != next {
                let raw =
                    usize::try_from(here - next).ok().and_then(|lost| piece.get(..piece.len().checked_sub(lost)?));
                piece = raw.map(with_every_cr).filter(|mended| mended.len() == end - start).unwrap_or(piece);
                doubt = Some(doubt.map_or(start, |doubt| doubt.start)..end);
            }
            spliced.iter_mut().skip(start).zip(piece).for_each(|(to, from)| *to = from);
        }
        Some(Patch { bytes: spliced, doubt: doubt.unwrap_or(0..0) })
    }
}
