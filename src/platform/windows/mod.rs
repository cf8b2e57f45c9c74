//! Files, names and the console on Windows.

mod access;
#[cfg(feature = "cli")]
pub mod locks;
pub mod processes;

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

pub use access::{copy_access, create_like, create_private_folder};
pub use dunce::canonicalize;
use windows_sys::Win32::Foundation::{ERROR_SHARING_VIOLATION, FILETIME, STATUS_CONTROL_C_EXIT};
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_DELETE, FILE_SHARE_READ};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Threading::{GetCurrentThread, GetThreadTimes};
use windows_sys::core::BOOL;

/// The sharing with which a file cannot be opened while anyone has it open for writing. SQLite tries again if its own
/// opening meets such a handle.
const NO_WRITERS: u32 = FILE_SHARE_READ | FILE_SHARE_DELETE;

/// What makes a file the same file under another name: its volume, and its number there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(file_id::FileId);

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        file_id::get_file_id(path).ok().map(Self)
    }
}

/// What changes when a file is written or replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp([u64; 3]);

impl Stamp {
    pub fn new(metadata: &Metadata) -> Self {
        Self([metadata.len(), metadata.last_write_time(), metadata.creation_time()])
    }
}

/// No source is mapped: a map would keep the application from shortening its file, and would end us on a bad sector.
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

/// Fills `buffer` or fails. Each read carries its own offset, so threads need no lock.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < buffer.len() {
        match file.seek_read(&mut buffer[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => done += len,
        }
    }
    Ok(())
}

/// The reverse of [`OsStr::as_encoded_bytes`], for every name that is valid Unicode.
pub fn name_from_bytes(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Whether two names in one folder would be one file. Windows ignores case, and dots and spaces at the end.
pub fn same_name(a: &OsStr, b: &OsStr) -> bool {
    let plain = |name: &OsStr| name.to_string_lossy().trim_end_matches(['.', ' ']).to_uppercase();
    plain(a) == plain(b)
}

/// Whether a byte of an archive member's name can stand in one part of a path. A colon would name a drive or a stream.
pub fn suits_a_name(byte: u8) -> bool {
    byte >= b' ' && !br#"<>:"\|?*"#.contains(&byte)
}

pub fn mode(_metadata: &Metadata) -> Option<u32> {
    None
}

/// SQLite on Windows looks for a log beside a link, not beside the file that it leads to, so a link is of no use.
pub fn symlink(_to: &Path, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn sync_file(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path)?.sync_all()
}

/// NTFS logs changes to names, in their order.
pub fn sync_folder(_folder: &Path) -> io::Result<()> {
    Ok(())
}

/// 0 if some process has the file open for writing, even one on another machine; Windows does not say which.
pub fn lock_owner(path: &Path) -> Option<u32> {
    let refusal = File::options().read(true).share_mode(NO_WRITERS).open(path).err()?;
    is_sharing_violation(&refusal).then_some(0)
}

fn is_sharing_violation(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32)
}

/// Runs `clean_up` on Ctrl-C, on Ctrl-Break and when the console is closed, then ends the process as Windows would.
pub fn on_termination(clean_up: fn()) {
    static CLEAN_UP: OnceLock<fn()> = OnceLock::new();
    extern "system" fn handle(_event: u32) -> BOOL {
        CLEAN_UP.get().iter().for_each(|clean_up| clean_up());
        std::process::exit(STATUS_CONTROL_C_EXIT)
    }
    if CLEAN_UP.set(clean_up).is_ok() {
        // SAFETY: the handler is an ordinary function, which Windows runs on a thread of its own.
        unsafe { SetConsoleCtrlHandler(Some(handle), 1) };
    }
}

/// The processor time that this thread has used. A slow disk or a sleeping machine adds nothing to it.
pub fn thread_time() -> Duration {
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle of the current thread is always valid, and the call writes only to the four locals.
    unsafe { GetThreadTimes(GetCurrentThread(), &mut start, &mut end, &mut kernel, &mut user) };
    let ticks = |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    Duration::from_nanos((ticks(kernel) + ticks(user)) * 100)
}

/// Text as Windows' functions take it.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}
