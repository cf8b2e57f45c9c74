//! How a CREATE statement begins and ends, and the grammar of those that are not tables.

use super::cursor::{Cursor, Phrase, nesting, split};
use super::expression::{Expression, SortTerm};
use super::lexer::{Token, TokenKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Table,
    VirtualTable,
    Index,
    UniqueIndex,
    View,
    Trigger,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Table, Self::VirtualTable, Self::Index, Self::UniqueIndex, Self::View, Self::Trigger];

    fn keywords(self) -> &'static str {
        match self {
            Self::Table => "TABLE",
            Self::VirtualTable => "VIRTUAL TABLE",
            Self::Index => "INDEX",
            Self::UniqueIndex => "UNIQUE INDEX",
            Self::View => "VIEW",
            Self::Trigger => "TRIGGER",
        }
    }

    /// What SQLite stores before the name, whatever was typed.
    pub fn prefix(self) -> String {
        format!("CREATE {} ", self.keywords())
    }

    /// The `type` of its schema row.
    pub fn row_type(self) -> &'static str {
        match self {
            Self::Table | Self::VirtualTable => "table",
            Self::Index | Self::UniqueIndex => "index",
            Self::View => "view",
            Self::Trigger => "trigger",
        }
    }

    /// Whether it belongs to a table.
    pub fn is_dependent(self) -> bool {
        matches!(self, Self::Index | Self::UniqueIndex | Self::Trigger)
    }
}

/// A CREATE statement, read as far as its name.
pub struct Create<'a> {
    pub kind: Kind,
    pub temporary: bool,
    pub database: Option<&'a Token<'a>>,
    pub name: &'a Token<'a>,
    /// From the name to the statement's end.
    pub body: Phrase<'a>,
    /// What follows the statement and its semicolons.
    pub excess: Phrase<'a>,
}

impl<'a> Create<'a> {
    pub fn parse(tokens: Phrase<'a>) -> Option<Self> {
        let mut cursor = Cursor::new(tokens);
        cursor.expect("CREATE")?;
        let temporary = cursor.eat_any(&["TEMP", "TEMPORARY"]);
        let kind = Kind::ALL.into_iter().find(|kind| cursor.eat(kind.keywords()))?;
        cursor.eat("IF NOT EXISTS");
        let (database, name) = cursor.qualified_name()?;
        let rest = cursor.rest;
        let end = match kind {
            Kind::Trigger => rest.windows(2).position(|pair| pair[0].is(";") && pair[1].is("END")).map(|at| at + 2),
            _ => Some(cursor.until(&[";"]).len()),
        };
        let (body, excess) = rest.split_at(end.unwrap_or(rest.len()));
        cursor = Cursor::new(excess);
        while cursor.eat(";") {}
        Some(Self { kind, temporary, database, name, body, excess: cursor.rest })
    }

    /// The offset after the statement's last token.
    pub fn end(&self) -> usize {
        self.body.last().unwrap_or(self.name).end()
    }

    /// The statement as SQLite would store it.
    pub fn normalised(&self, sql: &str) -> String {
        self.kind.prefix() + &sql[self.name.start..self.end()]
    }

    /// The table of a well-formed index or trigger.
    pub fn owner(&self) -> Option<&'a Token<'a>> {
        match self.kind {
            Kind::Index | Kind::UniqueIndex => Some(IndexSyntax::parse(self.body)?.table),
            Kind::Trigger => Some(TriggerSyntax::parse(self.body)?.table),
            _ => None,
        }
    }
}

pub struct IndexSyntax<'a> {
    pub table: &'a Token<'a>,
    pub terms: Vec<SortTerm<'a>>,
    pub filter: Option<Expression<'a>>,
}

impl<'a> IndexSyntax<'a> {
    pub fn parse(body: Phrase<'a>) -> Option<Self> {
        let mut cursor = Cursor::new(body);
        cursor.expect("ON")?;
        let table = cursor.name()?;
        let terms = SortTerm::parse_list(cursor.group()?)?;
        let filter = if cursor.eat("WHERE") { Some(Expression::parse(cursor.rest)?) } else { cursor.finish(None)? };
        Some(Self { table, terms, filter })
    }
}

