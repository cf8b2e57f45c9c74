//! SQLite's functions whose time grows with the product of two arguments' sizes. One call can take hours, and
//! nothing interrupts it.
//!
//! Each is replaced by a guard that refuses what the budget might not cover, and hands any other call to the real
//! function on a connection of its own.

use std::cell::OnceCell;
use std::ffi::{CStr, c_int, c_void};
use std::time::Duration;
use std::{ptr, slice};

use rusqlite::{Connection, ffi};

use super::budget::Meter;
use super::{Db, Dialect, Outcome};
use crate::format::Encoding;

/// Names and numbers of arguments. The first two arguments are those that multiply.
const FUNCTIONS: [(&CStr, usize); 11] = [
    (c"instr", 2),
    (c"replace", 3),
    (c"like", 2),
    (c"like", 3),
    (c"glob", 2),
    (c"trim", 2),
    (c"ltrim", 2),
    (c"rtrim", 2),
    (c"unhex", 2),
    (JSON_PATCH, 2),
    (c"jsonb_patch", 2),
];
/// Its result is marked as JSON, so that other functions do not quote it. No column carries that mark.
const JSON_PATCH: &CStr = c"json_patch";
const JSON_MARK: u32 = b'J' as u32;

/// SQLite recurses for each wildcard of a pattern, and its own limit is too deep for a thread's stack.
const MOST_WILDCARDS: usize = 5_000;
/// `memcmp` compares a vector register's worth of bytes at a time.
const MEMCMP_PAIRS_PER_NANOSECOND: u64 = 16;

struct Guard {
    name: &'static CStr,
    meter: Meter,
    encoding: Encoding,
    dialect: Dialect,
    real: OnceCell<Option<Real>>,
}

/// A statement that calls the real function.
struct Real {
    statement: *mut ffi::sqlite3_stmt,
    connection: Connection,
}

impl Db {
    pub(super) fn guard_quadratic_functions(&self) -> Outcome<()> {
        if self.has_guards.replace(true) {
            return Ok(());
        }
        FUNCTIONS.into_iter().try_for_each(|(name, arguments)| {
            let (meter, encoding, dialect) = (self.meter.clone(), self.encoding, self.dialect);
            let guard = Guard { name, meter, encoding, dialect, real: OnceCell::new() };
            let marks = if name == JSON_PATCH { ffi::SQLITE_RESULT_SUBTYPE } else { 0 };
            // SAFETY: the connection is open. It owns the guard from here on, and frees it with `destroy`.
            self.status(unsafe {
                ffi::sqlite3_create_function_v2(
                    self.handle(),
                    name.as_ptr(),
                    arguments as c_int,
                    ffi::SQLITE_UTF8 | ffi::SQLITE_DETERMINISTIC | ffi::SQLITE_INNOCUOUS | marks,
                    Box::into_raw(Box::new(guard)).cast(),
                    Some(call),
                    None,
                    None,
                    Some(destroy),
                )
            })
        })
    }
}

impl Real {
    fn new(guard: &Guard, arguments: usize) -> Option<Self> {
        let connection = Connection::open_in_memory().ok()?;
        guard.dialect.configure(&connection).ok()?;
        // A blob that is used as text is read in the database's encoding.
        connection.execute_batch(&format!("PRAGMA encoding = '{}'", guard.encoding.name())).ok()?;
        let sql = format!("SELECT \"{}\"({})", guard.name.to_string_lossy(), vec!["?"; arguments].join(", "));
        let (mut statement, len) = (ptr::null_mut(), sql.len() as c_int);
        // SAFETY: the connection is open, and SQLite reads `len` bytes of `sql`.
        unsafe {
            ffi::sqlite3_prepare_v2(connection.handle(), sql.as_ptr().cast(), len, &mut statement, ptr::null_mut())
        };
        (!statement.is_null()).then_some(Self { statement, connection })
    }

    /// # Safety
    /// `context` and `arguments` are those of a call that is under way.
    unsafe fn answer(&self, context: *mut ffi::sqlite3_context, arguments: &[*mut ffi::sqlite3_value]) {
        // SAFETY: the statement and both connections are live. SQLite copies each value and message that it is given.
        unsafe {
            let (own, caller) = (self.connection.handle(), ffi::sqlite3_context_db_handle(context));
            ffi::sqlite3_limit(own, ffi::SQLITE_LIMIT_LENGTH, ffi::sqlite3_limit(caller, ffi::SQLITE_LIMIT_LENGTH, -1));
            let mut codes = (1..).zip(arguments).map(|(at, &value)| ffi::sqlite3_bind_value(self.statement, at, value));
            match codes.find(|&code| code != ffi::SQLITE_OK).unwrap_or_else(|| ffi::sqlite3_step(self.statement)) {
                ffi::SQLITE_ROW => ffi::sqlite3_result_value(context, ffi::sqlite3_column_value(self.statement, 0)),
                code => {
                    ffi::sqlite3_result_error(context, ffi::sqlite3_errmsg(own), -1);
                    ffi::sqlite3_result_error_code(context, code);
                }
            }
            ffi::sqlite3_reset(self.statement);
        }
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        // SAFETY: the statement is finalised once, before its connection closes.
        unsafe { ffi::sqlite3_finalize(self.statement) };
    }
}

unsafe extern "C" fn call(context: *mut ffi::sqlite3_context, count: c_int, arguments: *mut *mut ffi::sqlite3_value) {
    // SAFETY: SQLite passes the guard that was registered, and as many arguments as were registered with it.
    unsafe {
        let guard = &*ffi::sqlite3_user_data(context).cast::<Guard>();
        let arguments = slice::from_raw_parts(arguments, count as usize);
        let pairs: u64 = arguments.iter().take(2).map(|&value| ffi::sqlite3_value_bytes(value) as u64).product();
        // At worst, each pair of bytes takes about a nanosecond, and far less where `memcmp` does the work.
        let nanos =
            if [c"instr", c"replace"].contains(&guard.name) { pairs / MEMCMP_PAIRS_PER_NANOSECOND } else { pairs };
        let is_too_deep = [c"like", c"glob"].contains(&guard.name) && has_too_many_wildcards(arguments[0]);
        if is_too_deep || !guard.meter.affords(0, Duration::from_nanos(nanos)) {
            return ffi::sqlite3_result_error_code(context, ffi::SQLITE_INTERRUPT);
        }
        match guard.real.get_or_init(|| Real::new(guard, arguments.len())) {
            Some(real) => real.answer(context, arguments),
            None => ffi::sqlite3_result_error_nomem(context),
        }
        if guard.name == JSON_PATCH {
            ffi::sqlite3_result_subtype(context, JSON_MARK);
        }
    }
}

/// # Safety
/// `pattern` is an argument of a call that is under way.
unsafe fn has_too_many_wildcards(pattern: *mut ffi::sqlite3_value) -> bool {
    // SAFETY: text that is not null has as many bytes as SQLite then says, until the value is next used.
    unsafe {
        let text = ffi::sqlite3_value_text(pattern);
        let len = ffi::sqlite3_value_bytes(pattern) as usize;
        !text.is_null()
            && memchr::memchr2_iter(b'%', b'*', slice::from_raw_parts(text, len)).nth(MOST_WILDCARDS).is_some()
    }
}

unsafe extern "C" fn destroy(guard: *mut c_void) {
    // SAFETY: SQLite passes the box that was registered, once.
    drop(unsafe { Box::from_raw(guard.cast::<Guard>()) });
}
