use std::fmt;
use std::num::NonZeroU32;

/// A page's number. Pages count from 1, so "no page" is an `Option`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageNo(NonZeroU32);

impl PageNo {
    /// The page that holds the header and the schema's root.
    pub const FIRST: Self = Self(NonZeroU32::MIN);

    #[inline]
    pub fn new(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Self)
    }

    /// The page at a zero-based position.
    #[inline]
    pub fn from_index(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(u32::try_from(index).unwrap_or(u32::MAX)))
    }

    #[inline]
    pub fn get(self) -> u32 {
        self.0.get()
    }

    /// The zero-based position.
    #[inline]
    pub fn index(self) -> usize {
        (self.get() - 1) as usize
    }

    /// Pages 1 to `count`.
    pub fn up_to(count: u32) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (1..=count).filter_map(Self::new)
    }
}

impl fmt::Display for PageNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
