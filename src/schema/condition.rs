//! What can be told of a constraint's SQL without evaluating it.

use super::constant::Evaluator;
use super::model::{Affinity, Table};
use super::sql::cursor::{nesting, span, unwrapped};
use super::sql::lexer::{TokenKind, tokens};
use crate::format::{Encoding, Value};

/// Whether an expression has this name in it.
pub fn mentions(sql: &str, name: &str) -> bool {
    tokens(sql)
        .any(|it| matches!(it.kind, TokenKind::Word | TokenKind::Quoted) && it.unquoted().eq_ignore_ascii_case(name))
}

/// The columns that an expression reads, itself or through generated columns, in order.
pub fn columns_read_by<'a>(table: &'a Table, expressions: impl IntoIterator<Item = &'a String>) -> Vec<usize> {
    let (mut pending, mut read) = (Vec::from_iter(expressions), vec![false; table.columns.len()]);
    while let Some(sql) = pending.pop() {
        for (column, is_read) in
            table.columns.iter().zip(&mut read).filter(|(it, read)| !**read && mentions(sql, &it.name))
        {
            *is_read = true;
            pending.extend(&column.expression);
        }
    }
    (0..read.len()).filter(|&at| read[at]).collect()
}

/// The numbers and strings in an expression, with text in UTF-8.
pub fn constants(sql: &str) -> impl Iterator<Item = Value<'static>> {
    let literals = tokens(sql).filter(|token| matches!(token.kind, TokenKind::Number | TokenKind::String));
    literals.filter_map(|token| Evaluator { encoding: Encoding::Utf8 }.value(&[token], Affinity::Blob))
}

/// The parts of `a AND b AND c`, each of which must hold by itself. Any other expression is its one part.
pub fn conjuncts(sql: &str) -> Vec<&str> {
    let all: Vec<_> = tokens(sql).collect();
    let (phrase, mut parts) = (unwrapped(&all), Vec::new());
    let (mut depth, mut start, mut is_in_between) = (0, 0, false);
    for (at, token) in phrase.iter().enumerate() {
        depth += nesting(token);
        if depth > 0 {
            continue;
        } else if token.is_any(&["OR", "CASE"]) {
            return vec![sql];
        } else if token.is("BETWEEN") {
            is_in_between = true;
        } else if token.is("AND") && !std::mem::take(&mut is_in_between) {
            parts.push(&sql[span(&phrase[start..at])]);
            start = at + 1;
        }
    }
    parts.push(&sql[span(&phrase[start..])]);
    parts
}

impl Affinity {
    /// A value as a column of this affinity stores it.
    pub fn apply(self, value: Value<'static>, encoding: Encoding) -> Value<'static> {
        Evaluator { encoding }.apply(value, self)
    }

    /// What a user means by `typed` for such a column: an SQL literal, or else the very text.
    pub fn typed_value(self, typed: &str, encoding: Encoding) -> Value<'static> {
        let all: Vec<_> = tokens(typed).collect();
        let is_literal = match all.as_slice() {
            [one] if matches!(one.kind, TokenKind::String | TokenKind::Blob) || one.is("NULL") => one.text == typed,
            // In a TEXT column, 007 keeps its zeros.
            _ => self != Self::Text && span(&all).len() == typed.len(),
        };
        let literal = Evaluator { encoding }.value(&all, self).filter(|_| is_literal);
        self.apply(literal.unwrap_or_else(|| Value::Text(encoding.encode(typed).into())), encoding)
    }
}
