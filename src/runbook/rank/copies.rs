//! The copies that one file gives: itself, or each database in it if it is an archive.

use std::path::Path;

use super::age::Moment;
use super::discover::Found;
use super::judge::Probed;
use super::marks::Marks;
use crate::platform::with_suffix;
use crate::report::{FileRole, Report};
use crate::runbook::Health;
use crate::source::{ReadOptions, Window, each_archived, open_file};

/// Members are probed as they are met, so that only one archive is unpacked at a time.
pub fn probe_copies(found: Found, read: &ReadOptions, probe: impl Fn(&Path) -> (Health, Marks)) -> Vec<Probed> {
    let mut copies = Vec::new();
    let listed = each_archived(&found.path, read, &mut |member| {
        let moment = member.modified.and_then(|written| Moment::written_at(written, &member.path));
        let is_partial_output = member.path != found.path && is_partial_output(&member.path, read);
        let (path, named) = (member.path, found.named);
        let (health, marks) = probe(&path);
        copies.push(Probed {
            moment,
            health,
            marks,
            schema: None,
            found: Found { main: path.clone(), path, named, is_partial_output },
        });
    });
    // An archive that could not be read to its end may hold the best copy, so it gets a row that says why.
    let (health, marks) = match listed {
        _ if copies.is_empty() => probe(&found.path),
        Err(error) => (Health::new(Err(error)), Marks::default()),
        Ok(()) => return copies,
    };
    copies.push(Probed { moment: Moment::of(&found.main), health, marks, schema: None, found });
    copies
}

fn is_partial_output(member: &Path, read: &ReadOptions) -> bool {
    let file = open_file(&with_suffix(member, ".recovery.json"), FileRole::Backup, read).ok();
    let report = file.and_then(|file| serde_json::from_reader::<_, Report>(Window::whole(&file).reader()).ok());
    report.is_some_and(|report| !report.complete && report.output.is_some())
}
