//! Telling like tables apart by their foreign keys: a child's rows name those of its parent.
//!
//! Only texts and blobs count, as like tables share their numbers. A copy of a table shares those too, so this is a guess.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::Case;
use crate::format::{PageNo, Value};
use crate::schema::{ObjectId, Schema};
use crate::survey::entries::find_entries;
use crate::survey::{Mix, Survey, mix, samples};
use crate::thresholds::{COMPARED_RECORDS, MOST_EXAMINED, TELLING_TEXT};

/// Fragments that are asked about. Those beside them can follow by their rowids.
const MOST_CASES: usize = 1 << 14;

/// A table, and a field of its records.
type Field = (ObjectId, usize);

/// Each fragment with a table whose foreign keys, or those of its children, link it to rows that are already placed.
pub fn linked(survey: &Survey, open: &[Case]) -> HashSet<(PageNo, ObjectId)> {
    let mut by_table = BTreeMap::<ObjectId, Vec<PageNo>>::new();
    for case in open.iter().take(MOST_CASES) {
        case.claims.iter().for_each(|claim| by_table.entry(claim.tree).or_default().push(case.top));
    }
    let links = links(&survey.schema).into_iter().filter(|((table, _), _)| by_table.contains_key(table));
    let mut found = HashSet::default();
    for ((table, field), (other, other_field)) in links.take(MOST_EXAMINED) {
        let Some(other) = survey.trees.get(other) else { continue };
        let hashes = |&top: &PageNo| {
            let rows = samples(&survey.pages, top, COMPARED_RECORDS).into_iter();
            rows.filter_map(move |row| Some((top, mix(0, row.values.get(field).filter(|it| is_telling(it))?))))
        };
        let hashes: Vec<_> = by_table[&table].iter().flat_map(hashes).collect();
        let wanted = hashes.iter().map(|&(_, hash)| hash).collect();
        let known = find_entries(&survey.pages, &other.units, &wanted, |row| Some(row.datum(other_field)?.mix(0)));
        found.extend(hashes.into_iter().filter(|(_, hash)| known.contains(hash)).map(|(top, _)| (top, table)));
    }
    found
}

/// The first column of each foreign key and the one that it refers to, in both directions.
fn links(schema: &Schema) -> BTreeSet<(Field, Field)> {
    let field = |id, column: &usize| Some((id, schema.table(id)?.fields.iter().position(|it| it == column)?));
    let keys = schema.tables().flat_map(|(id, table)| table.foreign_keys.iter().map(move |key| (id, key)));
    let links = keys.filter_map(|(child, key)| {
        let (parent, columns) = schema.parent_of(key)?;
        field(child, key.columns.first()?).zip(field(parent, columns.first()?))
    });
    links.flat_map(|(child, parent)| [(child, parent), (parent, child)]).collect()
}

fn is_telling(value: &Value<'_>) -> bool {
    matches!(value, Value::Text(bytes) | Value::Blob(bytes) if bytes.len() >= TELLING_TEXT)
}
