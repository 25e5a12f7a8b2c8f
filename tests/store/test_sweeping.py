"""Stray copies of erased rows leave SQLite's file, and nothing else in it changes."""

import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext

import pytest

from harness.deployment import Deployment
from harness.processes import eventually
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.submission import Submission, Upload
from myopolar.settings import Settings
from myopolar.store import database as connections
from myopolar.store import erasure, ledger, sqlite_file, studies, tables
from myopolar.store.database import Database
from myopolar.store.sqlite_pages import FILE_HEADER, used_gaps

PAGE = 4096
# Starts like a table's leaf with one cell at its end, wherever a page may cut it.
LIKE_A_PAGE = b"\x0d\0\0\0\x01\x0f\xf0\0\x0f\xf0\xff"


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_STRETCH_BYTES", 64 * PAGE)
    with closing(Database(Settings(data_dir=tmp_path / "data"))) as database:
        yield database


@pytest.fixture
def file(database, tmp_path):
    return tmp_path / "data" / "myopolar.db"


@pytest.fixture
def erased(database, file):
    """The names of erased patients. Reports of all sizes make SQLite move rows between pages."""
    rng = random.Random(0)
    names = {f"{n:08}": f"zz{rng.getrandbits(48):012x}" for n in range(1000)}
    order = rng.sample(sorted(names), len(names))
    with ledger.recording(database) as (connection, changes):
        for study_id, name in names.items():
            upload = Upload("a", name.encode() + LIKE_A_PAGE * rng.randrange(900))
            identity = StudyIdentity(patient={"id": name, "name": name})
            draft = studies.Draft(Submission(uploads=(upload,)), identity, True, "failed")
            studies.add(connection, [studies.NewStudy("key:a", draft, id=study_id)])
        for study_id in order:
            revision = tables.revisions.update().filter_by(study_id=study_id)
            connection.execute(revision.values(report=b"{}".ljust(rng.randrange(3000))))
        for study_id in order[::2]:
            erasure.erase(connection, study_id)
            changes.append(ledger.Change(actor="a", action="erase", subject=study_id))
    gone = {names[study_id].encode() for study_id in order[::2]}
    assert gone & names_in(file), "this SQLite left no stray copy, so the test shows nothing"
    return gone


def bytes_of(*files):
    # In another process, since closing a file drops this one's SQLite locks on it.
    return subprocess.check_output(["cat", *files])


def names_in(file):
    return set(re.findall(rb"zz[0-9a-f]{12}", bytes_of(*file.parent.glob("myopolar.db*"))))


def contents(file):
    with closing(sqlite3.connect(file)) as driver:
        assert driver.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return list(driver.iterdump())


def test_the_service_removes_stray_copies_by_itself(erased, file, tmp_path):
    with Deployment(tmp_path, lease_s=1):
        eventually(lambda: not erased & names_in(file))


@pytest.mark.parametrize("writes", ["the sweeper", "another connection"])
def test_no_row_changes_and_no_cached_page_brings_a_copy_back(
    database, erased, file, monkeypatch, writes
):
    before, empty_log = contents(file), connections._empty_log
    with closing(Database(Settings(data_dir=file.parent))) as other:
        writer = database if writes == "the sweeper" else other

        def read_just_before_the_lock(sweeping):
            emptied = empty_log(sweeping)
            with nullcontext(sweeping) if writer is database else other.write() as connection:
                connection.exec_driver_sql("PRAGMA cache_size=100000")
                connection.exec_driver_sql("PRAGMA integrity_check").all()
            return emptied

        monkeypatch.setattr(sqlite_file, "_STRETCH_BYTES", 2**24)
        monkeypatch.setattr(connections, "_empty_log", read_just_before_the_lock)
        assert all(database.sweep())
        assert contents(file) == before
        with writer.write() as connection:
            connection.execute(tables.revisions.update().values(kind="PERFUSION"))  # no row moves
        assert database.scrub()
        assert sqlite_file.SqliteFile(file, use=False).gaps(0) == []
        assert not erased & names_in(file)


def test_the_file_is_left_alone_while_the_log_holds_anything(database, erased, file):
    with closing(sqlite3.connect(file)) as reader:
        steps = database.sweep()
        assert next(steps)
        reader.execute("BEGIN").execute("SELECT * FROM studies").fetchall()
        with database.write() as connection:
            connection.execute(tables.revisions.update().values(reason="A later one."))
        before = bytes_of(file)
        assert not all(next(steps) for _ in range(3))
        assert not sqlite_file.SqliteFile(file, use=False).zero_gaps(64 * PAGE)
        assert bytes_of(file) == before
    assert all(steps)


WRITER = """
import random, sqlite3, sys, time
rng, driver = random.Random(0), sqlite3.connect(sys.argv[1], timeout=30)
driver.execute("PRAGMA synchronous=OFF")
driver.execute("CREATE TABLE other (key TEXT PRIMARY KEY, value BLOB)")
expected = {}
for _ in range(1500):
    key, value = str(rng.randrange(300)), rng.randbytes(rng.randrange(6000))
    with driver:
        driver.execute("REPLACE INTO other VALUES (?, ?)", (key, value))
    expected[key] = value
    time.sleep(rng.random() / 1000)
assert dict(driver.execute("SELECT * FROM other")) == expected
"""


def test_another_process_that_writes_meanwhile_loses_nothing(database, file):
    steps = 0
    with subprocess.Popen([sys.executable, "-c", WRITER, file]) as writer:
        while writer.poll() is None:
            steps += sum(database.sweep())
    assert (writer.returncode, steps > 10) == (0, True)
    assert contents(file)


def test_only_pages_that_can_be_nothing_but_a_sound_tree_have_gaps():
    def gaps(page, file_size=PAGE, reserved=0, auto_vacuum=0):
        header = FILE_HEADER.pack(PAGE, reserved, auto_vacuum)
        return list(used_gaps(header, file_size, page.ljust(PAGE, b"x")))

    assert gaps(LIKE_A_PAGE) == [(10, 0xFF0)]
    assert gaps(LIKE_A_PAGE, file_size=0x0D000000 * PAGE) == []  # it could be an overflow page
    assert gaps(LIKE_A_PAGE, reserved=8) == gaps(LIKE_A_PAGE, auto_vacuum=3) == []
    assert gaps(LIKE_A_PAGE[:8] + b"\x01\0") == []  # a cell lies in the gap
