//! Reading a cell whose first four bytes a freeblock's header has taken.
//!
//! Those bytes held the record's size and the rowid, and in a small cell the header's size and the first serial type
//! too. Every way in which they could have been laid out is tried with every table that comes into question. The
//! result is trusted only if a single reading makes sense.

use super::cell_layout::{CellLayout, lay_out};
use super::ending::Ending;
use super::profile::TextFlaw;
use super::record::Confidence;
use super::scanner::Scanner;
use super::table_models::{ModelId, TableModel};
use crate::btree::{Cell, Class, Field, Freeblock, serial_len};
use crate::format::{Encoding, TreeKind, Value, limits, u32_at, varint, varint_len};
use crate::schema::Collation;

/// The bytes that a freeblock's header takes.
const LOST: usize = 4;
/// The furthest from a cell's start that its serial types begin: a size, a rowid and a header's size.
const LONGEST_PREFIX: usize = 5 + 9 + 2;
/// With fewer known rows than this, a table's usual values cannot stand in for a missing known boundary.
const ENOUGH_SAMPLES: usize = 3;

/// One way to read a cell.
pub struct Reading {
    pub layout: CellLayout,
    pub models: Vec<ModelId>,
    pub ending: Ending,
    pub confidence: Confidence,
    /// Its types, values and rowid size are like those of the table's known rows.
    expected: bool,
    /// Its size was needed to work out its first type, and so confirms nothing.
    sized: bool,
    samples: usize,
}

impl Reading {
    fn layout(&self) -> (usize, usize, usize, usize) {
        (self.layout.cell.local_start, self.layout.cell.payload_len, self.layout.types_at, self.layout.width)
    }
}

/// A layout to try.
#[derive(Clone, Copy)]
struct Trial {
    model: ModelId,
    width: usize,
    /// From the cell's start to the first serial type that can be read.
    skip: usize,
    lost_type: Option<u64>,
}

