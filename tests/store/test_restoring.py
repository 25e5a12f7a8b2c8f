"""What was taken away after a backup stays away when the backup is put back."""

import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from click.testing import CliRunner
from sqlalchemy.exc import ProgrammingError

from harness.servers import new_database, program
from myopolar.cli import main
from myopolar.domain.caller import OPERATOR
from myopolar.domain.directory import Identity, Person
from myopolar.domain.errors import ForbiddenError, UnavailableError
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.stored import StudyFilter
from myopolar.domain.submission import Submission
from myopolar.jobs.retention import LedgerKeeper
from myopolar.service import directory
from myopolar.service.accounts import Accounts
from myopolar.service.core import Service
from myopolar.settings import Settings
from myopolar.store import audit, schema, studies
from myopolar.store.bundles import install_starters
from myopolar.store.database import Database
from tests.databases import migrated
from tests.exchange.desk import QUIET_S, Desk, volume

PASSWORD = "the words of a simulated account"


class Installation:
    """Backed up and restored as the operator's page says, with no service running."""

    def __init__(self, folder, url=None):
        self.folder, self.url = folder, url
        self.settings = Settings(data_dir=folder, database_url=url, quiet_s=QUIET_S)
        self._opened = []

    def start(self):
        if not self.url:
            migrated(self.folder)
        self._opened.append(service := Service(self.settings))
        LedgerKeeper(service.database)()
        return service

    def stop(self):
        while self._opened:
            self._opened.pop().database.close()

    def run(self, *arguments, **more):
        env = {"MYOPOLAR_DATA_DIR": str(self.folder), "MYOPOLAR_DATABASE_URL": self.url}
        arguments = [*map(str, arguments)]
        return CliRunner().invoke(main, arguments, env=env, catch_exceptions=False, **more)

    def back_up(self, file):
        if self.url:
            subprocess.run(
                [program("pg_dump", "postgresql"), "-Fc", "-f", file, self.url], check=True
            )
        else:
            assert self.run("backup", file).exit_code == 0
        return file

    def restore(self, file):
        self.stop()
        if self.url:
            options = "--clean", "--if-exists", "--single-transaction", "-d", self.url
            subprocess.run([program("pg_restore", "postgresql"), *options, file], check=True)
        else:
            self.folder.mkdir(exist_ok=True)
            shutil.copy(file, self.folder / "myopolar.db")

    def files_with(self, word):
        # In another process, since closing a file drops this one's SQLite locks on it.
        found = subprocess.run(["grep", "-rlia", word, self.folder], capture_output=True)
        return found.stdout.split()


@pytest.fixture(params=["sqlite", "postgresql"])
def install(request, tmp_path):
    made = []

    def another(name="data"):
        on_postgres = request.param == "postgresql"
        url = new_database(request.getfixturevalue("postgres")) if on_postgres else None
        made.append(Installation(tmp_path / name, url))
        return made[-1]

    yield another
    for installation in made:
        installation.stop()


only_sqlite = pytest.mark.parametrize("install", ["sqlite"], indirect=True)
only_postgres = pytest.mark.parametrize("install", ["postgresql"], indirect=True)


def add_study(database, name="ZZERASED"):
    identity = StudyIdentity(patient={"id": name, "name": name})
    new = studies.NewStudy("key:a", studies.Draft(Submission(), identity, True))
    with database.write() as connection:
        studies.add(connection, [new])
    return new.id


def patients(service):
    return [s.identity.patient.id for s in service.studies.page(OPERATOR, StudyFilter()).items]


def erased_after_a_backup(site, tmp_path):
    service = site.start()
    study_id = add_study(service.database)
    add_study(service.database, "KEPT")
    backup = site.back_up(tmp_path / "backup")
    service.studies.erase(OPERATOR, study_id)
    return backup, study_id


def test_an_erased_study_stays_erased_however_many_start_at_once(install, tmp_path):
    backup, study_id = erased_after_a_backup(site := install(), tmp_path)
    site.restore(backup)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: patients(site.start()), range(3))) == [["KEPT"]] * 3
    assert site.run("audit", "--study", study_id).stdout.count('"erase"') == 1
    assert site.files_with("ZZERASED") == []


