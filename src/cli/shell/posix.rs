//! Words and lines for `sh` and its descendants.

use std::ffi::{OsStr, OsString};

use crate::format::printable;
use crate::platform::SIDECAR_SUFFIXES;

pub fn line(words: &[OsString]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

pub fn quote(word: &OsStr) -> String {
    let bare = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:,+@".contains(&byte);
    match word.to_str() {
        Some(text) if !text.is_empty() && text.bytes().all(bare) => text.to_owned(),
        Some(text) if printable(text) == text => format!("'{}'", text.replace('\'', r"'\''")),
        _ => {
            let escape = |&byte: &u8| if bare(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") };
            format!("$'{}'", word.as_encoded_bytes().iter().map(escape).collect::<String>())
        }
    }
}

pub fn swap_back(paths: &[OsString; 3]) -> Vec<String> {
    let [live, kept, undone] = paths.each_ref().map(|path| quote(path));
    vec![
        format!("[ ! -e {undone} ] && for s in '' {}; do", SIDECAR_SUFFIXES.join(" ")),
        format!("  [ ! -e {live}$s ] || mv {live}$s {undone}$s"),
        format!("  [ ! -e {kept}$s ] || mv {kept}$s {live}$s"),
        "done".into(),
    ]
}
