//! Virtual tables: the options of the modules we know, and the shadow tables that each keeps.

use super::model::{Content, Module, VirtualTable};
use super::sql::cursor::{Phrase, span};
use super::sql::lexer::TokenKind;
use super::sql::statement::ModuleSyntax;
use crate::format::quote_identifier;

/// FTS5 takes any start of an option's name for the first of these that it fits.
const FTS5_OPTIONS: [&str; 8] = [
    "prefix",
    "tokenize",
    "content",
    "contentless_delete",
    "contentless_unindexed",
    "content_rowid",
    "columnsize",
    "locale",
];

/// A virtual table and the tables that it should have.
#[derive(Clone)]
pub struct Design {
    pub table: VirtualTable,
    pub shadows: Vec<Shadow>,
}

#[derive(Clone)]
pub struct Shadow {
    pub suffix: &'static str,
    /// What follows the name in its SQL.
    body: String,
    pub derived: bool,
    /// The module makes it only when it first needs it.
    pub optional: bool,
}

impl Design {
    pub fn of(syntax: &ModuleSyntax, sql: &str) -> Self {
        let name = syntax.module.unquoted();
        let module = match name.to_ascii_lowercase().as_str() {
            "fts3" => Module::Fts3,
            "fts4" => Module::Fts4,
            "fts5" => Module::Fts5,
            "rtree" => Module::RTree,
            "rtree_i32" => Module::RTreeI32,
            "geopoly" => Module::Geopoly,
            _ => Module::Other(name.into_owned()),
        };
        let arguments = syntax.arguments.iter().map(|argument| sql[span(argument)].to_owned()).collect();
        let table = VirtualTable {
            module,
            arguments,
            columns: Vec::new(),
            content: Content::Own,
            shadows: Vec::new(),
            mirror: None,
            feeds: Vec::new(),
            drops_rows: false,
        };
        let mut design = Self { table, shadows: Vec::new() };
        match design.table.module {
            Module::Fts3 | Module::Fts4 => design.fts3(&syntax.arguments, sql),
            Module::Fts5 => design.fts5(&syntax.arguments, sql),
            Module::RTree | Module::RTreeI32 => design.rtree(&syntax.arguments),
            Module::Geopoly => design.geopoly(&syntax.arguments),
            Module::Other(_) => {}
        }
        if design.table.content == Content::None {
            design.shadows.iter_mut().for_each(|shadow| shadow.derived = false);
        }
        design
    }

    /// The SQL with which the module creates the shadow table `name`.
    pub fn shadow_sql(&self, name: &str, shadow: &Shadow) -> String {
        let is_rtree = matches!(self.table.module, Module::RTree | Module::RTreeI32 | Module::Geopoly);
        format!("CREATE TABLE {}{}", if is_rtree { quote_identifier(name) } else { single_quoted(name) }, shadow.body)
    }

    fn primary(&mut self, suffix: &'static str, body: &str) {
        self.shadows.push(Shadow { suffix, body: body.to_owned(), derived: false, optional: false });
    }

    fn derived(&mut self, suffix: &'static str, body: &str) {
        self.shadows.push(Shadow { suffix, body: body.to_owned(), derived: true, optional: false });
    }

    fn fts3(&mut self, arguments: &[Phrase], sql: &str) {
        let fts4 = self.table.module == Module::Fts4;
        let (mut tokenizer, mut language, mut sizes) = (false, "", fts4);
        for &argument in arguments {
            if !tokenizer && matches!(argument, [first, _, ..] if first.is("tokenize")) {
                tokenizer = true;
            } else if let Some((key, value)) = option(argument, sql).filter(|_| fts4) {
                match key.as_str() {
                    "content" => self.table.content = content(value),
                    "languageid" => language = ", langid",
                    "matchinfo" => sizes = false,
                    _ => {}
                }
            } else {
                self.table.columns.extend(column_name(argument));
            }
        }
        if self.table.columns.is_empty() && !matches!(self.table.content, Content::External { .. }) {
            self.table.columns.push("content".to_owned());
        }
        if self.table.content == Content::Own {
            let columns = self.table.columns.iter().enumerate();
            let columns: String =
                columns.map(|(at, name)| format!(", {}", single_quoted(&format!("c{at}{name}")))).collect();
            self.primary("content", &format!("(docid INTEGER PRIMARY KEY{columns}{language})"));
        }
        self.derived("segments", "(blockid INTEGER PRIMARY KEY, block BLOB)");
        self.derived(
            "segdir",
            "(level INTEGER,idx INTEGER,start_block INTEGER,leaves_end_block INTEGER,end_block INTEGER,root BLOB,\
             PRIMARY KEY(level, idx))",
        );
        if sizes {
            self.derived("docsize", "(docid INTEGER PRIMARY KEY, size BLOB)");
        }
        let body = "(id INTEGER PRIMARY KEY, value BLOB)".to_owned();
        self.shadows.push(Shadow { suffix: "stat", body, derived: true, optional: !fts4 });
    }

