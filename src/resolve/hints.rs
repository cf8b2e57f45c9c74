//! Reading a `--schema` file: SQL text, or another database.

use std::sync::Arc;

use super::resolve;
use crate::error::{Error, ErrorKind, Result};
use crate::format::{ByteSource, limits};
use crate::report::FileRole;
use crate::schema::{Script, read_script};
use crate::source::{ReadOptions, Source, not_text, open_file, script_text};
use crate::survey::Hints;

pub fn read_hints(options: &ReadOptions) -> Result<Hints> {
    let (mut hints, plain) = (Hints::default(), options.for_another_file());
    let Some(path) = &options.schema else { return Ok(hints) };
    match Source::open_backup(path, &plain).and_then(|source| resolve(&Arc::new(source), &plain, &hints, &())) {
        Ok(other) => hints.add(&other.survey),
        Err(error) if error.kind() != ErrorKind::NotADatabase => return Err(error),
        Err(_) => {
            let file = open_file(path, FileRole::Backup, &plain)?;
            let text = script_text(&file.read(0, limits::SCRIPT_BYTES));
            let Script { entries, unread } = read_script(&text);
            if entries.is_empty() && text.contains('\0') {
                return Err(not_text(path));
            }
            hints.entries = entries;
            hints.unread = unread.iter().map(|it| format!("--schema {}, {it}", path.display())).collect();
        }
    }
    if hints.entries.is_empty() {
        let next_step = "Give --schema a file of CREATE statements, or a database with the same tables.";
        let why = hints.unread.first().map(|it| format!(" ({it})")).unwrap_or_default();
        return Err(Error::new(ErrorKind::Usage, path, format!("it defines no table{why}"), next_step));
    }
    Ok(hints)
}
