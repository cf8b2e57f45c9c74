//! `merge`. `RESCUE_SEEDS` and `RESCUE_FIRST_SEED` give the property test other seeds.

use std::collections::BTreeSet;

use serde_json::json;
use sqlite_rescue::{MergeOptions, Report, merge};
use sqlite_rescue_testkit::{Choices, open};

use crate::common::setting;
use crate::workdir::{Workdir, more_messages};

/// Every relation of the blog, in words that no merge changes.
const JOINS: &str = "
    SELECT 'author ' || name FROM author
    UNION ALL SELECT printf('post %s by %s under %s', p.title, a.name, up.title)
        FROM post p LEFT JOIN author a ON a.id = p.author LEFT JOIN post up ON up.id = p.parent
    UNION ALL SELECT printf('tag %s on %s', tag, title) FROM tagged LEFT JOIN post ON post.id = post
    UNION ALL SELECT printf('remark %s on %s', words, title) FROM remark LEFT JOIN post ON post.id = post
    UNION ALL SELECT printf('found %s as %s', search.title, post.title) FROM search LEFT JOIN post ON post.id = search.rowid";

fn blog(choices: &mut Choices) -> String {
    let (counter, unique) = (choices.among(&["", "AUTOINCREMENT"]), choices.among(&["", "UNIQUE"]));
    let (tail, content) =
        (choices.among(&["", "WITHOUT ROWID"]), choices.among(&["", ", content = post, content_rowid = id"]));
    let forget = match content {
        "" => "DELETE FROM search WHERE rowid = old.id",
        _ => "INSERT INTO search(search, rowid, title) VALUES ('delete', old.id, old.title)",
    };
    format!(
        "CREATE TABLE author(id INTEGER PRIMARY KEY {counter}, name TEXT {unique});
         CREATE TABLE post(id INTEGER PRIMARY KEY {counter}, author INT REFERENCES author, parent INT REFERENCES post, title TEXT);
         CREATE TABLE tagged(post INT REFERENCES post, tag TEXT, PRIMARY KEY (post, tag)) {tail};
         CREATE TABLE remark(post INT REFERENCES post, words TEXT); CREATE INDEX by_post ON remark(post);
         CREATE VIRTUAL TABLE search USING fts5(title{content});
         CREATE TRIGGER added AFTER INSERT ON post BEGIN INSERT INTO search(rowid, title) VALUES (new.id, new.title); END;
         CREATE TRIGGER removed AFTER DELETE ON post BEGIN {forget}; END;"
    )
}

/// Statements that add rows, whose texts all start with `writer`. With `prunes`, they also delete some leaves.
fn writing(choices: &mut Choices, writer: &str, prunes: bool) -> String {
    let mut sql = format!("BEGIN; INSERT INTO author(name) VALUES ('{writer}');");
    for step in 0..choices.within(0..=60) {
        let salt = choices.within(1..=999);
        let any = |table: &str| format!("(SELECT id FROM {table} ORDER BY id * {salt} % 101 LIMIT 1)");
        let (text, author, post) = (format!("'{writer}{step}'"), any("author"), any("post"));
        sql += &match choices.below(if prunes { 8 } else { 7 }) {
            0 => format!("INSERT INTO author(name) VALUES ({text});"),
            1 | 2 => format!("INSERT INTO post VALUES (NULL, {author}, NULL, {text});"),
            3 => format!("INSERT INTO post VALUES (NULL, {author}, {post}, {text});"),
            4 => format!("INSERT OR IGNORE INTO tagged SELECT {post}, 'tag{}' WHERE {post};", salt % 3),
            5 | 6 => format!("INSERT INTO remark SELECT {post}, {text} WHERE {post};"),
            _ => format!("DELETE FROM remark WHERE post = {post};"),
        };
    }
    sql + "COMMIT;"
}

