//! Settling rowids and indexed numbers by the order in which they lie.

use foldhash::HashMap;

use super::byte::{Number, all_known, ascending, settle};
use super::file::File;
use super::walk::Tree;
use crate::format::PageNo;

/// Gives each row the smallest rowid that keeps them ascending. One stays a guess unless `largest` leaves no other.
pub fn settle_rowids(file: &mut File, tree: &Tree, largest: u64) {
    let number = |key: &super::walk::Key| Number::varint(file.bytes(key.page, key.bytes.clone()));
    // A negative rowid sorts first, though its bytes are the largest.
    let negative = tree.keys.iter().take_while(|key| number(key).known().is_some_and(|it| it > i64::MAX as u64));
    let keys = &tree.keys[negative.count()..];
    let numbers: Vec<_> = keys.iter().map(|key| (number(key), key.is_row.into())).collect();
    let solved = ascending(&numbers, largest);
    let mut done = 0;
    for on_page in keys.chunk_by(|a, b| a.page == b.page) {
        let rows = done..done + on_page.len();
        let is_consecutive = solved[rows.clone()].windows(2).all(|pair| pair[0].0.wrapping_add(1) == pair[1].0);
        let is_ordered = tree.is_sure && (is_consecutive || file.pages[on_page[0].page.index()].is_ordered);
        for (key, at) in on_page.iter().zip(rows) {
            let ((number, _), (value, is_forced)) = (numbers[at], solved[at]);
            let is_sure = !key.is_row || (is_forced && is_ordered) || number.known().is_some();
            settle(file.bytes_mut(key.page, key.bytes.clone()), number, value, is_sure);
        }
        done += on_page.len();
    }
}

/// The largest rowid that an index of a rowid table can name.
pub fn largest_rowid(file: &File, index: &Tree) -> Option<u64> {
    let rowids = index.records.iter().map(|record| {
        let payload = file.payload(record);
        Some(payload.integer(payload.fields.len().checked_sub(1)?)?.most())
    });
    rowids.into_iter().try_fold(0, |most, rowid| Some(rowid?.max(most))).filter(|_| index.is_sure)
}

/// An index repeats a column in order, so an entry's neighbours can settle a number that the row leaves open.
/// `field` is where the rows have the column by which the index ascends.
pub fn settle_by_index(file: &mut File, table: &Tree, index: &Tree, field: usize) {
    let is_ordered = |page: PageNo| file.pages[page.index()].is_ordered;
    let entry = |record| {
        let payload = file.payload(record);
        let rowid = payload.fields.len().checked_sub(1).and_then(|last| payload.integer(last)?.known());
        Some(((payload.integer(0)?, 0), rowid))
    };
    let ordered = index.records.iter().filter(|record| index.is_sure && is_ordered(record.page));
    let interior_is_ordered =
        index.pages.iter().all(|&it| is_ordered(it) || file.kind(it).is_some_and(|it| it.is_leaf()));
    let (numbers, rowids): (Vec<_>, Vec<_>) = ordered.filter(|_| interior_is_ordered).filter_map(entry).unzip();
    let solved = ascending(&numbers, u64::MAX).into_iter().zip(rowids).zip(&numbers);
    let settled = solved.filter_map(|(((value, is_sure), rowid), (number, _))| {
        Some((rowid?, value)).filter(|_| is_sure && number.known().is_none())
    });
    let values: HashMap<u64, u64> = settled.collect();
    for record in table.records.iter().filter(|_| !values.is_empty()) {
        let key = file.bytes(record.page, record.cell.start..record.cell.local_start);
        let rowid = Number::varint(file.bytes(record.page, super::page::rowid_bytes(&record.cell))).known();
        let Some(&value) = rowid.filter(|_| all_known(key)).and_then(|rowid| values.get(&rowid)) else { continue };
        let mut payload = file.payload(record);
        if let Some(number) = payload.integer(field).filter(|number| number.at_least(value) == Some(value)) {
            settle(payload.value_mut(payload.fields[field]), number, value, true);
            file.store(record, &payload);
        }
    }
}
