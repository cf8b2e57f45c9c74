//! Read locks on bytes of a file, of the kind that SQLite takes.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Foundation::{CloseHandle, GENERIC_READ, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, ReOpenFile, UnlockFile};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::{NO_WRITERS, is_sharing_violation};

/// Takes a read lock until `file` is closed. False if a writer is in the way, or the volume has no locks.
pub fn try_read_lock(file: &File, bytes: Range<u32>) -> bool {
    let mut start = OVERLAPPED::default();
    start.Anonymous.Anonymous.Offset = bytes.start;
    // SAFETY: the handle is open and synchronous, so the call is done with `start` when it returns.
    unsafe { LockFileEx(file.as_raw_handle(), LOCKFILE_FAIL_IMMEDIATELY, 0, bytes.len() as u32, 0, &mut start) != 0 }
}

pub fn unlock(file: &File, bytes: Range<u32>) {
    // SAFETY: the handle is open, and no memory is passed.
    unsafe { UnlockFile(file.as_raw_handle(), bytes.start, 0, bytes.len() as u32, 0) };
}

/// Whether another process has a write lock on these bytes. SQLite asks in the same way.
pub fn is_locked(file: &File, bytes: Range<u32>) -> bool {
    let is_free = try_read_lock(file, bytes.clone());
    if is_free {
        unlock(file, bytes);
    }
    !is_free
}

/// Whether another process is connected. Only a write lock could show its read lock, and that would mislead a process
/// that connects just then. So this asks whether anyone has the file open for writing.
pub fn is_in_use(file: &File, _bytes: Range<u32>) -> bool {
    // SAFETY: the handle is open, and the second one is closed at once.
    unsafe {
        let second = ReOpenFile(file.as_raw_handle(), GENERIC_READ, NO_WRITERS, 0);
        if second == INVALID_HANDLE_VALUE {
            return is_sharing_violation(&io::Error::last_os_error());
        }
        CloseHandle(second);
    }
    false
}
