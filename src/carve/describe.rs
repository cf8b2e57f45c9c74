//! From what was found to the record that is returned.

use super::dedupe::Kept;
use super::evidence::Evidence;
use super::fate::Fate;
use super::record::{Confidence, FORMAT_VERSION, Kind, Location, Record, Status, Summary, Trace, Value, file_name};
use super::stored::convert;
use super::traces::{Entry, OverflowRun, Words};
use crate::schema::{KeySource, ObjectId};

#[derive(Clone, Copy)]
pub struct Describer<'a> {
    pub evidence: &'a Evidence<'a>,
    pub summary: &'a Summary,
}

impl Describer<'_> {
    pub fn row(self, kept: &Kept, fate: &Fate) -> Record {
        let (hit, models) = (&kept.hit, &self.evidence.models);
        let named: Vec<_> = hit.models.iter().map(|&id| models.get(id)).filter(|it| it.name.is_some()).collect();
        let row = self.evidence.with_stored(hit, |stored| {
            let rows = named.iter().map(|model| Some(stored.as_row(model)));
            rows.reduce(|a, b| a?.agreed_with(b?, stored.fields.len())).flatten().unwrap_or_else(|| stored.as_fields())
        });
        let mut names: Vec<_> = named.iter().filter_map(|model| model.name.clone()).collect();
        names.sort_unstable();
        names.dedup();
        let others = kept.repeats.iter().map(|hit| self.evidence.location(hit));
        Record {
            table: if names.len() == 1 { names.pop() } else { None },
            candidates: names,
            table_dropped: !named.is_empty() && named.iter().all(|model| model.is_dropped()),
            rowid: hit.layout.cell.rowid,
            columns: row.columns,
            values: row.values,
            partial: row.partial,
            fragments: row.fragments,
            found_rowid: fate.found_rowid,
            deleted_by: fate.deleted_by,
            ..self.blank(Kind::Row, fate.status, hit.confidence, self.evidence.location(hit), others)
        }
    }

    pub fn entry(self, entry: &Entry) -> Record {
        let (hit, schema) = (&entry.hit, &self.evidence.survey.schema);
        let encoding = self.evidence.survey.pages.pager.geometry.encoding;
        let values =
            self.evidence.with_entry(hit, |values| values.into_iter().map(|it| convert(it, encoding)).collect());
        let mut tables: Vec<_> = hit.indexes.iter().filter_map(|&id| Some(schema.index(id)?.table)).collect();
        tables.dedup();
        let trace = Trace {
            table: if let [table] = tables[..] { Some(schema.name(table).to_owned()) } else { None },
            indexes: hit.indexes.iter().map(|&id| schema.name(id).to_owned()).collect(),
            rowid: entry.rowid,
        };
        Record {
            columns: if let [index] = hit.indexes[..] { self.columns_of(index) } else { Vec::new() },
            values,
            trace: Some(trace),
            ..self.blank(Kind::IndexEntry, entry.status, hit.confidence, entry.place, entry.repeats.iter().copied())
        }
    }

    fn columns_of(self, index: ObjectId) -> Vec<String> {
        let schema = &self.evidence.survey.schema;
        let Some((index, table)) = schema.index(index).and_then(|it| Some((it, schema.table(it.table)?))) else {
            return Vec::new();
        };
        let name = |source: &KeySource| match source {
            KeySource::Column(column) => table.columns[*column].name.clone(),
            KeySource::Rowid => "rowid".to_owned(),
            KeySource::Expression(sql) => sql.clone(),
        };
        index.parts.iter().map(|part| name(&part.source)).collect()
    }

    pub fn words(self, words: &Words) -> Record {
        let schema = &self.evidence.survey.schema;
        let columns = schema.virtual_table(words.table).map(|table| table.columns.clone());
        let table = Some(schema.name(words.table).to_owned());
        Record {
            columns: columns.filter(|columns| columns.len() == words.texts.len()).unwrap_or_default(),
            values: words.texts.iter().map(|text| text.clone().map_or(Value::Unknown, Value::Text)).collect(),
            trace: Some(Trace { table, indexes: Vec::new(), rowid: Some(words.rowid) }),
            copies: 1,
            ..self.blank(
                Kind::SearchWords,
                words.status,
                words.confidence,
                words.place,
                words.more_places.iter().copied(),
            )
        }
    }

    pub fn overflow(self, run: &OverflowRun) -> Record {
        let (first, others) = run.places(self.evidence);
        Record {
            values: vec![run.value(self.evidence)],
            trace: Some(Trace::default()),
            copies: 1,
            ..self.blank(Kind::Overflow, Status::Undetermined, Confidence::Medium, first, others)
        }
    }

    /// A record without table or values.
    fn blank(
        self,
        kind: Kind,
        status: Status,
        confidence: Confidence,
        first: Location,
        others: impl Iterator<Item = Location>,
    ) -> Record {
        let places: Vec<_> = [first].into_iter().chain(others).collect();
        let Location { file, page, offset, region, wal } = first;
        Record {
            version: FORMAT_VERSION,
            table: None,
            candidates: Vec::new(),
            table_dropped: false,
            rowid: None,
            columns: Vec::new(),
            values: Vec::new(),
            partial: true,
            fragments: Vec::new(),
            status,
            confidence,
            file,
            page,
            offset,
            region,
            wal,
            copies: places.len() as u32,
            kind,
            trace: None,
            found_rowid: None,
            deleted_by: None,
            places,
            blob_files: Vec::new(),
            tool_version: self.summary.tool_version.clone(),
            sha256: self.summary.files.iter().map(|it| (file_name(it.role).to_owned(), it.sha256.clone())).collect(),
        }
    }
}
