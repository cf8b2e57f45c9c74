"""differential.py BINARY [COUNT [FIRST_SEED]]: holds salvages against what the application's own SQLite reads.

Each seed makes a random database with the system's SQLite, and copies it with its logs at a random moment. `inspect`
must find no damage, and the salvage must be complete and read the same. Then a page of an index is zeroed, and the
salvage must read the same again, once the statements that its report asks for have run.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import zip_longest
from pathlib import Path
from random import Random

from application import Application
from workload import Workload, random_application

# Seeds that have found a fault, which every run includes. A change to the generator gives them other databases.
ONCE_FAILED = (13, 33, 80, 82, 171, 394, 485, 1008, 1637, 2043, 2283, 2865, 3904, 3923, 4916)
SOUND = ["('ok',)"]


class MismatchError(Exception):
    pass


def copy(source: Path, to: Path) -> None:
    for suffix in ("", "-wal", "-journal"):
        if Path(f"{source}{suffix}").exists():
            shutil.copyfile(f"{source}{suffix}", f"{to}{suffix}")


def build(random: Random, application: Application, folder: Path, counts: Counter[str]) -> Path:
    """The files as a crash or a file-system snapshot leaves them."""
    workload = Workload(random, application, folder / "live.db")
    for _ in range(random.randint(0, 16)):
        workload.step()
    counts[f"journal mode {workload.journal_mode}"] += 1
    if workload.journal_mode not in ("memory", "off") and random.random() < 0.3:
        counts["copied during a transaction"] += 1
        workload.run("BEGIN")
        workload.write()
        workload.write()
    source = folder / "source.db"
    copy(folder / "live.db", source)
    workload.db.close()
    if random.random() < 0.15:
        # What SQLITE_FCNTL_CHUNK_SIZE does, which Python cannot ask for.
        counts["grown in chunks"] += 1
        os.truncate(source, -(-source.stat().st_size // 2**18) * 2**18)
    return source


def run(binary: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([binary, *arguments], capture_output=True, text=True, check=False)


def require_same(what: str, expected: dict[str, list[str]], found: dict[str, list[str]]) -> None:
    for question in {**expected, **found}:
        for before, after in zip_longest(expected.get(question, ["no question"]), found.get(question, ["no question"])):
            if before != after:
                raise MismatchError(f"{what}: {question}\n  source: {before!s:.300}\n  output: {after!s:.300}")


def check_healthy(binary: str, application: Application, source: Path, expected: dict[str, list[str]]) -> None:
    inspection, output = run(binary, "inspect", "--quiet", source), source.with_name("output.db")
    if inspection.returncode:
        raise MismatchError(f"false alarm:\n{inspection.stdout}{inspection.stderr}")
    salvage = run(binary, "salvage", source, "--output", output, "--json")
    if salvage.returncode or json.loads(salvage.stdout)["damaged"]:
        report = json.loads(salvage.stdout or "{}")
        raise MismatchError(f"salvage: {report.get('findings')} {report.get('integrity_check')} {salvage.stderr}")
    require_same("healthy", expected, application.observe(output))


def zero_index_page(random: Random, application: Application, path: Path) -> bool:
    db = application.connect(path)
    (size,) = db.execute("PRAGMA page_size").fetchone()
    indexes = "SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name GLOB 't[0-9]*'"
    pages = db.execute(f"SELECT pageno FROM dbstat WHERE ncell > 0 AND name IN ({indexes})").fetchall()
    db.close()
    # A finished transaction's journal would offer an earlier image of the page, and no index would be rebuilt.
    Path(f"{path}-journal").unlink(missing_ok=True)
    if pages:
        with path.open("r+b") as file:
            file.seek((random.choice(pages)[0] - 1) * size)
            file.write(bytes(size))
    return bool(pages)


def check_rebuilt(binary: str, application: Application, source: Path, expected: dict[str, list[str]]) -> str:
    """Returns the way in which the index came to be right."""
    output = source.with_name("rebuilt.db")
    salvage = run(binary, "salvage", source, "--output", output, "--allow-partial", "--json")
    report = json.loads(salvage.stdout or "{}")
    if not report.get("verified") or report["complete"] and report["reindex"]:
        raise MismatchError(f"rebuilt: {report.get('integrity_check')} {salvage.stderr}")
    if any(it["severity"] == "loss" and it["code"] != "index-unproven" for it in report["findings"]):
        raise MismatchError(f"rebuilt: loss without a lost row: {report['findings']}")
    db = application.connect(output)
    db.executescript("".join(report["reindex"]))
    db.close()
    require_same("rebuilt", expected, application.observe(output))
    return "after the report's REINDEX" if report["reindex"] else "as it is"


def has_blank_commit(source: Path) -> bool:
    """Whether the WAL's last commit under its current salts is a frame without salts and checksum."""
    log = Path(f"{source}-wal").read_bytes()
    headers = [log[at : at + 24] for at in range(32, len(log), 24 + int.from_bytes(log[8:12], "big"))]
    salts = [header[8:16] for header in headers if any(header[4:8]) and header[8:16] in (log[16:24], bytes(8))]
    return salts[-1:] == [bytes(8)]


def check(binary: str, seed: int, folder: Path, counts: Counter[str]) -> None:
    random = Random(seed)
    application = random_application(random)
    source, reference = build(random, application, folder, counts), folder / "reference.db"
    copy(source, reference)
    expected = application.observe(reference)
    # Before 3.50.2, a ROLLBACK TO can leave a commit with blank checksums, which SQLite loses in a crash.
    committed = application.observe(folder / "live.db")
    if committed != expected:
        # If no later commit vouches for it, nothing tells it from one that never ended, and a loss must be reported.
        if json.loads(run(binary, "inspect", source, "--json").stdout)["loss_detected"] and has_blank_commit(source):
            counts["commits that its own SQLite loses, reported as loss"] += 1
            return
        counts["commits that only the salvage keeps"] += 1
        expected, reference = committed, folder / "live.db"
    if expected["PRAGMA integrity_check"] != SOUND:
        counts["unsound to its own SQLite"] += 1
        return
    check_healthy(binary, application, source, expected)
    counts["healthy and identical"] += 1
    if zero_index_page(random, application, reference):
        counts[f"rebuilt index right {check_rebuilt(binary, application, reference, expected)}"] += 1


def main(binary: str, count: int = 40, first: int = 1) -> int:
    counts: Counter[str] = Counter()
    seeds = sorted({*range(first, first + count), *ONCE_FAILED})
    for seed in seeds:
        folder = Path(tempfile.mkdtemp(prefix=f"differential-{seed}-"))
        try:
            check(binary, seed, folder, counts)
            shutil.rmtree(folder)
        except (MismatchError, sqlite3.Error) as error:
            counts["failed"] += 1
            print(f"seed {seed}, kept in {folder}: {error}", flush=True)
    print(
        f"{len(seeds)} seeds with SQLite {sqlite3.sqlite_version}:",
        *(f"{n:6} {what}" for what, n in sorted(counts.items())),
        sep="\n",
    )
    # A generator that makes unsound files would test nothing.
    return int(counts["failed"] > 0 or counts["unsound to its own SQLite"] > 1 + count // 20)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], *map(int, sys.argv[2:])))
