//! Bytes and numbers of which only some possible values are known.

use std::iter::successors;
use std::ops::RangeInclusive;

const MORE: u8 = 0x80;
const LONGEST: usize = 9;

/// A byte that is `guess`, or any from `low` to `high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Byte {
    pub guess: u8,
    low: u8,
    high: u8,
}

impl Byte {
    pub const ZERO: Self = Self::known(0);
    /// Stands in for the first byte of a text that a search and replace took away.
    pub const REPLACED_FIRST: Self = Self { guess: b'_', low: 1, high: 0 };
    /// Stands in for its other bytes.
    pub const REPLACED_REST: Self = Self { guess: b'_', low: 2, high: 0 };

    pub const fn known(value: u8) -> Self {
        Self { guess: value, low: value, high: value }
    }

    pub const fn among(guess: u8, others: RangeInclusive<u8>) -> Self {
        Self { guess, low: *others.start(), high: *others.end() }
    }

    pub fn is_known(self) -> bool {
        self.low == self.guess && self.high == self.guess
    }

    pub fn can_be(self, value: u8) -> bool {
        value == self.guess || (self.low..=self.high).contains(&value)
    }

    fn at_least(self, least: u8) -> Option<u8> {
        let other = Some(self.low.max(least)).filter(|&it| it <= self.high);
        other.into_iter().chain(Some(self.guess).filter(|&it| it >= least)).min()
    }

    /// In ascending order.
    pub fn values(self) -> impl Iterator<Item = u8> {
        successors(self.at_least(0), move |value| self.at_least(value.checked_add(1)?))
    }

    /// What remains if the byte lies in `range`.
    pub fn within(self, range: RangeInclusive<u8>) -> Option<Self> {
        let (low, high) = (self.low.max(*range.start()), self.high.min(*range.end()));
        match (range.contains(&self.guess), low <= high) {
            (true, true) => Some(Self { low, high, ..self }),
            (true, false) => Some(Self::known(self.guess)),
            (false, true) => Some(Self::among(low, low..=high)),
            (false, false) => None,
        }
    }

    /// The same guess, with nothing to rule out any other value.
    pub fn doubted(self) -> Self {
        if self.low > self.high { self } else { Self::among(self.guess, 0..=u8::MAX) }
    }

    /// This byte, given that `other` may be in its place.
    pub fn or(self, other: Self) -> Self {
        if self == other || self.low > self.high {
            return self;
        }
        Self::among(self.guess, self.low.min(other.low).min(other.guess)..=self.high.max(other.high).max(other.guess))
    }

    fn map(self, change: impl Fn(u8) -> u8) -> Self {
        let (a, b) = (change(self.low), change(self.high));
        Self::among(change(self.guess), a.min(b)..=a.max(b))
    }
}

pub fn guesses(bytes: &[Byte]) -> Vec<u8> {
    bytes.iter().map(|byte| byte.guess).collect()
}

pub fn all_known(bytes: &[Byte]) -> bool {
    bytes.iter().all(|byte| byte.is_known())
}

pub fn doubt(bytes: &mut [Byte]) {
    bytes.iter_mut().for_each(|byte| *byte = byte.doubted());
}

/// An unsigned number of a known length: a varint, or big-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    /// Without a varint's flags.
    digits: [Byte; LONGEST],
    len: u8,
    is_varint: bool,
}

impl Number {
    /// Of up to eight bytes.
    pub fn fixed(bytes: &[Byte]) -> Self {
        let mut number = Self { digits: [Byte::ZERO; LONGEST], len: bytes.len().min(8) as u8, is_varint: false };
        number.digits.iter_mut().zip(bytes).for_each(|(digit, byte)| *digit = *byte);
        number
    }

