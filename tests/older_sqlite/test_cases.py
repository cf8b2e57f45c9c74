"""Files of the system's SQLite on which the bundled one computes otherwise. RESCUE_BINARY names the command."""

import json
import os
import tempfile
import unicodedata
import unittest
from pathlib import Path
from random import Random

from application import Application, quoted
from differential import SOUND, run

BINARY = os.environ["RESCUE_BINARY"]
ROWS = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)"
NAME = "char(1072 + i % 7 - i % 2 * 32, 1072 + i % 11, 1040 + i % 13 + i % 3 / 2 * 32) || i"


def without_accents(text):
    return "".join(c for c in unicodedata.normalize("NFD", text.lower()) if not unicodedata.combining(c))


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.source, self.output = Path(folder.name, "source.db"), Path(folder.name, "output.db")

    def make(self, sql, **settings):
        self.source.unlink(missing_ok=True)
        self.application = Application(**settings)
        self.execute(self.source, f"PRAGMA page_size = 1024; {sql}")
        self.expected = self.application.observe(self.source)

    def execute(self, path, sql):
        db = self.application.connect(path)
        db.executescript(sql)
        db.close()

    def ask(self, path, sql):
        db = self.application.connect(path)
        rows = db.execute(sql).fetchall()
        db.close()
        return rows

    def zero(self, name, pages="pagetype = 'leaf' LIMIT 1 OFFSET 2"):
        found = self.ask(self.source, f"SELECT pageno FROM dbstat WHERE name = '{name}' AND {pages}")
        self.assertTrue(found)
        with self.source.open("r+b") as file:
            for (page,) in found:
                file.seek((page - 1) * 1024)
                file.write(bytes(1024))

    def salvage(self, status, *flags):
        done = run(
            BINARY, "salvage", self.source, "-o", self.output, "--overwrite", "--allow-partial", "--json", *flags
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return json.loads(done.stdout)

    def assert_same(self):
        self.assertTrue(self.application.observe(self.output) == self.expected)

    def assert_healthy(self):
        inspection = run(BINARY, "inspect", "--quiet", self.source)
        self.assertEqual(inspection.returncode, 0, inspection.stdout)
        report = self.salvage(0)
        self.assertFalse(report["damaged"], report["findings"])
        self.assert_same()
        return report


class ComputedIndexes(Case):
    def table(self, key, value="i / 7.0", **settings):
        self.make(
            f"CREATE TABLE t(x); CREATE INDEX i ON t({key}; {ROWS} INSERT INTO t SELECT {value} FROM n", **settings
        )

    def test_they_are_copied_and_rebuilt_as_the_application_computes(self):
        for key, value, settings in [
            ("x || '')", "i / 7.0", {}),
            ("round(x, 2))", "i / 200.0", {}),
            ("printf('%.2f', x))", "i / 200.0", {}),
            ("log10(x))", "i / 7.0", {}),
            ("date(x))", "printf('2023-%02d-%02d', 1 + i % 12, 1 + i % 31)", {}),
            ("julianday(x))", "printf('2023-01-01 12:00:%02d.%06d', i % 60, i * 7919 % 1000000)", {}),
            ("unixepoch(x))", "printf('2023-01-01 12:%02d:%02d.999%d', i / 60, i % 60, i % 10)", {}),
            ("floor(x))", "i / 7.0", {}),
            ("lower(x))", NAME, {"lower": str.lower}),
        ]:
            with self.subTest(key):
                self.table(key, value, **settings)
                self.assertEqual(self.assert_healthy()["unchecked"], [])
                self.zero("i")
                self.assertEqual(self.salvage(0)["reindex"], [])
                self.assert_same()

    def test_like_may_be_case_sensitive(self):
        self.make("CREATE TABLE t(x); CREATE INDEX i ON t(x) WHERE x LIKE 'a%'")
        self.application = Application(case_sensitive_like=True)
        self.execute(self.source, f"{ROWS} INSERT INTO t SELECT iif(i % 2, 'a', 'A') || i FROM n")
        self.expected = self.application.observe(self.source)
        self.assertEqual(self.assert_healthy()["unchecked"], [])
        self.zero("i")
        self.assertEqual(self.salvage(3)["reindex"], ['REINDEX "i";'])

    def test_one_that_no_dialect_gives_is_copied_and_never_guessed(self):
        self.table("lower(x))", "iif(i % 2, 'Café', 'Thé') || i", lower=without_accents)
        self.assertIn("entries of index i", self.assert_healthy()["unchecked"][0])
        self.zero("i")
        report = self.salvage(3)
        self.assertEqual((report["verified"], report["reindex"]), (True, ['REINDEX "i";']))

    def test_without_survivors_the_report_and_install_give_the_statement(self):
        for key in ("json_array(x))", "x || '')"):
            self.table(key)
            self.zero("i", "1")
            self.assertEqual(self.salvage(3)["reindex"], ['REINDEX "i";'])
        refusal = run(BINARY, "install", self.output, "--over", self.source)
        self.assertEqual(refusal.returncode, 1)
        self.assertIn('REINDEX "i"', refusal.stderr)
        done = run(BINARY, "install", self.output, "--over", self.source, "--allow-partial")
        self.assertIn('\n  REINDEX "i";\n', done.stdout)

    def test_drift_is_mended_in_the_applications_dialect(self):
        self.table("x || '')")
        hide = "PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = sql || ' WHERE 0' WHERE name = 'i'"
        self.execute(self.source, hide)
        self.execute(self.source, "UPDATE t SET x = x + 0.01 WHERE rowid = 9")
        self.execute(self.source, hide.replace("sql || ' WHERE 0'", "replace(sql, ' WHERE 0', '')"))
        self.assertEqual([it["code"] for it in self.salvage(3)["findings"]], ["index-disagrees"])
        self.assertEqual(self.application.observe(self.output)["PRAGMA integrity_check"], SOUND)

    def test_the_users_own_sql_computes_as_the_application_does(self):
        self.table("x || '')")
        script = self.source.with_name("after.sql")
        script.write_text("UPDATE t SET x = x / 3")
        self.salvage(0, "--after", script)
        self.assertEqual(self.ask(self.output, "PRAGMA integrity_check"), [("ok",)])

    def test_every_math_function_gives_what_the_systems_does(self):
        unary = "acos acosh asin asinh atan atanh ceil ceiling cos cosh degrees exp floor ln log log10 log2 radians"
        calls = [f"{name}(x)" for name in [*unary.split(), "sin", "sinh", "sqrt", "tan", "tanh", "trunc"]]
        calls += [f"{name}(x, y)" for name in ("atan2", "log", "mod", "pow", "power")] + ["x * pi()"]
        random = Random(1)
        values = [
            "NULL",
            "'a'",
            "'2'",
            "x'31'",
            "0",
            "1",
            "-3",
            "1e308",
            *(repr(random.uniform(-2, 9)) for _ in range(20)),
        ]
        self.make(
            f"CREATE TABLE t(x, y); CREATE INDEX i ON t({', '.join(calls)});"
            f"WITH v(v) AS (VALUES ({'), ('.join(values)})) INSERT INTO t SELECT a.v, b.v FROM v AS a, v AS b"
        )
        self.assertEqual(self.assert_healthy()["unchecked"], [])


class OverriddenNocase(Case):
    def names(self, nocase, name=NAME):
        self.make(
            "CREATE TABLE t(name COLLATE NOCASE); CREATE UNIQUE INDEX i ON t(name);"
            "CREATE TABLE w(name COLLATE NOCASE PRIMARY KEY) WITHOUT ROWID; CREATE TABLE c(name REFERENCES w);"
            f"{ROWS} INSERT INTO t SELECT {name} FROM n; INSERT INTO w SELECT * FROM t; INSERT INTO c SELECT * FROM t",
            nocase=nocase,
        )

    def test_its_order_is_no_damage(self):
        accented = "char(224 + i % 23, 97 + i % 5) || i"
        for nocase, name in [(str.lower, NAME), (str.upper, "iif(i % 2, '_', 'a') || i"), (without_accents, accented)]:
            with self.subTest(name):
                self.names(nocase, name)
                self.assertEqual(self.assert_healthy()["foreign_key_check"], [])

    def test_it_is_kept_beside_a_collation_of_the_applications(self):
        for key in ("a COLLATE NOCASE, b COLLATE own_order", "b COLLATE own_order, a COLLATE NOCASE"):
            with self.subTest(key):
                rows = f"{ROWS} INSERT INTO t SELECT {NAME}, i % 2 FROM n"
                self.make(f"CREATE TABLE t(a, b); CREATE INDEX i ON t({key}); {rows}", nocase=str.lower)
                self.assert_healthy()

    def test_lost_entries_are_placed_by_it(self):
        self.names(str.lower)
        self.zero("i")
        self.salvage(0)
        self.assert_same()

    def test_leaves_without_their_root_still_show_it(self):
        self.make(
            f"CREATE TABLE t(x); CREATE INDEX i ON t(x COLLATE NOCASE); {ROWS} INSERT INTO t SELECT {NAME} FROM n",
            nocase=str.lower,
        )
        self.zero("i", "path = '/'")
        report = json.loads(run(BINARY, "salvage", self.source, "-o", self.output, "--allow-partial", "--json").stdout)
        self.execute(self.output, "".join(report["reindex"]))
        self.assert_same()

    def test_sqlites_own_is_not_presumed_where_it_matters(self):
        lost = "CREATE TABLE t(x); CREATE INDEX i ON t({}); INSERT INTO t VALUES ('Éb'), ('éa');"
        witness = "CREATE TABLE u(x COLLATE NOCASE UNIQUE); INSERT INTO u SELECT x FROM t"
        for sql, statements in [
            (lost.format("x COLLATE NOCASE"), ['REINDEX "i";']),
            (lost.format("lower(x)"), ['REINDEX "i";']),
            (lost.format("x COLLATE NOCASE") + witness, []),
            (lost.format("x COLLATE NOCASE, lower(x)").replace("É", "E"), []),
        ]:
            with self.subTest(sql):
                self.make(sql)
                self.zero("i", "1")
                self.assertEqual(self.salvage(3 if statements else 0)["reindex"], statements)
                self.assert_same()

    def test_another_tree_can_show_how_a_collation_of_the_applications_sorts(self):
        lost = "CREATE TABLE t(x COLLATE own_order); CREATE INDEX i ON t(x); INSERT INTO t VALUES {};"
        plain, mixed = "('Cloze'), ('Basic (new)'), ('Basic')", "('apple'), ('Basic')"
        witness = (
            "CREATE TABLE u(x COLLATE own_order PRIMARY KEY) WITHOUT ROWID;"
            "INSERT INTO u VALUES ('noun'), ('adverb'), ('verb'), ('colour'), ('german'), ('english');"
        )
        repeated = "CREATE TABLE u(x COLLATE own_order); INSERT INTO u VALUES ('a'), ('b'), ('c');" + "".join(
            f"CREATE INDEX u{number} ON u(x);" for number in range(3)
        )
        for sql, order, statements in [
            (lost.format(plain), str.casefold, ['REINDEX "i";']),
            (lost.format(plain) + witness, str.casefold, []),
            (lost.format(mixed) + witness, str.casefold, ['REINDEX "i";']),
            (lost.format("('chata'), ('dum')") + witness, lambda text: text.replace("ch", "h~"), ['REINDEX "i";']),
            (lost.format("('1'), ('a')") + witness, lambda text: text.replace("1", "~"), ['REINDEX "i";']),
            (lost.format(plain) + repeated, str.casefold, ['REINDEX "i";']),
            (lost.format(plain) + witness, lambda text: text[::-1], ['REINDEX "i";']),
        ]:
            with self.subTest(sql):
                self.make(sql, own_order=order)
                self.zero("i", "1")
                self.assertEqual(self.salvage(3 if statements else 0)["reindex"], statements)
                self.execute(self.output, "".join(statements))
                self.assert_same()

    def test_swapped_pages_are_not_taken_for_it(self):
        self.names(None)
        leaves = self.ask(self.source, "SELECT pageno FROM dbstat WHERE name = 'i' AND pagetype = 'leaf'")
        data = bytearray(self.source.read_bytes())
        a, b = (slice((page - 1) * 1024, page * 1024) for (page,) in (leaves[1], leaves[-2]))
        data[a], data[b] = data[b], data[a]
        self.source.write_bytes(data)
        self.assertTrue(self.salvage(0)["damaged"])
        self.assert_same()


class Tables(Case):
    def test_short_records_stay_short(self):
        self.make(
            f"CREATE TABLE t(a); CREATE TABLE w(k PRIMARY KEY) WITHOUT ROWID; {ROWS} INSERT INTO t SELECT i FROM n;"
            "INSERT INTO w SELECT a FROM t; ALTER TABLE w ADD v TEXT DEFAULT 0.00;"
            "UPDATE w SET v = '0.0' WHERE k % 9 = 0;"
            "ALTER TABLE t ADD v TEXT DEFAULT 1.10; ALTER TABLE t ADD f DEFAULT 1.0;"
            "UPDATE t SET v = '1.1' WHERE a % 9 = 0;"
            "CREATE INDEX i ON t(v); CREATE INDEX j ON t(length(v)); CREATE INDEX k ON t(a) WHERE v = '1.10'"
        )
        self.assert_healthy()
        self.zero("i")
        self.assertEqual(self.salvage(3)["reindex"], ['REINDEX "i";'])
        self.execute(self.output, "REINDEX i")
        self.assert_same()

    def test_inspect_sees_rows_that_a_search_table_lacks(self):
        trigger = "CREATE TRIGGER g AFTER INSERT ON t BEGIN INSERT INTO f(rowid, x) VALUES (new.rowid, new.x); END"
        self.make(
            "CREATE TABLE t(x); INSERT INTO t VALUES ('alpha'); CREATE VIRTUAL TABLE f USING fts5(x, content=t);"
            f"{trigger}; INSERT INTO t VALUES ('alpha')"
        )
        self.assert_healthy()
        self.execute(self.source, f"DROP TRIGGER g; INSERT INTO t VALUES ('email'); {trigger}")
        self.assertIn("search-drift", run(BINARY, "inspect", "--quiet", self.source).stdout)
        self.salvage(0)
        self.assertEqual(self.ask(self.output, "SELECT rowid FROM f('email')"), [(3,)])

    def test_rows_stay_when_a_check_fails_only_here(self):
        self.make(
            "CREATE TABLE t(x CHECK (x NOT LIKE 'a%')); INSERT INTO t VALUES ('Abc'), ('b')", case_sensitive_like=True
        )
        self.assertIn("fails here for 1 row of t (rowid 1)", self.assert_healthy()["warnings"][0])

    def test_names_that_became_keywords_keep_their_columns(self):
        self.make(
            f"CREATE TABLE t({quoted('returning')}, {quoted('nothing')}); INSERT INTO t VALUES (1, 2);"
            f"CREATE VIEW v AS SELECT {quoted('returning')} FROM t"
        )
        self.execute(self.source, "PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, '\"', '')")
        self.assertEqual(len(self.assert_healthy()["warnings"]), 2)

    def test_a_journal_that_its_size_limit_cut_is_not_rolled_back(self):
        self.make(
            "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 3000; CREATE TABLE t(x); CREATE TABLE u(x);"
            "INSERT INTO t VALUES ('old'); INSERT INTO u VALUES (5);"
            "BEGIN; UPDATE t SET x = 'new'; UPDATE u SET x = 6; UPDATE u SET x = 5; COMMIT"
        )
        self.assert_healthy()

    def test_a_trigger_may_use_the_applications_lower(self):
        self.make(
            "CREATE TABLE t(x); CREATE VIRTUAL TABLE f USING fts4(x, content=t); CREATE TRIGGER g AFTER INSERT ON t "
            "BEGIN INSERT INTO f(docid, x) VALUES (new.rowid, lower(new.x)); END; INSERT INTO t VALUES ('Слово')",
            lower=str.lower,
        )
        self.assertEqual(self.assert_healthy()["unchecked"], [])

    def test_reals_in_a_search_table_keep_their_spelling(self):
        for module in ("fts5(x)", "fts4(x)", "fts5(x, content=t)"):
            with self.subTest(module):
                self.make(
                    f"CREATE TABLE t(x REAL); CREATE VIRTUAL TABLE f USING {module};"
                    f"{ROWS} INSERT INTO t SELECT i / 3000.0 FROM n; INSERT INTO f(rowid, x) SELECT rowid, x FROM t"
                )
                self.assertEqual(self.assert_healthy()["unchecked"], [])


if __name__ == "__main__":
    unittest.main()
