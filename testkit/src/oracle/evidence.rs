//! Decides, one difference at a time, whether the wreck's bytes could have told a tool better.

use std::collections::BTreeMap;

use super::Excuse;
use super::cells::{Cell, Pages};
use super::reading::Reading;
use super::shapes::{self, all_same, key_values, same};
use crate::files::number_at;
use crate::layout::SCHEMA;
use crate::{Contents, Files, Key, Row, Truth, Value, Wreck};

/// The database that a salvage wrote.
pub(super) struct Output<'a> {
    pub bytes: &'a [u8],
    pub contents: &'a Contents,
    /// Empty unless SQLite finds the file sound.
    pub roots: BTreeMap<String, u32>,
    pub lost_and_found: &'a [Row],
}

pub(super) struct Evidence<'a> {
    reading: Reading<'a>,
    shows_mixed_moments: bool,
    /// The reading with a stale log applied, if nothing speaks against it.
    under_stale_log: Option<Reading<'a>>,
    output: &'a Output<'a>,
    /// The entry that each row of the output has in each index. SQLite has worked out the expressions for us.
    output_entries: BTreeMap<String, BTreeMap<Key, Cell>>,
}

/// A row of the truth.
#[derive(Clone, Copy)]
pub(super) struct TrueRow<'a> {
    pub row: &'a Row,
    pub page: u32,
    pub survives: bool,
}

impl<'a> Evidence<'a> {
    pub fn new(truth: &'a Truth, wreck: &'a Wreck, output: &'a Output<'a>) -> Self {
        let shapes =
            Files::single(&truth.image).with_sqlite(|db| shapes::read(db, truth)).0.expect("the truth is sound");
        let size = Some(number_at(output.bytes, 16, 2)).filter(|&size| size != 1).unwrap_or(65536);
        let images = output.bytes.chunks_exact(size).collect();
        let pages = Pages { images, usable: size - usize::from(output.bytes[20]), encoding: truth.settings.encoding };
        let output_entries = shapes.iter().filter(|(_, shape)| shape.is_index).filter_map(|(name, shape)| {
            let entries = pages.entries(*output.roots.get(name)?).into_iter();
            Some((name.clone(), entries.filter_map(|entry| Some((shape.key(&entry)?, entry))).collect()))
        });
        let output_entries = output_entries.collect();
        let read = |remains| Reading::new(truth, wreck, remains, shapes.clone());
        let under_stale_log = wreck.under_stale_log.as_ref().map(read).filter(|it| !it.shows_mixed_moments());
        let reading = read(&wreck.remains);
        Self { shows_mixed_moments: reading.shows_mixed_moments(), reading, under_stale_log, output, output_entries }
    }

    fn in_either_reading(&self, decide: impl Fn(&Reading) -> Option<Excuse>) -> Option<Excuse> {
        decide(&self.reading).or_else(|| decide(self.under_stale_log.as_ref()?).map(|_| Excuse::StaleLogFits))
    }

    /// Whether a difference with this excuse also excuses calling the result complete.
    pub fn covers_verdict(&self, excuse: Excuse) -> bool {
        excuse != Excuse::OtherMoment || !self.shows_mixed_moments
    }

    /// For a row without a note that is not the true one.
    pub fn wrong_row(&self, table: &str, row: &Row, original: Option<TrueRow>) -> Option<Excuse> {
        self.in_either_reading(|reading| {
            if self.an_index_objects(reading, table, &row.key)
                || original.is_some_and(|it| is_in_use(reading, table, it))
            {
                return None;
            }
            let (page, cell) = reading.copies(table, row).into_iter().find(|&(page, cell)| {
                !cell.junk && reading.is_in_place(table, page) && reading.owns_its_overflow(cell)
            })?;
            Some(reading.cause(table, page, &cell.overflow))
        })
    }

    /// For a row that is neither in the output nor in a skipped range.
    pub fn unnamed_loss(&self, table: &str, lost: TrueRow) -> Option<Excuse> {
        let key = &lost.row.key;
        self.in_either_reading(|reading| {
            if self.an_index_objects(reading, table, key) || is_in_use(reading, table, lost) {
                return None;
            }
            if let Some(leaf) = reading.leaf_without(table, key) {
                return reading.is_in_place(table, leaf).then(|| reading.cause(table, leaf, &[]));
            }
            // The tree has a hole here. Only if the pages without a parent fill it does nothing show the loss.
            let (shape, sought) = (&reading.shapes[table], key_values(key));
            let hole = reading.trees[table].holes.iter().find(|hole| hole.bounds.allow(shape, &sought))?;
            let was_a_leaf = reading.truth.layout.pages.get((hole.page as usize).wrapping_sub(1));
            if was_a_leaf.is_some_and(|page| page.kind.is_leaf()) || !reading.lacks(table, lost.page, key) {
                return None;
            }
            if reading.is_in_place(table, lost.page) {
                return Some(reading.cause(table, lost.page, &[]));
            }
            let is_free = reading.free.contains_key(&lost.page);
            (reading.is_of_another_moment(lost.page) && is_free).then_some(Excuse::OtherMoment)
        })
        .or_else(|| self.on_free_page(table, lost).filter(|_| lost.survives && self.reading.trees[table].is_whole))
    }

