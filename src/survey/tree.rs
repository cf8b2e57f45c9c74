//! A table's or index's b-tree, as far as it survives.

use std::cmp::Ordering;

use super::key::{Bounds, Key, KeyOrder};
use super::pages::{Pages, SCHEMA_TREE, UNPLACED_TREE};
use super::shape::{ExpectedShape, Fit};
use super::unit::{Placement, Unit};
use crate::btree::Cell;
use crate::format::{FileSettings, PageNo, TreeKind};
use crate::pager::leading_values;
use crate::schema::{Definition, ObjectId, Schema};
use crate::thresholds::CHILDREN_OF_AN_INTERIOR_PAGE;

/// A pointer that does not lead to what it should.
#[derive(Clone, Debug)]
pub struct Gap {
    pub bounds: Bounds,
    pub target: Option<PageNo>,
    /// `None` for the root.
    pub parent: Option<PageNo>,
    /// Its siblings are leaves, so it led to one too.
    pub was_leaf: bool,
    /// Its parent is in this tree only by a guess, so the page that it names is too.
    pub is_guessed: bool,
    /// `[low, high]`: whether that bound is only the outer bound of a cut-off piece, and no key of the gap's parent.
    pub is_at_edge: [bool; 2],
    /// It led to a sound page of the right kind, whose keys lie elsewhere.
    pub out_of_order: bool,
    /// Its parent names pages that no moment of the file had, so this pointer may be garbled too.
    pub may_be_garbled: bool,
}

