//! The tables that a record could be from: live ones, dropped ones, and those known only by their records.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::profile::{Habits, Surprise};
use crate::btree::{Class, Field};
use crate::format::{Encoding, PageNo, TreeKind, limits};
use crate::schema::{Column, ObjectId, Role, Table, parse_table};
use crate::survey::{ExpectedShape, Fit, SCHEMA_TREE, Scratch, Survey, Tree};

/// How many pages of a live table are read to learn its habits, and how many records of each.
const SAMPLED_UNITS: usize = 32;
const SAMPLED_RECORDS: usize = 128;
/// With this many known rows, a table can say that a record is unlike them.
pub const MANY_SAMPLES: usize = 64;
/// Definitions that are taken from deleted schema rows or made up from records.
const MOST_EXTRA_FORMS: usize = 1024;

const SCHEMA_SQL: &str = "CREATE TABLE s (type TEXT NOT NULL CHECK (type IN ('table', 'index', 'view', 'trigger')), \
    name TEXT NOT NULL, tbl_name TEXT NOT NULL, rootpage INT, sql TEXT)";

/// A position in [`Forms`].
pub type FormId = u32;
/// `sqlite_schema`.
pub const SCHEMA_FORM: FormId = 0;

pub struct Form {
    /// `None` for a table that is known only by its records.
    pub name: Option<String>,
    pub table: Table,
    pub expected: ExpectedShape,
    /// Its tree, if it is live.
    pub tree: Option<ObjectId>,
    pub root: Option<PageNo>,
    /// For each field.
    pub habits: Vec<Habits>,
    pub samples: usize,
    /// The habits of its live rows alone, if it has many.
    live_habits: Vec<Habits>,
    /// The numbers of fields that its records have: fewer than today if columns were added.
    pub widths: BTreeSet<usize>,
    /// The same for an application's tables that have the same columns.
    columns_print: Option<u64>,
}

impl Form {
    fn new(name: Option<&str>, table: Table, tree: Option<ObjectId>, root: Option<PageNo>) -> Self {
        let (expected, width) = (ExpectedShape::of_table(&table, false), table.fields.len());
        let (name, habits) = (name.map(str::to_owned), vec![Habits::default(); width]);
        let columns: Vec<_> = table.columns.iter().map(|column| (&column.name, column.affinity as u8)).collect();
        let print = FixedState::with_seed(0).hash_one((columns, &table.fields, table.rowid_alias, expected.kind));
        let is_virtual = matches!(table.role, Role::Shadow(_) | Role::Derived(_));
        let columns_print = (name.is_some() && !is_virtual).then_some(print);
        Self {
            name,
            table,
            expected,
            tree,
            root,
            habits,
            samples: 0,
            live_habits: Vec::new(),
            widths: [width].into(),
            columns_print,
        }
    }

    pub fn is_dropped(&self) -> bool {
        self.name.is_some() && self.tree.is_none()
    }

    /// Its rows are an index's workings, and nobody's data.
    pub fn is_derived(&self) -> bool {
        matches!(self.table.role, Role::Derived(_))
    }

