//! Whether a lossy conversion explains a file better than the reversible ones alone.

use memchr::memmem;

use super::lossy::{Mark, Puzzle};
use super::stack::Stack;
use super::step::starts_as_database;
use crate::btree::BtreePage;
use crate::format::{ByteSource, HEADER_LEN, Header, SECTOR};

/// The first pages on which conversions are compared.
const PAGES_TRIED: usize = 48;
/// One page of the wrong length cannot be told from one that lost or gained bytes in another way.
const FEWEST_CHANGED_PAGES: usize = 2;
/// A conversion that took each CRLF apart leaves one only where two CRs stood before an LF.
const CRLF_LEFT: usize = 4;

/// The stack, and the marks that it leaves, with which more of the first pages are solved than with `plain` alone.
pub fn with_marks<'a>(stacks: &'a [Stack], plain: Option<&Stack>, len: u64) -> Option<(&'a Stack, Vec<Mark>)> {
    let solved = |sample: &[u8], marks: &[Mark]| {
        Puzzle::all(sample, marks).map(|puzzle| puzzle.solved_among(0..PAGES_TRIED)).max().unwrap_or(0)
    };
    let mut options = Vec::new();
    for stack in stacks.iter().filter(|stack| starts_as_database(&stack.sample)) {
        let has_whole_pages = stack.steps.is_empty() && len.is_multiple_of(SECTOR as u64);
        let marks = Mark::shown_by(&stack.steps, &stack.sample, has_whole_pages);
        // A small file may lack a byte by chance, so each mark must be needed, but those that a step has left.
        let optional = (0..marks.len()).filter(|&at| marks[at].conversion.is_some());
        let mut best = (if marks.is_empty() { 0 } else { solved(&stack.sample, &marks) }, marks.clone());
        for at in optional.rev().filter(|_| best.0 > 0).collect::<Vec<_>>() {
            let fewer = [&best.1[..at], &best.1[at + 1..]].concat();
            let count = solved(&stack.sample, &fewer);
            if count >= best.0 {
                best = (count, fewer);
            }
        }
        options.extend((!best.1.is_empty()).then_some((best.0, stack, best.1)));
    }
    let (count, stack, marks) = options.into_iter().rev().max_by_key(|(count, ..)| *count)?;
    (count > plain.map_or(0, |plain| solved(&plain.sample, &[]))).then_some((stack, marks))
}

/// Whether a file's length and its last page suggest that pages before have changed their lengths.
pub fn has_drifted(file: &dyn ByteSource) -> bool {
    let header = Header::new(&file.read(0, HEADER_LEN));
    let Some(size) = header.page_size().filter(|_| header.has_magic() || header.has_sound_layout()) else {
        return false;
    };
    let (geometry, len) = (crate::format::Geometry::new(size, header.reserved()), u64::from(size.get()));
    let last = file.read((file.size() / len).saturating_sub(1) * len, size.bytes());
    let tiles = geometry.is_some_and(|it| BtreePage::parse(&last, 0, &it).is_some_and(|page| page.tiles(|_| ())));
    !file.size().is_multiple_of(len) && !tiles
}

/// The conversion that only changed lengths, if one solves every page whose length it has changed.
pub fn of_lengths(bytes: &[u8]) -> Option<(Puzzle, Vec<Mark>)> {
    let explains = |mark: Mark| {
        let marks = vec![mark];
        let puzzle = Puzzle::all(bytes, &marks).next()?;
        let pages = puzzle.pages_of_other_length();
        let tried = &pages[..pages.len().min(PAGES_TRIED)];
        // A free page need not tile.
        (pages.len() >= FEWEST_CHANGED_PAGES && puzzle.solved_among(tried.to_vec()) >= tried.len() - tried.len() / 8)
            .then_some((puzzle, marks))
    };
    let geometry = Puzzle::all(&bytes[..bytes.len().min(SECTOR)], &[]).next()?.geometry();
    let lacks_crlf = memmem::find_iter(bytes, b"\r\n").nth(CRLF_LEFT + (bytes.len() >> 22)).is_none();
    let marks = Mark::replaced_text(bytes, &geometry).into_iter().chain(lacks_crlf.then(Mark::lost_carriage_return));
    // Of equals the last wins, and line ends are the commoner cause.
    marks.filter_map(explains).max_by_key(|(puzzle, _)| puzzle.solved_among(0..PAGES_TRIED))
}
