//! Empties and rebuilds full-text indexes.

use super::{Search, coverage};
use crate::format::quote_identifier;
use crate::salvage::sqlite::{Db, Outcome};

/// FTS5 does nothing without the version row in `_config`. An index that is `renewed` can have any valid version.
pub(super) fn mend_version(db: &Db, search: Search<'_>, renewed: bool) -> Outcome<()> {
    let config = search.shadow_sql("config");
    let version = if renewed {
        "4".to_owned()
    } else {
        format!("4 + EXISTS (SELECT 1 FROM {config} WHERE k = 'secure-delete' AND v)")
    };
    db.run(&format!(
        "DELETE FROM {config} WHERE k = 'version' AND (typeof(v) <> 'integer' OR v NOT IN (4, 5));
         INSERT OR IGNORE INTO {config} VALUES ('version', {version})"
    ))
}

/// Leaves a valid index of no rows. It needs no tokenizer.
pub(super) fn clear(db: &Db, search: Search<'_>) -> Outcome<()> {
    if !search.is_fts5() {
        return Ok(());
    }
    // Row 1 holds totals, and row 10 the structure: a cookie, a mark if rows can be deleted without their text,
    // and no levels, segments or writes.
    let mark = if search.option("contentless_delete").is_some_and(|on| on == "1") { "ff000001" } else { "" };
    let (data, idx) = (search.shadow_sql("data"), search.shadow_sql("idx"));
    db.run(&format!(
        "DELETE FROM {data}; DELETE FROM {idx}; INSERT INTO {data} VALUES (1, x''), (10, x'00000000{mark}000000')"
    ))
}

/// Indexes the rows of the content that meet the condition `rows`, or all of them.
pub(super) fn rebuild(db: &Db, search: Search<'_>, rows: Option<&str>) -> Outcome<()> {
    clear(db, search)?;
    let Some((content, rowid)) = coverage::external(search) else { return search.command(db, "rebuild") };
    // A view that never ends must use up its budget before it can fill the disk.
    db.count(&format!("SELECT count(*) FROM {content}"))?;
    db.budget(super::VIEW_STEPS_PER_BYTE)?;
    match rows {
        None => search.command(db, "rebuild"),
        Some(rows) => {
            if search.is_fts5() {
                // The module may have read the old index, and must forget it.
                search.command(db, "delete-all")?;
            }
            add_external(db, search, &content, &rowid, rows)
        }
    }
}

/// Indexes the rows of an external content that meet the condition `rows`.
pub(super) fn add_external(db: &Db, search: Search<'_>, content: &str, rowid: &str, rows: &str) -> Outcome<()> {
    let columns = search.table.columns.iter().cloned().chain(search.option("languageid").filter(|_| !search.is_fts5()));
    let columns: Vec<_> = columns.map(|column| quote_identifier(&column)).collect();
    let values: String = columns.iter().map(|column| format!(", content.{column}")).collect();
    let key = if search.is_fts5() { "rowid" } else { "docid" };
    let (table, columns) = (search.sql(), columns.join(", "));
    db.execute(format!(
        "INSERT INTO {table}({key}, {columns}) SELECT {rowid}{values} FROM {content} WHERE {rows} ORDER BY 1"
    ))
    .map(drop)
}
