//! Finding the dead records of one page image.
//!
//! SQLite fills free space from its end, so what it writes over an old cell starts inside that cell and takes its
//! tail. Free space is therefore read backwards: by the time a cell is reached, everything that starts after it is
//! known, and the first of those says how much of the cell is left.

use std::cell::Cell as Counter;

use super::cell_layout::{CellLayout, Hit};
use super::ending::Ending;
use super::former_owners::FormerOwner;
use super::image_refs::{FreeRange, ImageRef, PageLayout};
use super::profile::TextFlaw;
use super::record::{Confidence, Region};
use super::scanner::{ScanResult, Scanner};
use super::table_models::{ModelId, TableModels};
use crate::btree::{Cell, Class, Field, Freeblock, PageKind, parse_fields, probe_cell};
use crate::format::{TreeKind, Value, u32_at};
use crate::schema::ObjectId;
use crate::survey::Survey;

/// How far before some bytes the start of a cell whose header has them is looked for.
const HEADER_REACH: usize = 16;
/// A record with one stored value and fewer bytes than this turns up by chance in any binary data.
const SLIGHT_BYTES: usize = 8;

/// Gives up after looking at `work` fields and bytes.
pub fn scan(
    survey: &Survey,
    models: &TableModels,
    (index, image_ref): (usize, &ImageRef),
    former: Option<&FormerOwner>,
    work: usize,
) -> ScanResult {
    let pager = &survey.pages.pager;
    let Some(image) = image_ref.image(pager) else { return ScanResult::default() };
    let mut page_layout = PageLayout::of(survey, image_ref, &image);
    let page = &image.bytes[..pager.geometry.usable()];
    let (free_ranges, listed) = (std::mem::take(&mut page_layout.free_ranges), std::mem::take(&mut page_layout.listed));
    let mut boundaries = vec![false; page.len() + 1];
    let blocks = free_ranges.iter().filter(|free_range| free_range.chained).map(|free_range| free_range.range.start);
    for start in
        page_layout.starts.iter().copied().chain(blocks).filter(|&start| start < page.len()).chain([page.len()])
    {
        boundaries[start] = true;
    }
    let tree = survey.pages.ownership(image_ref.number()).owner();
    let is_index = |&id: &ObjectId| survey.trees.get(id).is_some_and(|tree| !tree.is_table);
    let page_index = if image_ref.region.is_none() { tree.filter(is_index) } else { former.and_then(|it| it.index) };
    let pointers = 0..page_layout.pointers_end + 2;
    let mut scanner = Scanner {
        survey,
        models,
        geometry: &pager.geometry,
        image_ref,
        page,
        page_layout,
        owner: tree.and_then(|tree| models.of_tree(tree)),
        former,
        page_index,
        explained: vec![pointers],
        listed_tables: Vec::new(),
        boundaries,
        limit: page.len(),
        range_end: page.len(),
        index: index as u32,
        work: Counter::new(work),
        scanned: ScanResult::default(),
    };
    scanner.read_listed(&listed);
    free_ranges.iter().for_each(|free_range| scanner.read_free_range(free_range));
    scanner.count_blanks(&free_ranges);
    scanner.measure(&free_ranges, &listed);
    let mut scanned = ScanResult { abandoned: !scanner.spend(0), spent: work - scanner.work.get(), ..scanner.scanned };
    // The sums of an open transaction's frames need not be right.
    for hit in scanned.hits.iter_mut().filter(|it| !image_ref.uncommitted && image.doubts(&it.layout.cell.span())) {
        hit.confidence = Confidence::Low;
    }
    scanned
}

