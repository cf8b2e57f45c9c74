//! Reads the schema that a file of SQL text would create: a `.schema` listing, a whole `.dump`, or migrations.

use foldhash::HashMap;

use super::model::Entry;
use super::sql::cursor::{Cursor, Phrase, span};
use super::sql::lexer::{Token, TokenKind, Tokens, tokens};
use super::sql::statement::{Create, Kind};
use super::sql::table::{ColumnSyntax, TableSyntax};
use super::sql::text::edited;
use super::table::is_one_of;
use crate::format::{limits, quote_identifier};

/// What a file of SQL text defines.
#[derive(Default)]
pub struct Script {
    /// The schema rows that running it would leave. Rows that others imply, such as automatic indexes, are left to
    /// [`Schema::build`](super::Schema::build).
    pub entries: Vec<Entry>,
    /// For each CREATE or ALTER that could not be read, its line and what is wrong.
    pub unread: Vec<String>,
}

pub fn read_script(text: &str) -> Script {
    let (mut catalog, mut unread) = (Catalog::default(), Vec::new());
    let (mut lexer, mut line, mut counted_to) = (tokens(text), 1, 0);
    while let Some(statement) = next_statement(&mut lexer) {
        let (is_applied, bytes) = (catalog.run(&statement, text).is_some(), span(&statement));
        line += text[counted_to..bytes.start].matches('\n').count();
        counted_to = bytes.start;
        let objection = objection(&statement, &text[bytes], is_applied);
        unread.extend(objection.map(|why| format!("line {line}: {why}")));
    }
    Script { entries: catalog.entries.into_iter().flatten().collect(), unread }
}

/// Why a statement that was meant to define something did not.
fn objection(statement: Phrase, sql: &str, is_applied: bool) -> Option<&'static str> {
    let starts_with = |word: &str| sql.trim_start().get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    let create = Create::parse(statement);
    let why = match create.as_ref().map(|create| (create.kind, create.body)) {
        Some((Kind::Table, body)) if Cursor::new(body).sees("AS") => {
            "only SQLite can tell the columns of CREATE TABLE … AS"
        }
        Some((Kind::Table, body)) if TableSyntax::parse(body).is_none() => "this CREATE TABLE is not valid SQL",
        None if starts_with("CREATE") => "this CREATE is not valid SQL",
        None if starts_with("ALTER") && !is_applied => "this ALTER TABLE does not fit the statements before it",
        _ => return None,
    };
    Some(if sql.contains('\u{a0}') { "it has no-break spaces, as text from a web page does" } else { why })
}

/// The next statement's tokens. Of one that cannot change the schema, only the first few are kept.
fn next_statement<'a>(lexer: &mut Tokens<'a>) -> Option<Vec<Token<'a>>> {
    const HEAD: usize = 64;
    let mut statement: Vec<Token> = Vec::new();
    loop {
        let before = lexer.clone();
        let Some(token) = lexer.next() else { return Some(statement).filter(|statement| !statement.is_empty()) };
        let Some(first) = statement.first() else {
            // The shell's commands and comments, and its prompt in a pasted session, last to the end of the line.
            let is_prompt = token.is("sqlite") && lexer.clone().nth(1).is_some_and(|next| next.is("."));
            if is_prompt || token.is_any(&[".", "#"]) || token.text.starts_with("```") {
                lexer.skip_line(token.start);
            } else if !token.is(";") {
                statement.push(token);
            }
            continue;
        };
        // A listing of the `sql` column has no semicolons.
        if token.is("CREATE") {
            *lexer = before;
            return Some(statement);
        }
        let is_trigger = first.is("CREATE") && statement.iter().take(3).any(|word| word.is("TRIGGER"));
        if token.is(";") && !is_trigger {
            return Some(statement);
        }
        let ends_trigger = is_trigger && token.is("END") && statement.last().is_some_and(|last| last.is(";"));
        if statement.len() < HEAD || first.is_any(&["CREATE", "ALTER"]) {
            statement.push(token);
        }
        if ends_trigger {
            return Some(statement);
        }
    }
}

