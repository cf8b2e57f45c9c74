//! SQLite's file system, with two changes: temporary files go to a folder of our choice, and the database can be
//! a [`Store`].

use std::cell::{RefCell, UnsafeCell};
use std::ffi::{CStr, CString, c_char, c_int};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file, sqlite3_vfs};

use super::scratch::Capped;
use super::store::Store;
use super::store_file::StoreFile;

/// Registered under a name of its own for as long as it lives. It serves one connection.
#[repr(C)]
pub struct Vfs {
    /// First, so that SQLite's pointer to it is a pointer to the whole. SQLite links it into a list.
    base: UnsafeCell<sqlite3_vfs>,
    system: *mut sqlite3_vfs,
    name: CString,
    work_dir: PathBuf,
    /// SQLite keeps pointers to these.
    temp_names: Mutex<Vec<Vec<u8>>>,
    capped: Mutex<Vec<Arc<Capped>>>,
    /// How large a temporary file may grow.
    pub scratch_bytes: Arc<AtomicU64>,
    store: Option<RefCell<Store>>,
}

impl Vfs {
    pub fn name(&self) -> &CStr {
        &self.name
    }

    /// Without a `store`, SQLite opens the database as it always does.
    pub fn register(work_dir: &Path, store: Option<Store>) -> Box<Self> {
        let name = CString::new(unique_name()).expect("the name has no NUL");
        // SAFETY: the default file system always exists and is never freed. Its list link is written under this
        // mutex, so the copy is made under it.
        let (system, mut base) = unsafe {
            let system = ffi::sqlite3_vfs_find(ptr::null());
            let mutex = ffi::sqlite3_mutex_alloc(ffi::SQLITE_MUTEX_STATIC_MAIN);
            ffi::sqlite3_mutex_enter(mutex);
            let base = *system;
            ffi::sqlite3_mutex_leave(mutex);
            (system, base)
        };
        base.zName = name.as_ptr();
        base.szOsFile = base.szOsFile.max(size_of::<StoreFile>() as c_int);
        base.xOpen = Some(open);
        if store.is_some() {
            base.xAccess = Some(no_sidecars);
            base.xFullPathname = Some(no_path);
        }
        let (work_dir, store) = (work_dir.to_owned(), store.map(RefCell::new));
        let ((temp_names, capped), scratch_bytes) = (Default::default(), Arc::new(u64::MAX.into()));
        let vfs =
            Box::new(Self { base: base.into(), system, name, work_dir, temp_names, capped, scratch_bytes, store });
        // SAFETY: the box keeps it in place until `drop` unregisters it.
        unsafe { ffi::sqlite3_vfs_register(ptr::from_ref(&*vfs).cast_mut().cast(), 0) };
        vfs
    }

    /// A new name in the work folder, ended as SQLite wants it.
    fn temp_name(&self) -> *const c_char {
        let mut name = self.work_dir.join(format!(".{}.tmp", unique_name())).into_os_string().into_encoded_bytes();
        name.extend([0, 0]);
        let pointer = name.as_ptr().cast();
        self.temp_names.lock().unwrap_or_else(|poison| poison.into_inner()).push(name);
        pointer
    }
}

impl Drop for Vfs {
    fn drop(&mut self) {
        // SAFETY: it was registered, and its connection has closed.
        unsafe { ffi::sqlite3_vfs_unregister(self.base.get()) };
    }
}

fn unique_name() -> String {
    format!("sqlite-rescue-{:016x}", RandomState::new().hash_one(0))
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    // SAFETY: SQLite passes the pointer that we registered, room for `szOsFile` bytes, and an int or null.
    unsafe {
        let vfs = &*vfs.cast::<Vfs>();
        if let Some(store) = vfs.store.as_ref().filter(|_| flags & ffi::SQLITE_OPEN_MAIN_DB != 0) {
            file.cast::<StoreFile>().write(StoreFile::new(store));
            if let Some(out_flags) = out_flags.as_mut() {
                *out_flags = flags;
            }
            return SQLITE_OK;
        }
        let path = if name.is_null() { vfs.temp_name() } else { name };
        let code =
            (*vfs.system).xOpen.map_or(ffi::SQLITE_CANTOPEN, |open| open(vfs.system, path, file, flags, out_flags));
        if name.is_null() && code == SQLITE_OK {
            let capped = Capped::install(file, vfs.scratch_bytes.clone());
            vfs.capped.lock().unwrap_or_else(|poison| poison.into_inner()).push(capped);
        }
        code
    }
}

unsafe extern "C" fn no_sidecars(_: *mut sqlite3_vfs, _: *const c_char, _: c_int, exists: *mut c_int) -> c_int {
    // SAFETY: SQLite passes an int to set.
    unsafe { exists.write(0) };
    SQLITE_OK
}

unsafe extern "C" fn no_path(_: *mut sqlite3_vfs, _: *const c_char, _: c_int, out: *mut c_char) -> c_int {
    let name = c"output";
    // SAFETY: SQLite passes room for the longest path.
    unsafe { out.copy_from(name.as_ptr(), name.count_bytes() + 1) };
    SQLITE_OK
}
