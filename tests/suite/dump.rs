//! The views of `dump`, against what SQLite itself says and against stored text.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use sqlite_rescue::{DumpFormat, DumpOptions, ErrorKind, PageImage, View};
use sqlite_rescue_testkit::corpus::cases;
use sqlite_rescue_testkit::{Choices, Ending, Files, Script, Settings, Truth};

use crate::common::Scene;

/// Relative, so that it reads the same in every checkout.
fn stored(case: &str) -> PathBuf {
    format!("corpus/{case}/state.db").into()
}

fn run(source: &Path, view: View, adjust: impl FnOnce(&mut DumpOptions)) -> sqlite_rescue::Result<Vec<u8>> {
    let (mut options, mut out) = (DumpOptions::default(), Vec::new());
    options.view = view;
    adjust(&mut options);
    sqlite_rescue::dump(source, &options, &mut out, &()).map(|()| out)
}

fn text(source: &Path, view: View) -> String {
    String::from_utf8(run(source, view, |_| ()).unwrap()).unwrap()
}

fn lines(source: &Path, view: View) -> Vec<Value> {
    let out = run(source, view, |options| options.format = DumpFormat::JsonLines).unwrap();
    String::from_utf8(out).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn scene(sql: &str) -> Scene {
    Scene::new(&Truth::from_sql(Settings::with_page_size(512), sql).files)
}

#[test]
fn the_map_agrees_with_dbstat_on_every_page() {
    for seed in 0..24 {
        let script = match seed {
            0..6 => Script::chat(Settings::with_page_size(1024), 20),
            _ => Script::random(&mut Choices::seeded(seed)),
        };
        let truth = Truth::build(&script, Ending::ALL[seed as usize % Ending::ALL.len()]);
        let map = lines(&Scene::new(&truth.files).source, View::Map);
        assert_eq!(map.len(), truth.layout.pages.len(), "seed {seed}");
        for (line, page) in map.iter().zip(&truth.layout.pages) {
            let found = json!([line["page"], line["kind"], line["owner"], line["parent"], line["findings"]]);
            assert_eq!(found, json!([page.number, page.kind.name(), page.owner, page.parent, []]), "seed {seed}");
            assert!(line["state"] == "sound" || line["state"] == "unused", "seed {seed}: {line}");
        }
        let (stats, _) = Files::single(&truth.image).with_sqlite(|db| {
            let mut query = db.prepare("SELECT pageno, name, ncell, unused FROM dbstat").unwrap();
            let rows = query.query_map([], |row| <(u32, String, u32, u32)>::try_from(row)).unwrap();
            rows.map(Result::unwrap).collect::<Vec<_>>()
        });
        assert_eq!(stats.len(), map.iter().filter(|line| !line["owner"].is_null()).count(), "seed {seed}");
        for (page, name, cells, unused) in stats {
            let (line, bytes) = (&map[page as usize - 1], &truth.image[truth.layout.span(page)]);
            let found = json!([line["owner"], line["cells"].as_u64().unwrap_or(0), line["unused"], line["crc32"]]);
            assert_eq!(found, json!([name, cells, unused, crc32fast::hash(bytes)]), "seed {seed}, page {page}");
        }
    }
}

#[test]
fn text_views_read_as_stored() {
    let views = [
        ("header", "tls-in-header", View::Header),
        ("map", "lost-root", View::Map),
        ("schema_page", "healthy", View::Pages(1..=1)),
        ("leaf_page", "healthy", View::Pages(6..=6)),
        ("tree", "lost-leaves", View::Tree("messages".into())),
        ("rootless_tree", "lost-root", View::Tree("sessions".into())),
        ("freelist", "healthy", View::Freelist),
        ("wal_frames", "pending-wal", View::WalFrames),
        ("journal_records", "hot-journal", View::JournalRecords),
        ("diff", "lost-leaves", View::Diff(stored("healthy"))),
    ];
    for (name, case, view) in views {
        insta::assert_snapshot!(name, text(&stored(case), view));
    }
}

#[test]
fn regions_cover_every_page_of_every_wreck_exactly() {
    for case in cases().iter().filter(|case| case.name != "encrypted") {
        let source = stored(case.name);
        let size = &lines(&source, View::Header)[0]["page_size"];
        for page in lines(&source, View::Pages(1..=u32::MAX)).iter().filter(|page| page["kind"] != "missing") {
            let regions = page["regions"].as_array().unwrap();
            let starts = Vec::from_iter(regions.iter().map(|it| &it["start"]).chain([size]));
            let zero = json!(0);
            let ends = Vec::from_iter([&zero].into_iter().chain(regions.iter().map(|it| &it["end"])));
            assert_eq!(starts, ends, "{}, page {}", case.name, page["page"]);
        }
    }
}

#[test]
fn a_page_gives_its_columns_by_name() {
    let scene = scene(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b, c, d); INSERT INTO t VALUES(7, -2.5, x'00ff', CAST(x'ff' AS TEXT), printf('%.900c', 'z'))",
    );
    let record = &lines(&scene.source, View::Pages(2..=2))[0]["records"][0];
    let columns = Vec::from_iter(record["columns"].as_array().unwrap().iter().map(|it| [&it["name"], &it["value"]]));
    let expected =
        json!([["id", null], ["a", -2.5], ["b", {"blob": "00ff"}], ["c", {"text": "ff"}], ["d", "z".repeat(900)]]);
    assert_eq!((&record["rowid"], json!(columns)), (&json!(7), expected));
}

