"""Find the ventricle: read the rays from a frame, move the frame where told, and repeat."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from myopolar.domain.acquisition import Pose
from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.frame import USUAL_AXIS, Frame
from myopolar.imaging.ventricle.interpolation import sample
from myopolar.imaging.ventricle.rays import Network, RayReading, directions, profiles
from myopolar.imaging.ventricle.search import candidates
from myopolar.imaging.ventricle.wall import Wall

SURE_LOGIT = 5.0

_CANDIDATES = 8
_HUGE_ZOOM = 1.6
_PULLS_MM = np.arange(-8.0, 9, 2)
_FARTHEST_MM = 1e6  # beyond any scanner, and short of overflow
# Readings from slightly different frames are averaged: (shift in mm, tip of the axis).
_CORNERS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
_NUDGES = [(1.5 * a, 0.04 * b) for a, b in zip(_CORNERS, np.roll(_CORNERS, 1, 1), strict=True)]


@dataclass(frozen=True, slots=True, eq=False)
class Fit:
    """A wall and how far to trust it. `quality` decides whether it is used."""

    wall: Wall
    logit: float  # that this is a left ventricle
    axis_error_deg: float  # expected
    base_error_mm: float
    corrected: bool = False
    automatic: "Fit | None" = None  # that a correction took the place of


def find(voxels: Voxels, network: Network) -> Fit:
    """The best fit anywhere in a volume, however poor."""
    usual = _search(voxels, network, 1)
    if usual.logit > SURE_LOGIT:
        return usual
    # Only a fit that is both sure and huge may stand in, or gut would get a second chance.
    huge = _search(voxels, network, _HUGE_ZOOM)
    return huge if huge.logit > SURE_LOGIT and huge.wall.zoom > 1 else usual


def _search(voxels: Voxels, network: Network, zoom: float) -> Fit:
    """Follow the likeliest starts, looking for a heart `zoom` times the usual size."""
    shrunk = Voxels(voxels.counts, np.vstack([voxels.affine[:3] / zoom, voxels.affine[3]]))
    middle_mm = voxels.affine[:3] @ [*(np.array(voxels.counts.shape) - 1) / 2, 1]
    places = [*zoom * candidates(shrunk, _CANDIDATES), middle_mm]
    frames = [Frame.along(place, USUAL_AXIS) for place in places]
    for keep in (len(frames), 4, 2, 1):
        reading = read(voxels, frames, network, zoom)
        merit = np.minimum(reading.logit, 4) - reading.axis_error_deg / 4
        frames = [_moved(frames[n], reading, n) for n in np.argsort(-merit, kind="stable")[:keep]]
    fit = refine(voxels, frames[0], network, zoom)
    for _ in range(2):  # a heart that is too large for the network reads smaller than it is
        if fit.wall.zoom > 1:
            fit = refine(voxels, fit.wall.frame, network, fit.wall.zoom)
    return fit


def refine(voxels: Voxels, frame: Frame, network: Network, zoom: float) -> Fit:
    """The fit nearest to a frame that is already about right."""
    for _ in range(3):
        frames = [
            Frame.along(frame.to_patient(shift), frame.axis + tip @ frame.axes)
            for shift, tip in _NUDGES
        ]
        reading = read(voxels, frames, network, zoom)
        moved = [_moved(nudged, reading, n) for n, nudged in enumerate(frames)]
        frame = Frame.along(
            np.mean([one.centre_mm for one in moved], axis=0),
            np.mean([one.axis for one in moved], axis=0),
        )
    return _final(voxels, frame, network, zoom)


def frame_of(pose: Pose) -> Frame:
    """A caller's centre and axis, which may be of any size."""
    axis = np.array(pose.axis) / np.abs(pose.axis).max()
    return Frame.along(np.clip(pose.centre_mm, -_FARTHEST_MM, _FARTHEST_MM), axis)


def follow(voxels: Voxels, pose: Pose, network: Network) -> Fit:
    """The wall about a caller's axis, base and apex if given, all of which are kept exactly."""
    frame, base_mm, zoom = frame_of(pose), pose.base_mm, 1.0
    length_mm = pose.base_mm + (pose.apex_mm or np.inf)
    for _ in range(4):
        reading = read(voxels, [frame], network, zoom)
        zoom = fit_of(frame, reading, 0).wall.zoom
        most_mm = min(65 * zoom, 0.6 * length_mm)
        ahead_mm = float(np.clip(base_mm + reading.centre_mm[0, 2], 12, most_mm)) - base_mm
        frame = Frame(frame.centre_mm + ahead_mm * frame.axis, frame.axes)
        base_mm += ahead_mm
    fit = _final(voxels, frame, network, zoom)
    wall = replace(fit.wall, base_mm=base_mm)
    return replace(fit, wall=_stretched(wall, length_mm) if pose.apex_mm else wall, corrected=True)


