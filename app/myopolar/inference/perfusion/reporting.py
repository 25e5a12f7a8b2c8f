"""A study's measured views, put together as its report."""

from collections.abc import Sequence

import numpy as np

from myopolar.domain import impression
from myopolar.domain.anatomy import RINGS, SECTORS, SEGMENT_NAMES, SEGMENTS, TERRITORIES, Vessel
from myopolar.domain.findings import FindingCode
from myopolar.domain.patient import Sex
from myopolar.domain.report import (
    Finding,
    MapReport,
    ModelInfo,
    Report,
    SeriesChoice,
    Verdict,
    VesselReport,
)
from myopolar.domain.scores import ABNORMAL_SUMMED_SCORE, Scored, per_cent
from myopolar.imaging.quantification import ABNORMAL_TPD, defect_area
from myopolar.imaging.segments import connected, reported, segments_to_grid
from myopolar.inference.manifest import PerfusionManifest
from myopolar.inference.perfusion.cad import Cad
from myopolar.inference.perfusion.calls import MapCall, StudyCall
from myopolar.inference.perfusion.cautions import cautions
from myopolar.inference.perfusion.thickening import explained
from myopolar.inference.perfusion.views import View, view_name

_AS_ACQUIRED = ("phase", "position", "modality", "tracer", "camera", "attenuation_corrected")
_UNGATED: Sequence[Sequence[float | None]] = [[None] * SEGMENTS] * 2


def build_report(
    study: StudyCall,
    manifest: PerfusionManifest,
    model: ModelInfo,
    *,
    tid: float | None,
    sex: Sex | None,
    series: Sequence[SeriesChoice],
    findings: Sequence[Finding],
    cad: Cad | None,
) -> Report:
    """Describe the defects, gather the cautions, give the verdict, then say it in words."""
    scored, doubt = study.scored(), _doubt(study)
    vessels = {vessel: _territory(vessel, study, scored, cad) for vessel in study.vessels}
    defects = explained(scored.defects(connected), study)
    warnings = cautions(study, vessels, tid, sex, cad)
    told = [*(finding for finding in findings if finding.code.doubts_normal), *warnings]
    abnormal = study.abnormal.positive or impression.has_abnormal_ef(study.ventricles)
    doubted = doubt or any(finding.code.doubts_normal for finding in told)
    verdict: Verdict = "abnormal" if abnormal else "equivocal" if doubted else "normal"
    stress, rest = study.primary("stress"), study.primary("rest")
    sss, srs = (sum(call.scores) if call else None for call in (stress, rest))
    sds, fixed = scored.reversible_and_fixed()
    shadowed = any(
        m.defects.keys() - {v for d in defects for v in d.territories} for m in (study.pair or ())
    )
    seen = [impression.defect_sentence(defect, scored) for defect in defects]
    sentences = (
        *impression.bottom_line(verdict, scored, defects, study.ventricles, shadowed),
        *(seen or [doubt or impression.no_defect(dict(study.ventricles))]),
        impression.summed_scores({"stress": sss, "rest": srs}, scored),
        *(finding.message for finding in told if finding.code is not FindingCode.CAD_DISAGREEMENT),
        *([_cad_sentence(cad)] if cad else ()),
        *(finding.message for finding in told if finding.code is FindingCode.CAD_DISAGREEMENT),
    )
    return Report(
        model=model,
        verdict=verdict,
        abnormal=study.abnormal,
        defects=defects,
        maps=[_map_report(call, call in (stress, rest), manifest) for call in study.as_sent],
        vessels=vessels,
        sss=sss,
        srs=srs,
        sds=study.pair and sds,
        ischaemic_percent=study.pair and per_cent(sds),
        fixed_percent=study.pair and per_cent(fixed),
        tid=tid,
        cad=cad.patient if cad else None,
        reversibility=study.pair and _reversibility(*(call.view for call in study.pair)),
        series=list(series),
        quality=[*findings, *warnings],
        impression=" ".join(sentences),
    )


def _doubt(study: StudyCall) -> str:
    """Why perfusion that is not positive cannot be called normal, or nothing."""
    for call in study.maps:
        beyond = sum(call.scores) >= ABNORMAL_SUMMED_SCORE or call.view.tpd >= ABNORMAL_TPD
        if call.defects or (beyond and call is study.primary(call.view.phase)):
            name = view_name(call.view.acquisition)
            return f"No definite defect, but uptake is outside normal limits on the {name} map."
    if study.borderline:
        return f"No definite defect, but uptake is borderline in the {study.borderline} territory."
    return ""


def _territory(vessel: Vessel, study: StudyCall, scored: Scored, cad: Cad | None) -> VesselReport:
    numbers, extent = scored.in_territory(vessel), 0
    if numbers:
        view = next(m.view for m in study.maps if vessel in m.defects)
        area = defect_area(view.relative, view.deficits, numbers)
        extent = max(round(100 * area / len(TERRITORIES[vessel])), 1)
    return VesselReport(
        defect=study.vessels[vessel],
        cad=cad.vessels.get(vessel) if cad else None,
        segments=numbers,
        extent=extent,
        severity=scored.severity(numbers),
        pattern=scored.pattern(numbers),
    )


def _cad_sentence(cad: Cad) -> str:
    call = "positive" if cad.patient.positive else "negative"
    if named := [name for name, artery in cad.vessels.items() if artery.positive]:
        call += f", in the {impression.listed(named)}"
    elif cad.patient.positive and cad.vessels:
        call += ", with no single artery named"
    return f"The separate estimate of obstructive CAD is {call}."


def _reversibility(stress: View, rest: View) -> list[list[float]]:
    if "segments" in (stress.source.form, rest.source.form):
        regained = segments_to_grid(np.subtract(stress.deficits, rest.deficits))
    else:
        regained = (rest.relative - stress.relative).reshape(RINGS, SECTORS)
    rows: list[list[float]] = regained.clip(0, 1).round(2).tolist()
    return rows


def _map_report(call: MapCall, primary: bool, manifest: PerfusionManifest) -> MapReport:
    view, named = call.view, call.named
    columns = SEGMENT_NAMES, view.uptake.tolist(), call.scores, call.probabilities
    gated = view.source.contraction
    beat = [reported(gated.thickening), reported(gated.motion_mm)] if gated else _UNGATED
    # One validation of plain data takes half the time of seventeen constructor calls.
    return MapReport.model_validate(
        {
            **{name: getattr(view.acquisition, name) for name in _AS_ACQUIRED},
            "form": view.source.form,
            "layout": view.source.layout,
            "primary": primary,
            "values": view.values.reshape(RINGS, SECTORS).round(3).tolist(),
            "abnormal": call.abnormal,
            "tpd": view.tpd,
            "segments": [
                {
                    "number": number,
                    "name": name,
                    "uptake": uptake,
                    "score": score,
                    "probability": probability,
                    "positive": number in named,
                    "thickening": beat[0][number - 1],
                    "motion_mm": beat[1][number - 1],
                }
                for number, (name, uptake, score, probability) in enumerate(
                    zip(*columns, strict=True), 1
                )
            ],
            "segments_evidence": manifest.networks[view.phase].segments.evidence,
            "limits_evidence": manifest.limits_evidence if view.site_limits else "simulated",
            "ventricle": view.ventricle,
        }
    )
