//! Each kind of damage alone: every surviving row comes back, and no promise is broken.
//!
//! `RESCUE_DAMAGE_SEEDS` sets how many databases each kind is tried on.

use sqlite_rescue::ErrorKind;
use sqlite_rescue_testkit::Damage::*;
use sqlite_rescue_testkit::Fill::{LogText, Noise, Ones, TlsRecord, Zeros};
use sqlite_rescue_testkit::{Choices, Damage, Ending, HeaderField as Field, Pointer, Script, Settings, Truth, Wreck};

use crate::common::{contents, rescue, rescue_with, setting};
use crate::workdir::Workdir;

/// Even seeds give the chat store and odd ones a random schema.
fn wreck(damage: &[Damage], ending: Ending, seed: u64) -> (Truth, Wreck) {
    let mut choices = Choices::seeded(seed);
    let script = if seed.is_multiple_of(2) {
        Script::chat(Settings::random(&mut choices), 40)
    } else {
        Script::random(&mut choices)
    };
    let truth = Truth::build(&script, ending);
    let wreck = Wreck::new(&truth, damage, &mut choices);
    (truth, wreck)
}

fn holds(damage: &[Damage], ending: Ending) {
    let wanted = setting("RESCUE_DAMAGE_SEEDS").unwrap_or(4);
    let wrecks = (0..wanted * 25).map(|seed| (seed, wreck(damage, ending, seed)));
    let mut tried = 0;
    for (seed, (truth, wreck)) in wrecks.filter(|(_, (_, wreck))| wreck.applied == damage).take(wanted as usize) {
        let context = format!("{damage:?}, {ending:?}, seed {seed}");
        let outcome = rescue(&truth, &wreck).unwrap_or_else(|error| panic!("{context}: {error}"));
        outcome.assert_best_possible(&wreck, &context);
        assert!(!damage.is_empty() || !outcome.report.assessment.damaged, "{context}: called damaged");
        tried += 1;
    }
    assert_eq!(tried, wanted, "{damage:?} found too little to hit");
}

macro_rules! kinds {
    ($($test:ident: $($damage:expr),+;)*) => {$(
        #[test]
        fn $test() {
            for damage in [$($damage),+] {
                holds(&[damage], damage.needs().unwrap_or(Ending::Closed));
            }
        }
    )*};
}

kinds! {
    header: Header(Zeros), Header(Noise);
    header_page_size: HeaderField(Field::PageSize);
    header_page_count: HeaderField(Field::PageCount);
    header_encoding: HeaderField(Field::Encoding);
    header_reserved_bytes: HeaderField(Field::ReservedBytes);
    custom_magic: CustomMagic;
    root: Root { table: None, fill: Zeros }, Root { table: None, fill: Noise };
    interior_pages: InteriorPages(Zeros);
    pointer_zero: ChildPointer(Pointer::Zero);
    pointer_past_the_end: ChildPointer(Pointer::PastTheEnd);
    pointer_cycle: ChildPointer(Pointer::Cycle);
    pointer_into_another_tree: ChildPointer(Pointer::OtherTree);
    leaves: Leaves { table: None, count: 3, fill: Zeros }, Leaves { table: None, count: 1, fill: Noise };
    index_pages: IndexPages { count: 3, fill: Noise };
    search_pages: SearchPages { count: 2, fill: Zeros };
    freelist_trunk: FreelistTrunk(Zeros);
    freelist_forgotten: FreelistForgotten;
    freelist_claims_leaf: FreelistClaimsLeaf;
    pointer_map: PointerMap(Noise);
    first_page: FirstPage(Zeros), FirstPage(LogText);
    first_page_replaced: FirstPageReplaced;
    file_start: FileStart { pages: 4, fill: Zeros };
    schema_leaf: SchemaLeaf(Zeros);
    duplicate_schema_row: DuplicateSchemaRow;
    dangling_schema_row: DanglingSchemaRow;
    schema_text: SchemaText;
    schema_root: SchemaRoot;
    page_header: PageHeader(Zeros), PageHeader(Noise);
    cell_pointers: CellPointers(Zeros), CellPointers(Noise);
    torn_sector: TornSector(Zeros), TornSector(Noise);
    overflow_page: OverflowPage(Zeros), OverflowPage(Noise);
    overflow_link: OverflowLink;
    bit_flip: BitFlip;
    dead_run: DeadRun { pages: 6, fill: Zeros }, DeadRun { pages: 4, fill: Ones };
    tls_record: StrayWrite { offset: Some(5), len: 24, fill: TlsRecord }, StrayWrite { offset: None, len: 90, fill: TlsRecord };
    log_text: StrayWrite { offset: None, len: 200, fill: LogText };
    page_copy: PageCopy;
    misdirected_write: MisdirectedWrite;
    swapped_roots: SwappedRoots;
    lost_writes: LostWrites { count: 2 };
    torn_copy: TornCopy;
    new_head: NewHead;
    two_writers: TwoWriters;
    stale_index: StaleIndex;
    stale_search: StaleSearch;
    truncation: Truncation { percent: 70, mid_page: false }, Truncation { percent: 90, mid_page: true };
    junk_prefix: JunkPrefix { len: 333 };
    inserted_bytes: InsertedBytes { len: 37 };
    removed_bytes: RemovedBytes { len: 100 };
    lf_to_crlf: LfToCrlf;
    crlf_to_lf: CrlfToLf;
    wal_header: WalHeader(Zeros), WalHeader(Noise);
    wal_checksum: WalChecksum;
    wal_superseded_frame: WalSupersededFrame;
    wal_frame: WalFrame(Zeros);
    wal_cut: WalCut;
    stale_wal: StaleWal;
    foreign_wal: ForeignWal;
    journal_header: JournalHeader;
    journal_record: JournalRecord(Noise);
    stale_journal: StaleJournal;
    foreign_journal: ForeignJournal;
    missing_main: MissingMain;
    empty_main: EmptyMain;
}

