//! Statements that bind text byte for byte in any encoding, and without a copy.

use std::ffi::c_int;
use std::ptr;

use rusqlite::ffi;

use super::{Db, Outcome};
use crate::format::{Encoding, Value};

pub struct Statement<'db> {
    db: &'db Db,
    /// Null if the SQL held no statement.
    raw: *mut ffi::sqlite3_stmt,
    encoding: Encoding,
}

impl<'db> Statement<'db> {
    /// Compiles the first statement in `sql`, and says how many bytes it took.
    pub fn first_of(db: &'db Db, sql: &[u8], encoding: Encoding) -> Outcome<(Self, usize)> {
        let (mut raw, mut tail) = (ptr::null_mut(), ptr::null());
        let len = c_int::try_from(sql.len()).unwrap_or(c_int::MAX);
        // SAFETY: SQLite reads at most `len` bytes of `sql`, and sets the two pointers.
        db.status(unsafe { ffi::sqlite3_prepare_v2(db.handle(), sql.as_ptr().cast(), len, &mut raw, &mut tail) })?;
        Ok((Self { db, raw, encoding }, tail.addr().saturating_sub(sql.as_ptr().addr())))
    }

    pub fn is_empty(&self) -> bool {
        self.raw.is_null()
    }

    /// Runs to the end with `values` as the first parameters and NULL as the rest.
    /// Returns the first value of the last row, as an integer.
    pub fn execute(&mut self, values: &[Value<'_>]) -> Outcome<Option<i64>> {
        self.execute_from(values.iter().map(Value::borrowed))
    }

    /// As [`Self::execute`]. Only borrowed bytes are spared a copy.
    #[inline]
    pub fn execute_from<'v>(&mut self, values: impl Iterator<Item = Value<'v>>) -> Outcome<Option<i64>> {
        if self.is_empty() {
            return Ok(None);
        }
        let outcome = (1..).zip(values).try_for_each(|(at, value)| self.bind(at, &value)).and_then(|()| self.finish());
        // SAFETY: the statement is live. Clearing ends SQLite's use of the borrowed bytes within their lifetime.
        unsafe {
            ffi::sqlite3_reset(self.raw);
            ffi::sqlite3_clear_bindings(self.raw);
        }
        outcome
    }

    fn finish(&mut self) -> Outcome<Option<i64>> {
        let mut last = None;
        loop {
            // SAFETY: the statement is live, and what is bound to it outlives `execute_from`.
            match unsafe { ffi::sqlite3_step(self.raw) } {
                // SAFETY: a row is ready.
                ffi::SQLITE_ROW => last = Some(unsafe { ffi::sqlite3_column_int64(self.raw, 0) }),
                ffi::SQLITE_DONE => return Ok(last),
                code => return self.db.status(code).map(|()| None),
            }
        }
    }

    #[inline(always)]
    fn bind(&mut self, at: c_int, value: &Value<'_>) -> Outcome<()> {
        use std::borrow::Cow::{Borrowed, Owned};
        let raw = self.raw;
        let keep = |bytes: &std::borrow::Cow<'_, [u8]>| match bytes {
            Borrowed(_) => ffi::SQLITE_STATIC(),
            Owned(_) => ffi::SQLITE_TRANSIENT(),
        };
        // SAFETY: the statement is live. SQLite copies owned bytes at once; borrowed ones outlive `execute_from`,
        // which unbinds them. The pointer of an empty slice is not null, so it does not bind NULL.
        let code = unsafe {
            match value {
                Value::Null => return Ok(()),
                Value::Integer(number) => ffi::sqlite3_bind_int64(raw, at, *number),
                Value::Real(number) => ffi::sqlite3_bind_double(raw, at, *number),
                Value::Blob(bytes) => {
                    ffi::sqlite3_bind_blob64(raw, at, bytes.as_ptr().cast(), bytes.len() as u64, keep(bytes))
                }
                Value::Text(bytes) => {
                    let encoding = code_of(self.encoding) as u8;
                    let bind = |bytes: &[u8], keep| {
                        ffi::sqlite3_bind_text64(raw, at, bytes.as_ptr().cast(), bytes.len() as u64, keep, encoding)
                    };
                    if self.encoding != Encoding::Utf8 && matches!(**bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
                        // SQLite strips one byte-order mark, so give it one to strip.
                        bind(&[&self.encoding.encode("\u{feff}"), &**bytes].concat(), ffi::SQLITE_TRANSIENT())
                    } else {
                        bind(bytes, keep(bytes))
                    }
                }
            }
        };
        if code == ffi::SQLITE_OK { Ok(()) } else { self.db.status(code) }
    }
}

impl Drop for Statement<'_> {
    fn drop(&mut self) {
        // SAFETY: the statement is finalised once, before its connection closes; null is allowed.
        unsafe { ffi::sqlite3_finalize(self.raw) };
    }
}

/// SQLite's number for an encoding.
fn code_of(encoding: Encoding) -> c_int {
    match encoding {
        Encoding::Utf8 => ffi::SQLITE_UTF8,
        Encoding::Utf16Le => ffi::SQLITE_UTF16LE,
        Encoding::Utf16Be => ffi::SQLITE_UTF16BE,
    }
}