    /// For a surviving row that is not in its table exactly. `found` has its key.
    pub fn missing_survivor(&self, table: &str, lost: TrueRow, found: Option<&Row>) -> Option<Excuse> {
        let hidden_by_log = || {
            let reading = self.under_stale_log.as_ref()?;
            (!is_in_use(reading, table, lost)).then_some(Excuse::StaleLogFits)
        };
        self.on_free_page(table, lost)
            .or_else(|| self.rival_version(table, lost, found))
            .or_else(|| self.unknown_table(table, lost))
            .or_else(hidden_by_log)
    }

    fn on_free_page(&self, table: &str, lost: TrueRow) -> Option<Excuse> {
        let reading = &self.reading;
        let is_listed = reading.free.contains_key(&lost.page) && !reading.trees[table].pages.contains_key(&lost.page);
        let holds_a_copy =
            reading.cells(table, &lost.row.key).iter().any(|it| reading.shapes[table].holds(it.1, lost.row));
        (is_listed && !holds_a_copy && !self.an_index_objects(reading, table, &lost.row.key))
            .then_some(Excuse::OnFreePage)
    }

    fn rival_version(&self, table: &str, lost: TrueRow, found: Option<&Row>) -> Option<Excuse> {
        let reading = &self.reading;
        let is_mixed = reading.nodes.keys().any(|&page| reading.is_of_another_moment(page));
        let is_vouched_for =
            reading.trees[table].pages.contains_key(&lost.page) || self.an_index_objects(reading, table, &lost.row.key);
        let may_be_in_use = |&(page, cell): &(u32, &Cell)| {
            let is_detached = reading.holders(page).is_empty() && !reading.free.contains_key(&page);
            !cell.junk && (reading.trees[table].pages.contains_key(&page) || is_detached)
        };
        let mut rivals = found.into_iter().chain(self.rows_with_same_unique_key(table, lost));
        let has_rival = rivals.any(|rival| reading.copies(table, rival).iter().any(may_be_in_use));
        (has_rival && (is_mixed || !is_vouched_for)).then_some(Excuse::RivalVersion)
    }

    /// The rows of the output that a unique index would not allow beside this one.
    fn rows_with_same_unique_key(&self, table: &str, lost: TrueRow) -> Vec<&Row> {
        let reading = &self.reading;
        let Some(&(_, cell)) = reading.copies(table, lost.row).first() else { return Vec::new() };
        let unique = reading.indexes(table).filter(|(_, index)| index.unique.is_some());
        let keys: Vec<_> = unique
            .flat_map(|(name, index)| {
                let entries = self.output_entries.get(name).into_iter().flatten();
                entries.filter(move |(_, entry)| {
                    let fields = entry.fields.iter().take(index.unique.unwrap_or(0)).cloned().collect();
                    index.agrees(&Cell { fields, ..Cell::default() }, &reading.shapes[table], cell)
                })
            })
            .map(|(key, _)| key)
            .collect();
        self.output_rows(table).iter().filter(|row| keys.contains(&&row.key)).collect()
    }

    fn unknown_table(&self, table: &str, lost: TrueRow) -> Option<Excuse> {
        let reading = &self.reading;
        let copies = reading.copies(table, lost.row);
        let &(page, cell) = copies.iter().find(|(page, _)| *page == lost.page).or(copies.first())?;
        let is_indexed = |owner: &str, (name, index): (&str, &shapes::Shape)| {
            let entries = reading.shapes[owner].key(cell).map(|key| reading.cells(name, &key)).unwrap_or_default();
            entries.iter().any(|(_, entry)| index.agrees(entry, &reading.shapes[owner], cell))
        };
        if reading.holders(page) == [table] || reading.indexes(table).any(|index| is_indexed(table, index)) {
            return None;
        }
        let is_set_aside = self.output.lost_and_found.iter().any(|row| is_record_of(row, cell));
        let could_own = |(other, shape): (&String, &shapes::Shape)| {
            let (tree, Some(key)) = (&reading.trees[other], shape.sort_key(cell)) else { return false };
            let denies = |index: (&str, &shapes::Shape)| {
                reading.trees[index.0].is_whole && !index.1.is_partial && !is_indexed(other, index)
            };
            other != table
                && !shape.is_index
                && shape.admits(cell)
                && (tree.pages.contains_key(&page) || tree.holes.iter().any(|hole| hole.bounds.allow(shape, &key)))
                && !reading.indexes(other).any(denies)
                && (is_set_aside || self.output_rows(other).iter().any(|row| shape.holds(cell, row)))
        };
        reading.shapes.iter().any(could_own).then_some(Excuse::UnknownTable)
    }

