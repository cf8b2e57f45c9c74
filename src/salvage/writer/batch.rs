//! Records that wait to be inserted together.

use std::ops::Range;

use crate::format::Value;

enum Slot {
    Null,
    Integer(i64),
    Real(f64),
    Text(Range<usize>),
    Blob(Range<usize>),
}

/// Records of one width, which counts the rowid if they have one.
pub struct Batch {
    width: usize,
    rows: usize,
    slots: Vec<Slot>,
    bytes: Vec<u8>,
}

impl Batch {
    pub fn new(width: usize) -> Self {
        Self { width, rows: 0, slots: Vec::new(), bytes: Vec::new() }
    }

    /// An empty batch with room for as much as this one holds.
    pub fn successor(&self) -> Self {
        let (slots, bytes) = (Vec::with_capacity(self.slots.len()), Vec::with_capacity(self.bytes.len()));
        Self { width: self.width, rows: 0, slots, bytes }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn size(&self) -> usize {
        size_of_val(self.slots.as_slice()) + self.bytes.len()
    }

    pub fn clear(&mut self) {
        self.rows = 0;
        self.slots.clear();
        self.bytes.clear();
    }

    /// Adds a record, cut or padded with NULL to the width.
    #[inline]
    pub fn push(&mut self, rowid: Option<i64>, values: &[Value<'_>]) {
        self.slots.extend(rowid.map(Slot::Integer));
        for value in values {
            let mut keep = |bytes: &[u8]| {
                self.bytes.extend_from_slice(bytes);
                self.bytes.len() - bytes.len()..self.bytes.len()
            };
            self.slots.push(match value {
                Value::Null => Slot::Null,
                Value::Integer(number) => Slot::Integer(*number),
                Value::Real(number) => Slot::Real(*number),
                Value::Text(bytes) => Slot::Text(keep(bytes)),
                Value::Blob(bytes) => Slot::Blob(keep(bytes)),
            });
        }
        self.rows += 1;
        if self.slots.len() != self.rows * self.width {
            self.slots.resize_with(self.rows * self.width, || Slot::Null);
        }
    }

    /// The values of some rows, one row after another.
    #[inline]
    pub fn values(&self, rows: Range<usize>) -> impl Iterator<Item = Value<'_>> {
        self.slots[rows.start * self.width..rows.end * self.width].iter().map(|slot| match slot {
            Slot::Null => Value::Null,
            Slot::Integer(number) => Value::Integer(*number),
            Slot::Real(number) => Value::Real(*number),
            Slot::Text(range) => Value::Text(self.bytes[range.clone()].into()),
            Slot::Blob(range) => Value::Blob(self.bytes[range.clone()].into()),
        })
    }
}
