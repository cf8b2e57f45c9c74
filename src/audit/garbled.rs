//! Notes for whole pages of rows that look sound, but whose values may be wrong.

use super::TableRows;
use crate::format::{ByteSource, PageNo};
use crate::pager::Place;
use crate::source::Ending;
use crate::survey::{Look, Survey};

const UNPACKED: &str = "it was unpacked from a damaged archive, which can change any value";
const GUESSED_KEY: &str = "its definition is damaged, and its first column was taken for the rowid";
const DAMAGED: &str = "its page or an overflow chain of that page is damaged";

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

/// Gives a note to the rows from the `first_garbled` page on, to those of a made-up table's damaged pieces, and to
/// those of a table whose key is a guess.
pub fn doubt_rows(survey: &Survey, table: &mut TableRows, first_garbled: Option<PageNo>) {
    let pages = &survey.pages;
    let pieces = survey.leftovers.unnamed.get(&table.id()).into_iter().flatten().flat_map(|piece| &piece.units);
    for page in pieces.clone().map(|unit| unit.page) {
        let has_broken_chain = || {
            let cells = pages.cells(page).map(|(_, cells)| cells).unwrap_or_default();
            cells.iter().any(|cell| pages.chains.contains_key(&(page, cell.start)))
        };
        if pages.damaged.contains_key(&page) || (pages.may_spill(page) && has_broken_chain()) {
            table.doubts.insert(page, DAMAGED);
        }
    }
    let (first, doubt) = match first_garbled.filter(|_| survey.holds_data(table.id())) {
        _ if survey.schema.has_guessed_key(table.id()) => (None, GUESSED_KEY),
        None => return,
        first => (first, UNPACKED),
    };
    let is_garbled =
        |page: PageNo| (Some(page) >= first && pages.pager.place(page) == Place::Main) || pages.may_spill(page);
    let is_doubted = |page: &PageNo| first.is_none() || is_garbled(*page);
    for page in table.settled.units.iter().chain(pieces).map(|unit| unit.page).filter(is_doubted) {
        table.doubts.entry(page).or_insert(doubt);
    }
    for row in table.singles.values_mut().filter(|row| row.page.as_ref().is_some_and(is_doubted)) {
        row.doubt = row.doubt.or(Some(doubt));
    }
}
