//! A file that is too short has lost its end, or bytes from anywhere before. Neither passes for the other in silence.

use sqlite_rescue::{Code, Report};
use sqlite_rescue_testkit::{Ending, Files, PageKind, Truth};

use crate::redundancy::{SERIES, build, salvage, zeroed};
use crate::verdict::{assert_loss_is_named, has, names, with_history};

const PAGE: usize = 1024;

pub fn without(image: &[u8], at: usize, len: usize) -> Vec<u8> {
    [&image[..at], &image[at + len..]].concat()
}

/// Returns how many rows of `t` are not back as they were.
pub fn assert_is_honest(truth: &Truth, image: &[u8]) -> usize {
    let (report, output) = salvage(&Files::single(image), |_, _| {});
    assert_loss_is_named(truth, &report, &output)
}

fn long_text(words: usize) -> String {
    format!("(WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {words}) SELECT group_concat(i) FROM n)")
}

#[test]
fn bytes_removed_from_an_overflow_page_before_the_free_pages_are_noticed() {
    let (short, long) = (long_text(330), long_text(1200));
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); INSERT INTO t VALUES ({short}), ({long}); DELETE FROM t WHERE rowid = 2"
    ));
    let overflow = truth.layout.span(truth.layout.rows["t"][0].overflow[0]);
    for len in [1, 37, 512] {
        assert_eq!(assert_is_honest(&truth, &without(&truth.image, overflow.start + 20, len)), 1);
    }
}

#[test]
fn a_shift_shows_in_the_header_of_a_page_that_is_cut_short() {
    let text = long_text(420);
    let truth = build(&format!("CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT {text} FROM n WHERE i <= 9"));
    let leaves = truth.layout.pages_of("t", PageKind::TableLeaf);
    for &leaf in leaves.iter().filter(|&&leaf| truth.layout.page(leaf - 1).kind == PageKind::Overflow) {
        let start = truth.layout.span(leaf).start;
        assert!(assert_is_honest(&truth, &without(&truth.image[..start + 90], start - 2 * PAGE + 300, 1)) > 0);
    }
}

#[test]
fn a_last_page_that_ends_with_the_bytes_of_the_next_gets_a_note() {
    let truth = build(&names(""));
    for lost in [&[][..], &[truth.layout.roots["t"]]] {
        let image = zeroed(&truth, lost).main.unwrap();
        assert!(assert_is_honest(&truth, &without(&image, image.len() - PAGE - 3, PAGE)) > 0);
    }
}

#[test]
fn a_leaf_that_slid_into_the_place_of_its_root_is_not_the_whole_table() {
    let truth = build(&format!(
        "CREATE TABLE a(x INT); CREATE INDEX i ON a(x); CREATE TABLE t(name TEXT);
         {SERIES} INSERT INTO a SELECT i FROM n WHERE i <= 40;
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n WHERE i <= 60"
    ));
    let image = zeroed(&truth, &[truth.layout.roots["t"], truth.layout.pages.len() as u32]).main.unwrap();
    for at in (PAGE + 44..4 * PAGE).step_by(PAGE / 2) {
        assert!(assert_is_honest(&truth, &without(&image, at, PAGE)) > 0);
    }
}

/// `t` and like tables, each with a root above a few leaves.
fn like_tables(order: &[&str]) -> Truth {
    let create = order.iter().map(|name| format!("CREATE TABLE {name}(name TEXT);"));
    let fill = |name| format!("{SERIES} INSERT INTO {name} SELECT 'the name in {name} of ' || i FROM n WHERE i <= 90;");
    build(&create.chain(order.iter().map(fill)).collect::<String>())
}

#[test]
fn a_page_removed_among_like_roots_gives_no_table_anothers_rows_in_silence() {
    let truth = like_tables(&["a", "b", "c", "t", "e"]);
    for at in (PAGE + 1..6 * PAGE).step_by(PAGE / 3) {
        assert_is_honest(&truth, &without(&truth.image, at, PAGE));
    }
}