@pytest.mark.parametrize(("parted", "erased"), [(False, 0), (True, 0), (True, 1)])
def test_a_pair_goes_whole_unless_it_had_been_parted(install, tmp_path, parted, erased):
    desk = Desk((site := install()).start())
    install_starters(desk.database)
    ids = [desk.done(volume("Stress")), desk.done(volume("Rest", "1.2.4"))]
    backup = site.back_up(tmp_path / "backup")
    if parted:
        desk.pairing.undo(OPERATOR, ids[0])
    desk.service.studies.erase(OPERATOR, ids[erased])
    site.restore(backup)
    (desk := Desk(site.start())).finish()
    left = [(ids[1 - erased], "done")] if parted else []
    assert [(study.id, study.status) for study in desk.listed()] == left


def test_keys_and_accounts_get_back_no_more_than_they_last_had(install, tmp_path):
    service = (site := install()).start()
    accounts = Accounts(service.database)
    for name in ("demoted", "left", "leaked", "same"):
        accounts.create(name, "admin", PASSWORD)
    accounts.set_password("same", PASSWORD)
    for _ in range(2):
        service.keys.create("pacs", "submit")
    backup = site.back_up(tmp_path / "backup")
    service.keys.revoke("pacs", 1)
    accounts.set_role("demoted", "submit")
    accounts.set_role("demoted", "read")
    accounts.disable("left")
    accounts.set_password("leaked", PASSWORD + " and more")
    accounts.create("new", "read", PASSWORD)
    accounts.disable("new")
    copy = site.run("ledger").stdout
    assert "argon" not in copy

    def states(noun):
        rows = [line.split("\t") for line in site.run(noun, "list").stdout.splitlines()]
        return [" ".join((*row[:2], row[-1].split()[0])) for row in rows]

    site.restore(backup)
    assert states("keys") == ["1 pacs revoked", "2 pacs live"]
    disabled = ["leaked admin disabled", "left admin disabled"]
    assert states("users") == ["demoted read enabled", *disabled, "same admin enabled"]

    # A copy that turns up late undoes nothing that has been decided since.
    site.restore(backup)
    shutil.rmtree(site.folder / "ledger")
    accounts = Accounts(site.start().database)
    accounts.set_password("leaked", PASSWORD)
    accounts.set_role("demoted", "admin")
    accounts.create("new", "read", PASSWORD)
    assert "repeated: 2." in site.run("ledger", "--repeat", "-", input=copy).stdout
    assert [state for state in states("users") if "admin enabled" not in state] == [
        "left admin disabled",
        "new read enabled",
    ]


def test_the_right_to_sign_is_as_it_was_last_set(install, tmp_path):
    (site := install()).start()
    create = "users", "create", "--role", "read"
    site.run(*create, "lost", "--signs-as", "Test^One", input=PASSWORD)
    site.run(*create, "gained", input=PASSWORD)
    assert "FAMILY^GIVEN" in site.run("users", "signer", "gained", "--signs-as", "Test").output
    assert site.run("keys", "create", "a", "--role", "submit", "--signs-as", "Test^One").exit_code
    site.run("keys", "create", "a", "--role", "admin", "--signs-as", "Test^One")
    backup = site.back_up(tmp_path / "backup")
    site.run("users", "signer", "lost", "--none")
    for name in ("Test^Misspelt", "Test^Two"):
        site.run("users", "signer", "gained", "--signs-as", name)
    site.restore(backup)
    listed = site.run("users", "list").stdout + site.run("keys", "list").stdout
    last_cells = [line.split("\t")[-1] for line in listed.splitlines()]
    assert last_cells == ["signs as Test^Two", "enabled", "signs as Test^One"]


def test_a_restore_to_a_new_place_finds_the_ledger_in_the_old_one(install, tmp_path):
    backup, _ = erased_after_a_backup(install(), tmp_path)
    (moved := install("empty")).restore(backup)
    assert patients(moved.start()) == ["KEPT"]