#[derive(Default)]
struct Catalog {
    /// In order of creation. A dropped object leaves `None`.
    entries: Vec<Option<Entry>>,
    /// By whether it is a trigger, and its lower-case name.
    positions: HashMap<(bool, String), usize>,
    /// The indexes and triggers of each table, by its lower-case name.
    dependents: HashMap<String, Vec<usize>>,
    /// The temporary tables, which hide others of their name.
    temporary: foldhash::HashSet<String>,
}

fn lower(name: &Token) -> String {
    name.unquoted().to_ascii_lowercase()
}

impl Catalog {
    /// Applies a statement. One that SQLite would refuse changes nothing.
    fn run(&mut self, statement: Phrase, text: &str) -> Option<()> {
        let mut cursor = Cursor::new(statement);
        if cursor.eat("DROP") {
            let kind = cursor.take()?;
            cursor.eat("IF EXISTS");
            let (database, name) = cursor.qualified_name()?;
            if database.is_none() && self.temporary.remove(&lower(name)) {
                return Some(());
            }
            self.remove(kind, &self.main_name(database, name)?)
        } else if cursor.eat("ALTER TABLE") {
            let (database, name) = cursor.qualified_name()?;
            self.alter(&self.main_name(database, name)?, cursor, text)
        } else if cursor.eat("INSERT INTO") {
            // A dump writes virtual tables straight into the schema.
            is_one_of(&cursor.qualified_name()?.1.unquoted(), &["sqlite_schema", "sqlite_master"]).then_some(())?;
            let sql = cursor.rest.iter().rfind(|token| token.kind == TokenKind::String)?.unquoted();
            self.create(&tokens(&sql).collect::<Vec<_>>(), &sql)
        } else {
            self.create(statement, text)
        }
    }

    /// The lower-case name, if it means something in the main database.
    fn main_name(&self, database: Option<&Token>, name: &Token) -> Option<String> {
        let name = lower(name);
        database.map_or(!self.temporary.contains(&name), |database| lower(database) == "main").then_some(name)
    }

    fn create(&mut self, statement: Phrase, text: &str) -> Option<()> {
        let create = Create::parse(statement)?;
        if create.temporary || create.database.is_some_and(|database| lower(database) != "main") {
            self.temporary.extend((!create.kind.is_dependent()).then(|| lower(create.name)));
            return None;
        }
        let key = (create.kind == Kind::Trigger, lower(create.name));
        // The columns of CREATE TABLE … AS are those of a query that only SQLite can run.
        let is_query = create.kind == Kind::Table && Cursor::new(create.body).sees("AS");
        if is_query || self.positions.contains_key(&key) || self.entries.len() > limits::SCHEMA_OBJECTS {
            return None;
        }
        let name = create.name.unquoted();
        let mut table_name = name.to_string();
        if let Some(owner) = create.owner() {
            let table = self.main_name(create.database, owner)?;
            let known = self.positions.get(&(false, table.clone())).and_then(|&at| self.entries[at].as_ref());
            // An index has the table's own spelling of its name, and a trigger the statement's.
            table_name = known.filter(|_| !key.0).map_or(owner.unquoted().into_owned(), |table| table.name.clone());
            self.dependents.entry(table).or_default().push(self.entries.len());
        }
        let entry = Entry::new(create.kind.row_type(), &name, &table_name, Some(create.normalised(text)));
        self.positions.insert(key, self.entries.len());
        self.entries.push(Some(Entry { borrowed: true, ..entry }));
        Some(())
    }

    fn remove(&mut self, kind: &Token, name: &str) -> Option<()> {
        let at = *self.positions.get(&(kind.is("TRIGGER"), name.to_owned()))?;
        self.entries[at].as_ref().filter(|entry| kind.is(&entry.kind))?;
        let dependents = if kind.is("TRIGGER") { None } else { self.dependents.remove(name) };
        for at in dependents.into_iter().flatten().chain([at]) {
            if let Some(entry) = self.entries[at].take() {
                self.positions.remove(&(entry.kind == "trigger", entry.name.to_ascii_lowercase()));
            }
        }
        Some(())
    }

