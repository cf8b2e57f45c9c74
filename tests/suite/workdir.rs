//! A folder in which an operator runs the real command, and an application that holds a database in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, SystemTime};

use rusqlite::Connection;
use rusqlite::types::Value;
use serde_json::Value as Json;

const PAGE: usize = 1024;

pub struct Workdir(tempfile::TempDir);

/// How a command ended.
#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), out, err }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.out.contains(words) || self.err.contains(words), "no {words:?} in:\n{}{}", self.out, self.err);
        self
    }

    pub fn json(&self) -> Json {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The first command that it suggests.
    #[track_caller]
    pub fn suggestion(&self) -> &str {
        self.out.lines().find(|line| line.starts_with("  ") && line.contains("sqlite-rescue ")).expect(&self.out)
    }
}

/// Adds this many messages.
pub fn more_messages(count: usize) -> String {
    format!(
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) \
         INSERT INTO messages(session, body) SELECT 1 + i % 20, printf('message %d %.60c', i, '.') FROM n LIMIT {count};"
    )
}

impl Workdir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn rename(&self, from: &str, to: impl AsRef<Path>) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn age(&self, name: &str, hours: u64) {
        let file = File::options().write(true).open(self.path(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
    }

    /// Every entry of the folder, with the content of those that are files.
    pub fn contents(&self) -> BTreeMap<OsString, Option<Vec<u8>>> {
        fs::read_dir(self.0.path()).unwrap().flatten().map(|it| (it.file_name(), fs::read(it.path()).ok())).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.contents().into_keys().map(|name| name.to_string_lossy().into_owned()).collect()
    }

    pub fn sql(&self, name: &str, sql: &str) {
        Connection::open(self.path(name)).unwrap().execute_batch(sql).unwrap();
    }

    /// Every value that a query gives, with spaces between them. The file must be sound.
    #[track_caller]
    pub fn ask(&self, name: &str, sql: &str) -> String {
        let connection = Connection::open(self.path(name)).unwrap();
        assert_eq!(connection.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
        let mut statement = connection.prepare(sql).unwrap();
        let (columns, mut words) = (statement.column_count(), Vec::new());
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().unwrap() {
            words.extend((0..columns).map(|at| match row.get_unwrap(at) {
                Value::Integer(number) => number.to_string(),
                Value::Real(number) => number.to_string(),
                Value::Text(text) => text,
                other => format!("{other:?}"),
            }));
        }
        words.join(" ")
    }

    /// A closed database in WAL mode, with 20 sessions.
    pub fn store(&self, name: &str, messages: usize) {
        let schema = format!(
            "PRAGMA page_size = {PAGE}; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
             CREATE TABLE sessions(id INTEGER PRIMARY KEY, title TEXT, opened REAL, tokens INT);
             CREATE TABLE messages(id INTEGER PRIMARY KEY, session INT REFERENCES sessions, body TEXT);
             CREATE INDEX by_session ON messages(session);
             WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20)
             INSERT INTO sessions SELECT i, printf('session %.200c', '-'), i + 0.5, i FROM n;"
        );
        self.sql(name, &(schema + &more_messages(messages)));
    }

    /// A store as a crash leaves it: the last `pending` messages are only in its WAL.
    pub fn store_with_wal(&self, name: &str, messages: usize, pending: usize) {
        self.store(name, messages);
        let wal = format!("{name}-wal");
        let connection = Connection::open(self.path(name)).unwrap();
        connection.execute_batch(&more_messages(pending)).unwrap();
        let files = [name, &wal].map(|name| (name, self.read(name)));
        drop(connection);
        files.into_iter().for_each(|(name, bytes)| self.write(name, bytes));
    }

    /// Zeroes a page of a closed store, and returns how many cells it had.
    pub fn zero_page(&self, name: &str, which: &str) -> u64 {
        let sql = format!("SELECT pageno, ncell FROM dbstat WHERE {which}");
        let find = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?));
        let (page, cells): (u32, u32) = Connection::open(self.path(name)).unwrap().query_row(&sql, [], find).unwrap();
        let mut bytes = self.read(name);
        bytes[(page as usize - 1) * PAGE..][..PAGE].fill(0);
        self.write(name, bytes);
        cells.into()
    }

    /// Damage that costs no row.
    pub fn zero_root(&self, name: &str, tree: &str) {
        self.zero_page(name, &format!("name = '{tree}' AND path = '/' AND pagetype = 'internal'"));
    }

    /// Damage that costs some early messages; returns how many.
    pub fn zero_messages(&self, name: &str) -> u64 {
        self.zero_page(name, "name = 'messages' AND pagetype = 'leaf' LIMIT 1 OFFSET 2")
    }

    /// The whole messages that SQLite finds in a file that it calls sound.
    pub fn messages(&self, name: impl AsRef<Path>) -> u64 {
        let connection = Connection::open(self.path(name)).unwrap();
        assert_eq!(connection.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
        connection.query_row("SELECT count(body) FROM messages", [], |row| row.get::<_, u32>(0)).unwrap().into()
    }

    /// `sqlite-rescue` with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sqlite-rescue"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// As if pasted into a shell.
    pub fn paste(&self, script: &str) -> Run {
        Run::of(Command::new("bash").args(["-c", script]).current_dir(self.0.path()))
    }

    /// Starts another process that keeps this database open.
    pub fn start_application(&self, name: &str) -> Application {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "workdir::application", "--ignored", "--nocapture"])
            .env("APPLICATION_DATABASE", self.path(name))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Application { answers: BufReader::new(child.stderr.take().unwrap()), child }
    }
}

/// It is killed when dropped, as in a crash.
pub struct Application {
    child: Child,
    answers: BufReader<ChildStderr>,
}

impl Application {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Runs one line of SQL, and returns `ok` or SQLite's message.
    pub fn ask(&mut self, sql: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{sql}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.trim_end().to_owned()
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[test]
#[ignore = "the body of the process that `start_application` starts"]
fn application() {
    let Some(path) = std::env::var_os("APPLICATION_DATABASE") else { return };
    let connection = Connection::open(path).unwrap();
    for sql in std::io::stdin().lines() {
        eprintln!(
            "{}",
            connection.execute_batch(&sql.unwrap()).map_or_else(|error| error.to_string(), |()| "ok".into())
        );
    }
}
