//! A file system for SQLite that has no paths: its database is a [`Store`], and every other file a [`Scratch`].

use std::cell::UnsafeCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::{io, ptr};

use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file, sqlite3_vfs};

use super::encrypted_scratch::EncryptedScratch;
use super::scratch::Scratch;
use super::store::Store;
use super::store_file::{Backing, StoreFile};
use crate::codec::Cipher;

/// Registered under a name of its own for as long as it lives. It serves one connection.
#[repr(C)]
pub struct Vfs {
    /// First, so that SQLite's pointer to it is a pointer to the whole. SQLite links it into a list.
    base: UnsafeCell<sqlite3_vfs>,
    name: CString,
    work_dir: PathBuf,
    /// How large a temporary file may grow.
    pub scratch_bytes: Arc<AtomicU64>,
    /// `None` for a database in memory.
    store: Option<Arc<Mutex<dyn Backing>>>,
    /// If the database is encrypted, and so its temporary files are too.
    encrypted_page_size: Option<usize>,
}

impl Vfs {
    pub fn name(&self) -> &CStr {
        &self.name
    }

    pub fn register(work_dir: &Path, store: Option<Store>, cipher: Option<&Cipher>) -> Box<Self> {
        let name = format!("sqlite-rescue-{:016x}", RandomState::new().hash_one(0));
        let name = CString::new(name).expect("the name has no NUL");
        // SAFETY: the default file system always exists and is never freed. Its list link is written under this
        // mutex, so the copy is made under it.
        let system = unsafe {
            let system = ffi::sqlite3_vfs_find(ptr::null());
            let mutex = ffi::sqlite3_mutex_alloc(ffi::SQLITE_MUTEX_STATIC_MAIN);
            ffi::sqlite3_mutex_enter(mutex);
            let copy = *system;
            ffi::sqlite3_mutex_leave(mutex);
            copy
        };
        // The system's methods remain for time, random numbers and loading extensions.
        let base = sqlite3_vfs {
            zName: name.as_ptr(),
            szOsFile: size_of::<StoreFile>() as c_int,
            xOpen: Some(open),
            xAccess: Some(no_sidecars),
            xDelete: Some(no_deletion),
            xFullPathname: Some(no_path),
            ..system
        };
        let vfs = Box::new(Self {
            base: base.into(),
            name,
            work_dir: work_dir.to_owned(),
            scratch_bytes: Arc::new(u64::MAX.into()),
            store: store.map(shared),
            encrypted_page_size: cipher.map(|cipher| cipher.settings.page_size.bytes()),
        });
        // SAFETY: the box keeps it in place until `drop` unregisters it.
        unsafe { ffi::sqlite3_vfs_register(ptr::from_ref(&*vfs).cast_mut().cast(), 0) };
        vfs
    }

    fn open(&self, flags: c_int) -> io::Result<Arc<Mutex<dyn Backing>>> {
        if flags & ffi::SQLITE_OPEN_MAIN_DB != 0 {
            return self.store.clone().ok_or(io::ErrorKind::NotFound.into());
        }
        let scratch = Scratch::new(&self.work_dir, self.scratch_bytes.clone())?;
        match self.encrypted_page_size {
            Some(size) => EncryptedScratch::new(scratch, size).map(shared),
            None => Ok(shared(scratch)),
        }
    }
}

impl Drop for Vfs {
    fn drop(&mut self) {
        // SAFETY: it was registered, and its connection has closed.
        unsafe { ffi::sqlite3_vfs_unregister(self.base.get()) };
    }
}

fn shared(backing: impl Backing + 'static) -> Arc<Mutex<dyn Backing>> {
    Arc::new(Mutex::new(backing))
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    _: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    // SAFETY: SQLite passes the pointer that we registered, room for `szOsFile` bytes, and an int or null.
    unsafe {
        let Ok(backing) = (*vfs.cast::<Vfs>()).open(flags) else {
            (*file).pMethods = ptr::null();
            return ffi::SQLITE_CANTOPEN;
        };
        file.cast::<StoreFile>().write(StoreFile::new(backing));
        if let Some(out_flags) = out_flags.as_mut() {
            *out_flags = flags;
        }
    }
    SQLITE_OK
}

unsafe extern "C" fn no_sidecars(_: *mut sqlite3_vfs, _: *const c_char, _: c_int, exists: *mut c_int) -> c_int {
    // SAFETY: SQLite passes an int to set.
    unsafe { exists.write(0) };
    SQLITE_OK
}

extern "C" fn no_deletion(_: *mut sqlite3_vfs, _: *const c_char, _: c_int) -> c_int {
    SQLITE_OK
}

unsafe extern "C" fn no_path(_: *mut sqlite3_vfs, _: *const c_char, _: c_int, out: *mut c_char) -> c_int {
    let name = c"output";
    // SAFETY: SQLite passes room for the longest path.
    unsafe { out.copy_from(name.as_ptr(), name.count_bytes() + 1) };
    SQLITE_OK
}