    /// Of all these bytes, which are up to nine.
    pub fn varint(bytes: &[Byte]) -> Self {
        let mut number = Self { len: bytes.len().min(LONGEST) as u8, is_varint: true, ..Self::fixed(bytes) };
        for (at, byte) in bytes.iter().enumerate().take(LONGEST - 1) {
            // SQLite writes the shortest varint, so a longer one does not start with a zero.
            let first = if at == 0 && !byte.is_known() { MORE + 1 } else { MORE };
            let range = if at + 1 < number.len() { first..=u8::MAX } else { 0..=MORE - 1 };
            number.digits[at] = byte.within(range).unwrap_or(Byte::ZERO).map(|byte| byte & !MORE);
        }
        number
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn known(&self) -> Option<u64> {
        all_known(&self.digits[..self.len()]).then(|| self.least())
    }

    /// Whether the first digit has at most two values, so that the rough size is known.
    pub fn is_roughly_known(&self) -> bool {
        self.digits[0].values().nth(2).is_none()
    }

    fn bits(&self, at: usize) -> u32 {
        if self.is_varint && at + 1 < LONGEST { 7 } else { 8 }
    }

    /// The bits of the digits from `at` on.
    fn bits_from(&self, at: usize) -> u32 {
        let digits = self.len().saturating_sub(at) as u32;
        if self.is_varint { 7 * digits + u32::from(digits > 0 && self.len() == LONGEST) } else { 8 * digits }
    }

    fn mask_from(&self, at: usize) -> u64 {
        u64::MAX.checked_shr(u64::BITS - self.bits_from(at)).unwrap_or(0)
    }

    fn least_from(&self, at: usize, least: u64) -> Option<u64> {
        if at == self.len() {
            return (least == 0).then_some(0);
        }
        let shift = self.bits_from(at + 1);
        let (digits, digit) = (self.digits[at], u8::try_from(least >> shift).ok()?);
        let with = |digit: u8, rest: u64| Some(u64::from(digit) << shift | self.least_from(at + 1, rest)?);
        let same = digits.can_be(digit).then(|| with(digit, least & self.mask_from(at + 1))).flatten();
        same.or_else(|| with(digits.at_least(digit.checked_add(1)?)?, 0))
    }

    /// The smallest value that it can have from `least` on.
    pub fn at_least(&self, least: u64) -> Option<u64> {
        Some(self.least()).filter(|&lowest| lowest >= least).or_else(|| self.least_from(0, least))
    }

    /// The largest value that it can have up to `most`.
    pub fn at_most(&self, most: u64) -> Option<u64> {
        if self.most() <= most {
            return Some(self.most());
        }
        let (mut mirrored, all) = (*self, self.mask_from(0));
        for (at, digit) in mirrored.digits.iter_mut().enumerate() {
            *digit = digit.map(|digit| !digit & (u8::MAX >> (8 - self.bits(at))));
        }
        mirrored.at_least(all - most.min(all)).map(|value| all - value)
    }

    /// The value whose digits `pick` gives.
    fn with_digits(&self, pick: impl Fn(Byte) -> u8) -> u64 {
        (0..self.len()).fold(0, |value, at| value << self.bits(at) | u64::from(pick(self.digits[at])))
    }

    pub fn least(&self) -> u64 {
        self.with_digits(|it| if it.low <= it.high { it.low.min(it.guess) } else { it.guess })
    }

    pub fn most(&self) -> u64 {
        self.with_digits(|it| if it.low <= it.high { it.high.max(it.guess) } else { it.guess })
    }

    pub fn can_be(&self, value: usize) -> bool {
        let digit = |at| ((value as u64 & self.mask_from(at)) >> self.bits_from(at + 1)) as u8;
        value as u64 <= self.mask_from(0) && (0..self.len()).all(|at| self.digits[at].can_be(digit(at)))
    }

    /// The values that it can have in `range`, in ascending order.
    pub fn values(self, range: RangeInclusive<usize>) -> impl Iterator<Item = usize> {
        let all = successors(self.at_least(*range.start() as u64), move |value| self.at_least(value.checked_add(1)?));
        all.map_while(move |value| usize::try_from(value).ok().filter(|value| value <= range.end()))
    }

    pub fn bytes(self) -> impl Iterator<Item = Byte> {
        let has_more = move |at| self.is_varint && at + 1 < self.len();
        (0..self.len()).map(move |at| if has_more(at) { self.digits[at].map(|it| it | MORE) } else { self.digits[at] })
    }

    /// The bytes that it has if it is `value`.
    pub fn bytes_of(self, value: u64) -> impl Iterator<Item = Byte> {
        (0..self.len()).map(move |at| {
            let digit = ((value & self.mask_from(at)) >> self.bits_from(at + 1)) as u8;
            Byte::known(if self.is_varint && at + 1 < self.len() { digit | MORE } else { digit })
        })
    }
}

/// Sets the bytes of `number` to `value`. Unless that `is_sure`, they still count as a guess.
pub fn settle(bytes: &mut [Byte], number: Number, value: u64, is_sure: bool) {
    for (byte, settled) in bytes.iter_mut().zip(number.bytes_of(value)) {
        *byte = if is_sure { settled } else { settled.doubted() };
    }
}

/// The shortest varint for a size.
pub fn varint_of(size: usize) -> impl Iterator<Item = Byte> {
    Number::varint(&vec![Byte::ZERO; crate::format::varint_len(size as u64)]).bytes_of(size as u64)
}

/// For numbers that ascend by at least their `step`: each one's smallest value, and whether it can have no other.
pub fn ascending(numbers: &[(Number, u64)], last_at_most: u64) -> Vec<(u64, bool)> {
    let (mut solved, mut is_consistent) = (Vec::<(u64, bool)>::new(), true);
    for (number, step) in numbers {
        let least = number.at_least(solved.last().map_or(0, |(before, _)| before.saturating_add(*step)));
        is_consistent &= least.is_some();
        solved.push((least.unwrap_or(number.least()), false));
    }
    let mut most = Some(last_at_most).filter(|_| is_consistent);
    for ((number, step), (least, is_sure)) in numbers.iter().zip(&mut solved).rev() {
        let own = most.and_then(|most| number.at_most(most)).filter(|own| own >= least);
        *is_sure = own == Some(*least) || number.known().is_some();
        most = own.map(|own| own.saturating_sub(*step));
    }
    solved
}

#[cfg(test)]
mod tests {
    use super::*;

    const HIGH: Byte = Byte::among(0x80, 0x80..=0xff);

    #[test]
    fn a_varint_without_its_first_byte_is_known_but_for_multiples_of_128() {
        let number = Number::varint(&[HIGH, Byte::known(5)]);
        assert_eq!(number.values(0..=400).collect::<Vec<_>>(), [133, 261, 389]);
        assert_eq!((number.at_most(388), number.at_most(132), number.most()), (Some(261), None, 16261));
        assert_eq!(guesses(&number.bytes_of(261).collect::<Vec<_>>()), [0x82, 5]);
    }

    #[test]
    fn a_number_is_sure_only_if_its_neighbours_leave_it_one_value() {
        let numbers = [5, 6, 2].map(|low| (Number::varint(&[HIGH, Byte::known(low)]), 1));
        assert_eq!(ascending(&numbers, 300), [(133, true), (134, true), (258, true)]);
        assert_eq!(ascending(&numbers, 400), [(133, false), (134, false), (258, false)]);
    }
}
