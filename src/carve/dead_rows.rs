//! The dead rows of tables as they were stored, for putting them back.

use super::carving::Carving;
use super::cell_layout::Hit;
use super::dedupe::Kept;
use super::evidence::Evidence;
use super::fate::Fate;
use super::options::Options;
use super::record::{Confidence, Kind, Location, Region, RowidSource, Status};
use super::table_models::{ModelId, TableModel};
use crate::audit::PageAudit;
use crate::error::Result;
use crate::format::Value;
use crate::progress::Progress;
use crate::schema::{Entry, Table};
use crate::survey::Survey;

/// What shows that a record is the last version of its row, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recency {
    /// It lies in a page's gap, as a copy from any time may.
    Unknown,
    /// Its own cell was freed, or its page.
    Freed,
    /// It was in use in the tree that the table had when it was emptied or dropped.
    InLastTree,
    /// The log shows this version being deleted.
    Logged,
}

pub struct DeadRow<'a> {
    /// The definition that it was written under; `None` if it could be another table's.
    pub table: Option<&'a Table>,
    pub rowid: Option<i64>,
    /// What told the rowid, if its cell has lost it.
    pub rowid_from: Option<RowidSource>,
    /// For each field of `table`; `None` where it is lost.
    pub values: Vec<Option<Value<'static>>>,
    pub status: Status,
    pub confidence: Confidence,
    pub recency: Recency,
    /// It has no rowid, but its page shows that it is no earlier version of another row.
    pub stands_alone: bool,
    pub deleted_by: Option<u32>,
    pub place: Location,
}

/// The definitions that free space still holds. Knowing them is the first step to the rows.
pub struct SchemaRemains<'a>(Evidence<'a>);

pub struct DeadRows<'a>(Carving<'a>);

fn is_named(model: &TableModel, name: &str) -> bool {
    model.name.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

impl<'a> SchemaRemains<'a> {
    /// `supplied` are schema rows from elsewhere, for dropped tables.
    pub fn find(survey: &'a Survey, pages: &PageAudit, supplied: &[Entry]) -> Self {
        Self(Evidence::gather(survey, pages, supplied))
    }

    /// The longest definition of a table that is gone.
    pub fn dropped_table(&self, name: &str) -> Option<Entry> {
        let models = &self.0.models;
        let (_, model) = models.iter().find(|(_, model)| model.is_dropped() && is_named(model, name))?;
        let name = model.name.as_deref()?;
        Some(Entry::new("table", name, name, model.sql.clone()))
    }

    /// Every schema row in free space, the longest first.
    pub fn schema_rows(&self) -> &[Entry] {
        &self.0.schema_rows
    }

    pub fn rows_of(self, tables: Vec<String>, progress: &dyn Progress) -> Result<DeadRows<'a>> {
        let options = Options { tables, min_confidence: Confidence::Low, kinds: vec![Kind::Row], ..Options::default() };
        Carving::new(self.0, &options, progress).map(DeadRows)
    }
}

impl DeadRows<'_> {
    pub fn warnings(&self) -> &[String] {
        &self.0.summary.warnings
    }

    /// Whether nearly all free space is zeroed, as `secure_delete` leaves it.
    pub fn is_wiped(&self) -> bool {
        self.0.summary.wiped
    }

    /// The records that are or could be from this table.
    pub fn of_table(&self, name: &str) -> impl Iterator<Item = DeadRow<'_>> {
        let models = &self.0.evidence.models;
        let is_own = move |id: &ModelId| is_named(models.get(*id), name);
        self.0.rows.iter().filter(move |(kept, _)| kept.hit.models.iter().any(is_own)).map(move |(kept, fate)| {
            // Two definitions of one table give its values the same meaning only if they name the fields alike.
            let first = models.get(kept.hit.models[0]);
            let agrees = |&id: &ModelId| {
                let name = |model: &TableModel, field| model.column(field).map(|column| column.name.clone());
                is_own(&id) && (0..kept.hit.layout.width).all(|at| name(models.get(id), at) == name(first, at))
            };
            self.row(kept, fate, kept.hit.models.iter().all(agrees).then_some(&first.table))
        })
    }

    fn row<'r>(&self, kept: &Kept, fate: &Fate, table: Option<&'r Table>) -> DeadRow<'r> {
        let (evidence, hit) = (&self.0.evidence, &kept.hit);
        let values = table.map(|table| {
            evidence.with_stored(hit, |stored| {
                (0..table.fields.len()).map(|field| stored.value_in(table, field).map(Value::into_owned)).collect()
            })
        });
        let of_hit = |hit: &Hit| match hit.region {
            Region::FreelistLeaf if hit.listed && hit.placed => Recency::InLastTree,
            // The trunk's list has taken the page's pointers, but its parent still says which rowids it had.
            Region::FreelistTrunk if hit.placed && hit.layout.cell.rowid.is_some() => Recency::InLastTree,
            _ if hit.listed || hit.layout.cell.rowid.is_none() => Recency::Freed,
            _ => Recency::Unknown,
        };
        DeadRow {
            table,
            rowid: fate.rowid(kept),
            rowid_from: fate.found_rowid.map(|found| found.from),
            values: values.unwrap_or_default(),
            status: fate.status,
            confidence: hit.confidence,
            recency: if fate.is_last {
                Recency::Logged
            } else {
                kept.hits().map(of_hit).fold(Recency::Unknown, Ord::max)
            },
            stands_alone: fate.stands_alone,
            deleted_by: fate.deleted_by,
            place: evidence.location(hit),
        }
    }
}
