//! The holders of files as Linux shows them in `/proc`. On a system without it, none is found.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{FileId, name_from_bytes};
use crate::platform::paths::{SIDECAR_SUFFIXES, with_suffix};
use crate::report::Holder;

/// The number that Linux gives the namespace of processes in which it starts.
const FIRST_NAMESPACE: &str = "pid:[4026531836]";

/// The other processes that hold one of `paths`, the first of which is the main file, even if it has been deleted; and
/// whether every process could be looked at.
pub fn search(paths: &[PathBuf]) -> (Vec<Holder>, bool) {
    let wanted: &Vec<_> = &paths.iter().map(|path| (FileId::of(path), path.clone())).collect();
    let (Ok(processes), Ok(own)) = (fs::read_dir("/proc"), fs::read_link("/proc/self")) else {
        return (Vec::new(), false);
    };
    let file = wanted.first().and_then(|(_, main)| main.metadata().ok());
    // Only the first namespace shows every process, and `hidepid` takes even process 1 out of the list.
    let is_outermost = fs::read_link("/proc/self/ns/pid").ok().is_none_or(|it| it == Path::new(FIRST_NAMESPACE));
    let (mut found, mut checked) = (Vec::new(), is_outermost && Path::new("/proc/1").exists());
    for process in processes.flatten().filter(|process| process.file_name() != own) {
        let Some(pid) = process.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        match open_files(&process.path()) {
            Ok(files) => found.extend(held(pid, &files, wanted)),
            // Some process is closed to every user. It matters only if it runs as one who would be writing the file.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied && pid != 1 => {
                checked &=
                    !process.metadata().is_ok_and(|it| file.as_ref().is_some_and(|file| is_writer_of(&it, file)));
            }
            Err(_) => {}
        }
    }
    (found, checked)
}

/// Whether the modes of `file` let the owner of `process` write to it.
fn is_writer_of(process: &Metadata, file: &Metadata) -> bool {
    process.uid() == file.uid() || (process.gid() == file.gid() && file.mode() & 0o020 != 0) || file.mode() & 0o002 != 0
}

struct OpenFile {
    descriptor: PathBuf,
    /// As the process sees it, which in a container is not as we do.
    path: PathBuf,
    id: Option<FileId>,
}

fn open_files(process: &Path) -> std::io::Result<Vec<OpenFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(process.join("fd"))? {
        let descriptor = entry?.path();
        match fs::read_link(&descriptor) {
            // Sockets and pipes have no absolute path.
            Ok(path) if path.is_absolute() => files.push(OpenFile { id: FileId::of(&descriptor), descriptor, path }),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Ok(files)
}

fn held(pid: u32, files: &[OpenFile], wanted: &[(Option<FileId>, PathBuf)]) -> Vec<Holder> {
    let Some((main_id, main)) = wanted.first() else { return Vec::new() };
    let its_main = files.iter().find(|file| file.id.is_some() && file.id == *main_id).map(|file| &file.path);
    let our_name_for = |deleted: &Path| {
        let sidecar = |suffix: &&str| its_main.is_some_and(|its_main| with_suffix(its_main, suffix) == deleted);
        let known = wanted.iter().any(|(_, path)| path == deleted).then(|| deleted.to_owned());
        known.or_else(|| SIDECAR_SUFFIXES.into_iter().find(sidecar).map(|suffix| with_suffix(main, suffix)))
    };
    let holder = |file: &OpenFile| {
        let deleted = file.path.as_os_str().as_encoded_bytes().strip_suffix(b" (deleted)").map(name_from_bytes);
        let (path, deleted) = match deleted.and_then(|path| our_name_for(path.as_ref())) {
            Some(path) => (path, true),
            None => (wanted.iter().find(|(id, _)| id.is_some() && *id == file.id)?.1.clone(), false),
        };
        let descriptor = Some(file.descriptor.to_string_lossy().into_owned());
        Some(Holder { pid, command: command(pid), path: path.to_string_lossy().into_owned(), deleted, descriptor })
    };
    files.iter().filter_map(holder).collect()
}

pub fn command(pid: u32) -> String {
    let name = fs::read(format!("/proc/{pid}/comm"));
    name.map_or_else(|_| "unknown".into(), |name| String::from_utf8_lossy(&name).trim_end().to_owned())
}
