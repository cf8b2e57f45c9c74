//! Keeping out the rows that may have been deleted and whose parent is gone, as after a cascading DELETE.

use std::collections::BTreeSet;

use foldhash::HashMap;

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
        let may_have_freed_page = !child.doubts.is_empty() && !self.pages.knows_free_pages;
        let may_have_stale = may_have_freed_page || child.singles.values().any(|row| row.may_be_stale);
        if !may_have_stale || self.shows_lost_rows(parent) {
            return None;
        }
        let (mut of_doubted, mut of_sure) = (BTreeSet::new(), BTreeSet::new());
        self.each_row(child, |row| {
            let parents = if row.note.is_some() { &mut of_doubted } else { &mut of_sure };
            if parents.len() < PARENTS_LOOKED_UP {
                parents.extend(reference.wanted(&row).map(|(key, _)| key));
            }
        });
        let has_sure_rows = !of_sure.is_empty();
        self.each_row(parent, |row| {
            if let Some(key) = reference.key_of(&row) {
                of_doubted.remove(&key);
                of_sure.remove(&key);
            }
        });
        let is_enforced = has_sure_rows && of_sure.is_empty();
        (is_enforced && !of_doubted.is_empty()).then(|| self.children_of(&of_doubted, reference, child))?
    }

    fn shows_lost_rows(&self, table: &TableRows) -> bool {
        table.entries.rows_taken() > 0
            || table.indexes.iter().any(|index| index.is_discredited)
            || self.pages.lost_pages(table.id()).next().is_some()
            || self.findings.count(Code::FileTruncated) > 0
    }

    /// The rows that may be deleted and that name one of these parents.
    fn children_of(&self, parents: &BTreeSet<Key>, reference: &Reference<'_>, child: &TableRows) -> Option<Vec<Key>> {
        let reader = child.reader(&self.survey)?;
        let is_of_key = |field: usize| reader.table.fields.get(field).is_none_or(|it| reference.columns.contains(it));
        let may_be_deleted = |row: &SingleRow| row.may_be_stale && !row.unknown.iter().any(|it| is_of_key(it.field));
        let (mut keys, mut on_page) = (Vec::new(), HashMap::<PageNo, Vec<Key>>::default());
        self.each_row(child, |row| {
            let is_child = row.note.is_some() && reference.wanted(&row).is_some_and(|(key, _)| parents.contains(&key));
            let Some(key) = is_child.then(|| reader.key(row.rowid, row.values)).flatten() else { return };
            match row.page.and_then(PageNo::new).filter(|page| child.doubts.contains_key(page)) {
                Some(page) => on_page.entry(page).or_default().push(key),
                None if child.singles.get(&key).is_some_and(may_be_deleted) => keys.push(key),
                None => {}
            }
        });
        // A few rows without parents on a sound leaf are more likely orphans that the application has left.
        on_page.retain(|&page, keys| keys.len() == usize::from(self.survey.pages.summary(page).cells));
        keys.extend(on_page.into_values().flatten());
        keys.sort_unstable();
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
