//! The commands as an operator uses them after a mistake.

use rusqlite::Connection;

use serde_json::{Value as Json, json};

use crate::workdir::Workdir;

const SHOP: &str = "
    CREATE TABLE customer(id INTEGER PRIMARY KEY, email TEXT UNIQUE, credit REAL);
    CREATE TABLE line(id INTEGER PRIMARY KEY AUTOINCREMENT, customer INT REFERENCES customer, item TEXT);
    CREATE INDEX by_customer ON line(customer);
    WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20) INSERT INTO customer SELECT i, 'c' || i, i FROM n;
    WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 500)
    INSERT INTO line SELECT i, 1 + i % 20, printf('item%d %.40c', i, '.') FROM n;";

/// `state.db` as a killed application leaves it: the shop and `setup` in the main file, and `commits` in its WAL.
fn killed_after(setup: &str, commits: &[&str]) -> Workdir {
    let dir = Workdir::new();
    dir.sql("state.db", &format!("PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; {SHOP} {setup}"));
    let connection = Connection::open(dir.path("state.db")).unwrap();
    connection.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA synchronous = OFF").unwrap();
    for sql in commits {
        let sql = if sql.contains(';') { format!("BEGIN; {sql}; COMMIT") } else { sql.to_string() };
        connection.execute_batch(&sql).unwrap();
    }
    let files = ["state.db", "state.db-wal"].map(|name| (name, dir.read(name)));
    drop(connection);
    files.into_iter().for_each(|(name, bytes)| dir.write(name, bytes));
    dir
}

fn emptied() -> Workdir {
    let sell = "INSERT INTO line(customer, item) VALUES (1, 'new')";
    killed_after("", &[sell, "DELETE FROM line", sell, "UPDATE customer SET credit = 0.5 WHERE id = 7"])
}

