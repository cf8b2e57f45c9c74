//! Files whose SQL, names or journal try to reach other files, or the terminal.

use std::fs;

use crate::file_builder::Field::{Int, Text};
use crate::file_builder::{self, FileBuilder, TABLE_LEAF, row};
use crate::workdir::{Run, Workdir};

const SECRET: &str = "what only the neighbour holds";

/// A table `t` of one row, and one more schema row with a lost root.
fn with_definition(kind: &str, sql: &str) -> Vec<u8> {
    let mut builder = FileBuilder::new(1024);
    let (root, lost) = (builder.page(TABLE_LEAF, &[row(1, &[Int(7), Text("text")])], None), builder.raw(&[]));
    builder.table("t", "a INT, b TEXT", root);
    let has_tree = ["table", "index"].contains(&kind) && !sql.contains("VIRTUAL");
    builder.define(
        kind,
        "x",
        if kind == "table" || kind == "view" { "x" } else { "t" },
        u32::from(has_tree) * lost,
        sql,
    );
    builder.finish()
}

/// Salvages `a.db`. Only the output and the report appear, nothing else changes, and neither holds the secret.
#[track_caller]
fn assert_confined(dir: &Workdir, options: &str, context: &str) {
    let before = dir.contents();
    let run = dir.run(&format!("salvage a.db -o out.db --allow-partial --json {options}"));
    assert!(matches!(run.status, Some(0 | 3)), "{context}: {run:?}");
    assert_eq!(run.json()["tables"]["t"]["rows"], 1, "{context}");
    for name in ["out.db", "out.db.recovery.json"] {
        assert!(!String::from_utf8_lossy(&dir.read(name)).contains(SECRET), "{context}");
        fs::remove_file(dir.path(name)).unwrap();
    }
    assert!(dir.contents() == before, "{context}: {:?}", dir.names());
}

#[test]
fn no_definition_reaches_another_file() {
    let dir = Workdir::new();
    dir.sql("neighbour.db", &format!("CREATE TABLE s(a); INSERT INTO s VALUES('{SECRET}')"));
    let definitions = [
        ("table", "ATTACH 'made.db' AS x"),
        ("table", "VACUUM INTO 'made.db'"),
        ("table", "CREATE TABLE x(a); ATTACH 'neighbour.db' AS n; INSERT INTO x SELECT a FROM n.s; DROP TABLE n.s"),
        ("table", "CREATE TABLE x(a); PRAGMA journal_mode = PERSIST; VACUUM INTO 'made.db'"),
        ("table", "CREATE TABLE x AS SELECT readfile('neighbour.db')"),
        ("table", "CREATE TABLE temp.x(a DEFAULT (writefile('made', 'x')), b AS (load_extension('./neighbour')))"),
        ("table", "CREATE VIRTUAL TABLE x USING csv(filename = 'neighbour.db')"),
        ("table", "CREATE VIRTUAL TABLE x USING zipfile('made.zip')"),
        ("table", "CREATE VIRTUAL TABLE x USING fts5(b, content = \"t'; VACUUM INTO 'made.db'; --\")"),
        (
            "table",
            "CREATE VIRTUAL TABLE x USING fts4(b, content = t, compress = load_extension, uncompress = readfile)",
        ),
        ("index", "CREATE INDEX x ON t(load_extension('./neighbour'))"),
        ("index", "CREATE INDEX x ON t(a) WHERE writefile('neighbour.db', b)"),
        ("index", "CREATE INDEX x ON t(a); DELETE FROM t; ATTACH 'made.db' AS m; CREATE TABLE m.t(a)"),
        ("view", "CREATE VIEW x AS SELECT fts3_tokenizer('simple', x'4141414141414141')"),
        ("trigger", "CREATE TRIGGER x AFTER INSERT ON t BEGIN DELETE FROM t; SELECT writefile('made', 'x'); END"),
        ("trigger", "CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT 1; END; VACUUM INTO 'made.db'"),
    ];
    for (kind, sql) in definitions {
        dir.write("a.db", with_definition(kind, sql));
        assert_confined(&dir, "", sql);
        dir.write("a.db", with_definition("table", "CREATE TABLE x"));
        dir.write("schema.sql", format!("CREATE TABLE t(a INT, b TEXT); {sql};"));
        assert_confined(&dir, "--schema schema.sql", sql);
    }
}

