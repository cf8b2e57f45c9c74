//! The one error type. Its message names the file, the cause and the next step.

use std::io;
use std::path::{Path, PathBuf};

use crate::format::printable;

/// The result of a job that may fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io,
    /// The input holds nothing that SQLite wrote.
    NotADatabase,
    /// Going on could harm or mislead: the output exists, a process holds the target, a backup is foreign.
    Refused,
    /// The destination has too little room.
    NoSpace,
    /// The input is past one of the documented limits.
    Limit,
    /// The options contradict each other, or name something that is not there.
    Usage,
    /// SQLite failed on the output.
    Output,
}

/// Why a job could not be done.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}. {next_step}", printable(&path.to_string_lossy()), printable(cause))]
pub struct Error {
    kind: ErrorKind,
    path: PathBuf,
    cause: String,
    next_step: String,
    choices: Box<[PathBuf]>,
    #[source]
    source: Option<io::Error>,
}

impl Error {
    /// `cause` is a clause without a full stop; `next_step` is a whole sentence.
    pub(crate) fn new(kind: ErrorKind, path: &Path, cause: impl Into<String>, next_step: impl Into<String>) -> Self {
        let (cause, next_step) = (cause.into(), next_step.into());
        Self { kind, path: path.to_owned(), cause, next_step, choices: Box::default(), source: None }
    }

    pub(crate) fn with_choices(self, choices: Vec<PathBuf>) -> Self {
        Self { choices: choices.into(), ..self }
    }

    /// A failed system call; `action` completes "cannot …".
    pub(crate) fn io(path: &Path, action: &str, error: io::Error) -> Self {
        use io::ErrorKind as Os;
        let (kind, next_step) = match error.kind() {
            Os::NotFound => (ErrorKind::Io, "Check the path."),
            Os::PermissionDenied => (ErrorKind::Io, "Run as a user who has access, or choose another place."),
            Os::ReadOnlyFilesystem => (ErrorKind::Io, "Choose a place on a writable volume."),
            Os::StorageFull | Os::QuotaExceeded | Os::FileTooLarge => {
                (ErrorKind::NoSpace, "Free some space or choose another volume, then run this again.")
            }
            _ => (ErrorKind::Io, "Check the disk and the path, then run this again."),
        };
        let cause = format!("cannot {action}: {error}");
        Self { source: Some(error), ..Self::new(kind, path, cause, next_step) }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file concerned.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The cause alone, without the file or the next step.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The paths of the databases in an archive, if one of them has to be named.
    pub fn choices(&self) -> &[PathBuf] {
        &self.choices
    }

    /// The reader of our output went away, as `head` does.
    pub fn is_broken_pipe(&self) -> bool {
        self.source.as_ref().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    }
}
