"""Gates, priors, signing, deliveries and a lab's log by each interface, at two sizes.

A figure is the median by the clock, then the CPU time of the service or of the command. No PDF is
timed twice, since Typst remembers the pictures that it has just set.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import orjson
from sqlalchemy import select

from benchmarks.speed.load import distinct_studies, post_all
from benchmarks.speed.pages import new_session
from benchmarks.speed.volumes import write_case
from harness.charts import FhirServer, Hl7Receiver
from harness.deployment import Deployment
from harness.processes import eventually
from myopolar.settings import Settings
from myopolar.store.database import Database
from myopolar.store.tables import deliveries
from myopolar.web.cookies import proof_for

_RUNS = 6
_GATED_CASES = {1: 3, 10: 4}
_SENTENCE = "There is a medium, reversible defect of the anterior wall and the apex, in the LAD. "
_SCORES = [0, 0, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 3, 2, 0, 0, 2]
_SIGNER = "Test^One"
_numbers = count(1)

Timings = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Site:
    """A service, and a client that has both a key and a session."""

    deployment: Deployment
    client: httpx.Client

    def timed(self, work: Callable[[Any], object], items: Sequence[object]) -> str:
        """The first of several items only warms the service up."""
        if len(items) > 1:
            work(items[0])
        seconds, before_s = [], self._cpu_s()
        for item in items[1:] or items:
            started = time.perf_counter()
            work(item)
            seconds.append(time.perf_counter() - started)
        cpu_s = (self._cpu_s() - before_s) / len(seconds)
        return f"{1000 * median(seconds):,.0f} ({1000 * cpu_s:,.0f})"

    def get(self, path: str, study_ids: Sequence[str]) -> str:
        return self.timed(
            lambda id_: self.client.get(path.format(id_)).raise_for_status(), study_ids
        )

    def command(self, *arguments: str | Path) -> str:
        return self.timed(lambda line: self.deployment.run(*line), [arguments])

    def submit(self, **request: Any) -> str:
        study = self.client.post("/classify?wait=60", **request).raise_for_status().json()
        assert study["status"] == "done", study["reason"]
        return str(study["id"])

    def submit_many(self, bodies: list[bytes]) -> None:
        url, key = f"{self.deployment.url}/classify?wait=60", self.client.headers["authorization"]
        post_all(url, bodies, 8, {"Authorization": key}, lambda a: b'"status":"done"' in a)

    def _cpu_s(self) -> float:
        return self.deployment.api.cpu_s() + sum(os.times()[2:4])


def _maps(**fields: object) -> dict[str, Any]:
    return {**orjson.loads(distinct_studies(1, next(_numbers))[0]), **fields}


def _amendments(site: Site, size: int) -> Timings:
    """Signed maps: 1 version of 60 words, 10 of 600"""

    def studies(versions: int) -> list[str]:
        study_ids = [site.submit(json=_maps()) for _ in range(_RUNS)]
        for study_id in study_ids * versions:
            _sign(site, study_id, size)
        return study_ids

    def sign_on_the_page(study_id: str) -> None:
        read = {
            "verdict": "abnormal",
            "stress": "".join(map(str, _SCORES)),
            "stress_abnormal": "on",
        }
        form = read | {"impression": _impression(size), "amends": str(size - 1)}
        site.client.post(f"/room/studies/{study_id}/final", data=form).raise_for_status()

    yield "`PUT final`", site.timed(lambda id_: _sign(site, id_, size), studies(size - 1))
    yield "Signing on the page", site.timed(sign_on_the_page, studies(size - 1))
    yield "The study's page", site.get("/room/studies/{}", studies(size))
    for suffix in ("pdf", "dcm", "fhir", "hl7"):
        yield f"`final.{suffix}`", site.get("/studies/{}/final." + suffix, studies(size))


def _gates(site: Site, size: int) -> Timings:
    """A gated pair: 64³ × 8, 128³ × 16"""
    (folder := site.deployment.folder / f"gated-{size}").mkdir()
    write_case(_GATED_CASES[size], folder)
    study_id = site.submit(files=[("files", path.read_bytes()) for path in folder.iterdir()])
    again = [study_id] * _RUNS
    yield "The page with its cine", site.get("/room/studies/{}", again)
    yield "`report.dcm`", site.get("/studies/{}/report.dcm", again)
    _sign(site, study_id, 1)
    yield "`final.dcm`", site.get("/studies/{}/final.dcm", again)
    yield "`final.hl7`, with the PDF", site.get("/studies/{}/final.hl7", [study_id])
    yield "`myopolar classify --pdf`", site.command("classify", folder, "--pdf", f"{folder}.pdf")


def _comparison(site: Site, size: int) -> Timings:
    """Priors: 3, 30"""
    patient = {"id": f"RETURNS-{size}", "sex": "F"}
    for year in range(2020 - 3 * size, 2021):
        study_id = site.submit(json=_maps(patient=patient, study_date=f"{year}-03-04"))
    again = [study_id] * _RUNS
    yield "`comparison`", site.get("/studies/{}/comparison", again)
    yield "The comparison's page", site.get("/room/studies/{}/comparison", again)
    yield "The study's page", site.get("/room/studies/{}", again)


def _sign(site: Site, study_id: str, size: int) -> None:
    read = {"abnormal": True, "stress": {"abnormal": True, "scores": _SCORES}}
    said = {"verdict": "abnormal", "perfusion": read, "impression": _impression(size)}
    site.client.put(f"/studies/{study_id}/final", json=said).raise_for_status()


def _impression(size: int) -> str:
    """New each time, since to sign the same words again does nothing."""
    return f"{_SENTENCE * 4 * size}{next(_numbers)}"


def _log(site: Site, size: int) -> Timings:
    """A lab's log: 200 and 2,000 reads"""
    accessions = [f"LOG-{size}-{n}" for n in range(200 * size)]
    site.submit_many([orjson.dumps(_maps(accession=accession)) for accession in accessions])
    log = site.deployment.folder / f"log-{size}.csv"
    rows = (f"{accession},{1 - n % 2}" for n, accession in enumerate(accessions))
    log.write_text("\n".join(["accession,abnormal", *rows]))
    yield "`myopolar reads load`", site.command("reads", "load", log)
    yield (
        "The site performance page",
        site.get("/room/performance?origin={}", ["simulated"] * _RUNS),
    )


