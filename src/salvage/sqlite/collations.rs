//! Stand-ins for the collations that only the application has.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use rusqlite::ffi;

use super::{Db, Outcome};

/// A collation under which text that is being inserted sorts after all that is there.
pub const LAST: &str = "salvage_last";
/// The opposite of [`LAST`], which has the same effect in a descending key.
pub const FIRST: &str = "salvage_first";

type Compare = unsafe extern "C" fn(*mut c_void, c_int, *const c_void, c_int, *const c_void) -> c_int;

impl Db {
    /// From now on [`LAST`] and [`FIRST`] exist, and any other unknown collation compares UTF-8 bytes.
    pub fn stub_collations(&self) -> Outcome<()> {
        // SAFETY: the connection is open, and the callback uses no state of ours.
        self.status(unsafe { ffi::sqlite3_collation_needed(self.handle(), ptr::null_mut(), Some(supply)) })
    }
}

unsafe extern "C" fn supply(_: *mut c_void, db: *mut ffi::sqlite3, encoding: c_int, name: *const c_char) {
    // SAFETY: SQLite passes a C string.
    let (compare, encoding): (Compare, _) = match unsafe { CStr::from_ptr(name) }.to_str() {
        Ok(LAST) => (always::<-1>, encoding),
        Ok(FIRST) => (always::<1>, encoding),
        _ => (by_bytes, ffi::SQLITE_UTF8),
    };
    // SAFETY: SQLite passes its open connection. If this fails, it reports the collation as missing.
    unsafe { ffi::sqlite3_create_collation_v2(db, name, encoding, ptr::null_mut(), Some(compare), None) };
}

/// SQLite passes the stored text first and the new text second.
unsafe extern "C" fn always<const ORDER: c_int>(
    _: *mut c_void,
    _: c_int,
    _: *const c_void,
    _: c_int,
    _: *const c_void,
) -> c_int {
    ORDER
}

unsafe extern "C" fn by_bytes(_: *mut c_void, a_len: c_int, a: *const c_void, b_len: c_int, b: *const c_void) -> c_int {
    let bytes = |text: *const c_void, len: c_int| match usize::try_from(len) {
        // SAFETY: SQLite passes text of this length, which stays put during the call.
        Ok(len @ 1..) => unsafe { std::slice::from_raw_parts(text.cast::<u8>(), len) },
        _ => &[],
    };
    bytes(a, a_len).cmp(bytes(b, b_len)) as c_int
}
