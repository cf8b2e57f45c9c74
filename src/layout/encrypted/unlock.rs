//! Finding the salt and the settings under which a key opens a source.
//!
//! Decrypting needs only the cipher's key and the place of the IV, and a b-tree page that tiles proves both. The HMAC
//! is then found on those pages. So a wrong key is one under which no page tiles, however many fail their check.

use super::looks::{RESERVED_BY_SQLCIPHER, has_plain_header, salt_in, starts_as_btree};
use super::samples::{Sample, Samples};
use crate::btree::{BtreePage, header_offset};
use crate::codec::{BLOCK, Cipher, CipherSettings, Material, Salt, Secret, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::finding::{Code, Finding};
use crate::format::{ByteSource, Header, PageNo, PageSize};
use crate::pager::Pager;
use crate::source::ReadOptions;

/// Pages that tile on which an HMAC is tried. If so many all fail, it is not from damage.
const WITNESSES: usize = 6;
/// Each salt costs a slow derivation for each version.
const MOST_SALTS: usize = 8;
/// How far a page's number may be from what its place suggests, after bytes were inserted or removed.
const NEAR: u32 = 8;
/// The plaintext header that SQLCipher recommends.
const USUAL_HEADER: usize = 32;

const NEW_SALT: &str = "The source's salt is lost, so the output has a new one. The same raw key opens it, with \
    SQLCipher's usual hashes for pages of this layout.";
const HEADER_UNKNOWN: &str = "Page 1 is lost, so nothing shows whether the application keeps a plaintext header; the \
    output has none. If it does, salvage again with --cipher plaintext_header_size=32.";

pub struct Unlocked {
    pub cipher: Cipher,
    pub finding: Option<Finding>,
    pub warnings: Vec<String>,
}

struct Trial<'a> {
    samples: &'a Samples<'a>,
    given: &'a CipherSettings,
    page_size: Option<u32>,
}

/// `None` if the key decrypts no page.
pub fn unlock(
    samples: &Samples<'_>,
    key: &[Material],
    options: &ReadOptions,
    copies: &[Pager],
) -> Result<Option<Unlocked>> {
    let trial = Trial { samples, given: &options.cipher, page_size: options.page_size };
    let salts = trial.salts(copies);
    let opened = key.iter().find_map(|material| match material {
        Material::Raw { key, mac_key, salt } => trial.with_raw_key(key, mac_key.as_ref(), *salt, &salts),
        Material::Passphrase(passphrase) => salts.iter().find_map(|&salt| {
            trial.given.presets().find_map(|preset| {
                let key = passphrase.derive(preset.kdf, preset.iterations, salt);
                let (ciphers, witnesses) = trial.decrypting(preset, &key, false)?;
                Some(trial.signing(ciphers.iter().map(|it| it.salted(salt, None)).collect(), &witnesses))
            })
        }),
    });
    let Some(cipher) = opened else { return Ok(None) };
    let cipher = cipher.ok_or_else(|| {
        let cause = "the key decrypts its pages, but none of them has the HMAC that SQLCipher would give it";
        let next_step = "Check the salt, and give the application's other settings with --cipher NAME=VALUE.";
        Error::new(ErrorKind::NotADatabase, samples.main.path(), cause, next_step)
    })?;
    Ok(Some(trial.describe(cipher)))
}

impl<'a> Trial<'a> {
    /// The likeliest first.
    fn salts(&self, copies: &[Pager]) -> Vec<Salt> {
        let main = self.samples.main;
        let at = |offset| salt_in(&main.read(offset, BLOCK));
        let logged = self.samples.logged_first_pages().map(|it| salt_in(&it.stored()));
        let of_copies = copies.iter().map(|copy| copy.cipher()?.salt);
        let behind_junk = self.given.presets().map(|preset| at(main.size() % u64::from(preset.page_size.get())));
        let mut salts = Vec::new();
        for salt in [self.given.salt(), at(0)].into_iter().chain(of_copies).chain(logged).chain(behind_junk).flatten() {
            salts.extend(Some(salt).filter(|salt| !salts.contains(salt) && salts.len() < MOST_SALTS));
        }
        salts
    }

