//! Finds the definitions in a damaged column list. Quotes and parentheses cannot be trusted there, so each definition
//! is read by itself, and after a bad one reading resumes where the text makes sense again.

use foldhash::HashSet;

use super::spelling::{KEYWORDS, STRAY, is_misspelling, respelled};
use crate::format::limits;
use crate::schema::sql::cursor::{Cursor, Phrase, nesting, span};
use crate::schema::sql::lexer::{Token, TokenKind, tokens};
use crate::schema::sql::table::{CONSTRAINT_WORDS, ColumnSyntax, constraints};
use crate::schema::sql::text::is_junk;

/// Stands in for a lost expression, so that its column still takes no field.
pub const LOST_EXPRESSION: &str = "AS (NULL)";
/// How far one look for a definition's end or for a place to resume may go, in bytes.
const REACH: usize = 1 << 16;
/// How many times over the text may be read in all. This keeps the time linear.
const PASSES: usize = 256;

pub enum Piece {
    Column(String),
    Unreadable,
}

#[derive(Default)]
pub struct Pieces {
    pub columns: Vec<Piece>,
    pub constraints: Vec<String>,
    /// The text after the closing parenthesis.
    pub options: &'static str,
    /// The position after the last damaged column, unless the list has lost its end.
    pub gap: Option<usize>,
    /// The columns' names in lower case.
    pub names: HashSet<String>,
    /// The columns have ended.
    in_constraints: bool,
}

/// The tokens that text begins with, up to a comma or parenthesis that ends a definition.
struct Attempt<'a> {
    tokens: Vec<Token<'a>>,
    stop: Option<Token<'a>>,
}

impl<'a> Attempt<'a> {
    fn at(text: &'a str) -> Self {
        let mut attempt = Self { tokens: Vec::new(), stop: None };
        let mut depth = 0;
        for token in tokens(&text[..text.floor_char_boundary(REACH)]) {
            if depth == 0 && token.is_any(&[",", ")"]) {
                attempt.stop = Some(token);
                break;
            }
            depth += nesting(&token);
            attempt.tokens.push(token);
        }
        attempt
    }

    /// How much of `text` was read.
    fn length(&self, text: &str) -> usize {
        self.stop.map_or(text.len().min(REACH), |stop| stop.end())
    }

    /// Whether it is a definition, and the list goes on or ends properly after it.
    fn is_sound(&self, text: &str) -> bool {
        self.stop.is_some_and(|stop| stop.is(",") || is_tail(&text[stop.end()..])) && is_definition(&self.tokens)
    }
}

impl Pieces {
    pub fn read(body: &str) -> Self {
        let mut pieces = Self::default();
        let start =
            tokens(body).next().filter(|first| first.is("(") || first.text.chars().count() == 1 && !first.is_name());
        let mut rest = &body[start.map_or(0, |open| open.end())..];
        let mut budget = body.len().saturating_mul(PASSES).min(REACH * PASSES + 4 * body.len());

        while pieces.columns.len() < limits::FIELDS - 1 {
            rest = pieces.after_stray_junk(rest).unwrap_or(rest);
            let attempt = Attempt::at(rest);
            budget = budget.saturating_sub(attempt.length(rest));
            let (text, next) = match attempt.stop.filter(|_| attempt.is_sound(rest)) {
                Some(stop) => (&rest[..stop.start], stop.is(",").then(|| &rest[stop.end()..])),
                None => match pieces.resume(rest, &mut budget) {
                    Some((end, next)) => (&rest[..end], Some(&rest[next..])),
                    None => (&rest[..list_end(rest).unwrap_or(rest.len())], None),
                },
            };
            let is_cut = text.len() == rest.len();
            pieces.add(text, is_cut);
            match next {
                Some(next) => rest = next,
                None if is_cut => {
                    pieces.gap = pieces.gap.filter(|_| pieces.in_constraints);
                    pieces.options = options(rest);
                    break;
                }
                None => {
                    pieces.options = options(&rest[text.len()..]);
                    break;
                }
            }
        }
        pieces
    }

