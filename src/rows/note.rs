//! The note on a row that may not be exact, and the fillers for the values that it lacks.

use super::{RowReader, SingleRow};
use crate::format::Value;
use crate::report::Origin;
use crate::schema::{Affinity, KeySource};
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
    pub fn finish(&self, reader: &RowReader<'_>, key: &Key, values: &mut [Value<'static>]) -> Option<Note> {
        let (kind, table) = (self.note_kind()?, reader.table);
        let (mut names, mut fillers) = (Vec::new(), Vec::new());
        for unknown in &self.unknown {
            let Some((&at, value)) = table.fields.get(unknown.field).zip(values.get_mut(unknown.field)) else {
                continue;
            };
            let column = &table.columns[at];
            let is_cut_choice = !column.choices.is_empty() && !value.is_null() && !column.choices.contains(value);
            if (value.is_null() && column.not_null) || is_cut_choice {
                *value = filler(reader, at, key);
                fillers.push(format!("{} = {}", column.name, value.literal(reader.encoding)));
            }
            let zeroed = listed(unknown.zeroed.iter().map(|bytes| format!("{} to {}", bytes.start, bytes.end - 1)));
            let zeroed = if zeroed.is_empty() { zeroed } else { format!(" (lost and set to zero: bytes {zeroed})") };
            names.push(format!("{}{zeroed}", column.name));
        }
        let source = match self.origin {
            Origin::Table => None,
            Origin::Index => Some("rebuilt from the table's indexes"),
            Origin::Search => Some("restored through the full-text table's triggers"),
            Origin::Log => Some("taken from an earlier image of its page, so it may be out of date"),
            Origin::FreePage => Some("taken from a stale copy on a free page, so it may be out of date"),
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
        let parts: Vec<_> = [self.doubt, source, lost.as_deref(), fillers.as_deref()].into_iter().flatten().collect();
        Some(Note { kind, columns, detail: parts.join("; ") })
    }
}

/// A neutral value that the column accepts. In a unique key it names the row, so that two fillers do not collide.
fn filler(reader: &RowReader<'_>, at: usize, key: &Key) -> Value<'static> {
    let (table, column) = (reader.table, &reader.table.columns[at]);
    let mut unique = table.indexes.iter().filter_map(|&id| reader.survey.schema.index(id)).filter(|it| it.unique);
    let is_key = table.primary_key.contains(&at)
        || unique.any(|it| it.key_len == 1 && it.parts[0].source == KeySource::Column(at));
    let default = column.default.iter().find(|default| !default.is_null() && !is_key);
    let label = key.rowid().filter(|_| is_key).map(|rowid| format!("lost-{rowid}")).unwrap_or_default();
    default.or(column.choices.first()).cloned().unwrap_or_else(|| match column.affinity {
        Affinity::Text => Value::Text(reader.encoding.encode(&label).into()),
        Affinity::Blob => Value::Blob(label.into_bytes().into()),
        Affinity::Numeric | Affinity::Integer | Affinity::Real => Value::Integer(0),
    })
}
