//! What identifies the rows of each table, and which of its columns hold keys that a merge may change.

use foldhash::{HashMap, HashSet};

use super::layout::Layout;
use super::links::ForeignColumns;
use crate::format::quote_identifier;
use crate::salvage::bracket;
use crate::schema::{Affinity, Collation, Generated, Index, KeyPart, KeySource, Schema, columns_read_by, tokens};

/// The tables whose rows are merged. Everything else names them by their position here.
pub struct Model {
    pub tables: Vec<Shape>,
    pub parent_keys: Vec<ParentKey>,
    pub relations: Vec<Relation>,
}

pub struct Shape {
    pub layout: Layout,
    /// The integer key that only numbers its rows, so that a row can be given another.
    pub counter: Option<usize>,
    /// The columns that both files have, and whose values are compared as they are.
    pub compared: Vec<usize>,
    pub key_columns: Vec<KeyColumn>,
    /// Its unique keys, the primary key first, and then its ends of the relations.
    pub tuples: Vec<Tuple>,
    /// How many of `tuples` are unique keys.
    pub unique_keys: usize,
}

/// A column to which others refer, and which itself refers to none.
pub struct ParentKey {
    pub table: usize,
    pub column: usize,
    /// Its position among its table's key columns.
    pub at: usize,
}

/// A column that holds values of a parent key: that key itself, or a column that refers to it through any others.
pub struct KeyColumn {
    pub column: usize,
    /// A position in [`Model::parent_keys`].
    pub key: usize,
    /// It refers to the key, and both files have it.
    pub is_reference: bool,
}

/// Values of a row that are compared together. With a NULL among them they equal nothing.
#[derive(Default, PartialEq)]
pub struct Tuple {
    pub columns: Vec<(usize, Collation)>,
    pub expressions: Vec<(String, Collation)>,
    /// Positions among the key columns.
    pub keys: Vec<usize>,
    /// Key columns that an expression reads. It may make a value of NULL.
    pub nullable_keys: Vec<usize>,
}

/// A foreign key, as a table and one of its tuples at each end.
pub struct Relation {
    pub child: (usize, usize),
    pub parent: (usize, usize),
}

type ColumnOf = (usize, usize);

impl Model {
    /// `is_shared` says whether both files have a column of a table.
    pub fn new(
        schema: &Schema,
        layouts: Vec<Layout>,
        links: &[ForeignColumns],
        is_shared: impl Fn(&Layout, usize) -> bool,
    ) -> Self {
        let roots = roots(links);
        let root = |column: ColumnOf| roots.get(&column).copied().unwrap_or(column);
        let targets = || links.iter().flat_map(|link| link.columns.iter().map(move |it| (link, (link.parent, it.1))));
        let referred: HashSet<_> = targets().map(|(_, column)| root(column)).collect();
        let counter = |(table, layout): (usize, &Layout)| {
            let is_rowid_referred = layout.rowid.is_some_and(|rowid| referred.contains(&(table, rowid)));
            counter_of(layout, is_rowid_referred).filter(|&column| root((table, column)) == (table, column))
        };
        let counters: Vec<_> = layouts.iter().enumerate().map(counter).collect();
        // One column of a composite key names no row by itself, so it is compared as it is.
        let names_a_row = |&(link, column): &(&ForeignColumns, ColumnOf)| {
            link.columns.len() == 1 || counters[root(column).0] == Some(root(column).1)
        };
        let mut keys: Vec<_> = targets().filter(names_a_row).map(|(_, column)| root(column)).collect();
        keys.sort_unstable();
        keys.dedup();

        let shape = |((table, layout), counter): ((usize, Layout), Option<usize>)| {
            let (mut compared, mut key_columns) = (Vec::new(), Vec::new());
            for (column, definition) in layout.table.columns.iter().enumerate() {
                let key = keys.binary_search(&root((table, column))).ok();
                let refers = key.is_some_and(|key| keys[key] != (table, column));
                let counts = is_shared(&layout, column) && definition.generated == Generated::No;
                key_columns.extend(key.map(|key| KeyColumn { column, key, is_reference: refers && counts }));
                compared.extend((counts && !refers && !layout.is_hidden(column)).then_some(column));
            }
            let mut shape = Shape { layout, counter, compared, key_columns, tuples: Vec::new(), unique_keys: 0 };
            shape.tuples = shape.unique_tuples(schema);
            shape.unique_keys = shape.tuples.len();
            shape
        };
        let mut tables: Vec<_> = layouts.into_iter().enumerate().zip(counters).map(shape).collect();
        let parent_key =
            |&(table, column): &ColumnOf| ParentKey { table, column, at: tables[table].key_at(column).unwrap_or(0) };
        let parent_keys = keys.iter().map(parent_key).collect();
        let relations = links.iter().map(|link| relation(&mut tables, link)).collect();
        Self { tables, parent_keys, relations }
    }

    /// Whether a parent key is its table's counter.
    pub fn is_counter(&self, key: usize) -> bool {
        self.tables[self.parent_keys[key].table].counter == Some(self.parent_keys[key].column)
    }
}

impl Shape {
    /// The key columns that refer to other rows, with their positions.
    pub fn references(&self) -> impl Iterator<Item = (usize, &KeyColumn)> {
        self.key_columns.iter().enumerate().filter(|(_, column)| column.is_reference)
    }

    pub fn key_at(&self, column: usize) -> Option<usize> {
        self.key_columns.iter().position(|it| it.column == column)
    }

    fn reference_at(&self, column: usize) -> Option<usize> {
        self.key_at(column).filter(|&at| self.key_columns[at].is_reference)
    }

