use std::collections::BTreeSet;
use std::path::Path;

use sqlite_rescue_testkit::corpus::{Expected, cases};
use sqlite_rescue_testkit::{Choices, Contents, Damage, Ending, Files, Fill, Script, Settings, Truth, Wreck};

use crate::{chat, random};

#[test]
fn every_kind_hits_and_lossless_ones_lose_nothing() {
    let mut hit = BTreeSet::new();
    let endings = [Ending::Closed, Ending::Checkpointed, Ending::PendingWal, Ending::HotJournal];
    for (seed, ending) in (0..16).zip(endings.into_iter().cycle()) {
        let truth = if seed < 4 { chat(ending) } else { random(seed, ending) };
        let mut choices = Choices::seeded(seed);
        for damage in Damage::catalogue(&mut choices) {
            let wreck = Wreck::new(&truth, &[damage], &mut choices);
            assert_eq!(wreck.applied.is_empty(), wreck.files == truth.files, "seed {seed}, {damage:?}");
            assert!(
                !wreck.traits().lossless || wreck.survives.values().flatten().all(|&row| row),
                "seed {seed}, {damage:?}"
            );
            assert!(!wreck.traits().provable || wreck.lost_definitions.is_empty(), "seed {seed}, {damage:?}");
            hit.extend(wreck.applied.iter().map(Damage::name));
        }
    }
    assert_eq!(hit, Damage::catalogue(&mut Choices::seeded(0)).iter().map(Damage::name).collect());
}

#[test]
fn all_kinds_compose() {
    for (seed, ending) in (0..12).zip(Ending::ALL.into_iter().cycle()) {
        let (truth, mut choices) = (random(seed, ending), Choices::seeded(seed));
        let catalogue = Damage::catalogue(&mut choices);
        let damage = choices.several(usize::MAX, catalogue);
        assert!(Wreck::new(&truth, &damage, &mut choices).applied.len() > 5);
    }
}

#[test]
fn the_rows_that_do_not_survive_are_those_that_sqlite_reads_differently() {
    let rows =
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 300) SELECT i, 'row ' || i FROM n";
    for shape in ["(id INTEGER PRIMARY KEY, body)", "(id, body, PRIMARY KEY (id DESC)) WITHOUT ROWID"] {
        let script =
            Script::from_sql(Settings::with_page_size(512), &format!("CREATE TABLE t {shape}; INSERT INTO t {rows}"));
        let truth = Truth::build(&script, Ending::Closed);
        let wreck = Wreck::new(&truth, &[Damage::BitFlip; 5], &mut Choices::seeded(3));
        let read = wreck.files.with_sqlite(Contents::read).0.unwrap();
        let same: Vec<_> =
            read.tables["t"].rows.iter().zip(&truth.contents.tables["t"].rows).map(|(a, b)| a == b).collect();
        assert_eq!((wreck.surviving_rows("t"), &wreck.survives["t"]), (295, &same));
    }
}

#[test]
fn a_zeroed_leaf_takes_its_rows() {
    let truth = chat(Ending::Closed);
    let wreck = Wreck::new(
        &truth,
        &[Damage::Leaves { table: Some("messages"), count: 1, fill: Fill::Zeros }],
        &mut Choices::seeded(0),
    );
    let main = wreck.files.main.as_ref().unwrap();
    let zeroed = truth
        .layout
        .pages
        .iter()
        .find(|page| page.cells > 0 && main[truth.layout.header_offset(page.number)] == 0)
        .unwrap();
    assert_eq!(wreck.surviving_rows("messages") + zeroed.cells, truth.contents.tables["messages"].rows.len());
}

#[test]
fn added_schema_rows_are_well_formed() {
    let truth = Truth::from_sql(Settings::default(), "CREATE TABLE t(a)");
    for (damage, complaint) in [(Damage::DuplicateSchemaRow, "already exists"), (Damage::DanglingSchemaRow, "(ix)")] {
        let wreck = Wreck::new(&truth, &[damage], &mut Choices::seeded(0));
        let error = wreck.files.with_sqlite(Contents::read).0.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn the_stored_corpus_is_what_its_cases_make() {
    let (fresh, stored) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../corpus"));
    for case in cases() {
        case.write(fresh.path()).unwrap();
        let read = |corpus: &Path| (Files::read(&corpus.join(case.name)), Expected::read(&corpus.join(case.name)).ok());
        assert!(read(fresh.path()) == read(&stored), "{} differs; run make-corpus", case.name);
    }
}
