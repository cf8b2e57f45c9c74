//! Shapes that would make a careless reader quadratic or worse, each under a cap on memory and processor time.

use serde_json::Value as Json;

use crate::file_builder::Field::{Int, Null, Text};
use crate::file_builder::{
    self, FileBuilder, INDEX_INTERIOR, INDEX_LEAF, TABLE_INTERIOR, TABLE_LEAF, pointer, record, row, varint,
};
use crate::workdir::{Run, Workdir};

/// 1 GiB of heap, 256 MiB for each file, and enough time that only a runaway meets it.
const CAPS: &str = "ulimit -d 1048576 -f 262144 -t 120";

fn capped(dir: &Workdir, arguments: &str) -> Run {
    dir.paste(&format!("{CAPS}; exec '{}' {arguments} --threads 2", env!("CARGO_BIN_EXE_sqlite-rescue")))
}

/// Every reader finishes. Returns the salvage's report.
#[track_caller]
fn survive_on(dir: &Workdir) -> Json {
    let run = capped(dir, "salvage a.db -o out.db --allow-partial --json");
    assert!(matches!(run.status, Some(0 | 3)), "salvage ended with {:?}: {}", run.status, run.err);
    for reader in ["dump a.db --map", "carve a.db", "postmortem a.db --output page.html"] {
        let Run { status, err, .. } = capped(dir, reader);
        assert_eq!(status, Some(0), "{reader}: {err}");
    }
    run.json()
}

#[track_caller]
fn survive(file: Vec<u8>) -> Json {
    let dir = Workdir::new();
    dir.write("a.db", file);
    survive_on(&dir)
}

fn rows(report: &Json, table: &str) -> u64 {
    report["tables"][table]["rows"].as_u64().unwrap()
}

fn leaf(builder: &mut FileBuilder, rowid: u64) -> u32 {
    builder.page(TABLE_LEAF, &[row(rowid, &[Int(rowid as i32), Text("some text")])], None)
}

/// A table of one row.
fn small() -> FileBuilder {
    let mut builder = FileBuilder::new(512);
    let root = leaf(&mut builder, 1);
    builder.table("t", "a INT, b TEXT", root);
    builder
}

/// A cell whose text goes on for `pages` whole overflow pages from `first`.
fn spilling_row(page_size: usize, rowid: u64, pages: usize, first: u32) -> Vec<u8> {
    let local = (page_size - 12) * 32 / 255 - 23;
    let len = (local + pages * (page_size - 4)) as u64;
    let header_len = 1 + varint(2 * len).len() as u64;
    let mut start = [varint(header_len), varint(13 + 2 * (len - header_len))].concat();
    start.resize(local, b'x');
    [varint(len), varint(rowid), start, first.to_be_bytes().to_vec()].concat()
}

fn overflow_page(builder: &mut FileBuilder, next: u32) -> u32 {
    builder.raw(&[&next.to_be_bytes()[..], &vec![b'x'; builder.page_size - 4]].concat())
}

/// 20,000 rows that all claim `pages` overflow pages from page 2.
fn table_sharing_a_chain(mut builder: FileBuilder, pages: usize) -> Vec<u8> {
    let leaves = (0..2_500).map(|at| {
        let cells: Vec<_> = (1..=8).map(|cell| spilling_row(512, at * 8 + cell, pages, 2)).collect();
        (builder.page(TABLE_LEAF, &cells, None), at * 8 + 8)
    });
    let leaves: Vec<_> = leaves.collect();
    let root = builder.tree(&leaves);
    builder.table("t", "a TEXT", root);
    builder.finish()
}

#[test]
fn every_cell_points_at_one_huge_chain() {
    let mut builder = FileBuilder::new(512);
    for next in (3..20_002).chain([0]) {
        overflow_page(&mut builder, next);
    }
    let report = survive(table_sharing_a_chain(builder, 20_000));
    assert_eq!(rows(&report, "t"), 20_000);
    assert!(report["tables"]["t"]["noted_rows"].as_u64().unwrap() >= 19_999);
}

