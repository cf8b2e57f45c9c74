//! `snapshot`, `rank` and `install`, and the whole way from the error message to a running application.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use sqlite_rescue::Stage;
use sqlite_rescue::runbook::{self, CopyStatus, InstallOptions, SnapshotOptions};

use crate::source_files::At;
use crate::workdir::{Workdir, more_messages};

fn take_snapshot(dir: &Workdir) -> String {
    dir.run("snapshot state.db --dest kept --json").exits(0).json()["folder"].as_str().unwrap().to_owned()
}

fn kept_name(dir: &Workdir) -> String {
    dir.names().into_iter().find(|name| name.starts_with("state.db.corrupt-")).unwrap()
}

#[test]
fn from_the_error_message_to_a_running_application() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    fs::copy(dir.path("state.db"), dir.path("state.db.bak-20200901_075905")).unwrap();
    dir.zero_root("state.db", "sessions");
    fs::set_permissions(dir.path("state.db"), Permissions::from_mode(0o640)).unwrap();
    let mut application = dir.start_application("state.db");
    assert_eq!(application.ask(&format!("PRAGMA foreign_keys = OFF; {}", more_messages(40))), "ok");
    assert_eq!(application.ask("SELECT * FROM sessions"), "database disk image is malformed");

    let pid = format!("(pid {})", application.pid());
    dir.run("inspect state.db").exits(3).says(&pid);
    let folder = take_snapshot(&dir);
    let ranking = dir.run(&format!("rank {folder} state.db.bak-20200901_075905")).exits(0);
    assert!(ranking.suggestion().contains(&folder));
    let salvage = dir.paste(ranking.suggestion()).exits(0);
    dir.paste(salvage.suggestion()).exits(1).says(&pid);

    drop(application);
    let old = ["", "-wal", "-shm"].map(|suffix| (suffix, dir.read(format!("state.db{suffix}"))));
    let installed = dir.paste(salvage.suggestion()).exits(0);
    assert!(!installed.out.contains("not the file that was salvaged"));
    for (suffix, bytes) in &old {
        assert_eq!(&dir.read(kept_name(&dir) + suffix), bytes);
        assert_eq!(dir.path(format!("state.db{suffix}")).exists(), suffix.is_empty());
    }
    assert_eq!(dir.path("state.db").metadata().unwrap().mode() & 0o777, 0o640);
    dir.paste(salvage.suggestion()).exits(0).says("nothing to do");

    let mut application = dir.start_application("state.db");
    assert_eq!(application.ask(&more_messages(1)), "ok");
    assert_eq!(dir.messages("state.db"), 341);
    dir.run("inspect state.db --quiet").exits(0);
    dir.run(&format!("snapshot --verify {folder}")).exits(0);

    drop(application);
    let undo = installed.out.split_once("swap the files back:").unwrap().1;
    for status in [0, 1] {
        dir.paste(undo).exits(status);
        old.iter().for_each(|(suffix, bytes)| assert_eq!(&dir.read(format!("state.db{suffix}")), bytes));
    }
    assert_eq!(dir.messages(kept_name(&dir)), 341);
}

#[test]
fn commits_in_a_deleted_log_are_saved_by_the_command_that_is_shown() {
    if !std::path::Path::new("/proc/self/fd").exists() {
        return;
    }
    let dir = Workdir::new();
    dir.store("state.db", 100);
    let mut application = dir.start_application("state.db");
    assert_eq!(application.ask(&more_messages(25)), "ok");
    fs::remove_file(dir.path("state.db-wal")).unwrap();

    let holders = dir.run("inspect state.db --json").json()["holders"].as_array().unwrap().clone();
    let deleted: Vec<_> = holders.iter().filter(|holder| holder["deleted"] == true).collect();
    assert_eq!((holders.len(), deleted.len(), &deleted[0]["pid"]), (3, 1, &application.pid().into()));
    dir.run("salvage state.db -o without.db").exits(4).says("deleted");
    let inspection = dir.run("inspect state.db --quiet").exits(3).says("The file itself is healthy");
    assert_eq!(dir.run("inspect state.db --json").json()["incidents"][0]["cause"], "deleted-log");
    dir.paste(inspection.suggestion()).exits(0).says("sqlite-rescue salvage snapshots/");
    dir.run(&format!("salvage state.db -o direct.db --wal {}", deleted[0]["descriptor"].as_str().unwrap())).exits(0);
    drop(application);
    let folder = fs::read_dir(dir.path("snapshots")).unwrap().next().unwrap().unwrap().path();
    dir.run(&format!("salvage {} -o saved.db", folder.display())).exits(0);
    assert_eq!(["state.db", "direct.db", "saved.db"].map(|name| dir.messages(name)), [100, 125, 125]);
}

