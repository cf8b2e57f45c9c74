//! The write-ahead log.

mod chain;
mod checksum;
mod generations;
mod layout;
mod pair;
mod realign;
mod repair;
#[cfg(test)]
mod tests;

pub use checksum::{Checksum, WordOrder};
pub use layout::{FRAME_HEADER_LEN, HEADER_LEN as WAL_HEADER_LEN, WalHeader, is_in_frame};
use layout::{FrameHeader, Layout};
pub use realign::Realignment;
pub use repair::{Correction, FailedFrame};

use std::cmp::Ordering;

use crate::format::{ByteSource, PageNo, PageSize};

/// A limit on a WAL's size that is counted in frames is usually a multiple of this, or a power of two.
const ROUND_FRAMES: usize = 50;

/// The pair of numbers that marks the frames of one generation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Salts(pub u32, pub u32);

/// How far a frame can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integrity {
    /// The sum vouches for its page number, commit mark and data.
    Verified,
    /// Its header fits, but the sum of the frame before is gone, or SQLite never wrote its own.
    Unverifiable,
    /// Its header fits but its sum does not. That is normal in a transaction that is still open.
    DataDamaged,
    /// Its header is junk.
    Destroyed,
}

impl Integrity {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Unverifiable => "unverifiable",
            Self::DataDamaged => "data_damaged",
            Self::Destroyed => "destroyed",
        }
    }
}

/// One image of one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// From 1. The frames of a wal2 database's two files are numbered as one sequence.
    pub number: u32,
    /// It lies in the `-wal2` file.
    pub in_wal2: bool,
    /// Where the page's bytes start in the log.
    pub data_offset: u64,
    /// `None` if the frame's header is destroyed, and no `-shm` file knows it.
    pub page: Option<PageNo>,
    /// The database's page count, in a frame that ends a transaction.
    pub commit_size: Option<u32>,
    /// 0 is the current one, 1 the one before. A destroyed frame has that of the frame before it.
    pub generation: u32,
    /// From 1 within its generation.
    pub transaction: u32,
    /// A trustworthy commit frame of its generation is at or after it.
    pub committed: bool,
    /// SQLite gave it up when it recovered the log, so it does not count as committed whatever its commit marks say.
    pub abandoned: bool,
    pub integrity: Integrity,
    /// As stored.
    pub salts: Salts,
    /// As stored.
    pub checksum: Checksum,
}

impl Frame {
    /// Whether it belongs to the log as it is now: to the current generation, and not to what was abandoned.
    pub fn is_current(&self) -> bool {
        self.generation == 0 && !self.abandoned
    }

    pub fn is_damaged(&self) -> bool {
        matches!(self.integrity, Integrity::DataDamaged | Integrity::Destroyed)
    }

    pub(super) fn is_good_commit(&self) -> bool {
        self.commit_size.is_some() && !self.is_damaged()
    }
}

/// A checked log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wal {
    pub page_size: PageSize,
    pub word_order: WordOrder,
    /// As found, sound or not.
    pub header: WalHeader,
    pub header_sound: bool,
    /// In file order, without the zeros of preallocated space at the end.
    pub frames: Vec<Frame>,
    /// The salts of each generation, the current one first.
    pub generations: Vec<Salts>,
    /// Bytes after the last of `frames`.
    pub trailing_bytes: u64,
    /// The file ends inside a commit frame of the current generation.
    ends_in_commit: bool,
    /// The file ends amid the bytes of a frame of the current generation. A writer that is killed stops between a
    /// frame's header and its page, or behind both.
    pub is_torn: bool,
    /// Why the commits may not be the database's last ones, other than damage at the end.
    doubt: Option<&'static str>,
}

impl Wal {
    /// `None` if this is not a WAL at all. `hint` is the database's page size, which is tried first.
    pub fn parse(bytes: &dyn ByteSource, hint: Option<PageSize>) -> Option<Self> {
        let header = WalHeader::read(bytes)?;
        let sound = header.sound_layout();
        let layout = sound.or_else(|| Layout::infer(bytes, &header, hint))?;
        let recovered_seed = if sound.is_some() { None } else { layout.seed_of_first_frame(bytes) };
        let mut links = chain::check(bytes, layout, recovered_seed.unwrap_or(header.checksum));
        links.truncate(links.iter().rposition(|link| !link.blank).map_or(0, |last| last + 1));
        let (frames, generations) = generations::classify(&links, layout, &header, sound.is_some());
        let end = frames.len() as u32;
        let cut = FrameHeader::of(&layout.frame(bytes, end));
        let trailing_bytes = bytes.size().saturating_sub(layout.offset(end));
        let is_torn = match trailing_bytes.cmp(&(FRAME_HEADER_LEN as u64)) {
            Ordering::Less => trailing_bytes > 0 && frames.last().is_some_and(Frame::is_current),
            Ordering::Equal => false,
            Ordering::Greater => generations.first() == Some(&cut.salts),
        };
        Some(Self {
            page_size: layout.page_size,
            word_order: layout.order,
            header,
            header_sound: sound.is_some(),
            ends_in_commit: cut.commit_size != 0 && generations.first() == Some(&cut.salts),
            is_torn,
            trailing_bytes,
            frames,
            generations,
            doubt: None,
        })
    }

    /// The frame that ends the newest committed transaction.
    pub fn last_commit(&self) -> Option<&Frame> {
        self.frames.get(self.last_commit_position()?)
    }

