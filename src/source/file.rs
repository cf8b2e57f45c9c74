//! One file of a source.

use std::borrow::Cow;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};

use super::ReadOptions;
use super::archive::{self, Ending};
use super::raw::{RawFile, merged, pieces};
use super::scratch::Scratch;
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding};
use crate::format::ByteSource;
use crate::platform::{self, Stamp};
use crate::report::{FileRole, InputFile};

/// A file that is only read, and whose reads never fail. As a [`ByteSource`] it gives the unpacked content.
pub struct SourceFile {
    path: PathBuf,
    role: FileRole,
    stored: Arc<Stored>,
    /// What is read in place of the stored bytes.
    content: Option<Bytes>,
    ending: Ending,
    /// What is read is one moment of a live database, whatever becomes of the file on disk.
    is_frozen: bool,
    /// Ranges that were unreadable when this copy was made.
    zero_filled: Vec<Range<u64>>,
    scratch: Scratch,
}

/// The file as it is on disk.
struct Stored {
    bytes: Bytes,
    place: Place,
    sha256: OnceLock<String>,
}

enum Place {
    Disk(Box<Metadata>),
    Missing,
    #[cfg_attr(not(any(test, feature = "fuzzing", feature = "workloads")), expect(dead_code))]
    Memory,
}

enum Bytes {
    File(RawFile),
    Memory(Vec<u8>),
}

impl SourceFile {
    /// Opens a file or block device, and unpacks it if it is compressed.
    pub fn open(path: &Path, role: FileRole, options: &ReadOptions) -> Result<Self> {
        let mut file = Self::open_packed(path, role, options)?;
        if let Bytes::File(raw) = &file.stored.bytes
            && let Some((content, ending)) = archive::unpack(raw, &file.scratch)?
        {
            (file.content, file.ending) = (Some(Bytes::File(content)), ending);
        }
        Ok(file)
    }

