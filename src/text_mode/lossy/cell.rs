//! The readings of one cell: its sizes must agree with each other, and its text should be valid.

use std::cell::Cell as Counter;
use std::ops::Range;

use super::byte::{Byte, Number, doubt};
use super::chains::Chains;
use super::lattice::{Lattice, Spans};
use super::window::{Point, Window};
use crate::btree::{PageKind, serial_len};
use crate::format::{Encoding, Geometry, TreeKind, limits};

const POINTER: usize = 4;
/// The varint of a size takes no more bytes.
const SIZE_BYTES: usize = 5;
/// Ways to share a record's bytes among its fields that are compared. Past that, every open type counts as a guess.
const SHARINGS: usize = 32;
/// Spans of one field that are compared. Past that, it counts as a guess.
const SPANS: usize = 4;

/// What holds for every cell of a file.
pub struct Rules {
    pub geometry: Geometry,
    pub most_pages: usize,
    /// Zero has a serial type of its own, so no byte holds it.
    pub has_constants: bool,
    pub chains: Chains,
}

/// A cell's bytes before its first value, and what they say.
struct Layout {
    lead: Vec<Byte>,
    /// Each field's serial type, and where that lies in `lead`.
    types: Vec<(u64, Range<usize>)>,
    body: Point,
    /// Bytes of the values that are in the cell.
    local: usize,
    overflow_pages: usize,
    /// Where the cell ends in its page.
    end: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Text,
    Integer,
    Link,
    Other,
}

/// A whole cell.
struct Reading {
    bytes: Vec<Byte>,
    /// For each field: its serial type, where that lies, and where in the record its value starts.
    fields: Vec<(u64, Range<usize>, usize)>,
    /// Control characters in its texts. They make a reading less likely, but do not rule it out.
    controls: usize,
}

/// Where a cell may end in its page.
#[derive(Clone, Copy)]
pub struct Ends<'a> {
    pub last: usize,
    pub includes: &'a dyn Fn(usize) -> bool,
}

pub struct Cells<'a> {
    pub window: &'a Window<'a>,
    pub rules: &'a Rules,
    pub kind: PageKind,
    /// Only the likely readings of rowids count: the shortest, and on an interior page those that do not lengthen
    /// towards its end, where SQLite puts the lowest.
    pub assumes_likely_rowids: bool,
    /// Steps that may still be spent on this page.
    pub budget: &'a Counter<usize>,
}

