//! A backup that supplies definitions or rows, although the database has changed since it was taken.

use rusqlite::Connection;
use sqlite_rescue::{Code, Report, TableStatus};
use sqlite_rescue_testkit::Files;

use crate::redundancy::{SERIES, ask, salvage};
use crate::workdir::Workdir;

const PAGE: usize = 4096;

fn table(name: &str, rows: u32) -> String {
    format!(
        "CREATE TABLE {name}(id INTEGER PRIMARY KEY, name TEXT, mail TEXT);
         {SERIES} INSERT INTO {name} SELECT i, '{name} number ' || i, '{name}' || i || '@example.org' FROM n LIMIT {rows};"
    )
}

/// A database today, and its backup.
struct Copies {
    today: Vec<u8>,
    backup: Vec<u8>,
}

impl Copies {
    /// `before_backup` is run on the backup alone, and `since` on the database.
    fn new(start: &str, before_backup: &str, since: &str) -> Self {
        let dir = Workdir::new();
        let run = |name: &str, sql: &str| Connection::open(dir.path(name)).unwrap().execute_batch(sql).unwrap();
        run("today.db", start);
        dir.write("backup.db", dir.read("today.db"));
        run("backup.db", before_backup);
        run("today.db", since);
        Self { today: dir.read("today.db"), backup: dir.read("backup.db") }
    }

    fn salvage_without(&self, pages: &[usize]) -> (Report, Vec<u8>) {
        let mut image = self.today.clone();
        pages.iter().for_each(|page| image[(page - 1) * PAGE..][..PAGE].fill(0));
        salvage(&Files::single(&image), |scene, options| {
            options.recovery.backups = vec![scene.add("old.db", &self.backup)]
        })
    }

    fn second_leaf(&self, table: &str) -> usize {
        let sql = format!("SELECT pageno || '' FROM dbstat WHERE name = '{table}' AND pagetype = 'leaf' ORDER BY path");
        ask(&self.today, &sql)[1].parse().unwrap()
    }

    #[track_caller]
    fn assert_same(&self, output: &[u8], sql: &str) {
        assert_eq!(ask(output, sql), ask(&self.today, sql));
    }
}

#[test]
fn what_was_dropped_stays_dropped_if_the_schema_has_lost_only_its_pointers() {
    let wide: String = (0..9).map(|n| format!("CREATE TABLE wide{n}({});", "c".repeat(900))).collect();
    let dropped = "CREATE TABLE gone(a); CREATE UNIQUE INDEX once ON users(mail);
                   CREATE TRIGGER purge AFTER UPDATE ON users BEGIN DELETE FROM users; END";
    let since = "DROP TABLE gone; DROP TRIGGER purge; DROP INDEX once; UPDATE users SET mail = 'same'";
    let copies = Copies::new(&format!("{}{wide}{dropped}", table("users", 300)), "", since);
    let (report, output) = copies.salvage_without(&[1]);
    assert!(report.complete);
    copies.assert_same(&output, "SELECT name FROM sqlite_schema UNION ALL SELECT id || mail FROM users");
}

#[test]
fn a_table_that_is_lost_with_the_schema_is_filled_and_not_complete() {
    let copies = Copies::new(&(table("users", 20) + &table("staff", 300)), "", "");
    let (report, output) = copies.salvage_without(&[1, 2]);
    let users = &report.assessment.tables["users"];
    assert_eq!((users.status, users.noted_rows), (TableStatus::Partial, 20));
    copies.assert_same(&output, "SELECT name FROM users UNION ALL SELECT name FROM staff");
}

#[test]
fn like_tables_are_told_apart_by_their_rows_whatever_their_roots_in_the_backup() {
    let start = format!(
        "{} CREATE INDEX by_mail ON users(mail); {}{}",
        table("users", 300),
        table("tags", 30),
        table("kinds", 40)
    );
    let copies = Copies::new(&start, "VACUUM", "");
    let (report, output) = copies.salvage_without(&[1]);
    copies.assert_same(
        &output,
        "SELECT name FROM users UNION ALL SELECT name FROM tags UNION ALL SELECT name FROM kinds",
    );
    assert!(report.notes_table.is_none() && report.assessment.findings.iter().all(|it| it.code != Code::MixedAges));
}

