//! The incidents that findings show by themselves, without a look at the bytes.

use std::collections::{BTreeMap, BTreeSet};

use super::bad_pages::{BadPage, affected_tables};
use super::{Cause, Draft};
use crate::finding::{Code, Finding, Findings, Severity};
use crate::format::{ByteSource, PageNo};
use crate::schema::{ObjectId, Role};
use crate::survey::Survey;
use crate::words::{counted, listed, number, page_list, sentence, size_text};

/// The cause that a finding proves, whatever else was found.
pub fn cause_of(code: Code) -> Option<Cause> {
    Some(match code {
        Code::SourceUnreadable => Cause::ReadErrors,
        Code::SourceChanged => Cause::ChangedWhileRead,
        Code::ArchiveCut => Cause::DamagedArchive,
        Code::LogUnpaired => Cause::UnpairedLog,
        Code::FileTruncated => Cause::Truncation,
        Code::MainMissing => Cause::MissingMain,
        Code::BytesShifted => Cause::ShiftedBytes,
        Code::TextMode => Cause::TextMode,
        Code::StateOverwritten => Cause::Checkpoint,
        Code::WalHeaderDamaged | Code::WalFrameDamaged | Code::WalUnreadable | Code::JournalDamaged => {
            Cause::DamagedLog
        }
        Code::WalDeleted => Cause::DeletedLog,
        Code::WalStale => Cause::StaleWal,
        Code::WalForeign => Cause::ForeignWal,
        Code::JournalStale => Cause::StaleJournal,
        Code::PageCopy => Cause::PageCopy,
        Code::PageCheckFailed | Code::PageMended => Cause::FailedChecks,
        Code::MixedAges => Cause::MixedAges,
        _ => return None,
    })
}

type Groups<'a> = BTreeMap<Cause, Vec<&'a Finding>>;

pub fn incidents(survey: &Survey, findings: &Findings, bad_pages: &[BadPage]) -> Vec<Draft> {
    let damage = || findings.iter().filter(|it| it.severity > Severity::Info);
    let mut groups = Groups::new();
    for (cause, finding) in damage().filter_map(|it| Some((cause_of(it.code)?, it))) {
        groups.entry(cause).or_default().push(finding);
    }
    if groups.contains_key(&Cause::TextMode) {
        let shifts = groups.remove(&Cause::ShiftedBytes).unwrap_or_default();
        groups.entry(Cause::TextMode).or_default().extend(shifts);
        // A page that was solved wrongly looks like one of another age, or like a copy.
        if groups[&Cause::TextMode].iter().any(|it| it.code == Code::TextMode && it.is_loss()) {
            groups.retain(|cause, _| !matches!(cause, Cause::MixedAges | Cause::PageCopy));
        }
    }
    if groups.contains_key(&Cause::Truncation) && !groups.contains_key(&Cause::MissingMain) {
        let cuts = groups.remove(&Cause::DamagedArchive).unwrap_or_default();
        groups.entry(Cause::Truncation).or_default().extend(cuts);
    }
    if groups.contains_key(&Cause::MissingMain) || groups.contains_key(&Cause::Checkpoint) {
        groups.remove(&Cause::Truncation);
    }
    // Pages that are lost or out of date leave wrong pointers and indexes behind, which are then no news.
    let spares_pages =
        |cause: &Cause| matches!(cause, Cause::StaleWal | Cause::ForeignWal | Cause::StaleJournal | Cause::DeletedLog);
    let explained = !bad_pages.is_empty() || !groups.keys().all(spares_pages);
    if !explained {
        for (cause, finding) in damage().filter_map(|it| Some((symptom_of(survey, it)?, it))) {
            groups.entry(cause).or_default().push(finding);
        }
        keep_deepest(&mut groups);
    }
    if groups.is_empty() && bad_pages.is_empty() {
        groups.insert(Cause::Unexplained, damage().collect());
    }
    groups.into_iter().map(|(cause, group)| draft(survey, findings, cause, &group)).collect()
}

/// The cause that a finding suggests when nothing else explains it.
fn symptom_of(survey: &Survey, finding: &Finding) -> Option<Cause> {
    let owner = finding.owner.as_deref().and_then(|name| survey.schema.find(name));
    Some(match finding.code {
        Code::PageMisplaced => owner.and_then(|id| drift_of(survey, id)).unwrap_or(Cause::MisplacedPages),
        Code::OverflowBroken => owner.and_then(|id| drift_of(survey, id)).unwrap_or(Cause::BadPointer),
        Code::PointerInvalid | Code::PageMissing => Cause::BadPointer,
        Code::HeaderDamaged | Code::HeaderWrong => Cause::WrongHeader,
        Code::SchemaDamaged | Code::SchemaRowDropped | Code::SchemaRepaired => Cause::BadSchema,
        Code::ValueJunk => Cause::Overwritten,
        Code::IndexDisagrees => Cause::IndexDrift,
        Code::SearchDrift => Cause::SearchDrift,
        Code::FreelistDamaged | Code::PointerMapDamaged | Code::PagesUnowned => Cause::BadBookkeeping,
        _ => return None,
    })
}

