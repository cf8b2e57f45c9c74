//! Runs the user's own SQL on an output.

use std::path::Path;
use std::sync::mpsc;

use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, TransactionOperation};

use super::sqlite::{Db, Failure, Outcome, Statement, Target, TimeSpent, header, lift_heap_cap};
use super::writer::Written;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Encoding;

/// Characters of a statement that a message quotes.
const QUOTED: usize = 80;

/// Runs a script in one transaction, with triggers on, and returns a line about each statement.
/// If one fails, the output stays as it was.
pub fn run(path: &Path, script_path: &Path, written: &Written) -> Result<Vec<String>> {
    let bytes = std::fs::read(script_path).map_err(|error| Error::io(script_path, "read", error))?;
    let script = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => Encoding::Utf16Le.decode(rest).into_owned().into_bytes(),
        [0xfe, 0xff, rest @ ..] => Encoding::Utf16Be.decode(rest).into_owned().into_bytes(),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => rest.to_vec(),
    };
    if script.contains(&0) {
        return Err(Error::new(
            ErrorKind::Usage,
            script_path,
            "it is not SQL text",
            "Check the path given to --after.",
        ));
    }
    let failed = |error| Error::io(path, "write", error);
    let wal_mode = header::read(path).map_err(failed)?.wal_mode();
    header::set_wal_mode(path, false).map_err(failed)?;
    let result = transact(path, script_path, &script, written).map_err(Failure::into_error);
    header::set_wal_mode(path, wal_mode).map_err(failed)?;
    result
}

fn transact(path: &Path, script_path: &Path, script: &[u8], written: &Written) -> Outcome<Vec<String>> {
    lift_heap_cap();
    let work_dir = path.parent().unwrap_or(Path::new("."));
    let time_spent = TimeSpent::default();
    // The script must find and make index entries as the application does.
    let target = Target::new(path, path, work_dir, &time_spent).for_application(&written.application);
    let mut db = Db::open(target.in_dialect(written.exceptions.dialect()))?;
    db.configure(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, true)?;
    db.run("BEGIN IMMEDIATE")?;
    let (sender, controls) = mpsc::channel();
    db.authorize(move |action| {
        if let AuthAction::Transaction { operation } = action {
            sender.send(*operation).ok();
        }
        // The script must not turn off the journal that undoes it.
        !matches!(action, AuthAction::Pragma { pragma_name, .. } if pragma_name.eq_ignore_ascii_case("journal_mode"))
    })?;

    let (mut log, mut rest, mut line) = (Vec::new(), script, 1);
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
        let outcome = match controls.try_iter().last() {
            Some(control) => nest(&db, control, &mut nested),
            None => execute(&db, statement).map(|changed| {
                log.push(format!(
                    "line {line}: {} ({changed} {} changed)",
                    excerpt(sql),
                    if changed == 1 { "row" } else { "rows" }
                ))
            }),
        };
        outcome.map_err(|failure| failed(failure, sql))?;
        line += lines(sql);
        rest = tail;
    }
    db.run("COMMIT")?;
    Ok(log)
}

fn execute(db: &Db, mut statement: Statement<'_>) -> Outcome<u64> {
    let total = || db.count("SELECT total_changes()");
    let before = total()?;
    statement.execute(&[])?;
    Ok(if total()? == before { 0 } else { db.changes() })
}

/// The script's own transactions become savepoints within ours.
fn nest(db: &Db, control: TransactionOperation, nested: &mut bool) -> Outcome<()> {
    let was_nested = std::mem::replace(nested, control == TransactionOperation::Begin);
    match control {
        TransactionOperation::Begin => db.run("SAVEPOINT script"),
        TransactionOperation::Rollback => db.run("ROLLBACK TO script; RELEASE script"),
        _ if was_nested => db.run("RELEASE script"),
        _ => Ok(()),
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
