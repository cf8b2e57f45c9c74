//! What programs do to a file that they take for text.

/// One such conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    LfToCrlf,
    Latin1ToUtf8,
    /// Each invalid sequence becomes U+FFFD.
    SavedAsUtf8,
    CrToLf,
    LfToCr,
    CrlfToLf,
    NulToSpace,
    HighBytesToQuestionMarks,
}

impl Conversion {
    pub const ALL: [Self; 8] = [
        Self::LfToCrlf,
        Self::Latin1ToUtf8,
        Self::SavedAsUtf8,
        Self::CrToLf,
        Self::LfToCr,
        Self::CrlfToLf,
        Self::NulToSpace,
        Self::HighBytesToQuestionMarks,
    ];

    pub fn apply(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::LfToCrlf => replace(bytes, b"\n", b"\r\n"),
            Self::Latin1ToUtf8 => bytes.iter().map(|&byte| char::from(byte)).collect::<String>().into_bytes(),
            Self::SavedAsUtf8 => String::from_utf8_lossy(bytes).into_owned().into_bytes(),
            Self::CrToLf => replace(bytes, b"\r", b"\n"),
            Self::LfToCr => replace(bytes, b"\n", b"\r"),
            Self::CrlfToLf => replace(bytes, b"\r\n", b"\n"),
            Self::NulToSpace => replace(bytes, b"\0", b" "),
            Self::HighBytesToQuestionMarks => bytes.iter().map(|&it| if it.is_ascii() { it } else { b'?' }).collect(),
        }
    }
}

/// A search and replace.
pub fn replace(mut bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::new();
    while let Some(at) = bytes.windows(from.len()).position(|it| it == from) {
        replaced.extend([&bytes[..at], to].concat());
        bytes = &bytes[at + from.len()..];
    }
    [&replaced, bytes].concat()
}
