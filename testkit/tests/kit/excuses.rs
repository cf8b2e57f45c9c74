//! Each excuse is granted where the bytes cannot tell, and refused where they can.
//!
//! `CustomMagic` keeps SQLite from opening a wreck, so that the excuses for single rows are reached.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use sqlite_rescue_testkit::Damage::*;
use sqlite_rescue_testkit::Excuse::*;
use sqlite_rescue_testkit::Fill::Zeros;
use sqlite_rescue_testkit::Promise::*;
use sqlite_rescue_testkit::{
    Choices, Contents, Damage, Ending, Excuse, Files, Promise, Script, Settings, Truth, Verdict, Wreck, judge,
};

const TABLE: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT);";
const LIKE_TABLE: &str = "CREATE TABLE u(id INTEGER PRIMARY KEY, body TEXT);";
const INDEX: &str = "CREATE INDEX by_body ON t(body);";
const LOST_WRITE: Damage = LostWrites { count: 9 };

/// About twelve rows fill a page.
fn fill(table: &str, rows: usize) -> String {
    format!(
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows})
         INSERT INTO {table} SELECT i, printf('{table} %32d', i) FROM n;"
    )
}

fn root(table: &'static str) -> Damage {
    Root { table: Some(table), fill: Zeros }
}

struct Case {
    truth: Truth,
    wreck: Wreck,
}

impl Case {
    fn new(past: &[&str], recent: &[&str], damage: &[Damage]) -> Self {
        Self::aimed(past, recent, damage, |_| true)
    }

    /// Aims the damage anew until the wreck is as wanted.
    fn aimed(past: &[&str], recent: &[&str], damage: &[Damage], wanted: impl Fn(&Wreck) -> bool) -> Self {
        let recent = recent.iter().map(|&step| step.to_owned()).collect();
        let script = Script { recent, ..Script::from_sql(Settings::with_page_size(512), &past.concat()) };
        let truth = Truth::build(&script, damage.iter().find_map(Damage::needs).unwrap_or(Ending::Closed));
        let mut wrecks = (0..100).map(|seed| Wreck::new(&truth, damage, &mut Choices::seeded(seed)));
        let wreck = wrecks.find(|wreck| wreck.applied == damage && wanted(wreck)).expect("the damage can hit");
        Self { truth, wreck }
    }

    /// Judges an output that is the truth after `sql`. The report has true counts, and neither ranges nor notes.
    fn judge_with(&self, sql: &str, edit: impl FnOnce(&mut Json)) -> Verdict {
        let (contents, files) = Files::single(&self.truth.image).with_sqlite(|connection| {
            connection.execute_batch(sql).unwrap();
            Contents::read(connection).unwrap()
        });
        let mut report =
            json!({"complete": false, "verified": true, "loss_detected": true, "lost_and_found_table": "lost"});
        for (name, table) in contents.data_tables() {
            report["tables"][name] =
                json!({"status": "partial", "rows": table.rows.len(), "noted_rows": 0, "rejected_rows": 0});
        }
        edit(&mut report);
        let folder = tempfile::tempdir().unwrap();
        judge(&self.truth, &self.wreck, &files.write(folder.path()), &report)
    }

    fn rulings(&self, sql: &str, promise: Promise) -> Vec<Option<Excuse>> {
        rulings(&self.judge_with(sql, |_| {}), promise)
    }

    fn rulings_on_complete(&self, sql: &str) -> Vec<Option<Excuse>> {
        rulings(&self.judge_with(sql, |report| report["tables"]["t"]["status"] = json!("complete")), TrueVerdict)
    }
}

/// The different rulings on the breaches of one promise; `None` for no excuse.
fn rulings(verdict: &Verdict, promise: Promise) -> Vec<Option<Excuse>> {
    let excused = verdict.excused.iter().map(|(excuse, breach)| (Some(*excuse), breach));
    let all = verdict.broken.iter().map(|breach| (None, breach)).chain(excused);
    Vec::from_iter(all.filter(|(_, breach)| breach.promise == promise).map(|it| it.0).collect::<BTreeSet<_>>())
}

fn excused(verdict: &Verdict, excuse: Excuse) -> usize {
    verdict.excused.iter().filter(|it| it.0 == excuse).count()
}

const ROWS: &str = "INSERT INTO t VALUES (1, 'one'), (2, 'two');";
const CHANGE: &str = "DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 'three');";
const UNDO: &str = "DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (2, 'two');";

