//! Whether a journal is rolled back.
//!
//! A zeroed header marks a commit. Such a journal is rolled back only if page 1 shows that the commit was never counted,
//! or if the trees fit together no other way; the latter counts as loss, since the transaction may have committed. A
//! journal that is ahead of the main file is set aside if that file is sound without it, as a restored backup is.

use super::Attempts;
use super::attempt::Attempt;
use super::objection::{Objection, cuts_off_tables, schemas_differ, sound_first_page};
use crate::finding::Code;
use crate::format::{ByteSource, Header, Image, PageNo};
use crate::pager::{Pager, Place, Replay};
use crate::thresholds::WRITTEN_BY_A_COMMIT;
use crate::wal::{Journal, JournalRecord, JournalState};

/// Whether it is rolled back unless the pages object, and what its headers and the main file's say against it.
pub fn by_its_headers(main: &Pager, is_named: bool) -> (bool, Option<Objection>) {
    let Some(journal) = &main.logs.journal else { return (false, None) };
    let objection = match () {
        () if journal.page_size != main.geometry.page_size => Some(Objection::OTHER_PAGE_SIZE),
        () if is_named || journal.state != JournalState::Hot => None,
        () => against_hot(main, journal),
    };
    let is_all_there_is = main.main().size() == 0 && main.logs.wal.is_none();
    let is_wanted =
        journal.state == JournalState::Hot || is_unfinished(main, journal) || looks_unfinished(main, journal);
    (objection.is_none() && (is_wanted || is_all_there_is), objection)
}

/// Changes the decision about the journal if the pages fit together clearly better the other way.
pub fn by_its_fit(
    main: &Pager,
    replay: Replay,
    attempts: &Attempts<'_>,
) -> Result<(Replay, Option<Objection>), Replay> {
    let Some(journal) = &main.logs.journal else { return Ok((replay, None)) };
    let lost_records =
        journal.records_missing || journal.records.iter().any(|it| main.logs.rolls_back(it) && it.is_damaged());
    let (this, other_way) = (attempts.get(replay)?, Replay { journal: !replay.journal, ..replay });
    // A page 1 that is behind the journal's is a restored backup's, unless the pages show a slow copy.
    let is_behind = replay.journal && commits_since(main, journal).is_some_and(|commits| commits < 0);
    if is_behind && attempts.flaws(attempts.get(other_way)?) == 0 {
        return Ok((other_way, Some(Objection::outdated("the main file is from before it, and is sound without it"))));
    }
    let cookie = main.image(PageNo::FIRST, Place::Main).map(|image| Header::new(&image.bytes).schema_cookie());
    let schema_changed = replay.journal && cookie != Some(this.survey.pages.header.schema_cookie());
    if replay.journal
        && lost_records
        && was_never_synced(main, journal)
        && attempts.flaws(attempts.get(other_way)?) == 0
    {
        return Ok((other_way, None));
    }
    if (replay.journal && lost_records) || (attempts.contradictions(this) == 0 && !schema_changed) {
        return Ok((replay, None));
    }
    // A committed file looks torn if it has lost a write, or if old pages and definitions stand in for its header.
    let looks_torn = || sound_first_page(main).is_none() || has_skipped_a_page(main, journal);
    if !replay.journal && looks_torn() && looks_committed(main, journal) {
        return Ok((replay, None));
    }
    let other = attempts.get(other_way)?;
    // A bad freelist or a misdirected write is no reason to undo a transaction that seems to have committed.
    let is_unexplained = || {
        attempts.contradictions(this) > usize::from(this.survey.freelist.is_contradicted()) + this.pointers_to_copies()
    };
    // In a slow copy neither way fits, and its page 1 shows no commit.
    let is_slow_copy = !replay.journal && commits_since(main, journal).is_none_or(|commits| commits < 0);
    // An unfinished transaction leaves the header behind the pages, and only the rollback mends that.
    let is_behind_pages = |it: &Attempt| it.pages.has_outgrown_header || !it.survey.freelist.whole;
    let is_mended = sound_first_page(main).is_some() && is_behind_pages(other) && !is_behind_pages(this);
    let fits_other_way = || {
        (attempts.contradictions(other) <= other.pointers_to_copies() || is_slow_copy)
            && if replay.journal { !is_mended } else { is_unexplained() }
    };
    // One transaction can replace every table. It then counts itself in page 1, and keeps the file's settings.
    let [before, after] = [this, other].map(|it| it.survey.catalog.settings.geometry);
    // It leaves no page in use past both the old size and the new, unless auto-vacuum has yet to cut the file.
    let has_other_pages =
        !after.pointer_maps && other.pages.has_outgrown_header && journal.original_pages < Some(main.page_count());
    let is_next = commits_since(main, journal) == Some(1) && before == after && !has_other_pages;
    let is_its_own = (is_next || this.has_rows_in_main()) && attempts.flaws(this) == 0;
    Ok(if replay.journal && !is_its_own && this.shares_no_table_with(attempts.get_unaided(other_way)?) {
        (other_way, Some(Objection::NO_TABLE_IN_COMMON))
    } else if attempts.is_worse(this, other) && fits_other_way() {
        (other_way, replay.journal.then_some(Objection::MISFIT))
    } else {
        (replay, None)
    })
}

