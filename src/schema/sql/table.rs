//! The grammar of CREATE TABLE after the table's name.

use super::cursor::{Cursor, Phrase, split};
use super::expression::{CLOCK_WORDS, Expression, SortTerm, is_type_word, type_name};
use super::lexer::{Token, TokenKind};
use crate::format::limits;

/// The words that begin a table constraint.
pub const CONSTRAINT_WORDS: [&str; 5] = ["CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"];

pub struct TableSyntax<'a> {
    pub columns: Vec<ColumnSyntax<'a>>,
    pub constraints: Vec<Clause<'a>>,
    pub without_rowid: bool,
    pub strict: bool,
    /// The offset at which ADD COLUMN puts its text.
    pub columns_end: usize,
}

pub struct ColumnSyntax<'a> {
    pub tokens: Phrase<'a>,
    pub name: &'a Token<'a>,
    pub declared_type: Phrase<'a>,
    pub clauses: Vec<Clause<'a>>,
}

/// A constraint on a column or on the table.
pub struct Clause<'a> {
    pub tokens: Phrase<'a>,
    pub kind: ClauseKind<'a>,
}

pub enum ClauseKind<'a> {
    /// On a column, `terms` is empty.
    Key {
        primary: bool,
        terms: Vec<SortTerm<'a>>,
        descending: bool,
        autoincrement: bool,
    },
    NotNull,
    Check(Expression<'a>),
    Default(Phrase<'a>),
    Collate(&'a Token<'a>),
    /// On a column, `columns` is empty.
    References {
        columns: Vec<&'a Token<'a>>,
        parent: &'a Token<'a>,
        parent_columns: Vec<&'a Token<'a>>,
    },
    Generated {
        expression: Expression<'a>,
        stored: bool,
    },
    /// One that has no bearing on what is stored.
    Other,
}

impl<'a> TableSyntax<'a> {
    pub fn parse(body: Phrase<'a>) -> Option<Self> {
        let mut cursor = Cursor::new(body);
        let definitions = cursor.group()?;
        let mut table =
            Self { columns: Vec::new(), constraints: Vec::new(), without_rowid: false, strict: false, columns_end: 0 };
        let mut separator = 0;
        for definition in split(definitions, ",") {
            separator += definition.len() + 1;
            if definition.first()?.is_any(&CONSTRAINT_WORDS) {
                table.constraints.extend(constraints(definition)?);
            } else if table.constraints.is_empty() && table.columns.len() < limits::FIELDS {
                table.columns.push(ColumnSyntax::parse(definition)?);
                table.columns_end = body.get(separator)?.start;
            } else {
                return None;
            }
        }
        cursor.eat(",");
        while !cursor.is_done() {
            if cursor.eat("WITHOUT ROWID") {
                table.without_rowid = true;
            } else {
                cursor.expect("STRICT")?;
                table.strict = true;
            }
            if cursor.eat(",") == cursor.is_done() {
                return None;
            }
        }
        (!table.columns.is_empty()).then_some(table)
    }
}

impl<'a> ColumnSyntax<'a> {
    pub fn parse(tokens: Phrase<'a>) -> Option<Self> {
        let mut cursor = Cursor::new(tokens);
        let name = cursor.name()?;
        let declared_type = match type_name(&mut cursor)? {
            // Without an AS the grammar takes these words for part of the type, and SQLite then drops them.
            [rest @ .., generated, always] if generated.is("GENERATED") && always.is("ALWAYS") => rest,
            words => words,
        };
        let clauses = clauses(cursor, column_clause)?;
        let expressions = clauses.iter().filter(|clause| matches!(clause.kind, ClauseKind::Generated { .. })).count();
        (expressions < 2).then_some(Self { tokens, name, declared_type, clauses })
    }
}

/// Reads table constraints, which need no commas between them.
pub fn constraints(tokens: Phrase<'_>) -> Option<Vec<Clause<'_>>> {
    clauses(Cursor::new(tokens), table_clause)
}

fn clauses<'a>(mut cursor: Cursor<'a>, read: fn(&mut Cursor<'a>) -> Option<ClauseKind<'a>>) -> Option<Vec<Clause<'a>>> {
    let mut clauses = Vec::new();
    while !cursor.is_done() {
        let start = cursor;
        let kind = if cursor.eat("CONSTRAINT") { cursor.name().map(|_| ClauseKind::Other) } else { read(&mut cursor) }?;
        clauses.push(Clause { tokens: cursor.since(start), kind });
    }
    Some(clauses)
}

fn column_clause<'a>(cursor: &mut Cursor<'a>) -> Option<ClauseKind<'a>> {
    Some(if cursor.eat("PRIMARY KEY") {
        let descending = !cursor.eat("ASC") && cursor.eat("DESC");
        on_conflict(cursor)?;
        ClauseKind::Key { primary: true, terms: Vec::new(), descending, autoincrement: cursor.eat("AUTOINCREMENT") }
    } else if cursor.eat("UNIQUE") {
        on_conflict(cursor)?;
        ClauseKind::Key { primary: false, terms: Vec::new(), descending: false, autoincrement: false }
    } else if cursor.eat("NOT NULL") {
        on_conflict(cursor)?;
        ClauseKind::NotNull
    } else if cursor.eat("NULL") {
        on_conflict(cursor)?;
        ClauseKind::Other
    } else if cursor.eat("CHECK") {
        ClauseKind::Check(Expression::parse(cursor.group()?)?)
    } else if cursor.eat("DEFAULT") {
        ClauseKind::Default(default_value(cursor)?)
    } else if cursor.eat("COLLATE") {
        ClauseKind::Collate(cursor.take_if(is_type_word)?)
    } else if cursor.eat_any(&["GENERATED ALWAYS AS", "AS"]) {
        let expression = Expression::parse(cursor.group()?)?;
        ClauseKind::Generated { expression, stored: !cursor.eat("VIRTUAL") && cursor.eat("STORED") }
    } else if deferrable(cursor) {
        ClauseKind::Other
    } else {
        references(cursor, Vec::new())?
    })
}

