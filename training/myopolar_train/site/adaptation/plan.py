"""What a cohort's size and labels allow. It is decided once, from counts alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args

from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.inference.manifest import MIN_PER_CLASS, SETTLED_PER_CLASS
from myopolar.inference.perfusion.scope import Equivalents, Protocol
from myopolar_train.core.cases import Case, class_counts
from myopolar_train.site.adaptation.normal_limits import with_enough_normals

CaseLabels = list[tuple[Case, bool | None]]


@dataclass(frozen=True, slots=True)
class AdaptOptions:
    """What the site says. A prevalence is the clinic's, where the cohort is enriched."""

    name: str = "site"
    prevalence: float | None = None
    cad_prevalence: float | None = None
    seed: int = 0
    same: Equivalents | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    """`counts` has the positive and negative patients of each output that has enough of both."""

    options: AdaptOptions
    scope: list[Protocol]
    with_limits: list[Protocol]
    counts: dict[str, tuple[int, int]]

    @classmethod
    def of(cls, cases: Sequence[Case], scope: list[Protocol], options: AdaptOptions) -> Self:
        """Every map of `cases` is within `scope`."""
        every = {output: class_counts(found) for output, found in _labels(cases).items()}
        counts = {output: count for output, count in every.items() if min(count) >= MIN_PER_CLASS}
        if not counts.keys() - {"reads"}:
            abnormal, normal = every["reads"]
            raise RefusedError(
                f"The cohort is too small to calibrate. No output has {MIN_PER_CLASS} patients of "
                "each class whose studies have the same phases and protocols. Only these have "
                f"enough: {'; '.join(map(str, scope))}. The studies with no other map have "
                f"{abnormal} abnormal and {normal} normal. Label more patients."
            )
        for prevalence, option, output in (
            (options.prevalence, "--prevalence", "reads"),
            (options.cad_prevalence, "--cad-prevalence", "cad"),
        ):
            if prevalence and output not in counts:
                raise RefusedError(f"The cohort has too few labels for {option}. Leave it out.")
        return cls(options, scope, with_enough_normals(cases, scope), counts)

    @property
    def reads(self) -> bool:
        """Whether there are enough reads of perfusion, rather than angiography alone."""
        return any(not output.startswith("cad") for output in self.counts)

    @property
    def may_tune(self) -> bool:
        """A smaller cohort could not show that fine-tuning helps."""
        return min(self.counts.get("reads", [0])) >= SETTLED_PER_CLASS


def _labels(cases: Sequence[Case]) -> dict[str, CaseLabels]:
    def phases(case: Case) -> set[Phase]:
        return {polar.acquisition.phase for polar in case.study.maps}

    examined = [
        c for c in cases if "stress" in phases(c) and not c.study.identity.patient.known_cad
    ]
    found: dict[str, CaseLabels] = {
        "reads": [(case, case.labels.abnormal) for case in cases],
        "study": [(case, case.labels.abnormal) for case in cases if len(phases(case)) > 1],
        "cad": [(case, case.labels.cad) for case in examined],
        "cad vessels": [
            (case, any(case.labels.cad_vessels))
            for case in examined
            if None not in case.labels.cad_vessels
        ],
    }
    for phase in get_args(Phase):
        maps = [
            (case, said, territories)
            for case in cases
            for polar, said, territories in zip(
                case.study.maps, case.labels.maps, case.map_territories, strict=True
            )
            if polar.acquisition.phase == phase
        ]
        found[f"{phase} map"] = [(case, said.abnormal) for case, said, _ in maps]
        found[f"{phase} vessels"] = [(c, said.abnormal) for c, said, t in maps if t is not None]
        found[f"{phase} segments"] = [
            (case, said.abnormal) for case, said, _ in maps if said.abnormal_segments is not None
        ]
    return found
