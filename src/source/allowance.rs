//! How much may be unpacked from one file on disk, so that a small file cannot keep us busy or fill a volume.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, ErrorKind, Result};
use crate::format::{Header, limits};
use crate::words::size_text;

const BY_HAND: &str = "Unpack the database yourself, and name that file.";

/// All that comes out of one file shares its bytes.
#[derive(Clone)]
pub struct Allowance {
    /// The layers of packing around the content that has this allowance.
    depth: usize,
    bytes: Arc<Bytes>,
}

struct Bytes {
    limit: AtomicU64,
    used: AtomicU64,
    /// The most that the headers of databases can raise `limit` to.
    ceiling: u64,
}

impl Allowance {
    /// For a file of this size on disk.
    pub fn new(size: u64) -> Self {
        let limit = size.saturating_mul(limits::UNPACKED_RATIO).saturating_add(limits::UNPACKED_BYTES);
        Self::of(limit, size.saturating_mul(limits::UNPACKED_DATABASE_RATIO).saturating_add(limit))
    }

    /// For content that is unpacked into memory.
    pub fn in_memory() -> Self {
        Self::of(limits::UNPACKED_IN_MEMORY, limits::UNPACKED_IN_MEMORY)
    }

    fn of(limit: u64, ceiling: u64) -> Self {
        Self { depth: 0, bytes: Arc::new(Bytes { limit: limit.into(), used: 0.into(), ceiling }) }
    }

    /// The allowance of what is packed in the content at `path`.
    pub fn nested(&self, path: &Path) -> Result<Self> {
        if self.depth == limits::NESTING {
            let cause = format!("it is packed more than {} layers deep", limits::NESTING);
            return Err(Error::new(ErrorKind::Limit, path, cause, BY_HAND));
        }
        Ok(Self { depth: self.depth + 1, bytes: self.bytes.clone() })
    }

    /// Makes room for the database that `header` starts, as one that is mostly free pages shrinks to nearly nothing.
    pub fn admit(&self, header: &Header) {
        let stated = header.byte_count().filter(|_| header.has_magic()).unwrap_or(0);
        let raise = |limit: u64| Some(limit.saturating_add(stated).min(self.bytes.ceiling));
        let _always_set = self.bytes.limit.fetch_update(Relaxed, Relaxed, raise);
    }

    /// `content`, which fails once the allowance is used up. [`Self::check`] tells that from other failures.
    pub fn meter<R: Read>(&self, content: R) -> impl Read + use<R> {
        Metered { content, bytes: self.bytes.clone() }
    }

    pub fn check(&self, path: &Path) -> Result<()> {
        if !self.bytes.is_overdrawn() {
            return Ok(());
        }
        let limit = size_text(self.bytes.limit.load(Relaxed));
        let cause = format!("it unpacks to more than {limit}, the limit for an archive of its size");
        Err(Error::new(ErrorKind::Limit, path, cause, BY_HAND))
    }
}

impl Bytes {
    fn is_overdrawn(&self) -> bool {
        self.used.load(Relaxed) > self.limit.load(Relaxed)
    }
}

struct Metered<R> {
    content: R,
    bytes: Arc<Bytes>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_overdrawn() {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let len = self.content.read(buffer)?;
        self.bytes.used.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}
