use std::collections::BTreeSet;

use sqlite_rescue_testkit::{Choices, Damage, Ending, Fill, Scenario, Script, Truth, Wreck};

#[test]
fn a_seed_always_gives_the_same_wreck() {
    let mut kinds = BTreeSet::new();
    for seed in 0..30 {
        let [first, second] = [seed; 2].map(Scenario::seeded).map(|it| it.wreck(&it.truth().unwrap()));
        assert!(first.files == second.files, "seed {seed}");
        kinds.extend(first.applied.iter().map(Damage::name));
    }
    assert!(kinds.contains("TwoWriters") && kinds.contains("NewHead"), "{kinds:?}");
}

#[test]
fn small_tables_are_empty_or_have_a_few_leaves() {
    let mut leaves = BTreeSet::new();
    for seed in 0..20 {
        let truth = Truth::build(&Script::small(&mut Choices::seeded(seed)), Ending::Closed);
        let pages = |name| truth.layout.rows[name].iter().map(|row| row.page).collect::<BTreeSet<_>>().len();
        leaves.extend(truth.contents.data_tables().map(|(name, _)| pages(name)));
    }
    assert!(leaves.is_superset(&BTreeSet::from([0, 1, 2, 3])), "{leaves:?}");
}

#[test]
fn shrinking_keeps_only_what_the_failure_needs() {
    let leaves = Damage::Leaves { table: None, count: 1, fill: Fill::Zeros };
    let damage = vec![Damage::CustomMagic, leaves, Damage::FreelistForgotten];
    let scenario = Scenario { damage, ending: Ending::Closed, ..Scenario::basic(1) };
    let loses_a_row = |_: &Truth, wreck: &Wreck| wreck.survives.values().flatten().any(|survives| !survives);
    let smallest = scenario.shrink(1000, loses_a_row);
    let truth = smallest.truth().unwrap();
    assert!(loses_a_row(&truth, &smallest.wreck(&truth)));
    let rows: Vec<_> = truth.contents.data_tables().map(|(_, table)| table.rows.len()).collect();
    assert_eq!((&smallest.damage[..], &rows[..]), (&[leaves][..], &[1][..]), "{smallest}");
}
