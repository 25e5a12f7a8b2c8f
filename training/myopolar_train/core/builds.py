"""The commit and the command that make a shipped model, for its manifest or its ONNX file."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Build


def this_build() -> Build:
    """Call it before the training starts, as the checkout may move on meanwhile."""
    arguments = re.sub(r"\0--out[\0=][^\0]*", "", "\0".join(["myopolar-train", *sys.argv[1:]]))
    return Build(commit=_commit(), command=shlex.join(arguments.split("\0")))


def stamped(bundle: Bundle, build: Build) -> Bundle:
    """The same model, with `build` in its manifest."""
    return Bundle.seal(bundle.manifest, bundle.files, build)


def stamped_onnx(network: bytes, build: Build) -> bytes:
    """The same network, with `build` among the file's metadata."""
    import onnx  # of the `train` extra

    model = onnx.load_from_string(network)
    model.metadata_props.add(key="build", value=build.model_dump_json())
    return bytes(model.SerializeToString())


def _commit() -> str | None:
    def git(*arguments: str) -> str:
        here = Path(__file__).parent
        return subprocess.check_output(
            ["git", *arguments], cwd=here, text=True, stderr=subprocess.DEVNULL
        )

    try:
        git("ls-files", "--error-unmatch", __file__)  # a wheel may lie in someone else's checkout
        return git("describe", "--always", "--abbrev=40", "--dirty", "--exclude=*").strip()
    except (OSError, subprocess.CalledProcessError):
        return None