    fn alter(&mut self, table: &str, mut cursor: Cursor, text: &str) -> Option<()> {
        let at = *self.positions.get(&(false, table.to_owned()))?;
        if cursor.eat("RENAME TO") {
            return self.rename_table(at, table, &cursor.name()?.unquoted());
        }
        let action = cursor.take()?;
        cursor.eat("COLUMN");
        let sql = self.entries[at].as_ref()?.sql.clone()?;
        let tokens: Vec<_> = tokens(&sql).collect();
        let syntax = TableSyntax::parse(Create::parse(&tokens)?.body)?;
        let name = lower(cursor.rest.first()?);
        let position = syntax.columns.iter().position(|column| lower(column.name) == name);
        let edit = match position {
            None if action.is("ADD") => {
                let column = &text[span(ColumnSyntax::parse(cursor.rest)?.tokens)];
                (syntax.columns_end..syntax.columns_end, format!(", {column}"))
            }
            Some(position) if action.is("DROP") => match syntax.columns.get(position + 1) {
                Some(next) => (syntax.columns[position].name.start..next.name.start, String::new()),
                None => (sql[..syntax.columns[position].name.start].rfind(',')?..syntax.columns_end, String::new()),
            },
            Some(_) if action.is("RENAME") => {
                let [_, _, new] = cursor.rest else { return None };
                return self.rename_column(at, table, &name, new.text);
            }
            _ => return None,
        };
        self.entries[at].as_mut()?.sql = Some(edited(&sql, vec![edit]));
        Some(())
    }

    /// Renames a table in its own SQL and as the owner of its indexes and triggers.
    fn rename_table(&mut self, at: usize, old: &str, new: &str) -> Option<()> {
        let key = (false, new.to_ascii_lowercase());
        (!self.positions.contains_key(&key)).then_some(())?;
        let dependents = self.dependents.remove(old).unwrap_or_default();
        for &position in dependents.iter().chain([&at]) {
            let Some(Entry { sql: Some(sql), table_name, .. }) = &mut self.entries[position] else { continue };
            let tokens: Vec<_> = tokens(sql).collect();
            let create = Create::parse(&tokens)?;
            let range = create.owner().unwrap_or(create.name).span();
            sql.replace_range(range, &quote_identifier(new));
            *table_name = new.to_owned();
        }
        self.entries[at].as_mut()?.name = new.to_owned();
        self.positions.remove(&(false, old.to_owned()));
        self.dependents.insert(key.1.clone(), dependents);
        self.positions.insert(key, at);
        Some(())
    }

    /// Renames a column in its table and indexes, and after `new.` and `old.` in the table's triggers.
    fn rename_column(&mut self, at: usize, table: &str, old: &str, new: &str) -> Option<()> {
        for &position in self.dependents.get(table).into_iter().flatten().chain([&at]) {
            let Some(Entry { sql: Some(sql), kind, .. }) = &mut self.entries[position] else { continue };
            let tokens: Vec<_> = tokens(sql).collect();
            let mut edits = Vec::new();
            let mut cursor = Cursor::new(Create::parse(&tokens)?.body);
            while !cursor.is_done() {
                let is_column = if kind == "trigger" {
                    cursor.eat_any(&["NEW .", "OLD ."])
                } else if cursor.eat("REFERENCES") {
                    cursor.take();
                    cursor.group();
                    continue;
                } else {
                    cursor.eat_any(&["(", ",", "WHERE", "AND", "OR", "NOT", "||", "+", "-", "*", "/", "=", "<", ">"])
                };
                let is_old = |name: &Token| name.kind != TokenKind::String && lower(name) == old;
                if !is_column {
                    cursor.take();
                } else if let Some(name) = cursor.take_if(is_old).filter(|_| !cursor.sees("(")) {
                    edits.push((name.span(), new.to_owned()));
                }
            }
            *sql = edited(sql, edits);
        }
        Some(())
    }
}
