//! Writes the cases of `corpus/`, there or in the folder given.

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    let default = || PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../corpus"));
    let folder = std::env::args_os().nth(1).map_or_else(default, PathBuf::from);
    sqlite_rescue_testkit::corpus::cases().iter().try_for_each(|case| case.write(&folder))
}
