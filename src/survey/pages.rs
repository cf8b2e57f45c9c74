//! What is known of every page: its look, and the use that it turned out to have.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::chains::Chain;
use crate::btree::{BtreePage, Cell, FoundCells, PageKind, header_offset};
use crate::format::PageNo;
use crate::layout::{Look, Summary};
use crate::pager::{Image, Pager};
use crate::schema::ObjectId;

/// Stands for `sqlite_schema`, which has no row of its own.
pub const SCHEMA_TREE: ObjectId = ObjectId(u32::MAX);
/// Owns the pages whose records have no provable table.
pub const STRAY_TREE: ObjectId = ObjectId(u32::MAX - 1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Use {
    /// Nothing claims it.
    #[default]
    Unowned,
    /// A b-tree page of its owner.
    Tree,
    /// An overflow page of its owner.
    Overflow,
    /// Its owner points to it, but it does not hold what it should.
    Lost,
    Trunk,
    /// A freelist leaf.
    Free,
    /// A b-tree page that is left out: freed, superseded, a copy, or part of an index that is not known.
    Stale,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Ownership {
    pub usage: Use,
    /// A trunk or pointer map calls it free, whether or not that was believed.
    pub listed_free: bool,
    owner: u32,
    /// The page that points to it, if any does.
    pub parent: Option<PageNo>,
}

impl Ownership {
    pub fn owner(&self) -> Option<ObjectId> {
        matches!(self.usage, Use::Tree | Use::Overflow | Use::Lost).then_some(ObjectId(self.owner))
    }

    pub fn is_live(&self) -> bool {
        matches!(self.usage, Use::Tree | Use::Overflow)
    }
}

pub struct Pages {
    pub pager: Pager,
    summaries: Vec<Summary>,
    owners: Vec<Ownership>,
    /// What was found on the damaged pages that are read.
    pub damaged: BTreeMap<PageNo, FoundCells>,
    /// The overflow chains that are not simply right, by the page and offset of their cell.
    pub chains: HashMap<(PageNo, usize), Chain>,
    /// How many pages the database should have, if the header or a log says so and the pages do not object.
    pub stated_count: Option<u32>,
}

impl Pages {
    pub fn new(pager: Pager, summaries: Vec<Summary>, stated_count: Option<u32>) -> Self {
        let owners = vec![Ownership::default(); summaries.len()];
        Self { pager, summaries, owners, damaged: BTreeMap::new(), chains: HashMap::default(), stated_count }
    }

    pub fn count(&self) -> u32 {
        self.summaries.len() as u32
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = PageNo> + Clone + use<> {
        PageNo::up_to(self.count())
    }

    /// The highest number that a page could have had, allowing for a file that was cut short.
    pub fn horizon(&self) -> u32 {
        self.stated_count.map_or(self.count().saturating_mul(4).saturating_add(64), |stated| stated.max(self.count()))
    }

    #[inline]
    pub fn summary(&self, page: PageNo) -> Summary {
        self.summaries.get(page.index()).copied().unwrap_or_default()
    }

    #[inline]
    pub fn ownership(&self, page: PageNo) -> Ownership {
        self.owners.get(page.index()).copied().unwrap_or_default()
    }

    #[inline]
    pub fn usage(&self, page: PageNo) -> Use {
        self.ownership(page).usage
    }

    pub(super) fn set_look(&mut self, page: PageNo, look: Look) {
        if let Some(summary) = self.summaries.get_mut(page.index()) {
            *summary = Summary { look, ..Summary::default() };
        }
    }

    pub(super) fn edit(&mut self, page: PageNo, edit: impl FnOnce(&mut Ownership)) {
        self.owners.get_mut(page.index()).map(edit);
    }

    pub(super) fn assign(&mut self, page: PageNo, usage: Use, owner: ObjectId, parent: Option<PageNo>) {
        self.edit(page, |it| *it = Ownership { usage, owner: owner.0, parent, ..*it });
    }

    pub(super) fn set_usage(&mut self, page: PageNo, usage: Use) {
        self.edit(page, |it| it.usage = usage);
    }

    pub(super) fn forget_owners(&mut self) {
        self.owners.fill(Ownership::default());
        self.damaged.clear();
        self.chains.clear();
    }

    /// Runs `read` on a sound page.
    #[inline]
    pub fn with_btree<T>(&self, page: PageNo, read: impl FnOnce(&BtreePage<'_>) -> Option<T>) -> Option<T> {
        let image = self.summary(page).sound_kind().and_then(|_| self.pager.page(page))?;
        read(&BtreePage::parse(&image.bytes, header_offset(page), &self.pager.geometry)?)
    }

    /// The kind as which a page is read, sound or sifted.
    pub fn kind(&self, page: PageNo) -> Option<PageKind> {
        self.summary(page).sound_kind().or_else(|| Some(self.damaged.get(&page)?.kind))
    }

    /// A page and its cells: those of a sound page in key order, those of a sifted one by rowid or offset.
    pub fn cells(&self, page: PageNo) -> Option<(Image<'_>, Vec<Cell>)> {
        let image = self.pager.page(page)?;
        let cells = match self.damaged.get(&page) {
            Some(sifted) => {
                let mut cells: Vec<_> = sifted.cells.iter().map(|found| found.cell).collect();
                cells.sort_by_key(|cell| cell.rowid);
                cells
            }
            None => {
                self.summary(page).sound_kind()?;
                BtreePage::parse(&image.bytes, header_offset(page), &self.pager.geometry)?.cells().collect()
            }
        };
        Some((image, cells))
    }

    /// The pages that a sound interior page points to.
    pub fn children(&self, page: PageNo) -> Vec<PageNo> {
        let children = |btree: &BtreePage<'_>| Some(btree.children().filter_map(PageNo::new).collect());
        let interior = self.summary(page).sound_kind().is_some_and(|kind| !kind.is_leaf());
        interior.then(|| self.with_btree(page, children)).flatten().unwrap_or_default()
    }
}
