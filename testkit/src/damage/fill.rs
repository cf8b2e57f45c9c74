//! What takes the place of lost bytes.

use crate::Choices;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Zeros,
    /// As erased flash reads.
    Ones,
    Noise,
    /// Lines that a logger wrote to the wrong descriptor.
    LogText,
    /// A record of encrypted traffic that went to the wrong descriptor.
    TlsRecord,
}

impl Fill {
    pub fn bytes(self, len: usize, choices: &mut Choices) -> Vec<u8> {
        let mut bytes = match self {
            Self::Zeros => vec![0; len],
            Self::Ones => vec![0xff; len],
            Self::Noise => choices.noise(len),
            Self::LogText => {
                let line = |n: usize| {
                    format!("2025-10-09 08:{:02}:{:02} INFO worker {} finished job {n}\n", n / 60 % 60, n % 60, n % 4)
                };
                (choices.below(250)..).flat_map(|n| line(n).into_bytes()).take(len).collect()
            }
            Self::TlsRecord => {
                [&[0x17, 3, 3][..], &(len.saturating_sub(5) as u16).to_be_bytes(), &choices.noise(len)].concat()
            }
        };
        bytes.truncate(len);
        bytes
    }
}
