//! A WAL in an image: how far it reaches, and whether it is that of a database there.
//!
//! Nothing in a WAL names its database. But SQLite logs whole pages, so the first frame of a leaf repeats the rows
//! that its commit left alone, and only the right main file has those same rows on that page.

use std::collections::BTreeMap;
use std::ops::Range;

use super::pages::{Database, sound_page};
use crate::btree::{BtreePage, PageKind};
use crate::format::{ByteSource, PageNo, PageSize, SECTOR, u32_at};
use crate::source::window::Window;
use crate::wal::{FRAME_HEADER_LEN, Integrity, WAL_HEADER_LEN, Wal};

/// Where the salts lie in the WAL's header, and in a frame's.
const HEADER_SALTS_AT: u64 = 16;
const FRAME_SALTS_AT: u64 = 8;
const SALTS_LEN: usize = 8;
/// After so many frames without its salts, a WAL has ended, and is not merely damaged.
const FOREIGN_FRAMES: usize = 64;
/// Logged pages that are held against a main file, spread over all of them.
const SAMPLES: usize = 256;
/// A frame's page number lies no further than this past the database's size. Other bytes that repeat the salts do.
const GROWTH: u32 = 1 << 20;

pub struct Log {
    pub range: Range<u64>,
    pub salts: Vec<u8>,
    /// It ends as a file does that goes on in another part of the disk.
    pub may_go_on: bool,
    page_size: PageSize,
    /// For a sample of the pages, where their first and their last committed frame have them.
    frames: Vec<(PageNo, [u64; 2])>,
    /// The database's size in pages after the last commit, and at its largest.
    last_size: u32,
    largest_size: u32,
    /// The last page up to `last_size` that no frame holds, so that the main file must. 0 if there is none.
    last_unlogged: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// It is another database's, or of another age.
    No,
    /// Nothing shows whether it fits.
    Unproved,
    /// It fits, and the main file has its commits already.
    Checkpointed,
    Proved,
}

/// Whether the header at `offset` is only that of a frame's page, in the WAL that begins at `start`.
pub fn has_first_page_at(file: &dyn ByteSource, start: u64, page_size: PageSize, offset: u64) -> bool {
    let (first, frame_len) = (start + WAL_HEADER_LEN as u64, (FRAME_HEADER_LEN + page_size.bytes()) as u64);
    let frame = offset.checked_sub(FRAME_HEADER_LEN as u64).filter(|&frame| frame >= first);
    frame.is_some_and(|at| (at - first).is_multiple_of(frame_len) && u32_at(&file.read(at, 4), 0) == Some(1))
}

impl Log {
    /// The WAL whose header is at `start`, and which ends before `limit`.
    pub fn new(file: &dyn ByteSource, start: u64, limit: u64, page_size: PageSize) -> Self {
        let (salts, frame_len) = (file.read(start + HEADER_SALTS_AT, SALTS_LEN), FRAME_HEADER_LEN + page_size.bytes());
        let (mut end, mut foreign) = (start + WAL_HEADER_LEN as u64, 0);
        for frame in (end..limit).step_by(frame_len) {
            if file.read(frame + FRAME_SALTS_AT, SALTS_LEN) == salts {
                (end, foreign) = (limit.min(frame + frame_len as u64), 0);
            } else if foreign == FOREIGN_FRAMES {
                break;
            } else {
                foreign += 1;
            }
        }
        let frames = Wal::parse(&Window::new(file, &(start..end)), None).map(|wal| wal.frames).unwrap_or_default();
        let committed = || frames.iter().filter(|frame| frame.is_current() && frame.committed);
        let mut places = BTreeMap::new();
        for (page, offset) in committed().filter_map(|frame| Some((frame.page?, start + frame.data_offset))) {
            places.entry(page).or_insert([offset; 2])[1] = offset;
        }
        let sizes = || committed().filter_map(|frame| frame.commit_size);
        let last_size = sizes().next_back().unwrap_or(0);
        let is_needed = |page: &PageNo| !places.contains_key(page) && *page != page_size.lock_byte_page();
        let last_unlogged = (1..=last_size).rev().filter_map(PageNo::new).find(is_needed).map_or(0, PageNo::get);
        // A file is split between sectors. Unless that falls before a frame's salts end, it spoils the frame's sum.
        let to_next_sector = (end - start).next_multiple_of(SECTOR as u64) - (end - start);
        let ends_well = frames.last().is_none_or(|frame| frame.integrity == Integrity::Verified);
        let is_whole_frames = (end - start - WAL_HEADER_LEN as u64).is_multiple_of(frame_len as u64);
        let stride = places.len().div_ceil(SAMPLES).max(1);
        Self {
            range: start..end,
            salts: salts.into_owned(),
            may_go_on: !ends_well || !is_whole_frames || to_next_sector < FRAME_SALTS_AT + SALTS_LEN as u64,
            page_size,
            frames: places.into_iter().step_by(stride).collect(),
            last_size,
            largest_size: sizes().max().unwrap_or(0),
            last_unlogged,
        }
    }