    /// The ciphers under which the most pages tile, which differ only in their HMACs, and some of those pages.
    fn decrypting(&self, preset: Settings, key: &Secret, is_raw: bool) -> Option<(Vec<Cipher>, Vec<Sample<'a>>)> {
        let is_allowed = |size: &PageSize| self.given.allows(*size) && self.page_size.is_none_or(|it| it == size.get());
        let layouts = PageSize::all().filter(is_allowed).flat_map(|page_size| {
            self.given.hmacs().filter_map(move |hmac| Cipher::new(Settings { page_size, hmac, ..preset }, key, is_raw))
        });
        let roomier = |cipher: Cipher| RESERVED_BY_SQLCIPHER.into_iter().filter_map(move |it| cipher.reserving(it));
        let ciphers: Vec<_> = layouts.flat_map(roomier).collect();
        let witnesses = |cipher: &Cipher| -> Vec<_> {
            self.samples.of_size(cipher.settings.page_size).filter(|it| tiles(cipher, it)).take(WITNESSES).collect()
        };
        // The IV only changes a page's first block. On page 1 that is the header, and not part of the tiling.
        let has_header = |cipher: &Cipher| {
            self.first_pages(cipher)
                .any(|it| Header::new(&decrypted(cipher, &it)).page_size() == Some(cipher.settings.page_size))
        };
        let shape = |cipher: &Cipher| (cipher.geometry, cipher.plain_geometry);
        let tried = ciphers.iter().map(|it| (shape(it), witnesses(it), has_header(it)));
        let (best, witnesses, _) = tried.max_by_key(|it| (it.1.len(), it.2))?;
        (!witnesses.is_empty()).then(|| (ciphers.into_iter().filter(|it| shape(it) == best).collect(), witnesses))
    }

    /// The one of these ciphers that signed the witnesses. Where there are few, they may all be damaged.
    fn signing(&self, ciphers: Vec<Cipher>, witnesses: &[Sample<'_>]) -> Option<Cipher> {
        let fitting = ciphers.iter().find_map(|cipher| self.fitted(cipher, witnesses));
        fitting.or_else(|| ciphers.first().filter(|_| witnesses.len() < WITNESSES).map(|it| self.with_header(it)))
    }

    /// The outer `None` is for a wrong key, the inner for a wrong HMAC.
    fn with_raw_key(
        &self,
        key: &Secret,
        mac_key: Option<&Secret>,
        own_salt: Option<Salt>,
        salts: &[Salt],
    ) -> Option<Option<Cipher>> {
        let (ciphers, witnesses) = self.decrypting(self.given.presets().next()?, key, true)?;
        // The HMAC's key is derived even from a raw key, and usually with the HMAC's own hash.
        let variants = ciphers.iter().flat_map(|cipher| {
            let with = |kdf| Cipher::new(Settings { kdf, ..cipher.settings }, key, true);
            self.given.kdfs().filter_map(move |kdf| with(kdf)?.reserving(cipher.plain_geometry.reserved()))
        });
        let mut ciphers: Vec<_> = variants.collect();
        ciphers.sort_by_key(|it| it.settings.hmac != Some(it.settings.kdf));
        let salted = |salt| ciphers.iter().map(move |cipher| cipher.salted(salt, mac_key));
        if let Some(salt) = own_salt.or(self.given.salt()) {
            return Some(self.signing(salted(salt).collect(), &witnesses));
        }
        let (likeliest, in_main) = (ciphers.first()?, salt_in(&self.samples.main.read(0, BLOCK)));
        let flipped = in_main.into_iter().flat_map(|salt| {
            (0..8 * salt.len())
                .map(move |bit| std::array::from_fn(|at| salt[at] ^ u8::from(at == bit / 8) << (bit % 8)))
        });
        let mut tried = salts.iter().flat_map(|&salt| salted(salt)).chain(flipped.map(|it| likeliest.salted(it, None)));
        Some(tried.find_map(|cipher| self.fitted(&cipher, &witnesses)).or_else(|| Some(self.with_header(likeliest))))
    }

    /// The cipher with its plaintext header, if it signed one of the witnesses or signs nothing.
    fn fitted(&self, cipher: &Cipher, witnesses: &[Sample<'_>]) -> Option<Cipher> {
        let cipher = self.with_header(cipher);
        let is_signed = |sample: &Sample<'_>| {
            let (stored, number) = (sample.stored(), sample.page.get());
            let mut near = (number.saturating_sub(NEAR)..=number.saturating_add(NEAR)).filter_map(PageNo::new);
            cipher.check(sample.page, &stored).is_some_and(|check| near.any(|page| check.passes(&[], page, &stored)))
        };
        (!cipher.has_mac() || witnesses.iter().any(is_signed)).then_some(cipher)
    }

    fn first_pages(&self, cipher: &Cipher) -> impl Iterator<Item = Sample<'a>> {
        self.samples.of_size(cipher.settings.page_size).filter(|it| it.page == PageNo::FIRST)
    }

