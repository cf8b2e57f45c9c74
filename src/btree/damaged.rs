//! Finding the cells of a damaged page.
//!
//! Every offset is tried. Of the candidates, those are kept that overlap nothing and abut each other best,
//! since live cells fill the end of a page without a hole.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{BtreePage, Cell, Field, Freeblock, PageKind, parse_fields};
use crate::format::{FRAGMENT, Geometry, Image, SECTOR, u16_at, varint_len};

/// Header fields that may be read for each byte of the page, which bounds the cost of a hostile one.
const FIELDS_PER_BYTE: usize = 64;
/// Candidates inside another that are looked at, for the same reason.
const CELLS_INSIDE: usize = 16;
/// Rows that were deleted long ago leave jumps in the rowids. A jump of up to this many usual steps counts as one.
const UNEVEN_ROWIDS: u64 = 4;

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
    let mut candidates = Vec::<Candidate>::new();
    let (mut fields, mut budget) = (Vec::new(), FIELDS_PER_BYTE * usable.len());
    for at in (header_at + kind.header_len()..usable.len().min(image.present)).rev() {
        let cell = probe_cell(usable, at, kind, geometry, &mut fields);
        if let Some(cell) = cell.filter(|cell| accept(cell, &fields)) {
            let distinctive = fields.len() >= 3 && cell.local_len >= 16;
            // Had this cell been written over a like one that starts inside it, that one's header would be gone.
            let mut inside = candidates.iter().rev().take(CELLS_INSIDE).take_while(|it| it.cell.start < cell.end);
            let is_overwritten = inside.any(|it| it.distinctive && it.width == fields.len() && it.cell.end >= cell.end);
            let width = fields.len();
            candidates.push(Candidate { cell, width, listed: false, distinctive, is_overwritten, maybe_freed: false });
        }
        let Some(left) = budget.checked_sub(fields.len()) else { break };
        budget = left;
    }
    candidates.reverse();

    // A cell just before the others may be one that a low count leaves out.
    let has_cell_before =
        |start: usize| candidates.iter().any(|it| (it.cell.end..=it.cell.end + FRAGMENT).contains(&start));
    let page = BtreePage::with_content_found(kind, &image.bytes, header_at, geometry);
    let page = page.filter(|page| !has_cell_before(page.header.content_start));
    let page = page.or_else(|| BtreePage::parse_as(kind, &image.bytes, header_at, geometry)).filter(|page| {
        let mut any = false;
        for offset in page.pointers().filter(|&offset| offset >= page.header.content_start) {
            if let Ok(found) = candidates.binary_search_by_key(&offset, |it| it.cell.start) {
                candidates[found].listed = true;
                any = true;
            }
        }
        // A header that lists nothing we can find is believed only if its type byte is right too.
        any || (page.header.cell_count > 0 && PageKind::from_byte(usable[header_at]) == Some(kind))
    });
    let mut free: Vec<_> = page.iter().flat_map(BtreePage::freeblocks).map(|it| it.start..it.end).collect();
    candidates.retain(|it| it.listed || !(it.is_overwritten || covers(&free, it.cell.start)));
    let mut chosen = best_tiling(&candidates, usable.len());
    let last_start = chosen.last().map(|it| it.cell.start);
    drop_freed(usable, &mut chosen, &mut free);
    let has_its_last = chosen.last().map(|it| it.cell.start) == last_start;
    let first_live = if page.is_none() { start_of_last_run(image, kind, &chosen, has_its_last) } else { 0 };
    judge(image, usable, kind, page.as_ref(), &chosen, &free, first_live)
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