/// A transaction can more than double a file. So a hot journal that would cut off most of one without a header is its
/// own if the pages fit together only with it, those that it does not hold included.
pub fn despite_its_size(replay: Replay, attempts: &Attempts<'_>) -> Result<(Replay, Option<Objection>), Replay> {
    let rolled_back = Replay { journal: true, ..replay };
    let (with, without) = (attempts.get(rolled_back)?, attempts.get(replay)?);
    let is_torn = attempts.contradictions(without) > 0 || without.pages.findings.count(Code::PagesUnowned) > 0;
    let is_its_own =
        attempts.flaws(with) == 0 && is_torn && with.has_rows_in_main() && !with.shares_no_table_with(without);
    Ok(if is_its_own { (rolled_back, None) } else { (replay, Some(Objection::CUTS_OFF_TABLES)) })
}

/// Whether the decision about the journal rests on the fit of the pages alone, and they do not all fit, or a lost write
/// would explain them too.
pub fn is_in_doubt(
    main: &Pager,
    replay: Replay,
    objection: Option<Objection>,
    attempts: &Attempts<'_>,
) -> Result<bool, Replay> {
    let Some(journal) = &main.logs.journal else { return Ok(false) };
    if objection.is_none() && !replay.journal && lacks_only_first_page(main, journal) {
        return Ok(true);
    }
    let is_settled = match objection {
        Some(objection) => objection.is_proved || objection.is_foreign,
        None if replay.journal => journal.state == JournalState::Hot || is_unfinished(main, journal),
        None => sound_first_page(main).is_none() || commits_since(main, journal).is_some_and(|commits| commits > 0),
    };
    let misfits = |it| attempts.contradictions(it) > 0 || (objection.is_some() && attempts.flaws(it) > 0);
    Ok(!is_settled && misfits(attempts.get(replay)?))
}

fn against_hot(main: &Pager, journal: &Journal) -> Option<Objection> {
    let Some((image, _)) = sound_first_page(main) else { return cuts_off_tables(main, journal.original_pages?) };
    if schemas_differ(main, &image, &journaled_first_page(main, journal)?) {
        return Some(Objection::OTHER_SCHEMA);
    }
    (commits_since(main, journal)? > 1).then_some(Objection::outdated("the main file has been committed to since"))
}

fn journaled_first_page<'a>(main: &'a Pager, journal: &Journal) -> Option<Image<'a>> {
    let mut records = replayed(main, journal).filter(|(_, it)| it.page == Some(PageNo::FIRST));
    // A short transaction that has lost its first record has none left to vouch for its page 1.
    let is_usable = |record: &JournalRecord, image: &Image<'_>| {
        record.sound || (journal.has_lost_its_start() && Header::new(&image.bytes).has_sound_layout())
    };
    records.find_map(|(at, record)| {
        main.image(PageNo::FIRST, Place::JournalRecord(at)).filter(|image| is_usable(record, image))
    })
}

/// How many commits the main file is ahead of the page 1 in the journal. A copy can have a page 1 that is behind it.
fn commits_since(main: &Pager, journal: &Journal) -> Option<i32> {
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
/// write may be lost.
pub fn lacks_only_first_page(main: &Pager, journal: &Journal) -> bool {
    let mut others = replayed(main, journal).filter(|(_, record)| record.page != Some(PageNo::FIRST)).peekable();
    journal.state == JournalState::Cold
        && commits_since(main, journal) == Some(0)
        && !journal.ends_unsynced()
        && others.peek().is_some()
        && others.all(|(at, record)| record.sound && is_written(main, at, record))
}

/// Whether a commit has counted itself in page 1, and left out a page before the last that it wrote. A writer that is
/// killed leaves out only the last ones.
fn has_skipped_a_page(main: &Pager, journal: &Journal) -> bool {
    let pages = |written| {
        let records = replayed(main, journal).filter(move |&(at, record)| is_written(main, at, record) == written);
        records.filter_map(|(_, record)| record.page)
    };
    journal.state == JournalState::Cold
        && commits_since(main, journal) == Some(1)
        && pages(false).min().is_some_and(|page| Some(page) < pages(true).max())
}

/// Whether page 1 is not in the journal, and the page that was journaled last has not been written. A commit leaves
/// page 1 out only under an exclusive lock, and writes every page.
fn looks_unfinished(main: &Pager, journal: &Journal) -> bool {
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
fn looks_committed(main: &Pager, journal: &Journal) -> bool {
    let written = replayed(main, journal).filter(|&(at, record)| is_written(main, at, record)).count();
    journaled_first_page(main, journal).is_some()
        && WRITTEN_BY_A_COMMIT.is_passed(written, replayed(main, journal).count())
}

/// A power cut before the first sync leaves holes in the journal, and the main file as it was.
fn was_never_synced(main: &Pager, journal: &Journal) -> bool {
    let has_one_segment = journal.segments.iter().filter(|it| it.newest).count() == 1;
    journal.state != JournalState::Hot && has_one_segment && !has_written_pages(main, journal)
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
