"""People in the reading room, with and without a browser."""

import re
from functools import cache

from axe_playwright_python.sync_playwright import Axe

from myopolar.service import passwords
from myopolar.service.keys import digest
from myopolar.service.sessions import new_token
from myopolar.store import accounts, sessions
from myopolar.web.cookies import proof_for
from tests.sites import unique

PASSWORD = "a few unrelated words"
COOKIE = "myopolar_session"


@cache
def _password_hash():
    return passwords.hashed(PASSWORD)


def new_account(site, role):
    name = unique().lower()
    with site.database.write() as connection:
        accounts.add(connection, name, role, _password_hash())
    return name


def new_session(site, role):
    """The token of a new person who has signed in. It spares the slow check of a password."""
    token, name = new_token(), new_account(site, role)
    with site.database.write() as connection:
        sessions.add(connection, digest(token), name)
    return token


def person(site, role):
    """An HTTP client that is signed in. Its `submit` posts a form as a page would."""
    client, token = site.client(), new_session(site, role)
    client.cookies.set(COOKIE, token)
    client.proof = {"X-CSRF-Token": proof_for(token)}
    client.submit = lambda path, **form: client.post(path, data={"csrf": proof_for(token), **form})
    return client


def text_of(response):
    assert response.status_code == 200, response.text
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())


def assert_accessible(page):
    violations = Axe().run(page).response["violations"]
    assert [(v["id"], [node["html"][:200] for node in v["nodes"]]) for v in violations] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
