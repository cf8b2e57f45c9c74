//! Bytes that we keep ourselves, as one of SQLite's open files.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, ptr, slice};

use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file};

/// A file that no other process has open. SQLite's sorter uses its files from several threads.
pub trait Backing: Send {
    fn len(&self) -> u64;

    /// How many of `len` bytes from `offset` on the file has.
    fn present(&self, offset: u64, len: usize) -> usize {
        self.len().saturating_sub(offset).min(len as u64) as usize
    }

    /// Fills as much of `buffer` as the file reaches, and says how much that is.
    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// An `Interrupted` error says that the file may not grow so far.
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    fn truncate(&mut self, len: u64) -> io::Result<()>;

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// A transaction starts. Since the last one, another of our connections may have written.
    fn catch_up(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// A page that SQLite may use where it lies, for as long as the file is open.
    fn fetch(&mut self, _offset: u64, _len: usize) -> Option<&[u8]> {
        None
    }
}

#[repr(C)]
pub struct StoreFile {
    base: sqlite3_file,
    store: Arc<Mutex<dyn Backing>>,
}

impl StoreFile {
    pub fn new(store: Arc<Mutex<dyn Backing>>) -> Self {
        Self { base: sqlite3_file { pMethods: &METHODS }, store }
    }
}

static METHODS: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 3,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(ignore),
    xFileSize: Some(size),
    xLock: Some(lock),
    xUnlock: Some(ignore),
    xCheckReservedLock: Some(unlocked),
    xFileControl: Some(control),
    xSectorSize: Some(answer::<4096>),
    xDeviceCharacteristics: Some(answer::<{ ffi::SQLITE_IOCAP_POWERSAFE_OVERWRITE }>),
    xShmMap: None,
    xShmLock: None,
    xShmBarrier: None,
    xShmUnmap: None,
    xFetch: Some(fetch),
    xUnfetch: Some(unfetch),
};

/// # Safety
/// `file` is an open [`StoreFile`].
unsafe fn store<'a>(file: *mut sqlite3_file) -> MutexGuard<'a, dyn Backing + 'static> {
    // SAFETY: the file holds its store until it is closed.
    unsafe { &(*file.cast::<StoreFile>()).store }.lock().unwrap_or_else(PoisonError::into_inner)
}

fn code(result: io::Result<()>) -> c_int {
    use io::ErrorKind::{FileTooLarge, Interrupted, QuotaExceeded, StorageFull};
    match result.map_err(|error| error.kind()) {
        Ok(()) => SQLITE_OK,
        Err(StorageFull | QuotaExceeded | FileTooLarge) => ffi::SQLITE_FULL,
        Err(Interrupted) => ffi::SQLITE_INTERRUPT,
        Err(_) => ffi::SQLITE_IOERR,
    }
}

unsafe extern "C" fn read(file: *mut sqlite3_file, buffer: *mut c_void, len: c_int, offset: i64) -> c_int {
    // SAFETY: SQLite passes our file and room for `len` bytes, which are zeroed before they become a slice.
    let (mut store, buffer) = unsafe {
        buffer.cast::<u8>().write_bytes(0, len as usize);
        (store(file), slice::from_raw_parts_mut(buffer.cast(), len as usize))
    };
    match store.read(offset as u64, buffer) {
        Ok(read) if read < buffer.len() => ffi::SQLITE_IOERR_SHORT_READ,
        result => code(result.map(drop)),
    }
}

unsafe extern "C" fn write(file: *mut sqlite3_file, bytes: *const c_void, len: c_int, offset: i64) -> c_int {
    // SAFETY: SQLite passes our file and `len` bytes.
    let (mut store, bytes) = unsafe { (store(file), slice::from_raw_parts(bytes.cast(), len as usize)) };
    code(store.write(offset as u64, bytes))
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, len: i64) -> c_int {
    // SAFETY: SQLite passes our file.
    code(unsafe { store(file) }.truncate(len as u64))
}

/// Each commit asks for a sync here, even with syncing off.
unsafe extern "C" fn control(file: *mut sqlite3_file, operation: c_int, _: *mut c_void) -> c_int {
    // SAFETY: SQLite passes our file.
    let mut store = unsafe { store(file) };
    if operation == ffi::SQLITE_FCNTL_SYNC { code(store.flush()) } else { ffi::SQLITE_NOTFOUND }
}

unsafe extern "C" fn fetch(file: *mut sqlite3_file, offset: i64, len: c_int, page: *mut *mut c_void) -> c_int {
    // SAFETY: SQLite passes our file and a pointer to set. It never writes to a page that it fetched.
    unsafe {
        let found = store(file).fetch(offset as u64, len as usize).map_or(ptr::null(), <[u8]>::as_ptr);
        page.write(found.cast_mut().cast());
    }
    SQLITE_OK
}

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    // SAFETY: SQLite passes our file, and closes it once.
    unsafe { file.cast::<StoreFile>().drop_in_place() };
    SQLITE_OK
}

unsafe extern "C" fn size(file: *mut sqlite3_file, size: *mut i64) -> c_int {
    // SAFETY: SQLite passes our file and a number to set.
    unsafe { size.write(store(file).len() as i64) };
    SQLITE_OK
}

unsafe extern "C" fn lock(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: SQLite passes our file.
    if level == ffi::SQLITE_LOCK_SHARED { code(unsafe { store(file) }.catch_up()) } else { SQLITE_OK }
}

unsafe extern "C" fn unlocked(_: *mut sqlite3_file, locked: *mut c_int) -> c_int {
    // SAFETY: SQLite passes an int to set.
    unsafe { locked.write(0) };
    SQLITE_OK
}

extern "C" fn answer<const ANSWER: c_int>(_: *mut sqlite3_file) -> c_int {
    ANSWER
}

extern "C" fn ignore(_: *mut sqlite3_file, _: c_int) -> c_int {
    SQLITE_OK
}

extern "C" fn unfetch(_: *mut sqlite3_file, _: i64, _: *mut c_void) -> c_int {
    SQLITE_OK
}
