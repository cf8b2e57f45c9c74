//! Headers and records of a journal, and how to find them when the first header cannot say.

use nom::bytes::complete::take;
use nom::number::complete::be_u32;
use nom::{IResult, Parser};

use super::SegmentHeader;
use crate::format::{
    ByteSource, HEADER_LEN as DATABASE_HEADER_LEN, Header as DatabaseHeader, MAGIC as DATABASE_MAGIC, PageSize, u32_at,
};
use crate::wal::{ORDINARY_PAGES, sizes_to_try};

pub const MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
const HEADER_LEN: usize = 28;
/// Where in a header the page size lies.
const PAGE_SIZE_AT: usize = 24;
/// The sector sizes that SQLite's own VFSs report, the commonest first.
const USUAL_SECTORS: [u32; 2] = [512, 4096];
/// SQLite accepts the powers of two between these as sector sizes.
const SMALLEST_SECTOR: u32 = 32;
const LARGEST_SECTOR: u32 = 65536;
/// Headers and records all start at multiples of this.
const ALIGNMENT: usize = 8;
/// Bytes searched at every page size before any size is followed to the end of the file, which is slow.
const FIRST_LOOK: u64 = 1 << 18;
/// A record's checksum adds up one byte in so many.
const SAMPLE_STRIDE: usize = 200;
/// Nonces are random. One closer to zero than this comes from zeros, less the sampled bytes of the largest page.
const SMALLEST_NONCE: u32 = 1 << 17;
/// A record's page number, and enough of its page to hold a database's magic.
const RECORD_START_LEN: usize = 4 + DATABASE_MAGIC.len();

