//! Whether a WAL's commits are applied.
//!
//! An application can change its schema so that a WAL of its own looks foreign or older. So a WAL is set aside for its
//! schema only if the pages fit together better without it.

use foldhash::HashSet;

use super::Attempts;
use super::objection::{Objection, cuts_off_tables, schemas_differ, sound_first_page};
use crate::format::{Header, PageNo};
use crate::pager::{Commits, Pager, Place, Replay};
use crate::wal::{Frame, Wal};

const OLDER: &str = "its page 1 is older than the main file's";

/// What the headers of the WAL and of the main file say against each other.
enum Headers {
    Agree,
    /// An application can bring this about, so the pages must bear it out.
    Hint(Objection),
    /// No history of one database leaves both.
    Contradict(Objection),
}

pub fn choose(
    main: &Pager,
    without: Replay,
    is_named: bool,
    attempts: &Attempts<'_>,
) -> Result<(Replay, Option<Objection>), Replay> {
    let Some(wal) = main.logs.wal.as_ref().filter(|wal| wal.last_commit().is_some()) else {
        return Ok((without, None));
    };
    let with = Replay { wal_frames: wal.frames.len(), insists_on_wal: is_named, ..without };
    let objection = match () {
        () if wal.page_size != main.geometry.page_size => Some(Objection::OTHER_PAGE_SIZE),
        () if is_named || main.page_count() == 0 => None,
        () => objection(main, wal, [with, without], attempts)?,
    };
    Ok((if objection.is_some() { without } else { with }, objection))
}

fn objection(
    main: &Pager,
    wal: &Wal,
    readings: [Replay; 2],
    attempts: &Attempts<'_>,
) -> Result<Option<Objection>, Replay> {
    let (headers, with) = (compare_headers(main, wal), attempts.get(readings[0])?);
    let cookie = sound_first_page(main).map(|(_, header)| header.schema_cookie());
    let schema_changed = cookie != Some(with.survey.pages.header.schema_cookie());
    // A WAL that holds a whole database fits any file, so it takes a header or rows there to tie the two.
    let is_tied = cookie.is_some() || with.has_rows_in_main();
    if let Some(objection) = is_overtaken(&with.survey.pages.pager, wal) {
        let (flaws_without, flaws) = (attempts.flaws(attempts.get(readings[1])?), attempts.flaws(with));
        if flaws_without < flaws || (flaws_without == flaws && objection.is_proved) {
            return Ok(Some(objection));
        }
    }
    if matches!(headers, Headers::Agree)
        && attempts.contradictions(with) == 0
        && (!schema_changed || (is_tied && attempts.flaws(with) == 0))
    {
        return Ok(None);
    }
    let without = attempts.get(readings[1])?;
    let is_foreign = with.shares_no_table_with(attempts.get_unaided(readings[1])?);
    let pending = main.logs.indexed_frames().filter(|(index, frames)| index.copied < *frames);
    let copied_so_far = pending.map(|(index, _)| index.copied);
    // A frame that is lost also leaves contradictions, so the frames before it must show the misfit by themselves.
    let misfits_before_damage = || match undamaged_prefix(wal) {
        0 => Ok(false),
        frames if frames == committed(wal).count() => Ok(true),
        // A checkpoint has gone past them, so they cannot fit.
        frames if copied_so_far.is_some_and(|copied| copied as usize > frames) => Ok(false),
        wal_frames => Ok(attempts.is_worse(attempts.get(Replay { wal_frames, ..readings[0] })?, without)),
    };
    let is_auto_vacuumed =
        || with.survey.catalog.settings.geometry.pointer_maps && is_tied && attempts.flaws(with) == 0;
    Ok(match headers {
        // Another database's page 1 looks older as often as not.
        Headers::Hint(it) | Headers::Contradict(it) if is_foreign => {
            Some(Objection { is_proved: it.is_proved, ..Objection::NO_TABLE_IN_COMMON })
        }
        Headers::Contradict(Objection::CUTS_OFF_TABLES) if is_auto_vacuumed() => None,
        Headers::Contradict(objection) => Some(objection),
        Headers::Hint(objection) => (attempts.flaws(with) > attempts.flaws(without)).then_some(objection),
        Headers::Agree if is_foreign => Some(Objection::NO_TABLE_IN_COMMON),
        Headers::Agree if attempts.shares_its_faults(with, without) => None,
        Headers::Agree => (attempts.is_worse(with, without) && misfits_before_damage()?).then_some(Objection::MISFIT),
    })
}

