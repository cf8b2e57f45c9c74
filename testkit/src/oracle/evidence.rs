//! Decides, one difference at a time, whether the wreck's bytes could have told a tool better.

use std::collections::BTreeMap;

use super::Excuse;
use super::cells::{Cell, Pages};
use super::reading::Reading;
use super::shapes::{self, all_same, key_values, same};
use crate::files::number_at;
use crate::layout::SCHEMA;
use crate::{Contents, Files, Key, PageKind, Row, RowPlace, Truth, Value, Wreck};

/// The bytes at the start of a cell or page that must be in place to show that no shift came before them.
const TELLING_BYTES: usize = 8;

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
        let under_stale_log = wreck.under_stale_log.as_ref().map(read).filter(|it| !it.shows_mixed_moments());
        let reading = read(&wreck.remains);
        Self { shows_mixed_moments: reading.shows_mixed_moments(), reading, under_stale_log, output, output_entries }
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
        excuse != Excuse::OtherMoment || !self.shows_mixed_moments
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
            self.nothing_objects(reading, table, &row.key, original).map(|()| excuse)
        })
    }

    /// For a row that is neither in the output nor in a skipped range.
    pub fn unnamed_loss(&self, table: &str, lost: TrueRow) -> Ruling {
        self.in_either_reading(|reading| {
            self.nothing_objects(reading, table, &lost.row.key, Some(lost))?;
            let page = reading.page_without(table, lost).ok_or("the tree has a hole or a cell there")?;
            Ok(reading.cause(table, page, &[]))
        })
    }

    fn nothing_objects(
        &self,
        reading: &Reading,
        table: &str,
        key: &Key,
        original: Option<TrueRow>,
    ) -> Result<(), String> {
        if let Some(index) = self.objecting_index(reading, table, key) {
            let how = if reading.shapes[index].needs_sql() { "through SQL" } else { "otherwise" };
            return Err(format!("index {index} shows {how}"));
        }
        let in_use = original.filter(|&it| is_in_use(reading, table, it));
        in_use.map_or(Ok(()), |it| Err(format!("the true row is on page {}", it.place.page)))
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
            .or_else(|| found.and_then(|_| self.before_shift(lost)))
            .or_else(hidden_by_log)
    }

    fn before_shift(&self, lost: TrueRow) -> Option<Excuse> {
        let layout = &self.reading.truth.layout;
        let cells = layout.rows.values().flatten().map(|row| row.spans[0].start);
        let in_trees = layout.pages.iter().filter(|page| page.owner.is_some() && page.kind != PageKind::Overflow);
        let headers: Vec<_> = cells.chain(in_trees.map(|page| layout.header_offset(page.number))).collect();
        let follows = |end: usize, shift: usize| {
            end <= shift && !headers.iter().any(|&header| end <= header && header + TELLING_BYTES <= shift)
        };
        let mut shifts = self.reading.remains.shifts.iter();
        shifts.any(|&shift| lost.place.spans.iter().any(|span| follows(span.end, shift))).then_some(Excuse::BeforeShift)
    }

    fn on_free_page(&self, table: &str, lost: TrueRow) -> Option<Excuse> {
        let reading = &self.reading;
        let looks_freed = may_be_free(reading, table, lost);
        let holds_a_copy =
            reading.cells(table, &lost.row.key).iter().any(|it| reading.shapes[table].holds(it.1, lost.row));
        (looks_freed && !holds_a_copy && self.objecting_index(reading, table, &lost.row.key).is_none())
            .then_some(Excuse::OnFreePage)
    }

    fn rival_version(&self, table: &str, lost: TrueRow, found: Option<&Row>) -> Option<Excuse> {
        let reading = &self.reading;
        let is_mixed = reading.nodes.keys().any(|&page| reading.is_of_another_moment(page));
        let is_vouched_for = reading.trees[table].pages.contains_key(&lost.place.page)
            || self.objecting_index(reading, table, &lost.row.key).is_some();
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
        let &(page, cell) = copies.iter().find(|(page, _)| *page == lost.place.page).or(copies.first())?;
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
            let has_room =
                tree.pages.contains_key(&page) || tree.holes.iter().any(|hole| hole.bounds.allow(shape, &key));
            other != table
                && !shape.is_index
                && shape.admits(cell)
                // Where moments are mixed, a tree or index that lacks the row may only be older than it.
 && (self.shows_mixed_moments || (has_room && !reading.indexes(other).any(denies)))
                && (is_set_aside || self.output_rows(other).iter().any(|row| shape.holds(cell, row)))
        };
        reading.shapes.iter().any(could_own).then_some(Excuse::UnknownTable)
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

    fn output_rows(&self, table: &str) -> &[Row] {
        self.output.contents.tables.get(table).map_or(&[], |table| &table.rows)
    }

    /// A surviving index that has an entry for this key which the output would not have, or is whole and lacks one.
    fn objecting_index<'r>(&self, reading: &'r Reading, table: &'r str, key: &Key) -> Option<&'r str> {
        let mut indexes: Vec<_> = reading.indexes(table).collect();
        indexes.sort_by_key(|(_, index)| index.needs_sql());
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
fn is_in_use(reading: &Reading, table: &str, it: TrueRow) -> bool {
    let holders = reading.holders(it.place.page);
    (holders.contains(&table) || (holders.is_empty() && !may_be_free(reading, table, it)))
        && reading.rows_on(it.place.page).iter().any(|cell| reading.shapes[table].holds(cell, it.row))
}

/// Whether the row's page is outside its tree, and is listed as free or would be taken for a page of a broken freelist.
fn may_be_free(reading: &Reading, table: &str, it: TrueRow) -> bool {
    let (tree, key) = (&reading.trees[table], key_values(&it.row.key));
    let has_hole = tree.holes.iter().any(|hole| hole.bounds.allow(&reading.shapes[table], &key));
    !tree.pages.contains_key(&it.place.page)
        && (reading.free.contains_key(&it.place.page) || !(reading.freelist_is_whole || has_hole))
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