fn joins(dir: &Workdir, name: &str) -> Vec<String> {
    let connection = open(&dir.path(name)).unwrap();
    let mut statement = connection.prepare(&format!("{JOINS} ORDER BY 1")).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn merged(dir: &Workdir, [current, output]: [&str; 2], base: Option<&str>) -> Report {
    let mut options = MergeOptions::default();
    (options.salvage.output, options.base) = (Some(dir.path(output)), base.map(|name| dir.path(name)));
    options.salvage.allow_partial = true;
    merge(&dir.path(current), &dir.path("other.db"), &options, &()).unwrap()
}

#[test]
fn two_continuations_give_every_join_of_both_once() {
    let first = setting("RESCUE_FIRST_SEED").unwrap_or(0);
    for seed in first..first + setting("RESCUE_SEEDS").unwrap_or(30) {
        let (dir, mut choices) = (Workdir::new(), Choices::seeded(seed));
        let (has_base, fast) = (choices.one_in(2), "PRAGMA synchronous = OFF;");
        dir.sql("base.db", &format!("{fast}{}", blog(&mut choices)));
        if has_base || !choices.one_in(4) {
            dir.sql("base.db", &format!("{fast}{}", writing(&mut choices, "old", false)));
        }
        for name in ["current", "other"] {
            dir.write(format!("{name}.db"), dir.read("base.db"));
            dir.sql(&format!("{name}.db"), &format!("{fast}{}", writing(&mut choices, name, has_base)));
        }
        let [old, ours, theirs] =
            ["base.db", "current.db", "other.db"].map(|name| BTreeSet::from_iter(joins(&dir, name)));
        let deleted = &(&old - &ours) | &(&old - &theirs);
        let base = has_base.then_some("base.db");

        let report = merged(&dir, ["current.db", "out.db"], base);
        assert_eq!(joins(&dir, "out.db"), Vec::from_iter(&(&ours | &theirs) - &deleted), "seed {seed}");
        assert!(
            report.complete && report.foreign_key_check.is_empty(),
            "seed {seed}: {:?}",
            report.assessment.findings
        );
        let own_posts = "SELECT * FROM post WHERE title NOT GLOB 'other*'";
        assert_eq!(dir.ask("out.db", own_posts), dir.ask("current.db", own_posts), "seed {seed}");

        let again = merged(&dir, ["out.db", "again.db"], base);
        assert!(
            again.merged.values().all(|it| it.added + it.set_aside + it.removed == 0),
            "seed {seed}: {:?}",
            again.merged
        );
    }
}

/// `state.db` and `other.db`, which parted after `common`.
fn parted(common: &str, ours: &str, theirs: &str) -> Workdir {
    let dir = Workdir::new();
    dir.sql("base.db", common);
    for (name, sql) in [("state.db", ours), ("other.db", theirs)] {
        dir.write(name, dir.read("base.db"));
        dir.sql(name, sql);
    }
    dir
}

const USERS: &str = "CREATE TABLE users(id INTEGER PRIMARY KEY AUTOINCREMENT, mail TEXT UNIQUE, plan TEXT);
    CREATE TABLE notes(id INTEGER PRIMARY KEY, user_id INT, body TEXT);
    WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20) INSERT INTO users SELECT i, 'u' || i, 'free' FROM n;";

#[test]
fn an_undeclared_reference_is_pointed_out_and_follows_a_link() {
    let add =
        |name| format!("INSERT INTO users(mail) VALUES ('{name}'); INSERT INTO notes VALUES (NULL, 21, 'by {name}')");
    let dir = parted(USERS, &add("ours"), &(add("theirs") + "; UPDATE sqlite_sequence SET seq = 50"));
    dir.run("merge state.db other.db -o guess.db").exits(0).says("--link notes.user_id=users").says("--base");
    let report = dir.run("merge state.db other.db -o out.db --link notes.user_id=users --json").exits(0).json();
    assert_eq!(report["merged"]["users"]["new_keys"], json!([{"from": 21, "to": 51, "count": 1}]));
    let sql =
        "SELECT user_id, mail, body, (SELECT seq FROM sqlite_sequence) FROM notes JOIN users ON users.id = user_id";
    assert_eq!(dir.ask("out.db", sql), "21 ours by ours 51 51 theirs by theirs 51");
    dir.run("merge state.db other.db --link notes.owner=users").exits(2).says("no column owner");
    dir.run("install out.db --over state.db").exits(0);
}