/// Whether the WAL is set aside on the fit of the pages alone, and they do not all fit without it.
pub fn is_in_doubt(replay: Replay, objection: Option<Objection>, attempts: &Attempts<'_>) -> Result<bool, Replay> {
    let misfits = |it| attempts.contradictions(it) > 0 || it.pages.has_unowned_pages;
    Ok(objection == Some(Objection::MISFIT) && misfits(attempts.get(replay)?))
}

/// Whether a checkpoint has copied frames that the WAL has lost since. Those that are left would then turn pages back.
fn is_overtaken(with: &Pager, wal: &Wal) -> Option<Objection> {
    let pages = (wal.is_torn || committed(wal).any(Frame::is_damaged)).then(|| Commits::of(with).main_pages())?;
    // The `-shm` file may be of a later moment than the main file, so the pages must bear it out.
    let is_proved = with.logs.indexed_frames().zip(with.source.shm.as_ref()).is_some_and(|((index, frames), shm)| {
        let lost: HashSet<_> = (frames..index.committed).map_while(|at| index.page_of(shm, at + 1)).collect();
        let is_all_copied = pages.copied > 0 && pages.older == 0 && pages.others.iter().all(|it| lost.contains(it));
        frames > 0 && index.copied == index.committed && is_all_copied
    });
    let reason = "a checkpoint has copied it into the main file, and it has lost frames since";
    (is_proved || (wal.is_torn && pages.may_be_ahead()))
        .then_some(Objection { is_proved, ..Objection::outdated(reason) })
}

fn compare_headers(main: &Pager, wal: &Wal) -> Headers {
    let size = wal.last_commit().and_then(|frame| frame.commit_size).unwrap_or(0);
    let Some((image, ours)) = sound_first_page(main) else {
        let largest = committed(wal).filter(|it| !it.is_damaged()).filter_map(|it| it.commit_size).max();
        return cuts_off_tables(main, largest.unwrap_or(size)).map_or(Headers::Agree, Headers::Contradict);
    };
    let newest = committed(wal).rfind(|frame| frame.page == Some(PageNo::FIRST) && !frame.is_damaged());
    let logged = newest.and_then(|frame| main.image(PageNo::FIRST, Place::WalFrame(frame.number - 1)));
    let theirs = logged.as_ref().map_or(ours, |logged| Header::new(&logged.bytes));
    // Only VACUUM, which changes the schema cookie, and auto-vacuum make a database smaller.
    let may_shrink = ours.largest_root() != 0 || theirs.schema_cookie() != ours.schema_cookie();
    let has_grown = ours.page_count().is_some_and(|count| size < count && count <= main.page_count());
    if main.counts_commits() && theirs.change_counter() < ours.change_counter() {
        Headers::Contradict(Objection::outdated(OLDER))
    } else if has_grown && !may_shrink && !wal.doubtful_tail() {
        Headers::Contradict(Objection::outdated("the main file has grown since its last commit"))
    } else if logged.is_some_and(|logged| schemas_differ(main, &image, &logged)) {
        Headers::Hint(Objection::OTHER_SCHEMA)
    } else if theirs.has_sound_layout() && theirs.reserved() != ours.reserved() {
        // Its pages cannot even be read, unless those of the main file are laid out as they are.
        let is_readable = theirs.reserved() == main.geometry.reserved();
        (if is_readable { Headers::Hint } else { Headers::Contradict })(Objection::OTHER_LAYOUT)
    } else if theirs.schema_cookie() < ours.schema_cookie() {
        Headers::Hint(Objection::outdated(OLDER))
    } else {
        Headers::Agree
    }
}

pub fn committed(wal: &Wal) -> impl DoubleEndedIterator<Item = &Frame> {
    wal.frames.iter().filter(|frame| frame.generation == 0 && frame.committed)
}

/// How many frames make up the transactions before the first damaged frame.
fn undamaged_prefix(wal: &Wal) -> usize {
    let commits = committed(wal).take_while(|frame| !frame.is_damaged()).filter(|frame| frame.commit_size.is_some());
    commits.last().map_or(0, |frame| frame.number as usize)
}
