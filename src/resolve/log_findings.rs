//! Saying what became of each log.

use super::journal_signs::{is_unfinished, lacks_only_first_page, may_have_been_hot};
use super::logs::LogChoice;
use super::objection::Objection;
use super::wal::committed;
use crate::finding::{Code, Finding, Findings};
use crate::format::{ByteSource, PageNo};
use crate::pager::{Commits, Pager, Place, Replay};
use crate::wal::{Integrity, JournalState, Salts};
use crate::words::counted;

pub fn report(pager: &Pager, choice: &LogChoice, findings: &mut Findings) {
    report_wal(pager, choice.against_wal, findings);
    findings.extend(lost_commits(pager));
    report_journal(pager, choice.against_journal, findings);
}

pub fn report_wal(pager: &Pager, objection: Option<Objection>, findings: &mut Findings) {
    let Some(wal) = &pager.logs.wal else {
        if pager.source.wal.as_ref().is_some_and(|file| file.read(0, 1 << 16).iter().skip(32).any(|&byte| byte != 0)) {
            findings.push(Finding::new(
                Code::WalUnreadable,
                "the WAL holds no frame that can be read; commits in it may be lost",
            ));
        }
        return;
    };
    if let Some(Objection { is_foreign, is_proved, reason }) = objection {
        let message = format!("the WAL was set aside because {reason}; name it with --wal to insist on it");
        findings.push(
            Finding::new(if is_foreign { Code::WalForeign } else { Code::WalStale }, message).loss_if(!is_proved),
        );
        return;
    }
    if !wal.header_sound {
        findings.push(
            Finding::new(Code::WalHeaderDamaged, "the WAL's header is damaged, so SQLite would ignore its commits")
                .offset(0),
        );
    }
    for frame in committed(wal).filter(|frame| frame.is_damaged()) {
        let superseded = frame.page.is_some_and(|page| pager.place(page) != Place::WalFrame(frame.number - 1));
        let effect = if superseded { "a later frame replaces it" } else { "its page may be out of date or wrong" };
        let finding = Finding::new(Code::WalFrameDamaged, format!("WAL frame {} is damaged; {effect}", frame.number));
        findings.push(finding.page(frame.page).offset(frame.data_offset).loss_if(!superseded));
    }
    findings.extend(wal.doubt().map(|doubt| Finding::new(Code::WalFrameDamaged, doubt).loss_if(true)));
    if committed(wal).any(|frame| {
        frame.page.is_some_and(|page| page.get() > pager.page_count() && Some(page.get()) <= pager.logged_size())
    }) {
        findings.push(Finding::new(Code::LimitReached, "the WAL holds pages far past the end of the main file"));
    }
    let (applied, commits) =
        (committed(wal).count(), committed(wal).filter(|frame| frame.commit_size.is_some()).count());
    if applied > 0 {
        let unsummed = committed(wal).find(|it| it.integrity == Integrity::Unverifiable && it.salts == Salts(0, 0));
        let limit = unsummed.map(|it| format!("; SQLite would stop at frame {}, which has no checksum", it.number));
        let (commits, frames) = (counted(commits as u64, "commit"), counted(applied as u64, "WAL frame"));
        let message = format!("applied {commits} in {frames}{}", limit.unwrap_or_default());
        findings.push(Finding::new(Code::WalApplied, message));
    }
    let pending = wal.frames.iter().filter(|frame| frame.abandoned || (frame.is_current() && !frame.committed)).count();
    if pending > 0 {
        let why = if wal.doubtful_tail() { "no sound commit ends" } else { "never committed" };
        let message = format!("left out {} that {why}", counted(pending as u64, "WAL frame"));
        findings.push(Finding::new(Code::WalUncommitted, message));
    }
    if wal.is_torn && pager.logs.indexed_frames().is_none() {
        findings.push(torn_end(pager));
    }
}

/// A power cut also ends a WAL inside a page. It loses no frame that a checkpoint has copied, but a cut can.
fn torn_end(pager: &Pager) -> Finding {
    let message = "the WAL ends inside a frame, as after a power cut or on a full disk";
    if Commits::of(pager).main_pages().may_be_ahead() {
        let message = format!("{message}, and a checkpoint may have copied later commits; compare with --no-wal");
        Finding::new(Code::WalFrameDamaged, message).loss_if(true)
    } else {
        Finding::new(Code::WalUncommitted, format!("{message}; if it was cut short, commits are lost"))
    }
}

