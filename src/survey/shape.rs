//! What a tree's records must look like, and what a page's records do look like.

use crate::btree::{Class, Field};
use crate::format::TreeKind;
use crate::schema::{Affinity, Column, Generated, Index, KeySource, Role, Table};

const NULL: u8 = Class::Null as u8;
const INTEGER: u8 = Class::Integer as u8;
const REAL: u8 = Class::Real as u8;
const TEXT: u8 = Class::Text as u8;
const BLOB: u8 = Class::Blob as u8;
const ANY: u8 = NULL | INTEGER | REAL | TEXT | BLOB;

/// How well records suit a tree, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// SQLite would not have written them there.
    No,
    /// Possible, but a value goes against its column's declared type.
    OddTypes,
    /// Possible, if the last columns were added later.
    Short,
    Good,
}

/// The storage classes that one field can have, and those that its declared type leads one to expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Slot {
    possible: u8,
    usual: u8,
}

impl Slot {
    fn only(classes: u8) -> Self {
        Self { possible: classes, usual: classes }
    }

    fn is_for_blobs(&self) -> bool {
        self.usual & !NULL == BLOB
    }

    fn of(column: &Column, strict: bool) -> Self {
        let usual = match column.affinity {
            Affinity::Integer => INTEGER,
            Affinity::Real => INTEGER | REAL,
            Affinity::Numeric => INTEGER | REAL | TEXT,
            Affinity::Text => TEXT,
            Affinity::Blob if column.declared_type.to_ascii_uppercase().contains("BLOB") => BLOB,
            Affinity::Blob => ANY,
        };
        let possible = match column.affinity {
            _ if strict && column.generated == Generated::No => usual,
            Affinity::Text => TEXT | BLOB,
            _ => ANY,
        };
        let with_null = |classes| if column.not_null { classes & !NULL } else { classes | NULL };
        Self { possible: with_null(possible), usual: with_null(usual) }
    }
}

/// What a tree's definition demands of its records.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExpectedShape {
    pub kind: TreeKind,
    min_fields: usize,
    slots: Vec<Slot>,
    /// Its definition was cut short, so more fields may follow.
    open_ended: bool,
}

impl ExpectedShape {
    pub fn of_table(table: &Table, open_ended: bool) -> Self {
        let slot = |&column: &usize| match table.columns.get(column) {
            _ if table.rowid_alias == Some(column) => Slot::only(NULL),
            // SQLite lets such a key be NULL, but records that all start so are those of a table with a rowid alias.
            Some(key) if table.primary_key == [column] && key.affinity == Affinity::Text => {
                Slot { usual: TEXT, ..Slot::of(key, table.strict) }
            }
            Some(column) => Slot::of(column, table.strict),
            None => Slot::only(ANY),
        };
        let slots = match table.role {
            // SQLite declares no types for it, but only ever stores a name and a number.
            Role::Sequence if table.fields.len() == 2 => {
                [TEXT, INTEGER].map(|usual| Slot { possible: ANY, usual }).to_vec()
            }
            _ => table.fields.iter().map(slot).collect(),
        };
        let kind = if table.key.is_some() { TreeKind::Index } else { TreeKind::Table };
        Self { kind, min_fields: table.min_fields, slots, open_ended }
    }

    pub fn of_index(index: &Index, table: &Table) -> Self {
        let slot = |source: &KeySource| match *source {
            KeySource::Column(column) if table.rowid_alias != Some(column) => {
                table.columns.get(column).map_or(Slot::only(ANY), |column| Slot::of(column, table.strict))
            }
            KeySource::Column(_) | KeySource::Rowid => Slot::only(INTEGER),
            KeySource::Expression(_) => Slot::only(ANY),
        };
        let slots: Vec<_> = index.parts.iter().map(|part| slot(&part.source)).collect();
        Self { kind: TreeKind::Index, min_fields: slots.len(), slots, open_ended: false }
    }

    pub fn any(kind: TreeKind) -> Self {
        Self { kind, min_fields: 1, slots: Vec::new(), open_ended: true }
    }

    /// `sqlite_schema`: type, name, table, root page, SQL.
    pub fn of_schema() -> Self {
        let slots = [TEXT, TEXT, TEXT, INTEGER | NULL, TEXT | NULL].map(|usual| Slot { possible: usual | BLOB, usual });
        Self { kind: TreeKind::Table, min_fields: slots.len(), slots: slots.to_vec(), open_ended: false }
    }

    pub fn has_blob_column(&self) -> bool {
        self.slots.iter().any(Slot::is_for_blobs)
    }

