//! Compares a schema with what SQLite's pragmas say of it.

use rusqlite::Connection;
use rusqlite::types::FromSql;

use super::*;

pub fn strings<T: FromSql>(db: &Connection, query: &str, name: &str) -> Vec<T> {
    db.prepare(query).unwrap().query_map([name], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Builds the database's schema, which must have no flaw, change no row and agree with SQLite.
pub fn check(db: &Connection) -> Schema {
    let rows = entries(db);
    let (schema, flaws) = build(rows.clone());
    assert_eq!(flaws, [], "{rows:#?}");
    assert_eq!(kept(&schema), rows);
    for (id, table) in schema.tables() {
        let entry = &schema.object(id).entry;
        let agree = |ours: Vec<String>, query: &str, name: &str| {
            let lower = |lines: Vec<String>| lines.join("\n").to_ascii_lowercase();
            assert_eq!(lower(ours), lower(strings(db, query, name)), "{name}: {query}\n{rows:#?}");
        };
        let columns = table.columns.iter().enumerate().map(|(at, column)| {
            let hidden = match column.generated {
                Generated::No => 0,
                Generated::Virtual => 2,
                Generated::Stored => 3,
            };
            let keyed = u8::from(table.primary_key.contains(&at));
            format!("{}|{}|{}|{keyed}|{hidden}", column.name, column.declared_type, u8::from(column.not_null))
        });
        let query = "SELECT concat_ws('|', name, type, \"notnull\", pk > 0, hidden) FROM pragma_table_xinfo(?1)";
        agree(columns.collect(), query, &entry.name);

        let flags = [table.key.is_some(), table.strict, table.rowid_alias.is_some()];
        let query = "SELECT wr || strict || (EXISTS (SELECT 1 FROM pragma_table_info(?1) WHERE pk)
            AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')) FROM pragma_table_list(?1)";
        agree(vec![flags.map(|flag| u8::from(flag).to_string()).concat()], query, &entry.name);

        let links = table.foreign_keys.iter().flat_map(|key| {
            let target = |at| key.parent_columns.get(at).map_or("", String::as_str);
            let link = move |(at, &column): (usize, &usize)| {
                format!("{}|{}|{}", table.columns[column].name, key.parent, target(at))
            };
            key.columns.iter().enumerate().map(link)
        });
        let query = "SELECT concat(\"from\", '|', \"table\", '|', \"to\") FROM pragma_foreign_key_list(?1) ORDER BY id DESC, seq";
        agree(links.collect(), query, &entry.name);

        let fields = table.fields.iter().map(usize::to_string).collect();
        if let Some(key) = &table.key {
            agree(fields, "SELECT concat(cid) FROM pragma_index_xinfo(?1)", &entry.name);
            agree(described(key, key.len()), &format!("{PARTS} WHERE key"), &entry.name);
        } else {
            agree(fields, "SELECT concat(cid) FROM pragma_table_xinfo(?1) WHERE hidden != 2", &entry.name);
        }

        let mut indexes = Vec::new();
        for &id in &table.indexes {
            let index = schema.index(id).unwrap();
            agree(described(&index.parts, index.key_len), PARTS, schema.name(id));
            indexes.push(format!(
                "{}|{}|{}",
                schema.name(id),
                u8::from(index.unique),
                u8::from(index.filter.is_some())
            ));
        }
        indexes.sort();
        let query = "SELECT concat_ws('|', name, \"unique\", partial) FROM pragma_index_list(?1)
            WHERE name IN (SELECT name FROM sqlite_schema) ORDER BY 1";
        agree(indexes, query, &entry.name);
    }
    schema
}

const PARTS: &str = "SELECT concat_ws('|', cid, coll, \"desc\", key) FROM pragma_index_xinfo(?1)";

fn described(parts: &[KeyPart], key_len: usize) -> Vec<String> {
    let describe = |(at, part): (usize, &KeyPart)| {
        let column = match part.source {
            KeySource::Column(column) => column as i64,
            KeySource::Rowid => -1,
            KeySource::Expression(_) => -2,
        };
        format!("{column}|{}|{}|{}", part.collation.name(), u8::from(part.descending), u8::from(at < key_len))
    };
    parts.iter().enumerate().map(describe).collect()
}
