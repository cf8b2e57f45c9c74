//! A row that may go back, laid out for its table as the output has it.

use super::left_out::Reason;
use super::targets::Target;
use crate::btree::Class;
use crate::carve::{Confidence, DeadRow, Recency, RowidSource, Status};
use crate::format::Value;
use crate::plan::{NewRow, Note, NoteKind};
use crate::report::{FileRole, Origin};
use crate::rows::{Filler, same_value};
use crate::schema::{Affinity, Generated, Table};
use crate::survey::{Key, default_of, mix};
use crate::words::listed;

pub struct Candidate {
    pub rowid: Option<i64>,
    /// For each field; `None` where it is lost.
    pub values: Vec<Option<Value<'static>>>,
    /// Of two versions, the higher is more likely the last: its recency and deleting commit. `None` for a backup's.
    pub rank: Option<(Recency, Option<u32>)>,
    pub stands_alone: bool,
    origin: Origin,
    detail: String,
}

impl Candidate {
    pub fn carved(target: &Target, row: DeadRow<'_>) -> Result<Self, Reason> {
        let table = row.table.ok_or(Reason::OtherTable)?;
        match row.status {
            Status::Superseded => return Err(Reason::Superseded),
            Status::Uncommitted => return Err(Reason::Uncommitted),
            _ if row.confidence == Confidence::Low => return Err(Reason::Doubtful),
            Status::Undetermined => return Err(Reason::Undetermined),
            Status::Deleted => {}
        }
        let values = lay_out(target, table, row.rowid, row.values).ok_or(Reason::Misfit)?;
        let (origin, file) = match row.place.file {
            FileRole::Main => (Origin::FreePage, "main file"),
            FileRole::Journal => (Origin::Log, "journal"),
            _ => (Origin::Log, "WAL"),
        };
        let by = row.deleted_by.map(|commit| format!(" by commit {commit}")).unwrap_or_default();
        let mut detail = format!("deleted{by}, and carved from offset {} of the {file}", row.place.offset);
        detail += match row.rowid_from {
            Some(RowidSource::Index) => "; its rowid is from a stale index entry",
            Some(RowidSource::Neighbours) => "; its rowid is from its place among its neighbours",
            None => "",
        };
        if row.recency < Recency::InLastTree {
            detail += "; it may not be the row's last version";
        }
        let rank = Some((row.recency, row.deleted_by));
        Ok(Self { rowid: row.rowid, values, rank, stands_alone: row.stands_alone, origin, detail })
    }

    /// `values` are laid out for the target already.
    pub fn of_backup(rowid: Option<i64>, values: Vec<Option<Value<'static>>>) -> Self {
        let detail = "deleted, and taken from a backup, so it may be out of date".to_owned();
        Self { rowid, values, rank: None, stands_alone: true, origin: Origin::Backup, detail }
    }

    pub fn value(&self, field: usize) -> Option<Value<'_>> {
        self.values.get(field)?.as_ref().map(Value::borrowed)
    }

    pub fn is_whole(&self) -> bool {
        self.values.iter().all(Option::is_some)
    }

    pub fn is_logged(&self) -> bool {
        matches!(self.rank, Some((Recency::Logged, _)))
    }

    /// Whether no value that both have differs.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let mut known = self.values.iter().zip(&other.values).filter_map(|(a, b)| a.as_ref().zip(b.as_ref()));
        known.all(|(a, b)| same_value(a, b))
    }

    pub fn into_row(self, target: &Target) -> NewRow {
        let (table, encoding) = (&target.table, target.settings.geometry.encoding);
        let kind = if self.origin == Origin::Backup { NoteKind::Backup } else { NoteKind::Carved };
        let mut note = Note { kind, columns: Vec::new(), detail: self.detail };
        let value = |(field, value): (usize, Option<Value<'static>>)| {
            value.unwrap_or_else(|| {
                let (at, key) = (table.fields[field], Key::Rowid(self.rowid.unwrap_or(0)));
                let (column, neutral) = (&table.columns[at], Filler::neutral(&table.columns[at], encoding));
                let filler = target.fillers.columns.get(&field).unwrap_or(&neutral).value(&key, encoding);
                note.columns.push(at);
                if column.not_null { column.affinity.apply(filler, encoding) } else { Value::Null }
            })
        };
        let values = self.values.into_iter().enumerate().map(value).collect();
        if !note.columns.is_empty() {
            let names = listed(note.columns.iter().map(|&at| &table.columns[at].name));
            (note.kind, note.detail) =
                (NoteKind::Partial, format!("{}; lost, and NULL or a filler: {names}", note.detail));
        }
        NewRow { rowid: self.rowid, values, origin: self.origin, note: Some(note) }
    }

    pub fn into_row_with_new(mut self, rowid: i64, target: &Target) -> NewRow {
        let own = self
            .rowid
            .replace(rowid)
            .map_or("is lost".to_owned(), |own| format!("was {own}, which another row has now"));
        self.detail += &format!("; its rowid {own}, so it was given a new one");
        let mut row = self.into_row(target);
        if let Some(note) = &mut row.note {
            note.kind = NoteKind::Partial;
            note.columns.extend(target.table.rowid_alias);
        }
        row
    }
}

/// The same for rows with the same values. `value` gives each field.
pub fn fingerprint<'v>(table: &Table, value: impl Fn(usize) -> Option<Value<'v>>) -> u64 {
    (0..table.fields.len()).fold(0, |hash, field| mix(hash, &value(field).unwrap_or_default()))
}

/// The fields of a row of `from` as those of the target, matched by name. `None` if the target cannot hold it.
pub fn lay_out(
    target: &Target,
    from: &Table,
    rowid: Option<i64>,
    mut values: Vec<Option<Value<'static>>>,
) -> Option<Vec<Option<Value<'static>>>> {
    let (to, mut matched) = (&target.table, 0);
    let name_of = |table: &Table, column: Option<usize>| column.map(|at| table.columns[at].name.to_ascii_lowercase());
    let is_keyed_alike = to.rowid_alias.is_none() || name_of(to, to.rowid_alias) == name_of(from, from.rowid_alias);
    let mut fields = Vec::with_capacity(to.fields.len());
    values.resize(from.fields.len(), None);
    for (field, &at) in to.fields.iter().enumerate() {
        let column = &to.columns[at];
        let is_its = |&old: &usize| from.columns[old].name.eq_ignore_ascii_case(&column.name);
        let old =
            if from.fields.get(field).is_some_and(is_its) { Some(field) } else { from.fields.iter().position(is_its) };
        matched += usize::from(old.is_some());
        let value = match old {
            _ if to.rowid_alias == Some(at) => {
                fields.push(Some(Value::Null));
                continue;
            }
            Some(old) if from.rowid_alias == Some(from.fields[old]) => rowid.map(Value::Integer),
            Some(old) => values[old].clone(),
            None if column.generated == Generated::Stored => None,
            None => default_of(to, field).map(Value::into_owned),
        };
        // SQLite would have turned such text into a number, if it looks like one.
        let was_text =
            old.is_some_and(|old| matches!(from.columns[from.fields[old]].affinity, Affinity::Text | Affinity::Blob));
        let may_change = was_text && !matches!(column.affinity, Affinity::Text | Affinity::Blob);
        let fits = |class| target.expected.admits(field, class) && !(may_change && class == Class::Text);
        value.as_ref().is_none_or(|value| fits(Class::of(value))).then_some(())?;
        fields.push(value);
    }
    (is_keyed_alike && 2 * matched > to.fields.len().min(from.fields.len())).then_some(fields)
}
