//! What a table's indexes say: whether each is sound, and what they know of the rows that are not settled.

use std::collections::BTreeMap;
use std::convert::Infallible;

use rayon::prelude::*;

use super::audit::{BATCH, Tally, Totals};
use super::quick;
use super::read::Rules;
use crate::btree::{Certainty, Field};
use crate::format::{Value, limits};
use crate::plan::pick::same_value;
use crate::schema::ObjectId;
use crate::survey::{Ascent, IndexView, Key, KeyRanges, Placement, Record, Sample, Scratch, Slot, Survey, Tree, Unit};

#[derive(Clone, Debug)]
pub struct IndexAudit {
    pub id: ObjectId,
    pub is_total: bool,
    pub totals: Tally,
    /// Every entry that it had could be read.
    pub is_whole: bool,
    /// It is whole, and its pages are in order as they stand.
    pub is_pristine: bool,
    /// It contradicts itself or the table's sound pages, so it may be out of date.
    pub is_discredited: bool,
    /// Its own keys are out of order.
    pub is_disordered: bool,
    /// It has an entry for each planned row, and no other.
    pub in_step: bool,
}

pub fn whole_record(fields: &[Field]) -> usize {
    fields.last().map_or(0, |last| last.range().end)
}

impl IndexAudit {
    pub fn of_table(rules: &Rules<'_>) -> Vec<Self> {
        rules.views.par_iter().map(|view| Self::of(rules.survey, view)).collect()
    }

    fn of(survey: &Survey, view: &IndexView) -> Self {
        let (pages, tree) = (&survey.pages, survey.trees.get(view.id));
        let order = tree.and_then(|tree| tree.order.as_ref());
        let batch = |units: &[Unit]| {
            let (mut tally, mut readable, mut ordered) = (Tally::default(), true, true);
            let (mut scratch, mut ascent) = (Scratch::default(), Ascent::default());
            for unit in units {
                readable &= is_current(survey, unit)
                    && pages.summary(unit.page).sound_kind().is_some()
                    && pages.pager.is_certain(unit.page);
                if let Some(whole_page) = quick::entries(pages, view, order, unit) {
                    tally.add(whole_page);
                    continue;
                }
                ascent.restart();
                let Ok(()) = pages.each_record::<Infallible>(unit, &mut scratch, whole_record, |record| {
                    let print = entry_print(view, &record);
                    readable &= print.is_some();
                    ordered &= print.is_none() || order.is_none_or(|order| ascent.step(order, &record));
                    tally.add(Tally { count: 1, sum: print.unwrap_or(0) });
                    Ok(())
                });
            }
            (tally, readable, ordered)
        };
        let units = tree.map_or(&[][..], |tree| &tree.units);
        let (totals, readable, ordered) = units.par_chunks(BATCH).map(batch).reduce(
            || (Tally::default(), true, true),
            |(mut all, a, b), (more, c, d)| {
                all.add(more);
                (all, a && c, b && d)
            },
        );
        let is_whole = readable && tree.is_some_and(Tree::is_whole);
        let is_disordered = !ordered || tree.is_some_and(|tree| tree.gaps.iter().any(|gap| gap.out_of_order));
        let in_one_piece =
            tree.is_some_and(|tree| tree.gaps.is_empty() || (tree.borrowed && in_one_piece(survey, tree)));
        let is_pristine = is_whole && !is_disordered && in_one_piece;
        let (id, is_total) = (view.id, view.is_total);
        Self {
            id,
            is_total,
            totals,
            is_whole,
            is_pristine,
            is_discredited: is_disordered,
            is_disordered,
            in_step: false,
        }
    }

    /// Whether a row that it lacks is no row.
    pub fn knows_every_row(&self) -> bool {
        self.is_total && self.is_whole && !self.is_discredited
    }
}

fn in_one_piece(survey: &Survey, tree: &Tree) -> bool {
    tree.gaps.len() == 1
        && tree
            .units
            .iter()
            .filter(|unit| unit.cell().is_none() && survey.pages.ownership(unit.page).parent.is_none())
            .count()
            <= 1
        && (tree.units.len() == 1 || tree.units.iter().all(|unit| unit.placement == Placement::Grafted))
}

#[inline(always)]
pub fn entry_print(view: &IndexView, record: &Record<'_>) -> Option<u64> {
    let print = view.entry_print(|field| record.datum(field));
    print.filter(|_| record.intact && record.fields.len() == view.width)
}

/// Whether an index page is surely not a freed one, whose entries would speak for deleted rows.
fn is_current(survey: &Survey, unit: &Unit) -> bool {
    match unit.placement {
        Placement::Attached | Placement::Grafted => true,
        // No page is sure then, and entries only count in numbers.
        _ if survey.mixed_ages => true,
        Placement::Adopted => survey.freelist.whole,
        Placement::Guessed | Placement::Displaced | Placement::Freed => false,
    }
}

/// The values that indexes have for one row, by field.
#[derive(Clone, Debug, Default)]
pub struct Testimony {
    pub values: Vec<(usize, Value<'static>)>,
    /// Two entries disagree.
    pub is_split: bool,
}

impl Testimony {
    pub fn value(&self, field: usize) -> Option<Value<'_>> {
        self.values.iter().find(|(at, _)| *at == field).map(|(_, value)| value.borrowed())
    }

