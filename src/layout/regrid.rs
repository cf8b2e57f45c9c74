//! Finding the page grid again after bytes were inserted or removed.

use rayon::prelude::*;

use super::anchors::{Anchor, anchors_in, starts_with_later_page};
use super::grid_fit::{PointerFit, coherence, next_links, pointer_fit, pointers_to_damaged};
use super::pointers::Pointers;
use super::runs::{Run, find_runs};
use super::whole_pages::{FEW_PAGES, Numbering, Placer};
use super::{Look, Summary, placement, scan};
use crate::btree::BtreePage;
use crate::finding::Findings;
use crate::format::{ByteSource, HEADER_LEN, Header, limits};
use crate::pager::Pager;
use crate::thresholds::{LEFT_WRONG, PAGES_OF_A_CHUNK};
use crate::wal::JournalState;

/// Unreadable pages that are searched for pages off the grid. A shift makes all pages behind it such, so a sample does.
const PROBED_PAGES: usize = 2048;
/// With more than one wrong pointer for so many right ones, a shift by whole pages is looked for.
const RIGHT_PER_WRONG: usize = 16;
/// Coherence counts only some of the pointers, and drops by one if the page with the shift had seemed sound. A shift
/// that is known otherwise is credited with enough to outweigh that.
const CONFIRMED_SHIFT: usize = 2;
/// Pointers that a few misdirected writes can leave leading to the wrong sound page.
const MISLED_BY_DAMAGE: usize = 3;

/// The pages on the grid that explains them best, with their summaries and a finding for each shift.
pub fn regrid(pager: Pager, summaries: Vec<Summary>) -> (Pager, Vec<Summary>, Findings) {
    let Some(numbering) = number_pages(&pager, &summaries) else { return (pager, summaries, Findings::default()) };
    let (grid, findings) = placement::build(pager.main(), &pager.geometry, &numbering);
    if grid.is_regular() {
        return (pager.regridded(grid), summaries, Findings::default());
    }
    let most_pages = pager.page_count().saturating_mul(limits::ABSENT_PER_PAGE).saturating_add(limits::ABSENT_PAGES);
    if grid.page_count() <= most_pages {
        let shifted = pager.regridded(grid);
        let rescanned = scan(&shifted, &());
        let bonus = if numbering.is_confirmed { CONFIRMED_SHIFT } else { 0 };
        let lead = (coherence(&shifted, &rescanned) + bonus).cmp(&coherence(&pager, &summaries));
        let lead =
            lead.then_with(|| pointers_to_damaged(&shifted, &rescanned).cmp(&pointers_to_damaged(&pager, &summaries)));
        if lead.is_gt() && is_credible(&numbering, (&pager, &summaries), (&shifted, &rescanned)) {
            return (shifted, rescanned, findings);
        }
    }
    (pager, summaries, Findings::default())
}

/// Like tables and two writers put like pages a few places apart, so a shift by whole pages can mend some pointers by
/// chance. If the file's length shows nothing of it, it must mend most, and not just lead them past destroyed pages.
fn is_credible(numbering: &Numbering, before: (&Pager, &[Summary]), after: (&Pager, &[Summary])) -> bool {
    let (pager, size) = (before.0, i64::from(before.0.geometry.page_size.get()));
    if numbering.may_be_appended_junk && odd_pages(after.0, after.1) >= odd_pages(before.0, before.1) {
        return false;
    } else if numbering.runs.iter().any(|run| run.base % size != 0) {
        return true;
    }
    let [unshifted, shifted] = [before, after].map(|(pager, summaries)| pointer_fit(pager, summaries));
    let surplus = stated_size(pager).map(|stated| pager.main().size() as i64 - stated);
    let last = numbering.runs.last().filter(|_| numbering.runs.len() > 1);
    if last.is_some_and(|last| last.base == 0) || surplus == Some(0) {
        return !LEFT_WRONG.is_passed(shifted.wrong, unshifted.wrong) && (unshifted.misled > 0 || unshifted.wrong == 0);
    }
    // A checkpoint that was cut off leaves a file too short as well, with misled pointers all through it.
    let mixes_moments = shifted.misled > MISLED_BY_DAMAGE && LEFT_WRONG.is_passed(shifted.misled, unshifted.misled);
    if mixes_moments && (last.map(|last| last.base) != surplus || shifted.right <= unshifted.right) {
        return false;
    }
    // A cut explains the pointers that lead past the file's end, so it takes other signs to number pages by those.
    let mends_more =
        || shifted.misled < unshifted.misled || next_links(after.0, after.1) > next_links(before.0, before.1);
    numbering.is_confirmed || last.is_none_or(|last| last.first < before.1.len() as i64) || mends_more()
}

