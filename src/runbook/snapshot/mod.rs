//! Preserving a database and its sidecars as they are.

mod manifest;
mod sums;
mod verify;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use manifest::{CopyStatus, Manifest, SNAPSHOT_VERSION, SnapshotFile};
pub use verify::{CheckStatus, FileCheck, SnapshotCheck, verify_snapshot};

use super::{Health, files, json_path};
use crate::error::{Error, Result};
use crate::format::ByteSource;
use crate::plan::RecoveryOptions;
use crate::platform::{self, with_suffix};
use crate::progress::{Progress, Stage};
use crate::report::FileRole;
use crate::source::{CHECKSUMS, Location, MANIFEST, ReadOptions, Sidecar, SourceFile, is_same, names};

/// Ends the folder's name until everything in it is on disk.
pub(super) const UNFINISHED: &str = ".unfinished";

/// How a snapshot is taken. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SnapshotOptions {
    /// Which logs are copied, and how the copy is read to judge its health.
    pub read: ReadOptions,
}

/// A snapshot that was taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Snapshot {
    /// The new folder. It is accepted wherever a source is.
    #[serde(serialize_with = "json_path::one")]
    pub folder: PathBuf,
    /// What its `manifest.json` holds.
    #[serde(flatten)]
    pub manifest: Manifest,
}

/// A file to copy, and its name in the snapshot.
struct Original {
    file: SourceFile,
    name: OsString,
}

/// Copies `source` and its sidecars into a new, dated folder in `dest`.
///
/// Read errors and a source that changes do not stop it: see [`Manifest::is_exact`].
pub fn snapshot(source: &Path, dest: &Path, options: &SnapshotOptions, progress: &dyn Progress) -> Result<Snapshot> {
    let location = Location::reach(source, FileRole::Main, &options.read)?;
    let originals = open_originals(&location, &options.read)?;
    let bytes = originals.iter().map(|original| original.file.size()).fold(0, u64::saturating_add);
    fs::create_dir_all(dest).map_err(|error| Error::io(dest, "create the folder", error))?;
    platform::require_space(dest, bytes.saturating_add(1 << 20))?;

    let now = Timestamp::now();
    let taken = |folder: &Path| files::is_taken(folder) || files::is_taken(&with_suffix(folder, UNFINISHED));
    let (folder, unfinished) = loop {
        let folder = files::dated_name(&dest.join(&originals[0].name), now, taken);
        let unfinished = with_suffix(&folder, UNFINISHED);
        match platform::create_private_folder(&unfinished) {
            // Another snapshot of this second was quicker, and may even have finished.
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            Ok(()) if files::is_taken(&folder) => drop(fs::remove_dir(&unfinished)),
            created => break created.map(|()| (folder, unfinished)),
        }
    }
    .map_err(|error| Error::io(dest, "create a folder there", error))?;

    progress.begin(Stage::Copy, bytes);
    let finish = || {
        let mut manifest = copy_all(&location, &originals, &unfinished, now, progress)?;
        // The copy is inspected, which spares a failing disk. As a source it needs a manifest.
        write_manifest(&unfinished, &manifest, &originals)?;
        let read = ReadOptions {
            wal: Sidecar::Find,
            journal: Sidecar::Find,
            as_of: None,
            failing_reads: Vec::new(),
            ..options.read.clone()
        };
        let inspection = crate::inspect(&unfinished, &RecoveryOptions { read, ..Default::default() }, progress);
        manifest.health = Some(Health::new(inspection.map(|found| found.assessment)));
        write_manifest(&unfinished, &manifest, &originals)?;
        let renamed = platform::sync_folder(&unfinished).and_then(|()| fs::rename(&unfinished, &folder));
        renamed.and_then(|()| platform::sync_folder(dest)).map_err(|error| Error::io(&folder, "finish it", error))?;
        Ok(manifest)
    };
    let manifest = finish().inspect_err(|_| drop(fs::remove_dir_all(&unfinished)))?;
    Ok(Snapshot { folder, manifest })
}

