//! Filling what is lost from the places that hold it twice. Nothing here overrules a surviving row.
//!
//! The sources, from the most to the least current: indexes and full-text tables, earlier images of a page,
//! old copies on free pages, backups, and what moved rows have left behind, which can be of any age.

mod backup;
mod fillers;
mod from_indexes;
mod images;
mod mirror;
mod moved_rows;
mod parentless;
mod placeholders;
mod unique;

pub use backup::Backup;
pub use fillers::{FilledRow, is_unique};
pub use mirror::Mirrored;

use self::images::OldImages;

use super::Plan;
use crate::audit::{Hole, TableRows, Taken};
use crate::finding::Code;
use crate::format::{PageNo, Value};
use crate::report::Origin;
use crate::rows::{Reading, RowReader, SingleRow};
use crate::schema::ObjectId;
use crate::survey::{Key, Survey};

impl Plan {
    /// Runs `work` on one table's rows, with the rest of the plan at hand.
    fn with_table(&mut self, id: ObjectId, work: impl FnOnce(&Self, &RowReader<'_>, &mut TableRows)) {
        let Some(mut table) = self.tables.remove(&id) else { return };
        if let Some(reader) = table.reader(&self.survey) {
            work(self, &reader, &mut table);
        }
        self.tables.insert(id, table);
    }

    pub(super) fn fill(&mut self, placeholders: bool) {
        let unproved: Vec<_> = self.tables.values().filter(|table| table.proof.is_none()).map(TableRows::id).collect();
        let can_be_filled = |&id: &ObjectId| {
            self.survey.holds_data(id)
                && !self.survey.trees.get(id).is_some_and(|tree| self.survey.fits_no_records(tree))
        };
        let wanting: Vec<_> = unproved.iter().copied().filter(can_be_filled).collect();
        let mirrors = if wanting.is_empty() { Vec::new() } else { Mirrored::all(self) };
        let is_no_copy = |id: &ObjectId| mirrors.iter().all(|mirror| mirror.content != *id);
        let mut images = OldImages::new(&self.survey, !wanting.is_empty());
        for id in wanting.into_iter().filter(is_no_copy) {
            self.with_table(id, |plan, reader, table| {
                let mirrors = || mirrors.iter().filter(|mirror| mirror.table == id);
                from_indexes::complete_rows(reader, table);
                from_indexes::add_rows(reader, table, true, false);
                mirrors().for_each(|mirror| mirror.restore(plan, reader, table));
                images.fill(&plan.pages, reader, table);
                plan.backups.iter().zip(0..).for_each(|(backup, number)| backup.fill(plan, number, reader, table));
                moved_rows::fill(&mut images, reader, table);
                from_indexes::add_rows(reader, table, false, mirrors().next().is_some());
                mirrors().for_each(|mirror| mirror.add_rows(plan, reader, table));
                mirrors().for_each(|mirror| mirror.restore(plan, reader, table));
            });
        }
        self.choose_all_fillers();
        unproved.into_iter().filter(is_no_copy).for_each(|id| self.with_table(id, Self::tidy));
        if !placeholders {
            self.reject_parentless_rows();
        }
        for mirror in &mirrors {
            self.with_table(mirror.content, |plan, reader, content| {
                mirror.refill(plan, content);
                plan.tidy(reader, content);
            });
        }
        if placeholders {
            self.add_placeholders();
        }
        self.in_step = self.tables.values().flat_map(|table| self.indexes_in_step(table)).collect();
    }

    /// Leaves as holes only what is still missing, and as rows only what the table can take.
    fn tidy(&self, reader: &RowReader<'_>, table: &mut TableRows) {
        if self.survey.holds_data(table.id()) {
            table.narrow_holes();
            return unique::reject_clashes(self, reader, table);
        }
        // It will be rebuilt, and a doubtful row would only mislead.
        let doubtful = table.singles.extract_if(.., |_, row| !row.is_exact()).count() + table.rejects.drain(..).count();
        table.stale += doubtful as u64;
        table.holes.extend((doubtful > 0 && table.holes.is_empty()).then(|| Hole::everything(Code::PageDamaged)));
    }

    /// Those of a table's indexes that have an entry for each planned row, and no other.
    fn indexes_in_step(&self, table: &TableRows) -> Vec<ObjectId> {
        let Some(reader) = table.reader(&self.survey) else { return Vec::new() };
        let mut totals = table.totals.clone();
        if table.indexes.iter().any(|index| index.is_pristine && index.totals.count == table.rows()) {
            for (key, row) in table.each_single(&reader) {
                let values = self.finished(&reader, key, &row).0;
                totals.add(&reader, reader.rowid(key), |field| values.get(field).map(Value::borrowed));
            }
        }
        // What an expression makes of a filler is not what the index has.
        let lacks_values = table.rows_with_unknown_values() > 0;
        let pristine = table.indexes.iter().enumerate().filter(|(_, index)| index.is_pristine);
        let in_step = pristine.filter(|(at, index)| match index.is_total {
            true if lacks_values && reader.views[*at].has_expressions() => false,
            true => index.totals.count == table.rows() && index.totals == totals.of_index(*at),
            false => table.proof.is_some() && !index.is_discredited,
        });
        in_step.map(|(_, index)| index.id).collect()
    }
}

impl TableRows {
    /// Whether a row with this key is missing and may have existed.
    fn lacks(&self, survey: &Survey, key: &Key) -> bool {
        Hole::around(&self.holes, key).is_some() && !self.entries.rule_out(key) && !self.has_row(survey, key)
    }

    /// Whether the row with this key, if there is one, has all its values.
    fn knows_all_of(&self, key: &Key) -> bool {
        self.singles.get(key).is_none_or(|row| row.unknown.is_empty())
            && self.entries.taken_as(key) != Some(Taken::Partial)
    }

    fn is_noted(&self, survey: &Survey, key: &Key) -> bool {
        let page = || self.settled.find(&survey.pages, key).map(|(page, _)| page);
        self.singles.get(key).is_some_and(SingleRow::is_noted)
            || self.entries.taken_as(key).is_some()
            || (!self.doubts.is_empty() && page().is_some_and(|page| self.doubts.contains_key(&page)))
    }

    /// Takes an older version of a row: whole if the row is missing, else for what its surviving part lacks.
    fn offer(&mut self, reader: &RowReader<'_>, key: Key, mut older: Reading, origin: Origin, page: Option<PageNo>) {
        if let Some(row) = self.singles.get_mut(&key) {
            if !row.unknown.is_empty() && row.agrees_with(reader, &older.values) {
                row.complete(reader, origin, |field| older.known(field));
            }
            return;
        }
        // A surviving row that the table cannot take is still newer than any copy.
        if key.rowid().is_some_and(|rowid| self.rejected_rowids.contains(&rowid)) {
            return;
        }
        // An index is newer than any older copy.
        for (field, value) in
            self.entries.values(reader, &key).into_iter().filter(|it| !it.is_split).flat_map(|it| it.values)
        {
            older.unknown.retain(|unknown| unknown.field != field);
            older.values.get_mut(field).into_iter().for_each(|slot| *slot = value.clone());
        }
        reader.conform(&mut older);
        // A key that its own overflow pages no longer spell out in full could be another row's.
        let has_its_key = reader.key(reader.rowid(&key), &older.values).as_ref() == Some(&key);
        if self.lacks(reader.survey, &key) && has_its_key && older.breach.is_none() {
            self.singles.insert(key, SingleRow::of(older, page, origin));
        }
    }
}