#[test]
fn every_cell_claims_two_gigabytes_from_a_chain_that_loops() {
    let mut builder = FileBuilder::new(512);
    overflow_page(&mut builder, 2);
    assert_eq!(survive(table_sharing_a_chain(builder, 4_000_000))["tables"]["t"]["noted_rows"], 20_000);
}

#[test]
fn every_pointer_leads_to_one_page() {
    let mut builder = FileBuilder::new(4096);
    let mut below = leaf(&mut builder, 1);
    for _ in 0..18 {
        let cells: Vec<_> = (1..400).map(|rowid| pointer(below, rowid)).collect();
        below = builder.page(TABLE_INTERIOR, &cells, Some(below));
    }
    builder.table("t", "a INT, b TEXT", below);
    assert_eq!(rows(&survive(builder.finish()), "t"), 1);
}

#[test]
fn every_pointer_of_an_index_leads_to_one_page() {
    let mut builder = small();
    let entry = |number| [vec![11], record(&[Int(number), Int(number)])].concat();
    let mut below = builder.page(INDEX_LEAF, &[entry(1)], None);
    for _ in 0..18 {
        let cells: Vec<_> = (2..25).map(|number| [below.to_be_bytes().to_vec(), entry(number)].concat()).collect();
        below = builder.page(INDEX_INTERIOR, &cells, Some(below));
    }
    builder.define("index", "i", "t", below, "CREATE INDEX i ON t(a)");
    assert!(rows(&survive(builder.finish()), "t") >= 1);
}

#[test]
fn a_tree_is_thousands_of_levels_deep() {
    let mut builder = FileBuilder::new(512);
    let mut below = leaf(&mut builder, 2_000);
    for rowid in (1..2_000).rev() {
        let left = leaf(&mut builder, rowid);
        below = builder.page(TABLE_INTERIOR, &[pointer(left, rowid)], Some(below));
    }
    builder.table("t", "a INT, b TEXT", below);
    let report = survive(builder.finish());
    assert!(rows(&report, "t") == 2_000 || report["complete"] == false);
}

#[test]
fn detached_interior_pages_form_a_ring() {
    let mut builder = small();
    for at in 1..=4_000 {
        let next = 3 + at % 4_000;
        builder.page(TABLE_INTERIOR, &[pointer(next, at.into())], Some(next));
    }
    assert_eq!(rows(&survive(builder.finish()), "t"), 1);
}

/// `RESCUE_ORPHANS` sets how many there are.
#[test]
fn many_orphans_fit_a_thousand_tables() {
    let mut builder = FileBuilder::new(512);
    for table in 0..1_000 {
        let root = builder.raw(&[]);
        builder.table(&format!("t{table}"), "a INT, b TEXT", root);
    }
    let orphans = crate::common::setting("RESCUE_ORPHANS").unwrap_or(3_000);
    for rowid in 1..=orphans {
        leaf(&mut builder, rowid);
    }
    let report = survive(builder.finish());
    assert_eq!((&report["complete"], &report["cells"]["seen"]), (&false.into(), &orphans.into()));
}

#[test]
fn many_orphans_claim_the_same_rowids() {
    let mut builder = FileBuilder::new(512);
    let root = builder.raw(&[]);
    builder.table("t", "a INT, b TEXT", root);
    for version in 0..30_000 {
        builder.page(TABLE_LEAF, &[1, 9].map(|rowid| row(rowid, &[Int(version), Text("some text")])), None);
    }
    assert_eq!(survive(builder.finish())["complete"], false);
}

