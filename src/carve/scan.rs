//! Finding the dead records of one sheet.
//!
//! SQLite fills free space from its end, so what it writes over an old cell starts inside that cell and takes its
//! tail. Free space is therefore read backwards: by the time a cell is reached, everything that starts after it is
//! known, and the first of those says how much of the cell is left.

use std::cell::Cell as Counter;

use super::ending::Ending;
use super::forms::{FormId, Forms};
use super::profile::Oddity;
use super::record::{Confidence, Region};
use super::sheets::{Plan, Sheet, Zone};
use super::spot::{Find, Spot};
use crate::btree::{Cell, Class, Field, Freeblock, PageKind, parse_fields, probe_cell};
use crate::format::{Geometry, TreeKind, Value, u32_at};
use crate::survey::Survey;

/// How far before some bytes the start of a cell whose header has them is looked for.
const HEADER_REACH: usize = 16;
/// A record with one stored value and fewer bytes than this turns up by chance in any binary data.
const SLIGHT_BYTES: usize = 8;

/// What a sheet gave.
#[derive(Default)]
pub struct Harvest {
    pub finds: Vec<Find>,
    /// Its work ran out.
    pub abandoned: bool,
    pub spent: usize,
    /// How many of its freeblocks, or of itself as a free page, hold only zeros, and how many do not.
    pub blank: u64,
    pub used: u64,
}

pub struct Scanner<'a> {
    pub survey: &'a Survey,
    pub forms: &'a Forms,
    pub geometry: &'a Geometry,
    pub sheet: &'a Sheet,
    /// The page without its reserved end.
    pub page: &'a [u8],
    pub plan: Plan,
    /// The table that has this page now.
    pub owner: Option<FormId>,
    /// The tables that the sheet's listed cells could be from.
    pub residents: Vec<FormId>,
    /// The offsets at which something is known to start.
    pub seams: Vec<bool>,
    /// The lowest of those that the scan has passed in this zone, or the zone's end.
    pub limit: usize,
    pub zone_end: usize,
    index: u32,
    work: Counter<usize>,
    harvest: Harvest,
}

/// Gives up after looking at `work` fields and bytes.
pub fn scan(survey: &Survey, forms: &Forms, sheets: &[Sheet], index: usize, work: usize) -> Harvest {
    let (sheet, pager) = (&sheets[index], &survey.pages.pager);
    let Some(image) = sheet.image(pager) else { return Harvest::default() };
    let mut plan = Plan::of(survey, sheet, &image);
    let page = &image.bytes[..pager.geometry.usable()];
    let (zones, listed) = (std::mem::take(&mut plan.zones), std::mem::take(&mut plan.listed));
    let mut seams = vec![false; page.len() + 1];
    let blocks = zones.iter().filter(|zone| zone.chained).map(|zone| zone.range.start);
    for start in plan.starts.iter().copied().chain(blocks).filter(|&start| start < page.len()).chain([page.len()]) {
        seams[start] = true;
    }
    let mut scanner = Scanner {
        survey,
        forms,
        geometry: &pager.geometry,
        sheet,
        page,
        plan,
        owner: survey.pages.ownership(sheet.number()).owner().and_then(|tree| forms.of_tree(tree)),
        residents: Vec::new(),
        seams,
        limit: page.len(),
        zone_end: page.len(),
        index: index as u32,
        work: Counter::new(work),
        harvest: Harvest::default(),
    };
    scanner.read_listed(&listed);
    zones.iter().for_each(|zone| scanner.read_zone(zone));
    scanner.count_blanks(&zones);
    let mut harvest = Harvest { abandoned: !scanner.spend(0), spent: work - scanner.work.get(), ..scanner.harvest };
    // The sums of an open transaction's frames need not be right.
    for find in harvest.finds.iter_mut().filter(|it| !sheet.uncommitted && image.doubts(&it.spot.cell.span())) {
        find.confidence = Confidence::Low;
    }
    harvest
}

