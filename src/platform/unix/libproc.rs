//! The holders of files as macOS's libproc shows them. It cannot show a file that has been deleted.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::report::Holder;

const ALL_PIDS: u32 = 1;
/// Leaves out processes that only watch a file for changes, as Finder and Spotlight do.
const EXCLUDE_WATCHERS: u32 = 2;
const MOST_HOLDERS: usize = 4096;

unsafe extern "C" {
    /// Returns the bytes of process numbers that it has written, or -1.
    fn proc_listpidspath(kind: u32, of: u32, path: *const c_char, flags: u32, pids: *mut c_void, bytes: c_int)
    -> c_int;
}

/// The other processes that hold one of `paths`, the first of which is the main file; and whether every process that
/// could be writing it was looked at.
pub fn search(paths: &[PathBuf]) -> (Vec<Holder>, bool) {
    // SAFETY: the call has no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    // Only root sees the files of other users' processes.
    let is_shared = |path: &PathBuf| path.metadata().is_ok_and(|it| it.uid() != user || it.mode() & 0o022 != 0);
    let (mut found, mut checked) = (Vec::new(), user == 0 || !paths.first().is_some_and(is_shared));
    for path in paths.iter().filter(|path| path.exists()) {
        let pids = pids_holding(path);
        checked &= pids.is_some();
        found.extend(pids.into_iter().flatten().filter(|&pid| pid != std::process::id()).map(|pid| {
            let path = path.to_string_lossy().into_owned();
            Holder { pid, command: command(pid), path, deleted: false, descriptor: None }
        }));
    }
    (found, checked)
}

fn pids_holding(path: &Path) -> Option<Vec<u32>> {
    let (path, mut pids) = (CString::new(path.as_os_str().as_bytes()).ok()?, vec![0u32; MOST_HOLDERS]);
    let room = size_of_val(&pids[..]) as c_int;
    // SAFETY: the path ends in a NUL, and the buffer has the size that is passed.
    let bytes =
        unsafe { proc_listpidspath(ALL_PIDS, 0, path.as_ptr(), EXCLUDE_WATCHERS, pids.as_mut_ptr().cast(), room) };
    pids.truncate(usize::try_from(bytes).ok()? / size_of::<u32>());
    Some(pids)
}

pub fn command(pid: u32) -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has the size that is passed.
    let len = unsafe { libc::proc_name(pid as c_int, name.as_mut_ptr().cast(), name.len() as u32) };
    let name = usize::try_from(len).ok().filter(|&len| len > 0).and_then(|len| name.get(..len));
    name.map_or_else(|| "unknown".into(), |name| String::from_utf8_lossy(name).into_owned())
}
