"""Signing in through a real OpenID Connect provider, whose certificate is the hospital's own."""

import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from harness.processes import free_port
from harness.provider import CLIENT_SECRET, Provider
from myopolar.service import doctor, oidc
from myopolar.service.accounts import Accounts
from myopolar.settings import Settings
from myopolar.store import audit
from myopolar.web.cookies import proof_for
from tests.certificates import make_certificate
from tests.sites import Site, unique
from tests.web.rooms import COOKIE, PASSWORD, assert_accessible, new_account, press, text_of


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provider")
    with Provider(folder, make_certificate(folder, "localhost")) as running:
        yield running


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, provider):
    with Site(tmp_path_factory.mktemp("hospital"), **provider.settings) as site:
        yield site


@pytest.fixture
def staff(provider):
    """Makes a person whose name is their subject."""

    def make(*groups, **more):
        name = unique().lower()
        provider.set_person(name, name, *groups, **more)
        return name

    return make


def who(client):
    answer = client.get("/room/session", headers={"X-CSRF-Token": ""})
    return answer.json()["user"] if answer.is_success else None


def trail(site, subject):
    with site.database.read() as connection:
        return [(entry.actor, entry.action) for entry in audit.trail(connection, subject, None)]


def sign_in_locally(client, name):
    client.get("/room/sign-in")
    form = {"name": name, "password": PASSWORD, "csrf": proof_for(client.cookies[COOKIE])}
    return client.post("/room/sign-in", data=form)


def test_a_person_in_no_mapped_group_gets_neither_a_session_nor_an_account(
    hospital, provider, staff
):
    name, client = (
        staff("porters", "signers", signer="Example^Porter"),
        provider.client(hospital.url),
    )
    answer = client.get(provider.way_back(client, name))
    assert (answer.status_code, who(client)) == (403, None)
    assert "none of the groups" in answer.text
    assert not [one for one in Accounts(hospital.database).every() if one.subject == name]
    refused = f"directory:{name}"
    assert trail(hospital, refused) == [(refused, "fail to sign in: no mapped group")]


def test_groups_are_followed_at_each_sign_in_and_by_every_session(hospital, provider, staff):
    name = staff("readers", "signers", signer="Example^Reader")
    first, path = provider.signed_in(hospital.url, name), f"/studies/{hospital.analysed()['id']}"
    form = {"verdict": "normal", "impression": "Normal.", "amends": 0, "revision": 1}

    provider.set_person(name, "renamed", "technologists", "signers", signer="Example^Reader")
    assert first.post(f"/room{path}/final", data=form).status_code == 200
    final = hospital.admin.get(f"{path}/final").json()
    assert (final["signer"], final["signed_by"]) == ("Example^Reader", f"user:sso/{name}")
    assert who(provider.signed_in(hospital.url, name)) == f"user:sso/{name}"
    assert "role submit, and no right to sign" in text_of(first.get("/room/account"))
    assert first.post(f"/room{path}/final", data=form).status_code == 403

    provider.set_person(name, name)
    with pytest.raises(httpx.HTTPStatusError, match="403"):
        provider.signed_in(hospital.url, name)
    assert who(first) is None

    provider.set_person(name, name, "admins")
    assert "role admin" in text_of(provider.signed_in(hospital.url, name).get("/room/account"))
    own = f"user:sso/{name}"
    assert trail(hospital, own) == [
        ("directory", "create account with role read"),
        ("directory", "set signer Example^Reader"),
        (own, "sign in"),
        ("directory", "set role submit"),
        ("directory", "set signer none"),
        (own, "sign in"),
        ("directory", "set role none"),
        (own, "fail to sign in: no mapped group"),
        ("directory", "set role admin"),
        (own, "sign in"),
    ]


def test_a_namesake_leaves_the_local_account_alone(hospital, provider):
    name, accounts = new_account(hospital, "admin", "Local^Signer"), Accounts(hospital.database)
    [before] = (one for one in accounts.every() if one.name == name)
    provider.set_person(name, name.upper(), "readers")
    assert who(provider.signed_in(hospital.url, name)) == f"user:sso/{name}"
    assert before in accounts.every()
    assert trail(hospital, f"user:{name}") == []
    assert sign_in_locally(hospital.client(), f"sso/{name}").status_code == 403


def test_an_answer_works_once_and_only_in_the_browser_that_asked(hospital, provider, staff):
    name, (client, other) = staff("readers"), (provider.client(hospital.url) for _ in range(2))
    back, others = provider.way_back(client, name), httpx.URL(provider.way_back(other, name))
    code = httpx.URL(back).params["code"]
    assert "another browser" in other.get(back).text
    assert "refused the code (invalid_grant)" in other.get(others.copy_set_param("code", code)).text
    for state in ("", "é; x=\r\n", httpx.URL(back).params["state"][:-1]):
        assert client.get(httpx.URL(back).copy_set_param("state", state)).status_code == 403
    assert (who(client), who(other)) == (None, None)

    kept = httpx.Cookies(client.cookies)
    assert client.get(back).status_code == 303
    other.cookies = kept
    assert (other.get(back).status_code, who(other)) == (403, None)

    secrets = code, CLIENT_SECRET, client.cookies[COOKIE], "eyJ", name
    assert [secret for secret in secrets if secret in hospital.logs()] == []
    assert "invalid_grant" in hospital.logs()


