//! Reads one schema row by itself, and mends what its own fields can.

use std::ops::Range;

use super::index::{AUTOMATIC_PREFIX, split_automatic_name};
use super::model::Entry;
use super::module::Design;
use super::repair;
use super::sql::lexer::{Token, TokenKind, tokens};
use super::sql::statement::{Create, Kind, ModuleSyntax, is_view};
use super::sql::text::is_junk;
use super::table::Layout;
use super::{Flaw, FlawKind, old_keywords};
use crate::format::{Encoding, quote_identifier};

pub struct Row {
    pub entry: Entry,
    pub shape: Shape,
    /// What was done to it, to be told only if it is kept.
    pub flaws: Vec<Flaw>,
    /// In a repaired table, the position at which damage may hide columns, if not at the end.
    pub gap: Option<usize>,
    /// Names in its SQL that have become keywords were put in quotes.
    pub was_quoted: bool,
}

pub enum Shape {
    Table(Box<Layout>),
    VirtualTable(Box<Design>),
    View,
    Index(Owner),
    Trigger(Owner),
    AutomaticIndex,
    Unreadable,
}

/// The table that an index's or trigger's SQL names.
#[derive(Clone)]
pub struct Owner {
    pub name: String,
    pub span: Range<usize>,
}

/// A sound first statement.
struct Statement {
    kind: Kind,
    name: String,
    name_span: Range<usize>,
    shape: Shape,
    /// The statement alone, if the text holds more or aims it at another database.
    trimmed: Option<String>,
}

impl Statement {
    fn parse(sql: &str, encoding: Encoding) -> Option<Self> {
        let tokens: Vec<_> = tokens(sql).collect();
        let create = Create::parse(&tokens)?;
        let owner = || create.owner().map(|table| Owner { name: table.unquoted().into_owned(), span: table.span() });
        let shape = match create.kind {
            Kind::Table => Shape::Table(Box::new(Layout::of(&create, sql, encoding)?)),
            Kind::VirtualTable => Shape::VirtualTable(Box::new(Design::of(&ModuleSyntax::parse(create.body)?, sql))),
            Kind::Index | Kind::UniqueIndex => Shape::Index(owner()?),
            Kind::Trigger => Shape::Trigger(owner()?),
            Kind::View => is_view(create.body).then_some(Shape::View)?,
        };
        let improper = create.temporary || create.database.is_some() || !create.excess.is_empty();
        Some(Self {
            kind: create.kind,
            name: create.name.unquoted().into_owned(),
            name_span: create.name.span(),
            shape,
            trimmed: improper.then(|| create.normalised(sql)),
        })
    }
}

impl Row {
    pub fn read(entry: Entry, encoding: Encoding) -> Self {
        let mut row = Self { entry, shape: Shape::Unreadable, flaws: Vec::new(), gap: None, was_quoted: false };
        if let Some(sql) = row.entry.sql.as_deref().filter(|_| row.entry.raw.is_none()).and_then(old_keywords::quoted) {
            (row.entry.sql, row.was_quoted) = (Some(sql), true);
        }
        let sql = row.entry.sql.clone().unwrap_or_default();
        if split_automatic_name(&row.entry.name).is_some() && !row.entry.kind.eq_ignore_ascii_case("table")
            || sql.is_empty() && row.entry.kind == "index" && resembles(&row.entry.name, AUTOMATIC_PREFIX)
        {
            row.shape = Shape::AutomaticIndex;
        } else if let Some(statement) = row.statement(&sql, encoding) {
            row.adopt(statement, encoding);
        }
        row
    }

    /// A row that SQLite would have written for a table with this SQL.
    pub fn table(name: &str, sql: String, borrowed: bool, encoding: Encoding) -> Self {
        Self::read(Entry { borrowed, ..Entry::new("table", name, name, Some(sql)) }, encoding)
    }

    pub fn is_trigger(&self) -> bool {
        match self.shape {
            Shape::Trigger(_) => true,
            Shape::Unreadable => self.entry.kind == "trigger",
            _ => false,
        }
    }

    pub fn note(&mut self, kind: FlawKind, detail: &str) {
        self.flaws.push(Flaw::new(&self.entry.name, kind, detail));
    }

    /// Replaces the SQL, and with it the stored bytes.
    pub fn rewrite(&mut self, sql: String, kind: FlawKind, detail: &str) {
        self.entry.sql = Some(sql);
        self.entry.raw = None;
        self.entry.damaged |= kind == FlawKind::Repaired;
        self.note(kind, detail);
    }

