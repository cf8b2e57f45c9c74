//! What the pages of a wreck say: which of them hang in which tree, and which are free.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::cells::{Cell, Node, Pages};
use super::shapes::Shape;
use crate::build::Moment;
use crate::damage::Remains;
use crate::files::number_at;
use crate::layout::SCHEMA;
use crate::{Key, Truth, Value, Wreck};

/// The keys that a parent allows under one pointer: above `low`, and up to `high`.
#[derive(Clone, Default)]
pub(super) struct Bounds {
    low: Option<Vec<Value>>,
    high: Option<Vec<Value>>,
}

impl Bounds {
    pub fn allow(&self, shape: &Shape, key: &[Value]) -> bool {
        let order = |bound: &Option<Vec<Value>>| shape.compare(key, bound.as_ref()?);
        order(&self.low).is_none_or(Ordering::is_gt) && order(&self.high).is_none_or(Ordering::is_le)
    }

    /// Whether the keys of the page rise, and are all allowed.
    pub fn fit(&self, shape: &Shape, node: &Node) -> bool {
        let keys: Vec<_> = node.cells.iter().filter_map(|cell| shape.sort_key(cell)).collect();
        keys.iter().all(|key| self.allow(shape, key))
            && keys.is_sorted_by(|a, b| shape.compare(a, b).is_none_or(Ordering::is_lt))
    }
}

/// A pointer that leads to no page that belongs there.
pub(super) struct Hole {
    /// `None` for a root.
    pub parent: Option<u32>,
    pub page: u32,
    pub bounds: Bounds,
}

/// What can be reached from one root.
#[derive(Default)]
pub(super) struct Tree {
    pub pages: BTreeMap<u32, Bounds>,
    pub holes: Vec<Hole>,
    /// The page and the place on it of each cell, by the key of its row.
    pub cells: BTreeMap<Key, Vec<(u32, usize)>>,
    /// It has no hole, and every page and cell is sound.
    pub is_whole: bool,
}

pub(super) struct Reading<'a> {
    pub truth: &'a Truth,
    pub remains: &'a Remains,
    pub shapes: BTreeMap<String, Shape>,
    pub pages: Pages<'a>,
    pub moments: Vec<&'a Moment>,
    pub nodes: BTreeMap<u32, Node>,
    /// Leaves that are partly overwritten. Their nodes are as they were written, with the cells that changed not intact.
    pub torn: BTreeSet<u32>,
    /// The trees that SQLite wrote each page for, under that number and at any moment.
    written_for: BTreeMap<u32, BTreeSet<&'a str>>,
    pub trees: BTreeMap<String, Tree>,
    /// The pages that the freelist lists, each with the page that lists it.
    pub free: BTreeMap<u32, u32>,
    pub freelist_is_whole: bool,
}

impl<'a> Reading<'a> {
    pub fn new(truth: &'a Truth, wreck: &'a Wreck, remains: &'a Remains, shapes: BTreeMap<String, Shape>) -> Self {
        let images = remains.pages.iter().map(Vec::as_slice).collect();
        let mut reading = Self {
            truth,
            remains,
            shapes,
            pages: Pages { images, usable: truth.layout.usable, encoding: truth.settings.encoding },
            moments: wreck.second_writer.iter().chain(&truth.moments).collect(),
            nodes: BTreeMap::new(),
            torn: BTreeSet::new(),
            written_for: BTreeMap::new(),
            trees: BTreeMap::new(),
            free: BTreeMap::new(),
            freelist_is_whole: false,
        };
        (1..=remains.pages.len() as u32).for_each(|number| reading.read_page(number));
        reading.freelist_is_whole = reading.read_freelist().is_some();
        reading.trees.insert(SCHEMA.to_owned(), reading.walk(SCHEMA, 1));
        for (name, &true_root) in truth.layout.roots.iter().filter(|(name, _)| *name != SCHEMA) {
            let root = match reading.definition(name).and_then(|(_, cell)| cell.fields.get(3)) {
                Some(Value::Integer(root)) => *root as u32,
                _ if wreck.changed_definitions.contains(name) => 0,
                _ => true_root,
            };
            reading.trees.insert(name.clone(), reading.walk(name, root));
        }
        reading
    }

