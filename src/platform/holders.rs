//! Which other processes have a database open.

use std::path::Path;

use super::os::{self, processes};
use super::paths::{SIDECAR_SUFFIXES, resolve, with_suffix};
use crate::report::Holder;

/// The other processes that hold `main`, a sidecar of it (even a deleted one) or one of `more`,
/// and whether every process could be looked at.
pub fn holders(main: &Path, more: &[&Path]) -> (Vec<Holder>, bool) {
    let main = resolve(main);
    let sidecars = SIDECAR_SUFFIXES.map(|suffix| with_suffix(&main, suffix));
    let paths = [main.clone()].into_iter().chain(sidecars).chain(more.iter().map(|path| resolve(path)));
    let (mut found, checked) = processes::search(&paths.collect::<Vec<_>>());

    // A lock shows even a process of another user or container, and a connection in WAL mode always has one.
    if let Some(pid) = os::lock_owner(&main)
        && !found.iter().any(|holder| holder.pid == pid || (pid == 0 && !holder.deleted))
    {
        let path = main.to_string_lossy().into_owned();
        found.push(Holder { pid, command: processes::command(pid), path, deleted: false, descriptor: None });
    }
    found.sort_by(|a, b| (a.pid, &a.path, a.deleted).cmp(&(b.pid, &b.path, b.deleted)));
    found.dedup_by(|a, b| (a.pid, &a.path, a.deleted) == (b.pid, &b.path, b.deleted));
    (found, checked)
}
