//! Every image of every page, and which one counts.

mod checkpoint;
mod checks;
mod commits;
mod freelist;
mod grid;
mod logs;
mod overflow;
mod pointer_map;
mod torn_records;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

pub use checks::{Checks, Flaw, Flaws};
pub use commits::Commits;
pub use freelist::Trunk;
pub use grid::{Grid, Patch, Segment};
pub use logs::{Logs, Replay};
pub use overflow::leading_values;
pub use pointer_map::{MapEntry, ends_unlike_pointer_map, looks_like_pointer_map, starts_like_pointer_map};

use crate::format::{ByteSource, Geometry, Header, Image, PageNo, limits};
use crate::source::{Source, SourceFile};

/// Where an image of a page lies. Frames and records are positions in [`Logs`], from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    Main,
    WalFrame(u32),
    JournalRecord(u32),
}

/// The database as of its last commit: the main file, with a journal rolled back and a WAL laid over it.
#[derive(Clone)]
pub struct Pager {
    pub source: Arc<Source>,
    pub logs: Arc<Logs>,
    pub geometry: Geometry,
    pub grid: Arc<Grid>,
    /// The main file as it was before a conversion to text, if it has been through one.
    restored: Option<Arc<SourceFile>>,
    /// The ranges of the main file that are known to be unreadable, in order.
    unreadable: Arc<[Range<u64>]>,
    /// `None` if its pages are plain and have no checks.
    checks: Option<Arc<Checks>>,
    replay: Replay,
    overlay: HashMap<PageNo, Place>,
    /// The bytes of the main file's pages for which the rollback has only zeros.
    not_rolled_back: HashMap<PageNo, Range<usize>>,
    logged_size: Option<u32>,
    page_count: u32,
}

impl Pager {
    /// A view of the main file alone.
    pub fn new(
        source: Arc<Source>,
        restored: Option<Arc<SourceFile>>,
        logs: Arc<Logs>,
        geometry: Geometry,
        grid: Grid,
    ) -> Self {
        let (page_count, overlay, replay) = (grid.page_count(), HashMap::default(), Replay::default());
        let (grid, unreadable) = (Arc::new(grid), restored.as_deref().unwrap_or(&source.main).unreadable().into());
        let (checks, logged_size, not_rolled_back) = (None, None, HashMap::default());
        Self {
            source,
            logs,
            geometry,
            grid,
            restored,
            unreadable,
            checks,
            replay,
            overlay,
            not_rolled_back,
            logged_size,
            page_count,
        }
    }

    /// The same files with these logs replayed.
    pub fn replaying(&self, replay: Replay) -> Self {
        let (mut overlay, logged_size) = self.logs.overlay(replay, self.geometry.page_size);
        let not_rolled_back = self.without_torn_records(&mut overlay);
        // A journal that has lost its header has lost the size too, but the page 1 that it restores has it.
        let first = || self.image(PageNo::FIRST, overlay.get(&PageNo::FIRST).copied().unwrap_or(Place::Main));
        let logged_size = logged_size.or_else(|| Header::new(&first().filter(|_| replay.journal)?.bytes).page_count());
        // A log can name any page number; what is kept for each page must stay in proportion to the input.
        let logged = u32::try_from(overlay.len()).unwrap_or(u32::MAX);
        let reach = self
            .grid
            .page_count()
            .saturating_add(logged.saturating_mul(limits::ABSENT_PER_PAGE).max(limits::ABSENT_PAGES));
        let end = logged_size.unwrap_or(u32::MAX).min(reach);
        overlay.retain(|page, _| page.get() <= end);
        let page_count = overlay.keys().map(|page| page.get()).fold(self.grid.page_count().min(end), u32::max);
        Self { replay, overlay, not_rolled_back, logged_size, page_count, ..self.clone() }
    }

    /// The same files with their pages found in other places.
    pub fn regridded(&self, grid: Grid) -> Self {
        Self { grid: Arc::new(grid), ..self.clone() }.replaying(self.replay)
    }

    pub fn replay(&self) -> Replay {
        self.replay
    }

    /// The highest page of which any bytes exist.
    pub fn page_count(&self) -> u32 {
        self.page_count
    }

    /// The size in pages that the replayed logs give the database.
    pub fn logged_size(&self) -> Option<u32> {
        self.logged_size
    }

    pub fn main(&self) -> &SourceFile {
        self.restored.as_deref().unwrap_or(&self.source.main)
    }

    /// Where the image that counts lies.
    #[inline]
    pub fn place(&self, page: PageNo) -> Place {
        if self.overlay.is_empty() { Place::Main } else { self.overlay.get(&page).copied().unwrap_or(Place::Main) }
    }

