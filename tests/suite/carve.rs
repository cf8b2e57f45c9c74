//! Carving returns what was once written, and nothing else.
//!
//! `RESCUE_SEEDS` sets how many seeds the property test runs, and `RESCUE_FIRST_SEED` where they start.
//! `RESCUE_KEEP` names a folder that gets the files of each seed that fails.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlite_rescue::carve::{self, Confidence, Destination, Format, Options, Record, Region, Status, Summary, Value};
use sqlite_rescue::{ErrorKind, FileRole};
use sqlite_rescue_testkit::{self as kit, Choices, Ending, Files, Key, Row, Script, Truth};

use crate::common::{Scene, keep, setting};

const PEOPLE: &str = "CREATE TABLE people (id INT NOT NULL, name TEXT, score REAL);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10)
    INSERT INTO people SELECT 20000 + i, 'person ' || i, i + 0.37 FROM n;";

fn carve_with(files: &Files, options: &Options) -> (Vec<Record>, Summary) {
    let mut records = Vec::new();
    let summary = carve::records(&Scene::new(files).source, options, &(), |record| {
        records.push(record);
        ControlFlow::Continue(())
    });
    (records, summary.unwrap())
}

fn carved(files: &Files) -> Vec<Record> {
    carve_with(files, &Options::default()).0
}

fn after(steps: &[&str]) -> Files {
    let script = Script { past: steps.iter().map(|&step| step.to_owned()).collect(), ..Script::default() };
    Truth::build(&script, Ending::Closed).files
}

fn text(text: &str) -> Value {
    Value::Text(text.to_owned())
}

fn person(number: i64) -> Vec<Value> {
    vec![Value::Integer(20000 + number), text(&format!("person {number}")), Value::Real(number as f64 + 0.37)]
}

#[track_caller]
fn assert_people(records: &[Record], table: Option<&str>, numbers: impl IntoIterator<Item = i64>) {
    let people = records.iter().filter(|record| record.table.as_deref() != Some("sqlite_schema"));
    let mut found: Vec<_> = people.map(|record| (record.table.as_deref(), record.values.clone())).collect();
    found.sort_by_key(|(_, values)| format!("{:?}", values[0]));
    assert_eq!(found, numbers.into_iter().map(|number| (table, person(number))).collect::<Vec<_>>());
}

fn delete_people(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().map(|number| format!("DELETE FROM people WHERE id = {};", 20000 + number)).collect()
}

#[test]
fn freeblocks_are_rebuilt_in_whatever_order_they_merged() {
    for order in [vec![4], vec![3, 4, 5], vec![5, 4, 3], vec![2, 4, 3, 10, 1], (1..=10).collect()] {
        let files = after(&[PEOPLE, &delete_people(order.clone())]);
        let records = carved(&files);
        assert_people(&records, Some("people"), BTreeSet::from_iter(order));
        assert!(records.iter().all(|record| record.status == Status::Deleted && !record.partial));
    }
}

#[test]
fn a_record_says_where_it_lies() {
    let files = after(&[PEOPLE, &delete_people([4])]);
    let [record] = &carved(&files)[..] else { panic!("one row was deleted") };
    assert_eq!((record.file, record.page, record.region), (FileRole::Main, Some(2), Region::Freeblock));
    assert_eq!((record.rowid, record.confidence), (None, Confidence::Medium));
    assert!(files.main.unwrap()[record.offset as usize + 8..].starts_with(b"person 4"));
}

#[test]
fn a_later_cell_never_changes_a_value() {
    for len in 0..40 {
        let insert = format!("INSERT INTO people VALUES (30000, '{}', 0.25)", "n".repeat(len));
        for record in carved(&after(&[PEOPLE, &delete_people([5, 4]), &insert])) {
            let is = |number| person(number).iter().zip(&record.values).all(|(a, b)| a == b || *b == Value::Unknown);
            assert!(is(4) || is(5), "{len}: {record:?}");
        }
    }
}

