"""How long a reader waits for the study page with its pictures, and for the PDF."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from playwright.sync_api import Page

from benchmarks.speed.load import distinct_studies
from harness.browser import chromium
from harness.deployment import Deployment
from myopolar.service.keys import digest
from myopolar.service.sessions import new_token
from myopolar.settings import Settings
from myopolar.store import accounts, sessions
from myopolar.store.database import Database
from myopolar_train.simulation.volumes import pairs, scan
from myopolar_train.simulation.volumes.dicom import to_dicom
from myopolar_train.simulation.volumes.scan import generator

STUDIES = 7  # each is opened once, so that no cache helps
PAGE_TARGET_MS = 300
PDF_TARGET_MS = 500

# From the start of the navigation to the first frame drawn after every picture has loaded.
_DRAWN_MS = """() => new Promise((done) =>
  requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"""


def new_session(site: Deployment, signs_as: str | None = None) -> str:
    """The cookie's value for an administrator who has signed in."""
    database = Database(Settings.model_validate(site.settings))
    with closing(database), database.write() as connection:
        accounts.add(connection, "benchmark", "admin", "", signs_as)
        sessions.add(connection, digest(token := new_token()), "benchmark")
    return token


def post_maps(client: httpx.Client, number: int) -> httpx.Response:
    """A rest and stress pair of polar maps."""
    return client.post("/classify?wait=60", json=json.loads(distinct_studies(1, seed=number)[0]))


def post_volumes(client: httpx.Client, number: int, gates: int = 0) -> httpx.Response:
    """A phantom's rest and stress reconstructions."""
    rng = generator("development", number)
    heart, camera = scan.random_subject(rng, diseased=True)
    scans = pairs.scan_pair(rng, heart, camera, contractions=scan.beat(gates) if gates else None)
    files = [("files", (f"{p}.dcm", to_dicom(one.voxels, p))) for p, one in scans.items()]
    return client.post("/classify?wait=60", files=files)


def measure(
    name: str, post: Callable[[httpx.Client, int], httpx.Response], client: httpx.Client, page: Page
) -> None:
    """Print a row of medians."""
    studies = [post(client, number).raise_for_status().json() for number in range(STUDIES)]
    served, drawn, printed = [], [], []
    for study_id in (study["id"] for study in studies if study["status"] == "done"):
        response = page.goto(str(client.base_url.join(f"/room/studies/{study_id}")))
        drawn.append(page.evaluate(_DRAWN_MS))
        assert response
        assert page.locator(".bullseye").count() >= 2
        served.append(response.request.timing["responseEnd"])
        started = time.perf_counter()
        client.get(f"/studies/{study_id}/report.pdf").raise_for_status()
        printed.append(1000 * (time.perf_counter() - started))
    print(f"| {name} |", *(f"{median(ms):.0f} ms |" for ms in (served, drawn, printed)), flush=True)


def measure_browser(url: str, page: Page) -> None:
    """Print what Chromium takes for a page with no pictures, which no study page can beat."""
    drawn = []
    for _ in range(STUDIES):
        page.goto(f"{url}/room/account")
        drawn.append(page.evaluate(_DRAWN_MS))
    print(f"| No study | | {median(drawn):.0f} ms | |")


def main() -> None:
    """Measure the service with no settings."""
    with (
        TemporaryDirectory() as folder,
        Deployment(Path(folder)) as site,
        chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1440, "height": 1600})
        page.context.add_cookies(
            [{"name": "myopolar_session", "value": new_session(site), "url": site.url}]
        )
        print(
            f"| Study | Page served | Drawn in Chromium (target {PAGE_TARGET_MS} ms) "
            f"| PDF (target {PDF_TARGET_MS} ms) |\n|---|---|---|---|"
        )
        measure_browser(site.url, page)
        headers = {"Authorization": f"Bearer {site.run('keys', 'create', 'b', '--role', 'admin')}"}
        with httpx.Client(
            base_url=site.url, headers=headers, timeout=90, trust_env=False
        ) as client:
            measure("Maps", post_maps, client, page)
            measure("Volumes", post_volumes, client, page)
            for gates in (8, 16):
                measure(f"{gates} gates", partial(post_volumes, gates=gates), client, page)


if __name__ == "__main__":
    main()