def test_a_lost_ledger_is_told_of_and_a_copy_stands_in(install, tmp_path, caplog):
    backup, _ = erased_after_a_backup(site := install(), tmp_path)
    (copy := tmp_path / "copy").write_text(site.run("ledger").stdout, "utf-8-sig", newline="\r\n")
    assert "no ledger" not in caplog.text
    site.stop()
    shutil.rmtree(site.folder)
    site.restore(backup)
    assert site.run("ledger", "--repeat", backup).exit_code == 1
    assert "no ledger" in caplog.text
    assert site.run("ledger", "--repeat", copy).stdout == "Changes repeated: 1.\n"
    assert patients(site.start()) == ["KEPT"]


@only_postgres
def test_erasing_from_a_trial_copy_leaves_the_original_whole(install, tmp_path):
    study_id = add_study((live := install()).start().database, "KEPT")
    (trial := install()).restore(live.back_up(tmp_path / "backup"))
    trial.start().studies.erase(OPERATOR, study_id)
    assert patients(live.start()) == ["KEPT"]


@only_postgres
def test_a_worker_copies_what_another_machine_could_not_write(install, tmp_path, caplog):
    database = (site := install()).start().database
    study_id, keeper = add_study(database), LedgerKeeper(database)
    keeper()
    backup = site.back_up(tmp_path / "backup")
    other = Installation(backup / "no folder", site.url)
    other.start().studies.erase(OPERATOR, study_id)
    other.stop()
    assert "cannot write the ledger" in caplog.text
    keeper()
    site.restore(backup)
    assert patients(site.start()) == []


@only_sqlite
def test_a_line_that_a_crash_cut_short_is_written_again(install, tmp_path):
    backup, _ = erased_after_a_backup(site := install(), tmp_path)
    [file] = (site.folder / "ledger").iterdir()
    file.write_bytes(file.read_bytes()[:-20])
    site.start()
    site.restore(backup)
    assert patients(site.start()) == ["KEPT"]


def as_released(site):
    """A database with the first schema, one key and one account."""
    database = Database(site.settings, migrate=False)
    with database.write() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(schema.MIGRATIONS))
        command.upgrade(config, "0001")
        made = "'2026-01-02 03:04:05.000006'"
        for statement in (
            f"INSERT INTO api_keys VALUES (1, 'pacs', 'submit', 'digest', {made}, NULL)",
            f"INSERT INTO accounts VALUES ('reader', 'admin', 'hash', {made})",
            f"INSERT INTO studies (id, owner, revision, created_at, day) "
            f"VALUES ('old', 'key:pacs', 1, {made}, '2026-01-02')",
        ):
            connection.exec_driver_sql(statement)
    return closing(database)


def test_what_was_done_before_the_upgrade_is_repeated_too(install, tmp_path):
    with as_released(site := install()) as database:
        backup = site.back_up(tmp_path / "backup")
        with database.write() as connection:
            assert schema.version_of(connection) == "0001"  # the backup migrated nothing
            connection.exec_driver_sql("UPDATE api_keys SET revoked_at = created_at")
            done = {"erase": "old", "set role read": "user:reader", "set password": "user:reader"}
            audit.record(connection, *(audit.Entry("operator", *one) for one in done.items()))
    site.start()
    site.stop()
    (again := install()).restore(backup)  # the same folder, and a new PostgreSQL database
    assert "revoked" in again.run("keys", "list").stdout
    assert again.run("users", "list").stdout.split()[1::3] == ["read", "disabled"]
    assert '"erase"' in again.run("audit", "--study", "old").stdout


def test_no_command_makes_a_store_to_look_in(install, tmp_path):
    site, out = install(), tmp_path / "out"
    for line in (
        *(f"backup {out}", f"export --out {out}", "audit", "ledger", "reanalyse x", "pairs list"),
        *("keys list", "keys revoke x", "users list", "users disable x", "deliveries list"),
        *("models", "models back", "models show 0123abcd"),
    ):
        answer = site.run(*line.split())
        assert answer.exit_code == 1, line
        assert "no database" in answer.stderr or "pg_dump" in answer.stderr, line
    assert list(tmp_path.iterdir()) == []
    if site.url:
        with closing(Database(site.settings, migrate=False)) as database, database.read() as opened:
            assert schema.version_of(opened) == ""


