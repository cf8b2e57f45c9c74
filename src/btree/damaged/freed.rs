//! Finding the freeblocks of a damaged page, in which deleted cells lie.

use std::ops::Range;

use super::{Candidate, covers};
use crate::btree::{Cell, Freeblock};
use crate::format::FRAGMENT;

/// Rows that were deleted long ago leave jumps in the rowids. A jump of up to this many usual steps counts as one.
const UNEVEN_ROWIDS: u64 = 4;

/// Finds freeblocks by their own headers, and drops the deleted cells inside them.
///
/// The gap holds headers of freeblocks that have since been filled, so one that follows no run of cells only casts
/// doubt on what it encloses.
pub fn drop_freed(usable: &[u8], chosen: &mut Vec<Candidate>, free: &mut Vec<Range<usize>>) {
    let starts_cell = |at: usize| at == usable.len() || chosen.binary_search_by_key(&at, |it| it.cell.start).is_ok();
    let listed: Vec<_> = chosen.iter().filter(|it| it.listed).map(|it| it.cell.start).collect();
    let has_no_live_cell = |block: &Freeblock| {
        listed.get(listed.partition_point(|&start| start < block.start)).is_none_or(|&start| start >= block.end)
    };
    let (mut found, mut doubted) = (Vec::new(), Vec::new());
    let (mut from, mut cells_before) = (0, 0);
    let spans = chosen.iter().map(|it| (it.cell.start, it.cell.end)).chain([(usable.len(), usable.len())]);
    for (at, (start, end)) in spans.enumerate() {
        // A zeroed fragment and the start of the next cell would read as a header too.
        let block = (from..start.saturating_sub(FRAGMENT))
            .filter_map(|at| Freeblock::parse(usable, at))
            .find(|block| starts_cell(block.end) && has_no_live_cell(block));
        let follows_a_run =
            |block: &Freeblock| block.start <= from + FRAGMENT && cells_before >= 2 && goes_on(chosen, at);
        match block.filter(|block| !covers(free, block.start)) {
            Some(block) if block.end <= start || follows_a_run(&block) => {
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
