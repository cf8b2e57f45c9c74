"""Holds the command as built for another platform against the native one. scripts/check-platforms runs this."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tarfile
import tempfile
import time
import unittest
from contextlib import closing
from pathlib import Path

CORPUS = Path(__file__).resolve().parents[2] / "corpus"
NATIVE = [os.environ["RESCUE_NATIVE"]]
FOREIGN = os.environ["RESCUE_FOREIGN"].splitlines()


def rows(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        db.text_factory = bytes
        tables = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage > 0").fetchall()
        return [(sql, db.execute(f'SELECT * FROM "{name.decode()}"').fetchall()) for name, sql in tables]


class Platform(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def take(self, case):
        for path in self.folder.glob("state.db*"):
            path.unlink()
        shutil.copytree(CORPUS / case, self.folder, dirs_exist_ok=True)

    def start(self, *words, program=FOREIGN):
        return subprocess.run([*program, *words], cwd=self.folder, capture_output=True, stdin=subprocess.DEVNULL)

    def rescue(self, *words, status=0):
        done = self.start(*words)
        said = (done.stdout + done.stderr).decode()
        self.assertEqual(done.returncode, status, said)
        return said

    def result(self, program):
        done = self.start(
            *["salvage", "state.db", "-o", "out.db", "--allow-partial", "--overwrite", "--json"], program=program
        )
        if done.returncode == 1:
            return done.stderr.decode().splitlines()
        report = json.loads(done.stdout)
        fields = [report[name] for name in ["complete", "verified", "findings", "incidents", "tables", "cells"]]
        return [done.returncode, *fields, rows(self.folder / "out.db")]

    def test_every_corpus_case_gives_the_same_rows_and_findings(self):
        cases = sorted(path.parent.name for path in CORPUS.glob("*/expected.json"))
        self.assertGreater(len(cases), 20)
        for case in cases:
            with self.subTest(case):
                self.take(case)
                self.assertEqual(self.result(FOREIGN), self.result(NATIVE))

    def test_snapshot_salvage_and_install(self):
        self.take("headless-wal")
        log = (self.folder / "state.db-wal").read_bytes()
        self.rescue("snapshot", "state.db", "--dest", "snap shots")
        (snapshot,) = (self.folder / "snap shots").iterdir()
        self.assertNotIn(":", snapshot.name)
        self.rescue("snapshot", "--verify", f"snap shots/{snapshot.name}")
        self.assertIn(
            self.start("salvage", f"snap shots/{snapshot.name}", "-o", "r.db", "--allow-partial").returncode, (0, 3)
        )
        self.rescue("install", "r.db", "--over", "state.db", "--allow-partial")
        self.assertEqual((self.folder / "state.db").read_bytes(), (self.folder / "r.db").read_bytes())
        self.assertFalse((self.folder / "state.db-wal").exists())
        self.assertEqual([path.read_bytes() for path in self.folder.glob("state.db.corrupt-*-wal")], [log])
        self.assertIn("No damage", self.rescue("inspect", "state.db"))

    def test_no_output_reaches_the_source_through_a_hard_link(self):
        self.take("lost-root")
        os.link(self.folder / "state.db", self.folder / "link.db")
        self.assertIn("never written", self.rescue("salvage", "state.db", "-o", "link.db", "--overwrite", status=1))

    def test_the_other_commands_print_the_same(self):
        self.take("pending-wal")
        for words in [["carve", "--json"], ["history", "--json"], ["dump", "--map", "--json"]]:
            with self.subTest(words):
                said = self.start(*words, "state.db", program=NATIVE).stdout
                self.assertEqual((self.start(*words, "state.db").stdout, len(said) > 100), (said, True))


class Static(Platform):
    def test_it_needs_no_library(self):
        self.assertNotIn(b"INTERP", subprocess.check_output(["readelf", "--program-headers", FOREIGN[0]]))


class Windows(Platform):
    def test_a_sidecar_is_protected_in_any_case_of_letters(self):
        self.take("lost-root")
        self.assertIn("never written", self.rescue("salvage", "state.db", "-o", "STATE.DB-WAL", status=1))

    def test_a_file_in_use_is_not_replaced(self):
        self.take("lost-root")
        self.rescue("salvage", "state.db", "-o", "r.db")
        words = [FOREIGN[0], Path(FOREIGN[1]).with_name("application.exe"), "state.db"]
        with subprocess.Popen(words, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as application:
            self.assertEqual(application.stdout.readline().strip(), b"open")
            self.assertIn("it is open in", self.rescue("install", "r.db", "--over", "state.db", status=1))
        self.rescue("install", "r.db", "--over", "state.db")

    def test_a_schema_as_notepad_saves_it(self):
        self.take("healthy")
        with closing(sqlite3.connect(self.folder / "one.db")) as db:
            db.executescript("CREATE TABLE caf\u00e9(a, b); INSERT INTO caf\u00e9 VALUES (1, 'x')")
        image = (self.folder / "one.db").read_bytes()
        (self.folder / "one.db").write_bytes(image[:100] + bytes(4096 - 100) + image[4096:])
        for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
            (self.folder / "schema.sql").write_bytes("CREATE TABLE caf\u00e9(\r\na,\r\nb);\r\n".encode(encoding))
            found = json.loads(self.start("inspect", "one.db", "--schema", "schema.sql", "--json").stdout)
            self.assertEqual(found["tables"]["caf\u00e9"]["rows"], 1, encoding)

    def test_a_member_with_a_colon_gives_a_plain_name(self):
        with tarfile.open(self.folder / "backup.tar", "w") as archive:
            archive.add(CORPUS / "healthy/state.db", "C:/at 12:30.db")
        self.rescue("salvage", "backup.tar\\C_\\at 12_30.db")
        self.assertTrue((self.folder / "at 12_30.db.recovered.db").exists())

    def test_ctrl_c_leaves_nothing_behind(self):
        self.take("lost-root")
        before = sorted(self.folder.iterdir())
        endless = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n;"
        with tempfile.NamedTemporaryFile("w", suffix=".sql") as script:
            print(endless, file=script, flush=True)
            words = [*FOREIGN, "salvage", "state.db", "--after", script.name]
            with subprocess.Popen(words, cwd=self.folder, stdin=subprocess.DEVNULL) as salvage:
                self.addCleanup(salvage.kill)
                while salvage.poll() is None and len(list(self.folder.glob(".*unfinished*"))) < 2:
                    time.sleep(0.05)
                salvage.send_signal(signal.SIGINT)
                self.assertNotEqual(salvage.wait(), 0)
        self.assertEqual(sorted(self.folder.iterdir()), before)

    @unittest.skipUnless(shutil.which("pwsh"), "PowerShell is not installed")
    def test_printed_commands_work_in_powershell(self):
        def paste(lines):
            done = self.start("-NoProfile", "-Command", "\n".join(lines), program=["pwsh"])
            self.assertEqual((done.returncode, done.stderr), (0, b""))
            return done.stdout.decode().splitlines()

        self.take("lost-leaves")
        name = "Ada\u2019s [old] $data's.db"
        damaged = (self.folder / "state.db").rename(self.folder / name).read_bytes()
        (again,) = [
            line for line in self.rescue("salvage", name, "-o", "r.db", status=4).splitlines() if ".exe" in line
        ]
        words = paste(["function words { $args }", "words " + again.split(".exe")[1].lstrip("'")])
        self.assertEqual(words, ["salvage", name, "-o", "r.db", "--allow-partial"])
        self.rescue(*words, status=3)
        said = self.rescue("install", "r.db", "--over", name, "--allow-partial")
        for _ in range(2):
            paste(said.split("swap the files back:")[1].splitlines())
            self.assertEqual((self.folder / name).read_bytes(), damaged)


if __name__ == "__main__":
    unittest.main()