    fn read_page(&mut self, number: u32) {
        let Some(image) = self.pages.image(number) else { return };
        let size = image.len();
        let written = self.moments.iter().filter_map(|&moment| {
            let bytes = moment.page(number, size)?;
            Some((bytes, moment.layout().page(number).owner.as_deref()?))
        });
        if let Some(node) = self.pages.node(number) {
            // The rightmost child pointer is left out, as one bad pointer does not change whose page it is.
            let (start, array) = (node.head.start, node.head.end - 2 * node.cells.len());
            let parts = [start..start + 8, array..node.head.end];
            let same_head = |bytes: &[u8]| parts.iter().all(|part| bytes[part.clone()] == image[part.clone()]);
            self.written_for.insert(number, written.filter(|it| same_head(it.0)).map(|it| it.1).collect());
            self.nodes.insert(number, node);
            return;
        }
        // An overflow page or a trunk keeps the cells of the leaf that it once was.
        if self.is_as_written(number) {
            return;
        }
        let torn = written.filter_map(|(bytes, owner)| {
            let mut node = self.pages.parse(number, bytes).filter(|node| node.children.is_empty())?;
            node.cells.iter_mut().for_each(|cell| cell.intact &= bytes[cell.span.clone()] == image[cell.span.clone()]);
            let likeness = bytes.iter().zip(image).filter(|(a, b)| a == b).count();
            node.cells.iter().any(|cell| cell.intact).then_some((likeness, node, owner))
        });
        if let Some((_, node, owner)) = torn.max_by_key(|(likeness, ..)| *likeness) {
            self.written_for.insert(number, BTreeSet::from([owner]));
            self.nodes.insert(number, node);
            self.torn.insert(number);
        }
    }

    /// `None` if the list is broken, or is not as long as the header says.
    fn read_freelist(&mut self) -> Option<()> {
        let header = self.pages.image(1)?;
        let (mut trunk, mut lister) = (number_at(header, 32, 4) as u32, 1);
        while trunk != 0 {
            let page = self.pages.image(trunk).filter(|_| !self.free.contains_key(&trunk))?;
            let leaves = page.get(8..8 + 4 * number_at(page, 4, 4))?;
            self.free.insert(trunk, lister);
            self.free.extend(leaves.chunks(4).map(|leaf| (number_at(leaf, 0, 4) as u32, trunk)));
            (trunk, lister) = (number_at(page, 0, 4) as u32, trunk);
        }
        let was_written = self.moments.iter().any(|moment| moment.image.get(32..40) == Some(&header[32..40]));
        (was_written && self.free.len() == number_at(header, 36, 4)).then_some(())
    }

    fn walk(&self, name: &str, root: u32) -> Tree {
        let shape = &self.shapes[name];
        let mut tree = Tree { is_whole: true, ..Tree::default() };
        let mut pending = vec![(None, root, Bounds::default())];
        while let Some((parent, page, bounds)) = pending.pop() {
            let belongs = |node: &&Node| {
                (parent.is_none() || !node.cells.is_empty())
                    && !tree.pages.contains_key(&page)
                    && self.could_be_of(name, page)
                    && bounds.fit(shape, node)
            };
            let Some(node) = self.nodes.get(&page).filter(belongs) else {
                tree.holes.push(Hole { parent, page, bounds });
                tree.is_whole = false;
                continue;
            };
            let divider = |at: usize| shape.sort_key(node.cells.get(at)?);
            for (at, &child) in node.children.iter().enumerate() {
                let low = at.checked_sub(1).and_then(divider).or_else(|| bounds.low.clone());
                pending.push((Some(page), child, Bounds { low, high: divider(at).or_else(|| bounds.high.clone()) }));
            }
            for (at, cell) in node.cells.iter().enumerate().filter(|_| node.children.is_empty() || !node.has_rowids) {
                // An index is evidence against other pages, so only what is surely its own counts.
                let is_sure = !shape.is_index || (cell.intact && self.is_sure(page, cell));
                tree.is_whole &= cell.intact && is_sure;
                if let Some(key) = shape.key(cell).filter(|_| is_sure) {
                    tree.cells.entry(key).or_default().push((page, at));
                }
            }
            tree.is_whole &= !self.torn.contains(&page);
            tree.pages.insert(page, bounds);
        }
        tree
    }

