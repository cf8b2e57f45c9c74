//! Splits SQL into tokens where SQLite would.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword or a bare name.
    Word,
    /// A name in double quotes, brackets or backticks.
    Quoted,
    String,
    Number,
    Blob,
    Symbol,
    /// A parameter, a stray byte, an open quote, or anything that holds a NUL.
    Illegal,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// The byte offset of `text` in the SQL.
    pub start: usize,
}

/// The keywords that cannot serve as bare names, in order.
const RESERVED: [&str; 58] = [
    "add",
    "all",
    "alter",
    "and",
    "as",
    "autoincrement",
    "between",
    "case",
    "check",
    "collate",
    "commit",
    "constraint",
    "create",
    "default",
    "deferrable",
    "delete",
    "distinct",
    "drop",
    "else",
    "escape",
    "except",
    "exists",
    "foreign",
    "from",
    "group",
    "having",
    "in",
    "index",
    "insert",
    "intersect",
    "into",
    "is",
    "isnull",
    "join",
    "limit",
    "not",
    "nothing",
    "notnull",
    "null",
    "on",
    "or",
    "order",
    "primary",
    "references",
    "returning",
    "select",
    "set",
    "table",
    "then",
    "to",
    "transaction",
    "union",
    "unique",
    "update",
    "using",
    "values",
    "when",
    "where",
];

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn span(&self) -> Range<usize> {
        self.start..self.end()
    }

    /// Whether this is the given keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// Whether SQLite takes this where it expects a name. It takes a string too.
    pub fn is_name(&self) -> bool {
        match self.kind {
            TokenKind::Word => {
                let lower = || self.text.bytes().map(|byte| byte.to_ascii_lowercase());
                RESERVED.binary_search_by(|word| word.bytes().cmp(lower())).is_err()
            }
            TokenKind::Quoted | TokenKind::String => true,
            _ => false,
        }
    }

    /// The text without its quotes.
    pub fn unquoted(&self) -> Cow<'a, str> {
        if !matches!(self.kind, TokenKind::Quoted | TokenKind::String) {
            return Cow::Borrowed(self.text);
        }
        let (quote, inner) = (&self.text[..1], &self.text[1..self.text.len() - 1]);
        if quote == "[" || !inner.contains(quote) {
            return Cow::Borrowed(inner);
        }
        Cow::Owned(inner.replace(&quote.repeat(2), quote))
    }
}

/// The tokens of `sql`, without spaces and comments.
pub fn tokens(sql: &str) -> Tokens<'_> {
    Tokens { sql, position: 0 }
}

#[derive(Clone)]
pub struct Tokens<'a> {
    sql: &'a str,
    position: usize,
}

impl Tokens<'_> {
    /// Goes on from the end of the line that holds `offset`.
    pub fn skip_line(&mut self, offset: usize) {
        self.position = self.sql[offset..].find('\n').map_or(self.sql.len(), |length| offset + length);
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let start = self.position;
            let rest = &self.sql.as_bytes()[start..];
            if rest.is_empty() {
                return None;
            }
            let (kind, length) = scan(rest);
            self.position += length;
            let text = &self.sql[start..self.position];
            // SQLite stops reading at a NUL, even within quotes or a comment.
            let kind = if text.contains('\0') { Some(TokenKind::Illegal) } else { kind };
            if let Some(kind) = kind {
                return Some(Token { kind, text, start });
            }
        }
    }
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// The kind and length of what `bytes` begins with. Spaces and comments have no kind.
fn scan(bytes: &[u8]) -> (Option<TokenKind>, usize) {
    let (kind, length) = match bytes {
        [0xef, 0xbb, 0xbf, ..] => return (None, 3),
        [b' ' | b'\t' | b'\n' | b'\x0c' | b'\r', ..] => {
            return (None, run(bytes, 1, |byte| matches!(byte, b' ' | b'\t'..=b'\r')));
        }
        [b'-', b'-', ..] => return (None, run(bytes, 2, |byte| byte != b'\n')),
        [b'/', b'*', rest @ ..] if !rest.is_empty() => {
            return (None, memchr::memmem::find(rest, b"*/").map_or(bytes.len(), |at| at + 4));
        }
        [b'\'', ..] => quoted(bytes, b'\'', TokenKind::String),
        [quote @ (b'"' | b'`'), ..] => quoted(bytes, *quote, TokenKind::Quoted),
        [b'[', ..] => quoted(bytes, b']', TokenKind::Quoted),
        [b'x' | b'X', b'\'', ..] => {
            let digits_end = run(bytes, 2, |byte| byte.is_ascii_hexdigit());
            let end = run(bytes, digits_end, |byte| byte != b'\'');
            let whole = end == digits_end && end.is_multiple_of(2) && end < bytes.len();
            (if whole { TokenKind::Blob } else { TokenKind::Illegal }, bytes.len().min(end + 1))
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(bytes),
        [b'-', b'>', b'>', ..] => (TokenKind::Symbol, 3),
        [b'-' | b'<' | b'>', b'>', ..]
        | [b'<' | b'>' | b'=' | b'!', b'=', ..]
        | [b'<', b'<', ..]
        | [b'|', b'|', ..] => (TokenKind::Symbol, 2),
        [byte, ..] if b"(),;.+-*/%=<>&|~".contains(byte) => (TokenKind::Symbol, 1),
        [byte, ..] if *byte != b'$' && is_word_byte(*byte) => (TokenKind::Word, run(bytes, 1, is_word_byte)),
        _ => (TokenKind::Illegal, run(bytes, 1, |byte| byte == 0)),
    };
    (Some(kind), length)
}

/// The end of the run of matching bytes that starts at `from`.
fn run(bytes: &[u8], from: usize, matches: impl Fn(u8) -> bool) -> usize {
    from + bytes.iter().skip(from).take_while(|&&byte| matches(byte)).count()
}

fn quoted(bytes: &[u8], close: u8, kind: TokenKind) -> (TokenKind, usize) {
    let mut end = 1;
    while let Some(length) = memchr::memchr(close, &bytes[end..]) {
        end += length + 1;
        if close == b']' || bytes.get(end) != Some(&close) {
            return (kind, end);
        }
        end += 1;
    }
    (TokenKind::Illegal, bytes.len())
}

fn number(bytes: &[u8]) -> (TokenKind, usize) {
    // An underscore may stand between two digits.
    let digits = |from: usize, is_digit: fn(&u8) -> bool| {
        let mut end = run(bytes, from, |byte| is_digit(&byte));
        while end > from && bytes.get(end) == Some(&b'_') && bytes.get(end + 1).is_some_and(is_digit) {
            end = run(bytes, end + 1, |byte| is_digit(&byte));
        }
        end
    };
    let mut end;
    if matches!(bytes, [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit()) {
        end = digits(2, u8::is_ascii_hexdigit);
    } else {
        end = digits(0, u8::is_ascii_digit);
        if bytes.get(end) == Some(&b'.') {
            end = digits(end + 1, u8::is_ascii_digit);
        }
        match bytes[end..] {
            [b'e' | b'E', b'0'..=b'9', ..] => end = digits(end + 1, u8::is_ascii_digit),
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end = digits(end + 2, u8::is_ascii_digit),
            _ => {}
        }
    }
    let word_end = run(bytes, end, is_word_byte);
    (if word_end == end { TokenKind::Number } else { TokenKind::Illegal }, word_end)
}
