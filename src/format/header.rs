//! The first hundred bytes as found, and the settings that an output inherits.

use byteorder::{BigEndian, ByteOrder};

use super::{Encoding, Geometry, PageSize};

pub const MAGIC: &[u8; 16] = b"SQLite format 3\0";
pub const HEADER_LEN: usize = 100;

/// The header as found. It is a witness: any field may be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub [u8; HEADER_LEN]);

impl Header {
    /// The start of `bytes`, padded with zeros if there are too few.
    pub fn new(bytes: &[u8]) -> Self {
        let mut header = [0; HEADER_LEN];
        header.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        Self(header)
    }

    fn word(&self, at: usize) -> u32 {
        BigEndian::read_u32(&self.0[at..])
    }

    pub fn has_magic(&self) -> bool {
        self.0.starts_with(MAGIC)
    }

    pub fn page_size(&self) -> Option<PageSize> {
        match BigEndian::read_u16(&self.0[16..]) {
            1 => PageSize::new(65536),
            size => PageSize::new(size.into()),
        }
    }

    /// Bytes 16 to 23 hold what SQLite could have written.
    pub fn has_sound_layout(&self) -> bool {
        let versions = self.0[18..20].iter().all(|version| matches!(version, 1 | 2));
        self.page_size().is_some() && versions && self.0[21..24] == [64, 32, 32]
    }

    /// Bytes 44 to 91 hold what SQLite could have written, which junk or zeros hardly do.
    pub fn has_sound_settings(&self) -> bool {
        let small = self.schema_format() <= 4 && self.word(56) <= 3 && self.word(64) <= 1;
        let written = self.schema_format() != 0 || self.has_sound_layout();
        small && written && self.0[72..92].iter().all(|&byte| byte == 0)
    }

    pub fn wal_mode(&self) -> bool {
        self.0[18..20] == [2, 2]
    }

    pub fn reserved(&self) -> u8 {
        self.0[20]
    }

    pub fn change_counter(&self) -> u32 {
        self.word(24)
    }

    /// The page count, if the header itself says that it is up to date.
    pub fn page_count(&self) -> Option<u32> {
        Some(self.word(28)).filter(|&count| count != 0 && self.word(24) == self.word(92))
    }

    pub fn first_trunk(&self) -> u32 {
        self.word(32)
    }

    pub fn free_pages(&self) -> u32 {
        self.word(36)
    }

    pub fn schema_cookie(&self) -> u32 {
        self.word(40)
    }

    pub fn schema_format(&self) -> u32 {
        self.word(44)
    }

    pub fn default_cache_size(&self) -> i32 {
        self.word(48) as i32
    }

    /// Not zero in a file with pointer maps.
    pub fn largest_root(&self) -> u32 {
        self.word(52)
    }

    /// `None` for 0, which a file without a schema may hold, and for anything unknown.
    pub fn encoding(&self) -> Option<Encoding> {
        Encoding::ALL.get(self.word(56).checked_sub(1)? as usize).copied()
    }

    pub fn user_version(&self) -> i32 {
        self.word(60) as i32
    }

    pub fn incremental_vacuum(&self) -> bool {
        self.word(64) != 0
    }

    pub fn application_id(&self) -> i32 {
        self.word(68) as i32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoVacuum {
    None,
    Full,
    Incremental,
}

/// The header as believed: what an output must have to stand in for its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileSettings {
    pub geometry: Geometry,
    pub auto_vacuum: AutoVacuum,
    pub user_version: i32,
    pub application_id: i32,
    pub default_cache_size: i32,
    pub wal_mode: bool,
    /// Schema formats below 4 ignore DESC in keys, so such a source's order is not the output's.
    pub ignores_desc: bool,
}
