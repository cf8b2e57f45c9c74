//! The first hundred bytes as found, and the settings that an output inherits.

use nom::bytes::complete::take;
use nom::number::complete::{be_i32, be_u8, be_u16, be_u32};
use nom::{IResult, Parser};

use super::{Encoding, Geometry, PageSize};

pub const MAGIC: &[u8; 16] = b"SQLite format 3\0";
pub const HEADER_LEN: usize = 100;

/// The read and write versions of a database with a rollback journal, with a WAL, and in wal2 mode.
const ROLLBACK_FORMAT: u8 = 1;
const WAL_FORMAT: u8 = 2;
const WAL2_FORMAT: u8 = 3;
/// Once meant to be settings, and fixed by the format since.
const PAYLOAD_FRACTIONS: [u8; 3] = [64, 32, 32];
const NEWEST_SCHEMA_FORMAT: u32 = 4;

/// The header as found. Any field may be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub [u8; HEADER_LEN]);

#[derive(Default)]
struct Fields<'a> {
    magic: &'a [u8],
    page_size: u16,
    versions: [u8; 2],
    reserved: u8,
    payload_fractions: &'a [u8],
    change_counter: u32,
    page_count: u32,
    first_trunk: u32,
    free_pages: u32,
    schema_cookie: u32,
    schema_format: u32,
    default_cache_size: i32,
    largest_root: u32,
    encoding: u32,
    user_version: i32,
    incremental_vacuum: u32,
    application_id: i32,
    unused: &'a [u8],
    /// The change counter at the time when `page_count` was written.
    version_valid_for: u32,
    sqlite_version: u32,
}

#[inline]
fn fields(input: &[u8]) -> IResult<&[u8], Fields<'_>, ()> {
    let (input, (magic, page_size, write_version, read_version, reserved, payload_fractions)) =
        (take(MAGIC.len()), be_u16, be_u8, be_u8, be_u8, take(PAYLOAD_FRACTIONS.len())).parse(input)?;
    let (input, (change_counter, page_count, first_trunk, free_pages, schema_cookie, schema_format)) =
        (be_u32, be_u32, be_u32, be_u32, be_u32, be_u32).parse(input)?;
    let (input, (default_cache_size, largest_root, encoding, user_version, incremental_vacuum, application_id)) =
        (be_i32, be_u32, be_u32, be_i32, be_u32, be_i32).parse(input)?;
    let (input, (unused, version_valid_for, sqlite_version)) = (take(20usize), be_u32, be_u32).parse(input)?;
    let fields = Fields {
        magic,
        page_size,
        versions: [write_version, read_version],
        reserved,
        payload_fractions,
        change_counter,
        page_count,
        first_trunk,
        free_pages,
        schema_cookie,
        schema_format,
        default_cache_size,
        largest_root,
        encoding,
        user_version,
        incremental_vacuum,
        application_id,
        unused,
        version_valid_for,
        sqlite_version,
    };
    Ok((input, fields))
}

impl Header {
    /// The start of `bytes`, padded with zeros if there are too few.
    pub fn new(bytes: &[u8]) -> Self {
        let mut header = [0; HEADER_LEN];
        header.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        Self(header)
    }

    /// Any hundred bytes parse.
    #[inline]
    fn fields(&self) -> Fields<'_> {
        fields(&self.0).map(|(_, fields)| fields).unwrap_or_default()
    }

    pub fn has_magic(&self) -> bool {
        self.fields().magic == MAGIC
    }

    pub fn page_size(&self) -> Option<PageSize> {
        match self.fields().page_size {
            1 => PageSize::new(65536),
            size => PageSize::new(size.into()),
        }
    }

    /// Bytes 16 to 23 hold what SQLite could have written.
    pub fn has_sound_layout(&self) -> bool {
        let Fields { versions, payload_fractions, .. } = self.fields();
        let is_known = self.wal2_mode() || versions.iter().all(|&it| matches!(it, ROLLBACK_FORMAT | WAL_FORMAT));
        self.page_size().is_some() && is_known && payload_fractions == PAYLOAD_FRACTIONS
    }

    /// Bytes 44 to 91 hold what SQLite could have written, which junk or zeros hardly do.
    pub fn has_sound_settings(&self) -> bool {
        let Fields { schema_format, encoding, incremental_vacuum, unused, .. } = self.fields();
        let in_range = schema_format <= NEWEST_SCHEMA_FORMAT
            && encoding as usize <= Encoding::ALL.len()
            && incremental_vacuum <= 1;
        let written = schema_format != 0 || self.has_sound_layout();
        in_range && written && unused.iter().all(|&byte| byte == 0)
    }

    /// Also true in wal2 mode.
    pub fn wal_mode(&self) -> bool {
        self.fields().versions == [WAL_FORMAT; 2] || self.wal2_mode()
    }

    /// Whether the database writes to two WALs in turn, as SQLite's wal2 branch can.
    pub fn wal2_mode(&self) -> bool {
        self.fields().versions == [WAL2_FORMAT; 2]
    }

    /// The page count, if the header itself says that it is up to date.
    pub fn page_count(&self) -> Option<u32> {
        let Fields { page_count, change_counter, version_valid_for, .. } = self.fields();
        (page_count != 0 && change_counter == version_valid_for).then_some(page_count)
    }

    /// The size of the file, if the header has an up-to-date page count.
    pub fn byte_count(&self) -> Option<u64> {
        Some(u64::from(self.page_count()?) * u64::from(self.page_size()?.get()))
    }

    /// `None` for 0, which a file without a schema may hold, and for anything unknown.
    pub fn encoding(&self) -> Option<Encoding> {
        Encoding::ALL.get(self.fields().encoding.checked_sub(1)? as usize).copied()
    }

    pub fn incremental_vacuum(&self) -> bool {
        self.fields().incremental_vacuum != 0
    }

    pub fn reserved(&self) -> u8 {
        self.fields().reserved
    }

    pub fn change_counter(&self) -> u32 {
        self.fields().change_counter
    }

    pub fn first_trunk(&self) -> u32 {
        self.fields().first_trunk
    }

    pub fn free_pages(&self) -> u32 {
        self.fields().free_pages
    }

    pub fn schema_cookie(&self) -> u32 {
        self.fields().schema_cookie
    }

    pub fn schema_format(&self) -> u32 {
        self.fields().schema_format
    }

    pub fn default_cache_size(&self) -> i32 {
        self.fields().default_cache_size
    }

    /// Not zero in a file with pointer maps.
    pub fn largest_root(&self) -> u32 {
        self.fields().largest_root
    }

    pub fn sqlite_version(&self) -> u32 {
        self.fields().sqlite_version
    }

    pub fn user_version(&self) -> i32 {
        self.fields().user_version
    }

    pub fn application_id(&self) -> i32 {
        self.fields().application_id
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
    /// The version of SQLite that last wrote the file, as in 3040001; 0 if it is lost.
    pub sqlite_version: u32,
}
