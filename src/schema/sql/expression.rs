//! The expressions that a table or index may hold: all of SQLite's but subqueries, parameters and window functions.

use super::cursor::{Cursor, Phrase, split, unwrapped};
use super::lexer::{Token, TokenKind};

pub const CLOCK_WORDS: [&str; 3] = ["CURRENT_TIME", "CURRENT_DATE", "CURRENT_TIMESTAMP"];
const BINARY: [&str; 22] = [
    "||", "->", "->>", "*", "/", "%", "+", "-", "<<", ">>", "&", "|", "<", "<=", ">", ">=", "=", "==", "!=", "<>",
    "OR", "ESCAPE",
];
/// Keywords that may name a column, but not a type or a collation.
const JOIN_WORDS: [&str; 8] = ["CROSS", "FULL", "INNER", "LEFT", "NATURAL", "OUTER", "RIGHT", "INDEXED"];

/// A well-formed expression.
pub struct Expression<'a> {
    pub tokens: Phrase<'a>,
    /// The names that it uses as values.
    pub references: Vec<&'a Token<'a>>,
    /// It has an operator outside parentheses that binds less tightly than COLLATE.
    compound: bool,
}

/// A construct that has begun and must be finished.
#[derive(Clone, Copy)]
enum Open {
    List,
    Cast,
    Between,
    Case,
    When,
    Then,
    Else,
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    open: Vec<Open>,
    /// See [`may_be_folded`].
    is_lenient: bool,
    expression: Expression<'a>,
}

impl<'a> Expression<'a> {
    /// Reads a whole phrase as one expression.
    pub fn parse(tokens: Phrase<'a>) -> Option<Self> {
        let mut cursor = Cursor::new(tokens);
        let expression = Self::take(&mut cursor)?;
        cursor.finish(expression)
    }

    fn take(cursor: &mut Cursor<'a>) -> Option<Self> {
        let expression = Self { tokens: &[], references: Vec::new(), compound: false };
        let mut parser =
            Parser { cursor: *cursor, open: Vec::new(), is_lenient: may_be_folded(cursor.rest), expression };
        parser.operand()?;
        while parser.operator()? {
            parser.operand()?;
        }
        parser.expression.tokens = parser.cursor.since(*cursor);
        if parser.is_lenient {
            parser.expression.references.clear();
        }
        *cursor = parser.cursor;
        parser.open.is_empty().then_some(parser.expression)
    }
}

/// SQLite's parser turns `0 AND x` and `x IN ()` into constants, and never looks at `x` again. So there even a
/// subquery or an unknown name is legal.
fn may_be_folded(tokens: Phrase) -> bool {
    let is_false = |token: &Token| token.is_any(&["0", "FALSE"]);
    let folds = |at: usize| match &tokens[at..] {
        [left, and, ..] if is_false(left) && and.is("AND") => {
            at == 0 || tokens[at - 1].is_any(&["(", "AND", "OR", ","])
        }
        [and, right, rest @ ..] if and.is("AND") && is_false(right) => {
            rest.first().is_none_or(|next| next.is_any(&[")", "AND", "OR", ","]))
        }
        [word, open, close, ..] => word.is("IN") && open.is("(") && close.is(")"),
        _ => false,
    };
    (0..tokens.len()).any(folds)
}

