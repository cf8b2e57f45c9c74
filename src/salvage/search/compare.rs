//! Has a full-text table compare its index with a given text.

use super::text::Text;
use super::{Search, coverage, option};
use crate::format::quote_identifier;
use crate::salvage::sqlite::{Db, Outcome, list};
use crate::schema::Content;

pub enum CheckResult {
    Sound,
    /// It could not be checked, or only in part, for this reason.
    Unchecked(String),
    Unsound(String),
    /// The fault lies in data that a rebuild can only take over as it is.
    Altered(String),
}

/// FTS4 can check an index only against its text.
pub(super) fn read_terms(draft: &Db, search: Search<'_>) -> Outcome<CheckResult> {
    draft.run(&format!(
        "CREATE VIRTUAL TABLE temp.salvage_aux USING fts4aux(main, {})",
        quote_identifier(search.name)
    ))?;
    draft.count("SELECT count(*) FROM temp.salvage_aux")?;
    Ok(CheckResult::Unchecked("it has no content to compare its terms with".to_owned()))
}

/// Runs the table's own check against `text`, or against content of its own.
pub(super) fn compare_with(draft: &Db, search: Search<'_>, text: Option<&Text>) -> Outcome<CheckResult> {
    text.map_or(Ok(()), |text| point_at(draft, search, text))?;
    if search.is_fts5() { search.check_fts5(draft, true) } else { search.command(draft, "integrity-check") }?;
    Ok(CheckResult::Sound)
}

/// For this draft, makes the table's content a view of `text`, with only the rows that the index is meant to cover.
fn point_at(draft: &Db, search: Search<'_>, text: &Text) -> Outcome<()> {
    let Content::External { rowid: rowid_name, .. } = &search.table.content else { return Ok(()) };
    coverage::read_content(draft, search)?;
    let covered = coverage::covered(draft, search)?;
    if covered.is_none() && !text.is_fed {
        return Ok(());
    }
    // Of two columns with one name, the first is the one that is read.
    let fed = text.values.iter().zip(&search.table.columns).filter(|_| text.is_fed);
    let fed: String = fed.map(|(value, column)| format!("{value} AS {}, ", quote_identifier(column))).collect();
    let (view, rowid_name) = (search.schema.unused_name("salvage_covered"), quote_identifier(rowid_name));
    draft.execute(format!(
        "CREATE VIEW main.{view} AS SELECT {} AS {rowid_name}, {fed}content.* FROM {} WHERE {}",
        text.rowid,
        text.from,
        covered.as_deref().unwrap_or("1")
    ))?;
    let arguments = list(&search.table.arguments, |argument| match option(argument, "content") {
        Some(_) => format!("content={view}"),
        None => argument.clone(),
    });
    let module = if search.is_fts5() { "fts5" } else { "fts4" };
    search
        .redefine(draft, &format!("CREATE VIRTUAL TABLE {} USING {module}({arguments})", quote_identifier(search.name)))
}
