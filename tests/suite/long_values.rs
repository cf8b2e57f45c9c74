//! Values that lie on several overflow pages, some of which are lost.

use sqlite_rescue::Code;
use sqlite_rescue_testkit::{Encoding, Files, Settings, Truth, Vacuum};

use crate::redundancy::{ask, build, salvage, zeroed};

const TABLE: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT, at INT)";
const ROW: &str = "SELECT quote(at) || ' ' || body FROM t WHERE id = 1";

fn insert(id: usize, word: &str, times: usize) -> String {
    format!("INSERT INTO t VALUES ({id}, replace(printf('%.*c', {times}, '.'), '.', '{word}'), 170000000{id})")
}

#[test]
fn a_text_keeps_what_follows_a_lost_page() {
    for encoding in [Encoding::Utf8, Encoding::Utf16le, Encoding::Utf16be] {
        let settings = Settings { encoding, ..Settings::with_page_size(1024) };
        let truth = Truth::from_sql(settings, &format!("{TABLE}; {}", insert(1, "größe🙂 ", 900)));
        let chain = &truth.layout.rows["t"][0].overflow;
        for &page in &chain[..chain.len() - 1] {
            let (report, output) = salvage(&zeroed(&truth, &[page]), |_, _| {});
            let (expected, found) = (&ask(&truth.image, ROW)[0], &ask(&output, ROW)[0]);
            let (start, end) = found.split_once('\u{fffd}').unwrap();
            assert!(expected.starts_with(start) && expected.ends_with(end), "{encoding:?}, page {page}");
            assert!(found.len() + 1030 > expected.len(), "{encoding:?}, page {page}");
            assert_eq!(report.assessment.tables["t"].partial_rows, 1);
        }
    }
}

#[test]
fn a_number_on_the_last_of_two_zeroed_pages_is_lost_and_not_zero() {
    let settings = Settings { vacuum: Vacuum::Full, ..Settings::with_page_size(1024) };
    let truth = Truth::from_sql(settings, &format!("{TABLE}; {}", insert(1, "word ", 900)));
    let chain = &truth.layout.rows["t"][0].overflow;
    let (_, output) = salvage(&zeroed(&truth, &chain[chain.len() - 2..]), |_, _| {});
    assert_eq!(ask(&output, "SELECT quote(at) FROM t"), ["NULL"]);
    assert_eq!(ask(&output, "SELECT columns FROM salvage_notes"), ["body, at"]);
}

#[test]
fn a_chain_does_not_take_the_end_of_the_next_for_its_length() {
    let truth = build(&format!("{TABLE}; {}; {}", insert(1, "first ", 700), insert(2, "second ", 600)));
    let [first, second] = [0, 1].map(|row| &truth.layout.rows["t"][row].overflow);
    assert_eq!([first.len(), second.len()], [4, 4]);
    let (_, output) = salvage(&zeroed(&truth, &[&first[1..], &second[..2]].concat()), |_, _| {});
    assert_eq!(ask(&output, "SELECT quote(at) FROM t"), ["NULL", "1700000002"]);
    assert!(!ask(&output, ROW)[0].contains("second"));
}

#[test]
fn a_chain_that_leads_past_a_cut_is_not_linked_again() {
    // The second row takes the freed pages of a deleted one, and goes on at the file's end.
    let steps = [insert(5, "gone ", 500), insert(6, "other ", 400), "DELETE FROM t WHERE id = 5".to_owned()];
    let truth = build(&format!("{TABLE}; {}; {}", steps.join("; "), insert(1, "first ", 700)));
    let chain = &truth.layout.rows["t"][0].overflow;
    let cut = truth.layout.span(*chain.iter().max().unwrap()).start;
    let (report, output) = salvage(&Files::single(&truth.image[..cut]), |_, _| {});
    assert!(ask(&output, ROW).iter().all(|row| row.starts_with("NULL first") && !row.contains("other")));
    let broken = report.assessment.findings.iter().find(|it| it.code == Code::OverflowBroken).unwrap();
    assert_eq!(broken.page, chain.iter().max().copied());
}

#[test]
fn the_end_of_a_scattered_chain_is_found_by_how_full_its_last_page_is() {
    // Deleting every other row frees pages here and there, and the long row takes those.
    let short_rows: Vec<_> = (2..30).map(|id| insert(id, "short ", 200 + id)).collect();
    let scatter = format!("{}; DELETE FROM t WHERE id % 2", short_rows.join("; "));
    let truth = build(&format!("{TABLE}; {scatter}; {}", insert(1, "word ", 1800)));
    let chain = &truth.layout.rows["t"][0].overflow;
    assert!(chain.windows(2).filter(|pair| pair[0] + 1 != pair[1]).count() > 3);
    let (_, output) = salvage(&zeroed(&truth, &chain[2..4]), |_, _| {});
    let (expected, found) = (&ask(&truth.image, ROW)[0], &ask(&output, ROW)[0]);
    let (start, end) = found.split_once('\u{fffd}').unwrap();
    assert!(expected.starts_with(start) && expected.ends_with(end));
    assert_eq!(start.len() + end.len() + 2 * 1020, expected.len());
}

#[test]
fn the_odd_bytes_of_a_text_with_a_hole_stay_as_they_are() {
    let body = "CAST(unhex(replace(printf('%.900c', '.'), '.', '6772F6DF6500')) AS TEXT)";
    let truth = build(&format!("{TABLE}; INSERT INTO t VALUES (1, {body}, 5)"));
    let (_, output) = salvage(&zeroed(&truth, &truth.layout.rows["t"][0].overflow[2..3]), |_, _| {});
    let [expected, found] = [&truth.image, &output].map(|image| ask(image, "SELECT hex(body) FROM t").remove(0));
    let (start, end) = found.split_once("EFBFBD").unwrap();
    assert!(expected.starts_with(start) && expected.ends_with(end));
    assert!(start.len() + end.len() + 2 * 1026 >= expected.len());
}

#[test]
fn a_text_that_ends_on_another_values_page_has_a_note_beside_a_broken_chain() {
    let odd = "CREATE TABLE u(b); INSERT INTO u VALUES (unhex(replace(printf('%.600c', '.'), '.', '41420043')))";
    let truth = build(&format!("{TABLE}; {}; {}; {odd}", insert(1, "word ", 230), insert(2, "more ", 900)));
    let end = |table: &str, row: usize| *truth.layout.rows[table][row].overflow.last().unwrap();
    assert_eq!(truth.layout.rows["t"][0].page, truth.layout.rows["t"][1].page);
    let mut image = truth.image.clone();
    image.copy_within(truth.layout.span(end("u", 0)), truth.layout.span(end("t", 0)).start);
    image[truth.layout.span(truth.layout.rows["t"][1].overflow[0])].fill(0);
    let (_, output) = salvage(&Files::single(&image), |_, _| {});
    assert_eq!(
        ask(&output, "SELECT DISTINCT '' || row_id FROM salvage_notes WHERE table_name = 't' ORDER BY 1"),
        ["1", "2"]
    );
}
