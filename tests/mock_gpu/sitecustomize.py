"""Loaded through PYTHONPATH: a GPU that is really the CPU, with the fault that MOCK_GPU names.

`MOCK_GPU=FAULT` affects every network, and `FAULT:DIGEST` only the one with that SHA-256.
"""

import ctypes
import hashlib
import os
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
RealSession, RealLibrary = onnxruntime.InferenceSession, ctypes.CDLL


class Library(RealLibrary):
    def __init__(self, name, *arguments, **options):
        super().__init__(None if name == "libcuda.so.1" else name, *arguments, **options)


class Session(RealSession):
    def __init__(self, model, options, providers, **others):
        super().__init__(model, options, [CPU], **others)
        self.on_gpu = providers[0] != CPU
        fault, _, digest = os.environ["MOCK_GPU"].partition(":")
        affected = self.on_gpu and digest in ("", hashlib.sha256(model).hexdigest())
        self.fault = fault if affected else None
        if self.fault == "will not open":
            raise RuntimeError("CUDA failure 35: CUDA driver version is insufficient")
        if self.fault == "lacks a library":
            print("\x1b[1;31mlibcublasLt.so.13: cannot open\nshared object", file=sys.stderr)
            self.on_gpu = False

    def get_providers(self):
        return [CUDA, CPU] if self.on_gpu else [CPU]

    def run(self, names, feed):
        outputs = super().run(names, feed)
        match self.fault:
            case "fails":
                raise RuntimeError("no kernel image is available for execution on the device")
            case "aborts":
                print("Unable to load any of {libcudnn_ops.so.9}", flush=True)
                os.kill(os.getpid(), 9)
            case "hangs":
                time.sleep(600)
            case "rounds":
                return [output * (1 + 1e-5) for output in outputs]
            case "is wrong":
                outputs[-1] *= 1.01
            case "is wrong in a batch":
                outputs[0][16:] = 0
            case "gives NaN":
                outputs[-1].flat[-1] = float("nan")
        return outputs


def install(patch):
    patch(ctypes, "CDLL", Library)
    patch(onnxruntime, "InferenceSession", Session)
    patch(onnxruntime, "preload_dlls", lambda: None)
    patch(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])


if __name__ == "sitecustomize":
    install(setattr)
