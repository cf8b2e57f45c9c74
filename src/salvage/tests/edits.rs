//! Edits on top of a plan reach the rows, the indexes, the search tables and the report.

use rusqlite::Connection;
use tempfile::TempDir;

use super::fixture::series;
use crate::format::Value;
use crate::plan::{AsideRow, Contents, Edits, NewRow, Plan, key_of};
use crate::report::{Origin, Report};
use crate::salvage::{SalvageOptions, salvage_edited};
use crate::schema::Entry;
use crate::survey::Key;

struct Edited {
    report: Report,
    db: Connection,
    _folder: TempDir,
}

impl Edited {
    fn of(sql: &str, edit: impl FnOnce(&Plan, &mut Edits) + Send) -> Self {
        let folder = TempDir::new().unwrap();
        let (source, output) = (folder.path().join("source.db"), folder.path().join("output.db"));
        Connection::open(&source).unwrap().execute_batch(sql).unwrap();
        let options = SalvageOptions { output: Some(output.clone()), ..SalvageOptions::default() };
        let report = salvage_edited(&source, &options, &(), |plan, _| {
            let mut edits = Edits::default();
            edit(plan, &mut edits);
            Ok(edits)
        });
        let report = report.unwrap();
        assert!(report.complete, "{report:#?}");
        Self { report, db: Connection::open(output).unwrap(), _folder: folder }
    }

    fn ask(&self, query: &str) -> String {
        self.db.query_row(&format!("SELECT '' || ({query})"), [], |row| row.get(0)).unwrap()
    }
}

fn text(text: &str) -> Value<'static> {
    Value::Text(text.as_bytes().to_vec().into())
}

fn row(rowid: Option<i64>, values: Vec<Value<'static>>) -> NewRow {
    NewRow { rowid, values, origin: Origin::Log, note: None }
}

#[test]
fn indexes_counters_and_search_tables_follow_the_rows() {
    for content in ["", ", content = t, content_rowid = id"] {
        let sql = format!(
            "CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT); CREATE INDEX i ON t(length(body));
             CREATE VIRTUAL TABLE s USING fts5(body{content});
             CREATE TRIGGER fill AFTER INSERT ON t BEGIN INSERT INTO s(rowid, body) VALUES (new.id, new.body); END;
             {} INSERT INTO t SELECT i + 10, 'old' FROM n",
            series(100)
        );
        let edited = Edited::of(&sql, |_, edits| {
            let table = edits.table("t");
            table.removed.extend([Key::Rowid(20), Key::Rowid(999)]);
            table.rows.extend([500, 30, 1].map(|id| row(Some(id), vec![Value::Null, text("newer")])));
            table.aside.push(AsideRow { rowid: Some(3), values: vec![text("spare")], reason: "asked".to_owned() });
        });
        assert_eq!(edited.ask("SELECT group_concat(id) FROM t INDEXED BY i WHERE length(body) = 5"), "1,30,500");
        assert_eq!(edited.ask("SELECT group_concat(rowid) FROM s('newer')"), "1,30,500");
        assert_eq!(edited.ask("SELECT count(*) FROM s('old')"), "98");
        assert_eq!(edited.ask("SELECT seq FROM sqlite_sequence"), "500");
        assert_eq!(edited.ask("SELECT c0 FROM lost_and_found"), "spare");
        let table = &edited.report.assessment.tables["t"];
        assert_eq!((table.rows, table.origins[&Origin::Table], table.origins[&Origin::Log]), (101, 98, 3));
    }
}

#[test]
fn a_table_without_rowid_keeps_its_order() {
    let sql = "CREATE TABLE t(k TEXT, v, PRIMARY KEY (k DESC)) WITHOUT ROWID; CREATE INDEX i ON t(v + 1);
               INSERT INTO t VALUES ('b', 1), ('d', 2), ('f', 3)";
    let edited = Edited::of(sql, |plan, edits| {
        let table = plan.schema().tables().next().unwrap().1;
        edits.table("t").removed.extend(key_of(table, &plan.settings(), None, &[text("f")]));
        edits.table("t").rows.extend(["a", "d", "e"].map(|key| row(None, vec![text(key), Value::Integer(9)])));
    });
    assert_eq!(edited.ask("SELECT group_concat(k || v) FROM t NOT INDEXED"), "e9,d9,b1,a9");
}

#[test]
fn tables_are_dropped_added_renamed_and_narrowed() {
    let sql = "CREATE TABLE gone(x); CREATE TABLE wide(a, b); CREATE TABLE same(x UNIQUE);
               INSERT INTO gone VALUES (1); INSERT INTO wide VALUES (2, 3); INSERT INTO same VALUES (4)";
    let edited = Edited::of(sql, |_, edits| {
        let table = |name, columns| Entry::new("table", name, name, Some(format!("CREATE TABLE {name}({columns})")));
        edits.schema = Some(vec![table("same", "x UNIQUE"), table("narrow", "a"), table("fresh", "x UNIQUE")]);
        edits.table("narrow").renamed_from = Some("wide".to_owned());
        edits.table("fresh").rows.push(row(Some(1), vec![Value::Integer(5)]));
    });
    assert_eq!(edited.ask("SELECT same.x || a || fresh.x FROM same, narrow, fresh"), "425");
    assert_eq!(Vec::from_iter(edited.report.assessment.tables.keys()), ["fresh", "narrow", "same"]);
}
