//! What keeps the page small, whatever the file holds.

use crate::format::printable;

/// The whole page.
pub const PAGE_BYTES: usize = 4_800_000;
/// What the longest character takes once it is escaped.
const ESCAPED: usize = 5;

/// Printable text that takes at most about `most` bytes of HTML.
pub fn clip(text: &str, most: usize) -> String {
    let (text, mut size) = (printable(text), 0);
    let too_far = text.char_indices().find(|(_, c)| {
        size += if "<>&'\"".contains(*c) { ESCAPED } else { c.len_utf8() };
        size > most
    });
    too_far.map_or_else(|| text.to_string(), |(end, _)| format!("{}…", &text[..end]))
}

pub fn name(text: &str) -> String {
    clip(text, 160)
}

pub fn sentence(text: &str) -> String {
    clip(text, 600)
}
