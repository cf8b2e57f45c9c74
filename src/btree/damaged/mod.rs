//! Finding the cells of a damaged page.
//!
//! Every offset is tried. Of the candidates, those are kept that overlap nothing and abut each other best,
//! since live cells fill the end of a page without a hole.

mod certainty;
mod freed;
mod header;
mod unused;

use std::ops::Range;

pub use self::unused::find_old_cells;

use self::certainty::{judge, start_of_last_run};
use self::freed::drop_freed;
use self::header::{believable_header, listed_candidates};
use super::{BtreePage, Cell, Field, PageKind, parse_fields};
use crate::format::{FRAGMENT, Geometry, Image, varint_len};

/// Header fields that may be read for each byte of the page, which bounds the cost of a hostile one.
const FIELDS_PER_BYTE: usize = 64;
/// Candidates inside another that are looked at, for the same reason.
const CELLS_INSIDE: usize = 16;

/// How sure it is that a cell was live, the surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// A cell pointer leads to it.
    Listed,
    /// It lies amid the unbroken run of cells at the end of the page.
    Tiled,
    /// It could be a deleted cell that was left behind.
    Loose,
}

#[derive(Clone, Copy, Debug)]
pub struct FoundCell {
    pub cell: Cell,
    pub certainty: Certainty,
    /// Damage lies beside it, and may reach into it.
    pub near_damage: bool,
}

/// What a damaged page still holds.
#[derive(Clone, Debug)]
pub struct FoundCells {
    pub kind: PageKind,
    /// In the order of their offsets.
    pub cells: Vec<FoundCell>,
    /// The header's cells were all found, and no room is left for another.
    pub whole: bool,
}

/// The cell at `at`, if it is laid out as SQLite would and its record's sizes add up. Fills `fields`.
#[inline]
pub fn probe_cell(
    usable: &[u8],
    at: usize,
    kind: PageKind,
    geometry: &Geometry,
    fields: &mut Vec<Field>,
) -> Option<Cell> {
    fields.clear();
    let cell = Cell::parse(usable, at, kind, geometry)?;
    let prefix = varint_len(cell.payload_len as u64) + cell.rowid.map_or(0, |rowid| varint_len(rowid as u64));
    let shortest = cell.local_start - at == prefix + cell.left_child.map_or(0, |_| 4);
    (shortest && parse_fields(cell.local(usable), cell.payload_len, fields)).then_some(cell)
}

/// Finds the cells of a page of `kind` that `accept` likes.
pub fn find_cells(
    image: &Image<'_>,
    header_at: usize,
    kind: PageKind,
    geometry: &Geometry,
    accept: impl Fn(&Cell, &[Field]) -> bool,
) -> FoundCells {
    let usable = &image.bytes[..geometry.usable()];
    let starts = header_at + kind.header_len()..usable.len().min(image.present);
    let mut candidates = candidates(usable, starts, kind, geometry, accept);
    let page = believable_header(image, header_at, kind, geometry, &candidates);
    let mut free: Vec<_> = page.iter().flat_map(BtreePage::freeblocks).map(|it| it.start..it.end).collect();
    for at in page.iter().flat_map(|page| listed_candidates(page, &candidates, &free)).collect::<Vec<_>>() {
        candidates[at].listed = true;
    }
    candidates.retain(|it| it.listed || !(it.is_overwritten || covers(&free, it.cell.start)));
    let mut chosen = best_tiling(&candidates, usable.len());
    let last_start = chosen.last().map(|it| it.cell.start);
    drop_freed(usable, &mut chosen, &mut free);
    let has_its_last = chosen.last().map(|it| it.cell.start) == last_start;
    let first_live = if page.is_none() { start_of_last_run(image, kind, &chosen, has_its_last) } else { 0 };
    judge(image, usable, kind, page.as_ref(), &chosen, &free, first_live)
}

/// Every cell that `accept` likes and that starts at one of these offsets, in their order.
fn candidates(
    usable: &[u8],
    starts: Range<usize>,
    kind: PageKind,
    geometry: &Geometry,
    accept: impl Fn(&Cell, &[Field]) -> bool,
) -> Vec<Candidate> {
    let mut candidates = Vec::<Candidate>::new();
    let (mut fields, mut budget) = (Vec::new(), FIELDS_PER_BYTE * starts.len());
    for at in starts.rev() {
        let cell = probe_cell(usable, at, kind, geometry, &mut fields);
        if let Some(cell) = cell.filter(|cell| accept(cell, &fields)) {
            let distinctive = fields.len() >= 3 && cell.local_len >= 16;
            // Had this cell been written over a like one that starts inside it, that one's header would be gone.
            let mut inside = candidates.iter().rev().take(CELLS_INSIDE).take_while(|it| it.cell.start < cell.end);
            let values_start = cell.local_start + fields.first().map_or(0, |field| field.start);
            let is_overwritten = inside.any(|it| {
                it.distinctive && it.width == fields.len() && it.cell.start >= values_start && it.cell.end >= cell.end
            });
            let width = fields.len();
            candidates.push(Candidate { cell, width, listed: false, distinctive, is_overwritten, maybe_freed: false });
        }
        let Some(left) = budget.checked_sub(fields.len()) else { break };
        budget = left;
    }
    candidates.reverse();
    candidates
}

#[derive(Clone, Copy)]
struct Candidate {
    cell: Cell,
    /// Its number of fields.
    width: usize,
    listed: bool,
    /// Too intricate to be an accident of noise.
    distinctive: bool,
    is_overwritten: bool,
    maybe_freed: bool,
}

fn covers(sorted: &[Range<usize>], offset: usize) -> bool {
    sorted.get(sorted.partition_point(|range| range.end <= offset)).is_some_and(|range| range.start <= offset)
}

/// The candidates that do not overlap and have the most pointers and seams. A tie goes to the later start,
/// because a cell that begins inside another one was written over it.
fn best_tiling(candidates: &[Candidate], end: usize) -> Vec<Candidate> {
    let count = candidates.len();
    // For each candidate: the score of the best tiling that starts with it, and the next candidate in that tiling.
    let mut best = vec![(0u64, count); count];
    // For each position: the candidate there or later that starts the best tiling.
    let mut leader = vec![count; count + 1];
    for (at, candidate) in candidates.iter().enumerate().rev() {
        let score = |next: usize| best.get(next).map_or(0, |&(score, _)| score);
        let after = candidates.partition_point(|it| it.cell.start < candidate.cell.end);
        let seam = |next: usize| match candidates.get(next).map_or(end, |it| it.cell.start) - candidate.cell.end {
            0 => 3,
            1..=FRAGMENT => 1,
            _ => 0,
        };
        let options = (after..=count).take(FRAGMENT + 1).chain([leader[after]]);
        let (tail, next) = options.map(|next| (score(next) + seam(next), next)).max().unwrap_or((0, count));
        let own = tail + if candidate.listed { 16 } else { 1 };
        leader[at] = if own > score(leader[at + 1]) { at } else { leader[at + 1] };
        best[at] = (own, next);
    }
    std::iter::successors(Some(leader[0]), |&at| Some(best.get(at)?.1))
        .map_while(|at| candidates.get(at).copied())
        .collect()
}