    /// Where the damaged definition that `text` begins with ends, and where the next begins.
    fn resume(&self, text: &str, budget: &mut usize) -> Option<(usize, usize)> {
        let (mut depth, mut quote, mut skip_to, mut after_junk) = (0_isize, None, 0, false);
        for (at, c) in text.char_indices() {
            *budget = budget.checked_sub(1)?;
            let ends_junk = std::mem::replace(&mut after_junk, is_junk(c)) && c.is_ascii_whitespace();
            if at < skip_to {
                continue;
            }
            if c == ',' || ends_junk {
                let next = &text[at + 1..];
                let attempt = Attempt::at(next);
                *budget = budget.checked_sub(attempt.length(next))?;
                let in_the_open = c == ',' && depth <= 0 && quote.is_none() && !ends_a_string(&attempt);
                let fits = in_the_open || self.begins_afresh(&attempt, next, ends_junk.then_some(c));
                if fits && !is_tail_options(next) && !closes_early(next, budget) {
                    return Some((at, at + 1));
                }
            }
            match (c, quote) {
                (_, Some(close)) => quote = quote.filter(|_| c != close),
                ('\'' | '"' | '`', _) => quote = Some(c),
                ('[', _) => quote = Some(']'),
                ('(', _) => depth += 1,
                (')', _) => depth -= 1,
                _ => skip_to = at + comment_length(&text[at..]),
            }
        }
        None
    }

    /// What follows a stray byte or two in the space before a definition.
    fn after_stray_junk<'a>(&self, text: &'a str) -> Option<&'a str> {
        let junk = &text[tokens(text).next()?.start..];
        let rest = junk.trim_start_matches(is_junk);
        let is_stray = (1..=STRAY).contains(&junk[..junk.len() - rest.len()].chars().count());
        let space = rest.chars().next().filter(|c| is_stray && c.is_ascii_whitespace())?;
        let is_indented = rest.starts_with("  ") || text[..text.len() - junk.len()].ends_with("  ") && space == '\n';
        let attempt = Attempt::at(rest);
        self.begins_afresh(&attempt, rest, Some(if is_indented { '\n' } else { space })).then_some(rest)
    }

    /// Whether an attempt reads as a new definition, rather than as the rest of a list or an expression. Where junk
    /// stands in place of the comma, `space` is what follows the junk, and more proof is needed.
    fn begins_afresh(&self, attempt: &Attempt, text: &str, space: Option<char>) -> bool {
        if !attempt.is_sound(text) {
            return false;
        }
        let Some(column) = ColumnSyntax::parse(&attempt.tokens) else {
            // A column can have these too.
            return space != Some(' ') || !Cursor::new(&attempt.tokens).eat_any(&["CHECK", "CONSTRAINT"]);
        };
        let is_typed = column.declared_type.first().is_some_and(|word| word.start > column.name.end());
        let is_known = self.names.contains(&column.name.unquoted().to_ascii_lowercase());
        !is_known
            && match space {
                Some(space) => (is_typed || space == '\n') && !column.name.is_any(&KEYWORDS),
                None => is_typed || column.name.kind != TokenKind::String,
            }
    }

    fn add(&mut self, text: &str, is_cut: bool) {
        let whole = |text: &str| {
            let tokens: Vec<_> = tokens(text).collect();
            let may_be_cut = is_cut && span(&tokens).end == text.len() && !text.ends_with(')');
            (is_definition(&tokens) && !may_be_cut).then(|| text[span(&tokens)].to_owned())
        };
        let respelled = respelled(text, is_cut);
        let exact = whole(text).or_else(|| whole(&respelled));
        let is_constraint =
            tokens(exact.as_deref().unwrap_or(text)).next().is_some_and(|first| first.is_any(&CONSTRAINT_WORDS));
        self.in_constraints |= is_constraint;
        if self.in_constraints || exact.is_none() && self.lists_known_column(text) {
            return self.constraints.extend(exact.filter(|_| is_constraint));
        }
        if exact.is_none() {
            if is_cut && tokens(text).all(|token| token.text.chars().all(is_junk)) {
                return;
            }
            self.gap = Some(self.columns.len() + 1);
        }
        let column = exact.or_else(|| readable_start(&respelled, is_cut));
        let name = column.as_deref().and_then(|column| tokens(column).next());
        self.names.extend(name.map(|name| name.unquoted().to_ascii_lowercase()));
        self.columns.push(column.map_or(Piece::Unreadable, Piece::Column));
    }

    /// Whether text is what remains of a table constraint: one word, perhaps KEY, and a list of columns.
    fn lists_known_column(&self, text: &str) -> bool {
        let Some((before, list)) = text.split_once('(') else { return false };
        before.split_whitespace().skip(1).all(|word| is_misspelling(word, "KEY"))
            && tokens(list).next().is_some_and(|name| self.names.contains(&name.unquoted().to_ascii_lowercase()))
    }
}

/// Whether the first quote follows a word directly, as the one that closes a string does.
fn ends_a_string(attempt: &Attempt) -> bool {
    let quote = attempt.tokens.iter().position(|token| token.text.starts_with('\''));
    matches!(attempt.tokens[..quote.map_or(0, |at| at + 1)], [.., word, quote]
        if word.kind == TokenKind::Word && word.end() == quote.start && !word.is("DEFAULT"))
}

