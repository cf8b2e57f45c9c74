//! Which rows of its content an external-content index is meant to cover.

use super::{Search, SearchPlan, VIEW_STEPS_PER_BYTE};
use crate::format::{Encoding, Value, quote_identifier};
use crate::plan::Contents;
use crate::salvage::sqlite::{Db, Outcome, Streams};
use crate::schema::{Content, Definition, Token, tokens};

/// The rows to index.
#[derive(Default)]
pub(super) struct Scope {
    /// A condition on the content, known as `content`; `None` for all rows.
    pub rows: Option<String>,
    pub warning: Option<String>,
}

/// The condition under which a trigger indexes a new row.
pub(super) struct Condition {
    /// A query for the rowids that meet it.
    pub rowids: String,
    /// It reads nothing but the row, so its answer cannot have changed since the row was written.
    pub is_timeless: bool,
}

/// The content of an external-content table under the name `content`, and its rowid.
pub(super) fn external(search: Search<'_>) -> Option<(String, String)> {
    let Content::External { table, rowid } = &search.table.content else { return None };
    Some((format!("main.{} AS content", quote_identifier(table)), format!("content.{}", quote_identifier(rowid))))
}

/// Nothing shows that the index should have every row of its content.
pub(super) fn may_be_partial(search: Search<'_>) -> bool {
    matches!(search.table.content, Content::External { .. })
        && search.table.mirror.as_ref().is_none_or(|mirror| mirror.conditional)
}

/// Reads through an external content, so that a view that never ends uses up its budget before it can fill the disk.
pub(super) fn read_content(db: &Db, search: Search<'_>) -> Outcome<()> {
    let Some((content, _)) = external(search) else { return Ok(()) };
    // For `count(*)` SQLite would insist on the smallest index, even one whose collation is not here.
    db.count(&format!("SELECT count(1) FROM {content}"))?;
    db.budget(VIEW_STEPS_PER_BYTE)
}

/// A condition for the rows from `first` on, if the content has earlier ones. A table that was added to a database,
/// with its triggers but without a `rebuild`, has only the rows since.
fn rows_since(db: &Db, search: Search<'_>, first: Option<i64>) -> Outcome<Option<String>> {
    let (Some((content, rowid)), Some(first)) = (external(search), first) else { return Ok(None) };
    let has_earlier = db.count(&format!("SELECT EXISTS (SELECT 1 FROM {content} WHERE {rowid} < {first})"))? > 0;
    Ok(has_earlier.then(|| format!("{rowid} >= {first}")))
}

/// A condition for the rows that the index in a draft is meant to cover, unless that is all of them.
pub(super) fn covered(draft: &Db, search: Search<'_>) -> Outcome<Option<String>> {
    let Some((content, rowid)) = external(search) else { return Ok(None) };
    let docsize = search.shadow("docsize").map(|_| search.shadow_sql("docsize"));
    if !may_be_partial(search) {
        let first = docsize.map(|docsize| draft.value(&format!("SELECT min(rowid) FROM {docsize}"))).transpose()?;
        return rows_since(draft, search, first.flatten());
    }
    let condition = condition(draft, search).filter(|condition| condition.is_timeless);
    let mut covered = Vec::from_iter(condition.map(|condition| format!("{rowid} IN ({})", condition.rowids)));
    if let Some(docsize) = docsize {
        covered.insert(0, format!("EXISTS (SELECT 1 FROM {docsize} AS listed WHERE listed.rowid = {rowid})"));
    } else if search.is_fts5() {
        let listed = quote_identifier(&search.schema.unused_name("salvage_listed"));
        draft.run(&format!(
            "{}; CREATE TABLE main.{listed}(id INTEGER PRIMARY KEY);
             INSERT OR IGNORE INTO main.{listed} SELECT doc FROM temp.salvage_terms",
            terms(search)
        ))?;
        covered.insert(0, format!("{rowid} IN main.{listed}"));
    }
    let covered = format!("({})", covered.join(" OR "));
    let is_all =
        covered == "()" || draft.count(&format!("SELECT EXISTS (SELECT 1 FROM {content} WHERE NOT {covered})"))? == 0;
    Ok((!is_all).then_some(covered))
}

/// Decides the scope of a rebuild or a patch.
pub(super) fn choose(db: &Db, contents: &dyn Contents, search: Search<'_>, plan: &SearchPlan) -> Outcome<Scope> {
    let mut scope = of_source_rows(db, contents, search, plan)?;
    let new_rowids = plan.new_rowids(contents);
    let Some((rows, (_, rowid))) = scope.rows.as_mut().zip(external(search)).filter(|_| !new_rowids.is_empty()) else {
        return Ok(scope);
    };
    // No list has a row that edits put in. It is indexed as it would have been if the application had written it.
    db.run("CREATE TEMP TABLE salvage_added(id INTEGER PRIMARY KEY); BEGIN")?;
    let mut insert = db.prepare("INSERT OR IGNORE INTO temp.salvage_added VALUES (?)", Encoding::Utf8)?;
    new_rowids.into_iter().try_for_each(|id| insert.execute(&[Value::Integer(id)]).map(drop))?;
    db.run("COMMIT")?;
    let is_new =
        format!("{} IN temp.salvage_added", if search.has_view_as_content() { &rowid } else { "content._rowid_" });
    let is_wanted = condition(db, search).map_or("1".to_owned(), |it| format!("{rowid} IN ({})", it.rowids));
    *rows = format!("iif({is_new}, {is_wanted}, {rows})");
    Ok(scope)
}