    /// Puts `name` in place of a damaged name in the SQL.
    pub fn rename_in_sql(&mut self, span: Range<usize>, name: &str) {
        let mut sql = self.entry.sql.clone().unwrap_or_default();
        let spelling = spelled_like(name, &sql[span.clone()]);
        sql.replace_range(span, &spelling);
        self.rewrite(sql, FlawKind::Restored, "a name in its SQL was damaged, and was taken from the rest of its row");
    }

    /// Gives the row the type and names that it should have.
    pub fn relabel(&mut self, kind: &str, name: &str, table_name: &str) {
        let entry = &mut self.entry;
        let mut changed = false;
        for (field, value) in [(&mut entry.kind, kind), (&mut entry.name, name), (&mut entry.table_name, table_name)] {
            if !field.eq_ignore_ascii_case(value) {
                *field = value.to_owned();
                changed = true;
            }
        }
        if changed {
            entry.raw = None;
            self.flaws.iter_mut().for_each(|flaw| flaw.name.clone_from(&entry.name));
            self.note(FlawKind::Restored, "its type or name was damaged, and was taken from its SQL");
        }
    }

    fn statement(&mut self, sql: &str, encoding: Encoding) -> Option<Statement> {
        if let Some(statement) = Statement::parse(sql, encoding) {
            return Some(statement);
        }
        if let Some(statement) = self.mend_keyword(encoding, |_| true) {
            return Some(statement);
        }
        let tokens: Vec<_> = tokens(sql).collect();
        let create = Create::parse(&tokens);
        let sound_start = create.as_ref().filter(|create| {
            create.name.unquoted().eq_ignore_ascii_case(&self.entry.name) || self.entry.name != self.entry.table_name
        });
        let guesses = if sound_start.is_some_and(|create| create.name.unquoted() == self.entry.name) {
            Vec::new()
        } else {
            self.with_fresh_starts(sql)
        };
        for guess in &guesses {
            if let Some(statement) = Statement::parse(guess, encoding) {
                let detail = "the start of its SQL was damaged, and was taken from the rest of its row";
                self.rewrite(guess.clone(), FlawKind::Restored, detail);
                return Some(statement);
            }
        }
        let (name, body) = match sound_start {
            Some(create) if create.kind == Kind::Table => (create.name.text.to_owned(), &sql[create.name.end()..]),
            Some(_) => return None,
            None => (quote_identifier(&self.entry.name), self.table_body(sql, &tokens)?),
        };
        let repair = repair::table(&name, body, encoding)?;
        let statement = Statement::parse(&repair.sql, encoding)?;
        self.gap = repair.gap;
        self.rewrite(repair.sql, FlawKind::Repaired, "its SQL was damaged; what could be read of it was kept");
        Some(statement)
    }

    /// Puts one letter of a keyword right, if the table then has as many automatic indexes as the schema has rows for.
    pub fn fit_to_automatic_indexes(&mut self, count: usize, encoding: Encoding) {
        let fits = |shape: &Shape| matches!(shape, Shape::Table(layout) if layout.automatic.len() == count);
        if matches!(&self.shape, Shape::Table(layout) if layout.automatic.len() < count)
            && let Some(statement) = self.mend_keyword(encoding, fits)
        {
            self.shape = statement.shape;
        }
    }

    fn mend_keyword(&mut self, encoding: Encoding, fits: impl Fn(&Shape) -> bool) -> Option<Statement> {
        let parse = |sql: String| Some((Statement::parse(&sql, encoding).filter(|it| fits(&it.shape))?, sql));
        let (statement, sql) = repair::with_one_keyword_mended(self.entry.sql.as_deref()?).find_map(parse)?;
        self.rewrite(sql, FlawKind::Repaired, "a keyword in its SQL was misspelled, and was put right");
        Some(statement)
    }

    /// The SQL with its keywords and name written afresh, in each way that the row's type and name allow.
    fn with_fresh_starts(&self, sql: &str) -> Vec<String> {
        let name = &self.entry.name;
        let mut guesses = Vec::new();
        for kind in Kind::ALL.into_iter().filter(|kind| kind.row_type() == self.entry.kind && is_clean(name)) {
            let prefix = kind.prefix();
            let old_name = skip_chars(sql, prefix.len());
            for quotes in quote_counts(name) {
                let rest = skip_chars(old_name, name.chars().count() + quotes);
                let old_name = &old_name[..old_name.len() - rest.len()];
                let cleanly_misnamed =
                    is_clean(old_name) && !resembles(&old_name.replace(QUOTES, ""), &name.replace(QUOTES, ""));
                if rest.starts_with(|c: char| c == '(' || c.is_ascii_whitespace()) && !cleanly_misnamed {
                    let spelling = spelled_like(name, if quotes == 0 { "" } else { old_name });
                    guesses.push(format!("{prefix}{spelling}{rest}"));
                }
            }
        }
        guesses
    }

