//! What the postmortem's page holds and where it is written. `tests/browser` tests how it behaves.

use std::fs;
use std::path::Path;

use sqlite_rescue::{ErrorKind, PostmortemOptions, postmortem};
use sqlite_rescue_testkit::corpus::cases;
use sqlite_rescue_testkit::{Choices, Damage, Files, Fill, Settings, Truth, Wreck};

use crate::common::Scene;

fn page(files: &Files, include_data: bool) -> String {
    let (scene, mut options) = (Scene::new(files), PostmortemOptions::default());
    options.include_data = include_data;
    postmortem(&scene.source, &scene.path("page.html"), &options, &()).unwrap();
    fs::read_to_string(scene.path("page.html")).unwrap()
}

#[test]
fn every_stored_case_gets_a_page_that_tells_its_verdict_and_cause() {
    for case in cases().iter().filter(|case| case.name != "encrypted") {
        let scene = Scene::new(&Files::read(&Path::new("corpus").join(case.name)));
        let found = postmortem(&scene.source, &scene.path("page.html"), &PostmortemOptions::default(), &()).unwrap();
        let html = fs::read_to_string(scene.path("page.html")).unwrap();
        let verdict = match (found.damaged, found.loss_detected) {
            (false, _) => "<header class=\"sound\">",
            (true, false) => "<header class=\"damage\">",
            (true, true) => "<header class=\"loss\">",
        };
        let causes = found.incidents.iter().map(|it| it.cause.as_str());
        for part in causes.chain(found.source.files.iter().map(|it| it.sha256.as_str())).chain([verdict]) {
            assert!(html.contains(part), "{} lacks {part}", case.name);
        }
        let has_wal = scene.source.with_extension("db-wal").exists() || case.name == "tar-gz";
        assert_eq!(html.contains("id=\"wal\""), has_wal, "{}", case.name);
    }
}

#[test]
fn the_page_says_when_it_was_made_and_when_each_file_was_written() {
    let scene = Scene::new(&Files::read(Path::new("corpus/lost-root")));
    let written = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000_000);
    fs::File::open(&scene.source).unwrap().set_modified(written).unwrap();
    let today = || jiff::Timestamp::now().strftime("Written on %Y-%m-%d").to_string();
    let before = today();
    postmortem(&scene.source, &scene.path("page.html"), &PostmortemOptions::default(), &()).unwrap();
    let html = fs::read_to_string(scene.path("page.html")).unwrap();
    assert!(html.contains("2001-09-09 01:46:40 UTC") && (html.contains(&before) || html.contains(&today())));
}

#[test]
fn keys_and_bytes_stay_out_unless_asked_for() {
    let sql = "CREATE TABLE t(k TEXT PRIMARY KEY, v) WITHOUT ROWID;
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
        INSERT INTO t SELECT 'secret-' || i, 'secret' FROM n";
    let truth = Truth::from_sql(Settings::with_page_size(512), sql);
    let damage = Damage::Leaves { table: Some("t"), count: 2, fill: Fill::Zeros };
    let wreck = Wreck::new(&truth, &[damage], &mut Choices::seeded(1));
    for include_data in [false, true] {
        let html = page(&wreck.files, include_data);
        assert_eq!((html.contains("secret"), !html.contains("\"dumps\":null")), (include_data, include_data));
    }
}

#[test]
fn long_names_and_many_tables_stay_under_five_megabytes() {
    let sql: String = (0..600).map(|at| format!("CREATE TABLE \"{at}{}\"(a);", "<".repeat(2_000))).collect();
    let html = page(&Truth::from_sql(Settings::with_page_size(512), &sql).files, true);
    assert!(html.len() < 5_000_000 && !html.contains("<<"), "{} bytes", html.len());
}

#[test]
fn no_input_is_ever_replaced_and_nothing_else_without_leave() {
    let files = Files::read(Path::new("corpus/lost-root"));
    let (scene, mut options) = (Scene::new(&files), PostmortemOptions::default());
    let write =
        |output: &Path, options: &_| postmortem(&scene.source, output, options, &()).map_err(|it| it.kind()).err();
    let earlier = scene.add("page.html", "earlier");
    assert_eq!(write(&earlier, &options), Some(ErrorKind::Refused));
    assert_eq!(fs::read(&earlier).unwrap(), b"earlier");

    options.overwrite = true;
    options.recovery.backups.push(scene.add("backup.db", fs::read("corpus/healthy/state.db").unwrap()));
    fs::hard_link(&scene.source, scene.path("link")).unwrap();
    for input in
        [scene.source.clone(), scene.source.with_extension("db-wal"), scene.path("link"), scene.path("backup.db")]
    {
        assert_eq!(write(&input, &options), Some(ErrorKind::Refused), "{}", input.display());
    }
    assert_eq!(write(&earlier, &options), None);
    assert!(fs::read(&earlier).unwrap().starts_with(b"<!doctype html>"));
    assert!(Files::read(scene.source.parent().unwrap()) == files);
}