#[test]
fn a_snapshot_keeps_bytes_times_and_modes() {
    let dir = Workdir::new();
    dir.store_with_wal("state.db", 100, 25);
    dir.age("state.db", 50);
    fs::set_permissions(dir.path("state.db"), Permissions::from_mode(0o440)).unwrap();
    let folder = take_snapshot(&dir);
    assert_ne!(take_snapshot(&dir), folder);
    for name in ["state.db", "state.db-wal"] {
        let [original, copy] = [name.to_owned(), format!("{folder}/{name}")].map(|name| {
            let metadata = dir.path(&name).metadata().unwrap();
            (dir.read(name), metadata.modified().unwrap(), metadata.mode())
        });
        assert_eq!(copy, original);
    }
    let manifest: runbook::Manifest = serde_json::from_slice(&dir.read(format!("{folder}/manifest.json"))).unwrap();
    assert_eq!(manifest.health.unwrap().tables["messages"].rows, 125);
    dir.paste(&format!("cd {folder} && sha256sum --strict -c SHA256SUMS.txt")).exits(0).says("state.db-wal: OK");
}

#[test]
fn verify_names_the_file_that_fails() {
    let dir = Workdir::new();
    dir.store_with_wal("state.db", 100, 25);
    for (harm, name, status) in [
        ("echo >> state.db", "state.db", "changed"),
        ("rm state.db-wal", "state.db-wal", "missing"),
        ("echo >> manifest.json", "manifest.json", "changed"),
        ("rm manifest.json", "manifest.json", "missing"),
        ("rm SHA256SUMS.txt", "SHA256SUMS.txt", "missing"),
        ("tail -n 2 SHA256SUMS.txt > x; mv x SHA256SUMS.txt", "SHA256SUMS.txt", "changed"),
        ("echo > state.db-journal", "state.db-journal", "unexpected"),
    ] {
        let folder = take_snapshot(&dir);
        dir.paste(&format!("cd {folder} && {harm}")).exits(0);
        let check = dir.run(&format!("snapshot --verify {folder} --json")).exits(3).json();
        let failed: Vec<_> =
            check["files"].as_array().unwrap().iter().filter(|file| file["status"] != "intact").collect();
        assert_eq!(failed, [&serde_json::json!({"name": name, "status": status})], "{harm}");
    }
}

#[test]
fn a_snapshot_remembers_read_errors_and_a_changing_source() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    let (source, dest, mut options) = (dir.path("state.db"), dir.path("kept"), SnapshotOptions::default());
    let torn = runbook::snapshot(&source, &dest, &options, &At(Stage::Copy, || dir.age("state.db", 1))).unwrap();
    assert_eq!((torn.manifest.is_exact(), torn.manifest.files[0].status), (false, CopyStatus::Changed));
    dir.run(&format!("salvage {}", torn.folder.display())).exits(4).says("while it was being written to");

    options.read.failing_reads.push(9000..9001);
    let holed = runbook::snapshot(&source, &dest, &options, &()).unwrap();
    let file = &holed.manifest.files[0];
    assert_eq!((file.status, &file.unreadable), (CopyStatus::ZeroFilled, &vec![8704..9216; 1]));
    let mut expected = dir.read("state.db");
    expected[8704..9216].fill(0);
    assert_eq!(dir.read(holed.folder.join("state.db")), expected);
    dir.run(&format!("inspect {}", holed.folder.display())).exits(3).says("source-unreadable");
}