/// How many of the pages that the header counts are damaged, or start with neither a header nor a link.
fn odd_pages(pager: &Pager, summaries: &[Summary]) -> usize {
    let count = stated_size(pager).map_or(0, |size| size / i64::from(pager.geometry.page_size.get())) as usize;
    let is_odd =
        |it: &&Summary| matches!(it.look, Look::Damaged(_)) || (it.look == Look::Other && it.link as usize > count);
    summaries.iter().take(count).filter(is_odd).count()
}

/// `None` if nothing suggests that bytes have shifted.
fn number_pages(pager: &Pager, summaries: &[Summary]) -> Option<Numbering> {
    let (file, geometry, stated_size) = (pager.main(), &pager.geometry, stated_size(pager));
    let anchors = if has_pages_off_grid(pager, summaries) {
        anchors_in(file, geometry, 0..file.size())
    } else {
        let PointerFit { right, wrong, .. } = pointer_fit(pager, summaries);
        // A shift near the end has few pointers behind it, and only the file's length shows it.
        let surplus = stated_size.map_or(0, |stated| file.size() as i64 - stated);
        let size = i64::from(geometry.page_size.get());
        let is_a_little_long = (1..=FEW_PAGES * size).contains(&surplus)
            && match surplus % size {
                0 => !summaries.len().is_multiple_of(PAGES_OF_A_CHUNK),
                _ => odd_pages(pager, summaries) > 0,
            };
        let has_its_length = surplus >= 0 && !(is_a_little_long && summaries.last()?.look != Look::Zeroed);
        if wrong <= right / RIGHT_PER_WRONG && has_its_length && matches!(summaries.first()?.look, Look::Sound(_)) {
            return None;
        }
        aligned_anchors(pager, summaries)
    };
    let runs = find_runs(file, geometry, &anchors);
    let is_plain = |run: Run| {
        stated_size.map_or(run.base == 0 || run.first == 0, |stated| run.base + stated == file.size() as i64)
    };
    if matches!(runs[..], [run] if is_plain(run)) {
        return Some(Numbering { runs, ..Numbering::default() });
    }
    Some(Placer { file, geometry, pointers: Pointers::collect(file, geometry, &anchors) }.place(&runs, stated_size))
}

/// The main file's size by its header, unless a checkpoint or a commit may have been under way.
fn stated_size(pager: &Pager) -> Option<i64> {
    let (header, size) = (Header::new(&pager.main().read(0, HEADER_LEN)), pager.geometry.page_size);
    let count = header.page_count().filter(|_| header.has_sound_layout() && header.page_size() == Some(size))?;
    let mut frames = pager.logs.wal.iter().flat_map(|wal| &wal.frames);
    let is_settled = pager.logs.journal.iter().all(|it| it.state == JournalState::Cold)
        && !frames.any(|it| it.is_current() && it.commit_size == Some(count));
    is_settled.then(|| i64::from(count) * i64::from(size.get()))
}

/// Looks for b-tree pages inside what is neither a b-tree page nor like an overflow page.
fn has_pages_off_grid(pager: &Pager, summaries: &[Summary]) -> bool {
    let (file, size) = (pager.main(), u64::from(pager.geometry.page_size.get()));
    let ragged = !file.size().is_multiple_of(size);
    let odd = |it: &Summary| match it.look {
        Look::Other => ragged || it.link as usize > summaries.len(),
        look => matches!(look, Look::Damaged(_)),
    };
    let suspects: Vec<_> =
        (0..).zip(summaries).filter(|(_, summary)| odd(summary)).map(|(index, _)| index * size).collect();
    suspects.par_iter().step_by(suspects.len().div_ceil(PROBED_PAGES).max(1)).any(|&start| {
        // A page that has lost bytes of its last cell still seems sound, and the next one starts inside it.
        let around = start.saturating_sub(size - 1)..start + size;
        anchors_in(file, &pager.geometry, around).iter().any(|anchor| !anchor.offset.is_multiple_of(size))
    })
}

fn aligned_anchors(pager: &Pager, summaries: &[Summary]) -> Vec<Anchor> {
    let size = u64::from(pager.geometry.page_size.get());
    let anchor = |(index, summary): (u64, &Summary)| {
        let (offset, sound) = (index * size, matches!(summary.look, Look::Sound(_)));
        let tiles_as_first = || {
            let bytes = pager.main().read(offset, size as usize);
            BtreePage::parse(&bytes, HEADER_LEN, &pager.geometry).is_some_and(|page| page.tiles(|_| ()))
        };
        let is_first = if sound { index == 0 } else { summary.look == Look::Other && tiles_as_first() };
        let is_anchor = sound || is_first || (index == 0 && starts_with_later_page(pager.main(), &pager.geometry));
        is_anchor.then_some(Anchor { offset, is_first, sound: true, spills: summary.spills })
    };
    (0..).zip(summaries).filter_map(anchor).collect()
}
