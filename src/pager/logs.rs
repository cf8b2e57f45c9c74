//! The precedence of a WAL's and a journal's images.

use foldhash::HashMap;

use super::{Pager, Place};
use crate::format::{ByteSource, Header, PageNo, PageSize};
use crate::wal::{Frame, Integrity, Journal, JournalRecord, JournalState, WAL_INDEX_START_LEN, Wal, WalIndex};

/// A source's logs, parsed.
#[derive(Clone, Default)]
pub struct Logs {
    pub wal: Option<Wal>,
    pub journal: Option<Journal>,
    pub wal_index: Option<WalIndex>,
}

/// Which logs are replayed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replay {
    /// Roll the journal back.
    pub journal: bool,
    /// Apply the committed frames among this many of the WAL's first.
    pub wal_frames: usize,
    /// The user named the WAL, so it is believed even where the main file does not fit it.
    pub insists_on_wal: bool,
    /// The WAL or journal is another database's, so none of its images may stand in for a lost page.
    pub foreign: bool,
    /// Nothing settles whether the journal's transaction committed, so both versions of its pages are in doubt.
    pub doubts_journal: bool,
    /// The WAL is set aside, but the pages do not fit together without it either, so it may have their newer versions.
    pub doubts_wal: bool,
}

impl Logs {
    /// `shm` is the source's `-shm` file.
    pub fn new(mut wal: Option<Wal>, journal: Option<Journal>, shm: Option<&impl ByteSource>) -> Self {
        let wal_index = shm.and_then(|file| {
            let index = WalIndex::parse(&file.read(0, WAL_INDEX_START_LEN))?;
            if let Some(wal) = &mut wal {
                index.leave_out_unfinished(wal);
                index.name_pages(file, wal);
            }
            Some(index)
        });
        Self { wal, journal, wal_index }
    }

    /// The `-shm` file if it knows all that the WAL does, and how many of the frames that it counts the WAL has.
    pub fn indexed_frames(&self) -> Option<(WalIndex, u32)> {
        self.wal_index.and_then(|index| Some((index, index.frames_in(self.wal.as_ref())?)))
    }

    pub fn frame(&self, at: u32) -> Option<&Frame> {
        self.wal.as_ref()?.frames.get(at as usize)
    }

    /// Whether a frame's write was lost whole, so that it still has some page of an earlier generation.
    pub(super) fn was_never_written(&self, at: u32) -> bool {
        let Some((frame, next)) = self.frame(at).zip(self.frame(at.saturating_add(1))) else { return false };
        let current = self.wal.as_ref().and_then(|wal| wal.generations.first());
        frame.integrity == Integrity::Destroyed
            && frame.salts == next.salts
            && current.is_some_and(|current| current.follows(frame.salts))
    }

    pub fn record(&self, at: u32) -> Option<&JournalRecord> {
        self.journal.as_ref()?.records.get(at as usize)
    }

    pub fn frames(&self, size: PageSize) -> impl DoubleEndedIterator<Item = (u32, &Frame)> {
        let frames = self.wal.as_ref().filter(|wal| wal.page_size == size).map_or(&[][..], |wal| &wal.frames);
        frames.iter().enumerate().map(|(at, frame)| (at as u32, frame))
    }

    pub(super) fn replayed_frames(&self, replay: Replay, size: PageSize) -> impl Iterator<Item = (u32, &Frame)> {
        self.frames(size).take(replay.wal_frames).filter(|(_, it)| it.generation == 0 && it.committed)
    }

    pub fn records(&self, size: PageSize) -> impl Iterator<Item = (u32, &JournalRecord)> {
        (0..).zip(self.journal.iter().filter(move |journal| journal.page_size == size).flat_map(|it| &it.records))
    }

    /// Whether a rollback would replay this record. A journal that looks cold may only have lost its header.
    pub fn rolls_back(&self, record: &JournalRecord) -> bool {
        let cold = self.journal.as_ref().filter(|journal| journal.state == JournalState::Cold);
        let segment = cold.and_then(|journal| journal.segments.get((record.segment as usize).checked_sub(1)?));
        record.current || segment.is_some_and(|segment| segment.newest)
    }

    /// The logged image that counts for each page, and the database's size after the replay.
    pub(super) fn overlay(&self, replay: Replay, size: PageSize) -> (HashMap<PageNo, Place>, Option<u32>) {
        let (mut overlay, mut pages) = (HashMap::default(), None);
        if replay.journal {
            // The first image of a page is the one from before the transaction.
            for (at, record) in self.records(size).filter(|(_, record)| self.rolls_back(record)) {
                if let Some(page) = record.page {
                    overlay.entry(page).or_insert(Place::JournalRecord(at));
                }
            }
            pages = self.journal.as_ref().and_then(|journal| journal.original_pages);
        }
        for (at, frame) in self.replayed_frames(replay, size) {
            if let Some(page) = frame.page {
                overlay.insert(page, Place::WalFrame(at));
            }
            if !frame.is_damaged() {
                pages = frame.commit_size.or(pages);
            }
        }
        (overlay, pages)
    }

    /// Every undamaged image that was once the committed state of its page, the newest first.
    pub(super) fn committed_images(&self, replay: Replay, size: PageSize) -> Vec<(PageNo, Place)> {
        if replay.foreign {
            return Vec::new();
        }
        let mut frames: Vec<_> = self.frames(size).rev().filter(|(_, it)| it.committed && !it.is_damaged()).collect();
        frames.sort_by_key(|(_, frame)| frame.generation);
        // A transaction can write a page twice, and only its last image was committed.
        let mut seen = foldhash::HashSet::default();
        frames.retain(|(_, frame)| seen.insert((frame.generation, frame.transaction, frame.page)));
        let from_wal = frames.into_iter().filter_map(|(at, frame)| Some((frame.page?, Place::WalFrame(at))));
        let from_journal = self.records(size).filter(|(_, record)| record.sound);
        from_wal.chain(from_journal.filter_map(|(at, record)| Some((record.page?, Place::JournalRecord(at))))).collect()
    }
}

impl Pager {
    /// How many committed frames the `-shm` file counts that are neither applied nor copied, if there are any.
    pub fn frames_known_only_to_shm(&self) -> Option<u32> {
        let (index, frames) = self.logs.indexed_frames()?;
        // Frames that are applied hide the newer pages that a checkpoint has left in the main file.
        let has = if self.logs.replayed_frames(self.replay, index.page_size).next().is_some() {
            frames
        } else {
            index.copied
        };
        let header = Header::new(&self.page(PageNo::FIRST)?.bytes);
        let is_its_own =
            index.page_size == self.geometry.page_size && (header.wal_mode() || !header.has_sound_layout());
        Some(index.committed - has).filter(|&lost| lost > 0 && is_its_own)
    }
}