    fn is_sure(&self, page: u32, cell: &Cell) -> bool {
        !self.torn.contains(&page)
            && [page].iter().chain(&cell.overflow).all(|page| !self.remains.shifted.contains(page))
            && (cell.overflow.is_empty() || self.written_together(&[&[page], &cell.overflow[..]].concat()))
    }

    /// Whether the page was written for this tree, or nothing about it says that it was not.
    pub fn could_be_of(&self, name: &str, page: u32) -> bool {
        let (shape, Some(node)) = (&self.shapes[name], self.nodes.get(&page)) else { return false };
        if self.was_written_for(name, page) {
            return true;
        }
        // Two tables have an identical leaf only if one was copied from the other.
        let has_unlike_twin = self.truth.layout.pages.iter().any(|other| {
            other.number != page
                && self.pages.image(other.number) == self.pages.image(page)
                && other.owner.as_ref().is_some_and(|owner| !self.shapes[owner].is_like(shape))
        });
        !shape.is_index
            && node.has_rowids == shape.is_rowid_tree()
            && node.cells.iter().all(|cell| shape.admits(cell))
            && (node.cells.is_empty() || !has_unlike_twin)
    }

    pub fn was_written_for(&self, name: &str, page: u32) -> bool {
        self.written_for.get(&page).is_some_and(|owners| owners.contains(name))
    }

    /// Whether the page has, byte for byte, what SQLite wrote there at some moment.
    pub fn is_as_written(&self, page: u32) -> bool {
        self.written_together(&[page])
    }

    fn written_together(&self, pages: &[u32]) -> bool {
        self.moments.iter().any(|moment| pages.iter().all(|&page| self.is_as_at(moment, page)))
    }

    pub fn is_as_at(&self, moment: &Moment, page: u32) -> bool {
        self.pages.image(page).is_some_and(|image| moment.page(page, image.len()) == Some(image))
    }

    pub fn is_current(&self, page: u32) -> bool {
        self.pages.image(page).is_some_and(|image| self.truth.image.get(self.truth.layout.span(page)) == Some(image))
    }

    pub fn is_of_another_moment(&self, page: u32) -> bool {
        !self.is_current(page) && self.is_as_written(page)
    }

    /// The trees in which the page hangs.
    pub fn holders(&self, page: u32) -> Vec<&str> {
        self.trees.iter().filter(|(_, tree)| tree.pages.contains_key(&page)).map(|(name, _)| name.as_str()).collect()
    }

    /// The cells of a tree for one row, with their pages.
    pub fn cells(&self, tree: &str, key: &Key) -> Vec<(u32, &Cell)> {
        let places = self.trees[tree].cells.get(key).into_iter().flatten();
        places.map(|&(page, at)| (page, &self.nodes[&page].cells[at])).collect()
    }

    /// The cells of a page that hold rows, which those of an interior page with rowids do not.
    pub fn rows_on(&self, page: u32) -> &[Cell] {
        let node = self.nodes.get(&page).filter(|node| node.children.is_empty() || !node.has_rowids);
        node.map_or(&[], |node| &node.cells)
    }

    pub fn indexes<'s>(&'s self, table: &'s str) -> impl Iterator<Item = (&'s str, &'s Shape)> {
        let of_table = self.shapes.iter().filter(move |(_, shape)| shape.is_index && shape.table == table);
        of_table.map(|(name, shape)| (name.as_str(), shape))
    }

    /// The schema row of an object, with its page.
    pub fn definition(&self, name: &str) -> Option<(u32, &Cell)> {
        let name = Value::Text(name.into());
        let mut rows = self.trees[SCHEMA].cells.keys().flat_map(|key| self.cells(SCHEMA, key));
        rows.find(|(_, cell)| cell.intact && cell.fields.get(1) == Some(&name))
    }
}
