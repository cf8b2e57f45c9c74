//! Whether a page, and a row on it, lies where a healthy file could have it.

use super::Excuse;
use super::cells::Cell;
use super::evidence::TrueRow;
use super::reading::{Hole, Reading};
use super::shapes::key_values;
use crate::files::number_at;
use crate::{Key, Row};

impl Reading<'_> {
    /// Why the page is out of place, unless it hangs in the table's tree alone, or has lost its parent and fits a hole.
    pub fn misplacement(&self, table: &str, page: u32) -> Option<&'static str> {
        let (shape, tree) = (&self.shapes[table], &self.trees[table]);
        let owner = self.truth.layout.pages.get(page as usize - 1).and_then(|it| it.owner.as_deref());
        let fits = |hole: &Hole| self.nodes.get(&page).is_some_and(|node| hole.bounds.fit(shape, node));
        Some(match self.holders(page)[..] {
            [holder] if holder == table => return None,
            [_, ..] => "hangs in another tree",
            _ if !self.could_be_of(table, page) => "is not like the table's pages",
            _ if self.is_newer_than_header(table, page) => return None,
            _ if self.free.contains_key(&page) => "is free",
            _ if tree.holes.iter().any(|hole| hole.page == page) => "breaks the bounds of its parent",
            _ if !tree.holes.iter().any(fits) => "has no parent and fits no hole",
            _ if owner == Some(table) => return None,
            _ if !self.freelist_is_whole => "has no parent and may have been freed",
            _ if !self.was_written_for(table, page) || self.is_uncommitted(page) => "was never committed to the table",
            _ => return None,
        })
    }

    /// Whether the file has outgrown its header, and a second writer committed this page to the table. The newest pages
    /// of a slow copy have no place among the pointers either.
    fn is_newer_than_header(&self, table: &str, page: u32) -> bool {
        let stated = self.pages.image(1).map_or(u32::MAX, |header| number_at(header, 28, 4) as u32);
        let is_first_writers = self.truth.moments.iter().any(|moment| self.is_as_at(moment, page));
        self.nodes.keys().any(|&other| other > stated && self.is_as_written(other))
            && self.was_written_for(table, page)
            && self.is_as_written(page)
            && !is_first_writers
    }

    fn is_in_place(&self, table: &str, page: u32) -> bool {
        self.misplacement(table, page).is_none()
    }

    fn is_uncommitted(&self, page: u32) -> bool {
        let mut written = self.moments.iter().filter(|moment| self.is_as_at(moment, page)).peekable();
        written.peek().is_some() && written.all(|moment| !moment.committed)
    }

    /// The sound cells that hold this row, on any page.
    pub fn copies(&self, table: &str, row: &Row) -> Vec<(u32, &Cell)> {
        let cells = self.nodes.keys().flat_map(|&page| self.rows_on(page).iter().map(move |cell| (page, cell)));
        cells.filter(|(_, cell)| self.shapes[table].holds(cell, row)).collect()
    }

    /// Whether the cell's overflow pages serve nothing else.
    pub fn owns_its_overflow(&self, cell: &Cell) -> bool {
        let in_trees = || self.trees.values().flat_map(|tree| tree.pages.keys()).flat_map(|&page| self.rows_on(page));
        cell.overflow.iter().all(|page| {
            let shares = |other: &Cell| other.intact && other.overflow.contains(page) && other.span != cell.span;
            !self.free.contains_key(page) && self.holders(*page).is_empty() && !in_trees().any(shares)
        })
    }

    /// A page in its proper place that would hold the row, and plainly does not.
    pub fn page_without(&self, table: &str, lost: TrueRow) -> Option<u32> {
        let key = &lost.row.key;
        if let Some(leaf) = self.leaf_without(table, key) {
            return self.is_in_place(table, leaf).then_some(leaf);
        }
        // A hole shows a loss, unless it was an interior page and the leaves that have lost their parent fill it.
        let (shape, sought) = (&self.shapes[table], key_values(key));
        let hole = self.trees[table].holes.iter().find(|hole| hole.bounds.allow(shape, &sought))?;
        let was_a_leaf = self.truth.layout.pages.iter().any(|page| page.number == hole.page && page.kind.is_leaf());
        (!was_a_leaf && self.is_in_place(table, lost.place.page) && self.lacks(table, lost.place.page, key))
            .then_some(lost.place.page)
    }

    /// The leaf to which the tree leads for this key, if it plainly has no such row.
    pub fn leaf_without(&self, table: &str, key: &Key) -> Option<u32> {
        let (tree, shape, sought) = (&self.trees[table], &self.shapes[table], key_values(key));
        let mut leaves = tree.pages.iter().filter(|(page, _)| self.nodes[page].children.is_empty());
        let (&leaf, _) = leaves.find(|(_, bounds)| bounds.allow(shape, &sought))?;
        (!tree.cells.contains_key(key) && self.lacks(table, leaf, key)).then_some(leaf)
    }

    /// Whether the page has no cell for the key, and no unreadable cell where that would be.
    fn lacks(&self, table: &str, page: u32, key: &Key) -> bool {
        let (shape, cells, sought) = (&self.shapes[table], self.rows_on(page), key_values(key));
        let Some(keys) = cells.iter().map(|cell| shape.sort_key(cell)).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let at = keys.partition_point(|other| shape.compare(other, &sought).is_some_and(|order| order.is_lt()));
        let mut neighbours = cells.iter().take(at + 1).skip(at.saturating_sub(1));
        !keys.contains(&sought) && (!self.torn.contains(&page) || neighbours.all(|cell| cell.intact))
    }

    /// How a page that is in place, with these overflow pages, comes to differ from the truth.
    pub fn cause(&self, table: &str, page: u32, overflow: &[u32]) -> Excuse {
        let has_current_cells = || {
            let (now, head) = (self.truth.image.get(self.truth.layout.span(page)), self.nodes[&page].head.clone());
            now.map(|now| &now[head.clone()]) == self.pages.image(page).map(|image| &image[head])
        };
        if !self.was_written_for(table, page) {
            Excuse::LikeTablePage
        } else if overflow.iter().all(|&page| self.is_as_written(page))
            && (self.is_as_written(page) || self.torn.contains(&page) || !has_current_cells())
        {
            Excuse::OtherMoment
        } else {
            Excuse::ChangedValue
        }
    }
}
