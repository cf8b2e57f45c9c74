//! Reading every row of a table once, in parallel, to find the pages with trouble and to sum up the rest.

use foldhash::HashSet;
use rayon::prelude::*;

use super::quick;
use super::totals::{BATCH, Totals};
use crate::btree::{Class, Datum, Field};
use crate::rows::{Oddity, RowReader, TextCounts, TextRules, is_clean, is_valid};
use crate::survey::{Ascent, Record, Scratch, Slot, Unit};

#[derive(Default)]
pub struct RowScan {
    /// Of the units without trouble.
    pub totals: Totals,
    /// Positions of the units that cannot be taken as they are.
    pub troubled: Vec<usize>,
    odd: Vec<OddUnit>,
    pub texts: TextCounts,
    /// The size of the largest record that overflows.
    pub largest_record: usize,
}

/// A unit with odd text.
struct OddUnit {
    at: usize,
    worst: Oddity,
    /// The fields in which text is invalid, and those in which it has a NUL and may overflow.
    invalid: Vec<usize>,
    with_nul: Vec<usize>,
}

struct Trouble;

/// The value in a field of a whole record, or its default.
#[inline(always)]
fn field_value<'a>(reader: &'a RowReader<'_>, record: &Record<'a>, field: usize) -> Option<Datum<'a>> {
    if field < record.fields.len() {
        return record.datum(field);
    }
    reader.table.columns.get(*reader.table.fields.get(field)?)?.default.as_ref().map(Datum::from)
}

impl RowScan {
    pub fn of(reader: &RowReader<'_>, units: &[Unit]) -> Self {
        // Blobs are only read if a key has them: nothing in their bytes can be checked.
        let mut is_keyed = vec![false; reader.table.fields.len()];
        is_keyed
            .iter_mut()
            .take(reader.tree.order.as_ref().map_or(0, |order| order.width()))
            .for_each(|keyed| *keyed = true);
        for (_, slot) in reader.views.iter().flat_map(|view| &view.slots) {
            if let Slot::Field(field) = *slot {
                is_keyed[field] = true;
            }
        }
        let reach = |fields: &[Field]| {
            let needed = fields.iter().zip(&is_keyed).rfind(|(field, keyed)| **keyed || field.class() == Class::Text);
            needed.map_or(0, |(field, _)| field.range().end)
        };
        let batch = |(batch, units): (usize, &[Unit])| {
            let (mut scan, mut scratch, mut ascent) = (Self::default(), Scratch::default(), Ascent::default());
            for (at, unit) in (batch * BATCH..).zip(units) {
                let pages = &reader.survey.pages;
                if let Some(totals) = quick::rows(reader, unit).filter(|_| pages.pager.is_certain(unit.page)) {
                    scan.totals.include(&totals);
                    continue;
                }
                let (mut totals, mut texts) = (Totals::default(), TextCounts::default());
                ascent.restart();
                let read = pages.each_record(unit, &mut scratch, reach, |record| {
                    scan.largest_record = scan.largest_record.max(record.cell.payload_len);
                    check(reader, &record, &mut texts)?;
                    totals.add(reader, record.cell.rowid, |field| field_value(reader, &record, field));
                    let ascends = reader.tree.order.as_ref().is_none_or(|order| ascent.step(order, &record));
                    ascends.then_some(()).ok_or(Trouble)
                });
                if read.is_ok() && pages.summary(unit.page).sound_kind().is_some() && pages.pager.is_certain(unit.page)
                {
                    scan.totals.include(&totals);
                } else {
                    scan.troubled.push(at);
                    texts = TextCounts { odd: texts.odd, ..TextCounts::default() };
                    texts.forget_harmless();
                }
                if texts.show_damage() {
                    texts.forget_harmless();
                }
                scan.odd.extend(texts.worst().map(|worst| OddUnit {
                    at,
                    worst,
                    invalid: texts.invalid.keys().copied().collect(),
                    with_nul: texts.with_nul.keys().copied().filter(|_| pages.may_spill(unit.page)).collect(),
                }));
                scan.texts.add(&texts);
            }
            scan
        };
        units.par_chunks(BATCH).enumerate().map(batch).reduce(Self::default, |mut all, mut more| {
            all.totals.include(&more.totals);
            all.largest_record = all.largest_record.max(more.largest_record);
            all.troubled.append(&mut more.troubled);
            all.odd.append(&mut more.odd);
            all.texts.add(&more.texts);
            all
        })
    }

    /// Positions of the units whose rows must be read one by one.
    pub fn needs_care(&self, rules: &TextRules) -> HashSet<usize> {
        let is_damage = |unit: &&OddUnit| {
            rules.is_damage(unit.worst)
                || unit.invalid.iter().any(|&it| rules.must_be_valid(it))
                || unit.with_nul.iter().any(|&it| rules.must_lack_nuls(it))
        };
        self.odd.iter().filter(is_damage).map(|unit| unit.at).chain(self.troubled.iter().copied()).collect()
    }
}

#[inline]
fn check(reader: &RowReader<'_>, record: &Record<'_>, texts: &mut TextCounts) -> Result<(), Trouble> {
    if !record.intact || !reader.takes_width(record.fields.len()) {
        return Err(Trouble);
    }
    for (at, field) in record.fields.iter().enumerate() {
        let class = field.class();
        if !reader.takes(at, class) {
            return Err(Trouble);
        }
        if class == Class::Text {
            let text = record.bytes.get(field.range()).ok_or(Trouble)?;
            if reader.as_number(at, text).is_some() {
                return Err(Trouble);
            } else if !is_clean(text, reader.encoding) {
                texts.odd[reader.examine(record.cell, record.bytes, field, text).0 as usize] += 1;
                let counts = if is_valid(text, reader.encoding) { &mut texts.with_nul } else { &mut texts.invalid };
                *counts.entry(at).or_default() += 1;
            }
        }
    }
    Ok(())
}
