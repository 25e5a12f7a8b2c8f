"""Time and peak memory of whole commands and uploads, at a usual size and at ten times that."""

import io
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import httpx
import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, generate_uid

from benchmarks.speed.service import Target, clustered, embedded
from harness.deployment import PROGRAMS
from myopolar.inference.bundle import STARTERS

SAMPLES = Path(__file__).parents[2] / "samples"

# A child inherits its parent's peak memory, so a small process stands between us and the command.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


def command(name: str, program: str, *arguments: str | Path, runs: int = 1) -> float:
    """Print a command's median seconds and peak megabytes, and return the seconds."""
    line = [sys.executable, "-c", _METER, str(PROGRAMS / program), *map(str, arguments)]
    done = [subprocess.run(line, check=True, capture_output=True, text=True) for _ in range(runs)]
    seconds, peak_mb = np.median([[*map(float, run.stdout.split())] for run in done], axis=0)
    print(f"{name:46} {seconds:7.2f} s {peak_mb:5.0f} MB", flush=True)
    return float(seconds)


def export(path: Path, megabytes: int) -> None:
    """A zipped whole-study export: the sample pair among CT slices of noise."""
    ct = pydicom.dcmread(SAMPLES / "dicom" / "stress.dcm")
    del ct.NumberOfFrames, ct.FrameIncrementPointer
    ct.SOPClassUID, ct.Modality, ct.ImageType = (
        CTImageStorage,
        "CT",
        ["ORIGINAL", "PRIMARY", "AXIAL"],
    )
    ct.SeriesInstanceUID, ct.SeriesDescription, ct.Rows, ct.Columns = generate_uid(), "CT", 512, 512
    ct.PixelData = np.random.default_rng(0).bytes(2 * 512 * 512)
    with ZipFile(path, "w") as archive:
        for sample in (SAMPLES / "dicom").iterdir():
            archive.write(sample, sample.stem)
        for number in range(megabytes * 10**6 // len(ct.PixelData)):
            ct.SOPInstanceUID = generate_uid()
            ct.save_as(buffer := io.BytesIO())
            archive.writestr(f"CT/{number}", buffer.getvalue())


def _posted(target: Target, path: Path) -> tuple[float, float]:
    """Median seconds until the export is `done`, and then for its SR."""
    with httpx.Client(base_url=target.deployment.url, headers=target.headers, timeout=99) as client:

        def seconds(method: str, url: str, **arguments: Any) -> float:
            started = time.perf_counter()
            if client.request(method, url, **arguments).status_code != 200:
                raise RuntimeError(f"{method} {url} failed")
            return time.perf_counter() - started

        # From the file, as curl sends it. Given 200 MB as bytes, httpx itself takes seconds.
        with path.open("rb") as file:
            posts = [seconds("POST", "/classify?wait=60", files={"files": file}) for _ in range(5)]
        studies = client.get("/studies").json()["items"]
        if {study["status"] for study in studies} != {"done"}:
            raise RuntimeError("an export was not analysed")
        reports = [seconds("GET", f"/studies/{studies[0]['id']}/report.dcm") for _ in range(5)]
    return median(posts), median(reports)


def exports(sizes_mb: Sequence[int] = (20, 200)) -> None:
    """Each size through `myopolar classify`, from its start, and through each running set-up."""
    with TemporaryDirectory() as folder:
        alone_s = {}
        for size in sizes_mb:
            export(path := Path(folder, f"{size} MB"), size)
            name = f"classify, a {size} MB export"
            alone_s[path] = command(name, "myopolar", "classify", path, runs=3)
        for set_up in (embedded, clustered):
            with set_up() as target:
                for path in alone_s:
                    post_s, report_s = _posted(target, path)
                    name = f"POST /classify, {set_up.__name__}, {path.name}"
                    print(f"{name:46} {post_s:7.2f} s {post_s / alone_s[path]:5.2f}x classify")
                    print(f"{'  its report.dcm':46} {report_s:7.2f} s", flush=True)


def main() -> None:
    """Print one line a measurement."""
    command("classify, a JSON study", "myopolar", "classify", SAMPLES / "normal.json", runs=5)
    command("classify, a DICOM pair", "myopolar", "classify", SAMPLES / "dicom", runs=5)
    with TemporaryDirectory() as name:
        folder = Path(name)
        pdf = ("--pdf", folder / "report.pdf")
        command(
            "classify --pdf, JSON", "myopolar", "classify", SAMPLES / "normal.json", *pdf, runs=3
        )
        for count in (2000, 20_000):
            cohort, out = folder / f"{count}.csv", ("--out", folder / "out.csv")
            simulate = ("simulate", "--studies", str(count), "--seed", "77", "--out", cohort)
            command(f"simulate, {count:,} studies", "myopolar-train", *simulate)
            command(
                f"classify --cohort, {count:,}", "myopolar", "classify", "--cohort", cohort, *out
            )
            evaluate = ("evaluate", STARTERS["perfusion"], cohort, "--out", folder / f"page{count}")
            command(f"evaluate, {count:,}", "myopolar-train", *evaluate)
    exports()


if __name__ == "__main__":
    main()
