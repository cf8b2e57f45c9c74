//! The steps by which one table is read and held against its indexes.

use super::compare::{self, Disputes};
use super::entries::Entries;
use super::indexes::IndexAudit;
use super::open_page::{OpenPage, Trust};
use super::scan::RowScan;
use super::unit_order::{UnitOrder, in_order};
use super::{DoubtfulKeys, Hole, TableRows, listed_leaves, ranges, rivals, trust, unlisted_rows, versions};
use crate::audit::PageAudit;
use crate::finding::{Code, Finding};
use crate::rows::{Reject, RowReader, SingleRow, TextRules};
use crate::schema::ObjectId;
use crate::survey::{Key, KeyRanges, Survey, Tree, Unit};
use crate::words::counted;

/// A table that has been read, before its doubts are drawn together.
pub struct Checked {
    pub table: TableRows,
    /// Whole pages that are not yet among the settled ones, as they vouch for no range of keys.
    pub doubted: Vec<(Unit, &'static str)>,
    pub doubtful: Vec<DoubtfulKeys>,
    /// Ranges of keys in which pages that are not settled show that nothing is missing.
    pub covered: Vec<(Key, Key)>,
    /// Rows that a sound index names and that the table lacks, in order.
    pub absent: Vec<Key>,
    /// A whole index lists exactly the rows of its pages.
    pub index_agrees: bool,
    /// The rows on which it and an index differ, unless a changed byte or a stale index explains them.
    pub rows_of_another_moment: usize,
    /// How many of its indexes hold other rows than it does.
    pub contradictions: usize,
    /// One of them differs by more than a changed byte can bring about.
    pub shows_lost_write: bool,
    pub warns_of_invalid_text: bool,
    pub order: UnitOrder,
}

impl Checked {
    pub fn new(survey: &Survey, pages: &PageAudit, tree: &Tree) -> Option<Self> {
        let mut reader = RowReader::new(survey, tree, TextRules::default())?;
        let (mut draft, indexes) = Draft::read(&mut reader, pages);
        let mut doubtful = draft.doubtful_keys(&reader, pages);
        let disputes = draft.hold_against(indexes, &reader, pages, &doubtful);

        let Draft { mut table, open, index_agrees, warns_of_invalid_text, order, .. } = draft;
        let chosen = versions::choose(&reader, &table, open, &doubtful, &disputes.rows);
        doubtful.extend(chosen.dropped);
        add_single_rows(&mut table, &reader, chosen.singles, chosen.rejects);
        table.stale = chosen.stale;
        table.findings.merge(chosen.findings);
        table.settle(survey, chosen.whole);
        // A made-up table that has no rowids of its own keeps its records in their pieces.
        let pieces = survey.leftovers.unnamed.get(&table.id()).into_iter().flatten();
        table.totals.rows += pieces.flat_map(|it| &it.units).map(|unit| survey.pages.records_in(unit)).sum::<u64>();

        let unexplained = if chosen.doubted.is_empty() { listed_but_absent(survey, &table, &doubtful) } else { 0 };
        Some(Self {
            table,
            doubted: chosen.doubted,
            doubtful,
            covered: chosen.covered,
            absent: disputes.absent,
            index_agrees,
            // One such row can be a changed rowid.
            rows_of_another_moment: disputes.rows_of_another_moment + unexplained.saturating_sub(1),
            contradictions: disputes.differing,
            shows_lost_write: disputes.shows_lost_write,
            warns_of_invalid_text,
            order,
        })
    }

    /// Whether an index lists rows that did not come back with the table's others, although no leaf is destroyed.
    pub fn lacks_leaves(&self, survey: &Survey, pages: &PageAudit) -> bool {
        let (table, everything) = (&self.table, Hole::everything(Code::RowsLost));
        let has_only_cut_off_leaves =
            table.rows() > 0 && self.doubted.is_empty() && pages.gaps(self.id()).iter().all(|it| !it.gap.was_leaf);
        has_only_cut_off_leaves && table.entries.keys_in(&everything).any(|key| !table.has_row(survey, key))
    }

