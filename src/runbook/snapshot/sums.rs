//! `SHA256SUMS.txt`, in the format of `sha256sum`.

use std::ffi::{OsStr, OsString};

use crate::platform::name_from_bytes;

/// A byte of a name, and the letter that stands for it after a backslash.
const ESCAPES: [(u8, u8); 3] = [(b'\\', b'\\'), (b'\n', b'n'), (b'\r', b'r')];

pub fn line(sha256: &str, name: &OsStr) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in name.as_encoded_bytes() {
        match ESCAPES.iter().find(|(raw, _)| *raw == byte) {
            Some(&(_, letter)) => escaped.extend([b'\\', letter]),
            None => escaped.push(byte),
        }
    }
    let mark = if escaped.len() > name.len() { "\\" } else { "" };
    [mark.as_bytes(), sha256.as_bytes(), b"  ", &escaped, b"\n"].concat()
}

/// The hash and the name on a line without its line end.
pub fn parse(line: &[u8]) -> Option<(String, OsString)> {
    let unmarked = line.strip_prefix(b"\\");
    let (sha256, rest) = unmarked.unwrap_or(line).split_at_checked(64)?;
    let mut bytes = rest.strip_prefix(b"  ")?.iter();
    let mut name = Vec::new();
    while let Some(&byte) = bytes.next() {
        if byte == b'\\' && unmarked.is_some() {
            let next = *bytes.next()?;
            name.push(ESCAPES.iter().find(|(_, letter)| *letter == next)?.0);
        } else {
            name.push(byte);
        }
    }
    Some((String::from_utf8(sha256.to_vec()).ok()?, name_from_bytes(&name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_names_round_trip() {
        let sha256 = "a".repeat(64);
        assert_eq!(line(&sha256, "a\\b\n".as_ref()), format!("\\{sha256}  a\\\\b\\n\n").as_bytes());
        for name in ["plain.db", " two  spaces", "a\\n\r\n"] {
            let line = line(&sha256, name.as_ref());
            assert_eq!(parse(line.strip_suffix(b"\n").unwrap()), Some((sha256.clone(), name.into())));
        }
        assert_eq!(parse(b"short"), None);
    }
}