@only_sqlite
def test_a_backup_is_of_something_and_overwrites_nothing(install, tmp_path):
    site, out = install(), tmp_path / "out"
    Database(site.settings, migrate=False).close()
    assert "no database" in site.run("backup", out).stderr
    assert list(tmp_path.iterdir()) == [site.folder]
    site.start()
    out.write_text("An earlier one.")
    assert (site.run("backup", out).exit_code, out.read_text()) == (1, "An earlier one.")


@only_sqlite
def test_a_paused_audit_keeps_no_erased_name_in_the_files(install):
    service = (site := install()).start()
    study_id = add_study(service.database)
    with service.database.write() as connection:
        audit.record(connection, *(audit.Entry("a", "view", str(n)) for n in range(2500)))
    with service.database.read() as connection:
        entries = audit.trail(connection, None, "a")
        assert next(entries).subject == "0"
        service.studies.erase(OPERATOR, study_id)
        assert site.files_with("ZZERASED") == []
        assert [entry.subject for entry in entries] == [str(n) for n in range(1, 2500)]


@only_sqlite
def test_another_programs_read_holds_up_nothing_and_the_name_goes_after_it(install):
    service = (site := install()).start()
    study_id, keeper = add_study(service.database), LedgerKeeper(service.database)
    with closing(sqlite3.connect(site.folder / "myopolar.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM studies").fetchall()
        began = time.monotonic()
        service.studies.erase(OPERATOR, study_id)
        keeper()
        add_study(service.database, "KEPT")
        assert time.monotonic() - began < 30  # the busy timeout
        assert site.files_with("ZZERASED")
    keeper()
    assert site.files_with("ZZERASED") == []


@only_sqlite
def test_a_backup_holds_no_trace_of_what_was_deleted(install, tmp_path):
    add_study((site := install()).start().database)
    with closing(sqlite3.connect(site.folder / "myopolar.db")) as other:
        other.executescript("PRAGMA secure_delete=OFF; DELETE FROM revisions; DELETE FROM studies")
    assert b"ZZERASED" not in site.back_up(tmp_path / "backup").read_bytes()


@only_sqlite
@pytest.mark.parametrize(
    ("kept", "cause"), [(slice(50_000), "cut short"), (slice(9, None), "no SQ")]
)
def test_a_damaged_backup_is_named_by_any_command(install, tmp_path, kept, cause):
    (site := install()).start()
    backup = site.back_up(tmp_path / "backup")
    backup.write_bytes(backup.read_bytes()[kept])
    site.restore(backup)
    for line in ("keys list", "migrate", f"backup {tmp_path / 'again'}"):
        assert cause in site.run(*line.split()).stderr


def test_a_worker_of_the_first_release_can_take_no_work_after_the_upgrade(install):
    claim = "UPDATE revisions SET status = 'running', lease_until = created_at"
    with as_released(site := install()) as database:
        with database.write() as connection:
            connection.exec_driver_sql(claim)
        site.start()
        with pytest.raises((UnavailableError, ProgrammingError)), database.write() as connection:
            connection.exec_driver_sql(claim)


def test_a_person_of_the_directory_stays_disabled_even_if_the_backup_lacks_them(install, tmp_path):
    old, new, back = (
        Person(Identity("https://provider.invalid", name), name, "read", None)
        for name in ("old", "new", "back")
    )
    database = (site := install()).start().database
    directory.sign_in(database, old)
    backup = site.back_up(tmp_path / "backup")
    for person in (old, new, back):
        directory.sign_in(database, person)
        Accounts(database).disable(f"sso/{person.name}")
    assert site.run("users", "enable", "sso/back").exit_code == 0
    site.restore(backup)
    database = site.start().database
    for person in (old, new):
        with pytest.raises(ForbiddenError, match="disabled"):
            directory.sign_in(database, person)
    assert directory.sign_in(database, back)
    assert "disabled\tsubject new of https://provider.invalid" in site.run("users", "list").stdout
