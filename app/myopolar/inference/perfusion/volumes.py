"""Reconstructed volumes in; polar maps, function and slices out."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from myopolar.domain.acquisition import Acquisition
from myopolar.domain.display import Cine, Display
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding, VentricleReport
from myopolar.domain.study import Contraction, Floats, PolarMap, Study, Volume, Voxels
from myopolar.imaging.ventricle import quality
from myopolar.imaging.ventricle.cine import cine_of
from myopolar.imaging.ventricle.contraction import ContractionNetwork, measure_contraction
from myopolar.imaging.ventricle.correction import LongAxis
from myopolar.imaging.ventricle.cube import SEARCH_VOXEL_MM, view_of, voxel_mm_for
from myopolar.imaging.ventricle.fit import Fit, find, follow, harmonized
from myopolar.imaging.ventricle.function import Function, follow_beat, readable_gates
from myopolar.imaging.ventricle.interpolation import coarsened
from myopolar.imaging.ventricle.orientation import Orientation, OrientationNetwork, read_orientation
from myopolar.imaging.ventricle.rays import Network, RayReading
from myopolar.imaging.ventricle.sampling import sample_wall
from myopolar.inference.perfusion.views import dilation, like_pairs, view_name
from myopolar.inference.runtime import open_session

NETWORK_FILE = files("myopolar.inference.perfusion") / "ventricle.onnx"
ORIENTATION_FILE = files("myopolar.inference.perfusion") / "orientation.onnx"
CONTRACTION_FILE = files("myopolar.inference.perfusion") / "contraction.onnx"

_NO_FUNCTION = "the gates are too few, too noisy or too alike to give an ejection fraction."


@dataclass(frozen=True, slots=True)
class MappedVolumes:
    """What a study's volumes gave. Each is among `maps` or `failures`, and in `display`."""

    maps: list[tuple[PolarMap, VentricleReport]]
    failures: list[tuple[Acquisition, str]]
    tid: float | None
    findings: list[Finding]
    display: Display


class _Gated(NamedTuple):
    """What a volume's gates gave."""

    cine: Cine | None = None
    function: Function | None = None
    contraction: Contraction | None = None


def map_volumes(study: Study) -> MappedVolumes:
    """Find the ventricle in each volume and sample it. A doubtful fit gives no map."""
    counts = {volume: _perfusion(volume) for volume in study.volumes}
    fits = {volume: _fit(volume, voxels) for volume, voxels in counts.items()}
    orientations = {volume: _orientation(counts[volume], fit) for volume, fit in fits.items()}
    reasons = {
        volume: _failure(counts[volume], fit, orientations[volume]) for volume, fit in fits.items()
    }
    good = [volume for volume, reason in reasons.items() if reason is None]
    shared = dict(zip(good, harmonized([fits[volume] for volume in good]), strict=True))
    voxel_mm = voxel_mm_for([fit.wall for fit in shared.values()])

    maps, failures, findings, views = [], [], [], []
    for volume, voxels in counts.items():
        acquisition = volume.acquisition
        if reason := reasons[volume]:
            failures.append((acquisition, reason))
            # A refused correction may point at nothing, and then its slices would show nothing.
            guess = fits[volume].automatic or fits[volume]
            views.append(view_of(acquisition, voxels, guess.wall, SEARCH_VOXEL_MM, None))
            continue
        fit = shared[volume]
        samples = sample_wall(voxels, fit.wall)
        cine, function, contraction = _gated(volume, fits[volume], voxel_mm)
        cautions = quality.cautions(voxels, fits[volume], samples, orientations[volume])
        if volume.gated and not function:
            cautions[FindingCode.GATING] = _NO_FUNCTION
        polar_map = PolarMap(acquisition, samples.uptake, "volume", contraction=contraction)
        maps.append((polar_map, _report(fit, function or acquisition)))
        findings += [_finding(acquisition, *caution) for caution in cautions.items()]
        view = view_of(acquisition, voxels, fit.wall, voxel_mm, float(polar_map.values.max()))
        views.append(view.model_copy(update={"cine": cine}))
    views = [
        view.model_copy(update={"corrected": fit.corrected})
        for view, fit in zip(views, fits.values(), strict=True)
    ]
    return MappedVolumes(maps, failures, _tid(maps), findings, Display(ventricles=views))