    pub fn has_commits(&self) -> bool {
        self.last_size > 0
    }

    /// The pages that [`Self::fit`] compares.
    pub fn compared_pages(&self) -> u64 {
        self.frames.len() as u64
    }

    /// Whether the salts at `offset` are those of a frame. The `-shm` file has them too.
    pub fn is_frame_with_salts_at(&self, file: &dyn ByteSource, offset: u64) -> bool {
        let numbers = offset.checked_sub(FRAME_SALTS_AT).map(|start| file.read(start, 8)).unwrap_or_default();
        let most = self.largest_size.saturating_add(GROWTH);
        let is_header = offset
            .checked_sub(HEADER_SALTS_AT)
            .is_some_and(|start| file.read(start, 3) == file.read(self.range.start, 3));
        !is_header
            && u32_at(&numbers, 0).is_some_and(|page| (1..=most).contains(&page))
            && u32_at(&numbers, 4).is_some_and(|size| size <= most)
    }

    /// Whether `database` has a WAL, and pages of this one's size.
    pub fn has_settings_of(&self, database: &Database) -> bool {
        database.header.wal_mode() && database.geometry.page_size == self.page_size
    }

    /// Whether the sizes and settings allow that this is the WAL of `database`. It costs next to nothing.
    pub fn could_be_of(&self, database: &Database) -> bool {
        let (header, pages) = (&database.header, database.page_count());
        // Only VACUUM, which logs every page, and auto-vacuum make a database smaller.
        let may_shrink = header.largest_root() != 0 || self.last_unlogged == 0;
        let stated = header.page_count().unwrap_or(pages);
        self.has_settings_of(database) && self.last_unlogged <= stated && (may_shrink || self.largest_size >= stated)
    }

    pub fn fit(&self, file: &dyn ByteSource, database: &Database) -> Fit {
        let [mut schema, mut rows, mut entries] = [Agreement::default(); 3];
        let (mut copied, mut pending, mut is_checkpointed) = (0, 0, true);
        for &(number, offsets) in &self.frames {
            let [first, last] = offsets.map(|offset| file.read(offset, self.page_size.bytes()));
            let main = database.page(file, number).unwrap_or_default();
            is_checkpointed &= main == last;
            let page = |bytes| sound_page(bytes, number, &database.geometry).filter(|page| page.kind.is_leaf());
            let Some((ours, theirs)) = page(&main).zip(page(if main == last { &last } else { &first })) else {
                continue;
            };
            match ours.kind {
                _ if number == PageNo::FIRST => schema.compare(&ours, &theirs),
                PageKind::TableLeaf => {
                    rows.compare(&ours, &theirs);
                    *if main == last { &mut copied } else { &mut pending } += 1;
                }
                _ => entries.compare(&ours, &theirs),
            }
        }
        // Like databases have like index entries, so those count only where there are no rows to go by.
        let data = if rows.has_cells { rows } else { entries };
        // A main file with rows that the WAL has nothing in common with may be that of any like database.
        let is_bare = !data.has_cells && (schema.same > 0 || (database.page_count() == 1 && !schema.has_cells));
        if data.same == 0 && schema.same == 0 && schema.different > 0 && self.last_unlogged > 0 {
            Fit::No
        } else if is_checkpointed && self.frames.len() < SAMPLES / 2 {
            Fit::Checkpointed
        } else if copied >= pending && pending > 0 {
            // Most of it is in the main file already, so the rest may have been overtaken there.
            Fit::Unproved
        } else if data.same > data.different || (is_bare && schema.different <= schema.same) {
            if is_checkpointed { Fit::Checkpointed } else { Fit::Proved }
        } else {
            Fit::Unproved
        }
    }
}

/// How the cells of the main file's leaves compare with those of the same leaves in the WAL.
#[derive(Clone, Copy, Default)]
struct Agreement {
    same: usize,
    /// With the same rowid and other bytes.
    different: usize,
    /// The main file has cells there.
    has_cells: bool,
}

impl Agreement {
    fn compare(&mut self, main: &BtreePage<'_>, logged: &BtreePage<'_>) {
        let cells = |page: &BtreePage<'_>| {
            page.cells().map(|cell| (cell.rowid, cell.local(page.bytes).to_vec())).collect::<Vec<_>>()
        };
        let mut theirs = cells(logged);
        theirs.sort();
        for cell in cells(main) {
            self.has_cells = true;
            if theirs.binary_search(&cell).is_ok() {
                self.same += 1;
            } else if cell.0.is_some() && theirs.binary_search_by_key(&cell.0, |it| it.0).is_ok() {
                self.different += 1;
            }
        }
    }
}
