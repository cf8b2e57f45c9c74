//! Disks that fail and runs that are cut short, at many moments.

use std::fs;
use std::ops::ControlFlow;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Instant;

use sqlite_rescue::{Code, DumpOptions, ErrorKind, SalvageOptions, Stage, View, carve, dump, salvage};

use crate::source_files::At;
use crate::workdir::Workdir;

const COMMAND: &str = env!("CARGO_BIN_EXE_sqlite-rescue");

/// A store whose salvage has an index to rebuild.
fn damaged_store() -> Workdir {
    let dir = Workdir::new();
    dir.store("state.db", 3000);
    dir.zero_root("state.db", "by_session");
    dir
}

fn options(dir: &Workdir, no_mmap: bool) -> SalvageOptions {
    let mut options = SalvageOptions::default();
    (options.output, options.allow_partial, options.overwrite) = (Some(dir.path("out.db")), true, true);
    options.recovery.read.no_mmap = no_mmap;
    options
}

#[test]
fn carvings_and_dumps_say_what_could_not_be_read() {
    let (dir, bad) = (damaged_store(), 19 * 1024 + 512..20 * 1024);
    let (source, mut options) = (dir.path("state.db"), carve::Options::default());
    options.read.failing_reads.push(bad);
    let summary = carve::records(&source, &options, &(), |_| ControlFlow::Continue(())).unwrap();
    assert!(summary.warnings[0].starts_with("Bytes 19968 to 20479 of"), "{summary:?}");

    let (mut page, mut text) = (DumpOptions::default(), Vec::new());
    (page.read, page.view) = (options.read, View::Pages(20..=20));
    dump(&source, &page, &mut text, &()).unwrap();
    assert!(String::from_utf8_lossy(&text).contains("bytes 512 to 1023 of this page could not be read"));
}

#[test]
fn an_earlier_output_that_stays_is_pointed_out() {
    let dir = damaged_store();
    dir.run("salvage state.db -o out.db").exits(0);
    dir.zero_messages("out.db");
    dir.rename("out.db", "worse.db");
    dir.run("salvage state.db -o out.db").exits(0);
    dir.run("salvage worse.db -o out.db --overwrite").exits(4).says("out.db is from an earlier run");
}

fn remove_results(dir: &Workdir) {
    for name in dir.names().iter().filter(|name| name.starts_with("out")) {
        fs::remove_file(dir.path(name)).unwrap();
    }
}

#[test]
fn a_salvage_goes_on_past_unreadable_ranges() {
    let dir = damaged_store();
    for start in [0, 1024, 3 * 1024, 50 * 1024 + 512, 200 * 1024] {
        let [mapped, plain] = [false, true].map(|no_mmap| {
            let mut options = options(&dir, no_mmap);
            options.recovery.read.failing_reads.push(start..start + 512);
            options.recovery.read.schema = Some(dir.path("schema.sql"));
            dir.write("schema.sql", "CREATE TABLE messages(id INTEGER PRIMARY KEY, session INT, body TEXT);");
            let report = salvage(&dir.path("state.db"), &options, &()).unwrap();
            assert!(report.assessment.findings.iter().any(|it| it.code == Code::SourceUnreadable), "at {start}");
            let messages = dir.messages("out.db");
            assert!(messages > 2950 && (messages == 3000 || !report.complete), "at {start}: {messages}");
            report.assessment.tables
        });
        assert_eq!(mapped, plain, "at {start}");
    }
}

#[test]
fn a_source_may_shrink_at_any_stage() {
    let dir = damaged_store();
    let whole = dir.read("state.db");
    for stage in [Stage::Scan, Stage::Plan, Stage::Write, Stage::Index, Stage::Verify] {
        for (len, no_mmap) in [(0, false), (5000, false), (150_000, false), (5000, true)] {
            dir.write("state.db", &whole);
            let shrink = || fs::File::options().write(true).open(dir.path("state.db")).unwrap().set_len(len).unwrap();
            let report = salvage(&dir.path("state.db"), &options(&dir, no_mmap), &At(stage, shrink));
            if len == 0 && matches!(stage, Stage::Scan | Stage::Plan) {
                assert_eq!(report.unwrap_err().kind(), ErrorKind::Io, "planning starts afresh, and finds no page");
                continue;
            }
            let report = report.unwrap_or_else(|error| panic!("{stage:?}, {len}: {error}"));
            assert!(!report.verified && !report.assessment.source.unchanged, "{stage:?}, {len}");
        }
    }
}