    /// For an `expected_rows` that is not the true count.
    pub fn wrong_count(&self, table: &str, count: u64) -> Option<Excuse> {
        self.in_either_reading(|reading| {
            let full_indexes = reading.indexes(table).filter(|(_, index)| !index.is_partial).map(|(name, _)| name);
            let whole = full_indexes.chain([table]).map(|name| &reading.trees[name]).filter(|tree| tree.is_whole);
            let counts: Vec<_> = whole.map(|tree| tree.cells.len() as u64).collect();
            (!counts.is_empty() && counts.iter().all(|&other| other == count)).then_some(Excuse::OtherCount)
        })
    }

    /// For an object that the output defines with `sql`, which is not the true text, or lacks.
    pub fn wrong_definition(&self, name: &str, sql: Option<&str>) -> Option<Excuse> {
        self.in_either_reading(|reading| match (reading.definition(name), sql) {
            (Some((page, cell)), Some(sql)) => (!cell.junk && cell.fields.get(4) == Some(&Value::Text(sql.into())))
                .then(|| reading.cause(SCHEMA, page, &cell.overflow)),
            (None, None) => {
                let schema = &reading.trees[SCHEMA];
                let changed = schema.pages.keys().find(|&&page| !reading.is_current(page) && page != 1).unwrap_or(&1);
                schema.is_whole.then(|| reading.cause(SCHEMA, *changed, &[]))
            }
            _ => None,
        })
    }

    /// For a table that is not followed row by row: the output must hold just what its whole tree holds.
    pub fn wrong_table(&self, table: &str) -> Option<Excuse> {
        self.in_either_reading(|reading| {
            let (tree, rows) = (reading.trees.get(table)?, self.output_rows(table));
            let holds =
                |row: &Row| reading.cells(table, &row.key).iter().any(|it| reading.shapes[table].holds(it.1, row));
            let changed = *tree.pages.keys().find(|&&page| !reading.is_current(page))?;
            (tree.is_whole && tree.cells.len() == rows.len() && rows.iter().all(holds))
                .then(|| reading.cause(table, changed, &[]))
        })
    }

    fn output_rows(&self, table: &str) -> &[Row] {
        self.output.contents.tables.get(table).map_or(&[], |table| &table.rows)
    }

    /// Whether a surviving index has an entry for this key that the output would not have, or is whole and lacks one.
    fn an_index_objects(&self, reading: &Reading, table: &str, key: &Key) -> bool {
        reading.indexes(table).any(|(name, _)| {
            let Some(expected) = self.output_entries.get(name).map(|entries| entries.get(key)) else { return false };
            let found = reading.cells(name, key);
            match expected {
                Some(_) if found.is_empty() => reading.trees[name].is_whole,
                Some(expected) => found.iter().any(|(_, entry)| !all_same(&entry.fields, &expected.fields)),
                None => !found.is_empty(),
            }
        })
    }
}

/// Whether the true row lies on its page, and that page is neither free nor in another table's tree.
fn is_in_use(reading: &Reading, table: &str, it: TrueRow) -> bool {
    let holders = reading.holders(it.page);
    (holders.contains(&table) || (holders.is_empty() && !reading.free.contains_key(&it.page)))
        && reading.rows_on(it.page).iter().any(|cell| reading.shapes[table].holds(cell, it.row))
}

/// Whether a row of `lost_and_found` is this cell.
fn is_record_of(row: &Row, cell: &Cell) -> bool {
    let [_, _, _, id, values @ ..] = &row.values[..] else { return false };
    *id == cell.rowid.map_or(Value::Null, Value::Integer)
        && cell.fields.len() <= values.len()
        && cell
            .fields
            .iter()
            .zip(values)
            .all(|(field, value)| same(field, value) || (*field == Value::Null && value == id))
}
