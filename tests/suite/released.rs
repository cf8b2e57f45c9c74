//! What a released version wrote still opens. The files in `tests/released` are never regenerated: a new format
//! version adds a folder.

use std::fs;
use std::path::Path;

use sqlite_rescue::runbook::{CopyStatus, Manifest};
use sqlite_rescue::{CheckMethod, Code, FileRole, Report, TableStatus};

use crate::workdir::Workdir;

#[path = "../released/program-1.rs"]
mod program_1;

/// A folder with a copy of one folder of `tests/released`, under the name `old`.
fn dir_with(fixture: &str) -> Workdir {
    let dir = Workdir::new();
    fs::create_dir(dir.path("old")).unwrap();
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(fixture)).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), dir.path("old").join(file.file_name())).unwrap();
    }
    dir
}

#[test]
fn a_version_1_report_is_read_and_still_vouches_for_its_output() {
    let dir = dir_with("report-1");
    let report: Report = serde_json::from_slice(&dir.read("old/report.json")).unwrap();
    assert_eq!((report.report_version, report.verified, report.complete), (1, true, false));
    let messages = &report.assessment.tables["messages"];
    assert_eq!((messages.status, messages.rows), (TableStatus::Partial, 30));
    let range = &messages.skipped_ranges[0];
    assert_eq!((range.first, range.last, range.reason), (Some(11), Some(20), Code::PageZeroed));

    let install = "install old/recovered.db --report old/report.json --over state.db";
    dir.run(install).exits(1).says("--allow-partial");
    dir.run(&format!("{install} --allow-partial")).exits(0);
    assert_eq!(dir.messages("state.db"), 30);
}

#[test]
fn a_version_1_snapshot_is_verified_and_salvaged_with_its_log() {
    let dir = dir_with("snapshot-1");
    let manifest: Manifest = serde_json::from_slice(&dir.read("old/manifest.json")).unwrap();
    assert_eq!((manifest.snapshot_version, manifest.is_exact()), (1, true));
    let files: Vec<_> = manifest.files.iter().map(|file| (file.role, file.status)).collect();
    assert_eq!(files, [(FileRole::Main, CopyStatus::Copied), (FileRole::Wal, CopyStatus::Copied)]);

    dir.run("snapshot --verify old").exits(0);
    dir.run("salvage old --output new.db").exits(0);
    assert_eq!(dir.messages("new.db"), 42);
}

#[test]
fn version_1_reports_of_a_merge_and_of_an_encrypted_file_still_vouch_for_their_outputs() {
    let dir = dir_with("merge-report-1");
    let report: Report = serde_json::from_slice(&dir.read("old/report.json")).unwrap();
    let messages = &report.merged["messages"];
    assert_eq!((messages.shared, messages.added, messages.renumbered), (3, 2, 1));
    dir.run("install old/recovered.db --report old/report.json --over state.db").exits(0);
    assert_eq!(dir.messages("state.db"), 6);

    let dir = dir_with("encrypted-report-1");
    let report: Report = serde_json::from_slice(&dir.read("old/report.json")).unwrap();
    assert_eq!(report.assessment.source.page_checks.method, CheckMethod::Hmac);
    dir.run("install old/recovered.db --report old/report.json --over state.db").exits(0);
    dir.run("salvage state.db --key-file old/key.txt --decrypt --output plain.db").exits(0);
    assert_eq!(dir.messages("plain.db"), 3);
}

#[test]
fn a_program_for_the_first_release_builds_and_runs() {
    let dir = Workdir::new();
    dir.write("state.db", include_bytes!("../../corpus/lost-root/state.db"));
    program_1::run(&dir.path(".")).unwrap();
}
