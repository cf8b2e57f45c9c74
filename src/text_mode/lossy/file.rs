//! The pages of the original, and the records in them.

use std::ops::Range;

use super::byte::{Byte, Number, all_known, guesses};
use super::cell::Rules;
use super::page::Page;
use crate::btree::{Cell, Field, PageKind, parse_fields};
use crate::format::{PageNo, varint_len};

pub struct File {
    pub pages: Vec<Page>,
    pub rules: Rules,
}

/// A cell with a record.
pub struct Record {
    pub page: PageNo,
    pub cell: Cell,
    /// The overflow pages that it was given.
    pub chain: Vec<PageNo>,
}

impl File {
    pub fn page_no(&self, number: usize) -> Option<PageNo> {
        (1..=self.pages.len()).contains(&number).then(|| PageNo::from_index(number - 1))
    }

    pub fn kind(&self, page: PageNo) -> Option<PageKind> {
        self.pages[page.index()].kind
    }

    pub fn cells(&self, page: PageNo) -> Vec<Cell> {
        self.pages[page.index()].cells(page, &self.rules.geometry)
    }

    pub fn bytes(&self, page: PageNo, range: Range<usize>) -> &[Byte] {
        &self.pages[page.index()].bytes[range]
    }

    pub fn bytes_mut(&mut self, page: PageNo, range: Range<usize>) -> &mut [Byte] {
        &mut self.pages[page.index()].bytes[range]
    }

    /// Where a record's bytes lie, as far as its chain goes.
    fn places(&self, record: &Record) -> Vec<(PageNo, Range<usize>)> {
        let (cell, capacity) = (&record.cell, self.rules.geometry.overflow_capacity());
        let spilled = record.chain.iter().zip((0..cell.payload_len - cell.local_len).step_by(capacity));
        let rest = spilled.map(|(&page, done)| (page, 4..4 + capacity.min(cell.payload_len - cell.local_len - done)));
        [(record.page, cell.local_start..cell.local_start + cell.local_len)].into_iter().chain(rest).collect()
    }

    pub fn payload(&self, record: &Record) -> Payload {
        let pieces = self.places(record).into_iter().flat_map(|(page, range)| self.bytes(page, range));
        Payload::new(pieces.copied().collect(), record.cell.payload_len)
    }

    pub fn store(&mut self, record: &Record, payload: &Payload) {
        let mut bytes = payload.bytes.iter();
        for (page, range) in self.places(record) {
            self.bytes_mut(page, range).iter_mut().zip(&mut bytes).for_each(|(to, from)| *to = *from);
        }
    }
}

pub struct Payload {
    pub bytes: Vec<Byte>,
    pub fields: Vec<Field>,
}

impl Payload {
    pub fn new(bytes: Vec<Byte>, len: usize) -> Self {
        let mut fields = Vec::new();
        parse_fields(&guesses(&bytes), len, &mut fields);
        Self { bytes, fields }
    }

    /// As much of a value as there is.
    pub fn value_mut(&mut self, field: Field) -> &mut [Byte] {
        let len = self.bytes.len();
        &mut self.bytes[field.start.min(len)..field.range().end.min(len)]
    }

    pub fn text(&self, at: usize) -> Option<Vec<u8>> {
        let field = self.fields.get(at).filter(|field| field.serial >= 13 && field.serial % 2 == 1)?;
        self.bytes.get(field.range()).map(guesses)
    }

    /// A value that is surely an integer, and not negative.
    pub fn integer(&self, at: usize) -> Option<Number> {
        let field = self.fields.get(at)?;
        let types_from = |at| self.fields[at..].iter().map(|it: &Field| varint_len(it.serial)).sum::<usize>();
        let end = self.fields[0].start.checked_sub(types_from(at + 1))?;
        all_known(self.bytes.get(end.checked_sub(1)?..end)?).then_some(())?;
        match (field.serial, self.bytes.get(field.range())?) {
            (8 | 9, _) => Some(Number::fixed(&[Byte::known(field.serial as u8 - 8)])),
            (1..=6, bytes) if bytes[0].within(0x80..=0xff).is_none() => Some(Number::fixed(bytes)),
            _ => None,
        }
    }
}
