//! Read locks on bytes of a file, of the kind that SQLite takes.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// On Linux a lock can belong to its descriptor. Elsewhere it ends when the process closes any descriptor of the file.
#[cfg(any(target_os = "linux", target_os = "android"))]
const SET: libc::c_int = libc::F_OFD_SETLK;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const SET: libc::c_int = libc::F_SETLK;

/// Takes a read lock until `file` is closed. False if a writer is in the way, or the volume has no locks.
pub fn try_read_lock(file: &File, bytes: Range<u32>) -> bool {
    control(file, SET, libc::F_RDLCK as libc::c_short, bytes).is_some()
}

pub fn unlock(file: &File, bytes: Range<u32>) {
    control(file, SET, libc::F_UNLCK as libc::c_short, bytes);
}

/// Whether another process has any lock on these bytes.
pub fn is_locked(file: &File, bytes: Range<u32>) -> bool {
    let found = control(file, libc::F_GETLK, libc::F_WRLCK as libc::c_short, bytes);
    found.is_some_and(|lock| lock.l_type != libc::F_UNLCK as libc::c_short)
}

/// Whether another process is connected, which it shows by a read lock on these bytes.
pub fn is_in_use(file: &File, bytes: Range<u32>) -> bool {
    is_locked(file, bytes)
}

fn control(file: &File, command: libc::c_int, kind: libc::c_short, bytes: Range<u32>) -> Option<libc::flock> {
    // SAFETY: `flock` is plain data, and zeros in it mean offsets from the start of the file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (kind, bytes.start as libc::off_t, bytes.len() as libc::off_t);
    // SAFETY: the descriptor is open, and these commands read and write only `lock`.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock)
}
