"""MRI files to report: reading, finding the ventricle, the networks and the pictures."""

import statistics
import time

import numpy as np
from scipy import ndimage

from myopolar.domain.mde import Stack
from myopolar.domain.submission import Submission, Upload
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.pipeline import Pipeline
from myopolar_train.simulation.mri.dicom import to_bytes, to_datasets
from myopolar_train.simulation.mri.studies import simulate

_RUNS = 9
_SIDE = 256
# slices, pixels a side, target in ms
_CASES = ((10, 256, "300"), (10, 512, "300"), (1, 256, ""), (100, 256, ""))


def _submission(slices: int, side: int) -> Submission:
    stack = simulate(3_000_000, "transmural", slices, _SIDE).stack
    zoom = side / _SIDE
    pixels = np.stack([ndimage.zoom(image, zoom, order=1) for image in stack.pixels])
    images = to_datasets(Stack(pixels, (stack.spacing_mm[0] / zoom, stack.spacing_mm[1] / zoom)))
    uploads = (Upload(f"{image.InstanceNumber}.dcm", to_bytes(image)) for image in images)
    return Submission(uploads=tuple(uploads), kind="mde")


def main() -> None:
    """Print the median time after one warm-up."""
    pipeline = Pipeline(Bundle.read(STARTERS["mde"]), "cpu")
    print("| MRI study, as DICOM | ms | CPU ms | Target |\n| --- | --- | --- | --- |")
    for slices, side, target_ms in _CASES:
        submission, times_s = _submission(slices, side), []
        for _ in range(1 + _RUNS):
            wall, cpu = time.perf_counter(), time.process_time()
            [outcome] = pipeline.run([submission])
            times_s.append((time.perf_counter() - wall, time.process_time() - cpu))
            if outcome.status == "failed":
                raise RuntimeError(outcome.reason)
        wall_ms, cpu_ms = (1e3 * statistics.median(kind) for kind in zip(*times_s[1:], strict=True))
        print(f"| {slices} × {side}² | {wall_ms:.0f} | {cpu_ms:.0f} | {target_ms} |", flush=True)


if __name__ == "__main__":
    main()
