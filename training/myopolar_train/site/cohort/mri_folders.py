"""Labelled cases from disk: an EMIDEC download, or a folder of slices."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import PATTERNS, MdePattern, Stack
from myopolar.domain.patient import Origin
from myopolar.domain.submission import Submission
from myopolar.imaging.mde import resampling
from myopolar.intake.archives import as_member, is_system_file
from myopolar.intake.errors import refusing
from myopolar.intake.file_types import file_type
from myopolar.intake.mde.nifti import Nifti
from myopolar.intake.mde.stacks import usual_spacing_mm
from myopolar.intake.mde.survey import read
from myopolar.intake.paths import read_paths
from myopolar_train.core.mri_cases import MriCase, Tissue, infarct_pattern, ring_of

_NO_REFLOW = 4  # EMIDEC's label for the dark core, which counts as infarct
_SAME_SCAN_CORRELATION = 0.85
_LAYOUTS = (
    "Give an EMIDEC download (CASE/Images and CASE/Contours), or slices as PATTERN/PATIENT/FILE or "
    f"PATTERN/PATIENT_N.png, where PATTERN is one of {', '.join(PATTERNS)}."
)


@dataclass(frozen=True, slots=True)
class LabelledFolder:
    """A folder's cases, and where their labels come from."""

    cases: list[MriCase]
    labels: str


def read_folder(folder: Path) -> LabelledFolder:
    """Tell the two layouts apart, and read either."""
    if masks := [path for path in _files(folder) if path.parent.name == "Contours"]:
        labels = "transmural and subendocardial are rule-derived from the masks"
        return LabelledFolder(_same_scans_joined([_masked_case(path) for path in masks]), labels)
    if cases := [*_slice_cases(folder)]:
        return LabelledFolder(cases, "those of the folders")
    raise RefusedError(f"{folder} holds no labelled slices. {_LAYOUTS}")


def _files(folder: Path) -> list[Path]:
    """In natural order, so that slice 10 follows slice 9."""
    files = (path for path in folder.rglob("*") if path.is_file())
    kept = (path for path in files if not is_system_file(path.relative_to(folder).as_posix()))
    return sorted(kept, key=lambda path: _padded(path.as_posix()))


def _padded(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _masked_case(path: Path) -> MriCase:
    case = path.parent.parent
    stack = read(replace(read_paths([case / "Images" / path.name]), kind="mde")).stack
    labels = Nifti.of(as_member(read_paths([path]).uploads[0])).values()
    if labels.shape != stack.pixels.shape or not np.isin(labels, range(_NO_REFLOW + 1)).all():
        raise RefusedError(
            f"{path} is not a mask of its image. It needs the same size, with 1 for cavity, 2 for "
            "myocardium, 3 for infarct and 4 for no-reflow."
        )
    # A slice that nobody drew on has no label.
    if not (drawn := labels.any(axis=(1, 2))).any():
        raise RefusedError(f"{path} is empty. Draw the ventricle, or remove the case.")
    masks = np.minimum(labels[drawn], Tissue.SCAR).astype(np.uint8)
    patterns = tuple(infarct_pattern(mask, stack.spacing_mm) for mask in masks)
    return MriCase(case.name, Stack(stack.pixels[drawn], stack.spacing_mm), patterns, masks)


def _same_scans_joined(cases: list[MriCase]) -> list[MriCase]:
    """EMIDEC holds one scan under two names. It must not be on both sides of a split."""

    def likeness(case: MriCase) -> list[float]:
        assert case.masks is not None
        rings = [ring for mask in case.masks if (ring := ring_of(mask, case.stack.spacing_mm))]
        return list(resampling.squares(case.stack, rings, 32).ravel())

    for one, other in combinations(range(len(cases)), 2):
        if cases[one].stack.pixels.shape == cases[other].stack.pixels.shape:
            correlation = np.corrcoef(likeness(cases[one]), likeness(cases[other]))[0, 1]
            if correlation > _SAME_SCAN_CORRELATION:
                cases[other] = replace(cases[other], patient=cases[one].patient)
    return cases


def _slice_cases(folder: Path) -> Iterator[MriCase]:
    groups: dict[tuple[str, Origin, object], list[tuple[str, Stack, MdePattern]]] = defaultdict(
        list
    )
    for path in _files(folder):
        submission = read_paths([path])
        kind = file_type(as_member(submission.uploads[0]))
        if kind not in ("dicom", "nifti", "picture"):
            continue
        name, *inner = path.relative_to(folder).parts
        spelling = re.sub(r"[\W_]", "", name.lower())
        if (pattern := next((p for p in PATTERNS if p == spelling), None)) is None:
            raise RefusedError(f"{path} is not in a folder named for a pattern. {_LAYOUTS}")
        stack, stated, origin = (
            (_picture(path), None, "patient") if kind == "picture" else _scan(submission)
        )
        patient = stated or _patient(path, inner)
        groups[patient, origin, (stack.pixels.shape[1:], stack.spacing_mm)].append(
            (_padded(path.name), stack, pattern)
        )
    for (patient, origin, _), files in groups.items():
        files.sort(key=lambda file: file[0])
        pixels = np.concatenate([stack.pixels for _, stack, _ in files])
        patterns = tuple(pattern for _, stack, pattern in files for _ in stack.pixels)
        yield MriCase(patient, Stack(pixels, files[0][1].spacing_mm), patterns, origin=origin)


def _patient(path: Path, inner: list[str]) -> str:
    if len(inner) > 1:
        return inner[0]
    if match := re.fullmatch(r"(.+)[_-][^_-]+", path.name):
        return match[1]
    raise RefusedError(f"{path} does not say whose it is, and folds are by patient. {_LAYOUTS}")


def _scan(submission: Submission) -> tuple[Stack, str | None, Origin]:
    study = read(replace(submission, request=b'{"late_enhancement": true}', kind="mde"))
    return study.stack, study.identity.patient.id, study.identity.origin


def _picture(path: Path) -> Stack:
    with refusing(f"{path} is a damaged picture. Export it again."), Image.open(path) as picture:
        pixels = np.asarray(picture.convert("F"), np.float32)
    return Stack(pixels[None], usual_spacing_mm(*pixels.shape))
