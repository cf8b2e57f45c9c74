//! The rows that an earlier merge has set aside, so that merging again does not repeat them.

use foldhash::HashSet;

use super::digest::Digest;
use super::outcomes::Reason;
use crate::error::Result;
use crate::format::Value;
use crate::plan::{Contents, Plan};

const LEADING_COLUMNS: [&str; 4] = ["rootpgno", "pgno", "nfield", "id"];

/// The digest of each record in the file's `lost_and_found` tables.
pub fn known_records(plan: &Plan) -> Result<HashSet<Digest>> {
    let mut known = HashSet::default();
    let tables =
        plan.schema().tables().filter(|(_, it)| it.columns.iter().map(|it| &it.name).take(4).eq(LEADING_COLUMNS));
    for (id, _) in tables {
        plan.rows(id, &mut |row| {
            if let [_, _, Value::Integer(count), rowid, fields @ ..] = row.values {
                known.insert(Digest::of_record(rowid.whole_number(), fields.get(..*count as usize).unwrap_or(fields)));
            }
            Ok(())
        })?;
    }
    Ok(known)
}

impl Reason {
    /// Completes "Row 7 of t was left out of that table: …".
    pub fn clause(self) -> &'static str {
        match self {
            Self::TwoVersions => "it is the other file's version of a row that the current file has too",
            Self::ChangedAndDeleted => "the other file changed it, and the current file deleted it",
            Self::KeyTaken => "another row has one of its unique values",
            Self::ChangesParentKey => "the other file changed a key of it to which rows refer",
            Self::ParentLeftOut => "its parent in the other file was left out",
            Self::ParentUnknown => "the other file lacks its parent, and the row with that number here may be another",
            Self::Unfit => "a value of it does not fit the type that its column has now",
        }
    }
}