fn json_lines(dir: &Workdir, arguments: &str) -> Vec<Json> {
    dir.run(arguments).exits(0).out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_delete_without_where_is_found_undone_and_installed() {
    let dir = emptied();
    let before = dir.contents();
    let listing = dir.run("history state.db").exits(0).says("501");
    let commits = json_lines(&dir, "history state.db --json");
    assert_eq!(commits.iter().map(|it| it["commit"].clone()).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert_eq!(commits[1]["tables"], json!({"line": {"inserted": 0, "updated": 0, "deleted": 501}}));
    assert_eq!(dir.contents(), before);

    let undo = dir.paste(&listing.suggestion().replace("--commit N", "--commit 2")).exits(0);
    dir.paste(undo.says("501 rows put back in line").suggestion()).exits(0);
    let sql = "SELECT count(*), max(id), (SELECT seq FROM sqlite_sequence), (SELECT credit FROM customer WHERE id = 7)";
    assert_eq!(dir.ask("state.db", &format!("{sql} FROM line")), "502 502 502 0.5");
}

#[test]
fn a_row_is_shown_before_and_after() {
    let dir = emptied();
    dir.run("history state.db --table customer").exits(0).says("commit 4 updated rowid 7").says("credit = 0.5");
    let rows = json_lines(&dir, "history state.db --table LINE --rowid 501 --json");
    let version = json!({"columns": ["id", "customer", "item"], "values": [501, 1, "new"]});
    let told: Vec<_> = rows.iter().map(|it| json!([it["commit"], it["before"], it["after"]])).collect();
    assert_eq!(told, [json!([1, null, version]), json!([2, version, null])]);
    dir.run("history state.db --table lines").exits(2).says("no table named lines");
}

#[test]
fn every_command_reads_an_earlier_state() {
    let dir = emptied();
    for (commit, rows) in [(0, 500), (1, 501), (2, 0), (3, 1)] {
        for command in ["inspect", "postmortem --overwrite", "salvage --overwrite"] {
            let found = dir.run(&format!("{command} state.db --as-of {commit} --json")).exits(0).json();
            assert_eq!(found["tables"]["line"]["rows"], rows, "{command}");
        }
    }
    assert_eq!(json_lines(&dir, "history state.db --as-of 2 --json").len(), 2);
    dir.run("dump state.db --tree line --as-of 1").exits(0).says("501");
    let deleted = |commit| {
        let records = json_lines(&dir, &format!("carve state.db --table line --as-of {commit} --json"));
        records.iter().filter(|it| it["status"] == "deleted").count()
    };
    assert_eq!([deleted(1), deleted(2)], [0, 501]);
    dir.run("undo state.db --as-of 2 --commit 2 -o undone.db").exits(0);
    assert_eq!(dir.ask("undone.db", "SELECT count(*) FROM line"), "501");

    dir.run("rank state.db --as-of 1").exits(0).says("521").says("--as-of 1");
    dir.run("rank state.db undone.db --as-of 1").exits(2).says("one log");
    let snapshot = dir.run("snapshot state.db --dest kept --as-of 1").exits(0).says("every commit");
    dir.paste(snapshot.suggestion()).exits(0).says("521 rows");
}

#[test]
fn a_commit_that_no_log_has_is_refused() {
    let dir = emptied();
    for arguments in ["salvage state.db --as-of 5", "undo state.db --commit 5", "undo state.db --commit 2,0"] {
        dir.run(arguments).exits(2).says("commits 1 to 4");
    }
    dir.run("undo state.db").exits(2);
    dir.sql("state.db", "SELECT * FROM line");
    dir.run("history state.db").exits(0).says("No log holds a commit").says("--table");
    dir.run("salvage state.db --as-of 0").exits(2).says("undo --table");
    assert_eq!(dir.names(), ["state.db"]);
}

#[test]
fn a_checkpoint_after_the_mistake_is_told() {
    let dir = killed_after("", &["UPDATE line SET item = 'lost'", "PRAGMA wal_checkpoint"]);
    dir.run("history state.db").exits(0).says("checkpoint");
    assert_eq!(json_lines(&dir, "history state.db --json")[0]["complete"], false);
    dir.run("salvage state.db --as-of 0").exits(4).says("checkpoint");
    dir.run("undo state.db --commit 1").exits(4).says("checkpoint");
}

#[test]
fn a_later_change_wins_and_the_old_row_is_kept_aside() {
    let dir = killed_after(
        "",
        &[
            "UPDATE customer SET credit = 0; DELETE FROM customer WHERE id > 18",
            "UPDATE customer SET credit = 99 WHERE id = 3",
            "INSERT INTO customer VALUES (19, 'other', 1), (40, 'c20', 2)",
        ],
    );
    let withheld = dir.run("undo state.db --commit 1 -o out.db").exits(4).says("3 rows of customer");
    dir.paste(withheld.suggestion()).exits(3);
    let customers = dir.ask("out.db", "SELECT * FROM customer WHERE id IN (2, 3) OR id > 18");
    assert_eq!(customers, "2 c2 2 3 c3 99 19 other 1 40 c20 2");
    assert_eq!(dir.ask("out.db", "SELECT id, c1, c2 FROM lost_and_found ORDER BY id"), "3 c3 3 19 c19 19 20 c20 20");
    assert_eq!(dir.ask("out.db", "SELECT row_id FROM salvage_notes WHERE table_name = 'customer'"), "3 19");
    dir.run("install out.db --over state.db").exits(1).says("--allow-partial");
}

#[test]
fn a_row_stays_as_it_is_if_a_partial_index_refuses_its_old_version() {
    let dir = killed_after(
        "CREATE TABLE seat(id INTEGER PRIMARY KEY, name TEXT, active INT);
         CREATE UNIQUE INDEX taken ON seat(lower(name)) WHERE active; INSERT INTO seat VALUES (1, 'a', 1), (2, 'b', 1)",
        &["UPDATE seat SET active = 0", "INSERT INTO seat VALUES (3, 'A', 1)"],
    );
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3);
    assert_eq!(dir.ask("out.db", "SELECT * FROM seat"), "1 a 0 2 b 1 3 A 1");
    assert_eq!(dir.ask("out.db", "SELECT id, c1, c2 FROM lost_and_found"), "1 a 1");
}

#[test]
fn triggers_do_not_fire_and_search_tables_end_in_step() {
    let tables =
        ["fts5(item)", "fts5(item, content = line, content_rowid = id)", "fts4(item)", "fts4(item, content=line)"];
    for table in tables {
        let forget = match table {
            _ if table.contains("content_rowid") => {
                "INSERT INTO search(search, rowid, item) VALUES ('delete', old.id, old.item)"
            }
            _ => "DELETE FROM search WHERE rowid = old.id",
        };
        let setup = format!(
            "CREATE VIRTUAL TABLE search USING {table}; INSERT INTO search(rowid, item) SELECT id, item FROM line;
             CREATE TABLE audit(id);
             CREATE TRIGGER added AFTER INSERT ON line BEGIN
               INSERT INTO search(rowid, item) VALUES (new.id, new.item); INSERT INTO audit VALUES (new.id); END;
             CREATE TRIGGER removed BEFORE DELETE ON line BEGIN {forget}; END;"
        );
        let dir = killed_after(&setup, &["DELETE FROM line WHERE id < 99", "INSERT INTO line(item) VALUES ('item7')"]);
        dir.run("undo state.db --commit 1 -o out.db").exits(0);
        assert_eq!(dir.ask("out.db", "SELECT rowid FROM search WHERE search MATCH 'item7'"), "7 501", "{table}");
        assert_eq!(dir.ask("out.db", "SELECT * FROM audit"), "501");
        dir.run("inspect out.db").exits(0);
    }
}

#[test]
fn an_r_tree_gets_its_rows_back() {
    let setup = "CREATE VIRTUAL TABLE area USING rtree(id, x0, x1, +label);
                 INSERT INTO area SELECT id, id, id + 1, item FROM line;";
    let changes = ["DELETE FROM area WHERE id > 9", "INSERT INTO area VALUES (900, 50, 50, 'new')"];
    let (dir, sql) = (killed_after(setup, &changes), "SELECT id FROM area WHERE x0 <= 50 AND x1 >= 50 ORDER BY id");
    dir.run("undo state.db --commit 1 --as-of 1 -o alone.db").exits(0);
    assert_eq!(dir.ask("alone.db", sql), "49 50");
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3).says("area");
    assert_eq!(dir.ask("out.db", sql), "900");
}

