"""The one place that opens ONNX Runtime sessions."""

import ctypes
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from myopolar.domain.errors import RefusedError, UnavailableError
from myopolar.settings import Device

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


def open_session(model: bytes, device: Device = "auto", threads: int = 1) -> "InferenceSession":
    """A session whose `get_providers()[0]` really runs it, with no telemetry and no TF32."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3

    def on(*providers: object) -> "InferenceSession":
        return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)

    if device != "cpu" and CUDA in onnxruntime.get_available_providers() and _has_nvidia_driver():
        onnxruntime.preload_dlls()
        # The library's errors share no base class but Exception.
        with suppress(Exception):
            session = on((CUDA, {"use_tf32": 0}), CPU)
            # Lacking a library, it builds a CPU session and says nothing.
            if session.get_providers()[0] == CUDA:
                return session
    if device == "cuda":
        raise UnavailableError(
            "The device is cuda, but ONNX Runtime cannot run on a GPU here. Install NVIDIA's "
            "driver and myopolar[cuda], or set MYOPOLAR_DEVICE to auto or cpu."
        )
    try:
        return on(CPU)
    except Exception as error:
        raise RefusedError(
            f"A network of the bundle does not load ({error}); rebuild it."
        ) from error


def _has_nvidia_driver() -> bool:
    # The GPU wheel lists CUDA as available on any machine, and trying it is slow and noisy.
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True
