//! Runs commands on any bytes, and panics unless the answer is a documented one. The fuzzer uses this too.

use std::fs;
use std::path::PathBuf;

use sqlite_rescue::{
    DumpFormat, DumpOptions, ErrorKind, PostmortemOptions, Report, Result, SalvageOptions, View, carve, dump,
    postmortem, salvage,
};
use sqlite_rescue_testkit::{Choices, Files};
use tempfile::TempDir;

/// Files on a sound disk with room to spare, so that only their content can make a command fail.
pub struct Harness {
    folder: TempDir,
    source: PathBuf,
}

/// `None` if the content was refused, which is exit status 1.
#[track_caller]
fn answer<T>(result: Result<T>) -> Option<T> {
    result
        .inspect_err(|error| {
            // A file that holds several databases gets a list of them.
            let is_refusal = matches!(error.kind(), ErrorKind::NotADatabase | ErrorKind::Limit);
            assert!(is_refusal || !error.choices().is_empty(), "{:?}: {error}", error.kind());
            assert_harmless(error.to_string().as_bytes());
        })
        .ok()
}

/// Text for people holds nothing that a terminal would act on.
#[track_caller]
fn assert_harmless(text: &[u8]) {
    let text = std::str::from_utf8(text).expect("the output is UTF-8");
    let line = text.split('\n').find(|line| line.contains(char::is_control));
    assert_eq!(line, None, "a control character got through");
}

#[track_caller]
fn assert_json_lines(text: &[u8]) {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<serde_json::Value>();
    assert!(values.all(|value| value.expect("each line is JSON").is_object()));
}

impl Harness {
    pub fn new(files: &Files) -> Self {
        // Syncing to a real disk would take most of the time.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        Self { source: files.write(folder.path()), folder }
    }

    pub fn output(&self) -> PathBuf {
        self.folder.path().join("recovered.db")
    }

    /// The flags of the report agree with each other, and `verified` means that SQLite agrees.
    pub fn salvage(&self, placeholders: bool) -> Option<Report> {
        let mut options = SalvageOptions::default();
        (options.output, options.allow_partial) = (Some(self.output()), true);
        options.recovery.placeholders = placeholders;
        let report = answer(salvage(&self.source, &options, &()))?;
        assert_eq!(report.complete, report.verified && !report.assessment.loss_detected);
        assert!(report.assessment.source.unchanged && self.output().exists());
        // What only the application can check would stop SQLite here too.
        let needs_reindex = report.assessment.findings.iter().any(|it| it.code == sqlite_rescue::Code::IndexUnproven);
        if report.verified && report.unchecked.is_empty() && !needs_reindex {
            let sqlite = sqlite_rescue_testkit::open(&self.output()).unwrap();
            let check = sqlite.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0));
            assert_eq!(check.as_deref(), Ok("ok"), "the output is called verified");
        }
        Some(report)
    }

    /// One view in one format.
    pub fn dump(&self, choices: &mut Choices) {
        let first = choices.within(1..=1 + fs::metadata(&self.source).map_or(0, |it| it.len() as usize / 512)) as u32;
        let mut options = DumpOptions::default();
        options.format = choices.among(&[DumpFormat::Text, DumpFormat::JsonLines]);
        options.view = choices.among(&[
            View::Header,
            View::Map,
            View::Pages(1..=4),
            View::Pages(first..=first + 4),
            View::Tree("sqlite_schema".into()),
            View::Tree("messages".into()),
            View::Freelist,
            View::WalFrames,
            View::JournalRecords,
            View::Diff(if self.output().exists() { self.output() } else { self.source.clone() }),
        ]);
        let mut out = Vec::new();
        match dump(&self.source, &options, &mut out, &()) {
            // Exit status 2: the page or tree is not there.
            Err(error)
                if error.kind() == ErrorKind::Usage && matches!(options.view, View::Pages(_) | View::Tree(_)) => {}
            result => drop(answer(result)),
        }
        if options.format == DumpFormat::Text { assert_harmless(&out) } else { assert_json_lines(&out) }
    }

    pub fn postmortem(&self) {
        let (mut options, page) = (PostmortemOptions::default(), self.folder.path().join("page.html"));
        options.include_data = true;
        assert_eq!(answer(postmortem(&self.source, &page, &options, &())).is_some(), page.exists());
    }

    /// Every dead record, in one format.
    pub fn carve(&self, choices: &mut Choices) {
        use carve::{Destination, Format};
        let (options, file, mut out) = (carve::Options::default(), self.folder.path().join("carved"), Vec::new());
        let format = choices.among(&[Format::Text, Format::Jsonl, Format::Csv, Format::Sqlite]);
        let destination =
            if format == Format::Sqlite { Destination::NewFile(&file) } else { Destination::Stream(&mut out) };
        answer(carve::export(&self.source, &options, format, destination, &()));
        match format {
            Format::Text => assert_harmless(&out),
            Format::Jsonl => assert_json_lines(&out),
            _ => {}
        }
    }
}