fn table_clause<'a>(cursor: &mut Cursor<'a>) -> Option<ClauseKind<'a>> {
    if cursor.eat("FOREIGN KEY") {
        let columns = names(cursor.group()?)?;
        let kind = references(cursor, columns)?;
        deferrable(cursor);
        return Some(kind);
    }
    let kind = if cursor.eat("CHECK") {
        ClauseKind::Check(Expression::parse(cursor.group()?)?)
    } else {
        let primary = !cursor.eat("UNIQUE");
        if primary {
            cursor.expect("PRIMARY KEY")?;
        }
        let (list, autoincrement) = match cursor.group()? {
            [list @ .., last] if primary && last.is("AUTOINCREMENT") => (list, true),
            list => (list, false),
        };
        ClauseKind::Key { primary, terms: SortTerm::parse_list(list)?, descending: false, autoincrement }
    };
    on_conflict(cursor)?;
    Some(kind)
}

fn default_value<'a>(cursor: &mut Cursor<'a>) -> Option<Phrase<'a>> {
    let start = *cursor;
    if let Some(group) = cursor.group() {
        Expression::parse(group)?.references.iter().all(|name| name.is_any(&["TRUE", "FALSE"])).then_some(())?;
    } else {
        let signed = cursor.eat_any(&["+", "-"]);
        cursor.take_if(|token| {
            matches!(token.kind, TokenKind::Number | TokenKind::String | TokenKind::Blob)
                || token.is("NULL")
                || token.is_any(&CLOCK_WORDS)
                || !signed && (is_type_word(token) || token.is("INDEXED"))
        })?;
    }
    Some(cursor.since(start))
}

fn references<'a>(cursor: &mut Cursor<'a>, columns: Vec<&'a Token<'a>>) -> Option<ClauseKind<'a>> {
    cursor.expect("REFERENCES")?;
    let parent = cursor.name()?;
    let parent_columns = cursor.group().map_or(Some(Vec::new()), names)?;
    loop {
        if cursor.eat("MATCH") {
            cursor.name()?;
        } else if cursor.eat_any(&["ON DELETE", "ON UPDATE", "ON INSERT"]) {
            cursor.eat_any(&["SET NULL", "SET DEFAULT", "CASCADE", "RESTRICT", "NO ACTION"]).then_some(())?;
        } else {
            return Some(ClauseKind::References { columns, parent, parent_columns });
        }
    }
}

/// Reads a list of names. Old versions let each have a collation and an order, and SQLite still loads those.
fn names(list: Phrase<'_>) -> Option<Vec<&Token<'_>>> {
    split(list, ",")
        .map(|item| {
            let mut cursor = Cursor::new(item);
            let name = cursor.name()?;
            if cursor.eat("COLLATE") {
                cursor.name()?;
            }
            cursor.eat_any(&["ASC", "DESC"]);
            cursor.finish(name)
        })
        .collect()
}

fn deferrable(cursor: &mut Cursor) -> bool {
    let found = cursor.eat_any(&["DEFERRABLE", "NOT DEFERRABLE"]);
    if found {
        cursor.eat_any(&["INITIALLY DEFERRED", "INITIALLY IMMEDIATE"]);
    }
    found
}

fn on_conflict(cursor: &mut Cursor) -> Option<()> {
    (!cursor.eat("ON CONFLICT") || cursor.eat_any(&["ROLLBACK", "ABORT", "FAIL", "IGNORE", "REPLACE"])).then_some(())
}
