"""Knowing a bundle's patients again, with no identifier or map in the bundle."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from pydantic import BaseModel

from myopolar.domain.study import Floats, PolarMap
from myopolar.imaging.segments import segment_values
from myopolar.inference.bundle import Bundle
from myopolar_train.cohort.cases import Case

FILE = "fitted.json"

_DIGEST_BYTES = 8
# A map is known by its 17 segments in whole per cent. An export rounds those by up to 0.05, so
# one that is this near a step is looked up on both sides of it.
_NEAR = 0.06
_STEP_AT = 0.43  # where neither whole numbers nor simple fractions crowd


class _Digests(BaseModel):
    salt: str
    maps: list[str]
    patients: list[str]


def digests(cases: Sequence[Case]) -> bytes:
    """The contents of `FILE`. The salt comes from the maps, so a seeded run repeats."""
    maps = [polar for case in cases for polar in case.study.maps]
    salt = hashlib.sha256(b"".join(polar.values.tobytes() for polar in maps)).hexdigest()[:32]
    of_maps = {_of_map(salt, np.floor(_per_cent(polar))) for polar in maps}
    of_patients = {_of_patient(salt, case) for case in cases} - {""}
    found = _Digests(salt=salt, maps=sorted(of_maps), patients=sorted(of_patients))
    return found.model_dump_json().encode()


def fitted_on(bundle: Bundle, cases: Sequence[Case]) -> list[Case]:
    """Every study of a patient whose id, or any of whose maps, the bundle was fitted on."""
    if FILE not in bundle.files:
        return []
    known = _Digests.model_validate_json(bundle.files[FILE])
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
