//! What is known of the application's SQLite: the extensions that the user names, and whether NOCASE is its own.

use std::ffi::{CStr, CString, c_int};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use rusqlite::config::DbConfig;
use rusqlite::ffi;

use super::{Db, Outcome};
use crate::error::{Error, ErrorKind};

/// An extension's entry point sets global variables, and need not expect two threads at once.
static LOADING: Mutex<()> = Mutex::new(());

#[derive(Clone, Debug, Default)]
pub struct Application {
    pub extensions: Vec<PathBuf>,
    /// The file's keys show that the application has replaced NOCASE. SQLite's own is then taken away, so that
    /// whatever needs it is treated like all else that needs a collation of the application's.
    pub overrides_nocase: bool,
}

impl Db {
    pub(super) fn set_up_for(&self, application: &Application) -> Outcome<()> {
        if application.overrides_nocase {
            let (db, name) = (self.handle(), c"NOCASE".as_ptr());
            // SAFETY: the connection is open, and a collation without a function is one that is deleted.
            self.status(unsafe {
                ffi::sqlite3_create_collation_v2(db, name, ffi::SQLITE_UTF8, ptr::null_mut(), None, None)
            })?;
        }
        if application.extensions.is_empty() {
            return Ok(());
        }
        // An extension may have a `like` of its own, which must not be replaced afterwards.
        self.guard_quadratic_functions()?;
        // Few extensions mark their functions as harmless, and without this a schema could not use them.
        self.configure(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, true)?;
        let _one_at_a_time = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
        self.allow_loading(true)?;
        let loaded = application.extensions.iter().try_for_each(|path| self.load_extension(path));
        self.allow_loading(false).and(loaded)
    }

    /// This opens only the C interface. The SQL function `load_extension` stays off.
    fn allow_loading(&self, on: bool) -> Outcome<()> {
        let (option, no_answer) = (ffi::SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, ptr::null_mut::<c_int>());
        // SAFETY: this option takes a switch and a place for an answer, which may be null.
        self.status(unsafe { ffi::sqlite3_db_config(self.handle(), option, c_int::from(on), no_answer) })
    }

    fn load_extension(&self, path: &Path) -> Outcome<()> {
        let refusal = |cause: &str| {
            let next_step = "Give --load-extension the path of an SQLite extension that is built for this system.";
            Error::new(ErrorKind::Usage, path, format!("cannot load it as an extension: {cause}"), next_step)
        };
        // The system would look for a bare name among its own libraries.
        let absolute = std::path::absolute(path).map_err(|error| refusal(&error.to_string()))?;
        let name =
            CString::new(absolute.into_os_string().into_encoded_bytes()).map_err(|_| refusal("it is no path"))?;
        let mut message = ptr::null_mut();
        // SAFETY: the connection is open, and the user vouches for the code. A message is a C string for us to free.
        unsafe {
            if ffi::sqlite3_load_extension(self.handle(), name.as_ptr(), ptr::null(), &mut message) == ffi::SQLITE_OK {
                return Ok(());
            }
            let cause = (!message.is_null()).then(|| CStr::from_ptr(message).to_string_lossy().into_owned());
            ffi::sqlite3_free(message.cast());
            // After a file that does not load, SQLite tries its name with a suffix, and tells only of that.
            let retried = format!("{}.", name.to_string_lossy());
            let cause = cause.map(|cause| match path.is_file() && cause.starts_with(&retried) {
                true => "it is no library for this system, or one that it needs is missing".to_owned(),
                false => cause,
            });
            Err(refusal(cause.as_deref().unwrap_or("it gave no reason")).into())
        }
    }
}