#[test]
fn an_overwritten_key_is_unknown() {
    let create = "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b INT);
        INSERT INTO t VALUES (1, 'one', 11), (2, 'two', 22), (3, 'three', 33)";
    let [record] = &carved(&after(&[create, "DELETE FROM t WHERE id = 2"]))[..] else { panic!("one row was deleted") };
    let json = serde_json::to_value(record).unwrap();
    assert_eq!(json["values"], serde_json::json!([{"unknown": true}, "two", 22]));
    assert_eq!((&json["partial"], &json["rowid"], &json["version"]), (&true.into(), &().into(), &1.into()));
}

#[test]
fn a_dropped_table_gives_its_rows_and_those_deleted_before() {
    let records = carved(&after(&[PEOPLE, &delete_people([2, 7, 6]), "DROP TABLE people"]));
    assert_people(&records, Some("people"), 1..=10);
    assert_eq!(records[0].values[1], text("people"));
    assert!(records[1..].iter().all(|record| record.table_dropped && record.columns == ["id", "name", "score"]));
}

#[test]
fn rows_outlive_their_definition() {
    let other = "CREATE TABLE something_else_entirely (the_only_column_of_this_table BLOB NOT NULL)";
    assert_people(
        &carved(&after(&[PEOPLE, &delete_people([2, 7]), &format!("DROP TABLE people; {other}")])),
        None,
        1..=10,
    );
}

#[test]
fn copies_of_live_rows_are_left_out() {
    let fill = "CREATE TABLE t (id INTEGER PRIMARY KEY, body TEXT); CREATE INDEX i ON t (body);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
        INSERT INTO t SELECT i * 7919 % 3001, 'the body of row ' || i FROM n";
    let (records, summary) = carve_with(&after(&[fill]), &Options::default());
    assert_eq!(records, []);
    assert!(summary.live_copies > 0 && !summary.wiped);
}

#[test]
fn a_freed_chain_is_followed_unless_it_was_reused() {
    let body = |letter: &str| letter.repeat(9000);
    let create = format!(
        "CREATE TABLE t (n INT, tag TEXT, body TEXT); CREATE TABLE u (body TEXT);
        INSERT INTO t VALUES (701, 'first', '{}'), (702, 'second', '{}'), (703, 'third', 'short')",
        body("a"),
        body("b")
    );
    let deletes = "DELETE FROM t WHERE n = 701; DELETE FROM t WHERE n = 702";
    let bodies = |steps: &[&str]| carved(&after(steps)).into_iter().map(|it| it.values[2].clone()).collect::<Vec<_>>();
    // The first chain's first page became the freelist's trunk.
    let found = bodies(&[&create, deletes]);
    assert!(found.len() == 2 && found.contains(&Value::Unknown) && found.contains(&text(&body("b"))));
    let reuse = format!("INSERT INTO u VALUES ('{}')", body("c").repeat(2));
    assert_eq!(bodies(&[&create, deletes, &reuse]), [Value::Unknown, Value::Unknown]);
}

#[test]
fn rows_survive_behind_the_end_of_a_long_value() {
    // The value's only overflow page is the dropped table's, and the value does not reach its end.
    let reuse = "DROP TABLE people; INSERT INTO t VALUES (printf('%.*c', 4080, 'x'))";
    let records = carved(&after(&[&format!("CREATE TABLE t (body TEXT); {PEOPLE}"), reuse]));
    assert_people(&records, Some("people"), 1..=10);
    assert!(records[1..].iter().all(|record| record.region == Region::OverflowTail));
}