/// The main file first. Sidecars get the names that SQLite would give them, whatever they had.
fn open_originals(location: &Location, options: &ReadOptions) -> Result<Vec<Original>> {
    let mut name = location.main.file_name().unwrap_or("database".as_ref()).to_owned();
    if name == MANIFEST || name == CHECKSUMS {
        name.push(".db");
    }
    let mut originals = Vec::new();
    for role in names::SIDECARS {
        let Some(chosen) = location.choose(role, options)? else { continue };
        // A log that was passed over for another is evidence too.
        let other = location.find(role).filter(|found| !is_same(found, &chosen));
        for (path, tag) in [(chosen, "")].into_iter().chain(other.map(|path| (path, ".unused"))) {
            let name = with_suffix(name.as_ref(), [names::suffix(role), tag].concat()).into();
            originals.push(Original { file: files::open(&path, role, options)?, name });
        }
    }
    if let Some(deleted) = deleted_wal(location).filter(|_| options.wal == Sidecar::Find) {
        // Each may have commits that the other lacks. The one that SQLite would read now keeps the name.
        originals.retain(|it| it.file.role() != FileRole::Wal || it.file.size() > 0);
        let tag = if originals.iter().any(|it| it.file.role() == FileRole::Wal) { "-wal.deleted" } else { "-wal" };
        let name = with_suffix(name.as_ref(), tag).into();
        originals.extend(files::open(&deleted, FileRole::Wal, options).ok().map(|file| Original { file, name }));
    }
    let has_log = originals.iter().any(|original| original.file.role() != FileRole::Shm);
    let file = match location.has_main() {
        false if has_log => SourceFile::missing(&location.main, FileRole::Main, options),
        _ => files::open(&location.main, FileRole::Main, options)?,
    };
    originals.insert(0, Original { file, name });
    Ok(originals)
}

/// A path to a WAL that was deleted, and that a process still has open.
fn deleted_wal(location: &Location) -> Option<PathBuf> {
    let holders = platform::holders(&location.main, &[]).0.into_iter();
    holders.filter(|it| it.deleted && it.path.ends_with("-wal")).find_map(|it| it.descriptor).map(PathBuf::from)
}

fn copy_all(
    location: &Location,
    originals: &[Original],
    folder: &Path,
    now: Timestamp,
    progress: &dyn Progress,
) -> Result<Manifest> {
    let logs_beside = || names::LOGS.map(|role| location.find(role));
    let logs_before = logs_beside();
    let mut hashes = Vec::new();
    for Original { file, name } in originals {
        let path = folder.join(name);
        hashes.push(file.metadata().map(|_| files::copy(file, &path, progress)).transpose()?);
        if let Some(metadata) = file.metadata() {
            // The folder is private, so a volume without modes exposes nothing; the manifest records the mode.
            let _ = platform::copy_access(file.path(), metadata, &path);
        }
    }
    // Only now, as a write to the first file while the last was copied parts them too.
    let files: Vec<_> = originals.iter().zip(hashes).map(|(original, sha256)| describe(original, sha256)).collect();
    let changed = files.iter().any(|file| file.status == CopyStatus::Changed && file.role != FileRole::Shm);
    let (holders, holders_checked) = platform::holders(&location.main, &[]);
    Ok(Manifest {
        snapshot_version: SNAPSHOT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        created: files::time_text(now),
        source: absolute_text(&location.main),
        unchanged: !changed && logs_beside() == logs_before,
        files,
        health: None,
        holders,
        holders_checked,
    })
}

fn describe(Original { file, name }: &Original, sha256: Option<String>) -> SnapshotFile {
    let unreadable = file.unreadable();
    let status = match sha256 {
        _ if !file.unchanged() => CopyStatus::Changed,
        None => CopyStatus::Missing,
        Some(_) if unreadable.is_empty() => CopyStatus::Copied,
        Some(_) => CopyStatus::ZeroFilled,
    };
    let modified = file.modified().and_then(|time| Timestamp::try_from(time).ok());
    SnapshotFile {
        name: name.to_string_lossy().into_owned(),
        role: file.role(),
        source: absolute_text(file.path()),
        status,
        bytes: file.size(),
        sha256,
        modified: modified.map(files::time_text),
        mode: file.metadata().and_then(platform::mode).map(|mode| format!("{mode:04o}")),
        unreadable,
    }
}

fn absolute_text(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into_owned()
}

/// Writes the manifest, and the checksums, which cover it too.
fn write_manifest(folder: &Path, manifest: &Manifest, originals: &[Original]) -> Result<()> {
    let write = || {
        let json = serde_json::to_string_pretty(manifest)? + "\n";
        let copies = manifest.files.iter().zip(originals);
        let mut lines: Vec<_> =
            copies.filter_map(|(file, it)| Some(sums::line(file.sha256.as_ref()?, &it.name))).collect();
        lines.push(sums::line(&hex::encode(Sha256::digest(&json)), MANIFEST.as_ref()));
        [(MANIFEST, json.into_bytes()), (CHECKSUMS, lines.concat())].into_iter().try_for_each(|(name, bytes)| {
            let mut file = File::create(folder.join(name))?;
            file.write_all(&bytes).and_then(|()| file.sync_all())
        })
    };
    write().map_err(|error| Error::io(folder, "write the manifest", error))
}