#[test]
fn dropped_objects_come_back_with_their_rows() {
    let dir = killed_after(
        "CREATE VIEW items AS SELECT item FROM line; CREATE TRIGGER kept AFTER INSERT ON line BEGIN SELECT 1; END;
         CREATE VIRTUAL TABLE search USING fts5(item); INSERT INTO search SELECT item FROM line;",
        &["DROP TABLE line; DROP VIEW items; DROP TABLE search; PRAGMA user_version = 4", "CREATE TABLE later(a)"],
    );
    dir.run("history state.db").exits(0).says("dropped table line").says("user_version 0 to 4");
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    let names = "SELECT name FROM sqlite_schema WHERE name NOT GLOB 's*_*' ORDER BY name";
    assert_eq!(dir.ask("out.db", names), "by_customer customer items kept later line search");
    let sql = "SELECT count(*), (SELECT seq FROM sqlite_sequence), (SELECT rowid FROM search('item7')), user_version";
    assert_eq!(dir.ask("out.db", &format!("{sql} FROM items, pragma_user_version")), "500 500 7 0");
}

#[test]
fn a_table_that_the_application_made_again_gets_the_old_rows() {
    let again = "CREATE TABLE customer(id INTEGER PRIMARY KEY, email TEXT UNIQUE, credit REAL)";
    let dir = killed_after("", &["DROP TABLE customer", again, "INSERT INTO customer VALUES (77, 'new', 1)"]);
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT count(*), sum(credit) FROM customer"), "21 211");
}

