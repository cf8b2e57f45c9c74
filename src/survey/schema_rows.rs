//! Finding the schema's rows, through page 1 or without it.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::chains::Linker;
use super::key::{Bounds, Key};
use super::pages::{Pages, SCHEMA_TREE, Use};
use super::records::Payload;
use super::shape::Fit;
use super::tree::Tree;
use super::unit::{Placement, Unit};
use super::walk::Walker;
use crate::btree::{BtreePage, Cell, Field, PageKind, find_cells, header_offset, parse_fields};
use crate::format::{Encoding, PageNo, Value, limits};
use crate::layout::Look;
use crate::pager::Place;
use crate::schema::Entry;
use crate::thresholds::CHILDREN_OF_AN_INTERIOR_PAGE;

const KINDS: [&str; 4] = ["table", "index", "view", "trigger"];

pub struct SchemaRows {
    pub tree: Tree,
    rows: Vec<SchemaRow>,
    /// Some rows could not be read.
    pub unreadable: bool,
}

struct SchemaRow {
    rowid: i64,
    /// Of its record, in bytes.
    len: usize,
    /// Type, name, table and SQL.
    texts: [Option<Vec<u8>>; 4],
    root: Option<PageNo>,
    damaged: bool,
    unit: Unit,
}

impl SchemaRows {
    pub fn read(pages: &mut Pages) -> Self {
        let mut linker = Linker::default();
        let (mut tree, mut walker) = (Tree::of_schema(), Walker::default());
        walker.take_root(pages, &mut tree);
        walker.walk(pages, &mut tree);
        if !tree.gaps.is_empty() {
            gather(pages, &mut tree);
        }
        linker.claim(pages, tree.units.iter().map(|unit| (SCHEMA_TREE, unit.page)));
        linker.mend(pages, false);

        let mut rows = Self { tree, rows: Vec::new(), unreadable: false };
        let mut budget = limits::SCHEMA_BYTES;
        for unit in rows.tree.units.clone() {
            let Some((image, cells)) = pages.cells(unit.page) else { continue };
            let found = pages.damaged.get(&unit.page);
            for cell in cells {
                let doubted = image.doubts(&cell.span())
                    || pages.chains.contains_key(&(unit.page, cell.start))
                    || found.is_some_and(|it| it.cells.iter().any(|found| found.cell == cell && found.near_damage));
                rows.add(&cell, &pages.payload(unit.page, &image, &cell), doubted, unit, &mut budget);
            }
        }
        let lost: BTreeSet<_> = rows.tree.gaps.iter().filter_map(|gap| gap.target).collect();
        rows.add_earlier_images(pages, &lost, &mut budget);
        rows.mend_damaged_frames(pages, &mut budget);
        rows
    }

    fn add(&mut self, cell: &Cell, payload: &Payload, doubted: bool, unit: Unit, budget: &mut usize) {
        let mut fields = Vec::new();
        let sound = parse_fields(payload.readable(0..cell.payload_len), cell.payload_len, &mut fields);
        let room = budget.checked_sub(payload.bytes.len()).filter(|_| self.rows.len() < limits::SCHEMA_OBJECTS);
        *budget = room.unwrap_or(0);
        if fields.len() < 5 || room.is_none() {
            self.unreadable = true;
            return;
        }
        let text = |field: &Field| (field.serial >= 12).then(|| payload.readable(field.range()).to_vec());
        let root = fields[3].value(&payload.bytes).as_ref().and_then(Value::whole_number);
        self.rows.push(SchemaRow {
            rowid: cell.rowid.unwrap_or(0),
            len: cell.payload_len,
            texts: [0, 1, 2, 4].map(|at| text(&fields[at])),
            root: root.and_then(|root| PageNo::new(u32::try_from(root).ok()?)),
            damaged: doubted || !sound || payload.readable(0..cell.payload_len).len() < cell.payload_len,
            unit,
        });
    }

    /// A lost leaf of the schema may survive in a log.
    fn add_earlier_images(&mut self, pages: &Pages, lost: &BTreeSet<PageNo>, budget: &mut usize) {
        let earlier = if lost.is_empty() { HashMap::default() } else { pages.pager.earlier_images() };
        for &page in lost {
            let images = earlier.get(&page).into_iter().flatten().filter_map(|&place| pages.pager.image(page, place));
            for image in images.take(1) {
                let leaf = BtreePage::parse(&image.bytes, header_offset(page), &pages.pager.geometry);
                for cell in leaf.iter().filter(|leaf| is_schema_leaf(leaf)).flat_map(BtreePage::cells) {
                    let chain = pages.links(&cell).map(|link| Some((link, pages.pager.place(link))));
                    let payload = pages.assemble(&image, &cell, chain.take(*budget / pages.pager.geometry.usable()));
                    self.add(&cell, &payload, false, Unit::page(page, Placement::Displaced), budget);
                }
            }
        }
    }

