//! What the checks of a file's pages have shown, where it has them, and how its output is stored.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Pager, Place};
use crate::codec::{BLOCK, Cipher, Codec, Storage};
use crate::error::{Error, ErrorKind, Result};
use crate::format::{Image, PageNo};

/// Why an image does not simply pass its check.
#[derive(Clone, Debug)]
pub struct Flaw {
    /// What is read in place of the file's bytes, in stored form.
    pub stored: Option<Vec<u8>>,
    /// The check vouches for what is read all the same.
    pub is_mended: bool,
    /// A clause about "this page".
    pub reason: &'static str,
}

impl Flaw {
    pub const FAILED: Self = Self { stored: None, is_mended: false, reason: "this page fails its check" };
    /// The reason of a page that was mended from another image.
    pub const COPIED: &str = "this page fails its check, but a log or a backup has the bytes that it was written with";
}

pub type Flaws = HashMap<(PageNo, Place), Flaw>;

/// Every image has been checked once. Only those with a flaw are remembered.
pub struct Checks {
    pub codec: Codec,
    pub flaws: Flaws,
    /// The user wants plain outputs of this encrypted file.
    pub decrypts: bool,
    /// What the operator should know about an output.
    pub warnings: Vec<String>,
}

impl Checks {
    #[inline]
    pub(super) fn flaw(&self, page: PageNo, place: Place) -> Option<&Flaw> {
        if self.flaws.is_empty() { None } else { self.flaws.get(&(page, place)) }
    }

    /// Turns an image as it is stored into what SQLite saw.
    pub(super) fn decode<'a>(&self, page: PageNo, place: Place, mut image: Image<'a>) -> Image<'a> {
        let (flaw, size) = (self.flaw(page, place), image.bytes.len());
        if let Some(stored) = flaw.and_then(|flaw| flaw.stored.as_ref()) {
            (image.bytes, image.present) = (stored.clone().into(), size);
        }
        let fails = flaw.is_some_and(|flaw| !flaw.is_mended);
        if let Some(cipher) = self.codec.cipher() {
            let decrypt = if fails { Cipher::decrypt_damaged } else { Cipher::decrypt };
            decrypt(cipher, page, image.bytes.to_mut());
            image.present -= image.present % BLOCK;
        }
        if flaw.is_some() && (fails || place == Place::Main) {
            image.doubt = 0..if fails { size } else { 0 };
        }
        image
    }
}

impl Pager {
    /// The same files, read through these checks.
    pub fn checked(self, checks: Checks) -> Self {
        Self { checks: Some(Arc::new(checks)), ..self }
    }

    pub fn checks(&self) -> Option<&Checks> {
        self.checks.as_deref()
    }

    pub fn cipher(&self) -> Option<&Cipher> {
        self.checks()?.codec.cipher()
    }

    /// Whether the header's change counter orders two images of page 1. SQLCipher counts on from the ciphertext that
    /// it last saw there, so it only tells whether they are of the same commit.
    pub fn counts_commits(&self) -> bool {
        self.cipher().is_none()
    }

    /// The flaw of the image that counts.
    #[inline]
    pub fn flaw(&self, page: PageNo) -> Option<&Flaw> {
        self.checks()?.flaw(page, self.place(page))
    }

    pub fn fails_check(&self, page: PageNo) -> bool {
        self.flaw(page).is_some_and(|flaw| !flaw.is_mended)
    }

    /// Whether the file's values must stay out of reports and of files that are not encrypted.
    pub fn is_secret(&self) -> bool {
        self.checks().is_some_and(|checks| checks.codec.cipher().is_some() && !checks.decrypts)
    }

    /// Refuses to put the values of an encrypted file into `what`, unless the user has asked for that.
    pub fn require_plain(&self, what: &str) -> Result<()> {
        if !self.is_secret() {
            return Ok(());
        }
        let cause = format!("it is encrypted, and {what} would hold its values unencrypted");
        Err(Error::new(ErrorKind::Refused, self.source.main.path(), cause, "If that is what you want, add --decrypt."))
    }

    /// Refuses to put the values of another file into this one's output, if only that file is to stay encrypted.
    pub fn admit_values_of(&self, other: &Self) -> Result<()> {
        if self.cipher().is_some() { Ok(()) } else { other.require_plain("the output of a plain source") }
    }

    /// How an output is stored so that the application can use it in place of this file.
    pub fn output_storage(&self) -> Result<Storage> {
        let (reserved, path) = (self.geometry.reserved(), self.source.main.path());
        let codec = match (self.checks(), self.cipher()) {
            (_, Some(_)) if !self.is_secret() => return Ok(Storage::default()),
            (_, Some(cipher)) if cipher.salt.is_none() => {
                if cipher.settings.plaintext_header > 0 && cipher.settings.hmac.is_some() {
                    let cause =
                        "its salt is kept outside the file, and an encrypted output cannot be signed without it";
                    let next_step = "Give it with --cipher salt=HEX, or add --decrypt.";
                    return Err(Error::new(ErrorKind::Refused, path, cause, next_step));
                }
                let cipher = cipher.with_new_salt().map_err(|error| Error::io(path, "draw a new salt", error))?;
                Some(Codec::Cipher(cipher.into()))
            }
            (checks, _) => checks.map(|checks| checks.codec.clone()),
        };
        Ok(Storage { reserved, codec })
    }
}
