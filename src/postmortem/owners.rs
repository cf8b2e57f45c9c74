//! The owners of pages, grouped so that a table, its indexes and its shadow tables share a colour.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::budget;
use crate::dump::PageFacts;
use crate::schema::{ObjectId, Role};

/// As many as can be told apart. The stylesheet has one more, for all the rest.
const COLORS: usize = 7;
/// Owners that the map names. The smallest beyond that share one entry.
const NAMED: usize = 2_000;

#[derive(Serialize)]
pub struct Owner {
    name: String,
    color: usize,
    is_index: bool,
}

pub struct Family {
    pub name: String,
    pub color: usize,
    pub pages: u64,
}

pub struct Owners {
    pub list: Vec<Owner>,
    /// The largest first.
    pub families: Vec<Family>,
    positions: HashMap<ObjectId, usize>,
}

impl Owners {
    pub fn of(facts: &PageFacts<'_>) -> Self {
        let survey = facts.survey;
        let mut sizes = BTreeMap::<_, u64>::new();
        survey.pages.all().filter_map(|page| facts.owner(page)).for_each(|(id, _)| *sizes.entry(id).or_default() += 1);
        facts.trees().for_each(|tree| _ = sizes.entry(tree.id).or_default());
        let family_of = |id| {
            let table = facts.table_of(id);
            match survey.trees.get(table).and_then(|_| survey.schema.table(table)).map(|table| table.role) {
                Some(Role::Shadow(owner) | Role::Derived(owner)) => owner,
                _ => table,
            }
        };
        let mut family_sizes = BTreeMap::<_, u64>::new();
        sizes.iter().for_each(|(&id, size)| *family_sizes.entry(family_of(id)).or_default() += size);
        let mut ranked = largest_first(family_sizes);
        let rest: u64 = ranked.drain(ranked.len().min(COLORS)..).map(|(_, size)| size).sum();

        let name = |id| budget::name(survey.name(id).unwrap_or("no known table"));
        let colored = ranked.iter().enumerate().map(|(color, &(id, pages))| Family { name: name(id), color, pages });
        let others = (rest > 0).then(|| Family { name: "other tables".to_owned(), color: COLORS, pages: rest });
        let named: Vec<_> = largest_first(sizes).into_iter().take(NAMED).map(|(id, _)| id).collect();
        let owner = |&id: &ObjectId| Owner {
            name: name(id),
            color: ranked.iter().position(|&(family, _)| family == family_of(id)).unwrap_or(COLORS),
            is_index: facts.table_of(id) != id,
        };
        let unnamed = Owner { name: "a small table or index".to_owned(), color: COLORS, is_index: false };
        Self {
            list: named.iter().map(owner).chain([unnamed]).collect(),
            families: colored.filter(|family| family.pages > 0).chain(others).collect(),
            positions: named.into_iter().zip(0..).collect(),
        }
    }

    /// In `list`.
    pub fn position(&self, id: ObjectId) -> usize {
        self.positions.get(&id).copied().unwrap_or(self.list.len() - 1)
    }
}

fn largest_first(sizes: BTreeMap<ObjectId, u64>) -> Vec<(ObjectId, u64)> {
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_by_key(|&(_, size)| Reverse(size));
    sizes
}