    /// Its counter, if the application can see it.
    pub fn declared_counter(&self) -> Option<usize> {
        self.counter.filter(|&column| !self.layout.is_hidden(column))
    }

    fn unique_tuples(&self, schema: &Schema) -> Vec<Tuple> {
        let table = &self.layout.table;
        let alias = table.rowid_alias.filter(|&alias| self.counter != Some(alias)).map(|alias| {
            vec![KeyPart { source: KeySource::Column(alias), collation: Collation::Binary, descending: false }]
        });
        let own = table.key.as_ref().or(alias.as_ref()).and_then(|key| self.tuple(key, None));
        let is_primary = |index: &Index| {
            index.parts[..index.key_len].iter().map(KeyPart::column).eq(table.primary_key.iter().copied().map(Some))
        };
        let mut indexes: Vec<_> = table.indexes.iter().filter_map(|&id| schema.index(id)).collect();
        indexes.retain(|index| index.unique);
        indexes.sort_by_key(|index| (!is_primary(index), index.filter.is_some()));
        let others =
            indexes.iter().filter_map(|index| self.tuple(&index.parts[..index.key_len], index.filter.as_ref()));
        own.into_iter().chain(others).collect()
    }

    /// `None` for a key that is computed from the counter, and so tells no more than that does.
    fn tuple(&self, parts: &[KeyPart], filter: Option<&String>) -> Option<Tuple> {
        let (table, mut tuple) = (&self.layout.table, Tuple::default());
        let name = |column: usize| quote_identifier(&table.columns[column].name);
        for KeyPart { source, collation, .. } in parts {
            let sql = match source {
                &KeySource::Column(column) if table.columns[column].generated == Generated::No => {
                    match self.reference_at(column) {
                        Some(at) => tuple.keys.push(at),
                        None => tuple.columns.push((column, collation.clone())),
                    }
                    continue;
                }
                &KeySource::Column(column) => name(column),
                KeySource::Expression(sql) => sql.clone(),
                KeySource::Rowid => return None,
            };
            let mut read = columns_read_by(table, [&sql]);
            read.retain(|&column| table.columns[column].generated == Generated::No);
            self.counter.is_none_or(|counter| !read.contains(&counter)).then_some(())?;
            if read.iter().all(|&column| self.reference_at(column).is_none()) {
                tuple.expressions.push((sql, collation.clone()));
                continue;
            }
            // The keys are not mapped yet, so compare what the expression reads.
            for column in read {
                match self.reference_at(column) {
                    Some(at) => tuple.nullable_keys.push(at),
                    None => tuple.expressions.push((format!("quote({})", name(column)), collation.clone())),
                }
            }
        }
        tuple.expressions.extend(filter.map(|it| (format!("CASE WHEN {} THEN 1 END", bracket(it)), Collation::Binary)));
        Some(tuple)
    }
}

/// For each column that refers to another, the one at the end of that chain.
fn roots(links: &[ForeignColumns]) -> HashMap<ColumnOf, ColumnOf> {
    let mut parents: HashMap<ColumnOf, ColumnOf> = HashMap::default();
    let follow = |parents: &HashMap<ColumnOf, ColumnOf>, from: ColumnOf| {
        std::iter::successors(Some(from), |column| parents.get(column).copied()).last().unwrap_or(from)
    };
    for link in links {
        for &(own, theirs) in &link.columns {
            let (child, root) = ((link.child, own), follow(&parents, (link.parent, theirs)));
            // Of keys that refer to each other in a circle, one has to be the parent.
            if root != child {
                parents.entry(child).or_insert(root);
            }
        }
    }
    parents.keys().map(|&column| (column, follow(&parents, column))).collect()
}

fn counter_of(layout: &Layout, is_rowid_referred: bool) -> Option<usize> {
    let table = &layout.table;
    let declared = match table.primary_key[..] {
        [] => return layout.rowid,
        [column] if table.columns[column].affinity == Affinity::Integer => Some(column),
        _ => None,
    };
    // `CHECK (id = 1)` gives the number a meaning.
    let is_fixed = |&column: &usize| {
        table.checks.iter().any(|check| {
            let words: Vec<_> = tokens(check).collect();
            let name = &table.columns[column].name;
            words.windows(2).any(|it| it[0].unquoted().eq_ignore_ascii_case(name) && it[1].is_any(&["=", "==", "IN"]))
        })
    };
    let hidden = layout.rowid.filter(|&rowid| is_rowid_referred && layout.is_hidden(rowid));
    declared.filter(|column| !is_fixed(column)).or(hidden)
}

fn relation(tables: &mut [Shape], link: &ForeignColumns) -> Relation {
    let (mut of_child, mut of_parent) = (Tuple::default(), Tuple::default());
    let (child, parent) = (&tables[link.child], &tables[link.parent]);
    for &(own, theirs) in &link.columns {
        match child.key_at(own).zip(parent.key_at(theirs)) {
            Some((own, theirs)) if child.key_columns[own].key == parent.key_columns[theirs].key => {
                of_child.keys.push(own);
                of_parent.keys.push(theirs);
            }
            _ => {
                let collation = &parent.layout.table.columns[theirs].collation;
                of_child.columns.push((own, collation.clone()));
                of_parent.columns.push((theirs, collation.clone()));
            }
        }
    }
    let mut place = |table: usize, tuple: Tuple| {
        let tuples = &mut tables[table].tuples;
        let at = tuples.iter().position(|known| *known == tuple).unwrap_or(tuples.len());
        tuples.extend((at == tuples.len()).then_some(tuple));
        (table, at)
    };
    Relation { child: place(link.child, of_child), parent: place(link.parent, of_parent) }
}
