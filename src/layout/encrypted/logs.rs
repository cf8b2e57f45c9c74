//! The logs of an encrypted database. Their headers are plain, and their sums are over the ciphertext.

use rayon::prelude::*;

use crate::codec::Cipher;
use crate::finding::{Code, Finding, Findings};
use crate::format::{ByteSource, PageNo};
use crate::layout::wal_break::{CHECKABLE_RUN, MISNUMBERED};
use crate::pager::{Flaw, Flaws, Logs, Place};
use crate::source::{Source, SourceFile};
use crate::wal::{Correction, Frame, Integrity, Journal, JournalState, Wal};

/// Each break costs a pass over the list of frames. A log with more of them is plainly damaged.
const EXAMINED_BREAKS: usize = 64;
/// The size of a frame's commit mark, which is all that its sum covers and its HMAC does not.
const COMMIT_MARK_BYTES: usize = 4;

const UNDECIDED: &str = "a WAL frame fails its checksum, and the commits behind it may be ones that SQLite had \
    abandoned after a torn write; they were applied";

/// One image in a log.
pub struct Logged<'a> {
    pub page: PageNo,
    pub place: Place,
    pub file: &'a SourceFile,
    pub offset: u64,
}

/// The logs, without one that another key or salt has written.
pub fn read(source: &Source, cipher: &Cipher, findings: &mut Findings) -> Logs {
    let size = cipher.geometry.page_size;
    let passes = |file: &SourceFile, page: Option<PageNo>, offset| {
        page.is_some_and(|page| cipher.passes(page, &file.read(offset, size.bytes())))
    };
    let wal = source.wal.as_ref().and_then(|file| {
        let mut wal = Wal::parse(file, Some(size))?;
        let mut whole = wal.frames.iter().filter(|it| it.integrity == Integrity::Verified).peekable();
        if wal.page_size == size && whole.peek().is_some() && !whole.any(|it| passes(file, it.page, it.data_offset)) {
            let message = "the WAL was set aside because it was written with another key or salt";
            findings.push(Finding::new(Code::WalForeign, message));
            return None;
        }
        mend_frames(&mut wal, file, cipher, findings);
        settle_breaks(&mut wal, file, cipher);
        Some(wal)
    });
    let journal = source.journal.as_ref().and_then(|file| {
        let journal = Journal::parse(file, Some(size))?;
        let mut whole = journal.records.iter().filter(|it| it.sound);
        let can_tell = journal.page_size == size && whole.clone().nth(1).is_some();
        if can_tell && !whole.any(|it| passes(file, it.page, it.data_offset)) {
            let message = "the journal was set aside because it was written with another key or salt";
            findings.extend((journal.state != JournalState::Cold).then(|| Finding::new(Code::JournalStale, message)));
            return None;
        }
        Some(journal)
    });
    if source.wal2.as_ref().is_some_and(|file| file.size() > 0) {
        findings.push(Finding::new(Code::WalUnreadable, "the -wal2 file of an encrypted database is not read"));
    }
    Logs::new(wal, journal, source.shm.as_ref())
}

/// Where a small correction makes a frame's sum hold, the HMAC shows whether the page itself is as it was written.
fn mend_frames(wal: &mut Wal, file: &SourceFile, cipher: &Cipher, findings: &mut Findings) {
    for at in wal.failed_frames().into_iter().take(EXAMINED_BREAKS) {
        let Some((page, failed)) = wal.frames[at].page.zip(wal.failed_frame(file, at)) else { continue };
        // SQLCipher 3 pads a page behind its HMAC.
        let is_in_padding = |correction: &Correction| {
            let Correction::Page(offsets) = correction else { return false };
            let mut changed = failed.page.clone();
            offsets.iter().for_each(|&at| changed[at] ^= 1);
            cipher.passes(page, &changed)
        };
        let other = failed.other_page().filter(|&other| cipher.passes(other, &failed.page));
        if !cipher.has_mac() {
            other.into_iter().for_each(|_| wal.add_doubt(MISNUMBERED));
        } else if other.is_some()
            || (cipher.passes(page, &failed.page) && failed.small_corrections(CHECKABLE_RUN).iter().any(is_in_padding))
        {
            (wal.frames[at].page, wal.frames[at].integrity) = (other.or(Some(page)), Integrity::Verified);
            let Frame { number, page, data_offset, .. } = wal.frames[at];
            let message = format!("WAL frame {number} is damaged, but its page passes its own check");
            findings.push(Finding::new(Code::WalFrameDamaged, message).page(page).offset(data_offset).loss_if(false));
        }
    }
}

/// A frame that fails its sum is either damaged or the first that SQLite abandoned, and its HMAC says which.
fn settle_breaks(wal: &mut Wal, file: &SourceFile, cipher: &Cipher) {
    for at in wal.breaks().into_iter().take(EXAMINED_BREAKS) {
        let Some((page, failed)) = wal.frames[at].page.zip(wal.failed_frame(file, at)) else { continue };
        if !cipher.passes(page, &failed.page) {
            continue;
        }
        let has_right_sum = wal.frames.get(at + 1).is_some_and(|next| next.integrity == Integrity::Verified);
        // New commits overwrite the start of what was abandoned, so the first old frame comes right after one.
        let follows_commit = wal.frames[at - 1].commit_size.is_some();
        if cipher.has_mac()
            && has_right_sum
            && follows_commit
            && !failed.small_corrections(COMMIT_MARK_BYTES).contains(&Correction::Header)
        {
            return wal.abandon_from(at);
        }
        wal.add_doubt(UNDECIDED);
    }
}

/// The images that have this cipher's page size.
pub fn images<'a>(source: &'a Source, logs: &Logs, cipher: &Cipher) -> Vec<Logged<'a>> {
    let size = cipher.geometry.page_size;
    let frames = logs.frames(size).filter_map(|(at, it)| {
        Some(Logged { page: it.page?, place: Place::WalFrame(at), file: source.wal.as_ref()?, offset: it.data_offset })
    });
    let records = logs.records(size).filter_map(|(at, it)| {
        let (page, file) = it.page.zip(source.journal.as_ref())?;
        Some(Logged { page, place: Place::JournalRecord(at), file, offset: it.data_offset })
    });
    frames.chain(records).collect()
}

pub fn failures(source: &Source, logs: &Logs, cipher: &Cipher) -> Flaws {
    let fails = |it: &Logged<'_>| !cipher.passes(it.page, &it.file.read(it.offset, cipher.geometry.page_size.bytes()));
    images(source, logs, cipher).into_par_iter().filter(fails).map(|it| ((it.page, it.place), Flaw::FAILED)).collect()
}

/// A record's sum samples one byte in 200 and leaves out its page number, so the HMAC has the last word.
pub fn judge_records(logs: &mut Logs, flaws: &Flaws) {
    for (at, record) in (0..).zip(logs.journal.iter_mut().flat_map(|journal| &mut journal.records)) {
        if let Some(flaw) = record.page.and_then(|page| flaws.get(&(page, Place::JournalRecord(at)))) {
            record.sound &= flaw.is_mended;
        }
    }
}
