//! The write-ahead log and the rollback journal: bytes in, checked frames and records out.
//!
//! Nothing here holds page bytes or decides whether a log belongs to its database.

#[cfg(test)]
mod fixtures;
mod journal;
mod log;

pub use journal::{Journal, JournalRecord, JournalState, Segment, SegmentHeader};
pub use log::{Checksum, Frame, Integrity, Salts, Wal, WalHeader, WordOrder};

use crate::format::PageSize;

/// Page numbers up to this need no evidence to be believed; text and noise nearly always lie above it.
const ORDINARY_PAGES: u32 = 1 << 24;

/// Every page size once, the likely ones first.
fn sizes_to_try(likely: [Option<PageSize>; 2]) -> Vec<PageSize> {
    let mut sizes: Vec<_> = PageSize::all().collect();
    sizes.sort_by_key(|&size| (likely[0] != Some(size), likely[1] != Some(size)));
    sizes
}
