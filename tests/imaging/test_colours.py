import matplotlib
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.data import get_palette_files
from pydicom.pixels import apply_color_lut

from myopolar.imaging.colours import colour_table

LEVELS = np.arange(256, dtype=np.uint8)


@pytest.mark.parametrize("name", ["hot-iron", "hot-metal-blue", "pet", "pet-20-step"])
def test_scales_match_the_dicom_palettes(name):
    (file,) = get_palette_files(f"{name.replace('-', '')}.dcm")
    palette = apply_color_lut(LEVELS, dcmread(file))
    np.testing.assert_allclose(colour_table(name).astype(int), palette, atol=3)


@pytest.mark.parametrize("name", ["grey", "hot", "jet", "rainbow", "nipy-spectral", "inferno"])
def test_scales_match_matplotlib(name):
    drawn = matplotlib.colormaps[name.replace("-", "_")](LEVELS)[:, :3] * 255
    np.testing.assert_allclose(colour_table(name), drawn, atol=3.5)
