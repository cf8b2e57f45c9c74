//! Salvages a database from Rust, and says what came back.
//!
//!     cargo run --example salvage -- corpus/lost-leaves/state.db recovered.db

use std::path::PathBuf;
use std::process::ExitCode;

use sqlite_rescue::{Progress, Report, SalvageOptions, Stage, salvage};

struct Stages;

impl Progress for Stages {
    fn begin(&self, stage: Stage, total: u64) {
        eprintln!("{stage:?}: {total} to do");
    }
}

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [source, output] = paths.as_slice() else {
        eprintln!("usage: salvage SOURCE OUTPUT");
        return ExitCode::from(2);
    };

    let mut options = SalvageOptions::default();
    options.output = Some(output.clone());
    options.allow_partial = true;
    match salvage(source, &options, &Stages) {
        Ok(report) => {
            show(&report);
            ExitCode::from(if report.complete { 0 } else { 3 })
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn show(report: &Report) {
    let end = |rowid: Option<i64>| rowid.map_or(String::new(), |rowid| rowid.to_string());
    for (name, table) in report.assessment.tables.iter().filter(|(_, table)| !table.internal) {
        // A name comes from the damaged file, so it is printed escaped.
        println!("{name:?}: {}, {} rows", table.status.name(), table.rows);
        for range in &table.skipped_ranges {
            println!("  skipped {}..={}: {}", end(range.first), end(range.last), range.reason.name());
        }
    }
    println!("verified: {}, complete: {}", report.verified, report.complete);
}