    fn fts5(&mut self, arguments: &[Phrase], sql: &str) {
        let (mut sizes, mut origin, mut keeps_unindexed, mut locale) = (true, false, false, false);
        let (mut indexed, mut unindexed, mut content_rowid) = (Vec::new(), Vec::new(), None);
        for &argument in arguments {
            let Some((key, value)) = option(argument, sql) else {
                if argument.len() > 1 { &mut unindexed } else { &mut indexed }.push(self.table.columns.len());
                self.table.columns.extend(column_name(argument));
                continue;
            };
            match FTS5_OPTIONS.into_iter().find(|name| name.starts_with(&key)) {
                Some("content") => self.table.content = content(value),
                Some("content_rowid") => content_rowid = Some(value),
                Some("contentless_delete") => origin = value == "1",
                Some("contentless_unindexed") => keeps_unindexed = value == "1",
                Some("columnsize") => sizes = value != "0",
                Some("locale") => locale = value == "1",
                _ => {}
            }
        }
        let columns = match &mut self.table.content {
            Content::Own => {
                numbered(", c", 0..self.table.columns.len()) + &numbered(", l", indexed.into_iter().filter(|_| locale))
            }
            Content::None if keeps_unindexed => numbered(", c", unindexed),
            Content::None => String::new(),
            Content::External { rowid, .. } => {
                if let Some(name) = content_rowid {
                    *rowid = name;
                }
                String::new()
            }
        };
        self.derived("data", "(id INTEGER PRIMARY KEY, block BLOB)");
        self.derived("idx", "(segid, term, pgno, PRIMARY KEY(segid, term)) WITHOUT ROWID");
        if !columns.is_empty() {
            self.primary("content", &format!("(id INTEGER PRIMARY KEY{columns})"));
        }
        if sizes {
            let origin = if origin { ", origin INTEGER" } else { "" };
            self.derived("docsize", &format!("(id INTEGER PRIMARY KEY, sz BLOB{origin})"));
        }
        self.primary("config", "(k PRIMARY KEY, v) WITHOUT ROWID");
    }

    fn rtree(&mut self, arguments: &[Phrase]) {
        self.table.columns = arguments.iter().filter_map(|argument| column_name(argument)).collect();
        let auxiliary = arguments.iter().filter(|argument| matches!(argument, [plus, ..] if plus.is("+"))).count();
        let body = format!("(rowid INTEGER PRIMARY KEY,nodeno{})", numbered(",a", 0..auxiliary));
        self.shadows.push(Shadow { suffix: "rowid", body, derived: auxiliary == 0, optional: false });
        self.primary("node", "(nodeno INTEGER PRIMARY KEY,data)");
        self.derived("parent", "(nodeno INTEGER PRIMARY KEY,parentnode)");
    }

    /// An R-tree whose first auxiliary column holds each shape. The boxes follow from the shapes.
    fn geopoly(&mut self, arguments: &[Phrase]) {
        let declared = arguments.iter().filter_map(|argument| column_name(argument));
        self.table.columns = ["_shape".to_owned()].into_iter().chain(declared).collect();
        self.primary("rowid", &format!("(rowid INTEGER PRIMARY KEY,nodeno{})", numbered(",a", 0..=arguments.len())));
        self.derived("node", "(nodeno INTEGER PRIMARY KEY,data)");
        self.derived("parent", "(nodeno INTEGER PRIMARY KEY,parentnode)");
    }
}

/// The lower-case key and the value of a `key=value` argument.
fn option(argument: Phrase, sql: &str) -> Option<(String, String)> {
    let [key, equals, value @ ..] = argument else { return None };
    let value = match value {
        [one] => one.unquoted().into_owned(),
        _ => sql[span(value)].to_owned(),
    };
    equals.is("=").then(|| (key.text.to_ascii_lowercase(), value))
}

fn column_name(argument: Phrase) -> Option<String> {
    argument.iter().find(|token| token.kind != TokenKind::Symbol).map(|token| token.unquoted().into_owned())
}

fn content(table: String) -> Content {
    if table.is_empty() { Content::None } else { Content::External { table, rowid: "rowid".to_owned() } }
}

fn numbered(prefix: &str, numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|number| format!("{prefix}{number}")).collect()
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
