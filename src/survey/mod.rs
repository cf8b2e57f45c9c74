//! What every page is and whose it is. It keeps a few bytes for each page, and never a row.
//!
//! The order of work: find the pages, read the freelist and the schema, follow the pointers that nothing calls into
//! question, weigh every page that is left, sift the damaged ones, and account for what remains.

mod account;
mod ages;
mod catalog;
mod chains;
mod crosscheck;
mod damaged;
mod entries;
mod free;
mod header;
mod key;
mod leftovers;
mod orphans;
mod pages;
mod records;
mod replay;
mod shape;
mod tree;
mod walk;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

pub use crate::layout::Look;
pub use entries::{IndexView, Mix, Sample, Slot, default_of, mix};
pub use free::Freelist;
pub use key::{Ascent, Bounds, Key, KeyOrder, KeyRanges};
pub use orphans::find_copies;
pub use pages::{Pages, SCHEMA_TREE, STRAY_TREE, Use};
pub use records::{Payload, Record, Scratch, recycle};
pub use shape::{ExpectedShape, Fit};
pub use tree::{Gap, Placement, Tree, Trees, Unit};

use self::catalog::Catalog;
use self::chains::Linker;
use self::crosscheck::Doubts;
use self::orphans::{Fragment, Reach, Weighings};
use self::walk::Walker;
use crate::error::{Error, ErrorKind, Result};
use crate::finding::Findings;
use crate::format::{ByteSource, FileSettings, Header, PageNo, limits};
use crate::layout::Summary;
use crate::pager::Pager;
use crate::progress::Progress;
use crate::report::FileRole;
use crate::schema::{Entry, ObjectId, Schema, entries_from_script};
use crate::source::{ReadOptions, Source, SourceFile};

/// How often the pages are given out afresh because the result raised a doubt.
const ATTEMPTS: usize = 5;

pub struct Survey {
    pub pages: Pages,
    /// As found on the image of page 1 that counts.
    pub header: Header,
    pub settings: FileSettings,
    pub schema: Schema,
    pub schema_tree: Tree,
    /// No definition can be missing.
    pub schema_whole: bool,
    pub trees: Trees,
    /// Pieces of tree whose records have no provable table.
    pub strays: Vec<Tree>,
    /// The tables that were made up for records without a definition. Records without rowids stay in their pieces.
    pub unnamed: BTreeMap<ObjectId, Vec<Tree>>,
    pub freelist: Freelist,
    /// The claims on each page that was weighed, the winner's first.
    pub weighings: Weighings,
    /// Orphans that repeat another page, and that page.
    pub copies: HashMap<PageNo, PageNo>,
    /// The tables' pages are not all from one moment.
    pub mixed_ages: bool,
    /// All but those of the tables' gaps, whose weight depends on what the indexes say.
    pub findings: Findings,
    pub warnings: Vec<String>,
    /// Places where sound pages contradict each other, as opposed to being absent.
    contradictions: usize,
    doubts: Doubts,
}

/// What other files know about a source.
#[derive(Clone, Default)]
pub struct Hints {
    entries: Vec<Entry>,
    header: Option<Header>,
    /// With the logs replayed, tables and their indexes disagree.
    pub logs_misfit: bool,
}

impl Hints {
    /// Reads a `--schema` file: SQL text, or another database.
    pub fn from_file(path: &Path, options: &ReadOptions) -> Result<Self> {
        let plain = options.for_another_file();
        let mut hints = Self::default();
        match Source::open_backup(path, &plain).and_then(|source| Survey::new(Arc::new(source), &plain, &hints, &())) {
            Ok(survey) => hints.add(&survey),
            Err(error) if error.kind() != ErrorKind::NotADatabase => return Err(error),
            Err(_) => {
                let file = SourceFile::open(path, FileRole::Backup, &plain)?;
                hints.entries = entries_from_script(&file.read(0, limits::SCRIPT_BYTES));
            }
        }
        if hints.entries.is_empty() {
            let next_step = "Give --schema a file of CREATE statements, or a database with the same tables.";
            return Err(Error::new(ErrorKind::Usage, path, "it defines no table", next_step));
        }
        Ok(hints)
    }

