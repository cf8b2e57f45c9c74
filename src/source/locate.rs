//! From what the user named to the files of one database.

use std::path::{Path, PathBuf};

use super::content::Signature;
use super::folder::SnapshotFolder;
use super::{ReadOptions, Sidecar, SourceFile, names};
use crate::error::{Error, ErrorKind, Result};
use crate::platform::same_file;
use crate::report::FileRole;

/// Where a database's files are. The main file may be missing.
pub struct Location {
    pub main: PathBuf,
    /// A log that was named in place of the database.
    named_log: Option<(FileRole, PathBuf)>,
}

impl Location {
    /// `path` is a database, a snapshot folder, or a sidecar named by mistake.
    pub fn of(path: &Path) -> Result<Self> {
        if path.is_dir() {
            let main = SnapshotFolder::read(path).and_then(|snapshot| snapshot.main(path)).ok_or_else(|| {
                let next_step = "Name the database file in it, or compare its files with `sqlite-rescue rank`.";
                Error::new(ErrorKind::NotADatabase, path, "this is a directory, and not a snapshot", next_step)
            })?;
            return Ok(Self { main, named_log: None });
        }
        let itself = Self { main: path.to_owned(), named_log: None };
        let plain = ReadOptions { no_mmap: true, ..ReadOptions::default() };
        let Ok(file) = SourceFile::open_packed(path, FileRole::Main, &plain) else { return Ok(itself) };
        let log = |role, main| Self { main, named_log: Some((role, path.to_owned())) };
        let named = names::main_of(path);
        let role = match Signature::of(&file) {
            Some(Signature::Database) => return Ok(itself),
            Some(Signature::Wal) if matches!(named, Some((FileRole::Wal2, _))) => FileRole::Wal2,
            Some(Signature::Wal) => FileRole::Wal,
            Some(Signature::Journal) => FileRole::Journal,
            // With only the name to go by, it must be convincing: `travel-journal` can be a database.
            _ => match named {
                Some((role, main)) if main.is_file() || matches!(role, FileRole::Wal | FileRole::Wal2) => {
                    return Ok(log(role, main));
                }
                _ => return Ok(itself),
            },
        };
        // Under any other name, it may be a database whose start was overwritten by its own log.
        Ok(named.map_or(itself, |(_, main)| log(role, main)))
    }

    /// The sidecar that is there now.
    pub fn find(&self, role: FileRole) -> Option<PathBuf> {
        let named = self.named_log.as_ref().filter(|(named, _)| *named == role);
        named.map(|(_, path)| path.clone()).or_else(|| names::find(&self.main, role))
    }

    /// The sidecar to read. A `-wal2` goes with the `-wal`: it is left out with it, and looked for beside it first.
    pub fn choose(&self, role: FileRole, options: &ReadOptions) -> Result<Option<PathBuf>> {
        let wish = match role {
            FileRole::Wal | FileRole::Wal2 => &options.wal,
            FileRole::Journal => &options.journal,
            _ => &Sidecar::Find,
        };
        match wish {
            Sidecar::Find => Ok(self.find(role)),
            Sidecar::Ignore => Ok(None),
            Sidecar::Path(wal) if role == FileRole::Wal2 => {
                let beside = names::main_of(wal).and_then(|(_, main)| names::find(&main, role));
                Ok(beside.or_else(|| self.find(role)).filter(|path| !same_file(path, wal)))
            }
            Sidecar::Path(path) if same_file(path, &self.main) => {
                Err(Error::new(ErrorKind::Usage, path, "this is the database itself", "Name its log instead."))
            }
            Sidecar::Path(path) => Ok(Some(path.clone())),
        }
    }
}
