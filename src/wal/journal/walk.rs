//! Follows a journal from segment to segment, across damage and into what older transactions left.

use std::collections::BTreeSet;

use super::layout::{Header, Reader, Record, Resumption};
use super::{Journal, JournalRecord, JournalState, Segment, SegmentHeader};
use crate::format::PageNo;

/// The count of a header that leaves it to the file's size.
const UNCOUNTED: u32 = u32::MAX;
/// A journal may end at a multiple of these without damage: after a write that was cut short, or at its size limit.
const ROUND_SIZES: [u64; 2] = [1000, 1024];

/// A segment, with what is needed to tell which transaction wrote it.
struct Run {
    segment: Segment,
    original_pages: Option<u32>,
    /// It starts where the segment before says that the next one should.
    adjoins: bool,
    records: Vec<Record>,
}

impl Run {
    fn headed(header: &Header, offset: u64, adjoins: bool) -> Self {
        let counted = header.kind == SegmentHeader::Synced && header.records != UNCOUNTED;
        let mut run = Self::headless(header.kind, offset, Some(header.nonce), adjoins);
        run.segment.declared_records = counted.then_some(header.records);
        run.original_pages = Some(header.original_pages);
        run
    }

    fn headless(header: SegmentHeader, offset: u64, nonce: Option<u32>, adjoins: bool) -> Self {
        let segment = Segment { number: 0, offset, header, nonce, declared_records: None, newest: false };
        Self { segment, original_pages: None, adjoins, records: Vec::new() }
    }

    fn holds(&self, record: &Record) -> bool {
        record.page != 0 && Some(record.nonce) == self.segment.nonce
    }

    fn lacks_records(&self) -> bool {
        self.segment.declared_records.is_some_and(|declared| declared as usize > self.records.len())
    }

    /// A writer that never syncs has one such segment, and starts it over the records of its last transaction.
    fn is_uncounted(&self) -> bool {
        let is_header_readable = self.original_pages.is_some();
        is_header_readable && self.segment.header == SegmentHeader::Synced && self.segment.declared_records.is_none()
    }

    /// Whether records that agree on this nonce outweigh the header, as opposed to being an older transaction's.
    fn may_have_nonce(&self, nonce: u32) -> bool {
        let changed_bytes = |own: u32| (own ^ nonce).to_be_bytes().iter().filter(|&&bits| bits != 0).count();
        self.may_have_records()
            && !(self.is_uncounted() && self.segment.nonce.is_some_and(|own| changed_bytes(own) > 1))
    }

    /// Without a count, only what follows the last record can show that there were more. A writer that is killed stops
    /// between the three parts of a record, or at the end of a block, and leaves no zeros in their place.
    fn ends_in_damage(&self, reader: &Reader) -> bool {
        let (at, number_len) = (self.end(reader), size_of::<u32>() as u64);
        let has_lost_its_count = self.segment.header == SegmentHeader::Retired && !self.records.is_empty();
        match (reader.record(at), reader.end.saturating_sub(at)) {
            (Some(record), _) => {
                (self.is_uncounted() || has_lost_its_count) && (record.page == 0 || record.checksum == 0)
            }
            (None, rest) => {
                self.is_uncounted()
                    && ![0, number_len, reader.record_len() - number_len].contains(&rest)
                    && !ROUND_SIZES.iter().any(|&size| reader.end.is_multiple_of(size))
            }
        }
    }

    /// For the last segment of a committed transaction: whether damage before an older one's records may have taken more.
    fn has_damage_before(&self, older: &Self, reader: &Reader) -> bool {
        let (end, len) = (self.end(reader), reader.record_len());
        let gap = older.segment.offset.saturating_sub(end);
        let next = reader.record(end).filter(|_| gap >= len && self.segment.header == SegmentHeader::Retired);
        let is_changed = next.zip(self.segment.nonce).is_some_and(|(next, own)| !next.is_far_from(own));
        // Off the grid, the zeros of an old page can lie where a sum would.
        let has_lost_its_sum = next.is_some_and(|next| next.checksum == 0) && gap.is_multiple_of(len);
        is_changed || has_lost_its_sum || (gap >= 2 * len && (reader.is_blank(end) || reader.is_blank(end + len)))
    }

    /// Whether lost records or a lost segment could fill the space up to a later header.
    fn leaves_room_before(&self, later: &Self, reader: &Reader) -> bool {
        let is_whole = self.segment.declared_records.is_some_and(|count| count as usize == self.records.len());
        let next_header = self.end(reader).next_multiple_of(reader.sector());
        let gap = later.segment.offset.saturating_sub(next_header + reader.sector());
        // Zeros may have taken segments without records, which need less.
        !is_whole || gap >= reader.sector() + reader.record_len() || reader.has_only_zeros(next_header, gap)
    }

    fn end(&self, reader: &Reader) -> u64 {
        self.segment.offset + self.records.len() as u64 * reader.record_len()
    }

