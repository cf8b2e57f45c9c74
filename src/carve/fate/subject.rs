//! A dead record as a row of one table that it may be from.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::likeness::{Likeness, LiveTable, Probe};
use crate::carve::dedupe::Kept;
use crate::carve::evidence::Evidence;
use crate::carve::table_models::{ModelId, SCHEMA_MODEL, TableModel};

/// A record that more tables could hold is compared with none.
const MOST_CANDIDATES: usize = 8;

pub struct Subject {
    /// The definition that it was written under.
    pub model: ModelId,
    /// The live table that this is or has become.
    pub live: Option<ModelId>,
    pub likeness: Likeness,
}

/// The live tables that dead records were compared with.
pub type LiveTables<'a> = BTreeMap<ModelId, LiveTable<'a>>;

/// The subjects of each record.
pub fn compare<'a>(evidence: &'a Evidence<'a>, kept: &[Kept]) -> (Vec<Vec<Subject>>, LiveTables<'a>) {
    let (survey, models) = (evidence.survey, &evidence.models);
    let candidates =
        |kept: &Kept| Some(kept.hit.models.clone()).filter(|it| it.len() <= MOST_CANDIDATES).unwrap_or_default();
    // For each definition, the live table and where its fields were then.
    let mut layouts = BTreeMap::new();
    for id in kept.iter().flat_map(candidates) {
        layouts.entry(id).or_insert_with(|| {
            let live = if models.get(id).tree.is_some() { id } else { models.successor(id, survey)? };
            Some((live, earlier_fields(models.get(live), models.get(id))))
        });
    }
    let mut tables = LiveTables::new();
    for &(id, _) in layouts.values().flatten().filter(|(id, _)| *id != SCHEMA_MODEL) {
        let tree = models.get(id).tree.and_then(|tree| survey.trees.get(tree)).filter(|tree| tree.order.is_none());
        if let Some(tree) = tree.filter(|_| !tables.contains_key(&id)) {
            tables.insert(id, LiveTable::of(survey, &models.get(id).table, tree));
        }
    }
    let probe = |Kept { hit, .. }: &Kept, id: ModelId| {
        let (live, fields) = layouts[&id].as_ref()?;
        let (table, definition) = (tables.get(live).filter(|it| !it.rowids.is_empty())?, &models.get(id).table);
        let is_surely_gone = definition.rowid_alias.is_some()
            && table.has_no_unique_key()
            && hit.layout.cell.rowid.is_some_and(|rowid| !table.has(rowid));
        (!is_surely_gone)
            .then(|| evidence.with_stored(hit, |stored| table.probe(|at| stored.value_in(definition, fields[at]?))))
    };
    let probes: Vec<Vec<(ModelId, Probe)>> = (kept.par_iter())
        .map(|kept| candidates(kept).into_iter().map(|id| (id, probe(kept, id).unwrap_or_default())).collect())
        .collect();
    let live_of = |id: &ModelId| layouts[id].as_ref().map(|(live, _)| *live);
    let mut by_table: BTreeMap<_, Vec<_>> = BTreeMap::new();
    probes.iter().flatten().for_each(|(id, probe)| by_table.entry(live_of(id)).or_default().push(probe));
    for (&id, table) in &mut tables {
        table.look_up(survey, by_table.remove(&Some(id)).unwrap_or_default().into_iter());
    }
    let subject = |(model, probe): &(ModelId, Probe)| {
        let live = live_of(model);
        let likeness = live.and_then(|live| tables.get(&live)).map(|table| table.compare(probe)).unwrap_or_default();
        Subject { model: *model, live, likeness }
    };
    (probes.par_iter().map(|probes| probes.iter().map(subject).collect()).collect(), tables)
}

/// For each field of `live`, the field of `earlier` that has the column of its name.
fn earlier_fields(live: &TableModel, earlier: &TableModel) -> Vec<Option<usize>> {
    let name = |model: &TableModel, field| Some(model.column(field)?.name.to_ascii_lowercase());
    let fields: BTreeMap<_, _> =
        (0..earlier.table.fields.len()).rev().map(|field| (name(earlier, field), field)).collect();
    (0..live.table.fields.len()).map(|field| fields.get(&name(live, field)).copied()).collect()
}
