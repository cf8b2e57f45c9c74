//! A range of bytes as a source of its own, and as a stream.

use std::borrow::Cow;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use memchr::memmem::Finder;

use crate::format::ByteSource;

/// Bytes that are read at a time. Small, because most searches and looks end early.
const PIECE: usize = 32 << 10;

/// The bytes of `source` in `start..end`. Offsets count from `start`.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    source: &'a dyn ByteSource,
    start: u64,
    end: u64,
}

impl<'a> Window<'a> {
    /// As much of `range` as `source` has.
    pub fn new(source: &'a dyn ByteSource, range: &Range<u64>) -> Self {
        let end = range.end.min(source.size());
        Self { source, start: range.start.min(end), end }
    }

    pub fn whole(source: &'a dyn ByteSource) -> Self {
        Self::new(source, &(0..u64::MAX))
    }

    /// As [`ByteSource::read`], for bytes that outlive the window.
    pub fn bytes(self, offset: u64, len: usize) -> Cow<'a, [u8]> {
        let from = self.start.saturating_add(offset).min(self.end);
        self.source.read(from, (self.end - from).min(len as u64) as usize)
    }

    pub fn reader(self) -> BufReader<Reader<'a>> {
        BufReader::with_capacity(PIECE, Reader { window: self, offset: 0 })
    }

    /// The offset in the source after the window's last byte that is not zero.
    pub fn end_of_content(self) -> Option<u64> {
        (0..self.size().div_ceil(PIECE as u64)).rev().map(|index| index * PIECE as u64).find_map(|offset| {
            let piece = Some(self.bytes(offset, PIECE)).filter(|piece| !is_blank(piece))?;
            Some(self.start + offset + piece.iter().rposition(|&byte| byte != 0)? as u64 + 1)
        })
    }

    /// Each place where `mark` lies wholly in the window, in order, as an offset in the source.
    pub fn find(self, mark: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
        let finder = Finder::new(mark);
        (0..self.size()).step_by(PIECE).flat_map(move |offset| {
            let piece = self.bytes(offset, PIECE + mark.len() - 1);
            finder.find_iter(&piece).map(|at| self.start + offset + at as u64).collect::<Vec<_>>()
        })
    }
}

impl ByteSource for Window<'_> {
    fn size(&self) -> u64 {
        self.end - self.start
    }

    fn read(&self, offset: u64, len: usize) -> Cow<'_, [u8]> {
        self.bytes(offset, len)
    }
}

/// A window's bytes, one after another.
pub struct Reader<'a> {
    window: Window<'a>,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.window.bytes(self.offset, buffer.len());
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.window.size().checked_add_signed(by),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// Whether every byte is zero.
pub fn is_blank(bytes: &[u8]) -> bool {
    static ZEROS: [u8; 4096] = [0; 4096];
    bytes.chunks(ZEROS.len()).all(|chunk| *chunk == ZEROS[..chunk.len()])
}