#[test]
fn a_consistent_database_excuses_only_what_sqlite_reads() {
    let case = Case::new(&[TABLE, ROWS], &[CHANGE], &[LOST_WRITE]);
    assert_eq!(case.rulings_on_complete(UNDO), [Some(ConsistentDatabase)]);
    assert_eq!(case.rulings("INSERT INTO t VALUES (4, 'four')", NoWrongRow), [None]);
    assert_eq!(Case::new(&[TABLE, ROWS], &[CHANGE], &[WalHeader(Zeros)]).rulings_on_complete(UNDO), [None]);
}

#[test]
fn an_older_page_in_its_place_is_excused_unless_an_index_objects() {
    for (index, ruling) in [("", Some(OtherMoment)), (INDEX, None), ("CREATE INDEX i ON t(length(body));", None)] {
        let case = Case::new(&[TABLE, index, ROWS], &[CHANGE], &[LOST_WRITE, CustomMagic]);
        assert_eq!(case.rulings(UNDO, NoResurrectedRow), [ruling], "{index}");
        assert_eq!(case.rulings(UNDO, LossIsNamed), [ruling], "{index}");
        assert_eq!(case.rulings_on_complete(UNDO), [ruling], "{index}");
    }
}

#[test]
fn a_deleted_row_is_not_excused_by_damage_elsewhere() {
    let case = Case::new(&[TABLE, ROWS], &[CHANGE], &[CustomMagic]);
    assert_eq!(case.rulings(UNDO, NoResurrectedRow), [None]);
    assert_eq!(case.rulings(UNDO, LossIsNamed), [None]);
}

#[test]
fn a_stale_index_of_another_table_rules_out_complete() {
    let past = [TABLE, ROWS, LIKE_TABLE, "CREATE INDEX i ON u(body);"];
    let recent = [CHANGE, "INSERT INTO u VALUES (1, 'new')"];
    let damage = [LostWrites { count: 1 }, StaleIndex];
    let case = Case::aimed(&past, &recent, &damage, |wreck| wreck.surviving_rows("u") == 1);
    assert_eq!(case.rulings(UNDO, NoResurrectedRow), [Some(OtherMoment)]);
    assert_eq!(case.rulings_on_complete(UNDO), [None]);
}

#[test]
fn a_changed_value_is_excused_if_the_cell_holds_it_and_nothing_objects() {
    let flipped = |index, was: &str, is: &str| {
        let case =
            Case::new(&[TABLE, index, &format!("INSERT INTO t VALUES (1, {was})")], &[], &[BitFlip, CustomMagic]);
        case.rulings(&format!("UPDATE t SET body = {is}"), NoWrongRow)
    };
    assert_eq!(flipped("", "'one'", "'ond'"), [Some(ChangedValue)]);
    assert_eq!(flipped("", "'one'", "'onx'"), [None]);
    assert_eq!(flipped(INDEX, "'one'", "'ond'"), [None]);
    assert_eq!(flipped("", "'on' || char(1)", "'on' || char(0)"), [None]);
}

#[test]
fn a_page_of_another_table_is_excused_only_if_the_tables_are_alike() {
    let copied = |other, index| {
        let past = [TABLE, index, ROWS, other, "INSERT INTO u VALUES (7, 'seven');"];
        let case = Case::aimed(&past, &[], &[PageCopy, CustomMagic], |wreck| wreck.surviving_rows("u") == 1);
        let sql = "DELETE FROM t; INSERT INTO t SELECT * FROM u";
        [case.rulings(sql, NoWrongRow), case.rulings(sql, LossIsNamed)].concat()
    };
    assert_eq!(copied(LIKE_TABLE, ""), [Some(LikeTablePage); 2]);
    assert_eq!(copied(LIKE_TABLE, INDEX), [None; 2]);
    assert_eq!(copied("CREATE TABLE u(id INTEGER PRIMARY KEY, body BLOB);", ""), [None; 2]);
}

#[test]
fn a_row_may_be_set_aside_only_if_a_like_table_could_own_it() {
    let set_aside = "CREATE TABLE lost AS SELECT 0, 1, 2, id, NULL, body FROM t; DELETE FROM t";
    let ruling = |index, damage: &[Damage], sql| {
        Case::new(&[TABLE, index, LIKE_TABLE, &fill("t", 40), &fill("u", 40)], &[], damage)
            .rulings(sql, SurvivorsReturn)
    };
    assert_eq!(ruling("", &[root("t"), root("u")], set_aside), [Some(UnknownTable)]);
    assert_eq!(ruling("", &[root("t"), root("u")], "DELETE FROM t"), [None]);
    assert_eq!(ruling(INDEX, &[root("t"), root("u")], set_aside), [None]);
    assert_eq!(ruling("", &[root("t")], set_aside), [None]);
}

