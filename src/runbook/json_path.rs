//! Paths in JSON. A name that is not UTF-8 is shown with U+FFFD, where serde would refuse the whole document.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

pub fn one<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
    path.to_string_lossy().serialize(out)
}

pub fn optional<S: Serializer>(path: &Option<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(out)
}
