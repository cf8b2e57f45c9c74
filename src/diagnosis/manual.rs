//! Keeps `docs/findings.md` the same as the tables of codes and causes.

use std::fs;

use super::Cause;
use crate::finding::Code;

const INTRODUCTION: &str = "\
# Findings and causes

A *finding* is one thing that was noticed in a source. An *incident* folds findings into one event, with its evidence
and its likely cause. Both appear in `inspect`, in the report and in the postmortem, and hold no row values.

This page is generated from `src/finding.rs` and `src/diagnosis/cause.rs` by `UPDATE_DOCS=1 cargo test --lib manual`.

## Finding codes

`info` occurs in healthy files too, `damage` costs no row, and `loss` means that rows or definitions are or may be lost
or changed. The table gives the least severity: a finding that costs rows is raised to `loss`.

| Code | Severity | Meaning |
|---|---|---|
";

const CAUSES: &str = "
## Causes

An incident's `cause` names what the bytes show. What lies behind that is an inference, and is worded as one.

| Cause | What is seen | What usually lies behind it |
|---|---|---|
";

#[test]
fn the_manual_lists_every_code_and_cause() {
    let mut page = INTRODUCTION.to_owned();
    page.extend(
        Code::ALL.iter().map(|it| format!("| `{}` | {} | {} |\n", it.name(), it.severity().name(), it.meaning())),
    );
    page += CAUSES;
    page.extend(Cause::ALL.iter().map(|it| format!("| `{}` | {} | {} |\n", it.name(), it.title(), it.likely())));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/findings.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "docs/findings.md is out of date; run this with UPDATE_DOCS=1");
}
