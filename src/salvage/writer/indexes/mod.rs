//! Fills the indexes that could not be copied, and judges the copies that the bundled SQLite objects to.
//!
//! An index of plain columns under SQLite's own collations is simply built again. Any other depends on how the
//! application's SQLite computes, and the entries that survive are the evidence of that.

mod definition;
mod difference;
mod order;
mod rebuild;
mod trial;

use definition::IndexSql;

use super::load::Loaded;
use super::{Attempt, Faults, Written};
use crate::finding::{Code, Finding};
use crate::format::{Encoding, quote_identifier};
use crate::salvage::expressions::{is_self_contained, only_copies};
use crate::salvage::sqlite::{Db, Dialect, Failure, OVER_BUDGET, Outcome};
use crate::salvage::verify::{IndexException, ROW_STEPS_PER_BYTE};
use crate::schema::{Entry, Index, ObjectId};

const NOCASE_DOUBT: &str = "no entry that survives shows whether the application's NOCASE folds more than ASCII";

/// What is known of an index once it is filled.
#[derive(Default)]
struct Filled {
    exception: Option<IndexException>,
    /// Why it may be wrong for the application.
    doubt: Option<String>,
    /// No check here can tell whether its keys are unique.
    is_uncheckable: bool,
}

/// Fills every index that is still empty.
pub fn fill(attempt: &Attempt<'_>, loaded: &Loaded, written: &mut Written, faults: &mut Faults) -> Outcome<()> {
    if loaded.unfilled.is_empty() {
        return Ok(());
    }
    let (schema, open) = (attempt.schema(), || attempt.reopen(Dialect::default()));
    let (plain, stubbed, mut given_up) = (open()?, open()?, Vec::new());
    stubbed.stub_collations()?;
    for (id, index) in loaded.unfilled.iter().filter_map(|&id| Some((id, schema.index(id)?))) {
        match fill_one(attempt, loaded, (&plain, &stubbed), id, index) {
            Ok(filled) => {
                faults.unverifiable.extend((filled.is_uncheckable && index.unique).then_some(index.table));
                record(id, schema.name(id), filled, written);
            }
            Err(failure) if failure.is_over_budget() && schema.object(id).entry.sql.is_some() => given_up.push(id),
            Err(failure) => faults.tables.extend(failure.survive().map(|_| [index.table])?),
        }
        attempt.progress.advance(1);
    }
    // An empty index would hide its table's rows. It goes last, as dropping one can move other roots.
    for id in given_up {
        let db = open()?;
        db.stub_collations()?;
        run_on(&db, "DROP INDEX", &schema.object(id).entry, attempt.encoding())?;
        let message = format!("Index {} was left out, because {OVER_BUDGET}. Create it again.", schema.name(id));
        written.findings.push(Finding::new(Code::SchemaRowDropped, message).owner(schema.name(id)).loss_if(true));
    }
    Ok(())
}

/// `plain` is a connection without stand-ins, and `stubbed` one with them.
fn fill_one(
    attempt: &Attempt<'_>,
    loaded: &Loaded,
    (plain, stubbed): (&Db, &Db),
    id: ObjectId,
    index: &Index,
) -> Outcome<Filled> {
    let (schema, entry) = (attempt.schema(), &attempt.schema().object(id).entry);
    let Some(table) = schema.table(index.table) else { return Ok(Filled::default()) };
    let db = if is_self_contained(table, index) { stubbed } else { plain };
    db.budget(ROW_STEPS_PER_BYTE)?;
    let lack = db.lacks(&format!("REINDEX main.{}", quote_identifier(&entry.name)));
    let sql = IndexSql::new(db, schema, id, loaded.with_short_records.contains(&index.table))?;
    match (sql, lack) {
        (Some(sql), lack) if lack.is_some() || sql.computes() => rebuild::from_survivors(attempt, loaded, &sql, lack),
        (None, Some(lack)) => Ok(Filled { doubt: Some(lack), is_uncheckable: true, ..Filled::default() }),
        (sql, _) => {
            run_on(db, "REINDEX", entry, attempt.encoding())?;
            let is_in_doubt = sql.map_or(Ok(false), |sql| order::nocase_is_in_doubt(attempt, db, &sql))?;
            Ok(Filled { doubt: is_in_doubt.then(|| NOCASE_DOUBT.to_owned()), ..Filled::default() })
        }
    }
}

fn record(id: ObjectId, name: &str, filled: Filled, written: &mut Written) {
    let statement = format!("REINDEX {};", quote_identifier(name));
    written.exceptions.indexes.extend(filled.exception.map(|exception| (name.to_owned(), exception)));
    if let Some(doubt) = filled.doubt {
        written.warnings.push(format!(
            "Index {name} was rebuilt, but may be wrong for the application ({doubt}). Before you rely on it, have \
             the application's own SQLite run: {statement}"
        ));
        written.leave_to_application(id, name, &doubt, Some(statement));
    }
}

/// What a sound index that was copied turns out to be.
pub enum Copied {
    /// This test has nothing to say of it.
    Unremarkable,
    Explained(IndexException),
    Drifted,
}

/// Holds a copied index against its table, in each dialect that may be the application's.
pub fn judge_copy(attempt: &Attempt<'_>, loaded: &Loaded, id: ObjectId) -> Outcome<Copied> {
    let schema = attempt.schema();
    let Some((index, table)) = schema.index(id).and_then(|index| Some((index, schema.table(index.table)?))) else {
        return Ok(Copied::Unremarkable);
    };
    let has_short_records = loaded.with_short_records.contains(&index.table);
    if only_copies(table, index) && !has_short_records {
        return Ok(Copied::Unremarkable);
    }
    let open = |dialect| {
        let db = Db::draft(attempt.target.in_dialect(dialect))?;
        // Only temporary tables are written, and those may be large.
        db.run("PRAGMA cache_spill = ON").map(|()| db)
    };
    let judge = || {
        let plain = open(Dialect::default())?;
        plain.budget(ROW_STEPS_PER_BYTE)?;
        let is_checkable = is_self_contained(table, index)
            || plain.lacks(&format!("REINDEX main.{}", quote_identifier(schema.name(id)))).is_none();
        let sql = IndexSql::new(&plain, schema, id, has_short_records)?;
        let Some(sql) = sql.filter(|sql| is_checkable && sql.computes()) else { return Ok(Copied::Unremarkable) };
        let best = trial::best(attempt, &sql, &open, true)?;
        Ok(match best.exception() {
            _ if best.dropped + best.missing_unexplained > 0 => Copied::Drifted,
            None if best.missing > 0 => Copied::Explained(IndexException::Kept),
            exception => exception.map_or(Copied::Unremarkable, Copied::Explained),
        })
    };
    judge().or_else(|failure: Failure| failure.survive().map(|_| Copied::Unremarkable))
}

/// The name need not be valid UTF-8.
fn run_on(db: &Db, command: &str, entry: &Entry, encoding: Encoding) -> Outcome<()> {
    let name = entry.raw.as_ref().filter(|_| encoding == Encoding::Utf8).map_or(entry.name.as_bytes(), |raw| &raw[0]);
    let mut sql = format!("{command} main.\"").into_bytes();
    for &byte in name {
        sql.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
    }
    sql.push(b'"');
    db.execute(sql).map(drop)
}
