//! The files in `schemas/` are what the types generate, and what the command prints fits them.
//!
//! After changing a type: `UPDATE_SCHEMAS=1 cargo test --test suite schemas::`

use std::fs;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value as Json, json};
use sqlite_rescue::runbook::{Installation, Manifest, Ranking, Snapshot, SnapshotCheck};
use sqlite_rescue::{DumpLine, Inspection, Report, carve};

use crate::workdir::Workdir;

fn in_checkout(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn generate<T: JsonSchema>() -> Json {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>().to_value()
}

fn generated() -> [(&'static str, Json); 11] {
    [
        ("carved-record", generate::<carve::Record>()),
        ("history-commit", generate::<sqlite_rescue::undo::Commit>()),
        ("history-row", generate::<sqlite_rescue::undo::RowChange>()),
        ("dump-line", generate::<DumpLine>()),
        ("inspection", generate::<Inspection>()),
        ("install", generate::<Installation>()),
        ("rank", generate::<Ranking>()),
        ("report", generate::<Report>()),
        ("snapshot", generate::<Snapshot>()),
        ("snapshot-check", generate::<SnapshotCheck>()),
        ("snapshot-manifest", generate::<Manifest>()),
    ]
}

/// Checks the keywords that our schemas use, and panics on any other. Unlike the standard, it also refuses a
/// property that the schema does not declare.
fn validate(root: &Json, schema: &Json, value: &Json) -> Result<(), String> {
    let is_type = |name: &Json| match value {
        Json::Null => name == "null",
        Json::Bool(_) => name == "boolean",
        Json::Number(number) => name == "number" || (name == "integer" && !number.is_f64()),
        Json::String(_) => name == "string",
        Json::Array(_) => name == "array",
        Json::Object(_) => name == "object",
    };
    if schema == true {
        return Ok(());
    }
    for (keyword, rule) in schema.as_object().unwrap() {
        let list = || rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice).iter();
        let fitting = || list().filter(|option| validate(root, option, value).is_ok()).count();
        let holds = match keyword.as_str() {
            "$schema" | "$defs" | "title" | "description" | "format" | "default" => true,
            "properties" | "additionalProperties" | "items" => true,
            "$ref" => validate(root, root.pointer(&rule.as_str().unwrap()[1..]).unwrap(), value).map(|()| true)?,
            "type" => list().any(is_type),
            "const" => rule == value,
            "enum" => list().any(|option| option == value),
            "anyOf" => fitting() > 0,
            "oneOf" => fitting() == 1,
            "minimum" => !value.is_number() || value.as_f64() >= rule.as_f64(),
            "minItems" => value.as_array().is_none_or(|items| Some(items.len() as u64) >= rule.as_u64()),
            "maxItems" => value.as_array().is_none_or(|items| Some(items.len() as u64) <= rule.as_u64()),
            "required" => !value.is_object() || list().all(|name| value.get(name.as_str().unwrap()).is_some()),
            _ => panic!("the keyword {keyword} is not checked"),
        };
        if !holds {
            return Err(format!("{value} breaks {keyword}: {rule}"));
        }
    }
    if let (Some(items), Some(rule)) = (value.as_array(), schema.get("items")) {
        items.iter().try_for_each(|item| validate(root, rule, item))?;
    }
    for (name, member) in value.as_object().filter(|_| schema.get("type").is_some()).into_iter().flatten() {
        let rule = schema["properties"].get(name).or(schema.get("additionalProperties").filter(|it| it.is_object()));
        validate(root, rule.ok_or(format!("{name} is not declared"))?, member)
            .map_err(|why| format!("{name}: {why}"))?;
    }
    Ok(())
}

fn check(name: &str, document: &Json) -> Result<(), String> {
    let (_, schema) = generated().into_iter().find(|(known, _)| *known == name).unwrap();
    validate(&schema, &schema, document)
}

#[track_caller]
fn assert_fits(name: &str, document: &Json) {
    assert_eq!(check(name, document), Ok(()), "{name}");
}

#[test]
fn the_stored_schemas_are_current() {
    for (name, schema) in generated() {
        let path = in_checkout(&format!("schemas/{name}.schema.json"));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(&path, format!("{schema:#}\n")).unwrap();
        }
        let stored: Json = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        assert!(stored == schema, "{name} is stale: run UPDATE_SCHEMAS=1 cargo test --test suite schemas::");
    }
    assert_eq!(fs::read_dir(in_checkout("schemas")).unwrap().count(), generated().len());
}

