//! Full-text tables that keep their own copy of a table's text. Each restores what the other has lost.

use crate::audit::{Hole, Proof, TableRows};
use crate::btree::Class;
use crate::format::{Encoding, Value};
use crate::plan::{NewRow, Plan, TableEdits};
use crate::report::Origin;
use crate::rows::{Data, RowReader, SingleRow, Unknown};
use crate::schema::{Content, ObjectId, Piece, Schema, Table};
use crate::survey::{Key, Sample};
use crate::thresholds::{SAMPLED_PAGES, SAMPLED_RECORDS};

/// A piece of a mirrored column, with text in the database's encoding.
enum Part {
    Literal(Vec<u8>),
    Field { field: usize, if_null: Option<Vec<u8>> },
    Rowid,
}

/// Values for some of a row's fields.
type Found = Vec<(usize, Value<'static>)>;

pub struct Mirrored {
    pub table: ObjectId,
    /// The full-text table's `_content`, whose fields after the first hold the text.
    pub content: ObjectId,
    /// How each of those fields is made, where that is known.
    columns: Vec<Option<Vec<Part>>>,
    conditional: bool,
    encoding: Encoding,
}

impl Mirrored {
    /// The mirrors that the triggers describe and that the surviving rows bear out.
    pub fn all(plan: &Plan) -> Vec<Self> {
        Self::of_schema(&plan.survey.schema).into_iter().filter(|mirror| mirror.holds(plan)).collect()
    }

    /// The mirrors that the triggers describe.
    pub fn of_schema(schema: &Schema) -> Vec<Self> {
        let encoding = schema.encoding();
        let of = |id| {
            let search = schema.virtual_table(id).filter(|search| search.content == Content::Own)?;
            let (mirror, &(_, content)) =
                (search.mirror.as_ref()?, search.shadows.iter().find(|(suffix, _)| suffix == "content")?);
            let table = schema.table(mirror.table).filter(|table| table.key.is_none())?;
            let parts = |pieces: &Option<Vec<Piece>>| {
                pieces.as_ref()?.iter().map(|piece| part(piece, table, encoding)).collect()
            };
            let columns: Vec<_> = mirror.columns.iter().map(parts).collect();
            let is_plain = schema.table(content)?.fields.len() == 1 + columns.len();
            Some(Self { table: mirror.table, content, columns, conditional: mirror.conditional, encoding })
                .filter(|_| is_plain)
        };
        schema.objects().filter_map(|(id, _)| of(id)).collect()
    }

    /// Later updates may have had no trigger, so the two are compared.
    fn holds(&self, plan: &Plan) -> bool {
        let (Some(table), Some(content)) = (plan.tables.get(&self.table), plan.tables.get(&self.content)) else {
            return false;
        };
        let units = content.settled.units.iter().step_by(content.settled.units.len().div_ceil(SAMPLED_PAGES).max(1));
        units.flat_map(|unit| Sample::spread(&plan.survey.pages, unit.page, SAMPLED_RECORDS)).all(|copy| {
            let Some(key) = copy.rowid.map(Key::Rowid).filter(|key| !table.is_noted(&plan.survey, key)) else {
                return true;
            };
            let Some(row) = plan.row(self.table, &key) else { return true };
            self.render(&key, &row)
                .iter()
                .zip(copy.values.iter().skip(1))
                .all(|(made, kept)| made.as_ref().is_none_or(|made| made == kept))
        })
    }

    /// What the trigger would have put into each column.
    fn render(&self, key: &Key, row: &[Value<'static>]) -> Vec<Option<Value<'static>>> {
        let column = |parts: &Vec<Part>| {
            if let [Part::Field { field, if_null }] = &parts[..]
                && let value = row.get(*field)?
                && (if_null.is_none() || !value.is_null())
            {
                return Some(value.clone());
            }
            let texts: Vec<_> = parts.iter().map(|part| self.text_of(part, key, row)).collect::<Option<_>>()?;
            let joined = texts.into_iter().collect::<Option<Vec<_>>>();
            Some(joined.map_or(Value::Null, |texts| Value::Text(texts.concat().into())))
        };
        self.columns.iter().map(|parts| column(parts.as_ref()?)).collect()
    }

    /// A part as text. The inner `None` is NULL; the outer one, a value whose text we do not reproduce.
    fn text_of(&self, part: &Part, key: &Key, row: &[Value<'_>]) -> Option<Option<Vec<u8>>> {
        match part {
            Part::Literal(text) => Some(Some(text.clone())),
            Part::Rowid => Some(Some(self.encoding.encode(&key.rowid()?.to_string()))),
            Part::Field { field, if_null } => match row.get(*field)? {
                Value::Null => Some(if_null.clone()),
                Value::Text(text) => Some(Some(text.to_vec())),
                Value::Integer(number) => Some(Some(self.encoding.encode(&number.to_string()))),
                Value::Real(_) | Value::Blob(_) => None,
            },
        }
    }

    /// What the triggers would do to the copies, if the table were edited so.
    pub fn follow(&self, edits: &TableEdits) -> TableEdits {
        let copy = |row: &NewRow| {
            let made = self.render(&Key::Rowid(row.rowid?), &row.values);
            let values = [Some(Value::Null)].into_iter().chain(made).collect::<Option<_>>()?;
            Some(NewRow { rowid: row.rowid, values, origin: Origin::Search, note: None })
        };
        let rows: Vec<_> = edits.rows.iter().filter(|_| !self.conditional).filter_map(copy).collect();
        let shortfall = (rows.len() < edits.rows.len())
            .then(|| "the text that triggers would give it for new rows cannot be computed here".to_owned());
        let (drops_source_rows, removed) = (edits.drops_source_rows, edits.removed.clone());
        TableEdits { drops_source_rows, removed, rows, shortfall, ..TableEdits::default() }
    }

    /// The full-text table's row, if it is whole.
    fn copy(&self, plan: &Plan, key: &Key) -> Option<Vec<Value<'static>>> {
        plan.tables.get(&self.content)?.knows_all_of(key).then(|| plan.row(self.content, key))?
    }

    /// Adds an empty row for each missing one whose text is here, for [`restore`](Self::restore) to fill.
    pub fn add_rows(&self, plan: &Plan, reader: &RowReader<'_>, table: &mut TableRows) {
        let Some(content) = plan.tables.get(&self.content).filter(|_| !reader.survey.pins.mixes_moments()) else {
            return;
        };
        let is_sure = |key: &Key| !content.is_noted(&plan.survey, key);
        let keys: Vec<_> = table
            .holes
            .iter()
            .flat_map(|hole| plan.keys_in(content, hole))
            .filter(|key| table.lacks(reader.survey, key) && is_sure(key))
            .collect();
        for key in keys.into_iter().filter(|_| self.columns.iter().any(Option::is_some)) {
            let empty = Data::Values(vec![Value::Null; reader.table.fields.len()]);
            let unknown = reader.fields().map(Unknown::entirely).collect();
            table.singles.insert(key, SingleRow { unknown, ..SingleRow::new(empty, None, Origin::Search) });
        }
    }

    /// Fills the unknown fields of the table's rows from their copies.
    pub fn restore(&self, plan: &Plan, reader: &RowReader<'_>, table: &mut TableRows) {
        for (key, single) in table.singles.iter_mut().filter(|(_, single)| !single.unknown.is_empty()) {
            let Some(copy) = self.copy(plan, key) else { continue };
            for (parts, kept) in
                self.columns.iter().zip(copy.iter().skip(1)).filter_map(|(parts, kept)| Some((parts.as_ref()?, kept)))
            {
                let Some((mut found, is_exact)) = self.split(parts, kept, key, single, &reader.values_of(single))
                else {
                    continue;
                };
                found.retain(|(field, value)| {
                    reader.takes(*field, Class::of(value)) && reader.converted(*field, value).is_none()
                });
                single.complete(reader, Origin::Search, |field| {
                    found.iter().find(|(at, _)| *at == field).map(|(_, value)| value.borrowed())
                });
                if !is_exact {
                    single.doubt =
                        single.doubt.or(Some("its text may hold that of the columns joined with it for searching"));
                }
            }
        }
    }

    /// Cuts a copy into the values of the unknown fields, and says whether there was only one way to.
    fn split(
        &self,
        parts: &[Part],
        kept: &Value<'static>,
        key: &Key,
        single: &SingleRow,
        row: &[Value<'_>],
    ) -> Option<(Found, bool)> {
        if let [Part::Field { field, .. }] = parts {
            return Some((vec![(*field, kept.clone())], true));
        }
        let Value::Text(text) = kept else { return None };
        let unknown = |part: &Part| {
            single.unknown.iter().find(|unknown| matches!(part, Part::Field { field, .. } if *field == unknown.field))
        };
        let (mut rest, mut found, mut is_exact) = (&text[..], Vec::new(), true);
        for (at, part) in parts.iter().enumerate() {
            let Some(lost) = unknown(part) else {
                rest = rest.strip_prefix(&self.text_of(part, key, row)??[..])?;
                continue;
            };
            if let Some(stored) = lost.stored {
                let (value, after) = rest.split_at_checked(stored.len).filter(|_| stored.class() == Class::Text)?;
                found.push((lost.field, Value::Text(value.to_vec().into())));
                rest = after;
                continue;
            }
            // Without its length, it reaches to where the later parts would start if those that are unknown were empty.
            // Once that is done, nothing is left to tell of them.
            if !single.restored.is_empty() && single.origin == Origin::Search {
                return None;
            }
            let later = parts[at + 1..].iter().filter(|part| unknown(part).is_none());
            let tail = later.map(|part| self.text_of(part, key, row)?).collect::<Option<Vec<_>>>()?.concat();
            is_exact = rest.ends_with(&tail);
            found.push((lost.field, Value::Text(rest.strip_suffix(&tail[..]).unwrap_or(rest).to_vec().into())));
            rest = &[];
            break;
        }
        (rest.is_empty() && !found.is_empty()).then_some((found, is_exact))
    }

    /// Makes the copy that the trigger would make of each row whose copy is lost or in doubt.
    pub fn refill(&self, plan: &Plan, content: &mut TableRows) {
        let Some(table) = plan.tables.get(&self.table) else { return };
        let missing = content.holes.iter().filter(|_| !self.conditional).flat_map(|hole| plan.keys_in(table, hole));
        let doubted = content.singles.iter().filter(|(_, single)| !single.is_exact()).map(|(key, _)| key.clone());
        let keys: Vec<_> = missing.filter(|key| !content.has_row(&plan.survey, key)).chain(doubted).collect();
        let mut all_made = !self.conditional;
        for key in keys {
            let row = plan.row(self.table, &key);
            match row.as_ref().and_then(|row| self.render(&key, row).into_iter().collect::<Option<Vec<_>>>()) {
                Some(made) => {
                    let (page, seen) = content.singles.get(&key).map_or((None, false), |old| (old.page, old.seen));
                    let values = Data::Values([Value::Null].into_iter().chain(made).collect());
                    // Among pages of two moments, a copy that is absent may have been deleted with its row.
                    let is_derived = !table.is_noted(&plan.survey, &key) && !plan.survey.pins.mixes_moments();
                    content
                        .singles
                        .insert(key, SingleRow { seen, is_derived, ..SingleRow::new(values, page, Origin::Search) });
                }
                None if row.is_none() && Hole::around(&table.holes, &key).is_none() => {
                    content.stale += content.singles.remove(&key).map_or(0, |_| 1);
                }
                None => all_made = false,
            }
        }
        if all_made && table.holes.is_empty() {
            content.holes.clear();
            let is_exact = content.rejects.is_empty() && content.doubts.is_empty();
            if is_exact && content.proof.is_none() && !content.singles.values().any(SingleRow::is_noted) {
                content.proof = table.proof.as_ref().map(Proof::for_its_copy);
                content.expected_rows = content.proof.as_ref().map(|_| content.rows());
            }
        }
    }
}

fn part(piece: &Piece, table: &Table, encoding: Encoding) -> Option<Part> {
    match piece {
        Piece::Literal(text) => Some(Part::Literal(encoding.encode(text))),
        Piece::Column { column, .. } if table.rowid_alias == Some(*column) => Some(Part::Rowid),
        Piece::Column { column, if_null } => {
            let field = table.fields.iter().position(|stored| stored == column)?;
            Some(Part::Field { field, if_null: if_null.as_deref().map(|text| encoding.encode(text)) })
        }
    }
}
