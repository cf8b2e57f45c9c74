//! The fuzzer's structure-aware target. If `RESCUE_KEEP` names a folder, that gets the wreck and the healthy file.

use std::path::PathBuf;

use sqlite_rescue_testkit::{Choices, Damage, Ending, Promise, Script, Truth, Wreck, judge};

use super::drive::Harness;

/// Builds a database from the fuzzer's choices, damages it, and holds the salvage against the known contents.
pub fn promises(bytes: &[u8]) {
    let mut choices = Choices::from_bytes(bytes);
    let (damage, ending) = match choices.below(3) {
        0 => (Vec::new(), choices.among(&Ending::ALL)),
        count => Damage::random(count, &mut choices),
    };
    let (mut aim, script) = (choices.fork(), Script::random(&mut choices));
    // These choices come last, so that they leave the meaning of the earlier bytes alone.
    let script = if choices.one_in(3) { Script::small(&mut choices) } else { script };
    let misplaced = choices.one_in(4).then(|| choices.among(&Damage::misplaced_pages()));
    let damage: Vec<_> = misplaced.into_iter().chain(damage).collect();
    let truth = Truth::build(&script, ending);
    let wreck = Wreck::new(&truth, &damage, &mut aim);
    if let Some(folder) = std::env::var_os("RESCUE_KEEP").map(PathBuf::from) {
        wreck.files.write(&folder);
        std::fs::write(folder.join("truth.db"), &truth.image).unwrap();
    }
    // Without a main file or a byte of any log, the path is simply wrong, which is no refusal of content.
    if wreck.files.main.is_none() && wreck.files.named().all(|(_, bytes)| bytes.is_empty()) {
        return;
    }
    let (harness, context) = (Harness::new(&wreck.files), format!("{:?}, {ending:?}", wreck.applied));
    let Some(report) = harness.salvage(false) else {
        return assert!(wreck.survives.values().flatten().all(|survives| !survives), "{context}: refused");
    };
    let verdict = judge(&truth, &wreck, &harness.output(), &serde_json::to_value(&report).unwrap());
    let sqlite_objects = verdict.broken.iter().any(|breach| breach.promise == Promise::SoundOutput);
    let needs_reindex = report.assessment.findings.iter().any(|it| it.code == sqlite_rescue::Code::IndexUnproven);
    assert!(!(report.verified && sqlite_objects) || needs_reindex, "{context}: verified, but {verdict}");
    let is_noticeable = wreck.applied.iter().all(is_to_structure_alone);
    assert!(!(report.complete && is_noticeable) || verdict.broken.is_empty(), "{context}: complete, but {verdict}");
    assert!(report.complete || !wreck.applied.is_empty(), "{context}: undamaged, but not complete");
}

/// Whether the damage changes no value and mixes no moments. The property test covers the other kinds.
fn is_to_structure_alone(damage: &Damage) -> bool {
    use Damage::*;
    let is_stale = matches!(damage, StaleIndex | StaleSearch | StaleWal | StaleJournal);
    let removes_pages = matches!(
        damage,
        Leaves { .. } | OverflowLink | PageCopy | Truncation { .. } | Encrypted | MissingMain | EmptyMain
    );
    (damage.traits().lossless && !is_stale) || removes_pages
}
