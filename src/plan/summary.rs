//! The plan in the report's terms.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::NoteKind;
use super::Plan;
use super::table::{Hole, TablePlan, records_in};
use crate::btree::PageKind;
use crate::finding::{Code, Finding, Severity};
use crate::format::{PageNo, Value};
use crate::report::{CellCounts, Origin, SkippedRange, TableReport, TableStatus};
use crate::schema::{Content, ObjectId, Role, VirtualTable};
use crate::survey::{Key, Use};
use crate::words::counted;

/// Lost rows that are named in one range, and in one table.
const NAMED_IN_RANGE: usize = 100;
const NAMED_IN_TABLE: usize = 2_000;
const SAMPLE_ROWS: usize = 3;

impl Plan {
    pub(super) fn collect_findings(&mut self) {
        let (survey, mut findings) = (&self.survey, std::mem::take(&mut self.findings));
        for table in self.tables.values() {
            let (id, name) = (table.id(), survey.schema.name(table.id()));
            let counts = self.survey.holds_data(id) && !self.excluded.contains(&id);
            let costs_rows = counts && !table.is_exact();
            let gaps = table
                .settled
                .gaps
                .iter()
                .filter_map(|gap| survey.gap_finding(&table.settled, gap, gap.lossy && costs_rows));
            gaps.for_each(|finding| findings.push(finding));
            for mut finding in table.findings.iter().cloned() {
                finding.severity = if counts { finding.severity } else { Severity::Damage };
                findings.push(finding.clone().loss_if(costs_rows && finding.code != Code::IndexDisagrees));
            }
            if !costs_rows {
                continue;
            }
            let mut push = |code, count: usize, noun, what: &str| {
                (count > 0).then(|| {
                    findings.push(Finding::new(code, format!("{} {what}", counted(count as u64, noun))).owner(name))
                });
            };
            let noted = |wanted: fn(Origin) -> bool| {
                table.picks.values().filter(|pick| pick.note.is_some() && wanted(pick.origin)).count()
            };
            push(Code::RowsLost, table.holes.len(), "range", "of keys lost, or not shown to be empty");
            push(
                Code::RowsLost,
                noted(|origin| origin == Origin::Table),
                "row",
                "came back cut short or in doubt, with a note",
            );
            push(
                Code::RowsRestored,
                noted(|origin| origin != Origin::Table),
                "row",
                "came wholly or partly from elsewhere, with a note",
            );
            push(Code::RowsRejected, table.rejects.len(), "row", "cannot go into the table");
            if table.order_guessed {
                self.warnings.push(format!("Table {name} is keyed by a collation that only the application has, so the order of its returned pages is a guess. Copy it to a new table from the application."));
            }
        }
        for (top, units) in survey.strays.iter().flat_map(|tree| tree.pieces()) {
            let records: u64 = units.iter().map(|unit| records_in(survey, unit)).sum();
            let finding =
                Finding::new(Code::RowsUnplaced, format!("no provable table for {}", counted(records, "record")))
                    .page(top);
            findings.push(finding.offset(survey.pages.pager.offset(top)));
        }
        self.search_drift().into_iter().for_each(|finding| findings.push(finding));
        findings.merge(survey.pages.pager.source.findings());
        self.findings = findings;
    }

