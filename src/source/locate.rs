//! From what the user named to the files of one database.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::archive::{self, Archive, Format};
use super::content::Signature;
use super::folder::SnapshotFolder;
use super::{ReadOptions, Sidecar, SourceFile, names};
use crate::error::{Error, ErrorKind, Result};
use crate::platform::same_file;
use crate::report::FileRole;

/// Where a database's files are. The main file may be missing.
#[derive(Clone)]
pub struct Location {
    pub main: PathBuf,
    /// A log that was named in place of the database.
    named_log: Option<(FileRole, PathBuf)>,
    /// The archive that they are members of.
    archive: Option<Arc<Archive>>,
}

impl Location {
    /// `path` is a database, a snapshot folder, or a sidecar named by mistake.
    pub fn of(path: &Path) -> Result<Self> {
        if path.is_dir() {
            let main = SnapshotFolder::read(path).and_then(|snapshot| snapshot.main(path)).ok_or_else(|| {
                let next_step = "Name the database file in it, or compare its files with `sqlite-rescue rank`.";
                Error::new(ErrorKind::NotADatabase, path, "this is a directory, and not a snapshot", next_step)
            })?;
            return Ok(Self { main, named_log: None, archive: None });
        }
        let plain = ReadOptions { no_mmap: true, ..ReadOptions::default() };
        Ok(match SourceFile::open_packed(path, FileRole::Main, &plain) {
            Ok(file) => Self::named(path, Signature::of(&file), None),
            Err(_) => Self { main: path.to_owned(), named_log: None, archive: None },
        })
    }

    /// As [`Self::of`], for a path that may lead into an archive, which is then opened.
    pub fn reach(path: &Path, role: FileRole, options: &ReadOptions) -> Result<Self> {
        let Some(archive) = archive::archive_around(path, role, options)? else { return Self::of(path) };
        let location = Self::within(archive.clone(), path);
        if location.has_main() || location.has_logs() {
            Ok(location)
        } else {
            Err(archive::no_such_member(&archive, path, options))
        }
    }

    pub(super) fn within(archive: Arc<Archive>, path: &Path) -> Self {
        match archive.start_of(path) {
            Some(start) => Self::named(path, Signature::of(&start), Some(archive)),
            None => Self { main: path.to_owned(), named_log: None, archive: Some(archive) },
        }
    }

    /// The database that is meant by `path`, where a file with this `signature` is.
    fn named(path: &Path, signature: Option<Signature>, archive: Option<Arc<Archive>>) -> Self {
        let is_file = |path: &Path| archive.as_ref().map_or_else(|| path.is_file(), |archive| archive.has(path));
        // A log's signature under any other name may be a database whose start was overwritten by its own log.
        let log = names::main_among(path, &is_file).and_then(|(role, main)| match signature {
            Some(Signature::Database) => None,
            Some(Signature::Wal) if role != FileRole::Wal2 => Some((FileRole::Wal, main)),
            Some(Signature::Journal) => Some((FileRole::Journal, main)),
            // With only the name to go by, it must be convincing: `travel-journal` can be a database.
            _ => (is_file(&main) || matches!(role, FileRole::Wal | FileRole::Wal2)).then_some((role, main)),
        });
        match log {
            Some((role, main)) => Self { main, named_log: Some((role, path.to_owned())), archive },
            None => Self { main: path.to_owned(), named_log: None, archive },
        }
    }

    /// Opens the main file, unless it is missing. If that is an archive, the location moves to the database in it.
    pub(super) fn open_main(&mut self, role: FileRole, options: &ReadOptions) -> Result<Option<SourceFile>> {
        while self.has_main() {
            let file = archive::open_stored(&self.main, role, options)?.decompressed()?;
            let inner = self.archive_in(&file)?.map(|inner| archive::only_database(&inner, options)).transpose()?;
            let Some((archive, path)) = inner.flatten() else { return Ok(Some(file)) };
            *self = Self::within(archive, &path);
        }
        Ok(None)
    }

    /// The main `file` as an archive or image, if it is one.
    pub(super) fn archive_in(&self, file: &SourceFile) -> Result<Option<Arc<Archive>>> {
        let is_in_image = self.archive.as_ref().is_some_and(|archive| archive.format == Format::Image);
        let archive = match Archive::of(file)? {
            // A file with logs beside it is a database in use, whatever is in it.
            None if !is_in_image && !self.has_logs() => Archive::search(file)?,
            archive => archive,
        };
        Ok(archive.map(archive::share))
    }

    pub(super) fn archive(&self) -> Option<&Arc<Archive>> {
        self.archive.as_ref()
    }

    /// False only if the main file is known to be missing.
    pub fn has_main(&self) -> bool {
        self.archive.as_ref().map_or_else(|| self.main.try_exists().unwrap_or(true), |archive| archive.has(&self.main))
    }

    fn has_logs(&self) -> bool {
        names::LOGS.into_iter().any(|role| self.find(role).is_some())
    }

    /// The sidecar that is there now.
    pub fn find(&self, role: FileRole) -> Option<PathBuf> {
        let named = self.named_log.as_ref().filter(|(named, _)| *named == role);
        named.map(|(_, path)| path.clone()).or_else(|| match &self.archive {
            None => names::find(&self.main, role),
            // A zip of one file is a compressed file like any other, and has its logs beside it.
            Some(archive) if archive.only_member().as_ref() == Some(&self.main) => names::find(archive.path(), role),
            Some(archive) => names::find_among(&self.main, role, &|path| archive.has(path)),
        })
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
                Ok(beside.or_else(|| self.find(role)).filter(|path| !is_same(path, wal)))
            }
            Sidecar::Path(path) if is_same(path, &self.main) => {
                Err(Error::new(ErrorKind::Usage, path, "this is the database itself", "Name its log instead."))
            }
            Sidecar::Path(path) => Ok(Some(path.clone())),
        }
    }
}

/// Whether both paths lead to one file or member.
pub fn is_same(a: &Path, b: &Path) -> bool {
    match (archive::file_around(a), archive::file_around(b)) {
        (Some(around_a), Some(around_b)) => {
            same_file(around_a, around_b) && a.strip_prefix(around_a) == b.strip_prefix(around_b)
        }
        _ => same_file(a, b),
    }
}