    /// Replaces each row in a damaged WAL frame by that of the page's earlier image, if its rowid and size are the same.
    fn mend_damaged_frames(&mut self, pages: &Pages, budget: &mut usize) {
        let is_in_frame =
            |row: &SchemaRow| row.damaged && matches!(pages.pager.place(row.unit.page), Place::WalFrame(_));
        let leaves = self.rows.iter().filter(|row| is_in_frame(row)).map(|row| row.unit.page).collect();
        let known = self.rows.len();
        self.add_earlier_images(pages, &leaves, budget);
        let identity = |row: &SchemaRow| (row.unit.page, row.rowid, row.len);
        let earlier = self.rows.split_off(known).into_iter().filter(|row| !row.damaged);
        let mut earlier: HashMap<_, _> = earlier.map(|row| (identity(&row), row)).collect();
        for row in self.rows.iter_mut().filter(|row| is_in_frame(row)) {
            if let Some(sound) = earlier.remove(&identity(row)) {
                *row = sound;
            }
        }
    }

    /// The encoding in which most rows spell their type.
    pub fn encoding(&self) -> Option<Encoding> {
        let votes = |&encoding: &Encoding| {
            self.rows.iter().filter(|row| spelled_in(row.texts[0].as_deref()) == Some(encoding)).count()
        };
        Encoding::ALL.into_iter().filter(|encoding| votes(encoding) > 0).max_by_key(votes)
    }

    /// Whether some rows are from a log's earlier image of a lost leaf.
    pub fn has_earlier_rows(&self) -> bool {
        self.rows.iter().any(|row| row.unit.placement == Placement::Displaced)
    }

    /// Whether rows may be missing.
    pub fn has_gaps(&self) -> bool {
        self.unreadable || !self.tree.gaps.is_empty()
    }

    /// Whether a leaf of rows seems lost, and not just the pointers to the leaves.
    pub fn lacks_a_leaf(&self, pages: &Pages) -> bool {
        let spans = self.tree.units.iter().filter_map(|unit| self.tree.span(pages, unit));
        let mut reached = Key::Rowid(0);
        let mut breaks = spans.filter(|(first, last)| !std::mem::replace(&mut reached, last.clone()).abuts(first));
        self.tree.gaps.iter().any(|gap| gap.was_leaf) || (self.has_gaps() && breaks.next().is_some())
    }

    /// The sound leaves that alone define a table whose root is in use, or something that belongs to one. Such a leaf is
    /// not a freed one, so none of its rows was dropped, whatever a damaged freelist says of their roots.
    fn live_leaves(&self, pages: &Pages) -> HashSet<PageNo> {
        let (mut roots, mut names) = (HashMap::<_, usize>::default(), HashMap::<_, usize>::default());
        for row in &self.rows {
            *roots.entry(row.root).or_default() += 1;
            *names.entry(&row.texts[1]).or_default() += 1;
        }
        let is_in_use = |row: &&SchemaRow| {
            let is_sound = row.root.is_some_and(|root| pages.summary(root).sound_kind().is_some());
            is_sound && !row.has_free_root(pages) && roots[&row.root] == 1
        };
        let in_use: HashSet<_> = self.rows.iter().filter(is_in_use).map(|row| &row.texts[1]).collect();
        let is_live = |row: &&SchemaRow| {
            let own = if row.root.is_some() { &row.texts[1] } else { &row.texts[2] };
            in_use.contains(own) && names[&row.texts[1]] == 1 && row.unit.placement <= Placement::Adopted
        };
        self.rows.iter().filter(is_live).map(|row| row.unit.page).collect()
    }

    /// The rows in their order, without the outdated ones that scanning turns up.
    pub fn entries(&self, pages: &Pages) -> Vec<Entry> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        // ALTER TABLE mostly lengthens the SQL.
        rows.sort_by_key(|row| {
            (row.unit.placement, row.damaged, std::cmp::Reverse(row.texts[3].as_ref().map(Vec::len)))
        });
        let live_leaves = self.live_leaves(pages);
        let (mut names, mut rowids) = (HashSet::default(), HashSet::default());
        rows.retain(|row| {
            let is_new =
                [names.insert((&row.texts[0], &row.texts[1])), rowids.insert((row.rowid, row.root))] == [true; 2];
            let dropped = row.has_free_root(pages) && !live_leaves.contains(&row.unit.page);
            row.unit.placement == Placement::Attached || (is_new && !dropped)
        });
        rows.sort_by_key(|row| row.rowid);
        rows.into_iter().map(|row| row.entry(pages.pager.geometry.encoding)).collect()
    }
}

