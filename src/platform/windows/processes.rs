//! The holders of files as the Restart Manager shows them.

use std::path::{Path, PathBuf};
use std::ptr;

use windows_sys::Win32::Foundation::{ERROR_MORE_DATA, ERROR_SUCCESS};
use windows_sys::Win32::System::RestartManager::{
    CCH_RM_SESSION_KEY, RM_PROCESS_INFO, RmEndSession, RmGetList, RmRegisterResources, RmStartSession,
};

use super::wide;
use crate::report::Holder;

/// The list can grow between the call that counts it and the one that reads it.
const TRIES: usize = 4;

/// The other processes on this machine that hold one of `paths`, and whether the Restart Manager answered for each.
pub fn search(paths: &[PathBuf]) -> (Vec<Holder>, bool) {
    let (mut found, mut checked) = (Vec::new(), true);
    // A session does not say which of its files a process holds, so each file gets its own.
    for path in paths.iter().filter(|path| path.is_file()) {
        let processes = Session::start().and_then(|session| session.processes_holding(path));
        checked &= processes.is_some();
        for process in processes.into_iter().flatten().filter(|it| it.Process.dwProcessId != std::process::id()) {
            let name = process.strAppName.split(|&unit| unit == 0).next().unwrap_or_default();
            let (command, path) = (String::from_utf16_lossy(name), path.to_string_lossy().into_owned());
            found.push(Holder { pid: process.Process.dwProcessId, command, path, deleted: false, descriptor: None });
        }
    }
    (found, checked)
}

/// A process that the Restart Manager did not list has no number, and so no name.
pub fn command(_pid: u32) -> String {
    "unknown".into()
}

struct Session(u32);

impl Session {
    fn start() -> Option<Self> {
        let (mut handle, mut key) = (0, [0; CCH_RM_SESSION_KEY as usize + 1]);
        // SAFETY: the call writes the handle, and a key of at most that length with its NUL.
        (unsafe { RmStartSession(&mut handle, 0, key.as_mut_ptr()) } == ERROR_SUCCESS).then(|| Self(handle))
    }

    fn processes_holding(&self, path: &Path) -> Option<Vec<RM_PROCESS_INFO>> {
        let path = wide(path);
        // SAFETY: one path is passed, which ends in a NUL, and no processes or services.
        let registered = unsafe { RmRegisterResources(self.0, 1, &path.as_ptr(), 0, ptr::null(), 0, ptr::null()) };
        (registered == ERROR_SUCCESS).then_some(())?;
        let mut processes = Vec::new();
        for _ in 0..TRIES {
            let (mut needed, mut count, mut reasons) = (0, processes.len() as u32, 0);
            let list = if processes.is_empty() { ptr::null_mut() } else { processes.as_mut_ptr() };
            // SAFETY: the list has room for `count` entries, and the other pointers are to live locals.
            match unsafe { RmGetList(self.0, &mut needed, &mut count, list, &mut reasons) } {
                ERROR_SUCCESS => return Some(processes.into_iter().take(count as usize).collect()),
                ERROR_MORE_DATA => processes.resize(needed as usize, RM_PROCESS_INFO::default()),
                _ => break,
            }
        }
        None
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the session is open, and is ended once.
        unsafe { RmEndSession(self.0) };
    }
}