@cache
def network() -> Network:
    """The shipped network. It is so small that a GPU would only add a transfer."""
    session = open_session(NETWORK_FILE.read_bytes(), "cpu")

    def read(profiles: Floats) -> RayReading:
        surfaces, pose = session.run(None, {"profiles": profiles.astype(np.float32)})
        return RayReading.of(surfaces.astype(float), pose.astype(float))

    return read


@cache
def orientation_network() -> OrientationNetwork:
    """The shipped network that tells a flipped volume from a true one."""
    session = open_session(ORIENTATION_FILE.read_bytes(), "cpu")

    def read(profiles: Floats, axis: Floats) -> Orientation:
        inputs = {"profiles": profiles, "axis": axis}
        (logits,) = session.run(None, {k: v[None].astype(np.float32) for k, v in inputs.items()})
        return Orientation(*logits[0].tolist())

    return read


@cache
def contraction_network() -> ContractionNetwork:
    """The shipped network that reads thickening and motion."""
    session = open_session(CONTRACTION_FILE.read_bytes(), "cpu")

    def read(signs: Floats) -> Floats:
        (tables,) = session.run(None, {"signs": signs[None].astype(np.float32)})
        return np.asarray(tables[0], float)

    return read


def _summed(gated: Voxels) -> Voxels:
    return coarsened(Voxels(gated.counts.sum(axis=0), gated.affine))


def _perfusion(volume: Volume) -> Voxels:
    if volume.summed:
        return coarsened(volume.summed)
    assert volume.gated
    return _summed(volume.gated)


def _fit(volume: Volume, voxels: Voxels) -> Fit:
    """A pose that repeats the automatic fit is no correction, and so lifts no refusal."""
    automatic = find(voxels, network())
    if not volume.pose or LongAxis.of_wall(automatic.wall).is_kept_by(volume.pose):
        return automatic
    return replace(follow(voxels, volume.pose, network()), automatic=automatic)


def _orientation(voxels: Voxels, fit: Fit) -> Orientation:
    return read_orientation(voxels, fit.wall, orientation_network())


def _failure(voxels: Voxels, fit: Fit, orientation: Orientation) -> str | None:
    return quality.failure(voxels, fit, sample_wall(voxels, fit.wall), orientation)


def _gated(volume: Volume, fit: Fit, voxel_mm: float) -> _Gated:
    if not volume.gated:
        return _Gated()
    if volume.summed and not np.allclose(volume.summed.affine, volume.gated.affine):
        # Separate reconstructions need not share an origin, so the gates get a fit of their own.
        voxels = _summed(volume.gated)
        own = find(voxels, network())
        if not _failure(voxels, own, _orientation(voxels, own)):
            fit = own
    gates = readable_gates(volume.gated, fit.wall)
    if not gates.times.size:
        return _Gated()
    if not (beat := follow_beat(gates, fit.wall, network())):
        return _Gated(cine_of(gates, fit.wall, voxel_mm, None))
    contraction = measure_contraction(gates, beat, contraction_network())
    cine = cine_of(gates, fit.wall, voxel_mm, (beat, contraction))
    return _Gated(cine, beat.function, contraction)


def _report(fit: Fit, function: Function | Acquisition) -> VentricleReport:
    """Without usable gates, the volumes are those that the caller stated, if any."""
    edv_ml, esv_ml = function.edv_ml, function.esv_ml
    return VentricleReport(
        pose=fit.wall.pose,
        corrected=fit.corrected,
        cavity_ml=round(fit.wall.cavity_ml, 1),
        edv_ml=edv_ml and round(edv_ml, 1),
        esv_ml=esv_ml and round(esv_ml, 1),
        ef=round(Function(edv_ml, esv_ml).ef, 1) if edv_ml and esv_ml else None,
    )


def _finding(acquisition: Acquisition, code: FindingCode, message: str) -> Finding:
    return Finding(code=code, message=f"In the {view_name(acquisition)} volume, {message}")


def _tid(maps: list[tuple[PolarMap, VentricleReport]]) -> float | None:
    """Posture and correction change the cavity that is seen, so only like views are compared."""
    pairs = like_pairs([polar_map for polar_map, _ in maps])
    ratios = (dilation(maps[stress][1], maps[rest][1]) for stress, rest in pairs)
    return next((round(ratio, 2) for ratio in ratios if ratio), None)
