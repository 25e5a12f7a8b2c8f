"""CPU time from a rest and stress request to its report's JSON, with the starter or a bundle."""

import statistics
import sys
import time
from pathlib import Path

from pydantic_core import to_json

from benchmarks.speed.load import distinct_studies
from myopolar.domain.submission import Submission
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.pipeline import Pipeline

_TARGETS_MS = {1: 2.0, 16: 1.0, 32: 1.0}


def main() -> None:
    """Print the median over the batches of each size."""
    bundle = Bundle.read(Path(sys.argv[1]) if sys.argv[1:] else STARTERS["perfusion"])
    pipeline, submissions = Pipeline(bundle, "cpu"), [*map(Submission, distinct_studies(1024))]
    print("Batch  CPU ms a study  Target")
    for size, target_ms in _TARGETS_MS.items():
        spent_ms = []
        for first in range(0, len(submissions), size):
            started = time.process_time()
            for outcome in pipeline.run(submissions[first : first + size]):
                if not outcome.report:
                    raise RuntimeError(outcome.reason)
                to_json(outcome.report)
            spent_ms.append(1000 * (time.process_time() - started) / size)
        print(f"{size:5}  {statistics.median(spent_ms):14.2f}  {target_ms:6.1f}")


if __name__ == "__main__":
    main()
