"""The report in a few plain sentences."""

from collections.abc import Mapping, Sequence

from myopolar.domain.anatomy import SEGMENT_NAMES, Vessel
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding, Pattern, VesselReport
from myopolar.inference.perfusion.cad import Cad
from myopolar.inference.perfusion.stress_rest import StressRest

# ASNC's sizes: small is 1 or 2 segments, medium 3 or 4, large 5 or more.
_SIZE_BY_SEGMENTS = ("small", "small", "medium", "medium", "large", "large", "large")
_MEANINGS: dict[Pattern, str] = {
    "reversible": ", consistent with ischaemia",
    "partly-reversible": ", consistent with both ischaemia and scar",
    "fixed": ", consistent with scar or attenuation",
}
# Soft tissue does not take half the uptake away.
_SEVERE_AND_FIXED = ", consistent with scar or hibernating myocardium"
_APEX, _BESIDE_THE_APEX = 17, ([15], [16])


def impression(
    compared: StressRest, vessels: Mapping[Vessel, VesselReport], cautions: Sequence[Finding]
) -> str:
    """The verdict, each defect, the summed scores, then every caution."""
    defects = [_defect(name, vessel) for name, vessel in vessels.items() if vessel.defect.positive]
    if _APEX in vessels["LAD"].segments and (
        beside := [name for name, vessel in vessels.items() if vessel.segments in _BESIDE_THE_APEX]
    ):
        defects.append(
            f"The LAD defect may wrap round the apex into the {' and '.join(beside)} "
            f"{'territories' if beside[1:] else 'territory'}, with no second vessel diseased."
        )
    phases = " and ".join(sorted(compared.primary, reverse=True))
    if defects:
        verdict = "Abnormal perfusion."
    elif any(caution.code.doubts_normal for caution in cautions):
        verdict = f"No definite perfusion defect at {phases}."
    else:
        verdict = f"Normal perfusion at {phases}."
    sums = {
        "SSS": compared.summed_score("stress"),
        "SRS": compared.summed_score("rest"),
        "SDS": compared.pairs[0].difference_score() if compared.pairs else None,
    }
    scores = ", ".join(f"{name} {value}" for name, value in sums.items() if value is not None)
    return " ".join([verdict, *defects, f"{scores}.", *(caution.message for caution in cautions)])


def cad_impression(cad: Cad, disagreements: Sequence[Finding]) -> str:
    """What follows the sentences on perfusion, which stand without it."""
    call = "positive" if cad.patient.positive else "negative"
    if named := [name for name, artery in cad.vessels.items() if artery.positive]:
        call += f", in the {' and '.join(named).replace(' and', ',', len(named) - 2)}"
    elif cad.patient.positive and cad.vessels:
        call += ", with no single artery named"
    sentence = f"The separate estimate of obstructive CAD is {call}."
    return " ".join([sentence, *(finding.message for finding in disagreements)])


def cad_disagreements(cad: Cad, vessels: Mapping[Vessel, VesselReport]) -> list[Finding]:
    """Where the estimate of angiography and the read of the images part."""
    defects = {name for name, vessel in vessels.items() if vessel.defect.positive}
    unseen = [n for n, artery in cad.vessels.items() if artery.positive and n not in defects]
    if defects and not cad.patient.positive:
        message = (
            "This disagrees with the abnormal perfusion: the defect may have another cause, "
            "and CAD is not excluded."
        )
    elif cad.patient.positive and not defects:
        message = (
            "This disagrees with the perfusion, where no defect is named: the estimate also weighs "
            "slight changes, age, sex and volumes, and is set to miss few."
        )
    elif unseen:
        message = f"No perfusion defect is named in the {' or '.join(unseen)} territory."
    else:
        return []
    return [Finding(code=FindingCode.CAD_DISAGREEMENT, message=message)]


def _defect(name: Vessel, vessel: VesselReport) -> str:
    words = [_SIZE_BY_SEGMENTS[len(vessel.segments) - 1], vessel.severity]
    if vessel.pattern != "undetermined":
        words.append(vessel.pattern.replace("-", " "))
    places = ", ".join(SEGMENT_NAMES[number - 1] for number in vessel.segments)
    meaning = _MEANINGS.get(vessel.pattern, "")
    if (vessel.pattern, vessel.severity) == ("fixed", "severe"):
        meaning = _SEVERE_AND_FIXED
    return f"A {', '.join(words)} defect in the {name} territory ({places}){meaning}."