impl Scanner<'_> {
    fn count_blanks(&mut self, free_ranges: &[FreeRange]) {
        let whole = (self.image_ref.region == Some(Region::FreelistLeaf)).then_some(self.page);
        let blocks = free_ranges
            .iter()
            .filter(|free_range| free_range.chained)
            .map(|it| &self.page[it.range.start + 4..it.range.end]);
        for bytes in blocks.chain(whole).filter(|bytes| bytes.len() >= 8) {
            let blank = bytes.iter().all(|&byte| byte == 0);
            *if blank { &mut self.scanned.blank } else { &mut self.scanned.used } += 1;
        }
    }

    /// Counts the free bytes, and those of them that nothing accounts for.
    fn measure(&mut self, free_ranges: &[FreeRange], listed: &[Cell]) {
        let spans = self.scanned.hits.iter().map(|hit| match hit.layout.cell {
            cell if hit.is_uncut() => cell.span(),
            cell => cell.start..cell.local_start + hit.believed,
        });
        let entries = self.scanned.entries.iter().map(|entry| entry.span.clone());
        let mut is_explained = vec![false; self.page.len()];
        for span in spans.chain(entries).chain(self.explained.drain(..)) {
            is_explained[span.start..span.end.min(self.page.len())].fill(true);
        }
        let space = &mut self.scanned.space;
        space.bytes = listed.iter().map(|cell| cell.span().len() as u64).sum();
        for FreeRange { range, chained } in free_ranges {
            space.bytes += range.len() as u64;
            let rest = range.start + if *chained { 4 } else { 0 }..range.end;
            for (&byte, _) in self.page[rest.clone()].iter().zip(&is_explained[rest]).filter(|(_, known)| !**known) {
                *if byte == 0 { &mut space.zeros } else { &mut space.unexplained } += 1;
            }
        }
    }

    fn read_listed(&mut self, cells: &[Cell]) {
        let Some(kind) = self.page_layout.kind.map(PageKind::tree) else { return };
        let (mut fields, mut found, mut all_entries) = (Vec::new(), Vec::new(), kind == TreeKind::Index);
        for cell in cells {
            if parse_fields(cell.local(self.page), cell.payload_len, &mut fields) {
                let layout = CellLayout::intact(*cell, kind, self.page, fields.len());
                all_entries = all_entries && self.models.could_be_index_entry(&fields);
                found.push((layout, self.fitting(&layout, &fields)));
            }
        }
        self.admit_odd_types(&mut found);
        self.listed_tables = self.tables_of_listed(&found);
        // An index page that is no one table's is an index's.
        let is_tables = self.listed_tables.iter().any(|&id| self.page_index.is_none() || self.had_page(id));
        if kind == TreeKind::Index && !is_tables {
            return self.read_listed_entries(cells);
        }
        for (layout, fitting) in found {
            let (models, placed) = self.attribute(&layout, fitting, true);
            let confidence = if all_entries && !placed { Confidence::Low } else { Confidence::High };
            let (image_ref, believed, region) = (self.index, layout.cell.local_len, self.region(false));
            self.scanned.hits.push(Hit {
                image_ref,
                layout,
                believed,
                models,
                placed,
                listed: true,
                region,
                confidence,
            });
        }
    }

    fn read_free_range(&mut self, free_range: &FreeRange) {
        let (start, end) = (free_range.range.start, free_range.range.end);
        (self.limit, self.range_end) = (end, end);
        self.boundaries[end] = true;
        let mut fields = Vec::new();
        // Where the record of the latest index cell starts, and the limit before it.
        let mut last_entry = None;
        for at in (start..end).rev() {
            if self.page.get(at..at + 4).is_none_or(|bytes| bytes == [0; 4]) {
                continue;
            }
            if !self.spend(1) {
                return;
            }
            if let Some(layout) =
                self.probe(at, TreeKind::Table, &mut fields).filter(|it| !self.is_under_header(it, free_range))
            {
                // A rowid that equals the record's size makes the cell an index cell too, a byte further on.
                if let Some((_, limit)) = last_entry.take().filter(|&(record, _)| record == layout.cell.local_start)
                    && !self.fitting(&layout, &fields).is_empty()
                {
                    self.boundaries[self.limit] = false;
                    self.limit = limit;
                    self.scanned.hits.pop_if(|hit| hit.layout.cell.local_start == layout.cell.local_start);
                    self.scanned.entries.pop_if(|entry| layout.cell.span().contains(&entry.span.start));
                }
                if self.read_intact(&layout, &fields, free_range) {
                    self.page_layout.note_rowid(&layout.cell);
                    self.mark(at);
                    continue;
                }
            }
            if let Some(block) =
                Freeblock::parse(self.page, at).filter(|_| free_range.chained || at >= self.page_layout.pointers_end)
                && !self.is_in_intact_header(at, free_range, &mut fields)
                && self.read_freeblock(&block, free_range)
            {
                self.mark(at);
            } else if let Some(layout) = self.probe(at, TreeKind::Index, &mut fields)
                && self.read_intact(&layout, &fields, free_range)
            {
                last_entry = Some((layout.cell.local_start, self.limit));
                self.mark(at);
            } else if self.starts_interior_cell(at, &mut fields) {
                self.explained.push(at..self.limit);
                self.mark(at);
            }
        }
    }

    /// Whether a cell's first bytes are really the end of a freeblock's header, which happens to fit.
    fn is_under_header(&self, layout: &CellLayout, free_range: &FreeRange) -> bool {
        let starts = layout.cell.start.saturating_sub(3).max(free_range.range.start)..layout.cell.start;
        starts
            .filter_map(|at| Freeblock::parse(self.page, at))
            .any(|it| it.end >= layout.cell.end && self.boundaries[it.end])
    }

    /// Whether what reads as a freeblock's header is really part of an untouched cell's, whose sizes add up.
    fn is_in_intact_header(&self, at: usize, free_range: &FreeRange, fields: &mut Vec<Field>) -> bool {
        let lowest = free_range.range.start + if free_range.chained { 4 } else { 0 };
        let mut has_it = |start: usize, kind: TreeKind| {
            let Some(layout) = self.probe(start, kind, fields).filter(|_| fields.len() > 1) else { return false };
            let (body, exact) = (layout.cell.local_start + fields[0].start, self.ends_exactly(&layout.cell));
            let fits = || self.fitting(&layout, fields).iter().any(|&id| self.models.get(id).name.is_some());
            match kind {
                TreeKind::Table => (if exact { body > at } else { body >= at + 4 && fields.len() > 3 }) && fits(),
                TreeKind::Index => exact && body > at && (self.models.could_be_index_entry(fields) || fits()),
            }
        };
        self.spend(HEADER_REACH);
        (at.saturating_sub(HEADER_REACH).max(lowest)..=at)
            .any(|start| (start < at && has_it(start, TreeKind::Table)) || has_it(start, TreeKind::Index))
    }

    /// Whether the cell that follows a record is of the same table.
    fn has_neighbour(&self, layout: &CellLayout, models: &[ModelId]) -> bool {
        let next = self.scanned.hits.last().filter(|next| next.layout.cell.start == layout.cell.end);
        next.is_some_and(|next| next.models.iter().any(|id| models.contains(id)))
    }

    fn mark(&mut self, at: usize) {
        self.boundaries[at] = true;
        self.limit = at;
    }

    fn probe(&self, at: usize, kind: TreeKind, fields: &mut Vec<Field>) -> Option<CellLayout> {
        let cell = probe_cell(self.page, at, PageKind::leaf_of(kind), self.geometry, fields);
        self.spend(fields.len());
        Some(CellLayout::intact(cell.filter(|cell| self.has_sane_link(cell))?, kind, self.page, fields.len()))
    }

    fn starts_interior_cell(&self, at: usize, fields: &mut Vec<Field>) -> bool {
        if self.limit - at > 13 || !u32_at(self.page, at).is_some_and(|child| self.is_page_number(child)) {
            return false;
        }
        let divider = Cell::parse(self.page, at, PageKind::TableInterior, self.geometry);
        // Dividers are packed from the end of the page, so what follows one is that end or another.
        let leads_on = |end| end == self.page.len() || u32_at(self.page, end).is_some_and(|it| self.is_page_number(it));
        divider.is_some_and(|cell| cell.end == self.limit && leads_on(cell.end))
            || (at + 4 == self.limit && self.probe(at + 4, TreeKind::Index, fields).is_some())
    }

    /// Takes a cell that has its header. False if it is an accident of other bytes.
    fn read_intact(&mut self, layout: &CellLayout, fields: &[Field], free_range: &FreeRange) -> bool {
        let (fitting, record) = (self.fitting(layout, fields), layout.cell.local(self.page));
        let stored = fields.iter().filter(|field| field.len > 0).count();
        let anchored = self.boundaries[layout.cell.end];
        let is_entry = layout.kind == TreeKind::Index && self.models.could_be_index_entry(fields);
        // A header that runs into the next cell's is made of that cell's bytes.
        let borrowed = fields.first().is_some_and(|first| layout.cell.local_start + first.start > self.limit);
        if (borrowed && fitting.is_empty()) || (!anchored && (stored == 0 || fields.len() < 2)) {
            return false;
        } else if !anchored && fitting.is_empty() {
            // It is too doubtful to be returned, but may be too intricate for an accident.
            return (is_entry && stored >= 2) || (layout.kind == TreeKind::Table && stored >= 3 && record.len() >= 12);
        }
        if self.read_intact_entry(layout, fields, free_range.chained, &fitting) {
            return true;
        }
        let nameless = layout.kind == TreeKind::Table && stored >= 2 && record.len() >= 12;
        let Some(ending) = self.ending(layout, fields).filter(|_| stored > 0 && (nameless || !fitting.is_empty()))
        else {
            return true;
        };
        let (models, placed) = self.attribute(layout, fitting, free_range.chained);
        let believed = ending.believed(layout);
        let garbled = |(at, field): (usize, &Field)| {
            let tolerated = |&id: &ModelId| self.models.get(id).profile[at].flaw == TextFlaw::Garbled;
            let text =
                record.get(field.start..field.range().end.min(believed)).filter(|_| field.class() == Class::Text);
            text.is_some_and(|text| {
                TextFlaw::of(text, self.geometry.encoding, text.len() < field.len) == TextFlaw::Garbled
            }) && !models.iter().any(tolerated)
                || (field.serial == 7 && field.value(&record[..believed]) == Some(Value::Null))
        };
        // An index cell after a byte that equals its size reads as a table cell, with that size as its rowid.
        let echoes =
            layout.cell.rowid == Some(layout.cell.payload_len as i64) && self.models.could_be_index_entry(fields);
        let is_stray = stored < 2
            && record.len() < SLIGHT_BYTES
            && !models.iter().any(|&id| self.is_tied_to(id))
            && !self.has_neighbour(layout, &models);
        let doubtful = fields.iter().enumerate().any(garbled) || ((is_entry || echoes) && !placed) || is_stray;
        // The remains of index cells are not recognised, and zeros that end nowhere are no values.
        let is_blank = || fields.first().is_none_or(|first| record[first.start..].iter().all(|&byte| byte == 0));
        let unconfirmed = ending != Ending::Exact && (layout.kind == TreeKind::Index || is_blank());
        let confidence = if doubtful || unconfirmed { Confidence::Low } else { ending.confidence() };
        let (image_ref, region) = (self.index, self.region(free_range.chained));
        self.scanned.hits.push(Hit {
            image_ref,
            layout: *layout,
            believed,
            models,
            placed,
            listed: false,
            region,
            confidence,
        });
        true
    }

    /// Takes the cell under a freeblock's header, chained or stale. False if the header is an accident.
    fn read_freeblock(&mut self, block: &Freeblock, free_range: &FreeRange) -> bool {
        let next = Freeblock::parse(self.page, self.limit);
        let nested = self.limit < block.end && next.is_some_and(|next| next.end == block.end);
        let anchored = self.boundaries[block.end] || nested;
        if anchored && self.read_overwritten_entry(block, free_range.chained) {
            return true;
        }
        let Some(rebuilt) = self.rebuild(block, anchored, free_range.chained) else { return anchored };
        let models =
            if free_range.chained { rebuilt.models } else { self.models.with_identical_tables(rebuilt.models) };
        let (models, placed) = self.attribute(&rebuilt.layout, models, free_range.chained);
        let is_entry = rebuilt.layout.kind == TreeKind::Index && !(placed && rebuilt.ending == Ending::Exact);
        self.scanned.hits.push(Hit {
            image_ref: self.index,
            layout: rebuilt.layout,
            believed: rebuilt.ending.believed(&rebuilt.layout),
            models,
            placed,
            listed: false,
            region: self.region(free_range.chained),
            confidence: if is_entry { Confidence::Low } else { rebuilt.confidence },
        });
        true
    }
}
