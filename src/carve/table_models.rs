//! The tables that a record could be from: live ones, dropped ones, and those known only by their records.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::profile::{Deviation, ValueProfile};
use crate::btree::{Class, Field};
use crate::format::{Encoding, PageNo, TreeKind, limits};
use crate::schema::{Column, Entry, ObjectId, Role, Table, parse_table};
use crate::survey::{ExpectedShape, Fit, SCHEMA_TREE, Scratch, Survey, Tree};

/// How many pages of a live table are read to learn its usual values, and how many records of each.
const SAMPLED_UNITS: usize = 32;
const SAMPLED_RECORDS: usize = 128;
/// With this many known rows, a table can say that a record is unlike them.
pub const MANY_SAMPLES: usize = 64;
/// Definitions that are taken from deleted schema rows or made up from records.
const MOST_EXTRA_MODELS: usize = 1024;

const SCHEMA_SQL: &str = "CREATE TABLE s (type TEXT NOT NULL CHECK (type IN ('table', 'index', 'view', 'trigger')), \
    name TEXT NOT NULL, tbl_name TEXT NOT NULL, rootpage INT, sql TEXT)";

/// A position in [`TableModels`].
pub type ModelId = u32;
/// `sqlite_schema`.
pub const SCHEMA_MODEL: ModelId = 0;

pub struct TableModel {
    /// `None` for a table that is known only by its records.
    pub name: Option<String>,
    pub table: Table,
    /// Its statement, if it is dropped or altered.
    pub sql: Option<String>,
    pub expected: ExpectedShape,
    /// Its tree, if it is live.
    pub tree: Option<ObjectId>,
    pub root: Option<PageNo>,
    /// For each field.
    pub profile: Vec<ValueProfile>,
    pub samples: usize,
    /// The usual values of its live rows alone, if it has many.
    live_profile: Vec<ValueProfile>,
    /// The numbers of fields that its records have: fewer than today if columns were added.
    pub widths: BTreeSet<usize>,
    /// The same for an application's tables that have the same columns.
    columns_hash: Option<u64>,
}

impl TableModel {
    fn new(name: Option<&str>, table: Table, tree: Option<ObjectId>, root: Option<PageNo>) -> Self {
        let (expected, width) = (ExpectedShape::of_table(&table, false), table.fields.len());
        let (name, profile) = (name.map(str::to_owned), vec![ValueProfile::default(); width]);
        let columns: Vec<_> = table.columns.iter().map(|column| (&column.name, column.affinity as u8)).collect();
        let fingerprint = FixedState::with_seed(0).hash_one((columns, &table.fields, table.rowid_alias, expected.kind));
        let is_virtual = matches!(table.role, Role::Shadow(_) | Role::Derived(_));
        let columns_hash = (name.is_some() && !is_virtual).then_some(fingerprint);
        Self {
            name,
            table,
            sql: None,
            expected,
            tree,
            root,
            profile,
            samples: 0,
            live_profile: Vec::new(),
            widths: [width].into(),
            columns_hash,
        }
    }

    pub fn is_dropped(&self) -> bool {
        self.name.is_some() && self.tree.is_none()
    }

