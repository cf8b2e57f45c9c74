//! The commands in the README and the runbook are taken from those files, and run as they stand.

use std::fs;
use std::path::Path;

use crate::workdir::{Run, Workdir, more_messages};

const README: &str = include_str!("../../README.md");
const RUNBOOK: &str = include_str!("../../docs/runbook.md");
const COMMANDS: &str = include_str!("../../docs/commands.md");

/// Runs a script to its first failure, with the command on `PATH` and a `systemctl` that does nothing.
fn run(dir: &Workdir, script: &str) -> Run {
    let folder = Path::new(env!("CARGO_BIN_EXE_sqlite-rescue")).parent().unwrap().display();
    dir.paste(&format!("set -e; PATH='{folder}':$PATH; systemctl() {{ :; }}\n{script}"))
}

/// Runs each line, and returns their exit statuses.
fn statuses(dir: &Workdir, script: &str) -> Vec<i32> {
    script.lines().map(|line| run(dir, line).status.unwrap()).collect()
}

/// The first shell block after these words.
fn block_after<'a>(page: &'a str, words: &str) -> &'a str {
    let (_, rest) = page.split_once(words).expect(words);
    rest.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}

/// The command in the README's row for this situation.
fn command_for(situation: &str) -> &'static str {
    README.split_once(&format!("| {situation} |")).expect(situation).1.split('`').nth(1).unwrap()
}

fn with_file(name: &str, from: &str) -> Workdir {
    let dir = Workdir::new();
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join(from), dir.path(name)).unwrap();
    dir
}

fn damaged() -> Workdir {
    let dir = Workdir::new();
    fs::create_dir(dir.path("backups")).unwrap();
    dir.store("backups/state.db", 100);
    dir.store("state.db", 300);
    dir.zero_root("state.db", "messages");
    dir
}

/// The fourth of five commits has deleted the 303 messages that there were, and the application was killed.
fn after_a_mistake() -> Workdir {
    let dir = Workdir::new();
    dir.store("state.db", 300);
    let (mut application, one) = (dir.start_application("state.db"), more_messages(1));
    for sql in [&one, &one, &one, "DELETE FROM messages", "UPDATE sessions SET tokens = 0"] {
        assert_eq!(application.ask(sql), "ok");
    }
    dir
}

/// `old.db` is damaged and has 300 messages. `state.db` has two others.
fn started_afresh() -> Workdir {
    let dir = damaged();
    dir.rename("state.db", "old.db");
    dir.store("state.db", 0);
    dir.sql("state.db", "INSERT INTO messages(session, body) VALUES (1, 'new'), (2, 'newer')");
    dir
}

#[test]
fn the_first_screen_shows_what_its_command_prints() {
    let dir = with_file("state.db", "corpus/lost-root/state.db");
    let salvage = block_after(README, "# sqlite-rescue").lines().last().unwrap();
    let shown = README.split_once("```text\n").unwrap().1.split_once("```").unwrap().0;
    shown.lines().fold(run(&dir, salvage).exits(0), Run::says);
}

#[test]
fn each_situation_has_a_command_that_gets_the_rows() {
    let rows = |dir: Workdir, situation, status| {
        run(&dir, command_for(situation)).exits(status);
        let output = dir.names().into_iter().find(|name| name.ends_with(".recovered.db")).unwrap();
        dir.ask(&output, "SELECT count(*) FROM messages")
    };
    assert_eq!(rows(damaged(), "It will not open", 0), "300");
    let mistaken = after_a_mistake();
    let history = run(&mistaken, command_for("I deleted rows")).exits(0);
    run(&mistaken, &history.suggestion().replace("--commit N", "--commit 4")).exits(0).says("303 rows put back");
    assert_eq!(rows(started_afresh(), "The application has started afresh", 0), "302");
    let archived = damaged();
    run(&archived, "tar czf backup.tar.gz state.db; rm state.db").exits(0);
    assert_eq!(rows(archived, "It is in a backup", 0), "300");
    let converted = Workdir::new();
    converted.store("state.db", 300);
    let lines = converted.read("state.db");
    converted.write("state.db", lines.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]));
    assert_eq!(rows(converted, "It was saved as text", 0), "300");

    let encrypted = with_file("state.db", "tests/released/encrypted-report-1/recovered.db");
    encrypted.write("key.txt", include_bytes!("../released/encrypted-report-1/key.txt"));
    run(&encrypted, command_for("It is encrypted with SQLCipher")).exits(0).says("Complete:");
}

#[test]
fn the_runbook_ends_with_a_healthy_database() {
    let dir = damaged();
    assert_eq!(statuses(&dir, block_after(RUNBOOK, "# Runbook")), [3, 0, 0, 0, 0, 0, 0]);
    assert_eq!(dir.messages("state.db"), 300);
    run(&dir, "sqlite-rescue snapshot --verify snapshots/*").exits(0);
    let cron = RUNBOOK.split_once("* * * *").unwrap().1.lines().next().unwrap();
    assert_eq!(run(&dir, &cron.replace("/var/lib/myapp/", "")).exits(0).out, "");
}

#[test]
fn the_runbook_undoes_a_mistake_with_or_without_the_log() {
    let dir = after_a_mistake();
    run(&dir, block_after(RUNBOOK, "## I deleted or changed rows")).exits(0);
    assert_eq!(dir.ask("state.db", "SELECT count(*), (SELECT sum(tokens) FROM sessions) FROM messages"), "303 0");

    let dir = Workdir::new();
    dir.store("state.db", 300);
    dir.sql("state.db", "DELETE FROM messages");
    let file = String::from_utf8_lossy(&dir.read("state.db")).into_owned();
    let surviving = (1..=300).filter(|number| file.contains(&format!("message {number} {}", ".".repeat(60)))).count();
    assert_eq!(statuses(&dir, block_after(RUNBOOK, "the log is gone")), [3, 0]);
    assert!(surviving > 250);
    assert_eq!(dir.messages("state.db"), surviving as u64);
}

#[test]
fn the_runbook_merges_the_history_into_a_fresh_start() {
    let dir = started_afresh();
    run(&dir, block_after(RUNBOOK, "## The application has already started again")).exits(0);
    assert_eq!(dir.messages("state.db"), 302);
}

#[test]
fn the_example_of_each_command_works() {
    let dir = after_a_mistake();
    fs::create_dir(dir.path("backups")).unwrap();
    dir.store("old.db", 0);
    run(&dir, block_after(COMMANDS, "## Examples")).exits(0);
    assert_eq!(["recovered.db", "undone.db", "state.db"].map(|name| dir.messages(name)), [0, 303, 303]);
}
