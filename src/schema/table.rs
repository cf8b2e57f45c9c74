//! What a CREATE TABLE means: its record layout, keys and automatic indexes.

use foldhash::{HashMap, HashMapExt, HashSet};

use super::constant::{Evaluator, reads_alike_in_every_version};
use super::model::{Affinity, Collation, Column, ForeignKey, Generated, KeyPart, KeySource, Table};
use super::sql::cursor::{Cursor, Phrase, span, split, unwrapped};
use super::sql::expression::{Expression, SortTerm};
use super::sql::lexer::{Token, TokenKind, tokens};
use super::sql::statement::{Create, Kind};
use super::sql::table::{Clause, ClauseKind, ColumnSyntax, TableSyntax};
use crate::format::{Encoding, Value};

pub const STRICT_TYPES: [&str; 6] = ["INT", "INTEGER", "REAL", "TEXT", "BLOB", "ANY"];
pub const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

/// The meaning of one sound CREATE TABLE statement.
pub fn parse_table(sql: &str, encoding: Encoding) -> Option<Table> {
    Layout::parse(sql, encoding).map(|layout| layout.table)
}

/// A table, and what its indexes need to know of it.
#[derive(Clone)]
pub struct Layout {
    pub table: Table,
    /// The number and key of each automatic index that has a schema row.
    pub automatic: Vec<(usize, Vec<KeyPart>)>,
    positions: HashMap<String, usize>,
}

/// Why SQLite would refuse a statement that follows the grammar.
pub enum Objection<'a> {
    Clause(&'a Clause<'a>),
    /// The column at this position has an earlier one's name.
    Duplicate(usize),
    /// The column at this position has a type that STRICT forbids.
    Type(usize),
    NoKey,
    AllGenerated,
}

impl Layout {
    pub fn parse(sql: &str, encoding: Encoding) -> Option<Self> {
        let tokens: Vec<_> = tokens(sql).collect();
        Self::of(&Create::parse(&tokens).filter(|create| create.kind == Kind::Table)?, sql, encoding)
    }

    pub fn of(create: &Create, sql: &str, encoding: Encoding) -> Option<Self> {
        let syntax = TableSyntax::parse(create.body)?;
        let (layout, objections) = Self::resolve(&syntax, sql, encoding);
        objections.is_empty().then_some(layout)
    }

    /// The layout that remains when everything objectionable is left out.
    pub fn resolve<'a>(syntax: &'a TableSyntax<'a>, sql: &'a str, encoding: Encoding) -> (Self, Vec<Objection<'a>>) {
        let table = Table { key: syntax.without_rowid.then(Vec::new), strict: syntax.strict, ..Table::empty() };
        let mut resolver = Resolver {
            layout: Self { table, automatic: Vec::new(), positions: HashMap::new() },
            syntax,
            sql,
            evaluator: Evaluator { encoding },
            objections: Vec::new(),
            numbers: HashMap::new(),
            primary: None,
        };
        syntax.columns.iter().for_each(|column| resolver.add_column(column));
        let on_columns = syntax.columns.iter().enumerate();
        let on_columns =
            on_columns.flat_map(|(at, column)| column.clauses.iter().map(move |clause| (clause, Some(at))));
        for (clause, column) in on_columns.chain(syntax.constraints.iter().map(|clause| (clause, None))) {
            if resolver.add_clause(clause, column).is_none() {
                resolver.objections.push(Objection::Clause(clause));
            }
        }
        resolver.lay_out_fields();
        (resolver.layout, resolver.objections)
    }

    pub fn position(&self, name: &Token) -> Option<usize> {
        self.positions.get(&name.unquoted().to_ascii_lowercase()).copied()
    }

    /// Whether every name in an expression means something. An unknown one in double quotes is a string.
    pub fn knows(&self, expression: &Expression, allow_rowid: bool) -> bool {
        expression.references.iter().all(|name| {
            self.position(name).is_some()
                || name.text.starts_with('"')
                || name.is_any(&["TRUE", "FALSE"])
                || allow_rowid && self.table.key.is_none() && is_one_of(&name.unquoted(), &ROWID_NAMES)
        })
    }

    /// The key part of a term that names a column.
    pub fn column_part(&self, term: &SortTerm) -> Option<KeyPart> {
        Some(self.part(self.position(term.name()?)?, term.collation, term.descending))
    }

    fn part(&self, column: usize, collation: Option<&Token>, descending: bool) -> KeyPart {
        let collation = collation.map_or_else(|| self.table.columns[column].collation.clone(), Collation::named);
        KeyPart { source: KeySource::Column(column), collation, descending }
    }
}

pub fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| name.eq_ignore_ascii_case(other))
}

