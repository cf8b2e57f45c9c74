//! Recognises the triggers that give an external-content table other text than its content has, such as text with its
//! markup taken out. Such an index is as its application means it to be, though it fails SQLite's own check.

use foldhash::HashSet;

use super::Schema;
use super::model::{Content, Feed, FeedRow, ObjectId};
use super::sql::cursor::{Cursor, Phrase, span, split, unwrapped};
use super::sql::lexer::{Token, tokens};
use super::sql::statement::{Create, TriggerSyntax};
use super::table::{ROWID_NAMES, is_one_of};

/// What a trigger on `table` inserts into external-content tables, unless that is plainly their content.
pub fn inserts(schema: &Schema, trigger: ObjectId, table: ObjectId) -> Vec<(ObjectId, Feed)> {
    let sql = schema.object(trigger).entry.sql.as_deref().unwrap_or_default();
    let tokens: Vec<_> = tokens(sql).collect();
    let Some(syntax) = Create::parse(&tokens).and_then(|create| TriggerSyntax::parse(create.body)) else {
        return Vec::new();
    };
    syntax.statements.iter().filter_map(|statement| insert(schema, sql, statement, table)).collect()
}

/// The external-content tables from which an UPDATE trigger deletes a row, under a condition on which none puts it back.
/// Putting it back under the WHERE that new rows must meet too drops nothing.
pub fn dropping_rows(schema: &Schema, triggers: impl Iterator<Item = ObjectId>) -> HashSet<ObjectId> {
    let (mut deletes, mut inserts) = (Vec::new(), HashSet::default());
    let (mut filtered, mut filters_of_new_rows) = (Vec::new(), HashSet::default());
    let words = |tokens: &[Token]| tokens.iter().map(|token| token.text.to_ascii_lowercase()).collect::<Vec<_>>();
    for trigger in triggers {
        let tokens: Vec<_> = tokens(schema.object(trigger).entry.sql.as_deref().unwrap_or_default()).collect();
        let syntax = Create::parse(&tokens).and_then(|create| TriggerSyntax::parse(create.body));
        let Some(syntax) = syntax else { continue };
        let condition = words(syntax.condition);
        for statement in &syntax.statements {
            let mut cursor = Cursor::new(statement);
            let is_delete = cursor.sees("DELETE");
            cursor.until(&["INTO", "FROM"]);
            cursor.take();
            let Some(id) = cursor.name().and_then(|name| schema.find(&name.unquoted())) else { continue };
            if !schema.virtual_table(id).is_some_and(|target| matches!(target.content, Content::External { .. })) {
                continue;
            }
            let is_own_name = |name: &Token| name.unquoted().eq_ignore_ascii_case(schema.name(id));
            if is_delete || cursor.group().is_some_and(|names| names.iter().any(is_own_name)) {
                deletes.extend(syntax.on_update.then(|| (id, condition.clone())));
                continue;
            }
            // After FROM, a WHERE is there to find the row.
            cursor.until(&["FROM", "WHERE"]);
            match (cursor.eat("WHERE").then(|| words(cursor.until(&[]))), syntax.on_update) {
                (None, true) => _ = inserts.insert((id, condition.clone())),
                (Some(filter), true) => filtered.push(((id, filter), condition.clone())),
                (Some(filter), false) => _ = filters_of_new_rows.insert((id, filter)),
                (None, false) => {}
            }
        }
    }
    let like_new_rows = filtered.into_iter().filter(|(filter, _)| filters_of_new_rows.contains(filter));
    inserts.extend(like_new_rows.map(|((id, _), condition)| (id, condition)));
    let is_put_back =
        |delete: &(ObjectId, Vec<String>)| inserts.contains(delete) || inserts.contains(&(delete.0, Vec::new()));
    deletes.into_iter().filter(|delete| !is_put_back(delete)).map(|(id, _)| id).collect()
}

fn insert(schema: &Schema, sql: &str, statement: Phrase, table: ObjectId) -> Option<(ObjectId, Feed)> {
    let mut cursor = Cursor::new(statement);
    let id = super::mirror::inserted_into(schema, &mut cursor)?;
    let target = schema.virtual_table(id)?;
    let Content::External { table: content, .. } = &target.content else { return None };
    let names: Vec<_> = match cursor.group() {
        Some(list) => split(list, ",").filter_map(<[_]>::first).map(|name| name.unquoted().into_owned()).collect(),
        None => target.columns.clone(),
    };
    // A value for the table's own name is a command, not a row.
    (!names.iter().any(|name| name.eq_ignore_ascii_case(schema.name(id)))).then_some(())?;

    let list = if cursor.eat("VALUES") {
        cursor.group()?
    } else {
        cursor.expect("SELECT")?;
        cursor.until(&["FROM", "WHERE"])
    };
    let values: Vec<_> = split(list, ",").collect();
    let value = |wanted: &[&str]| values.get(names.iter().position(|name| is_one_of(name, wanted))?).copied();
    let copies_columns = target.columns.iter().all(|column| value(&[column]).is_some_and(|it| is_column(it, column)));
    if cursor.eat("FROM") {
        let reads_content = cursor.name().is_some_and(|name| name.unquoted().eq_ignore_ascii_case(content));
        return (!copies_columns || !reads_content).then_some((id, Feed::Query));
    }
    if copies_columns && schema.name(table).eq_ignore_ascii_case(content) {
        return None;
    }
    let text = |value: Option<Phrase>, otherwise: &str| value.map_or(otherwise, |it| &sql[span(it)]).to_owned();
    let rowid = text(value(&ROWID_NAMES).or_else(|| value(&["docid"])), "new._rowid_");
    let values = target.columns.iter().map(|column| text(value(&[column]), "NULL")).collect();
    Some((id, Feed::Row(FeedRow { table, rowid, values })))
}

/// Whether a value is this column of the new row, or of the table that is read.
fn is_column(value: Phrase, column: &str) -> bool {
    let is_named = |name: &Token| name.is_name() && name.unquoted().eq_ignore_ascii_case(column);
    match unwrapped(value) {
        [name] => is_named(name),
        [row, dot, name] => !row.is("old") && dot.is(".") && is_named(name),
        _ => false,
    }
}
