//! An index as SQL that makes its entries, and what the result of that SQL can depend on.

use std::collections::BTreeSet;

use crate::format::quote_identifier;
use crate::salvage::expressions::{bracket, can_evaluate, is_stored, only_copies, part_sql};
use crate::salvage::sqlite::{Db, Dialect, Outcome, exact_literal, list, quote_text};
use crate::schema::{Collation, Column, Generated, Index, KeySource, ObjectId, Schema, tokens};

const CASE_FUNCTIONS: [&str; 2] = ["lower", "upper"];
const TIME_FUNCTIONS: [&str; 7] = ["date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"];

pub struct IndexSql<'a> {
    pub id: ObjectId,
    pub index: &'a Index,
    /// A FROM clause that reads the table itself, and none of its indexes.
    pub from: String,
    /// For each field of an entry; `None` if it needs a function that is not here.
    pub parts: Vec<Option<String>>,
    /// The fields that copy a stored value. Together they name the row.
    pub stored: Vec<usize>,
    /// The fields that SQLite computes, and can compute here.
    pub computed: Vec<usize>,
    /// Which rows have an entry; `None` if that needs a function that is not here.
    pub filter: Option<String>,
    /// A condition for the rows whose entry may rest on a DEFAULT that versions read differently, if there are any.
    pub rests_on_default: Option<String>,
    /// It has a collation that is not here.
    pub lacks_collation: bool,
    evaluates: bool,
    /// Every word of its expressions, in lower case.
    words: BTreeSet<String>,
}

impl<'a> IndexSql<'a> {
    /// `None` if SQL cannot name the row of an entry. `plain` has no stand-in for anything that the index needs.
    pub fn new(plain: &Db, schema: &'a Schema, id: ObjectId, has_short_records: bool) -> Outcome<Option<Self>> {
        let Some((index, table)) = schema.index(id).and_then(|index| Some((index, schema.table(index.table)?))) else {
            return Ok(None);
        };
        let Some(all) = index.parts.iter().map(|part| part_sql(table, part)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let name = schema.name(index.table);
        let words_of = |sql: &str| tokens(sql).map(|token| token.unquoted().to_ascii_lowercase()).collect::<Vec<_>>();
        let mut words: BTreeSet<_> = all.iter().chain(&index.filter).flat_map(|sql| words_of(sql)).collect();
        let is_named = |column: &&Column| words.contains(&column.name.to_ascii_lowercase());
        if table.columns.iter().filter(is_named).any(|column| column.generated == Generated::Virtual) {
            words.extend(words_of(schema.object(index.table).entry.sql.as_deref().unwrap_or_default()));
        }

        let varying = table.columns.iter().filter(|column| has_short_records && column.default_varies);
        let defaults =
            varying.filter(|column| words.contains(&column.name.to_ascii_lowercase())).filter_map(|column| {
                Some(format!(
                    "{} IS {}",
                    quote_identifier(&column.name),
                    exact_literal(column.default.as_ref()?, schema.encoding())
                ))
            });
        let defaults: Vec<_> = defaults.collect();
        let is_copy = |at: usize| match index.parts[at].source {
            KeySource::Column(column) if has_short_records && table.columns[column].default_varies => false,
            _ => is_stored(table, &index.parts[at]),
        };
        let parts: Vec<_> = all.into_iter().zip(&index.parts).collect();
        let known =
            |(sql, part): (String, _)| (is_stored(table, part) || can_evaluate(plain, name, &sql)).then_some(sql);
        let parts: Vec<_> = parts.into_iter().map(known).collect();
        let (stored, computed) = (0..parts.len()).filter(|&at| parts[at].is_some()).partition(|&at| is_copy(at));
        let filter = match index.filter.as_deref().map(bracket) {
            None => Some("1".to_owned()),
            Some(filter) => can_evaluate(plain, name, &filter).then_some(filter),
        };
        // NOT INDEXED does not keep SQLite from reading a WITHOUT ROWID table through an index that is still empty.
        let access = match table.key {
            None => "NOT INDEXED".to_owned(),
            Some(_) => {
                let query =
                    format!("SELECT name FROM pragma_index_list({}, 'main') WHERE origin = 'pk'", quote_text(name));
                format!("INDEXED BY {}", quote_identifier(&plain.value::<String>(&query)?))
            }
        };
        let is_lacking =
            |collation: &Collation| matches!(collation, Collation::Custom(it) if plain.lacks_collation(it));
        Ok(Some(Self {
            id,
            index,
            from: format!("FROM main.{} {access}", quote_identifier(name)),
            parts,
            stored,
            computed,
            filter,
            evaluates: !only_copies(table, index) || !defaults.is_empty(),
            rests_on_default: (!defaults.is_empty()).then(|| defaults.join(" OR ")),
            lacks_collation: index.parts.iter().any(|part| is_lacking(&part.collation)),
            words,
        }))
    }

    /// Its entries are more than copies of stored values.
    pub fn computes(&self) -> bool {
        self.evaluates
    }

    pub fn changes_case(&self) -> bool {
        self.mentions(&CASE_FUNCTIONS)
    }

    pub fn computes_times(&self) -> bool {
        self.mentions(&TIME_FUNCTIONS)
    }

    fn mentions(&self, words: &[&str]) -> bool {
        self.evaluates && words.iter().any(|&word| self.words.contains(word))
    }

    /// The dialects in which its entries may come out differently, with the bundled SQLite's first and then by the
    /// number of overrides.
    pub fn dialects(&self) -> Vec<Dialect> {
        let ours = Dialect::default();
        let differences = [
            // Any expression can turn a real into text.
            (self.evaluates, Dialect::OLD_NUMBERS),
            (self.changes_case(), Dialect { unicode_case: true, ..ours }),
            (self.mentions(&["like"]), Dialect { case_sensitive_like: true, ..ours }),
            (self.mentions(&["log"]), Dialect { natural_log: true, ..ours }),
        ];
        let mut dialects = vec![ours];
        for (_, difference) in differences.into_iter().filter(|(matters, _)| *matters) {
            dialects.extend(dialects.clone().into_iter().map(|dialect| dialect.union(difference)));
        }
        dialects
    }

    /// A query for each row's entry, followed by whether the index wants it and whether it rests on a DEFAULT.
    pub fn entries(&self) -> String {
        let filter = self.filter.as_deref().unwrap_or("1");
        let fields = list(self.parts.iter().enumerate(), |(at, part)| match part {
            // The filter may be there to keep an expression from the rows on which it fails.
            Some(sql) if self.computed.contains(&at) => format!("iif({filter}, {sql}, NULL)"),
            Some(sql) => sql.clone(),
            None => "NULL".to_owned(),
        });
        format!(
            "SELECT {fields}, iif({filter}, 1, 0), {} {}",
            self.rests_on_default.as_deref().unwrap_or("0"),
            self.from
        )
    }
}
