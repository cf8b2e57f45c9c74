//! Telling like tables apart by their foreign keys: a child's rows name those of its parent.
//!
//! Only texts and blobs count, as like tables share their numbers. A copy of a table shares those too, so this is a guess.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::Case;
use crate::format::{PageNo, Value, limits};
use crate::layout::Summary;
use crate::schema::{ObjectId, Schema};
use crate::survey::entries::find_entries;
use crate::survey::{Mix, Survey, mix, samples};
use crate::thresholds::{COMPARED_RECORDS, TELLING_TEXT};

/// Fragments that are asked about. Those beside them can follow by their rowids.
const MOST_CASES: usize = 1 << 14;
/// Foreign keys that are followed. Each reads a whole table.
const MOST_LINKS: usize = 16;

/// A table, and a field of its records.
type Field = (ObjectId, usize);

/// Each fragment with a table whose foreign keys, or those of its children, link it to rows that are already placed.
pub fn linked(survey: &Survey, open: &[Case]) -> HashSet<(PageNo, ObjectId)> {
    let open = &open[..open.len().min(MOST_CASES)];
    let claimants: HashSet<_> = open.iter().flat_map(|case| case.claims.iter().map(|claim| claim.tree)).collect();
    // Like tables mostly have the same foreign keys, and each is followed once.
    let mut tables = BTreeMap::<(usize, Field), Vec<ObjectId>>::new();
    for ((table, field), other) in links(&survey.schema).into_iter().filter(|((it, _), _)| claimants.contains(it)) {
        tables.entry((field, other)).or_default().push(table);
    }
    let mut found = HashSet::default();
    for ((field, other), tables) in tables.into_iter().take(MOST_LINKS) {
        let tops = with_values_of(survey, open, field, other);
        // The leaves of one table do not overlap, so some of these are a copy's, or an archive's.
        if !overlap(survey, &tops) {
            found.extend(
                tables.iter().take(limits::RIVALS).flat_map(|&table| tops.iter().map(move |&top| (top, table))),
            );
        }
    }
    found
}

/// The fragments that have a value in `field` which the rows of another table have too.
fn with_values_of(survey: &Survey, open: &[Case], field: usize, (other, other_field): Field) -> BTreeSet<PageNo> {
    let units = survey.trees.get(other).map_or(&[][..], |tree| &tree.units);
    let hashes = |case: &Case| {
        let (top, rows) = (case.top, samples(&survey.pages, case.top, COMPARED_RECORDS).into_iter());
        rows.filter_map(move |row| Some((top, mix(0, row.values.get(field).filter(|it| is_telling(it))?))))
    };
    let hashes: Vec<_> = open.iter().filter(|_| !units.is_empty()).flat_map(hashes).collect();
    let wanted = hashes.iter().map(|&(_, hash)| hash).collect();
    let known = find_entries(&survey.pages, units, &wanted, |row| Some(row.datum(other_field)?.mix(0)));
    hashes.into_iter().filter(|(_, hash)| known.contains(hash)).map(|(top, _)| top).collect()
}

fn overlap(survey: &Survey, tops: &BTreeSet<PageNo>) -> bool {
    let summaries = tops.iter().map(|&top| survey.pages.summary(top)).filter(Summary::has_rowids);
    let mut spans: Vec<_> = summaries.map(|it| (it.first, it.last)).collect();
    spans.sort_unstable();
    spans.windows(2).any(|pair| pair[1].0 <= pair[0].1)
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