    /// The same, with text as usual in those of the fields for blobs that are `wanted`.
    pub fn with_text_for_blobs(&self, wanted: impl Fn(usize) -> bool) -> Self {
        let mut shape = self.clone();
        let slots = shape.slots.iter_mut().enumerate().filter(|(field, slot)| slot.is_for_blobs() && wanted(*field));
        slots.for_each(|(_, slot)| slot.usual |= TEXT & slot.possible);
        shape
    }

    /// Whether SQLite could have stored this class in this field.
    #[inline]
    pub fn admits(&self, field: usize, class: Class) -> bool {
        self.slots.get(field).is_some_and(|slot| slot.possible & class as u8 != 0)
    }

    #[inline]
    fn fit(&self, fewest: usize, classes: impl ExactSizeIterator<Item = u8>) -> Fit {
        if fewest < self.min_fields || (classes.len() > self.slots.len() && !self.open_ended) {
            return Fit::No;
        }
        let mut fit = if classes.len() < self.slots.len() { Fit::Short } else { Fit::Good };
        for (classes, slot) in classes.zip(&self.slots) {
            if classes & !slot.possible != 0 {
                return Fit::No;
            } else if classes & !slot.usual != 0 {
                fit = Fit::OddTypes;
            }
        }
        fit
    }

    #[inline]
    pub fn fit_record(&self, fields: &[Field]) -> Fit {
        self.fit(fields.len(), fields.iter().map(|field| field.class() as u8))
    }

    pub fn fit_shape(&self, shape: &Shape) -> Fit {
        if shape.kind == self.kind { self.fit(shape.fewest, shape.classes.iter().copied()) } else { Fit::No }
    }

    /// Whether a field goes against its column's type, and would not if two columns changed places.
    pub fn fits_better_reordered(&self, shape: &Shape) -> bool {
        let fields = || shape.classes.iter().map(|classes| classes & !NULL).zip(&self.slots);
        let mut odd = fields().filter(|&(classes, slot)| {
            classes != 0 && classes & slot.usual & !INTEGER == 0 && classes & !slot.usual != 0
        });
        odd.any(|(here, own)| {
            fields().any(|(there, other)| {
                there != 0 && here & !other.usual == 0 && there & !own.usual == 0 && other.usual | NULL != ANY
            })
        })
    }
}

/// The storage classes seen in each field of some records.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub kind: TreeKind,
    fewest: usize,
    classes: Vec<u8>,
}

impl Shape {
    pub fn new(kind: TreeKind) -> Self {
        Self { kind, fewest: usize::MAX, classes: Vec::new() }
    }

    pub fn add(&mut self, fields: &[Field]) {
        self.widen(fields.len(), fields.iter().map(|field| field.class() as u8));
    }

    pub fn merge(&mut self, other: &Self) {
        self.widen(other.fewest, other.classes.iter().copied());
    }

    fn widen(&mut self, fewest: usize, classes: impl ExactSizeIterator<Item = u8>) {
        self.fewest = self.fewest.min(fewest);
        self.classes.resize(self.classes.len().max(classes.len()), 0);
        self.classes.iter_mut().zip(classes).for_each(|(seen, class)| *seen |= class);
    }

    pub fn fewest(&self) -> usize {
        self.fewest
    }

    pub fn width(&self) -> usize {
        self.classes.len()
    }

    /// Whether both could be one table's, going by the kinds of value in each field.
    pub fn resembles(&self, other: &Self) -> bool {
        let kinds = |classes: u8| (classes & !NULL) | if classes & (INTEGER | REAL) != 0 { INTEGER | REAL } else { 0 };
        let alike = |(&a, &b): (&u8, &u8)| kinds(a) == 0 || kinds(b) == 0 || kinds(a) & kinds(b) != 0;
        let same_start = (self.classes.first() == Some(&NULL)) == (other.classes.first() == Some(&NULL));
        self.kind == other.kind
            && self.width() == other.width()
            && same_start
            && self.classes.iter().zip(&other.classes).all(alike)
    }

    /// Whether this field was only ever NULL, as a rowid alias is.
    pub fn is_always_null(&self, field: usize) -> bool {
        self.classes.get(field) == Some(&NULL)
    }

    pub fn has_text(&self, field: usize) -> bool {
        self.classes.get(field).is_some_and(|classes| classes & TEXT != 0)
    }

    /// Whether the last field was only ever an integer, as an index's rowid is.
    pub fn ends_in_integer(&self) -> bool {
        self.classes.last() == Some(&INTEGER)
    }

    /// A declared type under which every value seen in this field is stored as it is.
    pub fn declared_type(&self, field: usize) -> &'static str {
        match self.classes.get(field).map(|classes| classes & !NULL) {
            Some(INTEGER) => "INTEGER",
            Some(TEXT) => "TEXT",
            Some(BLOB) => "BLOB",
            Some(classes) if classes & REAL != 0 && classes & (TEXT | BLOB) == 0 => "REAL",
            _ => "",
        }
    }
}
