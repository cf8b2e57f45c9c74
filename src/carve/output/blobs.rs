//! Blobs as files. Each is named by its hash, so no name comes from the source and a repeated blob is written once.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::carve::record::{BlobFile, Record, Value};
use crate::error::{Error, ErrorKind, Result};
use crate::platform::create_private_folder;
use crate::source::Inputs;

/// How common kinds of file start.
const EXTENSIONS: [(&[u8], &str); 8] = [
    (b"\x89PNG\r\n", "png"),
    (b"\xff\xd8\xff", "jpg"),
    (b"GIF8", "gif"),
    (b"%PDF-", "pdf"),
    (b"PK\x03\x04", "zip"),
    (b"\x1f\x8b\x08", "gz"),
    (b"bplist0", "plist"),
    (b"SQLite format 3\0", "sqlite"),
];

pub struct BlobFolder<'a>(&'a Path);

impl<'a> BlobFolder<'a> {
    /// Refuses a folder that has anything in it, which keeps every file that exists from being replaced.
    pub fn check(path: &'a Path, inputs: &Inputs) -> Result<Self> {
        match fs::read_dir(path).map(|mut entries| entries.next().is_some()) {
            Ok(false) => {}
            Ok(true) => {
                return Err(Error::new(
                    ErrorKind::Refused,
                    path,
                    "it is not empty",
                    "Give --blobs a new or empty folder.",
                ));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => inputs.check_output(path, "--blobs", false)?,
            Err(error) => return Err(Error::io(path, "use it as the folder for blobs", error)),
        }
        Ok(Self(path))
    }

    pub fn create(&self) -> Result<()> {
        let created = if self.0.is_dir() { Ok(()) } else { create_private_folder(self.0) };
        created.map_err(|error| Error::io(self.0, "create the folder", error))
    }

    /// Writes a record's blobs, and the surviving starts of those that are cut, and names the files in it.
    pub fn save(&self, mut record: Record) -> Result<Record> {
        let whole = record.values.iter().enumerate().map(|(column, value)| (column, value, ""));
        let starts = record.fragments.iter().map(|fragment| (fragment.column, &fragment.start, ".part"));
        for (column, value, mark) in whole.chain(starts) {
            let Value::Blob(bytes) = value else { continue };
            let extension = EXTENSIONS.iter().find(|(start, _)| bytes.starts_with(start)).map_or("bin", |it| it.1);
            let name = format!("{}{mark}.{extension}", hex::encode(Sha256::digest(bytes)));
            self.write(&name, bytes)?;
            record.blob_files.push(BlobFile { column, name });
        }
        Ok(record)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        let written = match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            created => created.and_then(|mut file| file.write_all(bytes).inspect_err(|_| drop(fs::remove_file(&path)))),
        };
        written.map_err(|error| Error::io(&path, "write", error))
    }
}
