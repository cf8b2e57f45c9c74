//! Random histories against what SQLite showed after each commit. `RESCUE_SEEDS` and `RESCUE_FIRST_SEED` run others.

use std::collections::{BTreeMap, BTreeSet};

use sqlite_rescue::undo::{self, Commit, UndoOptions};
use sqlite_rescue::{Code, Report};
use sqlite_rescue_testkit::{Choices, Contents, Key, Value};

use super::model::{Model, Undone, changes};
use super::recording::{Kind, Log, Recording, identity};
use crate::common::{Scene, contents, keep, setting};

struct Case {
    seed: u64,
    recording: Recording,
    models: Vec<Model>,
    scene: Scene,
    commits: Vec<Commit>,
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}seed {}, kept in {:?}",
                self.recording.script(),
                self.seed,
                keep(self.seed, &self.recording.files)
            );
        }
    }
}

/// The `known` seeds have failed once, and run unless a first seed is set.
fn cases(default_count: u64, known: &[u64], log: Log) -> impl Iterator<Item = Case> {
    let first = setting("RESCUE_FIRST_SEED").unwrap_or(0);
    let range = first..first + setting("RESCUE_SEEDS").unwrap_or(default_count);
    let seeds: BTreeSet<_> = range.chain(known.iter().copied().filter(|_| first == 0)).collect();
    let cases = seeds.into_iter().map(move |seed| {
        let recording = Recording::new(seed, log);
        let (scene, models) = (Scene::new(&recording.files), recording.states.iter().map(Model::of).collect());
        let commits = undo::history(&scene.source, &Default::default(), &()).unwrap().commits;
        Case { seed, recording, models, scene, commits }
    });
    cases.filter(|case| !case.recording.commits.is_empty())
}

fn findings(report: &Report) -> String {
    let lines = report.assessment.findings.iter().take(12).map(|it| format!("\n  {:?}: {}", it.code, it.message));
    lines.chain(report.integrity_check.iter().map(|line| format!("\n  {line}"))).collect()
}

impl Case {
    fn count(&self) -> usize {
        self.recording.commits.len()
    }

    /// Whether the state is called complete, in which case it must be exact. Otherwise no row may be wrong in silence.
    fn check_state(&self, commit: usize) -> bool {
        let mut options = self.scene.options();
        options.recovery.read.as_of = Some(commit as u32);
        let report = self.scene.salvage(&options).unwrap();
        let (found, truth) = (contents(&self.scene.output()), &self.recording.states[commit]);
        if report.complete {
            let difference = Model::of(&found).difference(&self.models[commit]);
            assert!(found == *truth, "as of {commit}: {difference:?}{}", findings(&report));
        } else {
            let is_told = report
                .assessment
                .findings
                .iter()
                .any(|it| [Code::StateOverwritten, Code::FileTruncated].contains(&it.code));
            assert!(
                is_told || self.recording.has_shrunk || self.recording.is_torn,
                "as of {commit}: {}",
                findings(&report)
            );
        }
        // If the commit that overwrote the schema also altered it, nothing shows what it was.
        let is_borrowed = report.assessment.findings.iter().any(|it| it.code == Code::SchemaBorrowed);
        let has_moved = self.recording.first_to_write_page_1().is_some_and(|kind| *kind != Kind::Rows);
        let is_altered = is_borrowed && (has_moved || Model::of(&found).schema != self.models[commit].schema);
        for (name, table) in found.tables.iter().filter(|(name, _)| name.starts_with('t') && !is_altered) {
            let is_true = |row| truth.tables.get(name).is_some_and(|it| it.rows.contains(row));
            let (wrong, told) =
                (table.rows.iter().filter(|row| !is_true(row)).count(), &report.assessment.tables[name]);
            assert!(wrong as u64 <= told.noted_rows, "as of {commit}: {wrong} wrong in {name}{}", findings(&report));
            let is_whole = truth.tables.get(name) == Some(table);
            assert!(is_whole || told.status != sqlite_rescue::TableStatus::Complete, "as of {commit}: {name}");
        }
        report.complete
    }

