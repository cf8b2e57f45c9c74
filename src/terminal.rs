//! What all output for a terminal shares: its colours, and JSON that cannot drive it.

use anstyle::{AnsiColor, Style};

use crate::format::printable;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
#[cfg(feature = "cli")]
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Escapes the characters that JSON lets through but a terminal may act on. They occur only inside strings.
pub fn safe_json(json: String) -> String {
    if json.bytes().fold(0, u8::max) <= b'~' {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && printable(c.encode_utf8(&mut [0; 4])).starts_with('\\') {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
