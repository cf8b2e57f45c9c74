//! Which column of a table became which in one commit. The log has no statements, so the rows must tell.

use std::cell::LazyCell;
use std::sync::Arc;

use super::columns::{Columns, across_alter, has_reused_a_name};
use crate::history::{Definition, History, RowChange, StoredRow};
use crate::schema::Table;

pub struct Lineage<'a> {
    pub history: &'a History,
    pub commit: u32,
    /// The table before and after.
    pub pair: &'a [Option<Arc<Definition>>; 2],
    pub rows: &'a [RowChange],
    /// It has kept its root and its row of the schema.
    pub is_in_place: bool,
}

impl Lineage<'_> {
    /// For each column after the commit, the one that it was before.
    pub fn forwards(&self) -> Columns {
        let Some((old, new)) = self.tables() else { return Vec::new() };
        let kept = LazyCell::new(|| self.kept_values(old, new));
        if self.is_in_place && has_reused_a_name(old, new) && !self.may_be_new() && kept.iter().all(|&kept| kept) {
            return (0..new.columns.len()).map(|at| (at < old.columns.len()).then_some(at)).collect();
        }
        // DROP COLUMN shortens each record, and ADD COLUMN does not lengthen it again.
        let has_shortened =
            LazyCell::new(|| self.updated().any(|(a, b)| self.history.width(b) < self.history.width(a)));
        across_alter(old, new, |at| {
            let is_followed =
                || new.columns.iter().skip(at + 1).any(|it| old.columns.iter().any(|old| old.name == it.name));
            let has_same_default = old.columns[at].default == new.columns[at].default;
            (self.is_in_place && has_same_default && (is_followed() || !*has_shortened))
                || (self.updated().next().is_some() && kept[at])
        })
    }

    /// Whether names have moved to later columns, and nothing shows if that took RENAME COLUMN or a new table.
    pub fn is_ambiguous(&self) -> bool {
        self.is_in_place && self.tables().is_some_and(|(old, new)| has_reused_a_name(old, new)) && self.may_be_new()
    }

    fn tables(&self) -> Option<(&Table, &Table)> {
        let [old, new] = self.pair.each_ref().map(|it| it.as_ref()?.table.as_ref());
        old.zip(new)
    }

    fn updated(&self) -> impl Iterator<Item = (StoredRow, StoredRow)> {
        self.rows.iter().filter_map(|row| row.before.zip(row.after))
    }

    /// A new table can get the root and the row of one that was dropped. It then writes that root, and keeps no record.
    fn may_be_new(&self) -> bool {
        let Some(root) = self.pair[0].as_ref().and_then(|it| it.entry.root) else { return false };
        let deleted = self.rows.iter().filter(|row| row.after.is_none()).count();
        self.history.log().pages(self.commit).binary_search(&root).is_ok()
            && self.updated().next().is_none()
            && self.history.cells_before(self.commit, root) <= deleted
    }

    /// For each old column, whether every updated row has the same value in that place as before.
    fn kept_values(&self, old: &Table, new: &Table) -> Vec<bool> {
        let field = |table: &Table, column| table.fields.iter().position(|&stored| stored == column);
        let fields: Vec<_> = (0..old.columns.len()).map(|column| (field(old, column), field(new, column))).collect();
        let values = |row, table| self.history.values(row, table).unwrap_or_default();
        let mut kept = vec![true; fields.len()];
        for (before, after) in self.updated().map(|(before, after)| (values(before, old), values(after, new))) {
            for (kept, (from, to)) in kept.iter_mut().zip(&fields) {
                *kept &= from.and_then(|at| before.get(at)) == to.and_then(|at| after.get(at));
            }
        }
        kept
    }
}
