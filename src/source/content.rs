//! Telling what a file is from its bytes.

use std::path::Path;

use super::compression::Codec;
use super::raw::pieces;
use super::window::is_blank;
use crate::error::{Error, ErrorKind};
use crate::format::{ByteSource, MAGIC};
use crate::wal::JOURNAL_MAGIC;

pub const ZIP_MARK: &[u8] = b"PK\x03\x04";
pub const TAR_MARK: &[u8] = b"ustar";
pub const TAR_MARK_AT: usize = 257;

/// The beginnings of the files that we read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    Database,
    Wal,
    Journal,
    Compressed,
    Zip,
    Tar,
}

impl Signature {
    pub fn of(file: &impl ByteSource) -> Option<Self> {
        match &*file.read(0, MAGIC.len()) {
            start if start == MAGIC => Some(Self::Database),
            [0x37, 0x7f, 0x06, 0x82 | 0x83, ..] => Some(Self::Wal),
            start if start.starts_with(&JOURNAL_MAGIC) => Some(Self::Journal),
            start if Codec::of(start).is_some() => Some(Self::Compressed),
            // The second mark starts a zip that was meant to be split, and needed only one part.
            start if start.strip_prefix(b"PK00").unwrap_or(start).starts_with(ZIP_MARK) => Some(Self::Zip),
            _ if *file.read(TAR_MARK_AT as u64, TAR_MARK.len()) == *TAR_MARK => Some(Self::Tar),
            _ => None,
        }
    }
}

/// Random bytes score about 255, give or take 23. Text and pages score in the thousands.
const RANDOM_SCORE: f64 = 500.0;
/// With fewer than two bytes for each value, the counts say nothing.
const LEAST_RANDOM_BYTES: usize = 512;
/// How much of a file that is no database is read to say what it is: one page of the largest size.
const EXAMINED_BYTES: usize = 64 << 10;

const UNPACK: &str = "Unpack it and give the database inside.";
const OTHER_COPY: &str = "Look for another copy of it.";
const TO_RAW: &str = "Convert it to a raw image, and give that.";
const WRONG_FILE: &str = "Check that this is the file the application uses.";
const TRY_BACKUPS: &str = "Nothing can be recovered from it; run `sqlite-rescue rank` on your backups.";

