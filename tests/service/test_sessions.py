from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from argon2 import PasswordHasher
from sqlalchemy import select

from myopolar.domain.caller import Caller
from myopolar.domain.errors import BusyError, ConflictError, RefusedError, UnauthenticatedError
from myopolar.service import passwords, sessions
from myopolar.service.accounts import Accounts
from myopolar.service.sessions import Sessions
from myopolar.store import tables

PASSWORD = "déjà vu all over"
HERE, THERE = "ward", "office"


@pytest.fixture(autouse=True)
def accounts(database, monkeypatch):
    monkeypatch.setattr(passwords, "_hasher", PasswordHasher(1, 8, 1))  # the same, but cheap
    passwords._decoy.cache_clear()
    accounts = Accounts(database)
    accounts.create("Reader", "read", PASSWORD)
    return accounts


def attempt(database, name="reader", password="wrong", address=HERE):
    """Through a new object each time, as another replica would."""
    try:
        Sessions(database).sign_in(name, password, address)
    except (BusyError, UnauthenticatedError) as error:
        return error.status
    return 200


def age(database, column, by):
    with database.write() as connection:
        for then in connection.scalars(select(column)).all():
            connection.execute(
                column.table.update().where(column == then), {column.name: then - by}
            )


def test_case_and_composition_do_not_matter_but_the_password_does(database):
    token = Sessions(database).sign_in(" READER", "de\u0301ja\u0300 vu all over", HERE)
    assert Sessions(database).caller(token) == Caller("user:reader", "read")
    assert attempt(database, password=PASSWORD.upper()) == 401
    assert attempt(database, "nobody\0", PASSWORD) == 401


def test_no_secret_is_stored(database):
    token = Sessions(database).sign_in("reader", PASSWORD, HERE)
    attempt(database, name=PASSWORD)
    with database.read() as connection:
        every = tables.metadata.tables.values()
        stored = str([connection.execute(select(table)).all() for table in every])
    assert "$argon2id$" in stored
    assert token not in stored
    assert PASSWORD not in stored


def test_weak_passwords_and_taken_names_are_refused(accounts):
    for weak in ("", "short", "a" * 20):
        with pytest.raises(RefusedError, match="12 to"):
            accounts.create("other", "read", weak)
    accounts.disable("reader")
    with pytest.raises(ConflictError):
        accounts.create("READER", "admin", PASSWORD)


@pytest.mark.parametrize("name", ["reader", "nobody"])
def test_parallel_guesses_get_five_tries(database, name):
    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(lambda _: attempt(database, name), range(12)))
    assert sorted(statuses) == [401] * 5 + [429] * 7


def test_a_lock_out_holds_at_one_address_until_time_or_a_reset_lifts_it(database, accounts):
    for lift in (
        lambda: age(database, tables.sign_in_attempts.c.since, timedelta(minutes=16)),
        lambda: accounts.set_password("reader", PASSWORD),
    ):
        assert [attempt(database) for _ in range(30)][5:] == [429] * 25
        assert attempt(database, password=PASSWORD) == 429
        assert attempt(database, password=PASSWORD, address=THERE) == 200
        lift()
        assert attempt(database, password=PASSWORD) == 200


def test_guesses_are_also_counted_across_addresses_and_across_names(database, monkeypatch):
    monkeypatch.setattr(sessions, "MOST_AT_ADDRESS", 6)
    assert {attempt(database, password=PASSWORD) for _ in range(30)} == {200}
    assert [attempt(database, address=f"a{n}") for n in range(26)][-2:] == [401, 429]
    assert [attempt(database, name=f"n{n}") for n in range(7)][-2:] == [401, 429]


def test_only_a_person_prolongs_a_session_and_not_for_ever(database):
    service, columns = Sessions(database), tables.sessions.c
    used, polled = (service.sign_in("reader", PASSWORD, HERE) for _ in range(2))
    age(database, columns.seen_at, timedelta(minutes=20))
    service.caller(used)
    service.caller(polled, active=False)
    age(database, columns.seen_at, timedelta(minutes=20))
    service.caller(used)
    with pytest.raises(UnauthenticatedError):
        service.caller(polled)
    age(database, columns.created_at, timedelta(hours=12))
    with pytest.raises(UnauthenticatedError):
        service.caller(used)


def test_changes_to_an_account_reach_its_open_sessions(database, accounts):
    service = Sessions(database)
    old = service.sign_in("reader", PASSWORD, HERE)
    accounts.set_role("reader", "submit")
    assert service.caller(old).role == "submit"
    new = service.change_password(service.caller(old), PASSWORD, "another few words", HERE)
    with pytest.raises(UnauthenticatedError):
        service.caller(old)
    assert service.caller(new).name == "user:reader"
    accounts.disable("reader")
    with pytest.raises(UnauthenticatedError):
        service.caller(new)
    assert attempt(database, password="another few words") == 401
