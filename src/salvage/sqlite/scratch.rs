//! One of SQLite's temporary files. Its size is capped, as a view that sorts without end would otherwise fill a disk.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::store_file::Backing;

pub struct Scratch {
    file: File,
    len: u64,
    most_bytes: Arc<AtomicU64>,
}

impl Scratch {
    /// The file has no name, and is gone once it is dropped.
    pub fn new(folder: &Path, most_bytes: Arc<AtomicU64>) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, len: 0, most_bytes })
    }
}

impl Backing for Scratch {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.present(offset, buffer.len());
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut buffer[..len]).map(|()| len)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if offset > self.most_bytes.load(Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.write_all(bytes)?;
        self.len = self.len.max(offset + bytes.len() as u64);
        Ok(())
    }

    fn truncate(&mut self, len: u64) -> io::Result<()> {
        self.file.set_len(len).map(|()| self.len = len)
    }
}
