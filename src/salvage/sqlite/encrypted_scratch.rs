//! A temporary file of SQLite's that is encrypted, under a key that exists only in this process's memory.
//!
//! Sorters, journals and temporary tables hold the rows of an encrypted output as they are.

use std::io;

use super::scratch::Scratch;
use super::store_file::Backing;
use crate::codec::{Aes, BLOCK, Secret};

pub struct EncryptedScratch {
    file: Scratch,
    aes: Aes,
    len: u64,
    /// The bytes that are encrypted as one. SQLite mostly writes a page's worth at a time.
    unit: Vec<u8>,
    /// For each unit, the number of the write that made it, from which its IV comes. 0 if there was none.
    writes: Vec<u64>,
    last_write: u64,
}

impl EncryptedScratch {
    pub fn new(file: Scratch, page_size: usize) -> io::Result<Self> {
        let (aes, unit) = (Aes::new(&Secret::random()?), vec![0; page_size]);
        Ok(Self { file, aes, len: 0, unit, writes: Vec::new(), last_write: 0 })
    }

    /// An IV must be neither repeated nor foreseeable, so it is the write's number, encrypted.
    fn iv(&self, write: u64) -> [u8; BLOCK] {
        let mut iv = u128::from(write).to_le_bytes();
        self.aes.encrypt(&[0; BLOCK], &mut iv);
        iv
    }

    /// The unit that an offset lies in, and how far into it.
    fn split(&self, offset: u64) -> (usize, usize) {
        let size = self.unit.len() as u64;
        ((offset / size) as usize, (offset % size) as usize)
    }

    fn load(&mut self, index: usize) -> io::Result<()> {
        match self.writes.get(index).filter(|&&write| write != 0) {
            Some(&write) => {
                self.file.read(index as u64 * self.unit.len() as u64, &mut self.unit)?;
                self.aes.decrypt(&self.iv(write), &mut self.unit);
            }
            None => self.unit.fill(0),
        }
        Ok(())
    }

    fn save(&mut self, index: usize) -> io::Result<()> {
        self.last_write += 1;
        self.aes.encrypt(&self.iv(self.last_write), &mut self.unit);
        self.file.write(index as u64 * self.unit.len() as u64, &self.unit)?;
        self.writes.resize(self.writes.len().max(index + 1), 0);
        self.writes[index] = self.last_write;
        Ok(())
    }
}

impl Backing for EncryptedScratch {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let (len, mut done) = (self.present(offset, buffer.len()), 0);
        while done < len {
            let (index, at) = self.split(offset + done as u64);
            let part = (self.unit.len() - at).min(len - done);
            self.load(index)?;
            buffer[done..][..part].copy_from_slice(&self.unit[at..][..part]);
            done += part;
        }
        Ok(len)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            let (index, at) = self.split(offset + done as u64);
            let part = (self.unit.len() - at).min(bytes.len() - done);
            if part < self.unit.len() {
                self.load(index)?;
            }
            self.unit[at..][..part].copy_from_slice(&bytes[done..][..part]);
            self.save(index)?;
            done += part;
        }
        self.len = self.len.max(offset + bytes.len() as u64);
        Ok(())
    }

    fn truncate(&mut self, len: u64) -> io::Result<()> {
        let (index, at) = self.split(len);
        if len < self.len && at > 0 {
            self.write(len, &vec![0; self.unit.len() - at])?;
        }
        self.writes.truncate(index + usize::from(at > 0));
        self.len = len;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_a_plain_file_and_holds_none_of_its_bytes() {
        const UNIT: usize = 1024;
        let file = Scratch::new(&std::env::temp_dir(), std::sync::Arc::new(u64::MAX.into())).unwrap();
        let mut store = EncryptedScratch::new(file, UNIT).unwrap();
        let (mut expected, mut seed) = (Vec::new(), 1_u64);
        for step in 0..120_usize {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (at, len) = ((seed >> 33) as usize % (5 * UNIT), [4, UNIT, 700, 2 * UNIT + 9][step % 4]);
            if step % 17 == 16 {
                expected.resize(at, 0);
                store.truncate(at as u64).unwrap();
            } else {
                expected.resize(expected.len().max(at + len), 0);
                expected[at..][..len].fill(step as u8 | 1);
                store.write(at as u64, &expected[at..][..len]).unwrap();
            }
            let mut found = vec![0; 2 * UNIT];
            let read = store.read(at as u64 / 2, &mut found).unwrap();
            assert!(found[..read] == expected[at / 2..expected.len().min(at / 2 + 2 * UNIT)], "step {step}");
        }
        let mut on_disk = vec![0; store.file.len() as usize];
        assert!(store.file.read(0, &mut on_disk).unwrap() >= expected.len());
        assert!(!on_disk.windows(8).any(|run| run[0] != 0 && run.iter().all(|&byte| byte == run[0])));
    }
}