#[test]
fn the_keys_of_a_like_table_make_no_shift_larger_than_the_file_lacks() {
    let truth = like_tables(&["a", "t"]);
    let image = zeroed(&truth, &[truth.layout.roots["a"]]).main.unwrap();
    let root_end = truth.layout.span(truth.layout.roots["t"]).end;
    assert!(assert_is_honest(&truth, &without(&image[..image.len() - 2 * PAGE + 100], root_end + 200, 1)) > 0);
}

#[test]
fn a_root_on_page_two_is_not_taken_for_a_cut_pointer_map() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT);
         {SERIES} INSERT INTO u SELECT 'another name ' || i FROM n WHERE i <= 20;
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n WHERE i <= 60"
    ));
    let (report, output) = salvage(&Files::single(&truth.image[..3 * PAGE + 700]), |_, _| {});
    assert_loss_is_named(&truth, &report, &output);
    assert!(!has(&report, Code::BytesShifted) && report.assessment.tables["u"].rows == 20);
}

/// Rows of one size, which still lie in line after the bytes of a whole number of them are removed.
fn even_rows(more: &str) -> Truth {
    build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT printf('%016d%016d', i, i) FROM n WHERE i < 120;
         {more}"
    ))
}

#[test]
fn a_row_that_is_made_of_two_gets_a_note_on_a_page_that_has_lost_its_header() {
    let truth = even_rows("");
    let (row, mut image) = (&truth.layout.rows["t"][35], truth.image.clone());
    image[truth.layout.span(row.page)][..64].fill(0);
    let cell = row.spans[0].clone();
    assert!(assert_is_honest(&truth, &without(&image, cell.start + 10, cell.len())) > 0);
}

#[test]
fn a_header_before_the_cells_of_the_next_page_does_not_make_a_whole_leaf() {
    let truth = even_rows("DELETE FROM t WHERE rowid IN (51, 52)");
    for within in [8, 12, 16] {
        assert_eq!(assert_is_honest(&truth, &without(&truth.image, truth.layout.span(4).start + within, PAGE)), 26);
    }
}

#[test]
fn a_leaf_that_slid_into_the_place_of_its_root_in_a_cut_file_is_not_the_whole_table() {
    let truth = build(&format!(
        "CREATE TABLE a(name TEXT, more INT); CREATE TABLE t(name TEXT);
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n;
         {SERIES} INSERT INTO a SELECT 'another name', i FROM n WHERE i <= 30"
    ));
    let image = without(&truth.image[..6 * PAGE + 300], PAGE + 600, PAGE);
    assert!(assert_is_honest(&truth, &image) > 0);
}

#[test]
fn the_last_cell_before_a_page_that_has_lost_its_start_gets_a_note() {
    let truth = even_rows("");
    let (image, end) = (zeroed(&truth, &[2]).main.unwrap(), truth.layout.span(4).end);
    for len in [70, 512] {
        assert!(assert_is_honest(&truth, &without(&image[..end + PAGE + 200], end - 3, len)) > 0);
    }
}

#[test]
fn a_leaf_in_the_place_of_a_root_is_doubted_if_the_pointer_map_gives_that_children() {
    let truth = build(&format!("PRAGMA auto_vacuum = 2; VACUUM; {}", names("")));
    let root = truth.layout.span(truth.layout.roots["t"]);
    assert!(assert_is_honest(&truth, &without(&truth.image[..root.end + PAGE + 60], root.start, PAGE)) > 0);
}

#[test]
fn a_leaf_that_ends_with_the_bytes_of_a_removed_one_gets_a_note_without_any_pointer() {
    let truth = even_rows("");
    let (image, end) = (zeroed(&truth, &[2]).main.unwrap(), truth.layout.span(3).end);
    for cut in [0, 200] {
        assert!(assert_is_honest(&truth, &without(&image[..end + 2 * PAGE + cut], end - 9, PAGE)) > 0);
    }
}

