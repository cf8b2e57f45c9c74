//! Real SQLite is the judge of what schema text means, and of whether a repair is valid.

mod damage;
mod meaning;
mod oracle;
mod random;
mod rows;
mod scripts;

use rusqlite::Connection;

use super::*;
use crate::format::PageNo;

fn database(sql: &str) -> Connection {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch(sql).unwrap_or_else(|error| panic!("{error}: {sql}"));
    db
}

fn entries(db: &Connection) -> Vec<Entry> {
    let mut query = db.prepare("SELECT type, name, tbl_name, rootpage, sql FROM sqlite_schema ORDER BY rowid").unwrap();
    let rows = query.query_map([], |row| {
        let [kind, name, table]: [String; 3] = [row.get(0)?, row.get(1)?, row.get(2)?];
        Ok(Entry { root: PageNo::new(row.get(3)?), ..Entry::new(&kind, &name, &table, row.get(4)?) })
    });
    rows.unwrap().map(Result::unwrap).collect()
}

fn build(entries: Vec<Entry>) -> (Schema, Vec<Flaw>) {
    Schema::build(entries, Encoding::Utf8)
}

fn kept(schema: &Schema) -> Vec<Entry> {
    schema.objects().map(|(_, object)| object.entry.clone()).collect()
}

fn table<'a>(schema: &'a Schema, name: &str) -> &'a Table {
    schema.table(schema.find(name).unwrap()).unwrap()
}

fn column_names(table: &Table) -> Vec<&str> {
    table.columns.iter().map(|column| column.name.as_str()).collect()
}
