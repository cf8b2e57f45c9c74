//! Finds the rows whose parent is not in the output, for a user who wants them set aside.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashSet;

use super::violations::Rejections;
use crate::plan::{Contents, Reference};
use crate::salvage::sqlite::{Outcome, Streams};
use crate::schema::ObjectId;

/// A row that is set aside makes orphans of its children. Those further down than this stay, as violations.
const GENERATIONS: usize = 64;

/// Adds to `rejections` each row whose parent is missing or rejected. A parent table that was left out has no say.
pub fn find(contents: &dyn Contents, rejections: &mut BTreeMap<ObjectId, Rejections>) -> Outcome<()> {
    let schema = contents.schema();
    let counts = |it: &Reference<'_>| it.is_decidable() && contents.table_state(it.parent).selected;
    let references: Vec<_> = Reference::all(schema).filter(counts).collect();
    let mut parents: BTreeSet<_> = references.iter().map(|reference| reference.parent).collect();
    for _ in 0..GENERATIONS {
        let mut shrunk = BTreeSet::new();
        for reference in references.iter().filter(|reference| parents.contains(&reference.parent)) {
            let (mut keys, mut positions) = (HashSet::default(), 0..);
            let gone = rejections.get(&reference.parent);
            contents.each_row(reference.parent, |row| {
                let stays = positions.next().is_some_and(|at| gone.is_none_or(|gone| !gone.contains_key(&at)));
                keys.extend(reference.key_of(&row).filter(|_| stays));
                Ok(())
            })?;
            let reason: Rc<str> = format!("it has no parent in {}", schema.name(reference.parent)).into();
            let (gone, mut next) = (rejections.entry(reference.child).or_default(), 0);
            contents.each_row(reference.child, |row| {
                let position = next;
                next += 1;
                if reference.wanted(&row).is_some_and(|(key, _)| !keys.contains(&key)) && !gone.contains_key(&position)
                {
                    gone.insert(position, reason.clone());
                    shrunk.insert(reference.child);
                    // Children mostly follow their parents, so that a whole thread goes in one pass.
                    if reference.child == reference.parent {
                        reference.key_of(&row).map(|key| keys.remove(&key));
                    }
                }
                Ok(())
            })?;
        }
        parents = shrunk;
    }
    rejections.retain(|_, rejections| !rejections.is_empty());
    Ok(())
}
