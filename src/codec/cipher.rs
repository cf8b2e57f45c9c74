//! One page as SQLCipher 1 to 4 store it.
//!
//! ```text
//! | salt, on page 1 | usable bytes in AES-256-CBC | IV | HMAC | random bytes up to a whole block |
//! ```
//!
//! The HMAC covers the ciphertext, the IV and the page's number. Every write draws a new IV.

use std::ops::Range;
use std::{fmt, io};

use super::hash::Mac;
use super::{Aes, BLOCK, Salt, Secret, Settings, is_uniform};
use crate::format::{Geometry, MAGIC, PageNo};

/// So many bytes of a tag do not agree by chance, wherever in it they are: the odds are below 2^-42.
const CONVINCING_TAG_BYTES: usize = 10;

#[derive(Clone)]
pub struct Cipher {
    pub settings: Settings,
    /// Of the stored pages: the IV and the HMAC fill the reserved bytes.
    pub geometry: Geometry,
    /// Of the pages as SQLite sees them. SQLCipher 4 leaves room for its own HMAC even when it writes an older format.
    pub plain_geometry: Geometry,
    /// `None` if it is lost. A raw key still decrypts then, but no HMAC can be checked or made.
    pub salt: Option<Salt>,
    pub has_raw_key: bool,
    key: Secret,
    aes: Aes,
    mac_key: Option<Secret>,
}

impl Cipher {
    /// A cipher without a salt. `None` if the settings give no usable page.
    pub fn new(settings: Settings, key: &Secret, has_raw_key: bool) -> Option<Self> {
        let (geometry, aes, key) = (settings.geometry()?, Aes::new(key), key.clone());
        Some(Self { settings, geometry, plain_geometry: geometry, salt: None, has_raw_key, key, aes, mac_key: None })
    }

    /// The same cipher on pages of which SQLite reserves this much. `None` if that is too little.
    pub fn reserving(&self, reserved: u8) -> Option<Self> {
        let plain_geometry = Geometry::new(self.settings.page_size, reserved)?;
        (reserved >= self.geometry.reserved()).then(|| Self { plain_geometry, ..self.clone() })
    }

    /// `mac_key` is for a raw key that brings its own.
    pub fn salted(&self, salt: Salt, mac_key: Option<&Secret>) -> Self {
        let Settings { kdf, fast_iterations, salt_mask, hmac, .. } = self.settings;
        let derive = || kdf.derive(self.key.bytes(), &salt.map(|byte| byte ^ salt_mask), fast_iterations);
        Self { salt: Some(salt), mac_key: hmac.map(|_| mac_key.cloned().unwrap_or_else(derive)), ..self.clone() }
    }

    pub fn with_new_salt(&self) -> io::Result<Self> {
        let mut salt = Salt::default();
        getrandom::fill(&mut salt).map_err(io::Error::other)?;
        Ok(self.salted(salt, None))
    }

    pub fn with_plaintext_header(&self, bytes: usize) -> Self {
        let plaintext_header = bytes.min(self.geometry.usable());
        Self { settings: Settings { plaintext_header, ..self.settings }, ..self.clone() }
    }

    /// Whether pages can be checked.
    pub fn has_mac(&self) -> bool {
        self.mac_key.is_some()
    }

    /// Where a page's ciphertext lies. Its IV follows.
    #[inline]
    pub fn body(&self, page: PageNo) -> Range<usize> {
        let start = if page == PageNo::FIRST { self.settings.plaintext_header.max(size_of::<Salt>()) } else { 0 };
        start..self.geometry.usable()
    }

    /// The bytes that the HMAC covers.
    pub fn signed(&self, page: PageNo) -> Range<usize> {
        self.body(page).start..self.geometry.usable() + BLOCK
    }

