"""What a reader must be told beside the defects. Each caution is also part of the impression."""

from collections.abc import Iterator, Mapping

from myopolar.domain.anatomy import TERRITORIES, Vessel
from myopolar.domain.findings import FindingCode
from myopolar.domain.report import Finding, VesselReport
from myopolar.imaging.quantification import ABNORMAL_SUMMED_SCORE, ABNORMAL_TPD, SEVERE_SCORE
from myopolar.inference.perfusion.stress_rest import StressRest
from myopolar.inference.perfusion.views import view_name

# Both depend on the protocol; these are the commonly used limits.
UPPER_NORMAL_TID = 1.2
LOWER_NORMAL_EF = 50
# Points lower after stress than at rest. Repeated scans differ by about half as much.
_EF_FALL = 10

# Basal inferolateral and anterolateral, and their mirror images in the septum.
_BASAL_LATERAL, _BASAL_SEPTUM, _MID_LATERAL = (5, 6), (2, 3), (11, 12)
_SHORT_WALL = 0.15

Vessels = Mapping[Vessel, VesselReport]
_Found = Iterator[tuple[FindingCode, str]]


def cautions(compared: StressRest, vessels: Vessels, tid: float | None) -> list[Finding]:
    """In the order in which the impression gives them."""
    found = (
        *_attenuation(compared),
        *_disagreement(compared, vessels),
        *_mirroring(compared, vessels),
        *_reversibility(compared, vessels),
        *_function(compared, tid),
    )
    return [Finding(code=code, message=message) for code, message in found]


def _attenuation(compared: StressRest) -> _Found:
    for decision in compared.decisions:
        for vessel, other in decision.cleared_by.items():
            summed = decision in compared.primary.values()
            severe = max(decision.scores[n - 1] for n in decision.defects[vessel]) >= SEVERE_SCORE
            doubt = " Attenuation is seldom this severe: review the images and their labels."
            yield (
                FindingCode.POSSIBLE_ATTENUATION,
                f"A defect in the {vessel} territory on the {view_name(decision.view.acquisition)} "
                f"map clears on the {view_name(other.acquisition)} map: possible attenuation, "
                f"not counted as a defect{' though the summed scores include it' * summed}."
                f"{doubt * severe}",
            )


def _disagreement(compared: StressRest, vessels: Vessels) -> _Found:
    beyond = [
        decision
        for decision in compared.decisions
        if sum(decision.scores) >= ABNORMAL_SUMMED_SCORE or decision.view.tpd >= ABNORMAL_TPD
    ]
    named = {number for vessel in vessels.values() for number in vessel.segments}
    if named and not beyond:
        yield (
            FindingCode.DISAGREEMENT,
            "The network and the quantification disagree: summed scores and TPD are within normal "
            "limits, so the finding is borderline.",
        )
    # A fixed defect can be named in one phase alone; the scores then tell the same story.
    missed = [
        f"the {view_name(decision.view.acquisition)} map (summed score {sum(decision.scores)}, "
        f"TPD {decision.view.tpd:g}%)"
        for decision in beyond
        if not decision.defects and not any(decision.scores[number - 1] for number in named)
    ]
    if missed:
        yield (
            FindingCode.DISAGREEMENT,
            "The network and the quantification disagree: the network names no defect on "
            f"{' or '.join(missed)}, where uptake is outside normal limits. Review the images.",
        )
    # One plain defect must not hide a second that only the scores show.
    for name, numbers in TERRITORIES.items():
        summed = max(
            (sum(r.scores[n - 1] for n in numbers) for r in beyond if r.defects), default=0
        )
        shown = any(name in decision.defects for decision in compared.decisions)
        if summed >= ABNORMAL_SUMMED_SCORE and not shown:
            yield (
                FindingCode.DISAGREEMENT,
                "The network and the quantification disagree: the network names no defect in the "
                f"{name} territory, whose scores add up to {summed}. Review the images.",
            )


