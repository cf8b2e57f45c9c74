//! Text files that the user hands us.

use std::path::Path;

use crate::error::{Error, ErrorKind};

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark, with its line ends as LF.
pub fn script_text(bytes: &[u8]) -> String {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
    text.trim_end_matches(['\0', '\x1a']).replace(line_end, "\n")
}

/// The error for a file that was not saved as [`script_text`] expects.
pub fn not_text(path: &Path) -> Error {
    let cause = "it is not SQL text in UTF-8, nor in UTF-16 with a byte order mark";
    Error::new(ErrorKind::Usage, path, cause, "Check the path, or save it as UTF-8.")
}
