//! Text that compresses, tokenizes and breaks lines as real text does.

use crate::Choices;

const WORDS: [&str; 48] = [
    "the", "a", "and", "of", "to", "with", "after", "before", "please", "check", "draft", "send", "move", "book",
    "find", "sum", "invoice", "meeting", "garden", "train", "recipe", "budget", "letter", "ticket", "harbour",
    "kettle", "museum", "parcel", "monday", "friday", "april", "winter", "early", "late", "small", "green", "quiet",
    "second", "done", "ready", "thanks", "maybe", "café", "naïve", "größe", "東京", "it's", "🙂",
];

/// At least `len` bytes of words. Long texts have lines, which end in LF or CRLF.
pub(super) fn prose(choices: &mut Choices, len: usize) -> String {
    let mut text = String::from(WORDS[choices.below(WORDS.len())]);
    while text.len() < len {
        let draw = choices.below(WORDS.len() * 64);
        text += match draw % 64 {
            0 | 1 => ".\n",
            2 => ".\r\n",
            _ => " ",
        };
        text += WORDS[draw / 64];
    }
    text
}
