//! The stored cases in `corpus/`.

use std::path::{Path, PathBuf};

use sqlite_rescue::ErrorKind;
use sqlite_rescue_testkit::Files;
use sqlite_rescue_testkit::corpus::{Expected, VERSION, cases};

use crate::common::{Scene, contents, rescue};

fn folder(case: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(case)
}

/// How the salvage of a stored case differs from its `expected.json`.
fn differences(case: &str) -> Vec<String> {
    let expected = Expected::read(&folder(case)).unwrap();
    assert_eq!(expected.version, VERSION);
    let scene = Scene::new(&Files::read(&folder(case)));
    let report = match scene.salvage(&scene.options()) {
        Err(error) if expected.refused && error.kind() == ErrorKind::NotADatabase => return Vec::new(),
        Err(error) => return vec![error.to_string()],
        Ok(report) => report,
    };
    let mut differences = Vec::new();
    let mut expect = |holds: bool, otherwise: String| differences.extend((!holds).then_some(otherwise));
    let assessment = &report.assessment;
    expect(!expected.refused, "not refused".into());
    expect(report.verified, "not verified".into());
    expect(report.complete || !expected.must_be_complete, "not complete".into());
    expect(assessment.damaged == expected.damaged, format!("damaged is {}", assessment.damaged));
    let causes: Vec<_> = assessment.incidents.iter().map(|incident| &incident.cause).collect();
    expect(expected.cause.as_ref().is_none_or(|cause| causes.contains(&cause)), format!("the causes are {causes:?}"));
    let output = contents(&scene.output());
    for (name, table) in expected.tables.iter().filter(|(_, table)| table.definition_survives) {
        let found = output.tables.get(name);
        let rows = found.map_or(0, |found| found.rows.len());
        expect(rows >= table.surviving_rows, format!("{name} has {rows} of {} surviving rows", table.surviving_rows));
        if report.complete || expected.tables.values().all(|table| table.surviving_rows == table.rows) {
            expect(found.is_some_and(|found| found.digest() == table.digest), format!("{name} has other rows"));
        }
    }
    differences
}

#[test]
fn stored_cases_give_what_is_expected() {
    let failures: Vec<_> =
        cases().iter().map(|case| (case.name, differences(case.name))).filter(|(_, found)| !found.is_empty()).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn every_case_keeps_the_promises() {
    for case in cases().iter().filter(|case| !Expected::read(&folder(case.name)).unwrap().refused) {
        let (truth, wreck) = case.build();
        rescue(&truth, &wreck).unwrap().assert_best_possible(&wreck, case.name);
    }
}
