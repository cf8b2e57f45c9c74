//! SQLite's file system, with two changes: temporary files go to a folder of our choice, and the database can be a
//! draft, which is read from a file but never written to it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Mutex;

use memmap2::Mmap;
use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file, sqlite3_vfs};

/// Registered under a name of its own for as long as it lives. It serves one connection.
#[repr(C)]
pub struct Vfs {
    /// First, so that SQLite's pointer to it is a pointer to the whole. SQLite links it into a list.
    base: std::cell::UnsafeCell<sqlite3_vfs>,
    system: *mut sqlite3_vfs,
    name: CString,
    work_dir: PathBuf,
    /// SQLite keeps pointers to these.
    temp_names: Mutex<Vec<Vec<u8>>>,
    image: Option<Image>,
}

/// The file behind a draft.
struct Image {
    file: File,
    len: u64,
    map: Option<Mmap>,
}

#[repr(C)]
struct DraftFile {
    base: sqlite3_file,
    image: *const Image,
}

impl Vfs {
    pub fn plain(work_dir: &Path) -> Box<Self> {
        Self::register(work_dir, None)
    }

    pub fn draft(path: &Path, work_dir: &Path) -> io::Result<Box<Self>> {
        let file = File::open(path)?;
        // SAFETY: the file is our own unpublished output. While a draft reads pages, nothing writes to it.
        let map = unsafe { Mmap::map(&file) }.ok();
        Ok(Self::register(work_dir, Some(Image { len: file.metadata()?.len(), file, map })))
    }

    pub fn name(&self) -> &CStr {
        &self.name
    }

    fn register(work_dir: &Path, image: Option<Image>) -> Box<Self> {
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
        base.szOsFile = base.szOsFile.max(size_of::<DraftFile>() as c_int);
        base.xOpen = Some(open);
        if image.is_some() {
            base.xAccess = Some(no_sidecars);
            base.xFullPathname = Some(no_path);
        }
        let work_dir = work_dir.to_owned();
        let vfs = Box::new(Self { base: base.into(), system, name, work_dir, temp_names: Mutex::default(), image });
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
        if let Some(image) = vfs.image.as_ref().filter(|_| flags & ffi::SQLITE_OPEN_MAIN_DB != 0) {
            file.cast::<DraftFile>().write(DraftFile { base: sqlite3_file { pMethods: &DRAFT }, image });
            if let Some(out_flags) = out_flags.as_mut() {
                *out_flags = flags;
            }
            return SQLITE_OK;
        }
        let name = if name.is_null() { vfs.temp_name() } else { name };
        (*vfs.system).xOpen.map_or(ffi::SQLITE_CANTOPEN, |open| open(vfs.system, name, file, flags, out_flags))
    }
}

unsafe extern "C" fn no_sidecars(_: *mut sqlite3_vfs, _: *const c_char, _: c_int, exists: *mut c_int) -> c_int {
    // SAFETY: SQLite passes an int to set.
    unsafe { exists.write(0) };
    SQLITE_OK
}

unsafe extern "C" fn no_path(_: *mut sqlite3_vfs, _: *const c_char, _: c_int, out: *mut c_char) -> c_int {
    let name = c"/dev/null/draft";
    // SAFETY: SQLite passes room for the longest path.
    unsafe { out.copy_from(name.as_ptr(), name.count_bytes() + 1) };
    SQLITE_OK
}

static DRAFT: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 3,
    xClose: Some(answer::<SQLITE_OK>),
    xRead: Some(read),
    xWrite: Some(refuse_write),
    xTruncate: Some(refuse_truncate),
    xSync: Some(ignore),
    xFileSize: Some(size),
    xLock: Some(ignore),
    xUnlock: Some(ignore),
    xCheckReservedLock: Some(unlocked),
    xFileControl: Some(no_control),
    xSectorSize: Some(answer::<4096>),
    xDeviceCharacteristics: Some(answer::<{ ffi::SQLITE_IOCAP_POWERSAFE_OVERWRITE }>),
    xShmMap: None,
    xShmLock: None,
    xShmBarrier: None,
    xShmUnmap: None,
    xFetch: Some(fetch),
    xUnfetch: Some(unfetch),
};

impl Image {
    fn mapped(&self, offset: i64, len: c_int) -> Option<&[u8]> {
        self.map.as_ref()?.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(len).ok()?)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(usize::try_from(self.len.saturating_sub(offset)).unwrap_or(usize::MAX));
        (&self.file).seek(SeekFrom::Start(offset))?;
        (&self.file).read_exact(&mut buffer[..len])?;
        buffer[len..].fill(0);
        if let (0, Some(versions @ [2, 2])) = (offset, buffer.get_mut(18..20)) {
            // The file has no WAL yet, and must not get one from us.
            versions.fill(1);
        }
        Ok(len)
    }
}

/// # Safety
/// `file` is an open [`DraftFile`].
unsafe fn image<'a>(file: *mut sqlite3_file) -> &'a Image {
    // SAFETY: the image lives in the file system, which outlives its files.
    unsafe { &*(*file.cast::<DraftFile>()).image }
}

unsafe extern "C" fn read(file: *mut sqlite3_file, buffer: *mut c_void, len: c_int, offset: i64) -> c_int {
    // SAFETY: SQLite passes our file and room for `len` bytes, which are initialised before they become a slice.
    let (image, buffer) = unsafe {
        buffer.cast::<u8>().write_bytes(0, len as usize);
        (image(file), std::slice::from_raw_parts_mut(buffer.cast(), len as usize))
    };
    match image.read(offset as u64, buffer) {
        Ok(read) if read == buffer.len() => SQLITE_OK,
        Ok(_) => ffi::SQLITE_IOERR_SHORT_READ,
        Err(_) => ffi::SQLITE_IOERR_READ,
    }
}

unsafe extern "C" fn fetch(file: *mut sqlite3_file, offset: i64, len: c_int, page: *mut *mut c_void) -> c_int {
    /// SQLite may read a little past a malformed page.
    const SLACK: c_int = 256;
    // SAFETY: SQLite passes our file and a pointer to set. It never writes to a page that it fetched.
    unsafe {
        page.write(image(file).mapped(offset, len + SLACK).map_or(ptr::null(), <[u8]>::as_ptr).cast_mut().cast())
    };
    SQLITE_OK
}

unsafe extern "C" fn size(file: *mut sqlite3_file, size: *mut i64) -> c_int {
    // SAFETY: SQLite passes our file and a number to set.
    unsafe { size.write(image(file).len as i64) };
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

extern "C" fn no_control(_: *mut sqlite3_file, _: c_int, _: *mut c_void) -> c_int {
    ffi::SQLITE_NOTFOUND
}

extern "C" fn refuse_write(_: *mut sqlite3_file, _: *const c_void, _: c_int, _: i64) -> c_int {
    ffi::SQLITE_READONLY
}

extern "C" fn refuse_truncate(_: *mut sqlite3_file, _: i64) -> c_int {
    ffi::SQLITE_READONLY
}