pub struct ModuleSyntax<'a> {
    pub module: &'a Token<'a>,
    pub arguments: Vec<Phrase<'a>>,
}

impl<'a> ModuleSyntax<'a> {
    pub fn parse(body: Phrase<'a>) -> Option<Self> {
        let mut cursor = Cursor::new(body);
        cursor.expect("USING")?;
        let module = cursor.name()?;
        let list = cursor.group().unwrap_or_default();
        // Any token will do as an argument, even a parameter.
        let legal =
            list.iter().all(|token| token.kind != TokenKind::Illegal || token.is_any(&["?", ":", "@", "$", "#"]));
        let arguments = split(list, ",").filter(|argument| !argument.is_empty()).collect();
        cursor.finish(Self { module, arguments }).filter(|_| legal)
    }
}

/// A trigger. Its statements are checked only for their outline.
pub struct TriggerSyntax<'a> {
    pub table: &'a Token<'a>,
    pub after_insert: bool,
    pub on_update: bool,
    /// What follows WHEN; empty if there is none.
    pub condition: Phrase<'a>,
    pub statements: Vec<Phrase<'a>>,
}

impl<'a> TriggerSyntax<'a> {
    pub fn parse(body: Phrase<'a>) -> Option<Self> {
        let [body @ .., semicolon, end] = body else { return None };
        let mut cursor = Cursor::new(body);
        let after_insert = cursor.sees("AFTER INSERT");
        cursor.eat_any(&["BEFORE", "AFTER", "INSTEAD OF"]);
        let on_update = cursor.sees("UPDATE");
        if cursor.eat("UPDATE OF") {
            split(cursor.until(&["ON"]), ",").all(|name| matches!(name, [name] if name.is_name())).then_some(())?;
        } else {
            cursor.eat_any(&["INSERT", "UPDATE", "DELETE"]).then_some(())?;
        }
        cursor.expect("ON")?;
        let (_, table) = cursor.qualified_name()?;
        cursor.eat("FOR EACH ROW");
        let conditional = cursor.eat("WHEN");
        let start = cursor;
        // BEGIN may also be a column's name, but then no statement follows it.
        loop {
            let condition = cursor.until(&["BEGIN"]);
            (condition.is_empty() || conditional && is_legal(condition)).then_some(())?;
            cursor.expect("BEGIN")?;
            if !conditional || begins_statement(cursor.rest) {
                break;
            }
        }
        let (_, condition) = cursor.since(start).split_last()?;
        let statements: Vec<_> = split(cursor.rest, ";").collect();
        let sound = statements.iter().all(|statement| begins_statement(statement) && is_plausible(statement));
        (sound && semicolon.is(";") && end.is("END")).then_some(Self {
            table,
            after_insert,
            on_update,
            condition,
            statements,
        })
    }
}

/// Whether a view's text has the outline of one.
pub fn is_view(body: Phrase) -> bool {
    let mut cursor = Cursor::new(body);
    cursor.group();
    cursor.eat_any(&["AS SELECT", "AS WITH", "AS VALUES"]) && is_plausible(body)
}

fn begins_statement(tokens: Phrase) -> bool {
    tokens
        .first()
        .is_some_and(|word| word.is_any(&["INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT", "WITH", "VALUES"]))
}

fn is_legal(tokens: Phrase) -> bool {
    let mut depth = 0;
    let sound = tokens.iter().all(|token| {
        depth += nesting(token);
        depth >= 0 && token.kind != TokenKind::Illegal && !token.is(";")
    });
    sound && depth == 0
}

/// Whether a statement has legal tokens and balanced parentheses, and stops where a statement can.
fn is_plausible(tokens: Phrase) -> bool {
    let can_end = |last: &Token| {
        last.is_name()
            || matches!(last.kind, TokenKind::Number | TokenKind::Blob)
            || last.is_any(&[")", "*", "NULL", "ISNULL", "NOTNULL", "NOTHING", "VALUES"])
    };
    is_legal(tokens) && tokens.last().is_some_and(can_end)
}
