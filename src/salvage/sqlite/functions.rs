//! Defines SQL functions that convert their arguments as SQLite's own do, which rusqlite's interface cannot.

use std::borrow::Cow;
use std::ffi::{CStr, c_int, c_void};
use std::slice;

use rusqlite::ffi;

use super::{Db, Outcome};
use crate::format::Value;

/// An argument of a call that is under way.
#[repr(transparent)]
pub struct Argument(*mut ffi::sqlite3_value);

impl Argument {
    /// The number that it is or spells, if any.
    pub fn number(&self) -> Option<Value<'static>> {
        // SAFETY: the value is live during the call.
        match unsafe { ffi::sqlite3_value_numeric_type(self.0) } {
            ffi::SQLITE_INTEGER | ffi::SQLITE_FLOAT => Some(self.value()),
            _ => None,
        }
    }

    /// As `CAST(… AS REAL)` has it, with 0 for NULL.
    pub fn real(&self) -> f64 {
        // SAFETY: the value is live during the call.
        unsafe { ffi::sqlite3_value_double(self.0) }
    }

    /// As `CAST(… AS TEXT)` has it; `None` for NULL.
    pub fn text(&self) -> Option<String> {
        // SAFETY: text that is not null has as many bytes as SQLite then says, and is copied at once.
        unsafe {
            let text = ffi::sqlite3_value_text(self.0);
            let bytes =
                (!text.is_null()).then(|| slice::from_raw_parts(text, ffi::sqlite3_value_bytes(self.0) as usize));
            bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        }
    }

    /// A blob counts as the text that it spells.
    pub fn value(&self) -> Value<'static> {
        // SAFETY: the value is live during the call.
        match unsafe { (ffi::sqlite3_value_type(self.0), ffi::sqlite3_value_int64(self.0)) } {
            (ffi::SQLITE_INTEGER, number) => Value::Integer(number),
            (ffi::SQLITE_FLOAT, _) => Value::Real(self.real()),
            _ => self.text().map_or(Value::Null, text),
        }
    }
}

/// A function's result.
pub fn text(text: String) -> Value<'static> {
    Value::Text(Cow::Owned(text.into_bytes()))
}

type Body = Box<dyn Fn(&[Argument]) -> Value<'static>>;

impl Db {
    /// Defines a function without side effects. A `count` of -1 admits any number of arguments.
    pub(super) fn define(
        &self,
        name: &CStr,
        count: c_int,
        body: impl Fn(&[Argument]) -> Value<'static> + 'static,
    ) -> Outcome<()> {
        let flags = ffi::SQLITE_UTF8 | ffi::SQLITE_DETERMINISTIC | ffi::SQLITE_INNOCUOUS;
        let (db, body) = (self.handle(), Box::into_raw(Box::<Body>::new(Box::new(body))).cast());
        // SAFETY: the connection is open. It owns the body from here on, and frees it with `destroy`.
        self.status(unsafe {
            ffi::sqlite3_create_function_v2(
                db,
                name.as_ptr(),
                count,
                flags,
                body,
                Some(call),
                None,
                None,
                Some(destroy),
            )
        })
    }
}

unsafe extern "C" fn call(context: *mut ffi::sqlite3_context, count: c_int, arguments: *mut *mut ffi::sqlite3_value) {
    // SAFETY: SQLite passes the body that was registered and `count` values, and copies the text that it is given.
    unsafe {
        let body = &*ffi::sqlite3_user_data(context).cast::<Body>();
        let arguments = if count > 0 { slice::from_raw_parts(arguments.cast(), count as usize) } else { &[] };
        match body(arguments) {
            Value::Null => {}
            Value::Integer(number) => ffi::sqlite3_result_int64(context, number),
            Value::Real(number) => ffi::sqlite3_result_double(context, number),
            Value::Text(bytes) | Value::Blob(bytes) => {
                let (len, utf8) = (bytes.len() as u64, ffi::SQLITE_UTF8 as u8);
                ffi::sqlite3_result_text64(context, bytes.as_ptr().cast(), len, ffi::SQLITE_TRANSIENT(), utf8);
            }
        }
    }
}

unsafe extern "C" fn destroy(body: *mut c_void) {
    // SAFETY: SQLite passes the box that was registered, once.
    drop(unsafe { Box::from_raw(body.cast::<Body>()) });
}
