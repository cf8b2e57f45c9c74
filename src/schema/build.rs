//! Makes one consistent schema of rows that may be repeated, damaged, missing or out of order.

use std::collections::hash_map::Entry as Slot;

use foldhash::{HashMap, HashSet};

use super::index::{self, automatic_name, split_automatic_name};
use super::model::{Content, Definition, Entry, Feed, Object, ObjectId, Role};
use super::module::Design;
use super::row::{Owner, Row, Shape};
use super::table::{Layout, is_one_of};
use super::{Flaw, FlawKind, Schema, feed, mirror};
use crate::format::{Encoding, limits};

const SEQUENCE: &str = "sqlite_sequence";
const SEQUENCE_SQL: &str = "CREATE TABLE sqlite_sequence(name,seq)";
/// Key parts in all indexes. Each index repeats its table's key, so short SQL can ask for very many.
const KEY_PARTS: usize = 8 << 20;

/// Whether it is a trigger, and its name in lower case.
type Key = (bool, Vec<u8>);

/// Names that are not valid text may differ only in their `raw` bytes.
fn key(trigger: bool, name: &str, raw: Option<&Vec<u8>>) -> Key {
    let raw = raw.filter(|_| name.contains(char::REPLACEMENT_CHARACTER));
    (trigger, raw.map_or(name.as_bytes(), Vec::as_slice).to_ascii_lowercase())
}

pub fn build(entries: Vec<Entry>, encoding: Encoding) -> (Schema, Vec<Flaw>) {
    let mut builder = Builder { encoding, ..Builder::default() };
    let mut bytes = 0;
    for (count, entry) in entries.into_iter().enumerate() {
        bytes += entry.sql.as_ref().map_or(0, String::len);
        if count >= limits::SCHEMA_OBJECTS || bytes > limits::SCHEMA_BYTES {
            builder.overflow(&entry.name);
            break;
        }
        builder.admit(Row::read(entry, encoding));
    }
    builder.restore_tables();
    builder.attach_dependents();
    builder.assemble()
}

#[derive(Default)]
struct Builder {
    encoding: Encoding,
    rows: Vec<Row>,
    names: HashMap<Key, usize>,
    /// The rows that must come straight after each row, unless their own place is later.
    followers: HashMap<usize, Vec<usize>>,
    /// The table or view of each index and trigger.
    owners: HashMap<usize, usize>,
    /// The number of each automatic index.
    numbers: HashMap<usize, usize>,
    /// Rows that were put back, which have no place of their own.
    restored: HashSet<usize>,
    flaws: Vec<Flaw>,
    overflowed: bool,
}