fn salvage_by_schema(image: &[u8], schema: &str) -> (Report, Vec<u8>) {
    salvage(&Files::single(image), |scene, options| {
        options.recovery.read.schema = Some(scene.add("schema.sql", schema));
    })
}

#[test]
fn a_trunk_frees_no_page_of_a_file_that_has_lost_an_unknown_number_of_its_first() {
    let schema = "CREATE TABLE t(name TEXT);";
    let truth = build(&format!(
        "{schema} {SERIES} INSERT INTO t SELECT printf('%090d', i) FROM n; DELETE FROM t WHERE rowid BETWEEN 100 AND 180"
    ));
    for pages in [2, 3, 5] {
        let (report, output) = salvage_by_schema(&truth.image[pages * PAGE..], schema);
        let gone = truth.layout.rows["t"].iter().filter(|row| row.page as usize <= pages).count();
        assert_eq!(assert_loss_is_named(&truth, &report, &output), gone);
    }
}

#[test]
fn like_tables_keep_their_own_rows_when_just_page_one_is_cut_off() {
    let schema = "CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT);";
    let insert = |row: usize| {
        let name = |mark: &str, step| mark.repeat(5 + row * step % 60);
        format!("INSERT INTO t VALUES ('{}'); INSERT INTO u VALUES ('{}');", name("t", 7), name("u", 23))
    };
    let truth = build(&format!("{schema} {}", (1..200).map(insert).collect::<String>()));
    let (report, output) = salvage_by_schema(&truth.image[PAGE..], schema);
    assert_eq!(assert_loss_is_named(&truth, &report, &output), 0);
}

#[test]
fn a_pointer_map_gives_no_rows_away_in_silence_behind_a_removed_root() {
    let truth = build(&format!(
        "PRAGMA auto_vacuum = 2; VACUUM; CREATE TABLE t(name TEXT, more TEXT); CREATE TABLE u(name TEXT);
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i, 'more' FROM n WHERE i <= 120;
         {SERIES} INSERT INTO u(rowid, name) SELECT 200 + i, 'another name of ' || i FROM n"
    ));
    let image = zeroed(&truth, &[truth.layout.roots["t"]]).main.unwrap();
    let root = truth.layout.span(truth.layout.roots["u"]).start;
    assert!(assert_is_honest(&truth, &without(&image[..image.len() - 2 * PAGE - 300], root, PAGE)) > 0);
}

/// Cuts the file at every `step` bytes, and takes `len` bytes out of it at `at`.
pub fn assert_is_honest_wherever_cut(truth: &Truth, image: &[u8], (at, len): (usize, usize), step: usize) {
    for end in (at + len + PAGE / 2..image.len()).step_by(step) {
        assert_is_honest(truth, &without(&image[..end], at, len));
    }
}

#[test]
fn a_full_leaf_behind_the_last_confirmed_page_may_have_replaced_its_root() {
    for (more, slid) in [("", "t"), ("CREATE INDEX i ON t(name);", "i")] {
        let truth = build(&format!(
            "CREATE TABLE a(name TEXT, more INT); CREATE TABLE t(name TEXT); {more}
             {SERIES} INSERT INTO t SELECT printf('%040d', i) FROM n WHERE i <= 90;
             {SERIES} INSERT INTO a SELECT 'another name', i FROM n"
        ));
        assert_is_honest_wherever_cut(
            &truth,
            &truth.image,
            (truth.layout.span(truth.layout.roots[slid]).start, PAGE),
            700,
        );
    }
}

