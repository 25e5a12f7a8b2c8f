"""A usual and a large report on their way to a real FHIR server and a real HL7 receiver."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import orjson

from benchmarks.speed.volumes import write_case
from harness.charts import FhirServer, Hl7Receiver
from harness.deployment import Deployment
from myopolar.domain.release import Release
from myopolar.jobs.delivery.charts import FhirChart, Hl7Chart, as_fhir, as_hl7
from myopolar.jobs.delivery.releases import release_of
from myopolar.settings import Destination, Settings
from myopolar.store import search
from myopolar.store.database import Database

_USUAL = Path(__file__).parents[2] / "samples" / "lad-ischaemia.json"
_GATED_PAIR = 3
_RUNS = 9


def _stored(site: Deployment, volumes: Path) -> Iterator[str]:
    """Two maps, and then a gated pair of volumes."""
    with site:
        key = site.run("keys", "create", "bench", "--role", "submit")
        headers = {"Authorization": f"Bearer {key}"}
        client = httpx.Client(base_url=site.url, headers=headers, timeout=120, trust_env=False)
        patient = {"patient": {"id": "P1"}}
        files = [("files", (path.name, path.read_bytes())) for path in volumes.iterdir()]
        for answer in (
            client.post("/classify?wait=60", json=orjson.loads(_USUAL.read_bytes()) | patient),
            client.post("/classify?wait=60", files=files),
        ):
            yield answer.raise_for_status().json()["id"]


def _timed(work: Callable[[], object]) -> str:
    times = []
    for _ in range(_RUNS):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (1000 * median(column) for column in zip(*times, strict=True))
    return f"{wall:.0f} ms, {cpu:.0f} ms of our CPU"


def _deliver(database: Database, to: Destination, release: Release) -> None:
    (FhirChart if to.kind == "fhir" else Hl7Chart)(database, to).prepare(release, [])()


def main() -> None:
    """Print one line a measurement."""
    with (
        TemporaryDirectory() as name,
        FhirServer(Path(name)) as fhir,
        Hl7Receiver(Path(name)) as hl7,
    ):
        (volumes := Path(name, "volumes")).mkdir()
        write_case(_GATED_PAIR, volumes)
        site = Deployment(Path(name))
        stored = dict(zip(("usual", "large"), [*_stored(site, volumes)], strict=True))
        with closing(Database(Settings.model_validate(site.settings))) as database:
            for size, study_id in stored.items():
                with database.read() as connection:
                    study = search.one(connection, study_id)
                assert study
                assert study.identity.patient.id
                fhir.add_patient(study.identity.patient.id)
                release = release_of(database, study, research=True)
                assert release
                bundle, message = (
                    orjson.dumps(as_fhir(database, release)),
                    as_hl7(database, release),
                )
                print(f"{size}: FHIR {len(bundle) // 1000} kB, HL7 {len(message) // 1000} kB")
                for facts in (fhir.destination, hl7.destination):
                    for pdf in (True, False):
                        to = Destination.model_validate(facts | {"pdf": pdf})
                        took = _timed(partial(_deliver, database, to, release))
                        print(f"  {to.kind}, with{'out' * (not pdf)} the PDF: {took}")


if __name__ == "__main__":
    main()