#[test]
fn a_migration_that_copies_a_table_is_reversed_under_later_rows() {
    let migration = "CREATE TABLE new(id INTEGER PRIMARY KEY, email TEXT UNIQUE);
                     INSERT INTO new SELECT id, email FROM customer WHERE id > 1;
                     DROP TABLE customer; ALTER TABLE new RENAME TO customer";
    let dir = killed_after("", &[migration, "INSERT INTO customer VALUES (77, 'new')"]);
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT count(*), sum(credit), max(email) FROM customer"), "21 210 new");
}

#[test]
fn a_dropped_value_does_not_go_to_the_next_row_with_that_key() {
    let later = ["DELETE FROM customer WHERE id = 20", "INSERT INTO customer(email) VALUES ('new')"];
    let dir = killed_after("", &[&["ALTER TABLE customer DROP credit"], &later[..]].concat());
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT * FROM customer WHERE id > 18"), "19 c19 19 20 new Null");
}

#[test]
fn a_definition_that_later_commits_build_on_stays() {
    let dir = killed_after("", &["ALTER TABLE customer ADD phone", "UPDATE customer SET phone = 5 WHERE id = 1"]);
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3).says("later commits have written");
    assert_eq!(dir.ask("out.db", "SELECT sum(phone) FROM customer"), "5");
    dir.run("undo state.db --commit 1 --commit 2 -o both.db").exits(0);
    assert_eq!(dir.ask("both.db", "SELECT * FROM customer WHERE id = 1"), "1 c1 1");
}

#[test]
fn names_and_values_cannot_drive_the_terminal() {
    let dir = killed_after("", &["CREATE TABLE \"x\u{1b}[2J\"(a); UPDATE customer SET email = char(27, 155) || id"]);
    for arguments in ["history state.db", "history state.db --table customer", "undo state.db --commit 1"] {
        assert!(!dir.run(arguments).exits(0).out.contains(['\u{1b}', '\u{9b}']));
    }
}

#[test]
fn a_row_does_not_go_back_to_a_stranger_who_has_its_parents_key() {
    let delete = "DELETE FROM line WHERE customer = 20; DELETE FROM customer WHERE id = 20";
    let dir = killed_after("", &[delete, "INSERT INTO customer(email) VALUES ('stranger')"]);
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3);
    let counts = "SELECT count(*), (SELECT count(*) FROM lost_and_found) FROM line WHERE customer = 20";
    assert_eq!(dir.ask("out.db", counts), "0 26");
}

#[test]
fn values_that_a_later_migration_leaves_no_column_for_cost_the_verdict() {
    let migrate = "CREATE TABLE new(id INTEGER PRIMARY KEY, name); INSERT INTO new SELECT * FROM person;
        DROP TABLE person; ALTER TABLE new RENAME TO person";
    let setup = "CREATE TABLE person(id INTEGER PRIMARY KEY, nm); INSERT INTO person VALUES (1, 'Ada');";
    for mistake in ["DELETE FROM person", "UPDATE person SET nm = NULL"] {
        killed_after(setup, &[mistake, migrate]).run("undo state.db --commit 1").exits(4).says("--as-of");
    }
}

#[test]
fn a_value_whose_last_page_is_wiped_is_not_put_back_as_if_it_were_whole() {
    let setup = "CREATE TABLE text(body); INSERT INTO text VALUES (printf('%.2000c', 'x'))";
    let dir = killed_after(setup, &["DELETE FROM text"]);
    let mut image = dir.read("state.db");
    let last_page = image.len() - 1024;
    image[last_page..].fill(0);
    dir.write("state.db", image);
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3);
    assert_eq!(dir.ask("out.db", "SELECT count(*) FROM text"), "0");
}

/// Where a record starts in the first segment of a journal of the shop.
fn record_offset(records_before: usize) -> usize {
    512 + records_before * 1032
}

/// The shop after `commits` in PERSIST mode, the last of which can be undone in full, and its journal.
fn with_persistent_journal(commits: &str) -> (Workdir, Vec<u8>) {
    let dir = Workdir::new();
    dir.sql("state.db", &format!("PRAGMA page_size = 1024; {SHOP}"));
    let connection = Connection::open(dir.path("state.db")).unwrap();
    connection.execute_batch(&format!("PRAGMA journal_mode = PERSIST; {commits}")).unwrap();
    let journal = dir.read("state.db-journal");
    drop(connection);
    dir.write("state.db-journal", &journal);
    dir.run("undo state.db --commit 1 -o whole.db").exits(0);
    (dir, journal)
}

