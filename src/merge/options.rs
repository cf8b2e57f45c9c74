use std::path::PathBuf;
use std::str::FromStr;

use crate::salvage::SalvageOptions;

/// How two files are merged. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// How the current file is read, and what is written where.
    pub salvage: SalvageOptions,
    /// A copy from before the two files parted. With it, deletions and one-sided updates are respected.
    pub base: Option<PathBuf>,
    /// Relations that the schema does not declare.
    pub links: Vec<Link>,
}

/// A column that holds keys of a table. It parses from `child.column=parent`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The table that has the column.
    pub child: String,
    /// The column.
    pub column: String,
    /// The table whose primary key or rowid it holds, or `table.column` for another key.
    pub parent: String,
}

impl Link {
    /// Says that `column` of `child` holds keys of `parent`.
    pub fn new(child: &str, column: &str, parent: &str) -> Self {
        Self { child: child.to_owned(), column: column.to_owned(), parent: parent.to_owned() }
    }
}

impl FromStr for Link {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = || {
            let (column, parent) = text.split_once('=')?;
            let (child, column) = column.rsplit_once('.')?;
            Some([child, column, parent].map(str::trim)).filter(|parts| !parts.contains(&""))
        };
        let [child, column, parent] =
            parts().ok_or("a link is written child.column=parent, as in notes.author=users")?;
        Ok(Self::new(child, column, parent))
    }
}
