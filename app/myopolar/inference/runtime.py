"""The one place that opens ONNX Runtime sessions, and runs batches of maps in them."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.errors import RefusedError, UnavailableError
from myopolar.domain.study import Floats

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Processor = Literal["cpu", "cuda"]  # `gpu.choose_processor` makes one of the DEVICE setting

# The default search times every convolution algorithm again for each new shape, and need not
# settle on the one that was checked.
_CUDA_OPTIONS = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
_MOST_ROWS = 144  # in one run, which bounds its memory


def open_session(model: bytes, processor: Processor, threads: int = 1) -> "InferenceSession":
    """A session that really runs on this processor, with no telemetry and no TF32."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3

    def on(*providers: object) -> "InferenceSession":
        return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)

    if processor == "cpu":
        try:
            return on(CPU)
        except Exception as error:  # the library's errors share no other base class
            raise RefusedError(
                f"A network of the bundle does not load ({error}); rebuild it."
            ) from error
    onnxruntime.preload_dlls()
    try:
        session = on((CUDA, _CUDA_OPTIONS), CPU)
    except Exception as error:
        raise UnavailableError(f"A network does not open on the GPU: {error}") from error
    # Lacking a library, it prints why and builds a CPU session.
    if session.get_providers()[0] != CUDA:
        raise UnavailableError("ONNX Runtime cannot load CUDA.")
    return session


def run_rows(session: "InferenceSession", feed: Mapping[str, NDArray[np.float32]]) -> list[Floats]:
    """The outputs for any number of rows. On a CPU, no row's depend on which others there are."""
    [rows] = {len(given) for given in feed.values()}
    # The CAD networks of earlier bundles take exactly one row.
    most = 1 if session.get_inputs()[0].shape[0] == 1 else _MOST_ROWS
    parts = []
    for start in range(0, rows, most):
        # The kernel for one row rounds unlike the kernel for several, so a lone row runs twice.
        taken = [start, start] if rows - start == 1 < most else slice(start, start + most)
        parts.append(session.run(None, {name: given[taken] for name, given in feed.items()}))
    return [np.concatenate(output, dtype=float)[:rows] for output in zip(*parts, strict=True)]
