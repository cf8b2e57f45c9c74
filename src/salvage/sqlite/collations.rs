//! Stand-ins for the collations that only the application has.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

use rusqlite::ffi;

use super::{Db, Outcome, lossy_text};
use crate::schema::TextOrder;

/// A collation under which text that is being inserted sorts after all that is there.
pub const LAST: &str = "salvage_last";
/// The opposite of [`LAST`], which has the same effect in a descending key.
pub const FIRST: &str = "salvage_first";

/// What the names of the likely orders begin with. Their position in [`TextOrder::ALL`] follows.
const LIKELY: &str = "salvage_order_";

/// The name under which a connection with stand-ins has this order.
pub fn collation_of(order: TextOrder) -> String {
    format!("{LIKELY}{}", TextOrder::ALL.iter().take_while(|&&other| other != order).count())
}

type Compare = unsafe extern "C" fn(*mut c_void, c_int, *const c_void, c_int, *const c_void) -> c_int;

impl Db {
    /// From now on [`LAST`], [`FIRST`] and the likely orders exist, and any other unknown collation compares UTF-8 bytes.
    pub fn stub_collations(&self) -> Outcome<()> {
        if self.real_collations.get().is_some() {
            return Ok(());
        }
        let mut names = Vec::new();
        self.each("PRAGMA collation_list", |row| lossy_text(row, 1).map(|name| names.extend(name)))?;
        names.retain(|name| !self.lacks_collation(name));
        let real = Arc::as_ptr(self.real_collations.get_or_init(|| Arc::new(names))).cast_mut().cast();
        // SAFETY: the connection is open. The names stay in place and unchanged until after it has closed.
        self.status(unsafe { ffi::sqlite3_collation_needed(self.handle(), real, Some(supply)) })
    }
}

unsafe extern "C" fn supply(real: *mut c_void, db: *mut ffi::sqlite3, encoding: c_int, name: *const c_char) {
    // SAFETY: SQLite passes the names that it was given, and a C string.
    let (real, wanted) = unsafe { (&*real.cast::<Vec<String>>(), CStr::from_ptr(name).to_str().unwrap_or_default()) };
    // In a UTF-16 database SQLite asks even for a collation that it has for UTF-8, as it has NOCASE.
    if real.iter().any(|real| real.eq_ignore_ascii_case(wanted)) {
        return;
    }
    let likely = wanted.strip_prefix(LIKELY).and_then(|position| position.parse().ok());
    let (compare, encoding): (Compare, _) = match wanted {
        LAST => (always::<-1>, encoding),
        FIRST => (always::<1>, encoding),
        _ => (by_text, ffi::SQLITE_UTF8),
    };
    let position = ptr::without_provenance_mut(likely.unwrap_or(usize::MAX));
    // SAFETY: SQLite passes its open connection. If this fails, it reports the collation as missing.
    unsafe { ffi::sqlite3_create_collation_v2(db, name, encoding, position, Some(compare), None) };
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

/// Compares by the likely order at `position`, or else by bytes.
unsafe extern "C" fn by_text(
    position: *mut c_void,
    a_len: c_int,
    a: *const c_void,
    b_len: c_int,
    b: *const c_void,
) -> c_int {
    let bytes = |text: *const c_void, len: c_int| match usize::try_from(len) {
        // SAFETY: SQLite passes text of this length, which stays put during the call.
        Ok(len @ 1..) => unsafe { std::slice::from_raw_parts(text.cast::<u8>(), len) },
        _ => &[],
    };
    let (a, b) = (bytes(a, a_len), bytes(b, b_len));
    match TextOrder::ALL.get(position.addr()) {
        Some(order) => order.compare(&String::from_utf8_lossy(a), &String::from_utf8_lossy(b)) as c_int,
        None => a.cmp(b) as c_int,
    }
}
