//! SQL as plain text: what is junk in it, and changes to parts of it.

use std::ops::Range;

/// Whether a character is more likely damage than something typed.
pub fn is_junk(c: char) -> bool {
    c == char::REPLACEMENT_CHARACTER || c.is_control() && !c.is_ascii_whitespace()
}

/// `text` with each range replaced. An edit that overlaps an earlier one is left out.
pub fn edited(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for (range, replacement) in edits {
        if range.start >= done {
            result.push_str(&text[done..range.start]);
            result.push_str(&replacement);
            done = range.end;
        }
    }
    result + &text[done..]
}
