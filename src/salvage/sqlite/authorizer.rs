//! What SQL may do on a connection. It is written against SQLite's own interface, because rusqlite's authorizer
//! panics on a name that is not UTF-8.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use rusqlite::ffi;

use super::Db;

/// What a statement does to the transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Begin,
    Commit,
    Rollback,
}

#[derive(Default)]
pub struct Authorizer {
    keeps_journal_mode: Cell<bool>,
    last_control: Cell<Option<Control>>,
}

impl Authorizer {
    fn decide(&self, action: c_int, first: &[u8], second: &[u8]) -> c_int {
        match (action, first, second) {
            // The ways to another file or to foreign code.
            (ffi::SQLITE_ATTACH, ..) | (ffi::SQLITE_FUNCTION, _, b"load_extension" | b"fts3_tokenizer") => {
                return ffi::SQLITE_DENY;
            }
            (ffi::SQLITE_PRAGMA, name, _)
                if self.keeps_journal_mode.get() && name.eq_ignore_ascii_case(b"journal_mode") =>
            {
                return ffi::SQLITE_IGNORE;
            }
            (ffi::SQLITE_TRANSACTION, b"BEGIN", _) => self.last_control.set(Some(Control::Begin)),
            (ffi::SQLITE_TRANSACTION, b"ROLLBACK", _) => self.last_control.set(Some(Control::Rollback)),
            (ffi::SQLITE_TRANSACTION, ..) => self.last_control.set(Some(Control::Commit)),
            _ => {}
        }
        ffi::SQLITE_OK
    }
}

impl Db {
    pub(super) fn confine(&self) {
        let authorizer = ptr::from_ref(&*self.authorizer).cast_mut().cast();
        // SAFETY: the connection is open, and closes before the boxed authorizer is dropped.
        unsafe { ffi::sqlite3_set_authorizer(self.handle(), Some(authorize), authorizer) };
    }

    /// From now on `PRAGMA journal_mode` does nothing.
    pub fn keep_journal_mode(&self) {
        self.authorizer.keeps_journal_mode.set(true);
    }

    /// What the newest statement that was compiled since the last call would do to the transaction, if anything.
    pub fn take_control(&self) -> Option<Control> {
        self.authorizer.last_control.take()
    }
}

unsafe extern "C" fn authorize(
    authorizer: *mut c_void,
    action: c_int,
    first: *const c_char,
    second: *const c_char,
    _: *const c_char,
    _: *const c_char,
) -> c_int {
    // SAFETY: SQLite passes the pointer that `confine` gave it, and each name is a C string or null.
    unsafe {
        let bytes = |name: *const c_char| if name.is_null() { c"" } else { CStr::from_ptr(name) }.to_bytes();
        (*authorizer.cast::<Authorizer>()).decide(action, bytes(first), bytes(second))
    }
}
