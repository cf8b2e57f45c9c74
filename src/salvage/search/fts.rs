//! Empties and rebuilds full-text indexes.

use super::text::Text;
use super::{Search, coverage};
use crate::format::quote_identifier;
use crate::salvage::sqlite::{Db, Outcome, list};
use crate::schema::Feed;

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

/// Indexes the rows that meet the condition `rows`, or all of them. `text` is `None` for content of the table's own.
pub(super) fn rebuild(db: &Db, search: Search<'_>, text: Option<&Text>, rows: Option<&str>) -> Outcome<()> {
    clear(db, search)?;
    match text.filter(|text| text.is_fed || rows.is_some()) {
        None => search.command(db, "rebuild"),
        Some(text) => {
            if search.is_fts5() {
                // The module may have read the old index, and must forget it.
                search.command(db, "delete-all")?;
            }
            db.execute(insertion(search, text, rows.unwrap_or("1"))).map(drop)
        }
    }
}

/// The statement that indexes the rows of an external content that meet the condition `rows`.
pub(super) fn insertion(search: Search<'_>, text: &Text, rows: &str) -> String {
    let language = search.option("languageid").filter(|_| !search.is_fts5()).map(|name| quote_identifier(&name));
    let columns = search.table.columns.iter().map(|column| quote_identifier(column)).chain(language.clone());
    let values = text.values.iter().cloned().chain(language.map(|name| format!("content.{name}")));
    let key = if search.is_fts5() { "rowid" } else { "docid" };
    let (table, columns, values) = (search.sql(), list(columns, |it| it), list(values, |it| it));
    format!(
        "INSERT INTO {table}({key}, {columns}) SELECT {}, {values} FROM {} WHERE {rows} ORDER BY 1",
        text.rowid, text.from
    )
}

/// The statements with which the application builds the index anew, if any do.
pub(super) fn statements_for_application(search: Search<'_>) -> Option<String> {
    let command = |command| format!("INSERT INTO {0}({0}) VALUES ('{command}');", quote_identifier(search.name));
    match search.table.feeds.first().filter(|_| !search.has_view_as_content()) {
        None => Some(command("rebuild")),
        // `rebuild` would index the content's own text, and not the trigger's.
        Some(Feed::Row(feed)) if search.is_fts5() && !coverage::may_be_partial(search) => {
            let insert = insertion(search, &Text::of_feed(search, feed)?, "1").replace("\n)", ")");
            Some(format!("{} {insert};", command("delete-all")))
        }
        Some(_) => None,
    }
}
