//! Where a damaged archive may have changed pages that still look sound.

use crate::format::{ByteSource, PageNo};
use crate::pager::Place;
use crate::source::Ending;
use crate::survey::{Look, Survey};

/// The first page that a damaged archive may have garbled. Compressed data repeats what came before, so one changed
/// bit spreads through all later pages, and many of them still look sound.
pub fn first_garbled_page(survey: &Survey) -> Option<PageNo> {
    let (pages, pager) = (&survey.pages, &survey.pages.pager);
    let ending = Some(pager.source.main.ending()).filter(|&it| it != Ending::Whole && pager.checks().is_none())?;
    let size = u64::from(pager.geometry.page_size.get());
    let has_moved = |page: PageNo| pager.grid.offset(page) != Some(page.index() as u64 * size);
    let whole_pages = PageNo::up_to(u32::try_from(pager.main().size() / size).unwrap_or(u32::MAX).min(pages.count()));
    let is_short = pages.header.byte_count().is_some_and(|stated| pager.main().size() < stated);
    let is_odd = |&page: &PageNo| has_moved(page) || matches!(pages.summary(page).look, Look::Damaged(_));
    let first_sign = match ending {
        // Only a change of length shows where the damage began.
        Ending::Corrupt if !is_short && pager.grid.is_regular() => return Some(PageNo::FIRST),
        Ending::Corrupt => whole_pages.clone().find(is_odd).or(whole_pages.last()),
        Ending::Cut => whole_pages.clone().find(|&page| has_moved(page)),
        Ending::Whole | Ending::BeforeJunk => None,
    }?;
    let is_sound = |page: &PageNo| pager.place(*page) == Place::Main && pages.summary(*page).sound_kind().is_some();
    PageNo::up_to(first_sign.get() - 1).rfind(is_sound).or(Some(PageNo::FIRST))
}
