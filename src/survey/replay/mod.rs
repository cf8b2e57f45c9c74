//! Choosing which logs to replay. Nothing ties a log to its database, so it is judged by how the two fit together.

mod findings;

use foldhash::HashMap;

use self::findings::{report_journal, report_wal};
use super::{Hints, Survey};
use crate::btree::{BtreePage, PageKind, leading_values};
use crate::finding::Findings;
use crate::format::{HEADER_LEN, Header, PageNo, Value};
use crate::layout::{Summary, rescan_logged, scan};
use crate::pager::{Image, Pager, Place, Replay};
use crate::schema::Role;
use crate::source::{ReadOptions, Sidecar};
use crate::wal::{Frame, Integrity, Journal, JournalState, Wal};

/// Why a log is set aside.
struct Objection {
    foreign: bool,
    /// It provably holds nothing newer than the main file.
    proven: bool,
    reason: &'static str,
}

fn proven(foreign: bool, reason: &'static str) -> Option<Objection> {
    Some(Objection { foreign, proven: true, reason })
}

const NO_TABLE_IN_COMMON: &str = "its schema has no table in common with the main file's";
const MISFIT: Objection =
    Objection { foreign: false, proven: false, reason: "its pages contradict those of the main file" };

/// Surveys the main file, whose summaries are given, with the logs that fit it.
pub fn best_fit(
    main: &Pager,
    summaries: Vec<Summary>,
    options: &ReadOptions,
    hints: &Hints,
    findings: &mut Findings,
) -> Survey {
    let (wal, journal) = (main.logs.wal.as_ref(), main.logs.journal.as_ref());
    let insisted = |sidecar: &Sidecar| matches!(sidecar, Sidecar::Path(_));
    let mut against_wal = wal.and_then(|wal| object_to_wal(main, wal, insisted(&options.wal)));
    let mut against_journal = journal.and_then(|journal| object_to_journal(main, journal, insisted(&options.journal)));
    if hints.logs_misfit {
        against_wal = against_wal.or(wal.filter(|wal| wal.last_commit().is_some()).map(|_| MISFIT));
        against_journal = against_journal.or(journal.map(|_| MISFIT));
    }
    let mut replay = Replay {
        journal: against_journal.is_none()
            && journal.is_some_and(|it| it.state == JournalState::Hot || is_unfinished(main, it)),
        wal_frames: wal
            .filter(|wal| against_wal.is_none() && wal.last_commit().is_some())
            .map_or(0, |wal| wal.frames.len()),
        foreign: against_wal.iter().chain(&against_journal).any(|objection| objection.foreign),
    };
    let pager = main.replaying(replay);
    let mut survey = Survey::resolve(pager.clone(), rescan_logged(&pager, summaries), hints);
    let with = |replay| {
        let pager = main.replaying(replay);
        Survey::resolve(pager.clone(), scan(&pager, &()), hints)
    };
    let is_worse = |a: &Survey, b: &Survey| 2 * a.contradictions > 3 * b.contradictions;

    let turns_counters_back = replay.wal_frames > 0 && turns_counters_back(&survey);
    let schema_changed = super::header::read(main).schema_cookie() != survey.header.schema_cookie();
    if let Some(wal) = wal.filter(|_| {
        replay.wal_frames > 0
            && !insisted(&options.wal)
            && (survey.contradictions > 0 || schema_changed || turns_counters_back)
    }) {
        let without = with(Replay { wal_frames: 0, ..replay });
        // A frame that is lost also leaves contradictions, so the frames before it must show the misfit by themselves.
        let undamaged = |frames| {
            frames == committed(wal).count()
                || (frames > 0 && is_worse(&with(Replay { wal_frames: frames, ..replay }), &without))
        };
        if shares_no_table(&survey, &without) {
            against_wal = Some(Objection { foreign: true, proven: false, reason: NO_TABLE_IN_COMMON });
        } else if is_worse(&survey, &without) && undamaged(undamaged_prefix(wal)) {
            against_wal = Some(MISFIT);
        } else if turns_counters_back && without.contradictions <= survey.contradictions {
            against_wal = Some(Objection { reason: "it would turn an AUTOINCREMENT counter back", ..MISFIT });
        }
        if let Some(objection) = &against_wal {
            replay = Replay { wal_frames: 0, foreign: objection.foreign, ..replay };
            survey = without;
            survey.pages.pager = survey.pages.pager.replaying(replay);
        }
    }
    if let Some((objection, wal)) =
        against_wal.as_mut().zip(wal).filter(|(objection, _)| objection.proven && !objection.foreign)
    {
        // Another database's page 1 looks older as often as not.
        if shares_no_table(&with(Replay { wal_frames: wal.frames.len(), ..replay }), &survey) {
            (objection.foreign, objection.reason) = (true, NO_TABLE_IN_COMMON);
            survey.pages.pager = survey.pages.pager.replaying(Replay { foreign: true, ..replay });
        }
    }
    let lost_records = journal.is_some_and(|it| {
        replay.journal && (it.records_missing || it.records.iter().any(|it| it.current && !it.sound))
    });
    if journal.is_some()
        && against_journal.is_none()
        && (survey.contradictions > 0 || (replay.journal && schema_changed))
        && !lost_records
        && !(replay.journal && insisted(&options.journal))
    {
        let other = with(Replay { journal: !replay.journal, ..replay });
        if replay.journal && shares_no_table(&survey, &other) {
            against_journal = Some(Objection { foreign: true, proven: false, reason: NO_TABLE_IN_COMMON });
            survey = other;
            survey.pages.pager = survey.pages.pager.replaying(Replay { journal: false, foreign: true, ..replay });
        } else if is_worse(&survey, &other) && (replay.journal || only_rollback_fits(&survey, &other)) {
            against_journal = replay.journal.then_some(MISFIT);
            survey = other;
        }
    }
    report_wal(&survey.pages.pager, against_wal, findings);
    report_journal(&survey.pages.pager, against_journal, findings);
    survey
}

