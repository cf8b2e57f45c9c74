//! The leaves of FTS3 and FTS4 segments. Each holds whole lists of rows.

use super::posting::{Posting, positions, take, take_term};

/// Unlike SQLite's own, these numbers have their low bits first.
fn varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let len = 1 + bytes.iter().take(10).position(|&byte| byte < 0x80)?;
    Some((bytes[..len].iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)), len))
}

/// Reads a block as far as it makes sense as a leaf. `descending` is the table's order of rowids.
pub fn read_leaf(block: &[u8], descending: bool, visit: &mut dyn FnMut(Posting<'_>)) -> Option<()> {
    let (mut rest, mut term) = (block.strip_prefix(&[0])?, Vec::new());
    while !rest.is_empty() {
        let is_first = rest.len() + 1 == block.len();
        take_term(&mut rest, &mut term, is_first, varint)?;
        let len = usize::try_from(take(&mut rest, varint)?).ok()?;
        let (mut rows, mut last) = (rest.split_off(..len)?, None::<i64>);
        while !rows.is_empty() {
            let step = take(&mut rows, varint)? as i64;
            let rowid =
                last.map_or(step, |last| if descending { last.wrapping_sub(step) } else { last.wrapping_add(step) });
            let list = rows;
            while take(&mut rows, varint)? != 0 {}
            visit(Posting { term: &term, rowid, positions: &mut positions(list, varint) });
            last = Some(rowid);
        }
    }
    Some(())
}