/// Finds freeblocks by their own headers, and drops the deleted cells inside them.
///
/// The gap holds headers of freeblocks that have since been filled, so one that follows no run of cells only casts
/// doubt on what it encloses.
fn drop_freed(usable: &[u8], chosen: &mut Vec<Candidate>, free: &mut Vec<Range<usize>>) {
    let starts_cell = |at: usize| at == usable.len() || chosen.binary_search_by_key(&at, |it| it.cell.start).is_ok();
    let listed: Vec<_> = chosen.iter().filter(|it| it.listed).map(|it| it.cell.start).collect();
    let has_no_live_cell = |block: &Freeblock| {
        listed.get(listed.partition_point(|&start| start < block.start)).is_none_or(|&start| start >= block.end)
    };
    let (mut found, mut doubted) = (Vec::new(), Vec::new());
    let (mut from, mut cells_before) = (0, 0);
    let spans = chosen.iter().map(|it| (it.cell.start, it.cell.end)).chain([(usable.len(), usable.len())]);
    for (at, (start, end)) in spans.enumerate() {
        let block = (from..start)
            .filter_map(|at| Freeblock::parse(usable, at))
            .find(|block| starts_cell(block.end) && has_no_live_cell(block));
        match block.filter(|block| !covers(free, block.start)) {
            Some(block)
                if block.end <= start
                    || (block.start <= from + FRAGMENT && cells_before >= 2 && goes_on(chosen, at)) =>
            {
                found.push(block.start..block.end);
                from = block.end;
            }
            Some(block)
                if (block.end < usable.len() || (block.start == from && cells_before > 0))
                    && doubted.last().is_none_or(|last: &Range<usize>| last.end <= block.start) =>
            {
                doubted.push(block.start..block.end);
            }
            _ => {}
        }
        cells_before = if start <= from + FRAGMENT { cells_before + 1 } else { 1 };
        from = from.max(end);
    }
    // A freeblock's header takes exactly the place of a child's number, and leaves the rest of an interior cell whole.
    let starts_as_freeblock = |cell: &Cell| {
        let block = Freeblock::parse(usable, cell.start).filter(|_| cell.left_child.is_some());
        block.is_some_and(|block| block.end >= cell.end && starts_cell(block.end) && has_no_live_cell(&block))
    };
    let freed: Vec<_> =
        chosen.iter().map(|it| covers(&doubted, it.cell.start) || starts_as_freeblock(&it.cell)).collect();
    chosen.iter_mut().zip(freed).for_each(|(it, freed)| it.maybe_freed = freed);
    chosen.retain(|it| it.listed || !covers(&found, it.cell.start));
    free.append(&mut found);
    free.sort_by_key(|range| range.start);
}

/// Whether the rowids go on from the cell before a freeblock to the first whole one inside it, at position `at`, by
/// about as many steps as spoilt cells lie between. If not, the block's header is an old one, and live cells fill it.
fn goes_on(chosen: &[Candidate], at: usize) -> bool {
    let step_to = |at: usize| Some(chosen.get(at.checked_sub(1)?)?.cell.rowid?.abs_diff(chosen.get(at)?.cell.rowid?));
    let Some(jump) = step_to(at) else { return true };
    let usual_step = step_to(at - 1).max(step_to(at + 1)).unwrap_or(1);
    let (before, first) = (chosen[at - 1].cell, chosen[at].cell);
    let spoilt_cells = (first.start - before.end) / before.span().len().min(first.span().len()).max(1) + 1;
    jump <= usual_step.saturating_mul(UNEVEN_ROWIDS * spoilt_cells as u64)
}

/// Whether a page without a header has had cells deleted from the low end, where they stay whole and in line.
fn shows_deletions(usable: &[u8], kind: PageKind, chosen: &[Candidate]) -> bool {
    let points_to_cell = |slot: usize| {
        let pointer = u16_at(usable, kind.header_len() + 2 * slot).map_or(0, usize::from);
        chosen.binary_search_by_key(&pointer, |it| it.cell.start).is_ok()
    };
    // Deleting a cell leaves a pointer behind the array, which damage to the array's own slots spares.
    let has_stale_pointer = !points_to_cell(0) && (chosen.len() / 2..chosen.len()).any(points_to_cell);
    has_stale_pointer || chosen.iter().any(|it| it.maybe_freed)
}

