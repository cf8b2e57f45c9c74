//! Where every decision of the kit comes from.

use std::ops::RangeInclusive;

/// Decisions drawn from a seed, or read from a fuzzer's bytes.
#[derive(Clone, Debug)]
pub struct Choices(Source);

#[derive(Clone, Debug)]
enum Source {
    Seeded(fastrand::Rng),
    Bytes(std::vec::IntoIter<u8>),
}

impl Choices {
    pub fn seeded(seed: u64) -> Self {
        Self(Source::Seeded(fastrand::Rng::with_seed(seed)))
    }

    /// Each decision takes as few bytes as it needs. Once they run out, the first option is always taken.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(Source::Bytes(Vec::from(bytes).into_iter()))
    }

    /// A seeded source for bulk data, which costs a fuzzer only two bytes.
    pub fn fork(&mut self) -> Self {
        match &mut self.0 {
            Source::Seeded(rng) => Self::seeded(rng.u64(..)),
            Source::Bytes(_) => Self::seeded(self.below(1 << 16) as u64),
        }
    }

    /// A number in `0..bound`, or 0.
    pub fn below(&mut self, bound: usize) -> usize {
        let bound = bound.max(1) as u64;
        let number = match &mut self.0 {
            Source::Seeded(rng) => rng.u64(..bound),
            Source::Bytes(bytes) => {
                let needed = (u64::BITS - (bound - 1).leading_zeros()).div_ceil(8);
                bytes.take(needed as usize).fold(0, |number, byte| number << 8 | u64::from(byte)) % bound
            }
        };
        number as usize
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end().saturating_sub(*range.start()) + 1)
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) + 1 == times
    }

    /// One of `options`, which must not be empty.
    pub fn among<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// One of `options`, if there are any.
    pub fn pick<T>(&mut self, options: impl IntoIterator<Item = T>) -> Option<T> {
        self.several(1, options).pop()
    }

    /// Up to `count` different ones of `options`.
    pub fn several<T>(&mut self, count: usize, options: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut options: Vec<T> = options.into_iter().collect();
        (0..count.min(options.len())).map(|_| options.swap_remove(self.below(options.len()))).collect()
    }

    pub fn noise(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(self.fork().below(u32::MAX as usize) as u64).fill(&mut bytes);
        bytes
    }
}
