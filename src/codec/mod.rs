//! How a page is stored, where that is not as SQLite sees it: encrypted by SQLCipher, or summed by cksumvfs.
//!
//! Everything here works on one page at a time, and knows nothing of files or b-trees.

mod blocks;
mod cipher;
mod hash;
mod key;
mod settings;
pub mod sums;

use std::io;
use std::sync::Arc;

pub use blocks::{Aes, BLOCK, is_uniform};
pub use cipher::Cipher;
pub use hash::Hash;
pub use key::{Key, Material, Secret};
pub use settings::{CipherSettings, Salt, Settings};

use crate::format::{PageNo, PageSize};

/// The way in which one file's pages are stored.
#[derive(Clone, Debug)]
pub enum Codec {
    Sums(PageSize),
    Cipher(Arc<Cipher>),
}

impl Codec {
    pub fn page_size(&self) -> PageSize {
        match self {
            Self::Sums(size) => *size,
            Self::Cipher(cipher) => cipher.settings.page_size,
        }
    }

    pub fn cipher(&self) -> Option<&Cipher> {
        if let Self::Cipher(cipher) = self { Some(cipher) } else { None }
    }

    /// Turns a whole page into its stored form.
    pub fn encode(&self, page: PageNo, bytes: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Sums(_) => sums::write(bytes),
            Self::Cipher(cipher) => cipher.encrypt(page, bytes)?,
        }
        Ok(())
    }
}

/// How the pages of an output are stored.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// The bytes at the end of each page that SQLite leaves alone.
    pub reserved: u8,
    pub codec: Option<Codec>,
}