    fn sound_pages(&self) -> impl Iterator<Item = u32> {
        self.records.iter().filter(|record| self.holds(record)).map(|record| record.page)
    }

    fn offset_of(&self, page: PageNo, reader: &Reader) -> Option<u64> {
        let position = self.records.iter().position(|record| self.holds(record) && record.page == page.get())?;
        Some(self.segment.offset + position as u64 * reader.record_len())
    }

    /// Takes this segment's records, and returns the segment after it.
    fn fill(&mut self, reader: &Reader) -> Option<Self> {
        self.segment.nonce =
            reader.shared_nonce(self.segment.offset).filter(|&it| self.may_have_nonce(it)).or(self.segment.nonce);
        loop {
            let at = self.end(reader);
            let record = reader.record(at);
            if let Some(record) = record.filter(|record| self.holds(record)) {
                self.records.push(record);
                continue;
            }
            let boundary = at.next_multiple_of(reader.sector());
            let next = boundary + reader.sector();
            if let Some(header) = reader.header(boundary) {
                return Some(Self::headed(&header, next, true));
            }
            if let Some(record) = record.filter(|_| self.lacks_records()) {
                self.records.push(record);
                continue;
            }
            if let Some(nonce) = reader.shared_nonce(next).filter(|&nonce| Some(nonce) != self.segment.nonce) {
                return Some(Self::headless(SegmentHeader::Missing, next, Some(nonce), true));
            }
            if let Some(next) = self.cross_gap(reader, at, next)? {
                return Some(next);
            }
        }
    }

    /// Records behind an empty or unsynced header may be those of an older transaction.
    fn may_have_records(&self) -> bool {
        self.segment.header != SegmentHeader::Unsynced && self.segment.declared_records != Some(0)
    }

    /// Finds what follows unreadable bytes at `at`: more of this segment, or another one. `None` at the end.
    fn cross_gap(&mut self, reader: &Reader, at: u64, next: u64) -> Option<Option<Self>> {
        let len = reader.record_len();
        match reader.next_resumption(at, self.segment.nonce)? {
            Resumption::Header(offset, header) => {
                let lone = |start: u64| {
                    (start + len).next_multiple_of(reader.sector()) == offset && reader.holds_tree_page(start)
                };
                if self.segment.nonce.is_none() && lone(at) {
                    self.segment.nonce = reader.record(at).map(|record| record.nonce);
                    self.records.extend(reader.record(at));
                } else if lone(next) {
                    let nonce = reader.record(next).map(|record| record.nonce);
                    return Some(Some(Self::headless(SegmentHeader::Missing, next, nonce, true)));
                }
                let adjoins = self.end(reader).next_multiple_of(reader.sector()) == offset;
                Some(Some(Self::headed(&header, offset + reader.sector(), adjoins)))
            }
            Resumption::Records { offset, nonce } => {
                let on_grid = (offset - at).is_multiple_of(len);
                if on_grid && *self.segment.nonce.get_or_insert(nonce) == nonce {
                    let known = self.records.len();
                    self.records.extend((at..=offset).step_by(len as usize).filter_map(|offset| reader.record(offset)));
                    return (self.records.len() > known).then_some(None);
                }
                // Damage that took the header and the first records leaves the rest on that segment's grid.
                let adjoins = !on_grid && offset.checked_sub(next).is_some_and(|gap| gap % len == 0);
                Some(Some(Self::headless(
                    SegmentHeader::Missing,
                    if adjoins { next } else { offset },
                    Some(nonce),
                    adjoins,
                )))
            }
        }
    }
}

pub(super) fn walk(reader: &Reader, first: &Header, state: JournalState) -> Journal {
    let mut runs = Vec::new();
    let mut next = Some(first_run(reader, first));
    while let Some(mut run) = next {
        next = run.fill(reader);
        runs.push(run);
    }
    let newest = count_newest(reader, &runs);
    let ours = runs.get(..newest).unwrap_or_default();
    let original_pages = original_pages(reader, ours);
    // A count that the next header cuts short is wrong itself.
    let is_followed = |at: usize| ours.get(at + 1).is_some_and(|next| next.adjoins && next.original_pages.is_some());
    let mut journal = Journal {
        page_size: reader.page_size,
        sector_size: reader.sector_size,
        state,
        original_pages,
        names_super_journal: reader.names_super_journal(),
        records_missing: ours
            .iter()
            .enumerate()
            .any(|(at, run)| !run.adjoins || (run.lacks_records() && !is_followed(at)))
            || ours.last().is_some_and(|last| {
                runs.get(newest).map_or_else(
                    || last.ends_in_damage(reader),
                    |older| is_committed(&runs) && last.has_damage_before(older, reader),
                )
            })
            || may_have_lost_its_nonce(&runs),
        segments: Vec::new(),
        records: Vec::new(),
    };
    for (index, run) in runs.iter().enumerate() {
        let segment = Segment { number: index as u32 + 1, newest: index < newest, ..run.segment };
        let current = state != JournalState::Cold && segment.newest && (run.may_have_records() || index + 1 < newest);
        let last_page = if segment.newest { original_pages } else { run.original_pages }.unwrap_or(u32::MAX);
        for (record, position) in run.records.iter().zip(0..) {
            let sound = run.holds(record);
            let possible = |page: &PageNo| *page != reader.page_size.lock_byte_page() && page.get() <= last_page;
            journal.records.push(JournalRecord {
                number: (journal.records.len() as u32).saturating_add(1),
                data_offset: segment.offset + position * reader.record_len() + 4,
                page: PageNo::new(record.page).filter(possible),
                segment: segment.number,
                current,
                sound,
                checksum: record.checksum,
            });
        }
        journal.segments.push(segment);
    }
    journal
}

