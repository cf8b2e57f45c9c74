//! The same services from the standard library alone: plain reads, no signals, no owners.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// What makes a file the same file under another name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(PathBuf);

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        fs::canonicalize(path).ok().map(Self)
    }
}

/// What changes when a file is written or replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp(u64, Option<SystemTime>, Option<SystemTime>);

impl Stamp {
    pub fn new(metadata: &Metadata) -> Self {
        Self(metadata.len(), metadata.modified().ok(), metadata.created().ok())
    }
}

/// Nothing here could catch a fault in a map, so no file is mapped.
pub enum Map {}

impl Map {
    pub fn new(_file: &File, _len: u64) -> Option<Self> {
        None
    }

    pub fn bytes(&self) -> &[u8] {
        match *self {}
    }

    pub fn faults(&self) -> Vec<Range<u64>> {
        match *self {}
    }
}

pub fn is_seekable(metadata: &Metadata) -> bool {
    metadata.is_file()
}

pub fn read_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    static CURSOR: Mutex<()> = Mutex::new(());
    let _cursor = CURSOR.lock().unwrap_or_else(PoisonError::into_inner);
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}

pub fn name_from_bytes(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn mode(_metadata: &Metadata) -> Option<u32> {
    None
}

pub fn create_like(path: &Path, _like: Option<&Path>, _ordinary: &File) -> io::Result<()> {
    File::create_new(path).map(drop)
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)
}

pub fn copy_access(_model: &Metadata, _path: &Path) -> io::Result<bool> {
    Ok(true)
}

pub fn symlink(_to: &Path, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn sync_file(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).open(path)?.sync_all()
}

pub fn sync_folder(_folder: &Path) -> io::Result<()> {
    Ok(())
}

pub fn lock_owner(_path: &Path) -> Option<u32> {
    None
}

pub fn on_termination(_clean_up: fn()) {}

/// The clock stands in for the processor's time.
pub fn thread_time() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// No lock is ever had here.
#[cfg(feature = "cli")]
pub mod locks {
    use std::fs::File;
    use std::ops::Range;

    pub fn try_read_lock(_file: &File, _bytes: Range<u32>) -> bool {
        false
    }

    pub fn unlock(_file: &File, _bytes: Range<u32>) {}

    pub fn is_locked(_file: &File, _bytes: Range<u32>) -> bool {
        false
    }
}
