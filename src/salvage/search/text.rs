//! The text that a full-text table indexes for each row: that of its content, or what a trigger makes of it.

use super::{Search, coverage};
use crate::format::{Encoding, quote_identifier};
use crate::salvage::expressions::bracket;
use crate::salvage::sqlite::{Db, Outcome, list};
use crate::schema::{Affinity, Content, Feed, FeedRow, tokens};

/// One way to the text of an external-content table's rows.
pub(super) struct Text {
    /// What follows FROM. It names the content `content`.
    pub from: String,
    pub rowid: String,
    /// One for each column of the full-text table.
    pub values: Vec<String>,
    /// A trigger computes it.
    pub is_fed: bool,
}

impl Text {
    /// The content's own text; `None` if the table has no external content.
    pub fn of_content(search: Search<'_>) -> Option<Self> {
        let (from, rowid) = coverage::external(search)?;
        let values =
            search.table.columns.iter().map(|column| format!("content.{}", quote_identifier(column))).collect();
        Some(Self { from, rowid, values, is_fed: false })
    }

    pub fn of_feed(search: Search<'_>, feed: &FeedRow) -> Option<Self> {
        let (content, rowid) = coverage::external(search)?;
        let table = quote_identifier(search.schema.name(feed.table));
        let from = format!("{content} JOIN main.{table} AS new ON {} = {rowid}", bracket(&feed.rowid));
        Some(Self { from, rowid, values: feed.values.iter().map(|value| bracket(value)).collect(), is_fed: true })
    }

    /// The same with a `lower` and an `upper` that know Unicode, if it calls either. See [`define_unicode_case`].
    fn with_unicode_case(&self) -> Option<Self> {
        let rename = |sql: &String| {
            let all: Vec<_> = tokens(sql).collect();
            let calls = all.windows(2).rev().filter(|pair| pair[0].is_any(&["lower", "upper"]) && pair[1].is("("));
            calls.fold(sql.clone(), |mut sql, call| {
                sql.insert_str(call[0].start, "salvage_");
                sql
            })
        };
        let values: Vec<_> = self.values.iter().map(rename).collect();
        (values != self.values).then(|| Self {
            from: self.from.clone(),
            rowid: self.rowid.clone(),
            values,
            is_fed: true,
        })
    }

    /// A query for whether any row has another text than in `other`, which joins the same tables or fewer.
    fn differs_from(&self, other: &Self) -> String {
        let pairs = self.values.iter().zip(&other.values);
        let differs: Vec<_> = pairs.map(|(own, other)| format!("+{own} IS NOT +{other} COLLATE BINARY")).collect();
        format!("SELECT EXISTS ({})", self.query(&differs.join(" OR ")))
    }

    /// A query for the rowid and the text of each row that meets the condition `rows`.
    pub fn query(&self, rows: &str) -> String {
        format!("SELECT {}, {} FROM {} WHERE {rows}", self.rowid, self.values.join(", "), self.from)
    }
}

/// Lets a connection compute [`Feeds::overridden`].
pub(super) fn define_unicode_case(db: &Db) -> Outcome<()> {
    db.define_unicode_case(c"salvage_lower", c"salvage_upper")
}

/// What the triggers of an external-content table give it.
#[derive(Default)]
pub(super) struct Feeds {
    /// Those that can be computed here, and give some row another text than the content has.
    pub texts: Vec<Text>,
    /// What they give if the application's `lower` and `upper` know Unicode, where that is other text again.
    pub overridden: Vec<Text>,
    /// Some trigger gives text that cannot be computed again: it needs a function that is not here, or reads more than
    /// the row.
    pub has_unknown_text: bool,
}

impl Feeds {
    pub fn of(db: &Db, search: Search<'_>) -> Outcome<Self> {
        let mut feeds = Self::default();
        let Some(content) = Text::of_content(search) else { return Ok(feeds) };
        define_unicode_case(db)?;
        for feed in &search.table.feeds {
            let Some((row, text)) = (match feed {
                Feed::Row(row) => Text::of_feed(search, row).map(|text| (row, text)),
                // A view is the application's own account of how its tables are joined.
                Feed::Query if search.has_view_as_content() => continue,
                Feed::Query => None,
            }) else {
                feeds.has_unknown_text = true;
                continue;
            };
            let differs = text.differs_from(&content);
            if let Err(failure) = db.prepare(&differs, Encoding::Utf8) {
                feeds.has_unknown_text |= failure.survive().map(|_| !search.has_view_as_content())?;
                continue;
            }
            if let Some(unicode) = text.with_unicode_case()
                && db.count(&unicode.differs_from(&text))? > 0
            {
                feeds.overridden.push(unicode);
            }
            if db.count(&differs)? > 0 {
                feeds.has_unknown_text |= !row.values.iter().all(|value| coverage::is_timeless(value));
                feeds.texts.push(text);
            }
        }
        Ok(feeds)
    }
}

/// Whether any indexed text has a real that versions of SQLite spell differently. `text` is `None` for a table with
/// content of its own. This leaves the connection with the bundled SQLite's spelling.
pub(super) fn spells_reals(db: &Db, search: Search<'_>, text: Option<&Text>) -> Outcome<bool> {
    let query = match (text, search.shadow("content").and_then(|id| search.schema.table(id))) {
        (Some(text), _) if may_read_reals(search, text) => {
            format!("SELECT {} FROM {}", list(&text.values, |value| format!("CAST({value} AS TEXT)")), text.from)
        }
        (None, Some(content)) if search.table.content == Content::Own => {
            let columns: Vec<_> = content.columns.iter().map(|column| quote_identifier(&column.name)).collect();
            let is_real: Vec<_> = columns.iter().map(|column| format!("typeof({column}) = 'real'")).collect();
            let values = list(&columns, |column| format!("CAST({column} AS TEXT)"));
            format!("SELECT {values} FROM {} WHERE {}", search.shadow_sql("content"), is_real.join(" OR "))
        }
        _ => return Ok(false),
    };
    db.use_old_digits(true);
    let old = db.fingerprint(&query);
    db.use_old_digits(false);
    Ok(old? != db.fingerprint(&query)?)
}

/// Spares most tables two readings of their content.
fn may_read_reals(search: Search<'_>, text: &Text) -> bool {
    let (schema, Content::External { table, .. }) = (search.schema, &search.table.content) else { return false };
    let Some(content) = schema.find(table) else { return false };
    let view = schema.object(content).entry.sql.as_deref().filter(|_| search.has_view_as_content());
    let sql = text.values.iter().map(String::as_str).chain(view);
    let words: Vec<_> = sql.flat_map(tokens).map(|token| token.unquoted()).collect();
    let tables = words.iter().filter_map(|word| schema.find(word)).chain([content]).filter_map(|id| schema.table(id));
    let mut columns = tables.flat_map(|table| &table.columns);
    columns.any(|column| {
        !matches!(column.affinity, Affinity::Text | Affinity::Integer)
            && words.iter().any(|word| word.eq_ignore_ascii_case(&column.name))
    })
}
