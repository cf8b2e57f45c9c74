//! The rows of any of the files, in the columns and the encoding of the output.

use super::layout::{Layout, Storage};
use crate::btree::Class;
use crate::error::Result;
use crate::format::{Encoding, Value};
use crate::plan::{Contents, Note, Plan};
use crate::rows::RowReader;
use crate::salvage::each_box;
use crate::schema::Generated;
use crate::survey::default_of;

/// Reads one table of one file. Every reading gives the same rows in the same order, so a row is known by its place.
pub struct Reader<'a> {
    plan: &'a Plan,
    /// The table in this file.
    pub own: Layout,
    output: &'a Layout,
    encoding: Encoding,
    /// For each column of the output, the file's.
    pub columns: Vec<Option<usize>>,
    /// The current file's rules for the table, if this file defines it differently.
    pub rules: Option<RowReader<'a>>,
}

pub struct ReadRow<'a> {
    pub at: usize,
    pub rowid: Option<i64>,

    /// One for each column of the output.
    pub values: &'a [Value<'a>],
    /// Its columns are the output's.
    pub note: Option<Note>,
    /// The columns that are NULL, and may not be in the output.
    pub lacking: Vec<usize>,
    /// A STRICT column of the output refuses its value.
    pub is_unfit: bool,
}

impl<'a> Reader<'a> {
    /// `None` if the file has no such table.
    pub fn new(plan: &'a Plan, current: &'a Plan, output: &'a Layout) -> Option<Self> {
        let own = Layout::of(plan.schema(), plan.schema().find(&output.name)?)?;
        let is_boxes = |layout: &Layout| layout.storage == Storage::Boxes;
        (own.is_virtual == output.is_virtual && is_boxes(&own) == is_boxes(output)).then_some(())?;
        let column = |at: usize| {
            let named = own.position(&output.table.columns[at].name).filter(|_| !output.is_hidden(at));
            let stored = named.filter(|&it| own.table.columns[it].generated != Generated::Virtual);
            stored.or(own.rowid.filter(|_| output.rowid == Some(at)))
        };
        let columns = (0..output.table.columns.len()).map(column).collect();
        let (schema, sql) = (current.schema(), &plan.schema().object(own.id).entry.sql);
        let differs = schema.find(&output.name).filter(|&id| schema.object(id).entry.sql != *sql);
        let rules = differs.and_then(|id| current.reader(id));
        Some(Self { plan, own, output, encoding: schema.encoding(), columns, rules })
    }

    /// The file's columns that the output lacks.
    pub fn extra_columns(&self) -> Vec<usize> {
        let is_extra = |&at: &usize| {
            let is_own = self.own.table.columns[at].generated == Generated::No && !self.own.is_hidden(at);
            is_own && !self.columns.contains(&Some(at))
        };
        (0..self.own.table.columns.len()).filter(is_extra).collect()
    }

    /// Whether it gives all the rows that the table had, each exactly.
    pub fn is_exact(&self) -> bool {
        self.plan.table_state(self.own.tree(self.plan.schema())).exact
    }

    pub fn each(&self, mut visit: impl FnMut(ReadRow<'_>)) -> Result<()> {
        let (mut at, table) = (0, &self.own.table);
        let field_of = |column: &Option<usize>| table.fields.iter().position(|stored| Some(*stored) == *column);
        let own_fields: Vec<_> = self.columns.iter().map(field_of).collect();
        let mut give = |rowid: Option<i64>, stored: &[Value<'_>], note: Option<&Note>| {
            let field = |at| stored.get(at).map(Value::borrowed).or_else(|| default_of(table, at)).unwrap_or_default();
            let from = self.plan.schema().encoding();
            let fields: Vec<_> = (0..table.fields.len()).map(|at| field(at).recoded(from, self.encoding)).collect();
            let value = |(at, column): (usize, &Option<usize>)| match column {
                Some(_) if *column == self.own.rowid => rowid.map(Value::Integer),
                Some(_) => own_fields[at].map(|field| fields[field].borrowed()),
                None => self.output.table.columns[at].default.as_ref().map(Value::borrowed),
            };
            let mut values: Vec<_> =
                self.columns.iter().enumerate().map(value).map(Option::unwrap_or_default).collect();
            let (lacking, is_unfit) = self.conform(&mut values);
            let note = note.map(|note| self.note(note));
            visit(ReadRow { at, rowid, values: &values, note, lacking, is_unfit });
            at += 1;
        };
        match self.own.storage {
            Storage::Tree(id) => self.plan.rows(id, &mut |row| {
                give(row.rowid, row.values, row.note);
                Ok(())
            }),
            Storage::Boxes => each_box(self.plan, self.own.id, &mut |id, values| give(Some(id), values, None)),
        }
    }

    /// Gives the values the output's types. Returns the columns that lack a value, and whether one refuses its value.
    fn conform(&self, values: &mut [Value<'_>]) -> (Vec<usize>, bool) {
        let (mut lacking, mut is_unfit) = (Vec::new(), false);
        let Some(rules) = &self.rules else { return (lacking, is_unfit) };
        for (field, &at) in rules.table.fields.iter().enumerate() {
            let (column, is_rowid) = (&rules.table.columns[at], self.output.rowid == Some(at));
            if let Some(converted) = rules.converted(field, &values[at]) {
                values[at] = converted;
            }
            if is_rowid {
                is_unfit |= values[at].whole_number().is_none();
            } else if !values[at].is_null() {
                is_unfit |= !rules.takes(field, Class::of(&values[at]));
            } else if column.not_null && column.generated == Generated::No {
                lacking.push(at);
            }
        }
        (lacking, is_unfit)
    }

    fn note(&self, note: &Note) -> Note {
        let is_affected = |&at: &usize| self.columns[at].is_some_and(|own| note.columns.contains(&own));
        Note { columns: (0..self.columns.len()).filter(is_affected).collect(), ..note.clone() }
    }
}
