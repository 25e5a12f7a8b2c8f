"""CPU time from a rest and stress `Study` to its `Report`: python -m benchmarks.speed.analysis."""

import sys
import time
from pathlib import Path

import numpy as np

from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.simulation.maps.studies import simulate

_TARGETS_MS = {1: 2.0, 16: 1.0, 256: 1.0}


def main() -> None:
    """Time the starter, or the bundle whose folder is given."""
    bundle = Bundle.read(Path(sys.argv[1]) if sys.argv[1:] else STARTERS["perfusion"])
    analyser = PerfusionAnalyser(bundle, "cpu")
    studies = list(simulate(np.random.default_rng(8), 1024).studies())
    print("Batch  CPU ms a study  Target")
    for size, target_ms in _TARGETS_MS.items():
        start = time.process_time()
        for first in range(0, len(studies), size):
            analyser.analyse(studies[first : first + size])
        spent_ms = 1000 * (time.process_time() - start) / len(studies)
        print(f"{size:5}  {spent_ms:14.2f}  {target_ms:6.1f}")


if __name__ == "__main__":
    main()
