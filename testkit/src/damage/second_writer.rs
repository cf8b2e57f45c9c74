//! A second process that writes a history of its own into the same file.

use std::collections::BTreeSet;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result, params_from_iter};

use super::site::Site;
use crate::build::Moment;
use crate::contents::read_tables;
use crate::sqlite::{identifier, literal, query};
use crate::{Choices, Files, Role, Table, Truth, Value};

impl Site<'_> {
    /// Both writers start from the older copy. The first checkpoints, then the second, then perhaps the first again.
    pub fn interleave_writers(&mut self) -> Option<()> {
        let (truth, size) = (self.truth, self.truth.layout.page_size);
        let second = fork(truth, &mut self.choices.fork());
        let since_fork = truth.moments.iter().filter(|it| it.committed).skip_while(|it| it.image != truth.older);
        let checkpointed = self.choices.pick(since_fork.skip(1))?;
        let mut changed = None;
        for (index, page) in second.image.chunks_exact(size).enumerate() {
            let (number, span) = (index as u32 + 1, index * size..(index + 1) * size);
            let written_again = checkpointed.page(number, size) != truth.image.get(span.clone());
            if truth.older.get(span.clone()) != Some(page) && !written_again {
                self.main.resize(self.main.len().max(span.end), 0);
                changed = self.put(span.start, page).or(changed);
            }
        }
        self.second_writer.push(second);
        changed
    }
}

fn fork(truth: &Truth, choices: &mut Choices) -> Moment {
    let (mut moment, files) = Files::single(&truth.older).with_sqlite(|connection| {
        write(connection, truth, choices).expect("the second writer's statements are valid");
        Moment::committed(connection, Vec::new())
    });
    moment.image = files.main.unwrap_or_default();
    moment
}

fn write(connection: &Connection, truth: &Truth, choices: &mut Choices) -> Result<()> {
    connection
        .execute_batch("PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA foreign_keys = OFF; BEGIN")?;
    for (name, table) in read_tables(connection, |role| role == Role::Data)? {
        if let Some(later) = truth.contents.tables.get(&name).filter(|_| !name.ends_with("_content")) {
            write_table(connection, &name, &table, later, choices)?;
        }
    }
    connection.execute_batch("COMMIT")
}

/// Edits a few rows, and gives the keys that the first writer goes on to use to rows with another text.
fn write_table(db: &Connection, name: &str, table: &Table, later: &Table, choices: &mut Choices) -> Result<()> {
    let described = format!("SELECT name, type = 'TEXT' AND NOT pk FROM pragma_table_info({})", literal(name));
    let columns: Vec<(String, bool)> = query(db, &described, |row| Ok((row.get(0)?, row.get(1)?)))?;
    let Some((text, _)) = columns.iter().rfind(|(_, is_text)| *is_text) else { return Ok(()) };
    let (name, edited, divisor) = (identifier(name), identifier(text), choices.within(5..=30));
    db.execute_batch(&format!(
        "UPDATE OR IGNORE {name} SET {edited} = 'also ' || {edited} WHERE length({edited}) % {divisor} = 0"
    ))?;
    let names: Vec<_> = columns.iter().map(|(column, _)| identifier(column)).collect();
    let slots: Vec<_> = columns.iter().map(|(column, _)| if column == text { "'other ' || ?" } else { "?" }).collect();
    let sql = format!("INSERT OR IGNORE INTO {name} ({}) VALUES ({})", names.join(", "), slots.join(", "));
    let mut insert = db.prepare(&sql)?;
    let known: BTreeSet<_> = table.rows.iter().map(|row| &row.key).collect();
    for row in later.rows.iter().filter(|row| !known.contains(&row.key)).take(choices.within(1..=20)) {
        let value = |column| later.columns.iter().position(|it| it == column).map(|at| parameter(&row.values[at]));
        insert.execute(params_from_iter(columns.iter().map(|(column, _)| value(column))))?;
    }
    Ok(())
}

fn parameter(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Integer(number) => ValueRef::Integer(*number),
        Value::Real(bits) => ValueRef::Real(f64::from_bits(*bits)),
        Value::Text(bytes) => ValueRef::Text(bytes),
        Value::Blob(bytes) => ValueRef::Blob(bytes),
    }
}