/// The commits that the `-shm` file counts, and that the result lacks.
fn lost_commits(pager: &Pager) -> Option<Finding> {
    let lost = counted(pager.frames_known_only_to_shm()?.into(), "committed frame");
    let (code, cause) = match &pager.source.wal {
        Some(file) if file.size() > 0 => (Code::WalFrameDamaged, "the WAL is damaged, cut short or copied earlier"),
        // SQLite leaves a `-shm` file behind if it checkpoints under an exclusive lock, so that alone proves nothing.
        _ if pager.logs.wal_index?.pages <= pager.page_count() => return None,
        _ => (Code::WalDeleted, "the WAL is missing or empty"),
    };
    let message = format!(
        "{cause}: the -shm file counts {lost} that the result lacks. If it is left over from another copy, move it away"
    );
    Some(Finding::new(code, message).loss_if(true))
}

fn report_journal(pager: &Pager, objection: Option<Objection>, findings: &mut Findings) {
    let Some(journal) = &pager.logs.journal else {
        if pager.source.journal.as_ref().is_some_and(|file| file.read(0, 8).iter().any(|&byte| byte != 0)) {
            let message =
                "the journal cannot be read; if it was hot, the file holds part of a transaction that never committed";
            findings.push(Finding::new(Code::JournalDamaged, message).loss_if(true));
        }
        return;
    };
    if let Some(Objection { is_proved, reason, .. }) = objection.filter(|_| journal.state != JournalState::Cold) {
        let message = format!("the journal was set aside because {reason}; name it with --journal to insist on it");
        findings.push(Finding::new(Code::JournalStale, message).loss_if(!is_proved));
        return;
    }
    if !pager.replay().journal && may_have_been_hot(pager, journal) {
        let message = "the journal has lost its start, so its transaction may not have committed; --journal undoes it";
        findings.push(Finding::new(Code::JournalDamaged, message).offset(0).loss_if(true));
        return;
    }
    if !pager.replay().journal && lacks_only_first_page(pager, journal) {
        let message =
            "page 1 does not count the journal's transaction, so it may not have committed; --journal undoes it";
        findings.push(Finding::new(Code::JournalDamaged, message).page(PageNo::FIRST).loss_if(true));
        return;
    }
    if !pager.replay().journal {
        findings
            .push(Finding::new(Code::JournalCold, "the journal's transaction had ended, so it was not rolled back"));
        return;
    }
    let replayed = || journal.records.iter().filter(|record| pager.logs.rolls_back(record));
    findings.push(Finding::new(
        Code::JournalRolledBack,
        format!("an unfinished transaction was rolled back, by {}", counted(replayed().count() as u64, "page")),
    ));
    if journal.state != JournalState::Hot && replayed().any(|it| it.page.is_some_and(|page| differs(pager, page))) {
        findings.push(
            Finding::new(Code::JournalDamaged, "the journal's header is damaged; its records were found without it")
                .offset(0),
        );
    }
    if journal.state != JournalState::Hot && !is_unfinished(&pager.replaying(Replay::default()), journal) {
        let message = match pager.main().size() {
            0 => "the journal is all there is, and its pages are from before the last commit",
            _ => "only the fit of the pages says that the transaction did not commit; --no-journal keeps it",
        };
        findings.push(Finding::new(Code::JournalRolledBack, message).loss_if(true));
    } else if pager.replay().doubts_journal {
        let message =
            "the pages fit together worse after the rollback, so the journal may be an old one; try --no-journal";
        findings.push(Finding::new(Code::JournalRolledBack, message).loss_if(true));
    }
    for record in replayed().filter(|record| record.is_damaged()) {
        let finding = Finding::new(Code::JournalDamaged, format!("journal record {} is damaged", record.number));
        findings.push(finding.page(record.page).offset(record.data_offset).loss_if(true));
    }
    if journal.records_missing {
        findings.push(
            Finding::new(Code::JournalDamaged, "journal records are missing, so some uncommitted changes may remain")
                .loss_if(true),
        );
    }
    if journal.names_super_journal {
        let message = "the transaction spanned several databases, and may have committed; --no-journal keeps it";
        findings.push(Finding::new(Code::JournalRolledBack, message).loss_if(true));
    }
}

/// Whether the rollback changes this page. A journal that was never synced restores only what is already there.
fn differs(pager: &Pager, page: PageNo) -> bool {
    pager.image(page, Place::Main).map(|image| image.bytes) != pager.page(page).map(|image| image.bytes)
}
