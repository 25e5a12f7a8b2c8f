"""What every bundle that is fitted on a cohort says of itself."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

from myopolar.domain.errors import RefusedError
from myopolar.domain.report import Evidence
from myopolar.inference.bundle import MANIFEST, STARTERS, Bundle
from myopolar.inference.manifest import MIN_PER_CLASS, Dataset, PerfusionManifest, Use
from myopolar.inference.perfusion.scope import Protocol
from myopolar_train.cohort import digests
from myopolar_train.cohort.cases import Case


def evidence_of(cases: Sequence[Case], trained: bool = False) -> Evidence:
    """What an output rests on when these cases' labels were used for it."""
    if any(case.origin == "simulated" for case in cases):
        return "simulated"
    return "site-trained" if trained else "site-calibrated"


def class_counts(labelled: Iterable[tuple[Case, bool | None]]) -> tuple[int, int]:
    """Positive and negative patients. One who has studies of both counts as positive."""
    positive: dict[tuple[str, str], bool] = {}
    for case, label in labelled:
        if label is not None:
            positive[case.patient] = label or positive.get(case.patient, False)
    counts = Counter(positive.values())
    return counts[True], counts[False]


def scope_of(cases: Sequence[Case]) -> list[Protocol]:
    """The protocols with enough patients of each class, by their reads or by angiography."""
    seen = defaultdict(list)
    for case in cases:
        for polar, said in zip(case.study.maps, case.labels.maps, strict=True):
            read = said.abnormal if case.labels.abnormal is None else case.labels.abnormal
            seen[Protocol.of(polar)].append((case, read))
    counts = {
        protocol: max(
            class_counts(found), class_counts((c, c.labels.cad) for c, _ in found), key=min
        )
        for protocol, found in seen.items()
    }
    if scope := [protocol for protocol, count in counts.items() if min(count) >= MIN_PER_CLASS]:
        return sorted(scope, key=str)
    best = max(counts, key=lambda protocol: min(counts[protocol]), default=None)
    has = "it has no labelled study"
    if best:
        has = "its {} maps have {} positive and {} negative".format(best, *counts[best])
    raise RefusedError(
        f"The cohort is too small to calibrate. It needs {MIN_PER_CLASS} patients of each class "
        f"who were imaged in the same way, and {has}. Label more patients."
    )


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
    files = {**files, digests.FILE: digests.digests(cases)}
    starter = Bundle.read(STARTERS["perfusion"])
    if scope:
        held = {MANIFEST: starter.files[MANIFEST], **files}.values()
        files |= {
            f"starter.{name}": file for name, file in starter.files.items() if file not in held
        }
    # A site adapts again and again, and its performance is followed by name and version.
    version = sha256(manifest.model_dump_json().encode() + files[digests.FILE]).hexdigest()[:6]
    stated = {"version": version, "data": [*manifest.data, *data], "scope": scope}
    fallback = starter.perfusion if scope else None
    return Bundle.seal(manifest.model_copy(update={**stated, "fallback": fallback}), files)