#[test]
fn a_write_may_fail_at_any_size() {
    let dir = damaged_store();
    dir.sql("state.db", "PRAGMA secure_delete = OFF; CREATE TABLE t AS SELECT * FROM messages; DROP TABLE t");
    let before = dir.contents();
    let commands = [
        "salvage state.db -o out.db",
        "carve state.db --format sqlite --output out.db",
        "carve state.db --format csv --output out.csv",
        "postmortem state.db --output out.html",
    ];
    for command in commands {
        for kibibytes in (0..12).map(|power| (1 << power) - 1) {
            let run = dir.paste(&format!("ulimit -f {kibibytes}; exec '{COMMAND}' {command}"));
            if run.status == Some(0) {
                assert!(kibibytes > 0 && dir.contents() != before);
                remove_results(&dir);
                break;
            }
            assert!(kibibytes < 2047, "{command}: {run:?}");
            run.exits(1).says("error:");
            assert!(dir.contents() == before, "{command} at {kibibytes} KiB: {:?}", dir.names());
        }
    }
}

#[test]
fn a_full_standard_output_is_an_error() {
    let dir = damaged_store();
    for command in ["dump state.db --map", "inspect state.db --json"].into_iter().filter(|_| cfg!(target_os = "linux"))
    {
        dir.paste(&format!("exec '{COMMAND}' {command} >/dev/full")).exits(1).says("space");
    }
}

/// The volume exists only for one process. Where the system allows no such thing, the size limit above stands in.
#[test]
fn a_volume_may_fill_up_at_any_size() {
    let dir = damaged_store();
    fs::create_dir(dir.path("volume")).unwrap();
    let on_volume = |kibibytes: u32, script: &str| {
        let mount = format!("mount -t tmpfs -o size={kibibytes}k tmpfs volume");
        dir.paste(&format!("unshare --map-root-user --mount bash -c \"{mount} && {script}\""))
    };
    if on_volume(4, "true").status != Some(0) {
        return eprintln!("skipped: no private volume can be mounted here");
    }
    let (before, mut outcomes) = (dir.contents(), Vec::new());
    for kibibytes in [4, 100].into_iter().chain((180..400).step_by(12)).chain([2000]) {
        let run =
            on_volume(kibibytes, &format!("{{ '{COMMAND}' salvage state.db -o volume/out.db >&2; ls -A volume; }}"));
        let is_done = run.out == "out.db\nout.db.recovery.json\n";
        assert!(is_done || run.out.is_empty() && run.err.contains("space"), "{kibibytes} KiB: {run:?}");
        outcomes.push(is_done);
    }
    assert!(!outcomes[0] && outcomes[outcomes.len() - 1] && dir.contents() == before);
}

#[test]
fn a_run_may_be_stopped_at_any_moment() {
    const SALVAGE: &str = "salvage state.db -o out.db";
    let dir = damaged_store();
    let (before, started) = (dir.contents(), Instant::now());
    dir.run(SALVAGE).exits(0);
    // Only to spread the signals over a run. What is asserted holds whenever they arrive.
    let whole_run = started.elapsed();
    for (moment, signal) in (0..24).zip([libc::SIGINT, libc::SIGKILL].into_iter().cycle()) {
        remove_results(&dir);
        let mut child = dir.command(SALVAGE).stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole_run * moment / 22);
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
        let status = child.wait().unwrap();
        assert!(status.success() || status.signal() == Some(signal), "{status}");

        let left = dir.names();
        assert!(signal == libc::SIGKILL || !left.iter().any(|name| name.starts_with('.')), "{left:?}");
        if !dir.path("out.db").exists() {
            dir.run(SALVAGE).exits(0);
        }
        let report: serde_json::Value = serde_json::from_slice(&dir.read("out.db.recovery.json")).unwrap();
        assert_eq!((&report["complete"], dir.messages("out.db")), (&true.into(), 3000));
        assert!(dir.read("state.db") == before[std::ffi::OsStr::new("state.db")].clone().unwrap());
        // A kill just after the last rename can leave an empty lock file, which the next run clears.
        dir.run(&format!("{SALVAGE} --overwrite")).exits(0);
        assert_eq!(dir.names(), ["out.db", "out.db.recovery.json", "state.db"]);
    }
}
