//! Files that tar stored without their runs of zeros.

use std::io::{self, Read};
use std::ops::Range;

/// Where the stored pieces of a file belong.
#[derive(Clone)]
pub struct SparseMap {
    /// In order and apart. The last one is empty, and marks the file's end.
    pieces: Vec<Range<u64>>,
}

impl SparseMap {
    /// `numbers` are an offset and a length for each piece. `None` if they make no sense for a file of `size` bytes.
    pub fn new(numbers: &[u64], size: u64) -> Option<Self> {
        let (pairs, []) = numbers.as_chunks() else { return None };
        let pieces = pairs.iter().map(|&[offset, len]| Some(offset..offset.checked_add(len)?));
        let pieces: Vec<_> = pieces.chain([Some(size..size)]).collect::<Option<_>>()?;
        pieces.is_sorted_by(|a, b| a.end <= b.start).then_some(Self { pieces })
    }

    pub fn memory(&self) -> usize {
        size_of_val(self.pieces.as_slice())
    }

    /// The whole file, from its `stored` pieces.
    pub fn expand<R: Read>(&self, stored: R) -> impl Read + use<'_, R> {
        Expanded { pieces: &self.pieces, stored, offset: 0 }
    }
}

struct Expanded<'a, R> {
    /// Those that are still to come.
    pieces: &'a [Range<u64>],
    stored: R,
    offset: u64,
}

impl<R: Read> Read for Expanded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let [piece, rest @ ..] = self.pieces
            && piece.end <= self.offset
        {
            self.pieces = rest;
        }
        let Some(piece) = self.pieces.first().filter(|_| !buffer.is_empty()) else { return Ok(0) };
        let len = if self.offset < piece.start {
            io::repeat(0).take(piece.start - self.offset).read(buffer)?
        } else {
            self.stored.by_ref().take(piece.end - self.offset).read(buffer)?
        };
        self.offset += len as u64;
        if len == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(len) }
    }
}
