"""A GPU is used only once it has given the CPU's answers for every network of a bundle.

ONNX Runtime loads cuDNN and a card's kernels at the first run, so a session that opens proves
nothing. cuDNN can also abort the process, so the comparison runs in one of its own.
"""

import ctypes
import logging
import os
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.errors import MyopolarError, RefusedError, UnavailableError
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import CLASSIFIER, MdeManifest
from myopolar.inference.runtime import Processor, open_session
from myopolar.settings import Device

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

log = logging.getLogger(__name__)

CURE = (
    "A GPU needs x86-64, NVIDIA's driver 580 or later, myopolar[cuda] and a card that "
    "docs/reference/settings.md lists. Or set MYOPOLAR_DEVICE to cpu."
)
TOLERANCE = 1e-3  # of an output's largest value; adding float32 in another order gives far less
DEADLINE_S = 120

# cuDNN and cuBLAS choose their kernels by shape, so one size does not vouch for another.
_MAP_BATCHES = (2, 18, 64, 144)  # a lone map, its occlusions, a worker's batch, the largest run
_SLICE_BATCHES = (1, 10, 24)  # a single slice, a usual stack, a thin-cut one
_CLASSIFIER_BATCHES = (1, 10, 16)
_FREE_SIDE = 107  # the locator's view of a 320 mm field


class Trial(NamedTuple):
    """A network that would run on the GPU, and the batch sizes to try."""

    name: str
    model: bytes
    batches: tuple[int, ...]


class Comparison(NamedTuple):
    """One network on one input. The times are of a second run."""

    network: str
    batch: int
    difference: float
    cpu_ms: float
    gpu_ms: float


class GpuCheck(NamedTuple):
    """What was compared, and why the GPU must not be used, if it must not."""

    comparisons: list[Comparison]
    fault: str | None


def choose_processor(bundle: Bundle, device: Device) -> Processor:
    """Where the whole bundle runs. If the GPU fails, `cuda` raises and `auto` takes the CPU."""
    if device == "cpu" or (device == "auto" and not has_nvidia_driver()):
        return "cpu"
    if not (fault := check_gpu(bundle).fault):
        return "cuda"
    if device == "auto":
        facts = {"bundle": bundle.sha256}
        log.warning("using the CPU, as the GPU failed: %s", fault, extra={"facts": facts})
        return "cpu"
    raise UnavailableError(
        f"The device is cuda, but the bundle cannot run on a GPU. {fault} {CURE}"
    )


def has_nvidia_driver() -> bool:
    """The GPU wheel lists CUDA as available on any machine, and trying it is slow and noisy."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def check_gpu(bundle: Bundle) -> GpuCheck:
    """Run the networks on seeded noise, on both processors. A fault holds no patient data."""
    if not has_nvidia_driver():
        return GpuCheck([], "No NVIDIA driver is installed.")
    with TemporaryDirectory() as folder:
        file = Path(folder, "check")
        try:
            ended = subprocess.run(
                [sys.executable, "-P", "-c", f"import {__name__} as m; m._answer_parent()", file],
                input=pickle.dumps(trials_of(bundle)),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=DEADLINE_S,
            )
        except subprocess.TimeoutExpired:
            return GpuCheck([], f"The check did not end in {DEADLINE_S} s.")
        check: GpuCheck | RefusedError = (
            pickle.loads(file.read_bytes())
            if file.exists()
            else GpuCheck([], f"The check crashed with status {ended.returncode}.")
        )
    if isinstance(check, RefusedError):
        raise check
    if check.fault and (printed := _one_line(ended.stdout.decode(errors="replace"))):
        return check._replace(fault=f"{check.fault} It printed: '{printed}'.")
    return check


def trials_of(bundle: Bundle) -> list[Trial]:
    """All but the CAD network, which stays on the CPU. A site's starter counts with its bundle."""
    manifest = bundle.manifest
    names = sorted(manifest.served_files())
    if isinstance(manifest, MdeManifest):
        return [
            Trial(n, bundle.files[n], _CLASSIFIER_BATCHES if n == CLASSIFIER else _SLICE_BATCHES)
            for n in names
        ]
    files = [manifest.change, *(network.file for network in manifest.networks.values())]
    own = [Trial(name, bundle.files[name], _MAP_BATCHES) for name in names if name in files]
    starter = trials_of(fallback) if (fallback := bundle.fallback()) else []
    others = [trial for trial in starter if trial.model not in {t.model for t in own}]
    return own + [trial._replace(name=f"the starter's {trial.name}") for trial in others]


def _answer_parent() -> None:
    answer: GpuCheck | RefusedError
    try:
        answer = _try_all(pickle.load(sys.stdin.buffer))
    except RefusedError as error:
        answer = error
    Path(sys.argv[1]).write_bytes(pickle.dumps(answer))


def _try_all(trials: list[Trial]) -> GpuCheck:
    comparisons = []
    for trial in trials:
        on_cpu = open_session(trial.model, "cpu")
        try:
            for comparison in _compare(trial, on_cpu, open_session(trial.model, "cuda")):
                comparisons.append(comparison)
                if not comparison.difference <= TOLERANCE:  # NaN is neither over nor under
                    fault = (
                        f"{trial.name} differs from the CPU by {comparison.difference:.1e} on a "
                        f"batch of {comparison.batch}; the limit is {TOLERANCE:.0e}."
                    )
                    return GpuCheck(comparisons, fault)
        except Exception as error:
            cause = error if isinstance(error, MyopolarError) else f"{trial.name} fails: {error}"
            return GpuCheck(comparisons, _one_line(str(cause)).rstrip(".") + ".")
    return GpuCheck(comparisons, None)


def _compare(
    trial: Trial, on_cpu: "InferenceSession", on_gpu: "InferenceSession"
) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    for batch in trial.batches:
        feed = {
            given.name: random.standard_normal(
                (batch, *(n if isinstance(n, int) else _FREE_SIDE for n in given.shape[1:])),
                np.float32,
            )
            for given in on_cpu.get_inputs()
        }
        (expected, cpu_ms), (found, gpu_ms) = _timed(on_cpu, feed), _timed(on_gpu, feed)
        differences = [_difference(*pair) for pair in zip(found, expected, strict=True)]
        yield Comparison(trial.name, batch, float(np.max(differences)), cpu_ms, gpu_ms)


def _timed(
    session: "InferenceSession", feed: dict[str, NDArray[np.float32]]
) -> tuple[list[NDArray[np.float32]], float]:
    outputs = session.run(None, feed)
    started = time.perf_counter()
    session.run(None, feed)
    return outputs, 1000 * (time.perf_counter() - started)


def _difference(found: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.abs(found - expected).max() / max(1, np.abs(expected).max()))


def _one_line(text: str) -> str:
    """A log keeps only a message's first line. ONNX Runtime colours its own."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m", "", text).split())[-1000:]
