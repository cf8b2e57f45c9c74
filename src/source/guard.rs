//! The one check that keeps every output off the inputs.

use std::path::{Path, PathBuf};

use super::{CHECKSUMS, Location, MANIFEST, SnapshotFolder, Source, file_around, names};
use crate::error::{Error, ErrorKind, Result};
use crate::platform::{SIDECAR_SUFFIXES, folder_of, holders, same_file, with_suffix};

/// The files that a job reads.
pub struct Inputs {
    files: Vec<PathBuf>,
    /// Where their sidecars and manifests are, or would be.
    places: Vec<PathBuf>,
}

impl Inputs {
    /// `others` are backups, schemas and scripts, which need not be open.
    pub fn of<'a, 'b>(
        sources: impl IntoIterator<Item = &'a Source>,
        others: impl IntoIterator<Item = &'b PathBuf>,
    ) -> Self {
        let mut inputs = Self { files: Vec::new(), places: Vec::new() };
        for (source, location) in sources.into_iter().filter_map(|it| Some((it, it.location.as_ref()?))) {
            inputs.files.extend(source.files().map(|file| file.path().to_owned()));
            inputs.places.extend(source.ignored.iter().cloned());
            inputs.add_database(&location.main);
        }
        for path in others {
            inputs.files.push(path.clone());
            Location::of(path).iter().for_each(|location| inputs.add_database(&location.main));
        }
        // A member is written over with its archive.
        let archives: Vec<_> = inputs.files.iter().filter_map(|file| Some(file_around(file)?.to_owned())).collect();
        archives.iter().for_each(|archive| inputs.add_database(archive));
        inputs
    }

    fn add_database(&mut self, main: &Path) {
        self.files.push(main.to_owned());
        self.places.extend(names::SIDECARS.into_iter().flat_map(|role| names::places(main, role)));
        if SnapshotFolder::read(folder_of(main)).is_some() {
            self.places.extend([MANIFEST, CHECKSUMS].map(|name| main.with_file_name(name)));
        }
    }

    /// Whether writing to `path` would hit an input or a sidecar, present or not, under any name or link.
    fn protects(&self, path: &Path) -> bool {
        // SQLite would take an input that is named as the new file's log for that log, and delete it.
        let as_log = |suffix| self.files.iter().any(|file| same_file(file, &with_suffix(path, suffix)));
        SIDECAR_SUFFIXES.into_iter().any(as_log) || self.files.iter().chain(&self.places).any(|it| same_file(it, path))
    }

    /// Refuses a place where writing would do harm. `flag` is the option that chose it.
    pub fn check_output(&self, path: &Path, flag: &str, may_replace: bool) -> Result<()> {
        let refuse = |cause: &str, next_step: String| Err(Error::new(ErrorKind::Refused, path, cause, next_step));
        if self.protects(path) {
            let cause = "this is an input or one of its sidecars, which is never written";
            refuse(cause, format!("Choose another {flag}."))
        } else if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            refuse("this is not an ordinary file", format!("Give {flag} the path of a file."))
        } else if !may_replace && path.symlink_metadata().is_ok() {
            refuse("it already exists", format!("Choose another {flag}, or add --overwrite to replace it."))
        } else if let Some(holder) = path.exists().then(|| holders(path, &[]).0).into_iter().flatten().next() {
            refuse(
                &format!("process {} has it open", holder.pid),
                format!("Stop that process, or choose another {flag}."),
            )
        } else {
            Ok(())
        }
    }
}