#[test]
fn raw_gives_the_image_that_is_asked_for() {
    let (source, files) = (stored("pending-wal"), Files::read(Path::new("corpus/pending-wal")));
    let frames = lines(&source, View::WalFrames);
    let frame = frames.iter().find(|it| it["page"] == 1 && it["current"] == true).unwrap();
    let raw = |image| run(&source, View::RawPages(1..=1), |options| options.image = image);
    assert!(raw(None).unwrap() == files.wal.unwrap()[frame["offset"].as_u64().unwrap() as usize..][..512]);
    assert!(raw(Some(PageImage::Main)).unwrap() == files.main.unwrap()[..512]);
    assert_eq!(raw(Some(PageImage::WalFrame(0))).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn a_diff_counts_rows_even_if_only_an_overflow_page_changed() {
    let base = "CREATE TABLE t(a); CREATE TABLE same(a); CREATE TABLE long(a); INSERT INTO same VALUES(1);
        INSERT INTO t VALUES(1), (2), (3); INSERT INTO long VALUES(printf('%.2000c', 'x') || 'a');";
    let edits = "DELETE FROM t WHERE a = 1; UPDATE t SET a = 9 WHERE a = 2; INSERT INTO t VALUES(4), (5);
        UPDATE long SET a = replace(a, 'a', 'b')";
    let (here, there) = (scene(base), scene(&format!("{base}{edits}")));
    let found = lines(&here.source, View::Diff(there.source.clone()));
    let tables = found.iter().filter(|it| it["type"] == "table" && it["table"] != "sqlite_schema");
    let counts = tables.map(|it| json!([it["table"], it["rows_only_here"], it["rows_only_there"], it["rows_changed"]]));
    assert_eq!(Vec::from_iter(counts), [json!(["long", 0, 0, 1]), json!(["t", 1, 2, 1])]);
    assert!(lines(&here.source, View::Diff(here.source.clone())).is_empty());
}

#[test]
fn text_from_the_file_cannot_drive_the_terminal() {
    let name = "a\u{1b}[2J\u{9b}";
    let scene = scene(&format!("CREATE TABLE \"{name}\"(\"{name}\"); INSERT INTO \"{name}\" VALUES('{name}')"));
    for view in [View::Map, View::Pages(1..=2), View::Tree(name.into())] {
        let shown = text(&scene.source, view);
        assert!(shown.contains("a\\u{1b}[2J") && !shown.contains(['\u{1b}', '\u{9b}']), "{shown}");
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_minds_its_terminal_and_its_pipe() {
    let command = |args: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sqlite-rescue"));
        command.arg("dump").arg(stored("lost-root")).args(args).env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1");
        command
    };
    assert!(command(&["--map"]).output().unwrap().stdout.contains(&0x1b));
    assert!(!command(&["--map"]).env("NO_COLOR", "1").output().unwrap().stdout.contains(&0x1b));
    for wrong in [&["--page", "4096"][..], &["--tree", "sesions"], &["--map", "--freelist"], &["--raw"]] {
        assert_eq!(command(wrong).output().unwrap().status.code(), Some(2), "{wrong:?}");
    }
    let mut child = command(&["--page", "1-"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()));
}
