//! Checks a virtual table against its content, on a draft of the output.

use super::compare::{CheckResult, compare_with, read_terms};
use super::text::Text;
use super::{Search, VIEW_STEPS_PER_BYTE, coverage, explain, geopoly};
use crate::format::{Encoding, quote_identifier};
use crate::salvage::sqlite::{Db, Failure, Outcome, Target, lossy_text, quote_text};
use crate::schema::{Content, Module, ObjectId, Schema};

pub fn check(draft: &Db, target: Target<'_>, schema: &Schema, id: ObjectId) -> Outcome<CheckResult> {
    let Some(search) = Search::new(schema, id) else { return Ok(CheckResult::Sound) };
    draft.budget(VIEW_STEPS_PER_BYTE)?;
    let outcome = match (&search.table.module, &search.table.content) {
        (Module::Other(_), _) if !target.application.extensions.is_empty() => of_extension(draft, search),
        (Module::Other(_), _) => {
            draft.prepare(&format!("SELECT 1 FROM {}", search.sql()), Encoding::Utf8).map(|_| CheckResult::Sound)
        }
        (Module::RTree | Module::RTreeI32, _) => rtree(draft, search),
        (Module::Geopoly, _) => match geopoly::declare_as_rtree(draft, search).and_then(|()| rtree(draft, search)) {
            // Its boxes are made again from the shapes.
            Ok(CheckResult::Altered(reason)) => Ok(CheckResult::Unsound(reason)),
            other => other,
        },
        (Module::Fts3 | Module::Fts4, Content::None) => read_terms(draft, search),
        (Module::Fts5, _) if let Some(reason) = missing_tokenizer(draft, search) => {
            let terms = draft.run(&coverage::terms(search));
            terms
                .and_then(|()| draft.count("SELECT count(*) FROM temp.salvage_terms"))
                .map(|_| CheckResult::Unchecked(reason))
        }
        (_, Content::External { .. }) => external(draft, search),
        _ => compare_with(draft, search, None),
    };
    match outcome.or_else(result_of)? {
        CheckResult::Unsound(reason) if search.is_full_text() => {
            Ok(explain::explain(target, search)?.unwrap_or(CheckResult::Unsound(reason)))
        }
        result => Ok(result),
    }
}

/// Has a module that the user supplies read its table, and run its own check if it has one.
fn of_extension(draft: &Db, search: Search<'_>) -> Outcome<CheckResult> {
    draft.count(&format!("SELECT count(*) FROM {}", search.sql()))?;
    let mut complaint = None;
    draft.each(&format!("PRAGMA main.integrity_check({})", quote_identifier(search.name)), |row| {
        complaint = complaint.take().or(lossy_text(row, 0)?.filter(|line| line != "ok"));
        Ok(())
    })?;
    Ok(complaint.map_or(CheckResult::Sound, CheckResult::Unsound))
}

fn result_of(failure: Failure) -> Outcome<CheckResult> {
    let failure = failure.survive()?;
    Ok(if failure.is_corruption() {
        CheckResult::Unsound(failure.message)
    } else {
        CheckResult::Unchecked(failure.message)
    })
}

/// FTS5 looks for its tokenizer only when it first has text to split.
fn missing_tokenizer(draft: &Db, search: Search<'_>) -> Option<String> {
    let query = format!("SELECT rowid FROM {}('a') LIMIT 1", search.sql());
    draft.each(&query, |_| Ok(())).err().map(|failure| failure.message).filter(|message| message.contains("tokenizer"))
}

fn rtree(draft: &Db, search: Search<'_>) -> Outcome<CheckResult> {
    draft.prepare(&format!("SELECT 1 FROM {}", search.sql()), Encoding::Utf8)?;
    let answer: String = draft.value(&format!("SELECT rtreecheck('main', {})", quote_text(search.name)))?;
    if let Some(bounds) = answer.lines().find(|line| line.starts_with("Dimension ")) {
        return Ok(CheckResult::Altered(bounds.to_owned()));
    }
    Ok(answer
        .lines()
        .next()
        .filter(|&line| line != "ok")
        .map_or(CheckResult::Sound, |line| CheckResult::Unsound(line.to_owned())))
}

fn external(draft: &Db, search: Search<'_>) -> Outcome<CheckResult> {
    match compare_with(draft, search, Text::of_content(search).as_ref()).or_else(result_of)? {
        CheckResult::Unchecked(reason) if search.is_fts5() => {
            draft.budget(VIEW_STEPS_PER_BYTE)?;
            search
                .check_fts5(draft, false)
                .map(|()| CheckResult::Unchecked(format!("its content cannot be read: {reason}")))
        }
        result => Ok(result),
    }
}