impl Scanner<'_> {
    /// Takes from the page's allowance of work. False once it is used up.
    pub fn spend(&self, work: usize) -> bool {
        self.work.set(self.work.get().saturating_sub(work));
        self.work.get() > 0
    }

    fn count_blanks(&mut self, zones: &[Zone]) {
        let whole = (self.sheet.region == Some(Region::FreelistLeaf)).then_some(self.page);
        let blocks = zones.iter().filter(|zone| zone.chained).map(|it| &self.page[it.range.start + 4..it.range.end]);
        for bytes in blocks.chain(whole).filter(|bytes| bytes.len() >= 8) {
            let blank = bytes.iter().all(|&byte| byte == 0);
            *if blank { &mut self.harvest.blank } else { &mut self.harvest.used } += 1;
        }
    }

    fn read_listed(&mut self, cells: &[Cell]) {
        let Some(kind) = self.plan.kind.map(PageKind::tree) else { return };
        let (mut fields, mut found, mut all_entries) = (Vec::new(), Vec::new(), kind == TreeKind::Index);
        for cell in cells {
            if parse_fields(cell.local(self.page), cell.payload_len, &mut fields) {
                let spot = Spot::intact(*cell, kind, self.page, fields.len());
                all_entries = all_entries && self.forms.could_be_index_entry(&fields);
                found.push((spot, self.fitting(&spot, &fields)));
            }
        }
        self.residents = self.residents_of(&found);
        // An index page that is no one table's is an index's.
        if kind == TreeKind::Index && self.residents.is_empty() {
            return;
        }
        for (spot, fitting) in found {
            let (forms, placed) = self.attribute(&spot, fitting, true);
            let confidence = if all_entries && !placed { Confidence::Low } else { Confidence::High };
            let (sheet, believed, region) = (self.index, spot.cell.local_len, self.region(false));
            self.harvest.finds.push(Find { sheet, spot, believed, forms, placed, listed: true, region, confidence });
        }
    }

    fn region(&self, chained: bool) -> Region {
        self.sheet.region.unwrap_or(if chained { Region::Freeblock } else { Region::Gap })
    }

    fn read_zone(&mut self, zone: &Zone) {
        let (start, end) = (zone.range.start, zone.range.end);
        (self.limit, self.zone_end) = (end, end);
        self.seams[end] = true;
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
            if let Some(spot) =
                self.probe(at, TreeKind::Table, &mut fields).filter(|it| !self.is_under_header(it, zone))
            {
                // A rowid that equals the record's size makes the cell an index cell too, a byte further on.
                if let Some((_, limit)) = last_entry.take().filter(|&(record, _)| record == spot.cell.local_start)
                    && !self.fitting(&spot, &fields).is_empty()
                {
                    self.seams[self.limit] = false;
                    self.limit = limit;
                    self.harvest.finds.pop_if(|find| find.spot.cell.local_start == spot.cell.local_start);
                }
                if self.read_intact(&spot, &fields, zone) {
                    self.plan.note_rowid(&spot.cell);
                    self.mark(at);
                    continue;
                }
            }
            if let Some(block) =
                Freeblock::parse(self.page, at).filter(|_| zone.chained || at >= self.plan.pointers_end)
                && !self.is_in_intact_header(at, zone, &mut fields)
                && self.read_freeblock(&block, zone)
            {
                self.mark(at);
            } else if let Some(spot) = self.probe(at, TreeKind::Index, &mut fields)
                && self.read_intact(&spot, &fields, zone)
            {
                last_entry = Some((spot.cell.local_start, self.limit));
                self.mark(at);
            } else if self.starts_interior_cell(at, &mut fields) {
                self.mark(at);
            }
        }
    }

    /// Whether a cell's first bytes are really the end of a freeblock's header, which happens to fit.
    fn is_under_header(&self, spot: &Spot, zone: &Zone) -> bool {
        let starts = spot.cell.start.saturating_sub(3).max(zone.range.start)..spot.cell.start;
        starts.filter_map(|at| Freeblock::parse(self.page, at)).any(|it| it.end >= spot.cell.end && self.seams[it.end])
    }

    /// Whether what reads as a freeblock's header is really part of an untouched cell's, whose sizes add up.
    fn is_in_intact_header(&self, at: usize, zone: &Zone, fields: &mut Vec<Field>) -> bool {
        let lowest = zone.range.start + if zone.chained { 4 } else { 0 };
        let mut has_it = |start: usize, kind: TreeKind| {
            let Some(spot) = self.probe(start, kind, fields).filter(|_| fields.len() > 1) else { return false };
            let (body, exact) = (spot.cell.local_start + fields[0].start, self.ends_exactly(&spot.cell));
            let fits = || self.fitting(&spot, fields).iter().any(|&id| self.forms.get(id).name.is_some());
            match kind {
                TreeKind::Table => (if exact { body > at } else { body >= at + 4 && fields.len() > 3 }) && fits(),
                TreeKind::Index => exact && body > at && (self.forms.could_be_index_entry(fields) || fits()),
            }
        };
        self.spend(HEADER_REACH);
        (at.saturating_sub(HEADER_REACH).max(lowest)..=at)
            .any(|start| (start < at && has_it(start, TreeKind::Table)) || has_it(start, TreeKind::Index))
    }

    /// Whether the cell that follows a record is of the same table.
    fn has_neighbour(&self, spot: &Spot, forms: &[FormId]) -> bool {
        let next = self.harvest.finds.last().filter(|next| next.spot.cell.start == spot.cell.end);
        next.is_some_and(|next| next.forms.iter().any(|id| forms.contains(id)))
    }

    fn mark(&mut self, at: usize) {
        self.seams[at] = true;
        self.limit = at;
    }

    fn probe(&self, at: usize, kind: TreeKind, fields: &mut Vec<Field>) -> Option<Spot> {
        let cell = probe_cell(self.page, at, PageKind::leaf_of(kind), self.geometry, fields);
        self.spend(fields.len());
        Some(Spot::intact(cell.filter(|cell| self.has_sane_link(cell))?, kind, self.page, fields.len()))
    }

    fn is_page_number(&self, number: u32) -> bool {
        (2..=self.survey.pages.horizon().saturating_mul(4).saturating_add(256)).contains(&number)
    }

    /// An overflow link that nothing has overwritten must name a page.
    pub fn has_sane_link(&self, cell: &Cell) -> bool {
        cell.end > self.limit || cell.overflow.is_none_or(|link| self.is_page_number(link))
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
    fn read_intact(&mut self, spot: &Spot, fields: &[Field], zone: &Zone) -> bool {
        let (fitting, record) = (self.fitting(spot, fields), spot.cell.local(self.page));
        let stored = fields.iter().filter(|field| field.len > 0).count();
        let anchored = self.seams[spot.cell.end];
        let is_entry = spot.kind == TreeKind::Index && self.forms.could_be_index_entry(fields);
        // A header that runs into the next cell's is made of that cell's bytes.
        let borrowed = fields.first().is_some_and(|first| spot.cell.local_start + first.start > self.limit);
        if (borrowed && fitting.is_empty()) || (!anchored && (stored == 0 || fields.len() < 2)) {
            return false;
        } else if !anchored && fitting.is_empty() {
            // It is too doubtful to be returned, but may be too intricate for an accident.
            return (is_entry && stored >= 2) || (spot.kind == TreeKind::Table && stored >= 3 && record.len() >= 12);
        }
        let nameless = spot.kind == TreeKind::Table && stored >= 2 && record.len() >= 12;
        let Some(ending) = self.ending(spot, fields).filter(|_| stored > 0 && (nameless || !fitting.is_empty())) else {
            return true;
        };
        let (forms, placed) = self.attribute(spot, fitting, zone.chained);
        let believed = ending.believed(spot);
        let garbled = |(at, field): (usize, &Field)| {
            let tolerated = |&id: &FormId| self.forms.get(id).habits[at].oddity == Oddity::Garbled;
            let text =
                record.get(field.start..field.range().end.min(believed)).filter(|_| field.class() == Class::Text);
            text.is_some_and(|text| Oddity::of(text, self.geometry.encoding, text.len() < field.len) == Oddity::Garbled)
                && !forms.iter().any(tolerated)
                || (field.serial == 7 && field.value(&record[..believed]) == Some(Value::Null))
        };
        // An index cell after a byte that equals its size reads as a table cell, with that size as its rowid.
        let echoes = spot.cell.rowid == Some(spot.cell.payload_len as i64) && self.forms.could_be_index_entry(fields);
        let is_stray = stored < 2
            && record.len() < SLIGHT_BYTES
            && !forms.iter().any(|&id| self.is_at_home(id))
            && !self.has_neighbour(spot, &forms);
        let doubtful = fields.iter().enumerate().any(garbled) || ((is_entry || echoes) && !placed) || is_stray;
        // The stumps of index cells are not recognised, and zeros that end nowhere are no values.
        let is_blank = || fields.first().is_none_or(|first| record[first.start..].iter().all(|&byte| byte == 0));
        let unconfirmed = ending != Ending::Exact && (spot.kind == TreeKind::Index || is_blank());
        let confidence = if doubtful || unconfirmed { Confidence::Low } else { ending.confidence() };
        let (sheet, region) = (self.index, self.region(zone.chained));
        self.harvest.finds.push(Find {
            sheet,
            spot: *spot,
            believed,
            forms,
            placed,
            listed: false,
            region,
            confidence,
        });
        true
    }

    /// Takes the cell under a freeblock's header, chained or stale. False if the header is an accident.
    fn read_freeblock(&mut self, block: &Freeblock, zone: &Zone) -> bool {
        let next = Freeblock::parse(self.page, self.limit);
        let nested = self.limit < block.end && next.is_some_and(|next| next.end == block.end);
        let anchored = self.seams[block.end] || nested;
        let Some(rebuilt) = self.rebuild(block, anchored, zone.chained) else { return anchored };
        let forms = if zone.chained { rebuilt.forms } else { self.forms.with_twins(rebuilt.forms) };
        let (forms, placed) = self.attribute(&rebuilt.spot, forms, zone.chained);
        let is_entry = rebuilt.spot.kind == TreeKind::Index && !(placed && rebuilt.ending == Ending::Exact);
        self.harvest.finds.push(Find {
            sheet: self.index,
            spot: rebuilt.spot,
            believed: rebuilt.ending.believed(&rebuilt.spot),
            forms,
            placed,
            listed: false,
            region: self.region(zone.chained),
            confidence: if is_entry { Confidence::Low } else { rebuilt.confidence },
        });
        true
    }
}
