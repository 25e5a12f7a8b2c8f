"""The paper's Figure 3: where defects are labelled, and where they are found."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Wedge
from matplotlib.ticker import PercentFormatter

from myopolar.domain.study import Floats
from myopolar.imaging.segments import SEGMENT_BOUNDS

_ANTERIOR_DEG = 90  # Matplotlib's angles start at 3 o'clock, and turn the same way as ours
_WALLS = {
    "Anterior": (0, 1.1, 0),
    "Septal": (-1.1, 0, 90),
    "Inferior": (0, -1.1, 0),
    "Lateral": (1.1, 0, 270),
}


def draw_frequency_maps(frequencies: Mapping[str, Floats], title: str, path: Path) -> None:
    """One bull's-eye for each set of 17 shares, all on one scale."""
    highest = max(shares.max() for shares in frequencies.values())
    scale = ScalarMappable(Normalize(0, highest), colormaps["YlOrRd"])
    figure = Figure((3.2 * len(frequencies) + 1, 3.9), layout="constrained")
    figure.suptitle(title)
    for place, (name, shares) in enumerate(frequencies.items(), 1):
        axes = figure.add_subplot(1, len(frequencies), place)
        axes.set(title=name, xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
        axes.set_axis_off()
        for (inner, outer, angle, width), share, colour in zip(
            SEGMENT_BOUNDS, shares, scale.to_rgba(shares), strict=True
        ):
            middle = angle + _ANTERIOR_DEG
            ends = middle - width / 2, middle + width / 2
            axes.add_patch(Wedge((0, 0), outer, *ends, width=outer - inner, fc=colour, ec="grey"))
            at = (inner + outer) / 2 * np.exp(1j * np.radians(middle)) if inner else 0j
            ink = "white" if share > 0.6 * highest else "black"
            axes.text(at.real, at.imag, f"{100 * share:.0f}", ha="center", va="center", color=ink)
        for wall, (x, y, turn) in _WALLS.items():
            axes.text(x, y, wall, rotation=turn, ha="center", va="center", size="small")
    figure.colorbar(scale, ax=figure.axes, format=PercentFormatter(1, 0), shrink=0.8)
    figure.savefig(path, dpi=110)