    /// Opens a file or block device, and leaves its bytes as they are.
    pub fn open_packed(path: &Path, role: FileRole, options: &ReadOptions) -> Result<Self> {
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Error::new(ErrorKind::Io, path, "the file is missing", "Check the path."),
            _ => Error::io(path, "open it", error),
        };
        // Before opening, because opening a pipe waits for its writer.
        let metadata = fs::metadata(path).map_err(failed)?;
        if metadata.is_dir() {
            return Err(Error::new(ErrorKind::NotADatabase, path, "this is a directory", "Name a file in it."));
        } else if !platform::is_seekable(&metadata) {
            let cause = "this is a pipe, socket or character device, which cannot be read twice";
            return Err(Error::new(ErrorKind::NotADatabase, path, cause, "Save its content to a file and name that."));
        }
        let file = File::open(path).map_err(failed)?;
        let place = Place::Disk(file.metadata().map_err(failed)?.into());
        let injected = if role == FileRole::Main { options.failing_reads.as_slice() } else { &[] };
        let raw = RawFile::new(file, options.no_mmap, injected).map_err(failed)?;
        Ok(Self::new(path, role, Bytes::File(raw), place, options))
    }

    /// A file that exists only in memory.
    #[cfg(any(test, feature = "fuzzing", feature = "workloads"))]
    pub fn from_bytes(name: &str, role: FileRole, bytes: Vec<u8>) -> Self {
        Self::new(name.as_ref(), role, Bytes::Memory(bytes), Place::Memory, &ReadOptions::default())
    }

    /// No bytes, in place of a file that is not there.
    pub fn missing(path: &Path, role: FileRole, options: &ReadOptions) -> Self {
        Self::new(path, role, Bytes::Memory(Vec::new()), Place::Missing, options)
    }

    fn new(path: &Path, role: FileRole, bytes: Bytes, place: Place, options: &ReadOptions) -> Self {
        Self {
            path: path.to_owned(),
            role,
            stored: Arc::new(Stored { bytes, place, sha256: OnceLock::new() }),
            content: None,
            ending: Ending::Whole,
            is_frozen: false,
            zero_filled: Vec::new(),
            scratch: Scratch::new(options),
        }
    }

    pub(super) fn set_role(&mut self, role: FileRole) {
        self.role = role;
    }

    pub(super) fn set_zero_filled(&mut self, ranges: impl Iterator<Item = Range<u64>>) {
        let size = self.stored.bytes.size();
        self.zero_filled = ranges.map(|range| range.start..range.end.min(size)).filter(|r| !r.is_empty()).collect();
    }

    /// The same file on disk, read as the bytes that `fill` writes to a scratch copy.
    pub fn rewritten(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let content = if let Place::Memory = self.stored.place {
            let mut bytes = Vec::new();
            fill(&mut bytes).map_err(|error| Error::io(&self.path, "rewrite it", error))?;
            Bytes::Memory(bytes)
        } else {
            Bytes::File(self.scratch.write(fill)?)
        };
        Ok(Self {
            path: self.path.clone(),
            stored: self.stored.clone(),
            content: Some(content),
            zero_filled: self.zero_filled.clone(),
            scratch: self.scratch.clone(),
            ..*self
        })
    }

    /// Says that later writes to the file on disk cannot reach what is read.
    #[cfg(feature = "cli")]
    pub(super) fn freeze(&mut self) {
        self.is_frozen = true;
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn role(&self) -> FileRole {
        self.role
    }

    /// As it was when opened; `None` if it is not on disk.
    pub fn metadata(&self) -> Option<&Metadata> {
        if let Place::Disk(metadata) = &self.stored.place { Some(metadata) } else { None }
    }

    /// The size and hash of the bytes on disk. The first call reads them all.
    pub fn describe(&self) -> InputFile {
        let sha256 = self.stored.sha256.get_or_init(|| {
            hex::encode(pieces(&self.stored.bytes).fold(Sha256::new(), Sha256::chain_update).finalize())
        });
        let path = self.path.to_string_lossy().into_owned();
        InputFile { path, role: self.role, bytes: self.stored.bytes.size(), sha256: sha256.clone() }
    }

    /// Whether the same file is still at the path, unwritten since it was opened.
    pub fn unchanged(&self) -> bool {
        match &self.stored.place {
            _ if self.is_frozen => true,
            Place::Disk(then) => fs::metadata(&self.path).is_ok_and(|now| Stamp::new(&now) == Stamp::new(then)),
            Place::Missing => !self.path.exists(),
            Place::Memory => true,
        }
    }

    /// The ranges of the file on disk that have counted as zeros so far, in order.
    pub fn unreadable(&self) -> Vec<Range<u64>> {
        merged([self.stored.bytes.unreadable(), self.zero_filled.clone()].concat())
    }

    /// What has gone wrong in reading so far. Pages show the harm done to a main file, but a `log` that lacks
    /// bytes may lack whole commits without a trace.
    pub(super) fn findings(&self, log: bool) -> Vec<Finding> {
        let name = self.path.display();
        let unreadable = |range: Range<u64>, what: &str, lossy| {
            let message = format!("Bytes {} to {} of {what}{name} could not be read.", range.start, range.end - 1);
            Finding::new(Code::SourceUnreadable, message).offset(range.start).loss_if(lossy)
        };
        let mut findings: Vec<_> = self.unreadable().into_iter().map(|range| unreadable(range, "", log)).collect();
        let in_copy = self.content.iter().flat_map(Bytes::unreadable);
        findings.extend(in_copy.map(|range| unreadable(range, "the scratch copy of ", true)));
        let size = self.size();
        let archive = |message: String| Finding::new(Code::ArchiveCut, message).offset(size);
        findings.extend(match self.ending {
            Ending::Whole => None,
            Ending::Cut => Some(archive(format!("The archive {name} is cut off after {size} bytes.")).loss_if(log)),
            Ending::Corrupt => {
                Some(archive(format!("The archive {name} is corrupt, so its {size} bytes may be wrong.")).loss_if(true))
            }
        });
        if !self.unchanged() {
            findings.push(Finding::new(Code::SourceChanged, format!("{name} changed while it was being read.")));
        }
        findings
    }

    #[inline]
    fn bytes(&self) -> &Bytes {
        self.content.as_ref().unwrap_or(&self.stored.bytes)
    }
}

impl ByteSource for SourceFile {
    fn size(&self) -> u64 {
        self.bytes().size()
    }

    #[inline]
    fn read(&self, offset: u64, len: usize) -> Cow<'_, [u8]> {
        self.bytes().read(offset, len)
    }
}

impl Bytes {
    fn unreadable(&self) -> Vec<Range<u64>> {
        if let Self::File(file) = self { file.unreadable() } else { Vec::new() }
    }
}

impl ByteSource for Bytes {
    fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.size(),
            Self::Memory(bytes) => bytes.size(),
        }
    }

    #[inline]
    fn read(&self, offset: u64, len: usize) -> Cow<'_, [u8]> {
        match self {
            Self::File(file) => file.read(offset, len),
            Self::Memory(bytes) => bytes.read(offset, len),
        }
    }
}
