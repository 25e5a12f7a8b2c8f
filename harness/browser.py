"""Headless Chromium, from the PATH, signed in to a deployment's reading room."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

_QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium(program: str = "chromium-headless-shell") -> Iterator[Browser]:
    """A browser that asks nothing of any host by itself.

    The shell is the same engine. The whole browser spends a CPU second on each window's toolbar.
    """
    if not (path := shutil.which(program)):
        raise RuntimeError(f"Install {program}, and put it on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=list(_QUIET))
        try:
            yield browser
        finally:
            browser.close()


def sign_in(page: Page, url: str, name: str, password: str) -> None:
    """By keyboard, from the service's front door."""
    page.goto(url)
    page.get_by_label("Name").fill(name)
    page.keyboard.press("Tab")
    page.keyboard.type(password)
    with page.expect_navigation():
        page.keyboard.press("Enter")
