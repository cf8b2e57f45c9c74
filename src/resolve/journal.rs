//! Whether a journal is rolled back.
//!
//! A zeroed header marks a commit. Such a journal is rolled back only if page 1 shows that the commit was never counted,
//! or if the trees fit together no other way; the latter counts as loss, since the transaction may have committed. A
//! journal that is ahead of the main file is set aside if that file is sound without it, as a restored backup is.

use super::Attempts;
use super::attempt::Attempt;
use super::journal_signs::{
    commits_since, has_changed_nothing, has_lost_records, has_reached_its_end, is_unfinished, journaled_first_page,
    lacks_only_first_page, looks_committed, looks_unfinished,
};
use super::objection::{Objection, cuts_off_tables, schemas_differ, sound_first_page};
use crate::finding::Code;
use crate::format::{ByteSource, Header, PageNo};
use crate::pager::{Pager, Place, Replay};
use crate::wal::{Journal, JournalState};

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
    match &main.logs.journal {
        None => Ok((replay, None)),
        Some(journal) if replay.journal => reconsider_rollback(main, journal, replay, attempts),
        Some(journal) => Ok((Replay { journal: needs_rollback(main, journal, replay, attempts)?, ..replay }, None)),
    }
}

/// Whether a journal that seems to have committed must be rolled back all the same.
fn needs_rollback(main: &Pager, journal: &Journal, replay: Replay, attempts: &Attempts<'_>) -> Result<bool, Replay> {
    let without = attempts.get(replay)?;
    // A committed file looks torn if it is damaged or has lost a write, or if old pages and definitions stand in for its header.
    let looks_torn = || sound_first_page(main).is_none() || has_reached_its_end(main, journal);
    if attempts.contradictions(without) == 0 || (looks_torn() && looks_committed(main, journal)) {
        return Ok(false);
    }
    let with = attempts.get(Replay { journal: true, ..replay })?;
    // A bad freelist or a misdirected write is no reason to undo a transaction.
    let explained = usize::from(without.survey.freelist.is_contradicted()) + without.pointers_to_copies();
    // In a slow copy neither way fits, and its page 1 shows no commit.
    let is_slow_copy = commits_since(main, journal).is_none_or(|commits| commits < 0);
    Ok(attempts.is_worse(without, with)
        && (attempts.contradictions(with) <= with.pointers_to_copies() || is_slow_copy)
        && attempts.contradictions(without) > explained)
}

fn reconsider_rollback(
    main: &Pager,
    journal: &Journal,
    replay: Replay,
    attempts: &Attempts<'_>,
) -> Result<(Replay, Option<Objection>), Replay> {
    let (with, set_aside) = (attempts.get(replay)?, Replay { journal: false, ..replay });
    let is_sound_without = || attempts.get(set_aside).map(|it| attempts.flaws(it) == 0);
    // A page 1 that is behind the journal's is a restored backup's, unless the pages show a slow copy.
    if commits_since(main, journal).is_some_and(|commits| commits < 0) && is_sound_without()? {
        return Ok((set_aside, Some(Objection::outdated("the main file is from before it, and is sound without it"))));
    }
    if has_lost_records(main, journal) {
        return Ok((if has_changed_nothing(main, journal) && is_sound_without()? { set_aside } else { replay }, None));
    }
    let cookie = main.image(PageNo::FIRST, Place::Main).map(|image| Header::new(&image.bytes).schema_cookie());
    if attempts.contradictions(with) == 0 && cookie == Some(with.survey.pages.header.schema_cookie()) {
        return Ok((replay, None));
    }
    let without = attempts.get(set_aside)?;
    let is_its_own =
        (is_next_commit(main, journal, with, without) || with.has_rows_in_main()) && attempts.flaws(with) == 0;
    if !is_its_own && with.shares_no_table_with(attempts.get_unaided(set_aside)?) {
        return Ok((set_aside, Some(Objection::NO_TABLE_IN_COMMON)));
    }
    // An unfinished transaction leaves the header behind the pages, and only the rollback mends that.
    let is_behind_pages = |it: &Attempt| it.pages.has_outgrown_header || !it.survey.freelist.whole;
    let is_mended = sound_first_page(main).is_some() && is_behind_pages(without) && !is_behind_pages(with);
    // An old journal has a page 1 from before later commits. A like database's need not, but leaves this file sound.
    let is_tied = commits_since(main, journal) == Some(0) && attempts.flaws(without) > 0;
    let misfits = !is_tied
        && attempts.is_worse(with, without)
        && attempts.contradictions(without) <= without.pointers_to_copies()
        && !attempts.shares_its_faults(with, without)
        && !is_mended;
    Ok(if misfits { (set_aside, Some(Objection::MISFIT)) } else { (replay, None) })
}

/// One transaction can replace every table. It then counts itself in page 1, and keeps the file's settings.
fn is_next_commit(main: &Pager, journal: &Journal, with: &Attempt, without: &Attempt) -> bool {
    let [before, after] = [with, without].map(|it| it.survey.catalog.settings.geometry);
    // It leaves no page in use past both the old size and the new, unless auto-vacuum has yet to cut the file.
    let has_other_pages =
        !after.pointer_maps && without.pages.has_outgrown_header && journal.original_pages < Some(main.page_count());
    commits_since(main, journal) == Some(1) && before == after && !has_other_pages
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
        None if replay.journal => {
            (journal.state == JournalState::Hot || is_unfinished(main, journal))
                && (sound_first_page(main).is_some() || !adds_contradictions(replay, attempts)?)
        }
        None => sound_first_page(main).is_none() || commits_since(main, journal).is_some_and(|commits| commits > 0),
    };
    let misfits = |it| attempts.contradictions(it) > 0 || (objection.is_some() && attempts.flaws(it) > 0);
    Ok(!is_settled && misfits(attempts.get(replay)?))
}

/// A rollback mends a file. One that does the opposite may be of an old journal, unless the file's header dates it.
fn adds_contradictions(rolled_back: Replay, attempts: &Attempts<'_>) -> Result<bool, Replay> {
    let with = attempts.get(rolled_back)?;
    Ok(attempts.contradictions(with) > 0
        && attempts.is_worse(with, attempts.get(Replay { journal: false, ..rolled_back })?))
}

fn against_hot(main: &Pager, journal: &Journal) -> Option<Objection> {
    let Some((image, _)) = sound_first_page(main) else { return cuts_off_tables(main, journal.original_pages?) };
    if schemas_differ(main, &image, &journaled_first_page(main, journal)?) {
        return Some(Objection::OTHER_SCHEMA);
    }
    (commits_since(main, journal)? > 1).then_some(Objection::outdated("the main file has been committed to since"))
}