    fn with_header(&self, cipher: &Cipher) -> Cipher {
        let plain = self.first_pages(cipher).map(|it| it.stored()).find(|stored| has_plain_header(stored));
        let Some(stored) = plain.filter(|_| !self.given.fixes_header()) else { return cipher.clone() };
        let usual = if Header::new(&stored).has_sound_layout() { USUAL_HEADER } else { BLOCK };
        let sizes = [usual].into_iter().chain((BLOCK..cipher.geometry.usable()).step_by(BLOCK).take(USUAL_HEADER));
        let signed = sizes.map(|size| cipher.with_plaintext_header(size)).find(|it| it.passes(PageNo::FIRST, &stored));
        signed.unwrap_or_else(|| cipher.with_plaintext_header(usual))
    }

    fn describe(&self, cipher: Cipher) -> Unlocked {
        let (main, is_in_file) = (self.samples.main, cipher.settings.plaintext_header == 0);
        let has_salt = |sample: Sample<'_>| cipher.salt.is_some() && salt_in(&sample.stored()) == cipher.salt;
        let is_intact = cipher.salt.is_some() && salt_in(&main.read(0, BLOCK)) == cipher.salt;
        let message = match cipher.salt {
            _ if !is_in_file || is_intact || main.size() == 0 => None,
            None if cipher.settings.hmac.is_some() => {
                Some("the salt at the start of the file is lost, so no page could be checked; --backup can supply it")
            }
            _ => Some("the file does not start with its salt"),
        };
        let shows_header = |sample: Sample<'_>| has_salt(sample) || tiles(&cipher, &sample);
        let is_header_unknown =
            is_in_file && !self.given.fixes_header() && !self.first_pages(&cipher).any(shows_header);
        let warnings = [(is_in_file && cipher.salt.is_none(), NEW_SALT), (is_header_unknown, HEADER_UNKNOWN)];
        Unlocked {
            finding: message.map(|message| Finding::new(Code::HeaderDamaged, message).page(PageNo::FIRST).offset(0)),
            warnings: warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned()).collect(),
            cipher,
        }
    }
}

fn decrypted(cipher: &Cipher, sample: &Sample<'_>) -> Vec<u8> {
    let mut bytes = sample.stored().into_owned();
    cipher.decrypt(sample.page, &mut bytes);
    bytes
}

fn tiles(cipher: &Cipher, sample: &Sample<'_>) -> bool {
    starts_as_btree(cipher, sample.page, &sample.stored())
        && BtreePage::parse(&decrypted(cipher, sample), header_offset(sample.page), &cipher.plain_geometry)
            .is_some_and(|page| page.tiles(|_| ()))
}
