//! Looks for the reason why a full-text index fails its check, before it is taken to be out of step: its trigger may
//! index other text than the content has, and an older SQLite spells reals with fewer digits.

use super::compare::{CheckResult, compare_with, read_terms};
use super::text::{Feeds, Text, define_unicode_case, spells_reals};
use super::{Search, VIEW_STEPS_PER_BYTE, coverage, option};
use crate::format::quote_identifier;
use crate::salvage::sqlite::{Db, Dialect, Outcome, Target, list};

/// What the index is, if it is not out of step.
pub(super) fn explain(target: Target<'_>, search: Search<'_>) -> Outcome<Option<CheckResult>> {
    try_to_explain(target, search).or_else(|failure| failure.survive().map(|_| None))
}

fn open(target: Target<'_>) -> Outcome<Db> {
    let db = Db::draft(target)?;
    define_unicode_case(&db)?;
    db.budget(VIEW_STEPS_PER_BYTE).map(|()| db)
}

fn try_to_explain(target: Target<'_>, search: Search<'_>) -> Outcome<Option<CheckResult>> {
    let (db, content) = (open(target)?, Text::of_content(search));
    let feeds = Feeds::of(&db, search)?;
    // Each text, and whether its reals have the old spelling. The first is the one that has failed.
    let mut variants = Vec::new();
    for text in [content.as_ref()].into_iter().chain(feeds.texts.iter().chain(&feeds.overridden).map(Some)) {
        db.budget(VIEW_STEPS_PER_BYTE)?;
        variants.push((text, false));
        variants.extend(spells_reals(&db, search, text)?.then_some((text, true)));
    }
    for &(text, is_old) in &variants[1..] {
        let draft = open(target.in_dialect(if is_old { Dialect::OLD_NUMBERS } else { Dialect::default() }))?;
        match compare_with(&draft, search, text) {
            Ok(_) => return Ok(Some(CheckResult::Sound)),
            Err(failure) => drop(failure.survive()?),
        }
    }

    let Some(content) = content.as_ref().filter(|_| variants.len() > 1 || feeds.has_unknown_text) else {
        return Ok(None);
    };
    db.budget(VIEW_STEPS_PER_BYTE)?;
    if search.is_fts5() { search.check_fts5(&db, false) } else { read_terms(&db, search).map(drop) }?;
    let covered = coverage::covered(&db, search)?.unwrap_or("1".to_owned());
    if !lists_the_rows(&db, search, content, &covered)? {
        return Ok(None);
    } else if feeds.has_unknown_text {
        return Ok(Some(CheckResult::Unchecked(
            "a trigger gives it text that cannot be computed again here".to_owned(),
        )));
    }
    let variants: Vec<_> = variants.into_iter().filter_map(|(text, is_old)| Some((text?, is_old))).collect();
    Ok(is_mixture(&db, search, &variants, &covered)?.then(|| match search.is_fts5() {
        true => CheckResult::Sound,
        false => {
            CheckResult::Unchecked("its rows were indexed in two ways, so only its terms were compared".to_owned())
        }
    }))
}

/// Whether the index has the rows that it should cover and no others, as far as it keeps a list of them.
fn lists_the_rows(db: &Db, search: Search<'_>, content: &Text, covered: &str) -> Outcome<bool> {
    if search.shadow("docsize").is_none() {
        return Ok(true);
    }
    let listed = format!("SELECT rowid FROM {}", search.shadow_sql("docsize"));
    let wanted = format!("SELECT {} FROM {} WHERE {covered}", content.rowid, content.from);
    Ok(db.count(&format!("SELECT EXISTS ({listed} EXCEPT {wanted}) OR EXISTS ({wanted} EXCEPT {listed})"))? == 0)
}

/// Whether the index has no term that none of the variants gives, and every term that all give. That is what a
/// `rebuild` of the application's leaves, if its trigger has indexed rows since.
fn is_mixture(db: &Db, search: Search<'_>, variants: &[(&Text, bool)], covered: &str) -> Outcome<bool> {
    let terms_of = |number: usize, database: &str, table: &str| {
        let (module, fields) = match search.is_fts5() {
            true => (format!("fts5vocab({database}, {table}, instance)"), "term, col, doc"),
            // FTS4 does not tell which rows have a term.
            false => (format!("fts4aux({database}, {table})"), "term, col"),
        };
        db.run(&format!("CREATE VIRTUAL TABLE temp.salvage_terms_{number} USING {module}"))?;
        Outcome::Ok(format!("SELECT {fields} FROM temp.salvage_terms_{number}"))
    };
    let is_kept = |argument: &&String| {
        ["content", "content_rowid", "languageid"].iter().all(|key| option(argument, key).is_none())
    };
    let arguments = list(search.table.arguments.iter().filter(is_kept), String::clone);
    let columns = list(&search.table.columns, |column| quote_identifier(column));
    let (module, key) = if search.is_fts5() { ("fts5", "rowid") } else { ("fts4", "docid") };

    // Only temporary tables are written, and those may be large.
    db.run("PRAGMA cache_spill = ON")?;
    let mut possible = Vec::new();
    for (number, &(text, is_old)) in (1..).zip(variants) {
        let table = format!("salvage_variant_{number}");
        db.budget(VIEW_STEPS_PER_BYTE)?;
        db.execute(format!("CREATE VIRTUAL TABLE temp.{table} USING {module}({arguments}, content='')"))?;
        db.use_old_digits(is_old);
        db.execute(format!("INSERT INTO temp.{table}({key}, {columns}) {} ORDER BY 1", text.query(covered)))?;
        // The terms are written out at a savepoint.
        db.run("SAVEPOINT salvage; RELEASE salvage")?;
        possible.push(terms_of(number, "temp", &table)?);
    }
    let found = terms_of(0, "main", &quote_identifier(search.name))?;
    db.budget(VIEW_STEPS_PER_BYTE)?;
    let (surplus, lacking) = (possible.join(" EXCEPT "), possible.join(" INTERSECT "));
    Ok(db.count(&format!("SELECT EXISTS ({found} EXCEPT {surplus}) OR EXISTS ({lacking} EXCEPT {found})"))? == 0)
}
