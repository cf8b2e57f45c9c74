//! Schema rows that are missing, repeated, mislabelled or out of order.

use super::meaning::{AWKWARD, MODULES};
use super::*;

const SMALL: &str = "CREATE TABLE people(id INTEGER PRIMARY KEY, name UNIQUE); CREATE INDEX by_name ON people(name);
    CREATE TRIGGER greet AFTER INSERT ON people BEGIN SELECT 1; END";

fn kinds(flaws: &[Flaw]) -> Vec<(&str, FlawKind)> {
    flaws.iter().map(|flaw| (flaw.name.as_str(), flaw.kind)).collect()
}

#[test]
fn implied_rows_are_put_back_exactly() {
    let db = database(&format!("{AWKWARD}{MODULES}"));
    let shadows: Vec<String> = oracle::strings(&db, "SELECT name FROM pragma_table_list WHERE type = ?1", "shadow");
    let is_implied = |entry: &Entry| {
        entry.sql.is_none()
            || entry.name == "sqlite_sequence"
            || shadows.contains(&entry.name) && entry.name != "external5_content"
    };
    let (mut expected, mut found) = (entries(&db), entries(&db));
    found.retain(|entry| !is_implied(entry));
    expected.iter_mut().filter(|entry| is_implied(entry)).for_each(|entry| entry.root = None);
    let (schema, flaws) = build(found.clone());
    let sorted = |mut rows: Vec<Entry>| {
        rows.sort_by_key(|entry| (entry.name.clone(), entry.kind.clone()));
        rows
    };
    assert_eq!(flaws.len(), expected.len() - found.len());
    assert!(flaws.iter().all(|flaw| flaw.kind == FlawKind::Restored));
    assert_eq!(sorted(kept(&schema)), sorted(expected));
    assert_eq!(build(found.into_iter().map(|entry| Entry { borrowed: true, ..entry }).collect()).1, []);
}

#[test]
fn tables_come_before_their_indexes_and_triggers() {
    let mut rows = entries(&database(SMALL));
    let expected = rows.clone();
    rows.rotate_left(1);
    let (schema, flaws) = build(rows);
    assert_eq!((kept(&schema), flaws), (expected, vec![]));
}

#[test]
fn duplicate_and_dangling_rows_are_dropped() {
    let rows = entries(&database(SMALL));
    let extra = Entry::new("index", "sqlite_autoindex_people_2", "people", None);
    let (schema, flaws) = build([&rows[..], &[rows[0].clone(), extra]].concat());
    assert_eq!(kept(&schema), rows);
    assert_eq!(kinds(&flaws), [("people", FlawKind::Duplicate), ("sqlite_autoindex_people_2", FlawKind::Dangling)]);
    let (schema, flaws) = build(rows[1..].to_vec());
    assert_eq!(kept(&schema), []);
    assert_eq!(flaws.iter().map(|flaw| flaw.kind).collect::<Vec<_>>(), [FlawKind::Dangling; 3]);
}

#[test]
fn a_supplied_row_replaces_only_a_damaged_one() {
    let rows = entries(&database(SMALL));
    let supplied = read_script(SMALL).entries;
    let (schema, flaws) = build([&supplied[..], &rows].concat());
    assert_eq!((schema.object(ObjectId(0)).entry.clone(), flaws), (rows[0].clone(), vec![]));
    for sql in ["CREATE TABLE people(id INTEGER, na", "\0\0"] {
        let (schema, flaws) = build([&[Entry { sql: Some(sql.into()), ..rows[0].clone() }], &supplied[..]].concat());
        assert_eq!(schema.object(ObjectId(0)).entry, Entry { borrowed: true, ..rows[0].clone() });
        assert_eq!(kinds(&flaws), [("people", FlawKind::Repaired)]);
    }
}

#[test]
fn one_damaged_field_is_mended_from_the_others() {
    let rows = entries(&database(SMALL));
    let damages: [fn(&mut Entry); 6] = [
        |entry| entry.kind = "t\0".into(),
        |entry| entry.name.replace_range(2..3, "\0"),
        |entry| entry.table_name = "peeple".into(),
        |entry| entry.sql.iter_mut().for_each(|sql| sql.replace_range(4..9, "\0\0\0\0\0")),
        |entry| entry.sql = entry.sql.as_ref().map(|sql| sql.replace("people", "peeple")),
        |entry| entry.sql = entry.sql.as_ref().map(|sql| sql.replace(&entry.name, &entry.name.replacen('e', "\0", 1))),
    ];
    for (number, damage) in damages.iter().enumerate() {
        for at in 0..rows.len() {
            let mut damaged = rows.clone();
            damage(&mut damaged[at]);
            let expected = if damaged == rows { vec![] } else { vec![(rows[at].name.as_str(), FlawKind::Restored)] };
            let (schema, flaws) = build(damaged);
            assert_eq!((kept(&schema), kinds(&flaws)), (rows.clone(), expected), "damage {number} to row {at}");
        }
    }
}

#[test]
fn only_the_first_statement_is_kept() {
    let rows = entries(&database(SMALL));
    for at in [0, 2, 3] {
        let mut damaged = rows.clone();
        damaged[at].sql.as_mut().unwrap().push_str("; ATTACH 'x' AS y");
        let (schema, flaws) = build(damaged);
        assert_eq!(kept(&schema)[at].sql, rows[at].sql);
        assert_eq!(kinds(&flaws), [(rows[at].name.as_str(), FlawKind::Repaired)]);
    }
}

#[test]
fn names_that_differ_only_in_invalid_bytes_are_distinct() {
    let row = |byte| Entry {
        raw: Some([vec![byte], vec![byte], Vec::new()]),
        ..Entry::new("table", "\u{fffd}", "\u{fffd}", Some("CREATE TABLE \u{fffd}(\u{fffd}, \u{fffd})".into()))
    };
    let (schema, flaws) = build(vec![row(0xe8), row(0xe9)]);
    assert_eq!((kept(&schema), flaws), (vec![row(0xe8), row(0xe9)], vec![]));
}

#[test]
fn made_up_tables_get_free_names_and_valid_sql() {
    let (mut schema, _) = build(entries(&database(SMALL)));
    assert_eq!(schema.unused_name("greet"), "greet");
    let columns = [("id".to_owned(), "INTEGER PRIMARY KEY"), ("ID".to_owned(), "TEXT"), ("\"".to_owned(), ") --")];
    let id = schema.add_table("People", &columns, PageNo::new(9));
    assert_eq!((schema.find("people_2"), schema.unused_name("people")), (Some(id), "people_3".into()));
    assert_eq!(schema.table(id).unwrap().rowid_alias, Some(0));
    let created = oracle::check(&database(schema.object(id).entry.sql.as_ref().unwrap()));
    assert_eq!(column_names(table(&created, "people_2")), ["id", "ID_2", "\""]);
}

#[test]
fn the_largest_schema_is_read_whole() {
    let row = |number| {
        let name = format!("t{number}");
        Entry::new("table", &name, &name, Some(format!("CREATE TABLE {name}(a)")))
    };
    let most = crate::format::limits::SCHEMA_OBJECTS;
    let (schema, flaws) = build((0..most + 5).map(row).collect());
    assert_eq!(schema.find(&format!("T{}", most - 1)), Some(ObjectId(most as u32 - 1)));
    assert_eq!(kinds(&flaws), [(format!("t{most}").as_str(), FlawKind::Unreadable)]);
}