fn is_definition(tokens: Phrase) -> bool {
    let clean = tokens.iter().all(|token| token.kind != TokenKind::Word || !token.text.contains(is_junk));
    clean && !tokens.is_empty() && (ColumnSyntax::parse(tokens).is_some() || constraints(tokens).is_some())
}

/// The length of the comment that text begins with, or 0. Junk ends one, as it may hide the real end.
fn comment_length(text: &str) -> usize {
    let close = match text.as_bytes() {
        [b'-', b'-', ..] => "\n",
        [b'/', b'*', ..] => "*/",
        _ => return 0,
    };
    text.char_indices().find(|&(at, c)| is_junk(c) || text[at..].starts_with(close)).map_or(text.len(), |(at, _)| at)
}

/// Whether text can be what follows the list: no more definitions, whatever else.
fn is_tail(text: &str) -> bool {
    let text = &text[..text.floor_char_boundary(256)];
    let text = text.split(';').next().unwrap_or(text);
    is_tail_options(text) || !text.contains([',', '(', ')'])
}

fn is_tail_options(text: &str) -> bool {
    let text = &text[..text.floor_char_boundary(256)];
    let mut words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()).peekable();
    words.peek().is_some()
        && words.all(|word| ["WITHOUT", "ROWID", "STRICT"].iter().any(|option| is_misspelling(word, option)))
}

/// Whether a parenthesis closes before the list's end, which shows that `text` begins inside another.
fn closes_early(text: &str, budget: &mut usize) -> bool {
    let mut depth = 0;
    for token in tokens(&text[..text.floor_char_boundary(REACH)]).take(256) {
        *budget = budget.saturating_sub(token.text.len());
        depth += nesting(&token);
        if token.kind == TokenKind::Illegal {
            break;
        } else if depth < 0 {
            return !is_tail(&text[token.end()..]);
        }
    }
    false
}

/// The offset of the parenthesis that closes the list, in its damaged last definition.
fn list_end(text: &str) -> Option<usize> {
    let end = text.rfind(')').filter(|&end| is_tail(&text[end + 1..]))?;
    let unpaired = text.matches(')').count() > text.matches('(').count();
    (unpaired || is_tail_options(&text[end + 1..])).then_some(end)
}

fn options(tail: &str) -> &'static str {
    let tail = tail.rsplit(')').next().unwrap_or(tail);
    let tail = respelled(&format!("_ {}", tail.split(';').next().unwrap_or(tail)), true).to_ascii_uppercase();
    let has = |word: &str| tail.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|found| found == word);
    match (has("WITHOUT") || tail.trim_end().ends_with(" ROWID"), has("STRICT")) {
        (true, true) => " WITHOUT ROWID, STRICT",
        (true, false) => " WITHOUT ROWID",
        (false, true) => " STRICT",
        (false, false) => "",
    }
}

/// The longest start of a damaged column that is a definition. A token that touches the damage may be part of it.
fn readable_start(text: &str, is_cut: bool) -> Option<String> {
    const MOST_TOKENS: usize = 128;
    let all: Vec<_> = tokens(text).take(MOST_TOKENS).collect();
    let is_damage = |token: &Token| token.kind == TokenKind::Illegal || token.text.contains(is_junk);
    let mut sound = &all[..all.iter().position(is_damage).unwrap_or(all.len())];
    let damage = all.get(sound.len()).map(|token| token.start).or(is_cut.then_some(text.len()));
    if let [before @ .., last] = sound
        && damage == Some(last.end())
        && matches!(last.kind, TokenKind::Word | TokenKind::Number)
        && (before.is_empty() || !last.is_any(&KEYWORDS))
    {
        sound = before;
    }
    let kept = (1..=sound.len()).rev().map(|end| &sound[..end]).find(|start| {
        // A name that runs straight into something else is only the start of one.
        let is_fragment = start.len() == 1 && sound.get(1).is_some_and(|next| next.start == start[0].end());
        !is_fragment && ColumnSyntax::parse(start).is_some()
    })?;
    let mut column = text[span(kept)].to_owned();
    let mut lost = Cursor::new(&all[kept.len()..]);
    if lost.eat("PRIMARY") {
        column.push_str(" PRIMARY KEY");
    } else if lost.eat_any(&["AS", "GENERATED ALWAYS AS"]) && !text.to_ascii_uppercase().contains("STORED") {
        column = format!("{column} {LOST_EXPRESSION}");
    }
    Some(column)
}
