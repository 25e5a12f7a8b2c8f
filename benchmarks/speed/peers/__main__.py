"""`python -m benchmarks.speed.peers PEERS_PYTHON PAPER_BUNDLE`, which `make bench` runs.

Each peer figure is the best of its tunings for that measure, so no one tuning need reach them all.
"""

import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.accuracy.model.patients import measure_patients
from benchmarks.accuracy.model.simulated import measure_simulated
from benchmarks.speed.peers.folding import compare_exports
from benchmarks.speed.peers.servers import every_tuning
from benchmarks.speed.service import clustered, measure
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.simulation.maps.studies import simulate

_UNSEEN_SEED = 8080


def accuracy(bundle: Bundle) -> str:
    """Agreement on unseen simulated studies and, where the data is at hand, AUC on patients."""
    analyser = PerfusionAnalyser(bundle, "cpu")
    found = measure_simulated(analyser, simulate(np.random.default_rng(_UNSEEN_SEED), 1000))
    stress = found.phases["stress"]
    text = (
        f"simulated: stress agreement {stress.maps.agreement:.1%}, segment sensitivity "
        f"{stress.segments.sensitivity:.1%} at specificity {stress.segments.specificity:.1%}"
    )
    if data := os.environ.get("MYOPOLAR_TEST_DATA"):
        patients = measure_patients(analyser, Path(data, "spectf", "cohort.csv"))
        text += f"; SPECTF patients: AUC {patients.aucs['Study probability'].value:.2f}"
    return text


def main() -> None:
    """Print every tuning's figures, then the comparison."""
    python, paper = Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute()
    ours = []
    for workers in (1, 2):
        with clustered(workers) as target:
            ours.append(measure(f"{workers} workers", target))
    lone, loaded = max(ours, key=lambda pair: pair[1].timing.per_s)
    per_s = loaded.timing.per_s

    pytorch = max(run.per_s for run in every_tuning(python, "LitServe", "pytorch", paper))
    servers = [every_tuning(python, server, "onnx", paper) for server in ("LitServe", "BentoML")]
    faster = max(servers, key=lambda runs: max(run.per_s for run in runs))
    server, onnx = faster[0].server, max(run.per_s for run in faster)
    lone_ms = min(run.lone_ms for run in faster)
    cpu_ms = min(run.cpu_ms for run in every_tuning(python, server, "myopolar", paper))
    folded, plain, gap = compare_exports(Bundle.read(paper))

    print(f"""
| Measure | Ours | Peer | Result | Target |
|---|---|---|---|---|
| Studies/s, PyTorch behind LitServe | {per_s:.0f} | {pytorch:.0f} | {per_s / pytorch:.1f}× | 20× |
| Studies/s, folded ONNX behind {server} | {per_s:.0f} | {onnx:.0f} | {per_s / onnx:.1f}× | 2× |
| Lone median, ms | {lone.timing.median_ms:.1f} | {lone_ms:.1f} | | no higher |
| CPU ms a study | {loaded.cpu_ms:.2f} | {cpu_ms:.2f} | {loaded.cpu_ms - cpu_ms:+.2f} | +2 |
| Studies/s, folded against plain | {folded:.0f} | {plain:.0f} | {folded / plain:.1f}× | 3× |

Folded and plain reports differ by at most {gap:.1g} in probability.
Starter, {accuracy(Bundle.read(STARTERS["perfusion"]))}
Paper-size network, {accuracy(Bundle.read(paper))}""")


if __name__ == "__main__":
    main()