#[test]
fn an_update_of_every_row_since_the_backup_costs_nothing() {
    for update in ["mail = name", "name = 'new ' || name, mail = name", "name = 'new ' || name, mail = 'new ' || mail"]
    {
        let copies =
            Copies::new(&(table("users", 300) + &table("staff", 300)), "", &format!("UPDATE users SET {update}"));
        let (report, output) = copies.salvage_without(&[1]);
        copies.assert_same(&output, "SELECT name || mail FROM users");
        assert!(report.notes_table.is_none(), "{update}");
    }
}

#[test]
fn a_table_that_was_renamed_and_made_again_is_neither_joined_nor_complete() {
    let since = "ALTER TABLE users RENAME TO old; CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT, mail TEXT);
                 INSERT INTO users SELECT id + 300, 'new ' || name, mail FROM old";
    let (report, _) = Copies::new(&table("users", 300), "", since).salvage_without(&[1]);
    let tables = &report.assessment.tables;
    assert_eq!(
        (tables["users"].status, tables["users"].rows, tables["recovered_1"].rows),
        (TableStatus::Partial, 300, 300)
    );
}

#[test]
fn values_do_not_move_into_the_place_of_a_dropped_column() {
    let start = format!(
        "{} CREATE TABLE stock(id INTEGER PRIMARY KEY, code TEXT, price INT, left INT);
         {SERIES} INSERT INTO stock SELECT i, 'article ' || i, 500 + i, i % 90 FROM n",
        table("users", 300)
    );
    let copies = Copies::new(&start, "", "ALTER TABLE stock DROP COLUMN price");
    let (_, output) = copies.salvage_without(&[1]);
    assert!(ask(&output, "SELECT code FROM stock WHERE price < 500").is_empty());
    assert_eq!(ask(&output, "SELECT c1 || c2 FROM recovered_1"), ask(&copies.today, "SELECT code || left FROM stock"));
}

#[test]
fn a_table_that_a_vacuum_has_renumbered_does_not_disqualify_the_backup() {
    let log = format!(
        "CREATE TABLE log(line); {SERIES} INSERT INTO log SELECT printf('%d %.400c', i, 'x') FROM n;
         DELETE FROM log WHERE rowid % 10 = 1"
    );
    let copies = Copies::new(&(table("users", 300) + &log), "", "VACUUM");
    let (_, output) = copies.salvage_without(&[copies.second_leaf("users")]);
    copies.assert_same(&output, "SELECT id || name || mail FROM users");
}

#[test]
fn a_renamed_table_or_column_is_filled_and_a_replaced_column_is_not() {
    let start = table("users", 300) + &table("staff", 10);
    let copies =
        Copies::new(&start, "", "ALTER TABLE users RENAME mail TO address; ALTER TABLE users RENAME TO people");
    let (_, output) = copies.salvage_without(&[copies.second_leaf("people")]);
    copies.assert_same(&output, "SELECT id || name || address FROM people");

    let since = "ALTER TABLE users DROP mail; ALTER TABLE users ADD city TEXT; UPDATE users SET city = 'some city'";
    let copies = Copies::new(&start, "", since);
    let (_, output) = copies.salvage_without(&[copies.second_leaf("users")]);
    assert_eq!(ask(&output, "SELECT DISTINCT quote(city) FROM users ORDER BY 1"), ["'some city'", "NULL"]);
}

