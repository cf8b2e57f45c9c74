//! A source's files, opened read-only and never by SQLite.

mod allowance;
mod archive;
mod bytes;
mod compression;
mod content;
mod file;
mod folder;
mod guard;
mod image;
mod json;
#[cfg(feature = "cli")]
pub mod live;
mod locate;
mod members;
pub mod names;
mod options;
mod raw;
mod scratch;
mod script;
mod threads;
mod window;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use archive::{file_around, open_file};
pub use compression::Ending;
pub use content::{Signature, is_another_format, looks_random};
pub use file::SourceFile;
pub use folder::{CHECKSUMS, MANIFEST, SnapshotFolder, file_named};
pub use guard::Inputs;
pub use json::read_json;
pub use locate::{Location, is_same};
pub use members::{each_archived, open_to_copy};
pub use options::{ReadOptions, Sidecar};
pub use raw::pieces;
pub use script::{not_text, script_text};
pub use threads::with_threads;
pub use window::Window;

use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding, Findings};
use crate::format::ByteSource;
use crate::platform::{self, folder_of};
use crate::report::{FileRole, Holder};

/// A database file with its logs.
#[derive(Clone)]
pub struct Source {
    /// No bytes if it is missing or empty, which is accepted only where there is a log.
    pub main: SourceFile,
    pub wal: Option<SourceFile>,
    /// The second WAL of a database in wal2 mode.
    pub wal2: Option<SourceFile>,
    pub journal: Option<SourceFile>,
    /// It holds no rows, so the source is whole without it, and it is not among the [`Self::files`].
    pub shm: Option<SourceFile>,
    /// `None` for a source in memory.
    location: Option<Location>,
    /// The logs that were looked for and not there.
    absent: Vec<FileRole>,
    /// The logs that are there, but were left out on request.
    ignored: Vec<PathBuf>,
    snapshot: Option<SnapshotFolder>,
}

