//! Reads b-tree pages that may hold any bytes.

use std::ops::Range;

use crate::files::number_at;
use crate::layout::local_len;
use crate::{Encoding, Value};

/// The pages of one file.
pub(super) struct Pages<'a> {
    /// Empty where the page is gone.
    pub images: Vec<&'a [u8]>,
    pub usable: usize,
    pub encoding: Encoding,
}

/// A b-tree page whose cells and free blocks fill its content area exactly.
#[derive(Clone)]
pub(super) struct Node {
    pub has_rowids: bool,
    pub cells: Vec<Cell>,
    /// One more than the cells; none on a leaf.
    pub children: Vec<u32>,
    /// The page header and the cell pointers.
    pub head: Range<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Cell {
    pub span: Range<usize>,
    pub rowid: Option<i64>,
    /// In stored order, as far as they can be read.
    pub fields: Vec<Value>,
    /// The whole record is there, and is well formed.
    pub intact: bool,
    /// A text holds NUL or is not valid in the file's encoding.
    pub junk: bool,
    pub overflow: Vec<u32>,
}

impl<'a> Pages<'a> {
    pub fn image(&self, number: u32) -> Option<&'a [u8]> {
        self.images.get((number as usize).checked_sub(1)?).copied().filter(|image| !image.is_empty())
    }

    pub fn node(&self, number: u32) -> Option<Node> {
        self.parse(number, self.image(number)?)
    }

    /// Reads `image` as the page with that number. Overflow comes from this file.
    pub fn parse(&self, number: u32, image: &[u8]) -> Option<Node> {
        let (page, start) = (image.get(..self.usable)?, if number == 1 { 100 } else { 0 });
        let (has_rowids, is_leaf) = match page[start] {
            13 => (true, true),
            5 => (true, false),
            10 => (false, true),
            2 => (false, false),
            _ => return None,
        };
        let array = start + if is_leaf { 8 } else { 12 };
        let head = start..array + 2 * number_at(page, start + 3, 2);
        let mut node = Node { has_rowids, cells: Vec::new(), children: Vec::new(), head };
        for pointer in page.get(array..node.head.end)?.chunks(2) {
            let offset = number_at(pointer, 0, 2);
            if !is_leaf {
                node.children.push(read(page, offset, 4)? as u32);
            }
            node.cells.push(self.cell(page, offset, has_rowids, is_leaf)?);
        }
        node.children.extend((!is_leaf).then(|| number_at(page, start + 8, 4) as u32));
        tiles(page, &node).then_some(node)
    }

    fn cell(&self, page: &[u8], offset: usize, has_rowid: bool, is_leaf: bool) -> Option<Cell> {
        let mut at = offset + if is_leaf { 0 } else { 4 };
        let size =
            if has_rowid && !is_leaf { None } else { Some(u32::try_from(varint(page, &mut at)?).ok()? as usize) };
        let rowid = if has_rowid { Some(varint(page, &mut at)? as i64) } else { None };
        let mut cell = Cell { span: offset..at, rowid, intact: true, ..Cell::default() };
        let Some(size) = size else { return Some(cell) };
        let kept = local_len(size, self.usable, has_rowid);
        let mut payload = page.get(at..at + kept)?.to_vec();
        let mut next = if kept < size { read(page, at + kept, 4)? as u32 } else { 0 };
        cell.span.end = (at + kept + if kept < size { 4 } else { 0 }).max(offset + 4);
        while let Some(image) = self.image(next).filter(|_| payload.len() < size && !cell.overflow.contains(&next)) {
            cell.overflow.push(next);
            payload.extend(&image[4..self.usable.min(4 + size - payload.len())]);
            next = number_at(image, 0, 4) as u32;
        }
        cell.intact = self.read_record(&payload, &mut cell) == Some(size) && next == 0;
        (cell.intact || kept < size).then_some(cell)
    }

    /// Returns the record's length.
    fn read_record(&self, payload: &[u8], cell: &mut Cell) -> Option<usize> {
        let mut at = 0;
        let header = payload.get(..varint(payload, &mut at)? as usize)?;
        let mut body = header.len();
        while at < header.len() {
            let serial = varint(header, &mut at)? as usize;
            let len = match serial {
                0..10 => [0, 1, 2, 3, 4, 6, 8, 8, 0, 0][serial],
                _ => serial.checked_sub(12)? / 2,
            };
            let bytes = payload.get(body..)?.get(..len)?;
            body += len;
            let signed = || bytes[1..].iter().fold(i64::from(bytes[0] as i8), |sum, &byte| sum << 8 | i64::from(byte));
            cell.fields.push(match serial {
                0 => Value::Null,
                1..=6 => Value::Integer(signed()),
                7 => Value::Real(signed() as u64),
                8 | 9 => Value::Integer(serial as i64 - 8),
                _ if serial.is_multiple_of(2) => Value::Blob(bytes.to_vec()),
                _ => {
                    let text = self.encoding.decode(bytes);
                    cell.junk |= text.as_ref().is_none_or(|text| text.contains('\0'));
                    Value::Text(text.map_or_else(|| bytes.to_vec(), String::into_bytes))
                }
            });
        }
        Some(body)
    }

    /// Every cell of a healthy index.
    pub fn entries(&self, root: u32) -> Vec<Cell> {
        let Some(node) = self.node(root) else { return Vec::new() };
        node.children.iter().flat_map(|&child| self.entries(child)).chain(node.cells).collect()
    }
}

fn tiles(page: &[u8], node: &Node) -> bool {
    let mut spans: Vec<_> = node.cells.iter().map(|cell| cell.span.clone()).collect();
    let mut block = number_at(page, node.head.start + 1, 2);
    while block != 0 {
        let (Some(next), Some(len)) = (read(page, block, 2), read(page, block + 2, 2)) else { return false };
        if next != 0 && next <= block {
            return false;
        }
        spans.push(block..block + len);
        block = next;
    }
    spans.push(page.len()..page.len());
    spans.sort_by_key(|span| span.start);
    let content = Some(number_at(page, node.head.start + 5, 2)).filter(|&start| start != 0).unwrap_or(65536);
    let gaps = spans.iter().try_fold((content, 0), |(end, gaps), it| Some((it.end, gaps + it.start.checked_sub(end)?)));
    node.head.end <= content && gaps == Some((page.len(), usize::from(page[node.head.start + 7])))
}

fn read(bytes: &[u8], at: usize, len: usize) -> Option<usize> {
    (at + len <= bytes.len()).then(|| number_at(bytes, at, len))
}

fn varint(bytes: &[u8], at: &mut usize) -> Option<u64> {
    let rest = bytes.get(*at..)?;
    (rest.len() >= 9 || rest.iter().any(|&byte| byte < 0x80)).then(|| crate::layout::varint(bytes, at))
}
