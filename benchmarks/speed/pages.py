"""How long a reader waits for the study page with its pictures, and for the PDF."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from playwright.sync_api import Page

from benchmarks.speed.load import distinct_studies
from harness.browser import chromium, sign_in
from harness.deployment import Deployment
from myopolar.service.accounts import Accounts
from myopolar.settings import Settings
from myopolar.store.database import Database
from myopolar_train.simulation.volumes import pairs, scan
from myopolar_train.simulation.volumes.dicom import to_dicom
from myopolar_train.simulation.volumes.scan import generator

STUDIES = 12  # each is opened once, so that no cache helps
PAGE_TARGET_MS = 300
PDF_TARGET_MS = 500

_PASSWORD = "only for this benchmark"
# From the start of the navigation to the first frame drawn after every picture has loaded.
_DRAWN_MS = """() => new Promise((done) =>
  requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"""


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
    """Print a line for each thing that a reader waits for."""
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
    for what, times_ms, target_ms in (
        ("page and pictures served", served, PAGE_TARGET_MS),
        ("page drawn in Chromium", drawn, PAGE_TARGET_MS),
        ("PDF", printed, PDF_TARGET_MS),
    ):
        print(
            f"{name:8} {what:25} median {median(times_ms):4.0f} ms  "
            f"slowest {max(times_ms):4.0f} ms  target {target_ms} ms"
        )


def measure_browser(url: str, page: Page) -> None:
    """Print what Chromium takes for a page with no pictures, which no study page can beat."""
    drawn = []
    for _ in range(STUDIES):
        page.goto(f"{url}/room/account")
        drawn.append(page.evaluate(_DRAWN_MS))
    print(f"{'no study':8} {'page drawn in Chromium':25} median {median(drawn):4.0f} ms")


def main() -> None:
    """Measure the service with no settings."""
    with (
        TemporaryDirectory() as folder,
        Deployment(Path(folder)) as site,
        chromium("chromium") as browser,
    ):
        database = Database(Settings(data_dir=Path(folder, "data"), database_url=None))
        Accounts(database).create("reader", "read", _PASSWORD)
        database.close()
        page = browser.new_page(viewport={"width": 1440, "height": 1600})
        sign_in(page, site.url, "reader", _PASSWORD)
        measure_browser(site.url, page)
        headers = {"Authorization": f"Bearer {site.run('keys', 'create', 'b', '--role', 'admin')}"}
        with httpx.Client(
            base_url=site.url, headers=headers, timeout=90, trust_env=False
        ) as client:
            measure("maps", post_maps, client, page)
            measure("volumes", post_volumes, client, page)
            for gates in (8, 16):
                measure(f"{gates} gates", partial(post_volumes, gates=gates), client, page)


if __name__ == "__main__":
    main()
