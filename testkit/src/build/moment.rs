//! One state that a database was in.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rusqlite::{Connection, ffi};

use crate::{Layout, layout};

/// The pages of a database after one transaction.
#[derive(Clone)]
pub(crate) struct Moment {
    pub image: Vec<u8>,
    pub committed: bool,
    roots: BTreeMap<String, u32>,
    layout: OnceLock<Layout>,
}

impl Moment {
    /// `image` is what the connection has committed.
    pub fn committed(connection: &Connection, image: Vec<u8>) -> Self {
        Self { image, committed: true, roots: layout::roots(connection), layout: OnceLock::new() }
    }

    /// What the connection's open transaction sees. No file holds all of that, as SQLite writes page 1 last.
    pub fn unfinished(connection: &Connection) -> Self {
        let mut len = 0;
        // SAFETY: the handle is that of an open connection. SQLite returns `len` bytes, which are ours to free.
        let image = unsafe {
            let bytes = ffi::sqlite3_serialize(connection.handle(), c"main".as_ptr(), &raw mut len, 0);
            assert!(!bytes.is_null(), "SQLite copies the database");
            let image = std::slice::from_raw_parts(bytes, len as usize).to_vec();
            ffi::sqlite3_free(bytes.cast());
            image
        };
        Self { committed: false, ..Self::committed(connection, image) }
    }

    pub fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::with_roots(&self.image, self.roots.clone()))
    }

    pub fn page(&self, number: u32, page_size: usize) -> Option<&[u8]> {
        self.image.chunks_exact(page_size).nth((number as usize).checked_sub(1)?)
    }
}
