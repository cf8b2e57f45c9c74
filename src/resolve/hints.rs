//! Reading a `--schema` file: SQL text, or another database.

use std::sync::Arc;

use super::resolve;
use crate::error::{Error, ErrorKind, Result};
use crate::format::{ByteSource, limits};
use crate::report::FileRole;
use crate::schema::entries_from_script;
use crate::source::{ReadOptions, Source, open_file};
use crate::survey::Hints;

pub fn read_hints(options: &ReadOptions) -> Result<Hints> {
    let (mut hints, plain) = (Hints::default(), options.for_another_file());
    let Some(path) = &options.schema else { return Ok(hints) };
    match Source::open_backup(path, &plain).and_then(|source| resolve(&Arc::new(source), &plain, &hints, &())) {
        Ok(other) => hints.add(&other.survey),
        Err(error) if error.kind() != ErrorKind::NotADatabase => return Err(error),
        Err(_) => {
            let file = open_file(path, FileRole::Backup, &plain)?;
            hints.entries = entries_from_script(&file.read(0, limits::SCRIPT_BYTES));
        }
    }
    if hints.entries.is_empty() {
        let next_step = "Give --schema a file of CREATE statements, or a database with the same tables.";
        return Err(Error::new(ErrorKind::Usage, path, "it defines no table", next_step));
    }
    Ok(hints)
}
