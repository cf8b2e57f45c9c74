//! Reading records, along the chains that the survey settled.

use std::ops::Range;

use super::pages::Pages;
use super::unit::Unit;
use crate::btree::{BtreePage, Cell, Datum, Field, header_offset, parse_fields};
use crate::format::{Image, PageNo, Value, varint};
use crate::pager::Place;

/// A record on a sound page.
pub struct Record<'a> {
    pub cell: &'a Cell,
    pub page: &'a [u8],
    pub fields: &'a [Field],
    /// The record from its start, at least as far as was asked for.
    pub bytes: &'a [u8],
    /// Its header adds up and its chain is sound. If not, the rest says little.
    pub intact: bool,
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn datum(&self, field: usize) -> Option<Datum<'a>> {
        self.fields.get(field)?.datum(self.bytes)
    }

    /// Fills an empty vector with the values. Writing them in place is faster than collecting them.
    #[inline(always)]
    pub fn read_into(&self, values: &mut Vec<Value<'a>>) {
        values.resize_with(self.fields.len(), || Value::Null);
        for (at, (field, value)) in self.fields.iter().zip(values.iter_mut()).enumerate() {
            let Some(datum) = field.datum(self.bytes) else { return values.truncate(at) };
            // The old value is NULL, so nothing leaks.
            std::mem::forget(std::mem::replace(value, datum.into()));
        }
    }
}

/// Room to read records into, kept from one page to the next.
#[derive(Default)]
pub struct Scratch {
    fields: Vec<Field>,
    bytes: Vec<u8>,
}

/// A record that may have holes.
#[derive(Default)]
pub struct Payload {
    /// From the record's start to the last byte that is known, with zeros in the holes.
    pub bytes: Vec<u8>,
    pub holes: Vec<Range<usize>>,
    /// The bytes that are only guesses, in order.
    pub unknown: Vec<Range<usize>>,
    /// So is the cell's rowid, or its place in its tree.
    pub has_unknown_key: bool,
    /// For each piece: where it starts in the record, and in its page.
    pub pieces: Vec<(usize, usize)>,
}

impl Payload {
    /// The bytes of a range, up to the first one that is lost.
    pub fn readable(&self, range: Range<usize>) -> &[u8] {
        let hole = self.holes.get(self.holes.partition_point(|hole| hole.end <= range.start));
        let end = hole.map_or(range.end, |hole| hole.start.min(range.end)).min(self.bytes.len());
        self.bytes.get(range.start..end).unwrap_or_default()
    }

    /// The bytes of a range and the holes among them, if its end is there and something follows the first hole.
    pub fn with_holes(&self, range: Range<usize>) -> Option<(&[u8], Vec<Range<usize>>)> {
        let mut holes: Vec<Range<usize>> = Vec::new();
        for hole in self.holes.iter().filter(|hole| hole.start < range.end && range.start < hole.end) {
            let hole = hole.start.max(range.start) - range.start..hole.end.min(range.end) - range.start;
            match holes.last_mut().filter(|last| last.end == hole.start) {
                Some(last) => last.end = hole.end,
                None => holes.push(hole),
            }
        }
        (holes.first()?.end < range.len()).then_some((self.bytes.get(range)?, holes))
    }

    pub fn has_unknown(&self) -> bool {
        self.has_unknown_key || !self.unknown.is_empty()
    }

    fn push(&mut self, image: Option<&Image<'_>>, range: Range<usize>) {
        let present =
            image.and_then(|image| image.bytes.get(range.start..range.end.min(image.present))).unwrap_or_default();
        let (start, end) = (self.bytes.len(), self.bytes.len() + range.len());
        self.pieces.push((start, range.start));
        let unknown = image.into_iter().flat_map(|image| image.unknown_in(range.clone()));
        self.unknown.extend(unknown.map(|part| start + part.start..start + part.end));
        self.bytes.extend_from_slice(present);
        if self.bytes.len() < end {
            self.holes.push(self.bytes.len()..end);
            self.bytes.resize(end, 0);
        }
    }
}

/// The `reach` that takes in every field.
pub fn whole_record(fields: &[Field]) -> usize {
    fields.last().map_or(0, |last| last.range().end)
}

/// Empties a vector of values for use with another record, keeping its allocation.
#[inline]
pub fn recycle<'b>(mut values: Vec<Value<'_>>) -> Vec<Value<'b>> {
    values.clear();
    values.into_iter().map(|_| Value::Null).collect()
}

