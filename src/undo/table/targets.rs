//! The tables that get their rows back, and the schema that has the dropped ones again.

use foldhash::HashSet;

use crate::carve::{SchemaRemains, unique_keys};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding};
use crate::format::{FileSettings, Value};
use crate::plan::{Contents, Edits, Plan, RecoveryOptions, key_of};
use crate::resolve::read_hints;
use crate::rows::TableFillers;
use crate::schema::{Entry, ObjectId, Role, Schema, Table};
use crate::survey::{ExpectedShape, Key, KeyOrder};

pub struct Target {
    pub name: String,
    /// As the output has it.
    pub table: Table,
    /// `None` if it was dropped.
    pub live: Option<ObjectId>,
    pub expected: ExpectedShape,
    pub settings: FileSettings,
    pub fillers: TableFillers,
    unique: Vec<(KeyOrder, Vec<usize>)>,
}

impl Target {
    pub fn key(&self, rowid: Option<i64>, values: &[Option<Value<'_>>]) -> Option<Key> {
        let known: Vec<_> = values.iter().map_while(|value| value.as_ref().map(Value::borrowed)).collect();
        key_of(&self.table, &self.settings, rowid, &known)
    }

    /// Whether a row has the values that tell it from the live rows, and those that join it to its parents.
    pub fn knows_keys_of(&self, values: &[Option<Value<'_>>]) -> bool {
        let refers =
            |field: usize| self.table.foreign_keys.iter().any(|key| key.columns.contains(&self.table.fields[field]));
        let is_key = |&field: &usize| {
            let is_generated = self.table.columns[self.table.fields[field]].expression.is_some();
            is_generated || refers(field) || self.unique.iter().any(|(_, fields)| fields.contains(&field))
        };
        (0..values.len()).filter(is_key).all(|field| values[field].is_some())
    }

    /// The entry that a row has in each unique index. `value` gives its fields.
    pub fn unique_entries<'v>(&self, value: impl Fn(usize) -> Option<Value<'v>>) -> Vec<(usize, Key)> {
        let entry = |(at, (order, fields)): (usize, &(KeyOrder, Vec<usize>))| {
            let values = fields.iter().map(|&field| value(field).filter(|value| !value.is_null()));
            Some((at, order.key(&values.collect::<Option<Vec<_>>>()?)?))
        };
        self.unique.iter().enumerate().filter_map(entry).collect()
    }
}

/// What `--schema` and the backups have on those of the tables that are gone. Each goes by the first that has it.
pub fn supplied_definitions(plan: &Plan, names: &[String], options: &RecoveryOptions) -> Result<Vec<Entry>> {
    let gone: Vec<_> = names.iter().filter(|name| plan.schema().find(name).is_none()).collect();
    if gone.is_empty() {
        return Ok(Vec::new());
    }
    let backups = plan.backups_of(None).map(|backup| entries(backup.schema()));
    let files: Vec<_> = [read_hints(&options.read)?.entries].into_iter().chain(backups).collect();
    let of_table = |name: &String| {
        let file = files.iter().find(|file| file.iter().any(|entry| entry.name.eq_ignore_ascii_case(name)));
        let own = file.into_iter().flatten().filter(|entry| entry.table_name.eq_ignore_ascii_case(name));
        own.map(|entry| Entry { root: None, borrowed: false, ..entry.clone() }).collect::<Vec<_>>()
    };
    Ok(gone.into_iter().flat_map(of_table).collect())
}

fn entries(schema: &Schema) -> Vec<Entry> {
    schema.objects().map(|(_, object)| object.entry.clone()).collect()
}

/// Also gives `edits` the schema with the dropped tables, if there are any.
pub fn find(
    plan: &Plan,
    names: &[String],
    remains: &SchemaRemains<'_>,
    supplied: &[Entry],
    edits: &mut Edits,
) -> Result<Vec<Target>> {
    let (today, path) = (plan.schema(), plan.survey.pages.pager.source.main.path());
    let mut rows = entries(today);
    let identity = |entry: &Entry| (entry.kind == "trigger", entry.name.to_ascii_lowercase());
    let mut taken: HashSet<_> = rows.iter().map(identity).collect();
    for name in names.iter().filter(|name| today.find(name).is_none()) {
        let Some(table) = remains.dropped_table(name) else {
            let cause = format!("it has no table named {name}, and no definition of a dropped one survives");
            let next_step = "Check the name with `inspect`, or give its CREATE TABLE with --schema or a --backup.";
            return Err(Error::new(ErrorKind::Usage, path, cause, next_step));
        };
        let belongs =
            |entry: &&Entry| entry.table_name.eq_ignore_ascii_case(name) && matches!(&*entry.kind, "index" | "trigger");
        let dependents = remains.schema_rows().iter().chain(supplied).filter(belongs).filter(|it| it.sql.is_some());
        let all = [table].into_iter().chain(dependents.map(|entry| Entry { root: None, ..entry.clone() }));
        rows.extend(all.filter(|entry| taken.insert(identity(entry))));
    }
    let with_dropped = (rows.len() > today.objects().count()).then(|| Schema::build(rows, today.encoding()).0);
    let schema = with_dropped.as_ref().unwrap_or(today);

    let mut targets = Vec::<Target>::new();
    for name in names {
        let Some((id, table)) = schema.find(name).and_then(|id| table_with_rows(schema, id)) else {
            let cause = format!("{name} is no table that holds rows of its own");
            return Err(Error::new(ErrorKind::Usage, path, cause, "Name the table from which the rows were deleted."));
        };
        let (name, live) = (schema.name(id).to_owned(), today.find(schema.name(id)));
        if targets.iter().all(|target| target.name != name) {
            edits.findings.extend(live.is_none().then(|| recreated(schema, &name)));
            let (expected, unique) = (ExpectedShape::of_table(table, false), unique_keys(schema, table));
            let fillers = live.map(|id| plan.fillers_for(id)).unwrap_or_default();
            targets.push(Target {
                name,
                table: table.clone(),
                live,
                expected,
                settings: plan.settings(),
                fillers,
                unique,
            });
        }
    }
    edits.schema = with_dropped.as_ref().map(entries);
    Ok(targets)
}

/// The table itself, or the one in which a full-text table keeps its text.
fn table_with_rows(schema: &Schema, id: ObjectId) -> Option<(ObjectId, &Table)> {
    let content = schema.virtual_table(id).and_then(|it| it.shadows.iter().find(|(suffix, _)| suffix == "content"));
    let table = content.map_or(id, |&(_, content)| content);
    schema.table(table).filter(|it| it.role == Role::User || content.is_some()).map(|found| (table, found))
}

fn recreated(schema: &Schema, table: &str) -> Finding {
    let own = schema.objects().map(|(_, object)| &object.entry).filter(|it| it.table_name.eq_ignore_ascii_case(table));
    let others = own.filter(|it| it.kind != "table" && it.sql.is_some()).map(|it| format!("{} {}", it.kind, it.name));
    let others = Vec::from_iter(others).join(", ");
    let with = if others.is_empty() { "no index or trigger".to_owned() } else { others };
    let message = format!("table {table} was created again, with {with}; check that this is what it had");
    Finding::new(Code::RowsUndeleted, message).owner(table)
}