    /// Whether `name` is its own, or that of the virtual table whose content it holds.
    pub fn answers_to(&self, name: &str, survey: &Survey) -> bool {
        let served = if let Role::Shadow(id) = self.table.role { survey.name(id) } else { None };
        self.name.as_deref().into_iter().chain(served).any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn column(&self, field: usize) -> Option<&Column> {
        self.table.columns.get(*self.table.fields.get(field)?)
    }

    pub fn is_alias(&self, field: usize) -> bool {
        self.table.rowid_alias.is_some() && self.table.fields.get(field).copied() == self.table.rowid_alias
    }

    /// Whether a record has NULL for its primary key, which SQLite allows but this table is not known to do.
    pub fn lacks_key(&self, fields: &[Field]) -> bool {
        let is_key = |at: usize| self.table.fields.get(at).is_some_and(|it| self.table.primary_key.contains(it));
        let mut nulls = fields.iter().zip(&self.habits).enumerate().filter(|(_, (field, _))| field.serial == 0);
        nulls.any(|(at, (_, habits))| is_key(at) && !self.is_alias(at) && !habits.has_class(Class::Null))
    }

    /// Whether any of its known rows has a blob.
    pub fn has_held_blobs(&self) -> bool {
        self.habits.iter().any(|habits| habits.has_class(Class::Blob))
    }

    /// Whether the types are those that the columns declare, or that the table is known to hold.
    pub fn takes_types(&self, fields: &[Field]) -> bool {
        let seen = |(field, habits): (&Field, &Habits)| field.serial == 0 || habits.has_class(field.class());
        match self.expected.fit_record(fields) {
            Fit::No => false,
            Fit::OddTypes => fields.iter().zip(&self.habits).all(seen),
            Fit::Short | Fit::Good => true,
        }
    }

    /// Whether the values that `record` reaches are like the table's known ones.
    pub fn finds_typical(&self, fields: &[Field], record: &[u8]) -> bool {
        let typical = |(field, habits): (&Field, &Habits)| field.value(record).is_none_or(|it| habits.is_typical(&it));
        self.samples == 0 || fields.iter().zip(&self.habits).all(typical)
    }

    /// In a record of numbers, the first field that is unlike that of every live row.
    pub fn surprise(&self, fields: &[Field], record: &[u8]) -> Option<(usize, Surprise)> {
        let mut known = fields.iter().zip(&self.live_habits).enumerate();
        let is_numbers = fields.iter().all(|field| field.serial < 12);
        known
            .find_map(|(at, (field, habits))| Some((at, habits.surprise(&field.value(record)?)?)))
            .filter(|_| is_numbers)
    }

    fn learn(&mut self, fields: &[Field], record: &[u8], encoding: Encoding) {
        self.samples += 1;
        self.widths.insert(fields.len());
        for (field, habits) in fields.iter().zip(&mut self.habits) {
            habits.learn(field, field.value(record), encoding);
        }
    }

    fn sample(&mut self, survey: &Survey, tree: &Tree) {
        let (mut scratch, encoding) = (Scratch::default(), survey.pages.pager.geometry.encoding);
        let step = tree.units.len().div_ceil(SAMPLED_UNITS).max(1);
        for unit in tree.units.iter().step_by(step).chain(tree.units.last().filter(|_| step > 1)) {
            let enough = self.samples + SAMPLED_RECORDS;
            let _ = survey.pages.each_record(
                unit,
                &mut scratch,
                |_| 0,
                |record| {
                    if record.intact && self.expected.fit_record(record.fields) != Fit::No {
                        self.learn(record.fields, record.bytes, encoding);
                    }
                    if self.samples < enough { Ok(()) } else { Err(()) }
                },
            );
        }
    }
}

pub struct Forms {
    all: Vec<Form>,
    live: usize,
    by_width: HashMap<(TreeKind, usize), Vec<FormId>>,
    by_tree: HashMap<ObjectId, FormId>,
    /// Dropped tables, by the root that they had.
    by_old_root: HashMap<PageNo, Vec<FormId>>,
    by_columns: HashMap<u64, Vec<FormId>>,
    /// The entries of an index can pass for rows of a WITHOUT ROWID table.
    indexes: HashMap<usize, Vec<ExpectedShape>>,
    encoding: Encoding,
}

impl Forms {
    pub fn of(survey: &Survey) -> Self {
        let encoding = survey.pages.pager.geometry.encoding;
        let (all, by_width, by_tree, by_old_root, by_columns, indexes) = Default::default();
        let mut forms = Self { all, live: 0, by_width, by_tree, by_old_root, by_columns, indexes, encoding };
        let catalog = parse_table(SCHEMA_SQL, encoding).expect("the schema table's definition is sound");
        let tables = survey.schema.tables().map(|(id, table)| (id, table, survey.trees.get(id)));
        for (id, table, tree) in [(SCHEMA_TREE, &catalog, Some(&survey.schema_tree))].into_iter().chain(tables) {
            let mut form = Form::new(survey.name(id), table.clone(), Some(id), tree.and_then(|tree| tree.root));
            tree.into_iter().for_each(|tree| form.sample(survey, tree));
            if form.samples >= MANY_SAMPLES {
                form.live_habits = form.habits.clone();
            }
            forms.push(form);
        }
        for tree in survey.trees.iter() {
            if let Some(index) = survey.schema.index(tree.id) {
                forms.indexes.entry(index.parts.len()).or_default().push(tree.expected.clone());
            }
        }
        forms.live = forms.all.len();
        forms
    }

    fn push(&mut self, form: Form) -> FormId {
        let id = self.all.len() as FormId;
        self.by_tree.extend(form.tree.map(|tree| (tree, id)));
        if let Some(root) = form.root.filter(|_| form.is_dropped()) {
            self.by_old_root.entry(root).or_default().push(id);
        }
        form.widths.iter().for_each(|&width| self.by_width.entry((form.expected.kind, width)).or_default().push(id));
        if let Some(print) = form.columns_print {
            self.by_columns.entry(print).or_default().push(id);
        }
        self.all.push(form);
        id
    }

