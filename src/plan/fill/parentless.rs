//! Keeping out the rows that may have been deleted and whose parent is gone, as after a cascading DELETE.

use std::collections::{BTreeMap, BTreeSet};

use crate::audit::{Hole, TableRows};
use crate::finding::Code;
use crate::plan::references::Reference;
use crate::plan::{Plan, Row};
use crate::report::Origin;
use crate::rows::{Reject, RowReader};
use crate::survey::Key;
use crate::thresholds::PARENTS_OF_SURE_ROWS;

/// Children of children that are followed.
const GENERATIONS: usize = 8;

impl Plan {
    /// Sends such rows to `lost_and_found`. In a file that mixes moments they may rather be newer than their parents.
    pub(super) fn reject_parentless_rows(&mut self) {
        let schema = self.survey.schema.clone();
        let is_of_one_moment = self.pages.rivals.is_none();
        let references: Vec<_> = Reference::all(&schema).filter(|it| it.is_decidable() && is_of_one_moment).collect();
        for _ in 0..GENERATIONS {
            let mut has_rejected = false;
            for reference in &references {
                let Some(keys) = self.parentless_rows(reference).filter(|keys| !keys.is_empty()) else { continue };
                let reason = format!("it may be a deleted row, and {} lacks its parent", schema.name(reference.parent));
                self.with_table(reference.child, |_, reader, table| reject(reader, table, keys, &reason));
                has_rejected = true;
            }
            if !has_rejected {
                break;
            }
        }
    }

    /// Their keys, in order. `None` if sure rows lack parents too, as parents are then lost or were never needed.
    fn parentless_rows(&self, reference: &Reference<'_>) -> Option<Vec<Key>> {
        let (child, parent) = (self.tables.get(&reference.child)?, self.tables.get(&reference.parent)?);
        let reader = child.reader(&self.survey)?;
        let mut wanted = BTreeMap::<Key, Vec<Key>>::new();
        for (key, row) in child.singles.iter().filter(|(_, row)| row.may_be_stale && row.unknown.is_empty()) {
            let values = &reader.values_of(row);
            let row = Row { rowid: reader.rowid(key), values, page: None, origin: Origin::Table, note: None };
            if let Some((parent_key, _)) = reference.wanted(&row) {
                wanted.entry(parent_key).or_default().push(key.clone());
            }
        }
        let strike_parents = |strike: &mut dyn FnMut(&Key)| {
            self.each_row(parent, |row| reference.key_of(&row).iter().for_each(&mut *strike));
        };
        (!wanted.is_empty()).then_some(())?;
        strike_parents(&mut |key| drop(wanted.remove(key)));
        (!wanted.is_empty()).then_some(())?;

        let mut of_sure_rows = BTreeSet::new();
        self.each_row(child, |row| {
            if row.note.is_none() && of_sure_rows.len() < PARENTS_OF_SURE_ROWS {
                of_sure_rows.extend(reference.wanted(&row).map(|(key, _)| key));
            }
        });
        let has_sure_rows = !of_sure_rows.is_empty();
        strike_parents(&mut |key| _ = of_sure_rows.remove(key));
        let keys: BTreeSet<_> = wanted.into_values().flatten().collect();
        (has_sure_rows && of_sure_rows.is_empty()).then(|| keys.into_iter().collect())
    }
}

fn reject(reader: &RowReader<'_>, table: &mut TableRows, keys: Vec<Key>, reason: &str) {
    for (key, row) in keys.iter().filter_map(|key| table.singles.remove_entry(key)) {
        let (rowid, values) = (reader.rowid(&key), reader.values_of(&row));
        table.rejects.push(Reject { page: row.page, rowid, values, reason: reason.to_owned(), seen: row.seen });
    }
    table.add_holes(keys.into_iter().map(|key| Hole::of_key(key, Code::RowsRejected)));
}
