//! The names under which SQLite and operators keep a database's sidecars.

use std::path::{Path, PathBuf};

use crate::platform::{name_from_bytes, resolve};
use crate::report::FileRole;

/// The sidecars that can hold rows.
pub const LOGS: [FileRole; 3] = [FileRole::Wal, FileRole::Wal2, FileRole::Journal];
pub const SIDECARS: [FileRole; 4] = [FileRole::Wal, FileRole::Wal2, FileRole::Journal, FileRole::Shm];

/// The empty one is last, as every name ends with it.
const PACKED: [&str; 8] = [".gz", ".zst", ".gzip", ".zstd", ".xz", ".bz2", ".zip", ""];

/// Says whether a file is at a path: on disk, or in an archive.
pub type IsFile<'a> = &'a dyn Fn(&Path) -> bool;

/// What SQLite appends to the database's name.
pub fn suffix(role: FileRole) -> &'static str {
    match role {
        FileRole::Wal => "-wal",
        FileRole::Wal2 => "-wal2",
        FileRole::Journal => "-journal",
        FileRole::Shm => "-shm",
        FileRole::Main | FileRole::Backup => "",
    }
}

/// A file name without its extension for compression, and that extension.
fn split(path: &Path) -> (&[u8], &'static str) {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    PACKED.into_iter().find_map(|packed| Some((name.strip_suffix(packed.as_bytes())?, packed))).unwrap_or((name, ""))
}

fn sibling(path: &Path, parts: &[&[u8]]) -> PathBuf {
    path.with_file_name(name_from_bytes(&parts.concat()))
}

/// Whether a copy's name may consist of an original name and a tag, as `state.db` and `.bak` do.
fn is_tagged(original: &[u8], tag: &[u8]) -> bool {
    tag.first().is_none_or(|first| !first.is_ascii_alphanumeric() && original.iter().skip(1).any(|&byte| byte == b'.'))
}

/// Every place where this sidecar of `main` may be, the likeliest first.
pub fn places(main: &Path, role: FileRole) -> Vec<PathBuf> {
    // SQLite follows a link, and keeps the sidecars beside the real file.
    let mut places = if main.is_symlink() { places_beside(&resolve(main), role, &Path::exists) } else { Vec::new() };
    places.extend(places_beside(main, role, &Path::exists));
    places
}

fn places_beside(main: &Path, role: FileRole, exists: IsFile<'_>) -> Vec<PathBuf> {
    let ((stem, own), suffix) = (split(main), suffix(role).as_bytes());
    let mut places = vec![sibling(main, &[stem, own.as_bytes(), suffix])];
    // With `state.db` and `state.db.gz` side by side, neither gets the other's log.
    let unclaimed = |packed: &&str| *packed != own && !exists(&sibling(main, &[stem, packed.as_bytes()]));
    for packed in [own].into_iter().chain(PACKED.into_iter().filter(unclaimed)) {
        let cuts = (1..=stem.len()).rev().map(|at| stem.split_at(at)).filter(|(head, tag)| is_tagged(head, tag));
        places.extend(cuts.map(|(head, tag)| sibling(main, &[head, suffix, tag, packed.as_bytes()])));
    }
    places.dedup();
    places
}

/// The sidecar that is beside `main` now.
pub fn find(main: &Path, role: FileRole) -> Option<PathBuf> {
    places(main, role).into_iter().find(|place| place.is_file())
}

/// As [`find`], in an archive.
pub fn find_among(main: &Path, role: FileRole, is_file: IsFile<'_>) -> Option<PathBuf> {
    places_beside(main, role, is_file).into_iter().find(|place| is_file(place))
}

/// If `path` is named as a sidecar: of which kind, and of which main file. That file need not exist.
pub fn main_of(path: &Path) -> Option<(FileRole, PathBuf)> {
    main_among(path, &Path::is_file)
}

/// As [`main_of`], in an archive.
pub fn main_among(path: &Path, is_file: IsFile<'_>) -> Option<(FileRole, PathBuf)> {
    let (stem, own) = split(path);
    SIDECARS.into_iter().find_map(|role| {
        let at = memchr::memmem::rfind(stem, suffix(role).as_bytes()).filter(|&at| at > 0)?;
        let (head, tag) = (&stem[..at], &stem[at + suffix(role).len()..]);
        let main = |packed: &str| sibling(path, &[head, tag, packed.as_bytes()]);
        let existing = || [own].into_iter().chain(PACKED).map(main).find(|main| is_file(main));
        is_tagged(head, tag).then(|| (role, existing().unwrap_or_else(|| main(own))))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn main_files_and_logs_find_each_other() {
        for (main, wal) in [
            ("state", "state-wal"),
            ("my state: 1.db", "my state: 1.db-wal"),
            ("state.db.bak-20260901_075905", "state.db.bak-20260901_075905-wal"),
            ("state.db.bak-20260901_075905", "state.db-wal.bak-20260901_075905"),
            ("state.db.bak", "state.db-wal.bak"),
            ("state.db~", "state.db-wal~"),
            ("state.db.gz", "state.db-wal.gz"),
            ("state.db.gz", "state.db.gz-wal"),
            ("state.db.zst", "state.db-wal"),
            ("state.db", "state.db-wal.zst"),
            ("state.db.1.gz", "state.db-wal.1.gz"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let [main, wal] = [main, wal].map(|name| folder.path().join(name));
            [&main, &wal].iter().for_each(|path| fs::write(path, "x").unwrap());
            assert_eq!(find(&main, FileRole::Wal).as_ref(), Some(&wal));
            assert_eq!(main_of(&wal), Some((FileRole::Wal, main)));
        }
    }

    #[test]
    fn a_copy_does_not_get_the_live_log() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        for name in ["a.db", "a.db-wal", "a.db.gz", "a.db.bak", "a-journal.db"] {
            fs::write(path(name), "x").unwrap();
        }
        assert_eq!(find(&path("a.db.gz"), FileRole::Wal), None);
        assert_eq!(find(&path("a.db.bak"), FileRole::Wal), None);
        assert_eq!(find(&path("a.db"), FileRole::Journal), None);
        assert_eq!(main_of(&path("a-journal.db")), None);
    }
}
