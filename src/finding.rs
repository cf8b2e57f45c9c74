//! The one table of findings, and a bounded list of them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::{PageNo, limits};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing; healthy files have these too.
    Info,
    /// The file is damaged, but no row is lost to this.
    Damage,
    /// Rows or schema objects are, or may be, lost or changed.
    Loss,
}

impl Severity {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Damage => "damage",
            Self::Loss => "loss",
        }
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident $meaning:literal;)*) => {
        /// What a finding is about.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] #[serde(rename = $name)] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used in JSON and in the manual.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// One sentence for the manual.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning),* }
            }

            /// The least severity of such a finding. One that costs rows is raised to [`Severity::Loss`].
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity),* }
            }
        }
    };
}

codes! {
    SourceUnreadable "source-unreadable" Damage "A range of the file could not be read, and counts as zeros.";
    SourceChanged "source-changed" Loss "The file changed while it was being read.";
    SnapshotAltered "snapshot-altered" Loss "A file of a snapshot is missing, or no longer has the hash in its manifest.";
    ArchiveCut "archive-cut" Damage "An archive or compressed file ends early or is damaged; what it still gives was used.";
    MainMissing "main-missing" Damage "The main file is empty or missing, so only its log supplies pages.";
    HeaderDamaged "header-damaged" Damage "The header is not one that SQLite would write.";
    HeaderWrong "header-wrong" Damage "A header field looks valid but the pages contradict it.";
    FileTruncated "file-truncated" Damage "The file ends before its last page does.";
    TrailingBytes "trailing-bytes" Info "Bytes follow the last page of the database.";
    BytesShifted "bytes-shifted" Damage "Bytes were inserted or removed, which moved the pages after them.";
    TextMode "text-mode" Damage "The file was converted as if it were text: its line ends, its character set or single bytes.";
    WalApplied "wal-applied" Info "Committed WAL frames were applied.";
    WalUncommitted "wal-uncommitted" Info "WAL frames of a transaction that never committed were left out.";
    WalHeaderDamaged "wal-header-damaged" Damage "The WAL's header is damaged; its frames were found without it.";
    WalFrameDamaged "wal-frame-damaged" Damage "A WAL frame is damaged, or may be; the message says whether later commits were applied.";
    WalUnreadable "wal-unreadable" Loss "The WAL has content, but no frame in it can be read.";
    WalDeleted "wal-deleted" Loss "A process or the `-shm` file shows that a WAL was deleted, whose commits the files on disk may lack.";
    WalStale "wal-stale" Damage "The WAL is of another age than the main file, and was set aside.";
    WalForeign "wal-foreign" Damage "The WAL belongs to another database, and was set aside.";
    JournalRolledBack "journal-rolled-back" Info "A hot journal's unfinished transaction was rolled back.";
    JournalCold "journal-cold" Info "The journal's transaction had ended, so it was not rolled back.";
    JournalDamaged "journal-damaged" Damage "A journal header or record is damaged.";
    JournalStale "journal-stale" Damage "A hot journal does not fit the main file, and was set aside.";
    LogIgnored "log-ignored" Info "A WAL or journal beside the file was left out on request.";
    AsOf "as-of" Info "The state after an earlier commit was read, on request.";
    StateOverwritten "state-overwritten" Info "A checkpoint has overwritten pages that an earlier state or commit needs.";
    CommitUndone "commit-undone" Info "A commit's changes were reversed, on request.";
    RowsUndeleted "rows-undeleted" Info "Deleted rows, or a dropped table, were put back on request.";
    RowsLeftOut "rows-left-out" Info "Carved records were not put back, as they are not surely a table's deleted rows.";
    MergeConflict "merge-conflict" Loss "Rows of the other file of a merge could not go into their table.";
    OtherDamaged "other-damaged" Loss "The other file or the base of a merge is damaged, and rows of it are or may be lost.";
    UndoConflict "undo-conflict" Loss "A change could not be reversed, because a later commit builds on it.";
    PageZeroed "page-zeroed" Damage "A page that is in use holds only zeros.";
    PageGarbage "page-garbage" Damage "A page that is in use holds something else than SQLite wrote there.";
    PageMissing "page-missing" Damage "A page that is in use lies past the end of the file.";
    PageDamaged "page-damaged" Damage "Part of a page is damaged; the cells around the damage were kept.";
    PageCheckFailed "page-check-failed" Damage "A page fails its checksum or HMAC, so any of its bytes may be wrong.";
    PageMended "page-mended" Damage "A page failed its checksum or HMAC, and was put right so that the check vouches for it.";
    PageCopy "page-copy" Damage "A page is a copy of another page.";
    PageMisplaced "page-misplaced" Damage "A sound page does not fit the place that points to it.";
    PointerInvalid "pointer-invalid" Damage "A child pointer is zero, out of range, cyclic or leads into another tree.";
    PagesDetached "pages-detached" Damage "Pages cut off from their tree were returned to it.";
    PagesUnowned "pages-unowned" Damage "Pages are neither in a tree nor on the freelist.";
    MixedAges "mixed-ages" Loss "The file holds pages from different moments.";
    Unsettled "unsettled" Loss "Some pages are in conflict, and nothing shows which of them is right.";
    OverflowBroken "overflow-broken" Damage "A row's chain of overflow pages is broken or shared.";
    ValueJunk "value-junk" Loss "Part of a value has turned into zeros or noise.";
    FreelistDamaged "freelist-damaged" Damage "The freelist is broken, miscounted or lists pages that are in use.";
    PointerMapDamaged "pointer-map-damaged" Damage "A pointer-map page disagrees with the trees.";
    SchemaDamaged "schema-damaged" Damage "Pages of the schema are damaged; its rows were found by scanning.";
    SchemaRowDropped "schema-row-dropped" Damage "A duplicate, dangling or unreadable schema row was left out.";
    SchemaRepaired "schema-repaired" Damage "A schema row was mended or put back.";
    SchemaBorrowed "schema-borrowed" Info "A definition was taken from `--schema` or a backup.";
    SchemaMismatch "schema-mismatch" Loss "A definition does not fit the records, so they were not mapped to it.";
    TableUnnamed "table-unnamed" Loss "Records without a definition were grouped into a `recovered_N` table.";
    IndexDisagrees "index-disagrees" Damage "An index and its table do not hold the same rows.";
    IndexUnproven "index-unproven" Loss "A rebuilt index could not be shown to be right for the application, which must rebuild it.";
    SearchDrift "search-drift" Damage "A full-text or R-tree index is out of step with its content.";
    RowsLost "rows-lost" Loss "A table lacks rows, or nothing proves that it has them all.";
    RowsRestored "rows-restored" Loss "Rows or values came from an index, a search table, an older page or a backup.";
    RowsRejected "rows-rejected" Loss "Rows that break a constraint or lost a conflict went to `lost_and_found`.";
    RowsUnplaced "rows-unplaced" Loss "Records with no provable table went to `lost_and_found`.";
    RowsExcluded "rows-excluded" Info "A table was left empty on request.";
    InputUnused "input-unused" Info "Something that was given had no effect: a backup, a filler, a statement of `--schema`.";
    LimitReached "limit-reached" Loss "The file is past a documented limit, and the excess was left out.";
    LogUnpaired "log-unpaired" Loss "A log in a raw image may be the database's, or goes on elsewhere, and was not applied in full.";
}

