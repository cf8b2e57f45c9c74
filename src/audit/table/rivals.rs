//! The rows of a table that a page outside it has too, in a file that may mix moments.

use crate::audit::PageAudit;
use crate::format::{PageNo, Value};
use crate::rows::{RowReader, bytes_of};
use crate::survey::{Fragment, Key, Sample, Survey, Tree};
use crate::thresholds::{BYTES_THAT_VERSIONS_SHARE, MOST_EXAMINED};

pub const RIVALLED: &str = "a page that may be this table's has a row with this key, so either may be out of date";
pub const UNLIKE_CHECKPOINT: &str = "the WAL's old frames have another version of its page, so it may be out of date";

/// Each key that is also on a page which could be the table's.
pub fn rivalled_rows(reader: &RowReader<'_>, audit: &PageAudit, settled: &Tree) -> Vec<Key> {
    let (survey, table) = (reader.survey, reader.tree);
    let rivals = audit.rivals.as_ref().filter(|_| settled.is_ordered() && survey.holds_data(table.id));
    let (pages, Some(rivals)) = (&survey.pages, rivals) else { return Vec::new() };
    let could_be_its = |page: &PageNo| {
        pages.ownership(*page).owner() != Some(table.id)
            && pages.kind(*page).is_some_and(|kind| kind.tree() == table.kind())
            && table.suits(pages, *page)
            && !suits_its_owner_better(survey, table, *page)
    };
    let named = audit.gaps(table.id).iter().filter_map(|it| it.gap.target).take(MOST_EXAMINED);
    let unplaced = rivals.left_over.iter().copied().chain(named).filter(could_be_its);
    let mut keys = Vec::new();
    for (image, cells) in unplaced.filter_map(|page| pages.cells(page)) {
        keys.extend(cells.iter().filter_map(|cell| table.cell_key(pages, &image.bytes, cell)));
    }
    // Like tables have the same keys anyway, so a page that one of them has won counts only by its values.
    for page in rivals.weighed.iter().copied().filter(could_be_its) {
        let is_version = |row: &Sample, key: &Key| {
            settled.sample(pages, key).or_else(|| table.sample(pages, key)).is_some_and(|it| are_versions(&it, row))
        };
        let rows = Sample::spread(pages, page, usize::MAX);
        keys.extend(rows.iter().filter_map(|row| row.key(table).filter(|key| is_version(row, key))));
    }
    keys
}

/// Each key on a leaf of which the WAL's previous generation has another version.
pub fn rows_unlike_checkpoint(survey: &Survey, audit: &PageAudit, table: &Tree) -> Vec<Key> {
    let pages = &survey.pages;
    let is_its = |page: &&PageNo| table.is_ordered() && pages.ownership(**page).owner() == Some(table.id);
    let mut keys = Vec::new();
    for (image, cells) in audit.unlike_checkpoint.iter().filter(is_its).filter_map(|&page| pages.cells(page)) {
        keys.extend(cells.iter().filter_map(|cell| table.cell_key(pages, &image.bytes, cell)));
    }
    keys
}

fn suits_its_owner_better(survey: &Survey, table: &Tree, page: PageNo) -> bool {
    let owner = survey.pages.ownership(page).owner().filter(|id| !survey.leftovers.unnamed.contains_key(id));
    let (owner, records) = (owner.and_then(|id| survey.trees.get(id)), Fragment::at(&survey.pages, page));
    owner.zip(records).is_some_and(|(owner, it)| owner.expected.fit_shape(&it.shape) > it.fit(&survey.pages, table))
}

/// Whether two records differ, and have a text or blob that starts or ends alike.
fn are_versions(a: &Sample, b: &Sample) -> bool {
    let are_alike = |(a, b): (&Value<'_>, &Value<'_>)| {
        let [a, b] = [a, b].map(|value| bytes_of(value).unwrap_or_default().windows(BYTES_THAT_VERSIONS_SHARE));
        let [a, b] = [a, b].map(|parts| parts.clone().next().zip(parts.last()));
        a.zip(b).is_some_and(|(a, b)| a.0 == b.0 || a.1 == b.1)
    };
    a.values != b.values && a.values.iter().zip(&b.values).any(are_alike)
}
