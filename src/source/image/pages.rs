//! What the pages after a header say: whether a database of its own starts there.

use std::borrow::Cow;
use std::ops::Range;

use crate::btree::{BtreePage, PageKind, header_offset, parse_fields};
use crate::format::{ByteSource, Geometry, HEADER_LEN, Header, PageNo, PageSize, SECTOR, Value, limits};

/// Pages that are looked at from the start, and as many again that are spread over the rest.
const SAMPLES: u32 = 16;
/// Trees that are followed. The pointers of so many do not hold by chance.
const TREES: usize = 32;
/// The position of the root page in a row of the schema.
const ROOT_FIELD: usize = 3;

/// A header in a larger file, with pages where it says that they are.
#[derive(Clone)]
pub struct Database {
    pub range: Range<u64>,
    pub header: Header,
    pub geometry: Geometry,
    /// Its pointers lead to the right pages. Those of a header that was copied to a wrong place do not.
    pub holds_together: bool,
}

impl Database {
    pub fn at(file: &dyn ByteSource, offset: u64) -> Option<Self> {
        let header = Header::new(&file.read(offset, HEADER_LEN));
        let geometry = Geometry::new(header.page_size().filter(|_| header.has_sound_layout())?, header.reserved())?;
        let end = header.byte_count().map_or(u64::MAX, |bytes| offset.saturating_add(bytes)).min(file.size());
        // Logs hold copies of a first page too, but hardly ever at the start of a sector.
        let is_new = header.page_count() == Some(1) && offset.is_multiple_of(SECTOR as u64);
        let mut database = Self { range: offset..end, header, geometry, holds_together: false };
        (is_new || database.has_later_page(file)).then_some(())?;
        database.holds_together = database.follow_trees(file).unwrap_or(false);
        Some(database)
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn page_count(&self) -> u32 {
        u32::try_from(self.size() / u64::from(self.geometry.page_size.get())).unwrap_or(u32::MAX)
    }

    pub fn page<'a>(&self, file: &'a dyn ByteSource, page: PageNo) -> Option<Cow<'a, [u8]>> {
        let size = self.geometry.page_size;
        let offset = self.range.start + u64::from(page.get() - 1) * u64::from(size.get());
        (page.get() <= self.page_count()).then(|| file.read(offset, size.bytes()))
    }

    /// What `read` makes of a page, if it is a sound b-tree page.
    fn with_page<T>(&self, file: &dyn ByteSource, number: u32, read: impl FnOnce(BtreePage<'_>) -> T) -> Option<T> {
        let page = PageNo::new(number)?;
        sound_page(&self.page(file, page)?, page, &self.geometry).map(read)
    }

    fn has_later_page(&self, file: &dyn ByteSource) -> bool {
        let spread = (2..=self.page_count()).step_by((self.page_count() / SAMPLES).max(1) as usize);
        (2..2 + SAMPLES).chain(spread).any(|number| self.with_page(file, number, |_| ()).is_some())
    }

    /// Goes down the right edge of each tree. `None` if a pointer fails, and false if the pointers prove nothing.
    fn follow_trees(&self, file: &dyn ByteSource) -> Option<bool> {
        let header = &self.header;
        let schema_leaf = self.last_leaf(file, 1)?;
        let roots = self.with_page(file, schema_leaf, roots_on)?;
        let (mut has_levels, mut pages) = (schema_leaf != 1, u64::from(header.free_pages()));
        for root in roots.into_iter().take(TREES).chain([1]) {
            has_levels |= self.last_leaf(file, root)? != root;
            let overflow = |page: BtreePage<'_>| page.cells().map(|it| it.overflow_pages(&self.geometry) as u64).sum();
            pages += 1 + self.with_page::<u64>(file, root, overflow)?;
        }
        let pointer_maps = u64::from(header.largest_root() != 0 && pages > 1);
        // Without interior pages there are no keys to agree, so every page must be accounted for.
        Some(has_levels || pages + pointer_maps == u64::from(self.page_count()))
    }

    /// The last leaf under `root`, if each page on the way is of its tree and has keys above its parent's.
    fn last_leaf(&self, file: &dyn ByteSource, root: u32) -> Option<u32> {
        let (mut number, mut parent) = (root, None);
        for _ in 0..limits::TREE_DEPTH {
            let (tree, first, last, child) = self.with_page(file, number, |page| {
                let [first, last] = [page.cells().next(), page.cells().next_back()].map(|cell| cell?.rowid);
                (page.kind.tree(), first, last, page.header.right_child)
            })?;
            parent
                .is_none_or(|(its_tree, its_last)| its_tree == tree && (first.is_none() || first > its_last))
                .then_some(())?;
            let Some(child) = child else { return Some(number) };
            (number, parent) = (child, Some((tree, last)));
        }
        None
    }
}

pub fn sound_page<'a>(bytes: &'a [u8], page: PageNo, geometry: &'a Geometry) -> Option<BtreePage<'a>> {
    BtreePage::parse(bytes, header_offset(page), geometry).filter(|page| page.tiles(|_| ()))
}

/// The root pages that a leaf of the schema names.
fn roots_on(page: BtreePage<'_>) -> Vec<u32> {
    let mut fields = Vec::new();
    let roots = page.cells().filter_map(|cell| {
        let record = cell.local(page.bytes);
        parse_fields(record, cell.payload_len, &mut fields);
        match fields.get(ROOT_FIELD)?.value(record)? {
            Value::Integer(root) => u32::try_from(root).ok().filter(|&root| root > 1),
            _ => None,
        }
    });
    roots.collect()
}

/// The size of the b-tree page with cells that starts `bytes`, if one does.
pub fn size_of_page(bytes: &[u8]) -> Option<PageSize> {
    PageKind::from_byte(*bytes.first()?)?;
    PageSize::all().find(|&size| {
        let plain = Geometry::plain(size);
        let end = BtreePage::parse(bytes, 0, &plain).and_then(|page| page.cells().map(|cell| cell.end).max());
        let reserved = end.and_then(|end| u8::try_from(size.bytes() - end).ok());
        let mut geometries = end.map(|_| plain).into_iter().chain(reserved.and_then(|it| Geometry::new(size, it)));
        geometries.any(|geometry| BtreePage::parse(bytes, 0, &geometry).is_some_and(|page| page.tiles(|_| ())))
    })
}
