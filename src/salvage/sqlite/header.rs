//! The parts of an output's header that are set without SQLite, while no connection is open.

use std::io;

use super::Target;
use super::store::Store;
use super::store_file::Backing;
use crate::format::{HEADER_LEN, Header};

/// Every commit outside WAL mode changes it.
pub fn read(target: Target<'_>) -> io::Result<Header> {
    let mut bytes = [0; HEADER_LEN];
    Store::read_only(target.path, target.codec)?.read_decoded(0, &mut bytes)?;
    Ok(Header(bytes))
}

/// Switches WAL mode without making a `-wal` or `-shm` file.
pub fn set_wal_mode(target: Target<'_>, on: bool) -> io::Result<()> {
    patch(target, 18, &[1 + u8::from(on); 2])
}

pub fn set_default_cache_size(target: Target<'_>, pages: i32) -> io::Result<()> {
    patch(target, 48, &pages.to_be_bytes())
}

fn patch(target: Target<'_>, offset: usize, bytes: &[u8]) -> io::Result<()> {
    let mut store = Store::writable(target.path, target.codec)?;
    let mut start = vec![0; target.codec.map_or(HEADER_LEN, |codec| codec.page_size().bytes())];
    store.read_decoded(0, &mut start)?;
    start[offset..][..bytes.len()].copy_from_slice(bytes);
    store.write(0, &start).and_then(|()| store.flush())
}
