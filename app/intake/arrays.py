"""NumPy's .npy files."""

import io
import math

import numpy as np
from numpy.lib import format as npy

from app.domain.study import Floats
from app.intake import limits
from app.intake.errors import refusing
from app.intake.maps import as_numbers

NPY_MAGIC = b"\x93NUMPY"


def read_npy(data: bytes, name: str) -> Floats:
    """The numbers in a .npy file. Its stated size is checked first, and pickles are refused."""
    with refusing(f"{name} is damaged or holds objects. Save an array of numbers with numpy.save."):
        stream = io.BytesIO(data)
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        limits.MAP_VALUES.check(math.prod(shape), name)
        limits.MAP_BYTES.check(math.prod(shape) * dtype.itemsize, name)
        return as_numbers(np.load(io.BytesIO(data), allow_pickle=False), name)
