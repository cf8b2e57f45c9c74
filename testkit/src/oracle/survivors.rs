//! Decides whether a row whose bytes survive could have been put back in its table.

use super::Excuse;
use super::cells::Cell;
use super::evidence::{Evidence, TrueRow, is_in_use, may_be_free};
use super::shapes::{Shape, same};
use crate::{PageKind, Row, Value};

/// The bytes at the start of a cell or page that must be in place to show that no shift came before them.
const TELLING_BYTES: usize = 8;

impl Evidence<'_> {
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
            // Where moments are seen to be mixed, the freelist may be of the older one.
            let is_free = reading.free.contains_key(&page) && self.sign_of_mixed_moments.is_none();
            let is_detached = reading.holders(page).is_empty() && !is_free;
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
        let is_indexed = |owner: &str, (name, index): (&str, &Shape)| {
            let entries = reading.shapes[owner].key(cell).map(|key| reading.cells(name, &key)).unwrap_or_default();
            entries.iter().any(|(_, entry)| index.agrees(entry, &reading.shapes[owner], cell))
        };
        if reading.holders(page) == [table] || reading.indexes(table).any(|index| is_indexed(table, index)) {
            return None;
        }
        let is_set_aside = self.output.lost_and_found.iter().any(|row| is_record_of(row, cell));
        let could_own = |(other, shape): (&String, &Shape)| {
            let (tree, Some(key)) = (&reading.trees[other], shape.sort_key(cell)) else { return false };
            let denies = |index: (&str, &Shape)| {
                reading.trees[index.0].is_whole && !index.1.is_partial && !is_indexed(other, index)
            };
            let has_room =
                tree.pages.contains_key(&page) || tree.holes.iter().any(|hole| hole.bounds.allow(shape, &key));
            other != table
                && !shape.is_index
                && shape.admits(cell)
                // Where moments are mixed, a tree or index that lacks the row may only be older than it.
 && (self.sign_of_mixed_moments.is_some() || (has_room && !reading.indexes(other).any(denies)))
                && (is_set_aside || self.output_rows(other).iter().any(|row| shape.holds(cell, row)))
        };
        reading.shapes.iter().any(could_own).then_some(Excuse::UnknownTable)
    }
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
