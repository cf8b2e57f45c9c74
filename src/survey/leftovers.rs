//! B-tree pages that no tree took: outdated, without a provable table, or of a table whose definition is lost.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::Survey;
use super::chains::Linker;
use super::entries::{Sample, mix};
use super::key::{Bounds, Key};
use super::orphans::{Fragment, samples, tops};
use super::pages::{STRAY_TREE, Use};
use super::shape::{Fit, Shape};
use super::tree::{Placement, Tree};
use super::walk::Walker;
use crate::finding::{Code, Finding};
use crate::format::{PageNo, TreeKind, limits};

/// Tables that are searched for the rows of what may be an index.
const SEARCHED_TABLES: usize = 256;
/// Tables that are made up. Further shapes go to `lost_and_found`.
const MOST_UNNAMED: usize = 1_000;

/// Pieces that may be one table.
struct Group {
    shape: Shape,
    pieces: Vec<Tree>,
    /// The first and last rowid of each run of pieces.
    spans: BTreeMap<i64, i64>,
}

/// Adds a piece. Leaves that were cut off alone share a tree without a root, as there can be millions.
fn pack(pieces: &mut Vec<Tree>, mut piece: Tree) {
    if piece.is_lone_leaf() {
        piece.root = None;
        if let Some(last) = pieces.last_mut().filter(|last| last.root.is_none() && last.kind() == piece.kind()) {
            return last.units.append(&mut piece.units);
        }
    }
    pieces.push(piece);
}

impl Survey {
    pub(super) fn settle_leftovers(&mut self, linker: &mut Linker) {
        let mut pieces = Vec::new();
        for _ in 0..limits::TREE_DEPTH {
            for top in tops(&self.pages, &self.orphans()) {
                match Fragment::at(&self.pages, top).filter(|fragment| self.may_hold_rows(fragment)) {
                    _ if self.pages.usage(top) != Use::Unowned => {}
                    Some(fragment) => {
                        let tree = self.graft_strays(fragment.shape.kind, top);
                        pieces.push((top, tree.kind(), (!tree.is_lone_leaf()).then(|| Box::new(tree))));
                    }
                    None => self.pages.set_usage(top, Use::Stale),
                }
            }
            if self.orphans().is_empty() {
                break;
            }
        }
        // Tables first, since they show which of the others are only their indexes.
        for kind in [TreeKind::Table, TreeKind::Index] {
            let mut groups = Vec::new();
            for (top, _, tree) in pieces.extract_if(.., |piece| piece.1 == kind) {
                let tree = tree.map_or_else(|| self.graft_strays(kind, top), |tree| *tree);
                let fragment = (!self.doubts.tied.contains(&top)).then(|| Fragment::at(&self.pages, top)).flatten();
                if kind == TreeKind::Index && fragment.as_ref().is_some_and(|it| self.is_some_index(it)) {
                    tree.units.iter().for_each(|unit| self.pages.set_usage(unit.page, Use::Stale));
                    continue;
                }
                let stray = match fragment.filter(|_| !self.schema_whole) {
                    Some(fragment) => self.join(&mut groups, tree, fragment.shape),
                    None => Some(tree),
                };
                stray.into_iter().for_each(|tree| pack(&mut self.strays, tree));
            }
            pieces.shrink_to_fit();
            groups.into_iter().for_each(|group| self.make_table(group));
            self.claim_chains(linker, |_| true);
        }
    }

    fn graft_strays(&mut self, kind: TreeKind, top: PageNo) -> Tree {
        let mut tree = Tree::of_strays(kind, top);
        Walker::default().graft(&mut self.pages, &mut tree, top, &Bounds::default(), Placement::Adopted);
        tree
    }

    /// Whether dropping a fragment could lose a row.
    fn may_hold_rows(&self, fragment: &Fragment) -> bool {
        let top = fragment.top;
        if self.pages.ownership(top).listed_free || self.copies.contains_key(&top) {
            return false;
        }
        let suited = |tree: &&Tree| {
            tree.expected.fit_shape(&fragment.shape) != Fit::No && !self.doubts.barred.contains(&tree.id)
        };
        let is_schema =
            self.schema_tree.expected.fit_shape(&fragment.shape) == Fit::Good && self.repeats_schema(fragment);
        match self.trees.iter().find(suited) {
            _ if self.doubts.tied.contains(&top) => true,
            _ if is_schema => false,
            None if self.schema_whole => fragment.shape.kind == TreeKind::Table && self.should_be_live(top),
            None => true,
            // With every definition known, its keys lie where the tree has other pages.
            Some(_) if self.schema_whole => false,
            Some(_) if self.freelist.whole || self.pages.kind(top).is_some_and(|kind| !kind.is_leaf()) => true,
            Some(_) => !self.trees.iter().filter(suited).any(|tree| self.repeats_rows(tree, top)),
        }
    }

    fn repeats_schema(&self, fragment: &Fragment) -> bool {
        let name = |sample: &Sample| match sample.values.get(1) {
            Some(crate::format::Value::Text(name)) => Some(self.settings.geometry.encoding.decode(name).into_owned()),
            _ => None,
        };
        samples(&self.pages, fragment.top, 4).iter().filter_map(name).any(|name| self.schema.find(&name).is_some())
    }

