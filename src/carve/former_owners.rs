//! The tree that a dead page image was part of.
//!
//! Two things tell. The logs keep whole earlier states, whose pointers can be followed. And a root that is emptied or
//! dropped keeps its old pointers behind its header, which lead to pages that were freed unchanged.

use foldhash::{HashMap, HashSet};

use super::image_refs::ImageRef;
use super::table_models::{ModelId, SCHEMA_MODEL, TableModels};
use crate::btree::{BtreePage, Cell, PageKind, header_offset};
use crate::format::{PageNo, TreeKind, limits, u16_at, u32_at};
use crate::pager::Place;
use crate::resolve::Resolved;
use crate::schema::ObjectId;
use crate::survey::{Bounds, Hints, Key, Pages, Survey, Use};
use crate::wal::Journal;

type ImageId = (PageNo, Place);

/// What has or had the root of an image's tree.
#[derive(Clone, Default)]
pub struct FormerOwner {
    pub tables: Vec<ModelId>,
    pub index: Option<ObjectId>,
    /// The rowids that its parent gave to a page whose own pointers are overwritten.
    bounds: Option<Bounds>,
}

impl FormerOwner {
    pub fn covers(&self, rowid: i64) -> bool {
        self.bounds.as_ref().is_some_and(|bounds| bounds.contains(&Key::Rowid(rowid)))
    }
}

#[derive(Default)]
pub struct FormerOwners {
    by_root: HashMap<PageNo, FormerOwner>,
    roots: HashMap<ImageId, PageNo>,
    /// The images that have bounds.
    trunks: HashMap<ImageId, FormerOwner>,
}

impl FormerOwners {
    pub fn find(survey: &Survey, models: &TableModels) -> Self {
        let mut owners = Self::default();
        let roots = models.iter().filter_map(|(id, model)| Some((model.root?, id)));
        for (root, id) in roots.chain(models.moved_roots.iter().copied()) {
            let tables = &mut owners.by_root.entry(root).or_default().tables;
            if !tables.contains(&id) && tables.len() < limits::RIVALS {
                tables.push(id);
            }
        }
        for (root, id) in survey.trees.iter().filter(|it| !it.is_table).filter_map(|it| Some((it.root?, it.id))) {
            owners.by_root.entry(root).or_default().index = Some(id);
        }
        owners.follow_old_pointers(survey, models);
        if !survey.pages.pager.replay().foreign {
            owners.follow_wal(survey);
            owners.follow_journal(survey);
        }
        owners
    }

    pub fn of(&self, image_ref: &ImageRef) -> Option<&FormerOwner> {
        let image = (image_ref.page.filter(|_| image_ref.region.is_some())?, image_ref.place);
        self.trunks.get(&image).or_else(|| self.by_root.get(self.roots.get(&image)?))
    }

    fn follow_wal(&mut self, survey: &Survey) {
        let pager = &survey.pages.pager;
        let frames = pager.logs.wal.iter().filter(|wal| wal.page_size == pager.geometry.page_size);
        let frames = (0..).zip(frames.flat_map(|wal| &wal.frames)).filter(|(_, frame)| frame.is_current());
        let frames: Vec<_> =
            frames.filter_map(|(at, it)| Some((it.transaction, (it.page?, Place::WalFrame(at))))).collect();
        if pager.replay().wal_frames == 0 || frames.is_empty() {
            return;
        }
        let first = Resolved::without_wal(survey, &Hints::default()).survey;
        let mut state = State::of(&first.pages);
        let in_trees = first.pages.all().filter(|&page| first.pages.usage(page) == Use::Tree);
        self.note(&state, &Vec::from_iter(in_trees.map(|page| (page, first.pages.pager.place(page)))));
        for transaction in frames.chunk_by(|a, b| a.0 == b.0) {
            let images: Vec<_> = transaction.iter().map(|&(_, image)| image).collect();
            state.write(&survey.pages, &images);
            self.note(&state, &images);
        }
    }

    /// A journal that was not rolled back leads from today's state to the one before.
    fn follow_journal(&mut self, survey: &Survey) {
        let pager = &survey.pages.pager;
        let is_earlier = |journal: &&Journal| journal.page_size == pager.geometry.page_size;
        let Some(journal) = pager.logs.journal.as_ref().filter(is_earlier).filter(|_| !pager.replay().journal) else {
            return;
        };
        let records = (0..).zip(&journal.records).filter(|(_, record)| pager.logs.rolls_back(record));
        let images: Vec<_> = records.filter_map(|(at, it)| Some((it.page?, Place::JournalRecord(at)))).collect();
        let mut state = State::of(&survey.pages);
        state.write(&survey.pages, &images);
        self.note(&state, &images);
    }

    fn note(&mut self, state: &State, images: &[ImageId]) {
        for &(page, place) in images {
            let upward = std::iter::successors(Some(page), |page| state.parents.get(page).copied());
            // A root of today can still be named by a freed page of the tree that it was taken from.
            match upward.take(limits::TREE_DEPTH).last().filter(|&top| top == page || !self.by_root.contains_key(&page))
            {
                Some(top) if self.by_root.contains_key(&top) => self.roots.insert((page, place), top),
                _ => None,
            };
        }
    }

