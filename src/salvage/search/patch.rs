//! Brings a sound FTS5 index in step with content of which a few rows are lost or changed.
//!
//! FTS5 deletes a row by tokenizing its text again. The text is gone, but the index still has its terms, and with
//! the built-in tokenizers those can be joined into a text that gives the same terms. The table's check, which
//! compares every term with the content, confirms the result.

use super::text::Text;
use super::{Search, coverage, fts};
use crate::format::{Encoding, Value, quote_identifier};
use crate::salvage::sqlite::{Db, Outcome, list, quote_text};

/// With more than one row in this many to take out, a rebuild is faster.
const ROWS_PER_PATCHED_ROW: u64 = 8;

pub(super) fn can_patch(search: Search<'_>) -> bool {
    let is_plain = |key, plain: &str| search.option(key).is_none_or(|value| value.eq_ignore_ascii_case(plain));
    let tokenizer = tokenizer(search);
    search.is_fts5()
        && search.shadow("docsize").is_some()
        && is_plain("detail", "full")
        && is_plain("locale", "0")
        && ["unicode61", "ascii", "trigram"].contains(&tokenizer.as_str())
}

fn tokenizer(search: Search<'_>) -> String {
    let option = search.option("tokenize").unwrap_or("unicode61".to_owned());
    option.split([' ', '\'', '"']).next().unwrap_or_default().to_ascii_lowercase()
}

/// Returns whether anything had to change. `rows` is the scope of an external content.
pub(super) fn patch(
    db: &Db,
    search: Search<'_>,
    text: Option<&Text>,
    rows: Option<&str>,
    noted: &[i64],
) -> Outcome<bool> {
    let external = coverage::external(search);
    let own = search.shadow_sql("content");
    let (content, rowid) = external.unwrap_or_else(|| (format!("{own} AS content"), "content.id".to_owned()));
    let (docsize, rows) = (search.shadow_sql("docsize"), rows.unwrap_or("1"));

    db.run(
        "CREATE TEMP TABLE salvage_stale(id INTEGER PRIMARY KEY); CREATE TEMP TABLE salvage_due(id INTEGER \
     PRIMARY KEY)",
    )?;
    db.run("CREATE TEMP TABLE salvage_wanted(id INTEGER PRIMARY KEY); BEGIN")?;
    db.execute(format!("INSERT OR IGNORE INTO temp.salvage_wanted SELECT {rowid} FROM {content} WHERE {rows}"))?;
    let mut mark = db.prepare(
        &format!("INSERT OR IGNORE INTO temp.salvage_stale SELECT id FROM {docsize} WHERE id = ?"),
        Encoding::Utf8,
    )?;
    noted.iter().try_for_each(|&rowid| mark.execute(&[Value::Integer(rowid)]).map(drop))?;
    db.run(&format!(
        "INSERT OR IGNORE INTO temp.salvage_stale SELECT id FROM {docsize} WHERE id NOT IN temp.salvage_wanted;
         INSERT INTO temp.salvage_due SELECT id FROM temp.salvage_wanted
         WHERE id IN temp.salvage_stale OR id NOT IN (SELECT id FROM {docsize});
         COMMIT"
    ))?;
    let count = |table: &str| db.count(&format!("SELECT count(*) FROM {table}"));
    let (stale, due) = (count("temp.salvage_stale")?, count("temp.salvage_due")?);
    if stale.saturating_mul(ROWS_PER_PATCHED_ROW) > count(&docsize)? {
        db.run(&format!("DELETE FROM {docsize}"))?;
        return fts::rebuild(db, search, text, Some(rows)).map(|()| true);
    }
    if stale + due == 0 {
        return Ok(false);
    }

    let (table, name) = (search.sql(), quote_identifier(search.name));
    let columns = list(&search.table.columns, |column| quote_identifier(column));
    let old_rows = indexed_texts(db, search, stale > 0)?;
    db.run("BEGIN")?;
    if let Some(text) = text {
        db.run(&format!("INSERT INTO {table}({name}, rowid, {columns}) SELECT 'delete', * FROM ({old_rows})"))?;
        db.execute(fts::insertion(search, text, &format!("{rowid} IN temp.salvage_due")))?;
    } else {
        // With content of its own, FTS5 reads the old text from there.
        db.run(&format!(
            "CREATE TEMP TABLE salvage_aside AS SELECT * FROM {own} WHERE id IN temp.salvage_due;
             DELETE FROM {own} WHERE id IN temp.salvage_due;
             INSERT INTO {own} {old_rows};
             DELETE FROM {table} WHERE rowid IN temp.salvage_stale;
             INSERT INTO {table}(rowid, {columns}) SELECT * FROM temp.salvage_aside"
        ))?;
    }
    db.run("COMMIT").map(|()| true)
}

/// Returns a query for each stale rowid and, for each column, a text with the terms that are indexed for it.
fn indexed_texts(db: &Db, search: Search<'_>, any: bool) -> Outcome<String> {
    let text = if tokenizer(search) == "trigram" {
        "group_concat(iif(offset = 0, term, substr(term, -1)), '' ORDER BY offset)"
    } else {
        "group_concat(term, ' ' ORDER BY offset)"
    };
    db.run(&format!(
        "{}; CREATE TEMP TABLE salvage_texts(doc, col, text, PRIMARY KEY (doc, col));
         INSERT INTO temp.salvage_texts SELECT doc, col, {text} FROM temp.salvage_terms
         WHERE {} AND doc BETWEEN (SELECT min(id) FROM temp.salvage_stale) AND (SELECT max(id) FROM temp.salvage_stale)
         AND doc IN temp.salvage_stale GROUP BY doc, col",
        coverage::terms(search),
        u8::from(any),
    ))?;
    let texts = list(&search.table.columns, |column| {
        format!("(SELECT text FROM temp.salvage_texts WHERE doc = id AND col = {})", quote_text(column))
    });
    Ok(format!("SELECT id, {texts} FROM temp.salvage_stale"))
}