def _stretched(wall: Wall, length_mm: float) -> Wall:
    """The apex is drawn in or out. The wall keeps its thickness, and its basal half its place."""
    apical_mm = wall.mid_mm * np.maximum(directions()[..., 2], 0) ** 4
    wanted_mm = length_mm - wall.base_mm - wall.tip_mm
    moved_mm = apical_mm * wanted_mm / replace(wall, mid_mm=apical_mm).tip_mm
    return replace(
        wall, mid_mm=wall.mid_mm + moved_mm, inner_mm=np.maximum(wall.inner_mm + moved_mm, 1)
    )


def read(voxels: Voxels, frames: list[Frame], network: Network, zoom: float) -> RayReading:
    """Ask the network about several frames in one volume."""
    return network(np.stack([profiles(voxels, frame, zoom) for frame in frames])).enlarged(zoom)


def fit_of(frame: Frame, reading: RayReading, n: int) -> Fit:
    """What the `n`th reading says of the frame that it was taken from."""
    mid_mm: Floats = np.clip(reading.mid_mm[n], 5, 125)
    return Fit(
        Wall(
            frame,
            mid_mm,
            inner_mm=np.clip(reading.inner_mm[n], 1, mid_mm),
            base_mm=float(np.clip(reading.base_mm[n], 5, 90)),
            tilt=np.clip(reading.tilt[n], -0.6, 0.6),
        ),
        logit=float(reading.logit[n]),
        axis_error_deg=float(reading.axis_error_deg[n]),
        base_error_mm=float(reading.base_error_mm[n]),
    )


def _final(voxels: Voxels, frame: Frame, network: Network, zoom: float) -> Fit:
    """The network's wall, drawn onto the ridge of the counts wherever there is one."""
    fit = fit_of(frame, read(voxels, [frame], network, zoom), 0)
    depths_mm = fit.wall.mid_mm + _PULLS_MM[:, None, None]
    counts = sample(voxels, frame.to_patient(depths_mm[..., None] * directions())).astype(float)
    weights = ((counts - counts.min(axis=0)) / (counts.max(axis=0) + 1e-30)) ** 4
    pull_mm = np.tensordot(_PULLS_MM, weights, 1) / (weights.sum(axis=0) + 1e-4)
    # Blur moves a curved wall's peak inwards; a pull outwards is more likely the gut's.
    pull_mm = ndimage.gaussian_filter(np.clip(pull_mm, -4, 1), 1.5, mode=("nearest", "wrap"))
    return replace(fit, wall=replace(fit.wall, mid_mm=fit.wall.mid_mm + pull_mm))


def _moved(frame: Frame, reading: RayReading, n: int) -> Frame:
    return Frame.along(frame.to_patient(reading.centre_mm[n]), reading.axis[n] @ frame.axes)


_MOST_SHIFT_MM = 6.0


def harmonized(fits: list[Fit]) -> list[Fit]:
    """Give every view the same valve tilt, and the same length for its width.

    Each keeps its own centre and axis, since the patient moves between scans, and its own size,
    since the cavity may dilate. The surer view counts for more. A caller's base is never moved.
    """
    if len(fits) < 2:
        return fits
    weights = [1 / max(0.5 if fit.corrected else fit.base_error_mm, 0.5) ** 2 for fit in fits]
    widths = np.sqrt([fit.wall.radius_mm for fit in fits])
    slenderness = np.average([fit.wall.length_mm for fit in fits] / widths, weights=weights)
    tilt = np.average([fit.wall.tilt for fit in fits], axis=0, weights=weights)

    def shared(fit: Fit, width: float) -> Fit:
        longer_mm = 0 if fit.corrected else slenderness * width - fit.wall.length_mm
        base_mm = fit.wall.base_mm + float(np.clip(longer_mm, -_MOST_SHIFT_MM, _MOST_SHIFT_MM))
        return replace(fit, wall=replace(fit.wall, base_mm=base_mm, tilt=tilt))

    return list(map(shared, fits, widths))
