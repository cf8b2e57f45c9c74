//! A program that was written against the first release. It is never edited: it must go on building and running.

use std::ops::ControlFlow;
use std::path::Path;

use sqlite_rescue::runbook::{self, InstallOptions, InstallStep, RankOptions, SnapshotOptions};
use sqlite_rescue::{
    Code, DumpFormat, DumpOptions, ErrorKind, FileRole, Origin, PostmortemOptions, Progress, RecoveryOptions, Result,
    SalvageOptions, Severity, Sidecar, Stage, TableStatus, View, carve,
};

struct Quiet;

impl Progress for Quiet {
    fn begin(&self, _: Stage, _: u64) {}
}

/// Options and results may be kept, copied and sent to other threads.
fn kept<T: Clone + Send + Sync + std::fmt::Debug + 'static>(value: &T) -> T {
    value.clone()
}

/// Takes `state.db` in `folder`, which has lost the root of `sessions`, from inspection to installation.
pub fn run(folder: &Path) -> Result<()> {
    let (source, output) = (folder.join("state.db"), folder.join("new.db"));
    let mut recovery = RecoveryOptions::default();
    (recovery.read.wal, recovery.read.journal, recovery.read.threads) = (Sidecar::Find, Sidecar::Ignore, Some(1));
    (recovery.read.page_size, recovery.read.schema, recovery.read.no_mmap) = (None, None, true);
    (recovery.backups, recovery.tables, recovery.exclude_tables) = (Vec::new(), Vec::new(), Vec::new());
    (recovery.read.work_dir, recovery.placeholders) = (Some(folder.to_owned()), false);

    let found = kept(&sqlite_rescue::inspect(&source, &recovery, &Quiet)?).assessment;
    assert!(found.damaged && !found.loss_detected && found.source.files[0].role == FileRole::Main);
    assert!(found.findings.iter().any(|it| it.code == Code::PageZeroed && it.severity == Severity::Damage));
    let missing = sqlite_rescue::inspect(&output, &recovery, &()).map(drop);
    assert_eq!(missing.map_err(|error| error.kind()), Err(ErrorKind::Io));

    let snapshot = runbook::snapshot(&source, &folder.join("kept"), &kept(&SnapshotOptions::default()), &())?;
    assert!(snapshot.manifest.is_exact() && runbook::verify_snapshot(&snapshot.folder, &())?.intact);
    let mut ranking = RankOptions::default();
    ranking.require = vec!["sessions".into()];
    assert_eq!(runbook::rank(std::slice::from_ref(&source), &kept(&ranking), &())?.choice, Some(source.clone()));

    let (mut dumping, mut lines) = (DumpOptions::default(), Vec::new());
    (dumping.view, dumping.format, dumping.image) = (View::Pages(1..=2), DumpFormat::JsonLines, None);
    sqlite_rescue::dump(&source, &kept(&dumping), &mut lines, &())?;
    assert_eq!(lines.iter().filter(|&&byte| byte == b'\n').count(), 2);
    let page = folder.join("page.html");
    assert!(sqlite_rescue::postmortem(&source, &page, &kept(&PostmortemOptions::default()), &())?.damaged);

    let (mut carving, mut versions) = (carve::Options::default(), Vec::new());
    (carving.tables, carving.min_confidence) = (vec!["messages".into()], carve::Confidence::High);
    carve::records(&source, &kept(&carving), &(), |record| {
        versions.push((record.version, record.table, record.values.len() == record.columns.len()));
        ControlFlow::Break(())
    })?;
    assert_eq!(versions, [(1, Some("messages".into()), true)]);

    let mut options = SalvageOptions::default();
    (options.recovery, options.output, options.report) = (recovery, Some(output.clone()), None);
    (options.allow_partial, options.overwrite, options.chunk_size, options.after) = (false, false, Some(50), None);
    let report = kept(&sqlite_rescue::salvage(&source, &kept(&options), &Quiet)?);
    let sessions = &report.assessment.tables["sessions"];
    assert!(report.complete && report.verified && report.report_version == sqlite_rescue::REPORT_VERSION);
    assert_eq!((sessions.status, sessions.origins[&Origin::Table]), (TableStatus::Complete, sessions.rows));

    let installed = runbook::install(&output, &source, &kept(&InstallOptions::default()), &())?;
    assert_eq!((installed.steps.last(), installed.kept.is_some()), (Some(&InstallStep::Replace), true));
    Ok(())
}
