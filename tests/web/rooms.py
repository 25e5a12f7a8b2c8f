"""People in the reading room, with and without a browser."""

import re
from functools import cache

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from myopolar.service import passwords
from myopolar.service.keys import digest
from myopolar.service.sessions import new_token
from myopolar.store import accounts, finals, sessions
from myopolar.web.cookies import proof_for
from tests.sites import unique

PASSWORD = "a few unrelated words"
COOKIE = "myopolar_session"


@cache
def _password_hash():
    return passwords.hashed(PASSWORD)


def new_account(site, role, signs_as=None):
    name = unique().lower()
    with site.database.write() as connection:
        accounts.add(connection, name, role, _password_hash(), signs_as)
    return name


def new_session(site, role, signs_as=None):
    """The token of a new person who has signed in. It spares the slow check of a password."""
    token, name = new_token(), new_account(site, role, signs_as)
    with site.database.write() as connection:
        sessions.add(connection, digest(token), name)
    return token


def person(site, role, signs_as=None):
    """An HTTP client that is signed in. Its `submit` posts a form as a page would."""
    client, token = site.client(), new_session(site, role, signs_as)
    client.cookies.set(COOKIE, token)
    client.proof = {"X-CSRF-Token": proof_for(token)}
    client.submit = lambda path, **form: client.post(path, data={"csrf": proof_for(token), **form})
    return client


def text_of(response):
    assert response.status_code == 200, response.text
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    """A button that leads to a page."""
    with page.expect_navigation():
        button(page, name).click()


def expect_scores(page, digits, phase="stress"):
    expect(page.locator(f"[name={phase}]")).to_have_value(digits.ljust(17, "0"))


def give_new_images(site, study):
    """A revision that is marked as assembly marks one when the stress arrives."""
    site.admin.post(f"/studies/{study['id']}/revisions").raise_for_status()
    revision = site.admin.get(f"/studies/{study['id']}?wait=60").json()["revision"]
    with site.database.write() as connection:
        finals.note_new_images(connection, study["id"], revision)


def assert_accessible(page):
    violations = Axe().run(page).response["violations"]
    assert [(v["id"], [node["html"][:200] for node in v["nodes"]]) for v in violations] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
