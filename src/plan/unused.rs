//! What the user gave that supplied nothing.

use super::{Plan, RecoveryOptions};
use crate::finding::{Code, Finding};
use crate::report::{BackupUse, Origin};
use crate::words::counted;

impl Plan {
    pub(super) fn note_unused_options(&mut self, options: &RecoveryOptions) {
        let borrows = self.survey.catalog.schema.objects().any(|(_, object)| object.entry.borrowed);
        if let Some(path) = options.read.schema.as_ref().filter(|_| !borrows) {
            let why = match self.survey.catalog.is_whole {
                true => "the source has all its own",
                false => "it has none that the source lacks",
            };
            let message = format!("--schema {} supplied no definition: {why}.", path.display());
            self.findings.push(Finding::new(Code::InputUnused, message));
        }
        let unused = self.unused_fillers(&options.fillers);
        self.findings.extend(unused);
    }

    /// What each `--backup` gave.
    pub fn backup_uses(&self) -> Vec<BackupUse> {
        let backups: Vec<_> = self.backups.iter().filter(|backup| backup.is_a_file()).collect();
        let mut taken = vec![0; backups.len()];
        for table in self.tables.keys().filter_map(|&id| self.selected(id)).filter(|_| !backups.is_empty()) {
            let Some(reader) = table.reader(&self.survey) else { continue };
            for key in table.singles.iter().filter(|(_, row)| row.origin == Origin::Backup).map(|(key, _)| key) {
                let giver = backups.iter().position(|backup| backup.row(&reader, key).is_some());
                giver.into_iter().for_each(|giver| taken[giver] += 1);
            }
        }
        let uses = backups.into_iter().zip(taken).map(|(backup, rows_taken)| {
            let left = || self.differences(&backup.plan).iter().map(|table| table.unmatched(1)).sum();
            let path = backup.path.to_string_lossy().into_owned();
            BackupUse { path, rows_taken, rows_left: (rows_taken == 0).then(left) }
        });
        uses.collect()
    }
}

impl BackupUse {
    /// Says so if it gave nothing.
    pub(crate) fn finding(&self) -> Option<Finding> {
        let why = match self.rows_left? {
            0 => "it has none that the result lacks".to_owned(),
            rows => format!(
                "it has {} that the result lacks, but a backup only fills what damage has taken",
                counted(rows, "row")
            ),
        };
        Some(Finding::new(Code::InputUnused, format!("--backup {} gave no rows: {why}.", self.path)))
    }
}
