//! What an archive says of one file in it, and the list of those files.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::sparse::SparseMap;
use super::zip_data::ZipData;
use crate::format::{ByteSource, limits};
use crate::platform::{name_from_bytes, suits_a_name};
use crate::report::FileRole;
use crate::source::compression::Input;
use crate::source::window::Window;

#[derive(Clone)]
pub struct Member {
    /// Relative, and without `.` or `..`. It addresses the member, and is never used on disk.
    pub name: PathBuf,
    /// Where its bytes are in the archive. It reaches past the end of an archive that is cut off.
    pub range: Range<u64>,
    pub packing: Packing,
    pub modified: Option<SystemTime>,
    /// A later member has the name that this one had, and would replace it if the archive were unpacked.
    pub is_replaced: bool,
    /// For a database that was found by its header: the kind of log that it may lack, and why.
    pub doubt: Option<(FileRole, String)>,
}

#[derive(Clone)]
pub enum Packing {
    Plain,
    Sparse(SparseMap),
    Zip(ZipData),
    /// It cannot be read. The `reason` completes "this member is …".
    Closed {
        reason: &'static str,
        size: Option<u64>,
    },
}

impl Member {
    /// `seconds` count from 1970.
    pub fn new(name: &[u8], range: Range<u64>, packing: Packing, seconds: Option<u64>) -> Self {
        let name: Vec<_> = name.iter().map(|&byte| if suits_a_name(byte) { byte } else { b'_' }).collect();
        let parts = name.split(|&byte| byte == b'/').filter(|part| !matches!(part, [] | [b'.']));
        let parts: Vec<_> = parts.map(|part| if part == b".." { &b"__"[..] } else { part }).collect();
        let name = name_from_bytes(&if parts.is_empty() { b"_".to_vec() } else { parts.join(&b'/') }).into();
        let modified = seconds.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
        Self { name, range, packing, modified, is_replaced: false, doubt: None }
    }

    /// Its content, from the archive's `bytes`.
    pub fn content<'a>(&'a self, bytes: &'a dyn ByteSource) -> Input<'a> {
        let stored = Box::new(Window::new(bytes, &self.range).reader());
        let unpacked: Box<dyn Read> = match &self.packing {
            Packing::Plain => return stored,
            Packing::Sparse(map) => Box::new(map.expand(stored)),
            Packing::Zip(data) => Box::new(data.decode(stored)),
            Packing::Closed { .. } => Box::new(io::empty()),
        };
        Box::new(BufReader::new(unpacked))
    }

    /// Whether its content lies in the archive as it is.
    pub fn is_stored(&self) -> bool {
        match &self.packing {
            Packing::Plain => true,
            Packing::Zip(data) => data.is_stored(),
            Packing::Sparse(_) | Packing::Closed { .. } => false,
        }
    }
}

/// The members of an archive, in the order in which they lie there.
#[derive(Default)]
pub struct Listing {
    pub members: Vec<Member>,
    /// The first thing that is wrong with the archive. The words complete "the archive …".
    pub flaw: Option<String>,
    /// The ranges that had to be passed over, in order.
    pub gaps: Vec<Range<u64>>,
    /// The memory that names and maps take.
    bytes: usize,
}

impl Listing {
    pub fn push(&mut self, member: Member) {
        let map = if let Packing::Sparse(map) = &member.packing { map.memory() } else { 0 };
        self.bytes += member.name.as_os_str().len() + map;
        self.members.push(member);
    }

    /// Whether it is past the limits, so that there is no point in reading on.
    pub fn is_overfull(&self) -> bool {
        self.members.len() > limits::MEMBERS || self.bytes > limits::MEMBER_NAME_BYTES
    }

    pub fn note_cut(&mut self, size: u64) {
        self.note(|| format!("is cut off after {size} bytes"));
    }

    pub fn note_damage(&mut self, offset: u64) {
        self.note(|| format!("is damaged at byte {offset}"));
    }

    pub fn note(&mut self, flaw: impl FnOnce() -> String) {
        self.flaw.get_or_insert_with(flaw);
    }
}