impl Builder {
    fn overflow(&mut self, name: &str) {
        if !std::mem::replace(&mut self.overflowed, true) {
            let detail = "the schema is larger than any that can be handled; this and later objects were dropped";
            self.flaws.push(Flaw::new(name, FlawKind::Unreadable, detail));
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.names.get(&key(false, name, None)).copied()
    }

    /// Adds a row, or lets it compete with the earlier one of its name.
    fn admit(&mut self, mut row: Row) {
        if is_one_of(&row.entry.name, &["sqlite_master", "sqlite_schema"]) && !row.is_trigger() {
            return self.drop_row(&row.entry, FlawKind::Duplicate, "it has the name of the schema table itself");
        }
        let raw = row.entry.raw.as_ref().map(|raw| &raw[0]);
        let holder = match self.names.entry(key(row.is_trigger(), &row.entry.name, raw)) {
            Slot::Occupied(slot) => &mut self.rows[*slot.get()],
            Slot::Vacant(slot) => {
                slot.insert(self.rows.len());
                return self.rows.push(row);
            }
        };
        let rank = |row: &Row| (matches!(row.shape, Shape::Unreadable), row.entry.damaged, row.entry.borrowed);
        if rank(&row) < rank(holder) {
            std::mem::swap(holder, &mut row);
        }
        if holder.entry.borrowed && !row.entry.borrowed {
            if matches!(holder.shape, Shape::Table(_) | Shape::Index(_) | Shape::AutomaticIndex) {
                holder.entry.root = row.entry.root.or(holder.entry.root);
            }
            if holder.entry.sql.is_some() && holder.entry.sql != row.entry.sql {
                holder.note(FlawKind::Repaired, "its SQL was damaged, and was taken from the schema that was supplied");
            }
        } else {
            self.drop_row(&row.entry, FlawKind::Duplicate, "another schema row has the same name");
        }
    }

    fn drop_row(&mut self, entry: &Entry, kind: FlawKind, detail: &str) {
        // A supplied row that does not fit says nothing about the source.
        if !entry.borrowed || kind == FlawKind::Unreadable {
            self.flaws.push(Flaw::new(&entry.name, kind, detail));
        }
    }

    /// Puts back the tables that SQLite or a module makes for another table.
    fn restore_tables(&mut self) {
        let mut wants_sequence = None;
        for owner in 0..self.rows.len() {
            let Row { entry, shape, .. } = &self.rows[owner];
            match shape {
                Shape::Table(layout) if layout.table.autoincrement => {
                    // The source's own table decides whether a missing row is a flaw.
                    let earlier =
                        wants_sequence.filter(|&first: &usize| entry.borrowed || !self.rows[first].entry.borrowed);
                    wants_sequence = earlier.or(Some(owner));
                }
                Shape::VirtualTable(design) => {
                    let shadows = design.shadows.iter().map(|shadow| {
                        let name = format!("{}_{}", entry.name, shadow.suffix);
                        (design.shadow_sql(&name, shadow), name, shadow.optional)
                    });
                    for (sql, name, optional) in shadows.collect::<Vec<_>>() {
                        if !optional || self.find(&name).is_some() {
                            self.restore_table(&name, sql, owner);
                        }
                    }
                }
                _ => {}
            }
        }
        if let Some(owner) = wants_sequence.or(self.find(SEQUENCE)) {
            self.restore_table(SEQUENCE, SEQUENCE_SQL.to_owned(), owner);
        }
    }

    fn restore_table(&mut self, name: &str, sql: String, owner: usize) {
        let borrowed = self.rows[owner].entry.borrowed;
        match self.find(name) {
            Some(at) if self.rows[at].entry.damaged || matches!(self.rows[at].shape, Shape::Unreadable) => {
                let old = &self.rows[at].entry;
                let mut row = Row::table(name, sql, old.borrowed, self.encoding);
                row.entry.root = old.root;
                if row.entry.sql != old.sql {
                    row.note(FlawKind::Restored, "its SQL was damaged, and was written again as SQLite writes it");
                }
                self.rows[at] = row;
            }
            Some(_) => {}
            // Its name is not valid text, so it cannot be looked up or written again.
            None if name.contains(char::REPLACEMENT_CHARACTER) => {}
            None => drop(self.restore(Row::table(name, sql, borrowed, self.encoding), owner)),
        }
    }

    fn restore(&mut self, mut row: Row, owner: usize) -> Option<usize> {
        let at = self.rows.len();
        if at >= limits::SCHEMA_OBJECTS {
            self.overflow(&row.entry.name);
            return None;
        }
        if !row.entry.borrowed {
            row.note(FlawKind::Restored, "its schema row was missing, and was written again as SQLite writes it");
        }
        self.names.insert(key(false, &row.entry.name, None), at);
        self.rows.push(row);
        self.restored.insert(at);
        self.followers.entry(owner).or_default().push(at);
        Some(at)
    }

    /// Finds the table of each index and trigger, and gives each table the automatic indexes that its SQL implies.
    fn attach_dependents(&mut self) {
        let mut found: HashMap<usize, Vec<(usize, Option<usize>)>> = HashMap::default();
        let mut declared = Vec::new();
        for at in 0..self.rows.len() {
            match &self.rows[at].shape {
                Shape::Index(owner) | Shape::Trigger(owner) => {
                    let owner = owner.clone();
                    declared.extend(self.declared_owner(at, owner).map(|table| (at, table)));
                }
                Shape::AutomaticIndex => {
                    let name = &self.rows[at].entry.name;
                    let named = || self.find(split_automatic_name(name)?.0).filter(|&table| self.can_own(table, at));
                    if let Some(table) = named().or_else(|| self.listed_owner(at)) {
                        let number = name.rsplit('_').next().and_then(|number| number.parse().ok());
                        found.entry(table).or_default().push((at, number));
                    }
                }
                _ => {}
            }
        }
        for table in 0..self.rows.len() {
            self.attach_automatic(table, found.remove(&table).unwrap_or_default());
        }
        for (at, table) in declared {
            self.attach(at, table);
        }
    }

    fn attach(&mut self, at: usize, table: usize) {
        self.owners.insert(at, table);
        self.followers.entry(table).or_default().push(at);
    }

    fn can_own(&self, owner: usize, at: usize) -> bool {
        match self.rows[owner].shape {
            Shape::Table(_) => true,
            Shape::View => self.rows[at].is_trigger(),
            _ => false,
        }
    }

    /// The table that a row's `tbl_name` gives.
    fn listed_owner(&self, at: usize) -> Option<usize> {
        let entry = &self.rows[at].entry;
        let table = self.names.get(&key(false, &entry.table_name, entry.raw.as_ref().map(|raw| &raw[1])))?;
        Some(*table).filter(|&table| self.can_own(table, at))
    }

    fn declared_owner(&mut self, at: usize, owner: Owner) -> Option<usize> {
        let listed = self.listed_owner(at);
        if self.rows[at].entry.table_name.eq_ignore_ascii_case(&owner.name) {
            return listed;
        }
        let named = self.find(&owner.name).filter(|&table| self.can_own(table, at));
        let table = named.or(listed)?;
        let table_name = self.rows[table].entry.name.clone();
        let row = &mut self.rows[at];
        if named.is_none() {
            row.rename_in_sql(owner.span, &table_name);
        }
        row.relabel(&row.entry.kind.clone(), &row.entry.name.clone(), &table_name);
        Some(table)
    }

    fn attach_automatic(&mut self, table: usize, found: Vec<(usize, Option<usize>)>) {
        if !self.rows[table].entry.borrowed {
            self.rows[table].fit_to_automatic_indexes(found.len(), self.encoding);
        }
        let Row { shape: Shape::Table(layout), entry, .. } = &self.rows[table] else { return };
        let numbers: Vec<_> = layout.automatic.iter().map(|(number, _)| *number).collect();
        let (table_name, borrowed) = (entry.name.clone(), entry.borrowed);
        // If a repair lost a constraint, the numbers of the later ones have shifted.
        let renumbered = entry.damaged && found.len() > numbers.len();
        let mut found: HashMap<_, _> = found.into_iter().rev().map(|(at, number)| (number, at)).collect();
        for number in numbers {
            let name = automatic_name(&table_name, number);
            let at = match found.remove(&Some(number)).or_else(|| found.remove(&None)) {
                Some(at) => {
                    let row = &mut self.rows[at];
                    row.relabel("index", &name, &table_name);
                    row.entry.sql = None;
                    row.entry.root = row.entry.root.filter(|_| !renumbered);
                    self.attach(at, table);
                    at
                }
                None => {
                    let entry = Entry { borrowed, ..Entry::new("index", &name, &table_name, None) };
                    let Some(at) = self.restore(Row::read(entry, self.encoding), table) else { return };
                    self.owners.insert(at, table);
                    at
                }
            };
            self.numbers.insert(at, number);
        }
    }

    /// The rows in the source's order, with each index and trigger after its table.
    fn order(&self) -> Vec<usize> {
        let mut order = Vec::with_capacity(self.rows.len());
        let mut pending = Vec::new();
        let mut placed = vec![false; self.rows.len()];
        for turn in 0..self.rows.len() {
            if !self.restored.contains(&turn) && self.owners.get(&turn).is_none_or(|&owner| placed[owner]) {
                pending.push(turn);
            }
            while let Some(at) = pending.pop() {
                if !std::mem::replace(&mut placed[at], true) {
                    order.push(at);
                    let followers = self.followers.get(&at).into_iter().flatten().rev();
                    pending.extend(followers.filter(|&&next| next < turn || self.restored.contains(&next)));
                }
            }
        }
        order
    }

    fn assemble(mut self) -> (Schema, Vec<Flaw>) {
        let mut schema = Schema { encoding: self.encoding, ..Schema::default() };
        let order = self.order();
        let numbers = std::mem::take(&mut self.numbers);
        let mut rows: Vec<_> = std::mem::take(&mut self.rows).into_iter().map(Some).collect();
        let mut ids: HashMap<usize, ObjectId> = HashMap::default();
        let mut layouts: HashMap<ObjectId, Box<Layout>> = HashMap::default();
        let (mut designs, mut triggers, mut key_parts) = (Vec::new(), Vec::new(), 0);
        for at in order {
            let Some(Row { entry, shape, flaws, gap, was_quoted }) = rows[at].take() else { continue };
            let id = schema.next_id();
            let owner = self.owners.get(&at).and_then(|owner| ids.get(owner)).copied();
            let table = owner.and_then(|owner| Some((owner, layouts.get(&owner)?)));
            let definition = match shape {
                Shape::Unreadable => {
                    self.drop_row(&entry, FlawKind::Unreadable, "its SQL cannot be read");
                    continue;
                }
                Shape::Index(_) | Shape::AutomaticIndex if key_parts > KEY_PARTS => {
                    self.overflow(&entry.name);
                    continue;
                }
                Shape::Table(layout) => {
                    let mut table = layout.table.clone();
                    table.role = role_by_name(&entry.name);
                    layouts.insert(id, layout);
                    Some(Definition::Table(table))
                }
                Shape::VirtualTable(design) => {
                    let table = design.table.clone();
                    designs.push((id, design));
                    Some(Definition::VirtualTable(table))
                }
                Shape::View => Some(Definition::View),
                Shape::Trigger(_) => {
                    triggers.extend(owner.map(|owner| (id, owner)));
                    owner.map(|_| Definition::Trigger)
                }
                Shape::Index(_) | Shape::AutomaticIndex => table
                    .and_then(|(table, layout)| {
                        index::of(entry.sql.as_deref(), numbers.get(&at).copied(), table, layout)
                    })
                    .inspect(|index| key_parts += index.parts.len())
                    .map(Definition::Index),
            };
            let Some(definition) = definition else {
                let has_table = schema.find(&entry.table_name).is_some_and(|id| schema.table(id).is_some());
                match has_table && entry.root.is_some() && !entry.borrowed {
                    true => {
                        self.drop_row(&entry, FlawKind::Unreadable, "its table lacks the column or constraint for it")
                    }
                    false => self.drop_row(&entry, FlawKind::Dangling, "the table that it belongs to is gone"),
                }
                continue;
            };
            self.flaws.extend(flaws);
            ids.insert(at, id);
            schema.gaps.extend(gap.map(|gap| (id, gap)));
            schema.quoted.extend(was_quoted.then_some(id));
            schema.restored.extend((self.restored.contains(&at) && !entry.borrowed).then_some(id));
            schema.push(Object { entry, definition });
        }
        for (id, design) in designs {
            link_shadows(&mut schema, id, &design);
        }
        link_mirrors(&mut schema, &triggers, &layouts);
        link_feeds(&mut schema, &triggers);
        (schema, self.flaws)
    }
}

fn role_by_name(name: &str) -> Role {
    match name.to_ascii_lowercase().as_str() {
        SEQUENCE => Role::Sequence,
        "sqlite_stat1" | "sqlite_stat2" | "sqlite_stat3" | "sqlite_stat4" => Role::Statistics,
        _ => Role::User,
    }
}

fn link_shadows(schema: &mut Schema, id: ObjectId, design: &Design) {
    let mut linked = design.table.clone();
    for shadow in &design.shadows {
        let Some(found) = schema.find(&format!("{}_{}", schema.name(id), shadow.suffix)) else { continue };
        if let Definition::Table(table) = schema.definition_mut(found) {
            table.role = if shadow.derived { Role::Derived(id) } else { Role::Shadow(id) };
            linked.shadows.push((shadow.suffix.to_owned(), found));
        }
    }
    // An FTS4 table that lists no columns takes those of its content.
    if let Content::External { table, .. } = &linked.content
        && linked.columns.is_empty()
        && let Some(table) = schema.find(table).and_then(|table| schema.table(table))
    {
        linked.columns = table.columns.iter().map(|column| column.name.clone()).collect();
    }
    *schema.definition_mut(id) = Definition::VirtualTable(linked);
}

fn link_mirrors(schema: &mut Schema, triggers: &[(ObjectId, ObjectId)], layouts: &HashMap<ObjectId, Box<Layout>>) {
    let mut filled = HashSet::default();
    for &(trigger, table) in triggers {
        let (Some(sql), Some(layout)) = (&schema.object(trigger).entry.sql, layouts.get(&table)) else { continue };
        for (id, mirror) in mirror::inserts(schema, sql, table, layout) {
            if let Definition::VirtualTable(target) = schema.definition_mut(id) {
                // A table that is filled in two ways mirrors nothing.
                target.mirror = mirror.filter(|mirror| filled.insert(id) || target.mirror.as_ref() == Some(mirror));
                filled.insert(id);
            }
        }
    }
}

fn link_feeds(schema: &mut Schema, triggers: &[(ObjectId, ObjectId)]) {
    /// Each is tried against the whole index. A table has two triggers that insert, as a rule with the same text.
    const MOST_FEEDS: usize = 4;
    for id in feed::dropping_rows(schema, triggers.iter().map(|&(trigger, _)| trigger)) {
        if let Definition::VirtualTable(target) = schema.definition_mut(id) {
            target.drops_rows = true;
            target.mirror.iter_mut().for_each(|mirror| mirror.conditional = true);
        }
    }
    for &(trigger, table) in triggers {
        for (id, feed) in feed::inserts(schema, trigger, table) {
            if let Definition::VirtualTable(target) = schema.definition_mut(id) {
                let feed = if target.feeds.len() < MOST_FEEDS { feed } else { Feed::Query };
                if !target.feeds.contains(&feed) {
                    target.feeds.push(feed);
                }
            }
        }
    }
}
