//! Reading every row of a table once, in parallel, to find the pages with trouble and to sum up the rest.

use rayon::prelude::*;

use super::quick;
use super::read::Rules;
use crate::btree::{Class, Datum, Field};
use crate::plan::junk::{self, Oddity};
use crate::survey::{Ascent, Mix, Record, Scratch, Slot, Unit};

/// Units that one thread takes at a time.
pub const BATCH: usize = 64;

/// A count of rows or entries and the sum of their fingerprints. Equal tallies mean equal sets, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub sum: u64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, other: Self) {
        (self.count, self.sum) = (self.count + other.count, self.sum.wrapping_add(other.sum));
    }
}

/// A count of rows, and their fingerprints' sum for each index.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub rows: u64,
    /// A sum that is the same for two tables with the same rowids.
    pub rowids: u64,
    sums: Vec<u64>,
}

impl Totals {
    pub fn of_index(&self, at: usize) -> Tally {
        Tally { count: self.rows, sum: self.sums.get(at).copied().unwrap_or(0) }
    }

    #[inline(always)]
    pub fn add<V: Mix>(&mut self, rules: &Rules<'_>, rowid: Option<i64>, value: impl Fn(usize) -> Option<V> + Copy) {
        self.rows += 1;
        self.rowids =
            self.rowids.wrapping_add(rowid.map_or(0, |rowid| rowid.wrapping_mul(rowid.wrapping_add(1))) as u64);
        if self.sums.len() < rules.views.len() {
            self.sums.resize(rules.views.len(), 0);
        }
        for (sum, view) in self.sums.iter_mut().zip(&rules.views).filter(|(_, view)| view.is_total) {
            *sum = sum.wrapping_add(view.row_print(rowid, value).unwrap_or(0));
        }
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        (self.rows, self.rowids) = (with(self.rows, other.rows), with(self.rowids, other.rowids));
        self.sums.resize(self.sums.len().max(other.sums.len()), 0);
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, other)| *sum = with(*sum, *other));
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, u64::wrapping_sub);
    }
}

#[derive(Default)]
pub struct Audit {
    /// Of the units without trouble.
    pub totals: Totals,
    /// Positions of the units that cannot be taken as they are.
    pub troubled: Vec<usize>,
    /// Positions of the units with text that may be junk.
    pub odd: Vec<(usize, Oddity)>,
    /// How many texts have each oddity.
    pub oddities: [u64; 3],
    /// The size of the largest record that overflows.
    pub largest_record: usize,
}

struct Trouble;

/// The value in a field of a whole record, or its default.
#[inline(always)]
pub fn field_value<'a>(rules: &'a Rules<'_>, record: &Record<'a>, field: usize) -> Option<Datum<'a>> {
    if field < record.fields.len() {
        return record.datum(field);
    }
    rules.table.columns.get(*rules.table.fields.get(field)?)?.default.as_ref().map(Datum::from)
}

impl Audit {
    pub fn of(rules: &Rules<'_>, units: &[Unit]) -> Self {
        // Blobs are only read if a key has them: nothing in their bytes can be checked.
        let mut is_keyed = vec![false; rules.table.fields.len()];
        is_keyed
            .iter_mut()
            .take(rules.tree.order.as_ref().map_or(0, |order| order.width()))
            .for_each(|keyed| *keyed = true);
        for (_, slot) in rules.views.iter().flat_map(|view| &view.slots) {
            if let Slot::Field(field) = *slot {
                is_keyed[field] = true;
            }
        }
        let reach = |fields: &[Field]| {
            let needed = fields.iter().zip(&is_keyed).rfind(|(field, keyed)| **keyed || field.class() == Class::Text);
            needed.map_or(0, |(field, _)| field.range().end)
        };
        let batch = |(batch, units): (usize, &[Unit])| {
            let (mut audit, mut scratch, mut ascent) = (Self::default(), Scratch::default(), Ascent::default());
            for (at, unit) in (batch * BATCH..).zip(units) {
                let pages = &rules.survey.pages;
                if let Some(totals) = quick::rows(rules, unit).filter(|_| pages.pager.is_certain(unit.page)) {
                    audit.totals.combine(&totals, u64::wrapping_add);
                    continue;
                }
                let (mut totals, mut worst, mut quirks) = (Totals::default(), Oddity::Quirk, 0);
                ascent.restart();
                let read = pages.each_record(unit, &mut scratch, reach, |record| {
                    audit.largest_record = audit.largest_record.max(record.cell.payload_len);
                    check(rules, &record, |oddity| {
                        if oddity == Oddity::Quirk {
                            quirks += 1
                        } else {
                            audit.oddities[oddity as usize] += 1
                        }
                        worst = worst.max(oddity);
                    })?;
                    totals.add(rules, record.cell.rowid, |field| field_value(rules, &record, field));
                    rules
                        .tree
                        .order
                        .as_ref()
                        .is_none_or(|order| ascent.step(order, &record))
                        .then_some(())
                        .ok_or(Trouble)
                });
                if read.is_ok() && pages.summary(unit.page).sound_kind().is_some() && pages.pager.is_certain(unit.page)
                {
                    audit.totals.combine(&totals, u64::wrapping_add);
                    // Beside damage, a quirk says nothing about what the application stores.
                    audit.oddities[Oddity::Quirk as usize] += if worst == Oddity::Quirk { quirks } else { 0 };
                    audit.odd.extend((worst > Oddity::Quirk).then_some((at, worst)));
                } else {
                    audit.troubled.push(at);
                }
            }
            audit
        };
        units.par_chunks(BATCH).enumerate().map(batch).reduce(Self::default, |mut all, mut more| {
            all.totals.combine(&more.totals, u64::wrapping_add);
            all.largest_record = all.largest_record.max(more.largest_record);
            all.troubled.append(&mut more.troubled);
            all.odd.append(&mut more.odd);
            all.oddities.iter_mut().zip(more.oddities).for_each(|(all, more)| *all += more);
            all
        })
    }
}

#[inline]
fn check(rules: &Rules<'_>, record: &Record<'_>, mut odd: impl FnMut(Oddity)) -> Result<(), Trouble> {
    // A chain may have been freed and reused between the ages, and nothing in it would show that.
    let may_be_reused = rules.survey.mixed_ages && record.cell.overflow.is_some();
    if !record.intact || may_be_reused || !rules.takes_width(record.fields.len()) {
        return Err(Trouble);
    }
    for (at, field) in record.fields.iter().enumerate() {
        let class = field.class();
        if !rules.takes(at, class) {
            return Err(Trouble);
        }
        if class == Class::Text {
            let text = record.bytes.get(field.range()).ok_or(Trouble)?;
            if rules.as_number(at, text).is_some() {
                return Err(Trouble);
            } else if !junk::is_clean(text, rules.encoding) {
                odd(rules.examine(record.cell, field, text).0);
            }
        }
    }
    Ok(())
}
