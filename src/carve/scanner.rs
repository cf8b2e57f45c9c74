//! What is known while one page image is read.

use std::cell::Cell as Counter;
use std::ops::Range;

use super::cell_layout::{EntryHit, Hit};
use super::former_owners::FormerOwner;
use super::image_refs::{ImageRef, PageLayout};
use super::record::{FreeSpace, Region};
use super::table_models::{ModelId, TableModels};
use crate::btree::Cell;
use crate::format::Geometry;
use crate::schema::ObjectId;
use crate::survey::Survey;

/// What a page image gave.
#[derive(Default)]
pub struct ScanResult {
    pub hits: Vec<Hit>,
    pub entries: Vec<EntryHit>,
    pub space: FreeSpace,
    /// Its work ran out.
    pub abandoned: bool,
    pub spent: usize,
    /// How many of its freeblocks, or of itself as a free page, hold only zeros, and how many do not.
    pub blank: u64,
    pub used: u64,
}

pub struct Scanner<'a> {
    pub survey: &'a Survey,
    pub models: &'a TableModels,
    pub geometry: &'a Geometry,
    pub image_ref: &'a ImageRef,
    /// The page without its reserved end.
    pub page: &'a [u8],
    pub page_layout: PageLayout,
    /// The table that has this page now.
    pub owner: Option<ModelId>,
    /// The tree that had it when this image was written, if the image is dead.
    pub former: Option<&'a FormerOwner>,
    /// The index that has or had this image.
    pub page_index: Option<ObjectId>,
    /// The tables that the page image's listed cells could be from.
    pub listed_tables: Vec<ModelId>,
    /// The offsets at which something is known to start.
    pub boundaries: Vec<bool>,
    /// The lowest of those that the scan has passed in this free range, or the free range's end.
    pub limit: usize,
    pub range_end: usize,
    /// The position of `image_ref` among all.
    pub index: u32,
    pub work: Counter<usize>,
    /// The bytes that are accounted for, beside those of hits.
    pub explained: Vec<Range<usize>>,
    pub scanned: ScanResult,
}

impl Scanner<'_> {
    /// Takes from the page's budget of work. False once it is used up.
    pub fn spend(&self, work: usize) -> bool {
        self.work.set(self.work.get().saturating_sub(work));
        self.work.get() > 0
    }

    pub fn region(&self, chained: bool) -> Region {
        self.image_ref.region.unwrap_or(if chained { Region::Freeblock } else { Region::Gap })
    }

    pub fn is_page_number(&self, number: u32) -> bool {
        (2..=self.survey.pages.horizon().saturating_mul(4).saturating_add(256)).contains(&number)
    }

    /// An overflow link that nothing has overwritten must name a page.
    pub fn has_sane_link(&self, cell: &Cell) -> bool {
        cell.end > self.limit || cell.overflow.is_none_or(|link| self.is_page_number(link))
    }
}
