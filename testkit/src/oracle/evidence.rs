//! Decides, one difference at a time, whether the wreck's bytes could have told a tool better.

use std::collections::BTreeMap;

use super::Excuse;
use super::cells::{Cell, Pages};
use super::reading::Reading;
use super::shapes::{self, all_same, key_values};
use crate::files::number_at;
use crate::layout::SCHEMA;
use crate::{Contents, Files, Key, Row, RowPlace, Truth, Value, Wreck};

/// The database that a salvage wrote.
pub(super) struct Output<'a> {
    pub bytes: &'a [u8],
    pub contents: &'a Contents,
    /// Empty unless SQLite finds the file sound.
    pub roots: BTreeMap<String, u32>,
    pub lost_and_found: &'a [Row],
}

pub(super) struct Evidence<'a> {
    pub reading: Reading<'a>,
    pub sign_of_mixed_moments: Option<&'static str>,
    /// The reading with a stale log applied, if nothing speaks against it.
    pub under_stale_log: Option<Reading<'a>>,
    pub output: &'a Output<'a>,
    /// The entry that each row of the output has in each index. SQLite has worked out the expressions for us.
    pub output_entries: BTreeMap<String, BTreeMap<Key, Cell>>,
}

/// An excuse, or what in the wreck would have told a tool better.
pub(super) type Ruling = Result<Excuse, String>;