    fn last_commit_position(&self) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.generation == 0 && frame.committed)
    }

    /// The committed frames that are left of the generation just before the current one, if they surely include its last.
    pub fn end_of_previous_generation(&self) -> &[Frame] {
        let Some((frames, older)) = self.frames_behind_the_current() else { return &[] };
        let committed = &frames[..frames.iter().take_while(|it| it.committed).count()];
        // `journal_size_limit` cuts the file inside a frame, or after a round number of them.
        let is_round = self.frames.len().is_multiple_of(ROUND_FRAMES) || self.frames.len().is_power_of_two();
        let ends_the_file = committed.len() == frames.len() && self.trailing_bytes == 0 && !is_round;
        let is_sound = committed.iter().all(|it| it.integrity == Integrity::Verified)
            && frames
                .iter()
                .all(|it| it.integrity != Integrity::Destroyed && (it.committed || it.commit_size.is_none()));
        if is_sound && (ends_the_file || !older.is_empty()) { committed } else { &[] }
    }

    /// The frames of the generation just before this one, from the first that is verified, and those behind them.
    fn frames_behind_the_current(&self) -> Option<(&[Frame], &[Frame])> {
        let is_next = matches!(self.generations[..], [now, before, ..] if now.0 == before.0.wrapping_add(1));
        // A checkpoint may have copied the frames that `end_after` has dropped.
        let is_entire = self.frames.last().is_some_and(|last| last.number as usize == self.frames.len());
        if !is_next || !is_entire || self.header.is_wal2() {
            return None;
        }
        let start = self.frames.iter().position(|it| it.generation == 1 && it.integrity == Integrity::Verified)?;
        let rest = &self.frames[start..];
        Some(rest.split_at(rest.iter().take_while(|it| it.generation == 1).count()))
    }

    /// The frames of each transaction, in file order.
    pub fn transactions(&self) -> impl Iterator<Item = &[Frame]> {
        self.frames.chunk_by(|a, b| (a.generation, a.transaction) == (b.generation, b.transaction))
    }

    /// Whether [`Self::last_commit`] may not be the database's last commit.
    pub fn doubtful_tail(&self) -> bool {
        self.doubt().is_some()
    }

    /// Why [`Self::last_commit`] may not be the database's last commit, as a finding would say it.
    ///
    /// An ordinary uncommitted tail is not doubtful, even with bad sums; nor are old frames, or zeros up to the end.
    pub fn doubt(&self) -> Option<&'static str> {
        let mut tail = self.frames.iter().filter(|frame| frame.is_current() && !frame.committed);
        let is_damaged = self.ends_in_commit
            || tail.any(|frame| frame.commit_size.is_some() || frame.integrity == Integrity::Destroyed);
        self.doubt.or(is_damaged.then_some("the end of the WAL is damaged, and may have held a commit"))
    }

    pub fn add_doubt(&mut self, reason: &'static str) {
        self.doubt = Some(reason);
    }

    fn doubted(self, reason: &'static str) -> Self {
        Self { doubt: Some(reason), ..self }
    }

    /// The positions of the frames that fail their sum right after one that holds, and have a commit mark at or after
    /// them. SQLite stops at the first.
    pub fn breaks(&self) -> Vec<usize> {
        let end = self.frames.iter().rposition(|frame| frame.is_current() && frame.commit_size.is_some());
        let is_break = |&at: &usize| {
            let (before, frame) = (&self.frames[at - 1], &self.frames[at]);
            (before.integrity, frame.integrity) == (Integrity::Verified, Integrity::DataDamaged)
                && frame.salts == before.salts
        };
        (1..=end.unwrap_or(0)).filter(is_break).collect()
    }

    /// The position of the first frames without sums that were written over others, by a transaction that never ended.
    /// Had it committed, its next frame would have been summed from theirs.
    pub fn unfinished_overwrite(&self) -> Option<usize> {
        let is_unchecked = |it: &Frame| it.is_current() && it.integrity == Integrity::Unverifiable;
        let is_spilled = |it: &Frame| is_unchecked(it) && it.salts == Salts(0, 0) && it.commit_size.is_none();
        // One such frame alone may just have zeros over its header.
        let is_edge = |frames: &[Frame]| match frames {
            [a, b, next] => is_spilled(a) && is_spilled(b) && is_unchecked(next) && next.salts != b.salts,
            _ => false,
        };
        let edge = self.frames.windows(3).position(is_edge)?;
        Some(self.frames[..edge].iter().rposition(|it| !is_spilled(it)).map_or(0, |before| before + 1))
    }

    /// The positions of the committed frames whose data may be what fails their sum, or else their page number.
    pub fn failed_frames(&self) -> Vec<usize> {
        let has_failed = |it: &Frame| it.is_current() && it.committed && it.integrity == Integrity::DataDamaged;
        (0..self.frames.len()).filter(|&at| has_failed(&self.frames[at])).collect()
    }

    /// Forgets what was written after the first `frames` frames. Older generations stay.
    pub fn end_after(&mut self, frames: usize) {
        let mut positions = 0..;
        self.frames.retain(|frame| positions.next() < Some(frames) || frame.generation > 0);
        (self.ends_in_commit, self.is_torn) = (false, false);
    }

    /// As [`Self::abandon_from`], where something else proves that no later frame committed.
    pub(super) fn settle_end(&mut self, at: usize) {
        self.abandon_from(at);
        self.doubt.take_if(|_| !self.frames.iter().take(at).any(Frame::is_damaged));
    }

    /// Ends the current generation before the frame at position `at`.
    pub fn abandon_from(&mut self, at: usize) {
        let committed = self.frames.iter().take(at).rposition(Frame::is_good_commit).map_or(0, |last| last + 1);
        for (position, frame) in self.frames.iter_mut().enumerate().filter(|(_, frame)| frame.generation == 0) {
            (frame.committed, frame.abandoned) = (position < committed, position >= at);
        }
        self.ends_in_commit = false;
    }
}