impl Pages {
    /// Visits the records of a unit on a sound page, in key order. `reach` says how many bytes of one that overflows
    /// are needed.
    #[inline]
    pub fn each_record<E>(
        &self,
        unit: &Unit,
        scratch: &mut Scratch,
        reach: impl Fn(&[Field]) -> usize,
        mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(image) = self.summary(unit.page).sound_kind().and_then(|_| self.pager.page(unit.page)) else {
            return Ok(());
        };
        let Some(page) = BtreePage::parse(&image.bytes, header_offset(unit.page), &self.pager.geometry) else {
            return Ok(());
        };
        let (skip, take) = unit.cell().map_or((0, usize::MAX), |cell| (cell, 1));
        for offset in page.pointers().skip(skip).take(take) {
            let Some(cell) = page.cell_at(offset) else { continue };
            let local = cell.local(page.bytes);
            let (bytes, intact) = match cell.overflow {
                None => (local, parse_fields(local, cell.payload_len, &mut scratch.fields)),
                Some(_) => {
                    let intact = self.gather(unit.page, local, &cell, &reach, scratch);
                    (&scratch.bytes[..], intact)
                }
            };
            visit(Record { cell: &cell, page: page.bytes, fields: &scratch.fields, bytes, intact })?;
        }
        Ok(())
    }

    fn gather(
        &self,
        page: PageNo,
        local: &[u8],
        cell: &Cell,
        reach: &dyn Fn(&[Field]) -> usize,
        scratch: &mut Scratch,
    ) -> bool {
        let Scratch { fields, bytes } = scratch;
        bytes.clear();
        bytes.extend_from_slice(local);
        fields.clear();
        if self.chains.contains_key(&(page, cell.start)) {
            return false;
        }
        let mut chain = self.links(cell);
        let mut read_to = |bytes: &mut Vec<u8>, wanted: usize| {
            while bytes.len() < wanted.min(cell.payload_len) {
                let Some(image) = chain.next().and_then(|page| self.pager.page(page)) else { break };
                let len = self.pager.geometry.overflow_capacity().min(cell.payload_len - bytes.len());
                bytes.extend_from_slice(&image.bytes[4..4 + len]);
            }
        };
        read_to(bytes, varint(local).map_or(0, |(len, _)| len.min(1 << 20) as usize));
        let intact = parse_fields(bytes, cell.payload_len, fields);
        read_to(bytes, if intact { reach(fields) } else { 0 });
        intact
    }

    /// The pages that a cell's links lead to, no more than its size needs.
    pub fn links(&self, cell: &Cell) -> impl Iterator<Item = PageNo> {
        let first = cell.overflow.and_then(PageNo::new);
        let next = |&page: &PageNo| PageNo::new(self.summary(page).link);
        std::iter::successors(first, next).take(cell.overflow_pages(&self.pager.geometry).min(self.count() as usize))
    }

    /// What survives of the record of a cell on a page that a tree holds.
    pub fn payload(&self, page: PageNo, image: &Image<'_>, cell: &Cell) -> Payload {
        let current = |page: PageNo| (page, self.pager.place(page));
        match self.chains.get(&(page, cell.start)) {
            Some(chain) => self.assemble(image, cell, chain.pages.iter().map(|page| page.map(current))),
            None => self.assemble(image, cell, self.links(cell).map(|page| Some(current(page)))),
        }
    }

    /// A cell's record, from these images of its overflow pages.
    pub fn assemble(
        &self,
        image: &Image<'_>,
        cell: &Cell,
        chain: impl Iterator<Item = Option<(PageNo, Place)>>,
    ) -> Payload {
        let key = cell.start + if cell.left_child.is_some() { size_of::<u32>() } else { 0 }..cell.local_start;
        let mut payload = Payload { has_unknown_key: image.unknown_in(key).next().is_some(), ..Payload::default() };
        payload.push(Some(image), cell.local_start..cell.local_start + cell.local_len);
        for link in chain {
            let len = self.pager.geometry.overflow_capacity().min(cell.payload_len - payload.bytes.len());
            payload.push(link.and_then(|(page, place)| self.pager.image(page, place)).as_ref(), 4..4 + len);
        }
        payload
    }
}