/// A freelist can be damaged by itself, so it is no reason to undo a transaction that seems to have committed.
fn only_rollback_fits(kept: &Survey, undone: &Survey) -> bool {
    undone.contradictions == 0 && kept.contradictions > usize::from(kept.freelist.is_contradicted())
}

fn committed(wal: &Wal) -> impl DoubleEndedIterator<Item = &Frame> {
    wal.frames.iter().filter(|frame| frame.generation == 0 && frame.committed)
}

fn is_damaged(frame: &Frame) -> bool {
    matches!(frame.integrity, Integrity::DataDamaged | Integrity::Destroyed)
}

/// How many frames make up the transactions before the first damaged frame.
fn undamaged_prefix(wal: &Wal) -> usize {
    let commits = committed(wal).take_while(|frame| !is_damaged(frame)).filter(|frame| frame.commit_size.is_some());
    commits.last().map_or(0, |frame| frame.number as usize)
}

/// Whether the WAL has a lower AUTOINCREMENT counter than the main file. Only setting one by hand does that otherwise.
fn turns_counters_back(survey: &Survey) -> bool {
    let pager = &survey.pages.pager;
    let sequence =
        survey.schema.tables().find(|(_, table)| table.role == Role::Sequence).and_then(|(id, _)| survey.trees.get(id));
    let counters = |page: PageNo, place| -> Option<HashMap<Vec<u8>, i64>> {
        let image = pager.image(page, place)?;
        let leaf = BtreePage::parse(&image.bytes, 0, &pager.geometry)
            .filter(|it| it.kind == PageKind::TableLeaf && it.tiles(|_| ()))?;
        let counter = |cell| match leading_values(pager, leaf.bytes, &cell, 2, &mut Vec::new())?.as_slice() {
            [Value::Text(name), Value::Integer(counter)] => Some((name.to_vec(), *counter)),
            _ => None,
        };
        leaf.cells().map(counter).collect()
    };
    sequence.iter().flat_map(|tree| &tree.units).filter(|unit| pager.place(unit.page) != Place::Main).any(|unit| {
        let both = counters(unit.page, Place::Main).zip(counters(unit.page, pager.place(unit.page)));
        // A reset to nothing is what applications do by hand.
        both.is_some_and(|(main, logged)| {
            logged
                .iter()
                .any(|(name, &counter)| main.get(name).is_some_and(|&later| counter < later && 2 * counter > later))
        })
    })
}

fn shares_no_table(a: &Survey, b: &Survey) -> bool {
    let own = |survey: &Survey| {
        survey
            .schema
            .tables()
            .any(|(id, _)| !survey.unnamed.contains_key(&id) && !survey.schema.object(id).entry.borrowed)
    };
    let shared = a.schema.tables().any(|(id, _)| {
        !a.schema.name(id).starts_with("sqlite_")
            && !a.unnamed.contains_key(&id)
            && b.schema.find(a.schema.name(id)).is_some()
    });
    own(a) && own(b) && !shared && (a.schema_whole || b.schema_whole)
}

/// The main file's page 1, if its header can be believed.
fn sound_first_page(main: &Pager) -> Option<(Image<'_>, Header)> {
    let image = main.image(PageNo::FIRST, Place::Main)?;
    let header = Header::new(&image.bytes);
    (header.has_sound_layout() && header.has_sound_settings() && header.page_count().is_some())
        .then_some((image, header))
}