    pub fn id(&self) -> ObjectId {
        self.table.id()
    }
}

/// A table whose open pages have yet to be judged.
struct Draft {
    table: TableRows,
    open: Vec<OpenPage>,
    /// How many of its pages have keys that overlap another's.
    overlapping: usize,
    index_agrees: bool,
    warns_of_invalid_text: bool,
    order: UnitOrder,
}

impl Draft {
    /// Reads every row and index entry, and opens the pages that cannot be taken whole. `reader` learns what texts are
    /// usual in the table.
    fn read(reader: &mut RowReader<'_>, pages: &PageAudit) -> (Self, Vec<IndexAudit>) {
        let survey = reader.survey;
        let (tree, order) = in_order(survey, reader.tree);
        let (scan, mut indexes) =
            rayon::join(|| RowScan::of(reader, &tree.units), || IndexAudit::of_table(reader, pages));
        indexes.iter_mut().enumerate().for_each(|(at, index)| index.settle_its_root(scan.totals.of_index(at)));
        reader.texts = scan.texts.rules(scan.totals.rows, pages.shows_damage, pages.doubts_chains);
        let mut warnings = if pages.shows_damage { Vec::new() } else { invalid_text_warnings(reader, &scan) };
        let warns_of_invalid_text = !warnings.is_empty();
        warnings.extend((order != UnitOrder::Known).then(|| order_warning(reader)));

        let overlapping = trust::overlapping(survey, &tree);
        let is_plain = overlapping.is_empty() && scan.troubled.is_empty() && pages.lost_pages(tree.id).next().is_none();
        let can_agree = is_plain && !survey.pins.mixes_moments();
        let agrees = |at: &usize| {
            can_agree && indexes[*at].knows_every_row() && indexes[*at].totals == scan.totals.of_index(*at)
        };
        let agreeing: Vec<_> = (0..indexes.len()).filter(agrees).map(|at| &reader.views[at]).collect();
        let trust = trust::doubtful_pages(survey, pages, &tree, &overlapping, &agreeing);
        let doubts_overflow = pages.rivals.is_some();
        let mut troubled = scan.needs_care(&reader.texts);
        let spills = |at: &usize| survey.pages.may_spill(tree.units[*at].page);
        troubled.extend((0..tree.units.len()).filter(|_| doubts_overflow).filter(spills));
        // Without an order, single rows have no place among whole pages.
        let opens_all = !(tree.is_ordered() || (trust.is_empty() && troubled.is_empty()));

        let mut table = TableRows::new(tree, scan, reader.texts.clone(), doubts_overflow, warnings);
        if order == UnitOrder::Unknown {
            let message = "the order of its rows is lost, so the application may not find every row by its key";
            let finding = Finding::new(Code::PagesDetached, message).owner(survey.schema.name(table.id()));
            table.findings.push(finding.loss_if(true));
        }
        let open = table.open(reader, |at, unit| {
            let is_plain = !opens_all && !troubled.contains(&at);
            let is_wanted = !is_plain || overlapping.contains(&at) || trust.contains_key(&at);
            is_wanted.then(|| OpenPage { unit, trust: trust.get(&at).copied().unwrap_or(Trust::Own), is_plain })
        });
        let index_agrees = !agreeing.is_empty();
        (Self { table, open, overlapping: overlapping.len(), index_agrees, warns_of_invalid_text, order }, indexes)
    }

    /// Where the pages show that rows may be missing.
    fn doubtful_keys(&mut self, reader: &RowReader<'_>, pages: &PageAudit) -> Vec<DoubtfulKeys> {
        let (survey, tree) = (reader.survey, reader.tree);
        let gaps = pages.open_gaps(tree.id).filter(|_| !self.index_agrees);
        let mut doubtful: Vec<_> = gaps.map(DoubtfulKeys::of_gap).collect();
        doubtful.extend(trust::keys_of_replaced_pages(survey, pages, &mut self.table, &self.open));
        doubtful.extend(trust::keys_beside_doubtful_root(survey, pages, tree).filter(|_| !self.index_agrees));
        doubtful.extend(trust::keys_of_exchanged_root(pages, tree));
        doubtful.extend(trust::keys_of_unnamed_twin(survey, tree));
        doubtful.extend(trust::keys_behind_removed_leaves(survey, pages, tree));
        doubtful.extend(trust::keys_below_shifted_parents(survey, pages, tree));
        doubtful
    }

