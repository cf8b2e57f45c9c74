//! What other files know about a source, and how far their root numbers hold for it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::claims::{Fragment, tops};
use super::older_rows::{Likeness, OlderRows};
use super::{ExpectedShape, Fit, Pages, Survey, Tree, Trees};
use crate::format::{FileSettings, Header, PageNo};
use crate::pager::Pager;
use crate::schema::{Entry, ObjectId, Schema, Table};
use crate::thresholds::{MOST_EXAMINED, ROOTS_IN_PLACE};

#[derive(Clone, Default)]
pub struct Hints {
    pub entries: Vec<Entry>,
    pub header: Option<Header>,
    /// The statements of a script that could not be read.
    pub unread: Vec<String>,
    /// Their pages. They may have its salt, and what was on its pages that fail their checks.
    pub copies: Vec<Pager>,
    pub rows: RowsOfCopies,
}

#[derive(Clone, Default)]
pub struct RowsOfCopies(Vec<Arc<OlderRows>>);

impl RowsOfCopies {
    /// What the first copy that can tell says of the records at and below `top`, as rows of this table.
    pub fn compare(&self, table: &str, pages: &Pages, top: PageNo) -> Option<Likeness> {
        self.0.iter().find_map(|rows| rows.compare(table, pages, top))
    }
}

impl Hints {
    /// Adds what another copy of the database knows. What was known before goes first.
    pub fn add(&mut self, other: &Survey) {
        let entries = other.catalog.schema.objects().map(|(_, object)| object.entry.clone());
        self.entries.extend(entries.map(|entry| Entry { borrowed: true, ..entry }));
        self.header = self.header.or(Some(other.pages.header).filter(Header::has_sound_settings));
        self.copies.push(other.pages.pager.clone());
        self.rows.0.push(Arc::new(OlderRows::of(other)));
    }

    /// The names, in lower case, of the tables that the source has with the same root and columns under a new name.
    pub(super) fn renamed_tables(&self, own: &[Entry]) -> HashSet<String> {
        fn root_and_columns(entry: &Entry) -> Option<(PageNo, &str)> {
            entry.root.zip(entry.sql.as_deref().filter(|_| entry.kind == "table")?.split_once('(').map(|it| it.1))
        }
        let known: HashSet<_> = self.entries.iter().map(|entry| entry.name.to_ascii_lowercase()).collect();
        let new = own.iter().filter(|entry| !known.contains(&entry.name.to_ascii_lowercase()));
        let new: HashSet<_> = new.filter_map(root_and_columns).collect();
        let renamed = self.entries.iter().filter(|entry| root_and_columns(entry).is_some_and(|it| new.contains(&it)));
        renamed.map(|entry| entry.name.to_ascii_lowercase()).collect()
    }

    /// The borrowed tables without a root whose rows are found with more fields than they have columns, and how many.
    pub(super) fn outgrown_tables(&self, pages: &Pages, schema: &Schema) -> Vec<(ObjectId, usize)> {
        let lacks_root = |entry: &Entry| entry.borrowed && entry.root.is_none();
        let mut borrowed = schema.tables().filter(|(id, _)| lacks_root(&schema.object(*id).entry)).peekable();
        let mut tops = borrowed.peek().map(|_| tops(pages, &pages.orphans())).unwrap_or_default();
        tops.sort_by_key(|&top| pages.kind(top).is_some_and(|kind| kind.is_leaf()));
        let mut pieces: Vec<_> =
            tops.into_iter().take(MOST_EXAMINED).filter_map(|top| Fragment::at(pages, top)).collect();
        // Related tables start with the same values.
        for (_, table) in schema.tables() {
            let expected = ExpectedShape::of_table(table, false);
            pieces.retain(|it| expected.fit_shape(&it.shape) != Fit::Good);
        }
        let width = |(id, table): (ObjectId, &Table)| {
            let expected = ExpectedShape::of_table(table, true);
            let wider = pieces.iter().filter(|it| it.shape.width() > table.fields.len());
            let own = wider.filter(|it| {
                expected.fit_shape(&it.shape) == Fit::Good
                    && self.rows.compare(schema.name(id), pages, it.top) == Some(Likeness::Same)
            });
            Some((id, own.map(|it| it.shape.width()).max()?))
        };
        borrowed.filter_map(width).collect()
    }

