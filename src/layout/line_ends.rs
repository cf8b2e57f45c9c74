//! Undoing a transfer that turned LF into CRLF.

use std::io::{self, Write};

use memchr::memchr_iter;

use super::geometry::sound_pages;
use crate::error::Result;
use crate::format::{ByteSource, PageSize, SECTOR};
use crate::source::SourceFile;

/// Bytes that are read at a time.
const CHUNK: usize = 1 << 20;
/// Bytes on which the conversion is tried: dozens of pages even of the largest size.
const TRIAL_BYTES: usize = 4 << 20;

/// The file with each CRLF made LF again, if that puts its pages back where they belong.
pub fn undo_crlf(main: &SourceFile, forced: Option<PageSize>) -> Result<Option<SourceFile>> {
    if !mostly_crlf(main) {
        return Ok(None);
    }
    // A healthy file can be full of CRLF text. Its pages are sound as they are, so try on the start first.
    let start = main.read(0, TRIAL_BYTES).into_owned();
    let mut converted = Vec::new();
    if write_without_cr(&start, &mut converted).is_err()
        || (sound_pages(&converted, forced), converted.len().is_multiple_of(SECTOR))
            <= (sound_pages(&start, forced), start.len().is_multiple_of(SECTOR))
    {
        return Ok(None);
    }
    main.rewritten(|out| write_without_cr(main, out)).map(Some)
}

/// The same for ciphertext, which has no pages to try it on, and no CRLF of its own to speak of.
pub fn without_cr(main: &SourceFile) -> Result<Option<SourceFile>> {
    mostly_crlf(main).then(|| main.rewritten(|out| write_without_cr(main, out))).transpose()
}

/// In other binary data one LF in 256 follows a CR.
fn mostly_crlf(main: &dyn ByteSource) -> bool {
    let start = main.read(0, CHUNK);
    let after_cr = |&at: &usize| at > 0 && start[at - 1] == b'\r';
    2 * memchr_iter(b'\n', &start).filter(after_cr).count() > memchr_iter(b'\n', &start).count()
}

fn write_without_cr(file: &dyn ByteSource, out: &mut dyn Write) -> io::Result<()> {
    for offset in (0..file.size()).step_by(CHUNK) {
        // One more byte shows whether a CR at the end begins a pair.
        let bytes = file.read(offset, CHUNK + 1);
        let mut from = 0;
        for pair in memchr::memmem::find_iter(&bytes, b"\r\n") {
            out.write_all(&bytes[from..pair])?;
            from = pair + 1;
        }
        out.write_all(bytes.get(from..bytes.len().min(CHUNK)).unwrap_or_default())?;
    }
    Ok(())
}
