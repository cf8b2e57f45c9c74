//! Nameless files that vanish with the process, and never fill their volume.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;

use super::ReadOptions;
use super::raw::RawFile;
use super::window::is_blank;
use crate::error::{Error, ErrorKind, Result};
use crate::platform;

/// Left free for whatever else uses the volume.
const RESERVE: u64 = 64 << 20;
/// Large enough that system calls cost little beside the copying.
const BUFFER: usize = 256 << 10;

/// Where and how scratch files are made.
#[derive(Clone)]
pub struct Scratch {
    folder: PathBuf,
    no_mmap: bool,
}

impl Scratch {
    pub fn new(options: &ReadOptions) -> Self {
        Self { folder: options.work_dir.clone().unwrap_or_else(std::env::temp_dir), no_mmap: options.no_mmap }
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<RawFile> {
        let room = platform::free_space(&self.folder).map_or(u64::MAX, |free| free - RESERVE.min(free / 2));
        self.write_at_most(room, fill)
    }

    fn write_at_most(&self, room: u64, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<RawFile> {
        let write = || {
            let file = Sparse(tempfile::tempfile_in(&self.folder)?);
            let mut out = Bounded { file: BufWriter::with_capacity(BUFFER, file), room };
            fill(&mut out)?;
            let Sparse(mut file) = out.file.into_inner().map_err(io::IntoInnerError::into_error)?;
            file.stream_position().and_then(|size| file.set_len(size))?;
            RawFile::new(file, self.no_mmap, &[])
        };
        write().map_err(|error| {
            let error = Error::io(&self.folder, "write an unpacked copy of the source", error);
            let kind = if error.kind() == ErrorKind::NoSpace { ErrorKind::NoSpace } else { ErrorKind::Io };
            Error::new(kind, &self.folder, error.cause(), "Name a writable folder with more room with --work-dir.")
        })
    }
}

/// Leaves holes for zeros, which most of an unpacked disk image consists of.
struct Sparse(File);

impl Write for Sparse {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if is_blank(bytes) {
            self.0.seek_relative(bytes.len() as i64).map(|()| bytes.len())
        } else {
            self.0.write(bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

struct Bounded {
    file: BufWriter<Sparse>,
    room: u64,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Always through the buffer: handed a bad page of a map, the kernel fails where we would read zeros.
        let bytes = &bytes[..bytes.len().min(BUFFER / 2)];
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::StorageFull)?;
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_content_stops_at_the_bound() {
        let endless = |out: &mut dyn Write| io::copy(&mut io::repeat(0), out).map(drop);
        let error = Scratch::new(&ReadOptions::default()).write_at_most(1 << 20, endless).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::NoSpace);
    }
}
