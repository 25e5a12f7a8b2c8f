"""DICOM bytes to report, in a fresh process for each case so that its memory is its own."""

import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from myopolar.domain.acquisition import Phase
from myopolar.domain.study import Voxels
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.intake.paths import read_paths
from myopolar.intake.perfusion import read
from myopolar_train.simulation.volumes.dicom import to_dicom
from myopolar_train.simulation.volumes.pairs import SAMPLE_CAMERA, scan_pair
from myopolar_train.simulation.volumes.scan import beat, generator, random_subject

_RUNS = 5
_ONE: tuple[Phase, ...] = ("stress",)
_PAIR: tuple[Phase, ...] = ("stress", "rest")
# name, shape, voxel in mm, gates, phases, target in seconds
_CASES = (
    ("One volume, 64³", (64, 64, 64), 6.4, 0, _ONE, 0.4),
    ("One volume, 128³", (128, 128, 128), 4.8, 0, _ONE, 0.4),
    ("One volume, 256² × 80 at 2 mm", (80, 256, 256), 2.0, 0, _ONE, 0.4),
    ("Gated pair, 64³ × 8", (64, 64, 64), 6.4, 8, _PAIR, 1.5),
    ("Gated pair, 128³ × 16", (128, 128, 128), 3.3, 16, _PAIR, 1.5),
)


def write_case(case: int, folder: Path) -> None:
    """As DICOM files."""
    _, shape, voxel_mm, gates, phases, _ = _CASES[case]
    rng = generator("development", case)
    heart, _ = random_subject(rng, diseased=False)
    # Only the chest is simulated; the rest of a large matrix is faint noise.
    chest = np.minimum(shape, round(230 / voxel_mm))
    camera = replace(SAMPLE_CAMERA, shape=tuple(chest.tolist()), voxel_mm=voxel_mm)
    scans = scan_pair(rng, heart, camera, contractions=beat(gates) if gates else None)
    for phase in phases:
        seen = scans[phase].voxels
        counts = rng.random((*seen.counts.shape[:-3], *shape), np.float32) * seen.counts.mean() / 4
        counts[..., : chest[0], : chest[1], : chest[2]] = seen.counts
        (folder / f"{phase}.dcm").write_bytes(to_dicom(Voxels(counts, seen.affine), phase))


def _measure(folder: Path) -> tuple[float, float]:
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    submission = read_paths([folder])
    seconds = []
    for _ in range(1 + _RUNS):
        started = time.perf_counter()
        (outcome,) = analyser.analyse([read(submission)])
        seconds.append(time.perf_counter() - started)
        if outcome.status != "done":
            raise RuntimeError(outcome.reason)
    return statistics.median(seconds[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    """Print the median time after one warm-up, and the peak memory."""
    print("| Study | Seconds | Target | Peak MiB (target 1 GB) |\n| --- | --- | --- | --- |")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for case, (name, *_, target_s) in enumerate(_CASES):
            with TemporaryDirectory() as folder:
                pool.submit(write_case, case, Path(folder)).result()
                seconds, peak_mib = pool.submit(_measure, Path(folder)).result()
            print(f"| {name} | {seconds:.2f} | {target_s} | {peak_mib:.0f} |", flush=True)


if __name__ == "__main__":
    main()
