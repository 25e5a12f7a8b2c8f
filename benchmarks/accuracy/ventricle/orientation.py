"""How often a volume whose header has an axis the wrong way round is caught, and a true one not."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from benchmarks.accuracy.ventricle.alterations import dimmed, flipped
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.findings import FindingCode
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.study import Study, Volume, Voxels
from myopolar.imaging.ventricle.fit import find
from myopolar.inference.perfusion.volumes import map_volumes, network
from myopolar.intake.paths import read_paths
from myopolar.intake.perfusion import read
from myopolar_train.simulation.volumes.scan import Purpose, generator, varied_scan

Outcome = Literal["refused", "doubted", "passed"]

# Each way of storing a volume, by the patient's axes that its header reverses.
FLIPS = {
    "As it is": [""],
    "Upside down": ["z"],
    "Left for right": ["x"],
    "Front for back": ["y"],
    "Two or three of those": ["xz", "xy", "yz", "xyz"],
}


def outcome(voxels: Voxels) -> Outcome:
    """What the service makes of a volume. A refusal counts whatever its reason."""
    study = Study(StudyIdentity(), volumes=(Volume(Acquisition(phase="rest"), voxels),))
    mapped = map_volumes(study)
    if mapped.failures:
        return "refused"
    doubted = any(found.code == FindingCode.ORIENTATION_DOUBTFUL for found in mapped.findings)
    return "doubted" if doubted else "passed"


def outcomes(volumes: Iterable[Voxels]) -> dict[str, Counter[Outcome]]:
    """For each of `FLIPS`. Where it has several, the volumes take them in turn."""
    counts: dict[str, Counter[Outcome]] = {name: Counter() for name in FLIPS}
    for number, voxels in enumerate(volumes):
        for name, flips in FLIPS.items():
            counts[name][outcome(flipped(voxels, flips[number % len(flips)]))] += 1
    return counts


def varied_phantom(purpose: Purpose, number: int) -> Voxels:
    """One whose liver and gut are often faint or far, or whose axis a flip hardly changes."""
    return varied_scan(generator(purpose, number, 3)).voxels


def patient_volume(path: Path) -> Voxels:
    """The one summed volume of a file."""
    voxels = read(read_paths([path])).volumes[0].summed
    assert voxels
    return voxels


def with_defects(voxels: Voxels) -> list[Voxels]:
    """The volume with each of its four walls halved in turn."""
    pose = find(voxels, network()).wall.pose
    return [
        dimmed(voxels, pose, wall, 0.5) for wall in ("anterior", "septal", "inferior", "lateral")
    ]
