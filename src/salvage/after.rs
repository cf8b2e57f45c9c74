//! Runs the user's own SQL on an output.

use std::path::Path;

use rusqlite::config::DbConfig;

use super::sqlite::{Control, Db, Failure, Outcome, Statement, Target, TimeSpent, header, lift_heap_cap, quote_text};
use super::writer::Written;
use crate::error::{Error, ErrorKind, Result};
use crate::format::{Encoding, Value, quote_identifier};
use crate::schema::tokens;
use crate::source::{not_text, script_text};
use crate::words::counted;

/// Characters of a statement that a message quotes.
const QUOTED: usize = 80;
/// The settings that outlast a connection.
const KEPT_IN_THE_FILE: [&str; 8] = [
    "application_id",
    "auto_vacuum",
    "default_cache_size",
    "encoding",
    "journal_mode",
    "page_size",
    "schema_version",
    "user_version",
];

/// Runs a script in one transaction, with triggers on, and returns a line about each statement.
/// If one fails, the output stays as it was.
pub fn run(path: &Path, script_path: &Path, written: &Written) -> Result<Vec<String>> {
    let bytes = std::fs::read(script_path).map_err(|error| Error::io(script_path, "read", error))?;
    let script = script_text(&bytes);
    if script.contains('\0') || (script.contains('\u{fffd}') && std::str::from_utf8(&bytes).is_err()) {
        return Err(not_text(script_path));
    }
    let failed = |error| Error::io(path, "write", error);
    let (work_dir, time_spent) = (path.parent().unwrap_or(Path::new(".")), TimeSpent::default());
    let target = Target::new(path, path, work_dir, &time_spent).stored_by(written.codec.as_ref());
    let mut wal_mode = header::read(target).map_err(failed)?.wal_mode();
    let result = transact(target, script_path, script.as_bytes(), written).map_err(Failure::into_error);
    wal_mode = result.as_ref().ok().and_then(|run| run.wal_mode).unwrap_or(wal_mode);
    header::set_wal_mode(target, wal_mode).map_err(failed)?;
    let nothing = || vec![format!("ran nothing: {} has no statement", script_path.display())];
    result.map(|run| if run.log.is_empty() { nothing() } else { run.log })
}

#[derive(Default)]
struct Run {
    log: Vec<String>,
    /// The journal mode that the script asked for. It cannot change inside the transaction.
    wal_mode: Option<bool>,
}

fn transact(target: Target<'_>, script_path: &Path, script: &[u8], written: &Written) -> Outcome<Run> {
    lift_heap_cap();
    // The script must find and make index entries as the application does.
    let target = target.for_application(&written.application);
    let db = Db::open(target.in_dialect(written.exceptions.dialect()))?;
    db.configure(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, true)?;
    db.run("BEGIN IMMEDIATE")?;
    db.take_control();
    // The script must not turn off the journal that undoes it.
    db.keep_journal_mode();

    let (mut run, mut rest, mut line) = (Run::default(), script, 1);
    let mut nested = false;
    loop {
        let blank = rest.len() - skip_blanks(rest).len();
        line += lines(&rest[..blank]);
        rest = &rest[blank..];
        if rest.is_empty() {
            break;
        }
        let failed = |failure: Failure, sql: &[u8]| match failure.is_fatal() {
            true => failure,
            false => Error::new(
                ErrorKind::Usage,
                script_path,
                format!("line {line}: `{}` failed: {}", excerpt(sql), failure.message),
                "None of the script was applied. Mend that statement and run this again.",
            )
            .into(),
        };
        let up_to_semicolon = rest.split(|&byte| byte == b';').next().unwrap_or(rest);
        let (statement, len) =
            Statement::first_of(&db, rest, Encoding::Utf8).map_err(|f| failed(f, up_to_semicolon))?;
        let (sql, tail) = rest.split_at(len.clamp(1, rest.len()));
        let outcome = match db.take_control() {
            Some(control) => nest(&db, control, &mut nested),
            None => execute(&db, statement).map(|changed| {
                let sql = String::from_utf8_lossy(sql);
                let effect = match assignment(&sql) {
                    Some((name, mode)) if name == "journal_mode" && ["wal", "delete"].contains(&&*mode) => {
                        run.wal_mode = Some(mode == "wal");
                        "done"
                    }
                    Some((name, value)) if !has_taken(&db, &name, &value) => {
                        return run.log.push(format!("had no effect in line {line}: {}", excerpt(sql.as_bytes())));
                    }
                    Some((name, _)) if !KEPT_IN_THE_FILE.contains(&&*name) => "for this script only",
                    _ => &format!("{} changed", counted(changed, "row")),
                };
                run.log.push(format!("ran line {line}: {} ({effect})", excerpt(sql.as_bytes())));
            }),
        };
        outcome.map_err(|failure| failed(failure, sql))?;
        line += lines(sql);
        rest = tail;
    }
    db.run("COMMIT")?;
    Ok(run)
}