#[test]
fn of_two_versions_the_current_stays_unless_a_base_decides() {
    let dir = parted(
        USERS,
        "UPDATE users SET plan = 'ours' WHERE id IN (1, 3); DELETE FROM users WHERE id = 4",
        "UPDATE users SET plan = 'theirs' WHERE id IN (2, 3); DELETE FROM users WHERE id = 5",
    );
    let first_rows = "SELECT id, plan FROM users WHERE id < 6";
    dir.paste(dir.run("merge state.db other.db -o out.db").exits(4).suggestion()).exits(3);
    assert_eq!(dir.ask("out.db", first_rows), "1 ours 2 free 3 ours 4 free 5 free");
    assert_eq!(dir.ask("out.db", "SELECT id, c2 FROM lost_and_found"), "1 free 2 theirs 3 theirs");
    let again = dir.run("merge out.db other.db -o again.db --json").exits(0).json();
    assert_eq!((&again["lost_and_found_table"], &again["merged"]["users"]["added"]), (&json!(null), &json!(0)));

    dir.run("merge state.db other.db --base base.db -o based.db --allow-partial").exits(3);
    assert_eq!(dir.ask("based.db", first_rows), "1 ours 2 theirs 3 ours");
    assert_eq!(dir.ask("based.db", "SELECT id, c2 FROM lost_and_found"), "3 theirs");
}

#[test]
fn an_older_schema_in_another_encoding_is_matched_by_name() {
    let dir = Workdir::new();
    dir.sql(
        "other.db",
        "PRAGMA encoding = 'UTF-16le'; CREATE TABLE t(gone, name TEXT, id INTEGER PRIMARY KEY); CREATE TABLE only(a);
         INSERT INTO t VALUES (0, 'Åsa', 1), (0, 'BO', 2); INSERT INTO only VALUES ('kept')",
    );
    dir.sql(
        "state.db",
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, size AS (length(name)) STORED, level INT NOT NULL, flag DEFAULT 7);
         CREATE UNIQUE INDEX by_name ON t(lower(name)); INSERT INTO t VALUES (1, 'bo', 2, 0)",
    );
    dir.run("merge state.db other.db -o out.db --allow-partial --fill t.level=9").exits(3).says("has no gone");
    assert_eq!(dir.ask("out.db", "SELECT * FROM t"), "1 bo 2 2 0 3 Åsa 3 9 7");
    assert_eq!(dir.ask("out.db", "SELECT a, c1 FROM only, lost_and_found"), "kept BO");
}

#[test]
fn r_trees_and_full_text_tables_of_their_own_are_merged() {
    let add = |word, x| format!("INSERT INTO area VALUES (1, {x}, {x}, '{word}'); INSERT INTO words VALUES ('{word}')");
    let common =
        "CREATE VIRTUAL TABLE area USING rtree(id, x0, x1, +label); CREATE VIRTUAL TABLE words USING fts4(body);
                  CREATE TABLE t(a)";
    let dir = parted(
        common,
        &add("ours", 5),
        &(add("theirs", 9) + "; CREATE VIRTUAL TABLE more USING fts5(b); INSERT INTO more VALUES ('late')"),
    );
    dir.run("merge state.db other.db -o out.db").exits(0);
    assert_eq!(dir.ask("out.db", "SELECT * FROM area WHERE x1 > 0 ORDER BY id"), "1 5 5 ours 2 9 9 theirs");
    assert_eq!(dir.ask("out.db", "SELECT docid, b FROM words, more('late') WHERE words MATCH 'theirs'"), "2 late");
}

#[test]
fn either_file_may_be_damaged() {
    let dir = Workdir::new();
    dir.store("state.db", 100);
    dir.write("other.db", dir.read("state.db"));
    dir.sql("other.db", &more_messages(200).replace("message %d", "later %d"));
    dir.sql("state.db", "INSERT INTO messages(session, body) VALUES (1, 'after the restore')");
    dir.zero_root("other.db", "messages");
    let mut bytes = dir.read("state.db");
    bytes[..1024].fill(0);
    dir.write("state.db", bytes);
    dir.run("merge state.db other.db -o out.db --allow-partial").exits(3);
    assert_eq!(dir.messages("out.db"), 301);
    assert_eq!(dir.ask("out.db", "SELECT id FROM messages WHERE body = 'after the restore'"), "101");
}

