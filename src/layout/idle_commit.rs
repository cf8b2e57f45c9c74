//! A last commit in a WAL that has no checksums and changes nothing.
//!
//! Before version 3.50.2, a transaction that ends soon after ROLLBACK TO can leave its frames without sums. SQLite drops
//! such a commit when it recovers the log. That is a loss only if the frames differ from the pages that they replace.

use std::ops::Range;

use crate::format::{ByteSource, PageNo};
use crate::wal::{Frame, Wal};

/// The change counter and its copy, which every write of page 1 moves.
const COUNTERS: [Range<usize>; 2] = [24..28, 92..96];
/// Each frame costs a search for its page's earlier image. A commit that changes nothing has only a few.
const MOST_FRAMES: usize = 256;

/// Ends `wal` before such a commit.
pub fn leave_out(wal: &mut Wal, file: &dyn ByteSource, main: &dyn ByteSource) {
    let start = wal.frames.iter().position(|frame| frame.is_current() && !frame.committed);
    let end = wal.frames.iter().rposition(|frame| frame.is_current() && frame.commit_size.is_some());
    let Some((start, end)) = start.zip(end).filter(|&(start, end)| start <= end && end - start < MOST_FRAMES) else {
        return;
    };
    let size = wal.page_size.bytes();
    let repeats_its_page = |frame: &Frame| {
        let Some(page) = frame.page.filter(|_| frame.salts == Default::default()) else { return false };
        let old = match wal.frames[..start].iter().rfind(|earlier| earlier.page == Some(page)) {
            Some(earlier) => file.read(earlier.data_offset, size),
            None => main.read(page.index() as u64 * size as u64, size),
        };
        let new = file.read(frame.data_offset, size);
        let is_counter = |at: usize| page == PageNo::FIRST && COUNTERS.iter().any(|counter| counter.contains(&at));
        old.len() == new.len() && (0..new.len()).all(|at| old[at] == new[at] || is_counter(at))
    };
    if wal.frames[start..=end].iter().all(repeats_its_page) {
        wal.abandon_from(start);
    }
}
