"""What a reader must be told beside the defects. Each caution is also part of the impression."""

from collections.abc import Iterator, Mapping

from myopolar.domain.anatomy import TERRITORIES, Vessel
from myopolar.domain.findings import FindingCode
from myopolar.domain.impression import listed
from myopolar.domain.patient import Sex
from myopolar.domain.report import Finding, VesselReport
from myopolar.domain.tracers import standard_tracer
from myopolar.domain.wording import whole
from myopolar.imaging.quantification import REAL_CHANGE, SEVERE_SCORE
from myopolar.inference.perfusion.cad import Cad
from myopolar.inference.perfusion.calls import StudyCall
from myopolar.inference.perfusion.views import view_name

# These depend on the protocol and the program. The first three are the commonly used limits.
_UPPER_NORMAL_TID = 1.2
_UPPER_NORMAL_RUBIDIUM_TID = 1.13  # J Nucl Med 2012;53:723
_LOWER_NORMAL_EF = 50
_UPPER_NORMAL_EDV_ML = {"F": 140, "M": 180, None: 180}  # wide, as programs differ by a fifth
# Points lower after stress than at rest. Repeated scans differ by about half as much.
_EF_FALL = 10

# Basal inferolateral and anterolateral, and their mirror images in the septum.
_BASAL_LATERAL, _BASAL_SEPTUM, _MID_LATERAL = (5, 6), (2, 3), (11, 12)
_SHORT_WALL = 0.15

Vessels = Mapping[Vessel, VesselReport]
_Found = Iterator[tuple[FindingCode, str]]


def cautions(
    study: StudyCall, vessels: Vessels, tid: float | None, sex: Sex | None, cad: Cad | None
) -> list[Finding]:
    """In the order in which the impression gives them."""
    found = [*_maps(study), *_phases(study, vessels), *_function(study, tid, sex)]
    found += _cad(study, cad) if cad else ()
    return [Finding(code=code, message=message) for code, message in dict.fromkeys(found)]


def _maps(study: StudyCall) -> _Found:
    for call in study.maps:
        name = view_name(call.view.acquisition)
        if call.view.uneven:
            yield (
                FindingCode.UNEVEN_SEGMENTS,
                f"The segments of the {name} map are very uneven, as in severe disease of several "
                "vessels or with values in the wrong order: check the input.",
            )
        for vessel, numbers in call.defects.items():
            if study.vessels[vessel].positive:
                continue
            others = (m for m in study.maps if m.view.phase == call.view.phase)
            if clear := [view_name(m.view.acquisition) for m in others if vessel not in m.defects]:
                summed = call is study.primary(call.view.phase)
                severe = max(call.scores[number - 1] for number in numbers) >= SEVERE_SCORE
                doubt = " Attenuation is seldom this severe: review the images and their labels."
                yield (
                    FindingCode.POSSIBLE_ATTENUATION,
                    f"A defect in the {vessel} territory on the {name} map is not on the "
                    f"{clear[0]} map: possible attenuation or artefact, not counted as a defect"
                    f"{' though the summed scores include it' * summed}.{doubt * severe}",
                )
    # A mirrored map moves the short basal septum into the LCx territory, in every view.
    if study.vessels["LCx"].positive and all(
        view.source.form != "volume"
        and view.deficit(_BASAL_LATERAL) > _SHORT_WALL > view.deficit(_MID_LATERAL)
        and view.deficit(_BASAL_SEPTUM) < 0
        for view in (call.view for call in study.maps)
    ):
        yield (
            FindingCode.POSSIBLY_MIRRORED,
            "The basal lateral wall is low and the basal septum high, as in a mirrored map: "
            "check that the sectors run from anterior to septal.",
        )