#[test]
fn logs_tell_deleted_superseded_and_uncommitted_apart() {
    let script = Script {
        past: vec![PEOPLE.to_owned()],
        recent: vec![delete_people([3]), "UPDATE people SET name = 'PERSON 5' WHERE id = 20005".to_owned()],
        unfinished: "INSERT INTO people VALUES (20011, 'person 11', 11 + 0.37)".to_owned(),
        ..Script::default()
    };
    let fates = |ending| {
        let records = carved(&Truth::build(&script, ending).files);
        records.into_iter().map(|record| (record.values, record.status)).collect::<Vec<_>>()
    };
    let (deleted, uncommitted) = ((person(3), Status::Deleted), (person(11), Status::Uncommitted));
    assert_eq!(fates(Ending::ColdJournal), [deleted.clone(), (person(5), Status::Superseded)]);
    assert_eq!(fates(Ending::HotJournal), [deleted.clone(), uncommitted.clone()]);
    let script = Script { unfinished: format!("CREATE TABLE t (a); {}", script.unfinished), ..script.clone() };
    let records = carved(&Truth::build(&script, Ending::PendingWal).files);
    let fates: Vec<_> = records.iter().map(|record| (record.values.clone(), record.status)).collect();
    assert!(fates.ends_with(&[deleted, (person(5), Status::Superseded), uncommitted]), "{fates:?}");
    assert_eq!(records.last().unwrap().wal.map(|wal| wal.commit), Some(None));
}

#[test]
fn secure_delete_is_noticed() {
    let files = after(&[PEOPLE, &format!("PRAGMA secure_delete = ON; {}", delete_people([2, 5]))]);
    let (records, summary) = carve_with(&files, &Options::default());
    assert!(records.is_empty() && summary.wiped);
}

#[test]
fn a_lost_header_and_schema_do_not_stop_it() {
    let mut files = after(&[PEOPLE, &delete_people([3, 8])]);
    files.main.as_mut().unwrap()[..100].fill(0);
    assert_people(&carved(&files), Some("people"), [3, 8]);
    files.main.as_mut().unwrap()[..4096].fill(0);
    let values: Vec<_> = carved(&files).into_iter().map(|record| record.values).collect();
    assert_eq!(values, [person(3), person(8)]);
}

