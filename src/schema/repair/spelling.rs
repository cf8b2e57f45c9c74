//! Undoes damage of a character or two, where the text around it leaves one likely reading.

use crate::schema::sql::lexer::{TokenKind, is_word_byte, tokens};
use crate::schema::sql::table::CONSTRAINT_WORDS;
use crate::schema::sql::text::{edited, is_junk};

/// The longest run of junk that is too short to have been a definition and its comma.
pub const STRAY: usize = 2;

/// Each guess at a keyword costs a reading of the whole statement.
const MOST_GUESSES: usize = 16;

/// The words worth guessing from a damaged spelling.
pub const KEYWORDS: [&str; 25] = [
    "PRIMARY",
    "KEY",
    "NOT",
    "NULL",
    "UNIQUE",
    "DEFAULT",
    "CHECK",
    "COLLATE",
    "REFERENCES",
    "FOREIGN",
    "CONSTRAINT",
    "AUTOINCREMENT",
    "INTEGER",
    "TEXT",
    "REAL",
    "BLOB",
    "GENERATED",
    "ALWAYS",
    "STORED",
    "VIRTUAL",
    "WITHOUT",
    "ROWID",
    "STRICT",
    "CASCADE",
    "DELETE",
];
/// Whether `word` is `keyword` but for one letter, or for junk in up to half of it.
pub fn is_misspelling(word: &str, keyword: &str) -> bool {
    let wrong = || word.chars().zip(keyword.chars()).filter(|(found, right)| !found.eq_ignore_ascii_case(right));
    word.len() <= 3 * keyword.len()
        && word.chars().count() == keyword.len()
        && (wrong().count() <= usize::from(keyword.len() > 4)
            || wrong().all(|(found, _)| is_junk(found)) && 2 * wrong().count() <= keyword.len())
}

/// The text with damaged keywords spelled right. The first word may be a name, and those in parentheses may be too.
pub fn respelled(text: &str, is_cut: bool) -> String {
    let in_word = |c: char| is_junk(c) || !c.is_ascii() || is_word_byte(c as u8);
    let mut result = String::with_capacity(text.len());
    let (mut depth, mut quoted, mut previous) = (0, false, "");
    for part in text.split_inclusive(|c| !in_word(c)) {
        let word = part.strip_suffix(|c| !in_word(c)).unwrap_or(part);
        let separator = &part[word.len()..];
        let is_last = is_cut && separator.is_empty() && !previous.is_empty();
        let stem = word.trim_end_matches(is_junk).to_ascii_uppercase();
        let choices: &[&str] = match previous {
            "" if word.contains(is_junk) || text.contains('(') => &CONSTRAINT_WORDS,
            "" => &[],
            _ => &KEYWORDS,
        };
        let names_something =
            ["REFERENCES", "DEFAULT", "COLLATE", "CONSTRAINT"].iter().any(|k| k.eq_ignore_ascii_case(previous));
        let keyword = choices.iter().filter(|_| depth == 0 && !quoted && !names_something).find(|keyword| {
            let is_start =
                is_last && (stem.len() > 3 || previous.eq_ignore_ascii_case("PRIMARY") && **keyword == "KEY");
            is_misspelling(word, keyword) || is_start && keyword.starts_with(&stem)
        });
        let word = keyword.copied().unwrap_or(word);
        result.extend([word, separator]);
        match separator {
            "'" | "\"" | "`" | "[" | "]" => quoted = !quoted,
            "(" => depth += 1,
            ")" => depth -= 1,
            _ => {}
        }
        if !word.is_empty() {
            previous = word;
        }
        // A word that was completed is no longer in doubt.
        if is_last && keyword.is_some() {
            result.push(' ');
        }
    }
    result
}

/// The text without stray junk in its comments, whose commas would otherwise pass for separators.
pub fn with_comments_mended(text: &str) -> String {
    let mut openers = Vec::new();
    for (at, junk) in text.match_indices(is_junk) {
        let (before, after) = (&text[..at], &text[at + junk.len()..]);
        if before.ends_with(' ') && after.starts_with("- ") || before.ends_with(" -") && after.starts_with(' ') {
            openers.push((at..at + junk.len(), "-".to_owned()));
        }
    }
    let text = edited(text, openers);
    let comments = tokens(&text).filter(|token| token.kind == TokenKind::Illegal && token.text.starts_with(['-', '/']));
    let edits = comments.filter(|comment| comment.text.matches('\0').count() <= STRAY).map(|comment| {
        // Before an indentation, the junk was the end of the line.
        (comment.span(), comment.text.replace("\0  ", "\n  ").replace('\0', " "))
    });
    edited(&text, edits.collect())
}

/// The text with one character changed, in each way that makes a keyword of the word around it.
pub fn with_one_keyword_mended(text: &str) -> impl Iterator<Item = String> {
    let in_word = |c: char| !c.is_ascii() || is_word_byte(c as u8);
    let mend = move |start: usize, keyword: &str| {
        let mut rest = text[start..].char_indices();
        let word: Vec<_> = rest.by_ref().take(keyword.len()).collect();
        let mut wrong =
            word.iter().zip(keyword.chars()).filter(|((_, found), right)| !found.eq_ignore_ascii_case(right));
        let (&(at, found), right) = wrong.next().filter(|_| wrong.next().is_none() && word.len() == keyword.len())?;
        rest.next().is_none_or(|(_, next)| !in_word(next)).then_some(())?;
        let is_lower_case = word.iter().any(|&(other, c)| other != at && c.is_ascii_lowercase());
        let right = if is_lower_case { right.to_ascii_lowercase() } else { right };
        Some(edited(text, vec![(start + at..start + at + found.len_utf8(), right.to_string())]))
    };
    let starts = text.match_indices(move |c| !in_word(c)).map(|(at, separator)| at + separator.len());
    starts.flat_map(move |start| KEYWORDS.iter().filter_map(move |keyword| mend(start, keyword))).take(MOST_GUESSES)
}
