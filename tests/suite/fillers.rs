//! What stands in for a lost value where NULL is forbidden. The application must be able to read it.

use sqlite_rescue::{Code, ErrorKind, Report};
use sqlite_rescue_testkit::{Files, PageKind};

use crate::common::Scene;
use crate::redundancy::{SERIES, ask, build, salvage, zeroed};

/// A table that has lost a leaf, of whose rows only `name` survives in an index.
fn without_a_leaf(column: &str, value: &str, more: &str) -> Files {
    let truth = build(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT, v {column}); CREATE INDEX i ON t(name); {more};
         {SERIES} INSERT INTO t SELECT i, 'name ' || i, {value} FROM n"
    ));
    let others = truth.layout.roots.keys().filter(|name| !["t", "i", "sqlite_schema"].contains(&name.as_str()));
    let of_index =
        |name: &String| [PageKind::IndexLeaf, PageKind::IndexInterior].map(|it| truth.layout.pages_of(name, it));
    let lost = others.flat_map(of_index).flatten().chain([truth.layout.pages_of("t", PageKind::TableLeaf)[1]]);
    zeroed(&truth, &lost.collect::<Vec<_>>())
}

/// The different values that the filled rows give for `expression`. Every row must be back.
fn filled(files: &Files, expression: &str) -> Vec<String> {
    let (report, output) = salvage(files, |_, _| {});
    assert_eq!(report.assessment.tables["t"].rows, 300);
    ask(&output, &format!("SELECT DISTINCT quote({expression}) FROM t WHERE id IN (SELECT row_id FROM salvage_notes)"))
}

const DATE: &str = "datetime(1700000000 + i * 1000, 'unixepoch')";
const TIME: &str = "time(i * 7, 'unixepoch')";
const UUID: &str = "printf('%08x-1234-4abc-8def-%012x', i * 7919, i)";

#[test]
fn a_filler_has_the_form_of_the_surviving_values() {
    let cases = [
        ("TEXT", "json_array(i)", "'[]'"),
        ("TEXT", "json_object('n', i)", "'{}'"),
        ("TEXT", DATE, "'1970-01-01 00:00:00'"),
        ("TEXT", TIME, "'00:00:00'"),
        ("TEXT", UUID, "'00000000-0000-0000-0000-000000000000'"),
        ("TEXT", "'word ' || i", "''"),
        ("TEXT DEFAULT 'none'", "'word ' || i", "'none'"),
        ("BLOB", "zeroblob(9)", "X''"),
        ("", "i * 1000", "0"),
    ];
    for (declared, value, filler) in cases {
        assert_eq!(filled(&without_a_leaf(&format!("{declared} NOT NULL"), value, ""), "v"), [filler], "{value}");
    }
}

#[test]
fn fillers_of_a_unique_column_differ_and_keep_that_form() {
    let cases = [
        ("json_array(i)", "json_type(v) = 'array'"),
        ("json_object('n', i)", "json_type(v) = 'object'"),
        (DATE, "datetime(v) = v"),
        (TIME, "time(v) IS NOT NULL"),
        (UUID, "v GLOB '????????-????-????-????-????????????' AND unhex(v, '-') IS NOT NULL"),
        ("CAST(printf('%016d', i) AS BLOB)", "typeof(v) = 'blob' AND length(v) = 16"),
        ("i * 1000", "v > 300000"),
    ];
    for (value, has_its_form) in cases {
        let files = without_a_leaf("NOT NULL", value, "CREATE UNIQUE INDEX u ON t(v)");
        assert_eq!(filled(&files, has_its_form), ["1"], "{value}");
    }
    let files = without_a_leaf("TEXT NOT NULL", "'Word ' || i", "CREATE UNIQUE INDEX u ON t(lower(v))");
    assert_eq!(filled(&files, "v = 'lost-' || id"), ["1"]);
}

fn with_filler(files: &Files, column: &str, value: &str) -> sqlite_rescue::Result<(Report, Vec<u8>)> {
    let scene = Scene::new(files);
    let mut options = scene.options();
    options.recovery.fillers.push((column.into(), value.into()));
    Ok((scene.salvage(&options)?, std::fs::read(scene.output()).unwrap()))
}

#[test]
fn a_chosen_filler_is_numbered_on_request_and_refused_if_it_cannot_be_stored() {
    let files = without_a_leaf("TEXT NOT NULL", "'word ' || i", "CREATE UNIQUE INDEX u ON t(v)");
    let (_, output) = with_filler(&files, "t.v", "gone {n}").unwrap();
    assert_eq!(ask(&output, "SELECT '' || count(*) FROM t WHERE v IN ('gone ' || id, 'word ' || id)"), ["300"]);

    let (report, _) = with_filler(&files, "t.v", "gone").unwrap();
    assert!(report.assessment.findings.iter().any(|it| it.code == Code::InputUnused && it.message.contains("{n}")));

    for (column, value, cause) in [("t.v", "NULL", "cannot hold NULL"), ("t.other", "1", "no such column")] {
        let error = with_filler(&files, column, value).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(cause), "{error}");
    }
}
