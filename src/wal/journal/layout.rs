//! Headers and records of a journal, and how to find them when the first header cannot say.

use super::SegmentHeader;
use crate::format::{ByteSource, MAGIC as DATABASE_MAGIC, PageSize, u32_at};
use crate::wal::{ORDINARY_PAGES, sizes_to_try, word};

const MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
const HEADER_LEN: usize = 28;
const USUAL_SECTOR: u32 = 512;
/// Headers and records all start at multiples of this.
const GRAIN: usize = 8;
/// Bytes searched at every page size before any size is followed to the end of the file.
const FIRST_LOOK: u64 = 1 << 18;

fn is_sector_size(size: u32) -> bool {
    size.is_power_of_two() && (32..=65536).contains(&size)
}

/// A segment's header as found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub kind: SegmentHeader,
    pub records: u32,
    pub nonce: u32,
    pub original_pages: u32,
    sector_size: u32,
    page_size: u32,
}

impl Header {
    pub fn read(source: &dyn ByteSource, offset: u64) -> Option<Self> {
        Self::of(&source.read(offset, HEADER_LEN))
    }

    fn of(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER_LEN>()?;
        let (sector_size, page_size) = (word(bytes, 20), word(bytes, 24));
        let kind = match bytes {
            _ if bytes[..8] == MAGIC => SegmentHeader::Synced,
            [0, ..] if bytes[1..8] == MAGIC[1..] || *bytes == [0; HEADER_LEN] => SegmentHeader::Retired,
            _ if bytes[..12] == [0; 12] && is_sector_size(sector_size) => SegmentHeader::Unsynced,
            _ => SegmentHeader::Missing,
        };
        Some(Self {
            kind,
            records: word(bytes, 8),
            nonce: word(bytes, 12),
            original_pages: word(bytes, 16),
            sector_size,
            page_size,
        })
    }
}

/// A record as found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub page: u32,
    pub checksum: u32,
    /// The nonce under which its checksum holds.
    pub nonce: u32,
}

/// Where records start again after a gap.
pub(super) enum Landmark {
    Header(u64, Header),
    Records { offset: u64, nonce: u32 },
}

/// A journal whose sizes are known.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    source: &'a dyn ByteSource,
    pub page_size: PageSize,
    pub sector_size: u32,
    /// Where the records end: before the name of a super-journal, if there is one.
    pub end: u64,
}

impl<'a> Reader<'a> {
    pub fn open(source: &'a dyn ByteSource, first: &Header, hint: Option<PageSize>) -> Option<Self> {
        let end = super_journal_start(source).unwrap_or(source.size());
        let with = |page_size, sector_size| Self { source, page_size, sector_size, end };
        let claimed_size = PageSize::new(first.page_size);
        let claimed = claimed_size
            .or(hint.filter(|_| first.page_size == 0))
            .filter(|_| is_sector_size(first.sector_size))
            .map(|page_size| with(page_size, first.sector_size));
        let confirmed =
            |reader: &Self| reader.record(reader.sector()).is_some_and(|record| record.nonce == first.nonce);
        let sizes = sizes_to_try([hint, claimed_size]);
        let search = |limit| sizes.iter().find_map(|&size| with(size, USUAL_SECTOR).with_inferred_sector(limit));
        let lone_record = || {
            let readers = sizes.iter().flat_map(|&size| [USUAL_SECTOR, 4096].map(|sector| with(size, sector)));
            readers
                .into_iter()
                .find(|reader| reader.sector() + reader.record_len() == end && reader.holds_tree_page(reader.sector()))
        };
        claimed
            .filter(confirmed)
            .or_else(|| search(FIRST_LOOK))
            .or(claimed)
            .or_else(|| search(end))
            .or_else(lone_record)
    }

    /// This reader with the sector size that the first landmark before `limit` implies.
    fn with_inferred_sector(self, limit: u64) -> Option<Self> {
        let sector_size = match self.find_landmark(32, limit, None, false)? {
            Landmark::Header(_, header) => header.sector_size,
            Landmark::Records { offset, .. } => {
                let on_grid =
                    |&sector: &u32| offset.checked_sub(sector.into()).is_some_and(|gap| gap % self.record_len() == 0);
                [USUAL_SECTOR, 4096]
                    .into_iter()
                    .chain((5..=16).map(|power| 1 << power))
                    .find(on_grid)
                    .unwrap_or(USUAL_SECTOR)
            }
        };
        Some(Self { sector_size, ..self })
    }

    pub fn names_super_journal(&self) -> bool {
        self.end < self.source.size()
    }

    pub fn sector(&self) -> u64 {
        self.sector_size.into()
    }

    pub fn record_len(&self) -> u64 {
        u64::from(self.page_size.get()) + 8
    }

