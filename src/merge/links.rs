//! Which columns refer to which: by foreign keys, by `--link`, and by the triggers that fill virtual tables.

use std::path::Path;

use super::layout::Layout;
use super::options::Link;
use crate::error::{Error, ErrorKind, Result};
use crate::schema::{Schema, copied_columns};

/// Columns of one table that name a row of another. Tables are positions among the layouts.
#[derive(Clone, PartialEq, Eq)]
pub struct ForeignColumns {
    pub child: usize,
    pub parent: usize,
    /// Each column of the child, and the parent's.
    pub columns: Vec<(usize, usize)>,
}

/// The user's own links come first, since a column follows the first link that it has.
pub fn find(schema: &Schema, layouts: &[Layout], given: &[Link], path: &Path) -> Result<Vec<ForeignColumns>> {
    let tables = Tables { schema, layouts };
    let resolve = |link: &Link| {
        tables.given(link).map_err(|cause| {
            let cause = format!("--link {}.{}={}: {cause}", link.child, link.column, link.parent);
            Error::new(ErrorKind::Usage, path, cause, "Write it as child.column=parent, with the schema's names.")
        })
    };
    let mut all: Vec<_> = given.iter().map(resolve).collect::<Result<_>>()?;
    all.extend(tables.declared());
    let copied = tables.copied(&all);
    all.extend(copied);
    Ok(all)
}

struct Tables<'a> {
    schema: &'a Schema,
    /// In the order of their ids.
    layouts: &'a [Layout],
}

impl Tables<'_> {
    fn named(&self, name: &str) -> Option<usize> {
        self.layouts.binary_search_by_key(&self.schema.find(name)?, |layout| layout.id).ok()
    }

    fn given(&self, link: &Link) -> Result<ForeignColumns, String> {
        let table = |name: &str| self.named(name).ok_or(format!("there is no table {name} whose rows are merged"));
        let column = |table: usize, name: &str| {
            self.layouts[table].position(name).ok_or(format!("{} has no column {name}", self.layouts[table].name))
        };
        let child = table(&link.child)?;
        let (parent, key) = match link.parent.rsplit_once('.').filter(|_| self.named(&link.parent).is_none()) {
            Some((name, key)) => table(name).and_then(|parent| Ok((parent, column(parent, key)?)))?,
            None => {
                let parent = table(&link.parent)?;
                let [key] = self.layouts[parent].default_key()[..] else {
                    return Err(format!("the key of {0} has several columns; name one, as {0}.column", link.parent));
                };
                (parent, key)
            }
        };
        Ok(ForeignColumns { child, parent, columns: vec![(column(child, &link.column)?, key)] })
    }

    fn declared(&self) -> impl Iterator<Item = ForeignColumns> {
        let keys = self.layouts.iter().enumerate();
        let keys = keys.flat_map(|(child, layout)| layout.table.foreign_keys.iter().map(move |key| (child, key)));
        keys.filter_map(|(child, key)| {
            let parent = self.named(&key.parent)?;
            let theirs = match &key.parent_columns[..] {
                [] => self.layouts[parent].default_key(),
                names => names.iter().map(|name| self.layouts[parent].position(name)).collect::<Option<_>>()?,
            };
            let columns = key.columns.iter().copied().zip(theirs.iter().copied()).collect();
            (theirs.len() == key.columns.len()).then_some(ForeignColumns { child, parent, columns })
        })
    }

    /// A column that a trigger fills with a key, or with a reference, is a reference too.
    fn copied(&self, known: &[ForeignColumns]) -> Vec<ForeignColumns> {
        let copies = copied_columns(self.schema).into_iter().filter_map(|copy| {
            let (child, source) = (self.named(self.schema.name(copy.target))?, self.named(&copy.table)?);
            let column = self.layouts[child].position(&copy.target_column)?;
            let copied = self.layouts[source].position(&copy.column)?;
            let is_key = self.layouts[source].rowid == Some(copied) || self.layouts[source].default_key() == [copied];
            let referred = known.iter().filter(|link| link.child == source).find_map(|link| match link.columns[..] {
                [(own, key)] if own == copied => Some((link.parent, key)),
                _ => None,
            });
            let (parent, key) = is_key.then_some((source, copied)).or(referred)?;
            Some(ForeignColumns { child, parent, columns: vec![(column, key)] })
        });
        copies.collect()
    }
}