    /// Full-text indexes whose list of rows is not that of their sound content.
    fn search_drift(&self) -> Vec<Finding> {
        let schema = &self.survey.schema;
        let drift = |id| {
            let search = schema.virtual_table(id)?;
            let follows_all =
                search.content == Content::Own || search.mirror.as_ref().is_some_and(|mirror| !mirror.conditional);
            let (indexed, content) =
                (self.tables.get(&shadow(search, "docsize")?)?, self.tables.get(&self.content_of(search)?)?);
            let message = format!(
                "it indexes {}, which are not the {} of its content",
                counted(indexed.rows(), "row"),
                content.rows()
            );
            // An external index may leave rows out on purpose, but never has more than there are.
            let same_rowids =
                indexed.picks.len() + content.picks.len() > 0 || indexed.rowid_sum() == content.rowid_sum();
            let is_keyed_alike = match &search.content {
                Content::External { rowid, .. } => schema.table(content.id()).is_some_and(|table| {
                    let column = table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(rowid));
                    column.is_none() || column == table.rowid_alias
                }),
                _ => true,
            };
            let differs = match indexed.rows().cmp(&content.rows()) {
                Ordering::Less => follows_all && search.content == Content::Own,
                Ordering::Equal => is_keyed_alike && !same_rowids,
                Ordering::Greater => true,
            };
            (indexed.is_exact() && content.is_exact() && differs)
                .then(|| Finding::new(Code::SearchDrift, message).owner(schema.name(id)))
        };
        schema.objects().filter_map(|(id, _)| drift(id)).collect()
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
            let is_whole =
                own.chain(content.filter(|it| !it.derived)).all(|it| it.status == TableStatus::Complete || it.excluded);
            let (rows, excluded) = (content.map_or(0, |it| it.rows), self.excluded.contains(&id));
            let derived = matches!(search.content, Content::External { .. }) || search.mirror.is_some();
            let expected_rows = (is_whole && content.is_some()).then_some(rows);
            let report = TableReport {
                status: status(is_whole, rows),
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

    fn table_report(&self, table: &TablePlan) -> TableReport {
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
        let mut origins = BTreeMap::from([(Origin::Table, table.settled_rows())]);
        table.picks.values().for_each(|pick| *origins.entry(pick.origin).or_default() += 1);
        origins.retain(|_, count| *count > 0);
        let is_unnamed = self.survey.unnamed.contains_key(&id);
        let listed = table.indexes.iter().find(|index| index.knows_every_row()).map(|index| index.totals.count);
        let present = (table.holes.is_empty() && table.picks.values().all(|pick| pick.seen && pick.doubt.is_none()))
            .then(|| table.rows());
        let notes = || table.picks.values().filter_map(|pick| pick.note.as_ref());
        let mut names_left = NAMED_IN_TABLE;
        TableReport {
            status: status(table.is_exact() && !is_unnamed, table.rows()),
            rows: table.rows(),
            expected_rows: listed.or(present).filter(|_| table.is_countable && !is_unnamed),
            noted_rows: notes().count() as u64,
            partial_rows: notes().filter(|note| note.kind == NoteKind::Partial).count() as u64,
            rejected_rows: table.rejects.len() as u64,
            origins,
            skipped_ranges: table.holes.iter().map(|hole| self.range(table, hole, &mut names_left)).collect(),
            internal,
            derived,
            excluded: false,
            sample_rows: if is_unnamed { self.sample_rows(table) } else { Vec::new() },
        }
    }

    fn range(&self, table: &TablePlan, hole: &Hole, names_left: &mut usize) -> SkippedRange {
        let (encoding, definition) = (self.survey.settings.geometry.encoding, self.survey.schema.table(table.id()));
        let key_len = definition.and_then(|it| it.key.as_ref()).map(Vec::len);
        let rowid =
            |key: &Option<Key>, step: i64| key.as_ref()?.rowid().filter(|_| key_len.is_none())?.checked_add(step);
        let neighbours = if key_len.is_some() { self.neighbours(table, hole) } else { [None, None] };
        let literals = |key: &Option<Key>| {
            Some(self.row(table.id(), key.as_ref()?)?.iter().take(key_len?).map(|it| it.literal(encoding)).collect())
        };
        let named = |(key, testimony): (&Key, &super::table::Testimony)| {
            let column = |(field, value): &(usize, Value<'_>)| {
                Some((definition?.columns.get(*definition?.fields.get(*field)?)?.name.clone(), value.literal(encoding)))
            };
            testimony
                .values
                .iter()
                .filter_map(column)
                .chain(key.rowid().map(|rowid| ("rowid".to_owned(), rowid.to_string())))
                .collect()
        };
        let lost_keys: Vec<_> =
            table.witnesses.rows.range(hole.range()).take(NAMED_IN_RANGE.min(*names_left)).map(named).collect();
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

    fn sample_rows(&self, table: &TablePlan) -> Vec<Vec<String>> {
        let (encoding, mut rows) = (self.survey.settings.geometry.encoding, Vec::new());
        let has_alias = self.survey.schema.table(table.id()).is_some_and(|it| it.rowid_alias.is_some());
        let _enough = self.try_each_row(table, &mut |row| {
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
            let seen = || table.picks.values().filter(|pick| pick.seen);
            let noted = seen().filter(|pick| pick.note.is_some()).count() as u64;
            let written = table.settled_rows() + seen().count() as u64 - noted;
            let rejected = table.rejects.iter().filter(|reject| reject.seen).count() as u64;
            cells.stale += table.stale;
            if self.excluded.contains(&table.id()) || !(self.survey.holds_data(table.id()) || table.is_exact()) {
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
        let records = |trees: &mut dyn Iterator<Item = &crate::survey::Tree>| {
            trees.flat_map(|tree| &tree.units).map(|unit| records_in(survey, unit)).sum::<u64>()
        };
        cells.stale += outdated;
        cells.lost_and_found += records(&mut survey.strays.iter());
        // Counted from the survey's pages, apart from the plan, so that the two can be held against each other.
        let mut trees = survey
            .trees
            .iter()
            .filter(|tree| tree.is_table)
            .chain(&survey.strays)
            .chain(survey.unnamed.values().flatten());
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
