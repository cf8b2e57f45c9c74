//! Databases in archives and images, packed by the system's own programs.

use serde_json::json;

use crate::logs::{PAGE, open};
use crate::redundancy::ask;
use crate::verdict::{ROWS, UNNOTED_ROWS, names};
use crate::workdir::Workdir;

/// `data/state.db` with 300 messages, of which 40 are only in its WAL, and a file that is no database.
fn with_store() -> Workdir {
    let dir = Workdir::new();
    std::fs::create_dir(dir.path("data")).unwrap();
    dir.store_with_wal("data/state.db", 260, 40);
    dir.write("data/notes.txt", "nothing to see\n".repeat(50));
    dir
}

fn pack(dir: &Workdir, script: &str) {
    dir.paste(&format!("set -e; zip() {{ python3 -m zipfile -c \"$@\"; }}; {script}")).exits(0);
}

#[test]
fn each_kind_of_packing_gives_the_database_with_its_wal() {
    let dir = with_store();
    for script in [
        "tar cf packed data",
        "tar czf packed data",
        "tar cJf packed --format=posix data",
        "tar cjf packed --sparse data",
        "zip packed data",
        "tar czf inner data; zip packed inner",
        "tar czf packed data; head -c 4096 /dev/zero >> packed",
    ] {
        pack(&dir, &format!("rm -f packed; {script}"));
        dir.run("salvage packed -o out.db --overwrite").exits(0);
        assert_eq!(dir.messages("out.db"), 300, "{script}");
    }
}

#[test]
fn of_several_databases_one_must_be_named() {
    let dir = with_store();
    dir.store("data/stub.db", 1);
    dir.age("data/stub.db", 48);
    pack(&dir, "tar czf backup.tgz data; cp data/stub.db stub.db; rm -r data");
    dir.run("salvage backup.tgz").exits(1).says("  backup.tgz/data/state.db\n").says("  backup.tgz/data/stub.db\n");
    dir.run("salvage backup.tgz/data/none.db").exits(1).says("no such member");
    for command in [
        "inspect",
        "dump",
        "carve",
        "history",
        "postmortem",
        "salvage",
        "snapshot --dest kept",
        "merge stub.db -o m.db --allow-partial",
    ] {
        dir.run(&format!("{command} backup.tgz/data/state.db")).exits(0);
    }
    dir.run("salvage backup.tgz/data/state.db -o backup.tgz --overwrite").exits(1);
    let ranking = dir.run("rank backup.tgz --json").exits(0).json();
    assert_eq!(ranking["choice"], "backup.tgz/data/state.db");
    assert_eq!(ranking["candidates"][1]["age"]["seconds"].as_i64().unwrap() / 3600, 48);
}

#[test]
fn an_archive_serves_as_a_backup_and_as_a_schema() {
    let dir = Workdir::new();
    dir.store("state.db", 200);
    pack(&dir, "zip backup.zip state.db");
    dir.zero_messages("state.db");
    let mut bytes = dir.read("state.db");
    bytes[..1024].fill(0);
    dir.write("state.db", bytes);
    dir.run("salvage state.db --backup backup.zip -o out.db --allow-partial").exits(3);
    assert_eq!(dir.messages("out.db"), 200);
    dir.run("inspect state.db --schema backup.zip/state.db").exits(3).says("messages");
}

#[test]
fn a_cut_off_archive_gives_what_it_has_and_is_never_complete() {
    let dir = with_store();
    for script in ["tar cf packed data/state.db data/state.db-wal", "zip packed data/state.db data/state.db-wal"] {
        pack(&dir, &format!("rm -f packed; {script}"));
        let whole = dir.read("packed");
        let wal_starts = memchr::memmem::find(&whole, b"state.db-wal").unwrap();
        for len in [wal_starts, wal_starts + 700] {
            dir.write("cut", &whole[..len]);
            dir.run("salvage cut -o out.db --overwrite --allow-partial").exits(3).says("archive");
            assert_eq!(dir.messages("out.db"), 260, "{script} {len}");
        }
    }
}

#[test]
fn names_stay_off_the_disk_and_limits_are_refused() {
    let dir = with_store();
    pack(
        &dir,
        "tar cPf evil.tar --transform 's,data,../../evil,' data; cp data/state.db deep; for n in 1 2 3 4 5 6 7 8 9; do gzip deep; mv deep.gz deep; done",
    );
    dir.write("other.7z", [&b"7z\xbc\xaf\x27\x1c"[..], &[7; 2000]].concat());
    let before = dir.names();
    dir.run("inspect evil.tar").exits(0);
    dir.run("inspect deep").exits(1).says("layers deep");
    dir.run("inspect other.7z").exits(1).says("7z archive");
    assert_eq!(dir.names(), before);

    pack(&dir, "zip locked.zip data/state.db");
    let mut bytes = dir.read("locked.zip");
    let directory = memchr::memmem::rfind(&bytes, b"PK\x01\x02").unwrap();
    [6, directory + 8].into_iter().for_each(|flags| bytes[flags] |= 1);
    dir.write("locked.zip", bytes);
    dir.run("inspect locked.zip").exits(1).says("encrypted");
}

