//! The three hashes with which SQLCipher derives keys and signs pages.

use hmac::{Hmac, KeyInit, Mac as _};
use pbkdf2::pbkdf2_hmac;
use sha1::Sha1;
use sha2::{Sha256, Sha512};

use super::Secret;

/// The size of the longest tag.
const MOST_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Sha1,
    Sha256,
    Sha512,
}

impl Hash {
    pub const ALL: [Self; 3] = [Self::Sha512, Self::Sha1, Self::Sha256];

    /// As it ends the values of SQLCipher's pragmas.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sha1 => "SHA1",
            Self::Sha256 => "SHA256",
            Self::Sha512 => "SHA512",
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Sha1 => 20,
            Self::Sha256 => 32,
            Self::Sha512 => MOST_BYTES,
        }
    }

    pub(super) fn derive(self, password: &[u8], salt: &[u8], iterations: u32) -> Secret {
        Secret::filled(|key| match self {
            Self::Sha1 => pbkdf2_hmac::<Sha1>(password, salt, iterations, key),
            Self::Sha256 => pbkdf2_hmac::<Sha256>(password, salt, iterations, key),
            Self::Sha512 => pbkdf2_hmac::<Sha512>(password, salt, iterations, key),
        })
    }
}

/// An HMAC that has taken in some bytes. A clone goes on from there.
#[derive(Clone)]
pub enum Mac {
    Sha1(Hmac<Sha1>),
    Sha256(Hmac<Sha256>),
    Sha512(Hmac<Sha512>),
}

impl Mac {
    pub fn new(hash: Hash, key: &Secret) -> Self {
        let key = key.bytes();
        match hash {
            Hash::Sha1 => Hmac::new_from_slice(key).map(Self::Sha1),
            Hash::Sha256 => Hmac::new_from_slice(key).map(Self::Sha256),
            Hash::Sha512 => Hmac::new_from_slice(key).map(Self::Sha512),
        }
        .expect("an HMAC takes a key of any length")
    }

    pub fn with(mut self, bytes: &[u8]) -> Self {
        match &mut self {
            Self::Sha1(mac) => mac.update(bytes),
            Self::Sha256(mac) => mac.update(bytes),
            Self::Sha512(mac) => mac.update(bytes),
        }
        self
    }

    /// The tag, with zeros after it.
    pub fn tag(self) -> [u8; MOST_BYTES] {
        let mut tag = [0; MOST_BYTES];
        let mut keep = |bytes: &[u8]| tag[..bytes.len()].copy_from_slice(bytes);
        match self {
            Self::Sha1(mac) => keep(&mac.finalize().into_bytes()),
            Self::Sha256(mac) => keep(&mac.finalize().into_bytes()),
            Self::Sha512(mac) => keep(&mac.finalize().into_bytes()),
        }
        tag
    }
}
