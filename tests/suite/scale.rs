//! Offsets that do not fit in 32 bits, in a sparse file that takes a few megabytes of disk.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use rusqlite::Connection;
use sqlite_rescue::SalvageOptions;

const PAGE: u64 = 65536;
const LOCK_BYTE_PAGE: u32 = (1 << 14) + 1;
/// The first page whose offset needs 33 bits.
const PAGE_AT_4_GIB: u32 = (1 << 16) + 1;

fn offset(page: u32) -> u64 {
    u64::from(page - 1) * PAGE
}

fn put(path: &Path, at: u64, bytes: &[u8]) {
    let mut file = File::options().write(true).open(path).unwrap();
    file.seek(SeekFrom::Start(at)).unwrap();
    file.write_all(bytes).unwrap();
}

fn put_numbers(path: &Path, at: u64, numbers: &[u32]) {
    put(path, at, &numbers.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>());
}

/// Leaves a hole, so that SQLite's next page is `next`. Returns the pages in the hole.
fn skip_to(path: &Path, next: u32) -> Range<u32> {
    let first = (path.metadata().unwrap().len() / PAGE) as u32 + 1;
    File::options().write(true).open(path).unwrap().set_len(offset(next)).unwrap();
    put_numbers(path, 28, &[next - 1]);
    first..next
}

fn put_on_freelist(path: &Path, pages: &[u32]) {
    let first_trunk = pages.chunks(16_000).fold(0, |next, trunk| {
        put_numbers(path, offset(trunk[0]), &[&[next, trunk.len() as u32 - 1], &trunk[1..]].concat());
        trunk[0]
    });
    put_numbers(path, 32, &[first_trunk, pages.len() as u32]);
}

/// One row with a chain of six overflow pages, then several leaves of small rows.
fn add_rows(path: &Path) {
    let sql = "INSERT INTO t(body) VALUES (printf('%.*c', 400000, 'x') || (SELECT count(*) FROM t));
               WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 40)
               INSERT INTO t(body) SELECT printf('%.*c', 6000 + i, char(64 + i)) FROM n";
    Connection::open(path).unwrap().execute_batch(sql).unwrap();
}

fn rows(db: &Connection) -> Vec<(i64, String)> {
    let mut query = db.prepare("SELECT id, body FROM t ORDER BY id").unwrap();
    query.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

#[test]
fn rows_come_back_from_around_the_lock_byte_page_and_past_4_gib() {
    let folder = tempfile::tempdir().unwrap();
    let (source, output) = (folder.path().join("sparse.db"), folder.path().join("out.db"));
    let schema = format!("PRAGMA page_size = {PAGE}; CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT)");
    Connection::open(&source).unwrap().execute_batch(&schema).unwrap();
    add_rows(&source);
    let mut holes = Vec::new();
    for border in [LOCK_BYTE_PAGE, PAGE_AT_4_GIB] {
        holes.extend(skip_to(&source, border - 3));
        add_rows(&source);
    }
    put_on_freelist(&source, &holes);

    let db = Connection::open(&source).unwrap();
    let number = |sql: &str| db.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap();
    assert_eq!(db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    for border in [LOCK_BYTE_PAGE, PAGE_AT_4_GIB] {
        let around = format!("SELECT count(*) FROM dbstat WHERE pagetype = 'overflow' AND abs(pageno - {border}) = 1");
        assert_eq!(number(&around), 2, "a chain crosses page {border}");
    }
    let leaves = "FROM dbstat WHERE name = 't' AND pagetype = 'leaf'";
    let leaf = number(&format!("SELECT pageno {leaves} ORDER BY pageno DESC LIMIT 1 OFFSET 1"));
    let before = number(&format!("SELECT sum(ncell) {leaves} AND path < (SELECT path {leaves} AND pageno = {leaf})"));
    let held = number(&format!("SELECT ncell {leaves} AND pageno = {leaf}"));
    let mut expected = rows(&db);
    let lost: Vec<_> = expected.drain(before as usize..(before + held) as usize).map(|(id, _)| id).collect();
    drop(db);
    assert!(leaf > PAGE_AT_4_GIB);
    put(&source, offset(leaf), &vec![0; PAGE as usize]);

    let mut options = SalvageOptions::default();
    (options.output, options.allow_partial) = (Some(output.clone()), true);
    let report = sqlite_rescue::salvage(&source, &options, &()).unwrap();
    assert!(report.verified);
    assert!(rows(&Connection::open(&output).unwrap()) == expected);
    let ranges = &report.assessment.tables["t"].skipped_ranges;
    let ranges: Vec<_> = ranges.iter().map(|range| (range.first, range.last)).collect();
    assert_eq!(ranges, [(lost.first().copied(), lost.last().copied())]);
    let places: Vec<_> =
        report.assessment.findings.iter().filter_map(|finding| finding.page.zip(finding.offset)).collect();
    assert_eq!(places, [(leaf, offset(leaf))], "{:?}", report.assessment.findings);
    assert_eq!(report.assessment.source.files[0].bytes, source.metadata().unwrap().len());
}
