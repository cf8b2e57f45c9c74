//! Following an overflow chain on trust, for a look at the start of a record.

use std::borrow::Cow;

use super::Pager;
use crate::btree::{Cell, Field, parse_fields};
use crate::format::{PageNo, Value, u32_at, varint};

/// A look never reads further than this, so that many cells that share one long chain cost little.
const LOOK_BYTES: usize = 1 << 17;

/// At least the first `wanted` bytes of a cell's record, or as many as its chain gives.
fn payload_prefix<'a>(pager: &Pager, page: &'a [u8], cell: &Cell, wanted: usize) -> Cow<'a, [u8]> {
    let mut record = Cow::Borrowed(cell.local(page));
    let mut next = cell.overflow.and_then(PageNo::new);
    while record.len() < wanted.min(cell.payload_len) {
        let Some(image) = next.and_then(|next| pager.page(next)) else { break };
        let take = pager.geometry.overflow_capacity().min(cell.payload_len - record.len());
        record.to_mut().extend_from_slice(&image.bytes[4..4 + take]);
        next = u32_at(&image.bytes, 0).and_then(PageNo::new);
    }
    record
}

/// Parses a cell's record into `fields`, and returns as many of its first `count` values as a look can reach.
pub fn leading_values(
    pager: &Pager,
    page: &[u8],
    cell: &Cell,
    count: usize,
    fields: &mut Vec<Field>,
) -> Option<Vec<Value<'static>>> {
    let header_len = usize::try_from(varint(cell.local(page))?.0).ok().filter(|&len| len <= LOOK_BYTES)?;
    if !parse_fields(&payload_prefix(pager, page, cell, header_len), cell.payload_len, fields) {
        return None;
    }
    let ends = fields.iter().take(count).map(|field| field.range().end);
    let record = payload_prefix(pager, page, cell, ends.take_while(|&end| end <= LOOK_BYTES).last().unwrap_or(0));
    Some(fields.iter().take(count).map_while(|field| field.value(&record).map(Value::into_owned)).collect())
}
