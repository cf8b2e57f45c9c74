//! Databases that a program took for text.

use sqlite_rescue::Report;
use sqlite_rescue_testkit::{Conversion, Ending, Files, Key, Script, Settings, Truth, replace};

use crate::common::{Scene, contents};
use crate::redundancy::ask;

/// Rows of every class, with rowids of one and two bytes, a few that overflow, and free pages.
const SHOP: &str = "
    CREATE TABLE product(id INTEGER PRIMARY KEY AUTOINCREMENT, code TEXT NOT NULL UNIQUE, about TEXT, price REAL, stock INT);
    CREATE TABLE remark(id INTEGER PRIMARY KEY, product INT REFERENCES product, body TEXT NOT NULL, photo BLOB);
    CREATE INDEX remark_product ON remark(product);
    CREATE TABLE unused(a, b);
    CREATE TABLE dropped(a);
    WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300)
    INSERT INTO product SELECT NULL, 'P' || (i * 7919 % 1000),
        CASE i % 10 WHEN 0 THEN NULL WHEN 1 THEN 'two' || char(13, 10) || 'lines' WHEN 2 THEN 'one' || char(10) || 'feed'
            WHEN 3 THEN 'größer als ' || i ELSE printf('a thing %.*c of size %d', i % 150, 'x', i) END,
        i * 1.37, i * 31 % 700 FROM n;
    WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 400)
    INSERT INTO remark SELECT i, i * 13 % 300 + 1, printf('remark %d: %.*c!', i, iif(i % 97, i % 40, 2500 + i), 'y'),
        iif(i % 20, NULL, unhex(printf('%016x', i * 22801763489123))) FROM n;
    INSERT INTO dropped SELECT 'gone ' || body FROM remark LIMIT 90;
    DROP TABLE dropped;";

fn shop() -> Truth {
    Truth::from_sql(Settings::with_page_size(1024), SHOP)
}

fn crlf(bytes: &[u8]) -> Vec<u8> {
    Conversion::LfToCrlf.apply(bytes)
}

fn latin1(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| char::from(byte)).collect()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

/// Salvages a converted file, and checks that the conversion is the one cause and is named with these words.
#[track_caller]
fn salvage(converted: &[u8], words: &str) -> (Scene, Report) {
    let scene = Scene::new(&Files::single(converted));
    let report = scene.salvage(&scene.options()).unwrap();
    let incidents = &report.assessment.incidents;
    let is_named = |it: &sqlite_rescue::Incident| it.cause == "text-mode" && it.evidence.concat().contains(words);
    assert!(matches!(&incidents[..], [only] if is_named(only)), "{words}: {incidents:#?}");
    assert!(report.verified, "{words}: {report:#?}");
    (scene, report)
}

#[test]
fn reversible_conversions_are_undone_exactly() {
    let truth = shop();
    let image = &truth.image;
    let read_as = |charset: &'static encoding_rs::Encoding| charset.decode_without_bom_handling(image).0.into_owned();
    let dos = oem_cp::decode_string_complete_table(&crlf(image), &oem_cp::code_table::DECODING_TABLE_CP437);
    let cases = [
        (crlf(image), "LF became CRLF"),
        (crlf(&crlf(image)), "LF became CRLF"),
        ([b"\xef\xbb\xbf", &image[..]].concat(), "byte order mark"),
        (latin1(image).into_bytes(), "Latin-1"),
        (latin1(latin1(image).as_bytes()).into_bytes(), "Latin-1"),
        (crlf(format!("\u{feff}{}", read_as(encoding_rs::WINDOWS_1252)).as_bytes()), "windows-1252"),
        (utf16(&read_as(encoding_rs::WINDOWS_1251), u16::to_be_bytes), "UTF-16BE"),
        (utf16(&format!("\u{feff}{dos}"), u16::to_le_bytes), "code page 437"),
    ];
    for (converted, words) in cases {
        let (scene, report) = salvage(&converted, words);
        assert!(report.complete, "{words}");
        assert!(contents(&scene.output()).tables == truth.contents.tables, "{words}");
    }
}

#[test]
fn logs_that_went_the_same_way_are_restored_and_others_left_alone() {
    for ending in [Ending::PendingWal, Ending::HotJournal] {
        let truth = Truth::build(&Script::chat(Settings::with_page_size(1024), 8), ending);
        for (conversion, converts_logs) in
            [(Conversion::LfToCrlf, true), (Conversion::Latin1ToUtf8, true), (Conversion::LfToCrlf, false)]
        {
            let log = |log: &Option<Vec<u8>>| {
                log.as_ref().map(|it| if converts_logs { conversion.apply(it) } else { it.clone() })
            };
            let main = truth.files.main.as_ref().map(|main| conversion.apply(main));
            let scene = Scene::new(&Files { main, wal: log(&truth.files.wal), journal: log(&truth.files.journal) });
            assert!(scene.salvage(&scene.options()).unwrap().complete, "{ending:?}, {conversion:?}");
            let found = contents(&scene.output());
            assert!(found.data_tables().eq(truth.contents.data_tables()), "{ending:?}, {conversion:?}");
        }
    }
}