    /// The header at `offset`, if it repeats this journal's sizes.
    pub fn header(&self, offset: u64) -> Option<Header> {
        Header::read(self.source, offset).filter(|header| self.fits(header) && header.sector_size == self.sector_size)
    }

    fn fits(&self, header: &Header) -> bool {
        header.page_size == self.page_size.get()
            && is_sector_size(header.sector_size)
            && header.kind != SegmentHeader::Missing
    }

    /// The record at `offset`, if all of it is there.
    pub fn record(&self, offset: u64) -> Option<Record> {
        let whole = offset + self.record_len() <= self.end;
        whole.then(|| self.record_in(&self.source.read(offset, self.record_len() as usize))).flatten()
    }

    fn record_in(&self, bytes: &[u8]) -> Option<Record> {
        let checksum = u32_at(bytes, 4 + self.page_size.bytes())?;
        let data = bytes.get(4..4 + self.page_size.bytes())?;
        let samples: u32 = data.iter().rev().skip(199).step_by(200).map(|&byte| u32::from(byte)).sum();
        Some(Record { page: word(bytes, 0), checksum, nonce: checksum.wrapping_sub(samples) })
    }

    /// Whether the record at `offset` starts like a b-tree page with an ordinary number.
    pub fn holds_tree_page(&self, offset: u64) -> bool {
        starts_tree_page(&self.source.read(offset, 32))
    }

    /// The nonce on which the two records at `offset` agree.
    pub fn shared_nonce(&self, offset: u64) -> Option<u32> {
        self.shared_nonce_in(&self.source.read(offset, 2 * self.record_len() as usize))
    }

    fn shared_nonce_in(&self, bytes: &[u8]) -> Option<u32> {
        let second = bytes.get(self.record_len() as usize..)?;
        if !(is_ordinary(word(bytes, 0)) && is_ordinary(word(second, 0))) {
            return None;
        }
        let (a, b) = (self.record_in(bytes)?, self.record_in(second)?);
        // Nonces are random. One near zero comes from the zeros inside two pages.
        (a.page != b.page && a.nonce == b.nonce && (a.nonce as i32).unsigned_abs() > 1 << 17).then_some(a.nonce)
    }

    /// The first header, pair of agreeing records or record with `nonce` from `from` on.
    pub fn next_landmark(&self, from: u64, nonce: Option<u32>) -> Option<Landmark> {
        self.find_landmark(from, self.end, nonce, true)
    }

    fn find_landmark(&self, from: u64, limit: u64, nonce: Option<u32>, sector_known: bool) -> Option<Landmark> {
        let len = self.record_len() as usize;
        (from..limit.min(self.end)).step_by(len).find_map(|start| {
            let window = self.source.read(start, (self.end - start).min(3 * len as u64) as usize);
            if let Some(record) =
                self.record_in(&window).filter(|record| record.page != 0 && Some(record.nonce) == nonce)
            {
                return Some(Landmark::Records { offset: start, nonce: record.nonce });
            }
            (0..len).step_by(GRAIN).find_map(|at| {
                let (offset, bytes) = (start + at as u64, window.get(at..)?);
                let placed = |header: &Header| {
                    offset % u64::from(header.sector_size) == 0
                        && (!sector_known || header.sector_size == self.sector_size)
                };
                if word(bytes, 24) == self.page_size.get()
                    && let Some(header) = Header::of(bytes).filter(|header| self.fits(header) && placed(header))
                {
                    return Some(Landmark::Header(offset, header));
                }
                let shaped = starts_tree_page(bytes) || starts_tree_page(bytes.get(len..)?);
                let nonce = (shaped || at == 0 && sector_known).then(|| self.shared_nonce_in(bytes))??;
                Some(Landmark::Records { offset, nonce })
            })
        })
    }
}

fn is_ordinary(page: u32) -> bool {
    (1..=ORDINARY_PAGES).contains(&page)
}

fn starts_tree_page(record: &[u8]) -> bool {
    match word(record, 0) {
        1 => record.get(4..).is_some_and(|data| data.starts_with(&DATABASE_MAGIC[..])),
        page => is_ordinary(page) && matches!(record.get(4), Some(2 | 5 | 10 | 13)),
    }
}

/// The trailer is the lock-byte page's number, the name, its length, its sum and the magic.
fn super_journal_start(source: &dyn ByteSource) -> Option<u64> {
    let trailer = source.read(source.size().checked_sub(16)?, 16);
    let name_len = Some(word(&trailer, 0)).filter(|&len| len != 0 && trailer.ends_with(&MAGIC))?;
    let start = source.size().checked_sub(u64::from(name_len) + 20)?;
    let marker = word(&source.read(start, 4), 0);
    PageSize::all().any(|size| size.lock_byte_page().get() == marker).then_some(start)
}
