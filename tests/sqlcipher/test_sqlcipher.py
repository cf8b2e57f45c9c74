"""Files that real SQLCipher wrote are damaged and salvaged, and real SQLCipher reads the outputs."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import tempfile
import unittest
from pathlib import Path

import sqlcipher3

BINARY = os.environ["RESCUE_BINARY"]
FLIPS = int(os.environ.get("RESCUE_FLIPS", "60"))
PASSPHRASE = "correct horse's b\u00e4ttery"
RAW = "x'" + "5a17" * 16 + "'"
SECRET = "confidential"
ROWS = 600


def text(number):
    return f"{SECRET} {number} " + "." * (6000 if number % 150 == 0 else 40 + number % 50)


class Store:
    """An application's encrypted database in a folder of its own."""

    def __init__(self, case, key, preset=4, pragmas="", options=()):
        self.folder = Path(tempfile.mkdtemp())
        case.addCleanup(shutil.rmtree, self.folder)
        self.case, self.key, self.options = case, key, list(options)
        self.pragmas = f"PRAGMA cipher_compatibility = {preset}; {pragmas}"
        (self.folder / "key").write_text(key + "\n")
        db = self.open("app.db")
        db.executescript(
            "CREATE TABLE notes(id INTEGER PRIMARY KEY, day INT, body TEXT); CREATE INDEX by_day ON notes(day);"
            "CREATE TABLE tags(name TEXT PRIMARY KEY, uses INT) WITHOUT ROWID; INSERT INTO tags VALUES ('a', 1);"
        )
        self.add(db, range(1, ROWS + 1))
        self.size = int(db.execute("PRAGMA page_size").fetchone()[0])
        db.close()
        self.bytes = (self.folder / "app.db").read_bytes()
        # This SQLCipher has no dbstat, so the map of the healthy file says where to aim.
        pages = map(json.loads, self.run("dump app.db --map --json").splitlines())
        self.pages = [(it["page"], it["kind"], it["cells"] or 0) for it in pages if it["owner"] == "notes"]

    def open(self, name):
        db = sqlcipher3.connect(self.folder / name, isolation_level=None)
        db.executescript(f'PRAGMA key = "{self.key}"; PRAGMA cipher_log_level = NONE; {self.pragmas}')
        db.execute("PRAGMA synchronous = OFF")
        return db

    def add(self, db, numbers):
        db.execute("BEGIN")
        db.executemany("INSERT INTO notes VALUES (?, ?, ?)", [(n, n % 7, text(n)) for n in numbers])
        db.execute("COMMIT")

    def copy(self, name):
        for suffix in ["", "-wal", "-journal"]:
            if (self.folder / f"app.db{suffix}").exists():
                shutil.copy(self.folder / f"app.db{suffix}", self.folder / f"{name}{suffix}")

    def run(self, line, status=(0,), key=("--key-file", "key")):
        command = [BINARY, *line.split(), *key, *self.options]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        said = done.stdout + done.stderr
        self.case.assertIn(done.returncode, status, said)
        self.case.assertNotIn(self.key.strip("x'"), said)
        return said

    def read(self, name):
        """The rows that have no note, after SQLCipher's own checks."""
        db = self.open(name)
        self.case.assertEqual(db.execute("PRAGMA cipher_integrity_check").fetchall(), [])
        self.case.assertEqual(db.execute("PRAGMA integrity_check").fetchall(), [("ok",)])
        rows = {row[0]: row for row in db.execute("SELECT * FROM notes")}
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'salvage_notes'").fetchall():
            for (rowid,) in db.execute("SELECT row_id FROM salvage_notes WHERE table_name = 'notes'"):
                rows.pop(rowid, None)
        db.close()
        return rows

    def salvage(self, damaged=None, more="", rows=ROWS):
        """Checks that nothing is untrue or in the clear, and returns the report and how many rows are not exact."""
        if damaged is not None:
            (self.folder / "bad.db").write_bytes(damaged)
        self.run(f"salvage bad.db --output out.db --allow-partial --overwrite {more}", status=(0, 2, 3))
        report = json.loads((self.folder / "out.db.recovery.json").read_text())
        found = self.read("out.db")
        self.case.assertTrue(report["verified"])
        self.case.assertEqual([n for n, row in found.items() if row != (n, n % 7, text(n))], [])
        self.case.assertTrue(len(found) == rows or not report["complete"])
        for path in self.folder.iterdir():
            self.case.assertNotIn(SECRET.encode(), path.read_bytes(), path)
        return report, rows - len(found)

    def put(self, at, new):
        return self.bytes[:at] + new + self.bytes[at + len(new) :]

    def damage(self):
        """Each kind of damage, with the most rows that it may cost."""
        size, noise = self.size, random.Random(1).randbytes
        leaves = [((page - 1) * size, cells) for page, kind, cells in self.pages if kind == "table_leaf"]
        (leaf, cells), (other, other_cells), most = leaves[2], leaves[5], max(cells for _, cells in leaves)
        root, overflow = [
            next((page - 1) * size for page, kind, _ in self.pages if kind == wanted)
            for wanted in ["table_interior", "overflow"]
        ]
        swapped = bytearray(self.put(leaf, self.bytes[other : other + size]))
        swapped[other : other + size] = self.bytes[leaf : leaf + size]
        return {
            "none": (self.bytes, 0),
            "zeroed root": (self.put(root, bytes(size)), 0),
            "noise over the root": (self.put(root, noise(size)), 0),
            "swapped pages": (bytes(swapped), 0),
            "line ends": (self.bytes.replace(b"\n", b"\r\n"), 0),
            "bytes before the file": (noise(100) + self.bytes, 0),
            "bytes after the file": (self.bytes + noise(700), 0),
            "zeroed leaf": (self.put(leaf, bytes(size)), cells),
            "noise over a leaf": (self.put(leaf, noise(size)), cells),
            "zeroed run": (self.put(leaf, bytes(3 * size)), 3 * most),
            "zeroed overflow page": (self.put(overflow, bytes(size)), 1),
            "torn sector": (self.put(leaf + 512, bytes(512)), cells),
            "stray write": (self.put(leaf + 300, b"HTTP/1.1 200 OK\r\n"), cells),
            "one leaf over another": (self.put(other, self.bytes[leaf : leaf + size]), other_cells),
            "inserted bytes": (self.bytes[: leaf + 700] + noise(37) + self.bytes[leaf + 700 :], cells),
            "removed bytes": (self.bytes[: leaf + 700] + self.bytes[leaf + 737 :], cells),
            "cut off": (self.bytes[: -size - 100], 2 * most),
        }


