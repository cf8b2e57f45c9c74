//! Words and lines for PowerShell, in forms that version 5.1, which Windows comes with, has too.

use std::ffi::{OsStr, OsString};

use crate::format::printable;
use crate::platform::SIDECAR_SUFFIXES;

/// PowerShell takes each of these for an apostrophe.
const APOSTROPHES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

pub fn line(words: &[OsString]) -> String {
    let line = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
    // A line that starts with a string would only print it.
    if line.starts_with(['\'', '"']) { format!("& {line}") } else { line }
}

pub fn quote(word: &OsStr) -> String {
    let text = word.to_string_lossy();
    if !text.is_empty() && text.chars().all(is_bare) { text.into_owned() } else { string(&text) }
}

fn is_bare(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || r"_-./\:+".contains(letter)
}

fn string(text: &str) -> String {
    if printable(text) == text {
        return format!(
            "'{}'",
            APOSTROPHES.iter().fold(text.to_owned(), |it, &mark| it.replace(mark, &format!("{mark}{mark}")))
        );
    }
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some(letter) if is_bare(letter) => letter.into(),
        _ => format!("$([char]{unit:#x})"),
    };
    format!("\"{}\"", text.encode_utf16().map(escape).collect::<String>())
}

pub fn swap_back(paths: &[OsString; 3]) -> Vec<String> {
    let [live, kept, undone] = paths.each_ref().map(|path| string(&path.to_string_lossy()));
    let step = |from, to| {
        format!(
            "  if (Test-Path -LiteralPath ${from}$s) {{ Move-Item -LiteralPath ${from}$s ${to}$s -ErrorAction Stop }}"
        )
    };
    vec![
        format!("$live, $kept, $undone = {live}, {kept}, {undone}"),
        format!(
            "if (-not (Test-Path -LiteralPath $undone)) {{ foreach ($s in '', '{}') {{",
            SIDECAR_SUFFIXES.join("', '")
        ),
        step("live", "undone"),
        step("kept", "live"),
        "} }".into(),
    ]
}
