//! What a report says of a source's page checks and its encryption.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What each page was checked with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckMethod {
    /// The pages were not checked, so a changed byte inside a value can go unnoticed.
    #[default]
    None,
    /// The sums of SQLite's checksum VFS.
    Cksumvfs,
    /// SQLCipher's HMAC.
    Hmac,
}

/// Whether the source's pages were checked, and with what result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PageChecks {
    /// What they were checked with.
    pub method: CheckMethod,
    /// The pages that were checked.
    pub checked: u64,
    /// Those that fail. Free pages that were never written do not count.
    pub failed: u64,
    /// Those that failed as they were found, and pass as they were mended.
    pub mended: u64,
}

/// The SQLCipher settings under which the key opened the source, by the names of their pragmas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Encryption {
    /// The size of a page.
    pub page_size: u32,
    /// Null for a raw key.
    pub kdf_iter: Option<u32>,
    /// Such as `PBKDF2_HMAC_SHA512`.
    pub kdf_algorithm: String,
    /// Such as `HMAC_SHA512`; null if the pages have no HMAC.
    pub hmac_algorithm: Option<String>,
    /// The bytes at the start of the file that are not encrypted.
    pub plaintext_header_size: u32,
}
