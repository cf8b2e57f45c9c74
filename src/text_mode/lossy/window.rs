//! The ways to lay the symbols of one page over its bytes, where a symbol may stand for more than one.

use super::byte::{Byte, Number, doubt};
use super::marks::Text;

/// A place between two bytes of the original.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    /// In its page.
    pub offset: usize,
    /// The symbol that gives the next byte.
    pub symbol: usize,
    /// The bytes that this symbol has given already, and those that it has still to give. Both 0 at its start.
    given: u8,
    left: u8,
}

impl Point {
    pub fn before(symbol: usize) -> Self {
        Self { symbol, ..Self::default() }
    }

    pub fn at(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// The first symbol that lies wholly after it.
    fn next_whole(self) -> usize {
        self.symbol + usize::from(self.left > 0)
    }
}

/// The symbols that one page may cover.
pub struct Window<'a> {
    text: &'a Text,
    pub start: Point,
    /// Where the page ends, if that is known.
    end: Option<Point>,
    /// Before each symbol: the sum of the slack, and the number of marks that are rare in text.
    sums: Vec<(u32, u32)>,
}

impl<'a> Window<'a> {
    pub fn new(text: &'a Text, start: Point, size: usize, end: Option<Point>) -> Self {
        let mut sums = vec![(0, 0)];
        sums.extend((start.symbol..text.len().min(start.symbol + size + 1)).scan((0, 0), |sum, symbol| {
            *sum = (sum.0 + text.slack(symbol) as u32, sum.1 + u32::from(text.is_rare_in_text(symbol)));
            Some(*sum)
        }));
        Self { text, start, end, sums }
    }

    fn sums_between(&self, from: usize, to: usize) -> Option<(usize, usize)> {
        let at = |symbol: usize| self.sums.get(symbol.checked_sub(self.start.symbol)?);
        let (from, to) = (at(from)?, at(to)?);
        Some((to.0.checked_sub(from.0)? as usize, to.1.checked_sub(from.1)? as usize))
    }

    /// How many more bytes than symbols lie between two points. `None` if the symbols cannot give that many.
    fn extra(&self, from: Point, to: Point) -> Option<usize> {
        let bytes = to.offset.checked_sub(from.offset)?;
        if from.left > 0 && from.symbol == to.symbol {
            let is_same_original = from.given + from.left == to.given + to.left;
            return (is_same_original && usize::from(from.given) + bytes == usize::from(to.given)).then_some(0);
        }
        let whole = to.symbol.checked_sub(from.next_whole())?;
        let extra = bytes.checked_sub(usize::from(from.left) + whole + usize::from(to.given))?;
        let (slack, _) = self.sums_between(from.next_whole(), to.symbol)?;
        (extra <= slack && extra.is_multiple_of(self.text.length_step)).then_some(extra)
    }

    fn reaches_end(&self, point: Point) -> bool {
        self.end.is_none_or(|end| self.extra(point, end).is_some())
    }

    /// Where `len` bytes can end. The point that has used the most symbols comes first.
    pub fn skip(&self, from: Point, len: usize) -> Vec<Point> {
        let (offset, left) = (from.offset + len, usize::from(from.left));
        if len < left {
            return vec![Point { offset, given: from.given + len as u8, left: from.left - len as u8, ..from }];
        }
        let (first, mut ends) = (from.next_whole(), Vec::new());
        let fewest = self.end.map_or(0, |end| (end.symbol + offset).saturating_sub(end.offset + 1));
        for symbol in (first.max(fewest)..=self.text.len().min(first + len - left)).rev() {
            let Some((slack, _)) = self.sums_between(first, symbol) else { continue };
            if left + symbol - first + slack + self.text.longest <= len {
                break;
            }
            let lengths = self.text.originals(symbol).iter().map(|original| original.len() as u8);
            let inside = lengths.flat_map(|len| (1..len).map(move |given| (given, len - given)));
            let points = [(0, 0)].into_iter().chain(inside).map(|(given, left)| Point { offset, symbol, given, left });
            ends.extend(points.filter(|&to| self.extra(from, to).is_some() && self.reaches_end(to)));
        }
        ends
    }

    /// What the next byte can be, and the point after it.
    pub fn next(&self, from: Point) -> impl Iterator<Item = (Byte, Point)> {
        let originals = self.text.originals(from.symbol).iter();
        let fitting = originals.filter(move |it| from.left == 0 || it.len() == usize::from(from.given + from.left));
        let step = move |original: &Vec<Byte>| {
            let (offset, given) = (from.offset + 1, from.given + 1);
            let after = match original.len() as u8 - given {
                0 => Point::before(from.symbol + 1).at(offset),
                left => Point { offset, symbol: from.symbol, given, left },
            };
            (original[usize::from(from.given)], after)
        };
        fitting.map(step).filter(|&(_, after)| self.reaches_end(after))
    }