impl Cells<'_> {
    /// False once the budget is used up.
    pub fn spend(&self, steps: usize) -> bool {
        self.budget.set(self.budget.get().saturating_sub(steps));
        self.budget.get() > 0
    }

    /// Where a cell that starts here can end, and with how many flaws.
    pub fn ends(&self, start: Point, allowed: Ends<'_>) -> Vec<(Point, usize)> {
        let layouts = self.layouts(start, allowed);
        let mut ends: Vec<_> = layouts.iter().flat_map(|it| self.lattice(it).ends().collect::<Vec<_>>()).collect();
        ends.sort_unstable();
        ends.dedup_by_key(|end| end.0);
        ends
    }

    /// The likeliest bytes of a cell with one of these spans. Whatever another reading with as few flaws has otherwise
    /// is a guess.
    pub fn read(&self, spans: &[(Point, Point)]) -> Option<Vec<Byte>> {
        let mut readings = Vec::new();
        // Of equal readings, the one that is nearest to the saved bytes is the guess.
        let mut spans = spans.to_vec();
        spans.sort_by_key(|(start, end)| std::cmp::Reverse(end.symbol - start.symbol));
        for (start, end) in spans {
            for layout in self.layouts(start, Ends { last: end.offset, includes: &|offset| offset == end.offset }) {
                let cheapest = self.lattice(&layout).cheapest(|point| point == end);
                readings.extend(cheapest.map(|(flaws, pieces)| (flaws, self.reading(layout, &pieces))));
            }
        }
        readings.sort_by_key(|(flaws, reading)| (*flaws, reading.controls));
        let fewest = readings.first()?.0;
        let mut equals = readings.into_iter().take_while(|it| it.0 == fewest).map(|(_, reading)| reading);
        let mut best = equals.next()?;
        for other in equals {
            best.bytes.iter_mut().zip(other.bytes).for_each(|(own, other)| *own = own.or(other));
            for (at, (serial, type_bytes, start)) in best.fields.iter().enumerate() {
                let is_empty = serial_len(*serial) == Some(0);
                if other.fields.get(at).is_none_or(|it| it.0 != *serial || (it.2 != *start && !is_empty)) {
                    doubt(&mut best.bytes[type_bytes.clone()]);
                }
            }
        }
        Some(best.bytes)
    }

    fn layouts(&self, start: Point, allowed: Ends<'_>) -> Vec<Layout> {
        let (window, mut layouts) = (self.window, Vec::new());
        let varint_if = |is_there: bool, at: Point, longest: usize| match is_there {
            true => window.varint(at, longest),
            false => vec![(Number::fixed(&[]), at)],
        };
        for (child, at) in window.take(start, if self.kind.is_leaf() { 0 } else { POINTER }) {
            if !child.is_empty() && Number::fixed(&child).values(2..=self.rules.most_pages).next().is_none() {
                continue;
            }
            for (size, at) in varint_if(self.kind.has_records(), at, SIZE_BYTES) {
                let least_local = size.least().min(self.rules.geometry.min_local() as u64);
                if size.least() > self.most_bytes() as u64 || at.offset as u64 + least_local > allowed.last as u64 {
                    continue;
                }
                let mut rowids = varint_if(self.kind.tree() == TreeKind::Table, at, 9);
                let shortest = rowids.iter().map(|(rowid, _)| rowid.len()).min();
                rowids.retain(|(rowid, _)| !self.assumes_likely_rowids || Some(rowid.len()) == shortest);
                for (rowid, record) in rowids {
                    let key = |payload: usize| {
                        child.iter().copied().chain(size.bytes_of(payload as u64)).chain(rowid.bytes()).collect()
                    };
                    if self.kind.has_records() {
                        self.add_records(start, size, record, &key, allowed, &mut layouts);
                    } else if (allowed.includes)(record.offset) {
                        let (lead, types, end) = (key(0), Vec::new(), record.offset);
                        layouts.push(Layout { lead, types, body: record, local: 0, overflow_pages: 0, end });
                    }
                }
            }
        }
        layouts
    }

    fn most_bytes(&self) -> usize {
        self.rules.most_pages * self.rules.geometry.usable()
    }

    fn add_records(
        &self,
        start: Point,
        size: Number,
        record: Point,
        key: &dyn Fn(usize) -> Vec<Byte>,
        allowed: Ends<'_>,
        layouts: &mut Vec<Layout>,
    ) {
        let (geometry, room) = (&self.rules.geometry, allowed.last.saturating_sub(record.offset));
        let most = if room < geometry.min_local() { room } else { self.most_bytes() };
        let largest = size.at_most(most as u64).unwrap_or(0) as usize;
        for (header_size, types, body) in self.headers(record, largest, room) {
            let header = body.offset - record.offset;
            let lengths: Vec<_> = types.iter().map(lengths_of).collect();
            let (least, most) = lengths.iter().fold((header, header), |sum, len| (sum.0 + len.0, sum.1 + len.1));
            for payload in size.values(least..=most.min(largest)).take_while(|_| self.spend(1)) {
                let local = geometry.local_len(self.kind.tree(), payload);
                let overflow_pages = (payload - local).div_ceil(geometry.overflow_capacity());
                let end =
                    (record.offset + local + if local < payload { POINTER } else { 0 }).max(start.offset + POINTER);
                let has_chain =
                    local == payload || size.known().is_some() || self.rules.chains.has_length(overflow_pages);
                if local < header || !has_chain || !(allowed.includes)(end) {
                    continue;
                }
                let sharings = self.sharings(&types, &lengths, payload - header);
                for serials in &sharings {
                    let mut lead = key(payload);
                    lead.extend(header_size.bytes_of(header as u64));
                    let mut place = |(number, &serial): (&Number, &u64)| {
                        let is_guess = sharings.len() >= SHARINGS && number.known().is_none();
                        lead.extend(number.bytes_of(serial).map(|it| if is_guess { it.doubted() } else { it }));
                        (serial, lead.len() - number.len()..lead.len())
                    };
                    let types = types.iter().zip(serials).map(&mut place).collect();
                    layouts.push(Layout { lead, types, body, local: local - header, overflow_pages, end });
                }
            }
        }
    }

    /// The readings of the header of a record of up to `largest` bytes, of which up to `room` are in the cell: its size,
    /// its serial types and its end.
    fn headers(&self, record: Point, largest: usize, room: usize) -> Vec<(Number, Vec<Number>, Point)> {
        let mut headers = Vec::new();
        for (size, at) in self.window.varint(record, 2) {
            let mut open = vec![(Vec::new(), 0, at)];
            while let Some((mut types, values, at)) = open.pop().filter(|_| self.spend(1)) {
                let header = at.offset - record.offset;
                if !types.is_empty() && size.can_be(header) && self.spend(types.len()) {
                    headers.push((size, types.clone(), at));
                }
                let Some(least) =
                    size.at_least(header as u64 + 1).filter(|&it| it <= room as u64 && types.len() < limits::COLUMNS)
                else {
                    continue;
                };
                let mut next = self.window.varint(at, SIZE_BYTES);
                next.retain(|(serial, _)| least as usize + values + lengths_of(serial).0 <= largest);
                while let Some((serial, after)) = next.pop() {
                    let mut longer = if next.is_empty() { std::mem::take(&mut types) } else { types.clone() };
                    longer.push(serial);
                    open.push((longer, values + lengths_of(&serial).0, after));
                }
            }
        }
        headers
    }

    /// The serial types under which the values take `total` bytes.
    fn sharings(&self, types: &[Number], lengths: &[(usize, usize)], total: usize) -> Vec<Vec<u64>> {
        let mut later = vec![(0, 0); types.len() + 1];
        for (at, len) in lengths.iter().enumerate().rev() {
            later[at] = (later[at + 1].0 + len.0, later[at + 1].1 + len.1);
        }
        // Each entry is a serial type for the field `at`, and the bytes that are left after it.
        let choices = |at: usize, left: usize| {
            let (least, most) = (left.saturating_sub(later[at + 1].1), left.saturating_sub(later[at + 1].0));
            let serials = types[at].values(if least > 8 { 2 * least + 12 } else { 0 }..=2 * most + 13);
            serials.filter_map(move |serial| {
                let len = serial_len(serial as u64).filter(|len| (least..=most).contains(len))?;
                Some((at, serial as u64, left - len))
            })
        };
        let (mut found, mut serials) = (Vec::new(), Vec::new());
        let mut open: Vec<_> = choices(0, total).take(SHARINGS).collect();
        while let Some((at, serial, left)) = open.pop().filter(|_| found.len() < SHARINGS && self.spend(1)) {
            serials.truncate(at);
            serials.push(serial);
            match at + 1 < types.len() {
                true => open.extend(choices(at + 1, left).take(SHARINGS)),
                false => found.push(serials.clone()),
            }
        }
        found
    }

    /// The parts of a cell after its lead, with their lengths.
    fn pieces(&self, layout: &Layout) -> Vec<(Piece, usize)> {
        let (mut pieces, mut left) = (Vec::new(), layout.local);
        for &(serial, _) in &layout.types {
            let len = serial_len(serial).unwrap_or(0).min(left);
            let piece = match serial {
                1..=4 => Piece::Integer,
                13.. if serial % 2 == 1 && self.rules.geometry.encoding == Encoding::Utf8 => Piece::Text,
                _ => Piece::Other,
            };
            pieces.push((piece, len));
            left -= len;
        }
        let rest = layout.end - layout.body.offset - layout.local;
        pieces.push((if layout.overflow_pages > 0 { Piece::Link } else { Piece::Other }, rest));
        pieces.retain(|&(_, len)| len > 0);
        pieces
    }

    fn lattice(&self, layout: &Layout) -> Lattice {
        let mut lattice = Lattice::new(layout.body);
        for (piece, len) in self.pieces(layout) {
            lattice.extend(|from| {
                let ends = if self.spend(1) { self.window.skip(from, len) } else { Vec::new() };
                self.spend(ends.len());
                ends.into_iter().map(move |to| match piece {
                    Piece::Text => (to, self.window.flaws_as_text(from, to)),
                    Piece::Link => {
                        let link = Number::fixed(&self.window.bytes(from, to));
                        (to, self.rules.chains.heads(link, layout.overflow_pages).next().is_none().into())
                    }
                    _ => (to, 0),
                })
            });
        }
        lattice
    }

    fn reading(&self, layout: Layout, spans: &[Spans]) -> Reading {
        let (pieces, mut bytes, mut controls) = (self.pieces(&layout), layout.lead, 0);
        let mut start = bytes.len();
        for ((piece, _), spans) in pieces.into_iter().zip(spans) {
            let mut variants = spans.iter().take(SPANS).map(|&(from, to)| self.window.bytes(from, to));
            let mut value = variants.next().unwrap_or_default();
            variants.for_each(|other| value.iter_mut().zip(other).for_each(|(own, other)| *own = own.or(other)));
            if spans.len() > SPANS {
                doubt(&mut value);
            }
            match (piece, &mut value[..]) {
                (Piece::Text, text) => {
                    as_text(text);
                    controls += text.iter().filter(|byte| byte.guess < b'\t').count();
                }
                // SQLite stores an integer in the fewest bytes.
                (Piece::Integer, [only]) if self.rules.has_constants => *only = only.within(1..=0xff).unwrap_or(*only),
                (Piece::Integer, [first, second, ..]) if second.within(0x80..=0xff).is_none() => {
                    *first = first.within(1..=0xff).unwrap_or(*first);
                }
                _ => {}
            }
            self.spend(value.len() / 16);
            bytes.extend(value);
        }
        let field = |(serial, type_bytes)| {
            start += serial_len(serial).unwrap_or(0);
            (serial, type_bytes, start)
        };
        Reading { bytes, fields: layout.types.into_iter().map(field).collect(), controls }
    }
}

/// Text has no NUL. A lost byte that would make it invalid is shown as a question mark.
pub fn as_text(text: &mut [Byte]) {
    for byte in text.iter_mut().filter(|byte| !byte.is_known()) {
        match byte.guess {
            0 => *byte = byte.within(1..=0xff).unwrap_or(*byte),
            0x80 | 0xe0 => *byte = Byte::known(b'?').doubted(),
            _ => {}
        }
    }
}

/// The fewest and the most bytes that a value of this type can take. The fewest are too many if it can be no type.
fn lengths_of(serial: &Number) -> (usize, usize) {
    const NONE: usize = limits::RECORD_BYTES as usize;
    if let Some(len) = serial.known().map(serial_len) {
        return len.map_or((NONE, 0), |len| (len.min(NONE), len.min(NONE)));
    }
    let small = serial.values(0..=13).map(|serial| serial as u64);
    let all = small.chain(serial.at_least(14)).chain([serial.most()]).filter_map(serial_len);
    all.fold((NONE, 0), |(least, most), len| (least.min(len), most.max(len.min(NONE))))
}
