import pytest

from harness.browser import chromium
from tests.sites import Site
from tests.web.rooms import COOKIE, new_session


# Playwright holds an event loop while it is open, which other tests' `asyncio.run` cannot share.
@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="session")
def blinded(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("blinded"), blind_reads=True) as site:
        yield site


@pytest.fixture
def browse(browser):
    """Opens a page for a role. Any console error or request to another host fails the test."""
    faults, contexts = [], []

    def open_page(site, role=None, width=1440, refusals=False, signs_as=None):
        context = browser.new_context(base_url=site.url, viewport={"width": width, "height": 900})
        contexts.append(context)
        if role:
            cookie = {"name": COOKIE, "value": new_session(site, role, signs_as)}
            context.add_cookies([cookie | {"domain": "127.0.0.1", "path": "/room"}])
        page = context.new_page()

        def logged(message):
            if message.type == "error" and not (refusals and "status of 4" in message.text):
                faults.append(message.text)

        def requested(request):
            if not request.url.startswith((f"{site.url}/", "data:")):
                faults.append(request.url)

        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", requested)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
