//! `salvage` and `inspect` as an operator meets them: exit statuses, wording, and a failing destination.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::workdir::{Run, Workdir};

#[test]
fn a_lossless_salvage_exits_0_and_its_suggestions_work_with_awkward_names() {
    let (dir, name) = (Workdir::new(), "-it's $HOME: a.db");
    dir.store(name, 300);
    dir.zero_root(name, "messages");
    let inspection = Run::of(dir.command("inspect --").arg(name)).exits(3).says("returns everything: 320 rows in 2");
    let salvage = dir.paste(inspection.suggestion()).exits(0).says("Complete:");
    dir.paste(salvage.suggestion()).exits(0);
    assert_eq!(dir.messages(name), 300);
}

#[test]
fn loss_is_withheld_until_it_is_allowed() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.sql("state.db", "DROP INDEX by_session; VACUUM");
    let lost = dir.zero_messages("state.db");
    let withheld = dir.run("salvage --source state.db --output out.db").exits(4).says("out.db was not written");
    assert_eq!(dir.names(), ["out.db.recovery.json", "state.db"]);
    dir.paste(withheld.suggestion()).exits(3).says("Partial: out.db is verified").says("messages: rowids ");
    assert_eq!(dir.messages("out.db"), 300 - lost);
    dir.paste(withheld.suggestion()).exits(1).says("--overwrite");
}

#[test]
fn json_is_the_report() {
    let dir = Workdir::new();
    dir.store("state.db", 30);
    let run = dir.run("salvage state.db --json --report r.json --threads 1 --chunk-size 7 --no-mmap").exits(0);
    assert_eq!(run.json(), serde_json::from_slice::<serde_json::Value>(&dir.read("r.json")).unwrap());
    assert_eq!((run.json()["tables"]["messages"]["rows"].as_u64(), run.err.as_str()), (Some(30), ""));
}

#[test]
fn inspect_only_writes_just_a_report_that_is_named() {
    let dir = Workdir::new();
    dir.store("state.db", 30);
    let before = dir.contents();
    dir.run("salvage state.db --inspect-only").exits(0).says("No damage");
    dir.run("salvage state.db --inspect-only --report state.db --overwrite").exits(1);
    assert_eq!(dir.contents(), before);
    dir.run("salvage state.db --inspect-only --report r.json").exits(0);
    assert_eq!(dir.names(), ["r.json", "state.db"]);
}

#[test]
fn a_watchdog_is_silent_until_an_index_disagrees_with_its_table() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.sql("state.db", "CREATE INDEX by_body ON messages(body)");
    let healthy = dir.run("inspect state.db --quiet").exits(0);
    assert_eq!(healthy.out + &healthy.err, "");

    let mut bytes = dir.read("state.db");
    let in_table = memchr::memmem::find(&bytes, b"message 150 ").unwrap();
    bytes[in_table] = b'M';
    dir.write("state.db", bytes);
    let connection = rusqlite::Connection::open(dir.path("state.db")).unwrap();
    assert_eq!(connection.query_row("PRAGMA quick_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    drop(connection);
    dir.run("inspect state.db --quiet").exits(3).says("by_body");
}

#[test]
fn wrong_usage_exits_2() {
    for arguments in ["", "salvage", "salvage a --source b", "inspect a --page-size 1000", "inspect a --wal w --no-wal"]
    {
        Workdir::new().run(arguments).exits(2);
    }
}

#[test]
fn text_from_the_file_cannot_drive_the_terminal() {
    let dir = Workdir::new();
    dir.sql("a.db", "CREATE TABLE \"x\u{1b}]0;title\u{7}\u{9b}2J\n\"(a)");
    for arguments in ["inspect a.db", "inspect a.db --json", "rank a.db", "salvage a.db"] {
        let run =
            Run::of(dir.command(arguments).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR")).exits(0).says("title");
        assert!(!run.out.contains("\u{1b}]") && !run.out.contains(['\u{7}', '\u{9b}']), "{run:?}");
    }
    let coloured = |no_color| {
        Run::of(dir.command("inspect a.db").env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color)).out.contains('\u{1b}')
    };
    assert_eq!([coloured(""), coloured("1")], [true, false]);
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_verdict() {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.zero_root("state.db", "messages");
    let (_, writer) = std::io::pipe().unwrap();
    assert_eq!(Run::of(dir.command("inspect state.db").stdout(writer)).exits(3).err, "");
}

#[test]
fn the_man_page_and_completions_cover_the_commands() {
    let dir = Workdir::new();
    dir.run("man").exits(0).says(".SH INSTALL").says("allow\\-partial").says("sqlite\\-rescue rank state.db backups");
    dir.run("man").exits(0).says(".SH EXIT STATUS");
    dir.write("complete.sh", dir.run("completions bash").exits(0).out);
    dir.write(
        "press-tab.sh",
        r#"source complete.sh; COMP_WORDS=(sqlite-rescue salvage --al); COMP_CWORD=2
           _sqlite__rescue sqlite-rescue --al salvage; echo "${COMPREPLY[@]}""#,
    );
    assert_eq!(dir.paste("bash press-tab.sh").exits(0).out, "--allow-partial\n");
}

#[test]
fn a_killed_salvage_leaves_nothing_that_looks_finished() {
    for (signal, number) in [("TERM", 15), ("KILL", 9)] {
        let dir = Workdir::new();
        dir.store("state.db", 300);
        dir.write(
            "endless.sql",
            "CREATE TABLE t AS WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n",
        );
        let before = dir.contents();
        let mut child =
            dir.command("salvage state.db -o out.db --after endless.sql").stdout(Stdio::null()).spawn().unwrap();
        while !dir.names().iter().any(|name| name.starts_with(".out.db.unfinished-")) {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::yield_now();
        }
        dir.paste(&format!("kill -{signal} {}", child.id())).exits(0);
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        let mut left = dir.contents();
        left.retain(|name, _| signal == "TERM" || !name.to_string_lossy().contains(".unfinished-"));
        assert_eq!(left, before);

        dir.run("salvage state.db -o out.db").exits(0);
        assert_eq!(dir.names(), ["endless.sql", "out.db", "out.db.recovery.json", "state.db"]);
    }
}

#[test]
fn a_write_error_leaves_nothing_behind() {
    let dir = Workdir::new();
    dir.store("state.db", 3000);
    dir.run("salvage state.db -o good.db").exits(0);
    // Otherwise the target may already be that very file.
    dir.sql("state.db", "PRAGMA user_version = 1");
    let before = dir.contents();
    for arguments in ["salvage state.db -o out.db", "snapshot state.db --dest .", "install good.db --over state.db"] {
        dir.paste(&format!("ulimit -f 64; '{}' {arguments}", env!("CARGO_BIN_EXE_sqlite-rescue")))
            .exits(1)
            .says("error:");
        assert!(dir.contents() == before, "{arguments}: {:?}", dir.names());
    }
}
