//! Files, owners and locks on Unix.

#[cfg(feature = "cli")]
pub mod locks;
mod map;
#[cfg_attr(target_os = "macos", path = "libproc.rs")]
#[cfg_attr(not(target_os = "macos"), path = "proc_files.rs")]
pub mod processes;
mod signals;

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::fs::{chown, fchown};
use std::path::Path;
use std::time::Duration;

pub use std::fs::canonicalize;
pub use std::os::unix::fs::symlink;

pub use map::Map;
pub use signals::on_termination;

/// What makes a file the same file under another name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileId {
    Inode { device: u64, inode: u64 },
    BlockDevice(u64),
}

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::new)
    }

    fn new(metadata: &Metadata) -> Self {
        if metadata.file_type().is_block_device() {
            return Self::BlockDevice(metadata.rdev());
        }
        Self::Inode { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// What changes when a file is written or replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp(FileId, u64, [i64; 4]);

impl Stamp {
    pub fn new(metadata: &Metadata) -> Self {
        let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
        Self(FileId::new(metadata), metadata.len(), times)
    }
}

/// An ordinary file or a block device.
pub fn is_seekable(metadata: &Metadata) -> bool {
    metadata.is_file() || metadata.file_type().is_block_device()
}

/// Fills `buffer` or fails.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// The reverse of [`OsStr::as_encoded_bytes`].
pub fn name_from_bytes(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).to_owned()
}

/// Whether two names in one folder would be one file. Volumes on macOS usually ignore case.
pub fn same_name(a: &OsStr, b: &OsStr) -> bool {
    a == b || (cfg!(target_os = "macos") && a.to_string_lossy().to_lowercase() == b.to_string_lossy().to_lowercase())
}

/// Whether a byte of an archive member's name can stand in one part of a path.
pub fn suits_a_name(_byte: u8) -> bool {
    true
}

/// The permission bits.
pub fn mode(metadata: &Metadata) -> Option<u32> {
    Some(metadata.mode() & 0o777)
}

/// Creates a file that is no more open than `like`, nor than the `ordinary` new file that shows the umask.
pub fn create_like(path: &Path, like: Option<&Path>, ordinary: &File) -> io::Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    let shared = match like.map(fs::metadata) {
        None => 0o066,
        Some(Err(_)) => 0,
        Some(Ok(like)) if fchown(&file, None, Some(like.gid())).is_ok() => like.mode() & 0o066,
        // Under another group, only what both the model's group and everyone else may do is safe.
        Some(Ok(like)) => (like.mode() >> 3 & like.mode() & 0o006) * 0o011,
    };
    // A volume without modes refuses, which leaves the file as private as it can be there.
    let _ = file.set_permissions(Permissions::from_mode(0o600 | shared & ordinary.metadata()?.mode()));
    Ok(())
}

/// Creates a folder that only its owner can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Gives `path` the owner, group and mode of `model`. False if this user may not give it that owner and group.
pub fn copy_access(_model_path: &Path, model: &Metadata, path: &Path) -> io::Result<bool> {
    let now = fs::metadata(path)?;
    let owned = (now.uid(), now.gid()) == (model.uid(), model.gid())
        || chown(path, Some(model.uid()), Some(model.gid())).is_ok();
    if mode(&now) != mode(model) {
        fs::set_permissions(path, Permissions::from_mode(model.mode() & 0o777))?;
    }
    Ok(owned)
}

pub fn sync_file(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Makes the names in `folder` durable, where the volume and the folder's mode allow it.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match sync_file(folder) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
        result => result,
    }
}

/// The processor time that this thread has used. A slow disk or a sleeping machine adds nothing to it.
pub fn thread_time() -> Duration {
    // SAFETY: `timespec` is plain data, and the call writes only to it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Another process that has a lock on the file; 0 for one that has no number here. Takes no lock itself.
pub fn lock_owner(path: &Path) -> Option<u32> {
    let file = fs::metadata(path).ok().filter(Metadata::is_file).and_then(|_| File::open(path).ok())?;
    // SAFETY: `flock` is plain data, and zeros in it mean the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as libc::c_short;
    // SAFETY: the descriptor is open, and F_GETLK writes only to `lock`.
    let asked = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETLK, &raw mut lock) };
    let pid = u32::try_from(lock.l_pid).unwrap_or(0);
    (asked == 0 && lock.l_type != libc::F_UNLCK as libc::c_short).then_some(pid)
}