fn is_sector_size(size: u32) -> bool {
    size.is_power_of_two() && (SMALLEST_SECTOR..=LARGEST_SECTOR).contains(&size)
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

fn segment_header(input: &[u8]) -> IResult<&[u8], Header, ()> {
    let (rest, (magic, records, nonce, original_pages, sector_size, page_size)) =
        (take(MAGIC.len()), be_u32, be_u32, be_u32, be_u32, be_u32).parse(input)?;
    let kind = match magic {
        _ if magic == MAGIC => SegmentHeader::Synced,
        [0, tail @ ..] if *tail == MAGIC[1..] || input.starts_with(&[0; HEADER_LEN]) => SegmentHeader::Retired,
        _ if magic == [0; MAGIC.len()] && records == 0 && is_sector_size(sector_size) => SegmentHeader::Unsynced,
        _ => SegmentHeader::Missing,
    };
    Ok((rest, Header { kind, records, nonce, original_pages, sector_size, page_size }))
}

fn record(input: &[u8], page_size: PageSize) -> IResult<&[u8], Record, ()> {
    let (rest, (page, data, checksum)) = (be_u32, take(page_size.bytes()), be_u32).parse(input)?;
    let samples = data.iter().rev().skip(SAMPLE_STRIDE - 1).step_by(SAMPLE_STRIDE).map(|&byte| u32::from(byte));
    Ok((rest, Record { page, checksum, nonce: checksum.wrapping_sub(samples.sum()) }))
}

/// Whether a record's page starts at `offset` of any file: the record before or after it has the same nonce.
pub fn is_in_record(file: &dyn ByteSource, offset: u64, page_size: PageSize) -> bool {
    let len = page_size.bytes() + 2 * size_of::<u32>();
    let nonce = |start: Option<u64>| {
        let start =
            start.filter(|&it| u32_at(&file.read(it, 4), 0).is_some_and(|it| (1..=ORDINARY_PAGES).contains(&it)))?;
        let (_, found) = record(&file.read(start, len), page_size).ok()?;
        found.is_far_from(0).then_some(found.nonce)
    };
    let Some(own) = offset.checked_sub(size_of::<u32>() as u64) else { return false };
    let neighbours = [own.checked_sub(len as u64), own.checked_add(len as u64)];
    nonce(Some(own)).is_some_and(|own| neighbours.into_iter().any(|start| nonce(start) == Some(own)))
}

impl Header {
    pub fn read(source: &dyn ByteSource, offset: u64) -> Option<Self> {
        Self::of(&source.read(offset, HEADER_LEN))
    }

    /// The page size and sector size that it states, if both are possible.
    pub fn sizes(&self) -> Option<(PageSize, u32)> {
        PageSize::new(self.page_size).zip(is_sector_size(self.sector_size).then_some(self.sector_size))
    }

    fn of(bytes: &[u8]) -> Option<Self> {
        segment_header(bytes).ok().map(|(_, header)| header)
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

impl Record {
    /// Whether changed bytes in its page cannot be why its sum fails under `nonce`.
    pub fn is_far_from(&self, nonce: u32) -> bool {
        (self.nonce.wrapping_sub(nonce) as i32).unsigned_abs() > SMALLEST_NONCE
    }
}

/// Where records start again after a gap.
pub(super) enum Resumption {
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
        let search = |limit| sizes.iter().find_map(|&size| with(size, USUAL_SECTORS[0]).with_inferred_sector(limit));
        let lone_record = || {
            let readers = sizes.iter().flat_map(|&size| USUAL_SECTORS.map(|sector| with(size, sector)));
            readers
                .into_iter()
                .find(|reader| reader.sector() + reader.record_len() == end && reader.holds_tree_page(reader.sector()))
                .or_else(|| {
                    let reader = with(hint.filter(|_| first.kind == SegmentHeader::Retired)?, USUAL_SECTORS[0]);
                    reader.holds_tree_page(reader.sector()).then_some(reader)
                })
        };
        claimed
            .filter(confirmed)
            .or_else(|| search(FIRST_LOOK))
            .or(claimed)
            .or_else(|| search(end))
            .or_else(lone_record)
    }

    /// This reader with the sector size that the first header or pair of records before `limit` implies.
    fn with_inferred_sector(self, limit: u64) -> Option<Self> {
        let sector_size = match self.find_resumption(SMALLEST_SECTOR.into(), limit, None, false)? {
            Resumption::Header(_, header) => header.sector_size,
            Resumption::Records { offset, .. } => {
                let on_grid =
                    |&sector: &u32| offset.checked_sub(sector.into()).is_some_and(|gap| gap % self.record_len() == 0);
                USUAL_SECTORS
                    .into_iter()
                    .chain((SMALLEST_SECTOR.ilog2()..=LARGEST_SECTOR.ilog2()).map(|power| 1 << power))
                    .find(on_grid)
                    .unwrap_or(USUAL_SECTORS[0])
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
        record(bytes, self.page_size).ok().map(|(_, record)| record)
    }

    /// Whether a whole record at `offset` is zeros, its page number and sum too.
    pub fn is_blank(&self, offset: u64) -> bool {
        self.record(offset).is_some() && self.has_only_zeros(offset, self.record_len())
    }

    pub fn has_only_zeros(&self, offset: u64, len: u64) -> bool {
        self.source.read(offset, len as usize).iter().all(|&it| it == 0)
    }

    /// Whether the record at `offset` starts like a b-tree page with an ordinary number.
    pub fn holds_tree_page(&self, offset: u64) -> bool {
        starts_tree_page(&self.source.read(offset, RECORD_START_LEN))
    }

    /// The page count that the page 1 in the record at `offset` states.
    pub fn page_count_in(&self, offset: u64) -> Option<u32> {
        let header = DatabaseHeader::new(&self.source.read(offset + size_of::<u32>() as u64, DATABASE_HEADER_LEN));
        header.page_count().filter(|_| header.has_sound_layout())
    }

    /// The nonce on which the two records at `offset` agree.
    pub fn shared_nonce(&self, offset: u64) -> Option<u32> {
        self.shared_nonce_in(&self.source.read(offset, 2 * self.record_len() as usize))
    }

    fn shared_nonce_in(&self, bytes: &[u8]) -> Option<u32> {
        let second = bytes.get(self.record_len() as usize..)?;
        if !(is_ordinary(u32_at(bytes, 0)?) && is_ordinary(u32_at(second, 0)?)) {
            return None;
        }
        let (a, b) = (self.record_in(bytes)?, self.record_in(second)?);
        // A long run of one UTF-16 character gives ordinary page numbers and equal sums.
        let is_pattern = a.page == b.page || a.checksum == b.page;
        (!is_pattern && a.nonce == b.nonce && a.is_far_from(0)).then_some(a.nonce)
    }

    /// The first header, pair of agreeing records or record with `nonce` from `from` on.
    pub fn next_resumption(&self, from: u64, nonce: Option<u32>) -> Option<Resumption> {
        self.find_resumption(from, self.end, nonce, true)
    }

    fn find_resumption(&self, from: u64, limit: u64, nonce: Option<u32>, sector_known: bool) -> Option<Resumption> {
        let len = self.record_len() as usize;
        (from..limit.min(self.end)).step_by(len).find_map(|start| {
            let window = self.source.read(start, (self.end - start).min(3 * len as u64) as usize);
            if let Some(record) =
                self.record_in(&window).filter(|record| record.page != 0 && Some(record.nonce) == nonce)
            {
                return Some(Resumption::Records { offset: start, nonce: record.nonce });
            }
            (0..len).step_by(ALIGNMENT).find_map(|at| {
                let (offset, bytes) = (start + at as u64, window.get(at..)?);
                let placed = |header: &Header| {
                    offset % u64::from(header.sector_size) == 0
                        && (!sector_known || header.sector_size == self.sector_size)
                };
                if u32_at(bytes, PAGE_SIZE_AT) == Some(self.page_size.get())
                    && let Some(header) = Header::of(bytes).filter(|header| self.fits(header) && placed(header))
                {
                    return Some(Resumption::Header(offset, header));
                }
                let shaped = starts_tree_page(bytes) || starts_tree_page(bytes.get(len..)?);
                let nonce = (shaped || at == 0 && sector_known).then(|| self.shared_nonce_in(bytes))??;
                Some(Resumption::Records { offset, nonce })
            })
        })
    }
}

fn is_ordinary(page: u32) -> bool {
    (1..=ORDINARY_PAGES).contains(&page)
}

fn starts_tree_page(record: &[u8]) -> bool {
    match u32_at(record, 0).unwrap_or(0) {
        1 => record.get(4..).is_some_and(|data| data.starts_with(&DATABASE_MAGIC[..])),
        page => is_ordinary(page) && matches!(record.get(4), Some(2 | 5 | 10 | 13)),
    }
}

/// The trailer is the lock-byte page's number, the name, its length, its sum and the magic.
fn super_journal_start(source: &dyn ByteSource) -> Option<u64> {
    let trailer = source.read(source.size().checked_sub(16)?, 16);
    let name_len = u32_at(&trailer, 0).filter(|&len| len != 0 && trailer.ends_with(&MAGIC))?;
    let start = source.size().checked_sub(u64::from(name_len) + 20)?;
    let marker = u32_at(&source.read(start, 4), 0)?;
    PageSize::all().any(|size| size.lock_byte_page().get() == marker).then_some(start)
}