    pub fn get(&self, id: FormId) -> &Form {
        &self.all[id as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (FormId, &Form)> {
        (0..).zip(&self.all)
    }

    pub fn of_tree(&self, tree: ObjectId) -> Option<FormId> {
        self.by_tree.get(&tree).copied()
    }

    pub fn dropped_at(&self, root: PageNo) -> &[FormId] {
        self.by_old_root.get(&root).map_or(&[], |ids| ids)
    }

    /// The tables whose records have this many fields.
    pub fn of_width(&self, kind: TreeKind, width: usize) -> &[FormId] {
        self.by_width.get(&(kind, width)).map_or(&[], |ids| ids)
    }

    /// Adds the tables that are declared alike. Their habits are too weak a reason to rule one out.
    pub fn with_twins(&self, mut ids: Vec<FormId>) -> Vec<FormId> {
        let mut prints: Vec<_> = ids.iter().filter_map(|&id| self.get(id).columns_print).collect();
        prints.sort_unstable();
        prints.dedup();
        ids.extend(prints.iter().flat_map(|print| &self.by_columns[print]).take(limits::RIVALS));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub fn could_be_index_entry(&self, fields: &[Field]) -> bool {
        let moulds = self.indexes.get(&fields.len()).map_or(&[][..], |moulds| moulds);
        moulds.len() > limits::RIVALS || moulds.iter().any(|expected| expected.fit_record(fields) == Fit::Good)
    }

    fn allow_width(&mut self, id: FormId, width: usize) {
        let form = &mut self.all[id as usize];
        if form.widths.insert(width) {
            self.by_width.entry((form.expected.kind, width)).or_default().push(id);
        }
    }

    pub fn learn(&mut self, id: FormId, fields: &[Field], record: &[u8]) {
        self.allow_width(id, fields.len());
        self.all[id as usize].learn(fields, record, self.encoding);
    }

    pub fn is_full(&self) -> bool {
        self.all.len() - self.live >= MOST_EXTRA_FORMS
    }

    /// Adds the table of a deleted schema row, unless it is a known one before a rename or an added column.
    pub fn add_definition(&mut self, name: &str, root: Option<PageNo>, table: Table) {
        let grew_into = |later: &Table| {
            let same = |(old, new): (&Column, &Column)| old.name == new.name && old.affinity == new.affinity;
            later.fields.starts_with(&table.fields)
                && (later.rowid_alias, later.key.is_some()) == (table.rowid_alias, table.key.is_some())
                && table.columns.iter().zip(&later.columns).all(same)
        };
        let is_kin = |form: &Form| form.name.as_deref() == Some(name) || (root.is_some() && form.root == root);
        let known = self.iter().find(|(_, form)| is_kin(form) && grew_into(&form.table)).map(|(id, _)| id);
        match known {
            Some(id) => self.allow_width(id, table.fields.len()),
            None => _ = self.push(Form::new(Some(name), table, None, root)),
        }
    }

    /// Learns from a record that fits no definition, making up a table for it if need be.
    pub fn learn_nameless(&mut self, fields: &[Field], record: &[u8]) {
        let mut alike = self.of_width(TreeKind::Table, fields.len()).iter().copied();
        let known = alike.find(|&id| self.get(id).name.is_none() && self.get(id).takes_types(fields));
        let make_up = || {
            // The declared types only say what to expect: a nameless table's values are returned as stored.
            let declare = |(at, field): (usize, &Field)| match field.class() {
                Class::Integer | Class::Real => format!("c{at} REAL"),
                Class::Text => format!("c{at} TEXT"),
                Class::Blob => format!("c{at} BLOB"),
                Class::Null if at == 0 => "c0 INTEGER PRIMARY KEY".to_owned(),
                Class::Null => format!("c{at}"),
            };
            let columns: Vec<_> = fields.iter().enumerate().map(declare).collect();
            let table = parse_table(&format!("CREATE TABLE t ({})", columns.join(", ")), self.encoding)?;
            Some(Form::new(None, table, None, None))
        };
        let fresh = (known.is_none() && !self.is_full() && fields.len() <= limits::COLUMNS).then(make_up).flatten();
        if let Some(id) = known.or_else(|| fresh.map(|form| self.push(form))) {
            self.learn(id, fields, record);
        }
    }
}
