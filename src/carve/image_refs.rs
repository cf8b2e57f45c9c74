//! Every image of a page that can hold a dead record, and which of its bytes are free.

use std::ops::Range;

use foldhash::HashMap;

use super::record::Region;
use crate::btree::{BtreePage, Cell, PageKind, header_offset};
use crate::format::{Image, PageNo, TreeKind, u16_at, varint_len};
use crate::pager::{Pager, Place, Trunk, looks_like_pointer_map};
use crate::survey::{Look, Survey, Use};

/// Stands in for the number of a logged page whose own is destroyed.
const UNNUMBERED: usize = u32::MAX as usize - 1;

/// One image of one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageRef {
    pub page: Option<PageNo>,
    pub place: Place,
    /// `None` for a live b-tree page, whose records each have their own.
    pub region: Option<Region>,
    /// A transaction wrote it and did not commit.
    pub uncommitted: bool,
    /// In the last page of a live chain, where the value ends.
    pub used: u32,
}

impl ImageRef {
    pub fn number(&self) -> PageNo {
        self.page.unwrap_or(PageNo::from_index(UNNUMBERED))
    }

    pub fn image<'a>(&self, pager: &'a Pager) -> Option<Image<'a>> {
        pager.image(self.number(), self.place)
    }

    /// It is kept from a moment at which the page was in use.
    pub fn is_snapshot(&self) -> bool {
        matches!(self.region, Some(Region::ReplacedPage | Region::WalFrame | Region::JournalRecord))
    }
}

/// The main file's images, then the WAL's, then the journal's.
pub fn list(survey: &Survey) -> Vec<ImageRef> {
    let (pages, pager) = (&survey.pages, &survey.pages.pager);
    let (replay, size) = (pager.replay(), pager.geometry.page_size);
    let end = pages.stated_count.unwrap_or(u32::MAX).min(pages.count());
    let tails = chain_tails(survey);
    let image_ref = |page: Option<PageNo>, place: Place, if_replaced: Region, uncommitted: bool| {
        let region = match page.filter(|&page| pager.place(page) == place) {
            None => Some(if_replaced),
            Some(page) if matches!(pages.summary(page).look, Look::PointerMap | Look::LockByte) => return None,
            Some(page) => match pages.usage(page) {
                Use::Overflow => {
                    let (region, used) = (Some(Region::OverflowTail), *tails.get(&page)?);
                    return Some(ImageRef { page: Some(page), place, region, uncommitted, used });
                }
                Use::Tree if pages.summary(page).sound_kind().is_some() => None,
                Use::Tree | Use::Lost => Some(Region::DamagedPage),
                Use::Trunk => Some(Region::FreelistTrunk),
                Use::Free => Some(Region::FreelistLeaf),
                _ if page.get() > end => Some(Region::PastEnd),
                Use::Unowned | Use::Stale => Some(Region::DetachedPage),
            },
        };
        Some(ImageRef { page, place, region, uncommitted, used: 0 })
    };
    let mut image_refs = Vec::new();
    for page in PageNo::up_to(pager.grid.page_count()) {
        let undone = matches!(pager.place(page), Place::JournalRecord(_)) || (replay.journal && page.get() > end);
        image_refs.extend(image_ref(Some(page), Place::Main, Region::ReplacedPage, undone));
    }
    if replay.foreign {
        return image_refs;
    }
    let frames = pager.logs.wal.iter().filter(|wal| wal.page_size == size).flat_map(|wal| &wal.frames);
    for (at, frame) in (0..).zip(frames) {
        image_refs.extend(image_ref(frame.page, Place::WalFrame(at), Region::WalFrame, !frame.committed));
    }
    let records = pager.logs.journal.iter().filter(|it| it.page_size == size).flat_map(|it| &it.records);
    for (at, record) in (0..).zip(records) {
        image_refs.extend(image_ref(record.page, Place::JournalRecord(at), Region::JournalRecord, false));
    }
    image_refs
}

/// The last page of each sound live chain, and where the value ends in it, if anything but zeros follows.
fn chain_tails(survey: &Survey) -> HashMap<PageNo, u32> {
    let (pages, geometry) = (&survey.pages, &survey.pages.pager.geometry);
    let tail = |holder: PageNo, cell: &Cell| {
        let is_sound = cell.overflow.is_some() && !pages.chains.contains_key(&(holder, cell.start));
        let before = cell.overflow_pages(geometry).checked_sub(1).filter(|_| is_sound)?;
        let last = pages.links(cell).nth(before)?;
        let used = 4 + cell.payload_len - cell.local_len - before * geometry.overflow_capacity();
        let is_used = pages.pager.page(last)?.bytes.get(used..geometry.usable())?.iter().any(|&byte| byte != 0);
        is_used.then_some((last, used as u32))
    };
    let holders = pages.all().filter(|&page| pages.usage(page) == Use::Tree && pages.summary(page).spills);
    let cells = |page| pages.cells(page).into_iter().flat_map(|(_, cells)| cells).map(move |cell| (page, cell));
    holders.flat_map(cells).filter_map(|(page, cell)| tail(page, &cell)).collect()
}

