//! Dividing a page's bytes into labelled regions that cover it exactly.

use std::ops::Range;

use super::cells::{CellView, Reader};
use super::region::{Part, Region};
use crate::btree::{BtreePage, Cell, Certainty, header_offset};
use crate::dump::page_facts::{Kind, PageFacts};
use crate::format::{HEADER_LEN, Image, PageNo, u32_at};
use crate::pager::{Place, Trunk};
use crate::survey::{Look, Use};
use crate::words::counted;

#[derive(Default)]
pub struct PageRegions<'a> {
    pub regions: Vec<Region>,
    pub cells: Vec<CellView<'a>>,
}

impl<'a> PageRegions<'a> {
    pub fn of(facts: &PageFacts<'a>, page: PageNo, place: Place, image: &Image<'_>) -> Self {
        let (pages, geometry) = (&facts.survey.pages, &facts.survey.pages.pager.geometry);
        let is_current = place == pages.pager.place(page);
        let (mut page_regions, usable) = (Self::default(), geometry.usable());
        if page == PageNo::FIRST {
            page_regions.add(0..HEADER_LEN, Part::Header, "the file's header");
        }
        let btree = BtreePage::parse(&image.bytes, header_offset(page), geometry);
        let damaged = pages.damaged.get(&page).filter(|_| is_current);
        let reader = Reader::new(facts, page, image, is_current);
        let mut rest = (Part::Unknown, "not understood");
        match (pages.usage(page), pages.summary(page).look) {
            (_, Look::PointerMap) => rest = page_regions.add_pointer_map(facts, page, is_current),
            (Use::Trunk, _) if let Some(trunk) = Trunk::parse(&image.bytes, geometry, pages.horizon()) => {
                rest = page_regions.add_trunk(&trunk);
            }
            (Use::Overflow, _) if is_current => page_regions.add_overflow(facts, page, image),
            _ if btree.is_some() || damaged.is_some() => {
                let listed = btree
                    .iter()
                    .flat_map(|it| it.pointers().enumerate().filter_map(|(at, to)| Some((Some(at), it.cell_at(to)?))));
                let mut cells: Vec<_> = listed.map(|(index, cell)| (index, cell, None)).collect();
                if let Some(damaged) = damaged {
                    let index_of: foldhash::HashMap<_, _> =
                        cells.iter().map(|(index, cell, _)| (cell.start, *index)).collect();
                    let index = |cell: &Cell| index_of.get(&cell.start).copied().flatten();
                    cells = damaged.cells.iter().map(|it| (index(&it.cell), it.cell, Some(it.certainty))).collect();
                }
                page_regions.add_cells(&reader, cells);
                if let Some(btree) = btree {
                    page_regions.add_structure(&btree, header_offset(page));
                    rest = if btree.tiles(|_| ()) { (Part::Gap, "fragment") } else { rest };
                }
            }
            (Use::Free, _) => rest = (Part::Gap, "free"),
            _ if is_current && facts.entry(page).kind == Kind::Overflow => {
                page_regions.add_overflow(facts, page, image)
            }
            _ => {}
        }
        page_regions.add(usable..image.bytes.len(), Part::Reserved, "reserved");
        page_regions.cover(image, rest);
        page_regions
    }

    fn add(&mut self, range: Range<usize>, part: Part, label: impl Into<String>) {
        self.regions.push(Region { start: range.start, end: range.end, part, label: label.into() });
    }

    fn add_structure(&mut self, btree: &BtreePage<'_>, at: usize) {
        let header = btree.header;
        self.add(at..at + 1, Part::Header, format!("type: {}", Kind::from(btree.kind).name()));
        self.add(at + 1..at + 3, Part::Header, format!("first freeblock: {:#06x}", header.first_freeblock));
        self.add(at + 3..at + 5, Part::Header, format!("cells: {}", header.cell_count));
        self.add(at + 5..at + 7, Part::Header, format!("content starts: {:#06x}", header.content_start));
        self.add(at + 7..at + 8, Part::Header, format!("fragmented bytes: {}", header.fragments));
        if let Some(child) = header.right_child {
            self.add(at + 8..at + 12, Part::Pointer, format!("right child: page {child}"));
        }
        self.add(btree.pointer_array(), Part::Pointer, "cell pointers");
        let gap = btree.pointer_array().end..header.content_start;
        self.add(gap.clone(), Part::Gap, format!("gap: {}", counted(gap.len() as u64, "byte")));
        for block in btree.freeblocks() {
            let label = format!("freeblock: {} bytes, next {:#06x}", block.end - block.start, block.next);
            self.add(block.start..block.end, Part::Freeblock, label);
        }
    }

