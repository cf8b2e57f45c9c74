//! A dead cell's place and layout. Its values are read from the page again when they are needed.

use std::ops::Range;

use super::record::{Confidence, Region};
use super::table_models::ModelId;
use crate::btree::{Cell, Field, serial_len};
use crate::format::{TreeKind, varint, varint_len};
use crate::schema::ObjectId;

/// A cell, whether or not its first bytes survive. Offsets count from the start of its page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellLayout {
    pub cell: Cell,
    /// Where the first serial type that can be read lies.
    pub types_at: usize,
    /// The number of fields.
    pub width: usize,
    /// The first field's serial type, if it was overwritten and has been worked out.
    pub lost_type: Option<u64>,
    /// Only that field's size could be worked out, and not its type.
    pub first_unknown: bool,
    pub kind: TreeKind,
}

impl CellLayout {
    pub fn intact(cell: Cell, kind: TreeKind, page: &[u8], width: usize) -> Self {
        let types_at = cell.local_start + varint(cell.local(page)).map_or(0, |(_, len)| len);
        Self { cell, types_at, width, lost_type: None, first_unknown: false, kind }
    }

    pub fn fields(&self, page: &[u8]) -> Vec<Field> {
        let mut fields = Vec::with_capacity(self.width);
        lay_out(page, self.types_at, self.width, self.lost_type, &mut fields);
        fields
    }
}

/// Reads the serial types of a record whose header size may be lost. Returns the sizes of its header and of the whole.
pub fn lay_out(
    page: &[u8],
    types_at: usize,
    width: usize,
    lost_type: Option<u64>,
    fields: &mut Vec<Field>,
) -> Option<(usize, usize)> {
    fields.clear();
    let (mut at, mut types_len, mut body) = (types_at, 0, 0usize);
    for index in 0..width {
        let serial = match lost_type.filter(|_| index == 0) {
            Some(serial) => serial,
            None => {
                let (serial, len) = varint(page.get(at..)?).filter(|&(serial, len)| len == varint_len(serial))?;
                at += len;
                serial
            }
        };
        let len = serial_len(serial).filter(|&len| len <= i32::MAX as usize - body)?;
        fields.push(Field { serial, start: body, len });
        (types_len, body) = (types_len + varint_len(serial), body + len);
    }
    let header = types_len + varint_len((types_len + varint_len(types_len as u64 + 1)) as u64);
    fields.iter_mut().for_each(|field| field.start += header);
    Some((header, header + body))
}

/// A dead record.
#[derive(Clone, Debug)]
pub struct Hit {
    /// A position in the list of page images.
    pub image_ref: u32,
    pub layout: CellLayout,
    /// How many bytes from the start of the record are believed.
    pub believed: usize,
    /// The tables that it could be from; none if it fits no definition.
    pub models: Vec<ModelId>,
    /// Its place proves its table, and not just its types.
    pub placed: bool,
    /// A cell pointer leads to it.
    pub listed: bool,
    pub region: Region,
    pub confidence: Confidence,
}

impl Hit {
    /// Its table, if only one comes into question.
    pub fn sole_model(&self) -> Option<ModelId> {
        self.models.first().copied().filter(|_| self.models.len() == 1)
    }

    /// Whether nothing was written over the end of its cell.
    pub fn is_uncut(&self) -> bool {
        self.believed == self.layout.cell.local_len
    }

    /// Whether this rowid has the size of the one that was overwritten.
    pub fn has_room_for(&self, rowid: i64) -> bool {
        let cell = &self.layout.cell;
        cell.start + varint_len(cell.payload_len as u64) + varint_len(rowid as u64) == cell.local_start
    }

    /// The fields that are known, of a record of which `len` bytes are.
    pub fn known(&self, fields: &[Field], len: usize) -> Range<usize> {
        let first = usize::from(self.layout.first_unknown);
        first..fields.partition_point(|field| field.range().end <= len).max(first)
    }
}

/// A dead entry of an index.
#[derive(Clone, Debug)]
pub struct EntryHit {
    /// A position in the list of page images.
    pub image_ref: u32,
    /// Of its cell.
    pub span: Range<usize>,
    /// Their starts count from the start of the page, because the record's own may be overwritten.
    pub fields: Vec<Field>,
    /// The indexes that it could be from.
    pub indexes: Vec<ObjectId>,
    pub region: Region,
    pub confidence: Confidence,
}