def test_two_tabs_each_come_back_to_their_own_page_of_ours(hospital, provider, staff):
    name, client = staff("readers"), provider.client(hospital.url)
    pages = {"/?q=Zoë; a%20b": "/room/?q=Zo%C3%AB;%20a%20b", "//localhost": "/room/localhost"}
    backs = [provider.way_back(client, name, page) for page in pages]
    assert [client.get(back).headers["location"] for back in backs] == list(pages.values())
    sent = client.get("/room/sign-in/oidc", params={"next": "/?q=ZZPATIENT"}).headers["location"]
    assert "ZZPATIENT" not in sent


def test_the_providers_refusal_is_shown(hospital, provider):
    client = provider.client(hospital.url)
    answer = client.get(provider.way_back(client, "a stranger"))
    assert (answer.status_code, "access_denied" in answer.text) == (403, True)


def test_local_accounts_work_while_the_provider_hangs_or_is_down(hospital, provider, staff):
    name, process = new_account(hospital, "read"), provider.process.family()[0]
    process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(hospital.client().get, "/room/sign-in/oidc")
        assert sign_in_locally(hospital.client(), name).status_code == 303
        provider.process.kill()
        assert waiting.result().status_code == 503
    assert "<details open>" in waiting.result().text
    assert sign_in_locally(hospital.client(), name).status_code == 303

    provider.process.start()  # with new keys
    assert who(provider.signed_in(hospital.url, staff("readers")))


def checked(provider, **changes):
    settings = {name.removeprefix("oidc__"): value for name, value in provider.settings.items()}
    [check] = (
        check
        for check in doctor.examine(
            Settings(oidc=settings | changes, device="cpu", data_dir=provider.process.log.parent)
        )
        if check.part == "sign-in provider"
    )
    assert CLIENT_SECRET not in check.message
    return f"{check.state}: {check.message}"


def test_the_doctor_names_each_fault_of_the_provider(provider, tmp_path, monkeypatch):
    assert checked(provider).startswith("ok")
    faults = {
        "CLIENT_SECRET": {"client_secret": "another"},
        "CLIENT_ID": {"client_id": "another"},
        "not trusted": {"ca_file": None},
        "another host": {"issuer": provider.issuer.replace("localhost", "127.0.0.1")},
        "cannot be read as PEM": {"ca_file": tmp_path / "none"},
        "must match exactly": {"issuer": f"{provider.issuer}/"},
        "answers 404": {"issuer": f"{provider.issuer}/realm"},
        "does not answer": {"proxy": f"http://127.0.0.1:{free_port()}"},
    }
    for said, changes in faults.items():
        found = checked(provider, **changes)
        assert found.startswith("fault"), said
        assert said in found
    monkeypatch.setattr(oidc, "TIMEOUT_S", 0)
    assert "TimeoutError" in checked(provider)


def test_the_doctor_wants_a_local_account_for_emergencies(database):
    def state():
        with database.read() as connection:
            return doctor._local_accounts(connection).state

    assert state() == "warning"
    Accounts(database).create("emergency", "read", PASSWORD)
    assert state() == "ok"


# Last, since the browser's event loop would stand in the doctor's way.
def test_a_physician_signs_in_with_a_browser_and_the_next_person_is_asked_again(
    hospital, staff, browser
):
    name, study = staff("readers", "signers", signer="Exämple^Reader"), hospital.analysed()
    faults, wanted = [], f"{hospital.url}/room/studies/{study['id']}?revision=1"
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.goto(wanted)
        assert_accessible(page)
        page.get_by_role("link", name="Sign in with your hospital account").click()
        page.get_by_label("Staff number").fill(name)
        press(page, "Go on")
        expect(page).to_have_url(wanted)
        assert [c["name"] for c in context.cookies() if c["domain"] == "127.0.0.1"] == [COOKIE]

        page.get_by_role("link", name=f"sso/{name}").click()
        expect(page.get_by_role("main")).to_contain_text("sign reports as Reader Exämple")
        expect(page.get_by_label("Present password")).to_have_count(0)

        # The provider still knows this browser, and the next person at it must not get in.
        press(page, "Sign out")
        page.get_by_role("link", name="Sign in with your hospital account").click()
        expect(page.get_by_label("Staff number")).to_be_visible()
    assert faults == []
