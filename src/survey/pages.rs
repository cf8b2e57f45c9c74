//! What is known of every page: its look, and the use that it turned out to have.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::spare_end::{self, SpareEnd};
use super::unit::Unit;
use crate::btree::{BtreePage, Cell, FoundCells, PageKind, header_offset};
use crate::format::{HEADER_LEN, Header, Image, PageNo, limits};
use crate::layout::{Look, Summary};
use crate::pager::{Pager, looks_like_pointer_map};
use crate::schema::ObjectId;
use crate::thresholds::PAGES_FOR_A_SETTING;

/// Stands for `sqlite_schema`, which has no row of its own.
pub const SCHEMA_TREE: ObjectId = ObjectId(u32::MAX);
/// Owns the pages whose records have no provable table.
pub const UNPLACED_TREE: ObjectId = ObjectId(u32::MAX - 1);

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

/// One image of each page, and what each looks like.
#[derive(Clone)]
pub struct View {
    pub pager: Pager,
    summaries: Arc<Vec<Summary>>,
}

impl View {
    pub fn new(mut pager: Pager, mut summaries: Arc<Vec<Summary>>) -> Self {
        pager.geometry.pointer_maps = find_pointer_maps(&pager, &mut summaries);
        Self { pager, summaries }
    }
}

/// The pages of one tree, and what was found on them.
pub struct TakenPages {
    owners: Vec<(PageNo, Ownership)>,
    damaged: BTreeMap<PageNo, FoundCells>,
    chains: HashMap<(PageNo, usize), Chain>,
}

#[derive(Clone)]
pub struct Pages {
    pub pager: Pager,
    /// As found on the image of page 1 that counts.
    pub header: Header,
    summaries: Arc<Vec<Summary>>,
    owners: Vec<Ownership>,
    /// What was found on the damaged pages that are read.
    pub damaged: BTreeMap<PageNo, FoundCells>,
    /// The overflow chains that are not simply right, by the page and offset of their cell.
    pub chains: HashMap<(PageNo, usize), Chain>,
    /// How many pages the database should have, if the header or a log says so and the pages do not object.
    pub stated_count: Option<u32>,
    /// The pages past that count are left from when the database was larger.
    pub spare_end: Option<SpareEnd>,
}

impl Pages {
    /// No page has an owner yet.
    pub fn new(view: &View) -> Self {
        let (View { pager, summaries }, header) = (view.clone(), read_header(&view.pager));
        let is_credible = header.has_sound_layout() || header.has_sound_settings();
        let in_header = header.page_count().filter(|_| is_credible);
        let mut pages = Self {
            stated_count: pager.logged_size().or(in_header),
            owners: vec![Ownership::default(); summaries.len()],
            pager,
            header,
            summaries,
            damaged: BTreeMap::new(),
            chains: HashMap::default(),
            spare_end: None,
        };
        pages.stated_count = in_header.filter(|&it| spare_end::is_rest_of_a_chunk(&pages, it)).or(pages.stated_count);
        pages.spare_end = spare_end::by_the_length(&pages);
        pages
    }

    /// `tree` must be the only one that has pages.
    pub(super) fn taken_by(&self, tree: ObjectId) -> TakenPages {
        let owners = PageNo::up_to(self.count())
            .map(|page| (page, self.ownership(page)))
            .filter(|(_, it)| it.owner() == Some(tree));
        TakenPages { owners: owners.collect(), damaged: self.damaged.clone(), chains: self.chains.clone() }
    }

    pub(super) fn take(&mut self, taken: &TakenPages) {
        taken.owners.iter().for_each(|&(page, owned)| self.edit(page, |it| *it = owned));
        (self.damaged, self.chains) = (taken.damaged.clone(), taken.chains.clone());
    }

    /// The b-tree pages with cells that nothing owns.
    pub fn orphans(&self) -> Vec<PageNo> {
        let has_cells = |page| self.summary(page).cells > 0 || self.damaged.contains_key(&page);
        self.all().filter(|&page| self.usage(page) == Use::Unowned && has_cells(page)).collect()
    }

    /// Whether a cell of this page may have an overflow chain.
    pub fn may_spill(&self, page: PageNo) -> bool {
        self.summary(page).spills || self.damaged.contains_key(&page)
    }

    /// How many records a unit has.
    pub fn records_in(&self, unit: &Unit) -> u64 {
        let found = self.damaged.get(&unit.page).map(|found| found.cells.len() as u64);
        unit.cell().map_or(found.unwrap_or(self.summary(unit.page).cells.into()), |_| 1)
    }

    pub fn count(&self) -> u32 {
        self.summaries.len() as u32
    }

    /// How many pages there are without a spare end.
    pub fn end(&self) -> u32 {
        self.spare_end.and(self.stated_count).unwrap_or(self.count())
    }

