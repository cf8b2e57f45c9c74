//! The pages past the header's count in a file that grows in chunks.
//!
//! Such a file keeps its old pages there when the database shrinks. In a slow copy the same place has the newest rows.
//! The file's length, and whether any page in use leads there, tell the two apart.

use super::chains::Linker;
use super::{Look, Pages, Survey, Tree, Use};
use crate::format::{ByteSource, PageNo};
use crate::pager::Place;
use crate::thresholds::{PAGES_OF_A_CHUNK, PAGES_OF_A_LIKELY_CHUNK, ROUND_CHUNKS};

/// Why the pages past the header's count are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpareEnd {
    /// The file has the length of whole chunks. Any contradiction among its pages outweighs that.
    Assumed,
    /// Every page before them is accounted for as well. Only an index that has missed writes can outweigh that.
    Shown,
}

/// Whether a file of so many pages has a length that an application could have asked for.
pub fn may_be_of_chunks(pages: &Pages, count: u32) -> bool {
    (count as usize).is_multiple_of(PAGES_OF_A_CHUNK) || is_padded(pages, count)
}

/// Whether the file has a round length, or ends in a page that was never written.
fn is_padded(pages: &Pages, count: u32) -> bool {
    let page_size = u64::from(pages.pager.geometry.page_size.get());
    let in_pages = u64::from(count) * page_size;
    let is_round =
        |len: u64| len.abs_diff(in_pages) < page_size && ROUND_CHUNKS.iter().any(|&it| len.is_multiple_of(it));
    is_round(in_pages)
        || is_round(pages.pager.main().size())
        || PageNo::new(count).is_some_and(|last| pages.summary(last).look == Look::Zeroed)
}

/// SQLite cuts off whole chunks, so what is spare is less than one.
pub(super) fn by_the_length(pages: &Pages) -> Option<SpareEnd> {
    let spare = pages.count().checked_sub(pages.stated_count?).filter(|&spare| spare > 0)?;
    let chunk = 1 << pages.count().trailing_zeros();
    let is_likely = (chunk >= PAGES_OF_A_LIKELY_CHUNK && spare < chunk) || is_padded(pages, pages.count());
    is_likely.then_some(SpareEnd::Assumed)
}

/// Whether the pages that a WAL's commit counts and the header does not are the rest of a chunk. They are then zeros, or
/// old pages, or what a savepoint wrote before it was rolled back.
pub(super) fn is_rest_of_a_chunk(pages: &Pages, in_header: u32) -> bool {
    let (pager, mut rest) = (&pages.pager, PageNo::up_to(pages.count()).skip(in_header as usize));
    let Some(logged) = pager.logged_size().filter(|&size| in_header < size && size <= pages.count()) else {
        return false;
    };
    let is_logged = |page| pager.place(page) != Place::Main;
    rest.clone().all(|page| pages.summary(page).look == Look::Zeroed)
        || (may_be_of_chunks(pages, logged) && (is_logged(PageNo::FIRST) || !rest.any(is_logged)))
}

/// Decides about the end, now that the pointers have been followed. `claim_chains` gives out the indexes' overflow pages.
pub(super) fn settle(survey: &mut Survey, linker: &mut Linker, claim_chains: impl Fn(&mut Survey, &mut Linker)) {
    let count = survey.pages.count();
    let Some(stated) = survey.pages.stated_count.filter(|&stated| stated < count) else { return };
    let is_whole = survey.catalog.is_whole && survey.freelist.whole && survey.trees.iter().all(Tree::is_whole);
    // A round length is no accident, but a multiple of a few pages can be.
    let is_refuted = survey.pins.mixes_moments() || (survey.pins.doubts_spare_end && !is_padded(&survey.pages, count));
    if is_whole && may_be_of_chunks(&survey.pages, count) && !is_refuted {
        claim_chains(survey, linker);
        if linker.has_only_sound_chains() && ends_at(&survey.pages, stated) {
            survey.pages.spare_end = Some(SpareEnd::Shown);
        }
    }
    let pages = &mut survey.pages;
    if pages.spare_end == Some(SpareEnd::Assumed) && leads_past(pages, stated) {
        pages.spare_end = None;
        survey.freelist.search_again(pages);
    }
    for page in PageNo::up_to(count).skip(pages.end() as usize) {
        if pages.summary(page).cells > 0 {
            pages.set_usage(page, Use::Stale);
        }
    }
}

/// Whether each page up to this count has its use, and no later one has.
fn ends_at(pages: &Pages, stated: u32) -> bool {
    PageNo::up_to(pages.count()).all(|page| {
        let has_fixed_use = matches!(pages.summary(page).look, Look::PointerMap | Look::LockByte);
        has_fixed_use || (pages.usage(page) == Use::Unowned) == (page.get() > stated)
    })
}

/// Whether a page past this count is in use or free, or an earlier one that is not free names such a page.
fn leads_past(pages: &Pages, stated: u32) -> bool {
    let is_past = |number: u32| (stated + 1..=pages.count()).contains(&number);
    let names_one = |page: PageNo| {
        let cells = || pages.cells(page).map(|(_, cells)| cells).unwrap_or_default();
        (pages.summary(page).look == Look::Other && is_past(pages.summary(page).link))
            || pages.children(page).into_iter().any(|child| is_past(child.get()))
            || (pages.may_spill(page) && cells().iter().any(|cell| cell.overflow.is_some_and(is_past)))
    };
    PageNo::up_to(pages.count()).any(|page| match is_past(page.get()) {
        true => pages.usage(page) != Use::Unowned,
        false => !pages.ownership(page).listed_free && names_one(page),
    })
}
