//! One conversion that can be undone without a look at the pages: how it shows, and its inverse.

use std::collections::BTreeSet;
use std::io::{self, Write};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use memchr::memchr_iter;

use super::charset::Charset;
use crate::format::{ByteSource, MAGIC};

/// Bytes that are read at a time.
const CHUNK: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The most bytes that a character takes in UTF-8.
const CHARACTER: usize = 4;
/// Stands for U+FFFD in text that is otherwise valid UTF-8, which never has this byte.
pub const REPLACED: u8 = 0xff;

#[derive(Clone, Debug)]
pub enum Step {
    Utf16(&'static Encoding),
    ByteOrderMark,
    /// With the byte that stands for U+FFFD, if the set's undefined bytes became that.
    Charset(Charset, Option<u8>),
    /// Whatever was not valid UTF-8 became U+FFFD. The inverse only puts [`REPLACED`] in its place.
    Utf8,
    Crlf,
}

/// Whether these bytes begin as a database does. The NUL that ends the magic string may have been converted.
pub fn starts_as_database(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC[..MAGIC.len() - 1])
}

impl Step {
    /// The step that the first bytes of a file prove.
    pub fn proved_by(sample: &[u8]) -> Option<Self> {
        let start = &sample[..sample.len().min(4 * MAGIC.len())];
        if start.strip_prefix(BYTE_ORDER_MARK).is_some_and(starts_as_database) {
            return Some(Self::ByteOrderMark);
        }
        let spells_magic = |encoding: &&'static Encoding| {
            let text = encoding.decode_without_bom_handling(start).0;
            starts_as_database(text.trim_start_matches(|it: char| !it.is_ascii()).as_bytes())
        };
        [UTF_16LE, UTF_16BE].into_iter().find(spells_magic).map(Self::Utf16)
    }

    /// The steps that could have made valid UTF-8 of a file that starts with `sample`.
    pub fn encodings_of(sample: &[u8]) -> Vec<Self> {
        // The sample may end inside a character.
        let whole = sample.utf8_chunks().next().map(|chunk| chunk.valid());
        let Some(text) = whole.filter(|text| text.len() + CHARACTER > sample.len() && !text.is_ascii()) else {
            return Vec::new();
        };
        let mut used = BTreeSet::new();
        text.chars().filter(|it| !it.is_ascii()).for_each(|character| _ = used.insert(character));
        let has_replacements = used.remove(&char::REPLACEMENT_CHARACTER);
        let step = |charset: Charset| {
            let undefined = if has_replacements { Some(charset.undefined_byte(&used)?) } else { None };
            let fits = !used.is_empty() && used.iter().all(|&character| charset.byte(character).is_some());
            fits.then_some(Self::Charset(charset, undefined))
        };
        has_replacements.then_some(Self::Utf8).into_iter().chain(Charset::all().into_iter().filter_map(step)).collect()
    }

    /// In other binary data one LF in 256 follows a CR.
    pub fn crlf_if_seen(sample: &[u8]) -> Option<Self> {
        let start = &sample[..sample.len().min(CHUNK)];
        let after_cr = |&at: &usize| at > 0 && start[at - 1] == b'\r';
        (2 * memchr_iter(b'\n', start).filter(after_cr).count() > memchr_iter(b'\n', start).count())
            .then_some(Self::Crlf)
    }

    pub fn is_reversible(&self) -> bool {
        !matches!(self, Self::Utf8 | Self::Charset(_, Some(_)))
    }

    /// What was done to the file, as a clause.
    pub fn describe(&self) -> String {
        match self {
            Self::Utf16(encoding) => format!("the file was saved as {}", encoding.name()),
            Self::ByteOrderMark => "a byte order mark was put in front".to_owned(),
            Self::Charset(charset, None) => format!("the file was read as {} and saved as Unicode", charset.name),
            Self::Charset(charset, Some(_)) => {
                format!(
                    "the file was read as {}, and the bytes that have no character there became U+FFFD",
                    charset.name
                )
            }
            Self::Utf8 => "the file was read as UTF-8, and each invalid sequence became U+FFFD".to_owned(),
            Self::Crlf => "every LF became CRLF".to_owned(),
        }
    }

    pub fn undo(&self, file: &dyn ByteSource, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Utf16(encoding) => write_as_utf8(encoding, file, out),
            Self::ByteOrderMark => chunks_from(BYTE_ORDER_MARK.len() as u64, file)
                .try_for_each(|offset| out.write_all(&file.read(offset, CHUNK))),
            Self::Charset(charset, undefined) => write_as_bytes(file, out, |character| {
                charset.byte(character).or(undefined.filter(|_| character == char::REPLACEMENT_CHARACTER))
            }),
            Self::Utf8 => write_as_bytes(file, out, |it| (it == char::REPLACEMENT_CHARACTER).then_some(REPLACED)),
            Self::Crlf => write_without_cr(file, out),
        }
    }
}

fn chunks_from(start: u64, file: &dyn ByteSource) -> impl Iterator<Item = u64> + use<> {
    (start..file.size()).step_by(CHUNK)
}

fn write_as_utf8(encoding: &'static Encoding, file: &dyn ByteSource, out: &mut dyn Write) -> io::Result<()> {
    // Two bytes become three at most, and the decoder may hold a few over from the chunk before.
    let (mut decoder, mut text) = (encoding.new_decoder_with_bom_removal(), vec![0; 2 * CHUNK]);
    for offset in chunks_from(0, file) {
        let (_, _, written, _) = decoder.decode_to_utf8(&file.read(offset, CHUNK), &mut text, false);
        out.write_all(&text[..written])?;
    }
    Ok(())
}

/// Copies UTF-8 text, with a single byte in place of each character for which `byte_of` has one.
fn write_as_bytes(file: &dyn ByteSource, out: &mut dyn Write, byte_of: impl Fn(char) -> Option<u8>) -> io::Result<()> {
    let (mut offset, mut bytes) = (0, Vec::new());
    while offset < file.size() {
        let text = file.read(offset, CHUNK + CHARACTER);
        let starts_character = |&at: &usize| text.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let len = (CHUNK..CHUNK + CHARACTER).find(starts_character).unwrap_or(CHUNK).min(text.len());
        bytes.clear();
        for chunk in text[..len].utf8_chunks() {
            for character in chunk.valid().chars() {
                match if character.is_ascii() { Some(character as u8) } else { byte_of(character) } {
                    Some(byte) => bytes.push(byte),
                    None => bytes.extend(character.encode_utf8(&mut [0; CHARACTER]).bytes()),
                }
            }
            bytes.extend(chunk.invalid());
        }
        out.write_all(&bytes)?;
        offset += len.max(1) as u64;
    }
    Ok(())
}

fn write_without_cr(file: &dyn ByteSource, out: &mut dyn Write) -> io::Result<()> {
    for offset in chunks_from(0, file) {
        // One more byte shows whether a CR at the end begins a pair.
        let bytes = file.read(offset, CHUNK + 1);
        let mut from = 0;
        for pair in memchr::memmem::find_iter(&bytes, b"\r\n") {
            out.write_all(&bytes[from..pair])?;
            from = pair + 1;
        }
        out.write_all(bytes.get(from..bytes.len().min(CHUNK)).unwrap_or_default())?;
    }
    Ok(())
}
