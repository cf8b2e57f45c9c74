//! What a file says of itself: its definitions and settings, with what is lost taken from other files.

use std::sync::Arc;

use foldhash::HashSet;

use super::hints::{Hints, RowsOfCopies};
use super::pages::TakenPages;
use super::schema_rows::SchemaRows;
use super::{Freelist, Pages, SCHEMA_TREE, Tree, Trees, View, damaged_definitions, header, nocase, roots};
use crate::finding::{Code, Finding, Findings};
use crate::format::FileSettings;
use crate::schema::{Entry, FlawKind, ObjectId, Schema};

pub struct Catalog {
    pub schema: Arc<Schema>,
    pub settings: FileSettings,
    /// The tree of `sqlite_schema`.
    pub tree: Tree,
    /// No definition can be missing.
    pub is_whole: bool,
    /// Some definitions seem to be lost, and no other file has supplied any.
    pub lacks_definitions: bool,
    /// The tables and indexes whose root has changed places with another's.
    pub moved_roots: Vec<ObjectId>,
    pub findings: Findings,
    pub warnings: Vec<String>,
    /// By which the pages of borrowed tables can be recognised.
    pub rows_of_copies: RowsOfCopies,
    view: View,
    taken: TakenPages,
}

pub fn catalog(view: &View, hints: &Hints) -> Catalog {
    let (mut pages, mut view, mut findings) = (Pages::new(view), view.clone(), Findings::default());
    findings.extend(hints.unread.iter().map(|why| Finding::new(Code::InputUnused, format!("{why}."))));
    Freelist::read(&mut pages);
    let rows = SchemaRows::read(&mut pages);
    let stated = || pages.header.encoding().filter(|_| pages.header.has_sound_settings());
    let encoding = rows
        .encoding()
        .or_else(stated)
        .or_else(|| header::encoding_of_text(&pages))
        .or_else(|| hints.header?.encoding())
        .unwrap_or_default();
    (pages.pager.geometry.encoding, view.pager.geometry.encoding) = (encoding, encoding);

    let (mut schema, is_whole) = definitions(&rows, &pages, hints, &mut findings);
    let settings = header::believe(&pages, hints.header.as_ref());
    hints.check_roots(&pages, &mut schema, &settings);
    damaged_definitions::widen_cut_tables(&pages, &mut schema, rows.has_earlier_rows());
    hints.outgrown_tables(&pages, &schema).into_iter().for_each(|(id, width)| schema.widen(id, width));
    schema.doubt_damaged_defaults();
    if nocase::is_overridden(&pages, &schema, &settings) {
        schema.override_nocase();
    }
    let moved_roots = exchange_roots(&pages, &mut schema, &settings, &mut findings);
    let mut warnings = header::lost_settings(&pages, hints.header.as_ref(), &settings);
    if schema.tables().any(|(id, _)| schema.object(id).entry.borrowed) {
        let warning = "Some definitions are from another file. Where no index can tell, the order of like columns, \
                       and of like tables, was taken on trust; look at a few rows.";
        warnings.push(warning.to_owned());
    }
    if rows.has_earlier_rows() {
        let warning = "Some definitions are from an older copy of their page in a log. If a table was altered since, \
                       it lacks a column or has values in the wrong ones; compare it with what the application expects.";
        warnings.push(warning.to_owned());
    }
    let lacks_definitions = hints.entries.is_empty() && rows.lacks_a_leaf(&pages);
    let taken = pages.taken_by(SCHEMA_TREE);
    Catalog {
        schema: Arc::new(schema),
        moved_roots,
        settings,
        tree: rows.tree,
        is_whole,
        lacks_definitions,
        findings,
        warnings,
        rows_of_copies: hints.rows.clone(),
        view,
        taken,
    }
}

impl Catalog {
    /// Whether a table's row is gone from a schema whose pages are all there, or cannot be read.
    pub fn lacks_a_table(&self) -> bool {
        !self.is_whole && self.tree.is_whole()
    }

    /// Whether definitions were borrowed although no leaf of the schema is known to be lost.
    pub fn may_need_no_hints(&self) -> bool {
        self.schema.objects().any(|(_, object)| object.entry.borrowed)
            && !self.tree.units.is_empty()
            && !self.tree.is_whole()
            && self.tree.gaps.iter().all(|gap| !gap.was_leaf)
    }

