"""The sentences of an impression that scores and EF decide: the model's, or a physician's draft."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENT_NAMES
from myopolar.domain.read import SUM_NAMES, Call
from myopolar.domain.report import Defect, VentricleReport
from myopolar.domain.scores import Scored, per_cent
from myopolar.domain.wording import headline, whole

Ventricles = Iterable[tuple[Phase, VentricleReport | None]]  # each phase's best view first

_ABNORMAL_EF: Final = 40  # beyond what an error of measurement makes of a normal one
_MAINLY = 3  # times the other part of the score


def has_abnormal_ef(ventricles: Ventricles) -> bool:
    """Whether function alone makes the study abnormal."""
    return any(lv and lv.ef is not None and whole(lv.ef) < _ABNORMAL_EF for _, lv in ventricles)


def bottom_line(
    verdict: Call,
    scored: Scored,
    defects: Iterable[Defect],
    ventricles: Ventricles,
    doubtful: bool = False,
) -> Iterator[str]:
    """The verdict, how much is ischaemic and fixed (some of it maybe `doubtful`), and the EF."""
    yield headline(verdict)
    if scored.pair:
        shares = [whole(per_cent(part)) for part in scored.reversible_and_fixed()]
        within = ", within normal limits" * (verdict == "normal" and any(shares))
        if any(defect.pattern == "undetermined" for defect in defects):
            within = ", beside a defect of undetermined pattern"
        elif doubtful and any(shares):
            within = ", including what may be artefact"
        yield "Ischaemic {}% and fixed {}% of the myocardium{}.".format(*shares, within)
    efs: dict[str, str] = {}
    for phase, ventricle in ventricles:
        if ventricle and ventricle.ef is not None:
            efs.setdefault(phase, f"{whole(ventricle.ef)}% at {phase}")
    if efs:
        yield f"EF {' and '.join(efs.values())}."


def defect_sentence(defect: Defect, scored: Scored) -> str:
    """Its size, severity, pattern and place, and what it is consistent with."""
    words = [defect.size, defect.severity, defect.pattern.replace("-", " ")]
    main, *others = defect.territories
    place = f"the {main} territory" + f", extending into the {listed(others)}" * bool(others)
    reversible, fixed = scored.reversible_and_fixed(defect.segments)
    if defect.pattern == "undetermined":
        words, meaning = words[:2], ""
    elif defect.likely:
        thickens = "thickens" if defect.likely == "attenuation" else "does not thicken"
        meaning = f", which {thickens} normally: likely {defect.likely}"
    elif not reversible:  # soft tissue does not take half the uptake away
        other = "hibernating myocardium" if defect.severity == "severe" else "attenuation"
        meaning = f", consistent with scar or {other}"
    elif reversible >= _MAINLY * fixed:
        meaning = f", consistent {'mainly ' * bool(fixed)}with ischaemia"
    else:
        mainly = fixed >= _MAINLY * reversible
        meaning = f", consistent {'mainly with scar' if mainly else 'with both ischaemia and scar'}"
    patterns = {
        scored.pattern(scored.in_territory(name)): name for name in reversed(defect.territories)
    }
    if {"reversible", "fixed"} <= patterns.keys():
        meaning += f": reversible in the {patterns['reversible']}, fixed in the {patterns['fixed']}"
    segments = ", ".join(SEGMENT_NAMES[number - 1] for number in defect.segments)
    at_rest = scored.pair and any(scored.pair[1][number - 1] for number in defect.segments)
    start = "At rest only, a" if at_rest and not reversible + fixed else "A"
    return f"{start} {', '.join(words)} defect in {place} ({segments}){meaning}."


def no_defect(phases: Iterable[Phase]) -> str:
    """In place of the defects."""
    return f"No perfusion defect at {' and '.join(phases)}."


def summed_scores(sums: Mapping[Phase, int | None], scored: Scored) -> str:
    """Such as "SSS 9, SRS 2, SDS 7."."""
    said = [f"{SUM_NAMES[phase]} {value}" for phase, value in sums.items() if value is not None]
    if scored.pair:
        said.append(f"SDS {scored.reversible_and_fixed()[0]}")
    return f"{', '.join(said)}."


def listed(names: Sequence[str]) -> str:
    """Such as "LAD, LCx and RCA"."""
    return " and ".join(names).replace(" and", ",", len(names) - 2)
