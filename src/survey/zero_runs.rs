//! Zeros that start inside a value, and run on into a destroyed page. The page of that value still looks sound.

use foldhash::{HashMap, HashSet};

use super::Survey;
use super::chains::holder_of;
use super::pages::{Chain, Pages, Use};
use crate::btree::{Cell, PageKind};
use crate::format::PageNo;
use crate::layout::Look;
use crate::pager::Place;
use crate::schema::ObjectId;
use crate::thresholds::{JUNK_STRETCH, PADDED_RECORDS, SAMPLED_PAGES};

/// Puts the values in doubt that end in such zeros, unless many others of their table end in zeros. Every page must
/// have its use by now.
pub fn doubt_their_start(survey: &mut Survey) {
    let suspects = suspects(&survey.pages, survey.freelist.whole);
    let places: HashSet<_> = suspects.iter().map(|(page, cell)| (*page, cell.start)).collect();
    let (mut is_padded, mut leaves) = (HashMap::<ObjectId, bool>::default(), Vec::new());
    for (page, cell) in suspects {
        let Some(owner) = survey.pages.ownership(page).owner() else { continue };
        if *is_padded.entry(owner).or_insert_with(|| has_padded_values(survey, owner, &places)) {
            continue;
        }
        let pages = &mut survey.pages;
        match pages.links(&cell).last() {
            None => leaves.push((page, cell.end - JUNK_STRETCH)),
            fault_at => {
                let doubt = Some("its last value ends in zeros that run on into a destroyed page");
                let chain =
                    Chain { pages: pages.links(&cell).map(Some).collect(), doubt, fault_at, ..Chain::default() };
                pages.chains.entry((page, cell.start)).or_insert(chain);
            }
        }
    }
    if !leaves.is_empty() {
        let pager = &mut survey.pages.pager;
        *pager = pager.regridded(pager.grid.doubting(leaves));
    }
}

/// The cells whose record ends in zeros just before a destroyed page, each with the page that it is on.
fn suspects(pages: &Pages, knows_free_pages: bool) -> Vec<(PageNo, Cell)> {
    let faults: HashSet<_> = pages.chains.values().filter_map(|chain| chain.fault_at).collect();
    let (mut leads_to_destroyed, mut found) = (false, Vec::new());
    for page in PageNo::up_to(pages.stated_count.unwrap_or(u32::MAX).min(pages.end())).rev() {
        let (summary, owned) = (pages.summary(page), pages.ownership(page));
        let is_in_main = || pages.pager.place(page) == Place::Main;
        if leads_to_destroyed && is_in_main() {
            let last_cell = || pages.with_btree(page, |leaf| leaf.cells().max_by_key(|cell| cell.end));
            let cell = match (owned.usage, summary.look) {
                (Use::Overflow, _) if summary.link == 0 => holder_of(pages, page),
                (Use::Tree, Look::Sound(PageKind::TableLeaf)) => {
                    last_cell().filter(|cell| cell.overflow.is_none()).map(|cell| (page, cell))
                }
                _ => None,
            };
            found.extend(cell.filter(|(holder, cell)| ends_in_zeros(pages, *holder, cell) == Some(true)));
        }
        // A free page that was wiped, or space that was set aside, is all zeros too.
        let is_in_use = || match owned.usage {
            Use::Unowned => knows_free_pages && pages.stated_count.is_some(),
            usage => usage == Use::Lost || faults.contains(&page),
        };
        leads_to_destroyed =
            summary.look == Look::Zeroed && is_in_main() && (leads_to_destroyed || (is_in_use() && !owned.listed_free));
    }
    found
}

fn ends_in_zeros(pages: &Pages, holder: PageNo, cell: &Cell) -> Option<bool> {
    let spilled = |len: usize| size_of::<u32>() + (len - 1) % pages.pager.geometry.overflow_capacity() + 1;
    let (page, bytes) = match pages.links(cell).last() {
        Some(last) => (last, 0..spilled(cell.payload_len - cell.local_len)),
        None => (holder, cell.local_start..cell.end),
    };
    let is_wiped = pages.summary(page).look == Look::Zeroed;
    Some(is_wiped || pages.pager.page(page)?.bytes.get(bytes)?.ends_with(&[0; JUNK_STRETCH]))
}

fn has_padded_values(survey: &Survey, table: ObjectId, suspects: &HashSet<(PageNo, usize)>) -> bool {
    let (pages, units) = (&survey.pages, survey.trees.get(table).map_or(&[][..], |tree| &tree.units));
    let sample = units.iter().step_by(units.len().div_ceil(SAMPLED_PAGES).max(1)).map(|unit| unit.page);
    let (mut padded, mut all) = (0, 0);
    for page in sample.filter(|&page| pages.summary(page).sound_kind().is_some()) {
        let cells = pages.cells(page).map(|(_, cells)| cells).unwrap_or_default();
        let is_sound =
            |it: &&Cell| !suspects.contains(&(page, it.start)) && !pages.chains.contains_key(&(page, it.start));
        for cell in cells.iter().filter(is_sound) {
            (padded, all) = (padded + usize::from(ends_in_zeros(pages, page, cell) == Some(true)), all + 1);
        }
    }
    PADDED_RECORDS.is_passed(padded, all)
}