    fn add_cells(&mut self, reader: &Reader<'a, '_>, mut cells: Vec<(Option<usize>, Cell, Option<Certainty>)>) {
        cells.sort_by_key(|(index, cell, _)| (cell.start, *index));
        let mut reached = 0;
        for (index, cell, certainty) in cells {
            if cell.start >= reached {
                reached = cell.end;
                self.cells.push(reader.read(index, &cell, certainty, &mut self.regions));
            }
        }
        self.cells.sort_by_key(|cell| (cell.index.is_none(), cell.index));
    }

    fn add_overflow(&mut self, facts: &PageFacts<'_>, page: PageNo, image: &Image<'_>) {
        let usable = facts.survey.catalog.settings.geometry.usable();
        let end = usable - facts.entry(page).unused.unwrap_or(0);
        self.add(0..4, Part::Pointer, format!("next overflow page: {}", page_or_none(u32_at(&image.bytes, 0))));
        self.add(4..end, Part::Value, format!("payload: {}", counted(end as u64 - 4, "byte")));
        self.add(end..usable, Part::Gap, "unused");
    }

    fn add_trunk(&mut self, trunk: &Trunk) -> (Part, &'static str) {
        self.add(0..4, Part::Pointer, format!("next trunk: {}", page_or_none(trunk.next.map(PageNo::get))));
        self.add(4..8, Part::Header, format!("leaves: {}", trunk.leaves.len()));
        for (row, leaves) in trunk.leaves.chunks(4).enumerate() {
            let (start, numbers) = (8 + 16 * row, Vec::from_iter(leaves.iter().map(PageNo::to_string)));
            self.add(start..start + 4 * leaves.len(), Part::Pointer, format!("free: {}", numbers.join(", ")));
        }
        (Part::Gap, "unused")
    }

    fn add_pointer_map(&mut self, facts: &PageFacts<'_>, map: PageNo, is_current: bool) -> (Part, &'static str) {
        use crate::pager::MapEntry::*;
        let pager = &facts.survey.pages.pager;
        let covered = (map.get()..=facts.last_page()).skip(1).take(pager.geometry.usable() / 5).filter_map(PageNo::new);
        for (at, page) in covered.enumerate().filter(|_| is_current) {
            let (part, what) = match pager.map_entry(page) {
                Some(Root) => (Part::Pointer, "a root".to_owned()),
                Some(Free) => (Part::Pointer, "free".to_owned()),
                Some(Child(parent)) => (Part::Pointer, format!("a child of {parent}")),
                Some(FirstOverflow(parent)) => {
                    (Part::Pointer, format!("the first overflow page of a cell on {parent}"))
                }
                Some(LaterOverflow(parent)) => (Part::Pointer, format!("the overflow page after {parent}")),
                None => (Part::Unknown, "no valid entry".to_owned()),
            };
            self.add(5 * at..5 * at + 5, part, format!("page {page}: {what}"));
        }
        (Part::Gap, if is_current { "unused" } else { "pointer-map entries" })
    }

    /// Puts the regions in order, trims overlaps, and labels what is left as `rest`.
    fn cover(&mut self, image: &Image<'_>, (part, label): (Part, &str)) {
        let mut found = std::mem::take(&mut self.regions);
        found.sort_by_key(|region| region.start);
        // A gap that a damaged header declares must not hide the cells that were found in it.
        let starts: Vec<_> = found.iter().skip(1).map(|region| region.start).chain([image.present]).collect();
        let mut reached = 0;
        for (region, next) in found.into_iter().zip(starts) {
            let (start, end) = (region.start.max(reached), region.end.min(image.present));
            let end = if region.part == Part::Gap { end.min(next) } else { end };
            if start < end {
                self.add(reached..start, part, label);
                self.regions.push(Region { start, end, ..region });
                reached = end;
            }
        }
        self.add(reached..image.present, part, label);
        self.add(image.present..image.bytes.len(), Part::Unknown, "past the end of the file");
        self.regions.retain(|region| region.start < region.end);
    }
}

fn page_or_none(page: Option<u32>) -> String {
    page.filter(|&page| page != 0).map_or("none".to_owned(), |page| page.to_string())
}
