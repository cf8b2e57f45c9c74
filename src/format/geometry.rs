//! How the file is believed to be laid out.

use super::{Encoding, PageNo};

/// The unit in which disks tear.
pub const SECTOR: usize = 512;
/// SQLite leaves runs of up to three free bytes between cells.
pub const FRAGMENT: usize = 3;

/// SQLite refuses a file whose pages have fewer usable bytes.
const LEAST_USABLE: u32 = 480;
/// Where in the file SQLite takes its locks.
const LOCK_BYTE_OFFSET: usize = 1 << 30;

/// A power of two from 512 to 65536.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageSize(u32);

impl PageSize {
    pub fn new(bytes: u32) -> Option<Self> {
        (bytes.is_power_of_two() && (512..=65536).contains(&bytes)).then_some(Self(bytes))
    }

    /// The eight sizes, smallest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (9..=16).map(|power| Self(1 << power))
    }

    #[inline]
    pub fn get(self) -> u32 {
        self.0
    }

    #[inline]
    pub fn bytes(self) -> usize {
        self.0 as usize
    }

    /// The page that holds SQLite's lock bytes and is never used.
    pub fn lock_byte_page(self) -> PageNo {
        PageNo::from_index(LOCK_BYTE_OFFSET / self.bytes())
    }
}

/// The two families of b-tree. WITHOUT ROWID tables are of the `Index` kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TreeKind {
    Table,
    Index,
}

/// What every parser needs to know about the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub page_size: PageSize,
    pub encoding: Encoding,
    /// Whether the file has pointer-map pages, as auto-vacuum files do.
    pub pointer_maps: bool,
    usable: u32,
}

impl Geometry {
    /// A UTF-8 file without pointer maps. `None` if too few bytes of a page would be usable.
    pub fn new(page_size: PageSize, reserved: u8) -> Option<Self> {
        let usable = page_size.get() - u32::from(reserved);
        (usable >= LEAST_USABLE).then_some(Self { page_size, encoding: Encoding::Utf8, pointer_maps: false, usable })
    }

    /// A file that reserves no bytes.
    pub fn plain(page_size: PageSize) -> Self {
        Self { page_size, encoding: Encoding::Utf8, pointer_maps: false, usable: page_size.get() }
    }

    /// The same with another number of reserved bytes.
    pub fn reserving(self, reserved: u8) -> Option<Self> {
        Some(Self { usable: Self::new(self.page_size, reserved)?.usable, ..self })
    }

    /// Bytes of a page before its reserved end.
    #[inline]
    pub fn usable(&self) -> usize {
        self.usable as usize
    }

    pub fn reserved(&self) -> u8 {
        (self.page_size.get() - self.usable) as u8
    }

    /// Payload bytes on one overflow page.
    #[inline]
    pub fn overflow_capacity(&self) -> usize {
        self.usable() - 4
    }

    /// How much of a payload stays in its cell.
    #[inline]
    pub fn local_len(&self, kind: TreeKind, payload: usize) -> usize {
        let usable = self.usable();
        let most = match kind {
            TreeKind::Table => usable - 35,
            TreeKind::Index => (usable - 12) * 64 / 255 - 23,
        };
        if payload <= most {
            return payload;
        }
        let least = self.min_local();
        let filling_pages = least + (payload - least) % self.overflow_capacity();
        if filling_pages <= most { filling_pages } else { least }
    }

    /// The fewest bytes of a payload that overflows which stay in its cell.
    pub fn min_local(&self) -> usize {
        (self.usable() - 12) * 32 / 255 - 23
    }

    /// The pointer-map page that covers `page`, or is `page`, whether or not this file has maps.
    pub fn pointer_map_for(&self, page: PageNo) -> Option<PageNo> {
        let span = self.usable / 5 + 1;
        let map = page.get().checked_sub(2)? / span * span + 2;
        PageNo::new(map + u32::from(map == self.page_size.lock_byte_page().get()))
    }
}
