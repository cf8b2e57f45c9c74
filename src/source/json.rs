//! Reading back a report or a manifest.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use serde::de::DeserializeOwned;

/// Far above any manifest or report that we write.
const JSON_BYTES: u64 = 256 << 20;

/// Reads a JSON document of ours.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> std::io::Result<T> {
    if !fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("not an ordinary file"));
    }
    Ok(serde_json::from_reader(BufReader::new(File::open(path)?.take(JSON_BYTES)))?)
}
