//! A cap on the size of SQLite's temporary files, which a view that sorts without end would otherwise fill a disk with.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods};

/// A file's methods, with another for writing.
#[repr(C)]
pub struct Capped {
    /// First, so that SQLite's pointer to it is a pointer to the whole.
    methods: sqlite3_io_methods,
    real: sqlite3_io_methods,
    most_bytes: Arc<AtomicU64>,
}

impl Capped {
    /// # Safety
    /// `file` is open, and the result is kept until it is closed.
    pub unsafe fn install(file: *mut sqlite3_file, most_bytes: Arc<AtomicU64>) -> Arc<Self> {
        // SAFETY: an open file has methods.
        unsafe {
            let real = *(*file).pMethods;
            let capped =
                Arc::new(Self { methods: sqlite3_io_methods { xWrite: Some(write), ..real }, real, most_bytes });
            (*file).pMethods = Arc::as_ptr(&capped).cast();
            capped
        }
    }
}

unsafe extern "C" fn write(file: *mut sqlite3_file, bytes: *const c_void, len: c_int, offset: i64) -> c_int {
    // SAFETY: only the methods of a `Capped` lead here, and the arguments are passed on as they came.
    unsafe {
        let capped = &*(*file).pMethods.cast::<Capped>();
        match capped.real.xWrite {
            Some(write) if offset as u64 <= capped.most_bytes.load(Relaxed) => write(file, bytes, len, offset),
            _ => ffi::SQLITE_INTERRUPT,
        }
    }
}