/// On a page without a header, the position of the first cell from which the cells surely go on to the page's end.
///
/// Unused space keeps old cells, and the headers of freeblocks that once joined them to the live ones. So a freeblock
/// with room for a cell ends the run, unless a surviving pointer leads to the cell before it. Old or shifted cells can
/// also meet live ones by chance, and then their rowids do not follow on.
///
/// `has_its_last` is false if the cells at the page's end were dropped as deleted. They may have been the live ones.
fn start_of_last_run(image: &Image<'_>, kind: PageKind, chosen: &[Candidate], has_its_last: bool) -> usize {
    // A deletion leaves a repeated pointer behind the array, so those before the first repeat lead to no deleted cell.
    let mut is_listed = vec![false; chosen.len()];
    for pointer in (0..).map_while(|slot| u16_at(&image.bytes, kind.header_len() + 2 * slot)) {
        let found = chosen.binary_search_by_key(&usize::from(pointer), |it| it.cell.start);
        let Some(at) = found.ok().filter(|&at| !is_listed[at]) else { break };
        is_listed[at] = true;
    }
    if !has_its_last && is_listed.last() == Some(&false) {
        return chosen.len();
    }
    // Less room than any cell takes is what was left when a live freeblock was filled again.
    let smallest_cell = chosen.iter().map(|it| it.cell.span().len()).min().unwrap_or(0).max(FRAGMENT + 1);
    let is_apart = |pair: &[Candidate]| {
        let (cell, next) = (pair[0].cell, pair[1].cell);
        let skips_rowids = cell.rowid.zip(next.rowid).is_some_and(|(a, b)| a.abs_diff(b) != 1);
        let loose_bytes = next.start - cell.end;
        let may_meet_by_chance = (1..=FRAGMENT).contains(&loose_bytes) || !image.doubt.is_empty();
        loose_bytes >= smallest_cell || (skips_rowids && may_meet_by_chance)
    };
    let mut pairs = chosen.windows(2).zip(is_listed);
    pairs.rposition(|(pair, is_listed)| !is_listed && is_apart(pair)).map_or(0, |at| at + 1)
}

/// For each cell, whether pointers lead into the middle of the cells in its unbroken run. Then the run is another page's,
/// and a pointer that does fit is no proof. One such pointer can be a changed byte.
fn in_foreign_run(page: &BtreePage<'_>, chosen: &[Candidate], seams: &[bool]) -> Vec<bool> {
    let runs: Vec<_> =
        seams.iter().scan(0, |run, &seam| Some(std::mem::replace(run, *run + usize::from(!seam)))).collect();
    let mut misses = vec![0usize; runs.len()];
    for pointer in page.pointers() {
        let at = chosen.partition_point(|it| it.cell.end <= pointer);
        if chosen.get(at).is_some_and(|it| it.cell.start < pointer) {
            misses[runs[at]] += 1;
        }
    }
    runs.iter().map(|&run| misses[run] > 1).collect()
}

/// Whether each pointer leads to a cell, or to where cells are destroyed. A cell without a pointer was then deleted.
fn has_its_pointers(page: &BtreePage<'_>, chosen: &[Candidate], free: &[Range<usize>]) -> bool {
    let is_sound = |pointer: usize| {
        let next = chosen.get(chosen.partition_point(|it| it.cell.end <= pointer));
        (page.header.content_start..page.bytes.len()).contains(&pointer)
            && !covers(free, pointer)
            && next.is_none_or(|it| pointer <= it.cell.start)
    };
    let mut pointers: Vec<_> = page.pointers().collect();
    pointers.sort_unstable();
    // Where no cell is destroyed, it may be their count that is too low.
    let lacks_cells = chosen.iter().filter(|it| it.listed).count() < pointers.len();
    lacks_cells && pointers.is_sorted_by(|a, b| a < b) && pointers.into_iter().all(is_sound)
}

/// The starts of the listed cells whose rowids are not in the order of their pointers, each with whether the others are
/// in order without it.
fn out_of_order(page: &BtreePage<'_>, chosen: &[Candidate]) -> HashMap<usize, bool> {
    let cell_at = |pointer| Some(chosen[chosen.binary_search_by_key(&pointer, |it| it.cell.start).ok()?].cell);
    let listed: Vec<_> = page.pointers().filter_map(cell_at).collect();
    let is_break = |a: &Cell, b: &Cell| a.rowid.is_some() && a.rowid >= b.rowid && a.start != b.start;
    let breaks: Vec<_> = (1..listed.len()).filter(|&at| is_break(&listed[at - 1], &listed[at])).collect();
    let has_every_cell = listed.iter().map(|cell| cell.start).collect::<HashSet<_>>().len() == page.header.cell_count;
    let is_alone = |at: usize| {
        let neighbours = at.checked_sub(1).map(|before| &listed[before]).zip(listed.get(at + 1));
        has_every_cell && breaks.len() == 1 && neighbours.is_none_or(|(before, after)| !is_break(before, after))
    };
    breaks.iter().flat_map(|&at| [at - 1, at]).map(|at| (listed[at].start, is_alone(at))).collect()
}