/// What it means that this tree is out of date, if it holds nothing of its own.
fn drift_of(survey: &Survey, id: ObjectId) -> Option<Cause> {
    match survey.schema.table(id) {
        Some(table) => matches!(table.role, Role::Derived(_)).then_some(Cause::SearchDrift),
        None => survey.schema.index(id).map(|_| Cause::IndexDrift),
    }
}

/// Drift means that the tables are sound, and pages go unaccounted for whenever anything else is wrong.
fn keep_deepest(groups: &mut Groups<'_>) {
    if groups.contains_key(&Cause::MisplacedPages) || groups.contains_key(&Cause::BadPointer) {
        groups.retain(|cause, _| !matches!(cause, Cause::IndexDrift | Cause::SearchDrift));
    }
    let others = groups.len() > 1;
    groups.retain(|cause, group| {
        !(others && *cause == Cause::BadBookkeeping && group.iter().all(|it| it.code != Code::FreelistDamaged))
    });
}

fn draft(survey: &Survey, findings: &Findings, cause: Cause, group: &[&Finding]) -> Draft {
    let pages = Vec::from_iter(group.iter().filter_map(|it| it.page).collect::<BTreeSet<_>>());
    let owners = listed(group.iter().filter_map(|it| it.owner.as_deref()).collect::<BTreeSet<_>>());
    let summary = match cause {
        Cause::ReadErrors => format!("{} of the source could not be read.", counted(group.len() as u64, "range")),
        Cause::TextMode => "A program took the file for text and converted it.".to_owned(),
        Cause::Truncation => truncation(survey),
        Cause::ShiftedBytes => format!("Bytes were inserted or removed in {}.", counted(group.len() as u64, "place")),
        Cause::PageCopy => format!("Another page's bytes were written over {}.", page_list(&pages)),
        Cause::MixedAges => "The file holds pages from different moments.".to_owned(),
        Cause::FailedChecks => format!("The check on each page shows changed bytes on {}.", page_list(&pages)),
        Cause::ForeignWal => "The WAL belongs to another database.".to_owned(),
        Cause::StaleWal => "The WAL is of another age than the main file.".to_owned(),
        Cause::StaleJournal => "The journal does not belong to this state of the file.".to_owned(),
        Cause::DamagedLog if group.iter().all(|it| it.code == Code::JournalDamaged) => "The journal is damaged.".into(),
        Cause::DamagedLog => "The WAL is damaged.".to_owned(),
        Cause::MisplacedPages => format!("Sound pages of {owners} do not fit the places that point to them."),
        Cause::BadPointer => format!("Pointers of {owners} lead to the wrong pages."),
        Cause::Overwritten => format!("Something overwrote part of a value in {owners}."),
        Cause::WrongHeader => "The header does not describe this file.".to_owned(),
        Cause::BadSchema => "Rows of the schema are wrong.".to_owned(),
        Cause::IndexDrift => format!("The tables' pages are sound, but their rows disagree with {owners}."),
        Cause::SearchDrift => format!("The tables' pages are sound, but their content disagrees with {owners}."),
        Cause::BadBookkeeping => "The file's record of which pages are in use is wrong.".to_owned(),
        _ => group.first().map(|first| sentence(&first.message)).unwrap_or_default(),
    };
    let mut evidence: Vec<_> = group.iter().map(|it| observation(it)).filter(|it| *it != summary).collect();
    evidence.extend(match cause {
        Cause::Truncation => beyond_the_end(survey, findings),
        Cause::PageCopy => affected_tables(survey, &pages),
        _ => None,
    });
    Draft { cause, summary, evidence, pages }
}

fn observation(finding: &Finding) -> String {
    let owner = finding.owner.as_ref().filter(|owner| !finding.message.contains(*owner));
    let place = match (finding.page.filter(|_| finding.code != Code::FileTruncated), owner) {
        (Some(page), Some(owner)) => format!("Page {page} of {owner}"),
        (Some(page), None) => format!("Page {page}"),
        (None, Some(owner)) => format!("In {owner}"),
        (None, None) => return sentence(&finding.message),
    };
    format!("{place}: {}.", finding.message.trim_end_matches('.'))
}

fn truncation(survey: &Survey) -> String {
    let pager = &survey.pages.pager;
    let (size, page_size) = (pager.main().size(), u64::from(pager.geometry.page_size.get()));
    match survey.pages.stated_count.map(|count| u64::from(count) * page_size).filter(|&whole| whole > size) {
        Some(whole) => {
            format!("The file ends after {} of {} ({}%).", size_text(size), size_text(whole), size * 100 / whole)
        }
        None => format!("The file ends early, after {} bytes.", number(size)),
    }
}

fn beyond_the_end(survey: &Survey, findings: &Findings) -> Option<String> {
    let is_beyond = |page| PageNo::new(page).is_some_and(|page| page.get() > survey.pages.count());
    let missing = findings.iter().filter(|it| it.code == Code::PageMissing && it.page.is_some_and(is_beyond));
    let owners: BTreeSet<_> = missing.filter_map(|it| it.owner.as_deref()).collect();
    (!owners.is_empty()).then(|| format!("Pointers of {} lead past the end.", listed(owners)))
}
