//! Carrying a row from one definition of its table to another.

use crate::format::{Encoding, Value};
use crate::history::is_same_value;
use crate::plan::{NewRow, Note, NoteKind};
use crate::report::Origin;
use crate::schema::{Affinity, Column, Generated, Table};
use crate::survey::Slot;
use crate::words::listed;

/// For each column of one definition, its position in another.
pub type Columns = Vec<Option<usize>>;

pub fn identity(table: &Table) -> Columns {
    (0..table.columns.len()).map(Some).collect()
}

/// For each column of `to`, the one of `from` that has its name.
pub fn by_name(from: &Table, to: &Table) -> Columns {
    let position = |name: &str| from.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
    to.columns.iter().map(|column| position(&column.name)).collect()
}

/// As [`by_name`], and allowing for RENAME COLUMN, which keeps a column's place and type. DROP COLUMN and ADD COLUMN can
/// leave the same SQL, so `is_same_column` is asked what the rows say.
pub fn across_alter(from: &Table, to: &Table, is_same_column: impl Fn(usize) -> bool) -> Columns {
    let named = by_name(from, to);
    let is_renamed = |at: usize| {
        from.columns.get(at).is_some_and(|old| old.declared_type == to.columns[at].declared_type)
            && !named.contains(&Some(at))
            && is_same_column(at)
    };
    named.iter().enumerate().map(|(at, found)| found.or_else(|| is_renamed(at).then_some(at))).collect()
}

/// Whether a name has gone to a later column and none to an earlier one, while each place has kept its type. DROP COLUMN
/// moves names the other way, so it took a RENAME COLUMN.
pub fn has_reused_a_name(from: &Table, to: &Table) -> bool {
    let is_alike =
        |(at, old): (usize, &Column)| to.columns.get(at).is_some_and(|new| new.declared_type == old.declared_type);
    let moves: Vec<_> = by_name(from, to).into_iter().enumerate().filter_map(|(at, old)| Some(at.cmp(&old?))).collect();
    from.columns.iter().enumerate().all(is_alike)
        && moves.iter().any(|it| it.is_gt())
        && moves.iter().all(|it| it.is_ge())
}

/// `second` goes from B to C, and `first` from A to B.
pub fn chained(first: &Columns, second: &Columns) -> Columns {
    second.iter().map(|&column| *first.get(column?)?).collect()
}

/// The other way round; `from` is the definition that `columns` points into.
pub fn reversed(columns: &Columns, from: &Table) -> Columns {
    (0..from.columns.len()).map(|at| columns.iter().position(|&column| column == Some(at))).collect()
}

/// Lays rows of one definition out for another.
pub struct Conversion<'a> {
    from: &'a Table,
    to: &'a Table,
    /// Where `from` keeps each column of `to`.
    slots: Vec<Option<Slot>>,
    encoding: Encoding,
}

/// A row of which some fields are not known, because its table did not have their columns.
#[derive(Clone)]
pub struct PartRow {
    pub rowid: Option<i64>,
    pub fields: Vec<Option<Value<'static>>>,
}

impl<'a> Conversion<'a> {
    pub fn new(from: &'a Table, to: &'a Table, columns: &Columns, encoding: Encoding) -> Self {
        let slot = |column: usize| match from.rowid_alias {
            Some(alias) if alias == column => Some(Slot::Rowid),
            _ => from.fields.iter().position(|&stored| stored == column).map(Slot::Field),
        };
        let slots = (0..to.columns.len()).map(|at| slot((*columns.get(at)?)?)).collect();
        Self { from, to, slots, encoding }
    }

    /// Whether a stored record will do as it is, once fields are cut from its end.
    pub fn only_cuts(&self) -> bool {
        let (from, to) = (self.from, self.to);
        let is_kept = |(field, &column): (usize, &usize)| {
            let is_in_place = match self.slots[column] {
                Some(Slot::Field(old)) => old == field && to.rowid_alias != Some(column),
                Some(Slot::Rowid) => {
                    to.rowid_alias == Some(column) && from.fields.get(field) == from.rowid_alias.as_ref()
                }
                None => false,
            };
            let (old, new) = (from.fields.get(field).map(|&old| &from.columns[old]), &to.columns[column]);
            is_in_place && old.is_some_and(|old| old.affinity == new.affinity && (old.not_null || !new.not_null))
        };
        from.key == to.key && to.fields.iter().enumerate().all(is_kept)
    }

    pub fn apply(&self, row: &NewRow) -> PartRow {
        let value = |column: usize| {
            let (value, old) = match self.slots[column]? {
                Slot::Rowid => (Value::Integer(row.rowid?), Affinity::Integer),
                Slot::Field(field) => {
                    (row.values.get(field)?.clone(), self.from.columns[self.from.fields[field]].affinity)
                }
            };
            Some(match (value, self.to.columns[column].affinity) {
                (value, new) if new == old => value,
                (Value::Integer(whole), new) if old == Affinity::Real => {
                    new.apply(Value::Real(whole as f64), self.encoding)
                }
                (value, new) => new.apply(value, self.encoding),
            })
        };
        let rowid = self.to.rowid_alias.and_then(value).map_or(row.rowid, |value| value.whole_number());
        let field =
            |&column: &usize| if self.to.rowid_alias == Some(column) { Some(Value::Null) } else { value(column) };
        PartRow { rowid: rowid.filter(|_| self.to.key.is_none()), fields: self.to.fields.iter().map(field).collect() }
    }
}

impl PartRow {
    pub fn of(row: &NewRow) -> Self {
        Self { rowid: row.rowid, fields: row.values.iter().cloned().map(Some).collect() }
    }

    /// Whether every field that is known has this value. A field that is `None` in `values` counts as another value.
    pub fn agrees_with<'v>(&self, table: &Table, values: impl Fn(usize) -> Option<&'v Value<'static>>) -> bool {
        self.fields.iter().zip(&table.fields).enumerate().all(|(field, (own, &column))| {
            let affinity = table.columns[column].affinity;
            own.as_ref().is_none_or(|own| values(field).is_some_and(|other| is_same_value(own, other, affinity)))
        })
    }

    /// Takes what it lacks from `other`.
    pub fn or(mut self, other: Self) -> Self {
        self.fields.iter_mut().zip(other.fields).for_each(|(own, other)| *own = own.take().or(other));
        self
    }

    /// The row with defaults for what it lacks. Where that will not do it gets a filler, and a note that says so.
    pub fn completed(self, table: &Table, origin: Origin) -> NewRow {
        let mut unknown = Vec::new();
        let value = |(value, &at): (Option<Value<'static>>, &usize)| {
            let column = &table.columns[at];
            let value = value.or_else(|| column.default.clone().filter(|_| column.generated == Generated::No));
            let is_required = column.not_null && table.rowid_alias != Some(at);
            value.filter(|value| !(is_required && value.is_null())).unwrap_or_else(|| {
                unknown.push(at);
                match column.affinity {
                    _ if !is_required => Value::Null,
                    Affinity::Text => Value::Text(Vec::new().into()),
                    Affinity::Blob => Value::Blob(Vec::new().into()),
                    Affinity::Numeric | Affinity::Integer | Affinity::Real => Value::Integer(0),
                }
            })
        };
        let values = self.fields.into_iter().zip(&table.fields).map(value).collect();
        let note = (!unknown.is_empty()).then(|| {
            let names = listed(unknown.iter().map(|&at| &table.columns[at].name));
            let detail = format!("the row never had a value for {names}, so it has a filler there");
            Note { kind: NoteKind::Partial, columns: unknown, detail }
        });
        NewRow { rowid: self.rowid, values, origin, note }
    }
}