    /// Where the columns begin in a table's SQL whose start cannot be read.
    fn table_body<'a>(&self, sql: &'a str, tokens: &[Token]) -> Option<&'a str> {
        let is_virtual =
            self.entry.root.is_none() && tokens.iter().take(8).any(|word| word.is_any(&["VIRTUAL", "USING"]));
        (self.entry.kind == "table" && is_clean(&self.entry.name) && !is_virtual).then_some(())?;
        let rest = skip_chars(sql, Kind::Table.prefix().len() + self.entry.name.chars().count());
        // Quotes and a space may lie between the name's end and the parenthesis.
        Some(
            rest.char_indices()
                .take(4 + self.entry.name.matches(QUOTES).count())
                .find(|&(_, c)| c == '(')
                .map_or(rest, |(at, _)| &rest[at..]),
        )
    }

    fn adopt(&mut self, mut statement: Statement, encoding: Encoding) {
        if let Some(sql) = statement.trimmed.take() {
            let Some(trimmed) = Statement::parse(&sql, encoding) else { return };
            statement = trimmed;
            self.rewrite(
                sql,
                FlawKind::Repaired,
                "its SQL held more than its one CREATE statement; the rest was cut off",
            );
        }
        let Entry { name, table_name, .. } = &self.entry;
        // A table's name is in its row three times, so two can outvote the third.
        let outvoted = if statement.kind.is_dependent() { !is_clean(&statement.name) } else { name == table_name };
        if outvoted && is_clean(name) && !name.eq_ignore_ascii_case(&statement.name) {
            self.rename_in_sql(statement.name_span, &name.clone());
            let Some(renamed) = self.entry.sql.as_deref().and_then(|sql| Statement::parse(sql, encoding)) else {
                return;
            };
            statement = renamed;
        }
        let table_name = if statement.kind.is_dependent() { &self.entry.table_name } else { &statement.name }.clone();
        self.relabel(statement.kind.row_type(), &statement.name, &table_name);
        if !matches!(statement.shape, Shape::Table(_) | Shape::Index(_)) {
            self.entry.root = None;
        }
        self.shape = statement.shape;
    }
}

/// Marks a table whose key should be its rowid as damaged, and puts right the one letter that makes it so, if any does.
pub fn mend_rowid_key(entry: &mut Entry, encoding: Encoding) {
    let mut row = Row::read(entry.clone(), encoding);
    row.mend_keyword(encoding, |shape| matches!(shape, Shape::Table(layout) if layout.table.rowid_alias.is_some()));
    *entry = Entry { damaged: true, ..row.entry };
}

const QUOTES: [char; 5] = ['"', '\'', '`', '[', ']'];

/// How many characters quoting can add to a name: none, or a pair and one for each such quote within it.
fn quote_counts(name: &str) -> Vec<usize> {
    let mut counts = vec![0, 2];
    counts.extend(['"', '\'', '`'].map(|quote| 2 + name.matches(quote).count()).into_iter().filter(|&count| count > 2));
    counts
}

fn is_clean(name: &str) -> bool {
    !name.is_empty() && !name.contains(is_junk)
}

/// Whether `text` begins with `model`, but for a few characters.
fn resembles(text: &str, model: &str) -> bool {
    2 * text.chars().zip(model.chars()).filter(|(a, b)| a.eq_ignore_ascii_case(b)).count() >= model.chars().count()
}

fn skip_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or("", |(at, _)| &text[at..])
}

/// A name in the quotes that its damaged spelling had, or in those that it needs.
fn spelled_like(name: &str, old: &str) -> String {
    let spelling = match old.chars().take(1).chain(old.chars().next_back()).find(|c| QUOTES.contains(c)) {
        Some('[' | ']') => format!("[{name}]"),
        Some(quote) => format!("{quote}{name}{quote}"),
        None => name.to_owned(),
    };
    let reads_back = |token: Token| token.is_name() && token.kind != TokenKind::Illegal && token.unquoted() == name;
    if tokens(&spelling).next().is_some_and(reads_back) { spelling } else { quote_identifier(name) }
}