    fn check_counts(&self) {
        assert_eq!(self.commits.len(), self.count());
        for (commit, states) in self.commits.iter().zip(self.models.windows(2)).filter(|(it, _)| it.complete) {
            let (before, after) = (&states[0], &states[1]);
            let listed = |side: fn(&undo::SchemaChange) -> &Option<String>| -> BTreeSet<_> {
                commit.schema.iter().filter(|it| !it.internal).filter_map(|it| side(it).clone()).collect()
            };
            assert_eq!(listed(|it| &it.before), &before.schema - &after.schema, "{commit:?}");
            assert_eq!(listed(|it| &it.after), &after.schema - &before.schema, "{commit:?}");
            let kind = &self.recording.commits[commit.commit as usize - 1].0;
            for id in before.tables.keys().chain(after.tables.keys()).filter(|_| *kind != Kind::Migration) {
                let (old, new) = (before.tables.get(id), after.tables.get(id));
                let rows = changes(old, new);
                let [inserted, deleted] =
                    [rows.iter().filter(|it| it.1.is_none()).count(), rows.iter().filter(|it| it.2.is_none()).count()];
                let told = commit.tables.get(&new.or(old).unwrap().name).copied().unwrap_or_default();
                assert_eq!([told.inserted, told.deleted], [inserted as u64, deleted as u64], "{commit:?}");
                let has_other_columns = old.zip(new).is_some_and(|(old, new)| old.columns != new.columns);
                assert!(has_other_columns || told.updated as usize == rows.len() - inserted - deleted, "{commit:?}");
            }
        }
    }

    fn undo(&self, commits: &[usize]) -> (Report, Contents) {
        let mut options = UndoOptions::default();
        options.salvage = self.scene.options();
        options.commits = commits.iter().map(|&commit| commit as u32).collect();
        let report = undo::undo(&self.scene.source, &options, &()).unwrap();
        (report, contents(&self.scene.output()))
    }

    /// Undoing all from one commit on must lead to the state before it. Returns whether that was called complete.
    fn check_undo_from(&self, first: usize, must_be_complete: bool) -> bool {
        let (report, found) = self.undo(&(first..=self.count()).collect::<Vec<_>>());
        assert!(report.complete || !must_be_complete, "undo from {first}{}", findings(&report));
        if report.complete {
            let difference = Model::of(&found).difference(&self.models[first - 1]);
            assert_eq!(difference, None, "undo from {first}{}", findings(&report));
            assert_eq!(counters(&found), counters(&self.recording.states[first - 1]), "undo from {first}");
        }
        report.complete
    }

    /// `None` where the model has no rule: after a later change of the same definition, or of the rowids.
    fn expected(&self, commits: &[usize]) -> Option<Undone> {
        let mut undone = Undone::new(self.models.last().unwrap());
        for &commit in commits.iter().rev() {
            let (before, since) = (&self.models[commit - 1], &self.models[commit..]);
            let mut later = self.recording.commits[commit..].iter().map(|it| &it.0);
            let renumbers = later.clone().any(|it| *it == Kind::Vacuum);
            let is_plain = |(id, table): (&String, &super::model::Table)| {
                table.has_plain_rowid() && Some(table) != since[0].tables.get(id)
            };
            match &self.recording.commits[commit - 1].0 {
                _ if renumbers && before.tables.iter().any(is_plain) => return None,
                Kind::Rows => undone.reverse_rows(before, &since[0]),
                kind @ Kind::Definition(id) if !later.any(|it| it == kind || *it == Kind::Migration) => {
                    undone.reverse_definition(id, before, since);
                }
                _ => return None,
            }
        }
        undone.settle_unique_keys();
        Some(undone)
    }