#[test]
fn a_table_has_thousands_of_gaps_and_an_orphan_for_each() {
    let mut builder = FileBuilder::new(512);
    let hole = |builder: &mut FileBuilder, rowid: u64| {
        let page = leaf(builder, rowid);
        (if rowid.is_multiple_of(2) { builder.raw(&[]) } else { page }, rowid)
    };
    let leaves: Vec<_> = (1..=30_000).map(|rowid| hole(&mut builder, rowid)).collect();
    let root = builder.tree(&leaves);
    builder.table("t", "a INT, b TEXT", root);
    assert_eq!(rows(&survive(builder.finish()), "t"), 30_000);
}

#[test]
fn a_table_has_more_gaps_than_findings_are_kept() {
    let mut builder = FileBuilder::new(512);
    let page = |builder: &mut FileBuilder, rowid: u64| {
        if rowid.is_multiple_of(2) { builder.raw(&[]) } else { leaf(builder, rowid) }
    };
    let leaves: Vec<_> = (1..=40_000).map(|rowid| (page(&mut builder, rowid), rowid)).collect();
    let root = builder.tree(&leaves);
    builder.table("t", "a INT, b TEXT", root);
    let report = survive(builder.finish());
    assert_eq!(rows(&report, "t"), 20_000);
    assert_eq!(report["tables"]["t"]["skipped_ranges"].as_array().unwrap().len(), 20_000);
    assert!(report["findings"].as_array().unwrap().len() < 3_000);
}

#[test]
fn a_thousand_tables_share_one_tree() {
    let mut builder = FileBuilder::new(512);
    let leaves: Vec<_> = (1..=1_000).map(|rowid| (leaf(&mut builder, rowid), rowid)).collect();
    let root = builder.tree(&leaves);
    (0..1_000).for_each(|table| builder.table(&format!("t{table}"), "a INT, b TEXT", root));
    assert_eq!(survive(builder.finish())["cells"]["seen"], 1_000);
}

#[test]
fn large_damaged_pages_hold_thousands_of_tiny_cells() {
    let mut builder = FileBuilder::new(65_536);
    let leaves = (0..8).map(|at| {
        let cells: Vec<_> = (1..=8_000).map(|cell| row(at * 8_000 + cell, &[Null])).collect();
        (builder.page(TABLE_LEAF, &cells, None), at * 8_000 + 8_000)
    });
    let leaves: Vec<_> = leaves.collect();
    let root = builder.tree(&leaves);
    builder.table("t", "a", root);
    let mut file = builder.finish();
    // Each of a page's pointers now leads to its first cell.
    for page in file.chunks_mut(65_536).skip(2).take(7) {
        let first = [page[8], page[9]];
        page[8..16_008].copy_from_slice(&first.repeat(8_000));
    }
    assert!(rows(&survive(file), "t") >= 8_000);
}

#[test]
fn freelist_trunks_form_a_ring_and_list_the_same_pages() {
    let mut builder = small();
    for at in 1..=20_000_u32 {
        let words = [3 + at % 20_000, 120].into_iter().chain(3..123);
        builder.raw(&words.flat_map(u32::to_be_bytes).collect::<Vec<_>>());
    }
    let mut file = builder.finish();
    file[32..40].copy_from_slice([3, u32::MAX].map(u32::to_be_bytes).as_flattened());
    assert_eq!(rows(&survive(file), "t"), 1);
}

#[test]
fn a_header_claims_four_billion_pages() {
    let mut file = small().finish();
    file[28..32].copy_from_slice(&(u32::MAX - 1).to_be_bytes());
    assert_eq!(rows(&survive(file), "t"), 1);
}

#[test]
fn a_log_claims_four_billion_pages() {
    let (file, far) = (small().finish(), u32::MAX - 1);
    let logs = [
        ("a.db-wal", file_builder::wal(512, &[(2, far, &file[512..1024])])),
        ("a.db-wal", file_builder::wal(512, &[(far, 0, &file[512..1024]), (1_000_000, far, &file[512..1024])])),
        ("a.db-journal", file_builder::journal(512, far, None)),
    ];
    for (name, log) in logs {
        let dir = Workdir::new();
        dir.write("a.db", &file);
        dir.write(name, log);
        assert_eq!(rows(&survive_on(&dir), "t"), 1);
    }
}

