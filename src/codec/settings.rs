//! SQLCipher's settings: those of its four major versions, and those that the user gives.

use std::path::Path;

use super::{BLOCK, Hash};
use crate::error::{Error, ErrorKind, Result};
use crate::format::{Geometry, PageSize};

/// It stands where a plain file has its magic string, unless the application keeps it elsewhere.
pub type Salt = [u8; 16];

const NAMES: &str = "compatibility, page_size, kdf_iter, kdf_algorithm, hmac_algorithm, use_hmac, \
    plaintext_header_size, salt, fast_kdf_iter, hmac_salt_mask and hmac_pgno";

/// All that decides how a key turns pages into stored ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub page_size: PageSize,
    pub kdf: Hash,
    pub iterations: u32,
    pub hmac: Option<Hash>,
    /// Bytes at the start of the file that are neither encrypted nor signed. With 0 the salt is there.
    pub plaintext_header: usize,
    /// The HMAC's key is derived from the cipher's in so many rounds, with this mask on each byte of the salt.
    pub fast_iterations: u32,
    pub salt_mask: u8,
    pub big_endian_numbers: bool,
}

impl Settings {
    pub fn of_version(version: u8) -> Option<Self> {
        let (page_size, hash, iterations) = match version {
            1 | 2 => (1024, Hash::Sha1, 4000),
            3 => (1024, Hash::Sha1, 64_000),
            4 => (4096, Hash::Sha512, 256_000),
            _ => return None,
        };
        Some(Self {
            page_size: PageSize::new(page_size)?,
            kdf: hash,
            iterations,
            hmac: Some(hash).filter(|_| version > 1),
            plaintext_header: 0,
            fast_iterations: 2,
            salt_mask: 0x3a,
            big_endian_numbers: false,
        })
    }

    /// The IV and the HMAC, in whole blocks.
    pub fn reserved(&self) -> u8 {
        (BLOCK + self.hmac.map_or(0, Hash::bytes)).next_multiple_of(BLOCK) as u8
    }

    /// `None` if SQLite could not use such pages.
    pub fn geometry(&self) -> Option<Geometry> {
        Geometry::new(self.page_size, self.reserved()).filter(|it| self.plaintext_header <= it.usable())
    }
}

/// The SQLCipher settings that the user knows. The others are found by trying.
#[derive(Clone, Debug, Default)]
pub struct CipherSettings {
    /// As `name=value`.
    given: Vec<String>,
    version: Option<u8>,
    page_size: Option<PageSize>,
    kdf: Option<Hash>,
    iterations: Option<u32>,
    hmac: Option<Hash>,
    use_hmac: Option<bool>,
    plaintext_header: Option<usize>,
    salt: Option<Salt>,
    fast_iterations: Option<u32>,
    salt_mask: Option<u8>,
    big_endian_numbers: Option<bool>,
}

