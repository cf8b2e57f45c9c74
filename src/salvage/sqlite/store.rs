//! Access to an output that nobody else has open, so that it needs no locks and no sidecars.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use memmap2::Mmap;
use rayon::prelude::*;

use super::store_file::Backing;
use crate::btree::PageKind;
use crate::codec::Codec;
use crate::format::PageNo;

/// Neighbouring pages are written together, up to this many bytes. One call for each page is twice as slow.
const RUN_BYTES: usize = 512 << 10;
/// Bytes that one thread encodes at the least.
const TASK_BYTES: usize = 32 << 10;
/// SQLite may read a little past a malformed page.
const SLACK: usize = 256;

/// About 2^this pages count as visited lately.
const RECENT_BITS: u32 = 12;

pub struct Store {
    file: File,
    /// With what is still pending.
    len: u64,
    /// Without it.
    stored_len: u64,
    map: Option<Mmap>,
    is_writable: bool,
    /// With one, only whole pages are written, and none reaches the file as SQLite gave it.
    codec: Option<Codec>,
    /// Bytes that are yet to be written, at `pending_at`.
    pending: Vec<u8>,
    pending_at: u64,
    /// Offsets of pages, each in the place that its hash gives it.
    recent: Vec<u64>,
}

impl Store {
    /// A store that can only be read, through a map if the system grants one.
    pub fn read_only(path: &Path, codec: Option<&Codec>) -> io::Result<Self> {
        let file = File::open(path)?;
        // SAFETY: the file is our own unpublished output. While it is read this way, nothing writes to it.
        let map = unsafe { Mmap::map(&file) }.ok();
        Self::new(file, map, false, codec)
    }

    pub fn writable(path: &Path, codec: Option<&Codec>) -> io::Result<Self> {
        Self::new(File::options().read(true).write(true).open(path)?, None, true, codec)
    }

    fn new(file: File, map: Option<Mmap>, is_writable: bool, codec: Option<&Codec>) -> io::Result<Self> {
        let (len, codec, pending, recent) = (file.metadata()?.len(), codec.cloned(), Vec::new(), Vec::new());
        Ok(Self { file, len, stored_len: len, map, is_writable, codec, pending, pending_at: 0, recent })
    }

    fn mapped(&self, offset: u64, len: usize) -> Option<&[u8]> {
        self.map.as_ref()?.get(usize::try_from(offset).ok()?..)?.get(..len)
    }

    /// Notes a visit to a page, and says whether there was one lately.
    fn revisits(&mut self, offset: u64) -> bool {
        self.recent.resize(1 << RECENT_BITS, 0);
        let place = offset.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT_BITS);
        std::mem::replace(&mut self.recent[place as usize], offset) == offset
    }

    /// Reads what was written, and says how much of it there is.
    pub fn read_decoded(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.flush()?;
        let len = self.present(offset, buffer.len());
        let Some(cipher) = self.codec.as_ref().and_then(Codec::cipher).filter(|_| len > 0) else {
            return self.read_stored(offset, &mut buffer[..len]).map(|()| len);
        };
        let size = cipher.settings.page_size.bytes();
        let read_pages = |offset: u64, pages: &mut [u8]| {
            self.read_stored(offset, pages)?;
            let numbers = ((offset / size as u64) as usize..).map(PageNo::from_index);
            numbers.zip(pages.chunks_mut(size)).for_each(|(page, bytes)| cipher.decrypt(page, bytes));
            Ok(len)
        };
        let within = (offset % size as u64) as usize;
        if within == 0 && len.is_multiple_of(size) {
            return read_pages(offset, &mut buffer[..len]);
        }
        let mut pages = vec![0; (within + len).next_multiple_of(size)];
        read_pages(offset - within as u64, &mut pages)
            .inspect(|_| buffer[..len].copy_from_slice(&pages[within..][..len]))
    }

    fn read_stored(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self.mapped(offset, buffer.len()) {
            Some(bytes) => buffer.copy_from_slice(bytes),
            None => (&self.file).seek(SeekFrom::Start(offset)).and_then(|_| (&self.file).read_exact(buffer))?,
        }
        Ok(())
    }

    fn pending_end(&self) -> u64 {
        self.pending_at + self.pending.len() as u64
    }

    /// Leaves `bytes` encoded.
    fn write_through(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.fill_to(offset)?;
        if let Some(codec) = &self.codec {
            let size = codec.page_size().bytes();
            if !offset.is_multiple_of(size as u64) || !bytes.len().is_multiple_of(size) {
                return Err(io::ErrorKind::InvalidInput.into());
            }
            let (first, pages) = ((offset / size as u64) as usize, bytes.par_chunks_mut(size).enumerate());
            let encode = |(at, bytes)| codec.encode(PageNo::from_index(first + at), bytes);
            pages.with_min_len(TASK_BYTES.div_ceil(size)).try_for_each(encode)?;
        }
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.write_all(bytes)?;
        self.stored_len = self.stored_len.max(offset + bytes.len() as u64);
        Ok(())
    }

    /// SQLite never writes a page that it has freed again, but `cipher_integrity_check` wants an HMAC on each.
    fn fill_to(&mut self, offset: u64) -> io::Result<()> {
        while self.codec.is_some() && self.stored_len < offset {
            let len = (offset - self.stored_len).min(RUN_BYTES as u64);
            self.write_through(self.stored_len, &mut vec![0; len as usize])?;
        }
        Ok(())
    }
}

impl Backing for Store {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.read_decoded(offset, buffer)?;
        if let (0, Some(versions @ [2, 2])) = (offset, buffer.get_mut(18..20)) {
            // The file has no WAL yet, and must not get one from us.
            versions.fill(1);
        }
        Ok(len)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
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
            None if offset + bytes.len() as u64 <= self.pending_at => {
                return self.write_through(offset, &mut bytes.to_vec());
            }
            _ => {
                self.flush()?;
                self.pending_at = offset;
                self.pending.extend_from_slice(bytes);
            }
        }
        self.len = self.len.max(self.pending_end());
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            let mut pending = std::mem::take(&mut self.pending);
            self.write_through(self.pending_at, &mut pending)?;
            self.pending_at += pending.len() as u64;
            pending.clear();
            self.pending = pending;
        }
        Ok(())
    }

    fn catch_up(&mut self) -> io::Result<()> {
        self.flush()?;
        self.stored_len = self.file.metadata()?.len();
        self.len = self.stored_len;
        Ok(())
    }

    fn truncate(&mut self, len: u64) -> io::Result<()> {
        self.flush()?;
        self.fill_to(len)?;
        self.file.set_len(len)?;
        (self.len, self.stored_len, self.pending_at) = (len, len, 0);
        Ok(())
    }

    fn fetch(&mut self, offset: u64, len: usize) -> Option<&[u8]> {
        // SQLite parses a fetched page anew at each visit. One that look-ups keep passing is better off in its cache.
        let is_wanted = self.codec.as_ref().and_then(Codec::cipher).is_none() && !self.revisits(offset);
        self.mapped(offset, len + SLACK).filter(|bytes| is_wanted && !is_interior(bytes))
    }
}

fn is_interior(page: &[u8]) -> bool {
    page.first().and_then(|&byte| PageKind::from_byte(byte)).is_some_and(|kind| !kind.is_leaf())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_in_any_order_give_the_same_file_as_plain_ones() {
        const PAGE: usize = 32 << 10;
        let file = tempfile::NamedTempFile::new().unwrap();
        let (mut store, mut expected) = (Store::writable(file.path(), None).unwrap(), Vec::new());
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
