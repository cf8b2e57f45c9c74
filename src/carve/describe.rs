//! From a hit to the record that is returned: its values in declared order, its status and its provenance.

use super::cell_layout::Hit;
use super::dedupe::Kept;
use super::evidence::Evidence;
use super::record::{FORMAT_VERSION, Fragment, Record, Status, Value, WalPosition};
use super::table_models::{ModelId, SCHEMA_MODEL, TableModel};
use crate::btree::{Class, Field, leading_values};
use crate::format::{self, Encoding};
use crate::pager::Place;
use crate::report::FileRole;
use crate::schema::{Affinity, Generated};
use crate::survey::Key;

/// The shortest start of a value that is worth returning, and the shortest value that is worth it alone.
const MEANINGFUL_BYTES: usize = 8;

impl Evidence {
    /// Whether enough is left of a record to mean something.
    pub fn is_meaningful(&self, hit: &Hit) -> bool {
        self.with_record(hit, |fields, record| {
            let known = hit.known(&fields, record.len());
            let values = || fields[known.clone()].iter().filter(|field| field.serial != 0);
            let has_alias = hit.models.iter().any(|&id| self.models.get(id).table.rowid_alias.is_some());
            let count = values().count() + usize::from(has_alias && hit.layout.cell.rowid.is_some());
            let long = values().any(|field| field.len >= MEANINGFUL_BYTES);
            match known.end == fields.len() {
                true if hit.layout.cell.rowid.is_some() => count > 0,
                true => count > 1 || (long && known.start == 0),
                false => count > 1 || (count > 0 && has_alias && hit.layout.cell.overflow.is_some()),
            }
        })
    }

    pub fn describe(&self, kept: &Kept) -> Record {
        let (hit, pager) = (&kept.hit, &self.survey.pages.pager);
        let image_ref = self.image_ref(hit);
        let named: Vec<_> = hit.models.iter().map(|&id| self.models.get(id)).filter(|it| it.name.is_some()).collect();
        let (row, status) = self.with_record(hit, |fields, record| {
            let stored = Stored { hit, fields: &fields, record, encoding: pager.geometry.encoding };
            let row =
                named.iter().map(|model| Some(stored.as_row(model))).reduce(|a, b| a?.agreed_with(b?, fields.len()));
            (row.flatten().unwrap_or_else(|| stored.as_fields()), self.status(kept, &stored))
        });
        let mut names: Vec<_> = named.iter().filter_map(|model| model.name.clone()).collect();
        names.sort_unstable();
        names.dedup();
        let (file, frame) = match image_ref.place {
            Place::Main => (FileRole::Main, None),
            Place::WalFrame(at) => {
                let frame = pager.logs.frame(at);
                (if frame.is_some_and(|it| it.in_wal2) { FileRole::Wal2 } else { FileRole::Wal }, frame)
            }
            Place::JournalRecord(_) => (FileRole::Journal, None),
        };
        Record {
            version: FORMAT_VERSION,
            table: if names.len() == 1 { names.pop() } else { None },
            candidates: names,
            table_dropped: !named.is_empty() && named.iter().all(|model| model.is_dropped()),
            rowid: hit.layout.cell.rowid,
            columns: row.columns,
            values: row.values,
            partial: row.partial,
            fragments: row.fragments,
            status,
            confidence: hit.confidence,
            file,
            page: image_ref.page.map(|page| page.get()),
            offset: pager.locate(image_ref.number(), image_ref.place).map_or(0, |(_, at)| at)
                + hit.layout.cell.start as u64,
            region: hit.region,
            wal: frame.map(|frame| WalPosition {
                frame: frame.number,
                generation: frame.generation,
                commit: frame.committed.then_some(frame.transaction),
            }),
            copies: kept.copies,
        }
    }

    fn status(&self, kept: &Kept, stored: &Stored<'_>) -> Status {
        if self.image_ref(&kept.hit).uncommitted {
            return Status::Uncommitted;
        }
        let mut each = kept.hit.models.iter().map(|&id| self.status_in(id, kept, stored));
        let first = each.next().unwrap_or(Status::Deleted);
        if each.all(|status| status == first) { first } else { Status::Undetermined }
    }

    fn status_in(&self, id: ModelId, kept: &Kept, stored: &Stored<'_>) -> Status {
        let (survey, model) = (&self.survey, self.models.get(id));
        let value = |field: usize| stored.value(field);
        if id == SCHEMA_MODEL {
            let name = value(1).map(|name| convert(name, stored.encoding));
            let is_live = matches!(name, Some(Value::Text(name)) if survey.schema.find(&name).is_some());
            return if is_live { Status::Superseded } else { Status::Deleted };
        }
        let Some(tree) = model.tree.and_then(|tree| survey.trees.get(tree)) else { return Status::Deleted };
        let key = match &tree.order {
            None => kept.hit.layout.cell.rowid.map(Key::Rowid),
            Some(order) => order.key(&(0..order.width()).map_while(value).collect::<Vec<_>>()),
        };
        let key = key.filter(|_| tree.is_ordered());
        let is_same_row = |(page, cell)| {
            if model.table.rowid_alias.is_some() || model.table.key.is_some() {
                return Some(true);
            }
            // A rowid that no column names is given out again, so the rows must have more in common.
            let image = survey.pages.pager.page(page)?;
            let live = leading_values(&survey.pages.pager, &image.bytes, &cell, usize::MAX, &mut Vec::new())?;
            let same = |at: usize| live.get(at).is_some_and(|live| !live.is_null() && value(at).as_ref() == Some(live));
            let mut key = (0..live.len())
                .filter(|&at| model.table.fields.get(at).is_some_and(|it| model.table.primary_key.contains(it)));
            Some(if model.table.primary_key.is_empty() {
                live.len() == 1 || (0..live.len()).any(same)
            } else {
                key.all(same)
            })
        };
        let live = key.as_ref().and_then(|key| tree.find(&survey.pages, key));
        let in_doubt = self.lost.get(&tree.id).is_some_and(|lost| key.as_ref().is_none_or(|key| lost.contains(key)));
        match live {
            Some(row) if is_same_row(row) == Some(true) => Status::Superseded,
            None if key.is_none() && kept.has_successor => Status::Superseded,
            None if in_doubt => Status::Undetermined,
            _ => Status::Deleted,
        }
    }
}

