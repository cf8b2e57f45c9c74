use std::ops::Range;
use std::path::PathBuf;

use crate::codec::{CipherSettings, Key};

/// Which WAL or journal goes with a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sidecar {
    /// The one beside the source, if it fits.
    #[default]
    Find,
    /// This one, even if it does not seem to fit.
    Path(PathBuf),
    /// None.
    Ignore,
}

/// How a source is read. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The write-ahead log.
    pub wal: Sidecar,
    /// The rollback journal.
    pub journal: Sidecar,
    /// Read the state after this commit of the log, and not the last one. 0 is the state before the first.
    pub as_of: Option<u32>,
    /// The page size, instead of the one inferred.
    pub page_size: Option<u32>,
    /// SQL text or another database that supplies lost definitions.
    pub schema: Option<PathBuf>,
    /// Worker threads; by default one for each core.
    pub threads: Option<usize>,
    /// Use plain reads instead of mapping the files.
    pub no_mmap: bool,
    /// Where scratch files go.
    pub work_dir: Option<PathBuf>,
    /// The key of an SQLCipher database. It also serves for backups and other files. Plain files are read as they are.
    pub key: Option<Key>,
    /// The SQLCipher settings that differ from those of its versions 1 to 4.
    pub cipher: CipherSettings,
    /// Write an encrypted source's outputs unencrypted, and allow its values in reports. Otherwise a database
    /// gets the source's key and settings.
    pub decrypt: bool,
    /// For tests: reads of the main file that touch these bytes fail, as on a bad disk.
    #[doc(hidden)]
    pub failing_reads: Vec<Range<u64>>,
}

impl ReadOptions {
    /// The other files that are read.
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.schema.iter().chain(self.key.iter().filter_map(Key::file))
    }

    /// The options for a backup or a `--schema` file, which has logs and a page size of its own.
    pub(crate) fn for_another_file(&self) -> Self {
        let Self { no_mmap, work_dir, key, cipher, decrypt, .. } = self.clone();
        Self { no_mmap, work_dir, key, cipher, decrypt, ..Self::default() }
    }
}
