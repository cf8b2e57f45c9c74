//! Whether a lossy conversion explains a file better than the reversible ones alone.

use memchr::memmem;

use super::SAMPLE_BYTES;
use super::lossy::{Mark, Puzzle};
use super::stack::Stack;
use super::step::starts_as_database;
use crate::btree::BtreePage;
use crate::format::{ByteSource, Geometry, Header, MAGIC, SECTOR};

/// The first pages on which conversions are compared.
const PAGES_TRIED: usize = 48;
/// One page of the wrong length cannot be told from one that lost or gained bytes in another way.
const FEWEST_CHANGED_PAGES: usize = 2;
/// A conversion that took each CRLF apart leaves one only where two CRs stood before an LF.
const CRLF_LEFT: usize = 4;
/// Bytes in which a header is sought behind other text, such as the head of a mail or of an HTTP response.
const LONGEST_PREFIX: usize = 1 << 16;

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

/// A file whose length and last page suggest that pages before have changed their lengths.
pub struct Drifted {
    /// Where page 1 starts, behind whatever was put in front of it.
    pub origin: usize,
    geometry: Geometry,
    pub has_header: bool,
}

impl Drifted {
    /// `shown` gives the geometry that the pages show, for when the header is lost.
    pub fn find(file: &dyn ByteSource, shown: impl FnOnce() -> Option<Geometry>) -> Option<Self> {
        let start = file.read(0, LONGEST_PREFIX);
        let stated = |at: usize| {
            let header = Header::new(&start[at..]);
            let size = header.page_size().filter(|_| header.has_magic() || header.has_sound_layout())?;
            Some(Self { origin: at, geometry: Geometry::new(size, header.reserved())?, has_header: true })
        };
        let is_ragged = !file.size().is_multiple_of(SECTOR as u64);
        let found = stated(0).or_else(|| stated(memmem::find(&start, MAGIC).filter(|_| is_ragged)?));
        let found = found.or_else(|| Some(Self { origin: 0, geometry: is_ragged.then(shown)??, has_header: false }))?;
        let (size, len) = (found.geometry.page_size, file.size() - found.origin as u64);
        let last = (len / u64::from(size.get())).saturating_sub(1) * u64::from(size.get());
        let last = file.read(found.origin as u64 + last, size.bytes());
        let tiles = BtreePage::parse(&last, 0, &found.geometry).is_some_and(|page| page.tiles(|_| ()));
        (!len.is_multiple_of(size.get().into()) && !tiles).then_some(found)
    }
}

/// The conversion that only changed lengths, if one solves every page whose length it has changed.
pub fn of_lengths(bytes: &[u8], drifted: &Drifted) -> Option<(Puzzle, Vec<Mark>)> {
    let (bytes, geometry) = (bytes.get(drifted.origin..)?, drifted.geometry);
    let explains = |mark: Mark| {
        let marks = vec![mark];
        let puzzle = if drifted.has_header {
            Puzzle::all(bytes, &marks).next()?
        } else {
            // Any headerless file that ends inside a page gets here, so its start is tried before all of it.
            let start = Puzzle::without_header(&bytes[..bytes.len().min(SAMPLE_BYTES)], &marks, geometry);
            solves_changed_pages(&start).then(|| Puzzle::without_header(bytes, &marks, geometry))?
        };
        solves_changed_pages(&puzzle).then_some((puzzle, marks))
    };
    let stated = Puzzle::all(&bytes[..bytes.len().min(SECTOR)], &[]).next().filter(|_| drifted.has_header);
    let geometry = stated.map_or(geometry, |it| it.geometry());
    let lacks_crlf = memmem::find_iter(bytes, b"\r\n").nth(CRLF_LEFT + (bytes.len() >> 22)).is_none();
    let marks = Mark::replaced_text(bytes, &geometry).into_iter().chain(lacks_crlf.then(Mark::lost_carriage_return));
    // Of equals the last wins, and line ends are the commoner cause.
    marks.filter_map(explains).max_by_key(|(puzzle, _)| puzzle.solved_among(0..PAGES_TRIED))
}

fn solves_changed_pages(puzzle: &Puzzle) -> bool {
    let pages = puzzle.pages_of_other_length();
    let tried = &pages[..pages.len().min(PAGES_TRIED)];
    // A free page need not tile.
    pages.len() >= FEWEST_CHANGED_PAGES && puzzle.solved_among(tried.to_vec()) >= tried.len() - tried.len() / 8
}