class Damage(unittest.TestCase):
    def takes_every_kind(self, key, preset):
        store = Store(self, key, preset)
        for name, (damaged, cost) in store.damage().items():
            with self.subTest(name):
                report, lost = store.salvage(damaged)
                self.assertLessEqual(lost, cost)
                self.assertTrue(report["complete"] or cost > 0)
                self.assertEqual(report["source"]["page_checks"]["method"], "hmac")

    def test_preset_4_with_a_passphrase(self):
        self.takes_every_kind(PASSPHRASE, 4)

    def test_preset_4_with_a_raw_key(self):
        self.takes_every_kind(RAW, 4)

    def test_preset_3_with_a_passphrase(self):
        self.takes_every_kind(PASSPHRASE, 3)

    def test_preset_3_with_a_raw_key(self):
        self.takes_every_kind(RAW, 3)

    def test_no_flipped_bit_passes_unnoticed(self):
        for preset in [3, 4]:
            store, choices = Store(self, RAW, preset), random.Random(preset)
            for _ in range(FLIPS // 2):
                at = choices.randrange(len(store.bytes))
                with self.subTest(preset=preset, at=at):
                    _, lost = store.salvage(store.put(at, bytes([store.bytes[at] ^ 1 << choices.randrange(8)])))
                    self.assertLessEqual(lost, max(cells for _, _, cells in store.pages))

    def test_a_backup_mends_a_failed_page(self):
        store = Store(self, RAW)
        report, lost = store.salvage(store.damage()["torn sector"][0], "--backup app.db")
        self.assertEqual((report["complete"], lost, report["source"]["page_checks"]["mended"]), (True, 0, 1))

    def test_a_lost_salt_comes_from_a_backup_or_the_user_and_a_raw_key_needs_none(self):
        store = Store(self, PASSPHRASE, 3)
        for more in ["--backup app.db", f"--cipher salt={store.bytes[:16].hex()}"]:
            self.assertEqual(store.salvage(store.put(0, bytes(16)), more)[1], 0)
        self.assertIn("--cipher salt=HEX", store.run("inspect bad.db", status=(1,)))
        store = Store(self, RAW)
        self.assertEqual(store.salvage(store.put(0, bytes(16)))[1], 0)

    def test_rows_of_an_unnamed_table_stay_out_of_the_report(self):
        store = Store(self, RAW)
        (store.folder / "bad.db").write_bytes(store.bytes[:16] + bytes(store.size - 16) + store.bytes[store.size :])
        said = store.run("salvage bad.db --output out.db --allow-partial", status=(3,))
        report = (store.folder / "out.db.recovery.json").read_text()
        self.assertIn("recovered_1", report)
        self.assertNotIn(SECRET, said + report)

    def test_a_lost_first_page_with_a_backup(self):
        store = Store(self, PASSPHRASE, 3)
        self.assertEqual(store.salvage(store.put(0, bytes(store.size)), "--schema app.db")[1], 0)


class Logs(unittest.TestCase):
    def with_wal(self, preset=4):
        store = Store(self, RAW, preset)
        db = store.open("app.db")
        db.execute("PRAGMA journal_mode = WAL")
        store.add(db, range(ROWS + 1, ROWS + 51))
        self.addCleanup(db.close)
        return store, db

    def test_commits_in_the_wal_come_back(self):
        # SQLCipher's change counter is random, so a WAL's is below the main file's half of the time.
        for _ in range(8):
            store, _ = self.with_wal()
            store.copy("bad.db")
            report, lost = store.salvage(rows=ROWS + 50)
            self.assertEqual((report["complete"], lost), (True, 0))
            self.assertEqual(store.open("out.db").execute("PRAGMA journal_mode").fetchone(), ("wal",))

    def test_a_commit_whose_journal_is_still_hot_is_rolled_back(self):
        for _ in range(6):
            store = Store(self, RAW)
            db = store.open("app.db")
            db.executescript("PRAGMA journal_mode = PERSIST; PRAGMA cache_size = 2")
            db.executescript("BEGIN; UPDATE notes SET body = upper(body)")
            header = (store.folder / "app.db-journal").read_bytes()[:28]
            db.execute("COMMIT")
            db.close()
            store.copy("bad.db")
            journal = store.folder / "bad.db-journal"
            journal.write_bytes(header + journal.read_bytes()[28:])
            report, lost = store.salvage()
            self.assertEqual((report["complete"], lost), (True, 0))

    def test_a_spoiled_frame_is_not_passed_over(self):
        store, _ = self.with_wal()
        store.copy("bad.db")
        log = bytearray((store.folder / "bad.db-wal").read_bytes())
        log[32 + 2 * (24 + store.size) + 1000] ^= 0xFF
        (store.folder / "bad.db-wal").write_bytes(log)
        self.assertLessEqual(store.salvage(rows=ROWS + 50)[1], 100)

    def test_a_changed_page_number_or_padding_in_a_frame_costs_nothing(self):
        store, _ = self.with_wal(preset=3)
        frame = 24 + store.size
        for at in [32 + frame + 3, 32 + 2 * frame - 5]:
            store.copy("bad.db")
            log = bytearray((store.folder / "bad.db-wal").read_bytes())
            log[at] ^= 1
            (store.folder / "bad.db-wal").write_bytes(log)
            report, lost = store.salvage(rows=ROWS + 50)
            self.assertEqual((report["complete"], lost), (True, 0))

    def test_a_hot_journal_is_rolled_back(self):
        store = Store(self, RAW)
        db = store.open("app.db")
        db.executescript("PRAGMA cache_size = 2; BEGIN; UPDATE notes SET body = upper(body)")
        store.copy("bad.db")
        db.close()
        self.assertNotEqual((store.folder / "bad.db").read_bytes(), store.bytes)
        report, lost = store.salvage()
        self.assertEqual((report["complete"], lost), (True, 0))

    def test_history_and_undo(self):
        store, db = self.with_wal()
        db.execute("DELETE FROM notes WHERE id <= 100")
        store.copy("bad.db")
        commits = [json.loads(line) for line in store.run("history bad.db --json").splitlines()]
        self.assertEqual(commits[-1]["tables"]["notes"]["deleted"], 100)
        store.run(f"undo bad.db --commit {len(commits)} --output out.db")
        self.assertEqual(store.open("out.db").execute("SELECT count(*) FROM notes").fetchone(), (ROWS + 50,))


class Settings(unittest.TestCase):
    def test_other_presets_and_settings(self):
        for preset, pragmas, options in [
            (1, "", []),
            (2, "", []),
            (3, "PRAGMA cipher_page_size = 4096;", []),
            (4, "PRAGMA cipher_page_size = 16384; PRAGMA kdf_iter = 1000;", ["--cipher", "kdf_iter=1000"]),
            (
                3,
                f"PRAGMA cipher_plaintext_header_size = 32; PRAGMA cipher_salt = \"x'{'07' * 16}'\";",
                ["--cipher", f"salt={'07' * 16}"],
            ),
        ]:
            with self.subTest(preset=preset, pragmas=pragmas):
                store = Store(self, PASSPHRASE, preset, pragmas, options)
                store.run("salvage app.db --output out.db")
                self.assertEqual(store.open("out.db").execute("SELECT count(body) FROM notes").fetchone(), (ROWS,))

    def test_a_missing_or_wrong_key_is_named(self):
        store = Store(self, PASSPHRASE, 3)
        self.assertIn("--key-file", store.run("salvage app.db", status=(1,), key=()))
        (store.folder / "key").write_text("another")
        self.assertIn("wrong key", store.run("salvage app.db", status=(1,)))

    def test_key_files_as_editors_save_them(self):
        store = Store(self, PASSPHRASE, 3)
        for encoding, end in [("utf-8", ""), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]:
            (store.folder / "key").write_bytes((PASSPHRASE + end).encode(encoding))
            self.assertIn("No damage", store.run("inspect app.db"))


class Commands(unittest.TestCase):
    def test_decrypt_gives_a_plain_file(self):
        store = Store(self, RAW)
        store.run("salvage app.db --decrypt --output plain.db")
        self.assertEqual(
            sqlite3.connect(store.folder / "plain.db").execute("SELECT count(*) FROM notes").fetchone(), (ROWS,)
        )

    def test_the_output_has_fresh_ivs(self):
        store = Store(self, RAW)
        store.run("salvage app.db --output a.db")
        store.run("salvage app.db --output b.db")
        files = [(store.folder / name).read_bytes() for name in ["a.db", "b.db"]]
        ivs = [file[end - 80 : end - 64] for file in files for end in range(4096, len(file) + 1, 4096)]
        self.assertEqual(len(set(ivs)), len(ivs))

    def test_snapshot_rank_salvage_and_install(self):
        store = Store(self, RAW)
        store.copy("old.db")
        (store.folder / "app.db").write_bytes(store.damage()["zeroed root"][0])
        self.assertIn("--key-file key", store.run("snapshot app.db --dest snapshots"))
        self.assertIn("old.db", store.run("rank app.db old.db"))
        store.run("salvage app.db --output out.db")
        done = json.loads(store.run("install out.db --over app.db --json --dry-run", key=()))
        self.assertIsNone(done["alarm"])
        self.assertIn("Without its key", " ".join(done["warnings"]))
        self.assertEqual(json.loads(store.run("install out.db --over app.db --json"))["given_up"], [])
        self.assertEqual(len(store.read("app.db")), ROWS)

    def test_merge_keeps_the_key_and_refuses_to_leak_into_a_plain_file(self):
        store = Store(self, RAW)
        store.copy("other.db")
        store.add(store.open("other.db"), [ROWS + 1])
        store.run("merge app.db other.db --output out.db")
        self.assertEqual(store.open("out.db").execute("SELECT count(*) FROM notes").fetchone(), (ROWS + 1,))
        store.run("salvage app.db --decrypt --output plain.db")
        self.assertIn("--decrypt", store.run("merge plain.db other.db --output leak.db", status=(1,)))

    def test_no_file_gets_values_in_the_clear(self):
        store = Store(self, RAW)
        store.open("app.db").executescript("PRAGMA secure_delete = OFF; DELETE FROM notes WHERE id < 300")
        store.run("carve app.db --format sqlite --output carved.db")
        self.assertGreater(store.open("carved.db").execute("SELECT count(*) FROM notes").fetchone()[0], 50)
        for line in ["carve app.db --format csv --output c.csv", "carve app.db --blobs blobs"]:
            self.assertIn("--decrypt", store.run(line, status=(1,)))
        store.run("postmortem app.db --output page.html")
        self.assertIn(SECRET, store.run("dump app.db --page 6"))
        for path in store.folder.iterdir():
            self.assertNotIn(SECRET.encode(), path.read_bytes(), path)


if __name__ == "__main__":
    unittest.main()