    /// Forgets the borrowed root numbers that the pages speak against. If many are wrong, as after a VACUUM, only
    /// those stay that lead to their table's rows.
    pub(super) fn check_roots(&self, pages: &Pages, schema: &mut Schema, settings: &FileSettings) {
        let trees = Trees::of(schema, settings);
        let (borrowed, own): (Vec<_>, Vec<_>) = trees.iter().filter(|it| it.root.is_some()).partition(|it| it.borrowed);
        if borrowed.is_empty() {
            return;
        }
        let parents = pages.all().filter(|&page| !pages.ownership(page).listed_free);
        let children = parents.flat_map(|page| pages.children(page));
        let hinted: HashSet<_> = borrowed.iter().filter_map(|tree| tree.root).collect();
        let taken: HashSet<_> =
            own.iter().filter_map(|tree| tree.root).chain(children.filter(|it| hinted.contains(it))).collect();
        let likeness = |tree: &Tree, root| self.rows.compare(schema.name(tree.id), pages, root);
        let judge = |tree: &Tree| {
            let root = tree.root?;
            let is_same = |tree: &&Tree| tree.is_table && likeness(tree, root) == Some(Likeness::Same);
            let is_anothers = || borrowed.len() <= MOST_EXAMINED && borrowed.iter().any(is_same);
            Some(match suits(pages, schema, tree, root) {
                _ if taken.contains(&root) || pages.ownership(root).listed_free => Root::Wrong,
                Some(true) if is_same(&tree) => Root::HasItsRows,
                Some(true) if is_anothers() => Root::HasAnothersRows,
                Some(true) => Root::Suits,
                Some(false) => Root::Wrong,
                None => return None,
            })
        };
        let judged: Vec<_> = borrowed.iter().map(|tree| (tree.id, judge(tree))).collect();

        let by_name: HashMap<_, _> = self.entries.iter().filter_map(|it| Some((&*it.name, it.root?))).collect();
        let of_own = own.iter().filter_map(|tree| Some(tree.root == Some(*by_name.get(schema.name(tree.id))?)));
        let votes: Vec<_> = judged.iter().filter_map(|(_, it)| Some((*it)? != Root::Wrong)).chain(of_own).collect();
        let are_in_place = ROOTS_IN_PLACE.is_reached(votes.iter().filter(|&&it| it).count(), votes.len());
        for (id, root) in judged {
            let stays = match root {
                Some(Root::HasItsRows) => true,
                // An application can move rows to a like table.
                Some(Root::HasAnothersRows) => !votes.contains(&false),
                Some(Root::Suits) | None => are_in_place,
                Some(Root::Wrong) => false,
            };
            if !stays {
                schema.set_root(id, None);
            }
        }
    }
}

/// What the records below a borrowed root number show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Root {
    HasItsRows,
    HasAnothersRows,
    Suits,
    Wrong,
}

/// `None` if the page is destroyed or empty.
fn suits(pages: &Pages, schema: &Schema, tree: &Tree, root: PageNo) -> Option<bool> {
    if pages.summary(root).sound_kind()?.tree() != tree.kind() {
        return Some(false);
    }
    let shape = Fragment::at(pages, root)?.shape;
    let has_gained_columns = |table| ExpectedShape::of_table(table, true).fit_shape(&shape) == Fit::Good;
    Some(tree.expected.fit_shape(&shape) != Fit::No || schema.table(tree.id).is_some_and(has_gained_columns))
}
