//! The note on a row that may not be exact, and the fillers for the values that it lacks.

use super::{Filler, RowReader, SingleRow, TableFillers};
use crate::btree::Class;
use crate::format::Value;
use crate::report::Origin;
use crate::survey::Key;
use crate::words::listed;

/// Why a row may not be exact, from least to most doubtful.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoteKind {
    Rebuilt,
    Suspect,
    Partial,
    Carved,
    Backup,
    Placeholder,
}

impl NoteKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rebuilt => "rebuilt",
            Self::Suspect => "suspect",
            Self::Partial => "partial",
            Self::Carved => "carved",
            Self::Backup => "backup",
            Self::Placeholder => "placeholder",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub kind: NoteKind,
    /// The affected positions in the table's declared columns; empty for the row as a whole.
    pub columns: Vec<usize>,
    pub detail: String,
}

impl SingleRow {
    pub fn note_kind(&self) -> Option<NoteKind> {
        self.is_noted().then(|| match self.origin {
            Origin::Placeholder => NoteKind::Placeholder,
            Origin::Backup => NoteKind::Backup,
            _ if !self.unknown.iter().all(|unknown| unknown.is_junk) => NoteKind::Partial,
            Origin::Index | Origin::Search if self.unknown.is_empty() && self.doubt.is_none() => NoteKind::Rebuilt,
            _ => NoteKind::Suspect,
        })
    }

    /// Puts fillers among this row's `values` where a value must be, and words its note.
    pub fn finish(
        &self,
        reader: &RowReader<'_>,
        key: &Key,
        values: &mut [Value<'static>],
        chosen: Option<&TableFillers>,
    ) -> Option<Note> {
        let (kind, table) = (self.note_kind()?, reader.table);
        let (mut names, mut fillers, mut remains) = (Vec::new(), Vec::new(), Vec::new());
        for unknown in &self.unknown {
            let Some((&at, value)) = table.fields.get(unknown.field).zip(values.get_mut(unknown.field)) else {
                continue;
            };
            let column = &table.columns[at];
            if let Some(filler) = filler(reader, chosen, key, unknown.field, value) {
                fillers.push(format!("{} = {}", column.name, filler.literal(reader.encoding)));
                let survivor = match std::mem::replace(value, filler) {
                    Value::Text(text) if unknown.trusted > 0 => Some(reader.encoding.decode(&text).into_owned()),
                    Value::Blob(blob) if unknown.trusted > 0 => Some(format!("x'{}'", hex::encode(blob))),
                    _ => None,
                };
                remains.extend(survivor.map(|it| format!("what survives of {}: {it}", column.name)));
            }
            let holes = listed(unknown.holes.iter().map(|bytes| format!("{} to {}", bytes.start, bytes.end - 1)));
            let is_text = unknown.stored.is_some_and(|field| field.class() == Class::Text);
            let fate = if is_text { "marked by U+FFFD" } else { "set to zero" };
            let holes = if holes.is_empty() { holes } else { format!(" (lost and {fate}: bytes {holes})") };
            names.push(format!("{}{holes}", column.name));
        }
        let source = match self.origin {
            Origin::Table | Origin::Other => None,
            Origin::Index => Some("rebuilt from the table's indexes"),
            Origin::Search => Some("restored through the full-text table's triggers"),
            Origin::Log => Some("taken from an earlier image of its page, so it may be out of date"),
            Origin::FreePage => Some("taken from an old copy in the file's free space, so it may be out of date"),
            Origin::Backup => Some("taken from a backup, so it may be out of date or deleted since"),
            Origin::Placeholder => Some("made up, as the parent of surviving rows"),
        };
        let affected = self.unknown.iter().map(|it| &it.field).chain(self.restored.iter().filter(|_| self.seen));
        let mut columns: Vec<_> = affected.filter_map(|&field| table.fields.get(field).copied()).collect();
        columns.sort_unstable();
        columns.dedup();
        let names_lost = !names.is_empty() && kind != NoteKind::Placeholder;
        let lost = names_lost.then(|| format!("not known in full: {}", names.join(", ")));
        let fillers = (!fillers.is_empty()).then(|| format!("fillers: {}", fillers.join(", ")));
        let parts = [self.doubt, source, lost.as_deref(), fillers.as_deref()].into_iter().flatten();
        let parts: Vec<_> = parts.chain(remains.iter().map(String::as_str)).collect();
        Some(Note { kind, columns, detail: parts.join("; ") })
    }
}

/// What takes the place of `value`, which is what survives of an unknown field. `None` if it can stay.
fn filler(
    reader: &RowReader<'_>,
    chosen: Option<&TableFillers>,
    key: &Key,
    field: usize,
    value: &Value<'_>,
) -> Option<Value<'static>> {
    let for_row = chosen.and_then(|chosen| chosen.rows.get(key)?.iter().find(|(at, _)| *at == field));
    if let Some((_, filler)) = for_row {
        return Some(filler.clone());
    }
    let column = &reader.table.columns[reader.table.fields[field]];
    let is_wanted = match value {
        Value::Null => column.not_null || chosen.is_some_and(|chosen| chosen.given.contains(&field)),
        cut => !column.choices.is_empty() && !column.choices.contains(cut),
    };
    is_wanted.then(|| {
        let neutral = Filler::neutral(column, reader.encoding);
        let filler = chosen.and_then(|chosen| chosen.columns.get(&field)).unwrap_or(&neutral);
        column.affinity.apply(filler.value(key, reader.encoding), reader.encoding)
    })
}
