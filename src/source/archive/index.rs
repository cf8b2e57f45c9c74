//! An open archive or image, and its members by their paths.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashMap;

use super::carved;
use super::detect::{self, Format};
use super::member::{Listing, Member, Packing};
use super::peek::{self, Kind};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding};
use crate::format::{ByteSource, SECTOR, limits};
use crate::platform::with_suffix;
use crate::report::FileRole;
use crate::source::compression::drain;
use crate::source::file::SourceFile;
use crate::source::image::Image;
use crate::source::options::{ReadOptions, Sidecar};

/// How the files start in which macOS keeps another file's attributes, under that file's name after `._`.
const APPLE_DOUBLE: [u8; 4] = [0x00, 0x05, 0x16, 0x07];

pub struct Archive {
    /// Without its compression.
    pub file: SourceFile,
    pub format: Format,
    members: Vec<Member>,
    by_name: HashMap<PathBuf, usize>,
    /// Its own damage, which any member may have suffered from.
    flaw: Option<Finding>,
}

impl Archive {
    /// `None` unless `file` starts as a tar or zip does.
    pub fn of(file: &SourceFile) -> Result<Option<Self>> {
        detect::by_start(file)?.map(|(format, listing)| Self::new(file, format, listing)).transpose()
    }

    /// For a file that does not. `None` unless it would be wrong to read it as one database.
    pub fn search(file: &SourceFile) -> Result<Option<Self>> {
        detect::by_search(file)?.map(|(format, listing)| Self::new(file, format, listing)).transpose()
    }

    /// `file` as an image in which the user has named a member.
    pub fn image(file: &SourceFile, wanted: &Path) -> Result<Self> {
        let Some(member) = carved::range_named(wanted) else {
            return Self::new(file, Format::Image, carved::list(&Image::of(file)?, file.path()));
        };
        let mut listing = Listing::default();
        listing.push(member);
        Self::new(file, Format::Image, listing)
    }

    fn new(file: &SourceFile, format: Format, listing: Listing) -> Result<Self> {
        if listing.is_overfull() {
            let cause = format!("it has more than {} members, or their names are too long", limits::MEMBERS);
            let next_step = "Unpack the database yourself, and name that file.";
            return Err(Error::new(ErrorKind::Limit, file.path(), cause, next_step));
        }
        let Listing { mut members, flaw, .. } = listing;
        members.retain(|member| !is_apple_double(file, member));
        let (mut by_name, mut versions) = (HashMap::default(), HashMap::<PathBuf, u32>::default());
        for (at, member) in members.iter_mut().enumerate().rev() {
            if by_name.contains_key(&member.name) {
                let version = versions.entry(member.name.clone()).or_default();
                *version += 1;
                (member.name, member.is_replaced) = (with_suffix(&member.name, format!(".~{version}~")), true);
            }
            by_name.entry(member.name.clone()).or_insert(at);
        }
        // A zip has a checksum for each member and a list of them all. Elsewhere, such a range can hide a log.
        let is_patchy = format != Format::Zip && !file.unreadable().is_empty();
        let flaw = flaw.or_else(|| is_patchy.then(|| "has ranges that could not be read".into()));
        let flaw = flaw.map(|flaw| format!("The archive {} {flaw}.", file.path().display()));
        let flaw = flaw.map(|message| Finding::new(Code::ArchiveCut, message).loss_if(true));
        Ok(Self { file: file.clone(), format, members, by_name, flaw })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// As the object of a sentence.
    pub fn noun(&self) -> &'static str {
        match self.format {
            Format::Tar => "tar archive",
            Format::Zip => "zip archive",
            Format::Image => "file",
        }
    }

    pub fn is_damaged(&self) -> bool {
        self.flaw.is_some()
    }

    /// Each member with its path, in the archive's order.
    pub fn members(&self) -> impl Iterator<Item = (PathBuf, &Member)> {
        self.members.iter().map(|member| (with_suffix(&with_suffix(self.path(), "/"), &member.name), member))
    }

    /// The path of the one member of a tar or zip that has no other.
    pub fn only_member(&self) -> Option<PathBuf> {
        self.members().next().filter(|_| self.members.len() == 1 && self.format != Format::Image).map(|(path, _)| path)
    }

    pub fn member(&self, path: &Path) -> Option<&Member> {
        self.members.get(*self.by_name.get(path.strip_prefix(self.path()).ok()?)?)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.member(path).is_some()
    }

    /// A member's first bytes.
    pub fn start_of(&self, path: &Path) -> Option<Vec<u8>> {
        let mut start = Vec::new();
        drain(&mut self.member(path)?.content(&self.file).take(SECTOR as u64), &mut start).ok().map(|_| start)
    }

    /// When a member with any content was last written. One without a time of its own has that of the file on disk.
    pub fn modified(&self, path: &Path) -> Option<SystemTime> {
        let member = self.member(path).filter(|_| self.start_of(path).is_some_and(|start| !start.is_empty()))?;
        member.modified.or_else(|| self.file.modified())
    }

    pub fn kind_of(&self, path: &Path) -> Result<Kind> {
        let Some(member) = self.member(path) else { return Ok(Kind::Other) };
        match member.packing {
            Packing::Closed { size, .. } => Ok(peek::kind_of_closed(path, size)),
            _ if member.doubt.is_some() => Ok(Kind::Database),
            _ => peek::kind_of(member.content(&self.file), path, &self.file.allowance().nested(path)?),
        }
    }

    /// Why a member cannot be read, if it cannot.
    pub fn refusal(&self, path: &Path) -> Option<Error> {
        let Packing::Closed { reason, .. } = self.member(path)?.packing else { return None };
        let cause = format!("this member of the zip archive is {reason}, and cannot be read here");
        Some(Error::new(ErrorKind::Refused, path, cause, "Unpack it with its sidecars, and name that file."))
    }

    /// A member as it would be on disk if the archive were unpacked. `None` if there is none at `path`.
    pub fn open(&self, path: &Path, role: FileRole, options: &ReadOptions) -> Option<Result<SourceFile>> {
        let member = self.member(path)?;
        let open = || {
            let mut content = member.content(&self.file);
            let mut file = match (&member.packing, member.is_stored()) {
                (Packing::Plain, _) => self.file.part(path, role, &member.range)?,
                (_, false) => self.file.extract(path, role, &mut content)?,
                (_, true) => {
                    let mut file = self.file.part(path, role, &member.range)?;
                    drain(&mut content, &mut io::sink()).into_iter().for_each(|ending| file.note_ending(ending));
                    file
                }
            };
            let wish = |log| if log == FileRole::Journal { &options.journal } else { &options.wal };
            let doubt = member.doubt.as_ref().filter(|(log, _)| *wish(*log) == Sidecar::Find);
            file.note(self.flaw.iter().cloned().chain(doubt.map(|(_, why)| Finding::new(Code::LogUnpaired, why))));
            file.set_modified(member.modified);
            Ok(file)
        };
        Some(self.refusal(path).map_or_else(open, Err))
    }
}

fn is_apple_double(file: &dyn ByteSource, member: &Member) -> bool {
    let mut start = [0; APPLE_DOUBLE.len()];
    member.name.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"))
        && (member.content(file).read_exact(&mut start).is_err() || start == APPLE_DOUBLE)
}
