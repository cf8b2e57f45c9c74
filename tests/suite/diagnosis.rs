//! Each cause is named where it applies, alone, and never on a healthy file.

use sqlite_rescue::{Incident, RecoveryOptions};
use sqlite_rescue_testkit::corpus::{Expected, cases};
use sqlite_rescue_testkit::{Choices, Damage, Ending, Files, Fill, PageKind, Script, Settings, Truth, Wreck};

use crate::common::Scene;

fn incidents(files: &Files) -> Vec<Incident> {
    let scene = Scene::new(files);
    sqlite_rescue::inspect(&scene.source, &RecoveryOptions::default(), &()).unwrap().assessment.incidents
}

fn causes(files: &Files) -> Vec<String> {
    incidents(files).into_iter().map(|incident| incident.cause).collect()
}

fn store() -> Truth {
    Truth::build(&Script::chat(Settings::with_page_size(1024), 40), Ending::Closed)
}

#[test]
fn each_stored_case_has_its_one_cause() {
    let wrong = cases().into_iter().filter_map(|case| {
        let folder = std::path::Path::new("corpus").join(case.name);
        let expected = Some(Expected::read(&folder).unwrap()).filter(|it| !it.refused)?;
        let scene = Scene::new(&Files::read(&folder));
        let report = scene.salvage(&scene.options()).unwrap();
        let found = Vec::from_iter(report.assessment.incidents.into_iter().map(|incident| incident.cause));
        let right = expected.cause.map_or(found.len() == usize::from(expected.damaged), |cause| found == [cause]);
        (!right).then_some((case.name, found))
    });
    assert_eq!(Vec::from_iter(wrong), []);
}

#[test]
fn healthy_files_have_no_incident() {
    for seed in 0..24 {
        let ending = Ending::ALL[seed as usize % Ending::ALL.len()];
        let truth = Truth::build(&Script::random(&mut Choices::seeded(seed)), ending);
        assert_eq!(incidents(&truth.files), [], "seed {seed}");
    }
}

#[test]
fn what_lies_on_a_page_names_the_cause() {
    let truth = store();
    let fills = [
        (Fill::LogText, "stray-write"),
        (Fill::TlsRecord, "stray-write"),
        (Fill::Zeros, "zeroed-run"),
        (Fill::Noise, "overwritten"),
        (Fill::Ones, "overwritten"),
    ];
    for (seed, (fill, cause)) in (0..3).flat_map(|seed| fills.map(|it| (seed, it))) {
        for damage in [Damage::Leaves { table: Some("messages"), count: 2, fill }, Damage::Header(fill)] {
            let wreck = Wreck::new(&truth, &[damage], &mut Choices::seeded(seed));
            let found = incidents(&wreck.files);
            assert_eq!(Vec::from_iter(found.iter().map(|it| &it.cause)), [cause], "{damage:?}, seed {seed}");
            assert!(!format!("{found:?}").contains("worker"), "the bytes on a page stay out of the report");
        }
    }
}

#[test]
fn a_partly_encrypted_file_is_named() {
    let truth = store();
    let pages = truth.layout.pages.len();
    let patterns: [&dyn Fn(usize) -> bool; 2] = [&|at| at >= pages / 3, &|at| at > 20 && at % 8 < 4];
    for is_encrypted in patterns {
        let (mut image, mut choices) = (truth.image.clone(), Choices::seeded(1));
        for (_, page) in image.chunks_mut(1024).enumerate().filter(|(at, _)| is_encrypted(*at)) {
            page.copy_from_slice(&Fill::Noise.bytes(1024, &mut choices));
        }
        assert_eq!(causes(&Files::single(&image)), ["encryption"]);
    }
}

#[test]
fn zeros_inside_a_value_are_found_on_their_own_page() {
    let sql = "CREATE TABLE t(a TEXT); INSERT INTO t VALUES(printf('%.20000c', 'x'))";
    let mut truth = Truth::from_sql(Settings::with_page_size(4096), sql);
    let page = truth.layout.pages.iter().find(|page| page.kind == PageKind::Overflow).unwrap().number;
    truth.image[truth.layout.span(page)][1024..3072].fill(0);
    let found = incidents(&Files::single(&truth.image));
    assert_eq!(Vec::from_iter(found.iter().map(|it| (&*it.cause, &*it.pages))), [("zeroed-run", &[page][..])]);
}
