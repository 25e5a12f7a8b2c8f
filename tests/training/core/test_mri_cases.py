import numpy as np
import pytest

from myopolar_train.core.mri_cases import Tissue, infarct_pattern


@pytest.mark.parametrize(
    ("outer", "pattern"), [(0, "none"), (19, "subendocardial"), (24, "transmural")]
)
def test_the_depth_of_scar_decides_its_pattern(outer, pattern):
    rows, columns = np.indices((64, 64)) - 32
    radius = np.hypot(rows, columns)
    mask = np.select([radius < 15, radius < 24], [Tissue.CAVITY, Tissue.WALL]).astype(np.uint8)
    mask[(mask == Tissue.WALL) & (radius < outer) & (columns > 8)] = Tissue.SCAR
    assert infarct_pattern(mask, (1.5, 1.5)) == pattern
