//! Reading the live records that dead ones are held against.

use std::convert::Infallible;

use crate::btree::{Cell, Field, parse_fields};
use crate::format::PageNo;
use crate::schema::ObjectId;
use crate::survey::{Pages, Scratch, Survey, Unit};

/// Visits the records of a unit whose fields are wanted, on a sound page or a damaged one, as far as they can be read.
pub fn each_in_unit(
    pages: &Pages,
    unit: &Unit,
    scratch: &mut Scratch,
    is_wanted: impl Fn(&[Field]) -> bool,
    mut visit: impl FnMut(&[Field], &[u8], &Cell),
) {
    let mut fields = Vec::new();
    let reach = |fields: &[Field]| if is_wanted(fields) { usize::MAX } else { 0 };
    let Ok(()) = pages.each_record::<Infallible>(unit, scratch, reach, |record| {
        let broken = !record.intact && parse_fields(record.bytes, record.cell.payload_len, &mut fields);
        let fields = if broken { &fields } else { record.fields };
        if is_wanted(fields) {
            visit(fields, record.bytes, record.cell);
        }
        Ok(())
    });
    if let Some((image, cells)) = pages.damaged.get(&unit.page).and_then(|_| pages.cells(unit.page)) {
        for cell in &cells {
            let payload = pages.payload(unit.page, &image, cell);
            let record = payload.readable(0..cell.payload_len);
            if parse_fields(record, cell.payload_len, &mut fields) && is_wanted(&fields) {
                visit(&fields, record, cell);
            }
        }
    }
}

/// Visits the records of a table in key order, each with its page.
pub fn each_in_table(survey: &Survey, table: ObjectId, mut visit: impl FnMut(&[Field], &[u8], PageNo, &Cell)) {
    let mut scratch = Scratch::default();
    for unit in survey.trees.get(table).iter().flat_map(|tree| &tree.units) {
        let visit = |fields: &[Field], record: &[u8], cell: &Cell| visit(fields, record, unit.page, cell);
        each_in_unit(&survey.pages, unit, &mut scratch, |_| true, visit);
    }
}

/// The rowids of a table, in order.
pub fn rowids(survey: &Survey, table: ObjectId) -> Vec<i64> {
    let units = survey.trees.get(table).into_iter().flat_map(|tree| &tree.units);
    let cells = units.filter_map(|unit| survey.pages.cells(unit.page)).flat_map(|(_, cells)| cells);
    let mut rowids: Vec<_> = cells.filter_map(|cell| cell.rowid).collect();
    rowids.sort_unstable();
    rowids.dedup();
    rowids
}

/// The highest rowid that an AUTOINCREMENT table has given out.
pub fn counter(survey: &Survey, table: &str) -> Option<i64> {
    let (name, mut counter) = (survey.pages.pager.geometry.encoding.encode(table), None);
    each_in_table(survey, survey.schema.find("sqlite_sequence")?, |fields, record, _, _| {
        if let [own, number] = fields
            && record.get(own.range()) == Some(&name)
        {
            counter = number.value(record).and_then(|number| number.whole_number());
        }
    });
    counter
}