impl CipherSettings {
    /// Sets what one of SQLCipher's pragmas sets, as in `set("kdf_iter", "10000")`. The prefix `cipher_` may be left out.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let refuse =
            |cause: String, next_step: String| Error::new(ErrorKind::Usage, Path::new("--cipher"), cause, next_step);
        let (name, value) = (name.trim().to_ascii_lowercase(), value.trim().trim_matches('"').to_ascii_lowercase());
        let name = name.trim_start_matches("cipher_").trim_start_matches("default_");
        let value = value.trim_start_matches("x'").trim_matches('\'');
        let count = || value.parse().ok().filter(|&count: &u32| count > 0);
        let (is_valid, wanted) = match name {
            "compatibility" => {
                let version = value.parse().ok().filter(|&it| Settings::of_version(it).is_some());
                (put(&mut self.version, version), "1, 2, 3 or 4")
            }
            "page_size" => {
                (put(&mut self.page_size, count().and_then(PageSize::new)), "a power of two from 512 to 65536")
            }
            "kdf_iter" => (put(&mut self.iterations, count()), "a number above 0"),
            "fast_kdf_iter" => (put(&mut self.fast_iterations, count()), "a number above 0"),
            "kdf_algorithm" => (put(&mut self.kdf, hash(value)), "PBKDF2_HMAC_SHA1, _SHA256 or _SHA512"),
            "hmac_algorithm" => (put(&mut self.hmac, hash(value)), "HMAC_SHA1, HMAC_SHA256 or HMAC_SHA512"),
            "use_hmac" => {
                (put(&mut self.use_hmac, choice(value, ["on", "1", "true"], ["off", "0", "false"])), "on or off")
            }
            "hmac_pgno" => (put(&mut self.big_endian_numbers, choice(value, ["be"], ["le"])), "le or be"),
            "plaintext_header_size" => {
                let size = value.parse().ok().filter(|size: &usize| size.is_multiple_of(BLOCK));
                (put(&mut self.plaintext_header, size), "a multiple of 16, most often 32")
            }
            "salt" => (put(&mut self.salt, bytes(value)), "32 hexadecimal digits"),
            "hmac_salt_mask" => (put(&mut self.salt_mask, bytes(value).map(|[mask]| mask)), "2 hexadecimal digits"),
            // Neither name nor value is repeated, in case the key was put here.
            _ => return Err(refuse("there is no such setting".into(), format!("The settings are {NAMES}."))),
        };
        if !is_valid {
            return Err(refuse(format!("this is not a value of {name}"), format!("Give {wanted}.")));
        }
        self.given.push(format!("{name}={value}"));
        Ok(())
    }

    #[cfg(feature = "cli")]
    pub(crate) fn given(&self) -> &[String] {
        &self.given
    }

    pub(crate) fn salt(&self) -> Option<Salt> {
        self.salt
    }

    pub(crate) fn fixes_header(&self) -> bool {
        self.plaintext_header.is_some()
    }

    pub(crate) fn allows(&self, page_size: PageSize) -> bool {
        self.page_size.is_none_or(|size| size == page_size)
    }

    /// The versions' settings with the user's on top, the newest first.
    pub(crate) fn presets(&self) -> impl Iterator<Item = Settings> {
        let versions = (1..=4).rev().filter(|&version| self.version.is_none_or(|it| it == version));
        versions.filter_map(Settings::of_version).map(|preset| Settings {
            page_size: self.page_size.unwrap_or(preset.page_size),
            kdf: self.kdf.unwrap_or(preset.kdf),
            iterations: self.iterations.unwrap_or(preset.iterations),
            hmac: Some(self.hmac.unwrap_or(preset.kdf)).filter(|_| self.use_hmac.unwrap_or(preset.hmac.is_some())),
            plaintext_header: self.plaintext_header.unwrap_or(0),
            fast_iterations: self.fast_iterations.unwrap_or(preset.fast_iterations),
            salt_mask: self.salt_mask.unwrap_or(preset.salt_mask),
            big_endian_numbers: self.big_endian_numbers.unwrap_or(preset.big_endian_numbers),
        })
    }

    /// The HMACs that the user's settings leave open, the likeliest first.
    pub(crate) fn hmacs(&self) -> impl Iterator<Item = Option<Hash>> {
        let hashes = Hash::ALL.into_iter().filter(|&hash| self.hmac.is_none_or(|it| it == hash));
        hashes.map(Some).chain([None]).filter(|hmac| self.use_hmac.is_none_or(|on| on == hmac.is_some()))
    }

    /// The hashes for deriving keys that the user's settings leave open.
    pub(crate) fn kdfs(&self) -> impl Iterator<Item = Hash> {
        Hash::ALL.into_iter().filter(|&hash| self.kdf.is_none_or(|it| it == hash))
    }
}

fn put<T>(setting: &mut Option<T>, value: Option<T>) -> bool {
    value.map(|value| *setting = Some(value)).is_some()
}

fn hash(value: &str) -> Option<Hash> {
    let name = value.trim_start_matches("pbkdf2_").trim_start_matches("hmac_");
    Hash::ALL.into_iter().find(|hash| hash.name().eq_ignore_ascii_case(name))
}

fn choice<const N: usize>(value: &str, yes: [&str; N], no: [&str; N]) -> Option<bool> {
    (yes.contains(&value) || no.contains(&value)).then(|| yes.contains(&value))
}

fn bytes<const N: usize>(digits: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(digits, &mut bytes).ok().map(|()| bytes)
}