    /// The readings of the next `len` bytes, which are few.
    pub fn take(&self, from: Point, len: usize) -> Vec<(Vec<Byte>, Point)> {
        (0..len).fold(vec![(Vec::new(), from)], |readings, _| {
            let longer = |(bytes, at): &(Vec<Byte>, Point)| {
                self.next(*at).map(|(byte, after)| ([&bytes[..], &[byte]].concat(), after)).collect::<Vec<_>>()
            };
            readings.iter().flat_map(longer).collect()
        })
    }

    /// The readings of a big-endian number.
    pub fn number(&self, from: Point, len: usize) -> impl Iterator<Item = (Number, Point)> + use<> {
        self.take(from, len).into_iter().map(|(bytes, after)| (Number::fixed(&bytes), after))
    }

    /// The readings of a varint of up to `longest` bytes.
    pub fn varint(&self, from: Point, longest: usize) -> Vec<(Number, Point)> {
        let mut found = Vec::new();
        self.more_of_varint(&mut [Byte::ZERO; 9][..longest], 0, from, &mut found);
        found
    }

    fn more_of_varint(&self, bytes: &mut [Byte], at: usize, from: Point, found: &mut Vec<(Number, Point)>) {
        for (byte, after) in self.next(from) {
            bytes[at] = byte;
            if at == 8 || byte.within(0..=0x7f).is_some() {
                found.push((Number::varint(&bytes[..=at]), after));
            }
            if at + 1 < bytes.len() && byte.within(0x80..=0xff).is_some() {
                self.more_of_varint(bytes, at + 1, after, found);
            }
        }
    }

    /// How often the bytes between two points fail to be valid text.
    pub fn flaws_as_text(&self, from: Point, to: Point) -> usize {
        let cut = [from, to].iter().filter(|it| it.left > 0 && self.text.is_rare_in_text(it.symbol)).count();
        let (_, rare) = self.sums_between(from.next_whole(), to.symbol).unwrap_or_default();
        cut + rare.saturating_sub(self.extra(from, to).unwrap_or(0) / (self.text.longest - 1).max(1))
    }

    /// The bytes between two points. Those that could also lie elsewhere are doubted.
    pub fn bytes(&self, from: Point, to: Point) -> Vec<Byte> {
        let original_at = |point: Point| {
            let len = usize::from(point.given + point.left);
            self.text.originals(point.symbol).iter().find(|it| it.len() == len).map_or(&[][..], Vec::as_slice)
        };
        let mut bytes = original_at(from).get(from.given.into()..).unwrap_or_default().to_vec();
        let (len, extra) = (to.offset.saturating_sub(from.offset), self.extra(from, to));
        let (slack, _) = self.sums_between(from.next_whole(), to.symbol).unwrap_or_default();
        let (mut to_place, mut movable, mut choices) = (extra.unwrap_or(0), 0..0, 0);
        for symbol in from.next_whole()..to.symbol {
            let originals = self.text.originals(symbol);
            let Some(original) = originals.iter().rfind(|it| it.len() <= to_place + 1) else { break };
            to_place -= original.len() - 1;
            if originals.len() > 1 {
                movable = if choices == 0 { bytes.len() } else { movable.start }..bytes.len() + original.len();
                choices += 1;
            }
            bytes.extend(original);
        }
        bytes.extend(original_at(to).iter().take(to.given.into()));
        match extra {
            Some(extra) if extra == 0 || extra == slack || choices == 1 => {}
            Some(_) => doubt(&mut bytes[movable]),
            None => doubt(&mut bytes),
        }
        bytes.resize(len, Byte::ZERO.doubted());
        bytes
    }

    /// The bytes from the start to `len`, where the end is not known. Those after the first slack are doubted.
    pub fn leading_bytes(&self, len: usize) -> Vec<Byte> {
        let end = self.skip(self.start, len).first().copied().unwrap_or(Point::before(self.text.len()).at(len));
        let mut bytes = self.bytes(self.start, end);
        let sure = (self.start.next_whole()..end.symbol).take_while(|&symbol| self.text.slack(symbol) == 0).count();
        doubt(bytes.get_mut(sure..).unwrap_or_default());
        bytes
    }
}
