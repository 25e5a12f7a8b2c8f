"""Uptake from a picture of one bull's-eye: find the disc, undo the colours, skip the overlay."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial

from myopolar.domain.acquisition import Layout
from myopolar.domain.anatomy import RINGS, SECTORS
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.imaging.colours import LEVELS, ColourTable
from myopolar.imaging.grid import resample

Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]

_SMALLEST_DIAMETER = 48  # pixels: one for each ring
_SIDE = 276  # the disc is brought to this many pixels across, so that sizes below are fixed
_STROKE = 11  # lines and digits are thinner than this
_PATCH = 19  # and what JPEG smears round them is thinner than this
_OFF_SCALE = 30  # distance in RGB; JPEG stays within it away from edges
_TYPICALLY_OFF_SCALE = 10
_MOST_OFF_SCALE = 0.4
_OUTLIER = 0.08  # of the scale, from the median of the surroundings
_BACKGROUND = 24  # levels of any channel from the picture's border
_SAMPLES = 5  # along each side of a node


def read_bullseye(rgba: Pixels, scale: ColourTable, name: str) -> Floats:
    """(height, width, 4) to uptake on the working grid. Anterior is up and the septum left."""
    try:
        row, column, radius = _find_disc(rgba, name)
    except RefusedError:
        if min(rgba.shape[:2]) < _SMALLEST_DIAMETER:
            raise
        # A crop often keeps the lines that frame a workstation's panel.
        edge = max(min(rgba.shape[:2]) // 50, 3)
        rgba = rgba[edge:-edge, edge:-edge]
        row, column, radius = _find_disc(rgba, name)
    offsets = (np.arange(_SIDE) + 0.5) / _SIDE * 2 - 1
    rows, columns = (
        np.clip(np.round(centre + radius * offsets).astype(int), 0, size - 1)
        for centre, size in zip((row, column), rgba.shape[:2], strict=True)
    )
    rgb = rgba[np.ix_(rows, columns)][..., :3]
    inside = np.hypot(*np.meshgrid(offsets, offsets)) < 1 - max(1.5 / radius, 0.015)
    distance, level = _nearest_levels(rgb, scale)
    ink = _ink(rgb)
    if not _lies_on_scale(distance, inside & ~ink):
        raise RefusedError(
            f"The colours of {name} do not lie on the stated scale (grey, unless one is stated). "
            "Send it again, and state the one that it was drawn with (`scale`: its name, or its "
            "RGB colours)."
        )
    halo = max(round(_SIDE / radius / 2), 2)  # of smoothing round a stroke
    overlay = ink | (distance >= _OFF_SCALE)
    overlay |= _outliers(_filled(level, inside & ~overlay))
    clear = inside & ~ndimage.binary_dilation(overlay & inside, iterations=halo)
    if clear.sum() < inside.sum() / 5:
        raise RefusedError(
            f"{name} is mostly overlay or noise. Export it larger or without labels."
        )
    return _sample(_filled(level, clear))


def _find_disc(rgba: Pixels, name: str) -> tuple[float, float, float]:
    """The centre's row and column, and the radius."""
    refusal = RefusedError(
        f"{name} does not show one whole, round bull's-eye on a plain background. Crop the picture "
        f"to one, at least {_SMALLEST_DIAMETER} pixels across."
    )
    opaque = rgba[..., 3] > 127
    corners = rgba[np.ix_([0, -1], [0, -1])].reshape(4, 4)
    background = np.median(corners, axis=0)
    if background[3] > 127:
        opaque &= np.abs(rgba[..., :3] - background[:3]).max(axis=2) > _BACKGROUND
    stroke = max(max(opaque.shape) // 60, 1) * 2 + 1
    # Closing joins the segments across their lines, and opening removes the labels around them.
    shapes = ndimage.grey_closing(np.pad(opaque, stroke), size=stroke // 2 | 3)
    shapes = ndimage.grey_opening(ndimage.binary_fill_holes(shapes), size=stroke)
    labels, _ = ndimage.label(shapes)
    areas = np.bincount(labels.ravel())[1:]
    if not areas.size or areas.max() < areas.sum() * 0.7:
        raise refusal
    disc = labels == areas.argmax() + 1
    outline = np.argwhere(disc & ~ndimage.binary_erosion(disc)) - float(stroke)
    centre, radius, support = _circle_through(outline)
    radius += 0.5  # the outline runs through the middle of the last pixels
    overhang = max(radius - 0.5 - centre.min(), (centre + radius + 0.5 - opaque.shape).max())
    spills = areas.max() > 1.1 * np.pi * radius**2
    large = 2 * radius >= max(_SMALLEST_DIAMETER, max(opaque.shape) * 0.4)
    if support < 0.55 or overhang > 0.03 * radius + 1 or spills or not large:
        raise refusal
    return float(centre[0]), float(centre[1]), radius


def _circle_through(points: Floats) -> tuple[Floats, float, float]:
    """The circle that most points lie on, and how much of it they cover.

    A basal defect can be as dark as the background, so part of the outline may be no guide.
    """

    def fit(some: Floats) -> tuple[Floats, float]:
        design = np.column_stack([2 * some, np.ones(len(some))])
        solution = np.linalg.lstsq(design, (some**2).sum(axis=1))[0]
        return solution[:2], float(np.sqrt(abs(solution[2] + solution[:2] @ solution[:2])))

    def near(centre: Floats, radius: float) -> Mask:
        close: Mask = np.abs(np.hypot(*(points - centre).T) - radius) < tolerance
        return close

    tolerance = max(np.ptp(points, axis=0).max() / 200, 1)
    trials = np.random.default_rng(0).integers(len(points), size=(100, 3))
    kept = max((near(*fit(points[trial])) for trial in trials), key=np.count_nonzero)
    centre, radius = fit(points[kept])
    angles = np.arctan2(*(points[near(centre, radius)] - centre).T)
    return centre, radius, float(np.mean(np.histogram(angles, 72, (-np.pi, np.pi))[0] > 0))


def _nearest_levels(rgb: Pixels, scale: ColourTable) -> tuple[Floats, Floats]:
    """How far each pixel is from the scale, and its place on it from 0 to 1."""
    colours, which = np.unique(scale, axis=0, return_inverse=True)
    # A stepped scale gives one colour to many levels.
    middles = np.bincount(which, np.arange(LEVELS)) / np.bincount(which) / (LEVELS - 1)
    distance, nearest = spatial.KDTree(colours).query(rgb)
    return distance, middles[nearest]


def _lies_on_scale(distance: Floats, judged: Mask) -> bool:
    """Strokes may be off the scale. A patch may not: painted over, it could hide a defect."""
    off = judged & (distance >= _OFF_SCALE)
    return bool(
        off.sum() < judged.sum() * _MOST_OFF_SCALE
        and np.median(distance[judged]) <= _TYPICALLY_OFF_SCALE
        and not ndimage.grey_opening(off, size=_PATCH).any()
    )


def _ink(rgb: Pixels) -> Mask:
    """Thin strokes of white or black. Broad patches of them are the ends of the scale."""
    ink = np.zeros(rgb.shape[:2], bool)
    for extreme in (rgb.min(axis=2) > 250, rgb.max(axis=2) < 5):
        broad = ndimage.grey_opening(extreme, size=_STROKE // 2)
        ink |= extreme & ~broad
    return ink


def _outliers(level: Floats) -> Mask:
    coarse = ndimage.median_filter(level[1::3, 1::3], size=_STROKE)
    # The edge of a defect lies between its two sides, and a stroke lies beyond both.
    low, high = (
        np.kron(extreme(coarse, size=3), np.ones((3, 3)))
        for extreme in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    stands_out: Mask = (level < low - _OUTLIER) | (level > high + _OUTLIER)
    broad: Mask = ndimage.grey_opening(stands_out, size=_STROKE)
    return stands_out & ~broad


def _filled(level: Floats, known: Mask) -> Floats:
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    filled: Floats = level[tuple(nearest)]
    return filled


def _sample(level: Floats) -> Floats:
    radii = (np.arange(RINGS * _SAMPLES)[:, None] + 0.5) / (RINGS * _SAMPLES) * _SIDE / 2
    angles = np.linspace(0, 2 * np.pi, SECTORS * _SAMPLES, endpoint=False)
    places = (_SIDE - 1) / 2 - np.stack([radii * np.cos(angles), radii * np.sin(angles)])
    return resample(ndimage.map_coordinates(level, places, order=1, mode="nearest"), Layout())
