//! Unpacking one member of a zip archive, and checking it.

use std::io::{self, Read};

use byteorder::{LittleEndian, ReadBytesExt};

use crate::source::compression::{Codec, Input};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Stored,
    Deflate,
    Lzma,
    Codec(Codec),
}

impl Method {
    /// The method with this number in the format, or words for one that we do not read.
    pub fn numbered(number: u16) -> Result<Self, &'static str> {
        match number {
            0 => Ok(Self::Stored),
            8 => Ok(Self::Deflate),
            12 => Ok(Self::Codec(Codec::Bzip2)),
            14 => Ok(Self::Lzma),
            20 | 93 => Ok(Self::Codec(Codec::Zstd)),
            95 => Ok(Self::Codec(Codec::Xz)),
            9 => Err("compressed with Deflate64"),
            98 => Err("compressed with PPMd"),
            _ => Err("compressed with an unknown method"),
        }
    }
}

/// The size and checksum of a member's content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Totals {
    pub size: u64,
    pub crc: u32,
}

#[derive(Clone, Copy)]
pub struct ZipData {
    pub method: Method,
    /// `None` if they would have followed the data, and are cut off.
    pub totals: Option<Totals>,
}

impl ZipData {
    pub fn is_stored(&self) -> bool {
        self.method == Method::Stored
    }

    /// The content of the `stored` bytes. At its end it fails unless it has the right totals.
    pub fn decode<'a>(&self, stored: Input<'a>) -> impl Read + use<'a> {
        let content: Box<dyn Read> = match self.method {
            Method::Stored => stored,
            Method::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(stored)),
            Method::Codec(codec) => Box::new(codec.decode(stored)),
            Method::Lzma => self.lzma(stored).unwrap_or_else(|_| Box::new(io::empty())),
        };
        Checked { content, expected: self.totals, size: 0, crc: crc32fast::Hasher::new() }
    }

    fn lzma<'a>(&self, mut stored: Input<'a>) -> io::Result<Box<dyn Read + 'a>> {
        let _version_and_length = stored.read_u32::<LittleEndian>()?;
        let (properties, dictionary) = (stored.read_u8()?, stored.read_u32::<LittleEndian>()?);
        let size = self.totals.map_or(u64::MAX, |totals| totals.size);
        Ok(Box::new(lzma_rust2::LzmaReader::new_with_props(stored, size, properties, dictionary, None)?))
    }
}

struct Checked<'a> {
    content: Box<dyn Read + 'a>,
    expected: Option<Totals>,
    size: u64,
    crc: crc32fast::Hasher,
}

impl Read for Checked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.content.read(buffer)?;
        self.size += len as u64;
        self.crc.update(&buffer[..len]);
        match self.expected {
            _ if len > 0 || buffer.is_empty() => Ok(len),
            Some(totals) if totals == (Totals { size: self.size, crc: self.crc.clone().finalize() }) => Ok(0),
            Some(totals) if totals.size <= self.size => Err(io::ErrorKind::InvalidData.into()),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}
