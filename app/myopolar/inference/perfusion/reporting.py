"""A study's measured views, put together as its report."""

from collections.abc import Sequence

from myopolar.domain.anatomy import RINGS, SECTORS, SEGMENT_NAMES, SEGMENTS
from myopolar.domain.impression import has_abnormal_ef
from myopolar.domain.patient import Sex
from myopolar.domain.report import Finding, MapReport, ModelInfo, Report, SeriesChoice, Verdict
from myopolar.domain.scores import ABNORMAL_SUMMED_SCORE, per_cent
from myopolar.imaging.quantification import ABNORMAL_TPD
from myopolar.imaging.segments import connected, reported, segments_to_grid
from myopolar.inference.manifest import PerfusionManifest
from myopolar.inference.perfusion.cad import Cad
from myopolar.inference.perfusion.calls import MapCall, StudyCall
from myopolar.inference.perfusion.cautions import cautions
from myopolar.inference.perfusion.defects import scored_defects, territories
from myopolar.inference.perfusion.impression import cad_disagreements, cad_impression, impression
from myopolar.inference.perfusion.thickening import explained
from myopolar.inference.perfusion.views import View, view_name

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
    scored = scored_defects(study)
    vessels = territories(study, scored, cad.vessels if cad else {})
    warnings = cautions(study, vessels, tid, sex)
    disagreements = cad_disagreements(cad, study) if cad else []
    quality = [*findings, *warnings, *disagreements]
    doubt = _doubt(study)
    stress, rest = study.primary("stress"), study.primary("rest")
    sds, fixed = scored.reversible_and_fixed()
    report = Report(
        model=model,
        verdict=_verdict(study, bool(doubt) or any(f.code.doubts_normal for f in quality)),
        abnormal=study.abnormal,
        defects=explained(scored.defects(connected(set(scored.in_defects))), study),
        maps=[_map_report(call, call in (stress, rest), manifest) for call in study.as_sent],
        vessels=vessels,
        sss=stress and sum(stress.scores),
        srs=rest and sum(rest.scores),
        sds=study.pair and sds,
        ischaemic_percent=study.pair and per_cent(sds),
        fixed_percent=study.pair and per_cent(fixed),
        tid=tid,
        cad=cad.patient if cad else None,
        reversibility=study.pair and _reversibility(*(call.view for call in study.pair)),
        series=list(series),
        quality=quality,
        impression="",
    )
    said = impression(
        report, study, scored, doubt, [*(f for f in findings if f.code.doubts_normal), *warnings]
    )
    said += f" {cad_impression(cad, disagreements)}" if cad else ""
    return report.model_copy(update={"impression": said})


def _verdict(study: StudyCall, doubted: bool) -> Verdict:
    if study.abnormal.positive or has_abnormal_ef(study.ventricles):
        return "abnormal"
    return "equivocal" if doubted else "normal"


def _doubt(study: StudyCall) -> str:
    """Why perfusion that is not positive cannot be called normal, or nothing."""
    beyond = [
        view_name(call.view.acquisition)
        for call in study.maps
        if call.defects or (call is study.primary(call.view.phase) and _beyond_limits(call))
    ]
    if study.borderline:
        return f"No definite defect, but uptake is borderline in the {study.borderline} territory."
    if beyond:
        return f"No definite defect, but uptake is outside normal limits on the {beyond[0]} map."
    return ""


def _beyond_limits(call: MapCall) -> bool:
    return sum(call.scores) >= ABNORMAL_SUMMED_SCORE or call.view.tpd >= ABNORMAL_TPD


def _reversibility(stress: View, rest: View) -> list[list[float]]:
    if "segments" in (stress.source.form, rest.source.form):
        regained = segments_to_grid(stress.deficits - rest.deficits)
    else:
        regained = (rest.relative - stress.relative).reshape(RINGS, SECTORS)
    rows: list[list[float]] = regained.clip(0, 1).round(2).tolist()
    return rows


def _map_report(call: MapCall, primary: bool, manifest: PerfusionManifest) -> MapReport:
    view, acquisition, named = call.view, call.view.acquisition, call.named
    columns = SEGMENT_NAMES, view.uptake.tolist(), call.scores, call.probabilities
    gated = view.source.contraction
    beat = [reported(gated.thickening), reported(gated.motion_mm)] if gated else _UNGATED
    # One validation of plain data takes half the time of seventeen constructor calls.
    return MapReport.model_validate(
        {
            "phase": acquisition.phase,
            "position": acquisition.position,
            "modality": acquisition.modality,
            "tracer": acquisition.tracer,
            "camera": acquisition.camera,
            "attenuation_corrected": acquisition.attenuation_corrected,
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
