//! What SQLite's errors mean for a salvage.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rusqlite::ffi;

use crate::error::{Error, ErrorKind};

pub type Outcome<T> = Result<T, Failure>;

pub const OVER_BUDGET: &str = "it takes more work than is allowed for a file of this size";

/// An error, mostly from SQLite, which the caller may yet work around.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    /// The primary result code.
    code: i32,
    errno: i32,
    path: Arc<Path>,
    /// The error that this stands for, if it did not come from SQLite.
    error: Option<Box<Error>>,
}

impl Failure {
    pub(super) fn new(path: &Arc<Path>, error: rusqlite::Error, errno: i32) -> Self {
        let (code, message) = match error {
            rusqlite::Error::SqliteFailure(error, Some(message)) => (error.extended_code.get(), message),
            rusqlite::Error::SqliteFailure(error, None) => (error.extended_code.get(), error.to_string()),
            rusqlite::Error::SqlInputError { error, msg, .. } => (error.extended_code.get(), msg),
            other => (ffi::SQLITE_ERROR, other.to_string()),
        };
        let code = code & 0xff;
        let message = match code {
            ffi::SQLITE_INTERRUPT => OVER_BUDGET.to_owned(),
            _ => message,
        };
        Self { message, code, errno, path: path.clone(), error: None }
    }

    pub(super) fn io(path: &Path, error: &io::Error) -> Self {
        let errno = error.raw_os_error().unwrap_or(0);
        Self { message: error.to_string(), code: ffi::SQLITE_IOERR, errno, path: path.into(), error: None }
    }

    /// Under a budget, it is our own limits that a value or a program is too large for.
    pub(super) fn under_budget(self) -> Self {
        match self.code {
            ffi::SQLITE_NOMEM | ffi::SQLITE_TOOBIG => {
                Self { code: ffi::SQLITE_INTERRUPT, message: OVER_BUDGET.to_owned(), ..self }
            }
            _ => self,
        }
    }

    /// The machine failed, not the data or the SQL, so going on is pointless.
    pub fn is_fatal(&self) -> bool {
        matches!(self.code, ffi::SQLITE_FULL | ffi::SQLITE_IOERR | ffi::SQLITE_NOMEM | ffi::SQLITE_CANTOPEN)
    }

    /// Passes on a fatal failure, and hands back any other.
    pub fn survive(self) -> Outcome<Self> {
        if self.is_fatal() { Err(self) } else { Ok(self) }
    }

    pub fn is_corruption(&self) -> bool {
        matches!(self.code, ffi::SQLITE_CORRUPT | ffi::SQLITE_NOTADB)
            || self.message.contains("invalid fts5 file format")
    }

    pub fn is_over_budget(&self) -> bool {
        self.code == ffi::SQLITE_INTERRUPT
    }

    /// The SQL names a collation or function that this build lacks.
    pub fn is_unknown_name(&self) -> bool {
        // A table whose key has an unknown collation cannot be searched at all.
        self.unknown_function().is_some()
            || self.message.starts_with("no such collation sequence")
            || self.message == "no query solution"
    }

    pub fn unknown_function(&self) -> Option<&str> {
        let in_schema = || self.message.strip_prefix("unknown function: ")?.strip_suffix("()");
        self.message.strip_prefix("no such function: ").or_else(in_schema)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = if error.kind() == ErrorKind::Output { ffi::SQLITE_ERROR } else { ffi::SQLITE_IOERR };
        Self { message: error.cause().to_owned(), code, errno: 0, path: error.path().into(), error: Some(error.into()) }
    }
}

impl Failure {
    pub fn into_error(self) -> Error {
        let Self { message, code, errno, path, error } = self;
        if let Some(error) = error {
            return *error;
        }
        match code {
            ffi::SQLITE_FULL => {
                Error::io(&path, "write", io::Error::new(io::ErrorKind::StorageFull, "the disk is full"))
            }
            ffi::SQLITE_IOERR | ffi::SQLITE_CANTOPEN if errno != 0 => {
                Error::io(&path, "write it or a scratch file", io::Error::from_raw_os_error(errno))
            }
            ffi::SQLITE_IOERR | ffi::SQLITE_CANTOPEN => Error::io(&path, "write", io::Error::other(message)),
            ffi::SQLITE_NOMEM => {
                Error::new(ErrorKind::Limit, &path, "SQLite ran out of memory", "Free some and run this again.")
            }
            _ => Error::new(
                ErrorKind::Output,
                &path,
                format!("SQLite failed: {message}"),
                "Leave the table out with --exclude-table, and please report this as a bug.",
            ),
        }
    }
}
