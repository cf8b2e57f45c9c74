//! Names that were ordinary when a file was written, and that SQLite has since reserved.

use super::sql::lexer::{Token, tokens};
use super::sql::text::edited;

/// `sql` with each such name in quotes, which every version reads alike. `None` if it has none.
///
/// RETURNING, reserved in 3.35, has no use as a keyword in a schema. NOTHING, reserved in 3.24, has one only after DO.
pub fn quoted(sql: &str) -> Option<String> {
    let (mut edits, mut before) = (Vec::new(), None::<Token>);
    for (position, token) in tokens(sql).enumerate() {
        // A module reads its own arguments.
        if position == 1 && token.is("VIRTUAL") {
            return None;
        }
        if token.is("RETURNING") || token.is("NOTHING") && !before.is_some_and(|before| before.is("DO")) {
            edits.push((token.span(), format!("\"{}\"", token.text)));
        }
        before = Some(token);
    }
    (!edits.is_empty()).then(|| edited(sql, edits))
}