    /// The pages, of which only the schema's and the freelist's are taken.
    pub(super) fn pages(&self, with_spare_end: bool) -> (Pages, Freelist) {
        let mut pages = Pages::new(&self.view);
        pages.spare_end = pages.spare_end.filter(|_| !with_spare_end);
        let freelist = Freelist::read(&mut pages);
        pages.take(&self.taken);
        (pages, freelist)
    }
}

/// The schema, with what is missing or damaged taken from the hints, and whether it is sure to be all there.
fn definitions(rows: &SchemaRows, pages: &Pages, hints: &Hints, findings: &mut Findings) -> (Schema, bool) {
    let encoding = pages.pager.geometry.encoding;
    let mut own = rows.entries(pages);
    let (mut schema, mut flaws) = Schema::build(own.clone(), encoding);
    if damaged_definitions::mend_keys(pages, &schema, &mut own) {
        (schema, flaws) = Schema::build(own.clone(), encoding);
    }
    let is_loss = |kind| matches!(kind, FlawKind::Repaired | FlawKind::Unreadable);
    let name = |entry: &Entry| (entry.kind == "trigger", entry.name.to_ascii_lowercase());
    let flawed: HashSet<_> =
        flaws.iter().filter(|flaw| is_loss(flaw.kind)).map(|flaw| flaw.name.to_ascii_lowercase()).collect();
    let sound: HashSet<_> =
        own.iter().filter(|entry| !entry.damaged).map(name).filter(|it| !flawed.contains(&it.1)).collect();
    let referred: HashSet<_> = own.iter().map(|entry| entry.table_name.to_ascii_lowercase()).collect();
    let renamed = hints.renamed_tables(&own);
    let wanted = |entry: &&Entry| {
        let name = name(entry);
        !sound.contains(&name)
            && !renamed.contains(&name.1)
            && (rows.has_gaps() || flawed.contains(&name.1) || referred.contains(&name.1))
    };
    let borrowed: Vec<_> = hints.entries.iter().filter(wanted).cloned().collect();
    if !borrowed.is_empty() {
        (schema, flaws) = Schema::build([own, borrowed].concat(), encoding);
    }

    let count = schema.objects().filter(|(_, object)| object.entry.borrowed).count();
    if count > 0 {
        findings.push(Finding::new(Code::SchemaBorrowed, format!("{count} definitions were taken from another file")));
    }
    if rows.unreadable {
        findings
            .push(Finding::new(Code::SchemaRowDropped, "a schema row is unreadable, or past the limits").loss_if(true));
    }
    for flaw in &flaws {
        let mended = matches!(flaw.kind, FlawKind::Repaired | FlawKind::Restored);
        let code = if mended { Code::SchemaRepaired } else { Code::SchemaRowDropped };
        findings.push(Finding::new(code, flaw.detail.clone()).owner(&flaw.name).loss_if(is_loss(flaw.kind)));
    }
    for (_, object) in
        schema.objects().filter(|(_, object)| object.entry.damaged && !flawed.contains(&name(&object.entry).1))
    {
        let finding = Finding::new(Code::SchemaRepaired, "this definition lies in damaged bytes; check its SQL");
        findings.push(finding.owner(&object.entry.name).loss_if(true));
    }
    let lacks_table = flaws.iter().any(|flaw| matches!(flaw.kind, FlawKind::Unreadable | FlawKind::Dangling));
    (schema, !rows.has_gaps() && !lacks_table)
}

/// Points each tree whose root has changed places with another's to where it now lies.
fn exchange_roots(
    pages: &Pages,
    schema: &mut Schema,
    settings: &FileSettings,
    findings: &mut Findings,
) -> Vec<ObjectId> {
    let pairs = roots::exchanged(pages, schema, &Trees::of(schema, settings));
    for &[a, b] in &pairs {
        for [(tree, found_at), (_, named)] in [[a, b], [b, a]] {
            let message = format!("this root page has changed places with page {found_at}");
            let finding = Finding::new(Code::PageMisplaced, message).page(named).offset(pages.pager.offset(named));
            findings.push(finding.owner(schema.name(tree)));
            schema.set_root(tree, Some(found_at));
        }
    }
    pairs.into_iter().flatten().map(|(tree, _)| tree).collect()
}