impl Parser<'_> {
    /// Reads up to the end of the next value.
    fn operand(&mut self) -> Option<()> {
        loop {
            if self.is_lenient && self.cursor.eat("EXISTS") {
                return self.cursor.group().map(drop);
            }
            // The parenthesis before a subquery has been opened as a list.
            if self.is_lenient && self.cursor.sees("SELECT") && !self.open.is_empty() {
                self.cursor.until(&[")"]);
                return Some(());
            }
            let mut token = self.cursor.take()?;
            if token.is_any(&["-", "+", "~", "NOT"]) {
                self.expression.compound |= token.is("NOT") && self.open.is_empty();
            } else if token.is("(") {
                self.open.push(Open::List);
            } else if token.is("CASE") {
                self.open.push(if self.cursor.eat("WHEN") { Open::When } else { Open::Case });
            } else if token.is("CAST") {
                self.cursor.expect("(")?;
                self.open.push(Open::Cast);
            } else if token.is("RAISE") {
                return self.cursor.group().map(drop);
            } else if matches!(token.kind, TokenKind::Number | TokenKind::Blob)
                || token.is("NULL")
                || token.is_any(&CLOCK_WORDS)
            {
                return Some(());
            } else if !token.is_name() {
                return None;
            } else if token.kind != TokenKind::String && self.cursor.eat("(") {
                self.cursor.eat_any(&["DISTINCT", "ALL"]);
                if self.cursor.eat_any(&[")", "* )"]) {
                    return Some(());
                }
                self.open.push(Open::List);
            } else {
                while self.cursor.eat(".") {
                    token = self.cursor.name()?;
                }
                if token.kind != TokenKind::String {
                    self.expression.references.push(token);
                }
                return Some(());
            }
        }
    }

    /// Reads what follows a value, and says whether another value must come.
    fn operator(&mut self) -> Option<bool> {
        loop {
            let cursor = &mut self.cursor;
            let innermost = self.open.last().copied();
            let (next, wants_value) = match innermost {
                _ if cursor.is_done() => return Some(false),
                _ if cursor.eat("COLLATE") => {
                    cursor.take_if(is_type_word)?;
                    continue;
                }
                Some(Open::List) if cursor.eat(",") => (Some(Open::List), true),
                Some(Open::List) if cursor.eat(")") => (None, false),
                Some(Open::Cast) if cursor.eat("AS") => {
                    type_name(cursor)?;
                    cursor.expect(")")?;
                    (None, false)
                }
                Some(Open::Between) if cursor.eat("AND") => (None, true),
                Some(Open::Case | Open::Then) if cursor.eat("WHEN") => (Some(Open::When), true),
                Some(Open::When) if cursor.eat("THEN") => (Some(Open::Then), true),
                Some(Open::Then) if cursor.eat("ELSE") => (Some(Open::Else), true),
                Some(Open::Then | Open::Else) if cursor.eat("END") => (None, false),
                _ => {
                    let Some(wants_value) = self.infix() else { return Some(false) };
                    self.expression.compound |= innermost.is_none();
                    if wants_value {
                        return Some(true);
                    }
                    continue;
                }
            };
            self.open.pop();
            self.open.extend(next);
            if wants_value {
                return Some(true);
            }
        }
    }

    /// Reads an operator, if one comes next, and says whether it takes a value on its right.
    fn infix(&mut self) -> Option<bool> {
        let mut cursor = self.cursor;
        let mut wants_value = true;
        if cursor.eat_any(&["ISNULL", "NOTNULL", "NOT NULL", "IN ( )", "NOT IN ( )"]) {
            wants_value = false;
        } else if cursor.eat("IS") {
            cursor.eat("NOT");
            cursor.eat("DISTINCT FROM");
        } else if cursor.take_if(|token| token.is_any(&BINARY) || token.is("AND")).is_none() {
            cursor.eat("NOT");
            if cursor.eat("BETWEEN") {
                self.open.push(Open::Between);
            } else if cursor.eat("IN (") {
                self.open.push(Open::List);
            } else if !cursor.eat_any(&["LIKE", "GLOB", "REGEXP", "MATCH"]) {
                return None;
            }
        }
        self.cursor = cursor;
        Some(wants_value)
    }
}

/// Whether a token can be part of a type's name, or name a collation.
pub fn is_type_word(token: &Token) -> bool {
    token.is_name() && !token.is_any(&JOIN_WORDS)
}

/// Reads a type, which may be empty.
pub fn type_name<'a>(cursor: &mut Cursor<'a>) -> Option<Phrase<'a>> {
    let start = *cursor;
    while !cursor.sees("GENERATED ALWAYS AS") && cursor.take_if(is_type_word).is_some() {}
    if !cursor.since(start).is_empty() && cursor.sees("(") {
        for (position, size) in split(cursor.group()?, ",").enumerate() {
            let mut size = Cursor::new(size);
            size.eat_any(&["+", "-"]);
            size.take_if(|token| token.kind == TokenKind::Number && position < 2)?;
            size.finish(())?;
        }
    }
    Some(cursor.since(start))
}

/// One term of an index or key.
pub struct SortTerm<'a> {
    pub expression: Expression<'a>,
    /// The expression without its outer COLLATE and parentheses.
    pub core: Phrase<'a>,
    pub collation: Option<&'a Token<'a>>,
    pub descending: bool,
}

impl<'a> SortTerm<'a> {
    pub fn parse_list(list: Phrase<'a>) -> Option<Vec<Self>> {
        split(list, ",").map(Self::parse).collect()
    }

    fn parse(tokens: Phrase<'a>) -> Option<Self> {
        let mut cursor = Cursor::new(tokens);
        let expression = Expression::take(&mut cursor)?;
        let descending = !cursor.eat("ASC") && cursor.eat("DESC");
        let (mut core, mut collation) = (unwrapped(expression.tokens), None);
        if !Expression::parse(core)?.compound {
            while let [inner @ .., collate, name] = core
                && collate.is("COLLATE")
            {
                collation = collation.or(Some(name));
                core = inner;
            }
        }
        cursor.finish(Self { core: lone_name(core).unwrap_or(core), expression, collation, descending })
    }

    /// The name that the term consists of.
    pub fn name(&self) -> Option<&'a Token<'a>> {
        self.core.first().filter(|token| self.core.len() == 1 && token.is_name())
    }
}

/// The one token of an expression that has nothing else but parentheses and collations.
fn lone_name(mut tokens: Phrase<'_>) -> Option<Phrase<'_>> {
    loop {
        tokens = match tokens {
            [_] => return Some(tokens),
            [inner @ .., collate, _] if collate.is("COLLATE") => inner,
            [open, inner @ .., close] if open.is("(") && close.is(")") => inner,
            _ => return None,
        }
    }
}
