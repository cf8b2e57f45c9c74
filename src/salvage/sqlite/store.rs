//! Access to an output that nobody else has open, so that it needs no locks and no sidecars.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use memmap2::Mmap;

/// Neighbouring pages are written together, up to this many bytes. One call for each page is twice as slow.
const RUN_BYTES: usize = 512 << 10;

/// About 2^this pages count as visited lately.
const RECENT_BITS: u32 = 12;

pub struct Store {
    file: File,
    /// With what is still pending.
    len: u64,
    map: Option<Mmap>,
    is_writable: bool,
    /// Bytes that are yet to be written, at `pending_at`.
    pending: Vec<u8>,
    pending_at: u64,
    /// Offsets of pages, each in the place that its hash gives it.
    recent: Vec<u64>,
}

impl Store {
    /// A store that can only be read, through a map if the system grants one.
    pub fn read_only(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        // SAFETY: the file is our own unpublished output. While it is read this way, nothing writes to it.
        let map = unsafe { Mmap::map(&file) }.ok();
        Self::new(file, map, false)
    }

    pub fn writable(path: &Path) -> io::Result<Self> {
        Self::new(File::options().read(true).write(true).open(path)?, None, true)
    }

    fn new(file: File, map: Option<Mmap>, is_writable: bool) -> io::Result<Self> {
        Ok(Self {
            len: file.metadata()?.len(),
            file,
            map,
            is_writable,
            pending: Vec::new(),
            pending_at: 0,
            recent: Vec::new(),
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn mapped(&self, offset: u64, len: usize) -> Option<&[u8]> {
        self.map.as_ref()?.get(usize::try_from(offset).ok()?..)?.get(..len)
    }

    /// Notes a visit to a page, and says whether there was one lately.
    pub fn revisits(&mut self, offset: u64) -> bool {
        self.recent.resize(1 << RECENT_BITS, 0);
        let place = offset.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT_BITS);
        std::mem::replace(&mut self.recent[place as usize], offset) == offset
    }

    /// Fills as much of `buffer` as the file reaches, and says how much that is.
    pub fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.flush()?;
        let len = buffer.len().min(usize::try_from(self.len.saturating_sub(offset)).unwrap_or(usize::MAX));
        if let Some(bytes) = self.mapped(offset, len) {
            buffer[..len].copy_from_slice(bytes);
        } else {
            self.file.seek(SeekFrom::Start(offset))?;
            self.file.read_exact(&mut buffer[..len])?;
        }
        if let (0, Some(versions @ [2, 2])) = (offset, buffer.get_mut(18..20)) {
            // The file has no WAL yet, and must not get one from us.
            versions.fill(1);
        }
        Ok(len)
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if !self.is_writable {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let within = offset.checked_sub(self.pending_at).and_then(|at| usize::try_from(at).ok());
        match within.filter(|&at| at <= RUN_BYTES) {
            Some(at) if at + bytes.len() <= self.pending.len() => {
                self.pending[at..][..bytes.len()].copy_from_slice(bytes)
            }
            // A gap past the end of the file is a page that SQLite still holds, and will write later.
            Some(at) if at == self.pending.len() || (at > self.pending.len() && self.pending_end() == self.len) => {
                self.pending.resize(at, 0);
                self.pending.extend_from_slice(bytes);
            }
            // That page, whose neighbours have gone.
            None if offset + bytes.len() as u64 <= self.pending_at => return self.write_through(offset, bytes),
            _ => {
                self.flush()?;
                self.pending_at = offset;
                self.pending.extend_from_slice(bytes);
            }
        }
        self.len = self.len.max(self.pending_end());
        Ok(())
    }

    fn pending_end(&self) -> u64 {
        self.pending_at + self.pending.len() as u64
    }

    fn write_through(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        (&self.file).seek(SeekFrom::Start(offset))?;
        (&self.file).write_all(bytes)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            self.write_through(self.pending_at, &self.pending)?;
            self.pending_at = self.pending_end();
            self.pending.clear();
        }
        Ok(())
    }

    pub fn truncate(&mut self, len: u64) -> io::Result<()> {
        self.flush()?;
        self.file.set_len(len)?;
        (self.len, self.pending_at) = (len, 0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_in_any_order_give_the_same_file_as_plain_ones() {
        const PAGE: usize = 32 << 10;
        let file = tempfile::NamedTempFile::new().unwrap();
        let (mut store, mut expected) = (Store::writable(file.path()).unwrap(), Vec::new());
        let mut seed = 1_u64;
        for step in 0..1500_usize {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let choice = (seed >> 33) as usize;
            // Mostly near the end, as in a load, and sometimes anywhere.
            let page = if choice.is_multiple_of(7) { choice % (step / 8 + 1) } else { step / 8 + choice % 5 };
            let (at, bytes) = (page * PAGE, vec![step as u8 | 1; PAGE]);
            expected.resize(expected.len().max(at + PAGE), 0);
            if choice.is_multiple_of(41) {
                let mut found = vec![0; PAGE];
                store.read(at as u64, &mut found).unwrap();
                assert!(found == expected[at..][..PAGE], "step {step}");
            }
            expected[at..][..PAGE].copy_from_slice(&bytes);
            store.write(at as u64, &bytes).unwrap();
            assert_eq!(store.len(), expected.len() as u64);
        }
        store.flush().unwrap();
        assert!(std::fs::read(file.path()).unwrap() == expected);
    }
}