/// The scope, from the rows that were indexed and the trigger that indexes them.
fn of_source_rows(db: &Db, contents: &dyn Contents, search: Search<'_>, plan: &SearchPlan) -> Outcome<Scope> {
    let Some((_, rowid)) = external(search) else { return Ok(Scope::default()) };
    if !may_be_partial(search) {
        let mut first = None;
        if let Some(docsize) = search.shadow("docsize").filter(|_| plan.list_is_exact) {
            contents.each_row(docsize, |row| {
                first = first.or(row.rowid);
                Ok(())
            })?;
        }
        return Ok(Scope { rows: rows_since(db, search, first)?, warning: None });
    }
    db.run("CREATE TEMP TABLE salvage_listed(id INTEGER PRIMARY KEY); BEGIN")?;
    let docsize = search.shadow("docsize").filter(|&id| contents.table_state(id).selected);
    if let Some(docsize) = docsize {
        let mut insert = db.prepare("INSERT OR IGNORE INTO temp.salvage_listed VALUES (?)", Encoding::Utf8)?;
        contents.each_row(docsize, |row| insert.execute(&[Value::Integer(row.rowid.unwrap_or(0))]).map(drop))?;
    }
    db.run("COMMIT")?;
    let mut is_whole = docsize.is_some_and(|id| contents.table_state(id).exact);
    if plan.consults_index {
        let listed = db.run(&format!(
            "{}; INSERT OR IGNORE INTO temp.salvage_listed SELECT doc FROM temp.salvage_terms",
            terms(search)
        ));
        is_whole = listed.map(|()| true).or_else(|failure| failure.survive().map(|_| false))?;
    }

    let listed = format!("{rowid} IN temp.salvage_listed");
    let Content::External { table, .. } = &search.table.content else { return Ok(Scope::default()) };
    let is_view = search.has_view_as_content();
    let rows = match condition(db, search) {
        Some(condition) if condition.is_timeless || !is_whole => {
            Some(format!("({listed} OR {rowid} IN ({}))", condition.rowids))
        }
        // Rows that were put together again may have come into the view, and its triggers expect them in the index.
        None if is_view && !plan.content_is_exact && search.table.mirror.is_some() => None,
        // A view does its own choosing, and rows past the last one indexed are only newer than the index.
        None if is_whole && is_view && !plan.content_is_exact => {
            Some(format!("({listed} OR {rowid} > (SELECT max(id) FROM temp.salvage_listed))"))
        }
        _ if is_whole => Some(listed),
        _ => None,
    };
    let warning = (rows.is_none() && !is_view).then(|| {
        format!("The list of rows that {} covered is lost, so it now covers every row of {table}.", search.name)
    });
    Ok(Scope { rows, warning })
}

/// SQL that makes `temp.salvage_terms`, with a row for each occurrence of a term in an FTS5 index.
pub(super) fn terms(search: Search<'_>) -> String {
    format!(
        "CREATE VIRTUAL TABLE temp.salvage_terms USING fts5vocab(main, {}, instance)",
        quote_identifier(search.name)
    )
}

/// Reads the condition from the insert trigger of a mirrored table, if this build can evaluate it.
pub(super) fn condition(db: &Db, search: Search<'_>) -> Option<Condition> {
    let table = search.schema.name(search.table.mirror.as_ref()?.table);
    // A row that met the condition may have been taken out since.
    (!search.table.drops_rows).then_some(())?;
    let triggers = search.schema.objects().filter(|(_, object)| {
        matches!(object.definition, Definition::Trigger) && object.entry.table_name.eq_ignore_ascii_case(table)
    });
    let test =
        triggers.filter_map(|(_, object)| object.entry.sql.as_deref()).find_map(|sql| insert_test(sql, search.name))?;
    let rowids = format!("SELECT new._rowid_ FROM main.{} AS new WHERE {test}", quote_identifier(table));
    db.prepare(&rowids, Encoding::Utf8).ok()?;
    Some(Condition { rowids, is_timeless: is_timeless(&test) })
}

/// Whether an expression reads nothing but its row.
pub(super) fn is_timeless(expression: &str) -> bool {
    !tokens(expression).any(|token| {
        token.is_any(&["SELECT", "random", "current_date", "current_time", "current_timestamp"])
            || token.unquoted() == "now"
    })
}

/// The WHEN and WHERE under which an INSERT trigger adds a row to `target`.
fn insert_test(sql: &str, target: &str) -> Option<String> {
    let mut depth = 0_i64;
    let outermost = tokens(sql).filter(|token| {
        let inside = depth > 0 && !(depth == 1 && token.is(")"));
        depth += i64::from(token.is("(")) - i64::from(token.is(")"));
        !inside
    });
    let all: Vec<_> = outermost.collect();
    let (head, body) = all.split_at(all.windows(2).position(|pair| !pair[0].is(".") && pair[1].is("BEGIN"))? + 1);
    head.windows(2).find(|pair| pair[0].is("INSERT") && pair[1].is("ON"))?;
    let names_target = |pair: &[Token<'_>]| pair[0].is("INTO") && pair[1].unquoted().eq_ignore_ascii_case(target);
    let insert = body.split(|token| token.is(";")).find(|statement| statement.windows(2).any(names_target))?;
    let after = |phrase: &[Token<'_>], keyword| {
        let start = phrase.iter().find(|token| token.is(keyword))?.end();
        sql.get(start..phrase.last()?.end())
    };
    Some(format!("({}) AND ({})", after(head, "WHEN").unwrap_or("1"), after(insert, "WHERE").unwrap_or("1")))
}
