//! Evaluating a table's expressions on rows that are in no database yet.

use std::path::{Path, PathBuf};

use super::expressions::bracket;
use super::sqlite::{Application, Db, Failure, Statement, Target, TimeSpent, lift_heap_cap, list};
use crate::error::Result;
use crate::format::{Encoding, Value, quote_identifier};
use crate::schema::{Affinity, Collation, Column, Generated, Table, columns_read_by};

/// What a scratch database needs.
#[derive(Clone, Copy)]
pub struct Workplace<'a> {
    pub work_dir: &'a Path,
    pub extensions: &'a [PathBuf],
    /// That of the text in the rows.
    pub encoding: Encoding,
}

pub struct Calculator {
    db: Db,
    encoding: Encoding,
}

/// Some expressions on one table.
pub struct Formula<'a> {
    calculator: &'a Calculator,
    /// The columns that are read and not generated.
    inputs: Vec<usize>,
    store: Statement<'a>,
    query: String,
}

/// A column's name, type and collation, without its constraints.
pub(super) fn bare_column(column: &Column) -> String {
    let declared = match column.affinity {
        Affinity::Blob => "BLOB",
        Affinity::Text => "TEXT",
        Affinity::Real => "REAL",
        Affinity::Numeric | Affinity::Integer => "NUMERIC",
    };
    let collation = if matches!(column.collation, Collation::Custom(_)) { "BINARY" } else { column.collation.name() };
    format!("{} {declared} COLLATE {collation}", quote_identifier(&column.name))
}

impl Calculator {
    pub fn new(workplace: Workplace<'_>) -> Result<Self> {
        let application = Application { extensions: workplace.extensions.to_vec(), ..Application::default() };
        let time_spent = TimeSpent::default();
        let target = Target::new(Path::new(""), workplace.work_dir, workplace.work_dir, &time_spent);
        let db = Db::scratch(target.for_application(&application)).map_err(Failure::into_error)?;
        Ok(Self { db, encoding: workplace.encoding })
    }

    /// `None` if an expression needs something that only the application has.
    pub fn formula(&self, table: &Table, expressions: &[String]) -> Option<Formula<'_>> {
        let (db, read) = (&self.db, columns_read_by(table, expressions));
        let name = format!("t{}", db.count("SELECT count(*) FROM sqlite_schema").ok()?);
        let columns = read.iter().map(|&at| {
            let column = &table.columns[at];
            let generated = column.expression.as_ref().map(|sql| format!(" AS {}", bracket(sql))).unwrap_or_default();
            format!(", {}{generated}", bare_column(column))
        });
        db.execute(format!("CREATE TABLE {name}(\"\" INTEGER PRIMARY KEY{})", String::from_iter(columns))).ok()?;
        let inputs: Vec<_> = read.into_iter().filter(|&at| table.columns[at].generated == Generated::No).collect();
        let store = db.prepare(&format!("REPLACE INTO {name} VALUES (1{})", ", ?".repeat(inputs.len())), self.encoding);
        let query = format!("SELECT {} FROM {name}", list(expressions, |sql| bracket(sql)));
        db.prepare(&query, self.encoding).ok()?;
        Some(Formula { calculator: self, inputs, store: store.ok()?, query })
    }
}

impl Drop for Calculator {
    fn drop(&mut self) {
        lift_heap_cap();
    }
}

impl Formula<'_> {
    /// `row` has a value for each column. `None` if an expression fails on it.
    pub fn evaluate(&mut self, row: &[Value<'_>]) -> Option<Vec<Value<'static>>> {
        let (Calculator { db, encoding }, mut results) = (self.calculator, None);
        db.budget(0).ok()?;
        self.store.execute_from(self.inputs.iter().map(|&at| row[at].borrowed())).ok()?;
        let owned = |value: &Value<'_>| value.borrowed().recoded(Encoding::Utf8, *encoding).into_owned();
        db.each_values(&self.query, |values| results = Some(values.iter().map(owned).collect())).ok()?;
        results
    }
}
