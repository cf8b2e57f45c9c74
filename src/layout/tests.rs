//! After bytes are removed or inserted, a page that is called sure is the right one, and so is every undoubted byte.

use std::sync::Arc;

use rusqlite::Connection;

use super::find_pages;
use crate::finding::Findings;
use crate::format::PageNo;
use crate::pager::Pager;
use crate::source::Source;

const PAGE: usize = 1024;

fn database(sql: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let sql = format!("PRAGMA page_size = {PAGE}; PRAGMA secure_delete = ON; BEGIN; {sql}; COMMIT");
    Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
    std::fs::read(path).unwrap()
}

fn fill(table: &str, rows: usize, value: &str) -> String {
    format!(
        "WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) INSERT INTO {table} SELECT {value} FROM n;"
    )
}

fn pager_of(bytes: Vec<u8>) -> Pager {
    let source = Arc::new(Source::from_bytes(bytes, None, None));
    find_pages(&source, None, &mut Findings::default(), &()).unwrap().0
}

fn without(truth: &[u8], at: usize, len: usize) -> Vec<u8> {
    [&truth[..at], &truth[at + len..]].concat()
}

fn unsure(pager: &Pager) -> Vec<u32> {
    PageNo::up_to(pager.page_count()).filter(|&page| !pager.is_numbered_surely(page)).map(PageNo::get).collect()
}

/// The pages that are whole and certain, after checking every byte that is not in doubt.
#[track_caller]
fn exact_pages(pager: &Pager, truth: &[u8], context: &str) -> usize {
    let sure = PageNo::up_to(pager.page_count()).filter(|&page| pager.is_numbered_surely(page));
    let mut exact = 0;
    for (page, image) in sure.filter_map(|page| Some((page, pager.page(page)?))) {
        let true_bytes = &truth[page.index() * PAGE..][..PAGE];
        let wrong = (0..image.present).find(|at| !image.doubt.contains(at) && image.bytes[*at] != true_bytes[*at]);
        assert_eq!(wrong, None, "{context}: page {page}, with doubt on {:?}", image.doubt);
        exact += usize::from(pager.is_certain(page));
    }
    exact
}

#[test]
fn doubt_covers_every_wrong_byte_and_few_pages() {
    let text = "printf('row %d %.*c', i, 20 + i * 7 % 50 + (i % 40 = 0) * 3000, char(97 + i % 26))";
    let truth = database(&format!(
        "CREATE TABLE t(x); CREATE TABLE u(x, y); CREATE INDEX by_y ON u(y); {} {}",
        fill("t", 200, text),
        fill("u", 300, "i, 'key ' || (i * 37 % 300)")
    ));
    let pages = truth.len() / PAGE;
    for at in (PAGE + 20..truth.len() - 6 * PAGE).step_by(331) {
        for len in [1, 37, 512, PAGE, PAGE + 100, 2 * PAGE] {
            let context = format!("{len} bytes removed at byte {} of page {}", at % PAGE, at / PAGE + 1);
            let exact = exact_pages(&pager_of(without(&truth, at, len)), &truth, &context);
            assert!(exact + 8 >= pages, "{context}: {exact} of {pages} pages");
        }
        for len in [37, PAGE] {
            let longer = [&truth[..at], &vec![b'#'; len], &truth[at..]].concat();
            exact_pages(&pager_of(longer), &truth, &format!("{len} bytes inserted at {at}"));
        }
    }
}

#[test]
fn a_root_has_no_sure_number_when_one_of_its_like_is_gone() {
    let tables = |names: &[&str]| {
        let create = |name| format!("CREATE TABLE {name}(x); INSERT INTO {name} VALUES ('a row of {name}');");
        names.iter().map(create).collect::<String>()
    };
    let index = "CREATE TABLE k(x PRIMARY KEY) WITHOUT ROWID; INSERT INTO k VALUES ('key');";
    let truth = database(&format!("{} {index} {}", tables(&["a", "b", "c"]), tables(&["d"])));
    // Page 5 is the only one of its kind, which settles the numbers from there on.
    let pager = pager_of(without(&truth, 2 * PAGE, PAGE));
    assert_eq!(unsure(&pager), [2, 3]);
    assert_eq!(*pager.page(PageNo::new(6).unwrap()).unwrap().bytes, truth[5 * PAGE..]);

    // This file may as well have lost its last page.
    let truth = database(&tables(&["a", "b", "c"]));
    assert_eq!(unsure(&pager_of(without(&truth, 2 * PAGE, PAGE))), [2, 3]);
}

#[test]
fn a_file_that_lost_its_end_keeps_its_numbers() {
    let truth = database(&format!(
        "CREATE TABLE t(x); {} CREATE INDEX by_x ON t(x)",
        fill("t", 400, "printf('%030d', i * 7 % 400)")
    ));
    for pages in 8..truth.len() / PAGE {
        let pager = pager_of(truth[..pages * PAGE].to_vec());
        assert!(pager.grid.is_regular(), "{pages} pages");
        // If only a few pages are gone, they may have been removed from inside the last cell of the last page.
        let last_is_exact = truth.len() / PAGE - pages > 8;
        assert_eq!(exact_pages(&pager, &truth, "cut"), pages - usize::from(!last_is_exact));
    }
}