#[test]
fn rows_of_a_listed_page_may_stay_out_unless_a_pointer_or_an_index_leads_to_them() {
    let left_out = |index, damage: &[Damage]| {
        let case = Case::new(&[TABLE, index, &fill("t", 100)], &["DELETE FROM t WHERE id > 40"], damage);
        excused(&case.judge_with("DELETE FROM t", |_| {}), OnFreePage)
    };
    assert!((1..=13).contains(&left_out("", &[FreelistClaimsLeaf, root("t")])), "the rows of one leaf");
    assert_eq!(left_out(INDEX, &[FreelistClaimsLeaf, root("t")]), 0);
    assert_eq!(left_out("", &[FreelistClaimsLeaf]), 0);
    assert_eq!(left_out("", &[FreelistTrunk(Zeros), root("t")]), 0);
}

#[test]
fn only_the_row_just_before_a_shift_may_differ() {
    let differing = |damage: &[Damage]| {
        let case = Case::aimed(&[TABLE, &fill("t", 40)], &[], damage, |wreck| wreck.surviving_rows("t") == 40);
        excused(&case.judge_with("UPDATE t SET body = 'cut'", |_| {}), BeforeShift)
    };
    assert_eq!(differing(&[JunkPrefix { len: 3 }]), 0);
    let truth = Truth::from_sql(Settings::with_page_size(512), &[TABLE, &fill("t", 40)].concat());
    let counts: BTreeSet<_> = (0..40)
        .map(|seed| Wreck::new(&truth, &[InsertedBytes { len: 3 }], &mut Choices::seeded(seed)))
        .map(|wreck| Case { truth: truth.clone(), wreck }.judge_with("UPDATE t SET body = 'cut'", |_| {}))
        .map(|verdict| excused(&verdict, BeforeShift))
        .collect();
    assert_eq!(counts, BTreeSet::from([0, 1]));
}

#[test]
fn the_older_of_two_surviving_versions_may_win_but_needs_a_note() {
    // The longer row moves to a new page, and the page that it left keeps its old bytes.
    let case =
        Case::new(&[TABLE, &fill("t", 22)], &["UPDATE t SET body = printf('%400d', 1) WHERE id = 22"], &[LOST_WRITE]);
    let older = "UPDATE t SET body = printf('t %32d', id) WHERE id = 22";
    assert_eq!(case.rulings(older, SurvivorsReturn), [Some(RivalVersion)]);
    assert_eq!(case.rulings(older, NoResurrectedRow), [None]);
    assert_eq!(case.rulings("UPDATE t SET body = 'made up' WHERE id = 22", SurvivorsReturn), [None]);
}

#[test]
fn a_stale_log_may_be_applied_only_if_it_fits() {
    let past = "CREATE TABLE t(id INTEGER PRIMARY KEY, body TEXT, n INT); INSERT INTO t VALUES (1, 'one', 5);";
    for (index, ruling) in [("", Some(StaleLogFits)), (INDEX, None)] {
        let recent = ["UPDATE t SET n = 6", "UPDATE t SET body = 'new'"];
        let case = Case::new(&[past, index], &recent, &[StaleWal, CustomMagic]);
        assert_eq!(case.rulings("UPDATE t SET body = 'one'", NoResurrectedRow), [ruling], "{index}");
        assert_eq!(case.rulings("UPDATE t SET body = 'one'", SurvivorsReturn), [ruling], "{index}");
    }
}

#[test]
fn a_wrong_count_is_excused_if_every_whole_tree_has_it() {
    let count = |damage: &[Damage], count: u64| {
        let case = Case::new(&[TABLE, INDEX, ROWS], &["INSERT INTO t VALUES (3, 'three')"], damage);
        rulings(&case.judge_with("", |report| report["tables"]["t"]["expected_rows"] = json!(count)), TrueCounts)
    };
    let lost_leaf = Leaves { table: None, count: 1, fill: Zeros };
    assert_eq!(count(&[StaleIndex, lost_leaf], 2), [Some(OtherCount)]);
    assert_eq!(count(&[StaleIndex, lost_leaf], 1), [None]);
    assert_eq!(count(&[StaleIndex], 2), [None]);
}
