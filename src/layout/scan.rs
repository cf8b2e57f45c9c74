//! One look at every page, in parallel and without the schema.

use rayon::prelude::*;

use crate::btree::{BtreePage, PageKind, header_offset};
use crate::format::{PageNo, TreeKind, u32_at};
use crate::pager::{Pager, Place, looks_like_pointer_map};
use crate::progress::{Progress, Stage};

/// Pages for each task: enough that handing it to a thread costs little beside it.
const BATCH: usize = 512;
/// The least that a system maps at a time.
const MEMORY_BLOCK: usize = 4096;

/// What a page looks like by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Look {
    /// A b-tree page whose cells tile.
    Sound(PageKind),
    /// It has a b-tree page's type byte, but does not tile.
    Damaged(PageKind),
    Zeroed,
    /// An overflow page, a trunk or garbage: only its place can tell.
    Other,
    PointerMap,
    LockByte,
    #[default]
    Missing,
}

/// What is kept of each page. It never holds a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Summary {
    /// The lowest and highest rowid of a sound table page.
    pub first: i64,
    pub last: i64,
    /// The first four bytes, which in an overflow page name the next one.
    pub link: u32,
    pub cells: u16,
    pub look: Look,
    /// A cell of this sound page has an overflow chain.
    pub spills: bool,
}

impl Summary {
    pub fn sound_kind(&self) -> Option<PageKind> {
        match self.look {
            Look::Sound(kind) => Some(kind),
            _ => None,
        }
    }

    pub fn has_rowids(&self) -> bool {
        self.cells > 0 && self.sound_kind().is_some_and(|kind| kind.tree() == TreeKind::Table)
    }

    /// It holds bytes, but not those of a sound b-tree page or of a page with a fixed place.
    pub fn is_opaque(&self) -> bool {
        matches!(self.look, Look::Other | Look::Zeroed | Look::Damaged(_))
    }
}

pub fn scan(pager: &Pager, progress: &dyn Progress) -> Vec<Summary> {
    progress.begin(Stage::Scan, pager.page_count().into());
    let mut summaries = vec![Summary::default(); pager.page_count() as usize];
    summaries.par_chunks_mut(BATCH).enumerate().for_each(|(batch, summaries)| {
        for (index, summary) in (batch * BATCH..).zip(summaries.iter_mut()) {
            *summary = summarise(pager, PageNo::from_index(index));
        }
        progress.advance(summaries.len() as u64);
    });
    summaries
}

/// Brings the summaries of the main file up to date with the logs that `pager` replays.
pub fn rescan_logged(pager: &Pager, mut summaries: Vec<Summary>) -> Vec<Summary> {
    summaries.resize(pager.page_count() as usize, Summary::default());
    summaries.par_iter_mut().enumerate().with_min_len(BATCH).for_each(|(index, summary)| {
        let page = PageNo::from_index(index);
        if pager.place(page) != Place::Main || summary.look == Look::Missing {
            *summary = summarise(pager, page);
        }
    });
    summaries
}

fn summarise(pager: &Pager, page: PageNo) -> Summary {
    let mut summary = Summary::default();
    if page == pager.geometry.page_size.lock_byte_page() {
        return Summary { look: Look::LockByte, ..summary };
    }
    let Some(image) = pager.page(page) else { return summary };
    // A bad sector in a map shows only once its block is touched.
    std::hint::black_box(image.bytes.iter().step_by(MEMORY_BLOCK).fold(0, |all, byte| all | byte));
    let header_at = header_offset(page);
    summary.link = u32_at(&image.bytes, 0).unwrap_or(0);
    let mut sound = summary;
    if let Some(btree) = BtreePage::parse(&image.bytes, header_at, &pager.geometry)
        && image.present >= pager.geometry.usable()
        && btree.tiles(|cell| {
            sound.last = cell.rowid.unwrap_or(0);
            sound.first = if sound.cells == 0 { sound.last } else { sound.first };
            sound.cells += 1;
            sound.spills |= cell.overflow.is_some();
        })
        && !(sound.cells == 0 && is_pointer_map(pager, page, &image.bytes))
    {
        return Summary { look: Look::Sound(btree.kind), ..sound };
    }
    summary.look = match PageKind::from_byte(image.bytes[header_at]) {
        Some(kind) => Look::Damaged(kind),
        None if is_zeroed(&image.bytes[..pager.geometry.usable()]) => Look::Zeroed,
        None => Look::Other,
    };
    summary
}

/// The map of a run of free pages also reads as an index's interior page without cells, if pages have 512 bytes.
fn is_pointer_map(pager: &Pager, page: PageNo, bytes: &[u8]) -> bool {
    pager.geometry.pointer_map_for(page) == Some(page) && looks_like_pointer_map(&bytes[..pager.geometry.usable()])
}

fn is_zeroed(bytes: &[u8]) -> bool {
    static ZEROS: [u8; 4096] = [0; 4096];
    bytes.chunks(ZEROS.len()).all(|chunk| *chunk == ZEROS[..chunk.len()])
}
