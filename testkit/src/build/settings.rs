//! What must be decided before a database's first page is written.

use std::ffi::c_int;

use rusqlite::{Connection, Result, ffi};

use crate::Choices;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf16le,
    Utf16be,
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf16le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    /// `None` if the bytes are not valid text.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<String> {
        let unit = match self {
            Self::Utf8 => return String::from_utf8(bytes.to_vec()).ok(),
            Self::Utf16le => u16::from_le_bytes,
            Self::Utf16be => u16::from_be_bytes,
        };
        let (pairs, []) = bytes.as_chunks() else { return None };
        char::decode_utf16(pairs.iter().copied().map(unit)).map(|decoded| decoded.ok()).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Vacuum {
    #[default]
    None,
    Full,
    Incremental,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub page_size: usize,
    pub encoding: Encoding,
    pub reserved: u8,
    pub vacuum: Vacuum,
    pub user_version: i32,
    pub application_id: i32,
}

impl Default for Settings {
    fn default() -> Self {
        Self::with_page_size(4096)
    }
}

impl Settings {
    pub fn with_page_size(page_size: usize) -> Self {
        Self {
            page_size,
            encoding: Encoding::Utf8,
            reserved: 0,
            vacuum: Vacuum::None,
            user_version: 0,
            application_id: 0,
        }
    }

    /// Mostly small pages, which give deep trees from few rows.
    pub fn random(choices: &mut Choices) -> Self {
        Self {
            page_size: choices.among(&[512, 512, 512, 1024, 1024, 1024, 2048, 4096]),
            encoding: choices.among(&[
                Encoding::Utf8,
                Encoding::Utf8,
                Encoding::Utf8,
                Encoding::Utf16le,
                Encoding::Utf16be,
            ]),
            reserved: choices.among(&[0, 0, 0, 0, 0, 12, 31]),
            vacuum: choices.among(&[Vacuum::None, Vacuum::None, Vacuum::None, Vacuum::Full, Vacuum::Incremental]),
            user_version: choices.among(&[0, 7, -1]),
            application_id: choices.among(&[0, 0x6b69_7421]),
        }
    }

    /// Asks for the reserved bytes, which a database that has pages takes on at its next VACUUM.
    pub fn reserve_bytes(&self, connection: &Connection) {
        let mut reserved = c_int::from(self.reserved);
        // SAFETY: the handle is that of an open connection, and this opcode takes a pointer to one int.
        let status = unsafe {
            let argument = (&raw mut reserved).cast();
            ffi::sqlite3_file_control(connection.handle(), c"main".as_ptr(), ffi::SQLITE_FCNTL_RESERVE_BYTES, argument)
        };
        assert_eq!(status, ffi::SQLITE_OK);
    }

    /// The order matters: SQLite ignores a setting that comes too late.
    pub fn apply(&self, connection: &Connection) -> Result<()> {
        let Self { page_size, user_version, application_id, .. } = self;
        self.reserve_bytes(connection);
        let encoding = ["UTF-8", "UTF-16le", "UTF-16be"][self.encoding as usize];
        connection.execute_batch(&format!(
            "PRAGMA page_size = {page_size}; PRAGMA encoding = '{encoding}';
             PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA foreign_keys = OFF; PRAGMA auto_vacuum = {};
             PRAGMA user_version = {user_version}; PRAGMA application_id = {application_id}; PRAGMA wal_autocheckpoint = 0;",
            self.vacuum as u8
        ))
    }
}
