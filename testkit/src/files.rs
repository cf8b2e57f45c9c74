//! A database and its sidecars, in memory.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

const MAIN: &str = "state.db";
const NAMES: [&str; 3] = [MAIN, "state.db-wal", "state.db-journal"];

/// `state.db` and its logs; `None` where a file does not exist.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Files {
    pub main: Option<Vec<u8>>,
    pub wal: Option<Vec<u8>>,
    pub journal: Option<Vec<u8>>,
}

impl Files {
    /// A database without sidecars.
    pub fn single(main: &[u8]) -> Self {
        Self { main: Some(main.to_vec()), ..Self::default() }
    }

    pub fn main_path(folder: &Path) -> PathBuf {
        folder.join(MAIN)
    }

    pub fn read(folder: &Path) -> Self {
        let [main, wal, journal] = NAMES.map(|name| fs::read(folder.join(name)).ok());
        Self { main, wal, journal }
    }

    /// The files that exist.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        NAMES
            .into_iter()
            .zip([&self.main, &self.wal, &self.journal])
            .filter_map(|(name, it)| Some((name, it.as_deref()?)))
    }

    /// Writes the files into `folder`, and returns the path of the main one.
    pub fn write(&self, folder: &Path) -> PathBuf {
        self.named().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).expect("the folder is writable"));
        Self::main_path(folder)
    }

    /// An archive with the files in a folder `data`.
    pub fn tar(&self) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, bytes) in self.named() {
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("data/{name}"), bytes).expect("memory takes it");
        }
        archive.into_inner().expect("memory takes it")
    }

    pub fn tar_gz(&self) -> Vec<u8> {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        packed.write_all(&self.tar()).and_then(|()| packed.finish()).expect("memory takes it")
    }

    /// Lets SQLite open a copy. Returns what `job` does, and the files that SQLite leaves behind.
    pub fn with_sqlite<T>(&self, job: impl FnOnce(&Connection) -> T) -> (T, Self) {
        let folder = tempfile::tempdir().expect("there is room for a temporary folder");
        let result = job(&crate::open(&self.write(folder.path())).expect("SQLite opens the copy"));
        (result, Self::read(folder.path()))
    }
}

/// The big-endian number of `len` bytes at `at`.
pub(crate) fn number_at(bytes: &[u8], at: usize, len: usize) -> usize {
    bytes[at..at + len].iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

pub(crate) fn put_number(bytes: &mut [u8], at: usize, len: usize, number: usize) {
    bytes[at..at + len].copy_from_slice(&(number as u64).to_be_bytes()[8 - len..]);
}