    /// Its rows are a search index's internal data, and nobody's data.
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
        let mut nulls = fields.iter().zip(&self.profile).enumerate().filter(|(_, (field, _))| field.serial == 0);
        nulls.any(|(at, (_, profile))| is_key(at) && !self.is_alias(at) && !profile.has_class(Class::Null))
    }

    /// Whether any of its known rows has a blob.
    pub fn has_held_blobs(&self) -> bool {
        self.profile.iter().any(|profile| profile.has_class(Class::Blob))
    }

    /// Whether the types are those that the columns declare, or that the table is known to hold.
    pub fn takes_types(&self, fields: &[Field]) -> bool {
        let seen = |(field, profile): (&Field, &ValueProfile)| field.serial == 0 || profile.has_class(field.class());
        match self.expected.fit_record(fields) {
            Fit::No => false,
            Fit::OddTypes => fields.iter().zip(&self.profile).all(seen),
            Fit::Short | Fit::Good => true,
        }
    }

    /// Whether the values that `record` reaches are like the table's known ones.
    pub fn finds_typical(&self, fields: &[Field], record: &[u8]) -> bool {
        let typical =
            |(field, profile): (&Field, &ValueProfile)| field.value(record).is_none_or(|it| profile.is_typical(&it));
        self.samples == 0 || fields.iter().zip(&self.profile).all(typical)
    }

    /// In a record of numbers, the first field that is unlike that of every live row.
    pub fn deviation(&self, fields: &[Field], record: &[u8]) -> Option<(usize, Deviation)> {
        let mut known = fields.iter().zip(&self.live_profile).enumerate();
        let is_numbers = fields.iter().all(|field| field.serial < 12);
        known
            .find_map(|(at, (field, profile))| Some((at, profile.deviation(&field.value(record)?)?)))
            .filter(|_| is_numbers)
    }

    fn learn(&mut self, fields: &[Field], record: &[u8], encoding: Encoding) {
        self.samples += 1;
        self.widths.insert(fields.len());
        for (field, profile) in fields.iter().zip(&mut self.profile) {
            profile.learn(field, field.value(record), encoding);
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

pub struct TableModels {
    all: Vec<TableModel>,
    live: usize,
    by_width: HashMap<(TreeKind, usize), Vec<ModelId>>,
    by_tree: HashMap<ObjectId, ModelId>,
    /// Dropped tables, by the root that they had.
    by_old_root: HashMap<PageNo, Vec<ModelId>>,
    by_columns: HashMap<u64, Vec<ModelId>>,
    /// The entries of an index can pass for rows of a WITHOUT ROWID table.
    indexes: HashMap<usize, Vec<(ObjectId, ExpectedShape)>>,
    encoding: Encoding,
    /// The roots that deleted schema rows give to live tables. With auto_vacuum, a root can move.
    pub moved_roots: Vec<(PageNo, ModelId)>,
}

impl TableModels {
    pub fn of(survey: &Survey) -> Self {
        let encoding = survey.pages.pager.geometry.encoding;
        let (all, by_width, by_tree, by_old_root, by_columns, indexes, moved_roots) = Default::default();
        let mut models =
            Self { all, live: 0, by_width, by_tree, by_old_root, by_columns, indexes, encoding, moved_roots };
        let catalog = parse_table(SCHEMA_SQL, encoding).expect("the schema table's definition is sound");
        let tables = survey.schema.tables().map(|(id, table)| (id, table, survey.trees.get(id)));
        for (id, table, tree) in [(SCHEMA_TREE, &catalog, Some(&survey.catalog.tree))].into_iter().chain(tables) {
            let mut model = TableModel::new(survey.name(id), table.clone(), Some(id), tree.and_then(|tree| tree.root));
            tree.into_iter().for_each(|tree| model.sample(survey, tree));
            if model.samples >= MANY_SAMPLES {
                model.live_profile = model.profile.clone();
            }
            models.push(model);
        }
        for tree in survey.trees.iter() {
            if let Some(index) = survey.schema.index(tree.id) {
                models.indexes.entry(index.parts.len()).or_default().push((tree.id, tree.expected.clone()));
            }
        }
        models.live = models.all.len();
        models
    }

    fn push(&mut self, model: TableModel) -> ModelId {
        let id = self.all.len() as ModelId;
        self.by_tree.extend(model.tree.map(|tree| (tree, id)));
        if let Some(root) = model.root.filter(|_| model.is_dropped()) {
            self.by_old_root.entry(root).or_default().push(id);
        }
        model.widths.iter().for_each(|&width| self.by_width.entry((model.expected.kind, width)).or_default().push(id));
        if let Some(fingerprint) = model.columns_hash {
            self.by_columns.entry(fingerprint).or_default().push(id);
        }
        self.all.push(model);
        id
    }

    pub fn get(&self, id: ModelId) -> &TableModel {
        &self.all[id as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (ModelId, &TableModel)> {
        (0..).zip(&self.all)
    }

    pub fn of_tree(&self, tree: ObjectId) -> Option<ModelId> {
        self.by_tree.get(&tree).copied()
    }

    pub fn dropped_at(&self, root: PageNo) -> &[ModelId] {
        self.by_old_root.get(&root).map_or(&[], |ids| ids)
    }

    /// The tables whose records have this many fields.
    pub fn of_width(&self, kind: TreeKind, width: usize) -> &[ModelId] {
        self.by_width.get(&(kind, width)).map_or(&[], |ids| ids)
    }

    /// Adds the tables that are declared alike. Their usual values are too weak a reason to rule one out.
    pub fn with_identical_tables(&self, mut ids: Vec<ModelId>) -> Vec<ModelId> {
        let mut fingerprints: Vec<_> = ids.iter().filter_map(|&id| self.get(id).columns_hash).collect();
        fingerprints.sort_unstable();
        fingerprints.dedup();
        ids.extend(fingerprints.iter().flat_map(|fingerprint| &self.by_columns[fingerprint]).take(limits::RIVALS));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub fn could_be_index_entry(&self, fields: &[Field]) -> bool {
        self.indexes.get(&fields.len()).is_some_and(|shapes| shapes.len() > limits::RIVALS)
            || self.indexes_fitting(fields).next().is_some()
    }

    /// The indexes whose entries have such types.
    pub fn indexes_fitting(&self, fields: &[Field]) -> impl Iterator<Item = ObjectId> {
        let shapes = self.indexes.get(&fields.len()).into_iter().flatten().take(limits::RIVALS);
        shapes.filter(|(_, expected)| expected.fit_record(fields) == Fit::Good).map(|(id, _)| *id)
    }

    /// The live table that a table known from a deleted schema row may have become.
    pub fn successor(&self, id: ModelId, survey: &Survey) -> Option<ModelId> {
        let old = self.get(id);
        let by_name = self.of_tree(survey.schema.find(old.name.as_deref()?).unwrap_or(SCHEMA_TREE));
        let renamed = || {
            let is_kept = |live: &TableModel| {
                let has = |name: &str| old.table.columns.iter().any(|it| it.name.eq_ignore_ascii_case(name));
                2 * live.table.columns.iter().filter(|it| has(&it.name)).count() > live.table.columns.len()
            };
            self.iter().take(self.live).find(|(_, live)| old.root.is_some() && live.root == old.root && is_kept(live))
        };
        by_name.filter(|&live| live != SCHEMA_MODEL).or_else(|| Some(renamed()?.0))
    }

    fn allow_width(&mut self, id: ModelId, width: usize) {
        let model = &mut self.all[id as usize];
        if model.widths.insert(width) {
            self.by_width.entry((model.expected.kind, width)).or_default().push(id);
        }
    }

    pub fn learn(&mut self, id: ModelId, fields: &[Field], record: &[u8]) {
        self.allow_width(id, fields.len());
        self.all[id as usize].learn(fields, record, self.encoding);
    }

    pub fn is_full(&self) -> bool {
        self.all.len() - self.live >= MOST_EXTRA_MODELS
    }

    /// Adds the table of a deleted schema row, unless it is a known one before a rename or an added column.
    pub fn add_definition(&mut self, entry: &Entry, table: Table) {
        let (name, root) = (entry.name.as_str(), entry.root);
        let grew_into = |later: &Table| {
            let same = |(old, new): (&Column, &Column)| old.name == new.name && old.affinity == new.affinity;
            later.fields.starts_with(&table.fields)
                && (later.rowid_alias, later.key.is_some()) == (table.rowid_alias, table.key.is_some())
                && table.columns.iter().zip(&later.columns).all(same)
        };
        let is_same_table =
            |model: &TableModel| model.name.as_deref() == Some(name) || (root.is_some() && model.root == root);
        let known = self.iter().find(|(_, model)| is_same_table(model) && grew_into(&model.table)).map(|(id, _)| id);
        match known {
            Some(id) => self.allow_width(id, table.fields.len()),
            None => {
                _ = self.push(TableModel { sql: entry.sql.clone(), ..TableModel::new(Some(name), table, None, root) })
            }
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
            Some(TableModel::new(None, table, None, None))
        };
        let fresh = (known.is_none() && !self.is_full() && fields.len() <= limits::COLUMNS).then(make_up).flatten();
        if let Some(id) = known.or_else(|| fresh.map(|model| self.push(model))) {
            self.learn(id, fields, record);
        }
    }
}