/// A run of bytes that the page does not use.
pub struct FreeRange {
    pub range: Range<usize>,
    /// It is on the page's chain of freeblocks.
    pub chained: bool,
}

/// How a page image's bytes are divided.
#[derive(Default)]
pub struct PageLayout {
    /// From the end of the page to its start.
    pub free_ranges: Vec<FreeRange>,
    /// The cells that a dead page's pointers lead to.
    pub listed: Vec<Cell>,
    /// Where each cell in use starts.
    pub starts: Vec<usize>,
    /// Where the cell pointers end, stale ones included. Two of them can pass for a freeblock's header.
    pub pointers_end: usize,
    /// The page's kind, if it is sound.
    pub kind: Option<PageKind>,
    /// The shortest and longest rowid on it, in bytes.
    pub rowid_lens: Option<(usize, usize)>,
}

impl PageLayout {
    pub fn of(survey: &Survey, image_ref: &ImageRef, image: &Image<'_>) -> Self {
        let (pages, geometry) = (&survey.pages, &survey.pages.pager.geometry);
        let (header_at, end) = (header_offset(image_ref.number()), geometry.usable().min(image.present));
        let mut page_layout = Self::default();
        if image_ref.region == Some(Region::OverflowTail) {
            page_layout.add_free_range(image_ref.used as usize..end, false);
            return page_layout;
        }
        let damaged = pages.damaged.get(&image_ref.number()).filter(|_| image_ref.region == Some(Region::DamagedPage));
        let page = BtreePage::parse(&image.bytes, header_at, geometry).filter(|_| damaged.is_none());
        if let Some(page) = page.filter(|page| image_ref.region.is_none() || page.tiles(|_| {})) {
            page_layout.kind = Some(page.kind);
            page_layout.starts = page.pointers().collect();
            let is_pointer =
                |at: usize| u16_at(page.bytes, at).is_some_and(|to| (at + 2..end).contains(&usize::from(to)));
            let mut stale = (page.pointer_array().end..page.header.content_start).step_by(2);
            page_layout.pointers_end =
                stale.find(|&at| !is_pointer(at)).unwrap_or(page.header.content_start).saturating_sub(2);
            if image_ref.region.is_some() && page.kind.has_records() {
                page_layout.listed = page.cells().filter(|cell| cell.end <= end).collect();
            }
            if page.kind.tree() == TreeKind::Table {
                page.cells()
                    .next()
                    .into_iter()
                    .chain(page.cells().next_back())
                    .for_each(|it| page_layout.note_rowid(&it));
            }
            page_layout.add_free_range(page.pointer_array().end..page.header.content_start.min(end), false);
            page.freeblocks().for_each(|block| page_layout.add_free_range(block.start..block.end.min(end), true));
        } else if damaged.is_some() || !looks_like_pointer_map(&image.bytes[..end]) {
            // An image from another time may be a map or a trunk too, whose page numbers read as freeblocks' headers.
            let trunk = damaged.is_none().then(|| Trunk::parse(&image.bytes, geometry, pages.horizon()));
            let mut from = trunk.flatten().map_or(header_at + PageKind::TableLeaf.header_len(), |it| it.used_len());
            for found in damaged.iter().flat_map(|damaged| &damaged.cells) {
                page_layout.add_free_range(from..found.cell.start.min(end), false);
                page_layout.starts.push(found.cell.start);
                page_layout.note_rowid(&found.cell);
                from = found.cell.end;
            }
            page_layout.add_free_range(from..end, false);
        }
        page_layout.free_ranges.reverse();
        page_layout
    }

    fn add_free_range(&mut self, range: Range<usize>, chained: bool) {
        if range.len() >= 4 {
            self.free_ranges.push(FreeRange { range, chained });
        }
    }

    pub fn note_rowid(&mut self, cell: &Cell) {
        if let Some(len) = cell.rowid.map(|rowid| varint_len(rowid as u64)) {
            self.rowid_lens = Some(self.rowid_lens.map_or((len, len), |(low, high)| (low.min(len), high.max(len))));
        }
    }
}