#[test]
fn filters_choose_tables_and_confidence() {
    let files = after(&[PEOPLE, &delete_people([4, 3]), "DROP TABLE people"]);
    let mut options = Options::default();
    options.tables = vec!["PEOPLE".to_owned()];
    options.min_confidence = Confidence::High;
    let (records, summary) = carve_with(&files, &options);
    assert_eq!((records.len(), summary.records, summary.below_confidence), (9, 9, 1));
    options.tables = vec!["nobody".to_owned()];
    let result = carve::records(&Scene::new(&files).source, &options, &(), |_| ControlFlow::Continue(()));
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn outputs_keep_text_harmless_and_files_safe() {
    let create = "CREATE TABLE \"t\"\"\" (carved_page TEXT, b BLOB, n INT);
        INSERT INTO \"t\"\"\" VALUES ('=1+1' || char(27, 155), x'00ff', -5)";
    let files = after(&[create, "DELETE FROM \"t\"\"\""]);
    let scene = Scene::new(&files);
    let export = |format, to: Destination<'_>| carve::export(&scene.source, &Options::default(), format, to, &());
    for (format, expected) in [
        (Format::Csv, r"'=1+1\u{1b}\u{9b},x'00ff',-5"),
        (Format::Text, r"'=1+1\u{1b}\u{9b}', x'00ff', -5"),
        (Format::Jsonl, r#"["=1+1\u001b\u009b",{"blob":"00ff"},-5]"#),
    ] {
        let mut out = Vec::new();
        export(format, Destination::Stream(&mut out)).unwrap();
        assert!(String::from_utf8_lossy(&out).contains(expected), "{}", String::from_utf8_lossy(&out));
    }
    let output = scene.output();
    export(Format::Sqlite, Destination::NewFile(&output)).unwrap();
    let query = "SELECT hex(b) || n || carved_status || carved_page_2 || substr(carved_page, 1, 4) FROM \"t\"\"\"";
    let row: String = kit::open(&output).unwrap().query_row(query, [], |row| row.get(0)).unwrap();
    assert_eq!(row, "00FF-5deleted2=1+1");

    let wal = scene.source.with_extension("db-wal");
    for refused in [Destination::NewFile(&output), Destination::Overwrite(&scene.source), Destination::Overwrite(&wal)]
    {
        assert_eq!(export(Format::Csv, refused).unwrap_err().kind(), ErrorKind::Refused);
    }
    export(Format::Csv, Destination::Overwrite(&output)).unwrap();
    assert!(Files::read(scene.source.parent().unwrap()) == files);
}

#[test]
fn no_formula_follows_a_semicolon() {
    let scene = Scene::new(&after(&["CREATE TABLE t (a TEXT); INSERT INTO t VALUES ('a;b;=1+1')", "DELETE FROM t"]));
    let mut out = Vec::new();
    carve::export(&scene.source, &Options::default(), Format::Csv, Destination::Stream(&mut out), &()).unwrap();
    assert!(out.ends_with(b",a;b;'=1+1\n"), "{}", String::from_utf8_lossy(&out));
}

#[test]
fn random_bytes_yield_nothing() {
    for seed in 0..setting("RESCUE_SEEDS").unwrap_or(12) {
        let mut choices = Choices::seeded(seed);
        let mut script = Script::random(&mut choices);
        script.recent.push("VACUUM".to_owned());
        let mut files = Truth::build(&script, Ending::Closed).files;
        let before = carved(&files).len();
        files.main.as_mut().unwrap().extend(choices.noise(1 << 19));
        assert_eq!(carved(&files).len(), before, "seed {seed}");
    }
}

#[test]
fn a_search_index_does_not_bury_its_deleted_content() {
    let fill = "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT); CREATE VIRTUAL TABLE notes USING fts5(body);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
        INSERT INTO notes (rowid, body) SELECT i, 'note ' || i || ' about word' || (i * 7919) FROM n";
    let delete = "DELETE FROM notes WHERE rowid > 1000; INSERT INTO notes (notes) VALUES ('optimize')";
    let (files, mut options) = (after(&[fill, delete]), Options::default());
    let (records, summary) = carve_with(&files, &options);
    options.tables = vec!["notes".to_owned()];
    assert!(carve_with(&files, &options).0 == records);
    assert!(records.len() > 500 && summary.index_workings > 0, "{summary:?}");
    for record in &records {
        assert_eq!(record.table.as_deref(), Some("notes_content"), "{record:?}");
        assert!(!matches!(record.values[1], Value::Blob(_)), "{record:?}");
    }
}

#[test]
fn a_few_bytes_that_read_as_a_cell_are_no_row() {
    // The end of each blob is a whole cell of the other table.
    let create = "CREATE TABLE version (n INTEGER); CREATE TABLE t (id INTEGER PRIMARY KEY, b BLOB);
        INSERT INTO t VALUES (1, x'ffffffffffff04821802026a02'), (2, x'ffffffffffffff04821802026a02')";
    let records = carved(&after(&[create, "DELETE FROM t"]));
    assert!(records.iter().all(|record| record.table.as_deref() == Some("t")), "{records:?}");
}

#[test]
fn a_rare_oddity_among_numbers_is_doubted_and_a_common_one_is_not() {
    let fill = "CREATE TABLE t (a INT, b INT); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
        INSERT INTO t SELECT 40000 + i, CASE WHEN i = 1000 THEN -40000 WHEN i % 10 = 5 THEN NULL ELSE 50000 + i END FROM n";
    let seconds =
        |delete: &str| Vec::from_iter(carved(&after(&[fill, delete])).into_iter().map(|it| it.values[1].clone()));
    assert!(seconds("DELETE FROM t WHERE b < 0").contains(&Value::Integer(-40000)));
    let many = seconds("DELETE FROM t WHERE a % 5 = 0");
    assert!(many.contains(&Value::Null) && !many.contains(&Value::Integer(-40000)));
}

#[test]
fn an_untouched_index_cell_is_no_freeblock() {
    // The headers of these cells also read as those of freeblocks, which end where a later cell starts.
    let create =
        "CREATE TABLE counts (name TEXT, n INT); INSERT INTO counts VALUES ('a', 300), ('bb', 400), ('ccc', 500);
        CREATE TABLE terms (segment, term, page, PRIMARY KEY (segment, term)) WITHOUT ROWID;
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 240)
        INSERT INTO terms SELECT 1, CAST('term' || (1000 + i) AS BLOB), 300 + i FROM n";
    let records = carved(&after(&[create, "DELETE FROM terms"]));
    assert!(records.iter().all(|record| record.table.as_deref() == Some("terms")));
    assert_eq!(records.len(), 240);
}

#[test]
fn a_page_with_endless_readings_is_given_up() {
    let tables: String = (1..20).map(|n| format!("CREATE TABLE t{n} (a, b, c{n});")).collect();
    let mut files = after(&[&format!("{PEOPLE}{tables}"), &delete_people([4])]);
    files.main.as_mut().unwrap().extend([0, 0, 0, 0x40, 3, 1, 1, 5].repeat(512 * 64));
    let (records, summary) = carve_with(&files, &Options::default());
    assert!(records.iter().any(|record| record.values == person(4)));
    assert!(summary.warnings.iter().any(|warning| warning.contains("only in part")), "{summary:?}");
}

fn is_value(found: &Value, written: &kit::Value) -> bool {
    match (found, written) {
        (Value::Unknown, _) | (Value::Null, kit::Value::Null) => true,
        (Value::Integer(a), kit::Value::Integer(b)) => a == b,
        // Without a table, a whole float is returned as it is stored.
        (Value::Integer(a), kit::Value::Real(b)) => *a as f64 == f64::from_bits(*b),
        (Value::Real(a), kit::Value::Real(b)) => a.to_bits() == *b,
        (Value::Text(a), kit::Value::Text(b)) => a.as_bytes() == b,
        (Value::Blob(a), kit::Value::Blob(b)) => a == b,
        _ => false,
    }
}

/// The values of a record as the kit lists them: without virtual columns.
fn stored_values<'a>(record: &'a Record, virtual_tables: &BTreeSet<String>) -> Vec<&'a Value> {
    let is_virtual = record.table.iter().chain(&record.candidates).all(|table| virtual_tables.contains(table));
    let named = record.table.is_some() || !record.candidates.is_empty();
    let hidden = |at: usize| named && is_virtual && record.columns.get(at).is_none_or(|name| name == "size");
    let skipped = (0..record.values.len()).find(|&at| hidden(at) && at > 0 && record.values[at] == Value::Unknown);
    record.values.iter().enumerate().filter(|(at, _)| Some(*at) != skipped).map(|(_, value)| value).collect()
}

