//! The tests in `tests/older_sqlite`, whose application is Python with the system's SQLite.
//!
//! `RESCUE_DIFFERENTIAL` is the number of seeds, and `RESCUE_FIRST_SEED` the first.

use std::path::Path;
use std::process::Command;

use crate::workdir::Run;

const BINARY: &str = env!("CARGO_BIN_EXE_sqlite-rescue");

fn python(arguments: &[&str]) -> Run {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/older_sqlite");
    Run::of(Command::new("python3").arg("-B").args(arguments).current_dir(folder).env("RESCUE_BINARY", BINARY)).exits(0)
}

#[test]
fn what_it_computes_otherwise_is_kept() {
    python(&["test_cases.py"]).says("OK");
}

#[test]
fn random_databases_read_the_same_after_a_salvage() {
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.to_owned());
    let (count, first) = (setting("RESCUE_DIFFERENTIAL", "30"), setting("RESCUE_FIRST_SEED", "1"));
    println!("{}", python(&["differential.py", BINARY, &count, &first]).says("healthy and identical").out);
}
