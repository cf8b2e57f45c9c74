//! Keeping out the rows that may have been deleted and whose parent is gone, as after a cascading DELETE.

use std::collections::BTreeSet;

use crate::audit::{Hole, TableRows};
use crate::finding::Code;
use crate::format::PageNo;
use crate::plan::Plan;
use crate::plan::references::Reference;
use crate::rows::{Reject, RowReader, SingleRow};
use crate::survey::Key;
use crate::thresholds::PARENTS_LOOKED_UP;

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

    /// Their keys, in order. `None` if parents are lost, or if sure rows lack theirs too and so need none.
    fn parentless_rows(&self, reference: &Reference<'_>) -> Option<Vec<Key>> {
        let (child, parent) = (self.tables.get(&reference.child)?, self.tables.get(&reference.parent)?);
        let has_lost_rows = parent.entries.rows_taken() > 0
            || self.pages.lost_pages(parent.id()).next().is_some()
            || self.findings.count(Code::FileTruncated) > 0;
        let may_have_stale = !child.doubts.is_empty() || child.singles.values().any(|row| row.may_be_stale);
        let reader = child.reader(&self.survey).filter(|_| may_have_stale && !has_lost_rows)?;
        let is_of_key = |field: usize| reader.table.fields.get(field).is_none_or(|it| reference.columns.contains(it));
        let names_its_parent = |row: &SingleRow| !row.unknown.iter().any(|it| is_of_key(it.field));
        // Each row that may be deleted, with the key of its parent.
        let each_doubted = |visit: &mut dyn FnMut(Key, Key)| {
            self.each_row(child, |row| {
                let is_on_doubted_page =
                    row.page.and_then(PageNo::new).is_some_and(|it| child.doubts.contains_key(&it));
                let is_doubted = |key: &Key| {
                    is_on_doubted_page
                        || child.singles.get(key).is_some_and(|it| it.may_be_stale && names_its_parent(it))
                };
                let key = row.note.and_then(|_| reader.key(row.rowid, row.values)).filter(is_doubted);
                if let Some((key, (parent_key, _))) = key.and_then(|key| Some((key, reference.wanted(&row)?))) {
                    visit(key, parent_key);
                }
            });
        };
        let mut wanted = BTreeSet::<Key>::new();
        each_doubted(&mut |_, parent| wanted.extend((wanted.len() < PARENTS_LOOKED_UP).then_some(parent)));
        let strike_parents = |strike: &mut dyn FnMut(&Key)| {
            self.each_row(parent, |row| reference.key_of(&row).iter().for_each(&mut *strike));
        };
        (!wanted.is_empty()).then_some(())?;
        strike_parents(&mut |key| _ = wanted.remove(key));
        (!wanted.is_empty()).then_some(())?;

        let mut of_sure_rows = BTreeSet::new();
        self.each_row(child, |row| {
            if row.note.is_none() && of_sure_rows.len() < PARENTS_LOOKED_UP {
                of_sure_rows.extend(reference.wanted(&row).map(|(key, _)| key));
            }
        });
        let has_sure_rows = !of_sure_rows.is_empty();
        strike_parents(&mut |key| _ = of_sure_rows.remove(key));
        (has_sure_rows && of_sure_rows.is_empty()).then_some(())?;
        let mut keys = Vec::new();
        each_doubted(&mut |key, parent| keys.extend(wanted.contains(&parent).then_some(key)));
        Some(keys)
    }
}

fn reject(reader: &RowReader<'_>, table: &mut TableRows, keys: Vec<Key>, reason: &str) {
    table.hold_singly(reader, &keys);
    for (key, row) in keys.iter().filter_map(|key| table.singles.remove_entry(key)) {
        let (rowid, values) = (reader.rowid(&key), reader.values_of(&row));
        table.rejects.push(Reject { page: row.page, rowid, values, reason: reason.to_owned(), seen: row.seen });
    }
    table.add_holes(keys.into_iter().map(|key| Hole::of_key(key, Code::RowsRejected)));
}
