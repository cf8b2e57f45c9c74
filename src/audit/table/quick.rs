//! The short way through a page that has nothing unusual: no overflow, no short record, no odd value.
//!
//! Each value is decoded once and nothing is kept. Any other page gets `None`, and is then read with all care.

use super::totals::{HashSum, Totals};
use crate::btree::{Datum, read_datums};
use crate::rows::{RowReader, is_clean};
use crate::survey::{IndexView, KeyOrder, Pages, Unit};

/// The totals of a table's unit.
pub fn rows(reader: &RowReader<'_>, unit: &Unit) -> Option<Totals> {
    let (mut totals, width) = (Totals::default(), reader.table.fields.len());
    each_record(&reader.survey.pages, unit, width, reader.tree.order.as_ref(), |rowid, values| {
        for (at, value) in values.iter().enumerate() {
            let is_odd = |text| reader.as_number(at, text).is_some() || !is_clean(text, reader.encoding);
            if !reader.takes(at, value.class()) || matches!(*value, Datum::Text(text) if is_odd(text)) {
                return None;
            }
        }
        totals.add(reader, rowid, |field| values.get(field).copied());
        Some(())
    })?;
    Some(totals)
}

/// The count and the sum of the entries in an index's unit.
pub fn entries(pages: &Pages, view: &IndexView, order: Option<&KeyOrder>, unit: &Unit) -> Option<HashSum> {
    let mut hashes = HashSum::default();
    each_record(pages, unit, view.width, order, |_, values| {
        hashes.add(HashSum { count: 1, sum: view.entry_hash(|field| values.get(field).copied())? });
        Some(())
    })?;
    Some(hashes)
}

/// Visits a whole page's records, as long as each has `width` values and they ascend.
#[inline(always)]
fn each_record(
    pages: &Pages,
    unit: &Unit,
    width: usize,
    order: Option<&KeyOrder>,
    mut visit: impl FnMut(Option<i64>, &[Datum<'_>]) -> Option<()>,
) -> Option<()> {
    if unit.cell().is_some() || pages.summary(unit.page).spills || width == 0 {
        return None;
    }
    pages.with_btree(unit.page, |page| {
        page.warm();
        let mut both = vec![Datum::Null; 2 * width];
        let (mut values, mut before) = both.split_at_mut(width);
        for (at, offset) in page.pointers().enumerate() {
            let (rowid, record) = page.local_record(offset)?;
            read_datums(record, values)?;
            if at > 0 && order.is_some_and(|order| !order.ascends(before, values)) {
                return None;
            }
            visit(rowid, values)?;
            (values, before) = (before, values);
        }
        Some(())
    })
}