#[test]
fn a_persistent_journal_that_ends_in_zeros_may_not_undo_all() {
    let (dir, mut journal) =
        with_persistent_journal("BEGIN; CREATE TABLE other(a); UPDATE line SET item = upper(item); COMMIT");
    journal[record_offset(20)..].fill(0);
    dir.write("state.db-journal", journal);
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3).says("records of the journal are missing");
}

#[test]
fn zeros_between_the_last_commit_and_an_older_one_may_have_been_its_records() {
    let (dir, mut journal) = with_persistent_journal(
        "UPDATE line SET item = upper(item);
         BEGIN; CREATE TABLE other(a); UPDATE line SET item = lower(item) WHERE id < 150; COMMIT",
    );
    journal[record_offset(6)..record_offset(16)].fill(0);
    dir.write("state.db-journal", journal);
    dir.run("salvage state.db --as-of 0 -o out.db --allow-partial").exits(3).says("records of the journal are missing");
}

#[test]
fn a_journaled_page_under_another_number_never_gives_a_wrong_undo_in_silence() {
    let (dir, journal) = with_persistent_journal("UPDATE line SET item = upper(item) WHERE id < 50");
    let (at, pages) = (record_offset(0), dir.read("state.db").len() as u32 / 1024);
    for page in (2..pages + 3).map(u32::to_be_bytes).filter(|page| journal[at..at + 4] != *page) {
        dir.write("state.db-journal", [&journal[..at], &page, &journal[at + 4..]].concat());
        dir.run(&format!("undo state.db --commit 1 -o {}.db --allow-partial", u32::from_be_bytes(page))).exits(3);
    }
}

#[test]
fn a_blob_whose_padding_fills_its_last_page_is_put_back() {
    let setup = "CREATE TABLE blobs(data);
        WITH n(i) AS (SELECT 900 UNION ALL SELECT i + 1 FROM n LIMIT 200)
        INSERT INTO blobs SELECT CAST(printf('%.*c', i, 'x') || zeroblob(2000 - i) AS BLOB) FROM n";
    let dir = killed_after(setup, &["DELETE FROM blobs"]);
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT count(*), sum(length(data)) FROM blobs"), "200 400000");
}

#[test]
fn two_commits_that_a_lost_mark_has_joined_are_not_undone_as_one_in_silence() {
    let credit = |id| format!("UPDATE customer SET credit = 0 WHERE id = {id}");
    let dir = killed_after("", &[&credit(1), &credit(2), &credit(3)]);
    let mut log = dir.read("state.db-wal");
    log[32 + 4..32 + 8].fill(0);
    dir.write("state.db-wal", log);
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3);
}

#[test]
fn an_insert_is_undone_in_a_table_that_one_commit_has_since_renamed_and_altered() {
    let sell = "INSERT INTO line(customer, item) VALUES (1, 'new')";
    let dir = killed_after("", &[sell, "ALTER TABLE line RENAME TO sale; ALTER TABLE sale ADD price REAL"]);
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT count(*), count(price) FROM sale"), "500 0");
}

#[test]
fn a_vacuum_that_cut_off_only_free_pages_is_undone_in_full() {
    let (dir, _) = with_persistent_journal("VACUUM; CREATE TABLE big AS SELECT * FROM line; DROP TABLE big; VACUUM");
    assert_eq!(dir.ask("whole.db", "SELECT count(*) FROM line"), "500");
}

#[test]
fn the_segments_of_an_older_transaction_are_no_part_of_the_last_commit() {
    for rows in [1, 30, 60, 90] {
        let (dir, _) = with_persistent_journal(&format!(
            "PRAGMA cache_size = 5; UPDATE line SET item = upper(item);
             PRAGMA cache_size = 500; UPDATE line SET item = lower(item) WHERE id <= {rows}"
        ));
        assert_eq!(dir.ask("whole.db", "SELECT count(*) FROM line WHERE item = upper(item)"), "500");
    }
}

