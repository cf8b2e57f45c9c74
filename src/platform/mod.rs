//! What depends on the operating system. Every platform `cfg` is in this folder.

mod holders;
mod paths;
mod pending;

#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as os;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as os;

use std::path::Path;

pub use holders::holders;
#[cfg(feature = "cli")]
pub use os::locks;
pub use os::{
    Map, Stamp, copy_access, create_private_folder, is_seekable, mode, name_from_bytes, read_at, suits_a_name, symlink,
    sync_file, sync_folder, thread_time,
};
pub use paths::{SIDECAR_SUFFIXES, folder_of, resolve, same_file, with_suffix};
pub use pending::{PendingFile, clean_up_on_signals};

use crate::error::{Error, ErrorKind, Result};
use crate::words::size_text;

/// Whether commands are printed for PowerShell, and not for a POSIX shell.
#[cfg(feature = "cli")]
pub const HAS_POWERSHELL: bool = cfg!(windows);

/// The bytes that this user may still write in `folder`, if the volume tells.
pub fn free_space(folder: &Path) -> Option<u64> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    // Some network and virtual file systems report a size of zero.
    fs4::statvfs(folder).ok().filter(|volume| volume.total_space() > 0).map(|volume| volume.available_space())
}

/// Fails if `folder` is known to have less room than `bytes`.
pub fn require_space(folder: &Path, bytes: u64) -> Result<()> {
    match free_space(folder) {
        Some(free) if free < bytes => Err(Error::new(
            ErrorKind::NoSpace,
            folder,
            format!("this needs about {} of free space, and there is {}", size_text(bytes), size_text(free)),
            "Free some space or choose another volume, then run this again.",
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_little_room_is_refused() {
        assert!(require_space(Path::new(""), 1).is_ok());
        assert_eq!(require_space(Path::new("."), u64::MAX).unwrap_err().kind(), ErrorKind::NoSpace);
        assert_eq!([1023, 1536, 5 << 30].map(size_text), ["1023 bytes", "1.5 KiB", "5.0 GiB"]);
    }
}
