//! The commits that the logs still hold, and the pages as they were after each.
//!
//! Commits count from 1. "State N" is the database after commit N, and state 0 the one before the first.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::checkpoint::{self, MainPages, Version};
use super::{Logs, Pager, Place, Replay};
use crate::error::{Error, ErrorKind};
use crate::format::{ByteSource, Geometry, Header, Image, PageNo};
use crate::wal::{Integrity, Journal, JournalState};

struct Written {
    pages: Vec<PageNo>,
    /// How many of the WAL's frames lead up to the end of the commit.
    frames: usize,
}

pub struct Commits {
    last: Pager,
    first: Pager,
    written: Vec<Written>,
    /// In order of their commits.
    versions: BTreeMap<PageNo, Vec<Version>>,
    /// The pages of the main file that a checkpoint may have overwritten, with the last commit that they may be from.
    overwritten: BTreeMap<PageNo, u32>,
    /// The first commit with a damaged frame.
    first_damaged: Option<u32>,
    /// Why no state but the last can be proved.
    doubt: Option<&'static str>,
}

impl Commits {
    /// The commits that lead up to `last`: those of its WAL, or else the one that a persistent journal still holds.
    pub fn of(last: &Pager) -> Self {
        let mut commits = Self {
            last: last.clone(),
            first: last.replaying(Replay { wal_frames: 0, ..last.replay() }),
            written: Vec::new(),
            versions: BTreeMap::new(),
            overwritten: BTreeMap::new(),
            first_damaged: None,
            doubt: None,
        };
        commits.read_wal();
        if let Some(journal) = last.logs.journal.as_ref().filter(|_| commits.written.is_empty()) {
            commits.read_journal(journal);
        }
        commits
    }

    fn read_wal(&mut self) {
        let (logs, mut sizes, mut pages) = (self.last.logs.clone(), Vec::new(), BTreeMap::new());
        for (at, frame) in logs.replayed_frames(self.last.replay(), self.last.geometry.page_size) {
            pages.extend(frame.page.map(|page| (page, Place::WalFrame(at))));
            // A frame that fails its sum may name another page, or have lost its commit mark.
            if frame.page.is_none() || frame.is_damaged() {
                self.first_damaged.get_or_insert(self.count() + 1);
            }
            if let Some(size) = frame.commit_size {
                sizes.push(if frame.integrity == Integrity::DataDamaged { 0 } else { size });
                self.add(std::mem::take(&mut pages), at as usize + 1);
            }
        }
        self.overwritten = checkpoint::overwritten_pages(&self.first, &self.versions, &sizes);
        let lacks_frames = self.first_damaged.is_some() || logs.wal.as_ref().is_some_and(|wal| wal.doubtful_tail());
        if lacks_frames && !self.overwritten.is_empty() {
            self.doubt = Some("a checkpoint may have copied frames into the main file that the WAL has lost since");
        }
    }

    /// A commit in PERSIST mode only zeroes the journal's header. The pages from before it stay.
    fn read_journal(&mut self, journal: &Journal) {
        let (last, replay) = (&self.last, self.last.replay());
        let is_ours = journal.page_size == last.geometry.page_size && !replay.foreign;
        if replay.journal || journal.state != JournalState::Cold || !is_ours {
            return;
        }
        let first = last.replaying(Replay { journal: true, ..replay });
        let bytes = |pager: &Pager, page| pager.page(page).map(|image| image.bytes.into_owned());
        let pages: BTreeMap<_, _> = first.overlay.keys().map(|&page| (page, Place::Main)).collect();
        let counter = |pager| Some(Header::new(&bytes(pager, PageNo::FIRST)?).change_counter());
        let follows = !last.counts_commits() || counter(&first).map(|counter| counter.wrapping_add(1)) == counter(last);
        let has_first_page = pages.contains_key(&PageNo::FIRST);
        if (has_first_page && !follows) || pages.keys().all(|&page| bytes(&first, page) == bytes(last, page)) {
            return;
        }
        let size = last.source.journal.as_ref().map_or(0, ByteSource::size);
        // A transaction journals a page once, and none past the file's end.
        let is_misnumbered = journal.newest_records().count() > pages.len();
        self.doubt = match () {
            () if is_misnumbered || journal.newest_records().any(|record| !record.sound) => {
                Some("records of the journal are damaged")
            }
            () if journal.may_be_cut(size) => Some("the journal seems to be cut short, as journal_size_limit does"),
            () if journal.records_missing => Some("records of the journal are missing"),
            () if !has_first_page => Some("the journal lacks page 1, so nothing ties it to the last commit"),
            () if !last.counts_commits() => Some("nothing ties an encrypted file's journal to the last commit"),
            () => None,
        };
        self.first = first;
        self.add(pages, 0);
    }

    fn add(&mut self, pages: BTreeMap<PageNo, Place>, frames: usize) {
        let commit = self.count() + 1;
        pages.iter().for_each(|(&page, &place)| self.versions.entry(page).or_default().push(Version { commit, place }));
        self.written.push(Written { pages: pages.into_keys().collect(), frames });
    }

    pub fn count(&self) -> u32 {
        self.written.len() as u32
    }

    /// How many images of pages the states are made of.
    pub fn images(&self) -> u64 {
        self.written.iter().map(|it| it.pages.len() as u64).sum::<u64>() + u64::from(self.first.grid.page_count())
    }

