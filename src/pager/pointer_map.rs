//! The pointer maps of auto-vacuum files, which name each page's parent.

use super::Pager;
use crate::format::{PageNo, u32_at};

const ENTRY_LEN: usize = 5;
/// No file has this many pages, and leaving such parents out makes noise an even less likely entry.
const IMPOSSIBLE_PARENT: u32 = 1 << 31;
/// So many legible entries in a row are no accident, whatever damage follows them.
const CONVINCING_ENTRIES: usize = 16;

/// What a pointer map says of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapEntry {
    Root,
    Free,
    /// The start of a chain, and the page that holds its cell.
    FirstOverflow(PageNo),
    /// A later page of a chain, and the one before it.
    LaterOverflow(PageNo),
    /// A b-tree page below the root, and its parent.
    Child(PageNo),
}

impl MapEntry {
    fn parse(entry: &[u8]) -> Option<Self> {
        let parent = PageNo::new(u32_at(entry, 1).filter(|&parent| parent < IMPOSSIBLE_PARENT)?);
        match (entry.first()?, parent) {
            (1, None) => Some(Self::Root),
            (2, None) => Some(Self::Free),
            (3, Some(parent)) => Some(Self::FirstOverflow(parent)),
            (4, Some(parent)) => Some(Self::LaterOverflow(parent)),
            (5, Some(parent)) => Some(Self::Child(parent)),
            _ => None,
        }
    }
}

/// Whether a page starts with entries, which go on until it ends or until only zeros are left.
pub fn looks_like_pointer_map(usable: &[u8]) -> bool {
    let entries = usable.chunks_exact(ENTRY_LEN).take_while(|entry| MapEntry::parse(entry).is_some()).count();
    let rest = &usable[entries * ENTRY_LEN..];
    entries >= CONVINCING_ENTRIES || (entries > 0 && rest.iter().all(|&byte| byte == 0))
}

/// The same test for a page whose end may be another's.
pub fn starts_like_pointer_map(bytes: &[u8]) -> bool {
    looks_like_pointer_map(&bytes[..bytes.len().min(CONVINCING_ENTRIES * ENTRY_LEN)])
}

/// Whether a page starts with an entry, and ends with something other than entries or zeros.
pub fn ends_unlike_pointer_map(usable: &[u8]) -> bool {
    let mut last = usable.chunks_exact(ENTRY_LEN).rev().take(CONVINCING_ENTRIES);
    MapEntry::parse(usable).is_some() && last.any(|entry| entry != [0; ENTRY_LEN] && MapEntry::parse(entry).is_none())
}

impl Pager {
    /// What the pointer map says of `page`, if the file has maps and the entry is legible.
    pub fn map_entry(&self, page: PageNo) -> Option<MapEntry> {
        let map = self.geometry.pointer_maps.then(|| self.geometry.pointer_map_for(page))??;
        let at = page.get().checked_sub(map.get().checked_add(1)?)? as usize * ENTRY_LEN;
        MapEntry::parse(self.page(map)?.bytes.get(at..at + ENTRY_LEN)?)
    }

    /// Whether the pointer map gives `page` a parent in a b-tree, which shows that it is not free.
    pub fn is_mapped_as_child(&self, page: PageNo) -> bool {
        matches!(self.map_entry(page), Some(MapEntry::Child(_)))
    }
}