/// A row of the truth.
#[derive(Clone, Copy)]
pub(super) struct TrueRow<'a> {
    pub row: &'a Row,
    pub place: &'a RowPlace,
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
        let under_stale_log =
            wreck.under_stale_log.as_ref().map(read).filter(|it| it.sign_of_mixed_moments().is_none());
        let reading = read(&wreck.remains);
        Self {
            sign_of_mixed_moments: reading.sign_of_mixed_moments(),
            reading,
            under_stale_log,
            output,
            output_entries,
        }
    }

    fn in_either_reading<E>(&self, decide: impl Fn(&Reading) -> Result<Excuse, E>) -> Result<Excuse, E> {
        let fits = || self.under_stale_log.as_ref().is_some_and(|reading| decide(reading).is_ok());
        decide(&self.reading).or_else(|reason| if fits() { Ok(Excuse::StaleLogFits) } else { Err(reason) })
    }

    fn granted_in_either_reading(&self, decide: impl Fn(&Reading) -> Option<Excuse>) -> Option<Excuse> {
        self.in_either_reading(|reading| decide(reading).ok_or(())).ok()
    }

    /// Whether a difference with this excuse also excuses calling the result complete.
    pub fn covers_verdict(&self, excuse: Excuse) -> bool {
        excuse == Excuse::StaleLogFits || self.sign_of_mixed_moments.is_none()
    }

    /// For a row without a note that is not the true one.
    pub fn wrong_row(&self, table: &str, row: &Row, original: Option<TrueRow>) -> Ruling {
        self.in_either_reading(|reading| {
            let rulings = reading.copies(table, row).into_iter().map(|(page, cell)| {
                if cell.junk {
                    Err(format!("its text on page {page} is junk"))
                } else if let Some(fault) = reading.misplacement(table, page) {
                    Err(format!("its page {page} {fault}"))
                } else if !reading.owns_its_overflow(cell) {
                    Err("its overflow has another use".to_owned())
                } else {
                    Ok(reading.cause(table, page, &cell.overflow))
                }
            });
            let excuse = rulings.min().unwrap_or_else(|| Err("no sound cell holds it".to_owned()))?;
            self.unless_objected_to(excuse, reading, table, &row.key, original)
        })
    }

    /// For a row that is neither in the output nor in a skipped range.
    pub fn unnamed_loss(&self, table: &str, lost: TrueRow) -> Ruling {
        self.in_either_reading(|reading| {
            let page = reading.page_without(table, lost).ok_or("the tree has a hole or a cell there")?;
            self.unless_objected_to(reading.cause(table, page, &[]), reading, table, &lost.row.key, Some(lost))
        })
    }

    fn unless_objected_to(
        &self,
        excuse: Excuse,
        reading: &Reading,
        table: &str,
        key: &Key,
        original: Option<TrueRow>,
    ) -> Ruling {
        let objector = self.objecting_index(reading, table, key);
        if let Some(index) = objector.filter(|index| !self.objects_through_sql(reading, index, key)) {
            return Err(format!("index {index} shows otherwise"));
        }
        // A record that lacks the last columns stands for either row, and so does not tell them apart.
        let holds_output = |it: TrueRow| {
            let row = self.output_rows(table).iter().find(|row| row.key == *key);
            row.is_some_and(|row| reading.copies(table, row).iter().any(|(page, _)| *page == it.place.page))
        };
        match original.filter(|&it| is_in_use(reading, table, it) && !holds_output(it)) {
            Some(it) => Err(format!("the true row is on page {}", it.place.page)),
            None => Ok(if objector.is_some() { Excuse::OnlySqlTells } else { excuse }),
        }
    }

    /// Whether the index's entries for a row of the output have its stored columns, and there is one unless it is partial.
    fn objects_through_sql(&self, reading: &Reading, name: &str, key: &Key) -> bool {
        let (index, entries) = (&reading.shapes[name], reading.cells(name, key));
        let row = self.output_rows(&index.table).iter().find(|row| row.key == *key);
        let has_entry = index.is_partial || !entries.is_empty();
        row.is_some_and(|row| has_entry && entries.iter().all(|(_, entry)| index.has_columns_of(entry, row)))
    }

    /// For an `expected_rows` that is not the true count.
    pub fn wrong_count(&self, table: &str, count: u64) -> Option<Excuse> {
        self.granted_in_either_reading(|reading| {
            let full_indexes = reading.indexes(table).filter(|(_, index)| !index.is_partial).map(|(name, _)| name);
            let whole = full_indexes.chain([table]).map(|name| &reading.trees[name]).filter(|tree| tree.is_whole);
            let counts: Vec<_> = whole.map(|tree| tree.cells.len() as u64).collect();
            (!counts.is_empty() && counts.iter().all(|&other| other == count)).then_some(Excuse::OtherCount)
        })
    }

    /// For an object that the output defines with `sql`, which is not the true text, or lacks.
    pub fn wrong_definition(&self, name: &str, sql: Option<&str>) -> Option<Excuse> {
        self.granted_in_either_reading(|reading| match (reading.definition(name), sql) {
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
        self.granted_in_either_reading(|reading| {
            let (tree, rows) = (reading.trees.get(table)?, self.output_rows(table));
            let holds =
                |row: &Row| reading.cells(table, &row.key).iter().any(|it| reading.shapes[table].holds(it.1, row));
            let changed = *tree.pages.keys().find(|&&page| !reading.is_current(page))?;
            (tree.is_whole && tree.cells.len() == rows.len() && rows.iter().all(holds))
                .then(|| reading.cause(table, changed, &[]))
        })
    }

    pub fn output_rows(&self, table: &str) -> &[Row] {
        self.output.contents.tables.get(table).map_or(&[], |table| &table.rows)
    }

    /// A surviving index that has an entry for this key which the output would not have, or is whole and lacks one.
    pub fn objecting_index<'r>(&self, reading: &'r Reading, table: &'r str, key: &Key) -> Option<&'r str> {
        let mut indexes: Vec<_> = reading.indexes(table).collect();
        indexes.sort_by_key(|(name, _)| self.objects_through_sql(reading, name, key));
        indexes.into_iter().map(|(name, _)| name).find(|&name| {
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

/// Whether the true row lies on its page, and that page neither looks freed nor hangs in another table's tree.
pub(super) fn is_in_use(reading: &Reading, table: &str, it: TrueRow) -> bool {
    let holders = reading.holders(it.place.page);
    (holders.contains(&table) || (holders.is_empty() && !may_be_free(reading, table, it)))
        && reading.rows_on(it.place.page).iter().any(|cell| reading.shapes[table].holds(cell, it.row))
}

/// Whether the row's page is outside its tree, and is listed as free or would be taken for a page of a broken freelist.
pub(super) fn may_be_free(reading: &Reading, table: &str, it: TrueRow) -> bool {
    let (tree, key) = (&reading.trees[table], key_values(&it.row.key));
    let has_hole = tree.holes.iter().any(|hole| hole.bounds.allow(&reading.shapes[table], &key));
    !tree.pages.contains_key(&it.place.page)
        && (reading.free.contains_key(&it.place.page) || !(reading.freelist_is_whole || has_hole))
}
