//! The processes that have the database open, and what to do about them.

use std::path::Path;

use crate::cli::console::Text;
use crate::cli::shell::Invocation;
use crate::report::Holder;
use crate::terminal::{BAD, DOUBTFUL};

pub fn holders(text: &mut Text, holders: &[Holder], checked: bool) {
    if !holders.is_empty() {
        text.heading(DOUBTFUL, "Open in other processes");
    }
    for process in holders.chunk_by(|a, b| a.pid == b.pid) {
        let name = |holder: &Holder| {
            let name = Path::new(&holder.path).file_name().unwrap_or_default().to_string_lossy();
            if holder.deleted { format!("{name} (deleted)") } else { name.into_owned() }
        };
        let files: Vec<_> = process.iter().map(name).collect();
        text.line(format!("  - {} (pid {}): {}", process[0].command, process[0].pid, files.join(", ")));
    }
    if !checked {
        text.gap();
        text.line(
            "Not every process could be checked for having the file open: this is a container, or some are hidden.",
        );
    }
}

/// If a process still uses a file that was deleted: says so, and how to keep what is only there.
/// Returns whether it does.
pub fn save_deleted_log(text: &mut Text, source: &Path, holders: &[Holder], healthy: bool) -> bool {
    let deleted = |suffix: &str| holders.iter().find(|holder| holder.deleted && holder.path.ends_with(suffix));
    let Some(holder) = deleted("-wal").or_else(|| deleted("-shm")) else { return false };
    let Holder { pid, command, path, .. } = holder;
    text.heading(BAD, format!("{command} (pid {pid}) is still using {path}, which has been deleted."));
    text.line("It no longer shares a log with other connections, so they can see errors, and writing can do damage.");
    if healthy {
        text.line("The file itself is healthy. Once nothing that the log holds is missing from it, restart every process that uses it.");
    }
    if let Some(descriptor) = deleted("-wal").and_then(|holder| holder.descriptor.as_ref()) {
        let save =
            Invocation::ours("snapshot").path(source).option("--wal", [descriptor]).option("--dest", ["snapshots"]);
        text.command("Its latest commits may exist only in the deleted log. Save them BEFORE you stop it:", &save);
    }
    true
}
