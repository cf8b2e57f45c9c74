//! From solved pages to a database: the schema, each tree, and the pages that are left.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::byte::{Byte, Number, all_known, settle};
use super::file::{File, Record};
use super::keys;
use super::walk::{Shape, Tree, Walker, only_page};
use crate::btree::PageKind;
use crate::format::{Encoding, PageNo, TreeKind};
use crate::schema::{Entry, KeyPart, KeySource, ObjectId, Role, Schema};

const ROOT_FIELD: usize = 3;
const KINDS: [&str; 4] = ["table", "index", "view", "trigger"];

/// The pages that no tree has.
pub struct Unused {
    pub free: Vec<PageNo>,
    /// How many more may be free, or may be the ones that a guessed pointer really meant.
    pub unexplained: usize,
}

/// Settles every pointer and rowid, and blanks the indexes that have guesses: they are rebuilt from their tables.
/// Unless the file `keeps_freelist`, it also blanks and returns the pages for a new one.
pub fn settle_all(file: &mut File, keeps_freelist: bool) -> Option<Unused> {
    let mut walker = Walker::new(file);
    walker.reserve(PageNo::FIRST, true);
    let schema_tree = walker.walk(PageNo::FIRST, true, &Shape { kind: TreeKind::Table, fields: 5..=5 });
    keys::settle_rowids(walker.file, &schema_tree, u64::MAX);
    let first_kind = schema_tree.records.first().and_then(|record| walker.file.payload(record).text(0));
    let spells_kind = |encoding: &Encoding| KINDS.iter().any(|kind| first_kind == Some(encoding.encode(kind)));
    let encoding = &mut walker.file.rules.geometry.encoding;
    *encoding = Encoding::ALL.into_iter().find(spells_kind).unwrap_or(*encoding);
    let entries: Vec<_> = schema_tree.records.iter().filter_map(|it| Some((entry(walker.file, it)?, it))).collect();
    let (schema, _) =
        Schema::build(entries.iter().map(|it| it.0.clone()).collect(), walker.file.rules.geometry.encoding);
    let rooted = entries.iter().filter_map(|(entry, record)| {
        let id = schema.find(&entry.name).filter(|_| entry.kind != "trigger")?;
        Some((id, shape(&schema, id)?, walker.file.payload(record).integer(ROOT_FIELD)?, *record))
    });
    let trees = walk_all(rooted.collect(), &mut walker);

    let pages = PageNo::up_to(walker.file.pages.len() as u32);
    let unused: Vec<_> = pages.filter(|&page| !walker.is_used(page)).collect();
    for (&id, tree) in &trees {
        settle_table(file, &schema, id, tree, &trees);
    }
    take_as_it_stands(file, &schema_tree);

    let tables = || schema.tables().map(|(id, table)| (table, trees.get(&id).is_some_and(|tree| tree.is_sure)));
    let has_root = |entry: &&Entry| entry.root.is_some();
    let has_unread_tree = entries.len() < schema_tree.records.len()
        || entries.iter().map(|it| &it.0).filter(has_root).count() > trees.len();
    let is_open = |kind| {
        !schema_tree.is_sure
            || has_unread_tree
            || tables().any(|(table, is_sure)| !is_sure && table.key.is_some() == (kind == TreeKind::Index))
    };
    let (open_tables, open_indexes) = (is_open(TreeKind::Table), is_open(TreeKind::Index));
    let geometry = file.rules.geometry;
    let is_map = |page: PageNo| geometry.pointer_maps && geometry.pointer_map_for(page) == Some(page);
    let (maps, unused): (Vec<_>, Vec<_>) = unused.into_iter().partition(|&page| is_map(page));
    let (unexplained, mut free): (Vec<_>, Vec<_>) =
        unused.into_iter().partition(|&page| match file.kind(page).map(PageKind::tree) {
            Some(TreeKind::Table) => open_tables,
            Some(TreeKind::Index) => open_indexes,
            None => open_tables || open_indexes,
        });
    let mut roots = Vec::new();
    if keeps_freelist {
        free.clear();
    }
    for (_, tree) in trees.iter().filter(|(id, tree)| schema.index(**id).is_some() && !is_exact(file, tree)) {
        roots.extend(tree.pages.first());
        free.extend(tree.pages.iter().skip(1).chain(tree.records.iter().flat_map(|record| &record.chain)));
    }
    for page in free.iter().chain(&roots).chain(maps.iter().filter(|_| !keeps_freelist)) {
        file.pages[page.index()].bytes.fill(Byte::ZERO);
    }
    (!keeps_freelist).then_some(Unused { free, unexplained: unexplained.len() })
}