/// A record's fields, and as many of its bytes as are believed.
struct Stored<'a> {
    hit: &'a Hit,
    fields: &'a [Field],
    record: &'a [u8],
    encoding: Encoding,
}

struct Row {
    columns: Vec<String>,
    values: Vec<Value>,
    fragments: Vec<Fragment>,
    partial: bool,
}

impl Stored<'_> {
    fn value(&self, field: usize) -> Option<format::Value<'_>> {
        self.fields.get(field).filter(|_| field > 0 || !self.hit.layout.first_unknown)?.value(self.record)
    }

    fn converted(&self, field: usize) -> Value {
        self.value(field).map_or(Value::Unknown, |value| convert(value, self.encoding))
    }

    /// The start of the value in which the believed bytes end. `column` places a field in the row.
    fn fragments(&self, column: impl Fn(usize) -> Option<usize>) -> Vec<Fragment> {
        let at = self.hit.known(self.fields, self.record.len()).end;
        let fragment = || {
            let field = self.fields.get(at).filter(|field| field.serial >= 12)?;
            let bytes = self.record.get(field.start..).filter(|bytes| bytes.len() >= MEANINGFUL_BYTES)?;
            let start = match field.class() {
                Class::Text => Value::Text(self.encoding.decode(bytes).trim_end_matches('\u{fffd}').to_owned()),
                _ => Value::Blob(bytes.to_vec()),
            };
            Some(Fragment { column: column(at)?, start })
        };
        fragment().into_iter().collect()
    }

    fn as_fields(&self) -> Row {
        let values: Vec<_> = (0..self.fields.len()).map(|field| self.converted(field)).collect();
        Row { columns: Vec::new(), partial: values.contains(&Value::Unknown), values, fragments: self.fragments(Some) }
    }

    fn as_row(&self, model: &TableModel) -> Row {
        let table = &model.table;
        let mut values = vec![Value::Unknown; table.columns.len()];
        for (field, &at) in table.fields.iter().enumerate() {
            let Some(column) = table.columns.get(at) else { continue };
            let value = match &column.default {
                _ if table.rowid_alias == Some(at) => self.hit.layout.cell.rowid.map_or(Value::Unknown, Value::Integer),
                Some(default) if field >= self.fields.len() => convert(default.borrowed(), self.encoding),
                _ => self.converted(field),
            };
            values[at] = match value {
                Value::Integer(number) if column.affinity == Affinity::Real => Value::Real(number as f64),
                value => value,
            };
        }
        let mut stored = table.columns.iter().zip(&values).filter(|(column, _)| column.generated != Generated::Virtual);
        Row {
            partial: stored.any(|(_, value)| *value == Value::Unknown),
            columns: table.columns.iter().map(|column| column.name.clone()).collect(),
            fragments: self.fragments(|field| table.fields.get(field).copied()),
            values,
        }
    }
}

impl Row {
    /// What two tables' readings of one record have in common; `None` if not even the number of columns.
    fn agreed_with(mut self, mut other: Self, fields: usize) -> Option<Self> {
        // Columns that only one of them had added since hold nothing of the record.
        let common = self.values.len().min(other.values.len());
        if common >= fields && self.columns.iter().zip(&other.columns).all(|(a, b)| a == b) {
            for row in [&mut self, &mut other] {
                row.values.truncate(common);
                row.columns.truncate(common);
            }
        }
        for (own, theirs) in self.values.iter_mut().zip(&other.values).filter(|(own, theirs)| own != theirs) {
            *own = match (&*own, theirs) {
                // Whether a whole number is a float depends on the column. It is returned as it is stored.
                (Value::Real(real), Value::Integer(whole)) | (Value::Integer(whole), Value::Real(real))
                    if *whole as f64 == *real =>
                {
                    Value::Integer(*whole)
                }
                _ => {
                    self.partial = true;
                    Value::Unknown
                }
            };
        }
        self.fragments.retain(|fragment| other.fragments.contains(fragment));
        if self.columns != other.columns {
            self.columns.clear();
        }
        (self.values.len() == other.values.len()).then_some(self)
    }
}

pub fn convert(value: format::Value<'_>, encoding: Encoding) -> Value {
    match value {
        format::Value::Null => Value::Null,
        format::Value::Integer(number) => Value::Integer(number),
        format::Value::Real(number) => Value::Real(number),
        format::Value::Blob(bytes) => Value::Blob(bytes.into_owned()),
        format::Value::Text(bytes) => {
            let text = encoding.decode(&bytes);
            let lossless = !text.contains('\u{fffd}') && (encoding == Encoding::Utf8 || bytes.len() % 2 == 0);
            if lossless || encoding.encode(&text) == *bytes {
                Value::Text(text.into_owned())
            } else {
                Value::InvalidText(bytes.into_owned())
            }
        }
    }
}