/// The name and the value in `PRAGMA name = value`, in lower case.
fn assignment(sql: &str) -> Option<(String, String)> {
    let words: Vec<_> = tokens(sql).filter(|token| !token.is_any(&[";", ")"])).collect();
    let at = words.iter().position(|word| word.is_any(&["=", "("])).filter(|_| words[0].is("PRAGMA"))?;
    let name = words[at - 1].unquoted().to_ascii_lowercase();
    let value = words[at + 1..].iter().map(|word| word.unquoted().to_ascii_lowercase()).collect();
    (words[at].is("=") || KEPT_IN_THE_FILE.contains(&&*name)).then_some((name, value))
}

/// Whether a setting now has this value. SQLite passes over unknown ones, and those that it cannot change just now.
fn has_taken(db: &Db, name: &str, value: &str) -> bool {
    let wanted = match value {
        "off" | "false" | "no" | "none" => "0",
        "on" | "true" | "yes" | "full" => "1",
        "incremental" => "2",
        other => other,
    };
    let mut is_taken = db
        .count(&format!("SELECT count(*) FROM pragma_pragma_list WHERE name = {}", quote_text(name)))
        .is_ok_and(|known| known > 0);
    let read_back = db.each_values(&format!("PRAGMA {}", quote_identifier(name)), |row| match row {
        [Value::Integer(now)] => is_taken = wanted.parse().ok().is_none_or(|wanted: i64| wanted == *now),
        [Value::Text(now)] => is_taken = now.eq_ignore_ascii_case(value.as_bytes()),
        _ => {}
    });
    is_taken && read_back.is_ok() && name != "journal_mode"
}

fn execute(db: &Db, mut statement: Statement<'_>) -> Outcome<u64> {
    let total = || db.count("SELECT total_changes()");
    let before = total()?;
    statement.execute(&[])?;
    Ok(if total()? == before { 0 } else { db.changes() })
}

/// The script's own transactions become savepoints within ours.
fn nest(db: &Db, control: Control, nested: &mut bool) -> Outcome<()> {
    let was_nested = std::mem::replace(nested, control == Control::Begin);
    match control {
        Control::Begin => db.run("SAVEPOINT script"),
        Control::Rollback => db.run("ROLLBACK TO script; RELEASE script"),
        Control::Commit if was_nested => db.run("RELEASE script"),
        Control::Commit => Ok(()),
    }
}

/// What follows any space, comments and empty statements.
fn skip_blanks(mut sql: &[u8]) -> &[u8] {
    loop {
        let past = |rest: &'_ [u8], end: &[u8]| memchr::memmem::find(rest, end).map_or(rest.len(), |at| at + end.len());
        sql = match sql.trim_ascii_start() {
            [b';', rest @ ..] => rest,
            [b'-', b'-', rest @ ..] => &rest[past(rest, b"\n")..],
            [b'/', b'*', rest @ ..] => &rest[past(rest, b"*/")..],
            rest => return rest,
        };
    }
}

fn lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

fn excerpt(sql: &[u8]) -> String {
    let text = String::from_utf8_lossy(sql).split_whitespace().collect::<Vec<_>>().join(" ");
    let text = text.trim_end_matches(';');
    text.char_indices().nth(QUOTED).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