#[test]
fn healthy_files_come_back_identical() {
    for ending in Ending::ALL {
        holds(&[], ending);
    }
}

#[test]
fn noise_is_refused() {
    let (truth, wreck) = wreck(&[Encrypted], Ending::Closed, 0);
    assert_eq!(rescue(&truth, &wreck).err().map(|error| error.kind()), Some(ErrorKind::NotADatabase));
}

#[test]
fn rows_behind_the_end_of_a_lost_value_stay_deleted() {
    let dir = Workdir::new();
    dir.sql(
        "a.db",
        "PRAGMA page_size = 4096; CREATE TABLE t(id INTEGER PRIMARY KEY, state TEXT, n INT);
         WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000)
         INSERT INTO t SELECT i, iif(i BETWEEN 500 AND 1500, 'deleted', 'current') || ' row ' || i, i FROM n;
         DELETE FROM t WHERE state LIKE 'deleted%'",
    );
    let mut bytes = dir.read("a.db");
    let holds = |page: &[u8], text: &str| memchr::memmem::find(page, text.as_bytes()).is_some();
    // A freed leaf becomes the last page of a chain, and the root and the freelist are lost.
    let reused =
        bytes.chunks_mut(4096).find(|page| holds(page, "deleted row 1000") && !holds(page, "current")).unwrap();
    reused[..4].fill(0);
    reused[4..700].fill(b'x');
    bytes[4096..8192].fill(0);
    let trunk = u32::from_be_bytes(bytes[32..36].try_into().unwrap()) as usize;
    bytes[(trunk - 1) * 4096..][..4096].fill(0);
    dir.write("a.db", bytes);
    dir.run("salvage a.db -o out.db --allow-partial").exits(3);
    let output = dir.read("out.db");
    assert!(holds(&output, "current row 1999") && !holds(&output, "deleted row 1000"));
}

#[test]
fn a_large_table_is_written_the_same_on_one_thread_and_on_two() {
    let dir = Workdir::new();
    dir.store("a.db", 21_000);
    let lost = dir.zero_messages("a.db");
    let [one, two] = [1, 2].map(|threads| {
        let run =
            dir.run(&format!("salvage a.db -o {threads}.db --allow-partial --placeholders --threads {threads} --json"));
        let report = run.exits(3).json();
        let messages = &report["tables"]["messages"];
        assert_eq!(
            (&report["verified"], &messages["rows"], &messages["noted_rows"]),
            (&true.into(), &21_000.into(), &lost.into())
        );
        contents(&dir.path(format!("{threads}.db")))
    });
    assert!(one == two);
}

#[test]
fn threads_and_mapping_change_nothing() {
    let damage = [
        InteriorPages(Zeros),
        ChildPointer(Pointer::OtherTree),
        Leaves { table: None, count: 2, fill: Noise },
        FreelistTrunk(Zeros),
        PageCopy,
        InsertedBytes { len: 9 },
    ];
    for (ending, seed) in Ending::ALL.into_iter().zip(0..) {
        let (truth, wreck) = wreck(&damage, ending, seed);
        let [first, others @ ..] = [(1, false), (4, false), (4, true)].map(|(threads, no_mmap)| {
            let outcome = rescue_with(&truth, &wreck, |_, options| {
                options.recovery.read.threads = Some(threads);
                options.recovery.read.no_mmap = no_mmap;
            });
            let outcome = outcome.unwrap();
            (contents(&outcome.scene.output()), outcome.report.assessment)
        });
        for other in others {
            assert_eq!((&other.1.findings, &other.1.tables), (&first.1.findings, &first.1.tables), "seed {seed}");
            assert!(other.0 == first.0, "seed {seed}: the rows differ");
        }
    }
}