impl Source {
    /// Opens a database or member, an archive of one database, a snapshot folder, or the database of a sidecar.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        let source = Self::open_without_shm(path, options)?;
        let location = source.location.as_ref().filter(|_| options.wal != Sidecar::Ignore);
        let shm = location.and_then(|it| open_file(&it.find(FileRole::Shm)?, FileRole::Shm, options).ok());
        Ok(Self { shm, ..source })
    }

    fn open_without_shm(path: &Path, options: &ReadOptions) -> Result<Self> {
        Self::open_at(Location::reach(path, FileRole::Main, options)?, options, FileRole::Main)
    }

    /// Opens an older copy, with the logs beside it whatever `options` says of the source's.
    pub fn open_backup(path: &Path, options: &ReadOptions) -> Result<Self> {
        let options = ReadOptions { wal: Sidecar::Find, journal: Sidecar::Find, ..options.clone() };
        let mut source = Self::open_at(Location::reach(path, FileRole::Backup, &options)?, &options, FileRole::Backup)?;
        [&mut source.wal, &mut source.wal2, &mut source.journal]
            .into_iter()
            .flatten()
            .for_each(|log| log.set_role(FileRole::Backup));
        Ok(source)
    }

    fn open_at(mut location: Location, options: &ReadOptions, role: FileRole) -> Result<Self> {
        let main = location.open_main(role, options)?;
        let (mut absent, mut ignored) = (Vec::new(), Vec::new());
        let mut open_log = |role| {
            let chosen = location.choose(role, options)?;
            match location.find(role) {
                None => absent.push(role),
                Some(found) if chosen.as_ref().is_some_and(|chosen| is_same(chosen, &found)) => {}
                Some(found) => ignored.push(found),
            }
            chosen.map(|path| open_file(&path, role, options)).transpose()
        };
        let wal = open_log(FileRole::Wal)?;
        let wal2 = open_log(FileRole::Wal2)?;
        let journal = open_log(FileRole::Journal)?;
        let has_log = wal.iter().chain(&wal2).chain(&journal).any(|log| log.size() > 0);
        let main = match main {
            Some(main) => main,
            None if has_log => SourceFile::missing(&location.main, role, options),
            None => open_file(&location.main, role, options)?,
        };
        if main.size() == 0 && !has_log {
            let packed = main.metadata().is_some_and(|metadata| metadata.len() > 0);
            let cause = if packed { "the archive is empty, or cut off at its start" } else { "the file is empty" };
            let next_step = "It holds nothing to recover; run `sqlite-rescue rank` on your backups.";
            return Err(Error::new(ErrorKind::NotADatabase, &location.main, cause, next_step));
        }
        let snapshot = SnapshotFolder::read(folder_of(main.on_disk().path()));
        Ok(Self { main, wal, wal2, journal, shm: None, location: Some(location), absent, ignored, snapshot })
    }

    /// The same source, with each log read as the file that `change` makes of it.
    pub fn with_logs(&self, change: impl Fn(&SourceFile) -> Result<SourceFile>) -> Result<Self> {
        let changed = |log: &Option<SourceFile>| log.as_ref().map(&change).transpose();
        Ok(Self {
            wal: changed(&self.wal)?,
            wal2: changed(&self.wal2)?,
            journal: changed(&self.journal)?,
            ..self.clone()
        })
    }

    /// A source that exists only in memory.
    #[cfg(any(test, feature = "fuzzing", feature = "workloads"))]
    pub fn from_bytes(main: Vec<u8>, wal: Option<Vec<u8>>, journal: Option<Vec<u8>>) -> Self {
        Self {
            main: SourceFile::from_bytes("memory.db", FileRole::Main, main),
            wal: wal.map(|bytes| SourceFile::from_bytes("memory.db-wal", FileRole::Wal, bytes)),
            wal2: None,
            journal: journal.map(|bytes| SourceFile::from_bytes("memory.db-journal", FileRole::Journal, bytes)),
            shm: None,
            location: None,
            absent: Vec::new(),
            ignored: Vec::new(),
            snapshot: None,
        }
    }

    /// The main file first.
    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        [&self.main].into_iter().chain(self.logs())
    }

    /// The `-wal2` file or the `-wal` file.
    pub fn wal_file(&self, second: bool) -> Option<&SourceFile> {
        if second { self.wal2.as_ref() } else { self.wal.as_ref() }
    }

    fn logs(&self) -> impl Iterator<Item = &SourceFile> {
        self.wal.iter().chain(&self.wal2).chain(&self.journal)
    }

    /// No file has changed since it was opened, and no log has appeared.
    pub fn unchanged(&self) -> bool {
        self.files().all(SourceFile::unchanged) && self.new_logs().next().is_none()
    }

    fn new_logs(&self) -> impl Iterator<Item = PathBuf> {
        self.absent.iter().filter_map(|&role| self.location.as_ref()?.find(role))
    }

    /// What has been noticed about the files so far. Ask after the last read.
    pub fn findings(&self) -> Findings {
        let mut findings = Findings::default();
        let of_logs = self.logs().flat_map(|log| log.findings(true));
        // The members of one archive share its faults.
        let mut seen = BTreeSet::new();
        let of_files = self.main.findings(false).into_iter().chain(of_logs);
        of_files.filter(|finding| seen.insert(finding.clone())).for_each(|finding| findings.push(finding));
        let mut note =
            |code, path: &Path, what| findings.push(Finding::new(code, format!("{} {what}.", path.display())));
        if self.main.size() == 0 {
            note(Code::MainMissing, self.main.path(), "is empty or missing, so only its log supplies pages");
        }
        if self.snapshot.as_ref().is_some_and(|snapshot| snapshot.unchanged == Some(false)) {
            note(Code::MixedAges, self.main.path(), "was copied while it was being written to");
        }
        let on_disk = self.main.on_disk().path();
        let is_its_snapshot = |it: &&SnapshotFolder| {
            it.main(folder_of(on_disk)).is_some_and(|main| main.file_name() == on_disk.file_name())
        };
        if let Some(snapshot) = self.snapshot.as_ref().filter(is_its_snapshot) {
            for path in
                snapshot.tampered(folder_of(on_disk), &self.files().map(SourceFile::on_disk).collect::<Vec<_>>())
            {
                note(Code::SnapshotAltered, &path, "is missing or has changed since the snapshot was taken");
            }
        }
        self.ignored.iter().for_each(|log| note(Code::LogIgnored, log, "was left out on request"));
        self.new_logs().for_each(|log| note(Code::SourceChanged, &log, "appeared while the database was being read"));
        findings
    }

    /// The other processes that have one of the files open, and whether every process could be looked at.
    pub fn holders(&self) -> (Vec<Holder>, bool) {
        if self.location.is_none() {
            return (Vec::new(), true);
        }
        platform::holders(self.main.on_disk().path(), &self.logs().map(|log| log.on_disk().path()).collect::<Vec<_>>())
    }

    /// Says what the source is instead, once no SQLite page has been found in it.
    pub fn explain_foreign_content(&self) -> Error {
        let path = self.main.path();
        if !self.main.unreadable().is_empty() {
            let next_step = "Copy it off the failing disk with a tool such as ddrescue, and salvage the copy.";
            return Error::new(ErrorKind::Io, path, "reads fail, and what can be read has no SQLite page", next_step);
        }
        let option = match Signature::of(&self.main) {
            Some(Signature::Wal) => "wal",
            Some(Signature::Journal) => "journal",
            _ => return content::explain(path, &self.main),
        };
        let next_step = format!("Name the database, and give this file with --{option}.");
        Error::new(ErrorKind::NotADatabase, path, format!("this is a database's -{option} file"), next_step)
    }
}
