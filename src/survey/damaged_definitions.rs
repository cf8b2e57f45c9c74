//! What a table's records show of the parts of its definition that are damaged.

use foldhash::{HashMap, HashSet};

use super::claims::Fragment;
use super::{ExpectedShape, Fit, Pages};
use crate::format::{PageNo, TreeKind};
use crate::schema::{Entry, KeySource, Schema, mend_rowid_key};

/// Mends the entries whose key the records contradict. True if there are any, and the schema must be built again.
pub fn mend_keys(pages: &Pages, schema: &Schema, entries: &mut [Entry]) -> bool {
    let (changed, mut cut) = (keys_without_values(pages, schema), tables_without_rowids(pages, schema));
    let is_needed = !changed.is_empty() || !cut.is_empty();
    for entry in entries {
        if changed.contains(&entry.name) {
            mend_rowid_key(entry, pages.pager.geometry.encoding);
        } else if let Some(sql) = entry.root.and_then(|root| cut.remove(&(entry.name.clone(), root))) {
            (entry.sql, entry.raw, entry.damaged) = (Some(sql), None, true);
        }
    }
    is_needed
}

/// By name and root, the SQL of each damaged table whose root shows that it has lost its WITHOUT ROWID.
fn tables_without_rowids(pages: &Pages, schema: &Schema) -> HashMap<(String, PageNo), String> {
    let damaged = schema.tables().filter(|(id, _)| schema.object(*id).entry.damaged);
    let keyed = damaged.filter(|(_, it)| it.key.is_none() && !it.primary_key.is_empty() && !it.autoincrement);
    let mended = keyed.filter_map(|(id, table)| {
        let Entry { name, root, sql, .. } = &schema.object(id).entry;
        let (root, sql) = (root.filter(|&root| is_in_place(pages, root))?, sql.as_ref()?);
        let is_anothers = schema.objects().any(|(other, it)| other != id && it.entry.root == Some(root));
        let shape = Fragment::at(pages, root).filter(|_| !is_anothers)?.shape;
        let separator = if table.strict { "," } else { "" };
        (shape.kind == TreeKind::Index).then(|| ((name.clone(), root), format!("{sql}{separator} WITHOUT ROWID")))
    });
    mended.collect()
}

/// After a shift, another table's root can lie in its place.
fn is_in_place(pages: &Pages, root: PageNo) -> bool {
    pages.pager.is_numbered_surely(root) && pages.pager.grid.doubt(root).is_empty()
}

/// Only an INTEGER PRIMARY KEY has no index and is stored as NULL, so the definition of such a key has changed.
fn keys_without_values(pages: &Pages, schema: &Schema) -> HashSet<String> {
    let table_of = |id| {
        let index = schema.index(id).filter(|_| schema.was_restored(id))?;
        let KeySource::Column(column) = index.parts.first()?.source else { return None };
        let field = schema.table(index.table)?.fields.iter().position(|&it| it == column)?;
        let shape = Fragment::at(pages, schema.object(index.table).entry.root?)?.shape;
        shape.is_always_null(field).then(|| schema.name(index.table).to_owned())
    };
    schema.objects().filter_map(|(id, _)| table_of(id)).collect()
}

/// Gives a table whose SQL was cut short, or is from an older copy, as many columns as its records have.
pub fn widen_cut_tables(pages: &Pages, schema: &mut Schema, may_be_older: bool) {
    let cut = schema.tables().filter(|(id, _)| schema.object(*id).entry.damaged).filter_map(|(id, table)| {
        let shape = Fragment::at(pages, schema.object(id).entry.root.filter(|&root| is_in_place(pages, root))?)?.shape;
        (ExpectedShape::of_table(table, true).fit_shape(&shape) != Fit::No).then_some((id, shape))
    });
    let cut: Vec<_> = cut.collect();
    for (id, _) in cut.iter().filter(|(_, shape)| shape.is_always_null(0) && shape.width() > 1) {
        schema.restore_rowid_key(*id);
    }
    // A definition from another file or from a log may be from before an ADD COLUMN.
    let older = schema.tables().filter(|(id, _)| may_be_older || schema.object(*id).entry.borrowed);
    let outgrown = older.filter_map(|(id, table)| {
        let shape = Fragment::at(pages, schema.object(id).entry.root?)?.shape;
        (shape.width() > table.fields.len() && ExpectedShape::of_table(table, true).fit_shape(&shape) == Fit::Good)
            .then_some((id, shape.width()))
    });
    let widths: Vec<_> = cut.iter().map(|(id, shape)| (*id, shape.width())).chain(outgrown).collect();
    widths.into_iter().for_each(|(id, width)| schema.widen(id, width));
}
