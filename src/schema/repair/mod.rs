//! Turns the damaged text of a CREATE TABLE into SQL that SQLite accepts, with each readable column in its place.

mod pieces;
mod spelling;

use std::ops::Range;

use foldhash::HashSet;

pub use self::spelling::with_one_keyword_mended;

use self::pieces::{LOST_EXPRESSION, Piece, Pieces};
use super::names::placeholder_name;
use super::sql::cursor::span;
use super::sql::lexer::tokens;
use super::sql::statement::Create;
use super::sql::table::{ClauseKind, TableSyntax};
use super::sql::text::edited;
use super::table::{Layout, Objection};
use crate::format::Encoding;

pub struct Repair {
    pub sql: String,
    /// The position at which the damage may hide columns, if not at the end.
    pub gap: Option<usize>,
}

/// Repairs the text that follows a table's name. There is no repair if no column can be read.
pub fn table(name: &str, body: &str, encoding: Encoding) -> Option<Repair> {
    let Pieces { columns, constraints, options, gap, mut names, .. } =
        Pieces::read(&spelling::with_comments_mended(body));
    columns.iter().find(|piece| matches!(piece, Piece::Column(_)))?;
    // A lost key is most likely in the damaged column, or else it begins with the first.
    let likely_key = gap.map_or(0, |gap| gap - 1);
    let columns = columns.into_iter().enumerate().map(|(position, piece)| match piece {
        Piece::Column(text) => text,
        Piece::Unreadable => placeholder_name(position, &mut names),
    });
    let definitions: Vec<_> = columns.chain(constraints).collect();
    let mut sql = format!("CREATE TABLE {name}({}){options}", definitions.join(", "));
    // Answering one objection can raise another: a key that is dropped may have to be replaced.
    for _ in 0..4 {
        let edits = answer_objections(&sql, likely_key, &mut names, encoding)?;
        if edits.is_empty() {
            return Some(Repair { sql, gap });
        }
        sql = edited(&sql, edits);
    }
    None
}

/// The edits that would make SQLite accept a statement that already follows the grammar.
fn answer_objections(
    sql: &str,
    likely_key: usize,
    names: &mut HashSet<String>,
    encoding: Encoding,
) -> Option<Vec<(Range<usize>, String)>> {
    let tokens: Vec<_> = tokens(sql).collect();
    let syntax = TableSyntax::parse(Create::parse(&tokens)?.body)?;
    let (layout, objections) = Layout::resolve(&syntax, sql, encoding);
    let answer = |objection| {
        Some(match objection {
            Objection::Duplicate(at) => (syntax.columns[at].name.span(), placeholder_name(at, names)),
            Objection::Type(at) => {
                let column = &syntax.columns[at];
                (column.name.end()..column.declared_type.last().unwrap_or(column.name).end(), " ANY".to_owned())
            }
            Objection::NoKey => {
                let is_ordinary =
                    |at: &usize| layout.table.fields.contains(at) && layout.table.columns[*at].default.is_some();
                let column =
                    &syntax.columns[Some(likely_key).filter(is_ordinary).or(layout.table.fields.first().copied())?];
                let end = span(column.tokens).end;
                (end..end, " PRIMARY KEY".to_owned())
            }
            Objection::AllGenerated => {
                let added = format!(", {}", placeholder_name(syntax.columns.len(), names));
                (syntax.columns_end..syntax.columns_end, added)
            }
            Objection::Clause(clause) => {
                let mut range = span(clause.tokens);
                let is_whole_definition =
                    sql[..range.start].ends_with(", ") && sql[range.end..].starts_with([',', ')']);
                match clause.kind {
                    ClauseKind::Generated { stored: false, .. } => (range, LOST_EXPRESSION.to_owned()),
                    ClauseKind::Key { autoincrement: true, ref terms, .. } if terms.is_empty() => {
                        (clause.tokens.last()?.span(), String::new())
                    }
                    _ => {
                        range.start -= if is_whole_definition { ", ".len() } else { 0 };
                        (range, String::new())
                    }
                }
            }
        })
    };
    objections.into_iter().map(answer).collect()
}