/// The database's size before the transaction. No checksum covers it, so it must agree with the rest of the
/// journal, or else give way to the count in page 1.
fn original_pages(reader: &Reader, runs: &[Run]) -> Option<u32> {
    let stated = runs.iter().find_map(|run| run.original_pages)?;
    let counted = runs.iter().find_map(|run| reader.page_count_in(run.offset_of(PageNo::FIRST, reader)?));
    // One such record may have a changed page number.
    let has_pages_beyond = runs.iter().flat_map(Run::sound_pages).filter(|&page| page > stated).nth(1).is_some();
    let is_repeated = runs.iter().filter_map(|run| run.original_pages).all(|pages| pages == stated);
    (counted == Some(stated) || (is_repeated && !has_pages_beyond && counted < Some(stated)))
        .then_some(stated)
        .or(counted)
}

/// Records that do not fit a header without a count are an older transaction's, or the header's nonce is damaged. One
/// that has committed has nearly always journaled page 1.
fn may_have_lost_its_nonce(runs: &[Run]) -> bool {
    let [first, next, ..] = runs else { return false };
    first.is_uncounted() && first.records.is_empty() && next.sound_pages().all(|page| page != PageNo::FIRST.get())
}

fn first_run(reader: &Reader, first: &Header) -> Run {
    let start = reader.sector();
    let record = reader.record(start);
    let confirmed = record.is_some_and(|record| record.page != 0 && record.nonce == first.nonce);
    if confirmed || reader.header(0).is_some() {
        return Run::headed(first, start, true);
    }
    // Behind a committed transaction of one page lie the records of older ones.
    let is_committed = first.kind == SegmentHeader::Retired && reader.holds_tree_page(start);
    let lone = record.filter(|_| is_committed || start + reader.record_len() == reader.end);
    Run::headless(first.kind, start, lone.map(|record| record.nonce), true)
}

/// A commit zeroes the first header, and none of the records.
fn is_committed(runs: &[Run]) -> bool {
    let has_its_start = |run: &Run| run.records.first().is_some_and(|record| run.holds(record));
    runs.first().is_some_and(|first| first.segment.header == SegmentHeader::Retired && has_its_start(first))
}

/// How many segments belong to the newest transaction. A journal that is reused keeps older ones behind them.
fn count_newest(reader: &Reader, runs: &[Run]) -> usize {
    let counted = runs.first().and_then(|first| reader.page_count_in(first.offset_of(PageNo::FIRST, reader)?));
    let (mut pages, mut original_pages) = (BTreeSet::new(), None);
    let mut belongs = |run: &Run, before: Option<&Run>| {
        let same_size = run.original_pages.is_none_or(|pages| *original_pages.get_or_insert(pages) == pages);
        // A transaction journals each page once.
        let fresh = !run.sound_pages().any(|page| pages.contains(&page));
        pages.extend(run.sound_pages());
        let Some(before) = before else { return true };
        let placed = match run.segment.header {
            // A commit leaves no header behind its records, so the next one found is often an older one.
            SegmentHeader::Synced | SegmentHeader::Unsynced => {
                run.adjoins || (!is_committed(runs) && before.leaves_room_before(run, reader))
            }
            // Regular bytes in old pages, as in a pointer map, can pass for records of huge page numbers.
            SegmentHeader::Missing => {
                let last_page = counted.max(original_pages).unwrap_or(u32::MAX);
                run.adjoins && run.sound_pages().min().is_none_or(|lowest| lowest <= last_page)
            }
            SegmentHeader::Retired => false,
        };
        // Before SQLite syncs a segment, it strikes out an older header in the place of the next.
        let is_next =
            before.segment.declared_records.is_some() && run.adjoins && run.segment.header == SegmentHeader::Synced;
        let has_ended = before.segment.header == SegmentHeader::Unsynced || before.is_uncounted();
        !has_ended && (same_size || is_next) && placed && fresh
    };
    let befores = std::iter::once(None).chain(runs.iter().map(Some));
    runs.iter().zip(befores).take_while(|&(run, before)| belongs(run, before)).count()
}
