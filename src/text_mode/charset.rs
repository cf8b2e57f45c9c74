//! The single-byte character sets as which a program may have read a database.

use std::collections::BTreeSet;

use encoding_rs::Encoding;
use oem_cp::code_table as dos;

/// The characters that a set gives to the bytes from 0x80 on. All the sets agree with ASCII below that.
#[derive(Clone, Debug)]
pub struct Charset {
    pub name: &'static str,
    /// Sorted by character.
    bytes: Vec<(char, u8)>,
}

impl Charset {
    /// The most common first.
    pub fn all() -> Vec<Self> {
        use encoding_rs::*;
        let dos = [
            ("code page 437", &dos::DECODING_TABLE_CP437),
            ("code page 850", &dos::DECODING_TABLE_CP850),
            ("code page 852", &dos::DECODING_TABLE_CP852),
            ("code page 866", &dos::DECODING_TABLE_CP866),
        ];
        let windows = [WINDOWS_1252, WINDOWS_1250, WINDOWS_1251, WINDOWS_1253, WINDOWS_1254, WINDOWS_1255];
        let more_windows = [WINDOWS_1256, WINDOWS_1257, WINDOWS_1258, WINDOWS_874];
        let others = [MACINTOSH, ISO_8859_15, ISO_8859_2, ISO_8859_5, ISO_8859_7, KOI8_R];
        let mut all = vec![Self::new("Latin-1", |byte| Some(byte.into()))];
        all.extend(windows.into_iter().chain(more_windows).chain(others).map(Self::of));
        all.extend(dos.map(|(name, table)| Self::new(name, |byte| Some(table[usize::from(byte & 0x7f)]))));
        all
    }

    fn new(name: &'static str, decode: impl Fn(u8) -> Option<char>) -> Self {
        let mut bytes: Vec<_> = (0x80..=0xff).filter_map(|byte| Some((decode(byte)?, byte))).collect();
        bytes.sort_unstable();
        Self { name, bytes }
    }

    fn of(encoding: &'static Encoding) -> Self {
        let decode = |byte| encoding.decode_without_bom_handling_and_without_replacement(&[byte])?.chars().next();
        Self::new(encoding.name(), decode)
    }

    pub fn byte(&self, character: char) -> Option<u8> {
        let at = self.bytes.binary_search_by_key(&character, |&(character, _)| character).ok()?;
        Some(self.bytes[at].1)
    }

    /// A byte that this set leaves undefined, if it has any and `used` has none of them. Some programs read such
    /// bytes as control characters, and others as U+FFFD.
    pub fn undefined_byte(&self, used: &BTreeSet<char>) -> Option<u8> {
        let is_defined = |byte| self.bytes.iter().any(|&(character, own)| own == byte && !character.is_control());
        (0x80..=0xff).find(|&byte| !is_defined(byte)).filter(|_| !used.iter().any(|it| it.is_control()))
    }
}
