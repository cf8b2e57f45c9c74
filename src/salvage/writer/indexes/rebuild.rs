//! Fills an index that depends on the application's SQLite. The survivors stay, and decide how the rest is computed.

use super::definition::IndexSql;
use super::difference::has_long_real;
use super::order::{self, Evidence};
use super::trial::{self, Best, COMPUTED, KEPT};
use super::{Filled, NOCASE_DOUBT};
use crate::plan::IndexState;
use crate::salvage::sqlite::{Outcome, list};
use crate::salvage::verify::{IndexException, ROW_STEPS_PER_BYTE};
use crate::salvage::writer::Attempt;
use crate::salvage::writer::load::Loaded;
use crate::salvage::writer::tree::{Sorting, Trees};

/// If at least this many survivors have other values than ours, and they are the majority, it is more likely that the
/// application's function is another than that so many rows have changed.
const LEAST_SYSTEMATIC: u64 = 8;

/// `lack` is what SQLite says that it lacks for this index.
pub fn from_survivors(
    attempt: &Attempt<'_>,
    loaded: &Loaded,
    sql: &IndexSql<'_>,
    lack: Option<String>,
) -> Outcome<Filled> {
    let best = trial::best(attempt, sql, &|dialect| attempt.reopen(dialect), false)?;
    let is_sound = attempt.contents.index_state(sql.id) != IndexState::Damaged;
    let is_in_order = write(attempt, sql, &best, loaded.roots[&sql.id], is_sound)?;

    let lacks_function = sql.filter.is_none() || sql.parts.contains(&None);
    // An entry whose value cannot be computed is kept unseen, and may be that of the row before it was damaged.
    let may_be_outdated = lacks_function && loaded.with_notes.contains(&sql.index.table);
    // Without its filter, only a sound tree shows that the rows which it does not list were never in it.
    let lacks_entries = best.missing > 0 && lacks_function && !(is_sound && sql.filter.is_none());
    let doubt = if lacks_entries || may_be_outdated {
        lack.clone().or_else(|| Some("it needs a function that is not here".to_owned()))
    } else if !is_in_order {
        lack.as_ref().map(|lack| format!("{lack}, and the entries that survive do not show how that sorts"))
    } else if lacks_function || best.missing == 0 {
        None
    } else if order::nocase_is_in_doubt(attempt, &best.db, sql)? {
        Some(NOCASE_DOUBT.to_owned())
    } else {
        doubt_about_values(attempt, sql, &best)?.map(str::to_owned)
    };
    let exception = best.exception().filter(|_| lack.is_none());
    let is_uncheckable = lack.is_some() || exception == Some(IndexException::Kept);
    Ok(Filled { exception, doubt, is_uncheckable })
}

/// Why the entries that were computed may not be those of the application.
fn doubt_about_values(attempt: &Attempt<'_>, sql: &IndexSql<'_>, best: &Best) -> Outcome<Option<&'static str>> {
    // The JSON functions and `quote` spell reals in their own ways, which no dialect changes.
    let has_long_reals = |table| {
        let mut found = false;
        let query =
            format!("SELECT NULL{} FROM {table}", sql.computed.iter().map(|at| format!(", c{at}")).collect::<String>());
        best.db.each_values(&query, |values| found |= values.iter().any(has_long_real)).map(|()| found)
    };
    let has_rival_version = best.rivals.iter().any(|rival| rival.overrides() == best.dialect.overrides());
    // A `like` or `log` of the application's is too rare to be suspected without a sign, and any other `lower` would
    // have come with its extensions.
    let has_rival_case = best.rivals.iter().any(|rival| rival.unicode_case != best.dialect.unicode_case)
        && attempt.target.application.extensions.is_empty();
    // A row that has lost a value gives another entry than it had.
    let contradicted =
        best.contradicted.saturating_sub(attempt.contents.table_state(sql.index.table).rows_with_unknown_values);
    Ok(if best.inexact > 0 || contradicted >= LEAST_SYSTEMATIC.max(best.kept) {
        Some("entries that survive have other values than are computed here")
    } else if best.kept > 0 && best.fewest_missing.is_some_and(|fewest| best.missing >= 2 * fewest + LEAST_SYSTEMATIC) {
        // It would be chance indeed if the damage had taken just the entries about which the dialects differ.
        Some("the entries that survive suggest that the application's WHERE admits fewer rows")
    } else if has_rival_case {
        Some("no entry that survives shows whether the application's lower and upper change more than ASCII")
    } else if best.missing > best.missing_unexplained {
        Some("versions of SQLite read the DEFAULT of one of its columns differently")
    } else if has_rival_version || has_long_reals(COMPUTED)? && !has_long_reals(KEPT)? {
        Some(
            "versions of SQLite compute it differently, and no entry that survives shows which one the application has",
        )
    } else {
        None
    })
}

/// Puts the entries into the tree at `root`. Returns whether their order is known to be the application's.
fn write(attempt: &Attempt<'_>, sql: &IndexSql<'_>, best: &Best, root: u32, is_sound: bool) -> Outcome<bool> {
    let (db, parts, settings) = (&best.db, sql.index.parts.as_slice(), attempt.contents.settings());
    let trees = Trees::new(db, &settings, None);
    let all = list(0..parts.len(), |at| format!("c{at}"));
    let kept = format!("SELECT {all} FROM {KEPT} ORDER BY rowid");
    // Without its filter, nothing says which of the other rows belong in the index.
    let computed = format!("SELECT {all} FROM {COMPUTED} WHERE {}", u8::from(sql.filter.is_some()));
    let sorted = |sorting| {
        let order = list(parts.iter().enumerate(), |(at, part)| format!("c{at} {}", trees.order(part, sorting)));
        format!("SELECT * FROM (SELECT {all} FROM {KEPT} UNION ALL {computed}) ORDER BY {order}")
    };
    let insert = |sorting, entries: &str| {
        db.budget(ROW_STEPS_PER_BYTE)?;
        let imposter = trees.imposter(root, parts.len(), Some(parts), sorting)?;
        db.run(&format!("INSERT OR IGNORE INTO {imposter} {entries}"))
    };
    if !sql.lacks_collation {
        return insert(Sorting::Declared, &sorted(Sorting::Declared)).map(|()| true);
    }

    let evidence = |query: &str| {
        db.budget(ROW_STEPS_PER_BYTE)?;
        Evidence::of(db, query, parts, settings.ignores_desc)
    };
    let (mut survivors, is_whole) = (evidence(&kept)?, best.missing == 0 || sql.filter.is_none());
    if !is_whole {
        survivors.add_other_trees(attempt, sql)?;
    }
    let (order, is_borne_out) = survivors.likeliest();
    let likely = Sorting::Likely(order);
    if is_borne_out && !is_whole {
        insert(likely, &sorted(likely))?;
        return Ok(survivors.vouches_for(&evidence(&sorted(likely))?));
    }
    insert(Sorting::AsInserted, &kept)?;
    insert(likely, &computed)?;
    // Pages that were cut off from their tree come back in an order that is only a guess.
    Ok(is_whole && (is_sound || is_borne_out))
}
