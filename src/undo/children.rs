//! Keeps returning rows from being adopted by a row that has taken their parent's key.

use foldhash::HashMap;

use crate::finding::{Code, Finding};
use crate::format::Value;
use crate::plan::{AsideRow, Edits, Note, NoteKind, Reference, Row};
use crate::report::Origin;
use crate::schema::{ObjectId, Schema};
use crate::words::counted;

/// A row that did not go back, because a live row has its key.
pub struct Displaced {
    pub rowid: Option<i64>,
    pub values: Vec<Value<'static>>,
    /// The live row is another one, and not a later version of it.
    pub is_sure: bool,
}

fn row<'a>(rowid: Option<i64>, values: &'a [Value<'static>]) -> Row<'a> {
    Row { rowid, values, page: None, origin: Origin::Table, note: None }
}

/// Sets aside the returning children of each table's displaced rows, or notes them if that is not sure. Returns the
/// tables that lost rows so.
pub fn follow(schema: &Schema, displaced: &[(ObjectId, Vec<Displaced>)], edits: &mut Edits) -> Vec<ObjectId> {
    let mut changed = Vec::new();
    for reference in Reference::all(schema) {
        let parents = displaced.iter().filter(|(table, _)| *table == reference.parent).flat_map(|(_, rows)| rows);
        let mut keys = HashMap::default();
        for parent in parents {
            let key = reference.key_of(&row(parent.rowid, &parent.values));
            key.into_iter().for_each(|key| *keys.entry(key).or_default() |= parent.is_sure);
        }
        let (name, parent) = (schema.name(reference.child), schema.name(reference.parent));
        let Some(table) = edits.tables.get_mut(name).filter(|_| !keys.is_empty()) else { continue };
        let before = table.aside.len();
        table.rows.retain_mut(|child| {
            let wanted = reference.wanted(&row(child.rowid, &child.values)).filter(|_| child.origin != Origin::Table);
            let Some(&is_sure) = wanted.and_then(|(key, _)| keys.get(&key)) else { return true };
            let doubt = format!("its parent in {parent} has other values now, and may be another row");
            match &mut child.note {
                _ if is_sure => {
                    let reason = format!("the key of its parent in {parent} is another row's now");
                    table.aside.push(AsideRow {
                        rowid: child.rowid,
                        values: std::mem::take(&mut child.values),
                        reason,
                    });
                }
                Some(note) => note.detail += &format!("; {doubt}"),
                note => *note = Some(Note { kind: NoteKind::Suspect, columns: Vec::new(), detail: doubt }),
            }
            !is_sure
        });
        if table.aside.len() > before {
            let rows = counted((table.aside.len() - before) as u64, "row");
            let message = format!("{rows} of {name} went to lost_and_found after all, with the parent in {parent}");
            table.shortfall.get_or_insert_with(|| "the undo conflicts with later changes".to_owned());
            edits.findings.push(Finding::new(Code::UndoConflict, message).owner(name));
            changed.push(reference.child);
        }
    }
    changed
}
