//! Unpacking gzip and zstd, as far as they go.

use std::io::{self, Read};

use super::content::Signature;
use super::raw::RawFile;
use super::scratch::Scratch;
use crate::error::Result;
use crate::format::ByteSource;

/// How an archive ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// What came before the cut is exact.
    Cut,
    /// Bytes were changed, so even what was unpacked may be wrong.
    Corrupt,
}

/// The content of `file`, if it is an archive.
pub fn unpack(file: &RawFile, scratch: &Scratch) -> Result<Option<(RawFile, Ending)>> {
    let signature = Signature::of(file);
    if !matches!(signature, Some(Signature::Gzip | Signature::Zstd)) {
        return Ok(None);
    }
    let mut ending = Ending::Whole;
    let content = scratch.write(|out| {
        let input = Cursor { file, offset: 0 };
        let mut decoder: Box<dyn Read> = if signature == Some(Signature::Gzip) {
            Box::new(flate2::read::MultiGzDecoder::new(input))
        } else {
            let mut decoder = zstd::Decoder::new(input)?;
            // As large a window as `zstd --long` can ask for. Only the part that gets filled takes memory.
            // The largest window that zstd has on this machine, as `zstd --long` writes it.
            decoder.window_log_max(usize::BITS.min(33) - 2)?;
            Box::new(decoder)
        };
        // Small, because a read that fails loses what it had decoded.
        let mut buffer = [0; 8192];
        loop {
            match decoder.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(len) => out.write_all(&buffer[..len])?,
                Err(error) => {
                    ending = if error.kind() == io::ErrorKind::UnexpectedEof { Ending::Cut } else { Ending::Corrupt };
                    return Ok(());
                }
            }
        }
    })?;
    // A database whose start was overwritten by a piece of some archive is still a database.
    let overwritten = ending == Ending::Corrupt && content.size() < file.size() && Signature::of(&content).is_none();
    Ok((!overwritten).then_some((content, ending)))
}

struct Cursor<'a> {
    file: &'a RawFile,
    offset: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read(self.offset, buffer.len());
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }
}
