//! One file of a source.

use std::borrow::Cow;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::ReadOptions;
use super::allowance::Allowance;
use super::bytes::{Bytes, ReadOnce};
use super::compression::{Codec, Ending, MARK_LEN, drain};
use super::content::Signature;
use super::raw::{RawFile, merged, pieces, ranges_within};
use super::scratch::Scratch;
use super::window::Window;
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding};
use crate::format::{ByteSource, HEADER_LEN, Header};
use crate::platform::{self, Stamp};
use crate::report::{FileRole, InputArchive, InputFile};

/// A file that is only read, and whose reads never fail. As a [`ByteSource`] it gives the unpacked content.
#[derive(Clone)]
pub struct SourceFile {
    path: PathBuf,
    role: FileRole,
    stored: Arc<Stored>,
    /// What is read in place of the stored bytes.
    content: Option<Arc<Bytes>>,
    /// What was found wrong in unpacking it, and with the archives around it.
    flaws: Vec<Finding>,
    /// How the packed data ended that its bytes are from, if not well.
    ending: Ending,
    allowance: Allowance,
    /// The time that its archive gives a member.
    modified: Option<SystemTime>,
    /// What is read is one moment of a live database, whatever becomes of the file on disk.
    is_frozen: bool,
    /// Ranges that were unreadable when this copy was made.
    zero_filled: Vec<Range<u64>>,
    scratch: Scratch,
}

/// The file as it is on disk, or as it would be if its archive were unpacked.
struct Stored {
    bytes: Arc<Bytes>,
    place: Place,
    sha256: OnceLock<String>,
}

enum Place {
    Disk(Box<Metadata>),
    /// In this archive or image.
    Member(Box<SourceFile>),
    Missing,
    #[cfg_attr(not(any(test, feature = "fuzzing", feature = "workloads")), expect(dead_code))]
    Memory,
}

