"""A study's measured views, put together as its report."""

from collections.abc import Sequence

from myopolar.domain.anatomy import (
    RINGS,
    SECTORS,
    SEGMENT_NAMES,
    SEGMENTS,
    TERRITORIES,
    VESSELS,
    Vessel,
)
from myopolar.domain.report import (
    Finding,
    MapReport,
    ModelInfo,
    Opinion,
    Pattern,
    Report,
    SeriesChoice,
    Severity,
    VesselReport,
)
from myopolar.imaging.quantification import WORST_SCORE, defect_area
from myopolar.inference.manifest import PerfusionManifest
from myopolar.inference.perfusion.cad import Cad
from myopolar.inference.perfusion.cautions import cautions
from myopolar.inference.perfusion.decisions import ViewDecision, decide_views, study_opinion
from myopolar.inference.perfusion.impression import (
    cad_disagreements,
    cad_impression,
    impression,
)
from myopolar.inference.perfusion.stress_rest import StressRest
from myopolar.inference.perfusion.views import View


def build_report(
    views: Sequence[View],
    manifest: PerfusionManifest,
    model: ModelInfo,
    *,
    tid: float | None,
    series: Sequence[SeriesChoice],
    findings: Sequence[Finding],
    cad: Cad | None = None,
) -> Report:
    """Call each view, compare them, describe each territory, then say it in words."""
    decisions = decide_views(views, manifest)
    abnormal = study_opinion(decisions, manifest)
    compared = StressRest.of(decisions)
    arteries = cad.vessels if cad else {}
    vessels = {v: _vessel_report(v, compared, abnormal, arteries.get(v)) for v in VESSELS}
    warnings = cautions(compared, vessels, tid)
    doubts = [finding for finding in findings if finding.code.doubts_normal]
    said = impression(compared, vessels, [*doubts, *warnings])
    if cad:
        disagreements = cad_disagreements(cad, vessels)
        warnings += disagreements
        said += f" {cad_impression(cad, disagreements)}"
    pair = compared.pairs[0] if compared.pairs else None
    sds = pair.difference_score() if pair else None
    doubted = any(finding.code.doubts_normal for finding in (*findings, *warnings))
    return Report(
        model=model,
        verdict="abnormal" if abnormal.positive else "equivocal" if doubted else "normal",
        abnormal=abnormal,
        maps=[_map_report(r, r is compared.primary[r.view.phase], manifest) for r in decisions],
        vessels=vessels,
        sss=compared.summed_score("stress"),
        srs=compared.summed_score("rest"),
        sds=sds,
        ischaemic_percent=None if sds is None else round(100 * sds / (SEGMENTS * WORST_SCORE), 1),
        tid=tid,
        cad=cad.patient if cad else None,
        reversibility=pair.reversibility().round(2).tolist() if pair else None,
        series=list(series),
        quality=[*findings, *warnings],
        impression=said,
    )


def _map_report(decision: ViewDecision, primary: bool, manifest: PerfusionManifest) -> MapReport:
    view, acquisition = decision.view, decision.view.acquisition
    named = {number for numbers in decision.defects.values() for number in numbers}
    columns = SEGMENT_NAMES, view.uptake.tolist(), decision.scores, decision.segment_probabilities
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
            "abnormal": decision.abnormal,
            "tpd": view.tpd,
            "segments": [
                {
                    "number": number,
                    "name": name,
                    "uptake": uptake,
                    "score": score,
                    "probability": probability,
                    "positive": number in named,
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


_SEVERITY_BY_SCORE: tuple[Severity, ...] = ("none", "mild", "moderate", "severe", "severe")


def _vessel_report(
    vessel: Vessel, compared: StressRest, study: Opinion, cad: Opinion | None
) -> VesselReport:
    """Described from the first view, stress before rest, that shows a defect there."""
    standing = [r for r in compared.decisions if vessel not in r.cleared_by]
    showing = [r for r in standing if vessel in r.defects]
    likeliest = max((r.vessels[vessel] for r in showing or standing), key=lambda o: o.probability)
    defect = _within(likeliest, study)
    if not showing:
        return VesselReport(
            defect=defect, cad=cad, segments=[], extent=0, severity="none", pattern="none"
        )
    lead = showing[0]
    numbers = lead.defects[vessel]
    area = defect_area(lead.view.relative, lead.view.deficits, numbers)
    return VesselReport(
        defect=defect,
        cad=cad,
        segments=numbers,
        extent=max(round(100 * area / len(TERRITORIES[vessel])), 1),
        severity=_SEVERITY_BY_SCORE[max(lead.scores[number - 1] for number in numbers)],
        pattern=_pattern(vessel, compared, lead),
    )


def _within(defect: Opinion, study: Opinion) -> Opinion:
    """A territory is no likelier to be abnormal than the study."""
    if defect.probability <= study.probability:
        return defect
    threshold = min(defect.threshold, study.probability) if defect.positive else defect.threshold
    return defect.model_copy(update={"probability": study.probability, "threshold": threshold})


def _pattern(vessel: Vessel, compared: StressRest, lead: ViewDecision) -> Pattern:
    for pair in compared.pairs:
        if (pair.stress if lead.view.phase == "stress" else pair.rest).counts(vessel):
            return pair.pattern(vessel)
    return "undetermined"
