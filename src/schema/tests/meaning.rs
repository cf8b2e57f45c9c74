//! Sound SQL means to us what it means to SQLite.

use rusqlite::types::ValueRef;

use super::oracle::check;
use super::random::Random;
use super::*;
use crate::format::Value;

pub const AWKWARD: &str = r#"
CREATE TABLE 'it''s'('a' "INTEGER" PRIMARY KEY, [b"] VARCHAR ( +10 , -2 ), `c``` UNSIGNED BIG INT, "" 'x' y, left, key);
CREATE TABLE no_alias(a INTEGER PRIMARY KEY DESC, b);
CREATE TABLE alias(a INTEGER, b, PRIMARY KEY(a DESC AUTOINCREMENT) UNIQUE(a) CONSTRAINT c CHECK(rowid > 0) ON CONFLICT FAIL);
CREATE TABLE twice(a INTEGER, b INTEGER(8), PRIMARY KEY(a, a), UNIQUE('b'), UNIQUE((b) COLLATE binary DESC));
CREATE TABLE keyed(a, b COLLATE nocase UNIQUE, c AS (a + 1), d, e AS (d) STORED, PRIMARY KEY(d DESC, a, d, a COLLATE rtrim)) WITHOUT ROWID;
CREATE TABLE late_key(a INTEGER, b UNIQUE, PRIMARY KEY(a COLLATE nocase DESC), UNIQUE(b, a)) WITHOUT ROWID;
CREATE TABLE typed(a ANY PRIMARY KEY, b INT GENERATED ALWAYS AS (a) VIRTUAL, generated TEXT) , STRICT;
CREATE TABLE /* ( */ comments -- )
 (a /* , */ INT -- , b
 , b DOUBLE /* x */ PRECISION DEFAULT -1_000 NOT DEFERRABLE, window, over, filter, end, true, replace, if, rowid);
CREATE TABLE checks(a CHECK(CASE a WHEN 1 THEN 2 ELSE CASE WHEN b THEN 3 END END IS NOT DISTINCT FROM ~-+a),
 b CHECK(checks.b NOT LIKE 'x' ESCAPE '\' AND main.checks.a NOTNULL AND b NOT NULL AND NOT a NOT IN () AND "text" <> x'00'),
 c CHECK((a, b) >= (1, .5e-3) OR CAST(c AS) ->> '$' BETWEEN 0x1f AND CAST(1 AS DECIMAL(1, 2)) COLLATE nocase OR like(a, b) IS TRUE));
CREATE TABLE child(a REFERENCES alias MATCH full ON UPDATE NO ACTION DEFERRABLE INITIALLY DEFERRED NOT NULL, b,
 FOREIGN KEY(b, 'a') REFERENCES "keyed"(d, a) ON DELETE SET DEFAULT NOT DEFERRABLE);
CREATE UNIQUE INDEX one ON keyed('b', c DESC, a COLLATE rtrim, (d) COLLATE nocase) WHERE a IS NOT NULL -- why
;
CREATE INDEX two ON KEYED(lower(b), a || b COLLATE nocase, (a || b) COLLATE nocase, -a COLLATE rtrim, ((b COLLATE rtrim) COLLATE binary), +b, "none");
CREATE INDEX three ON alias(a, b) WHERE rowid > 5;
CREATE VIEW v(x) AS WITH w AS (SELECT 1) SELECT * FROM w;
CREATE TRIGGER v INSTEAD OF UPDATE OF x ON V FOR EACH ROW WHEN new.begin BEGIN SELECT CASE 1 WHEN 1 THEN ';' END; VALUES (1); END;
CREATE TRIGGER plain DELETE ON main.child BEGIN INSERT INTO alias VALUES (1, 2) ON CONFLICT DO NOTHING; END;
ALTER TABLE child ADD COLUMN added TEXT DEFAULT 'x';
ANALYZE;
"#;

pub const MODULES: &str = r#"
CREATE TABLE docs(id INTEGER PRIMARY KEY, body);
CREATE VIRTUAL TABLE f3 USING fts3(a, "b' c" TEXT, tokenize porter);
CREATE VIRTUAL TABLE "f'4" USING FTS4(a, languageid="l", tokenize=porter, prefix="2,3", matchinfo=fts3);
CREATE VIRTUAL TABLE bare USING fts4;
CREATE VIRTUAL TABLE external4 USING fts4(content="docs");
CREATE VIRTUAL TABLE less4 USING fts4(a, content='');
CREATE VIRTUAL TABLE f5 USING fts5(a, b UNINDEXED, [c], locale = 1, tokenize = 'porter ascii');
CREATE VIRTUAL TABLE external5 USING fts5(body, content_rowid=id, cont=docs, columnsize=0);
CREATE TABLE external5_content(mine);
CREATE VIRTUAL TABLE less5 USING fts5(a, b UNINDEXED, content='', contentless_delete=1, contentless_unindexed=1);
CREATE VIRTUAL TABLE boxes USING rtree(id, x0, x1);
CREATE VIRTUAL TABLE "la""bels" USING rtree_i32(id, x0, x1, +label TEXT, +more);
CREATE VIRTUAL TABLE terms USING fts5vocab(f5, row);
"#;

#[test]
fn awkward_statements_agree_with_the_pragmas() {
    let schema = check(&database(AWKWARD));
    assert_eq!(table(&schema, "typed").columns[0].affinity, Affinity::Blob);
    assert_eq!(table(&schema, "sqlite_sequence").role, Role::Sequence);
    assert_eq!(table(&schema, "sqlite_stat1").role, Role::Statistics);
    assert_eq!(table(&schema, "ALIAS").checks, ["rowid > 0"]);
    let index = |name| schema.index(schema.find(name).unwrap()).unwrap();
    assert_eq!(index("one").filter.as_deref(), Some("a IS NOT NULL"));
    assert_eq!(index("two").parts[0].source, KeySource::Expression("lower(b)".into()));
}

#[test]
fn corners_of_the_grammar_mean_what_they_do_to_sqlite() {
    let schema = check(&database(
        "CREATE TABLE a(id INTEGER GENERATED ALWAYS PRIMARY KEY, x GENERATED ALWAYS NOT NULL, y [big] text_);
         CREATE TABLE b(x, CHECK (0 AND (SELECT 1) OR 1), CHECK (x OR EXISTS (SELECT 1) AND 0), CHECK (absent IN () OR 1));
         CREATE VIRTUAL TABLE c USING fts4(x, tokenize=simple #x)",
    ));
    let affinities: Vec<_> = table(&schema, "a").columns.iter().map(|column| column.affinity).collect();
    assert_eq!(affinities, [Affinity::Integer, Affinity::Blob, Affinity::Text]);
    assert!(parse_table("CREATE TABLE t(x CHECK (x > 0 AND absent))", Encoding::Utf8).is_none());
}

#[test]
fn names_that_became_keywords_are_put_in_quotes() {
    let old = [
        ("table", "t", "CREATE TABLE t(returning INT, Nothing DEFAULT 'nothing')"),
        ("index", "i", "CREATE INDEX i ON t(returning) WHERE nothing"),
        (
            "trigger",
            "g",
            "CREATE TRIGGER g INSERT ON t BEGIN INSERT INTO t VALUES (new.nothing, 1) ON CONFLICT DO NOTHING; END",
        ),
    ];
    let (schema, flaws) = build(old.map(|(kind, name, sql)| Entry::new(kind, name, "t", Some(sql.to_owned()))).into());
    assert_eq!((flaws, schema.with_quoted_keywords().len()), (vec![], 3));
    let sql: Vec<_> = schema.objects().filter_map(|(_, object)| object.entry.sql.as_deref()).collect();
    let today = check(&database(&sql.join(";")));
    assert_eq!(
        table(&today, "t").columns.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(),
        ["returning", "Nothing"]
    );
}

#[test]
fn random_tables_are_accepted_and_understood_as_by_sqlite() {
    let mut random = Random(1);
    let mut accepted = 0;
    for _ in 0..2000 {
        let (sql, index) = random.table();
        let db = database("");
        let valid = db.execute_batch(&sql);
        assert_eq!(parse_table(&sql, Encoding::Utf8).is_some(), valid.is_ok(), "{sql}: {valid:?}");
        if valid.is_ok() {
            db.execute_batch(&index).unwrap();
            check(&db);
            accepted += 1;
        }
    }
    assert!(accepted > 400);
}

#[test]
fn short_rows_read_the_same_defaults() {
    let defaults = "7|-7|+7|'7'|' 7 '|'7.0'|'7x'|7.0|7.50|-0.0|1e2|1e20|1.5e-7|1e15|1e999|'1e2'|'.5'|'5.'|'1e'|'-'|''|0x10|-0x10|\
        0xffffffffffffffff|1_000|9223372036854775807|9223372036854775808|-9223372036854775808|x'3132'|x''|NULL|-NULL|TRUE|\
        false|abc|\"true\"|[12]|'é''s'|(5)|((-(5.5)))|(- -5)|-'3x'|(TRUE)|'inf'|(CAST('12abc' AS INTEGER))|(CAST(1.9 AS INT))|\
        (CAST('1e2' AS INT))|(CAST(5 AS TEXT))|(CAST(5 AS REAL))|(CAST('é' AS BLOB))|(CAST('2.0' AS NUMERIC))|\
        (CAST(2.0 AS NUMERIC))|(CAST(NULL AS TEXT))|(-CAST('4' AS REAL))";
    for encoding in [Encoding::Utf8, Encoding::Utf16Be] {
        for default in defaults.split('|') {
            let db = database(&format!(
                "PRAGMA encoding = '{}'; CREATE TABLE t(a); INSERT INTO t VALUES (1)",
                encoding.name()
            ));
            for (at, declared) in ["", "TEXT", "INT", "REAL", "DATE"].into_iter().enumerate() {
                db.execute_batch(&format!("ALTER TABLE t ADD c{at} {declared} DEFAULT {default}")).unwrap();
                let read = db.query_row(&format!("SELECT c{at} FROM t"), [], |row| {
                    Ok(match row.get_ref(0)? {
                        ValueRef::Null => Value::Null,
                        ValueRef::Integer(number) => Value::Integer(number),
                        ValueRef::Real(number) => Value::Real(number),
                        ValueRef::Text(text) => Value::Text(encoding.encode(str::from_utf8(text).unwrap()).into()),
                        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
                    })
                });
                let table = parse_table(entries(&db)[0].sql.as_ref().unwrap(), encoding).unwrap();
                assert_eq!(
                    table.columns[at + 1].default,
                    Some(read.unwrap()),
                    "{declared} DEFAULT {default} in {encoding:?}"
                );
                assert_eq!(table.min_fields, 1);
            }
        }
    }
}

#[test]
fn records_hold_every_column_that_could_not_have_been_added() {
    for column in [
        "PRIMARY KEY",
        "UNIQUE",
        "NOT NULL",
        "NOT NULL DEFAULT NULL",
        "AS (a) STORED",
        "DEFAULT CURRENT_TIME",
        "DEFAULT (1 + 1)",
    ] {
        assert!(
            database("CREATE TABLE t(a); INSERT INTO t VALUES (1)")
                .execute_batch(&format!("ALTER TABLE t ADD b {column}"))
                .is_err()
        );
        let sql = format!("CREATE TABLE t(a, v AS (a), b {column}, c NOT NULL DEFAULT 0)");
        assert_eq!(parse_table(&sql, Encoding::Utf8).unwrap().min_fields, 2, "{column}");
    }
}

#[test]
fn choices_come_only_from_checks_that_admit_nothing_else() {
    let sql = "CREATE TABLE t(a TEXT CHECK(a IN ('x', 1)), b CHECK(b IN (1) OR a), c CHECK(c IN (1, NULL)), d, \
        CHECK((d IS NULL OR d IN (-1))))";
    let choices: Vec<_> =
        parse_table(sql, Encoding::Utf8).unwrap().columns.into_iter().map(|column| column.choices).collect();
    let text = |text: &'static str| Value::Text(text.as_bytes().into());
    assert_eq!(choices, [vec![text("x"), text("1")], vec![], vec![], vec![Value::Integer(-1)]]);
}

#[test]
fn shadow_tables_have_their_roles() {
    let schema = check(&database(MODULES));
    let with_role = |wanted: fn(Role) -> bool| {
        let names: Vec<_> =
            schema.tables().filter(|(_, table)| wanted(table.role)).map(|(id, _)| schema.name(id)).collect();
        names.join(" ")
    };
    assert_eq!(with_role(|role| role == Role::User), "docs external5_content");
    assert_eq!(
        with_role(|role| matches!(role, Role::Shadow(_))),
        "f3_content f'4_content bare_content less4_segments less4_segdir less4_docsize less4_stat f5_content f5_config \
         external5_config less5_data less5_idx less5_content less5_docsize less5_config boxes_node la\"bels_rowid la\"bels_node"
    );
    let module = |name| schema.virtual_table(schema.find(name).unwrap()).unwrap();
    assert_eq!(module("external5").content, Content::External { table: "docs".into(), rowid: "id".into() });
    assert_eq!(module("external4").columns, ["id", "body"]);
    assert_eq!(module("f5").columns, ["a", "b", "c"]);
    assert_eq!(module("terms").module, Module::Other("fts5vocab".into()));
}

#[test]
fn insert_triggers_show_what_a_search_table_mirrors() {
    let mirror = |trigger: &str| {
        let tables = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b); CREATE VIRTUAL TABLE f USING fts5(x, y)";
        let schema = check(&database(&format!("{tables}; CREATE TRIGGER g AFTER INSERT ON t {trigger}; END")));
        schema.virtual_table(schema.find("f").unwrap()).unwrap().mirror.clone()
    };
    let column = |column, if_null: Option<&str>| Piece::Column { column, if_null: if_null.map(str::to_owned) };
    let joined = vec![column(1, Some("")), Piece::Literal(" ".into()), column(2, None)];
    assert_eq!(
        mirror("BEGIN INSERT INTO f(y, rowid, x) VALUES (lower(new.a), NEW.id, COALESCE(new.a, '') || ' ' || new.b)"),
        Some(Mirror { table: ObjectId(0), columns: vec![Some(joined), None], conditional: false })
    );
    assert!(mirror("BEGIN INSERT INTO f(rowid, x) SELECT new.rowid, new.a WHERE new.b").unwrap().conditional);
    assert!(mirror("WHEN new.b BEGIN INSERT INTO f(rowid, x) VALUES (new.id, new.a)").unwrap().conditional);
    assert_eq!(mirror("BEGIN INSERT INTO f(rowid, x) VALUES (new.b, new.a)"), None);
    assert_eq!(mirror("BEGIN INSERT INTO f(x) VALUES (new.a)"), None);
    assert_eq!(mirror("BEGIN INSERT INTO f(rowid, x) SELECT new.id, new.a FROM t"), None);
}