    pub fn has_records_past_the_end(&self) -> bool {
        PageNo::up_to(self.count()).skip(self.end() as usize).any(|page| self.summary(page).cells > 0)
    }

    /// Every page but those of a spare end.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = PageNo> + Clone + use<> {
        PageNo::up_to(self.end())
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

    pub(super) fn edit(&mut self, page: PageNo, edit: impl FnOnce(&mut Ownership)) {
        self.owners.get_mut(page.index()).map(edit);
    }

    pub(super) fn assign(&mut self, page: PageNo, usage: Use, owner: ObjectId, parent: Option<PageNo>) {
        self.edit(page, |it| *it = Ownership { usage, owner: owner.0, parent, ..*it });
    }

    pub(super) fn set_usage(&mut self, page: PageNo, usage: Use) {
        self.edit(page, |it| it.usage = usage);
    }

    /// Runs `read` on a sound page.
    #[inline]
    pub fn with_btree<T>(&self, page: PageNo, read: impl FnOnce(&BtreePage<'_>) -> Option<T>) -> Option<T> {
        let image = self.summary(page).sound_kind().and_then(|_| self.pager.page(page))?;
        read(&BtreePage::parse(&image.bytes, header_offset(page), &self.pager.geometry)?)
    }

    /// The kind as which a page is read, sound or damaged.
    pub fn kind(&self, page: PageNo) -> Option<PageKind> {
        self.summary(page).sound_kind().or_else(|| Some(self.damaged.get(&page)?.kind))
    }

    /// A page and its cells: those of a sound page in key order, those of a damaged one by rowid or offset.
    pub fn cells(&self, page: PageNo) -> Option<(Image<'_>, Vec<Cell>)> {
        let image = self.pager.page(page)?;
        let cells = match self.damaged.get(&page) {
            Some(found) => {
                let mut cells: Vec<_> = found.cells.iter().map(|found| found.cell).collect();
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

    /// The number of the last page that a tree uses, or 0.
    pub fn last_live(&self) -> u32 {
        self.all().rev().find(|&page| self.ownership(page).is_live()).map_or(0, PageNo::get)
    }

    /// The highest page from which pointers lead to this one.
    pub fn top_above(&self, page: PageNo) -> PageNo {
        let upward = std::iter::successors(Some(page), |&page| self.ownership(page).parent);
        upward.take(limits::TREE_DEPTH + 1).last().unwrap_or(page)
    }

    /// The keys of its parent's last child have no upper bound, so whatever was written there since would fit.
    pub fn is_last_child(&self, unit: &Unit) -> bool {
        let parent = self.ownership(unit.page).parent.filter(|_| unit.cell().is_none());
        parent.is_some_and(|parent| self.with_btree(parent, |page| page.header.right_child) == Some(unit.page.get()))
    }

    /// The pages that a sound interior page points to.
    pub fn children(&self, page: PageNo) -> Vec<PageNo> {
        let children = |btree: &BtreePage<'_>| Some(btree.children().filter_map(PageNo::new).collect());
        let interior = self.summary(page).sound_kind().is_some_and(|kind| !kind.is_leaf());
        interior.then(|| self.with_btree(page, children)).flatten().unwrap_or_default()
    }
}

/// A chain that cannot simply be followed.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// Its pages as far as they are known. `None` stands for one whose bytes are lost.
    pub pages: Vec<Option<PageNo>>,
    /// Why the bytes that it does give may be wrong.
    pub doubt: Option<&'static str>,
    /// Another cell claims some of its pages.
    pub is_shared: bool,
    /// One of its links leads to a page that a tree or another chain has.
    pub meets_used_page: bool,
    /// The page at which it goes wrong.
    pub fault_at: Option<PageNo>,
}

fn read_header(pager: &Pager) -> Header {
    pager.page(PageNo::FIRST).map_or(Header([0; HEADER_LEN]), |image| Header::new(&image.bytes))
}

/// Decides whether the file has pointer maps, and marks them.
fn find_pointer_maps(pager: &Pager, summaries: &mut Arc<Vec<Summary>>) -> bool {
    let (geometry, header) = (pager.geometry, read_header(pager));
    let places = PageNo::up_to(summaries.len() as u32).filter(|&page| geometry.pointer_map_for(page) == Some(page));
    let (mut maps, mut others) = (0, 0);
    for page in places.clone().take(PAGES_FOR_A_SETTING) {
        if summaries[page.index()].sound_kind().is_some() {
            others += 1;
        } else if pager.page(page).is_some_and(|image| looks_like_pointer_map(&image.bytes[..geometry.usable()])) {
            maps += 1;
        }
    }
    let has_maps = maps > others || (maps == others && header.has_sound_settings() && header.largest_root() != 0);
    for page in places.filter(|_| has_maps) {
        if summaries[page.index()].look != Look::Missing {
            Arc::make_mut(summaries)[page.index()] = Summary { look: Look::PointerMap, ..Summary::default() };
        }
    }
    has_maps
}