#[test]
fn files_that_do_not_belong_together_are_refused() {
    let dir = parted(USERS, "DELETE FROM users; INSERT INTO users VALUES (99, 'new', 'gold')", "SELECT 1");
    dir.sql("foreign.db", "CREATE TABLE x(a)");
    dir.run("merge state.db foreign.db").exits(1).says("no table in common");
    dir.run("merge state.db ./state.db").exits(2);
    dir.run("merge state.db other.db --base base.db").exits(1).says("without --base");
    dir.run("merge state.db other.db -o other.db --overwrite").exits(1);
}

fn two_files(current: &str, other: &str) -> Workdir {
    let dir = Workdir::new();
    dir.sql("current.db", current);
    dir.sql("other.db", other);
    dir
}

#[test]
fn a_row_that_only_an_undeclared_key_makes_alike_gets_the_warning() {
    let with = |name| {
        format!(
            "CREATE TABLE users(id INTEGER PRIMARY KEY, name); CREATE TABLE roles(user_id INT, role);
             INSERT INTO users VALUES (1, '{name}'); INSERT INTO roles VALUES (1, 'admin')"
        )
    };
    two_files(&with("Ada"), &with("Bo")).run("merge current.db other.db").exits(0).says("--link roles.user_id=users");
}

#[test]
fn a_column_that_may_have_been_renamed_costs_the_verdict_and_a_dropped_one_does_not() {
    let other = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, old); INSERT INTO t VALUES (1, 2, 3)";
    for (columns, status) in [("a, new", 4), ("a", 0)] {
        let dir = two_files(&format!("CREATE TABLE t(id INTEGER PRIMARY KEY, {columns})"), other);
        dir.run("merge current.db other.db").exits(status).says("has no old");
    }
}

#[test]
fn a_row_that_breaks_a_newer_check_is_set_aside() {
    let dir = two_files(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, a CHECK (json_valid(a)))",
        "CREATE TABLE t(id INTEGER PRIMARY KEY, a); INSERT INTO t VALUES (1, '{}'), (2, 'no JSON')",
    );
    dir.run("merge current.db other.db -o out.db --allow-partial").exits(3);
    assert_eq!(dir.ask("out.db", "SELECT id, (SELECT c1 FROM lost_and_found) FROM t"), "1 no JSON");
}

#[test]
fn rank_sees_one_new_row_in_a_restored_backup() {
    let past = "CREATE TABLE t(id INTEGER PRIMARY KEY, v); INSERT INTO t(v) VALUES ('first row'), ('second row');";
    let more = |rows| format!("{past} INSERT INTO t(v) VALUES {rows}");
    let dir = two_files(&more("('written today')"), &more("('of yesterday'), ('and another')"));
    dir.age("other.db", 24);
    dir.run("rank current.db other.db").exits(0).says("merge current.db other.db");
}

#[test]
fn a_row_whose_deletion_damage_may_hide_gets_a_note() {
    let common = "PRAGMA page_size = 1024; CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT);
        WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200) INSERT INTO t SELECT i, printf('%d %.100c', i, '.') FROM n";
    let (ours, theirs) = ("DELETE FROM t WHERE id = 5", "DELETE FROM t WHERE id = 6");
    for (damaged, returned) in [("base.db", "5 6"), ("state.db", "5"), ("other.db", "6")] {
        let dir = parted(common, ours, theirs);
        dir.zero_page(damaged, "name = 't' AND pagetype = 'leaf' LIMIT 1");
        dir.run("merge state.db other.db --base base.db -o out.db --allow-partial").exits(3);
        assert_eq!(dir.ask("out.db", "SELECT id FROM t WHERE id IN (5, 6)"), returned);
        assert_eq!(dir.ask("out.db", "SELECT row_id FROM salvage_notes WHERE row_id IN (5, 6) ORDER BY 1"), returned);
    }
}
