//! Sources as operators keep them, and as failing disks serve them.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use sqlite_rescue::{Code, Progress, RecoveryOptions, SalvageOptions, Stage, inspect, salvage};

use crate::workdir::{Run, Workdir};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn messages(run: &Run) -> u64 {
    run.json()["tables"]["messages"]["rows"].as_u64().unwrap()
}

#[test]
fn a_log_is_found_under_any_naming_and_packing() {
    type Pack = fn(&[u8]) -> Vec<u8>;
    let cases: [(&[u8], &[u8], Pack); 5] = [
        (b"state.db.bak-20260901_075905", b"state.db.bak-20260901_075905-wal", <[u8]>::to_vec),
        (b"state.db.bak", b"state.db-wal.bak", gzip),
        (b"state.db.gz", b"state.db-wal.gz", gzip),
        (b"state.db.gz", b"state.db.gz-wal", zstd),
        (b"caf\xe9 07:59.db", b"caf\xe9 07:59.db-wal", <[u8]>::to_vec),
    ];
    let original = Workdir::new();
    original.store_with_wal("state.db", 100, 25);
    for (main, wal, pack) in cases {
        let (dir, main, wal) = (Workdir::new(), OsStr::from_bytes(main), OsStr::from_bytes(wal));
        dir.write(main, pack(&original.read("state.db")));
        dir.write(wal, pack(&original.read("state.db-wal")));
        let before = dir.contents();
        for named in [main, wal] {
            assert_eq!(messages(&Run::of(dir.command("inspect --json").arg(named)).exits(0)), 125, "{named:?}");
        }
        assert_eq!(messages(&Run::of(dir.command("inspect --json --no-wal").arg(main)).says("log-ignored")), 100);
        assert_eq!(dir.contents(), before);

        Run::of(dir.command("snapshot --dest kept").arg(main)).exits(0);
        let folder = fs::read_dir(dir.path("kept")).unwrap().next().unwrap().unwrap().path();
        Run::of(dir.command("snapshot --verify").arg(&folder)).exits(0);
        assert_eq!(messages(&Run::of(dir.command("inspect --json").arg(&folder)).exits(0)), 125);
    }
}

#[test]
fn the_log_of_a_linked_database_is_beside_the_real_file() {
    let dir = Workdir::new();
    dir.store_with_wal("real.db", 100, 25);
    symlink("real.db", dir.path("link.db")).unwrap();
    assert_eq!(messages(&dir.run("inspect link.db --json").exits(0)), 125);
}

#[test]
fn a_cut_archive_gives_what_it_has() {
    let dir = Workdir::new();
    dir.store("state.db", 8000);
    for pack in [gzip, zstd] {
        let packed = pack(&dir.read("state.db"));
        dir.write("cut", &packed[..packed.len() * 2 / 3]);
        let run = dir.run("inspect cut --json").exits(3).says("archive-cut");
        assert!((2000..8000).contains(&messages(&run)), "{}", messages(&run));
    }
}

#[test]
fn an_archive_with_a_wrong_checksum_is_not_called_complete() {
    let dir = Workdir::new();
    dir.store("state.db", 100);
    let mut packed = gzip(&dir.read("state.db"));
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    dir.write("bad.gz", packed);
    dir.run("salvage bad.gz").exits(4).says("corrupt");
}