#[test]
fn a_damaged_page_that_ends_with_a_narrower_tables_rows_does_not_keep_them_in_silence() {
    let truth = build(&format!(
        "CREATE TABLE u(name TEXT); CREATE TABLE t(name TEXT, more TEXT);
         {SERIES} INSERT INTO u SELECT 'another name of ' || i FROM n WHERE i <= 90;
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i, 'more' FROM n"
    ));
    let (root, mut image) = (truth.layout.span(truth.layout.roots["t"]), truth.image.clone());
    image[root.clone()].fill(0xee);
    assert_is_honest_wherever_cut(&truth, &image, (root.start + 200, PAGE), 900);
}

#[test]
fn a_shift_shows_in_the_rows_of_a_last_page_that_is_cut_short() {
    let truth = even_rows("");
    let end = truth.layout.span(4).end;
    assert!(assert_is_honest(&truth, &without(&truth.image[..end + 2 * PAGE - 60], end - 9, PAGE)) > 0);
}

#[test]
fn bytes_removed_from_a_destroyed_page_two_leave_the_schema_whole() {
    for tables in 1..14 {
        let more: String = (0..tables).map(|it| format!("CREATE TABLE more{it}(a TEXT, b INTEGER);")).collect();
        let truth = build(&names(&more));
        let mut image = truth.image.clone();
        image[PAGE..2 * PAGE].fill(b'x');
        for len in (300..PAGE).step_by(53) {
            let (report, _) = salvage(&Files::single(&without(&image, PAGE + 1, len)), |_, _| {});
            assert_eq!((report.assessment.tables.len(), report.assessment.tables["t"].rows), (tables + 1, 300));
        }
    }
}

fn shifts(image: &[u8]) -> Vec<String> {
    let findings = salvage(&Files::single(image), |_, _| {}).0.assessment.findings.into_iter();
    findings.filter(|it| it.code == Code::BytesShifted).map(|it| it.message).collect()
}

#[test]
fn overflow_chains_that_run_backwards_number_no_page_wrongly() {
    let text = long_text(1500);
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); CREATE TABLE gone(name TEXT);
         {SERIES} INSERT INTO gone SELECT {text} FROM n WHERE i <= 12; DELETE FROM gone;
         {SERIES} INSERT INTO t SELECT {text} FROM n WHERE i <= 12"
    ));
    let image = without(&truth.image[..truth.image.len() - 2 * PAGE - 300], 5 * PAGE + 400, 1);
    assert_eq!(shifts(&image), ["1 byte was removed before this page"]);
}

#[test]
fn overflow_chains_that_run_forwards_are_not_taken_for_backward_ones() {
    let text = long_text(900);
    let truth =
        build(&format!("CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT {text} FROM n WHERE i <= 150"));
    let image = without(&truth.image[..100 * PAGE + 300], 40 * PAGE + 400, 7);
    assert_eq!(shifts(&image), ["7 bytes were removed before this page"]);
}

#[test]
fn a_cut_that_takes_only_part_of_an_index_leaves_every_table_complete() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t(rowid, name) SELECT 10 * i, 'the name of number ' || i FROM n;
         CREATE TABLE small(name TEXT); INSERT INTO small SELECT name FROM t LIMIT 25; CREATE INDEX i ON t(name)"
    ));
    for end in (truth.layout.span(truth.layout.roots["i"]).start..truth.image.len()).step_by(PAGE) {
        assert!(salvage(&Files::single(&truth.image[..end]), |_, _| {}).0.complete, "{end} bytes");
    }
}

#[test]
fn rows_from_before_an_added_column_get_no_note_on_a_page_that_is_cut_short() {
    let truth = build(&format!("CREATE TABLE u(name TEXT); {}", names("ALTER TABLE t ADD COLUMN more")));
    let (report, _) = salvage(&Files::single(&truth.image[..5 * PAGE + 800]), |_, _| {});
    assert!(report.assessment.tables["t"].noted_rows <= 1);
}

