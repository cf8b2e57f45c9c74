//! Rows and values from a table's indexes.

use crate::format::Value;
use crate::plan::pick::{Data, Pick, Unknown};
use crate::plan::table::{Reading, Rules, TablePlan};
use crate::report::Origin;

/// Fills the unknown fields of surviving rows.
pub fn complete_rows(table: &mut TablePlan) {
    for (key, pick) in table.picks.iter_mut().filter(|(_, pick)| !pick.unknown.is_empty()) {
        if let Some(testimony) = table.witnesses.rows.get(key).filter(|testimony| !testimony.is_split) {
            pick.complete(Origin::Index, |field| testimony.value(field));
        }
    }
}

/// Adds the missing rows that the indexes know: those that they know `wholly`, or else all the others.
pub fn add_rows(rules: &Rules<'_>, table: &mut TablePlan, wholly: bool) {
    // Among pages of two ages an entry may be a deleted row's.
    if rules.survey.mixed_ages {
        return;
    }
    let mut added = Vec::new();
    for (key, testimony) in table.witnesses.rows.iter().filter(|(key, it)| !it.values.is_empty() && table.lacks(key)) {
        let unknown: Vec<_> =
            rules.fields().filter(|&field| testimony.value(field).is_none()).map(Unknown::entirely).collect();
        if wholly && !unknown.is_empty() {
            continue;
        }
        let values = (0..rules.table.fields.len())
            .map(|field| testimony.value(field).map(Value::into_owned).unwrap_or_default());
        let doubt = testimony.is_split.then_some("its indexes disagree on a value");
        let mut row = Reading { values: values.collect(), unknown, doubt, breach: None };
        rules.conform(&mut row);
        let Reading { values, unknown, doubt, breach: None } = row else { continue };
        added.push((key.clone(), Pick { unknown, doubt, ..Pick::new(Data::Values(values), None, Origin::Index) }));
    }
    table.picks.extend(added);
}
