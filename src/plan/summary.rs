//! The plan in the report's terms.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::NoteKind;
use super::Plan;
use super::stream::Width;
use crate::audit::{Hole, TableRows, Taken};
use crate::btree::PageKind;
use crate::finding::{Code, Finding, Severity};
use crate::format::{PageNo, Value};
use crate::report::{CellCounts, Evidence, Origin, SkippedRange, TableReport, TableStatus};
use crate::schema::{Content, ObjectId, Role, VirtualTable};
use crate::survey::{Key, Tree, Use};
use crate::words::counted;

const WRONG_COUNT: &str = "The header's page count does not fit the tables, and was ignored. If the file was \
    copied while in use, or its WAL or journal was deleted, it may instead mix older rows with newer ones.";
const LEFT_OVER_SHM: &str = "The -shm file counts commits of a WAL that is gone. If that WAL was deleted or not copied, \
                             the result lacks them.";
const SPARE_END: &str = "Pages with records lie past the end that the header gives, and were left out as SQLite does. A \
    file that grows in chunks has them. If this one was instead copied while in use, it may mix older rows with newer \
    ones and lack the newest, which `carve` can find.";
const LOST_COUNTERS: &str = "AUTOINCREMENT counters may be lost. Each is now at least its table's highest rowid, so the \
    ids of later rows that were deleted or lost can be given out again; raise them in sqlite_sequence if that matters.";

/// Lost rows that are named in one range, and in one table.
const NAMED_IN_RANGE: usize = 100;
const NAMED_IN_TABLE: usize = 2_000;
const SAMPLE_ROWS: usize = 3;

/// How many of a table's rows have notes, and where its rows are from.
#[derive(Default)]
struct RowCounts {
    origins: BTreeMap<Origin, u64>,
    noted: u64,
    partial: u64,
    /// Noted rows that are wholly from the table's own pages.
    own_noted: u64,
    /// Rows whose cell is on the table's pages, and those of them that have a note.
    seen: u64,
    seen_noted: u64,
}

impl Plan {
    fn count_rows(&self, table: &TableRows) -> RowCounts {
        let mut counts = RowCounts::default();
        let mut add = |rows: u64, origin, note: Option<NoteKind>, seen: bool| {
            *counts.origins.entry(origin).or_default() += rows;
            let noted = rows * u64::from(note.is_some());
            counts.noted += noted;
            counts.partial += rows * u64::from(note == Some(NoteKind::Partial));
            counts.own_noted += noted * u64::from(origin == Origin::Table);
            (counts.seen, counts.seen_noted) =
                (counts.seen + rows * u64::from(seen), counts.seen_noted + noted * u64::from(seen));
        };
        let pieces = self.survey.leftovers.unnamed.get(&table.id()).into_iter().flatten();
        let units = pieces.chain([&table.settled]).filter(|_| !table.doubts.is_empty()).flat_map(|it| &it.units);
        let doubted = units.filter(|unit| table.doubts.contains_key(&unit.page));
        let doubted: u64 = doubted.map(|unit| self.survey.pages.records_in(unit)).sum();
        add(table.totals.rows.saturating_sub(doubted), Origin::Table, None, true);
        add(doubted, Origin::Table, Some(NoteKind::Suspect), true);
        table.singles.values().for_each(|row| add(1, row.origin, row.note_kind(), row.seen));
        for (_, taken) in table.entries.taken() {
            add(
                1,
                Origin::Index,
                Some(if taken == Taken::Partial { NoteKind::Partial } else { NoteKind::Rebuilt }),
                false,
            );
        }
        counts.origins.retain(|_, count| *count > 0);
        counts
    }