    /// A page's HMAC after its first `len` signed bytes, for trying many endings. `None` without a key for it, or
    /// if `stored` is not a whole page.
    pub fn check_from(&self, page: PageNo, stored: &[u8], len: usize) -> Option<Check<'_>> {
        let (hash, key) = self.settings.hmac.zip(self.mac_key.as_ref())?;
        let signed = stored.get(self.signed(page)).filter(|_| stored.len() == self.geometry.page_size.bytes())?;
        Some(Check { cipher: self, mac: Mac::new(hash, key).with(signed.get(..len)?) })
    }

    /// The HMAC of all but the page's number.
    pub fn check(&self, page: PageNo, stored: &[u8]) -> Option<Check<'_>> {
        self.check_from(page, stored, self.signed(page).len())
    }

    /// Whether a stored page is what was written. Without an HMAC, only wiped and missing bytes show.
    pub fn passes(&self, page: PageNo, stored: &[u8]) -> bool {
        if stored.len() != self.geometry.page_size.bytes() || self.body(page).is_empty() {
            return stored.len() == self.geometry.page_size.bytes();
        }
        self.check(page, stored).map_or_else(|| !self.is_wiped(page, stored), |check| check.passes(&[], page, stored))
    }

    /// Whether any block of the ciphertext or the IV repeats one byte.
    pub fn is_wiped(&self, page: PageNo, stored: &[u8]) -> bool {
        stored.get(self.signed(page)).is_none_or(|signed| signed.as_chunks().0.iter().any(is_uniform))
    }

    /// Decrypts one block of a page.
    pub fn decrypt_block(&self, page: PageNo, stored: &[u8], at: usize) -> Option<[u8; BLOCK]> {
        let body = self.body(page);
        let iv_at = if at == body.start { body.end } else { at.checked_sub(BLOCK)? };
        self.aes.decrypt_block(stored, at, iv_at).filter(|_| body.contains(&at))
    }

    /// Turns a whole stored page into what SQLite saw, with zeros in its reserved bytes.
    pub fn decrypt(&self, page: PageNo, bytes: &mut [u8]) {
        let body = self.body(page);
        let Some((usable, reserved)) = bytes.split_at_mut_checked(body.end) else { return };
        let Some(iv) = reserved.first_chunk() else { return };
        self.aes.decrypt(iv, &mut usable[body]);
        reserved.fill(0);
        if page == PageNo::FIRST && self.settings.plaintext_header == 0 {
            usable[..MAGIC.len()].copy_from_slice(MAGIC);
        }
    }

    /// [`Self::decrypt`] for a page that fails its check. A wiped block, and the one that is chained to it, would give
    /// noise. They get the byte that they were wiped with, so that the damage looks as it would in a plain file.
    pub fn decrypt_damaged(&self, page: PageNo, bytes: &mut [u8]) {
        let Some(signed) = bytes.get(self.signed(page)) else { return };
        let fills: Vec<_> = signed.as_chunks().0.iter().map(|block| is_uniform(block).then_some(block[0])).collect();
        self.decrypt(page, bytes);
        let before = fills.last().into_iter().chain(&fills);
        for ((block, own), before) in bytes[self.body(page)].chunks_mut(BLOCK).zip(&fills).zip(before) {
            own.or(*before).into_iter().for_each(|fill| block.fill(fill));
        }
    }

    /// Turns a whole page into its stored form.
    pub fn encrypt(&self, page: PageNo, bytes: &mut [u8]) -> io::Result<()> {
        let body = self.body(page);
        let (usable, reserved) = bytes.split_at_mut_checked(body.end).ok_or(io::ErrorKind::InvalidInput)?;
        getrandom::fill(reserved).map_err(io::Error::other)?;
        self.aes.encrypt(reserved.first_chunk().ok_or(io::ErrorKind::InvalidInput)?, &mut usable[body]);
        if page == PageNo::FIRST && self.settings.plaintext_header == 0 {
            usable[..size_of::<Salt>()].copy_from_slice(&self.salt.ok_or(io::ErrorKind::InvalidInput)?);
        }
        if self.settings.hmac.is_some() {
            let tag = self.check(page, bytes).ok_or(io::ErrorKind::InvalidInput)?.tag(&[], page);
            bytes[self.tag()].copy_from_slice(&tag[..self.tag().len()]);
        }
        Ok(())
    }

    /// `stored`, with the ciphertext that `plain` gives under its IV.
    pub fn with_content(&self, page: PageNo, stored: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
        let (body, mut bytes) = (self.body(page), stored.to_vec());
        let iv = stored.get(body.end..)?.first_chunk()?;
        bytes[body.clone()].copy_from_slice(plain.get(body.clone())?);
        self.aes.encrypt(iv, &mut bytes[body]);
        Some(bytes)
    }

    fn tag(&self) -> Range<usize> {
        let start = self.geometry.usable() + BLOCK;
        start..start + self.settings.hmac.map_or(0, |hash| hash.bytes())
    }
}

impl fmt::Debug for Cipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cipher").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// A page's HMAC, begun.
pub struct Check<'a> {
    cipher: &'a Cipher,
    mac: Mac,
}

impl Check<'_> {
    fn tag(&self, rest: &[u8], number: PageNo) -> [u8; 64] {
        let order = if self.cipher.settings.big_endian_numbers { u32::to_be_bytes } else { u32::to_le_bytes };
        self.mac.clone().with(rest).with(&order(number.get())).tag()
    }

    /// Whether the tag in `stored` is right if the signed bytes end with `rest` and the page has this number.
    pub fn passes(&self, rest: &[u8], number: PageNo, stored: &[u8]) -> bool {
        stored.get(self.cipher.tag()).is_some_and(|found| self.tag(rest, number).starts_with(found))
    }

    /// Whether enough is left of the tag in `stored` to vouch for the page.
    pub fn passes_in_part(&self, number: PageNo, stored: &[u8]) -> bool {
        let found = stored.get(self.cipher.tag()).unwrap_or_default();
        self.tag(&[], number).iter().zip(found).filter(|(ours, found)| ours == found).count() >= CONVINCING_TAG_BYTES
    }
}