#[test]
fn the_databases_of_an_image_are_never_mixed() {
    let dir = with_store();
    dir.store("second.db", 77);
    let (mut image, mut offsets) = (vec![0x55; 8192], Vec::new());
    for name in ["data/state.db", "second.db", "data/state.db-wal"] {
        offsets.push(image.len());
        image.extend(dir.read(name));
        image.resize(image.len().next_multiple_of(4096) + 4096, 0);
    }
    dir.write("disk.img", image);
    dir.run("carve disk.img").exits(1).says(&format!("disk.img/@{}", offsets[1]));
    for (offset, messages) in offsets.into_iter().zip([300, 77]) {
        let report = dir.run(&format!("salvage disk.img/@{offset} -o out.db --overwrite --json")).exits(0).json();
        assert_eq!(
            (dir.messages("out.db"), &report["source"]["files"][0]["archive"]["path"]),
            (messages, &json!("disk.img"))
        );
        assert_eq!(dir.run(&format!("carve disk.img/@{offset} --json")).exits(0).out, "");
    }
}

#[test]
fn no_row_that_a_changed_bit_of_packed_data_has_garbled_lacks_a_note() {
    let dir = Workdir::new();
    dir.sql("a.db", &names("UPDATE t SET name = name || hex(rowid * 7919)"));
    pack(&dir, "gzip -k a.db");
    let [all, unnoted] = [ROWS, UNNOTED_ROWS].map(|query| query.replace("ifnull(name, 'NULL')", "hex(name)"));
    let (packed, true_rows) = (dir.read("a.db.gz"), ask(&dir.read("a.db"), &all));
    let mut garbled = 0;
    for at in (packed.len() / 3..packed.len() - 8).step_by(97) {
        let mut bytes = packed.clone();
        bytes[at] ^= 4;
        dir.write("bad.gz", bytes);
        dir.run("salvage bad.gz -o out.db --overwrite --allow-partial").exits(3);
        let output = dir.read("out.db");
        garbled += usize::from(ask(&output, &all).iter().any(|row| !true_rows.contains(row)));
        assert_eq!(ask(&output, &unnoted).iter().find(|row| !true_rows.contains(row)), None, "byte {at}");
    }
    assert!(garbled > 5);
}

#[test]
fn a_member_that_has_lost_its_header_and_its_own_still_goes_with_its_wal() {
    let dir = with_store();
    pack(&dir, "tar cf packed data/state.db-wal data/state.db data/notes.txt");
    let mut bytes = dir.read("packed");
    let header = memchr::memmem::find(&bytes, b"data/state.db\0").unwrap();
    bytes[header..header + 1024].fill(0);
    dir.write("packed", bytes);
    dir.run("salvage packed -o out.db --allow-partial").exits(3);
    assert_eq!(dir.messages("out.db"), 300);
}

/// The pieces, each at the start of a block and with a block of other bytes before it.
fn image_of(pieces: &[&[u8]]) -> Vec<u8> {
    let block = |piece: &&[u8]| [&[0x55; 4096], *piece, &vec![0; piece.len().wrapping_neg() % 4096]].concat();
    pieces.iter().flat_map(block).collect()
}

#[test]
fn a_wal_whose_first_piece_has_no_commit_is_missed() {
    let dir = with_store();
    let (main, wal) = (dir.read("data/state.db"), dir.read("data/state.db-wal"));
    dir.write("disk.img", image_of(&[&main, &wal[..512], &vec![0x55; 300 << 10], &wal[512..]]));
    dir.run("salvage disk.img -o out.db --allow-partial").exits(3).says("several pieces");
    assert_eq!(dir.messages("out.db"), 260);
}

#[test]
fn a_wal_beside_a_database_in_pieces_is_named() {
    let dir = with_store();
    let (main, wal) = (dir.read("data/state.db"), dir.read("data/state.db-wal"));
    let pieces = [&main[..1024], &[0; 512], &main[1024..]].concat();
    dir.write("disk.img", image_of(&[&vec![0x55; 200 << 10], &pieces, &wal]));
    dir.run("salvage disk.img -o out.db --allow-partial").exits(3).says("A WAL may belong");
}

#[test]
fn the_first_page_in_a_wal_is_no_database_of_an_image() {
    let dir = Workdir::new();
    let live = open(&dir, "live.db", &names(""));
    live.execute_batch("PRAGMA user_version = 1; INSERT INTO t VALUES ('new')").unwrap();
    let (main, mut wal) = (dir.read("live.db"), dir.read("live.db-wal"));
    // Behind the WAL lies what would be a later page of a database that started with its first frame.
    wal.resize(56 + 4 * PAGE, 0);
    wal.extend(&main[2 * PAGE..3 * PAGE]);
    dir.write("disk.img", image_of(&[&main, &wal]));
    dir.run("salvage disk.img -o out.db").exits(0);
    assert_eq!(ask(&dir.read("out.db"), ROWS).len(), 301);
}

#[test]
fn bytes_behind_a_whole_stream_give_no_row_a_note() {
    let dir = Workdir::new();
    dir.store("a.db", 300);
    pack(&dir, "gzip a.db; echo 'a line of a log' >> a.db.gz");
    let report = dir.run("salvage a.db.gz -o out.db --allow-partial --json").exits(3).json();
    assert_eq!((dir.messages("out.db"), &report["tables"]["messages"]["noted_rows"]), (300, &json!(0)));
}
