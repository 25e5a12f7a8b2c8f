"""A study's measured views, put together as its report."""

from collections.abc import Sequence

from app.domain.anatomy import RINGS, SECTORS, SEGMENT_NAMES, SEGMENTS, VESSELS
from app.domain.report import Finding, MapReport, ModelInfo, Report, SeriesChoice
from app.imaging.quantification import WORST_SCORE
from app.inference.cad import Cad
from app.inference.calls import Reading, read_views, study_opinion
from app.inference.cautions import cautions
from app.inference.comparison import Comparison
from app.inference.impression import DOUBTED_MAPS, cad_disagreements, cad_impression, impression
from app.inference.manifest import PerfusionManifest
from app.inference.territories import vessel_report
from app.inference.views import View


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
    readings = read_views(views, manifest)
    abnormal = study_opinion(readings, manifest)
    comparison = Comparison.of(readings)
    arteries = cad.vessels if cad else {}
    vessels = {v: vessel_report(v, comparison, abnormal, arteries.get(v)) for v in VESSELS}
    warnings = cautions(comparison, vessels, tid)
    doubts = [finding for finding in findings if finding.code in DOUBTED_MAPS]
    said = impression(comparison, vessels, [*doubts, *warnings])
    if cad:
        disagreements = cad_disagreements(cad, vessels)
        warnings += disagreements
        said += f" {cad_impression(cad, disagreements)}"
    pair = comparison.pairs[0] if comparison.pairs else None
    sds = pair.difference_score() if pair else None
    return Report(
        model=model,
        abnormal=abnormal,
        maps=[_map_report(r, r is comparison.primary[r.view.phase], manifest) for r in readings],
        vessels=vessels,
        sss=comparison.summed_score("stress"),
        srs=comparison.summed_score("rest"),
        sds=sds,
        ischaemic_percent=None if sds is None else round(100 * sds / (SEGMENTS * WORST_SCORE), 1),
        tid=tid,
        cad=cad.patient if cad else None,
        reversibility=pair.reversibility().round(2).tolist() if pair else None,
        series=list(series),
        quality=[*findings, *warnings],
        impression=said,
    )


def _map_report(reading: Reading, primary: bool, manifest: PerfusionManifest) -> MapReport:
    view, acquisition = reading.view, reading.view.acquisition
    named = {number for numbers in reading.defects.values() for number in numbers}
    columns = SEGMENT_NAMES, view.uptake.tolist(), reading.scores, reading.segment_probabilities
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
            "abnormal": reading.abnormal,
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
