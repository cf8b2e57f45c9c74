//! Puts files in a temporary folder, salvages them and judges the result.

use std::fs;
use std::path::{Path, PathBuf};

use sqlite_rescue::{Report, SalvageOptions};
use sqlite_rescue_testkit::{Contents, Files, Truth, Verdict, Wreck, judge};
use tempfile::TempDir;

/// A source in a folder of its own, inside a folder for everything else.
pub struct Scene {
    pub source: PathBuf,
    files: Files,
    folder: TempDir,
}

impl Scene {
    pub fn new(files: &Files) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let evidence = folder.path().join("source");
        fs::create_dir(&evidence).unwrap();
        Self { source: files.write(&evidence), files: files.clone(), folder }
    }

    /// A path that is not beside the source.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, such as a backup or a schema, that is not beside the source.
    pub fn add(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn output(&self) -> PathBuf {
        self.path("recovered.db")
    }

    /// Options that write [`Self::output`], complete or not, over any earlier one.
    pub fn options(&self) -> SalvageOptions {
        let mut options = SalvageOptions::default();
        options.output = Some(self.output());
        options.allow_partial = true;
        options.overwrite = true;
        options
    }

    /// Salvages, and checks that the source's folder is as it was.
    pub fn salvage(&self, options: &SalvageOptions) -> sqlite_rescue::Result<Report> {
        let report = sqlite_rescue::salvage(&self.source, options, &());
        let evidence = self.source.parent().unwrap();
        assert!(Files::read(evidence) == self.files, "the source was changed");
        let given = [&self.files.main, &self.files.wal, &self.files.journal].into_iter().flatten().count();
        assert_eq!(fs::read_dir(evidence).unwrap().count(), given, "a file appeared beside the source");
        report
    }
}

/// A finished salvage, and what the oracle makes of it.
pub struct Outcome {
    pub scene: Scene,
    pub report: Report,
    pub verdict: Verdict,
}

impl Outcome {
    /// No promise is broken, every surviving row is back, and the salvage is complete if it can be shown to be.
    #[track_caller]
    pub fn assert_best_possible(&self, wreck: &Wreck, context: &str) {
        let Self { report, verdict, .. } = self;
        let findings =
            || report.assessment.findings.iter().take(8).map(|finding| format!("  {finding:?}\n")).collect::<String>();
        assert!(verdict.broken.is_empty() && verdict.missing_rows() == 0, "{context}: {verdict}{}", findings());
        assert!(report.complete || !wreck.traits().provable, "{context}: not complete\n{}", findings());
    }
}

/// Salvages a wreck with the options that `adjust` leaves.
pub fn rescue_with(
    truth: &Truth,
    wreck: &Wreck,
    adjust: impl FnOnce(&Scene, &mut SalvageOptions),
) -> sqlite_rescue::Result<Outcome> {
    let scene = Scene::new(&wreck.files);
    let mut options = scene.options();
    adjust(&scene, &mut options);
    let report = scene.salvage(&options)?;
    let verdict = judge(truth, wreck, &scene.output(), &serde_json::to_value(&report).unwrap());
    Ok(Outcome { scene, report, verdict })
}

/// Salvages a wreck as its owner would: with `--schema` if definitions are destroyed.
pub fn rescue(truth: &Truth, wreck: &Wreck) -> sqlite_rescue::Result<Outcome> {
    rescue_with(truth, wreck, |scene, options| {
        if !wreck.lost_definitions.is_empty() {
            options.recovery.read.schema = Some(scene.add("schema.sql", truth.contents.schema_sql()));
        }
    })
}

/// What SQLite finds in a copy of the database at `path`.
pub fn contents(path: &Path) -> Contents {
    Files::single(&fs::read(path).unwrap()).with_sqlite(Contents::read).0.unwrap()
}

/// Writes the files of a seed that failed into the folder that `RESCUE_KEEP` names, and says where.
pub fn keep(seed: u64, files: &Files) -> Option<PathBuf> {
    let folder = Path::new(&std::env::var_os("RESCUE_KEEP")?).join(seed.to_string());
    fs::create_dir_all(&folder).unwrap();
    files.write(&folder);
    Some(folder)
}

/// The number in an environment variable, if it is set.
pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