    /// Adds what another copy of the database knows. What was known before goes first.
    pub fn add(&mut self, other: &Survey) {
        let defined = other.schema.objects().filter(|(id, _)| !other.unnamed.contains_key(id));
        self.entries.extend(defined.map(|(_, object)| Entry { borrowed: true, ..object.entry.clone() }));
        self.header = self.header.or(Some(other.header).filter(Header::has_sound_settings));
    }
}

impl Survey {
    /// Surveys a source, with the logs that fit it.
    pub fn new(source: Arc<Source>, options: &ReadOptions, hints: &Hints, progress: &dyn Progress) -> Result<Self> {
        let mut findings = Findings::default();
        let (pager, summaries) = crate::layout::find_pages(&source, options.page_size, &mut findings, progress)?;
        let mut survey = replay::best_fit(&pager, summaries, options, hints, &mut findings);
        survey.findings.merge(findings);
        Ok(survey)
    }

    /// A tree's name; `None` for records that have no table.
    pub fn name(&self, tree: ObjectId) -> Option<&str> {
        match tree {
            SCHEMA_TREE => Some("sqlite_schema"),
            STRAY_TREE => None,
            _ => Some(self.schema.name(tree)),
        }
    }

    fn resolve(pager: Pager, summaries: Vec<Summary>, hints: &Hints) -> Self {
        let header = header::read(&pager);
        let stated_count = header::stated_count(&pager, &header);
        let mut pages = Pages::new(pager, summaries, stated_count);
        header::find_pointer_maps(&mut pages, &header);
        let mut doubts = Doubts::default();
        for attempt in 1.. {
            let mut linker = Linker::default();
            let mut survey = Self::start(pages, header, hints, doubts, &mut linker);
            let is_last = attempt == ATTEMPTS;
            if !survey.follow_pointers() || is_last {
                survey.return_orphans(&mut linker);
                if !(survey.discover_ages() || survey.crosscheck()) || is_last {
                    survey.finish(&mut linker);
                    return survey;
                }
            }
            (pages, doubts) = (survey.pages, survey.doubts);
            pages.forget_owners();
        }
        unreachable!("the last attempt is accepted")
    }

    fn start(mut pages: Pages, header: Header, hints: &Hints, doubts: Doubts, linker: &mut Linker) -> Self {
        let mut findings = Findings::default();
        let freelist = Freelist::read(&mut pages, &header);
        let catalog = Catalog::read(&mut pages, linker);
        let stated = || header.encoding().filter(|_| header.has_sound_settings());
        pages.pager.geometry.encoding =
            catalog.encoding().or_else(stated).or_else(|| header::encoding_of_text(&pages)).unwrap_or_default();
        let (mut schema, schema_whole) = catalog.schema(&pages, &hints.entries, &mut findings);
        widen_cut_tables(&pages, &mut schema);
        let settings = header::believe(&pages, &header, hints.header.as_ref());
        let mut warnings = header::lost_settings(&pages, &header, hints.header.as_ref(), &settings);
        if schema.tables().any(|(id, _)| schema.object(id).entry.borrowed) {
            let warning = "Some definitions are from another file. Where no index can tell, the order of like columns, \
                and of like tables, was taken on trust; look at a few rows.";
            warnings.push(warning.to_owned());
        }
        Self {
            warnings,
            trees: Trees::of(&schema, &settings),
            schema_tree: catalog.tree,
            pages,
            header,
            settings,
            schema,
            schema_whole,
            strays: Vec::new(),
            unnamed: BTreeMap::new(),
            freelist,
            weighings: Weighings::default(),
            copies: HashMap::default(),
            mixed_ages: doubts.out_of_age.is_some(),
            findings,
            contradictions: 0,
            doubts,
        }
    }

