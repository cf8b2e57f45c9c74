//! Where the bytes of a file or member lie.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::raw::{RawFile, ranges_within};
use super::window::Window;
use crate::format::ByteSource;

pub enum Bytes {
    File(RawFile),
    Memory(Vec<u8>),
    Part(Arc<Bytes>, Range<u64>),
}

impl Bytes {
    pub fn unreadable(&self) -> Vec<Range<u64>> {
        match self {
            Self::File(file) => file.unreadable(),
            Self::Memory(_) => Vec::new(),
            Self::Part(whole, range) => ranges_within(&whole.unreadable(), range),
        }
    }

    pub fn read_once(&self, offset: u64, len: usize) -> Vec<u8> {
        match self {
            Self::File(file) => file.read_once(offset, len),
            Self::Memory(bytes) => bytes.read(offset, len).into(),
            Self::Part(whole, range) => {
                let start = range.start.saturating_add(offset).min(range.end);
                whole.read_once(start, (range.end - start).min(len as u64) as usize)
            }
        }
    }
}

impl ByteSource for Bytes {
    fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.size(),
            Self::Memory(bytes) => bytes.size(),
            Self::Part(_, range) => range.end - range.start,
        }
    }

    #[inline]
    fn read(&self, offset: u64, len: usize) -> Cow<'_, [u8]> {
        match self {
            Self::File(file) => file.read(offset, len),
            Self::Memory(bytes) => bytes.read(offset, len),
            Self::Part(whole, range) => Window::new(&**whole, range).bytes(offset, len),
        }
    }
}

/// The same bytes, read past any map.
pub struct ReadOnce<'a>(pub &'a Bytes);

impl ByteSource for ReadOnce<'_> {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read(&self, offset: u64, len: usize) -> Cow<'_, [u8]> {
        self.0.read_once(offset, len).into()
    }
}