    fn follow_old_pointers(&mut self, survey: &Survey, models: &TableModels) {
        let pages = &survey.pages;
        let tables = models.iter().filter(|(id, _)| *id != SCHEMA_MODEL).map(|(_, it)| (it.root, it.expected.kind));
        let indexes = survey.trees.iter().filter(|tree| !tree.is_table).map(|tree| (tree.root, TreeKind::Index));
        let has_children = |root: PageNo| pages.usage(root) == Use::Tree && !pages.children(root).is_empty();
        let (mut started, mut disputed) = (HashSet::default(), HashSet::default());
        for (root, kind) in tables.chain(indexes).filter_map(|(root, kind)| Some((root?, kind))) {
            let mut parents = Vec::from_iter((started.insert((root, kind)) && !has_children(root)).then_some(root));
            while let Some(parent) = parents.pop() {
                for (child, bounds) in old_children(pages, parent, kind) {
                    let image = (child, pages.pager.place(child));
                    match self.roots.insert(image, root) {
                        Some(other) if other == root => {}
                        Some(_) => drop(disputed.insert(image)),
                        None if pages.usage(child) == Use::Trunk => {
                            let owner = self.by_root.get(&root).cloned().unwrap_or_default();
                            self.trunks.insert(image, FormerOwner { bounds: Some(bounds), ..owner });
                        }
                        None => parents.extend(pages.kind(child).filter(|it| !it.is_leaf()).map(|_| child)),
                    }
                }
            }
        }
        // What lies under a page that two roots claim is as doubtful as that page.
        let mut disputed = Vec::from_iter(disputed);
        while let Some(image) = disputed.pop() {
            self.trunks.remove(&image);
            if self.roots.remove(&image).is_some() {
                disputed.extend(pages.children(image.0).into_iter().map(|child| (child, pages.pager.place(child))));
            }
        }
    }
}

/// The free pages that `parent` pointed to when it was last an interior page, if they still hold what it says.
fn old_children(pages: &Pages, parent: PageNo, kind: TreeKind) -> Vec<(PageNo, Bounds)> {
    let geometry = &pages.pager.geometry;
    let Some(image) = pages.pager.page(parent).filter(|_| pages.kind(parent).is_some()) else { return Vec::new() };
    let page = &image.bytes[..geometry.usable()];
    let interior = if kind == TreeKind::Table { PageKind::TableInterior } else { PageKind::IndexInterior };
    let pointers = (interior.header_len()..page.len()).step_by(2);
    let pointers =
        pointers.map_while(|at| u16_at(page, at).map(usize::from).filter(|to| (at + 2..page.len()).contains(to)));
    let cells = pointers.filter_map(|at| Cell::parse(page, at, interior, geometry));
    let mut children: Vec<_> = cells.filter_map(|cell| Some((cell.rowid, PageNo::new(cell.left_child?)?))).collect();
    children.retain(|&(_, child)| child.get() <= pages.count());
    children.sort_unstable();
    children.dedup();
    // A leaf's first cell pointers take the place of the right child, so it alone proves no interior page.
    let right = u32_at(page, PageKind::TableLeaf.header_len()).and_then(PageNo::new).filter(|_| !children.is_empty());
    let mut low = None;
    let with_bounds = children.into_iter().chain(right.map(|child| (None, child))).map(|(key, child)| {
        let high = key.map(Key::Rowid);
        (child, Bounds { low: std::mem::replace(&mut low, high.clone()), high })
    });
    let is_unchanged = |(child, bounds): &(PageNo, Bounds)| {
        let summary = pages.summary(*child);
        let within = |rowid| !summary.has_rowids() || bounds.contains(&Key::Rowid(rowid));
        let is_of_kind = summary.sound_kind().is_some_and(|found| found.tree() == kind);
        match pages.usage(*child) {
            Use::Trunk => true,
            Use::Free => is_of_kind && within(summary.first) && within(summary.last),
            _ => false,
        }
    };
    with_bounds.filter(is_unchanged).collect()
}

/// Which page points to which, at one moment.
struct State {
    parents: HashMap<PageNo, PageNo>,
    children: HashMap<PageNo, Vec<PageNo>>,
}

impl State {
    fn of(pages: &Pages) -> Self {
        let in_trees = pages.all().filter(|&page| pages.usage(page) == Use::Tree);
        let parents: HashMap<_, _> = in_trees.filter_map(|page| Some((page, pages.ownership(page).parent?))).collect();
        let mut children: HashMap<_, Vec<_>> = HashMap::default();
        parents.iter().for_each(|(&child, &parent)| children.entry(parent).or_default().push(child));
        Self { parents, children }
    }

    fn write(&mut self, pages: &Pages, images: &[ImageId]) {
        for &(page, place) in images {
            for child in self.children.remove(&page).unwrap_or_default() {
                if self.parents.get(&child) == Some(&page) {
                    self.parents.remove(&child);
                }
            }
            let Some(image) = pages.pager.image(page, place) else { continue };
            let btree = BtreePage::parse(&image.bytes, header_offset(page), &pages.pager.geometry);
            if let Some(btree) = btree.filter(|it| !it.kind.is_leaf() && it.tiles(|_| {})) {
                let children: Vec<_> = btree.children().filter_map(PageNo::new).collect();
                self.parents.extend(children.iter().map(|&child| (child, page)));
                self.children.insert(page, children);
            }
        }
    }
}
