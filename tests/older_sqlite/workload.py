"""A random schema, and the writes and migrations that an application puts it through."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from application import Application

PAGE_SIZES = (512, 512, 1024, 1024, 2048, 4096, 4096, 8192, 16384, 32768, 65536)
JOURNAL_MODES = ("wal", "wal", "wal", "delete", "truncate", "persist", "memory", "off")
WORDS = (
    *("alpha", "Alpha", "beta", "GAMMA", "e-mail", "555-1234", "_under", "two words", "x"),
    *("ärger", "Ärger", "Éclair", "école", "straße", "Слово", "слово", "Якорь", "日本語"),
)
COLLATIONS = ("", "", " COLLATE NOCASE", " COLLATE NOCASE", " COLLATE RTRIM", " COLLATE own_order")
CHECKS = (
    "length(name) > 0",
    "n IS NULL OR n >= 0",
    "own_length(name) > 0",
    "name NOT LIKE 'ALPHA%' OR like('a', 'A')",
    "sqlite_version() < '3.54'",
    "length(amount || '') < 19 OR sqlite_version() >= '3.52'",
    "lower(name) = lower(upper(lower(name))) OR name LIKE '%ß%'",
    "amount IS NULL OR sqrt(abs(amount)) >= 0",
)
KEYS = (
    *("name", "name DESC, n", "n, amount", "name COLLATE NOCASE", "n DESC, name COLLATE NOCASE"),
    *("name COLLATE own_order", "lower(name)", "upper(name) COLLATE NOCASE", "own_length(name)", "n % 7, -amount"),
    *("round(amount, 2)", "round(amount * 1.1, 1)", "amount || ',' || n", "CAST(amount AS TEXT)"),
    *("printf('%.2f', amount)", "date(at)", "julianday(at)", "strftime('%s', at)", "datetime(at, '+1 month')"),
    *("floor(amount)", "log10(abs(amount))", "pow(amount, 2)", "json_array(amount, n)", "substr(body, 1, 4)"),
)
CONDITIONS = ("n > 20", "name LIKE 'a%'", "lower(name) < 'я'", "amount IS NOT NULL", "own_length(name) > 8")
DEFAULTS = (
    *("TEXT DEFAULT 1.10", "TEXT DEFAULT 0.00", "DEFAULT 1.0", "INT DEFAULT '7'", "REAL DEFAULT 0.1", "TEXT"),
    *("TEXT NOT NULL DEFAULT 'x'", "DEFAULT 0x100000000", "VARCHAR(8) DEFAULT 1e3", "BOOLEAN DEFAULT TRUE"),
    *("BLOB DEFAULT x'00ff'", "DEFAULT -9223372036854775808", "AS (n + 1)"),
)
SHAPES = (
    ("id INTEGER PRIMARY KEY", "", ""),
    ("id INTEGER PRIMARY KEY AUTOINCREMENT", "", ""),
    ("id INT", "", ""),
    ("id INT", ", PRIMARY KEY (name, id)", " WITHOUT ROWID"),
    ("id INT", ", PRIMARY KEY (id DESC)", " WITHOUT ROWID"),
)
SEARCHED_TEXTS = ("{}.body", "{}.body", "replace({}.body, '-', '')", "{0}.name || ' ' || {0}.amount", "lower({}.body)")
COLUMNS = "id, name, n, amount, at, body"


@dataclass
class Table:
    name: str
    has_id_as_rowid: bool
    has_search: bool = False
    # Its search table lacks rows or has them in another form, so the triggers could not take them out.
    is_append_only: bool = False


def random_application(random: Random) -> Application:
    return Application(
        nocase=random.choice([None, None, None, str.lower, str.casefold]),
        lower=random.choice([None, None, None, str.lower]),
        case_sensitive_like=random.random() < 0.2,
        own_order=random.choice([str.casefold, str.lower, lambda text: text[::-1]]),
    )


class Workload:
    def __init__(self, random: Random, application: Application, path: Path) -> None:
        self.random, self.db = random, application.connect(path)
        self.conditions = [it for it in CONDITIONS if not (application.case_sensitive_like and "LIKE" in it)]
        self.tables: list[Table] = []
        self.last_number = 0
        self.run(
            f"PRAGMA page_size = {random.choice(PAGE_SIZES)}",
            f"PRAGMA encoding = '{random.choice(['UTF-8'] * 4 + ['UTF-16le', 'UTF-16be'])}'",
            f"PRAGMA auto_vacuum = {random.choice([0, 0, 1, 2])}",
            f"PRAGMA journal_mode = {random.choice(JOURNAL_MODES)}",
            f"PRAGMA secure_delete = {random.choice([0, 0, 1])}",
            f"PRAGMA cache_size = {random.choice([5, 20, 2000])}",
            f"PRAGMA wal_autocheckpoint = {random.choice([0, 30, 1000])}",
            f"PRAGMA journal_size_limit = {random.choice([-1, -1, 0, 20000])}",
        )
        for _ in range(random.randint(1, 3)):
            self.create_table()

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.db.execute(statement).fetchall()

    def number(self) -> int:
        self.last_number += 1
        return self.last_number

    @property
    def journal_mode(self) -> str:
        return str(self.db.execute("PRAGMA journal_mode").fetchone()[0])

    def step(self) -> None:
        """Makes one commit or a few."""
        steps: list[Callable[[], None]] = [self.transact] * 8 + [self.create_index] * 3 + [self.add_column] * 2
        steps += [self.create_table, self.add_search, self.rebuild_table, self.alter, self.maintain, self.maintain]
        self.random.choice(steps)()

    def transact(self) -> None:
        self.run("BEGIN")
        self.write()
        # Without a journal nothing can be rolled back.
        if self.journal_mode != "off" and self.random.random() < 0.2:
            self.run("SAVEPOINT s")
            self.write()
            self.run("ROLLBACK TO s")
        self.run("ROLLBACK" if self.journal_mode != "off" and self.random.random() < 0.1 else "COMMIT")

    def write(self) -> None:
        table, random = self.random.choice(self.tables), self.random
        rows = f"id % {random.randint(1, 9)} = 0 AND id > {random.randrange(self.last_number + 1)}"
        if table.is_append_only or random.random() < 0.55:
            self.insert(table, random.choice([1, 3, 20, 120]))
        elif random.random() < 0.5:
            self.run(f"DELETE FROM {table.name} WHERE {rows}")
        else:
            # A row that is left as it was must not reach the triggers, so the key does not change.
            sql = f"UPDATE {table.name} SET body = ?, n = ifnull(n, 0) + 1 WHERE {rows}"
            self.db.execute(sql, (self.text(random.choice([1, 30])),))

    def text(self, words: int) -> str:
        return " ".join(self.random.choices(WORDS, k=words))

    def insert(self, table: Table, count: int) -> None:
        random = self.random
        for _ in range(count):
            number = self.number()
            amount = random.choice([None, number / 3, round(random.uniform(-9, 99), 3), float(number), number * 0.005])
            day = f"20{random.randint(10, 30)}-{random.randint(1, 12):02}-{random.randint(1, 31):02}"
            at = random.choice([day, f"{day} 12:30:{random.randrange(60):02}.{random.randrange(10**6):06}"])
            body = self.text(random.choice([1, 3, 3, 8, 8, 150]))
            row = (number, f"{self.text(1)}{number}", random.choice([None, number % 50]), amount, at, body)
            self.db.execute(f"INSERT INTO {table.name}({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", row)

    def define_table(self) -> Table:
        random = self.random
        (key, constraint, options), name = random.choice(SHAPES), f"t{self.number()}"
        unique = random.choice(["", "", " UNIQUE"])
        generated = random.choice(["", "", "", ", g AS (amount || '')", ", g TEXT AS (lower(name)) STORED"])
        checks = "".join(f", CHECK ({check})" for check in random.sample(CHECKS, random.choice([0, 0, 1, 2])))
        self.run(
            f"CREATE TABLE {name}({key}, name TEXT NOT NULL{random.choice(COLLATIONS)}{unique}, n INTEGER,"
            f" amount REAL, at TEXT, body TEXT{generated}{constraint}{checks}){options}"
        )
        return Table(name, "INTEGER" in key)

    def create_table(self) -> None:
        self.tables.append(self.define_table())
        for _ in range(self.random.randint(0, 2)):
            self.create_index(self.tables[-1])
        if self.random.random() < 0.4:
            self.add_search(self.tables[-1])
        self.run("BEGIN")
        self.insert(self.tables[-1], self.random.choice([0, 5, 60, 200]))
        self.run("COMMIT")

    def extra_columns(self, table: Table) -> list[str]:
        columns = self.db.execute("SELECT name FROM pragma_table_xinfo(?)", (table.name,))
        return [name for (name,) in columns if name not in COLUMNS.split(", ")]

    def create_index(self, table: Table | None = None) -> None:
        table, random = table or self.random.choice(self.tables), self.random
        key = random.choice([*KEYS, *self.extra_columns(table) * 8])
        unique, key = random.choice([("", key)] * 3 + [("UNIQUE ", f"{key}, id")])
        condition = random.choice(["", "", "", f" WHERE {random.choice(self.conditions)}"])
        self.run(f"CREATE {unique}INDEX i{self.number()} ON {table.name}({key}){condition}")

    def add_column(self) -> None:
        table = self.random.choice(self.tables)
        self.run(f"ALTER TABLE {table.name} ADD COLUMN c{self.number()} {self.random.choice(DEFAULTS)}")

    def add_search(self, table: Table | None = None) -> None:
        table, random = table or self.random.choice(self.tables), self.random
        if not table.has_id_as_rowid or table.has_search:
            return
        name, module, text = f"f{self.number()}", random.choice(["fts5", "fts5", "fts4"]), random.choice(SEARCHED_TEXTS)
        content = random.choice(["", f", content={table.name}", f", content={table.name}", ", content=''"])
        options = random.choice(["", "", ", tokenize=porter", ", prefix=2"])
        if module == "fts5":
            options = random.choice([options, options, ", tokenize=trigram", ", columnsize=0" if content else ""])
        key, new, old = "rowid" if module == "fts5" else "docid", text.format("new"), text.format("old")
        insert = f"INSERT INTO {name}({key}, body) VALUES (new.id, {new});"
        delete = f"DELETE FROM {name} WHERE {key} = old.id;"
        if module == "fts5" and content:
            delete = f"INSERT INTO {name}({name}, rowid, body) VALUES ('delete', old.id, {old});"
        self.run("BEGIN", f"CREATE VIRTUAL TABLE {name} USING {module}(body{content}{options})")

        # FTS4 takes a row out by the text that its content has.
        table.is_append_only = module == "fts4" and bool(content) and (text != "{}.body" or "''" in content)
        start = random.choice(["fill", "fill", "rebuild", "nothing"]) if table.name in content else "fill"
        if start == "fill" or "columnsize" in options:
            self.run(f"INSERT INTO {name}({key}, body) SELECT id, {new} FROM {table.name} AS new")
        else:
            table.is_append_only = True
            self.run(*[f"INSERT INTO {name}({name}) VALUES ('rebuild')"] * (start == "rebuild"))
        self.run(f"CREATE TRIGGER {name}_new AFTER INSERT ON {table.name} BEGIN {insert} END")
        if not table.is_append_only:
            self.run(
                f"CREATE TRIGGER {name}_gone BEFORE DELETE ON {table.name} BEGIN {delete} END",
                f"CREATE TRIGGER {name}_before BEFORE UPDATE ON {table.name} BEGIN {delete} END",
                f"CREATE TRIGGER {name}_after AFTER UPDATE ON {table.name} BEGIN {insert} END",
            )
        table.has_search = True
        self.insert(table, 1)
        self.run("COMMIT")

    def rebuild_table(self) -> None:
        """The migration of SQLite's manual: create, copy, drop, rename."""
        old = self.random.choice(self.tables)
        if not old.has_search:
            self.run("BEGIN", "PRAGMA legacy_alter_table = ON")
            new = self.define_table()
            self.run(
                f"INSERT INTO {new.name}({COLUMNS}) SELECT {COLUMNS} FROM {old.name}",
                f"DROP TABLE {old.name}",
                f"ALTER TABLE {new.name} RENAME TO {old.name}",
                "COMMIT",
            )
            old.has_id_as_rowid = new.has_id_as_rowid

    def alter(self) -> None:
        table, random, number = self.random.choice(self.tables), self.random, self.number()
        names = "SELECT type, name FROM sqlite_master WHERE name GLOB 'i[0-9]*' OR name GLOB 'copy*'"
        choices = [
            [f"CREATE TABLE copy{number} AS SELECT * FROM {table.name}"],
            [f"CREATE VIEW v{number} AS SELECT id, name FROM {table.name} NOT INDEXED WHERE n > 9 ORDER BY id"],
            [
                f"CREATE VIRTUAL TABLE r{number} USING rtree(id, x0, x1)",
                f"INSERT INTO r{number} SELECT id, id % 97, id % 97 + 0.1 FROM {table.name}",
            ],
            *([f"DROP {kind} {name}"] for kind, name in self.db.execute(names).fetchall()[:3]),
            *([f"ALTER TABLE {table.name} DROP COLUMN {name}"] for name in self.extra_columns(table)[:1]),
        ]
        if self.journal_mode != "off":
            # SQLite refuses to drop a column that an index uses.
            with suppress(sqlite3.OperationalError):
                self.run(*random.choice(choices))

    def maintain(self) -> None:
        random = self.random
        self.run(
            *random.choice(
                [
                    ["VACUUM"],
                    [f"PRAGMA page_size = {random.choice(PAGE_SIZES)}", "VACUUM"],
                    [f"PRAGMA auto_vacuum = {random.randrange(3)}", "VACUUM"],
                    [f"PRAGMA incremental_vacuum({random.choice([0, 3])})"],
                    [f"PRAGMA wal_checkpoint({random.choice(['PASSIVE', 'RESTART', 'TRUNCATE'])})"],
                    [f"PRAGMA journal_mode = {random.choice(JOURNAL_MODES)}"],
                    [f"PRAGMA user_version = {random.randint(-5, 99)}", f"PRAGMA application_id = {self.number()}"],
                    [f"PRAGMA schema_version = {random.randint(1, 50)}", "PRAGMA writable_schema = RESET"],
                    ["ANALYZE"],
                ]
            )
        )
