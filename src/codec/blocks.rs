//! AES-256 in CBC mode, without padding.

use aes::Aes256;
use aes::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, InnerIvInit, KeyInit};

use super::Secret;

pub const BLOCK: usize = 16;

/// An expanded key, wiped when it is dropped.
#[derive(Clone)]
pub struct Aes(Box<Aes256>);

impl Aes {
    pub fn new(key: &Secret) -> Self {
        Self(Box::new(Aes256::new(key.bytes().into())))
    }

    pub fn encrypt(&self, iv: &[u8; BLOCK], bytes: &mut [u8]) {
        cbc::Encryptor::inner_iv_init(&*self.0, iv.into()).encrypt_blocks(Array::slice_as_chunks_mut(bytes).0);
    }

    pub fn decrypt(&self, iv: &[u8; BLOCK], bytes: &mut [u8]) {
        cbc::Decryptor::inner_iv_init(&*self.0, iv.into()).decrypt_blocks(Array::slice_as_chunks_mut(bytes).0);
    }

    /// Decrypts the block at `at`, which is chained to the one at `iv_at`.
    pub fn decrypt_block(&self, bytes: &[u8], at: usize, iv_at: usize) -> Option<[u8; BLOCK]> {
        let block = |at: usize| bytes.get(at..)?.first_chunk::<BLOCK>();
        let mut plain = *block(at)?;
        self.decrypt(block(iv_at)?, &mut plain);
        Some(plain)
    }
}

/// Whether a block repeats one byte. Ciphertext never does; wiped, unwritten and unreadable sectors do.
#[inline]
pub fn is_uniform(block: &[u8; BLOCK]) -> bool {
    *block == [block[0]; BLOCK]
}