def _mirroring(compared: StressRest, vessels: Vessels) -> _Found:
    """A mirrored map moves the short basal septum into the LCx territory, in every view."""
    if vessels["LCx"].defect.positive and all(
        view.source.form != "volume"
        and view.deficit(_BASAL_LATERAL) > _SHORT_WALL
        and view.deficit(_MID_LATERAL) < _SHORT_WALL
        and view.deficit(_BASAL_SEPTUM) < 0
        for view in (decision.view for decision in compared.decisions)
    ):
        yield (
            FindingCode.POSSIBLY_MIRRORED,
            "The basal lateral wall is low and the basal septum high, as in a mirrored map: "
            "check that the sectors run from anterior to septal.",
        )


def _reversibility(compared: StressRest, vessels: Vessels) -> _Found:
    undetermined = [name for name, vessel in vessels.items() if vessel.pattern == "undetermined"]
    if "stress" not in compared.primary:
        yield FindingCode.REST_ONLY, "There is no stress map, so ischaemia was not assessed."
    elif "rest" not in compared.primary:
        if undetermined:
            yield (
                FindingCode.STRESS_ONLY,
                "There is no rest map, so scar cannot be told from ischaemia.",
            )
    elif not compared.pairs:
        yield (
            FindingCode.UNLIKE_VIEWS,
            "Stress and rest differ in position, correction or modality, so they were not compared"
            f"{' and scar cannot be told from ischaemia' * bool(undetermined)}.",
        )
    else:
        for name in undetermined:
            if any(pair.stress.counts(name) for pair in compared.pairs):
                yield (
                    FindingCode.WORSE_AT_REST,
                    f"The {name} defect is much worse at rest than at stress. Check that the "
                    "phases are not swapped, as it would then be ischaemia.",
                )
            elif any(r.counts(name) for r in compared.decisions if r.view.phase == "stress"):
                yield (
                    FindingCode.UNLIKE_VIEWS,
                    f"The {name} defect shows only in a stress view that has no matching rest "
                    "view and is not in the summed scores, so scar cannot be told from ischaemia.",
                )
            else:
                yield (
                    FindingCode.WORSE_AT_REST,
                    f"The {name} defect shows at rest and not at stress, which suggests an "
                    "artefact or swapped phases.",
                )
    yield from _difference_score(compared, vessels)


def _difference_score(compared: StressRest, vessels: Vessels) -> _Found:
    """Scores come in steps, so SDS can miss a real change or magnify a small one."""
    patterns = {vessel.pattern for vessel in vessels.values()} - {"none"}
    if not compared.pairs or not patterns:
        return
    sds = compared.pairs[0].difference_score()
    if sds == 0 and patterns & {"reversible", "partly-reversible"}:
        yield (
            FindingCode.DISAGREEMENT,
            "Uptake improves at rest, but too little to change a segment's score.",
        )
    elif sds >= ABNORMAL_SUMMED_SCORE and patterns == {"fixed"}:
        yield (
            FindingCode.DISAGREEMENT,
            f"The defect's uptake changes little at rest, yet SDS is {sds}: "
            "some ischaemia is not excluded.",
        )


def _function(compared: StressRest, tid: float | None) -> _Found:
    if tid is not None and tid > UPPER_NORMAL_TID:
        yield (
            FindingCode.RAISED_TID,
            f"Transient ischaemic dilation is raised (TID {tid:.2f}, upper normal about "
            f"{UPPER_NORMAL_TID}), which can mark balanced or extensive ischaemia.",
        )
    for view in (decision.view for decision in compared.decisions):
        if view.ventricle and (ef := view.ventricle.ef) is not None and ef < LOWER_NORMAL_EF:
            name = view_name(view.acquisition)
            yield FindingCode.LOW_EF, f"The {name} ejection fraction is low (EF {int(ef)}%)."
    # An EF that we measure from a volume is too uncertain for a difference of two.
    stress, rest = (
        r.view.ventricle.ef if r and r.view.ventricle and r.view.source.form != "volume" else None
        for r in (compared.primary.get("stress"), compared.primary.get("rest"))
    )
    if stress is not None and rest is not None and rest - stress >= _EF_FALL:
        yield (
            FindingCode.EF_FALL,
            f"The ejection fraction falls from {int(rest)}% at rest to {int(stress)}% after "
            "stress, which can mark stunning from extensive ischaemia.",
        )