fn judge(
    image: &Image<'_>,
    usable: &[u8],
    kind: PageKind,
    page: Option<&BtreePage<'_>>,
    chosen: &[Candidate],
    free: &[Range<usize>],
    first_live: usize,
) -> FoundCells {
    // Whether only free space lies between two offsets.
    let abuts = |mut from: usize, to: usize| {
        for block in &free[free.partition_point(|block| block.end <= from)..] {
            if block.start > from + FRAGMENT || block.start >= to {
                break;
            }
            from = from.max(block.end);
        }
        to <= from + FRAGMENT
    };
    let start_after = |at: usize| chosen.get(at + 1).map_or(usable.len(), |next| next.cell.start);
    let seams: Vec<_> = chosen.iter().enumerate().map(|(at, it)| abuts(it.cell.end, start_after(at))).collect();
    let run_start = seams.iter().rposition(|seam| !seam).map_or(0, |at| at + 1).max(first_live);

    let shows_deletions =
        page.map_or_else(|| shows_deletions(usable, kind, chosen), |it| has_its_pointers(it, chosen, free));
    let is_foreign = page.map(|page| in_foreign_run(page, chosen, &seams)).unwrap_or_default();

    let out_of_order = page.map(|page| out_of_order(page, chosen)).unwrap_or_default();
    // A header that gives part of a cell as the only free space is of another moment than that cell's sector. One
    // changed byte cannot make such an offset out of none.
    let first_freeblock = page.map(|page| page.header.first_freeblock);
    let lost_freeblock = first_freeblock.filter(|&start| free.is_empty() && start > SECTOR && start % 256 != 0);

    let mut cells = Vec::new();
    for (at, candidate) in chosen.iter().enumerate() {
        let seam_before = at > 0 && seams[at - 1];
        let certainty = match page {
            _ if candidate.listed && at < run_start && is_foreign.get(at) == Some(&true) => Certainty::Loose,
            _ if candidate.listed => Certainty::Listed,
            Some(page) if candidate.cell.start < page.header.content_start => continue,
            _ if !seam_before && !seams[at] && !candidate.distinctive => continue,
            Some(page) if at >= run_start && candidate.cell.start == page.header.content_start => Certainty::Tiled,
            _ if at > run_start && !shows_deletions && !candidate.maybe_freed => Certainty::Tiled,
            _ => Certainty::Loose,
        };
        // Damage that ends in a cell's rowid can leave its size right by chance.
        let has_changed_rowid = match out_of_order.get(&candidate.cell.start) {
            Some(&is_alone) if out_of_order.values().take(2).any(|&it| it) => is_alone,
            Some(_) => !seam_before,
            None => false,
        };
        let is_cut = candidate.cell.end > image.present;
        let is_older = lost_freeblock.is_some_and(|start| candidate.cell.span().contains(&start));
        let near_damage = !seams[at] || is_cut || has_changed_rowid || is_older || image.doubts(&candidate.cell.span());
        cells.push(FoundCell { cell: candidate.cell, certainty, near_damage });
    }
    let whole = page.is_some_and(|page| {
        let first = cells.first().map_or(usable.len(), |it| it.cell.start);
        let sure = cells.iter().all(|it| it.certainty != Certainty::Loose && !it.near_damage);
        // Pointers that list a cell which has been freed are older than the page's cells, and so is their count.
        let is_outdated = page.pointers().any(|pointer| free.binary_search_by_key(&pointer, |it| it.start).is_ok());
        sure && !is_outdated && cells.len() == page.header.cell_count && abuts(page.header.content_start, first)
    });
    FoundCells { kind, cells, whole: whole && image.is_certain() }
}
