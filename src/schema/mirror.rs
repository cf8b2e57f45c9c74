//! Recognises the triggers that copy each new row of a table into a full-text table.

use foldhash::HashMap;

use super::Schema;
use super::model::{Content, Mirror, Module, ObjectId, Piece};
use super::sql::cursor::{Cursor, Phrase, split, unwrapped};
use super::sql::lexer::{Token, TokenKind, tokens};
use super::sql::statement::{Create, TriggerSyntax};
use super::table::{Layout, ROWID_NAMES, is_one_of};

/// What a trigger on `table` inserts into full-text tables: a mirror, or `None` where it is something else.
pub fn inserts(schema: &Schema, sql: &str, table: ObjectId, layout: &Layout) -> Vec<(ObjectId, Option<Mirror>)> {
    let tokens: Vec<_> = tokens(sql).collect();
    let trigger = Create::parse(&tokens).and_then(|create| TriggerSyntax::parse(create.body));
    let Some(trigger) = trigger.filter(|trigger| trigger.after_insert) else { return Vec::new() };
    let read = |statement: &Phrase| {
        let mut cursor = Cursor::new(statement);
        let id = inserted_into(schema, &mut cursor)?;
        let target = schema.virtual_table(id).filter(|target| target.content != Content::None)?;
        matches!(target.module, Module::Fts3 | Module::Fts4 | Module::Fts5).then_some(())?;
        let names = split(cursor.group().unwrap_or_default(), ",").filter_map(<[_]>::first);
        let names: Vec<_> = names.map(|name| name.unquoted().to_ascii_lowercase()).collect();
        // A value for the table's own name is a command, not a row.
        (!names.contains(&schema.name(id).to_ascii_lowercase())).then_some(())?;
        let mirror = row_values(cursor).and_then(|(values, filtered)| {
            (values.len() == names.len()).then_some(())?;
            let values: HashMap<_, _> = names.into_iter().zip(values).collect();
            let rowid = ROWID_NAMES.iter().chain(&["docid"]).find_map(|name| values.get(*name))?;
            let column = |name: &String| pieces(values.get(&name.to_ascii_lowercase())?, layout);
            is_rowid(rowid, layout).then(|| Mirror {
                table,
                columns: target.columns.iter().map(column).collect(),
                conditional: !trigger.condition.is_empty() || filtered,
            })
        });
        Some((id, mirror))
    };
    trigger.statements.iter().filter_map(read).collect()
}

/// A column of a virtual table into which a trigger copies a column of its own table's new row.
pub struct CopiedColumn {
    pub target: ObjectId,
    pub target_column: String,
    pub table: String,
    pub column: String,
}

pub fn copied_columns(schema: &Schema) -> Vec<CopiedColumn> {
    let mut copied = Vec::new();
    for entry in schema.objects().map(|(_, object)| &object.entry).filter(|entry| entry.kind == "trigger") {
        let tokens: Vec<_> = tokens(entry.sql.as_deref().unwrap_or_default()).collect();
        let trigger = Create::parse(&tokens).and_then(|create| TriggerSyntax::parse(create.body));
        for statement in trigger.iter().flat_map(|trigger| &trigger.statements) {
            let mut cursor = Cursor::new(statement);
            let Some(target) = inserted_into(schema, &mut cursor).filter(|&id| schema.virtual_table(id).is_some())
            else {
                continue;
            };
            let names = split(cursor.group().unwrap_or_default(), ",").filter_map(<[_]>::first);
            let values = row_values(cursor).map(|(values, _)| values).unwrap_or_default();
            copied.extend(names.zip(values).filter_map(|(name, value)| {
                let [target_column, column] = [name, new_name(value)?].map(|name| name.unquoted().into_owned());
                Some(CopiedColumn { target, target_column, table: entry.table_name.clone(), column })
            }));
        }
    }
    copied
}

/// Steps over the start of an INSERT, and returns its table.
pub(super) fn inserted_into(schema: &Schema, cursor: &mut Cursor<'_>) -> Option<ObjectId> {
    cursor.eat_any(&["INSERT OR REPLACE", "INSERT OR IGNORE", "INSERT", "REPLACE"]).then_some(())?;
    cursor.expect("INTO")?;
    schema.find(&cursor.name()?.unquoted())
}

/// The values of the one row that an INSERT gives, and whether a WHERE may withhold it.
fn row_values(mut cursor: Cursor<'_>) -> Option<(Vec<Phrase<'_>>, bool)> {
    let list = if cursor.eat("VALUES") {
        cursor.group()?
    } else {
        cursor.expect("SELECT")?;
        cursor.until(&["FROM", "WHERE", "UNION", "EXCEPT", "INTERSECT", "LIMIT"])
    };
    let filtered = cursor.eat("WHERE");
    (filtered || cursor.is_done()).then(|| (split(list, ",").collect(), filtered))
}

/// The name in `new.name`.
fn new_name(value: Phrase<'_>) -> Option<&Token<'_>> {
    match unwrapped(value) {
        [new, dot, name] if new.unquoted().eq_ignore_ascii_case("new") && dot.is(".") => Some(name),
        _ => None,
    }
}

fn is_rowid(value: Phrase, layout: &Layout) -> bool {
    new_name(value).is_some_and(|name| match layout.position(name) {
        None => layout.table.key.is_none() && is_one_of(&name.unquoted(), &ROWID_NAMES),
        column => column == layout.table.rowid_alias,
    })
}

fn literal(value: Phrase) -> Option<String> {
    match unwrapped(value) {
        [text] if text.kind == TokenKind::String => Some(text.unquoted().into_owned()),
        _ => None,
    }
}

fn pieces(value: Phrase, layout: &Layout) -> Option<Vec<Piece>> {
    let piece = |value| {
        if let Some(text) = literal(value) {
            return Some(Piece::Literal(text));
        }
        let mut cursor = Cursor::new(unwrapped(value));
        let (value, if_null) = if cursor.eat_any(&["COALESCE", "IFNULL"]) {
            let [value, fallback] = split(cursor.group()?, ",").collect::<Vec<_>>()[..] else { return None };
            cursor.finish((value, Some(literal(fallback)?)))?
        } else {
            (value, None)
        };
        Some(Piece::Column { column: layout.position(new_name(value)?)?, if_null })
    };
    split(unwrapped(value), "||").map(piece).collect()
}
