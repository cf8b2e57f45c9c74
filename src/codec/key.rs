//! The user's key, and the secrets that come from it. None of them prints, and each is wiped when it is dropped.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use zeroize::Zeroizing;

use super::{Hash, Salt};
use crate::error::Result;

const SECRET_BYTES: usize = 32;

/// The key of a cipher or of an HMAC. It is boxed, so that moving it leaves no copy behind.
#[derive(Clone)]
pub struct Secret(Box<Zeroizing<[u8; SECRET_BYTES]>>);

impl Secret {
    pub(super) fn filled(fill: impl FnOnce(&mut [u8])) -> Self {
        let mut secret = Self(Box::default());
        fill(&mut secret.0[..]);
        secret
    }

    pub fn random() -> io::Result<Self> {
        let mut secret = Self(Box::default());
        getrandom::fill(&mut secret.0[..]).map_err(io::Error::other)?;
        Ok(secret)
    }

    pub(super) fn bytes(&self) -> &[u8; SECRET_BYTES] {
        &self.0
    }
}

/// One way to read the text of a key.
pub enum Material {
    Passphrase(Passphrase),
    /// The long forms of `x'…'` end with the salt, and the longest has the HMAC's key before that.
    Raw {
        key: Secret,
        mac_key: Option<Secret>,
        salt: Option<Salt>,
    },
}

impl Material {
    /// What SQLCipher makes of `text`, and then what the user may have meant: applications such as Signal store
    /// the digits of a raw key without the `x'…'` around them.
    fn readings(text: Zeroizing<Vec<u8>>) -> Vec<Self> {
        if let [b'x' | b'X', b'\'', digits @ .., b'\''] = &text[..]
            && let Some(raw) = Self::raw(digits)
        {
            return vec![raw];
        }
        let bare = Self::raw(&text);
        bare.into_iter().chain([Self::Passphrase(Passphrase { text, derived: Mutex::default() })]).collect()
    }

    fn raw(digits: &[u8]) -> Option<Self> {
        let mut bytes = Zeroizing::new(vec![0; digits.len() / 2]);
        hex::decode_to_slice(digits, &mut bytes).ok()?;
        let secret = |bytes: &[u8; SECRET_BYTES]| Secret::filled(|secret| secret.copy_from_slice(bytes));
        let (key, mac_key, salt) = match bytes.as_chunks() {
            ([key], []) => (key, None, None),
            ([key], salt) => (key, None, Some(salt.try_into().ok()?)),
            ([key, mac_key], salt) => (key, Some(mac_key), Some(salt.try_into().ok()?)),
            _ => return None,
        };
        Some(Self::Raw { key: secret(key), mac_key: mac_key.map(secret), salt })
    }
}

/// The hash, the number of iterations and the salt.
type Derivation = (Hash, u32, Salt);

pub struct Passphrase {
    text: Zeroizing<Vec<u8>>,
    /// Deriving is slow on purpose, and a database's copies all need the same key.
    derived: Mutex<Vec<(Derivation, Secret)>>,
}

impl Passphrase {
    pub fn derive(&self, hash: Hash, iterations: u32, salt: Salt) -> Secret {
        let (mut derived, wanted) =
            (self.derived.lock().unwrap_or_else(PoisonError::into_inner), (hash, iterations, salt));
        derived.iter().find(|(known, _)| *known == wanted).map(|(_, key)| key.clone()).unwrap_or_else(|| {
            let key = hash.derive(&self.text, &salt, iterations);
            derived.push((wanted, key.clone()));
            key
        })
    }
}

type Fetch = dyn Fn() -> Result<Zeroizing<Vec<u8>>> + Send + Sync;

/// The key of an SQLCipher database.
///
/// It never prints, not with `{:?}` either. Its clones share one copy, which is wiped when the last of them is dropped.
#[derive(Clone)]
pub struct Key(Arc<Shared>);

struct Shared {
    fetch: Box<Fetch>,
    readings: Mutex<Option<Arc<[Material]>>>,
    file: Option<PathBuf>,
    interrupts: bool,
}

impl Key {
    /// `text` is what `PRAGMA key` takes: a passphrase, or `x'…'` with the hexadecimal digits of a raw key.
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        let text = Zeroizing::new(text.into());
        Self::fetched(None, false, move || Ok(text.clone()))
    }

    /// A key that is fetched once, when it is first needed. No text means no key. If fetching `interrupts` the user,
    /// it waits until a file has proved unreadable without it.
    pub(crate) fn fetched(
        file: Option<PathBuf>,
        interrupts: bool,
        fetch: impl Fn() -> Result<Zeroizing<Vec<u8>>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Shared { fetch: Box::new(fetch), readings: Mutex::default(), file, interrupts }))
    }

    /// The file that it comes from.
    pub(crate) fn file(&self) -> Option<&PathBuf> {
        self.0.file.as_ref()
    }

    pub(crate) fn interrupts(&self) -> bool {
        self.0.interrupts
    }

    pub(crate) fn readings(&self) -> Result<Arc<[Material]>> {
        let mut known = self.0.readings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(readings) = &*known {
            return Ok(readings.clone());
        }
        let text = (self.0.fetch)()?;
        Ok(known.insert(if text.is_empty() { Vec::new() } else { Material::readings(text) }.into()).clone())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("file", &self.file().map(Path::new)).finish_non_exhaustive()
    }
}