    /// Returns whether it had a conflict, if the model has a rule.
    fn check_undo(&self, commits: &[usize]) -> Option<bool> {
        let (report, found) = self.undo(commits);
        let context = format!("undo {commits:?}{}", findings(&report));
        assert!(report.verified, "{context}");
        let (expected, mut model) = (self.expected(commits)?, Model::of(&found));
        for (id, rows) in expected.moved.iter().filter(|(_, rows)| !rows.is_empty()) {
            let table = &mut model.tables.get_mut(id).unwrap().rows;
            let moved: Vec<_> =
                table.extract_if(.., |key, _| !expected.model.tables[id].rows.contains_key(key)).collect();
            assert_eq!(moved.iter().map(|it| &it.1).collect::<Vec<_>>(), rows.iter().collect::<Vec<_>>(), "{context}");
        }
        assert_eq!(model.difference(&expected.model), None, "{context}");
        assert_eq!(report.complete, !expected.has_conflict, "{context}");
        let is_told = report.assessment.findings.iter().any(|it| it.code == Code::UndoConflict);
        assert_eq!(is_told, expected.has_conflict, "{context}");
        let today = counters(self.recording.states.last().unwrap());
        let after_undone = counters(&self.recording.states[commits[commits.len() - 1]]);
        for (table, counter) in counters(&found).into_iter().filter(|_| commits.iter().all(|&it| it < self.count())) {
            let has_gone_on = after_undone.get(&table) < today.get(&table);
            assert!(!has_gone_on || Some(&counter) >= today.get(&table), "{context}");
        }
        Some(expected.has_conflict)
    }
}

/// The rowid after which each AUTOINCREMENT table goes on, by its identity. An UPDATE can put a row above the counter.
fn counters(contents: &Contents) -> BTreeMap<String, Key> {
    let rows = contents.tables.get("sqlite_sequence").into_iter().flat_map(|table| &table.rows);
    rows.map(|row| {
        let [Value::Text(name), Value::Integer(counter)] = &row.values[..] else { panic!("{row:?}") };
        let name = String::from_utf8_lossy(name);
        let keys = contents.tables.get(&*name).into_iter().flat_map(|it| &it.rows).map(|row| row.key.clone());
        (identity(&name), keys.fold(Key::Rowid(*counter), Key::max))
    })
    .collect()
}

/// A WAL can look checkpointed without being so, when it logs a page as it was. That must stay rare.
#[test]
fn every_state_of_a_wal_is_exact() {
    let (mut states, mut doubted) = (0, Vec::new());
    for case in cases(20, &[], Log::Wal) {
        case.check_counts();
        states += case.count() + 1;
        doubted.extend((0..=case.count()).filter(|&commit| !case.check_state(commit)).map(|it| (case.seed, it)));
    }
    println!("{states} states; not called complete: {doubted:?}");
    assert!(doubted.len() * 30 <= states);
}

#[test]
fn an_undo_equals_the_model() {
    let mut outcomes = BTreeMap::<_, u32>::new();
    for case in cases(20, &[105, 124, 134, 157, 336, 485, 567, 577], Log::Wal)
        .filter(|case| case.commits.iter().all(|it| it.complete))
    {
        let mut choices = Choices::seeded(case.seed);
        let of_rows = (1..=case.count()).filter(|&commit| case.recording.commits[commit - 1].0 == Kind::Rows);
        let mut several = choices.several(3, of_rows);
        several.sort_unstable();
        for commits in (1..=case.count()).map(|commit| vec![commit]).chain([several]).filter(|it| !it.is_empty()) {
            *outcomes.entry(case.check_undo(&commits)).or_default() += 1;
        }
        case.check_undo_from(choices.within(1..=case.count()), true);
    }
    println!("by whether the model has a conflict: {outcomes:?}");
    assert!(outcomes[&Some(false)] > outcomes[&Some(true)]);
}

#[test]
fn what_a_checkpoint_has_overwritten_is_never_called_complete() {
    let mut verdicts = BTreeMap::<_, u32>::new();
    for case in cases(15, &[397, 628, 641, 944, 1106], Log::CheckpointedWal) {
        case.check_counts();
        (0..=case.count()).for_each(|commit| *verdicts.entry(case.check_state(commit)).or_default() += 1);
        case.check_undo_from(Choices::seeded(case.seed).within(1..=case.count()), false);
    }
    println!("states by whether they were complete: {verdicts:?}");
    assert_eq!(verdicts.len(), 2);
}

#[test]
fn the_last_transaction_of_a_persistent_journal_is_a_commit() {
    for case in cases(25, &[117, 809, 1363, 2112, 2623], Log::PersistentJournal) {
        case.check_counts();
        let is_whole = [case.commits[0].complete, case.check_state(0), case.check_state(1)];
        assert!(is_whole == [true; 3] || case.recording.has_shrunk, "{is_whole:?} {:?}", case.commits);
        case.check_undo_from(1, !case.recording.has_shrunk);
    }
}
