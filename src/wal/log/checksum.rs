//! SQLite's running sum over a WAL.

/// How the summed words are read, which the last bit of the magic says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordOrder {
    Little,
    Big,
}

impl WordOrder {
    pub(super) const BOTH: [Self; 2] = [Self::Little, Self::Big];

    pub fn magic(self) -> u32 {
        0x377f_0682 + u32::from(self == Self::Big)
    }

    /// The bytes of a word that is greater by `more`.
    pub(super) fn added(self, word: [u8; 4], more: u32) -> [u8; 4] {
        match self {
            Self::Little => u32::from_le_bytes(word).wrapping_add(more).to_le_bytes(),
            Self::Big => u32::from_be_bytes(word).wrapping_add(more).to_be_bytes(),
        }
    }

    #[inline(always)]
    fn words(self, &[a, b, c, d, e, f, g, h]: &[u8; 8]) -> (u32, u32) {
        match self {
            Self::Little => (u32::from_le_bytes([a, b, c, d]), u32::from_le_bytes([e, f, g, h])),
            Self::Big => (u32::from_be_bytes([a, b, c, d]), u32::from_be_bytes([e, f, g, h])),
        }
    }
}

/// The two words of the sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checksum(pub u32, pub u32);

impl Checksum {
    /// The sum after `bytes`.
    pub(in crate::wal) fn over(self, bytes: &[u8], order: WordOrder) -> Self {
        bytes.as_chunks().0.iter().fold(self, |Self(a, b), pair| {
            let (x, y) = order.words(pair);
            let a = a.wrapping_add(x).wrapping_add(b);
            Self(a, b.wrapping_add(y).wrapping_add(a))
        })
    }

    /// The sum before `bytes`: the inverse of [`Self::over`].
    pub(super) fn before(self, bytes: &[u8], order: WordOrder) -> Self {
        bytes.as_chunks().0.iter().rev().fold(self, |Self(a, b), pair| {
            let (x, y) = order.words(pair);
            let b = b.wrapping_sub(y).wrapping_sub(a);
            Self(a.wrapping_sub(x).wrapping_sub(b), b)
        })
    }
}