    /// The image that counts; `None` if the page is missing.
    #[inline]
    pub fn page(&self, page: PageNo) -> Option<Image<'_>> {
        (page.get() <= self.page_count).then(|| self.image(page, self.place(page)))?
    }

    /// Whether the image that counts is all there and beyond doubt. It is not read for that.
    pub fn is_certain(&self, page: PageNo) -> bool {
        match self.place(page) {
            _ if self.fails_check(page) || self.not_rolled_back.contains_key(&page) => false,
            Place::Main if self.flaw(page).is_some() => true,
            Place::Main if !self.grid.doubt(page).is_empty() || !self.grid.unknown(page).is_empty() => false,
            Place::Main if self.grid.patch(page).is_some() => true,
            Place::Main => self.grid.offset(page).is_some_and(|at| {
                at + self.geometry.usable() as u64 <= self.main().size() && self.unreadable_part(at).is_empty()
            }),
            place => self.is_sound(place),
        }
    }

    /// Whether the bytes prove that the image that counts is this page's, and not a neighbour's. That can be in doubt
    /// only after bytes were removed from the main file or inserted into it.
    pub fn is_numbered_surely(&self, page: PageNo) -> bool {
        self.place(page) != Place::Main || self.grid.is_numbered_surely(page)
    }

    /// Whether no more of the main file has proved unreadable since this view was made.
    pub fn is_up_to_date(&self) -> bool {
        self.main().unreadable() == *self.unreadable
    }

    /// If the image that counts is the main file's and not all of it could be read: its offset, and which part.
    pub fn unreadable_bytes(&self, page: PageNo) -> Option<(u64, Range<usize>)> {
        let offset = self.grid.offset(page).filter(|_| self.place(page) == Place::Main)?;
        Some((offset, self.unreadable_part(offset))).filter(|(_, part)| !part.is_empty())
    }

    /// Takes in the read errors that have shown since this view was made.
    pub fn note_read_errors(&mut self) {
        self.unreadable = self.main().unreadable().into();
    }

    /// What could not be read of the page at `offset` of the main file.
    fn unreadable_part(&self, offset: u64) -> Range<usize> {
        let end = offset + u64::from(self.geometry.page_size.get());
        let later = &self.unreadable[self.unreadable.partition_point(|range| range.end <= offset)..];
        match &later[..later.partition_point(|range| range.start < end)] {
            [] => 0..0,
            within => {
                let (first, last) = (within[0].start.max(offset), within[within.len() - 1].end.min(end));
                (first - offset) as usize..(last - offset) as usize
            }
        }
    }

    fn is_sound(&self, place: Place) -> bool {
        match place {
            Place::Main => true,
            Place::WalFrame(at) => self.logs.frame(at).is_some_and(|frame| !frame.is_damaged()),
            Place::JournalRecord(at) => self.logs.record(at).is_some_and(|record| record.sound),
        }
    }

    /// The file that holds an image, and the image's offset in it.
    pub fn locate(&self, page: PageNo, place: Place) -> Option<(&SourceFile, u64)> {
        match place {
            Place::Main => Some((self.main(), self.grid.offset(page)?)),
            Place::WalFrame(at) => {
                let frame = self.logs.frame(at)?;
                Some((self.source.wal_file(frame.in_wal2)?, frame.data_offset))
            }
            Place::JournalRecord(at) => Some((self.source.journal.as_ref()?, self.logs.record(at)?.data_offset)),
        }
    }

    /// The offset of the image that counts, in its file.
    pub fn offset(&self, page: PageNo) -> Option<u64> {
        self.locate(page, self.place(page)).map(|(_, offset)| offset)
    }

    /// An image as SQLite saw it.
    pub fn image(&self, page: PageNo, place: Place) -> Option<Image<'_>> {
        let stored = self.stored_image(page, place);
        let Some(checks) = &self.checks else { return stored };
        stored.map(|stored| checks.decode(page, place, stored))
    }

    fn stored_image(&self, page: PageNo, place: Place) -> Option<Image<'_>> {
        let size = self.geometry.page_size.bytes();
        if let Some(patch) = self.grid.patch(page).filter(|_| place == Place::Main) {
            return Some(Image {
                bytes: Cow::Borrowed(&patch.bytes),
                doubt: self.grid.doubt(page),
                unknown: &[],
                present: size,
            });
        }
        if matches!(place, Place::WalFrame(at) if self.logs.was_never_written(at)) {
            return None;
        }
        let (file, offset) = self.locate(page, place)?;
        let mut bytes = file.read(offset, size);
        let present = bytes.len();
        if present < size {
            bytes.to_mut().resize(size, 0);
        }
        let doubt = match place {
            Place::Main => {
                let uncommitted = self.not_rolled_back.get(&page).cloned().unwrap_or_default();
                grid::covering(grid::covering(self.unreadable_part(offset), self.grid.doubt(page)), uncommitted)
            }
            _ if self.is_sound(place) => 0..0,
            _ => 0..size,
        };
        let unknown = if place == Place::Main { self.grid.unknown(page) } else { &[] };
        (present > 0).then_some(Image { bytes, doubt, unknown, present })
    }

    /// Committed images that a later one has replaced or that a set-aside log holds, by page, the newest first.
    pub fn earlier_images(&self) -> HashMap<PageNo, Vec<Place>> {
        let mut images: HashMap<PageNo, Vec<Place>> = HashMap::default();
        for (page, place) in self.logs.committed_images(self.replay, self.geometry.page_size) {
            if self.place(page) != place {
                images.entry(page).or_default().push(place);
            }
        }
        // Under a journal's image lies uncommitted data; under a WAL's, the last checkpoint.
        for (&page, place) in &self.overlay {
            if matches!(place, Place::WalFrame(_)) && self.grid.offset(page).is_some() {
                let list = images.entry(page).or_default();
                let current = |place: &Place| matches!(place, Place::WalFrame(at) if self.logs.frame(*at).is_some_and(|f| f.generation == 0));
                list.insert(list.iter().take_while(|place| current(place)).count(), Place::Main);
            }
        }
        images
    }
}