#[test]
fn what_is_said_of_each_corpus_case_fits() {
    let (mut reports, mut records) = (0, 0);
    for case in fs::read_dir(in_checkout("corpus")).unwrap().flatten().filter(|it| it.path().is_dir()) {
        let dir = Workdir::new();
        for file in fs::read_dir(case.path()).unwrap().flatten() {
            dir.write(file.file_name(), fs::read(file.path()).unwrap());
        }
        assert_fits("rank", &dir.run("rank state.db --json").json());
        if serde_json::from_slice::<Json>(&dir.read("expected.json")).unwrap()["refused"] == true {
            continue;
        }
        assert_fits("inspection", &dir.run("inspect state.db --json").json());
        assert_fits("report", &dir.run("salvage state.db --allow-partial --json").json());
        reports += 1;
        for line in dir.run("carve state.db --json --min-confidence low").exits(0).out.lines().take(20) {
            assert_fits("carved-record", &serde_json::from_str(line).unwrap());
            records += 1;
        }
    }
    assert!(reports > 20 && records > 20, "{reports} reports, {records} records");
}

#[test]
fn each_view_of_dump_fits() {
    let (dir, schema) = (Workdir::new(), generate::<DumpLine>());
    dir.store("old.db", 100);
    dir.store_with_wal("state.db", 300, 20);
    dir.store("hole.db", 300);
    dir.zero_messages("hole.db");
    let in_two_steps = "PRAGMA journal_mode = PERSIST; CREATE TABLE t (a); INSERT INTO t VALUES (zeroblob(9000))";
    dir.sql("cold.db", &format!("{in_two_steps}; DELETE FROM t"));
    let views = ["", "--map", "--page 1-4", "--tree messages", "--diff old.db"];
    let views = views.into_iter().flat_map(|view| ["state.db", "hole.db"].map(|file| format!("{file} {view}")));
    let others = ["state.db --wal-frames", "cold.db", "cold.db --journal-records", "cold.db --freelist"];
    for view in views.chain(others.map(str::to_owned)) {
        let out = dir.run(&format!("dump {view} --json")).exits(0).out;
        assert!(!out.is_empty(), "{view}");
        for line in out.lines() {
            let mut line: Json = serde_json::from_str(line).unwrap();
            assert_eq!(validate(&schema, &schema, &line), Ok(()), "{view}");
            line["page"] = json!("seven");
            assert!(validate(&schema, &schema, &line).is_err(), "{view}");
        }
    }
}

#[test]
fn each_document_of_the_runbook_fits() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.zero_messages("state.db");
    let application = dir.start_application("state.db");
    let snapshot = dir.run("snapshot state.db --dest snapshots --json").exits(0).json();
    drop(application);
    let folder = snapshot["folder"].as_str().unwrap();
    assert_fits("snapshot", &snapshot);
    assert_fits("snapshot-manifest", &serde_json::from_slice(&dir.read(format!("{folder}/manifest.json"))).unwrap());
    assert_fits("snapshot-check", &dir.run(&format!("snapshot --verify {folder} --json")).exits(0).json());
    assert_fits("rank", &dir.run("rank state.db snapshots --json").exits(3).json());
    assert_fits("report", &dir.run("salvage state.db -o new.db --json").exits(4).json());
    assert_fits("report", &dir.run("salvage state.db -o new.db --json --allow-partial").exits(3).json());
    assert_fits("install", &dir.run("install new.db --over state.db --allow-partial --json").exits(0).json());
}

#[test]
fn a_history_and_its_undo_fit_as_do_those_of_version_1() {
    let dir = Workdir::new();
    dir.store_with_wal("state.db", 30, 5);
    assert_fits("history-commit", &dir.run("history state.db --json").exits(0).json());
    assert_fits("history-row", &dir.run("history state.db --table messages --rowid 31 --json").exits(0).json());
    assert_fits("report", &dir.run("undo state.db --commit 1 --json").exits(0).json());
    for name in ["history-commit", "history-row"] {
        let lines = fs::read_to_string(in_checkout(&format!("tests/released/history-1/{name}.jsonl"))).unwrap();
        lines.lines().for_each(|line| assert_fits(name, &serde_json::from_str(line).unwrap()));
    }
}

#[test]
fn a_wrong_report_does_not_fit() {
    let dir = Workdir::new();
    dir.store("state.db", 30);
    let report = dir.run("salvage state.db --json").exits(0).json();
    for (pointer, wrong) in [
        ("/complete", json!("yes")),
        ("/tables/messages/rows", json!(-1)),
        ("/tables/messages/status", json!("fine")),
        ("/tables/messages/origins", json!({"table": "many"})),
        ("/source/files/0", json!({"path": "state.db"})),
        ("/output", json!(7)),
    ] {
        let mut changed = report.clone();
        *changed.pointer_mut(pointer).unwrap() = wrong;
        assert!(check("report", &changed).is_err(), "{pointer}");
    }
}