    /// How the main file's pages stand to those of the WAL.
    pub fn main_pages(&self) -> MainPages {
        checkpoint::compare(&self.first, &self.versions)
    }

    /// Whether the only commit is the last transaction of a persistent journal.
    pub fn is_of_journal(&self) -> bool {
        self.written.first().is_some_and(|commit| commit.frames == 0)
    }

    /// The error for a number that is not that of a commit.
    pub fn no_such_commit(&self, commit: u32) -> Error {
        let (cause, next_step) = match self.count() {
            0 if self.last.logs.wal.as_ref().is_some_and(|wal| wal.last_commit().is_some()) => (
                "its WAL was set aside".to_owned(),
                "Run `sqlite-rescue inspect` to see why, or name the WAL with --wal to insist on it.",
            ),
            0 => (
                "no log holds any commit".to_owned(),
                "SQLite removes the WAL when the last connection closes. To put deleted rows back without it, run \
                 `sqlite-rescue undo --table NAME`.",
            ),
            1 => ("its log holds only commit 1".to_owned(), "Run `sqlite-rescue history` to see it."),
            count => (format!("its log holds commits 1 to {count}"), "Run `sqlite-rescue history` to list them."),
        };
        let cause = format!("there is no commit {commit}: {cause}");
        Error::new(ErrorKind::Usage, self.last.source.main.path(), cause, next_step)
    }

    fn written(&self, commit: u32) -> Option<&Written> {
        self.written.get((commit as usize).checked_sub(1)?)
    }

    /// The pages that a commit wrote, in order. A journal leaves out those that were free, or beyond the end, before it.
    pub fn pages(&self, commit: u32) -> &[PageNo] {
        self.written(commit).map_or(&[], |written| &written.pages)
    }

    fn version(&self, page: PageNo, state: u32) -> Option<&Version> {
        let versions = self.versions.get(&page)?;
        versions.get(versions.partition_point(|version| version.commit <= state).checked_sub(1)?)
    }

    /// A page in a state; `None` if it is missing or overwritten.
    pub fn page(&self, page: PageNo, state: u32) -> Option<Image<'_>> {
        match self.version(page, state) {
            _ if state >= self.count() => self.last.page(page),
            Some(version) => self.last.image(page, version.place),
            None => self.first.page(page).filter(|_| !self.overwritten.contains_key(&page)),
        }
    }

    /// `last` as it was in a state: a later VACUUM may have reserved more bytes.
    pub fn geometry(&self, state: u32, last: Geometry) -> Geometry {
        let header =
            |state| Some(Header::new(&self.page(PageNo::FIRST, state)?.bytes)).filter(Header::has_sound_layout);
        let reserved = |state| header(state).map(|it| it.reserved());
        let is_as_stated = reserved(self.count()) == Some(last.reserved());
        let fewer = reserved(state).filter(|&reserved| is_as_stated && reserved < last.reserved());
        fewer.and_then(|reserved| last.reserving(reserved)).unwrap_or(last)
    }

    /// The first commit that wrote a page.
    pub fn first_writer(&self, page: PageNo) -> Option<u32> {
        Some(self.versions.get(&page)?.first()?.commit)
    }

    /// Whether the page's image in this state was only in the main file, where a checkpoint may have overwritten it.
    pub fn is_overwritten(&self, page: PageNo, state: u32) -> bool {
        self.overwritten.contains_key(&page) && self.version(page, state).is_none()
    }

    pub fn shows_checkpoint(&self) -> bool {
        !self.overwritten.is_empty()
    }

    /// The pages for which [`Self::is_overwritten`] holds.
    pub fn overwritten_in(&self, state: u32) -> impl Iterator<Item = PageNo> {
        self.overwritten.keys().copied().filter(move |&page| self.is_overwritten(page, state))
    }

    /// Why pages of the states before the last may be of another moment, although nothing shows which.
    pub fn doubt(&self) -> Option<&'static str> {
        self.doubt
    }

    /// Adds a reason for [`Self::doubt`] that the logs alone do not show.
    pub fn doubting(self, why: Option<&'static str>) -> Self {
        Self { doubt: self.doubt.or(why), ..self }
    }

    /// Whether a frame up to this commit is damaged, so that it may have held any page or ended a commit.
    pub fn lacks_a_frame_by(&self, commit: u32) -> bool {
        self.first_damaged.is_some_and(|first| first <= commit)
    }

    /// The files as if nothing had been written after this state. What a checkpoint has copied from later is missing.
    pub fn rewound(&self, state: u32) -> Pager {
        let wal_frames = self.written(state).map_or(0, |written| written.frames);
        let mut logs = Logs::clone(&self.first.logs);
        logs.wal_index = None;
        logs.wal.iter_mut().for_each(|wal| wal.end_after(wal_frames));
        let later = self.overwritten.iter().filter(|&(_, &commit)| commit > state).map(|(&page, _)| page);
        let (logs, grid) = (Arc::new(logs), Arc::new(self.first.grid.without(&later.collect())));
        let geometry = self.geometry(state, self.last.geometry);
        Pager { logs, grid, geometry, ..self.first.clone() }.replaying(Replay { wal_frames, ..self.first.replay() })
    }
}
