"""The report in a few plain sentences, with the bottom line first."""

from collections.abc import Iterator, Mapping, Sequence

from myopolar.domain.anatomy import SEGMENT_NAMES, Vessel
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Defect, Finding, Report, VesselReport
from myopolar.domain.wording import whole
from myopolar.inference.perfusion.cad import Cad
from myopolar.inference.perfusion.calls import StudyCall
from myopolar.inference.perfusion.defects import reversible_and_fixed

_MAINLY = 3  # times the other part of the score


def impression(report: Report, study: StudyCall, doubt: str, cautions: Sequence[Finding]) -> str:
    """The bottom line, each defect or the `doubt` about one, the scores, then each caution."""
    phases = " and ".join(dict.fromkeys(m.view.phase for m in study.maps))
    defects = [_defect(defect, report.vessels, study) for defect in report.defects]
    sums = {"SSS": report.sss, "SRS": report.srs, "SDS": report.sds}
    scores = ", ".join(f"{name} {value}" for name, value in sums.items() if value is not None)
    seen = defects or [doubt or f"No perfusion defect at {phases}."]
    return " ".join(
        [*_bottom_line(report, study), *seen, f"{scores}.", *(c.message for c in cautions)]
    )


def _bottom_line(report: Report, study: StudyCall) -> Iterator[str]:
    yield f"{str(report.verdict).capitalize()} study."
    if report.ischaemic_percent is not None and report.fixed_percent is not None:
        shares = whole(report.ischaemic_percent), whole(report.fixed_percent)
        within = ", within normal limits" * (report.verdict == "normal" and any(shares))
        yield "Ischaemic {}% and fixed {}% of the myocardium{}.".format(*shares, within)
    efs: dict[str, str] = {}
    for view in (call.view for call in study.maps):
        if view.ventricle and view.ventricle.ef is not None:
            efs.setdefault(view.phase, f"{whole(view.ventricle.ef)}% at {view.phase}")
    if efs:
        yield f"EF {' and '.join(efs.values())}."


def _defect(defect: Defect, vessels: Mapping[Vessel, VesselReport], study: StudyCall) -> str:
    words = [defect.size, defect.severity, defect.pattern.replace("-", " ")]
    main, *others = defect.territories
    place = f"the {main} territory" + f", extending into the {_listed(others)}" * bool(others)
    reversible, fixed = reversible_and_fixed(study, defect.segments)
    if defect.pattern == "undetermined":
        words, meaning = words[:2], ""
    elif not reversible:  # soft tissue does not take half the uptake away
        other = "hibernating myocardium" if defect.severity == "severe" else "attenuation"
        meaning = f", consistent with scar or {other}"
    elif reversible >= _MAINLY * fixed:
        meaning = f", consistent {'mainly ' * bool(fixed)}with ischaemia"
    else:
        mainly = fixed >= _MAINLY * reversible
        meaning = f", consistent {'mainly with scar' if mainly else 'with both ischaemia and scar'}"
    patterns = {vessels[name].pattern: name for name in reversed(defect.territories)}
    if {"reversible", "fixed"} <= patterns.keys():
        meaning += f": reversible in the {patterns['reversible']}, fixed in the {patterns['fixed']}"
    segments = ", ".join(SEGMENT_NAMES[number - 1] for number in defect.segments)
    return f"A {', '.join(words)} defect in {place} ({segments}){meaning}."


def cad_impression(cad: Cad, disagreements: Sequence[Finding]) -> str:
    """What follows the sentences on perfusion, which stand without it."""
    call = "positive" if cad.patient.positive else "negative"
    if named := [name for name, artery in cad.vessels.items() if artery.positive]:
        call += f", in the {_listed(named)}"
    elif cad.patient.positive and cad.vessels:
        call += ", with no single artery named"
    sentence = f"The separate estimate of obstructive CAD is {call}."
    return " ".join([sentence, *(finding.message for finding in disagreements)])


def cad_disagreements(cad: Cad, study: StudyCall) -> list[Finding]:
    """Where the estimate of angiography and the read of the images part."""
    unseen = [n for n, a in cad.vessels.items() if a.positive and not study.vessels[n].positive]
    if study.abnormal.positive and not cad.patient.positive:
        message = "The defect may have a cause other than obstructive CAD, which is not excluded."
    elif cad.patient.positive and not study.abnormal.positive:
        message = (
            "The estimate of CAD also weighs slight changes, age, sex and volumes, and is set to "
            "miss few, so it can be positive with no defect."
        )
    elif unseen:
        message = f"CAD is estimated without a perfusion defect in the {_listed(unseen)}."
    else:
        return []
    return [Finding(code=FindingCode.CAD_DISAGREEMENT, message=message)]


def _listed(names: Sequence[str]) -> str:
    return " and ".join(names).replace(" and", ",", len(names) - 2)