impl Collation {
    pub(super) fn named(name: &Token) -> Self {
        let name = name.unquoted();
        match name.to_ascii_uppercase().as_str() {
            "BINARY" => Self::Binary,
            "NOCASE" => Self::NoCase,
            "RTRIM" => Self::RTrim,
            _ => Self::Custom(name.into_owned()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Binary => "BINARY",
            Self::NoCase => "NOCASE",
            Self::RTrim => "RTRIM",
            Self::Custom(name) => name,
        }
    }
}

/// What SQLite compares to tell whether two key parts are the same: the column and the collation, but not the order.
pub type PartIdentity = (Option<usize>, String);

impl KeyPart {
    /// The position of the part's column, if it is one.
    pub fn column(&self) -> Option<usize> {
        match self.source {
            KeySource::Column(column) => Some(column),
            _ => None,
        }
    }

    pub(super) fn identity(&self) -> PartIdentity {
        (self.column(), self.collation.name().to_ascii_lowercase())
    }
}

struct Resolver<'a> {
    layout: Layout,
    syntax: &'a TableSyntax<'a>,
    sql: &'a str,
    evaluator: Evaluator,
    objections: Vec<Objection<'a>>,
    /// Where each distinct key is in `layout.automatic`.
    numbers: HashMap<Vec<PartIdentity>, usize>,
    primary: Option<Vec<KeyPart>>,
}

impl<'a> Resolver<'a> {
    fn add_column(&mut self, syntax: &'a ColumnSyntax<'a>) {
        let position = self.layout.table.columns.len();
        let name = syntax.name.unquoted().into_owned();
        // Names that are not valid text may differ only in the bytes that decoding lost.
        if *self.layout.positions.entry(name.to_ascii_lowercase()).or_insert(position) != position
            && !name.contains(char::REPLACEMENT_CHARACTER)
        {
            self.objections.push(Objection::Duplicate(position));
        }
        let declared_type = match syntax.declared_type {
            words @ [first, ..] if first.kind != TokenKind::Word => unquoted_type(&self.sql[span(words)], first),
            words => self.sql[span(words)].to_owned(),
        };
        let strict = self.syntax.strict;
        if strict && !has_type(syntax, &STRICT_TYPES) {
            self.objections.push(Objection::Type(position));
        }
        let affinity = match syntax.declared_type {
            _ if strict && has_type(syntax, &["ANY"]) => Affinity::Blob,
            [_, ..] if declared_type.is_empty() => Affinity::Numeric,
            _ => Affinity::of_type(&declared_type),
        };
        let mut column = Column {
            name,
            declared_type,
            affinity,
            collation: Collation::Binary,
            not_null: false,
            generated: Generated::No,
            expression: None,
            default: Some(Value::Null),
            default_varies: false,
            choices: Vec::new(),
        };
        for clause in &syntax.clauses {
            match clause.kind {
                ClauseKind::NotNull => column.not_null = true,
                ClauseKind::Collate(name) => column.collation = Collation::named(name),
                ClauseKind::Default(value) => {
                    column.default = self.evaluator.default_value(value, affinity);
                    column.default_varies = !reads_alike_in_every_version(value, affinity);
                }
                ClauseKind::Generated { stored, ref expression } => {
                    column.expression = Some(self.sql[span(expression.tokens)].to_owned());
                    column.generated = if stored { Generated::Stored } else { Generated::Virtual };
                    column.default = None;
                }
                _ => {}
            }
        }
        self.layout.table.columns.push(column);
    }

    /// Applies a clause of `column` or of the table, unless SQLite would refuse it.
    fn add_clause(&mut self, clause: &Clause, column: Option<usize>) -> Option<()> {
        match &clause.kind {
            ClauseKind::Key { primary, terms, descending, autoincrement } => {
                let parts = match column {
                    Some(column) => vec![self.layout.part(column, None, *descending)],
                    None => terms.iter().map(|term| self.layout.column_part(term)).collect::<Option<_>>()?,
                };
                if *primary {
                    return self.add_primary_key(parts, *descending, *autoincrement);
                }
                self.add_index(parts);
            }
            ClauseKind::Check(expression) => {
                self.layout.knows(expression, true).then_some(())?;
                self.layout.table.checks.push(self.sql[span(expression.tokens)].to_owned());
                self.add_choices(expression.tokens);
            }
            ClauseKind::References { columns, parent, parent_columns } => {
                let columns: Vec<_> = match column {
                    Some(column) => vec![column],
                    None => columns.iter().map(|name| self.layout.position(name)).collect::<Option<_>>()?,
                };
                (parent_columns.is_empty() || parent_columns.len() == columns.len()).then_some(())?;
                self.layout.table.foreign_keys.push(ForeignKey {
                    columns,
                    parent: parent.unquoted().into_owned(),
                    parent_columns: parent_columns.iter().map(|name| name.unquoted().into_owned()).collect(),
                });
            }
            ClauseKind::Generated { expression, .. } => self.layout.knows(expression, false).then_some(())?,
            ClauseKind::Default(_) => (self.layout.table.columns[column?].generated == Generated::No).then_some(())?,
            ClauseKind::NotNull | ClauseKind::Collate(_) | ClauseKind::Other => {}
        }
        Some(())
    }