impl SchemaRow {
    fn has_free_root(&self, pages: &Pages) -> bool {
        self.root.is_some_and(|root| matches!(pages.usage(root), Use::Free | Use::Trunk))
    }

    fn entry(&self, encoding: Encoding) -> Entry {
        let [kind, name, table_name, sql] =
            self.texts.each_ref().map(|text| text.as_deref().map(|it| encoding.decode(it).into_owned()));
        let stored = [1, 2, 3].map(|at| self.texts[at].clone().unwrap_or_default());
        let lossless = stored.iter().all(|bytes| encoding.encode(&encoding.decode(bytes)) == *bytes);
        Entry {
            kind: kind.unwrap_or_default(),
            name: name.unwrap_or_default(),
            table_name: table_name.unwrap_or_default(),
            root: self.root,
            sql,
            raw: (!lossless).then_some(stored),
            damaged: self.damaged,
            borrowed: false,
        }
    }
}

fn spelled_in(kind: Option<&[u8]>) -> Option<Encoding> {
    let kind = kind.filter(|kind| kind.len() <= 14)?;
    Encoding::ALL.into_iter().find(|encoding| KINDS.contains(&&*encoding.decode(kind)))
}

fn is_schema_record(local: &[u8], fields: &[Field]) -> bool {
    fields.len() == 5
        && spelled_in(local.get(fields[0].range())).is_some()
        && Tree::of_schema().expected.fit_record(fields) == Fit::Good
}

fn is_schema_leaf(page: &BtreePage<'_>) -> bool {
    let mut fields = Vec::new();
    let mut is_row = |cell: Cell| {
        let local = cell.local(page.bytes);
        parse_fields(local, cell.payload_len, &mut fields) && is_schema_record(local, &fields)
    };
    page.kind == PageKind::TableLeaf && page.cells().take(2).any(&mut is_row)
}

/// Adds every page that holds schema rows to a tree that has lost some.
fn gather(pages: &mut Pages, tree: &mut Tree) {
    let unowned = |look| {
        let pages = &*pages;
        (0..pages.end() as usize)
            .into_par_iter()
            .map(PageNo::from_index)
            .filter(move |&page| pages.usage(page) == Use::Unowned && pages.summary(page).look == look)
    };
    let holds_rows = |&page: &PageNo| pages.with_btree(page, |leaf| Some(is_schema_leaf(leaf))) == Some(true);
    let leaves: Vec<_> = unowned(Look::Sound(PageKind::TableLeaf)).filter(holds_rows).collect();
    let leads_to_rows = |&page: &PageNo| {
        pages.children(page).iter().filter(|child| leaves.binary_search(child).is_ok()).count()
            >= CHILDREN_OF_AN_INTERIOR_PAGE
    };
    let parents: Vec<_> = unowned(Look::Sound(PageKind::TableInterior)).filter(leads_to_rows).collect();
    let mut damaged: Vec<_> = unowned(Look::Damaged(PageKind::TableLeaf)).collect();
    // An interior root keeps old cells from the time when it was a leaf.
    let was_interior = |page| page == PageNo::FIRST && leaves.len() > 1;
    damaged.extend(
        tree.gaps
            .iter()
            .filter_map(|gap| gap.target)
            .filter(|&page| pages.summary(page).is_opaque() && !was_interior(page)),
    );

    for page in parents.into_iter().chain(leaves) {
        if pages.usage(page) == Use::Unowned {
            Walker::default().graft(pages, tree, page, &Bounds::default(), Placement::Adopted);
        }
    }
    for page in damaged {
        let Some(image) = pages.pager.page(page).filter(|_| pages.usage(page) == Use::Unowned) else { continue };
        let accept = |cell: &Cell, fields: &[Field]| is_schema_record(cell.local(&image.bytes), fields);
        let found = find_cells(&image, header_offset(page), PageKind::TableLeaf, &pages.pager.geometry, accept);
        if !found.cells.is_empty() {
            pages.damaged.insert(page, found);
            pages.assign(page, Use::Tree, SCHEMA_TREE, None);
            tree.units.push(Unit::page(page, Placement::Guessed));
        }
    }
    tree.sort_units(pages);
}