def _deliveries(site: Site, size: int, chart: FhirServer | Hl7Receiver) -> Timings:
    """Map studies sent at once: 10, 100"""

    database = Database(Settings.model_validate(site.deployment.settings))

    def statuses() -> set[str]:
        with database.read() as connection:  # to poll the service would add to its CPU time
            return set(connection.scalars(select(deliveries.c.status)))

    def deliver(bodies: list[bytes]) -> None:
        site.submit_many(bodies)
        eventually(lambda: "pending" not in statuses())
        assert statuses() == {"sent"}

    batches = [distinct_studies(studies, next(_numbers)) for studies in (1, 10 * size)]
    if isinstance(chart, FhirServer):
        for body in (*batches[0], *batches[1]):
            chart.add_patient(orjson.loads(body)["patient"]["id"])
    yield (
        f"Until all are filed by {chart.destination['kind'].upper()}",
        site.timed(deliver, batches),
    )


@contextmanager
def _site(**settings: Any) -> Iterator[Site]:
    with TemporaryDirectory() as folder, Deployment(Path(folder), **settings) as service:
        key = service.run("keys", "create", "bench", "--role", "admin", "--signs-as", _SIGNER)
        token = new_session(service, _SIGNER)
        with httpx.Client(
            base_url=service.url,
            headers={"Authorization": f"Bearer {key}", "X-CSRF-Token": proof_for(token)},
            cookies={"myopolar_session": token},
            timeout=90,
            trust_env=False,
        ) as client:
            yield Site(service, client)


def _print_rows(feature: Callable[..., Timings], site: Site, *more: object) -> None:
    found = defaultdict(list)
    for size in (1, 10):
        for what, figure in feature(site, size, *more):
            found[what].append(figure)
    for n, (what, figures) in enumerate(found.items()):
        print("|", " | ".join(["" if n else str(feature.__doc__), what, *figures]), "|", flush=True)


def main() -> None:
    """Print one table, for the service with no settings."""
    print("| Sizes | What | Usual, ms (CPU) | Ten times, ms (CPU) |\n|---|---|---|---|")
    with _site() as site:
        for feature in (_amendments, _gates, _comparison, _log):
            _print_rows(feature, site)
    for server in (Hl7Receiver, FhirServer):
        with TemporaryDirectory() as folder, server(Path(folder)) as chart:
            destinations = {"chart": chart.destination | {"research": "true"}}
            with _site(destinations=orjson.dumps(destinations).decode()) as site:
                _print_rows(_deliveries, site, chart)


if __name__ == "__main__":
    main()
