//! What a lossy conversion left in the place of the bytes that it destroyed, and the file as symbols.

use std::ops::Range;

use memchr::{memchr, memmem};

use super::byte::{Byte, all_known};
use crate::text_mode::step::{REPLACED, Step};

/// Bytes that stand for one of several originals.
#[derive(Clone, Debug)]
pub struct Mark {
    pub saved: Vec<u8>,
    /// One for each length, in ascending order. The first has one byte.
    pub originals: Vec<Vec<Byte>>,
    /// In valid text it can only stand for itself, which is its longest original.
    pub is_rare_in_text: bool,
    /// What was done to the file, as a clause, unless a [`Step`] says it.
    pub conversion: Option<String>,
}

impl Mark {
    fn new(saved: u8, originals: Vec<Vec<Byte>>, conversion: &str) -> Self {
        let conversion = Some(conversion.to_owned()).filter(|it| !it.is_empty());
        Self { saved: vec![saved], originals, is_rare_in_text: false, conversion }
    }

    /// A decoder replaces a stray byte, or the start of a character that breaks off, as one.
    fn replacement_character() -> Self {
        let tail = |guess| Byte::among(guess, 0x80..=0xbf);
        let originals = vec![
            vec![Byte::among(0x80, 0x80..=0xff)],
            vec![Byte::among(0xe0, 0xe0..=0xf4), tail(0x80)],
            vec![Byte::among(0xef, 0xf0..=0xf4), tail(0xbf), tail(0xbd)],
        ];
        Self { is_rare_in_text: true, ..Self::new(REPLACED, originals, "") }
    }

    fn line_end(alone: Byte, conversion: &str) -> Self {
        Self::new(b'\n', vec![vec![alone], vec![Byte::known(b'\r'), Byte::known(b'\n')]], conversion)
    }

    pub fn lost_carriage_return() -> Self {
        Self::line_end(Byte::known(b'\n'), "every CRLF became LF")
    }

    /// The marks for which the start of a file shows signs, once `steps` are undone. Nearly every database has all the
    /// bytes that these conversions do away with.
    pub fn shown_by(steps: &[Step], sample: &[u8], has_whole_pages: bool) -> Vec<Self> {
        let lacks = |byte| memchr(byte, sample).is_none();
        let either = |saved: u8, other: u8| Byte::among(saved, other..=other);
        let mut marks = Vec::new();
        for step in steps {
            match *step {
                Step::Utf8 => marks.push(Self::replacement_character()),
                Step::Charset(_, Some(first)) => {
                    marks.push(Self::new(first, vec![vec![Byte::among(first, first..=0xff)]], ""));
                }
                _ => {}
            }
        }
        let may_have_shifted = !has_whole_pages || marks.iter().any(|mark| mark.originals.len() > 1);
        if lacks(b'\r') && may_have_shifted {
            marks.push(Self::line_end(either(b'\n', b'\r'), "every CR or CRLF became LF"));
        } else if lacks(b'\r') {
            marks.push(Self::new(b'\n', vec![vec![either(b'\n', b'\r')]], "every CR became LF"));
        } else if lacks(b'\n') {
            marks.push(Self::new(b'\r', vec![vec![either(b'\r', b'\n')]], "every LF became CR"));
        }
        if lacks(0) {
            let conversion = "every NUL became a space (a space inside a text is taken to be its own)";
            marks.push(Self::new(b' ', vec![vec![either(0, b' ')]], conversion));
        }
        if sample.is_ascii() {
            let conversion = "every byte above 127 became a question mark";
            marks.push(Self::new(b'?', vec![vec![Byte::among(b'?', 0x80..=0xff)]], conversion));
        }
        marks
    }
}

/// A converted file, in which each symbol is a byte or, from 256 on, a mark.
pub struct Text {
    symbols: Vec<u16>,
    originals: Vec<Vec<Vec<Byte>>>,
    pub marks: Vec<Mark>,
    /// The lengths of a mark's originals differ by multiples of this. It is 0 if no mark has two.
    pub length_step: usize,
    /// The most bytes that one symbol stands for.
    pub longest: usize,
}

impl Text {
    pub fn new(bytes: &[u8], marks: Vec<Mark>) -> Self {
        let mut symbol_of: Vec<u16> = (0..=u8::MAX.into()).collect();
        let mut long = None;
        for (symbol, mark) in (256..).zip(&marks) {
            match mark.saved[..] {
                [byte] if !mark.is_replaced_text() => symbol_of[usize::from(byte)] = symbol,
                _ => long = Some((symbol, mark)),
            }
        }
        let (mut symbols, mut done) = (Vec::with_capacity(bytes.len()), 0);
        if let Some((symbol, mark)) = long {
            for at in memmem::find_iter(bytes, &mark.saved) {
                symbols.extend(bytes[done..at].iter().map(|&byte| symbol_of[usize::from(byte)]).chain([symbol]));
                done = at + mark.stands_in_for().len();
            }
        }
        symbols.extend(bytes[done..].iter().map(|&byte| symbol_of[usize::from(byte)]));
        let plain = (0..=u8::MAX).map(|byte| vec![vec![Byte::known(byte)]]);
        let originals: Vec<_> = plain.chain(marks.iter().map(|mark| mark.originals.clone())).collect();
        let lengths = || originals.iter().flatten().map(Vec::len);
        let length_step = lengths().map(|len| len - 1).filter(|&more| more > 0).min().unwrap_or(0);
        Self { symbols, longest: lengths().max().unwrap_or(1), originals, marks, length_step }
    }

    /// Whether only the places of some bytes are open, and no byte's value.
    pub fn has_exact_marks(&self) -> bool {
        self.originals.iter().flatten().all(|original| all_known(original))
    }

    pub fn len(&self) -> usize {
        self.symbols.len()
    }

    /// What a symbol may have been, the shortest first. Nothing, past the end.
    pub fn originals(&self, symbol: usize) -> &[Vec<Byte>] {
        self.symbols.get(symbol).map_or(&[], |&it| &self.originals[usize::from(it)])
    }

    /// How many bytes more than one a symbol may stand for.
    pub fn slack(&self, symbol: usize) -> usize {
        self.originals(symbol).last().map_or(0, |longest| longest.len() - 1)
    }

    pub fn is_rare_in_text(&self, symbol: usize) -> bool {
        self.mark(symbol).is_some_and(|mark| mark.is_rare_in_text)
    }

    /// The bytes that these symbols take in the converted file.
    pub fn saved_len(&self, symbols: Range<usize>) -> usize {
        symbols.map(|symbol| self.mark(symbol).map_or(1, |mark| mark.stands_in_for().len())).sum()
    }

    fn mark(&self, symbol: usize) -> Option<&Mark> {
        self.marks.get(usize::from(*self.symbols.get(symbol)?).checked_sub(256)?)
    }
}