fn entry(file: &File, record: &Record) -> Option<Entry> {
    let payload = file.payload(record);
    let text = |at| Some(file.rules.geometry.encoding.decode(&payload.text(at)?).into_owned());
    let root = payload.integer(ROOT_FIELD).and_then(|root| file.page_no(root.at_least(2)? as usize));
    Some(Entry { root, ..Entry::new(&text(0)?, &text(1)?, &text(2)?, text(4)) })
}

fn shape(schema: &Schema, id: ObjectId) -> Option<Shape> {
    let of_table = schema.table(id).map(|table| Shape {
        kind: if table.key.is_some() { TreeKind::Index } else { TreeKind::Table },
        fields: table.min_fields..=table.fields.len(),
    });
    of_table
        .or_else(|| schema.index(id).map(|it| Shape { kind: TreeKind::Index, fields: it.parts.len()..=it.parts.len() }))
}

/// Whatever is sure comes first, so that a guess has the fewest pages to choose from.
fn walk_all(objects: Vec<(ObjectId, Shape, Number, &Record)>, walker: &mut Walker<'_>) -> BTreeMap<ObjectId, Tree> {
    for (_, _, root, _) in &objects {
        only_page(walker.file, *root).into_iter().for_each(|root| walker.reserve(root, true));
    }
    let (mut roots, mut last) = (Vec::new(), 0);
    for (id, shape, pointer, record) in &objects {
        let Some((root, is_sure)) = walker.choose_root(*pointer, shape, last) else { continue };
        let mut payload = walker.file.payload(record);
        settle(payload.value_mut(payload.fields[ROOT_FIELD]), *pointer, root.get().into(), true);
        walker.file.store(record, &payload);
        roots.push((*id, shape, root, is_sure));
        last = root.index();
    }
    roots.sort_by_key(|&(_, shape, _, is_sure)| (!is_sure, shape.kind == TreeKind::Index));
    roots.into_iter().map(|(id, shape, root, is_sure)| (id, walker.walk(root, is_sure, shape))).collect()
}

fn settle_table(file: &mut File, schema: &Schema, id: ObjectId, tree: &Tree, trees: &BTreeMap<ObjectId, Tree>) {
    let Some(table) = schema.table(id).filter(|table| table.key.is_none()) else { return };
    let indexes: Vec<_> = table.indexes.iter().filter_map(|id| schema.index(*id).zip(trees.get(id))).collect();
    let whole =
        indexes.iter().filter(|(index, entries)| index.filter.is_none() && entries.records.len() == tree.records.len());
    let counter = table.autoincrement.then(|| counters(file, schema, trees).remove(schema.name(id))).flatten();
    let largest = whole.filter_map(|(_, entries)| keys::largest_rowid(file, entries)).chain(counter).min();
    keys::settle_rowids(file, tree, largest.unwrap_or(u64::MAX));
    for (index, entries) in indexes {
        if let Some(KeyPart { source: KeySource::Column(column), descending: false, .. }) = index.parts.first()
            && let Some(field) = table.fields.iter().position(|it| it == column)
        {
            keys::settle_by_index(file, tree, entries, field);
        }
    }
}

/// The most that each AUTOINCREMENT counter can be.
fn counters(file: &File, schema: &Schema, trees: &BTreeMap<ObjectId, Tree>) -> HashMap<String, u64> {
    let sequence = schema.tables().find(|(_, table)| table.role == Role::Sequence).and_then(|(id, _)| trees.get(&id));
    let counter = |record| {
        let payload = file.payload(record);
        Some((file.rules.geometry.encoding.decode(&payload.text(0)?).into_owned(), payload.integer(1)?.most()))
    };
    sequence.into_iter().flat_map(|tree| &tree.records).filter_map(counter).collect()
}

/// A CREATE statement means the same with either line end, and a name that was replaced is now the only one there is.
fn take_as_it_stands(file: &mut File, schema: &Tree) {
    let chains = schema.records.iter().flat_map(|record| &record.chain);
    for page in schema.pages.iter().chain(chains) {
        let from = crate::btree::header_offset(*page);
        file.pages[page.index()].bytes[from..].iter_mut().for_each(|byte| *byte = Byte::known(byte.guess));
    }
}

fn is_exact(file: &File, tree: &Tree) -> bool {
    let is_exact = |page: &PageNo| file.pages[page.index()].is_ordered && all_known(&file.pages[page.index()].bytes);
    tree.is_sure && tree.pages.iter().all(is_exact) && tree.records.iter().all(|it| all_known(&file.payload(it).bytes))
}
