//! A hot journal by its headers and page numbers alone, for where nothing says how long the file is.

use super::SegmentHeader;
use super::layout::Header;
use crate::format::{ByteSource, PageSize, u32_at};

/// A record's page number before its page, and its checksum after.
const NUMBER_LEN: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub struct JournalOutline {
    pub page_size: PageSize,
    /// The database's page count before the transaction.
    pub original_pages: u32,
    /// Where the bytes of page 1 are, if it has them.
    pub first_page: Option<u64>,
    pub end: u64,
}

impl JournalOutline {
    /// `None` unless a synced header with records is at `start`.
    pub fn at(bytes: &dyn ByteSource, start: u64) -> Option<Self> {
        let first = Header::read(bytes, start)?;
        let (page_size, sector) = first.sizes()?;
        let (original_pages, record_len) = (first.original_pages, u64::from(page_size.get()) + 2 * NUMBER_LEN);
        let mut outline = Self { page_size, original_pages, first_page: None, end: start };
        let is_its = |header: &Header| header.kind == SegmentHeader::Synced && header.original_pages == original_pages;
        let mut segment = start;
        while let Some(header) = Header::read(bytes, segment).filter(is_its) {
            let records = (segment + u64::from(sector)..bytes.size()).step_by(record_len as usize);
            for offset in records.take(header.records.min(original_pages) as usize) {
                let page = u32_at(&bytes.read(offset, NUMBER_LEN as usize), 0);
                let Some(page) = page.filter(|page| (1..=original_pages).contains(page)) else { break };
                outline.first_page = outline.first_page.or((page == 1).then_some(offset + NUMBER_LEN));
                outline.end = offset + record_len;
            }
            if outline.end <= segment {
                break;
            }
            segment = start + (outline.end - start).next_multiple_of(sector.into());
        }
        (outline.end > start).then_some(outline)
    }
}