    fn add_primary_key(&mut self, parts: Vec<KeyPart>, column_descending: bool, autoincrement: bool) -> Option<()> {
        let mut seen = HashSet::default();
        let columns: Vec<_> = parts.iter().filter_map(KeyPart::column).filter(|&column| seen.insert(column)).collect();
        let first = *columns.first()?;
        let integer = parts.len() == 1 && !column_descending && has_type(&self.syntax.columns[first], &["INTEGER"]);
        let alias = integer && !self.syntax.without_rowid;
        let table = &mut self.layout.table;
        let generated = columns.iter().any(|&column| table.columns[column].generated != Generated::No);
        if self.primary.is_some() || generated || autoincrement && !alias {
            return None;
        }
        if self.syntax.without_rowid || table.strict && !alias {
            columns.iter().for_each(|&column| table.columns[column].not_null = true);
        }
        table.primary_key = columns;
        table.rowid_alias = alias.then_some(first);
        table.autoincrement = autoincrement;
        if integer {
            // SQLite takes this for a rowid until it reads WITHOUT ROWID. So the key is numbered last, and its own
            // COLLATE is forgotten.
            self.primary = Some(vec![self.layout.part(first, None, parts[0].descending)]);
        } else {
            self.add_index(parts.clone());
            self.primary = Some(parts);
        }
        Some(())
    }

    /// Adds an automatic index, unless an earlier one has the same key. Returns its position.
    fn add_index(&mut self, parts: Vec<KeyPart>) -> usize {
        let automatic = &mut self.layout.automatic;
        *self.numbers.entry(parts.iter().map(KeyPart::identity).collect()).or_insert_with(|| {
            automatic.push((automatic.len() + 1, parts));
            automatic.len() - 1
        })
    }

    /// Notes the list of `column IN (…)`, alone or after `column IS NULL OR`.
    fn add_choices(&mut self, check: Phrase) -> Option<()> {
        let mut cursor = Cursor::new(unwrapped(check));
        let position = self.layout.position(cursor.take_if(|name| name.kind != TokenKind::String)?)?;
        if cursor.eat("IS NULL OR") {
            (self.layout.position(cursor.name()?)? == position).then_some(())?;
        }
        cursor.expect("IN")?;
        let list = cursor.group()?;
        let column = &mut self.layout.table.columns[position];
        let choices: Vec<_> =
            split(list, ",").map(|item| self.evaluator.value(item, column.affinity)).collect::<Option<_>>()?;
        // With NULL in the list the check is never false.
        if cursor.is_done() && !choices.iter().any(Value::is_null) {
            column.choices = choices;
        }
        Some(())
    }

    fn lay_out_fields(&mut self) {
        let mut key = Vec::new();
        if self.syntax.without_rowid {
            match self.primary.take() {
                Some(parts) => {
                    let position = self.add_index(parts);
                    key = self.layout.automatic.remove(position).1;
                    let mut seen = HashSet::default();
                    key.retain(|part| seen.insert(part.identity()));
                }
                None => self.objections.push(Objection::NoKey),
            }
        }
        let Layout { table, automatic, .. } = &mut self.layout;
        if table.columns.iter().all(|column| column.generated != Generated::No) {
            self.objections.push(Objection::AllGenerated);
        }
        table.fields = key.iter().filter_map(KeyPart::column).collect();
        let mut keyed: HashSet<usize> = table.fields.iter().copied().collect();
        let stored = |at: &usize| table.columns[*at].generated != Generated::Virtual && !keyed.contains(at);
        table.fields.extend((0..table.columns.len()).filter(stored));
        table.key = self.syntax.without_rowid.then_some(key);

        keyed
            .extend(automatic.iter().flat_map(|(_, parts)| parts).filter_map(KeyPart::column).chain(table.rowid_alias));
        let is_original = |at: &usize| {
            let column = &table.columns[*at];
            keyed.contains(at) || column.default.as_ref().is_none_or(|value| column.not_null && value.is_null())
        };
        table.min_fields = table.fields.iter().rposition(is_original).map_or(1, |last| last + 1);
        let added: HashSet<_> = table.fields.iter().skip(table.min_fields).collect();
        table.columns.iter_mut().enumerate().for_each(|(at, column)| column.default_varies &= added.contains(&at));
    }
}

/// What SQLite keeps of a type that begins with a quote. If no other quote follows before its end, it takes the
/// first and last characters for a pair, whatever the last one is.
fn unquoted_type(written: &str, first: &Token) -> String {
    let mut inner = written.chars();
    inner.next();
    inner.next_back();
    if inner.as_str().contains(['"', '\'', '`', '[']) {
        first.unquoted().into_owned()
    } else {
        inner.as_str().to_owned()
    }
}

/// Whether a column's type is exactly one of `types`.
pub fn has_type(column: &ColumnSyntax, types: &[&str]) -> bool {
    matches!(column.declared_type, [word] if is_one_of(&word.unquoted(), types))
}
