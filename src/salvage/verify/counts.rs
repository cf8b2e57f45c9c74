//! Counts each table's rows, and those that lack their parent.

use std::collections::BTreeMap;

use super::{Checks, ROW_STEPS_PER_BYTE};
use crate::format::quote_identifier;
use crate::report::ForeignKeyViolation;
use crate::salvage::search::VIEW_STEPS_PER_BYTE;
use crate::salvage::sqlite::{Db, Outcome, Target, lossy_text};
use crate::schema::Schema;

/// Rowids that are listed for each broken foreign key.
const SAMPLE: usize = 10;

pub fn check(target: Target<'_>, schema: &Schema) -> Outcome<Checks> {
    let mut checks = Checks::default();
    // A stand-in collation does for counting, but would miss parents.
    let (counter, plain) = (Db::draft(target)?, Db::draft(target)?);
    counter.stub_collations()?;
    plain.budget(ROW_STEPS_PER_BYTE)?;
    for (id, object) in schema.objects().filter(|(_, object)| object.entry.kind == "table") {
        let name = &object.entry.name;
        counter.budget(VIEW_STEPS_PER_BYTE)?;
        match counter.count(&format!("SELECT count(*) FROM main.{} NOT INDEXED", quote_identifier(name))) {
            Ok(rows) => drop(checks.rows.insert(name.clone(), rows)),
            Err(failure) => drop(failure.survive()?),
        }
        if schema.table(id).is_some_and(|table| !table.foreign_keys.is_empty()) {
            match orphans(&plain, name) {
                Ok(violations) => checks.violations.extend(violations),
                Err(failure) => {
                    checks.unchecked.push(format!("foreign keys of {name}: {}", failure.survive()?.message))
                }
            }
        }
    }
    Ok(checks)
}

fn orphans(db: &Db, table: &str) -> Outcome<Vec<ForeignKeyViolation>> {
    let mut by_key = BTreeMap::new();
    db.each(&format!("PRAGMA main.foreign_key_check({})", quote_identifier(table)), |row| {
        let parent = lossy_text(row, 2)?.unwrap_or_default();
        let new = || ForeignKeyViolation { table: table.to_owned(), parent, rows: 0, rowids: Vec::new() };
        let violation = by_key.entry(row.get::<_, i64>(3)?).or_insert_with(new);
        violation.rows += 1;
        if violation.rowids.len() < SAMPLE {
            violation.rowids.extend(row.get::<_, Option<i64>>(1)?);
        }
        Ok(())
    })?;
    Ok(by_key.into_values().collect())
}