    /// Whether a table has one of a fragment's rows, which makes the fragment its page from another moment.
    pub(super) fn repeats_rows(&self, tree: &Tree, top: PageNo) -> bool {
        let same = |sample: &Sample| {
            let (page, cell) = tree.find(&self.pages, &sample.key(tree)?)?;
            Some(Sample::of(&self.pages, &self.pages.pager.page(page)?.bytes, &cell)?.values == sample.values)
        };
        tree.is_table && tree.is_ordered() && samples(&self.pages, top, 4).iter().any(|it| same(it) == Some(true))
    }

    /// Whether the records repeat a value of the row whose rowid they end with, in some table.
    fn is_some_index(&self, fragment: &Fragment) -> bool {
        let entries = samples(&self.pages, fragment.top, 4);
        let points_into = |tree: &Tree, entry: &Sample| {
            let (page, cell) = tree.find(&self.pages, &Key::Rowid(entry.values.last()?.whole_number()?))?;
            let row = Sample::of(&self.pages, &self.pages.pager.page(page)?.bytes, &cell)?;
            let first = mix(0, entry.values.first()?);
            Some(row.values.iter().any(|value| mix(0, value) == first))
        };
        let mut tables = self.trees.iter().filter(|tree| tree.kind() == TreeKind::Table).take(SEARCHED_TABLES);
        let mostly = |tree: &Tree| {
            2 * entries.iter().filter(|entry| points_into(tree, entry) == Some(true)).count() > entries.len()
        };
        fragment.shape.ends_in_integer() && tables.any(mostly)
    }

    /// Adds a piece to a group of its shape that lacks its rowids, or starts one. Gives it back if there are too many.
    fn join(&self, groups: &mut Vec<Group>, tree: Tree, shape: Shape) -> Option<Tree> {
        let rowid = |unit, end: fn((Key, Key)) -> Key| end(tree.span(&self.pages, unit)?).rowid();
        let span = tree
            .units
            .first()
            .zip(tree.units.last())
            .and_then(|(a, b)| rowid(a, |span| span.0).zip(rowid(b, |span| span.1)));
        let has_room = |group: &Group| {
            span.is_none_or(|(first, last)| group.spans.range(..=last).next_back().is_none_or(|(_, &end)| end < first))
        };
        let continues = |group: &Group| {
            span.is_some_and(|(first, _)| {
                group.spans.range(..first).next_back().is_some_and(|(_, &end)| end + 1 == first)
            })
        };
        let fitting = groups.iter().enumerate().filter(|(_, group)| group.shape.resembles(&shape) && has_room(group));
        match fitting.min_by_key(|(_, group)| !continues(group)).map(|(at, _)| at) {
            Some(at) => {
                groups[at].shape.merge(&shape);
                if let Some((first, last)) = span {
                    match groups[at].spans.range_mut(..first).next_back() {
                        Some((_, end)) if end.checked_add(1) == Some(first) => *end = last,
                        _ => _ = groups[at].spans.insert(first, last),
                    }
                }
                pack(&mut groups[at].pieces, tree);
            }
            None if groups.len() < MOST_UNNAMED => {
                groups.push(Group { shape, pieces: vec![tree], spans: span.into_iter().collect() })
            }
            None => return Some(tree),
        }
        None
    }

    fn make_table(&mut self, Group { mut shape, mut pieces, .. }: Group) {
        let units: Vec<_> = pieces
            .iter()
            .flat_map(|piece| &piece.units)
            .filter(|unit| unit.cell().is_none_or(|cell| cell == 0))
            .collect();
        let shapes = units.par_iter().map(|unit| Fragment::shape_of(&self.pages, unit.page, &shape));
        let all = shapes.reduce(
            || Shape::new(shape.kind),
            |mut all, other| {
                all.merge(&other);
                all
            },
        );
        shape.merge(&all);
        if shape.width() > limits::COLUMNS {
            self.strays.append(&mut pieces);
            return;
        }
        let column = |field: usize| match field {
            0 if shape.kind == TreeKind::Table && shape.is_always_null(0) => ("id".to_owned(), "INTEGER PRIMARY KEY"),
            _ => (format!("c{field}"), shape.declared_type(field)),
        };
        let top = pieces.first().and_then(|piece| piece.root);
        let name = format!("recovered_{}", self.unnamed.len() + 1);
        let id = self.schema.add_table(&name, &(0..shape.width()).map(column).collect::<Vec<_>>(), top);
        let Some(mut table) = Tree::of(&self.schema, id, &self.settings) else { return };

        let mut pages: Vec<PageNo> = pieces.iter().flat_map(Tree::pieces).map(|(top, _)| top).collect();
        while let Some(page) = pages.pop() {
            if self.pages.ownership(page).owner() == Some(STRAY_TREE) {
                self.pages.assign(page, Use::Tree, id, self.pages.ownership(page).parent);
                pages.extend(
                    self.pages
                        .children(page)
                        .into_iter()
                        .filter(|&child| self.pages.ownership(child).parent == Some(page)),
                );
            }
        }
        for piece in &mut pieces {
            piece.id = id;
            table.gaps.append(&mut piece.gaps);
        }
        if shape.kind == TreeKind::Table {
            table.units = pieces.drain(..).flat_map(|piece| piece.units).collect();
            table.sort_units(&self.pages);
        }
        let message =
            format!("records of {} fields have no definition; give their table's SQL with --schema", shape.width());
        self.findings.push(Finding::new(Code::TableUnnamed, message).owner(self.schema.name(id)).page(top));
        self.trees.insert(table);
        self.unnamed.insert(id, pieces);
    }
}