/// Offset, mark, name and next step.
const OTHER_FORMATS: &[(usize, &[u8], &str, &str)] = &[
    (0, ZIP_MARK, "a zip archive that is cut off or damaged, in which no database was found", OTHER_COPY),
    (0, b"PK\x05\x06", "an empty zip archive", OTHER_COPY),
    (0, b"PK\x07\x08", "the first part of a split zip archive", UNPACK),
    (TAR_MARK_AT, TAR_MARK, "a tar archive that is cut off or damaged, in which no database was found", OTHER_COPY),
    (0, b"\xfd7zXZ\0", "an xz archive that is corrupt", OTHER_COPY),
    (4, b"1AY&SY", "a bzip2 archive that is corrupt", OTHER_COPY),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive", UNPACK),
    (0, b"\x04\x22\x4d\x18", "an LZ4 archive", UNPACK),
    (0, b"Rar!\x1a\x07", "a RAR archive", UNPACK),
    (0, b"\x1f\x8b\x08", "a gzip archive that is corrupt", OTHER_COPY),
    (0, b"\x28\xb5\x2f\xfd", "a zstd archive that is corrupt", OTHER_COPY),
    (0, b"LZIP", "an lzip archive", UNPACK),
    (0, b"\x1f\x9d\x90", "an archive made by `compress`", UNPACK),
    (0, b"07070", "a cpio archive", UNPACK),
    (0, b"MSCF", "a cabinet archive", UNPACK),
    (0, b"ANDROID BACKUP\n", "an Android backup", UNPACK),
    (0, b"QFI\xfb", "a QCOW disk image", TO_RAW),
    (0, b"KDMV", "a VMDK disk image", TO_RAW),
    (0, b"EVF\t\r\n\xff", "an EWF (E01) disk image", TO_RAW),
    (0, b"LUKS\xba\xbe", "a volume encrypted with LUKS", "Unlock it, and name the unlocked device."),
    (0, b"\xd0\xcf\x11\xe0", "a Windows compound file, as Thumbs.db is", WRONG_FILE),
    (0, b"** This file contains an SQLite 2", "an SQLite 2 database", "Dump it with the `sqlite` 2.8 shell."),
    (0, b"\x18\xe2\x2d\x00", "the index of a WAL (-shm), which holds no rows", "Give the database itself."),
    (0, b"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    (0, b"age-encryption.org/", "encrypted with age", "Decrypt it first."),
    (0, b"Salted__", "encrypted with OpenSSL", "Decrypt it first."),
    (8, b"DUCK", "a DuckDB database", WRONG_FILE),
    (4, b"Standard Jet DB", "an Access database", WRONG_FILE),
    (4, b"Standard ACE DB", "an Access database", WRONG_FILE),
    (0, b"PGDMP", "a PostgreSQL dump", WRONG_FILE),
    (0, b"PAR1", "a Parquet file", WRONG_FILE),
    (0, b"%PDF-", "a PDF document", WRONG_FILE),
    (0, b"\x89PNG", "a PNG image", WRONG_FILE),
    (0, b"\xff\xd8\xff", "a JPEG image", WRONG_FILE),
    (0, b"\x7fELF", "a program", WRONG_FILE),
];

/// The name of the format that `start` begins, and what to do about it.
pub fn other_format(start: &[u8]) -> Option<(&'static str, &'static str)> {
    let marked = |at: usize, mark: &[u8]| start.get(at..).is_some_and(|rest| rest.starts_with(mark));
    OTHER_FORMATS.iter().find(|(at, mark, ..)| marked(*at, mark)).map(|&(.., name, next_step)| (name, next_step))
}

/// Whether `start` begins an archive or disk format that we do not read.
pub fn is_closed_container(start: &[u8]) -> bool {
    other_format(start).is_some_and(|(_, next_step)| [UNPACK, TO_RAW].contains(&next_step))
}

/// Says what a file without any SQLite page is instead.
pub fn explain(path: &Path, file: &impl ByteSource) -> Error {
    let error = |cause: &str, next_step| Error::new(ErrorKind::NotADatabase, path, cause, next_step);
    let start = file.read(0, EXAMINED_BYTES);
    if start.is_empty() {
        error("the file is empty, and no log beside it holds a usable page", TRY_BACKUPS)
    } else if pieces(file).all(|piece| is_blank(&piece)) {
        error(&format!("the file is all zeros ({} bytes)", file.size()), TRY_BACKUPS)
    } else if start.starts_with(MAGIC) {
        error("the file begins as an SQLite database, but no page of it is readable", TRY_BACKUPS)
    } else if let Some((name, next_step)) = other_format(&start) {
        error(&format!("this is not an SQLite 3 database: it is {name}"), next_step)
    } else if is_text(&start) && is_sql(&start) {
        error("this is SQL text, not an SQLite database", "Load it with `sqlite3 NEW.db < FILE`.")
    } else if is_text(&start) {
        error("this is text, not an SQLite database", WRONG_FILE)
    } else if looks_random(&start) {
        error(
            "the file looks encrypted, or was overwritten with random bytes: it has no SQLite page",
            "If the application uses SQLCipher, give its key with --key-file FILE or in SQLITE_RESCUE_KEY.",
        )
    } else {
        error("this is not an SQLite database: it has no SQLite header and no SQLite page", WRONG_FILE)
    }
}

/// Whether a file starts as one of the formats that [`explain`] names.
pub fn is_another_format(file: &impl ByteSource) -> bool {
    OTHER_FORMATS.iter().any(|&(at, mark, ..)| *file.read(at as u64, mark.len()) == *mark)
}

pub fn is_text(bytes: &[u8]) -> bool {
    let valid = std::str::from_utf8(bytes).map_or_else(|error| error.error_len().is_none(), |_| true);
    valid && bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

fn is_sql(text: &[u8]) -> bool {
    let starts = ["CREATE TABLE", "INSERT INTO", "BEGIN TRANSACTION", "PRAGMA "];
    let text = String::from_utf8_lossy(text).to_ascii_uppercase();
    text.lines().any(|line| starts.iter().any(|start| line.trim_start().starts_with(start)))
}

/// A chi-squared test of the byte counts.
pub fn looks_random(bytes: &[u8]) -> bool {
    let mut counts = [0u32; 256];
    bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    let expected = bytes.len() as f64 / 256.0;
    let score: f64 = counts.iter().map(|&count| (f64::from(count) - expected).powi(2) / expected).sum();
    bytes.len() >= LEAST_RANDOM_BYTES && score < RANDOM_SCORE
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn foreign_content_is_named() {
        let noise = (0..128u8).flat_map(|n| Sha256::digest([n]).to_vec()).collect();
        let cases: [(Vec<u8>, &str); 7] = [
            (vec![0; 9000], "all zeros"),
            (noise, "looks encrypted"),
            (b"-- dump\ncreate table t(a);\n".to_vec(), "SQL text"),
            (b"{\"a\": 1}".to_vec(), "this is text"),
            (b"PK\x03\x04\0\0".to_vec(), "zip archive"),
            (MAGIC.to_vec(), "no page of it"),
            ([0, 1, 2].repeat(900), "no SQLite header"),
        ];
        for (bytes, expected) in cases {
            let error = explain(Path::new("x"), &bytes);
            assert!(error.cause().contains(expected), "{error}");
        }
    }
}
