"""`myopolar-train adapt` on simulated cohorts, as a site runs it."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness.deployment import PROGRAMS
from myopolar_train.simulation.maps.files import write_simulated_cohort

# The larger is labelled well enough for every step, with fine-tuning in each nested fold.
_TARGETS_S = {100: 30, 1000: 180}


def main() -> None:
    """Time the whole command, start-up included."""
    print("Studies  Wall s  CPU s  Target s")
    for studies, target_s in _TARGETS_S.items():
        with tempfile.TemporaryDirectory() as folder:
            cohort = Path(folder, "cohort.csv")
            write_simulated_cohort(cohort, studies, seed=12)
            before, start = os.times(), time.perf_counter()
            command = [PROGRAMS / "myopolar-train", "adapt", cohort, "--out", Path(folder, "site")]
            subprocess.run([str(part) for part in command], check=True, stdout=subprocess.DEVNULL)
            wall_s, after = time.perf_counter() - start, os.times()
        cpu_s = sum(after[2:4]) - sum(before[2:4])
        print(f"{studies:7}  {wall_s:6.1f}  {cpu_s:5.1f}  {target_s:8}")


if __name__ == "__main__":
    main()