#[test]
fn a_log_commits_one_page_thousands_of_times() {
    let (dir, file) = (Workdir::new(), small().finish());
    let version = |number: u32| [&file[512..1011], &number.to_be_bytes(), &file[1015..1024]].concat();
    let versions: Vec<_> = (0..20_000).map(version).collect();
    dir.write("a.db-wal", file_builder::wal(512, &versions.iter().map(|page| (2, 3, &page[..])).collect::<Vec<_>>()));
    dir.write("a.db", file);
    assert_eq!(survive_on(&dir)["complete"], true);
}

#[test]
fn views_never_end_or_double_at_every_level() {
    let mut builder = small();
    let mut view =
        |name: &str, select: &str| builder.define("view", name, name, 0, &format!("CREATE VIEW {name} AS {select}"));
    view("endless", "WITH n(a) AS (SELECT 1 UNION ALL SELECT a + 1 FROM n) SELECT a AS rowid, a FROM n");
    view("v0", "SELECT a FROM t");
    for level in 1..60 {
        view(&format!("v{level}"), &format!("SELECT a FROM v{0} UNION ALL SELECT a FROM v{0}", level - 1));
    }
    assert_eq!(survive(builder.finish())["complete"], true);
}

#[test]
fn expressions_make_huge_values_or_nest_without_end() {
    let nested = format!("{}a{}", "(".repeat(30_000), ")".repeat(30_000));
    for expression in ["zeroblob(999999999 + a - a)", "length(printf('%.*c', 999999999 + a - a, 'x'))", &nested] {
        assert_eq!(survive(with_index_on(expression))["cells"]["seen"], 2_000, "{expression:.40}");
    }
}

/// A table of 2,000 rows, with an index that has to be rebuilt.
fn with_index_on(expression: &str) -> Vec<u8> {
    let mut builder = FileBuilder::new(65_536);
    let cells: Vec<_> = (1..=2_000).map(|rowid| row(rowid, &[Int(rowid as i32)])).collect();
    let (root, lost) = (builder.page(TABLE_LEAF, &cells, None), builder.raw(&[]));
    builder.table("t", "a INT", root);
    builder.define("index", "i", "t", lost, &format!("CREATE INDEX i ON t({expression})"));
    builder.finish()
}

#[test]
fn one_call_of_a_function_would_take_hours() {
    let (long, short) = ("printf('%.*c', 4000000 + a, 'a')", "printf('%.*c', 2000000, 'a') || 'b'");
    let wildcards = "replace(printf('%.*c', 24000, 'a'), 'a', '%a')";
    for call in [
        format!("instr({long}, {short})"),
        format!("replace({long}, {short}, '')"),
        format!("trim({long}, printf('%.*c', 200000, 'b') || 'a')"),
        format!("{long} LIKE '%' || printf('%.*c', 9000, 'a') || 'b'"),
        format!("printf('%.*c', 24000 + a, 'a') LIKE {wildcards}"),
    ] {
        let report = survive(with_index_on(&call));
        assert_eq!((&report["cells"]["seen"], &report["complete"]), (&2_000.into(), &false.into()), "{call}");
    }
}

#[test]
fn a_few_steps_for_each_row_would_take_hours() {
    let call = "length(upper(hex(printf('%.*c', 1900000 + a, 'a'))))";
    let report = survive(with_index_on(&[call; 50].join(" + ")));
    assert_eq!((rows(&report, "t"), &report["verified"], &report["complete"]), (2_000, &true.into(), &false.into()));
    assert!(report["findings"].to_string().contains("Index i was left out"), "{}", report["findings"]);
}