    /// Walks every tree from its root. True if two pointers wanted one page, which must then be weighed.
    fn follow_pointers(&mut self) -> bool {
        let mut walker = Walker { questioned: std::mem::take(&mut self.doubts.questioned), ..Walker::default() };
        for tree in self.trees.iter_mut() {
            tree.root = tree.root.filter(|_| !(tree.borrowed && self.doubts.misled.contains(&tree.id)));
            walker.take_root(&mut self.pages, tree);
        }
        self.trees.iter_mut().for_each(|tree| walker.walk(&mut self.pages, tree));
        self.doubts.questioned = &walker.questioned | &walker.contested;
        !walker.contested.is_empty()
    }

    fn return_orphans(&mut self, linker: &mut Linker) {
        self.claim_chains(linker, |tree| tree.is_table);
        self.freelist.reconcile(&mut self.pages);
        let gaps = || self.trees.iter().flat_map(|tree| &tree.gaps);
        let named: Vec<_> =
            gaps().filter_map(|gap| gap.target).filter(|&page| !self.pages.ownership(page).is_live()).collect();
        if self.orphans().is_empty() && named.is_empty() && !self.mixed_ages {
            return;
        }
        self.freelist.search(&mut self.pages);
        // A pointer that fits outweighs the freelist, even if it has to be weighed against another.
        let is_sound = |page: &PageNo| self.pages.summary(*page).sound_kind().is_some();
        let questioned = self.doubts.questioned.iter().filter(|&&page| !self.pages.ownership(page).is_live());
        let mut pool: Vec<_> = self.orphans().into_iter().chain(questioned.copied().filter(is_sound)).collect();
        pool.sort_unstable();
        pool.dedup();
        self.copies = orphans::find_copies(&self.pages, named.into_iter().chain(pool.iter().copied()));
        if self.mixed_ages { self.adopt_all_ages() } else { self.doubts.tied = self.adopt(pool, Reach::Gaps) }
    }

    fn finish(&mut self, linker: &mut Linker) {
        self.ages_finding().into_iter().for_each(|finding| self.findings.push(finding));
        self.claim_chains(linker, |_| true);
        self.freelist.reconcile(&mut self.pages);
        self.sift_damaged_pages(linker);
        self.settle_leftovers(linker);
        self.claim_chains(linker, |_| true);
        let rows_may_be_lost = self.trees.iter().any(|tree| !tree.is_whole());
        linker.mend(&mut self.pages, rows_may_be_lost || !self.freelist.whole);
        self.account();
    }

    /// Gives out overflow pages, to tables before indexes and to sure pages before doubtful ones.
    fn claim_chains(&mut self, linker: &mut Linker, wanted: impl Fn(&Tree) -> bool) {
        let trees =
            self.trees.iter().chain(&self.strays).chain(self.unnamed.values().flatten()).filter(|tree| wanted(tree));
        let spills = |unit: &&Unit| self.pages.summary(unit.page).spills || self.pages.damaged.contains_key(&unit.page);
        let mut holders: Vec<_> = trees
            .flat_map(|tree| {
                tree.units.iter().filter(spills).map(|unit| (!tree.is_table, unit.placement, tree.id, unit.page))
            })
            .collect();
        holders.sort_unstable();
        linker.claim(&mut self.pages, holders.into_iter().map(|(_, _, tree, page)| (tree, page)));
    }
}

/// Gives a table whose SQL was cut short, or is from an older copy, as many columns as its records have.
fn widen_cut_tables(pages: &Pages, schema: &mut Schema) {
    let cut = schema.tables().map(|(id, _)| (id, &schema.object(id).entry)).filter(|(_, entry)| entry.damaged);
    let widths: Vec<_> =
        cut.filter_map(|(id, entry)| Some((id, Fragment::at(pages, entry.root?)?.shape.width()))).collect();
    // A borrowed definition may be from before an ADD COLUMN.
    let outgrown = schema.tables().filter(|(id, _)| schema.object(*id).entry.borrowed).filter_map(|(id, table)| {
        let shape = Fragment::at(pages, schema.object(id).entry.root?)?.shape;
        (shape.width() > table.fields.len() && ExpectedShape::of_table(table, true).fit_shape(&shape) == Fit::Good)
            .then_some((id, shape.width()))
    });
    let widths: Vec<_> = widths.into_iter().chain(outgrown).collect();
    widths.into_iter().for_each(|(id, width)| schema.widen(id, width));
}