#[test]
fn a_last_pointer_that_names_another_tables_leaf_behind_a_removed_root_gives_only_noted_rows() {
    let other =
        |from: u32| format!("{SERIES} INSERT INTO u SELECT {from} + i, 'another name of ' || i FROM n WHERE i <= 70;");
    let truth = build(&format!(
        "PRAGMA auto_vacuum = 2; VACUUM; CREATE TABLE t(name TEXT, more TEXT); CREATE TABLE u(id INTEGER PRIMARY KEY, name TEXT);
         {} {SERIES} INSERT INTO t SELECT 'the name of number ' || i, 'more' FROM n WHERE i <= 50; {}",
        other(100),
        other(200)
    ));
    let (mut image, root) = (truth.image.clone(), truth.layout.span(truth.layout.roots["t"]));
    image[root.end - 40..root.end].fill(0x77);
    assert_is_honest(&truth, &without(&image[..image.len() - 200], root.end, PAGE));
}

#[test]
fn the_end_of_a_chain_that_has_moved_by_one_byte_does_not_pass_for_a_link() {
    let text = long_text(330);
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT, more INT); {SERIES} INSERT INTO t SELECT {text}, 0x4141 FROM n WHERE i <= 9"
    ));
    let [first, second] = [5, 6].map(|row| truth.layout.span(truth.layout.rows["t"][row].overflow[0]));
    assert_eq!(first.end, second.start);
    assert!(assert_is_honest(&truth, &without(&truth.image[..second.start + 500], first.start + 100, 1)) > 0);
}

#[test]
fn pointers_past_the_cut_do_not_pull_a_like_tables_leaves_to_them() {
    let fill = |table, from, to| {
        format!(
            "{SERIES} INSERT INTO {table} SELECT printf('%0900d{table}', i) FROM n WHERE i BETWEEN {from} AND {to};"
        )
    };
    for between in [0, 4] {
        let fills =
            [fill("t", 1, 10), fill("v", 1, 20), fill("u", 1, 40), fill("v", 21, 20 + between), fill("t", 11, 90)];
        let truth = build(&format!(
            "CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT); CREATE TABLE v(name TEXT); {}",
            fills.concat()
        ));
        let image = zeroed(&truth, &[truth.layout.roots["u"]]).main.unwrap();
        let image = &image[..truth.layout.span(truth.layout.rows["t"][10].page).start];
        assert_eq!(shifts(image), [""; 0]);
        assert_is_honest(&truth, image);
    }
}

#[test]
fn a_root_whose_end_has_moved_is_not_taken_for_page_one() {
    let truth = like_tables(&["t", "u", "v"]);
    let mut image = without(&zeroed(&truth, &[2]).main.unwrap()[..7 * PAGE + 300], 2 * PAGE + 200, 500);
    // The bytes that end page 3, if it is read as starting with a file's header, pass for cells with rising keys.
    image.splice(3 * PAGE - 200..3 * PAGE - 100, (21..=120).rev());
    image[3 * PAGE - 12..3 * PAGE].fill(0xff);
    assert_eq!(shifts(&image), ["500 bytes were removed before this page"]);
}

#[test]
fn an_overflow_page_that_may_have_moved_gives_its_row_a_note() {
    let text = |letter| format!("printf('%.1500c', '{letter}')");
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); INSERT INTO t VALUES ({}); INSERT INTO t VALUES ('x'), ({}), ({})",
        text('a'),
        text('b'),
        text('c')
    ));
    let image = without(&truth.image[..truth.image.len() - 100], PAGE + 500, PAGE);
    assert!(assert_is_honest(&truth, &image) > 0);
}

#[test]
fn a_count_of_cells_that_has_moved_by_one_byte_does_not_pass_for_a_link() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT printf('%0150d', i) FROM n WHERE i <= 40"
    ));
    assert_eq!(truth.layout.page(5).cells, 6);
    let image = zeroed(&truth, &[truth.layout.roots["t"]]).main.unwrap();
    let image = without(&image[..5 * PAGE + 100], 4 * PAGE - 5, 1);
    assert_eq!(shifts(&image), ["1 byte was removed before this page"]);
    assert_is_honest(&truth, &image);
}

