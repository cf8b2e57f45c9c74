//! The write-ahead log, its index and the rollback journal: bytes in, checked frames and records out.
//!
//! Nothing here holds page bytes or decides whether a log belongs to its database.

#[cfg(test)]
mod fixtures;
mod index;
mod journal;
mod log;

pub use index::{WAL_INDEX_START_LEN, WalIndex};
pub use journal::{JOURNAL_MAGIC, Journal, JournalOutline, JournalRecord, JournalState};
pub use log::{Correction, FRAME_HEADER_LEN, FailedFrame, Frame, Integrity, Realignment, Salts, WAL_HEADER_LEN, Wal};

use crate::format::{ByteSource, PageSize};

/// Page numbers up to this need no evidence to be believed; text and noise nearly always lie above it.
const ORDINARY_PAGES: u32 = 1 << 24;

/// Whether the page at `offset` of any file lies among the frames of a WAL or the records of a journal.
pub fn is_logged_page(file: &dyn ByteSource, offset: u64, page_size: PageSize) -> bool {
    log::is_in_frame(file, offset, page_size) || journal::is_in_record(file, offset, page_size)
}

/// Every page size once, the likely ones first.
fn sizes_to_try(likely: [Option<PageSize>; 2]) -> Vec<PageSize> {
    let mut sizes: Vec<_> = PageSize::all().collect();
    sizes.sort_by_key(|&size| (likely[0] != Some(size), likely[1] != Some(size)));
    sizes
}

#[cfg(test)]
mod tests {
    use super::fixtures::{Store, scramble};
    use super::*;

    /// Calls `check` with copies of `log` that are overwritten, cut or shifted at many places.
    fn mutations(log: &[u8], check: impl Fn(&Vec<u8>)) {
        for (round, at) in (0..64).chain((64..log.len()).step_by(173)).enumerate() {
            let mut bytes = log.to_vec();
            let end = log.len().min(at + [1, 4, 30, 700, 3000][round % 5]);
            match round % 7 {
                0 | 1 => bytes[at..end].fill(0),
                2 => bytes[at..end].fill(0xff),
                3 => bytes.truncate(at),
                4 => drop(bytes.drain(at..end)),
                _ => scramble(&mut bytes[at..end]),
            }
            check(&bytes);
        }
    }

    #[test]
    fn a_verified_frame_is_always_one_that_was_written() {
        let log =
            Store::new(512, "wal").run("UPDATE t SET body = upper(body); DELETE FROM t WHERE id < 50").file("-wal");
        let sound = Wal::parse(&log, None).unwrap();
        mutations(&log, |bytes| {
            let frames = Wal::parse(bytes, None).map(|wal| wal.frames).unwrap_or_default();
            for frame in frames.iter().filter(|frame| frame.integrity == Integrity::Verified) {
                let (written, at) = (sound.frames[frame.number as usize - 1], frame.data_offset as usize);
                assert_eq!((frame.page, frame.commit_size, frame.generation), (written.page, written.commit_size, 0));
                assert!(bytes[at..at + 512] == log[at..at + 512]);
            }
        });
    }

    #[test]
    fn journal_records_are_whole_and_in_order() {
        let store = Store::new(512, "delete");
        let journal = store.run("PRAGMA cache_size = 8; BEGIN; UPDATE t SET body = upper(body)").file("-journal");
        mutations(&journal, |bytes| {
            let Some(Journal { page_size, records, .. }) = Journal::parse(bytes, None) else { return };
            let end = |record: &JournalRecord| record.data_offset + u64::from(page_size.get()) + 4;
            assert!(records.is_sorted_by(|a, b| end(a) < b.data_offset));
            assert!(records.iter().all(|record| end(record) <= bytes.len() as u64));
        });
    }
}
