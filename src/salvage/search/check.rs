//! Checks a virtual table against its content, on a draft of the output.

use super::{Search, VIEW_STEPS_PER_BYTE, coverage, option};
use crate::format::{Encoding, quote_identifier};
use crate::salvage::sqlite::{Db, Failure, Outcome, list, quote_text, text_value};
use crate::schema::{Content, Module, ObjectId, Schema};

pub enum CheckResult {
    Sound,
    /// It could not be checked, or only in part, for this reason.
    Unchecked(String),
    Unsound(String),
    /// The fault lies in data that a rebuild can only take over as it is.
    Altered(String),
}

pub fn check(draft: &Db, schema: &Schema, id: ObjectId) -> Outcome<CheckResult> {
    let Some(search) = Search::new(schema, id) else { return Ok(CheckResult::Sound) };
    draft.budget(VIEW_STEPS_PER_BYTE)?;
    let outcome = match (&search.table.module, &search.table.content) {
        (Module::Other(_), _) => {
            draft.prepare(&format!("SELECT 1 FROM {}", search.sql()), Encoding::Utf8).map(|_| CheckResult::Sound)
        }
        (Module::RTree | Module::RTreeI32, _) => rtree(draft, search),
        (Module::Fts3 | Module::Fts4, Content::None) => read_terms(draft, search),
        (Module::Fts5, _) if let Some(reason) = missing_tokenizer(draft, search) => {
            let terms = draft.run(&coverage::terms(search));
            terms
                .and_then(|()| draft.count("SELECT count(*) FROM temp.salvage_terms"))
                .map(|_| CheckResult::Unchecked(reason))
        }
        (_, Content::External { .. }) => external(draft, search),
        _ => integrity(draft, search, true),
    };
    outcome.or_else(result_of)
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

/// FTS4 can check an index only against its text.
fn read_terms(draft: &Db, search: Search<'_>) -> Outcome<CheckResult> {
    draft.run(&format!(
        "CREATE VIRTUAL TABLE temp.salvage_terms USING fts4aux(main, {})",
        quote_identifier(search.name)
    ))?;
    draft.count("SELECT count(*) FROM temp.salvage_terms")?;
    Ok(CheckResult::Unchecked("it has no content to compare its terms with".to_owned()))
}

fn integrity(draft: &Db, search: Search<'_>, with_content: bool) -> Outcome<CheckResult> {
    if search.is_fts5() {
        let (table, name) = (search.sql(), quote_identifier(search.name));
        draft.run(&format!(
            "INSERT INTO {table}({name}, rank) VALUES ('integrity-check', {})",
            u8::from(with_content)
        ))?;
    } else {
        search.command(draft, "integrity-check")?;
    }
    Ok(CheckResult::Sound)
}

fn external(draft: &Db, search: Search<'_>) -> Outcome<CheckResult> {
    let compared = narrow(draft, search).and_then(|()| integrity(draft, search, true));
    match compared.or_else(result_of)? {
        CheckResult::Unchecked(reason) if search.is_fts5() => {
            draft.budget(VIEW_STEPS_PER_BYTE)?;
            integrity(draft, search, false)
                .map(|_| CheckResult::Unchecked(format!("its content cannot be read: {reason}")))
        }
        result => Ok(result),
    }
}

/// If the index may cover only some rows on purpose, points it at a view of just those, for this draft.
fn narrow(draft: &Db, search: Search<'_>) -> Outcome<()> {
    let (Some((content, rowid)), Content::External { rowid: rowid_name, .. }) =
        (coverage::external(search), &search.table.content)
    else {
        return Ok(());
    };
    draft.count(&format!("SELECT count(*) FROM {content}"))?;
    draft.budget(VIEW_STEPS_PER_BYTE)?;
    if !coverage::may_be_partial(search) {
        return Ok(());
    }
    let condition = coverage::condition(draft, search).filter(|condition| condition.is_timeless);
    let mut covered = Vec::from_iter(condition.map(|condition| format!("{rowid} IN ({})", condition.rowids)));
    if search.shadow("docsize").is_some() {
        covered.insert(
            0,
            format!("EXISTS (SELECT 1 FROM {} AS listed WHERE listed.rowid = {rowid})", search.shadow_sql("docsize")),
        );
    } else if search.is_fts5() {
        let listed = quote_identifier(&search.schema.unused_name("salvage_listed"));
        draft.run(&format!(
            "{}; CREATE TABLE main.{listed}(id INTEGER PRIMARY KEY);
             INSERT OR IGNORE INTO main.{listed} SELECT doc FROM temp.salvage_terms",
            coverage::terms(search)
        ))?;
        covered.insert(0, format!("{rowid} IN main.{listed}"));
    }
    let covered = covered.join(" OR ");
    if covered.is_empty()
        || draft.count(&format!("SELECT EXISTS (SELECT 1 FROM {content} WHERE NOT ({covered}))"))? == 0
    {
        return Ok(());
    }

    let (view, rowid_name) = (search.schema.unused_name("salvage_covered"), quote_identifier(rowid_name));
    draft.execute(format!(
        "CREATE VIEW main.{view} AS SELECT {rowid} AS {rowid_name}, content.* FROM {content} WHERE {covered}"
    ))?;
    let arguments = list(&search.table.arguments, |argument| match option(argument, "content") {
        Some(_) => format!("content={view}"),
        None => argument.clone(),
    });
    let module = if search.is_fts5() { "fts5" } else { "fts4" };
    let sql = format!("CREATE VIRTUAL TABLE {} USING {module}({arguments})", quote_identifier(search.name));
    draft.edit_schema(|| {
        let mut update =
            draft.prepare("UPDATE sqlite_schema SET sql = ? WHERE type = 'table' AND name = ?", Encoding::Utf8)?;
        update.execute(&[&sql, search.name].map(|text| text_value(text, Encoding::Utf8))).map(drop)
    })
}