#[test]
fn one_row_would_take_gigabytes() {
    let doubling: String = (1..40).map(|at| format!(", g{at} AS (g{0} + g{0})", at - 1)).collect();
    let values: Vec<_> = (0..600).map(|at| format!("zeroblob(4000000 + a + {at}) || ''")).collect();
    for columns in
        [format!("a, g0 AS (a){doubling}, CHECK (g39)"), format!("a CHECK (length(max({})))", values.join(","))]
    {
        let mut builder = FileBuilder::new(65_536);
        let root = builder.page(TABLE_LEAF, &[row(1, &[Int(1)])], None);
        builder.table("t", &columns, root);
        let report = survive(builder.finish());
        assert_eq!((rows(&report, "t"), &report["verified"]), (1, &false.into()));
        assert!(report["integrity_check"].to_string().contains("more work"), "{}", report["integrity_check"]);
    }
}

#[test]
fn honest_sql_on_long_values_is_within_the_limits() {
    let dir = Workdir::new();
    dir.sql(
        "a.db",
        "CREATE TABLE t(doc, quote, CHECK (instr(doc, quote) AND doc LIKE '%' || substr(quote, 1, 12000) || '%'));
         CREATE INDEX i ON t(rtrim(quote, replace(quote, '0', '')));
         WITH v(v) AS MATERIALIZED (SELECT hex(randomblob(100000))) INSERT INTO t SELECT v, substr(v, 90000, 40000) FROM v",
    );
    assert_eq!(survive_on(&dir)["complete"], true);
}

/// Views `v1` and up, each of which selects from the one before as `select` says, under search tables on the last.
fn survive_views(first: &str, levels: usize, select: &str, searches: usize) -> Json {
    let dir = Workdir::new();
    let search = |number| format!("CREATE VIRTUAL TABLE f{number} USING fts5(a, content=v{levels}, content_rowid=id);");
    let searches: String = (0..searches).map(search).collect();
    dir.sql(
        "a.db",
        &format!(
            "PRAGMA page_size = 512; BEGIN; CREATE TABLE t(a); INSERT INTO t VALUES ('word');
             CREATE VIEW v0 AS {first}; {searches} PRAGMA writable_schema = ON;
             WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {levels})
             INSERT INTO sqlite_schema SELECT 'view', 'v' || i, 'v' || i, 0,
                 printf('CREATE VIEW v%d AS {select}', i, i - 1, i - 1) FROM n;
             COMMIT"
        ),
    );
    survive_on(&dir)
}

#[test]
fn search_tables_read_views_that_never_end_double_or_nest() {
    let (table, below) = ("SELECT rowid AS id, a FROM t", "SELECT id, a FROM v%d");
    let endless = "WITH n(a) AS (SELECT 1 UNION ALL SELECT a + 1 FROM n) SELECT a AS id, a FROM n";
    for report in [
        survive_views(endless, 1, below, 60),
        survive_views(&format!("SELECT id, zeroblob(3000000) AS a FROM ({endless}) ORDER BY random()"), 1, below, 1),
        survive_views(table, 60, &format!("{below} UNION ALL {below}"), 1),
        survive_views(table, 10_000, below, 1),
    ] {
        assert_eq!(rows(&report, "t"), 1);
        assert!(report["unchecked"].to_string().contains("virtual table f0"), "{}", report["unchecked"]);
    }
}

#[test]
fn records_have_more_fields_than_a_table_can() {
    let mut builder = FileBuilder::new(65_536);
    let root = leaf(&mut builder, 1);
    builder.table("t", "a INT, b TEXT", root);
    for fields in [2_001, 32_000, 60_000] {
        builder.page(TABLE_LEAF, &[row(5, &vec![Null; fields])], None);
    }
    assert_eq!(rows(&survive(builder.finish()), "t"), 1);
}

#[test]
fn an_archive_unpacks_to_more_than_there_is_room_for() {
    let dir = Workdir::new();
    dir.write("bomb", zstd::encode_all(&vec![0; 1 << 24][..], 1).unwrap().repeat(4_096));
    capped(&dir, "salvage bomb").exits(1).says("--work-dir");
    assert_eq!(dir.names(), ["bomb"]);
}