/// Whether two images of page 1 that claim the same version of the schema hold different ones.
fn schemas_differ(main: &Pager, a: &Image<'_>, b: &Image<'_>) -> bool {
    let rows = |image: &Image<'_>| {
        let page = BtreePage::parse(&image.bytes, HEADER_LEN, &main.geometry)
            .filter(|page| page.kind == PageKind::TableLeaf && page.tiles(|_| ()))?;
        Some(page.cells().map(|cell| cell.local(page.bytes).to_vec()).collect::<foldhash::HashSet<_>>())
    };
    let same_version = Header::new(&a.bytes).schema_cookie() == Header::new(&b.bytes).schema_cookie();
    same_version && rows(a).zip(rows(b)).is_some_and(|(a, b)| !a.is_empty() && a.is_disjoint(&b))
}

/// Another database's log would cut the file down to that one's size. VACUUM does too, but not beside a damaged header.
fn cuts_off_tables(main: &Pager, size: u32) -> Option<Objection> {
    let cut_off = (size..main.page_count()).filter_map(|index| main.page(PageNo::from_index(index as usize)));
    let is_sound =
        |image: &Image<'_>| BtreePage::parse(&image.bytes, 0, &main.geometry).is_some_and(|page| page.tiles(|_| ()));
    let cuts_much = 2 * u64::from(size) < u64::from(main.page_count()) && cut_off.filter(is_sound).nth(1).is_some();
    let reason = "it would cut off most of the main file, whose header can no longer vouch for it";
    cuts_much.then_some(Objection { foreign: false, proven: false, reason })
}

fn object_to_wal(main: &Pager, wal: &Wal, insisted: bool) -> Option<Objection> {
    let size = wal.last_commit()?.commit_size?;
    if wal.page_size != main.geometry.page_size {
        return proven(true, "its pages have another size");
    }
    let Some((image, header)) = sound_first_page(main).filter(|_| !insisted) else {
        return cuts_off_tables(main, size).filter(|_| !insisted);
    };
    let newest = committed(wal).rfind(|frame| frame.page == Some(PageNo::FIRST) && !is_damaged(frame));
    let logged = newest.and_then(|frame| main.image(PageNo::FIRST, Place::WalFrame(frame.number - 1)));
    let theirs = logged.as_ref().map_or(header, |logged| Header::new(&logged.bytes));
    // Only VACUUM, which changes the schema cookie, and auto-vacuum make a database smaller.
    let may_shrink = header.largest_root() != 0 || theirs.schema_cookie() != header.schema_cookie();
    let ours = header.page_count().filter(|&count| count <= main.page_count());
    if logged.is_some_and(|logged| schemas_differ(main, &image, &logged)) {
        proven(true, "its page 1 holds another schema")
    } else if theirs.schema_cookie() < header.schema_cookie() || theirs.change_counter() < header.change_counter() {
        proven(false, "its page 1 is older than the main file's")
    } else if !may_shrink && ours.is_some_and(|ours| size < ours) && !wal.doubtful_tail() {
        proven(false, "the main file has grown since its last commit")
    } else {
        None
    }
}

fn journaled_first_page<'a>(main: &'a Pager, journal: &Journal) -> Option<Image<'a>> {
    let at =
        journal.records.iter().position(|it| it.page == Some(PageNo::FIRST) && it.sound && main.logs.rolls_back(it))?;
    main.image(PageNo::FIRST, Place::JournalRecord(at as u32))
}

/// How many commits the main file is ahead of the page 1 in the journal.
fn commits_since(main: &Pager, journal: &Journal) -> Option<u32> {
    let before = Header::new(&journaled_first_page(main, journal)?.bytes);
    Some(sound_first_page(main)?.1.change_counter().wrapping_sub(before.change_counter()))
}

/// Whether a journal without a usable header holds a transaction that never reached its commit.
fn is_unfinished(main: &Pager, journal: &Journal) -> bool {
    match (commits_since(main, journal), journal.state) {
        // Every commit journals page 1 and then counts itself there.
        (Some(commits), _) => commits == 0 && journal.records.iter().any(|it| it.sound),
        (None, state) => state == JournalState::HeaderDamaged,
    }
}

fn object_to_journal(main: &Pager, journal: &Journal, insisted: bool) -> Option<Objection> {
    if journal.page_size != main.geometry.page_size {
        return proven(true, "its pages have another size");
    } else if insisted || journal.state != JournalState::Hot {
        return None;
    }
    let Some((image, _)) = sound_first_page(main) else { return cuts_off_tables(main, journal.original_pages?) };
    if schemas_differ(main, &image, &journaled_first_page(main, journal)?) {
        proven(true, "its page 1 holds another schema")
    } else if commits_since(main, journal)? > 1 {
        proven(false, "the main file has been committed to since")
    } else {
        None
    }
}