#[test]
fn a_root_whose_cells_have_moved_does_not_pass_for_the_leaf_that_it_once_was() {
    let truth = build(&format!(
        "PRAGMA secure_delete = OFF; CREATE TABLE t(name TEXT);
         {SERIES} INSERT INTO t SELECT printf('%.*c', 40 + i * 7 % 30, 'a') FROM n WHERE i <= 50;
         DELETE FROM t WHERE rowid = 7"
    ));
    let (mut image, root) = (truth.image.clone(), truth.layout.span(truth.layout.roots["t"]));
    image[root.end..].fill(b'O');
    image.copy_within(root.start + 21..=root.end, root.start + 20);
    assert_is_honest(&truth, &image);
}

#[test]
fn a_cut_behind_an_overflow_page_that_takes_only_free_pages_leaves_the_file_complete() {
    let truth = build(
        "CREATE TABLE t(name TEXT); INSERT INTO t VALUES (printf('%.1100c', 'a'));
         CREATE TABLE gone(name TEXT); INSERT INTO gone VALUES (printf('%.1100c', 'b')); DROP TABLE gone",
    );
    assert!(salvage(&Files::single(&truth.image[..3 * PAGE]), |_, _| {}).0.complete);
}

#[test]
fn a_leaf_does_not_pass_for_a_root_of_which_half_is_overwritten_and_half_is_gone() {
    let truth = build(&names("DELETE FROM t WHERE rowid BETWEEN 150 AND 250"));
    let root = truth.layout.span(truth.layout.roots["t"]);
    let mut image = truth.image[..root.end + 2 * PAGE + 100].to_vec();
    image[root.clone()].fill(b'x');
    assert!(assert_is_honest(&truth, &without(&image, root.start + 100, PAGE / 2)) > 0);
}

#[test]
fn a_page_removed_from_inside_a_leaf_is_noticed_although_rows_were_deleted() {
    let truth = build(&names("DELETE FROM t WHERE rowid % 20 = 0"));
    let leaf = truth.layout.span(truth.layout.pages_of("t", PageKind::TableLeaf)[2]);
    let image = zeroed(&truth, &[truth.layout.roots["t"]]).main.unwrap();
    assert!(assert_is_honest(&truth, &without(&image, leaf.end - 4, PAGE)) > 0);
}

#[test]
fn a_like_tables_leaf_that_slid_under_the_last_pointer_gets_a_note() {
    let fill = |rows| format!("{SERIES} INSERT INTO u SELECT 'another name ' || i FROM n WHERE i <= {rows};");
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); CREATE TABLE u(name TEXT); {}
         INSERT INTO t VALUES (printf('%0900d', 1)), (printf('%0900d', 2)), (printf('%01900d', 3)); {}",
        fill(150),
        fill(100)
    ));
    let overflow = truth.layout.span(truth.layout.rows["t"][2].overflow[0]);
    let image = zeroed(&truth, &[truth.layout.roots["u"]]).main.unwrap();
    assert_eq!(assert_is_honest(&truth, &without(&image, overflow.start + 200, PAGE)), 1);
}

#[test]
fn a_freed_leaf_that_slid_into_the_place_of_the_last_gets_a_note() {
    let truth = with_history("DELETE FROM t WHERE rowid > 240", "DELETE FROM t WHERE rowid > 120", Ending::Closed);
    let last = truth.layout.span(*truth.layout.pages_of("t", PageKind::TableLeaf).last().unwrap());
    assert!(assert_is_honest(&truth, &without(&truth.image, last.start, PAGE)) > 0);
}