    /// Gathers what the indexes know of the unsettled rows, and opens the pages that they or other pages dispute.
    fn hold_against(
        &mut self,
        mut indexes: Vec<IndexAudit>,
        reader: &RowReader<'_>,
        pages: &PageAudit,
        doubtful: &[DoubtfulKeys],
    ) -> Disputes {
        let (survey, Self { table, open, .. }) = (reader.survey, &mut *self);
        let unsettled = ranges::unsettled(survey, &table.settled, doubtful, open.iter().map(|page| &page.unit));
        let entries = Entries::collect(reader, pages, table, &mut indexes, &unsettled);
        let mut disputes = compare::disputes(reader, pages, table, &mut indexes, &unsettled);
        // These come after the comparison, so that they hide no disagreement that would show a log to be stale.
        let mut dispute = |keys, note| disputes.add(survey, &table.settled, keys, note);
        dispute(rivals::rivalled_rows(reader, pages, &table.settled), rivals::RIVALLED);
        dispute(rivals::rows_unlike_checkpoint(survey, pages, &table.settled), rivals::UNLIKE_CHECKPOINT);
        dispute(unlisted_rows::find(reader, pages, &indexes), compare::DISPUTED);
        table.entries = entries.of_credible(survey, &indexes);
        table.indexes = indexes;
        table.findings.extend(disputes.findings.drain(..));
        if table.entries.overflowed {
            let message = "too many rows are lost for the indexes to be asked about each";
            table.findings.push(Finding::new(Code::LimitReached, message).owner(survey.schema.name(table.id())));
        }
        listed_leaves::trust_listed(reader, &self.table.entries, self.overlapping, &mut self.open);
        self.open.extend(self.table.open(reader, |at, unit| {
            disputes.units.contains(&at).then_some(OpenPage { unit, trust: Trust::Own, is_plain: false })
        }));
        disputes
    }
}

fn order_warning(reader: &RowReader<'_>) -> String {
    format!(
        "Table {} is keyed by a collation that only the application has, so the order of its returned pages is a \
         guess. Copy it to a new table from the application.",
        reader.survey.schema.name(reader.tree.id)
    )
}

fn invalid_text_warnings(reader: &RowReader<'_>, scan: &RowScan) -> Vec<String> {
    let name = reader.survey.schema.name(reader.tree.id);
    let warning = |(field, count): (usize, u64)| {
        let (column, texts) = (&reader.table.columns[reader.table.fields[field]].name, counted(count, "text"));
        format!(
            "Column {column} of table {name} has {texts} that cannot be decoded, unlike its others. The bytes are \
             kept as they are; if the application did not write them, they are damaged."
        )
    };
    scan.texts.rarely_invalid(scan.totals.rows).map(warning).collect()
}

fn add_single_rows(table: &mut TableRows, reader: &RowReader<'_>, rows: Vec<(Key, SingleRow)>, rejects: Vec<Reject>) {
    let is_own = |reject: &&Reject| reject.page.is_some_and(|page| reader.tree.suits(&reader.survey.pages, page));
    table.rejected_rowids = rejects.iter().filter(is_own).filter_map(|reject| reject.rowid).collect();
    table.rejects = rejects;
    for (key, row) in rows {
        // Pages whose keys are out of order can share one, although their spans do not meet.
        if let Some(other) = table.singles.insert(key.clone(), row) {
            table.rejects.push(versions::reject(reader, &key, &other, "another row has the same key"));
        }
    }
}

/// How many rows a sound index lists that the table lacks, although nothing of it is lost around them.
fn listed_but_absent(survey: &Survey, table: &TableRows, doubtful: &[DoubtfulKeys]) -> usize {
    let lost = KeyRanges::new(doubtful.iter().map(|keys| keys.bounds.clone()).collect());
    let everything = Hole::everything(Code::IndexDisagrees);
    let listed = table.entries.keys_in(&everything).filter(|_| table.entries.is_exhaustive);
    listed.filter(|key| !lost.contains(key) && !table.has_row(survey, key)).count()
}
