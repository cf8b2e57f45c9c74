//! Telling when two paths mean the same place.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::os::{self, FileId};

/// What SQLite appends to a database's name for the files that it keeps beside it.
pub const SIDECAR_SUFFIXES: [&str; 4] = ["-wal", "-wal2", "-journal", "-shm"];

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

pub fn with_suffix(path: &Path, suffix: impl AsRef<OsStr>) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The folder that holds `path`; `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The absolute place that `path` leads to through any links, whether or not a file is there yet.
pub fn resolve(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path = folder_of(&path).join(target);
    }
    match (os::canonicalize(folder_of(&path)), path.file_name()) {
        (Ok(folder), Some(name)) => folder.join(name),
        _ => os::canonicalize(&path).unwrap_or(path),
    }
}

/// Whether both paths lead to one file, or would once it is created.
pub fn same_file(a: &Path, b: &Path) -> bool {
    match (FileId::of(a), FileId::of(b)) {
        (Some(a), Some(b)) => a == b,
        (None, None) => {
            let (a, b) = (resolve(a), resolve(b));
            os::same_name(a.file_name().unwrap_or_default(), b.file_name().unwrap_or_default())
                && FileId::of(folder_of(&a)) == FileId::of(folder_of(&b))
        }
        _ => false,
    }
}
