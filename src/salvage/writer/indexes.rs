//! Fills the indexes that could not be copied.

use super::Attempt;
use super::tree::{Guess, Trees};
use crate::format::{Encoding, Value, quote_identifier};
use crate::salvage::expressions::{bracket, can_evaluate, is_stored, part_sql};
use crate::salvage::sqlite::{Db, Outcome, Streams, list};
use crate::schema::{Collation, Entry, Index, ObjectId};

/// Builds an index from its table's rows.
pub fn rebuild(db: &Db, entry: &Entry, encoding: Encoding) -> Outcome<()> {
    run_on(db, "REINDEX", entry, encoding)
}

pub fn discard(db: &Db, entry: &Entry, encoding: Encoding) -> Outcome<()> {
    db.stub_collations()?;
    run_on(db, "DROP INDEX", entry, encoding)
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

/// Fills an index that needs a collation or function of the application's. The surviving entries whose rows came
/// back keep their order and their values; each other row gets an entry at a guessed place.
/// Returns how many were guessed, or `None` if that is not known.
pub fn merge(
    attempt: &Attempt<'_>,
    trees: &Trees<'_>,
    plain: &Db,
    id: ObjectId,
    index: &Index,
    root: u32,
) -> Outcome<Option<u64>> {
    let (db, schema) = (trees.db, attempt.schema());
    let (name, width) = (schema.name(index.table), index.parts.len());
    let Some(table) = schema.table(index.table) else { return Ok(None) };
    let known = |part| part_sql(table, part).filter(|sql| is_stored(table, part) || can_evaluate(plain, name, sql));
    let parts: Vec<_> = index.parts.iter().map(known).collect();
    let filter = index.filter.as_deref().map_or("1".to_owned(), bracket);
    let filter = Some(filter).filter(|filter| index.filter.is_none() || can_evaluate(plain, name, filter));
    let comparable: Vec<_> = (0..width).filter(|&at| parts[at].is_some()).collect();
    if comparable.is_empty() {
        return Ok(None);
    }
    let (all, shared) = (list(0..width, |at| format!("c{at}")), list(&comparable, |at| format!("c{at}")));
    let same = comparable.iter().map(|at| format!("old.c{at} IS new.c{at}")).collect::<Vec<_>>().join(" AND ");

    db.run(&format!("CREATE TEMP TABLE salvage_old({all}); CREATE TEMP TABLE salvage_new({all})"))?;
    let (mut loader, mut position) = (trees.loader_of("temp.salvage_old", width, true), 0);
    attempt.contents.each_entry(id, |entry: &[Value<'_>]| {
        position += 1;
        loader.push(Some(position), entry)
    })?;
    loader.finish()?;
    db.execute(format!(
        "INSERT INTO temp.salvage_new SELECT {} FROM main.{} NOT INDEXED WHERE {}",
        list(&parts, |part| part.clone().unwrap_or("NULL".to_owned())),
        quote_identifier(name),
        filter.as_deref().unwrap_or("1"),
    ))?;
    db.run(&format!(
        "CREATE INDEX temp.salvage_old_key ON salvage_old({shared});
         CREATE INDEX temp.salvage_new_key ON salvage_new({shared});
         INSERT OR IGNORE INTO {} SELECT * FROM temp.salvage_old AS kept
         WHERE kept.rowid IN (SELECT min(old.rowid) FROM temp.salvage_old AS old JOIN temp.salvage_new AS new ON {same}
                              GROUP BY new.rowid)
         ORDER BY kept.rowid",
        trees.imposter(root, width, Some(&index.parts), None)?,
    ))?;
    let mut guessed = None;
    if filter.is_some() {
        let imposter = trees.imposter(root, width, Some(&index.parts), Some(guess(db, index)?))?;
        guessed = Some(db.execute(format!(
            "INSERT OR IGNORE INTO {imposter} SELECT * FROM temp.salvage_new AS new
             WHERE NOT EXISTS (SELECT 1 FROM temp.salvage_old AS old WHERE {same})"
        ))?);
    }
    db.run("DROP TABLE temp.salvage_old; DROP TABLE temp.salvage_new")?;
    Ok(guessed)
}

/// The collation that the fewest neighbours among the surviving entries contradict.
fn guess(db: &Db, index: &Index) -> Outcome<Guess> {
    let Some(at) = index.parts.iter().position(|part| matches!(part.collation, Collation::Custom(_))) else {
        return Ok(Guess::Bytes);
    };
    let same_prefix: String = (0..at).map(|before| format!(" AND a.c{before} IS b.c{before}")).collect();
    let out_of_order = if index.parts[at].descending { "<" } else { ">" };
    let contradictions = |guess: Guess| {
        db.count(&format!(
            "SELECT count(*) FROM temp.salvage_old AS a JOIN temp.salvage_old AS b ON b.rowid = a.rowid + 1
             WHERE a.c{at} {out_of_order} b.c{at} COLLATE {}{same_prefix}",
            guess.collation()
        ))
    };
    Ok(if contradictions(Guess::NoCase)? < contradictions(Guess::Bytes)? { Guess::NoCase } else { Guess::Bytes })
}
