//! From the files and folders that were named to the copies worth probing.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::platform::{resolve, with_suffix};
use crate::report::Report;
use crate::runbook::snapshot::UNFINISHED;
use crate::source::{Location, SnapshotFolder, read_json};

/// Levels of folders that are searched, the named one included.
const DEPTH: usize = 3;

pub struct Found {
    /// What to give as a source: a database, a snapshot folder, or a log whose database is gone.
    pub path: PathBuf,
    pub main: PathBuf,
    /// The user named this very copy, not a folder around it.
    pub named: bool,
    /// It was not named, and its report shows it to be an incomplete salvage. By its content it would pass for whole.
    pub is_partial_output: bool,
}

/// Each database once, however many of its names and sidecars were met.
pub fn discover(paths: &[PathBuf]) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() && SnapshotFolder::read(path).is_none() {
            search(path, DEPTH, &mut found).map_err(|error| Error::io(path, "list the folder", error))?;
        } else {
            found.push(copy_at(path, true));
        }
    }
    let mut seen = BTreeSet::new();
    // Hard links to one file are told apart, as each name can have logs of its own.
    found.retain(|copy| seen.insert(resolve(&copy.main)));
    Ok(found)
}

fn search(folder: &Path, depth: usize, found: &mut Vec<Found>) -> std::io::Result<()> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.contains(UNFINISHED) || name.ends_with(".recovery.json") || name.ends_with("-shm") {
            continue;
        }
        if path.is_file() || SnapshotFolder::read(&path).is_some() {
            found.push(copy_at(&path, false));
        } else if depth > 1 && path.is_dir() && search(&path, depth - 1, found).is_err() {
            // It may hold the best copy, so it gets a row that says it could not be read.
            found.push(copy_at(&path, false));
        }
    }
    Ok(())
}

fn copy_at(path: &Path, named: bool) -> Found {
    let main = Location::of(path).map_or_else(|_| path.to_owned(), |location| location.main);
    let path = if path.is_dir() || !main.exists() { path.to_owned() } else { main.clone() };
    let report = read_json::<Report>(&with_suffix(&main, ".recovery.json"));
    let is_partial_output = !named && report.is_ok_and(|report| !report.complete && report.output.is_some());
    Found { path, main, named, is_partial_output }
}
