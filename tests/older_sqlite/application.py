"""An application: the system's SQLite, with the collations, functions and settings that applications add."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Key = Callable[[str], str]
Stored = str | bytes | int | float | None
SEARCHED_WORDS = ("alpha", "email", "mail", "ärger", "слово", "333333333333333", "33333333333333331", "5551234")
SETTINGS = ("page_size", "encoding", "auto_vacuum", "user_version", "application_id")


def by_key(key: Key) -> Callable[[str, str], int]:
    return lambda a, b: (key(a) > key(b)) - (key(a) < key(b))


def on_text(function: Key) -> Callable[[Stored], Stored]:
    return lambda value: function(value) if isinstance(value, str) else value


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Application:
    nocase: Key | None = None
    lower: Key | None = None
    case_sensitive_like: bool = False
    own_order: Key = str.casefold

    def connect(self, path: Path) -> sqlite3.Connection:
        db = sqlite3.connect(path, isolation_level=None)
        db.create_collation("own_order", by_key(self.own_order))
        db.create_function("own_length", 1, lambda value: len(str(value)), deterministic=True)
        if self.nocase:
            db.create_collation("NOCASE", by_key(self.nocase))
        if self.lower:
            db.create_function("lower", 1, on_text(self.lower), deterministic=True)
            db.create_function("upper", 1, on_text(str.upper), deterministic=True)
        if self.case_sensitive_like:
            # This makes LIKE unfit for an index, so any that has it must be read first.
            db.execute("SELECT 1 FROM sqlite_master").fetchall()
            db.execute("PRAGMA case_sensitive_like = ON")
        db.execute("PRAGMA synchronous = OFF")
        return db

    def observe(self, path: Path) -> dict[str, list[str]]:
        """All that the application can ask of a database, by the question."""
        db = self.connect(path)
        try:
            return {question: _answer(db, question) for question in _questions(db)}
        finally:
            db.close()


def _answer(db: sqlite3.Connection, question: str) -> list[str]:
    try:
        # As text, since Python takes 1 and 1.0 for equal.
        return [repr(row) for row in db.execute(question)]
    except sqlite3.Error as error:
        return [f"error: {error}"]


def _questions(db: sqlite3.Connection) -> list[str]:
    questions = [f"PRAGMA {name}" for name in (*SETTINGS, "journal_mode", "integrity_check")]
    questions.append("SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY type, name")
    for kind, name, table, sql in db.execute("SELECT type, name, tbl_name, ifnull(sql, '') FROM sqlite_master"):
        it = quoted(name)
        if "USING fts" in sql:
            questions += [f"SELECT rowid FROM {it} WHERE {it} MATCH '{word}' ORDER BY 1" for word in SEARCHED_WORDS]
        elif "USING rtree" in sql:
            questions.append(f"SELECT * FROM {it} WHERE x0 < 50 ORDER BY id")
        elif kind == "view":
            questions.append(f"SELECT * FROM {it}")
        elif kind == "table":
            questions.append(f"SELECT {'' if 'WITHOUT ROWID' in sql else 'rowid, '}* FROM {it} NOT INDEXED")
        elif kind == "index":
            questions.append(_through_index(db, name, table, sql))
    return questions


def _through_index(db: sqlite3.Connection, name: str, table: str, sql: str) -> str:
    """A query that reads an index's own entries, in their order."""
    definition, _, condition = sql.partition(" WHERE ")
    if definition:
        keys = definition[definition.index("(") + 1 : definition.rindex(")")]
    else:
        columns = db.execute("SELECT name, coll FROM pragma_index_xinfo(?) WHERE key", (name,))
        keys = ", ".join(f"{quoted(column)} COLLATE {collation}" for column, collation in columns)
    return f"SELECT * FROM {quoted(table)} INDEXED BY {quoted(name)} WHERE {condition or 1} ORDER BY {keys}"
