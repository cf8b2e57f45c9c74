//! Copying and naming, as `snapshot` and `install` both do them.

use std::fs::{File, FileTimes};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::platform::with_suffix;
use crate::progress::Progress;
use crate::report::FileRole;
use crate::source::{ReadOptions, SourceFile, open_to_copy, pieces};

/// Opens a file to be copied or hashed as it is. Plain reads lose the least to a bad sector.
pub fn open(path: &Path, role: FileRole, options: &ReadOptions) -> Result<SourceFile> {
    open_to_copy(path, role, &ReadOptions { no_mmap: true, ..options.clone() })
}

/// Writes the bytes of `file` to `out`, and returns their SHA-256.
pub fn stream(file: &SourceFile, out: &mut impl Write, progress: &dyn Progress) -> io::Result<String> {
    let mut hash = Sha256::new();
    for piece in pieces(file) {
        hash.update(&piece);
        out.write_all(&piece)?;
        progress.advance(piece.len() as u64);
    }
    Ok(hex::encode(hash.finalize()))
}

/// Copies `file` to `path` with its times, syncs the copy, and returns its SHA-256.
pub fn copy(file: &SourceFile, path: &Path, progress: &dyn Progress) -> Result<String> {
    let write = || {
        let mut out = File::create(path)?;
        let sha256 = stream(file, &mut out, progress)?;
        if let Some((Ok(accessed), modified)) = file.metadata().map(|it| it.accessed()).zip(file.modified()) {
            // Some volumes keep no times, and the bytes matter more.
            let _ = out.set_times(FileTimes::new().set_accessed(accessed).set_modified(modified));
        }
        out.sync_all().map(|()| sha256)
    };
    write().map_err(|error| Error::io(path, "write the copy", error))
}

/// `stem` with the time in UTC, and a number too if that name is `taken`.
pub fn dated_name(stem: &Path, time: Timestamp, taken: impl Fn(&Path) -> bool) -> PathBuf {
    let dated = with_suffix(stem, time.strftime("-%Y%m%dT%H%M%SZ").to_string());
    let mut name = dated.clone();
    for number in 2u64.. {
        if !taken(&name) {
            break;
        }
        name = with_suffix(&dated, format!("-{number}"));
    }
    name
}

/// As in `2026-09-01T07:59:05Z`.
pub fn time_text(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// True also for a link that leads nowhere.
pub fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