#[test]
fn a_table_that_has_gained_a_column_is_found_by_its_rows() {
    let start = format!("{} CREATE INDEX by_mail ON staff(mail); {}", table("staff", 300), table("users", 300));
    let copies = Copies::new(&start, "VACUUM", "ALTER TABLE users ADD age INT; UPDATE users SET age = id");
    let (_, output) = copies.salvage_without(&[1]);
    assert_eq!(
        ask(&output, "SELECT name || damaged_column_4 FROM users"),
        ask(&copies.today, "SELECT name || age FROM users")
    );
}

#[test]
fn a_table_gains_no_column_from_a_wider_one_with_the_same_values() {
    let start = format!(
        "{} CREATE INDEX by_mail ON staff(mail); {}
         CREATE TABLE ages(id INTEGER PRIMARY KEY, name TEXT, mail TEXT, age INT);
         INSERT INTO ages SELECT *, id FROM users",
        table("staff", 300),
        table("users", 300)
    );
    for before_backup in ["", "VACUUM"] {
        let copies = Copies::new(&start, before_backup, "");
        copies.assert_same(&copies.salvage_without(&[1]).1, "SELECT name FROM pragma_table_info('users')");
    }
}

#[test]
fn rows_from_before_a_column_that_the_backup_lacks_get_a_note() {
    let since = "ALTER TABLE t ADD COLUMN size REAL DEFAULT 1.5; INSERT INTO t VALUES (9, 'new', 'new', 2.5)";
    let (report, _) = Copies::new(&table("t", 8), "", since).salvage_without(&[1]);
    assert_eq!((report.assessment.tables["t"].rows, report.assessment.tables["t"].noted_rows), (9, 8));
}

#[test]
fn a_row_that_a_newer_backup_lacks_does_not_come_back_from_an_older() {
    let copies =
        Copies::new(&table("t", 300), "", "DELETE FROM t WHERE id % 10 = 5; INSERT INTO t(name) VALUES ('new')");
    let mut image = copies.today.clone();
    image[(copies.second_leaf("t") - 1) * PAGE..][..PAGE].fill(0);
    let (_, output) = salvage(&Files::single(&image), |scene, options| {
        options.recovery.backups = vec![scene.add("new.db", &copies.today), scene.add("old.db", &copies.backup)]
    });
    assert_eq!(ask(&output, "SELECT count(*) || '' FROM t"), ["271"]);
}

#[test]
fn a_backup_that_has_lost_its_definitions_takes_those_of_the_source() {
    let mut copies = Copies::new(&table("t", 300), "", "");
    copies.backup[..PAGE].fill(0);
    let (_, output) = copies.salvage_without(&[copies.second_leaf("t")]);
    assert_eq!(ask(&output, "SELECT mail FROM t"), ask(&copies.today, "SELECT mail FROM t"));
}

#[test]
fn a_backup_without_definitions_gives_no_row_from_before_a_column_was_dropped() {
    let mut copies = Copies::new(&table("t", 300), "", "ALTER TABLE t DROP COLUMN name; VACUUM");
    copies.backup[..PAGE].fill(0);
    let (report, output) = copies.salvage_without(&[copies.second_leaf("t")]);
    assert!(report.warnings.iter().any(|it| it.contains("has lost its definitions")));
    assert_eq!(ask(&output, "SELECT mail FROM t WHERE mail NOT LIKE '%@%'"), [""; 0]);
}

#[test]
fn a_backup_without_definitions_takes_those_that_the_user_gave() {
    let other = "CREATE TABLE other AS SELECT 1.5 AS a";
    let mut copies = Copies::new(&table("t", 300), other, "ALTER TABLE t DROP COLUMN name; VACUUM");
    copies.backup[..PAGE].fill(0);
    let mut image = copies.today.clone();
    image[(copies.second_leaf("t") - 1) * PAGE..][..PAGE].fill(0);
    let (_, output) = salvage(&Files::single(&image), |scene, options| {
        options.recovery.backups = vec![scene.add("old.db", &copies.backup)];
        options.recovery.read.schema = Some(scene.add("old.sql", table("t", 0)));
    });
    copies.assert_same(&output, "SELECT mail FROM t");
}