/// The share of the rows that are exact. Every row must be in its table, and have a note unless it is exact.
#[track_caller]
fn exact_share(truth: &Truth, converted: &[u8], words: &str) -> f64 {
    let (scene, report) = salvage(converted, words);
    let (found, sqlite) = (contents(&scene.output()), sqlite_rescue_testkit::open(&scene.output()).unwrap());
    let (mut exact, mut all) = (0, 0);
    for name in ["product", "remark"] {
        let (rows, truth) = (&found.tables[name].rows, &truth.contents.tables[name].rows);
        assert_eq!(rows.len(), truth.len(), "{words}: {name}");
        for (row, true_row) in rows.iter().zip(truth) {
            let (Key::Rowid(rowid), true) = (&row.key, row != true_row) else {
                exact += 1;
                continue;
            };
            let noted = "SELECT 1 FROM salvage_notes WHERE table_name = ? AND row_id = ?";
            assert!(sqlite.prepare(noted).unwrap().exists((name, rowid)).unwrap(), "{words}: {row:?} for {true_row:?}");
        }
        all += truth.len();
    }
    assert!(!report.complete, "{words}");
    f64::from(exact) / all as f64
}

#[test]
fn after_a_lossy_conversion_every_row_is_in_its_table_and_exact_or_noted() {
    let truth = shop();
    let once = |conversion: Conversion| conversion.apply(&truth.image);
    let cases = [
        (once(Conversion::SavedAsUtf8), "UTF-8", 0.3),
        (crlf(&once(Conversion::SavedAsUtf8)), "UTF-8", 0.3),
        (once(Conversion::CrToLf), "CR", 0.8),
        (once(Conversion::LfToCr), "CR", 0.8),
        (once(Conversion::CrlfToLf), "CRLF", 0.8),
        (once(Conversion::NulToSpace), "NUL", 0.5),
        (once(Conversion::HighBytesToQuestionMarks), "question mark", 0.2),
    ];
    for (converted, words, least) in cases {
        let share = exact_share(&truth, &converted, words);
        assert!(share >= least, "{words}: {share}");
    }
}

#[test]
fn texts_stay_as_a_search_and_replace_left_them() {
    for (word, with_room) in [("a cup", 180), ("a longer thing", 50)] {
        let (scene, _) = salvage(&replace(&shop().image, b"a thing", word.as_bytes()), "search and replace");
        let sqlite = sqlite_rescue_testkit::open(&scene.output()).unwrap();
        let count = |start: &str| {
            let query = "SELECT count(*) FROM product WHERE about LIKE ? || '% of size ' || id";
            sqlite.query_row(query, [start], |row| row.get::<_, i64>(0)).unwrap()
        };
        assert!(count("") == 180 && count(word) >= with_room, "{word}: {} and {}", count(""), count(word));
    }
}

#[test]
fn a_sound_file_that_looks_like_text_is_left_alone() {
    let many = |text: &str| format!("replace(printf('%.90c', '-'), '-', {text})");
    for value in [many("char(13, 10)"), many("'é'"), many("char(65533)"), many("'?'"), many("char(13)"), "1".into()] {
        let sql = format!("CREATE TABLE t(a); INSERT INTO t VALUES ({value});");
        let truth = Truth::from_sql(Settings::with_page_size(512), &sql);
        let scene = Scene::new(&truth.files);
        let report = scene.salvage(&scene.options()).unwrap();
        assert!(report.complete && !report.assessment.damaged, "{value}: {:?}", report.assessment.findings);
        assert!(contents(&scene.output()).tables == truth.contents.tables, "{value}");
    }
}

#[test]
fn a_line_end_across_two_pages_is_not_put_back_into_a_number() {
    let first = "CREATE TABLE t(price REAL, count INT); CREATE INDEX i ON t(count); INSERT INTO t VALUES (53.28, 13)";
    let truth = Truth::from_sql(Settings::with_page_size(1024), &format!("{first}; {SHOP}"));
    let (scene, report) = salvage(&Conversion::CrlfToLf.apply(&truth.image), "CRLF");
    let row = ask(&std::fs::read(scene.output()).unwrap(), "SELECT quote(price) || ' ' || quote(count) FROM t");
    assert!(row == ["53.28 13"] || report.assessment.tables["t"].noted_rows == 1, "{row:?}");
}

#[test]
fn the_last_cell_of_an_interior_page_is_not_taken_for_an_overflow_link() {
    // The root of `short` ends with the number of the page behind the overflow page, and its six LFs blur that end.
    let series = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 330)";
    let sql = format!(
        "CREATE TABLE long(v TEXT); CREATE TABLE short(v TEXT); {series} INSERT INTO long SELECT group_concat(i) FROM n;
         {series} INSERT INTO short SELECT printf('%.50c', 'v') || iif(i <= 6, char(10), '') FROM n LIMIT 20;
         CREATE TABLE lines(a); {series} INSERT INTO lines SELECT printf('%.200c', 'v') || char(13, 10) FROM n LIMIT 20"
    );
    let truth = Truth::from_sql(Settings::with_page_size(1024), &sql);
    let (scene, _) = salvage(&Conversion::CrlfToLf.apply(&truth.image), "CRLF");
    let long = |image: &[u8]| ask(image, "SELECT v FROM long");
    assert_eq!(long(&std::fs::read(scene.output()).unwrap()), long(&truth.image));
}

#[test]
fn line_ends_behind_a_sound_file_are_no_sign_of_a_conversion() {
    let sql =
        "CREATE TABLE t(body TEXT); INSERT INTO t VALUES (printf('%.*c', 2500, 'x') || char(13, 10) || 'the end')";
    let truth = Truth::from_sql(Settings::with_page_size(1024), sql);
    let appended = [&truth.image[..], &b"\r\n--boundary--\r\n".repeat(3)].concat();
    let (report, output) = crate::redundancy::salvage(&Files::single(&appended), |_, _| {});
    assert_eq!(ask(&output, "SELECT body FROM t"), ask(&truth.image, "SELECT body FROM t"));
    assert!(report.complete);
}
