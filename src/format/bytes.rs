//! Bounds-checked access to untrusted bytes.

use std::borrow::Cow;

use byteorder::{BigEndian, ByteOrder};

/// Bytes that can be read at any offset: a mapped file, a file read piecewise, or a buffer.
pub trait ByteSource: Sync {
    /// The number of bytes.
    fn size(&self) -> u64;

    /// Up to `len` bytes from `offset`; fewer only where the source ends.
    fn read(&self, offset: u64, len: usize) -> Cow<'_, [u8]>;
}

impl ByteSource for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, offset: u64, len: usize) -> Cow<'_, [u8]> {
        let rest = usize::try_from(offset).ok().and_then(|start| self.get(start..)).unwrap_or_default();
        Cow::Borrowed(rest.get(..len).unwrap_or(rest))
    }
}

/// The big-endian 16-bit number at `at`.
#[inline]
pub fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..at.checked_add(2)?).map(BigEndian::read_u16)
}

/// The big-endian 32-bit number at `at`.
#[inline]
pub fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..at.checked_add(4)?).map(BigEndian::read_u32)
}

/// The varint that starts `bytes`, and its length.
#[inline(always)]
pub fn varint(bytes: &[u8]) -> Option<(u64, usize)> {
    match *bytes {
        [a, ..] if a < 0x80 => Some((u64::from(a), 1)),
        [a, b, ..] if b < 0x80 => Some((u64::from(a & 0x7f) << 7 | u64::from(b), 2)),
        [a, b, c, ..] if c < 0x80 => Some((u64::from(a & 0x7f) << 14 | u64::from(b & 0x7f) << 7 | u64::from(c), 3)),
        _ => long_varint(bytes),
    }
}

fn long_varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 8 {
            return Some((value << 8 | u64::from(byte), 9));
        }
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some((value, index + 1));
        }
    }
    None
}

/// The length of the shortest varint for `value`, which is the one that SQLite writes.
pub fn varint_len(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()).div_ceil(7).clamp(1, 9) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_of_every_length() {
        assert_eq!(varint(&[0x7f, 9]), Some((127, 1)));
        assert_eq!(varint(&[0x81, 0x00]), Some((128, 2)));
        assert_eq!(varint(&[0x81, 0x80, 0x80, 0x01]), Some((1 << 21 | 1, 4)));
        assert_eq!(varint(&[0xff; 9]), Some((u64::MAX, 9)));
        assert_eq!(varint(&[0xff; 8]), None);
        assert_eq!([0, 127, 128, (1 << 56) - 1, 1 << 56, u64::MAX].map(varint_len), [1, 1, 2, 8, 9, 9]);
    }

    #[test]
    fn reads_stop_at_the_end() {
        let source = vec![1, 2, 3];
        assert_eq!(*source.read(1, 9), [2, 3]);
        assert!(source.read(u64::MAX, 1).is_empty());
        assert_eq!(u32_at(&source, usize::MAX), None);
    }
}
