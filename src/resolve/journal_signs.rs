//! What a journal and the main file show of how far its transaction got, before any tree is read.

use super::objection::sound_first_page;
use crate::format::{ByteSource, Header, Image, PageNo};
use crate::pager::{Pager, Place};
use crate::thresholds::WRITTEN_BY_A_COMMIT;
use crate::wal::{Journal, JournalRecord, JournalState};

pub fn journaled_first_page<'a>(main: &'a Pager, journal: &Journal) -> Option<Image<'a>> {
    let mut records = replayed(main, journal).filter(|(_, it)| it.page == Some(PageNo::FIRST));
    records.find_map(|(at, record)| {
        let image = main.image(PageNo::FIRST, Place::JournalRecord(at))?;
        // A short transaction that has lost its first record has none left to vouch for its page 1.
        let may_show_a_commit = || {
            journal.has_lost_its_start() && Header::new(&image.bytes).has_sound_layout() && is_written(main, at, record)
        };
        (record.sound || may_show_a_commit()).then_some(image)
    })
}

/// How many commits the main file is ahead of the page 1 in the journal. A copy can have a page 1 that is behind it.
pub fn commits_since(main: &Pager, journal: &Journal) -> Option<i32> {
    let before = Header::new(&journaled_first_page(main, journal)?.bytes);
    let commits = sound_first_page(main)?.1.change_counter().wrapping_sub(before.change_counter()).cast_signed();
    Some(if main.counts_commits() { commits } else { (commits != 0).into() })
}

/// Whether a journal without a usable header provably holds a transaction that never reached its commit.
pub fn is_unfinished(main: &Pager, journal: &Journal) -> bool {
    // A commit journals page 1 and then counts itself there.
    match commits_since(main, journal) {
        Some(0) => journal.records.iter().any(|it| it.sound) && !lacks_only_first_page(main, journal),
        Some(_) => false,
        None => journal.state == JournalState::HeaderDamaged || journal.ends_unsynced(),
    }
}

/// Whether the journal looks as a commit leaves it, and page 1 is the only one of its pages that was never written. That
/// write may be lost. In a journal of several segments, a cache that spilled is the likelier cause.
pub fn lacks_only_first_page(main: &Pager, journal: &Journal) -> bool {
    let mut others = replayed(main, journal).filter(|(_, record)| record.page != Some(PageNo::FIRST)).peekable();
    journal.state == JournalState::Cold
        && commits_since(main, journal) == Some(0)
        && !journal.ends_unsynced()
        && has_one_segment(journal)
        && others.peek().is_some()
        && others.all(|(at, record)| record.sound && is_written(main, at, record))
}

/// Whether a commit has counted itself in page 1 and written its last page. A writer that is killed leaves out the last
/// ones. If its cache has spilled, it may have written those earlier, so then every page must be written.
pub fn has_reached_its_end(main: &Pager, journal: &Journal) -> bool {
    let pages = |written| {
        let records = replayed(main, journal).filter(move |&(at, record)| is_written(main, at, record) == written);
        records.filter_map(|(_, record)| record.page)
    };
    let has_its_end = sound_first_page(main).is_some_and(|(_, header)| header.page_count() <= Some(main.page_count()));
    journal.state == JournalState::Cold
        && commits_since(main, journal) == Some(1)
        && has_its_end
        && pages(false).max().is_none_or(|page| Some(page) < pages(true).max() && has_one_segment(journal))
}

fn has_one_segment(journal: &Journal) -> bool {
    journal.segments.iter().filter(|it| it.newest).count() == 1
}

/// Whether page 1 is not in the journal, and the page that was journaled last has not been written. A commit leaves
/// page 1 out only under an exclusive lock, and writes every page.
pub fn looks_unfinished(main: &Pager, journal: &Journal) -> bool {
    let last = replayed(main, journal).last();
    // Under `journal_size_limit` a commit cuts the journal short, and its page 1 may have been in what went.
    let is_cut = |(_, last): (u32, &JournalRecord)| {
        let end = last.data_offset + journal.page_size.bytes() as u64 + size_of_val(&last.checksum) as u64;
        journal.records.last() == Some(last) && main.source.journal.as_ref().is_some_and(|file| file.size() > end)
    };
    // Records behind a page 1 are what is left of a longer transaction than the one that journaled it.
    let mut before_replayed = journal.records.iter().take_while(|record| !main.logs.rolls_back(record));
    journaled_first_page(main, journal).is_none()
        && !before_replayed.any(|record| record.page == Some(PageNo::FIRST))
        && !last.is_some_and(is_cut)
        && last.is_some_and(|(at, record)| !is_written(main, at, record))
        && replayed(main, journal).any(|(at, record)| is_written(main, at, record))
}

/// Whether page 1 is in the journal, and most of the journal's pages have been written.
pub fn looks_committed(main: &Pager, journal: &Journal) -> bool {
    let written = replayed(main, journal).filter(|&(at, record)| is_written(main, at, record)).count();
    journaled_first_page(main, journal).is_some()
        && WRITTEN_BY_A_COMMIT.is_passed(written, replayed(main, journal).count())
}

pub fn has_lost_records(main: &Pager, journal: &Journal) -> bool {
    journal.records_missing || replayed(main, journal).any(|(_, record)| record.is_damaged())
}

/// A power cut before the first sync leaves holes in the journal, and the main file as it was. So does a ROLLBACK, which
/// cuts the journal to its size limit.
pub fn has_changed_nothing(main: &Pager, journal: &Journal) -> bool {
    let has_its_start = journal.records.first().is_some_and(|it| it.segment == 1);
    let is_only_cut =
        journal.state == JournalState::Cold && has_its_start && replayed(main, journal).all(|(_, it)| it.sound);
    journal.state != JournalState::Hot && (has_one_segment(journal) || is_only_cut) && !has_written_pages(main, journal)
}

/// Whether zeros have taken the header and the first records, and no page 1 is left to show a commit.
pub fn may_have_been_hot(main: &Pager, journal: &Journal) -> bool {
    journal.has_lost_its_start() && journaled_first_page(main, journal).is_none() && has_written_pages(main, journal)
}

fn has_written_pages(main: &Pager, journal: &Journal) -> bool {
    replayed(main, journal).any(|(at, record)| !record.is_damaged() && is_written(main, at, record))
}

/// The records that a rollback would replay, with their positions.
fn replayed<'a>(main: &'a Pager, journal: &'a Journal) -> impl Iterator<Item = (u32, &'a JournalRecord)> {
    (0..).zip(&journal.records).filter(|(_, record)| main.logs.rolls_back(record))
}

fn is_written(main: &Pager, at: u32, record: &JournalRecord) -> bool {
    let bytes = |place| main.image(record.page?, place).map(|it| it.bytes);
    bytes(Place::JournalRecord(at)) != bytes(Place::Main)
}
