//! The rollback journal, which holds pages as they were before a transaction.

mod layout;
mod outline;
#[cfg(test)]
mod tests;
mod walk;

use layout::{Header, Reader};
pub use layout::{MAGIC as JOURNAL_MAGIC, is_in_record};
pub use outline::JournalOutline;

use crate::format::{ByteSource, PageNo, PageSize};

/// Whether the journal asks for a rollback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JournalState {
    /// Its transaction may have reached the main file, and did not end.
    Hot,
    /// Its header is zeroed, as PERSIST leaves it, or was never synced.
    Cold,
    /// Its header is junk; the records were found by their checksums.
    HeaderDamaged,
}

impl JournalState {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hot => "hot",
            Self::Cold => "cold",
            Self::HeaderDamaged => "header_damaged",
        }
    }
}

/// The state of the header that opens a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentHeader {
    Synced,
    /// Written without its magic, so its pages never reached the main file.
    Unsynced,
    /// Zeroed by a commit, or struck out as left over from an earlier transaction.
    Retired,
    /// Junk, or overwritten by a later transaction.
    Missing,
}

impl SegmentHeader {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Synced => "synced",
            Self::Unsynced => "unsynced",
            Self::Retired => "retired",
            Self::Missing => "missing",
        }
    }
}

/// Records that share a nonce. Each spill of the page cache starts a new segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// From 1.
    pub number: u32,
    /// Where its first record starts.
    pub offset: u64,
    pub header: SegmentHeader,
    /// From the header, or else from the records.
    pub nonce: Option<u32>,
    /// How many records the header announces.
    pub declared_records: Option<u32>,
    /// It belongs to the newest transaction in the file, ended or not.
    pub newest: bool,
}

/// One page as it was before a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JournalRecord {
    /// From 1.
    pub number: u32,
    /// Where the page's bytes start in the journal.
    pub data_offset: u64,
    /// `None` if the stored number cannot be that of a journaled page.
    pub page: Option<PageNo>,
    /// The number of its segment.
    pub segment: u32,
    /// It belongs to the newest transaction and was synced, so a rollback replays it. Never in a cold journal.
    pub current: bool,
    /// Its checksum holds. That samples one byte in 200 and leaves out the page number.
    pub sound: bool,
    /// As stored.
    pub checksum: u32,
}

impl JournalRecord {
    pub fn is_damaged(&self) -> bool {
        !self.sound || self.page.is_none()
    }
}

/// A checked journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Journal {
    pub page_size: PageSize,
    pub sector_size: u32,
    pub state: JournalState,
    /// The database's page count before the newest transaction.
    pub original_pages: Option<u32>,
    /// It ends with the name of a super-journal. The name is untrusted, so it is not kept.
    pub names_super_journal: bool,
    /// Records that a rollback needs are, or may be, cut off or beyond finding.
    pub records_missing: bool,
    pub segments: Vec<Segment>,
    /// In file order.
    pub records: Vec<JournalRecord>,
}

impl Journal {
    /// `None` if this is not a journal at all. `hint` is the database's page size, which is tried first.
    pub fn parse(bytes: &dyn ByteSource, hint: Option<PageSize>) -> Option<Self> {
        let first = Header::read(bytes, 0)?;
        let reader = Reader::open(bytes, &first, hint)?;
        let state = match first.kind {
            SegmentHeader::Synced => JournalState::Hot,
            SegmentHeader::Unsynced | SegmentHeader::Retired => JournalState::Cold,
            SegmentHeader::Missing => JournalState::HeaderDamaged,
        };
        Some(walk::walk(&reader, &first, state))
    }

    /// The records of the newest transaction, ended or not.
    pub fn newest_records(&self) -> impl Iterator<Item = &JournalRecord> {
        let newest = self.segments.iter().take_while(|segment| segment.newest).count();
        self.records.iter().take_while(move |record| record.segment as usize <= newest)
    }

    /// Whether the newest transaction has a later segment that was never synced, as a commit would have done.
    pub fn ends_unsynced(&self) -> bool {
        self.segments.iter().skip(1).any(|it| it.newest && it.header == SegmentHeader::Unsynced)
    }

    /// Whether a journal that looks cold has a damaged first record. A commit zeroes the header alone.
    pub fn has_lost_its_start(&self) -> bool {
        self.state == JournalState::Cold && self.records.first().is_some_and(|it| it.page.is_none() && !it.sound)
    }

    /// Whether nothing marks the end of what has reached the main file, in a journal of `size` bytes. The header of an
    /// unsynced segment does, and so does the end of a whole record if they are not counted.
    pub fn has_open_end(&self, size: u64) -> bool {
        let last = self.segments.iter().rfind(|it| it.newest).filter(|last| last.header != SegmentHeader::Unsynced);
        last.is_some_and(|last| last.declared_records.is_some() || self.may_be_cut(size))
    }

    /// Whether a file of `size` bytes ends inside what may be a record of the newest transaction.
    pub fn may_be_cut(&self, size: u64) -> bool {
        let (page, number) = (self.page_size.bytes() as u64, size_of::<u32>() as u64);
        let records_end = self.records.last().map_or(0, |last| last.data_offset + page + number);
        let end = self.segments.last().map_or(0, |last| last.offset).max(records_end);
        self.segments.iter().all(|segment| segment.newest) && (end + 1..end + page + 2 * number).contains(&size)
    }
}