impl Scanner<'_> {
    /// `anchored` says that the header's own size leads to a known boundary.
    pub fn rebuild(&self, block: &Freeblock, anchored: bool, chained: bool) -> Option<Reading> {
        let head = self.page.get(block.start + LOST..block.end.min(self.limit))?;
        if head.iter().take(64).all(|&byte| byte == 0) {
            return None;
        }
        let (mut readings, mut fields) = (Vec::new(), Vec::new());
        // What is left of a rowid ends with the first byte below 0x80, and the header's size takes two more at most.
        let longest = LONGEST_PREFIX.min(LOST + 3 + head.iter().take(9).take_while(|&&byte| byte >= 0x80).count());
        for model in self.tables_to_try(chained) {
            for &width in self.models.get(model).widths.iter().take_while(|_| self.spend(longest)) {
                let mut attempt = |skip, lost_type| {
                    let trial = Trial { model, width, skip, lost_type };
                    readings.extend(self.read_as(block, trial, anchored, &mut fields));
                };
                (LOST..=longest).for_each(|skip| attempt(skip, None));
                for serial in self.lost_types(block, self.models.get(model), width) {
                    attempt(LOST + varint_len(serial) - 1, Some(serial));
                }
            }
        }
        // Readings that were never tried could be rivals.
        let mut best = self.spend(0).then(|| self.choose(block, merge(readings)))??;
        // Neither the header's size nor the record's then confirms anything.
        let is_unconfirmed = !anchored && best.sized;
        if !chained && (is_unconfirmed || !self.proves_its_header(&best)) {
            best.confidence = Confidence::Low;
        }
        Some(best)
    }

    /// Four bytes that are not on the page's chain may be no header at all, so the record must speak for them.
    fn proves_its_header(&self, reading: &Reading) -> bool {
        let fields = reading.layout.fields(self.page);
        let meaningful = fields.iter().filter(|it| it.len > 0).count() >= 2 || fields.iter().any(|it| it.len >= 12);
        // UTF-16 text reads as serial types, every other one a NULL.
        let is_letter = |pair: &[Field]| matches!((pair[0].serial, pair[1].serial), (0, 1..128) | (1..128, 0));
        let read = &fields[usize::from(reading.layout.lost_type.is_some())..];
        let is_prose = self.geometry.encoding != Encoding::Utf8 && fields.len() >= 3 && read.windows(2).all(is_letter);
        // With neither its header's size nor its end, nothing checks a reading: it may be of an index's entry. Half of
        // all bytes are the type of some text, so if it has no other types, its end must be exact.
        let is_unchecked = reading.layout.types_at <= reading.layout.cell.start + LOST
            && match reading.ending {
                Ending::Exact => false,
                Ending::Near => read.iter().all(|field| field.serial >= 12),
                Ending::Cut(_) | Ending::Unconfirmed => true,
            };
        reading.expected && meaningful && !is_unchecked && !(is_prose && fields.iter().any(|field| field.serial >= 32))
    }

    /// The serial types that could have begun in the last lost byte.
    fn lost_types(&self, block: &Freeblock, model: &TableModel, width: usize) -> Vec<u64> {
        if model.is_alias(0) {
            return vec![0];
        }
        let (mut fields, mut types) = (Vec::new(), Vec::new());
        let second = u64::from(self.page[block.start + LOST]);
        let long = (1..if model.expected.kind == TreeKind::Table { 2 } else { 32 }).map(|first| first << 7 | second);
        // Whether the rest fits does not depend on the first type's size, so most are never tried.
        let mut rest_fits = |skip: usize| {
            let (_, len) = lay_out(self.page, block.start + skip, width, Some(0), &mut fields)?;
            let fits = fields.iter().enumerate().skip(1).all(|(at, field)| model.expected.admits(at, field.class()));
            fits.then_some(len)
        };
        self.spend(2 * width);
        if let Some(rest) = rest_fits(LOST) {
            // The record starts at the third byte, so its size took one byte beside a rowid, and two without.
            let is_table = model.expected.kind == TreeKind::Table;
            let could_be = |&serial: &u64| {
                let field = Field { serial, start: 0, len: serial_len(serial).unwrap_or(0) };
                let (len, usual) = (rest + field.len, model.samples == 0 || model.profile[0].has_serial(&field));
                if is_table { len < 0x80 && (usual || block.start + 2 + len == self.limit) } else { len >= 0x80 }
            };
            if !is_table || rest < 0x80 {
                self.spend(LONGEST_PREFIX);
                types.extend((0..10).chain(12..128).filter(could_be));
            }
        }
        if second < 0x80 && rest_fits(LOST + 1).is_some() {
            types.extend(long);
        }
        types.retain(|&serial| model.expected.admits(0, Field { serial, start: 0, len: 0 }.class()));
        types
    }

    fn read_as(&self, block: &Freeblock, trial: Trial, anchored: bool, fields: &mut Vec<Field>) -> Option<Reading> {
        let model = self.models.get(trial.model);
        let (layout, rowid_len) = self.place(block, trial, model.expected.kind, fields)?;
        if !self.has_sane_link(&layout.cell) || !model.takes_types(fields) {
            return None;
        }
        let sized = trial.lost_type.is_some() && !model.is_alias(0);
        let exact = self.ends_exactly(&layout.cell);
        let usual_size = !sized || model.samples == 0 || model.profile[0].has_serial(&fields[0]);
        let usual_rowid =
            self.page_layout.rowid_lens.is_none_or(|(low, high)| rowid_len == 0 || (low..=high).contains(&rowid_len));
        // A block shrinks when a cell is put in its end, so only there can the old cell reach beyond it.
        let overruns = layout.cell.end > block.end && (exact || self.limit > block.end);
        if overruns || !(exact || ((anchored || model.samples > 0) && usual_size && usual_rowid)) {
            return None;
        }
        let ending = self.ending(&layout, fields).filter(|&ending| ending != Ending::Unconfirmed)?;
        let record = &layout.cell.local(self.page)[..ending.believed(&layout)];
        if !self.spend(record.len()) || !self.makes_sense(model, fields, record) {
            return None;
        }
        let expected = usual_size && usual_rowid && model.finds_typical(fields, record);
        let stored = fields.iter().filter(|field| field.len > 0).count();
        // Any bytes at all read as one value of whatever size is left.
        let is_free_form = sized && fields[1..].iter().all(|field| field.len == 0) && model.samples == 0;
        let convincing = if anchored {
            stored > 0 && !is_free_form
        } else {
            expected && stored >= 3 && !matches!(ending, Ending::Cut(_))
        };
        let (models, confidence, samples) = (vec![trial.model], Confidence::Low, model.samples);
        (convincing && (exact || expected)).then_some(Reading {
            layout,
            models,
            ending,
            confidence,
            expected,
            sized,
            samples,
        })
    }

    /// The cell that a trial implies and the size of its rowid, if what is left of its first bytes agrees.
    fn place(
        &self,
        block: &Freeblock,
        trial: Trial,
        kind: TreeKind,
        fields: &mut Vec<Field>,
    ) -> Option<(CellLayout, usize)> {
        let (start, types_at) = (block.start, block.start + trial.skip);
        // The byte before the types ends the header's size, which is at least the number of fields.
        let before = self.page.get(types_at - 1).filter(|_| trial.skip > LOST && trial.lost_type.is_none());
        if before.is_some_and(|&size| size >= 0x80 || (trial.width < 40 && usize::from(size) <= trial.width)) {
            return None;
        }
        let laid_out = lay_out(self.page, types_at, trial.width, trial.lost_type, fields);
        let (header, payload_len) = self.spend(1 + fields.len()).then_some(laid_out)??;
        let size_len = varint_len(header as u64);
        let local_start = types_at.checked_sub(trial.lost_type.map_or(0, varint_len) + size_len)?;
        let rowid_len = local_start.checked_sub(start + varint_len(payload_len as u64))?;
        let visible = start + LOST;
        let size_agrees = match trial.lost_type {
            None if local_start >= visible => varint(&self.page[local_start..]) == Some((header as u64, size_len)),
            None => types_at == visible || usize::from(self.page[types_at - 1]) == header & 0x7f,
            Some(_) => true,
        };
        let continues =
            |at: usize| rowid_len == 9 && at + 1 == local_start || (self.page[at] >= 0x80) == (at + 1 < local_start);
        let rowid_agrees = match kind {
            TreeKind::Table => (1..=9).contains(&rowid_len) && (visible..local_start).all(continues),
            TreeKind::Index => rowid_len == 0,
        };
        if !size_agrees || !rowid_agrees || payload_len as u64 > limits::RECORD_BYTES {
            return None;
        }
        let local_len = self.geometry.local_len(kind, payload_len);
        let overflow = if local_len < payload_len { Some(u32_at(self.page, local_start + local_len)?) } else { None };
        let end = local_start + local_len + overflow.map_or(0, |_| 4);
        let cell = Cell { start, end, left_child: None, rowid: None, payload_len, local_start, local_len, overflow };
        let layout =
            CellLayout { cell, types_at, width: trial.width, lost_type: trial.lost_type, first_unknown: false, kind };
        (end <= self.page.len() && header <= local_len).then_some((layout, rowid_len))
    }

    fn makes_sense(&self, model: &TableModel, fields: &[Field], record: &[u8]) -> bool {
        let encoding = self.geometry.encoding;
        fields.iter().zip(&model.profile).enumerate().all(|(at, (field, profile))| match field.value(record) {
            Some(value) => {
                let choices = model.column(at).map_or(&[][..], |column| &column.choices);
                let plain = model.column(at).is_some_and(|it| it.collation == Collation::Binary);
                let excluded =
                    plain && matches!(value, Value::Text(_)) && !choices.is_empty() && !choices.contains(&value);
                !excluded && profile.is_sane(field, &value, encoding)
            }
            None => {
                let start = record.get(field.start..).filter(|_| field.class() == Class::Text);
                let is_uneven = field.class() == Class::Text && encoding != Encoding::Utf8 && field.len % 2 == 1;
                let flaw = start.map_or(TextFlaw::None, |start| TextFlaw::of(start, encoding, true));
                (if is_uneven { TextFlaw::Garbled } else { flaw }) <= profile.flaw
            }
        })
    }

    /// Whether no cell can have been put into the block at this offset: the page ends there, or a block that this
    /// one swallowed starts there. A cell that came later would have been swallowed without a header of its own.
    fn is_original_end(&self, block: &Freeblock, end: usize) -> bool {
        end == self.page.len()
            || (end < block.end && Freeblock::parse(self.page, end).is_some_and(|next| next.end >= block.end))
    }

    fn choose(&self, block: &Freeblock, mut readings: Vec<Reading>) -> Option<Reading> {
        let is_exact = |reading: &Reading| reading.ending == Ending::Exact;
        let original = self.is_original_end(block, self.limit);
        if readings.iter().any(|it| is_exact(it) && it.expected) {
            // That another table's rows are longer is no reason to think that this one's was cut.
            let fitting: Vec<_> = readings
                .iter()
                .filter(|it| is_exact(it) && it.expected)
                .flat_map(|it| self.attribute(&it.layout, it.models.clone(), false).0)
                .collect();
            readings
                .retain(|it| it.expected && (is_exact(it) || it.models.iter().any(|model| fitting.contains(model))));
        }
        if readings.iter().any(|it| is_exact(it) && it.expected && it.samples >= ENOUGH_SAMPLES) {
            // A table without a known row expects anything.
            readings.retain(|it| it.samples > 0 || !it.sized);
        }
        if readings.iter().any(|it| is_exact(it) && !it.sized) {
            // A size that was not needed to read the types confirms them.
            readings.retain(is_exact);
        } else if original && readings.iter().any(is_exact) {
            readings.retain(|it| is_exact(it) || (it.ending == Ending::Near && it.samples > 0));
        }
        let alone = readings.len() == 1;
        let mut best = readings.into_iter().min_by_key(|it| (!is_exact(it), !it.expected, it.sized))?;
        let sound = match is_exact(&best) {
            true => !best.sized || original || (best.expected && best.samples > 0),
            false => best.samples >= ENOUGH_SAMPLES && (!best.sized || best.layout.lost_type < Some(12)),
        };
        if alone && sound {
            best.confidence = Confidence::Medium;
        }
        (alone || is_exact(&best)).then_some(best)
    }
}

/// Joins the readings that cut the bytes alike, and differ only in their table or in the lost type.
fn merge(mut readings: Vec<Reading>) -> Vec<Reading> {
    readings.sort_by_key(|it| (it.layout(), !it.expected));
    readings.dedup_by(|other, kept| {
        let alike = other.layout() == kept.layout();
        // Nothing speaks for one of the values that take no bytes, however rare the others are.
        let empty = |it: &Reading| it.sized && matches!(it.layout.lost_type, Some(0 | 8 | 9 | 12 | 13));
        if alike && (other.expected == kept.expected || (empty(other) && empty(kept))) {
            kept.layout.first_unknown |= other.layout.lost_type != kept.layout.lost_type;
            kept.sized &= other.sized;
            kept.samples = kept.samples.max(other.samples);
            if kept.models.last() != other.models.last() {
                kept.models.append(&mut other.models);
            }
        }
        alike
    });
    readings
}