fn is_row(record: &Record, values: &[&Value], row: &Row) -> bool {
    let alias = |at: usize| at == 0 && record.columns.is_empty() && *values[0] == Value::Null;
    record.rowid.is_none_or(|rowid| row.key == Key::Rowid(rowid))
        && values.iter().zip(&row.values).enumerate().all(|(at, (a, b))| is_value(a, b) || alias(at))
}

/// Whether the files still hold a row's texts and blobs, one after the other where they were so.
fn survives(row: &Row, truth: &Truth) -> bool {
    let files = [&truth.files.main, &truth.files.wal, &truth.files.journal];
    let mut pieces = row.values.iter().filter_map(|value| match value {
        kit::Value::Text(text) => Some(truth.settings.encoding.encode(&String::from_utf8_lossy(text))),
        kit::Value::Blob(bytes) => Some(bytes.clone()),
        _ => None,
    });
    pieces.all(|piece| files.into_iter().flatten().any(|file| memchr::memmem::find(file, &piece).is_some()))
}

#[derive(Debug, Default)]
struct Score {
    records: usize,
    deleted: usize,
    surviving: usize,
    found: usize,
    whole: usize,
    wrong: usize,
}

fn score(seed: u64, total: &mut Score) {
    let mut choices = Choices::seeded(seed);
    let script = Script::random(&mut choices);
    let truth = Truth::build(&script, choices.among(&Ending::ALL));
    let statements = script.past[0].split(';').filter(|sql| sql.contains(") VIRTUAL"));
    let creates = |sql: &str, name: &str| sql.starts_with(&format!("CREATE TABLE \"{}\"", name.replace('"', "\"\"")));
    let names = truth.versions.0.keys();
    let virtual_tables = names.filter(|name| statements.clone().any(|sql| creates(sql, name))).cloned().collect();

    let mut options = Options::default();
    options.read.threads = Some(1);
    let (records, _) = carve_with(&truth.files, &options);
    options.read.threads = Some(3);
    assert!(carve_with(&truth.files, &options).0 == records, "seed {seed}: the number of threads matters");

    let live = |table: &str| truth.contents.tables.get(table).map_or(&[][..], |table| &table.rows[..]);
    let (mut found, mut whole) = (BTreeSet::new(), BTreeSet::new());
    for record in &records {
        let tables: Vec<_> = record.table.iter().chain(&record.candidates).collect();
        // The kit keeps no history of SQLite's own tables, nor of those inside a virtual table.
        if tables.iter().any(|table| !truth.versions.0.contains_key(*table) || table.starts_with("spans")) {
            continue;
        }
        let values = stored_values(record, &virtual_tables);
        let all = truth.versions.0.iter().chain(&truth.uncommitted.0);
        let rows = all.filter(|(table, _)| tables.is_empty() || tables.contains(table));
        let rows = rows.flat_map(|(table, rows)| rows.iter().map(move |row| (table, row)));
        let matches: Vec<_> = rows.filter(|(_, row)| is_row(record, &values, row)).collect();
        let is_dead = |(table, row): &(&String, &Row)| !live(table).contains(row);
        if !matches.iter().any(is_dead) {
            eprintln!("seed {seed}: live {} times, and never otherwise: {:.900}", matches.len(), format!("{record:?}"));
            total.wrong += 1;
            keep(seed, &truth.files);
        }
        total.records += 1;
        let keys = matches.iter().map(|&(table, row)| (table, &row.key));
        whole.extend(keys.clone().filter(|_| !record.partial));
        found.extend(keys);
    }
    for (table, rows) in &truth.versions.0 {
        let kept: BTreeSet<_> = live(table).iter().map(|row| &row.key).collect();
        let gone = || rows.iter().filter(|row| !kept.contains(&row.key));
        let surviving: BTreeSet<_> = gone().filter(|row| survives(row, &truth)).map(|row| (table, &row.key)).collect();
        total.deleted += gone().map(|row| &row.key).collect::<BTreeSet<_>>().len();
        total.surviving += surviving.len();
        total.found += surviving.intersection(&found).count();
        total.whole += surviving.intersection(&whole).count();
    }
}

#[test]
fn every_carved_record_was_once_written() {
    let (first, count) = (setting("RESCUE_FIRST_SEED").unwrap_or(0), setting("RESCUE_SEEDS").unwrap_or(12));
    let mut total = Score::default();
    // These once gave a false record, each for a reason of its own.
    let found_faults = [
        26, 29, 56, 84, 108, 121, 133, 146, 225, 228, 229, 247, 309, 382, 463, 593, 1034, 1131, 1153, 2026, 2033, 3140,
        3375, 3483,
    ];
    let seeds: BTreeSet<_> = (first..first + count).chain(found_faults.into_iter().filter(|_| first == 0)).collect();
    seeds.into_iter().for_each(|seed| score(seed, &mut total));

    println!("{total:?}");
    assert_eq!(total.wrong, 0, "records were never written, or are live");
    assert!(total.found * 10 >= total.surviving * 7, "{total:?}");
}