impl SourceFile {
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
            allowance: if let Place::Memory = place { Allowance::in_memory() } else { Allowance::new(bytes.size()) },
            stored: Arc::new(Stored { bytes: bytes.into(), place, sha256: OnceLock::new() }),
            content: None,
            flaws: Vec::new(),
            ending: Ending::Whole,
            modified: None,
            is_frozen: false,
            zero_filled: Vec::new(),
            scratch: Scratch::new(options),
        }
    }

    pub(super) fn set_role(&mut self, role: FileRole) {
        self.role = role;
    }

    pub(super) fn set_modified(&mut self, time: Option<SystemTime>) {
        self.modified = time.or(self.modified);
    }

    pub(super) fn set_zero_filled(&mut self, ranges: impl Iterator<Item = Range<u64>>) {
        let size = self.stored.bytes.size();
        self.zero_filled = ranges.map(|range| range.start..range.end.min(size)).filter(|r| !r.is_empty()).collect();
    }

    /// The same file on disk, read as the bytes that `fill` writes to a scratch copy.
    pub fn rewritten(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        Ok(Self { content: Some(self.write_copy(fill)?.into()), ..self.clone() })
    }

    fn write_copy(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Bytes> {
        if let Place::Memory = self.on_disk().stored.place {
            let mut bytes = Vec::new();
            fill(&mut bytes).map_err(|error| Error::io(&self.path, "rewrite it", error))?;
            return Ok(Bytes::Memory(bytes));
        }
        self.scratch.write(fill).map(Bytes::File)
    }

    /// A copy of as much as `content` gives, within the allowance.
    fn unpack(&self, content: &mut dyn Read) -> Result<(Bytes, Ending)> {
        let (mut content, mut ending) = (self.allowance.meter(content), Ending::Whole);
        let bytes = self.write_copy(|out| {
            let mut start = Vec::new();
            ending = drain(&mut content.by_ref().take(HEADER_LEN as u64), &mut start)?;
            self.allowance.admit(&Header::new(&start));
            out.write_all(&start)?;
            if ending == Ending::Whole {
                ending = drain(&mut content, out)?;
            }
            Ok(())
        })?;
        self.allowance.check(&self.path).map(|()| (bytes, ending))
    }

    /// The same file, read without any layers of compression.
    pub(super) fn decompressed(&self) -> Result<Self> {
        let Some(codec) = Codec::of(&self.read(0, MARK_LEN)) else { return Ok(self.clone()) };
        let allowance = self.allowance.nested(&self.path)?;
        let (content, ending) = self.unpack(&mut codec.decode(Box::new(Window::whole(self).reader())))?;
        // A database whose start was overwritten by a piece of some archive is still a database.
        if ending == Ending::Corrupt && content.size() < self.size() && Signature::of(&content).is_none() {
            return Ok(self.clone());
        }
        let mut file = Self { content: Some(content.into()), allowance, ..self.clone() };
        file.note_ending(ending);
        file.decompressed()
    }

    /// The member at `path`, whose bytes are as much of `range` as this file has.
    pub(super) fn part(&self, path: &Path, role: FileRole, range: &Range<u64>) -> Result<Self> {
        let range = range.start.min(range.end).min(self.size())..range.end.min(self.size());
        let zero_filled = if self.content.is_none() { ranges_within(&self.zero_filled, &range) } else { Vec::new() };
        Ok(Self { zero_filled, ..self.member(path, role, Bytes::Part(self.bytes().clone(), range))? })
    }

    /// The member at `path`, whose bytes `content` unpacks from this file.
    pub(super) fn extract(&self, path: &Path, role: FileRole, content: &mut dyn Read) -> Result<Self> {
        let (bytes, ending) = self.unpack(content)?;
        let mut member = self.member(path, role, bytes)?;
        member.note_ending(ending);
        Ok(member)
    }

    fn member(&self, path: &Path, role: FileRole, bytes: Bytes) -> Result<Self> {
        let stored = Stored { bytes: bytes.into(), place: Place::Member(self.clone().into()), sha256: OnceLock::new() };
        let (path, allowance) = (path.to_owned(), self.allowance.nested(path)?);
        Ok(Self {
            path,
            role,
            stored: stored.into(),
            content: None,
            allowance,
            zero_filled: Vec::new(),
            ..self.clone()
        })
    }

    pub(super) fn note(&mut self, flaws: impl IntoIterator<Item = Finding>) {
        self.flaws.extend(flaws);
    }

    /// Without its end, no checksum vouches for packed content, and nothing shows what came after it.
    pub(super) fn note_ending(&mut self, ending: Ending) {
        let (name, size) = (self.path.display(), self.size());
        let what = if self.content.is_some() { "archive" } else { "member" };
        let message = match ending {
            Ending::Whole => return,
            Ending::BeforeJunk => format!("The {what} {name} is corrupt after {size} bytes."),
            Ending::Cut => format!("The {what} {name} is cut off after {size} bytes."),
            Ending::Corrupt => format!("The {what} {name} is corrupt, so its {size} bytes may be wrong."),
        };
        self.ending = self.ending.max(ending);
        self.note([Finding::new(Code::ArchiveCut, message).offset(size).loss_if(true)]);
    }

    /// Says that later writes to the file on disk cannot reach what is read.
    #[cfg(feature = "cli")]
    pub(super) fn freeze(&mut self) {
        self.is_frozen = true;
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }

    pub fn role(&self) -> FileRole {
        self.role
    }

    /// The file itself, or the outermost archive that it is in.
    pub fn on_disk(&self) -> &Self {
        if let Place::Member(archive) = &self.stored.place { archive.on_disk() } else { self }
    }

    pub(super) fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    pub(super) fn flaws(&self) -> &[Finding] {
        &self.flaws
    }

    /// That of the file on disk when it was opened; `None` if there is none.
    pub fn metadata(&self) -> Option<&Metadata> {
        if let Place::Disk(metadata) = &self.on_disk().stored.place { Some(metadata) } else { None }
    }

    /// When it was last written. A member without a time of its own has that of its archive.
    pub fn modified(&self) -> Option<SystemTime> {
        self.modified.or_else(|| self.metadata()?.modified().ok())
    }

    /// The size and hash of the bytes as they are stored. The first call reads them all.
    pub fn describe(&self) -> InputFile {
        let archive = matches!(self.stored.place, Place::Member(_)).then(|| {
            let Self { path, stored, .. } = self.on_disk();
            let sha256 = stored.sha256(pieces(&ReadOnce(&stored.bytes)));
            InputArchive { path: path.to_string_lossy().into_owned(), bytes: stored.bytes.size(), sha256 }
        });
        let (path, sha256) =
            (self.path.to_string_lossy().into_owned(), self.stored.sha256(pieces(&*self.stored.bytes)));
        InputFile { path, role: self.role, bytes: self.stored.bytes.size(), sha256, archive }
    }

    /// Whether the same file is still at the path, unwritten since it was opened.
    pub fn unchanged(&self) -> bool {
        match &self.stored.place {
            _ if self.is_frozen => true,
            Place::Disk(then) => fs::metadata(&self.path).is_ok_and(|now| Stamp::new(&now) == Stamp::new(then)),
            Place::Member(archive) => archive.unchanged(),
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
        let in_copy = self.content.iter().flat_map(|bytes| bytes.unreadable());
        findings.extend(in_copy.map(|range| unreadable(range, "the scratch copy of ", true)));
        findings.extend(self.flaws.iter().cloned());
        if !self.unchanged() {
            findings.push(Finding::new(Code::SourceChanged, format!("{name} changed while it was being read.")));
        }
        findings
    }

    /// Bytes that are not needed again soon. They are not mapped, so a pass over a whole disk takes no memory.
    pub(super) fn read_once(&self, offset: u64, len: usize) -> Vec<u8> {
        self.bytes().read_once(offset, len)
    }

    #[inline]
    fn bytes(&self) -> &Arc<Bytes> {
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

impl Stored {
    fn sha256<'a>(&self, pieces: impl Iterator<Item = Cow<'a, [u8]>>) -> String {
        self.sha256.get_or_init(|| hex::encode(pieces.fold(Sha256::new(), Sha256::chain_update).finalize())).clone()
    }
}
