"""An import of 10,000 studies: `python -m benchmarks.speed.archive [STUDIES]`.

Each is the sample's rest and stress under another patient and day. No service runs, so the times
are those of storing and queueing alone. Last, one starts, and today's patient goes in.
"""

import json
import resource
import sys
import time
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from pydicom import dcmread
from pydicom.uid import generate_uid

from benchmarks.speed.commands import SAMPLES
from harness.deployment import Deployment
from harness.pacs import orthanc
from harness.processes import free_port

_FIRST_DAY, _A_DAY = date(2020, 1, 1), 8
_TARGETS_S = {"A folder": 900, "The folder again": 120, "Orthanc": 3600, "Orthanc again": 600}


def _write(folder: Path, count: int) -> None:
    folder.mkdir()
    images = [dcmread(path) for path in sorted((SAMPLES / "dicom").iterdir())]
    for number in range(count):
        study_uid, day = generate_uid(), _FIRST_DAY + timedelta(number // _A_DAY)
        for index, image in enumerate(images):
            image.PatientID, image.StudyInstanceUID = f"SIMULATED-{number}", study_uid
            image.StudyDate, image.StudyTime = f"{day:%Y%m%d}", f"{8 + number % _A_DAY:02}0500"
            image.SeriesInstanceUID, image.SOPInstanceUID = generate_uid(), generate_uid()
            image.save_as(folder / f"{number}-{index}.dcm", enforce_file_format=True)


def _cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _time(name: str, site: Deployment, count: int, *arguments: str | Path) -> None:
    for title, fate in ((name, "imported"), (name.replace("A ", "The ") + " again", "before")):
        started, cpu_s = time.perf_counter(), _cpu_s()
        said = site.run("import", *arguments)
        seconds, cpu_s = time.perf_counter() - started, _cpu_s() - cpu_s
        if not any(f"{count:,}  " in line and line.endswith(fate) for line in said.splitlines()):
            raise RuntimeError(said)
        print(f"| {title} | {seconds:.0f} | {cpu_s:.0f} | {_TARGETS_S[title]} |", flush=True)


def _todays_wait_s(site: Deployment) -> float:
    key = site.run("keys", "create", "today", "--role", "admin").split()[-1]
    headers = {"Authorization": f"Bearer {key}"}
    files = [("files", (path.name, path.read_bytes())) for path in (SAMPLES / "dicom").iterdir()]
    with site, httpx.Client(base_url=site.url, headers=headers, timeout=90, verify=False) as client:
        for _ in range(2):  # the first also loads the networks
            started = time.perf_counter()
            study = client.post("/classify?wait=60", files=files).json()
        seconds = time.perf_counter() - started
        if study["status"] != "done" or not client.get("/studies?status=queued").json()["items"]:
            raise RuntimeError(f"the import was analysed first: {json.dumps(study)[:200]}")
    return seconds


def main() -> None:
    """Print a table, and how long a new study takes while the import waits in the queue."""
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print(f"| {count:,} studies from | Seconds | CPU seconds | Target for 10,000, in seconds |")
    print("|---|---|---|---|")
    with TemporaryDirectory() as name:
        root, port = Path(name), free_port()
        _write(archive := root / "archive", count)
        _time("A folder", site := Deployment(root / "from a folder"), count, archive)
        with orthanc(root, port, LimitFindResults=100) as (rest, pacs_port):
            for path in archive.iterdir():
                rest.post("/instances", content=path.read_bytes()).raise_for_status()
            options = "--from", str(_FIRST_DAY), "--ae-title", "MYOPOLAR", "--port", str(port)
            source = f"dicom://PACS@127.0.0.1:{pacs_port}"
            _time("Orthanc", Deployment(root / "from Orthanc"), count, source, *options)
        print(f"A new study behind them: {_todays_wait_s(site):.1f} s")


if __name__ == "__main__":
    main()
