//! Reading the dead cells of indexes.
//!
//! A freeblock's header takes a short entry's sizes and its first two serial types, and leaves its values. The cell's
//! length and the index's definition then allow few ways to cut those up, and usually one.

use foldhash::HashSet;

use super::cell_layout::{CellLayout, EntryHit};
use super::ending::Ending;
use super::profile::ValueProfile;
use super::record::Confidence;
use super::scanner::Scanner;
use super::table_models::ModelId;
use crate::btree::{BtreePage, Cell, Field, Freeblock, parse_fields, serial_len};
use crate::format::{TreeKind, Value, varint, varint_len};
use crate::schema::{Index, KeySource, ObjectId};
use crate::survey::{Fit, Key};

/// The bytes that a freeblock's header takes.
const LOST: usize = 4;
/// The serial types of NULL and the numbers.
const NUMBERS: std::ops::Range<u64> = 0..10;
/// An entry of more fields is not rebuilt.
const MOST_FIELDS: usize = 32;
/// Away from its index's pages, a shorter entry turns up by chance.
const TELLING_BYTES: usize = 8;
/// How far above twice the highest live rowid a lost one is looked for.
const ROWID_SLACK: i64 = 1024;

impl Scanner<'_> {
    /// Takes the cells that a dead index page's pointers lead to.
    pub fn read_listed_entries(&mut self, cells: &[Cell]) {
        // A log has many images of a page, which repeat most of its live entries.
        let (pages, page) = (&self.survey.pages, self.image_ref.number());
        let live = pages.pager.page(page).filter(|_| pages.ownership(page).is_live());
        let live = live.as_ref().and_then(|image| BtreePage::parse(&image.bytes, 0, self.geometry));
        let live: HashSet<_> =
            live.iter().flat_map(|btree| btree.cells().map(|cell| cell.local(btree.bytes))).collect();
        let (mut fields, first) = (Vec::new(), self.scanned.entries.len());
        let mut common: Option<Vec<ObjectId>> = None;
        for cell in cells.iter().filter(|cell| cell.overflow.is_none()) {
            if parse_fields(cell.local(self.page), cell.payload_len, &mut fields) {
                let indexes = common.get_or_insert_with(|| self.indexes_for(&fields, true));
                indexes.retain(|&id| self.fit(id, &fields) != Fit::No);
                if !live.contains(cell.local(self.page)) {
                    self.add_intact_entry(cell, &fields, Vec::new(), false, Confidence::High);
                }
            }
        }
        let common = common.unwrap_or_default();
        self.scanned.entries.truncate(if common.is_empty() { first } else { usize::MAX });
        self.scanned.entries[first..].iter_mut().for_each(|entry| entry.indexes.clone_from(&common));
    }

    /// Takes a cell that has its header, if it is an index's. True if it cannot be a row of the `fitting` tables.
    pub fn read_intact_entry(
        &mut self,
        layout: &CellLayout,
        fields: &[Field],
        chained: bool,
        fitting: &[ModelId],
    ) -> bool {
        let cell = &layout.cell;
        if layout.kind != TreeKind::Index || cell.overflow.is_some() {
            return false;
        }
        let indexes = self.indexes_for(fields, chained);
        let is_at_home = self.page_index.is_some_and(|id| indexes == [id]);
        let is_stray = cell.payload_len < TELLING_BYTES || fitting.iter().any(|&id| self.is_tied_to(id));
        if indexes.is_empty() || (!is_at_home && is_stray) {
            return false;
        }
        let confidence = match self.ending(layout, fields) {
            Some(Ending::Exact) if is_at_home => Confidence::High,
            Some(Ending::Exact) if fitting.is_empty() => Confidence::Medium,
            Some(Ending::Near) if is_at_home => Confidence::Low,
            _ => return false,
        };
        self.add_intact_entry(cell, fields, indexes, chained, confidence);
        !fitting.iter().any(|&id| self.is_tied_to(id))
    }

    /// Takes the entry from a freeblock's header to the limit, if the page is an index's and one reading makes sense.
    pub fn read_overwritten_entry(&mut self, block: &Freeblock, chained: bool) -> bool {
        let Some((id, index)) = self.page_index.and_then(|id| Some((id, self.survey.schema.index(id)?))) else {
            return false;
        };
        let span = block.start..self.limit.min(block.end);
        let mut readings = self.cuts(&span, index.parts.len());
        readings.retain(|fields| self.fit(id, fields) == Fit::Good && self.makes_sense_as_entry(index, fields));
        if readings.len() > 1 {
            readings.retain(|fields| !self.is_of_live_row(index, fields));
        }
        let Ok([fields]) = <[_; 1]>::try_from(readings) else { return false };
        // A later cell may have taken its end, and only types of a fixed size would show that.
        let confidence =
            if fields.iter().take(2).any(|it| it.serial >= 12) { Confidence::Low } else { Confidence::Medium };
        let (image_ref, region) = (self.index, self.region(chained));
        self.scanned.entries.push(EntryHit { image_ref, span, fields, indexes: vec![id], region, confidence });
        true
    }

    fn add_intact_entry(
        &mut self,
        cell: &Cell,
        fields: &[Field],
        indexes: Vec<ObjectId>,
        chained: bool,
        confidence: Confidence,
    ) {
        let fields = fields.iter().map(|field| Field { start: cell.local_start + field.start, ..*field }).collect();
        let (image_ref, span, region) = (self.index, cell.span(), self.region(chained));
        self.scanned.entries.push(EntryHit { image_ref, span, fields, indexes, region, confidence });
    }

    fn fit(&self, index: ObjectId, fields: &[Field]) -> Fit {
        self.survey.trees.get(index).map_or(Fit::No, |tree| tree.expected.fit_record(fields))
    }

    /// `among_cells` is as for a row: the page's own index may then hold odd types.
    fn indexes_for(&self, fields: &[Field], among_cells: bool) -> Vec<ObjectId> {
        let least = if among_cells { Fit::OddTypes } else { Fit::Good };
        match self.page_index.filter(|&id| self.fit(id, fields) >= least) {
            Some(id) => vec![id],
            None => self.models.indexes_fitting(fields).collect(),
        }
    }

    /// Every way to read `span` as a cell of `width` fields whose first bytes are lost.
    fn cuts(&self, span: &std::ops::Range<usize>, width: usize) -> Vec<Vec<Field>> {
        let size_len = if span.len() <= 0x80 { 1 } else { 2 };
        let payload = span.len() - size_len;
        let is_local = self.geometry.local_len(TreeKind::Index, payload) == payload;
        if !(2..=MOST_FIELDS).contains(&width) || span.len() <= LOST || !is_local {
            return Vec::new();
        }
        let types_at = span.start + size_len + 1;
        let of_len = |len: usize| {
            let numbers = NUMBERS.filter(move |&serial| serial_len(serial) == Some(len));
            numbers.chain([12, 13].map(|base| base + 2 * len as u64))
        };
        let mut cuts = Vec::new();
        // How many types are lost, and how many bytes they took.
        for (count, bytes) in if size_len == 1 { [(2, 2), (1, 2)] } else { [(1, 1), (1, 2)] } {
            let Some((visible, body)) = self.serials_at(types_at + bytes, width - count, span.end) else { continue };
            let mut lens = visible.iter().map(|&serial| serial_len(serial));
            let Some(rest) = lens.try_fold(span.end - body, |rest, len| rest.checked_sub(len?)) else { continue };
            let mut lost: Vec<Vec<u64>> = of_len(rest).filter(|_| count == 1).map(|only| vec![only]).collect();
            // Nothing would show where one text ends and the next starts, so one of two must be a number.
            for number in NUMBERS.filter(|_| count == 2) {
                for other in serial_len(number).and_then(|len| rest.checked_sub(len)).into_iter().flat_map(of_len) {
                    lost.push(vec![other, number]);
                    lost.extend((other >= 12).then(|| vec![number, other]));
                }
            }
            let second_byte_survives = types_at + bytes > span.start + LOST;
            lost.retain(|serials| {
                serials.iter().map(|&serial| varint_len(serial)).sum::<usize>() == bytes
                    && (!second_byte_survives || u64::from(self.page[span.start + LOST]) == serials[0] & 0x7f)
            });
            cuts.extend(lost.into_iter().map(|serials| fields_from(body, serials.iter().chain(&visible))));
        }
        cuts
    }

    /// `count` serial types, and where they end.
    fn serials_at(&self, mut at: usize, count: usize, end: usize) -> Option<(Vec<u64>, usize)> {
        let mut serials = Vec::with_capacity(count);
        for _ in 0..count {
            let (serial, len) = varint(self.page.get(at..end)?)?;
            serials.push(serial);
            at += len;
        }
        (at <= end).then_some((serials, at))
    }

    fn makes_sense_as_entry(&self, index: &Index, fields: &[Field]) -> bool {
        let Some(model) = self.models.of_tree(index.table).map(|id| self.models.get(id)) else { return false };
        let last_page = self.survey.trees.get(index.table).and_then(|tree| tree.units.last());
        let last_page = last_page.map(|unit| self.survey.pages.summary(unit.page)).filter(|it| it.has_rowids());
        let highest = last_page.map_or(i32::MAX.into(), |it| it.last.saturating_mul(2).saturating_add(ROWID_SLACK));
        let unknown = ValueProfile::default();
        index.parts.iter().zip(fields).all(|(part, field)| {
            let Some(value) = field.value(self.page) else { return false };
            let profile = match part.source {
                KeySource::Column(column) if model.table.rowid_alias != Some(column) && model.samples > 0 => {
                    model.table.fields.iter().position(|&it| it == column).map(|at| &model.profile[at])
                }
                _ => None,
            };
            let is_usual = match profile {
                Some(profile) => profile.has_serial(field) && profile.is_typical(&value),
                None => {
                    part.source != KeySource::Rowid
                        || matches!(value, Value::Integer(it) if (1..=highest).contains(&it))
                }
            };
            // SQLite has types of their own for 0 and 1.
            let is_shortest = field.serial != 1 || !matches!(value, Value::Integer(0 | 1));
            is_usual && is_shortest && profile.unwrap_or(&unknown).is_sane(field, &value, self.geometry.encoding)
        })
    }

    fn is_of_live_row(&self, index: &Index, fields: &[Field]) -> bool {
        let rowid = fields.last().and_then(|last| last.value(self.page)?.whole_number());
        let tree = self.survey.trees.get(index.table).filter(|tree| tree.order.is_none());
        tree.zip(rowid).is_some_and(|(tree, rowid)| tree.find(&self.survey.pages, &Key::Rowid(rowid)).is_some())
    }
}

/// The fields of values that start at `start`.
fn fields_from<'a>(mut start: usize, serials: impl Iterator<Item = &'a u64>) -> Vec<Field> {
    let field = |&serial: &u64| {
        let field = Field { serial, start, len: serial_len(serial).unwrap_or(0) };
        start += field.len;
        field
    };
    serials.map(field).collect()
}
