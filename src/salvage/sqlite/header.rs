//! The parts of an output's header that are set without SQLite, while no connection is open.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::format::{HEADER_LEN, Header};

/// Every commit outside WAL mode changes it.
pub fn read(path: &Path) -> io::Result<Header> {
    let mut bytes = Vec::new();
    File::open(path)?.take(HEADER_LEN as u64).read_to_end(&mut bytes)?;
    Ok(Header::new(&bytes))
}

/// Switches WAL mode without making a `-wal` or `-shm` file.
pub fn set_wal_mode(path: &Path, on: bool) -> io::Result<()> {
    patch(path, 18, &[1 + u8::from(on); 2])
}

pub fn set_default_cache_size(path: &Path, pages: i32) -> io::Result<()> {
    patch(path, 48, &pages.to_be_bytes())
}

fn patch(path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}
