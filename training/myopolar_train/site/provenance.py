"""What a bundle says of the cohort that it was fitted on, and knowing those patients again."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import product

import numpy as np
from pydantic import BaseModel

from myopolar.domain.errors import RefusedError
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats, PolarMap
from myopolar.imaging.segments import segment_values
from myopolar.inference.bundle import MANIFEST, STARTERS, Bundle
from myopolar.inference.manifest import MIN_PER_CLASS, Dataset, PerfusionManifest, Use
from myopolar.inference.perfusion.scope import Equivalents, Protocol, protocol_for, protocols_of
from myopolar_train.core.cases import Case, class_counts


def evidence_of(cases: Sequence[Case], trained: bool = False) -> Evidence:
    """What an output rests on when these cases' labels were used for it."""
    if any(case.origin == "simulated" for case in cases):
        return "simulated"
    return "site-trained" if trained else "site-calibrated"


def scope_of(cases: Sequence[Case], same: Equivalents | None = None) -> list[Protocol]:
    """The protocols with enough patients of each class, by their reads or by angiography."""
    protocols = protocols_of((polar for case in cases for polar in case.study.maps), same)
    seen = defaultdict(list)
    for case in cases:
        for polar, said in zip(case.study.maps, case.labels.maps, strict=True):
            read = said.abnormal if case.labels.abnormal is None else case.labels.abnormal
            seen[protocol_for(polar, protocols)].append((case, read))
    counts = {
        protocol: max(
            class_counts(found), class_counts((c, c.labels.cad) for c, _ in found), key=min
        )
        for protocol, found in seen.items()
        if protocol
    }
    if scope := [protocol for protocol, count in counts.items() if min(count) >= MIN_PER_CLASS]:
        return sorted(scope, key=str)
    best = max(counts, key=lambda protocol: min(counts[protocol]), default=None)
    has = "it has no labelled study"
    if best:
        has = "its {} maps have {} positive and {} negative".format(best, *counts[best])
    raise RefusedError(
        f"The cohort is too small to calibrate. It needs {MIN_PER_CLASS} patients of each class "
        f"who were imaged in the same way, and {has}. Label more patients"
        f"{', or declare cameras or tracers the same' if _pooling_helps(counts) else ''}."
    )


def _pooling_helps(protocols: Collection[Protocol]) -> bool:
    return len({(protocol.cameras, protocol.tracers) for protocol in protocols}) > 1


def site_bundle(
    manifest: PerfusionManifest,
    files: Mapping[str, bytes],
    cases: Sequence[Case],
    uses: Sequence[Use] = ("weights", "limits", "calibration"),
) -> Bundle:
    """Seal what was fitted on `cases`, with their digests and scope, and the starter for others.

    A scope that the manifest already has is kept. What rests on simulation alone needs none.
    """
    origin, patients = cases[0].origin, len({case.patient for case in cases})
    assert all(case.origin == origin for case in cases)
    description = (
        f"{patients} patients of the site" if origin == "patient" else "A simulated cohort"
    )
    data = [
        Dataset(use=u, origin=origin, studies=len(cases), description=description) for u in uses
    ]
    scope = manifest.scope or (scope_of(cases) if origin == "patient" else [])
    files = {**files, _DIGESTS_FILE: _digests(cases)}
    starter = Bundle.read(STARTERS["perfusion"])
    if scope:
        held = {MANIFEST: starter.files[MANIFEST], **files}.values()
        files |= {
            f"starter.{name}": file for name, file in starter.files.items() if file not in held
        }
    # A site adapts again and again, and its performance is followed by name and version.
    version = sha256(manifest.model_dump_json().encode() + files[_DIGESTS_FILE]).hexdigest()[:6]
    stated = {"version": version, "data": [*manifest.data, *data], "scope": scope}
    fallback = starter.perfusion if scope else None
    return Bundle.seal(manifest.model_copy(update={**stated, "fallback": fallback}), files)


_DIGESTS_FILE = "fitted.json"

_DIGEST_BYTES = 8
# A map is known by its 17 segments in whole per cent. An export rounds those by up to 0.05, so
# one that is this near a step is looked up on both sides of it.
_NEAR = 0.06
_STEP_AT = 0.43  # where neither whole numbers nor simple fractions crowd


class _Digests(BaseModel):
    salt: str
    maps: list[str]
    patients: list[str]


def _digests(cases: Sequence[Case]) -> bytes:
    """The contents of `_DIGESTS_FILE`. The salt comes from the maps, so a seeded run repeats."""
    maps = [polar for case in cases for polar in case.study.maps]
    salt = hashlib.sha256(b"".join(polar.values.tobytes() for polar in maps)).hexdigest()[:32]
    of_maps = {_of_map(salt, np.floor(_per_cent(polar))) for polar in maps}
    of_patients = {_of_patient(salt, case) for case in cases} - {""}
    found = _Digests(salt=salt, maps=sorted(of_maps), patients=sorted(of_patients))
    return found.model_dump_json().encode()


def fitted_on(bundle: Bundle, cases: Sequence[Case]) -> list[Case]:
    """Every study of a patient whose id, or any of whose maps, the bundle was fitted on."""
    if _DIGESTS_FILE not in bundle.files:
        return []
    known = _Digests.model_validate_json(bundle.files[_DIGESTS_FILE])
    maps, patients = set(known.maps), set(known.patients)
    seen = {
        case.patient
        for case in cases
        if any(_of_map(known.salt, s) in maps for m in case.study.maps for s in _roundings(m))
        or (patients and _of_patient(known.salt, case) in patients)
    }
    return [case for case in cases if case.patient in seen]


def _per_cent(polar: PolarMap) -> Floats:
    segments = segment_values(polar.values.ravel().astype(float), polar.form == "segments")
    shifted: Floats = 100 * segments / polar.values.max() - _STEP_AT
    return shifted


def _roundings(polar: PolarMap) -> Iterator[Sequence[float]]:
    values = _per_cent(polar)
    return product(*map(set, np.floor([values - _NEAR, values + _NEAR]).T.tolist()))


def _of_map(salt: str, steps: Sequence[float] | Floats) -> str:
    content = np.array(steps, np.int8).tobytes()
    return hashlib.blake2b(content, key=salt.encode(), digest_size=_DIGEST_BYTES).hexdigest()


def _of_patient(salt: str, case: Case) -> str:
    """A study's name says nothing of whose it is, so without an id there is no digest."""
    if not case.study.identity.patient.id:
        return ""
    key = "\0".join(case.patient).encode()
    # Ids are short, so the hash is a slow one.
    return hashlib.scrypt(key, salt=salt.encode(), n=1024, r=8, p=1, dklen=_DIGEST_BYTES).hex()
