//! B-tree pages that no tree took: outdated, without a provable table, or of a table whose definition is lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::claims::{Fragment, tops};
use super::shape::Shape;
use super::walk::Walker;
use super::{Bounds, Fit, Key, Placement, Sample, Survey, Tree, UNPLACED_TREE, Use, mix, samples};
use crate::format::{PageNo, TreeKind, Value, limits};
use crate::schema::ObjectId;
use crate::thresholds::{MOST_EXAMINED, MOST_SAMPLES, SAMPLED_RECORDS};

#[derive(Default)]
pub struct Leftovers {
    /// Pieces of tree whose records have no provable table.
    pub unplaced: Vec<Tree>,
    /// The tables that were made up for records without a definition. Records without rowids stay in their pieces.
    pub unnamed: BTreeMap<ObjectId, Vec<Tree>>,
}

impl Leftovers {
    pub fn trees(&self) -> impl Iterator<Item = &Tree> {
        self.unplaced.iter().chain(self.unnamed.values().flatten())
    }
}

/// The top of a piece, its kind, and its tree unless it is one leaf.
type Piece = (PageNo, TreeKind, Option<Box<Tree>>);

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

/// The pieces that may hold rows: those with rowids, and the others. The remaining b-tree pages are marked stale.
pub fn pieces(survey: &mut Survey) -> [Vec<Piece>; 2] {
    let mut pieces = [Vec::new(), Vec::new()];
    for _ in 0..limits::TREE_DEPTH {
        let orphans = survey.pages.orphans();
        if orphans.is_empty() {
            break;
        }
        for top in tops(&survey.pages, &orphans) {
            match Fragment::at(&survey.pages, top).filter(|fragment| may_hold_rows(survey, fragment)) {
                _ if survey.pages.usage(top) != Use::Unowned => {}
                Some(Fragment { shape: Shape { kind, .. }, .. }) => {
                    let tree = graft(survey, kind, top);
                    pieces[kind as usize].push((top, kind, (!tree.is_lone_leaf()).then(|| Box::new(tree))));
                }
                None => survey.pages.set_usage(top, Use::Stale),
            }
        }
    }
    pieces
}

/// Makes tables of pieces of one kind, if definitions are missing, and leaves the rest unplaced.
pub fn settle(survey: &mut Survey, pieces: Vec<Piece>) {
    let mut groups = Vec::new();
    for (top, kind, tree) in pieces {
        let tree = tree.map_or_else(|| graft(survey, kind, top), |tree| *tree);
        let fragment = (!survey.weighings.tied.contains(&top)).then(|| Fragment::at(&survey.pages, top)).flatten();
        if kind == TreeKind::Index && fragment.as_ref().is_some_and(|it| is_some_index(survey, it)) {
            tree.units.iter().for_each(|unit| survey.pages.set_usage(unit.page, Use::Stale));
            continue;
        }
        let unplaced = match fragment.filter(|_| !survey.catalog.is_whole) {
            Some(fragment) => join(survey, &mut groups, tree, fragment.shape),
            None => Some(tree),
        };
        unplaced.into_iter().for_each(|tree| pack(&mut survey.leftovers.unplaced, tree));
    }
    groups.into_iter().for_each(|group| make_table(survey, group));
}

fn graft(survey: &mut Survey, kind: TreeKind, top: PageNo) -> Tree {
    let mut tree = Tree::of_unplaced(kind, top);
    Walker::default().graft(&mut survey.pages, &mut tree, top, &Bounds::default(), Placement::Adopted);
    tree
}

/// Whether dropping a fragment could lose a row.
fn may_hold_rows(survey: &Survey, fragment: &Fragment) -> bool {
    let top = fragment.top;
    if survey.is_free_or_a_copy(top) {
        return false;
    }
    let suited =
        |tree: &&Tree| tree.expected.fit_shape(&fragment.shape) != Fit::No && !survey.pins.barred.contains(&tree.id);
    let is_schema =
        survey.catalog.tree.expected.fit_shape(&fragment.shape) == Fit::Good && repeats_schema(survey, fragment);
    match survey.trees.iter().find(suited) {
        _ if survey.weighings.tied.contains(&top) => true,
        _ if is_schema => false,
        None if survey.catalog.is_whole => fragment.shape.kind == TreeKind::Table && survey.should_be_live(top),
        None => true,
        // With every definition known, its keys lie where the tree has other pages.
        Some(_) if survey.catalog.is_whole => false,
        Some(_) if survey.freelist.whole || survey.pages.kind(top).is_some_and(|kind| !kind.is_leaf()) => true,
        Some(_) => !survey.trees.iter().filter(suited).any(|tree| tree.repeats_rows(&survey.pages, top)),
    }
}