/// One thing that was noticed in a source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub code: Code,
    /// How much it matters.
    pub severity: Severity,
    /// The page concerned.
    pub page: Option<u32>,
    /// The byte offset in the file concerned.
    pub offset: Option<u64>,
    /// The table or index concerned.
    pub owner: Option<String>,
    /// A sentence for people. It holds no row values.
    pub message: String,
}

impl Finding {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, severity: code.severity(), page: None, offset: None, owner: None, message: message.into() }
    }

    pub(crate) fn page(self, page: impl Into<Option<PageNo>>) -> Self {
        Self { page: page.into().map(PageNo::get), ..self }
    }

    pub(crate) fn offset(self, offset: impl Into<Option<u64>>) -> Self {
        Self { offset: offset.into(), ..self }
    }

    pub(crate) fn owner(self, owner: &str) -> Self {
        Self { owner: Some(owner.to_owned()), ..self }
    }

    pub(crate) fn is_loss(&self) -> bool {
        self.severity == Severity::Loss
    }

    /// Raises the severity to loss if `lossy`.
    pub(crate) fn loss_if(self, lossy: bool) -> Self {
        Self { severity: if lossy { Severity::Loss } else { self.severity }, ..self }
    }
}

/// Findings, with a cap on repeats that keeps a ruined file from filling memory.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    kept: Vec<Finding>,
    counts: BTreeMap<(Code, Severity), usize>,
}

impl Findings {
    pub fn push(&mut self, finding: Finding) {
        let count = self.counts.entry((finding.code, finding.severity)).or_default();
        *count += 1;
        if *count <= limits::FINDINGS_PER_CODE {
            self.kept.push(finding);
        }
    }

    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        findings.into_iter().for_each(|finding| self.push(finding));
    }

    pub fn merge(&mut self, other: Self) {
        other.kept.into_iter().for_each(|finding| self.push(finding));
        for (key, count) in other.counts {
            *self.counts.entry(key).or_default() += count.saturating_sub(limits::FINDINGS_PER_CODE);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.kept.iter()
    }

    /// How many findings had this code, kept or not.
    pub fn count(&self, code: Code) -> usize {
        self.counts.iter().filter(|((found, _), _)| *found == code).map(|(_, count)| count).sum()
    }

    /// How many were only counted.
    pub fn omitted(&self) -> u64 {
        (self.counts.values().sum::<usize>() - self.kept.len()) as u64
    }

    pub fn worst(&self) -> Option<Severity> {
        self.counts.keys().map(|&(_, severity)| severity).max()
    }

    /// Each once: the worst first, then in page order.
    pub fn sorted(&self) -> Vec<Finding> {
        let mut findings = self.kept.clone();
        findings.sort_by(|a, b| b.severity.cmp(&a.severity).then(a.page.cmp(&b.page)).then_with(|| a.cmp(b)));
        findings.dedup();
        findings
    }
}