#[test]
fn keys_that_removed_bytes_have_changed_in_a_root_narrow_no_skipped_range() {
    let truth = build(&names("CREATE TABLE u(name TEXT); INSERT INTO u SELECT name FROM t"));
    let (root, first_leaf) = (truth.layout.span(truth.layout.roots["t"]), truth.layout.rows["t"][0].page);
    let image = zeroed(&truth, &[first_leaf]).main.unwrap();
    for before_end in 1..6 {
        assert!(assert_is_honest(&truth, &without(&image, root.end - before_end, 37)) >= 37);
    }
}

#[test]
fn a_cut_that_takes_the_parents_of_tables_without_rowids_is_no_shift() {
    let table =
        |name| format!("CREATE TABLE {name}(k TEXT PRIMARY KEY, v) WITHOUT ROWID; CREATE INDEX {name}_v ON {name}(v);");
    let fill = |name, from| {
        let key = format!("printf('%03d %.90c', (i + {from}) * 277 % 601, '.')");
        format!("{SERIES} INSERT INTO {name} SELECT {key}, i + {from} FROM n WHERE i <= 75;")
    };
    let truth = build(&[table("t"), table("u"), fill("t", 0), fill("u", 0), fill("t", 75), fill("u", 75)].concat());
    for pages in 8..truth.image.len() / PAGE {
        assert_eq!(shifts(&truth.image[..pages * PAGE]), [""; 0], "{pages} pages");
    }
}

#[test]
fn many_pages_removed_near_the_end_of_a_table_without_rowids_are_a_shift() {
    let key = "printf('%03d %.40c', i * 277 % 601, '.')";
    let fill = format!("{SERIES} INSERT INTO t SELECT {key}, printf('%.60c', 'v') FROM n");
    let truth = build(&format!("CREATE TABLE t(k TEXT PRIMARY KEY, v) WITHOUT ROWID; {fill}"));
    let at = truth.image.len() - 30 * PAGE;
    assert_eq!(shifts(&without(&truth.image, at, 12 * PAGE)), ["12288 bytes were removed before this page"]);
}

#[test]
fn a_last_leaf_that_starts_inside_the_one_before_it_is_found() {
    let truth = build(&format!(
        "CREATE TABLE t(name TEXT); {SERIES} INSERT INTO t SELECT printf('%0150d', i) FROM n WHERE i <= 12;
         CREATE TABLE gone(x); INSERT INTO gone VALUES (zeroblob(3000)); DROP TABLE gone"
    ));
    let image = zeroed(&truth, &[truth.layout.roots["t"]]).main.unwrap();
    let image = without(&image[..4 * PAGE + 6], 3 * PAGE - 40, 1);
    assert_eq!(shifts(&image)[0], "1 byte was removed before this page");
    assert_eq!(assert_is_honest(&truth, &image), 1);
}

#[test]
fn a_leaf_that_is_cut_short_still_shows_that_the_one_before_it_is_gone() {
    let truth = even_rows("");
    let (image, end) = (zeroed(&truth, &[2]).main.unwrap(), truth.layout.span(4).end);
    assert!(assert_is_honest(&truth, &without(&image[..end + PAGE + 700], end - 9, PAGE)) > 0);
}

#[test]
fn a_root_whose_children_lie_far_past_the_cut_is_not_made_of_two_pages() {
    let tables: String = (0..4).map(|it| format!("CREATE TABLE s{it}(a); INSERT INTO s{it} VALUES ({it});")).collect();
    let truth = build(&format!(
        "PRAGMA secure_delete = OFF; CREATE TABLE t(name TEXT); {tables} CREATE TABLE u(a);
         {SERIES} INSERT INTO t SELECT 'the name of number ' || i FROM n WHERE i <= 30;
         INSERT INTO u VALUES (zeroblob(300000)); INSERT INTO t SELECT name FROM t"
    ));
    for end in (3 * PAGE + 200..8 * PAGE).step_by(PAGE) {
        assert_eq!(shifts(&truth.image[..end]), [""; 0], "{end} bytes");
    }
}