#[test]
fn a_database_that_was_overwritten_with_an_archives_mark_is_still_read() {
    let dir = Workdir::new();
    dir.store("state.db", 100);
    dir.write("state.db", [b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xff\xff", &dir.read("state.db")[12..]].concat());
    assert_eq!(messages(&dir.run("inspect state.db --json").exits(3)), 100);
}

#[test]
fn what_is_not_a_database_is_named() {
    let dir = Workdir::new();
    fs::create_dir(dir.path("folder")).unwrap();
    dir.write("a", "");
    dir.write("b", [0; 8192]);
    dir.write("c", "BEGIN TRANSACTION;\nCREATE TABLE t(a);\n");
    dir.paste("mkfifo d").exits(0);
    let cases = [
        ("nothing", "missing"),
        ("folder", "directory"),
        ("a", "empty"),
        ("b", "zeros"),
        ("c", "SQL text"),
        ("d", "pipe"),
    ];
    for (name, words) in cases {
        dir.run(&format!("salvage {name}")).exits(1).says(words);
    }
}

#[test]
fn no_output_can_hit_the_source_or_a_sidecar() {
    let dir = Workdir::new();
    dir.store_with_wal("state.db", 100, 25);
    fs::hard_link(dir.path("state.db"), dir.path("hard")).unwrap();
    symlink("state.db-wal", dir.path("soft")).unwrap();
    symlink("state.db-journal", dir.path("dangling")).unwrap();
    symlink(".", dir.path("here")).unwrap();
    let before = dir.contents();
    for name in
        ["state.db", "state.db-wal", "state.db-journal", "here/state.db-shm", "hard", "soft", "dangling", "here"]
    {
        for flag in ["--output", "--report"] {
            dir.run(&format!("salvage state.db --no-wal --overwrite --allow-partial {flag} {name}")).exits(1);
        }
    }
    assert_eq!(dir.contents(), before);
}

#[test]
fn no_command_writes_over_the_log_of_another_input() {
    let dir = Workdir::new();
    dir.store("state.db", 100);
    dir.store_with_wal("schema.db", 100, 25);
    let before = dir.contents();
    for command in ["salvage -o", "salvage --inspect-only --report", "postmortem --output", "carve --output"] {
        dir.run(&format!("{command} schema.db-wal state.db --schema schema.db --overwrite")).exits(1).says("an input");
    }
    assert_eq!(dir.contents(), before);
}

#[test]
fn an_unreadable_range_costs_what_zeros_there_would() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    let (mut bytes, bad) = (dir.read("state.db"), 20 * 1024..21 * 1024);
    bytes[bad.start as usize..bad.end as usize].fill(0);
    dir.write("zeroed.db", bytes);

    let mut options = RecoveryOptions::default();
    let zeroed = inspect(&dir.path("zeroed.db"), &options, &()).unwrap().assessment;
    options.read.failing_reads.push(bad.clone());
    let failing = inspect(&dir.path("state.db"), &options, &()).unwrap().assessment;
    assert!(failing.damaged);
    assert_eq!(failing.tables, zeroed.tables);
    assert!(failing.findings.iter().any(|it| it.code == Code::SourceUnreadable && it.offset == Some(bad.start)));
}

/// Does something to the files when a stage begins.
pub struct At<F>(pub Stage, pub F);

impl<F: Fn() + Sync> Progress for At<F> {
    fn begin(&self, stage: Stage, _total: u64) {
        if stage == self.0 {
            self.1();
        }
    }
}

fn assert_unverified_after(change: fn(&Workdir), stage: Stage, no_mmap: bool) {
    let dir = Workdir::new();
    dir.store("state.db", 3000);
    let mut options = SalvageOptions::default();
    (options.output, options.allow_partial) = (Some(dir.path("out.db")), true);
    options.recovery.read.no_mmap = no_mmap;
    let report = salvage(&dir.path("state.db"), &options, &At(stage, || change(&dir))).unwrap();
    assert!(!report.verified && !report.complete && !report.assessment.source.unchanged);
}

fn shrink(dir: &Workdir) {
    fs::File::options().write(true).open(dir.path("state.db")).unwrap().set_len(4096).unwrap();
}

#[test]
fn a_source_that_changes_during_a_run_is_never_verified() {
    assert_unverified_after(|dir| dir.age("state.db", 1), Stage::Write, false);
    assert_unverified_after(|dir| dir.write("state.db-wal", "new"), Stage::Write, false);
    assert_unverified_after(shrink, Stage::Scan, false);
}

#[test]
fn a_source_that_shrinks_after_it_was_planned_still_gives_a_report() {
    for no_mmap in [false, true] {
        assert_unverified_after(shrink, Stage::Write, no_mmap);
    }
}