    pub(super) fn collect_findings(&mut self) {
        let (survey, mut findings) = (&self.survey, std::mem::take(&mut self.findings));
        for table in self.tables.values() {
            let (id, name) = (table.id(), survey.schema.name(table.id()));
            let counts = survey.holds_data(id) && !self.excluded.contains(&id);
            let costs_rows = counts && table.proof.is_none();
            findings
                .extend(self.pages.gaps(id).iter().filter_map(|gap| gap.finding(survey, &table.settled, costs_rows)));
            for mut finding in table.findings.iter().cloned() {
                finding.severity = if counts { finding.severity } else { Severity::Damage };
                findings.push(finding.clone().loss_if(costs_rows && finding.code != Code::IndexDisagrees));
            }
            self.warnings.extend(table.warnings.iter().filter(|_| counts).cloned());
            if !costs_rows {
                continue;
            }
            let is_sequence = survey.schema.table(id).is_some_and(|it| it.role == Role::Sequence);
            let is_unread = is_sequence && table.holes.iter().any(|hole| !hole.pages.is_empty());
            self.warnings.extend(is_unread.then(|| LOST_COUNTERS.to_owned()));
            let RowCounts { noted, own_noted, .. } = self.count_rows(table);
            let losses = [
                (Code::RowsLost, table.holes.len() as u64, "range", "of keys lost, or not shown to be empty"),
                (Code::RowsLost, own_noted, "row", "came back cut short or in doubt, with a note"),
                (Code::RowsRestored, noted - own_noted, "row", "came wholly or partly from elsewhere, with a note"),
                (Code::RowsRejected, table.rejects.len() as u64, "row", "cannot go into the table"),
            ];
            for (code, count, noun, what) in losses.into_iter().filter(|&(_, count, ..)| count > 0) {
                findings.push(Finding::new(code, format!("{} {what}", counted(count, noun))).owner(name));
            }
            if losses.iter().all(|&(_, count, ..)| count == 0) && !survey.leftovers.unnamed.contains_key(&id) {
                findings.push(Finding::new(Code::RowsLost, "nothing proves that it has all its rows").owner(name));
            }
        }
        for (top, units) in survey.leftovers.unplaced.iter().flat_map(|tree| tree.pieces()) {
            let records: u64 = units.iter().map(|unit| survey.pages.records_in(unit)).sum();
            let finding =
                Finding::new(Code::RowsUnplaced, format!("no provable table for {}", counted(records, "record")))
                    .page(top);
            findings.push(finding.offset(survey.pages.pager.offset(top)));
        }
        let has_only_wrong_count = self.pages.has_wrong_count && findings.worst() < Some(Severity::Loss);
        self.warnings.extend(has_only_wrong_count.then(|| WRONG_COUNT.to_owned()));
        self.warnings.extend(survey.pages.has_records_past_the_end().then(|| SPARE_END.to_owned()));
        let may_lack_commits = survey.pages.pager.frames_known_only_to_shm().is_some()
            && findings.count(Code::WalDeleted) + findings.count(Code::WalFrameDamaged) == 0;
        self.warnings.extend(may_lack_commits.then(|| LEFT_OVER_SHM.to_owned()));
        self.search_drift().into_iter().for_each(|finding| findings.push(finding));
        self.findings = findings;
    }

