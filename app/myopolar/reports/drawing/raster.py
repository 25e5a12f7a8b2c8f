"""Grey levels as PNG pictures that a page or a document can hold inline."""

from base64 import b64encode
from io import BytesIO
from typing import Final
from zlib import Z_RLE

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from myopolar.imaging.colours import LEVELS, colour_table

Levels = NDArray[np.uint8]

PRINT_SCALE: Final = "pet"


def data_uri(levels: Levels, scale: str = "grey", zoom: int = 1) -> str:
    """Enlarged before it is coloured: a blend of two colours is not the colour between them."""
    picture = Image.fromarray(levels)
    if zoom > 1:
        size = (picture.width * zoom, picture.height * zoom)
        picture = picture.resize(size, Image.Resampling.BICUBIC)
    if scale != "grey":
        picture.putpalette(colour_table(scale).tobytes())
    return _encoded(picture)


def rgb_uri(colours: Levels) -> str:
    """(rows, columns, 3), which no colour scale is to change."""
    return _encoded(Image.fromarray(colours))


def mask_uri(mask: NDArray[np.bool_]) -> str:
    """White where the mask is set, and clear elsewhere."""
    alpha = mask.astype(np.uint8) * 255
    return _encoded(Image.fromarray(np.dstack([np.full_like(alpha, 255), alpha])))


def ramp_uri(scale: str = "grey") -> str:
    """A colour bar, lowest on the left."""
    return data_uri(np.arange(LEVELS, dtype=np.uint8)[None], scale)


def _encoded(picture: Image.Image) -> str:
    buffer = BytesIO()
    picture.save(
        buffer, "png", compress_type=Z_RLE
    )  # smaller and quicker, for smooth or noisy counts
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