#[test]
fn an_undo_is_partial_if_a_migration_may_have_copied_the_mistake() {
    let sell = "INSERT INTO line(customer, item) VALUES (1, 'new')";
    let moved = "CREATE TABLE sale AS SELECT * FROM line; DROP TABLE line";
    let kept = "ALTER TABLE line RENAME TO old; CREATE TABLE line AS SELECT * FROM old";
    for (migration, advice) in [(moved, "check table sale"), (kept, "check table line")] {
        killed_after("", &[sell, migration])
            .run("undo state.db --commit 1 -o out.db --allow-partial")
            .exits(3)
            .says(advice);
    }
}

#[test]
fn values_follow_their_column_when_its_name_is_given_to_another() {
    let migration = "ALTER TABLE customer RENAME credit TO old_credit; ALTER TABLE customer ADD credit REAL";
    let dir = killed_after("", &["DELETE FROM customer WHERE id = 7", migration]);
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT old_credit, credit FROM customer WHERE id = 7"), "7 Null");
}

#[test]
fn a_new_table_in_the_place_of_a_dropped_one_gets_none_of_its_rows() {
    let setup = "CREATE TABLE tag(id INTEGER PRIMARY KEY, name TEXT, a); INSERT INTO tag VALUES (1, 'red', 2)";
    let migration = r#"DROP TABLE tag; CREATE TABLE "coupon"(id INTEGER PRIMARY KEY, name TEXT, b)"#;
    let dir = killed_after(setup, &["DELETE FROM tag", migration]);
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3);
    assert_eq!(dir.ask("out.db", "SELECT count(*) FROM coupon"), "0");
}

#[test]
fn rows_follow_their_table_when_two_swap_their_names() {
    let swap = "ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b";
    let dir = killed_after("CREATE TABLE a(x); CREATE TABLE b(x); INSERT INTO a VALUES (5)", &["DELETE FROM a", swap]);
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT (SELECT count(*) FROM a), x FROM b"), "0 5");
}

#[test]
fn a_copy_on_the_old_root_does_not_pass_for_a_renamed_column() {
    let setup = "PRAGMA auto_vacuum = FULL; VACUUM;
        CREATE TABLE note(id INTEGER PRIMARY KEY, body TEXT); INSERT INTO note VALUES (1, 'text')";
    let migration =
        "CREATE TABLE new(id INTEGER PRIMARY KEY, color TEXT); DROP TABLE note; ALTER TABLE new RENAME TO note";
    let dir = killed_after(setup, &["DELETE FROM note", migration]);
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3);
    assert_eq!(dir.ask("out.db", "SELECT id, color FROM note"), "1 Null");
}

#[test]
fn a_column_that_is_dropped_and_added_again_does_not_pass_for_a_swap_of_names() {
    let setup = "CREATE TABLE pair(a TEXT, b TEXT); INSERT INTO pair VALUES ('first', 'second')";
    let dir = killed_after(setup, &["DELETE FROM pair", "ALTER TABLE pair DROP a; ALTER TABLE pair ADD a TEXT"]);
    dir.run("undo state.db --commit 1 -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT b FROM pair"), "second");
}

#[test]
fn a_table_that_is_made_again_with_a_column_in_front_gets_values_by_name() {
    let setup = "CREATE TABLE who(id INTEGER PRIMARY KEY, name TEXT, email TEXT); INSERT INTO who VALUES (1, 'a', 'b')";
    let migration = "DROP TABLE who; CREATE TABLE who(id INTEGER PRIMARY KEY, title TEXT, name TEXT, email TEXT)";
    let dir = killed_after(setup, &["DELETE FROM who", migration]);
    dir.run("undo state.db --commit 1 -o out.db --allow-partial").exits(3).says("went by their columns' names");
    assert_eq!(dir.ask("out.db", "SELECT title, name || email = 'ab' FROM who"), "Null 1");
}