    /// Full-text indexes whose list of rows is not that of their sound content.
    fn search_drift(&self) -> Vec<Finding> {
        let schema = &self.survey.schema;
        let drift = |id| {
            let search = schema.virtual_table(id)?;
            let follows_all = search.mirror.as_ref().is_some_and(|mirror| !mirror.conditional);
            let (indexed, content) =
                (self.tables.get(&shadow(search, "docsize")?)?, self.tables.get(&self.content_of(search)?)?);
            let message = format!(
                "it indexes {}, which are not the {} of its content",
                counted(indexed.rows(), "row"),
                content.rows()
            );
            // An external index may leave rows out on purpose, but never has more than there are.
            let same_rowids =
                indexed.singles.len() + content.singles.len() > 0 || indexed.totals.rowids == content.totals.rowids;
            let is_keyed_alike = match &search.content {
                Content::External { rowid, .. } => schema.table(content.id()).is_some_and(|table| {
                    let column = table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(rowid));
                    column.is_none() || column == table.rowid_alias
                }),
                _ => true,
            };
            let differs = match indexed.rows().cmp(&content.rows()) {
                Ordering::Less if search.content == Content::Own => true,
                Ordering::Less => follows_all && is_keyed_alike && self.lacks_newer_rows(indexed, content),
                Ordering::Equal => is_keyed_alike && !same_rowids,
                Ordering::Greater => true,
            };
            (indexed.proof.is_some() && content.proof.is_some() && differs)
                .then(|| Finding::new(Code::SearchDrift, message).owner(schema.name(id)))
        };
        schema.objects().filter_map(|(id, _)| drift(id)).collect()
    }

    /// Whether the content has rows from the first indexed one on that the index lacks. It may lack earlier ones, since
    /// a search table can be added to a database without a `rebuild`.
    fn lacks_newer_rows(&self, indexed: &TableRows, content: &TableRows) -> bool {
        let first = self.try_each_row(indexed, Width::Full, &mut |row| Err(row.rowid)).err().flatten();
        let mut since = 0;
        self.each_row(content, |row| since += u64::from(row.rowid >= first));
        since > indexed.rows()
    }

    /// The table that has one row for each of a virtual table's.
    fn content_of(&self, search: &VirtualTable) -> Option<ObjectId> {
        match &search.content {
            Content::External { table, .. } => self.survey.schema.find(table),
            Content::Own => shadow(search, "content").or_else(|| shadow(search, "rowid")),
            Content::None => shadow(search, "docsize"),
        }
    }

    pub fn table_reports(&self) -> BTreeMap<String, TableReport> {
        let schema = &self.survey.schema;
        let mut reports: BTreeMap<_, _> =
            self.tables.values().map(|table| (schema.name(table.id()).to_owned(), self.table_report(table))).collect();
        for (id, search) in schema.objects().filter_map(|(id, _)| Some((id, schema.virtual_table(id)?))) {
            let report_of = |id: ObjectId| reports.get(schema.name(id));
            let content = self.content_of(search).and_then(report_of).or_else(|| report_of(shadow(search, "docsize")?));
            let own = search.shadows.iter().filter_map(|&(_, id)| report_of(id)).filter(|it| !it.derived);
            // An index of a view follows the table whose triggers fill it.
            let followed = content.filter(|it| !it.derived).or_else(|| {
                let is_of_view = matches!(search.content, Content::External { .. });
                report_of(search.mirror.as_ref().filter(|_| is_of_view)?.table)
            });
            let is_whole = own.chain(followed).all(|it| it.status == TableStatus::Complete || it.excluded);
            let (rows, excluded) = (content.map_or(0, |it| it.rows), self.excluded.contains(&id));
            let derived = matches!(search.content, Content::External { .. }) || search.mirror.is_some();
            let expected_rows = (is_whole && content.is_some()).then_some(rows);
            let report = TableReport {
                status: status(is_whole, rows),
                evidence: Vec::from_iter(is_whole.then_some(Evidence::OtherTables)),
                rows,
                expected_rows,
                derived,
                excluded,
                ..TableReport::empty()
            };
            reports.insert(schema.name(id).to_owned(), report);
        }
        reports
    }

    fn table_report(&self, table: &TableRows) -> TableReport {
        let id = table.id();
        let (internal, derived) =
            (self.survey.schema.table(id).is_some_and(|it| it.role != Role::User), !self.survey.holds_data(id));
        if self.excluded.contains(&id) {
            return TableReport {
                status: TableStatus::Lost,
                internal,
                derived,
                excluded: true,
                skipped_ranges: vec![self.range(table, &Hole::everything(Code::RowsExcluded), &mut 0)],
                ..TableReport::empty()
            };
        }
        let RowCounts { origins, noted, partial, .. } = self.count_rows(table);
        let is_unnamed = self.survey.leftovers.unnamed.contains_key(&id);
        let mut names_left = NAMED_IN_TABLE;
        TableReport {
            status: status(table.proof.is_some(), table.rows()),
            evidence: table.proof.iter().flat_map(|proof| proof.evidence()).copied().collect(),
            rows: table.rows(),
            expected_rows: table.expected_rows,
            noted_rows: noted,
            partial_rows: partial,
            rejected_rows: table.rejects.len() as u64,
            origins,
            skipped_ranges: table.holes.iter().map(|hole| self.range(table, hole, &mut names_left)).collect(),
            internal,
            derived,
            excluded: false,
            sample_rows: if is_unnamed { self.sample_rows(table) } else { Vec::new() },
        }
    }

    fn range(&self, table: &TableRows, hole: &Hole, names_left: &mut usize) -> SkippedRange {
        let (encoding, definition) =
            (self.survey.catalog.settings.geometry.encoding, self.survey.schema.table(table.id()));
        let key_len = definition.and_then(|it| it.key.as_ref()).map(Vec::len);
        let rowid =
            |key: &Option<Key>, step: i64| key.as_ref()?.rowid().filter(|_| key_len.is_none())?.checked_add(step);
        let neighbours = if key_len.is_some() { self.neighbours(table, hole) } else { [None, None] };
        let literals = |key: &Option<Key>| {
            Some(self.row(table.id(), key.as_ref()?)?.iter().take(key_len?).map(|it| it.literal(encoding)).collect())
        };
        let reader = (*names_left > 0).then(|| table.reader(&self.survey)).flatten();
        let named = |key: &Key| {
            let column = |(field, value): &(usize, Value<'_>)| {
                Some((definition?.columns.get(*definition?.fields.get(*field)?)?.name.clone(), value.literal(encoding)))
            };
            let (known, rowid) = (table.entries.values(reader.as_ref()?, key)?, key.rowid());
            Some(
                known
                    .values
                    .iter()
                    .filter_map(column)
                    .chain(rowid.map(|it| ("rowid".to_owned(), it.to_string())))
                    .collect(),
            )
        };
        let lost_keys: Vec<_> =
            table.entries.keys_in(hole).take(NAMED_IN_RANGE.min(*names_left)).filter_map(named).collect();
        *names_left -= lost_keys.len();
        SkippedRange {
            first: rowid(&hole.after, 1),
            last: rowid(&hole.before, -1),
            first_key: literals(&neighbours[0]),
            last_key: literals(&neighbours[1]),
            pages: hole.pages.iter().copied().map(PageNo::get).collect(),
            reason: hole.reason,
            lost_keys,
        }
    }

    fn sample_rows(&self, table: &TableRows) -> Vec<Vec<String>> {
        let (encoding, mut rows) = (self.survey.catalog.settings.geometry.encoding, Vec::new());
        let has_alias = self.survey.schema.table(table.id()).is_some_and(|it| it.rowid_alias.is_some());
        let _enough = self.try_each_row(table, Width::Full, &mut |row| {
            let id = row.rowid.filter(|_| has_alias).map(Value::Integer);
            rows.push(
                id.iter()
                    .chain(row.values.iter().skip(id.iter().count()))
                    .map(|value| value.literal(encoding))
                    .collect(),
            );
            if rows.len() < SAMPLE_ROWS { Ok(()) } else { Err(()) }
        });
        rows
    }

    pub fn cell_counts(&self) -> CellCounts {
        let (survey, mut cells) = (&self.survey, CellCounts::default());
        for table in self.tables.values() {
            let RowCounts { seen, seen_noted: noted, .. } = self.count_rows(table);
            let written = seen - noted;
            let rejected = table.rejects.iter().filter(|reject| reject.seen).count() as u64;
            cells.stale += table.stale;
            if self.excluded.contains(&table.id()) || !(self.survey.holds_data(table.id()) || table.proof.is_some()) {
                cells.skipped += written + noted + rejected;
            } else {
                (cells.written, cells.noted) = (cells.written + written, cells.noted + noted);
                cells.lost_and_found += rejected;
            }
        }
        let outdated = survey.pages.all().filter(|&page| {
            survey.pages.usage(page) == Use::Stale && survey.pages.kind(page) == Some(PageKind::TableLeaf)
        });
        let outdated: u64 = outdated.map(|page| u64::from(survey.pages.summary(page).cells)).sum();
        let records = |trees: &mut dyn Iterator<Item = &Tree>| {
            trees.flat_map(|tree| &tree.units).map(|unit| survey.pages.records_in(unit)).sum::<u64>()
        };
        cells.stale += outdated;
        cells.lost_and_found += records(&mut survey.leftovers.unplaced.iter());
        // Counted from the survey's pages, apart from the plan, so that the two can be held against each other.
        let mut trees = survey.trees.iter().filter(|tree| tree.is_table).chain(survey.leftovers.trees());
        cells.seen = records(&mut trees) + outdated;
        cells
    }
}

fn shadow(search: &VirtualTable, suffix: &str) -> Option<ObjectId> {
    search.shadows.iter().find(|(found, _)| found == suffix).map(|&(_, id)| id)
}

fn status(is_whole: bool, rows: u64) -> TableStatus {
    match (is_whole, rows) {
        (true, _) => TableStatus::Complete,
        (false, 0) => TableStatus::Lost,
        (false, _) => TableStatus::Partial,
    }
}