#[test]
fn rank_goes_by_content() {
    let dir = Workdir::new();
    for (name, messages, hours) in
        [("new", 0, 0), ("good.db", 330, 1), ("corrupt.db", 320, 2), ("z-20200101.db", 300, 0)]
    {
        dir.store(name, messages);
        match name {
            "new" => dir.sql(name, "DELETE FROM sessions WHERE id > 1"),
            "good.db" => drop(dir.zero_messages(name)),
            "corrupt.db" => dir.zero_root(name, "by_session"),
            _ => dir.write(format!("{name}-wal"), ""),
        }
        dir.age(name, hours);
    }
    dir.sql("other.db", "CREATE TABLE cache(a); INSERT INTO cache VALUES (1)");
    dir.write("notes.txt", "hello");
    let before = dir.contents();

    let ranking = dir.run("rank . --json").exits(0).json();
    let row = |it: &serde_json::Value| ["path", "verdict"].map(|key| it[key].as_str().unwrap()).join(" ");
    let rows: Vec<_> = ranking["candidates"].as_array().unwrap().iter().map(row).collect();
    let expected = [
        "corrupt.db whole",
        "z-20200101.db whole",
        "good.db partial",
        "new empty",
        "other.db unrelated",
        "notes.txt unreadable",
    ];
    assert_eq!(rows, expected.map(|row| format!("./{row}")));
    assert_eq!(ranking["choice"], "./corrupt.db");
    assert_eq!([0, 1].map(|at| ranking["candidates"][at]["age"]["origin"].as_str().unwrap()), ["mtime", "name"]);
    assert_eq!(dir.run("rank . --json --require sessions").exits(0).json()["choice"], "./good.db");
    assert!(dir.run("rank good.db new --json").exits(3).json()["choice"].is_null());
    assert_eq!(dir.contents(), before);
}

#[test]
fn rank_joins_a_newer_damaged_copy_with_an_older_one() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.sql("state.db", "DROP INDEX by_session; VACUUM");
    dir.write("old.db", dir.read("state.db"));
    dir.age("old.db", 24);
    dir.sql("state.db", &more_messages(40));
    dir.zero_messages("state.db");
    let ranking = dir.run("rank state.db old.db").exits(0).says("newest whole copy is old.db");
    assert!(ranking.suggestion().contains("salvage state.db --backup old.db"), "{}", ranking.out);
    dir.paste(ranking.suggestion()).exits(3);
    assert_eq!(dir.messages("recovered.db"), 340);
}

#[test]
fn rank_keeps_the_updates_of_a_damaged_copy_that_has_no_more_rows() {
    for (update, advice) in
        [("", "salvage old.db"), ("UPDATE messages SET body = upper(body) WHERE id % 9 = 0", "--backup old.db")]
    {
        let dir = Workdir::new();
        dir.store("state.db", 300);
        dir.write("old.db", dir.read("state.db"));
        dir.age("old.db", 24);
        dir.sql("state.db", update);
        dir.zero_messages("state.db");
        let ranking = dir.run("rank state.db old.db").exits(0);
        assert!(ranking.suggestion().contains(advice), "{}", ranking.out);
    }
}

#[test]
fn rank_counts_values_that_only_a_backup_has_and_passes_over_partial_outputs() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.write("old.db", dir.read("state.db"));
    dir.age("old.db", 24);
    dir.sql("state.db", &more_messages(10));
    let lost = dir.zero_messages("state.db");
    dir.run("salvage state.db -o recovered.db").exits(4).says(&format!("values lost from {lost} rows"));
    dir.run("install recovered.db --over state.db").exits(1).says("--allow-partial");
    let report = dir.run("salvage state.db -o recovered.db --allow-partial --json").exits(3).json();
    assert_eq!(report["tables"]["messages"]["partial_rows"], lost);
    dir.run("install recovered.db --over state.db").exits(1).says(&format!("{lost} have lost values"));

    let ranking = dir.run("rank .").exits(0).says("recovered.db: it is the output of a salvage");
    ranking.says("salvage ./state.db --backup ./old.db --output recovered-2.db");
}

#[test]
fn install_refuses_what_the_report_does_not_vouch_for() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.store("other.db", 10);
    for name in ["good", "edited", "logged"] {
        dir.run(&format!("salvage state.db -o {name}.db")).exits(0);
    }
    dir.sql("edited.db", "DELETE FROM messages WHERE id = 1");
    dir.write("logged.db-wal", "frames");
    dir.write("state.db-wal", "");
    let report = String::from_utf8(dir.read("good.db.recovery.json")).unwrap();
    dir.write("unverified.json", report.replace("\"verified\": true", "\"verified\": false"));
    let folder = take_snapshot(&dir);
    let before = dir.contents();
    for (arguments, words) in [
        ("other.db --over state.db", "--report"),
        ("other.db --over state.db --report good.db.recovery.json", "not the report of this file"),
        ("edited.db --over state.db", "has changed since"),
        ("logged.db --over state.db", "written to since"),
        ("good.db --over state.db --report unverified.json", "not verified"),
        ("good.db --over good.db", "itself"),
        ("good.db --over state.db-wal", "sidecar"),
        ("good.db --over kept", "not an ordinary file"),
        (&format!("good.db --over {folder}/state.db"), "snapshot"),
    ] {
        dir.run(&format!("install --allow-partial {arguments}")).exits(1).says(words);
    }
    dir.run("install good.db --over other.db --dry-run")
        .exits(0)
        .says("keep other.db as")
        .says("not the file that was salvaged");
    assert_eq!(dir.contents(), before);
}