    /// Whether it has the same values as a row, in each field for which `value` has one.
    pub fn matches<'a>(&self, value: impl Fn(usize) -> Option<Value<'a>>) -> bool {
        self.values.iter().all(|(field, own)| value(*field).is_none_or(|value| same_value(own, &value)))
    }

    fn add(&mut self, values: Vec<(usize, Value<'static>)>) {
        for (field, value) in values {
            match self.value(field).map(|own| same_value(&own, &value)) {
                Some(same) => self.is_split |= !same,
                None => self.values.push((field, value)),
            }
        }
    }
}

#[derive(Default)]
pub struct Witnesses {
    pub rows: BTreeMap<Key, Testimony>,
    /// A key that is not among `rows` belongs to no row.
    pub is_exhaustive: bool,
    /// There were too many to keep.
    pub overflowed: bool,
}

type Entry = (Key, Vec<(usize, Value<'static>)>);

impl Witnesses {
    /// Collects the entries for keys in `unsettled`, and discredits each whole index whose other entries do not
    /// match the settled rows.
    pub fn hear(
        rules: &Rules<'_>,
        table: &Tree,
        indexes: &mut [IndexAudit],
        unsettled: &KeyRanges,
        settled: &Totals,
    ) -> Self {
        let mut witnesses = Self::default();
        for (at, (index, view)) in indexes.iter_mut().zip(&rules.views).enumerate() {
            let (mut inside, mut entries) = (Tally::default(), Vec::new());
            let units =
                rules.survey.trees.get(view.id).filter(|_| !unsettled.is_empty()).map_or(&[][..], |tree| &tree.units);
            for units in units.chunks(BATCH * BATCH) {
                let heard = units.par_chunks(BATCH).map(|units| listen(rules, table, view, units, unsettled));
                for (tally, mut more) in heard.collect::<Vec<_>>() {
                    inside.add(tally);
                    entries.append(&mut more);
                }
                witnesses.overflowed |= entries.len() > limits::WITNESSED_ROWS;
                entries.truncate(limits::WITNESSED_ROWS);
            }
            inside.add(settled.of_index(at));
            index.is_discredited |= index.is_whole && index.is_total && table.is_ordered() && inside != index.totals;
            // Among pages of two ages every index is partly out of date, and what it lists was a row at one of them.
            if !index.is_discredited || rules.survey.mixed_ages {
                entries.into_iter().for_each(|(key, values)| witnesses.rows.entry(key).or_default().add(values));
            }
        }
        let can_be_asked = table.is_ordered() && !witnesses.overflowed && !rules.survey.mixed_ages;
        witnesses.is_exhaustive = can_be_asked && indexes.iter().any(IndexAudit::knows_every_row);
        witnesses
    }

    /// Whether the indexes prove that no row has this key.
    pub fn rule_out(&self, key: &Key) -> bool {
        self.is_exhaustive && !self.rows.contains_key(key)
    }
}

fn listen(
    rules: &Rules<'_>,
    table: &Tree,
    view: &IndexView,
    units: &[Unit],
    unsettled: &KeyRanges,
) -> (Tally, Vec<Entry>) {
    let (pages, mut scratch) = (&rules.survey.pages, Scratch::default());
    let (mut tally, mut entries) = (Tally::default(), Vec::new());
    let mut keep = |key: Key, print: u64, value: &dyn Fn(usize) -> Option<Value<'static>>| {
        tally.add(Tally { count: 1, sum: print });
        let stored = view
            .slots
            .iter()
            .filter_map(|&(at, slot)| if let Slot::Field(field) = slot { Some((field, value(at)?)) } else { None });
        entries.push((key, stored.collect()));
    };
    for unit in units.iter().filter(|unit| is_current(rules.survey, unit)) {
        if let Some((sifted, image)) =
            pages.damaged.get(&unit.page).and_then(|sifted| Some((sifted, pages.pager.page(unit.page)?)))
        {
            let sure = sifted
                .cells
                .iter()
                .filter(|it| it.certainty != Certainty::Loose && !it.near_damage && it.cell.overflow.is_none());
            for entry in sure.filter_map(|found| Sample::of(pages, &image.bytes, &found.cell)) {
                if let Some(key) = view.row_key(table, |field| entry.value(field)).filter(|key| unsettled.contains(key))
                {
                    keep(key, 0, &|field| entry.values.get(field).cloned());
                }
            }
        } else if pages.pager.is_certain(unit.page) {
            let Ok(()) = pages.each_record::<Infallible>(unit, &mut scratch, whole_record, |record| {
                let value = |field: usize| record.fields.get(field)?.value(record.bytes);
                if let Some(key) = view.row_key(table, value).filter(|key| unsettled.contains(key))
                    && let Some(print) = entry_print(view, &record)
                {
                    keep(key, print, &|field| value(field).map(Value::into_owned));
                }
                Ok(())
            });
        }
    }
    (tally, entries)
}
