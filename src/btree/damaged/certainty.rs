//! How sure it is that each cell found on a damaged page was live, and whether damage reaches into it.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{Candidate, Certainty, FoundCell, FoundCells, covers};
use crate::btree::{BtreePage, Cell, PageKind};
use crate::format::{FRAGMENT, Image, SECTOR, u16_at};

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
pub fn start_of_last_run(image: &Image<'_>, kind: PageKind, chosen: &[Candidate], has_its_last: bool) -> usize {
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

pub fn judge(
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