def _phases(study: StudyCall, vessels: Vessels) -> _Found:
    undetermined = [name for name, vessel in vessels.items() if vessel.pattern == "undetermined"]
    unknown = "scar cannot be told from ischaemia"
    if not study.primary("stress"):
        yield FindingCode.REST_ONLY, "There is no stress map, so ischaemia was not assessed."
    elif not study.primary("rest"):
        if undetermined:
            yield FindingCode.STRESS_ONLY, f"There is no rest map, so {unknown}."
    elif not study.pair:
        yield (
            FindingCode.UNLIKE_VIEWS,
            "Stress and rest differ in position, correction or modality, so they were not compared"
            f"{f' and {unknown}' * bool(undetermined)}.",
        )
    else:
        stress, rest = (call.view for call in study.pair)
        fall = {name: stress.deficit(own) - rest.deficit(own) for name, own in TERRITORIES.items()}
        for name, vessel in vessels.items():
            at_rest = study.pair[1].defects.get(name)
            worse = study.worse_at_rest(vessel.segments or at_rest or TERRITORIES[name])
            # Mild ischaemia of most of the wall shows only as the remainder growing brighter.
            spared = max(fall.values()) - fall[name] >= REAL_CHANGE and not study.abnormal.positive
            if worse or spared or (at_rest and name in undetermined):
                yield (
                    FindingCode.WORSE_AT_REST,
                    f"The {name} territory is relatively worse at rest than at stress, which "
                    "suggests an artefact, swapped phases or ischaemia of the other territories.",
                )
            elif name in undetermined:
                yield (
                    FindingCode.UNLIKE_VIEWS,
                    f"The {name} defect is not in the stress view that was compared with rest, "
                    f"so {unknown}.",
                )


def _function(study: StudyCall, tid: float | None, sex: Sex | None) -> _Found:
    views = [call.view for call in study.maps]
    rubidium = tid and any(standard_tracer(v.acquisition.tracer or "") == "Rb-82" for v in views)
    limit = _UPPER_NORMAL_RUBIDIUM_TID if rubidium else _UPPER_NORMAL_TID
    if tid and tid > limit:
        yield (
            FindingCode.RAISED_TID,
            f"Transient ischaemic dilation is raised (TID {tid:.2f}, upper normal about {limit}), "
            "which can mark balanced or extensive ischaemia.",
        )
    sized = [(view_name(view.acquisition), view.ventricle) for view in views if view.ventricle]
    for name, ventricle in sized:
        if ventricle.ef is not None and (ef := whole(ventricle.ef)) < _LOWER_NORMAL_EF:
            yield FindingCode.LOW_EF, f"The {name} ejection fraction is low (EF {ef}%)."
    # Without an EDV, a smaller volume that is over its limit says as much.
    volumes = [
        (v.edv_ml, "EDV") if v.edv_ml else (v.cavity_ml or v.esv_ml or 0, "cavity")
        for _, v in sized
    ]
    ml, kind = max(volumes, default=(0, ""))
    if whole(ml) > _UPPER_NORMAL_EDV_ML[sex]:
        yield (
            FindingCode.DILATED_VENTRICLE,
            f"The left ventricle is dilated ({kind} {whole(ml)} mL).",
        )
    # What we measure from gates is too uncertain for a difference of two.
    stress, rest = (
        m.view.ventricle if m and m.view.source.form != "volume" else None
        for m in (study.primary("stress"), study.primary("rest"))
    )
    if not (stress and rest):
        return
    if stress.edv_ml and rest.edv_ml and stress.edv_ml > _UPPER_NORMAL_TID * rest.edv_ml:
        yield (
            FindingCode.RAISED_TID,
            f"The EDV rises from {whole(rest.edv_ml)} mL at rest to {whole(stress.edv_ml)} mL "
            "after stress, which can mark balanced or extensive ischaemia.",
        )
    if (
        stress.ef
        and rest.ef
        and (before := whole(rest.ef)) - (after := whole(stress.ef)) >= _EF_FALL
    ):
        yield (
            FindingCode.EF_FALL,
            f"The ejection fraction falls from {before}% at rest to {after}% after "
            "stress, which can mark stunning from extensive ischaemia.",
        )


def _cad(study: StudyCall, cad: Cad) -> _Found:
    """Where the estimate of angiography and the read of the images part."""
    unseen = [n for n, a in cad.vessels.items() if a.positive and not study.vessels[n].positive]
    if study.abnormal.positive and not cad.patient.positive:
        message = "The defect may have a cause other than obstructive CAD, which is not excluded."
    elif cad.patient.positive and not study.abnormal.positive:
        message = "The estimate of CAD is set to miss few, and can be positive with no defect."
    elif unseen:
        message = f"CAD is estimated without a perfusion defect in the {listed(unseen)}."
    else:
        return
    yield FindingCode.CAD_DISAGREEMENT, message