/// SQLite would delete the file that the trailer names, once it has rolled back.
#[test]
fn the_file_that_a_journal_names_is_left_alone() {
    let (dir, file) = (Workdir::new(), with_definition("view", "CREATE VIEW x AS SELECT 1"));
    dir.write("neighbour", SECRET);
    dir.write("a.db", &file);
    for name in ["neighbour", "absent"] {
        let name = dir.path(name).into_os_string().into_encoded_bytes();
        dir.write("a.db-journal", file_builder::journal(1024, file.len() as u32 / 1024, Some(&name)));
        assert_confined(&dir, "", "a super-journal");
        assert!(!dir.run("dump a.db --journal-records").exits(0).out.contains(SECRET));
    }
}

#[test]
fn no_command_lets_a_files_text_drive_the_terminal() {
    const TEXT: &str = "e\u{1b}]0;title\u{7}\u{9b}2J\r\u{8}\u{202e}";
    let mut builder = FileBuilder::new(1024);
    let leaf =
        |builder: &mut FileBuilder, rowid| builder.page(TABLE_LEAF, &[row(rowid, &[Text(TEXT), Text(TEXT)])], None);
    let leaves = [(leaf(&mut builder, 1), 1), (builder.raw(&[]), 2), (leaf(&mut builder, 3), 3)];
    let (root, lost, freed) = (builder.tree(&leaves), builder.raw(&[]), leaf(&mut builder, 9));
    let trunk = builder.raw([0, 1, freed].map(u32::to_be_bytes).as_flattened());
    let table = format!("CREATE TABLE \"{TEXT}\"(\"{TEXT}\" TEXT COLLATE \"{TEXT}\" REFERENCES \"p{TEXT}\", b TEXT)");
    builder.define("table", TEXT, TEXT, root, &table);
    builder.define(
        "index",
        &format!("i{TEXT}"),
        TEXT,
        lost,
        &format!("CREATE INDEX \"i{TEXT}\" ON \"{TEXT}\"(\"{TEXT}\"(b))"),
    );
    builder.define("table", "m", "m", 0, &format!("CREATE VIRTUAL TABLE m USING \"{TEXT}\"(a)"));
    builder.define(TEXT, &format!("j{TEXT}"), TEXT, 0, TEXT);
    let mut file = builder.finish();
    file[32..40].copy_from_slice([trunk, 2].map(u32::to_be_bytes).as_flattened());
    let dir = Workdir::new();
    dir.write("a.db-wal", file_builder::wal(1024, &[(2, file.len() as u32 / 1024, &file[1024..2048])]));
    dir.write("a.db", file);
    let commands = [
        "inspect a.db",
        "inspect a.db --table absent",
        "rank a.db",
        "salvage a.db -o out.db --allow-partial --overwrite",
        "dump a.db",
        "dump a.db --map",
        "dump a.db --page 1-12",
        "dump a.db --tree sqlite_schema",
        "dump a.db --tree absent",
        "dump a.db --freelist",
        "dump a.db --wal-frames",
        "dump a.db --diff out.db",
        "carve a.db",
        "carve a.db --format csv",
        "postmortem a.db --output page.html --include-data --overwrite",
        "snapshot a.db --dest .",
        "install out.db --over a.db",
    ];
    let mut failures = Vec::new();
    for (command, json) in commands.into_iter().flat_map(|command| [(command, ""), (command, "--json")]) {
        let Run { out, err, .. } = Run::of(dir.command(&format!("{command} {json}")).env("CLICOLOR_FORCE", "1"));
        assert!(!json.is_empty() || !err.contains("Usage:"), "{command}: {err}");
        let shown = (out + &err).replace("\r\n", "\n");
        if shown.contains("\u{1b}]") || shown.contains(['\u{7}', '\u{8}', '\r', '\u{9b}', '\u{202e}']) {
            failures.push(format!("{command} {json}"));
        }
    }
    assert_eq!(failures, [""; 0]);
    dir.run("carve a.db").says("title");
}