impl Gap {
    /// The keys that no other page can have had.
    pub fn own_keys(&self) -> Option<Bounds> {
        let Bounds { low, high } = self.bounds.clone();
        match self.is_at_edge {
            [false, false] => Some(Bounds { low, high }),
            [true, false] => Some(Bounds { low: Some(high.clone()?.just_below()), high }),
            [false, true] => Some(Bounds { high: Some(low.clone()?.just_above()?), low }),
            [true, true] => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Tree {
    pub id: ObjectId,
    pub expected: ExpectedShape,
    /// `None` for a tree keyed by rowid.
    pub order: Option<KeyOrder>,
    pub is_table: bool,
    pub root: Option<PageNo>,
    /// Its definition came from elsewhere, so its root is only a hint and its columns may be wrong.
    pub borrowed: bool,
    /// In key order for a table. For an index, pages that were cut off come last.
    pub units: Vec<Unit>,
    pub gaps: Vec<Gap>,
}

impl Tree {
    pub fn of_schema() -> Self {
        Self::empty(SCHEMA_TREE, ExpectedShape::of_schema(), None, true, Some(PageNo::FIRST))
    }

    /// A tree that takes any records of its kind.
    pub fn of_unplaced(kind: TreeKind, top: PageNo) -> Self {
        let order = (kind == TreeKind::Index).then(KeyOrder::unknown);
        Self::empty(UNPLACED_TREE, ExpectedShape::any(kind), order, true, Some(top))
    }

    /// The tree of a table or index, not yet walked.
    pub fn of(schema: &Schema, id: ObjectId, settings: &FileSettings) -> Option<Self> {
        let object = schema.object(id);
        let (expected, key, is_table) = match &object.definition {
            Definition::Table(table) => {
                (ExpectedShape::of_table(table, object.entry.damaged), table.key.as_ref(), true)
            }
            Definition::Index(index) => {
                (ExpectedShape::of_index(index, schema.table(index.table)?), Some(&index.parts), false)
            }
            _ => return None,
        };
        let order = key.map(|parts| KeyOrder::new(parts, settings.geometry.encoding, settings.ignores_desc));
        Some(Self { borrowed: object.entry.borrowed, ..Self::empty(id, expected, order, is_table, object.entry.root) })
    }

    fn empty(
        id: ObjectId,
        expected: ExpectedShape,
        order: Option<KeyOrder>,
        is_table: bool,
        root: Option<PageNo>,
    ) -> Self {
        Self { id, expected, order, is_table, root, borrowed: false, units: Vec::new(), gaps: Vec::new() }
    }

    pub fn kind(&self) -> TreeKind {
        self.expected.kind
    }

    /// Whether every pointer led to its page.
    pub fn is_whole(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Whether its root is all there is to it.
    pub fn is_lone_leaf(&self) -> bool {
        self.gaps.is_empty()
            && matches!(self.units[..], [only] if Some(only.page) == self.root && only.cell().is_none())
    }

    /// The top and the units of each piece. In a tree of unplaced records that has no root, each leaf is a piece.
    pub fn pieces(&self) -> impl Iterator<Item = (PageNo, &[Unit])> {
        let leaves = self.units.iter().filter(|_| self.root.is_none());
        let leaves = leaves.map(|unit| (unit.page, std::slice::from_ref(unit)));
        self.root.map(|root| (root, &self.units[..])).into_iter().chain(leaves)
    }

    /// The highest page above its first unit.
    pub fn top(&self, pages: &Pages) -> Option<PageNo> {
        self.units.first().map(|unit| pages.top_above(unit.page))
    }

    /// Whether keys say where in this tree a record belongs.
    pub fn is_ordered(&self) -> bool {
        self.order.as_ref().is_none_or(|order| order.known)
    }

    pub fn cell_key(&self, pages: &Pages, page: &[u8], cell: &Cell) -> Option<Key> {
        match &self.order {
            None => cell.rowid.map(Key::Rowid),
            Some(order) => order.key(&leading_values(&pages.pager, page, cell, order.width(), &mut Vec::new())?),
        }
    }

    /// The lowest and highest key on a page, as this tree sorts them.
    pub fn page_span(&self, pages: &Pages, page: PageNo) -> Option<(Key, Key)> {
        let summary = pages.summary(page);
        if summary.sound_kind().is_none() {
            let (image, cells) = pages.cells(page)?;
            let keys: Vec<_> = cells.iter().filter_map(|cell| self.cell_key(pages, &image.bytes, cell)).collect();
            return keys.iter().min().cloned().zip(keys.into_iter().max());
        }
        if self.order.is_none() {
            return summary.has_rowids().then_some((Key::Rowid(summary.first), Key::Rowid(summary.last)));
        }
        pages.with_btree(page, |btree| {
            let key = |cell| self.cell_key(pages, btree.bytes, &cell);
            btree.cells().find_map(key).zip(btree.cells().rev().find_map(key))
        })
    }

    /// Whether a page with these keys can hang from a pointer. In a table without rowids, the parent has the last row of
    /// the range itself. An index that repeats an entry is left to be held against its table.
    pub fn admits_child(&self, bounds: &Bounds, (first, last): &(Key, Key)) -> bool {
        let repeats_a_row = self.is_table && self.order.is_some() && bounds.high.as_ref() == Some(last);
        bounds.contains(first) && bounds.contains(last) && !repeats_a_row
    }

    pub fn span(&self, pages: &Pages, unit: &Unit) -> Option<(Key, Key)> {
        let Some(index) = unit.cell() else { return self.page_span(pages, unit.page) };
        let key = pages.with_btree(unit.page, |btree| self.cell_key(pages, btree.bytes, &btree.cell(index)?))?;
        Some((key.clone(), key))
    }

    /// The keys of the middle half of a damaged page's cells. The others may be left from when it had other keys.
    pub fn middle_span(&self, pages: &Pages, page: PageNo) -> Option<(Key, Key)> {
        let (image, cells) = pages.damaged.get(&page).and_then(|_| pages.cells(page))?;
        let mut keys: Vec<_> = cells.iter().filter_map(|cell| self.cell_key(pages, &image.bytes, cell)).collect();
        keys.sort_unstable();
        let middle = &keys[keys.len() / 4..keys.len() - keys.len() / 4];
        middle.first().cloned().zip(middle.last().cloned())
    }

    /// The position of the first unit that starts above `key`.
    pub fn units_up_to(&self, pages: &Pages, key: &Key) -> usize {
        self.units.partition_point(|unit| self.span(pages, unit).is_none_or(|(first, _)| first <= *key))
    }

    /// Whether one unit has keys on both sides of this one.
    pub fn spans(&self, pages: &Pages, key: &Key) -> bool {
        let unit = self.units_up_to(pages, key).checked_sub(1).and_then(|at| self.units.get(at));
        self.is_ordered() && unit.and_then(|unit| self.span(pages, unit)).is_some_and(|(_, last)| *key < last)
    }

    /// How many whole pages were returned to a gap. Counts no further than it takes to show an interior page.
    pub fn pages_returned_to(&self, pages: &Pages, gap: &Gap) -> Vec<PageNo> {
        let returned = |unit: &&Unit| {
            unit.cell().is_none() && Some(unit.page) != gap.target && unit.placement != Placement::Attached
        };
        let enough = CHILDREN_OF_AN_INTERIOR_PAGE;
        if !self.is_table || !self.is_ordered() {
            return self
                .units
                .iter()
                .rev()
                .take(2 * enough)
                .filter(returned)
                .take(enough)
                .map(|unit| unit.page)
                .collect();
        }
        let from = gap.bounds.low.as_ref().map_or(0, |low| self.units_up_to(pages, low));
        let within = |unit: &&Unit| self.span(pages, unit).is_none_or(|(first, _)| gap.bounds.contains(&first));
        self.units[from..].iter().take_while(within).filter(returned).take(enough).map(|unit| unit.page).collect()
    }

    /// The cell with this key, in a table whose units are in order.
    pub fn find(&self, pages: &Pages, key: &Key) -> Option<(PageNo, Cell)> {
        self.position(pages, key).map(|(unit, _, cell)| (self.units[unit].page, cell))
    }

    /// As [`Self::find`], with the unit's position and the cell's within it.
    pub fn position(&self, pages: &Pages, key: &Key) -> Option<(usize, usize, Cell)> {
        let at = self.units_up_to(pages, key).checked_sub(1)?;
        let unit = self.units.get(at)?;
        let search = |page: &[u8], count: usize, cell_at: &dyn Fn(usize) -> Option<Cell>| {
            let mut range = unit.cell().map_or(0..count, |at| at..count.min(at + 1));
            while !range.is_empty() {
                let middle = range.start.midpoint(range.end);
                let cell = cell_at(middle)?;
                match self.cell_key(pages, page, &cell).as_ref().cmp(&Some(key)) {
                    Ordering::Less => range.start = middle + 1,
                    Ordering::Greater => range.end = middle,
                    Ordering::Equal => return Some((at, middle - unit.cell().unwrap_or(0), cell)),
                }
            }
            None
        };
        if pages.damaged.contains_key(&unit.page) {
            let (image, cells) = pages.cells(unit.page)?;
            return search(&image.bytes, cells.len(), &|at| cells.get(at).copied());
        }
        // Only the cells that the search meets are parsed, as a page can hold thousands.
        pages.with_btree(unit.page, |btree| search(btree.bytes, btree.header.cell_count, &|at| btree.cell(at)))
    }

    /// Whether most records on a sound page could be this tree's. A page without records could.
    pub fn suits(&self, pages: &Pages, page: PageNo) -> bool {
        let suits = pages.with_btree(page, |btree| {
            let mut fields = Vec::new();
            let mut fits = btree.cells().filter(|_| btree.kind.has_records()).filter_map(|cell| {
                leading_values(&pages.pager, btree.bytes, &cell, 0, &mut fields)?;
                Some(self.expected.fit_record(&fields) != Fit::No)
            });
            Some(fits.next()? || fits.map(|fits| if fits { 1 } else { -1 }).sum::<i32>() > 0)
        });
        suits.unwrap_or(true)
    }

    pub fn sort_units(&mut self, pages: &Pages) {
        if !self.is_table || !self.is_ordered() {
            return;
        }
        let mut units = std::mem::take(&mut self.units);
        if self.order.is_none() && units.iter().all(|unit| !pages.damaged.contains_key(&unit.page)) {
            units.sort_unstable_by_key(|unit| (pages.summary(unit.page).first, unit.page));
        } else {
            units.sort_by_cached_key(|unit| self.span(pages, unit).map(|(first, _)| first));
        }
        self.units = units;
    }
}

/// The trees of a schema, by object.
#[derive(Clone, Debug, Default)]
pub struct Trees(Vec<Option<Tree>>);

impl Trees {
    pub fn of(schema: &Schema, settings: &FileSettings) -> Self {
        Self(schema.objects().map(|(id, _)| Tree::of(schema, id, settings)).collect())
    }

    pub fn get(&self, id: ObjectId) -> Option<&Tree> {
        self.0.get(id.0 as usize)?.as_ref()
    }

    pub(super) fn get_mut(&mut self, id: ObjectId) -> Option<&mut Tree> {
        self.0.get_mut(id.0 as usize)?.as_mut()
    }

    pub(super) fn insert(&mut self, tree: Tree) {
        let at = tree.id.0 as usize;
        self.0.resize(self.0.len().max(at + 1), None);
        self.0[at] = Some(tree);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tree> {
        self.0.iter().flatten()
    }

    /// The pages that the gaps name.
    pub fn named_pages(&self) -> impl Iterator<Item = PageNo> {
        self.iter().flat_map(|tree| &tree.gaps).filter_map(|gap| gap.target)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Tree> {
        self.0.iter_mut().flatten()
    }
}