#[test]
fn a_snapshot_that_has_lost_its_log_is_not_complete() {
    let dir = Workdir::new();
    dir.store_with_wal("state.db", 100, 25);
    let folder = take_snapshot(&dir);
    fs::remove_file(dir.path(format!("{folder}/state.db-wal"))).unwrap();
    dir.run(&format!("salvage {folder} -o out.db")).exits(4).says("snapshot-altered");
}

#[test]
fn install_does_not_drop_rows_unasked() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.run("salvage state.db -o part.db --exclude-table messages").exits(0).says("left out are empty");
    dir.run("install part.db --over state.db").exits(1).says("messages was left empty");
    dir.run("salvage state.db -o early.db").exits(0);
    dir.run("install early.db --over stat.db --dry-run").exits(0).says("no database at the target");
    dir.run("install early.db --over state.db-journal").exits(1).says("sidecar");
    dir.sql("state.db", &more_messages(1));
    dir.run("install early.db --over state.db").exits(1).says("since it was salvaged");
    assert_eq!(dir.messages("state.db"), 301);
}

#[test]
fn install_accepts_loss_and_violations_only_on_request() {
    for words in ["messages has", "lack their parent in sessions"] {
        let dir = Workdir::new();
        dir.store("state.db", 300);
        match words {
            "messages has" => drop(dir.zero_messages("state.db")),
            _ => dir.sql("state.db", "PRAGMA foreign_keys = OFF; DELETE FROM sessions WHERE id = 3"),
        }
        let salvage = dir.run("salvage state.db -o out.db --allow-partial");
        dir.run("install out.db --over state.db").exits(1).says(words).says("--allow-partial");
        dir.paste(salvage.suggestion()).exits(0).says(words);
        assert_eq!(dir.read("state.db"), dir.read("out.db"));
    }
}

#[test]
fn install_clears_a_log_whose_database_is_gone() {
    let dir = Workdir::new();
    dir.store_with_wal("state.db", 100, 25);
    dir.rename("state.db", "moved.db");
    dir.run("salvage moved.db -o out.db").exits(0);
    let wal = dir.read("state.db-wal");
    dir.run("install out.db --over state.db").exits(0);
    assert_eq!((dir.read(kept_name(&dir)), dir.messages("state.db")), (wal, 100));
}

#[test]
fn install_gives_way_to_a_writer_that_came_and_went_during_the_copying() {
    let dir = Workdir::new();
    dir.store("state.db", 100);
    dir.run("salvage state.db -o out.db").exits(0);
    dir.sql("state.db", &more_messages(1));
    let writer = At(Stage::Copy, || dir.sql("state.db", &more_messages(100)));
    let result = runbook::install(&dir.path("out.db"), &dir.path("state.db"), &InstallOptions::default(), &writer);
    assert_eq!((result.unwrap_err().cause(), dir.messages("state.db")), ("it was written to just now", 201));
}

#[test]
fn rank_knows_the_newer_copy_by_its_rows_although_its_header_is_lost() {
    let dir = Workdir::new();
    let more =
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100) INSERT INTO t SELECT NULL, 'row ' || i FROM n";
    dir.sql("restored.db", &format!("CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT); {more}"));
    dir.write("state.db", dir.read("restored.db"));
    dir.sql("state.db", more);
    let mut image = dir.read("state.db");
    image[..4096].fill(0);
    dir.write("state.db", image);
    dir.age("state.db", 5);
    assert_eq!(dir.run("rank state.db restored.db --json").json()["recommendation"]["rows"], 200);
}

#[test]
fn rank_does_not_take_a_copy_without_a_header_for_the_newer_by_one_row_or_one_of_two_tables() {
    let rows = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100)";
    let table =
        |name| format!("CREATE TABLE {name}(id INTEGER PRIMARY KEY, a); {rows} INSERT INTO {name} SELECT i, i FROM n;");
    for (schema, kept) in [(table("t"), 99), (table("t") + &table("u"), 50)] {
        let dir = Workdir::new();
        dir.sql("state.db", &schema);
        let mut image = dir.read("state.db");
        image[..100].fill(0);
        dir.write("old.db", image);
        dir.age("old.db", 5);
        dir.sql("state.db", &format!("DELETE FROM t WHERE id > {kept}"));
        assert_eq!(dir.run("rank state.db old.db --json").json()["recommendation"]["source"], "state.db", "{kept}");
    }
}
