//! A [`Store`] as one of SQLite's open files.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::{io, ptr, slice};

use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file};

use super::store::Store;
use crate::btree::PageKind;

#[repr(C)]
pub struct StoreFile {
    base: sqlite3_file,
    store: *const RefCell<Store>,
}

impl StoreFile {
    /// `store` must outlive the file.
    pub fn new(store: &RefCell<Store>) -> Self {
        Self { base: sqlite3_file { pMethods: &METHODS }, store }
    }
}

static METHODS: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 3,
    xClose: Some(answer::<SQLITE_OK>),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(ignore),
    xFileSize: Some(size),
    xLock: Some(ignore),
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
unsafe fn store<'a>(file: *mut sqlite3_file) -> &'a RefCell<Store> {
    // SAFETY: the store lives in the file system, which outlives its files.
    unsafe { &*(*file.cast::<StoreFile>()).store }
}

fn code(result: io::Result<()>) -> c_int {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match result.map_err(|error| error.kind()) {
        Ok(()) => SQLITE_OK,
        Err(StorageFull | QuotaExceeded | FileTooLarge) => ffi::SQLITE_FULL,
        Err(_) => ffi::SQLITE_IOERR,
    }
}

unsafe extern "C" fn read(file: *mut sqlite3_file, buffer: *mut c_void, len: c_int, offset: i64) -> c_int {
    // SAFETY: SQLite passes our file and room for `len` bytes, which are zeroed before they become a slice.
    let (store, buffer) = unsafe {
        buffer.cast::<u8>().write_bytes(0, len as usize);
        (store(file), slice::from_raw_parts_mut(buffer.cast(), len as usize))
    };
    match store.borrow_mut().read(offset as u64, buffer) {
        Ok(read) if read < buffer.len() => ffi::SQLITE_IOERR_SHORT_READ,
        result => code(result.map(drop)),
    }
}

unsafe extern "C" fn write(file: *mut sqlite3_file, bytes: *const c_void, len: c_int, offset: i64) -> c_int {
    // SAFETY: SQLite passes our file and `len` bytes.
    let (store, bytes) = unsafe { (store(file), slice::from_raw_parts(bytes.cast(), len as usize)) };
    code(store.borrow_mut().write(offset as u64, bytes))
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, len: i64) -> c_int {
    // SAFETY: SQLite passes our file.
    code(unsafe { store(file) }.borrow_mut().truncate(len as u64))
}

/// Each commit asks for a sync here, even with syncing off.
unsafe extern "C" fn control(file: *mut sqlite3_file, operation: c_int, _: *mut c_void) -> c_int {
    // SAFETY: SQLite passes our file.
    let store = unsafe { store(file) };
    if operation == ffi::SQLITE_FCNTL_SYNC { code(store.borrow_mut().flush()) } else { ffi::SQLITE_NOTFOUND }
}

fn is_interior(page: &[u8]) -> bool {
    page.first().and_then(|&byte| PageKind::from_byte(byte)).is_some_and(|kind| !kind.is_leaf())
}

unsafe extern "C" fn fetch(file: *mut sqlite3_file, offset: i64, len: c_int, page: *mut *mut c_void) -> c_int {
    /// SQLite may read a little past a malformed page.
    const SLACK: usize = 256;
    // SAFETY: SQLite passes our file and a pointer to set. It never writes to a page that it fetched.
    unsafe {
        let mut store = store(file).borrow_mut();
        // SQLite parses a fetched page anew at each visit. One that look-ups keep passing is better off in its cache.
        let is_new = !store.revisits(offset as u64);
        let found = store.mapped(offset as u64, len as usize + SLACK).filter(|bytes| is_new && !is_interior(bytes));
        let found = found.map_or(ptr::null(), <[u8]>::as_ptr);
        page.write(found.cast_mut().cast());
    }
    SQLITE_OK
}

unsafe extern "C" fn size(file: *mut sqlite3_file, size: *mut i64) -> c_int {
    // SAFETY: SQLite passes our file and a number to set.
    unsafe { size.write(store(file).borrow().len() as i64) };
    SQLITE_OK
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
