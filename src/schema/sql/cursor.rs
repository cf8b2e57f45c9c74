//! Steps through a list of tokens.

use std::ops::Range;

use super::lexer::Token;

/// A run of tokens from one text.
pub type Phrase<'a> = &'a [Token<'a>];

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: Phrase<'a>,
}

impl<'a> Cursor<'a> {
    pub fn new(rest: Phrase<'a>) -> Self {
        Self { rest }
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// `value`, if no token is left over.
    pub fn finish<T>(&self, value: T) -> Option<T> {
        self.is_done().then_some(value)
    }

    pub fn take_if(&mut self, wanted: impl FnOnce(&Token) -> bool) -> Option<&'a Token<'a>> {
        let (token, rest) = self.rest.split_first().filter(|(token, _)| wanted(token))?;
        self.rest = rest;
        Some(token)
    }

    pub fn take(&mut self) -> Option<&'a Token<'a>> {
        self.take_if(|_| true)
    }

    pub fn name(&mut self) -> Option<&'a Token<'a>> {
        self.take_if(|token| token.is_name())
    }

    /// A name with perhaps a database's name before it.
    pub fn qualified_name(&mut self) -> Option<(Option<&'a Token<'a>>, &'a Token<'a>)> {
        let first = self.name()?;
        Some(if self.eat(".") { (Some(first), self.name()?) } else { (None, first) })
    }

    /// Whether the next tokens are `words`: keywords or symbols, parted by spaces.
    pub fn sees(&self, words: &str) -> bool {
        let mut ahead = *self;
        ahead.eat(words)
    }

    /// Steps over all of `words`, or over none.
    pub fn eat(&mut self, words: &str) -> bool {
        let mut ahead = *self;
        let found = words.split(' ').all(|word| ahead.take_if(|token| token.is(word)).is_some());
        if found {
            *self = ahead;
        }
        found
    }

    pub fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.eat(words))
    }

    pub fn expect(&mut self, words: &str) -> Option<()> {
        self.eat(words).then_some(())
    }

    /// The tokens between the parenthesis that comes next and its partner.
    pub fn group(&mut self) -> Option<Phrase<'a>> {
        let mut inside = *self;
        inside.expect("(")?;
        let group = inside.until(&[")"]);
        inside.expect(")")?;
        *self = inside;
        Some(group)
    }

    /// The tokens before the first of `stops` that is outside parentheses, or all that are left.
    pub fn until(&mut self, stops: &[&str]) -> Phrase<'a> {
        let mut depth = 0;
        let stop = self.rest.iter().position(|token| {
            let stop = depth == 0 && token.is_any(stops);
            depth += nesting(token);
            stop
        });
        let (before, rest) = self.rest.split_at(stop.unwrap_or(self.rest.len()));
        self.rest = rest;
        before
    }

    /// The tokens passed since `earlier`.
    pub fn since(&self, earlier: Self) -> Phrase<'a> {
        &earlier.rest[..earlier.rest.len() - self.rest.len()]
    }
}

/// How a token changes the depth of parentheses.
pub fn nesting(token: &Token) -> isize {
    isize::from(token.text == "(") - isize::from(token.text == ")")
}

/// The parts between the separators that are outside parentheses. There is always at least one.
pub fn split<'a>(phrase: Phrase<'a>, separator: &'static str) -> impl Iterator<Item = Phrase<'a>> {
    let mut cursor = Cursor::new(phrase);
    let mut more = true;
    std::iter::from_fn(move || {
        let part = more.then(|| cursor.until(&[separator]))?;
        more = cursor.eat(separator);
        Some(part)
    })
}

/// What is inside the parentheses that enclose the whole phrase.
pub fn unwrapped(mut phrase: Phrase<'_>) -> Phrase<'_> {
    // Each layer costs a pass over the phrase.
    const LAYERS: usize = 32;
    for _ in 0..LAYERS {
        let mut cursor = Cursor::new(phrase);
        match cursor.group() {
            Some(inside) if cursor.is_done() => phrase = inside,
            _ => break,
        }
    }
    phrase
}

/// The bytes from a phrase's first token to its last.
pub fn span(phrase: Phrase) -> Range<usize> {
    phrase.first().zip(phrase.last()).map_or(0..0, |(first, last)| first.start..last.end())
}