fn repeats_schema(survey: &Survey, fragment: &Fragment) -> bool {
    let name = |sample: &Sample| match sample.values.get(1) {
        Some(Value::Text(name)) => Some(survey.catalog.settings.geometry.encoding.decode(name).into_owned()),
        _ => None,
    };
    samples(&survey.pages, fragment.top, SAMPLED_RECORDS)
        .iter()
        .filter_map(name)
        .any(|name| survey.schema.find(&name).is_some())
}

/// Whether the records repeat a value of the row whose rowid they end with, in some table.
fn is_some_index(survey: &Survey, fragment: &Fragment) -> bool {
    let entries = samples(&survey.pages, fragment.top, SAMPLED_RECORDS);
    let points_into = |tree: &Tree, entry: &Sample| {
        let row = tree.sample(&survey.pages, &Key::Rowid(entry.values.last()?.whole_number()?))?;
        let first = mix(0, entry.values.first()?);
        Some(row.values.iter().any(|value| mix(0, value) == first))
    };
    let mut tables = survey.trees.iter().filter(|tree| tree.kind() == TreeKind::Table).take(MOST_EXAMINED);
    let mostly = |tree: &Tree| {
        MOST_SAMPLES
            .is_passed(entries.iter().filter(|entry| points_into(tree, entry) == Some(true)).count(), entries.len())
    };
    fragment.shape.ends_in_integer() && tables.any(mostly)
}

/// Adds a piece to a group of its shape that lacks its rowids, or starts one. Gives it back if there are too many.
fn join(survey: &Survey, groups: &mut Vec<Group>, tree: Tree, shape: Shape) -> Option<Tree> {
    let rowid = |unit, end: fn((Key, Key)) -> Key| end(tree.span(&survey.pages, unit)?).rowid();
    let span = tree
        .units
        .first()
        .zip(tree.units.last())
        .and_then(|(a, b)| rowid(a, |span| span.0).zip(rowid(b, |span| span.1)));
    let has_room = |group: &Group| {
        span.is_none_or(|(first, last)| group.spans.range(..=last).next_back().is_none_or(|(_, &end)| end < first))
    };
    let continues = |group: &Group| {
        span.is_some_and(|(first, _)| group.spans.range(..first).next_back().is_some_and(|(_, &end)| end + 1 == first))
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

fn make_table(survey: &mut Survey, Group { mut shape, mut pieces, .. }: Group) {
    let units: Vec<_> =
        pieces.iter().flat_map(|piece| &piece.units).filter(|unit| unit.cell().is_none_or(|cell| cell == 0)).collect();
    let shapes = units.par_iter().map(|unit| Fragment::shape_of(&survey.pages, unit.page, &shape));
    let all = shapes.reduce(
        || Shape::new(shape.kind),
        |mut all, other| {
            all.merge(&other);
            all
        },
    );
    shape.merge(&all);
    if shape.width() > limits::COLUMNS {
        survey.leftovers.unplaced.append(&mut pieces);
        return;
    }
    let column = |field: usize| match field {
        0 if shape.kind == TreeKind::Table && shape.is_always_null(0) => ("id".to_owned(), "INTEGER PRIMARY KEY"),
        _ => (format!("c{field}"), shape.declared_type(field)),
    };
    let top = pieces.first().and_then(|piece| piece.root);
    let name = format!("recovered_{}", survey.leftovers.unnamed.len() + 1);
    let id =
        Arc::make_mut(&mut survey.schema).add_table(&name, &(0..shape.width()).map(column).collect::<Vec<_>>(), top);
    let Some(mut table) = Tree::of(&survey.schema, id, &survey.catalog.settings) else { return };

    let mut pages: Vec<PageNo> = pieces.iter().flat_map(Tree::pieces).map(|(top, _)| top).collect();
    while let Some(page) = pages.pop() {
        if survey.pages.ownership(page).owner() == Some(UNPLACED_TREE) {
            survey.pages.assign(page, Use::Tree, id, survey.pages.ownership(page).parent);
            pages.extend(
                survey
                    .pages
                    .children(page)
                    .into_iter()
                    .filter(|&child| survey.pages.ownership(child).parent == Some(page)),
            );
        }
    }
    for piece in &mut pieces {
        piece.id = id;
        table.gaps.append(&mut piece.gaps);
    }
    if shape.kind == TreeKind::Table {
        table.units = pieces.drain(..).flat_map(|piece| piece.units).collect();
        table.sort_units(&survey.pages);
    }
    survey.trees.insert(table);
    survey.leftovers.unnamed.insert(id, pieces);
}
