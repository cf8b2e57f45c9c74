//! The parsers, the scan and the writer, each alone: `cargo bench --features workloads --bench parts`.

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use sqlite_rescue::workloads::{self, Subject};
use sqlite_rescue_testkit::{Choices, Damage, Ending, Fill, Script, Settings, Truth, Wreck};
use tempfile::NamedTempFile;

const NARROW: &str = "
    CREATE TABLE t(id INTEGER PRIMARY KEY, sensor INTEGER, taken REAL, reading TEXT);
    CREATE INDEX t_sensor ON t(sensor, taken);
    WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT 100000)
    INSERT INTO t SELECT id, id * 7919 % 1000, 1.7e9 + id / 3.1, 'level ' || id % 977 FROM ids";

fn chat(ending: Ending) -> Truth {
    Truth::build(&Script::chat(Settings::default(), 300), ending)
}

fn subjects() -> [(&'static str, Vec<u8>); 3] {
    let narrow = Truth::from_sql(Settings::default(), NARROW);
    let wreck = Wreck::new(&narrow, &[Damage::InteriorPages(Fill::Zeros)], &mut Choices::seeded(1));
    [("narrow", narrow.image), ("no interior pages", wreck.files.main.unwrap()), ("chat", chat(Ending::Closed).image)]
}

fn parsers(criterion: &mut Criterion) {
    let (narrow, logged) = (Truth::from_sql(Settings::default(), NARROW).image, chat(Ending::PendingWal));
    let (schema, wal) = (logged.contents.schema_sql(), logged.files.wal.unwrap());
    let journal = chat(Ending::HotJournal).files.journal.unwrap();
    let cases: [(_, _, &dyn Fn() -> usize); 4] = [
        ("pages", narrow.len(), &|| workloads::parse_pages(&narrow, 4096)),
        ("wal", wal.len(), &|| workloads::parse_wal(&wal)),
        ("journal", journal.len(), &|| workloads::parse_journal(&journal)),
        ("schema", schema.len(), &|| workloads::parse_schema(&schema)),
    ];
    let mut group = criterion.benchmark_group("parse");
    for (name, bytes, parse) in cases {
        assert!(parse() > 0, "{name} has nothing to parse");
        group.throughput(Throughput::Bytes(bytes as u64)).bench_function(name, |bencher| bencher.iter(parse));
    }
}

fn stages(criterion: &mut Criterion) {
    for (name, image) in subjects() {
        let mut group = criterion.benchmark_group(name);
        group.sample_size(20).throughput(Throughput::Bytes(image.len() as u64));
        let subject = Subject::new(image).unwrap();
        group.bench_function("survey", |bencher| bencher.iter(|| subject.survey().unwrap()));
        group.bench_function("survey and plan", |bencher| bencher.iter(|| subject.plan().unwrap()));
        group.bench_function("write and check", |bencher| {
            let empty = || NamedTempFile::new().unwrap();
            bencher.iter_batched_ref(empty, |file| subject.write(file.path()).unwrap(), BatchSize::PerIteration)
        });
    }
}

criterion_group!(benches, parsers, stages);
criterion_main!(benches);
